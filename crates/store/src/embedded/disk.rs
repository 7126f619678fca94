//! The little that the store needs from a file system, so that tests can put faults behind it.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use redb::backends::FileBackend;

use super::OpenError;
use crate::Error;

/// A file that is read and written at offsets, and is durable once synced.
pub type DiskFile = Arc<dyn redb::StorageBackend>;

/// A folder that belongs to one store.
pub trait Disk: Send + Sync + 'static {
    /// Opens a file, or returns `None` if there is none of that name.
    fn open(&self, name: &str) -> io::Result<Option<DiskFile>>;

    /// Makes an empty file, in place of any of that name.
    fn create(&self, name: &str) -> io::Result<DiskFile>;

    /// Renames a file in one step, and makes every name in the folder durable.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
}

/// A real folder, locked until this is dropped or the process dies.
pub struct Directory {
    path: PathBuf,
    _lock: File,
}

impl Directory {
    pub fn lock(path: &Path) -> Result<Self, OpenError> {
        let failed = |error| unavailable(format!("cannot use {}: {error}", path.display()));
        fs::create_dir_all(path).map_err(failed)?;
        let lock = File::create(path.join("lock")).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(OpenError::InUse(path.to_owned())),
            Err(TryLockError::Error(error)) => Err(failed(error).into()),
        }
    }

    fn file(&self, name: &str, fresh: bool) -> io::Result<DiskFile> {
        let mut options = File::options();
        options.read(true).write(true).create(fresh).truncate(fresh);
        Ok(Arc::new(FileBackend::new(options.open(self.path.join(name))?)))
    }
}

impl Disk for Directory {
    fn open(&self, name: &str) -> io::Result<Option<DiskFile>> {
        fs::exists(self.path.join(name))?.then(|| self.file(name, false)).transpose()
    }

    fn create(&self, name: &str) -> io::Result<DiskFile> {
        self.file(name, true)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))?;
        // Windows cannot open a folder as a file. The parent holds the name of a new folder.
        if cfg!(unix) {
            File::open(&self.path)?.sync_all()?;
            if let Ok(parent) = File::open(self.path.join("..")) {
                parent.sync_all()?;
            }
        }
        Ok(())
    }
}

pub fn contents(file: &DiskFile) -> Result<Vec<u8>, Error> {
    let mut bytes = vec![0; file.len().map_err(unavailable)? as usize];
    file.read(0, &mut bytes).map_err(unavailable)?;
    Ok(bytes)
}

pub fn unavailable(cause: impl ToString) -> Error {
    Error::Unavailable(cause.to_string())
}
