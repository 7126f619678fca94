//! A disk in memory that can fail at a chosen step and lose power.
//!
//! A step is a write, a change of length, a sync, or the making or renaming of a file.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use redb::{BackendError, StorageBackend};

use crate::{Disk, DiskFile};

/// What a power cut keeps or loses as a whole.
const SECTOR: usize = 512;

/// Clones share one disk.
#[derive(Clone, Debug, Default)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    files: Vec<Contents>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    steps: u64,
    fails_from: Option<u64>,
}

#[derive(Clone, Debug, Default)]
struct Contents {
    current: Vec<u8>,
    durable: Vec<u8>,
}

impl SimulatedDisk {
    /// How many steps have been tried.
    pub fn steps(&self) -> u64 {
        self.0.lock().steps
    }

    /// Lets this many more steps succeed, and fails all after them. Reads go on.
    pub fn fail_after(&self, steps: u64) {
        let mut state = self.0.lock();
        state.fails_from = Some(state.steps + steps);
    }

    /// Whether a step has failed since [`Self::fail_after`].
    pub fn has_failed(&self) -> bool {
        let state = self.0.lock();
        state.fails_from.is_some_and(|first| state.steps > first)
    }

    /// Lets steps succeed again.
    pub fn mend(&self) {
        self.0.lock().fails_from = None;
    }

    /// A healthy copy of the disk as a power cut now would leave it, without any unsynced byte.
    pub fn after_power_cut(&self) -> Self {
        self.copy(|contents| contents.durable.clone())
    }

    /// The same, but a random half of the unsynced sectors had reached the disk.
    pub fn after_torn_power_cut(&self, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        self.copy(|Contents { current, durable }| {
            let mut kept = durable.clone();
            if rng.bool() {
                set_len(&mut kept, current.len());
            }
            for (kept, new) in kept.chunks_mut(SECTOR).zip(current.chunks(SECTOR)) {
                let shared = kept.len().min(new.len());
                if rng.bool() {
                    kept[..shared].copy_from_slice(&new[..shared]);
                }
            }
            kept
        })
    }

    fn copy(&self, mut survivor: impl FnMut(&Contents) -> Vec<u8>) -> Self {
        let state = self.0.lock();
        let survivors = state.files.iter().map(&mut survivor);
        Self(Arc::new(Mutex::new(State {
            files: survivors
                .map(|kept| Contents { current: kept.clone(), durable: kept })
                .collect(),
            names: state.durable_names.clone(),
            durable_names: state.durable_names.clone(),
            ..State::default()
        })))
    }

    fn step(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.0.lock();
        state.steps += 1;
        if state.fails_from.is_some_and(|first| state.steps > first) {
            return Err(io::Error::other("simulated disk failure"));
        }
        Ok(state)
    }

    fn handle(&self, index: usize) -> DiskFile {
        Arc::new(File { disk: self.clone(), index })
    }
}

impl Disk for SimulatedDisk {
    fn open(&self, name: &str) -> io::Result<Option<DiskFile>> {
        Ok(self.0.lock().names.get(name).map(|index| self.handle(*index)))
    }

    fn create(&self, name: &str) -> io::Result<DiskFile> {
        let mut state = self.step()?;
        let index = state.files.len();
        state.files.push(Contents::default());
        state.names.insert(name.to_owned(), index);
        Ok(self.handle(index))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.step()?;
        let index = state.names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        state.names.insert(to.to_owned(), index);
        state.durable_names = state.names.clone();
        Ok(())
    }
}

#[derive(Debug)]
struct File {
    disk: SimulatedDisk,
    index: usize,
}

impl StorageBackend for File {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.disk.0.lock().files[self.index].current.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let state = self.disk.0.lock();
        let mut rest = state.files[self.index].current.get(offset as usize..).unwrap_or_default();
        Ok(io::Read::read_exact(&mut rest, out)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        set_len(&mut self.disk.step()?.files[self.index].current, len as usize);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let Contents { current, durable } = &mut self.disk.step()?.files[self.index];
        durable.clone_from(current);
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let current = &mut self.disk.step()?.files[self.index].current;
        let end = offset as usize + data.len();
        set_len(current, current.len().max(end));
        current[offset as usize..end].copy_from_slice(data);
        Ok(())
    }
}

/// `Vec::resize` goes byte by byte in a debug build, which would be most of a test's time.
fn set_len(bytes: &mut Vec<u8>, len: usize) {
    bytes.truncate(len);
    bytes.extend_from_slice(&vec![0; len - bytes.len()]);
}
