//! The store in one process: a journal and sorted memory in front of a redb file.
//!
//! A B-tree reads fast and leaves no tombstones, but a synced commit rewrites a path of pages for
//! every key. So a commit is acknowledged once it is in the journal, and is read from a layer in
//! memory until a background thread has folded that layer into the tree, in key order. With no
//! journal and no tree, the one layer left is the in-memory store. See `docs/storage.md`.

mod disk;
mod folder;
mod journal;
mod key;
mod layer;
mod shadow;
mod shared;
mod stage;
mod tree;
mod view;
mod writer;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

pub use self::disk::{Disk, DiskFile};
use self::key::Key;
use self::shared::SharedView;
use self::stage::{Change, Stage};
use self::writer::Writer;
use crate::{Commit, Error, Outcome, Range, Record, Result, Space, Store, Tally, Visitor};

/// How many keys one call of [`Store::clear`] removes.
const CLEAR_KEYS: usize = 2048;

/// Why a data folder could not be opened.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// Another process, or another handle, has the folder open.
    #[error("{} is in use by another sparsedb process: stop it, or choose another folder", .0.display())]
    InUse(PathBuf),
    /// A later release wrote the folder.
    #[error(
        "the data was written by a newer sparsedb (store layout {found}, and this release reads \
         layout {supported}): upgrade sparsedb"
    )]
    NewerLayout {
        /// The folder's layout.
        found: u64,
        /// The layout of this release.
        supported: u64,
    },
    /// The files are damaged, or the disk failed.
    #[error(transparent)]
    Store(#[from] Error),
}

/// A [`Store`] in a folder or in memory. Reads run on the caller's thread.
///
/// Dropping it waits until everything is folded into the tree, and frees the folder.
pub struct Embedded {
    view: Arc<SharedView>,
    /// Absent in memory, where a commit runs on the caller's thread too.
    writer: Option<Writer>,
}

impl Embedded {
    /// Opens the store in `dir`, creating both if needed. It keeps about `cache_bytes` in memory.
    pub fn open(dir: &Path, cache_bytes: usize) -> std::result::Result<Self, OpenError> {
        Self::open_on(disk::Directory::lock(dir)?, cache_bytes)
    }

    /// Whether a store has been made in `dir`.
    pub fn exists(dir: &Path) -> bool {
        dir.join(tree::FILE).exists()
    }

    /// Opens the store on any disk, such as a simulated one.
    pub fn open_on(disk: impl Disk, cache_bytes: usize) -> std::result::Result<Self, OpenError> {
        let (view, writer) = Writer::start(Box::new(disk), cache_bytes)?;
        Ok(Self { view, writer: Some(writer) })
    }

    /// An empty store that lasts as long as this value.
    pub fn memory() -> Self {
        Self { view: Arc::default(), writer: None }
    }

    async fn apply(&self, change: Change) -> Result<Outcome> {
        match &self.writer {
            Some(writer) => writer.submit(change).await,
            None => self.apply_in_memory(change),
        }
    }

    fn apply_in_memory(&self, change: Change) -> Result<Outcome> {
        self.view.write(|view| {
            let mut stage = Stage::new(view);
            let outcome = stage.add(change)?;
            view.absorb(stage.finish());
            Ok(outcome)
        })
    }
}

#[async_trait]
impl Store for Embedded {
    async fn get(&self, keys: &[(Space, &[u8])]) -> Result<Vec<Option<Record>>> {
        let view = self.view.glance();
        let record = |version, value: &[u8]| Record { version, value: value.to_vec() };
        keys.iter().map(|(space, key)| view.get(&Key::record(*space, key), record)).collect()
    }

    async fn scan(&self, range: &Range, limit: usize, visit: &mut Visitor<'_>) -> Result<()> {
        let visit =
            |key: &[u8], version, value: &[u8]| visit(key::callers_part(key), version, value);
        self.view.read(|view| view.scan(&Key::records(range), range.backwards, limit, visit))
    }

    async fn commit(&self, commit: Commit) -> Result<Outcome> {
        self.apply(Change::Commit(commit)).await
    }

    async fn tally(&self, space: Space) -> Result<Tally> {
        let [items, bytes] = self.view.glance().counters(&Key::tally(space))?;
        Ok(Tally { items, bytes })
    }

    async fn fence(&self, space: Space) -> Result<u64> {
        self.view.glance().fence(space)
    }

    async fn clear(&self, space: Space) -> Result<bool> {
        let mut keys = Vec::new();
        let keep = |key: &[u8], _, _: &[u8]| {
            keys.push(Key::new(key.into()));
            ControlFlow::Continue(())
        };
        self.view.read(|view| view.scan(&Key::everything_in(space), false, CLEAR_KEYS, keep))?;
        let last = keys.len() < CLEAR_KEYS;
        Ok(self.apply(Change::Remove(keys)).await? == Outcome::Committed && last)
    }

    fn log_lanes(&self) -> u8 {
        1
    }

    async fn health(&self) -> Result<()> {
        self.writer.as_ref().map_or(Ok(()), Writer::health)
    }
}
