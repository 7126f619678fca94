//! Queues for keys, so that one server's writers of an item take turns instead of conflicting.
//!
//! Nothing depends on these for correctness: every commit checks what it read.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;
use sparsedb_store::Space;
use tokio::sync::{Mutex as Queue, OwnedMutexGuard};
use tokio::time::{Instant, timeout_at};

use crate::retry::PATIENCE;
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct Locks {
    hasher: RandomState,
    /// A queue is here only while someone holds or awaits it.
    queues: Mutex<HashMap<u64, Arc<Queue<()>>>>,
}

/// Keys held until this is dropped.
pub(crate) struct Turn<'a> {
    locks: &'a Locks,
    keys: Vec<u64>,
    held: Vec<OwnedMutexGuard<()>>,
}

impl Locks {
    /// Waits for every key. All callers take keys in one order, so none can deadlock. The wait
    /// is bounded, since on a failing store each writer ahead may take its time to give up.
    pub(crate) fn lock<'k>(
        &self,
        keys: impl IntoIterator<Item = (Space, &'k [u8])>,
    ) -> impl Future<Output = Result<Turn<'_>>> {
        let mut keys: Vec<_> = keys.into_iter().map(|key| self.hasher.hash_one(key)).collect();
        keys.sort_unstable();
        keys.dedup();
        self.wait_for(keys)
    }

    async fn wait_for(&self, keys: Vec<u64>) -> Result<Turn<'_>> {
        let mut turn = Turn { locks: self, held: Vec::with_capacity(keys.len()), keys };
        let deadline = Instant::now() + PATIENCE;
        for key in &turn.keys {
            let queue = self.queues.lock().entry(*key).or_default().clone();
            let held = timeout_at(deadline, queue.lock_owned()).await;
            turn.held.push(held.map_err(|_| Error::Contended)?);
        }
        Ok(turn)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.held.clear();
        let mut queues = self.locks.queues.lock();
        for key in &self.keys {
            if queues.get(key).is_some_and(|queue| Arc::strong_count(queue) == 1) {
                queues.remove(key);
            }
        }
    }
}
