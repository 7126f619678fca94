//! A [`Tree`] on the `lsm-tree` crate, in a folder of its own.
//!
//! The crate checksums every block, and syncs each new file before it lists it. Its own memtable is
//! never used: runs are ingested. It is made safe here in two ways. [`sums`] verifies what it reads
//! unchecked. And after any failed write the tree is opened afresh, because only then does the
//! crate remove a half-written file, and learn which list of files the disk really has.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::ops::{ControlFlow, Range};
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use lsm_tree::compaction::filter::Context;
use lsm_tree::compaction::{CompactionFilter, Factory, ItemAccessor, Leveled, Verdict};
use lsm_tree::config::{CompressionPolicy, PartitioningPolicy, PinningPolicy};
use lsm_tree::{AbstractTree, AnyTree, Cache, CompressionType, Config, DescriptorTable, Guard};
use lsm_tree::{SeqNo, SequenceNumberCounter, UserKey};
use parking_lot::{Mutex, RwLock};
use tempfile::TempDir;

use super::{Compaction, Shape, Slices, Tree, Update, Visit, sums};
use crate::embedded::directory::sync_names;
use crate::embedded::disk::{Failure, WriteResult, damaged};
use crate::embedded::key;
use crate::{Record, Result, Version};

/// Reads ask for the latest state, so compactions need keep no older one.
const LATEST: SeqNo = SeqNo::MAX;

/// What a scan may take for each key that it finds, and in all, before the rest counts as lost.
const TIME_FOR_KEY: Duration = Duration::from_micros(2);
const TIME_FOR_SCAN: Duration = Duration::from_micros(200);

/// How many of its files a tree keeps open.
const OPEN_FILES: usize = 64;

/// The cache that the trees of a store share.
pub type BlockCache = Arc<Cache>;

pub fn block_cache(bytes: usize) -> BlockCache {
    Arc::new(Cache::with_capacity_bytes(bytes as u64))
}

pub struct Lsm {
    path: PathBuf,
    name: String,
    cache: BlockCache,
    /// `None` until the first run. Locked for writing only to open it again.
    tree: RwLock<Option<AnyTree>>,
    /// An ingestion and a compaction share this. Whoever has it alone sees only whole files.
    writing: RwLock<()>,
    /// The crate raises this with each change to its list of files.
    changes: SequenceNumberCounter,
    filters: Arc<Filters>,
    /// What `changes` was when the last compaction began. If it still is, there is nothing to do.
    settled_at: AtomicU64,
    is_compact: AtomicBool,
    micros_lost: AtomicU64,
    /// Holds `path`, if this is a mended copy.
    _scratch: Option<TempDir>,
}

impl Lsm {
    pub fn open(path: PathBuf, name: &str, must_exist: bool, cache: &BlockCache) -> Result<Self> {
        if let Some(file) = sums::first_unsafe_file(&path).map_err(|cause| failure(name, cause))? {
            return Err(damaged(&format!("{name}/{file}"), "it fails its checksum"));
        }
        let this = Self::open_to_read(path, name, must_exist, cache, None)?;
        // A disk that takes no writes must still be readable. The next write tries again.
        if this.tree.read().is_some() && sums::update(&this.path).is_err() {
            this.filters.has_failed.store(true, Relaxed);
        }
        Ok(this)
    }

    pub fn open_to_read(
        path: PathBuf,
        name: &str,
        must_exist: bool,
        cache: &BlockCache,
        _scratch: Option<TempDir>,
    ) -> Result<Self> {
        let (name, cache) = (name.to_owned(), cache.clone());
        let (tree, writing, changes, filters, settled_at, is_compact, micros_lost) =
            Default::default();
        let this = Self {
            path,
            name,
            cache,
            tree,
            writing,
            changes,
            filters,
            settled_at,
            is_compact,
            micros_lost,
            _scratch,
        };
        if must_exist || sums::has_tree(&this.path) {
            // Given a folder without its list of files, the crate would begin an empty tree.
            if !sums::list_is_sound(&this.path).map_err(|cause| failure(&this.name, cause))? {
                return Err(damaged(&this.name, "its list of files is missing or damaged"));
            }
            this.load()?;
        }
        Ok(this)
    }

    /// Opens the tree, or makes it.
    fn load(&self) -> WriteResult {
        // Each handle has its own. An earlier one's files would stay open, and so keep their space
        // after they had been removed.
        let open_files = Arc::new(DescriptorTable::new(OPEN_FILES));
        // Filters and block indexes are split into small blocks, and all of those are in the cache.
        let config =
            Config::new(&self.path, self.changes.clone(), SequenceNumberCounter::default())
                .use_cache(self.cache.clone())
                .use_descriptor_table(Some(open_files))
                .data_block_compression_policy(CompressionPolicy::all(CompressionType::Lz4))
                .filter_block_partitioning_policy(PartitioningPolicy::all(true))
                .index_block_partitioning_policy(PartitioningPolicy::all(true))
                .filter_block_pinning_policy(PinningPolicy::all(false))
                .index_block_pinning_policy(PinningPolicy::all(false))
                .with_compaction_filter_factory(Some(self.filters.clone()));
        // Opening removes the files that the list lacks, so that list must be the durable one.
        if self.path.exists() {
            sync_names(&self.path).map_err(|cause| self.failure(cause))?;
        }
        // No reader may outlast the old handle, which could remove a file whose name is used again.
        let mut tree = self.tree.write();
        let opened = config.open().map_err(|cause| self.failure(cause))?;
        self.changes.fetch_max(opened.get_highest_persisted_seqno().map_or(1, |last| last + 1));
        *tree = Some(opened);
        Ok(())
    }

    /// Makes the tree fit for writing, if it is not.
    fn prepare(&self) -> WriteResult {
        let is_fit = || !self.filters.has_failed.load(Relaxed) && self.tree.read().is_some();
        if is_fit() {
            return Ok(());
        }
        let _alone = self.writing.write();
        if !is_fit() {
            self.filters.has_failed.store(true, Relaxed);
            self.load()?;
            let synced = sums::update(&self.path).and_then(|()| sync_names(&self.path.join("..")));
            synced.map_err(|cause| self.failure(cause))?;
            self.filters.has_failed.store(false, Relaxed);
        }
        Ok(())
    }

    fn write(&self, change: impl FnOnce(&AnyTree) -> lsm_tree::Result<()>) -> WriteResult {
        self.prepare()?;
        let result = {
            let _shared = self.writing.read();
            let result = self.tree.read().as_ref().map_or(Ok(()), change);
            result.inspect_err(|_| self.filters.has_failed.store(true, Relaxed))
        };
        if self.filters.has_failed.load(Relaxed) {
            // This frees the space of a half-written file now. If it fails, the next write says so.
            self.prepare().ok();
        } else if let Some(_alone) = self.writing.try_write()
            && let Err(error) = sums::update(&self.path)
        {
            tracing::debug!(%error, "some files have no outer checksum until the next write");
        }
        result.map_err(|cause| self.failure(cause))
    }

    fn failure(&self, cause: impl Into<lsm_tree::Error>) -> Failure {
        failure(&self.name, cause)
    }

    fn split<'a>(&self, stored: &'a [u8]) -> Result<(Version, &'a [u8])> {
        let parts = stored.split_first_chunk();
        let (version, value) = parts.ok_or_else(|| damaged(&self.name, "a value is too short"))?;
        Ok((Version(u64::from_le_bytes(*version)), value))
    }
}

impl Tree for Lsm {
    fn get(&self, key: &[u8]) -> Result<Option<Record>> {
        let Some(tree) = &*self.tree.read() else { return Ok(None) };
        let stored = tree.get(key, LATEST).map_err(|cause| self.failure(cause))?;
        let found = stored.as_deref().map(|stored| self.split(stored)).transpose()?;
        Ok(found.map(|(version, value)| Record { version, value: value.to_vec() }))
    }

    fn scan(
        &self,
        keys: Range<&[u8]>,
        backwards: bool,
        visit: &mut Visit<'_>,
    ) -> Result<ControlFlow<()>> {
        let Some(tree) = &*self.tree.read() else { return Ok(ControlFlow::Continue(())) };
        let (began, mut found, mut flow) = (Instant::now(), 0, ControlFlow::Continue(()));
        let mut entries = tree.range(keys, LATEST, None);
        while flow.is_continue()
            && let Some(entry) = if backwards { entries.next_back() } else { entries.next() }
        {
            let (key, stored) = entry.into_inner().map_err(|cause| self.failure(cause))?;
            let (version, value) = self.split(&stored)?;
            flow = visit(&key, version, value);
            found += 1;
        }
        // The crate steps over tombstones unseen, so only the time tells of them.
        if let Some(lost) = began.elapsed().checked_sub(TIME_FOR_SCAN + TIME_FOR_KEY * found) {
            self.micros_lost.fetch_add(lost.as_micros() as u64, Relaxed);
        }
        Ok(flow)
    }

    /// The crate's documented scan merges the files, and ends at the first damaged block of any.
    fn sound_keys(&self, keys: Range<&[u8]>, most: usize) -> Vec<Vec<u8>> {
        let Some(tree) = &*self.tree.read() else { return Vec::new() };
        let mut found = BTreeSet::new();
        for file in tree.current_version().iter_tables() {
            // Each damaged block gives an error in place of its entries.
            let entries = file.range(UserKey::from(keys.start)..keys.end.into()).take(2 * most);
            for key in entries.flatten().map(|entry| entry.key.user_key) {
                found.insert(key.to_vec());
                if found.len() > most && found.pop_last().is_some_and(|last| *last == *key) {
                    break;
                }
            }
        }
        found.into_iter().collect()
    }

    fn ingest(&self, run: &mut dyn Iterator<Item = Update<'_>>) -> WriteResult {
        let mut run = run.peekable();
        if run.peek().is_none() {
            return Ok(());
        }
        let result = self.write(|tree| {
            let (mut ingestion, mut stored) = (tree.ingestion()?, Vec::new());
            for (key, new) in run {
                let Some((Version(version), value)) = new else {
                    ingestion.write_tombstone(key)?;
                    continue;
                };
                stored.clear();
                stored.extend_from_slice(&version.to_le_bytes());
                stored.extend_from_slice(value);
                ingestion.write(key, &stored[..])?;
            }
            ingestion.finish()
        });
        self.is_compact.store(false, Relaxed);
        result
    }

    fn compact(&self, compaction: &Compaction) -> WriteResult<bool> {
        let (before, file_bytes) = (self.changes.get(), compaction.run_bytes.max(1 << 20));
        let is_settled = !compaction.whole && self.settled_at.load(Relaxed) == before;
        if is_settled || self.shape().entries == 0 {
            return Ok(false);
        }
        *self.filters.compaction.lock() = Some(compaction.clone());
        if compaction.whole {
            self.is_compact.store(true, Relaxed);
            let result = self.write(|tree| tree.major_compact(file_bytes, LATEST));
            result.inspect_err(|_| self.is_compact.store(false, Relaxed))?;
            self.micros_lost.store(0, Relaxed);
        } else {
            let strategy = Arc::new(Leveled::default().with_table_target_size(file_bytes));
            self.write(|tree| tree.compact(strategy, LATEST))?;
        }
        self.settled_at.store(before, Relaxed);
        Ok(self.changes.get() != before)
    }

    fn shape(&self) -> Shape {
        self.tree.read().as_ref().map_or_else(Shape::default, |tree| Shape {
            bytes: tree.disk_space(),
            entries: tree.approximate_len() as u64,
            tombstones: tree.tombstone_count(),
            new_runs: tree.l0_run_count(),
            is_compact: self.is_compact.load(Relaxed),
            time_lost: Duration::from_micros(self.micros_lost.load(Relaxed)),
        })
    }
}

/// Tells damage from a disk that may work later.
fn failure(name: &str, cause: impl Into<lsm_tree::Error>) -> Failure {
    use ErrorKind::{InvalidData, InvalidInput, NotFound, UnexpectedEof};
    match cause.into() {
        lsm_tree::Error::Io(cause) => match cause.kind() {
            InvalidData | InvalidInput | NotFound | UnexpectedEof => damaged(name, cause).into(),
            _ => Failure::of(name, &cause),
        },
        lsm_tree::Error::Unrecoverable => damaged(name, "a file is missing or cut short").into(),
        _ => damaged(name, "a block fails its checksum").into(),
    }
}

/// Makes the filter that sees each entry of a compaction.
#[derive(Default)]
struct Filters {
    compaction: AssertUnwindSafe<Mutex<Option<Compaction>>>,
    /// Set by a failed write, until the tree has been opened again.
    has_failed: Arc<AtomicBool>,
}

impl Factory for Filters {
    fn name(&self) -> &str {
        "dropped spaces"
    }

    fn make_filter(&self, _: &Context) -> Box<dyn CompactionFilter> {
        let (compaction, has_failed) = (self.compaction.lock().clone(), self.has_failed.clone());
        Box::new(Filter { compaction, has_failed, slices: Slices::begin() })
    }
}

struct Filter {
    compaction: Option<Compaction>,
    has_failed: Arc<AtomicBool>,
    slices: Slices,
}

impl CompactionFilter for Filter {
    fn filter_item(&mut self, item: ItemAccessor<'_>, _: &Context) -> lsm_tree::Result<Verdict> {
        let Some(Compaction { dropped, pace, .. }) = &self.compaction else {
            return Ok(Verdict::Keep);
        };
        let must_stop = |worked| self.has_failed.load(Relaxed) || pace(worked).is_break();
        if self.slices.add(item.key().len() + item.value()?.len(), must_stop) == Some(true) {
            return Err(io::Error::other("a compaction was broken off").into());
        }
        // A space is never used again, so an older value that this uncovers is never read.
        let is_dropped = key::split(item.key()).is_some_and(|(space, _)| dropped.contains(&space));
        Ok(if is_dropped { Verdict::Destroy } else { Verdict::Keep })
    }
}
