//! The store in one process: a write-ahead log and memtables in front of log-structured trees.
//!
//! A tree is written a sorted run at a time, and a run is worth writing only if it is large. So a
//! commit goes to the end of a write-ahead log, which is one small write, and into a sorted map in
//! memory, the memtable. Later a checkpoint moves many commits to the trees at once.
//!
//! ```text
//!   commit ──> write-ahead log ──> active memtable     ┐
//!              (journal.0, .1)           │ freeze      │ a read takes the
//!                                  frozen memtable     ├ first of these
//!                                        │ checkpoint  │ that has the key
//!                                  trees (tree-*)      ┘
//! ```
//!
//! Say the trees hold `a=1` and `b=2`, and a commit puts `c=3` and deletes `a`:
//!
//! | After | Log | Active | Frozen | Runs, newest first | A scan sees |
//! |---|---|---|---|---|---|
//! | the commit | `-a c=3` | `-a c=3` | | `a=1 b=2` | `b c` |
//! | the freeze | `-a c=3` | | `-a c=3` | `a=1 b=2` | `b c` |
//! | the checkpoint | | | | `-a c=3`, `a=1 b=2` | `b c` |
//! | a compaction | | | | `b=2 c=3` | `b c` |
//!
//! `-a` is a tombstone, which hides the older `a`. After a crash at any step, the log rebuilds the
//! memtable. With no log and no trees, the active memtable alone is the in-memory store.
//! `docs/internals/storage.md` has the formats.

mod board;
mod checkpoint;
mod committer;
mod compactor;
mod directory;
mod disk;
mod gaps;
mod ingest;
mod key;
mod manifest;
mod memtable;
mod merge;
mod offline;
mod proposal;
mod rescue;
mod reserve;
mod residency;
mod resident;
mod shared;
mod stage;
#[cfg(feature = "testing")]
mod stepped;
mod threads;
mod tree;
mod upgrade;
mod view;
mod wal;
mod worker;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;

use self::directory::Directory;
pub use self::disk::{Capacity, Disk, DiskFile, Failure, File, OpenError};
use self::key::Key;
use self::memtable::Slot;
pub use self::offline::{Flaw, Inspection, Offline};
use self::shared::SharedView;
use self::stage::Stage;
#[cfg(feature = "testing")]
pub use self::stepped::Stepped;
use self::threads::{Budget, Threads};
pub use self::tree::{Compaction, Shape, Tree, Update, Visit};
use self::view::View;
use crate::{
    Commit, DiskUse, Error, Ingest, Outcome, Range, Record, Result, Run, Space, Store, Tally,
    Visitor,
};

/// How many keys one call of [`Store::clear`] removes from memory.
const CLEAR_KEYS: usize = 2048;

/// A [`Store`] in a folder or in memory. Reads run on the caller's thread.
///
/// Dropping it waits until everything is checkpointed, and frees the folder.
pub struct Embedded {
    view: Arc<SharedView>,
    /// Absent in memory, where a commit runs on the caller's thread too.
    threads: Option<Threads>,
}

impl Embedded {
    /// Opens the store in `dir`, creating both if needed, but not the folder above `dir`. It keeps
    /// about `cache_bytes` in memory.
    pub fn open(dir: &Path, cache_bytes: usize) -> std::result::Result<Self, OpenError> {
        Self::open_on(Directory::lock(dir, Budget::of(cache_bytes).blocks)?, cache_bytes)
    }

    /// Whether a store has been made in `dir`, even if some of its files are lost.
    pub fn exists(dir: &Path) -> bool {
        Directory::has_store(dir)
    }

    /// Whether an earlier release wrote the store in `dir`, so that opening it upgrades it.
    pub fn needs_upgrade(dir: &Path) -> bool {
        dir.join(upgrade::OLD_TREE).exists()
    }

    /// Opens the store on any disk, such as a simulated one.
    pub fn open_on(disk: impl Disk, cache_bytes: usize) -> std::result::Result<Self, OpenError> {
        let view = Arc::default();
        let threads = Threads::start(Arc::new(disk), &view, Budget::of(cache_bytes))?;
        Ok(Self { view, threads: Some(threads) })
    }

    /// An empty store that lasts as long as this value.
    pub fn memory() -> Self {
        Self { view: Arc::default(), threads: None }
    }

    /// A copy of a store in memory. Neither sees the other's later commits. It is made in constant
    /// time, and shares all that it has not changed.
    ///
    /// # Panics
    ///
    /// If the store is in a folder.
    pub fn fork(&self) -> Self {
        assert!(self.threads.is_none(), "only a store in memory can be forked");
        let fork = Self::memory();
        fork.view.update(|view| *view = self.view.peek(View::clone));
        fork
    }

    fn commit_in_memory(&self, commit: Commit) -> Result<Outcome> {
        let proposal = commit.into();
        self.view.update(|view| {
            let mut stage = Stage::new(view);
            let outcome = stage.add(&proposal)?;
            view.absorb(stage.finish());
            Ok(outcome)
        })
    }

    fn clear_in_memory(&self, space: Space) -> bool {
        self.view.update(|view| {
            let keys = view.active.range(&Key::everything_in(space)).take(CLEAR_KEYS);
            let removals: memtable::Slots =
                keys.map(|(key, _)| (key.clone(), Slot::Gone)).collect();
            let is_last = removals.len() < CLEAR_KEYS;
            view.absorb(removals);
            is_last
        })
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.threads.take().map(Threads::stop) {
            tracing::warn!(%error, "the store did not close cleanly; the next start recovers it");
        }
    }
}

#[async_trait]
impl Store for Embedded {
    async fn get(&self, keys: &[(Space, &[u8])]) -> Result<Vec<Option<Record>>> {
        self.view.get(&Vec::from_iter(keys.iter().map(|(space, key)| Key::record(*space, key))))
    }

    async fn scan(&self, range: &Range, limit: usize, visit: &mut Visitor<'_>) -> Result<()> {
        let visit =
            |key: &[u8], version, value: &[u8]| visit(key::callers_part(key), version, value);
        self.view.scan(Key::records(range), range.backwards, limit, visit)
    }

    async fn commit(&self, commit: Commit) -> Result<Outcome> {
        match &self.threads {
            Some(threads) => threads.commit(commit).await,
            None => self.commit_in_memory(commit),
        }
    }

    async fn ingest(&self, ingest: Ingest) -> Result<Outcome> {
        let is_large = ingest.runs.iter().map(Run::size).sum::<usize>() >= ingest::LEAST_BYTES;
        match &self.threads {
            Some(threads) if is_large => threads.ingest(ingest).await,
            _ => ingest.by_commits(self).await,
        }
    }

    async fn tally(&self, space: Space) -> Result<Tally> {
        let [items, bytes] = self.view.peek(View::clone).counters(&Key::tally(space))?;
        Ok(Tally { items, bytes })
    }

    async fn fence(&self, space: Space) -> Result<u64> {
        self.view.fence(space)
    }

    async fn clear(&self, space: Space) -> Result<bool> {
        let Some(threads) = &self.threads else { return Ok(self.clear_in_memory(space)) };
        threads.clear(space).await.map(|()| true)
    }

    fn log_lanes(&self) -> u8 {
        1
    }

    async fn health(&self) -> Result<()> {
        self.threads.as_ref().map_or(Ok(()), Threads::health)
    }

    fn disk_use(&self) -> Option<DiskUse> {
        self.threads.as_ref()?.disk_use()
    }

    async fn is_damaged(&self, space: Space, key: &[u8]) -> bool {
        matches!(self.get(&[(space, key)]).await, Err(Error::Damaged(_)))
    }
}
