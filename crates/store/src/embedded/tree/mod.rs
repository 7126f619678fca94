//! The log-structured merge trees, which hold everything that has been checkpointed.
//!
//! A tree takes a sorted *run* of changes at a time, and writes it as a new file. A read looks
//! through the runs, newest first. *Compaction* merges runs in the background, which keeps them few
//! and drops what has been overwritten or deleted.
//!
//! Only a compaction of a whole tree is sure to drop all of that, and it needs room for a copy of
//! the tree. So the keys are dealt among eight trees, the *shards*, by the top three bits of the
//! caller's key. The engine's keys begin with a hash, so each shard has an eighth of every large
//! table, and the disk needs only an eighth to spare. Within a space, the shards are in key order.

mod lsm;
mod sums;

use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use imbl::OrdSet;
use parking_lot::Mutex;

pub use self::lsm::{BlockCache, Lsm, block_cache};
pub use self::sums::mend;
use super::disk::{Disk, WriteResult, unavailable};
use super::key::Key;
use super::manifest::Manifest;
use crate::{Record, Result, Space, Version};

pub const SHARDS: usize = 8;

/// Many times the keys that wait for a commit, so that few are forgotten before it.
const NOTED_KEYS: usize = 4096;

/// A key, and its new version and value or `None` to delete it.
pub type Update<'a> = (&'a [u8], Option<(Version, &'a [u8])>);

/// Receives a stored key, its version and its value, and says whether to go on.
pub type Visit<'a> = dyn FnMut(&[u8], Version, &[u8]) -> ControlFlow<()> + 'a;

/// A durable sorted map that is written a run at a time. Reads see the latest run.
pub trait Tree: Send + Sync {
    /// Reads a key.
    fn get(&self, key: &[u8]) -> Result<Option<Record>>;

    /// Visits the keys of a range as they are at one instant, and returns whether `visit` broke off.
    fn scan(
        &self,
        keys: Range<&[u8]>,
        backwards: bool,
        visit: &mut Visit<'_>,
    ) -> Result<ControlFlow<()>>;

    /// The lowest keys of a range that any sound block has, live or not. A salvage tries each.
    fn sound_keys(&self, keys: Range<&[u8]>, most: usize) -> Vec<Vec<u8>>;

    /// Durably applies updates, which are in order of key. After a failure or a crash, the run is
    /// there whole or not at all.
    fn ingest(&self, run: &mut dyn Iterator<Item = Update<'_>>) -> WriteResult;

    /// Makes one compaction, if there is one to make, and returns whether there was.
    fn compact(&self, compaction: &Compaction) -> WriteResult<bool>;

    /// What it holds.
    fn shape(&self) -> Shape;
}

/// How to compact a tree.
#[derive(Clone)]
pub struct Compaction {
    /// Rewrite all of the tree, and so leave nothing dead in it.
    pub whole: bool,
    /// The spaces whose keys are to be left out.
    pub dropped: OrdSet<Space>,
    /// About how large a checkpoint's run is. The sizes of the files follow from it.
    pub run_bytes: u64,
    /// Is told how long each small part of the work took. It may rest, or break off the compaction.
    pub pace: std::sync::Arc<dyn Fn(Duration) -> ControlFlow<()> + Send + Sync>,
}

/// Cuts background work into slices of about a fifth of a millisecond, between which it can rest. A
/// request that finds every core busy then waits no longer than that.
pub struct Slices {
    bytes: usize,
    since: Instant,
}

impl Slices {
    pub fn begin() -> Self {
        Self { bytes: 0, since: Instant::now() }
    }

    /// Counts an entry of this size. If that ends a slice, `rest` is told how long the slice took.
    pub fn add<T>(&mut self, bytes: usize, rest: impl FnOnce(Duration) -> T) -> Option<T> {
        const ENTRY_BYTES: usize = 256;
        self.bytes += ENTRY_BYTES + bytes;
        let rested = (self.bytes >= 128 << 10).then(|| rest(self.since.elapsed()))?;
        *self = Self::begin();
        Some(rested)
    }
}

/// What the choice of a compaction goes by.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shape {
    /// The size of the files.
    pub bytes: u64,
    /// Values and tombstones, whether or not newer ones hide them.
    pub entries: u64,
    /// The deletes among those.
    pub tombstones: u64,
    /// The runs that no compaction has yet merged.
    pub new_runs: usize,
    /// Whether it is known that no run has come since the whole tree was compacted.
    pub is_compact: bool,
    /// How long scans have taken since then, beyond what the keys that they found explain.
    pub time_lost: Duration,
}

/// The trees of a store, one for each shard. A store in memory has none.
///
/// A write reads its key, and its commit checks that key a moment later. So the versions that reads
/// have found are noted too, each at a place given by its key's hash, and the check reads no tree.
#[derive(Default)]
pub struct Shards(pub Vec<Box<dyn Tree>>, Vec<Mutex<Option<Noted>>>);

/// What the trees held of a key. It is true until the view [shifts](super::view::View::shifts).
struct Noted {
    key: Key,
    shifts: u64,
    version: Option<Version>,
}

impl Shards {
    pub fn open(disk: &dyn Disk, manifest: &Manifest) -> Result<Self> {
        let open = |shard| disk.open_tree(&name(manifest.edition, shard), manifest.has_tree(shard));
        let noted = (0..NOTED_KEYS).map(|_| Mutex::default()).collect();
        Ok(Self((0..SHARDS).map(open).collect::<Result<_>>()?, noted))
    }

    pub fn get(&self, key: &Key) -> Result<Option<Record>> {
        self.0.get(key.shard()).map_or(Ok(None), |tree| tree.get(key.bytes()))
    }

    /// `shifts` is that of the view in which no memtable hid the key.
    pub fn get_and_note(&self, key: &Key, shifts: u64) -> Result<Option<Record>> {
        let record = self.get(key)?;
        if let Some(place) = self.place(key) {
            let version = record.as_ref().map(|record| record.version);
            *place.lock() = Some(Noted { key: key.clone(), shifts, version });
        }
        Ok(record)
    }

    pub fn noted_version(&self, key: &Key, shifts: u64) -> Option<Option<Version>> {
        let noted = self.place(key)?.lock();
        noted.as_ref().filter(|it| it.shifts == shifts && it.key == *key).map(|it| it.version)
    }

    /// A key's version as it was noted, or else as it is read now.
    pub fn version(&self, key: &Key, shifts: u64) -> Result<Option<Version>> {
        let read = || Ok(self.get_and_note(key, shifts)?.map(|record| record.version));
        self.noted_version(key, shifts).map_or_else(read, Ok)
    }

    fn place(&self, key: &Key) -> Option<&Mutex<Option<Noted>>> {
        self.1.get(key.hash() as usize % NOTED_KEYS)
    }

    /// The range must lie within one space.
    pub fn scan(
        &self,
        keys: &Range<Key>,
        backwards: bool,
        visit: &mut Visit<'_>,
    ) -> Result<ControlFlow<()>> {
        let (start, end) = (keys.start.bytes(), keys.end.bytes());
        let mut trees =
            self.0.get(keys.start.shard()..=keys.end.shard()).unwrap_or_default().iter();
        while let Some(tree) = if backwards { trees.next_back() } else { trees.next() } {
            if tree.scan(start..end, backwards, visit)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// For [`Manifest::trees_made`].
    pub fn made(&self) -> u64 {
        (0..).zip(&self.0).map(|(shard, tree)| u64::from(tree.shape().bytes > 0) << shard).sum()
    }
}

pub fn name(edition: u64, shard: usize) -> String {
    format!("tree-{edition}-{shard}")
}

/// The edition of the tree of this name, if it is a tree's.
pub fn edition_of(name: &str) -> Option<u64> {
    name.strip_prefix("tree-")?.split_once('-')?.0.parse().ok()
}

/// Removes the trees of every other edition, such as those that a killed rewrite has left.
pub fn remove_other_editions(disk: &dyn Disk, keep: Option<u64>) -> Result<()> {
    let mut names = disk.names().map_err(unavailable)?;
    names.retain(|name| edition_of(name).is_some_and(|edition| Some(edition) != keep));
    names.iter().try_for_each(|name| disk.remove(name)).map_err(unavailable)
}
