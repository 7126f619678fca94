//! Opens a store's files, starts its three threads, and stops them again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender, SyncSender};
use std::thread::{self, JoinHandle};

use tokio::sync::oneshot;

use super::board::{Board, report};
use super::checkpoint::Checkpointer;
use super::committer::{Committer, Job, stopped};
use super::compactor::Compactor;
use super::disk::{Capacity, Disk, LOG_FILES, OpenResult, contents, damaged, unavailable};
use super::manifest::{self, Manifest, SharedManifest};
use super::reserve::Reserve;
use super::shared::SharedView;
use super::tree::{self, Shards};
use super::upgrade;
use super::wal::Wal;
use crate::{Commit, DiskUse, Ingest, Outcome, Result, Space};

/// The heaviest memtable. Two of them must replay well within a second.
const LARGEST_MEMTABLE: usize = 64 << 20;

/// How a store's memory is shared out.
#[derive(Clone, Copy)]
pub struct Budget {
    /// Each of the two.
    pub memtable: usize,
    /// The copies of small spaces and busy ranges.
    pub residents: usize,
    /// The trees' blocks, with their filters and indexes.
    pub blocks: usize,
}

impl Budget {
    pub fn of(cache_bytes: usize) -> Self {
        let (memtable, residents) = ((cache_bytes / 4).clamp(1, LARGEST_MEMTABLE), cache_bytes / 6);
        Self { memtable, residents, blocks: cache_bytes.saturating_sub(2 * memtable + residents) }
    }
}

/// The handle of a store's threads.
pub struct Threads {
    jobs: Sender<Job>,
    wake: SyncSender<()>,
    is_stopping: Arc<AtomicBool>,
    committer: JoinHandle<Result<Wal>>,
    checkpointer: JoinHandle<()>,
    compactor: JoinHandle<()>,
    /// It also holds the disk, and so the folder's lock.
    board: Arc<Board>,
}

/// Recovers the store into `view`, which is empty, and returns its workers, not yet running.
pub fn recover(
    disk: Arc<dyn Disk>,
    view: &Arc<SharedView>,
    budget: Budget,
    wake: SyncSender<()>,
) -> OpenResult<(Committer, Checkpointer, Compactor)> {
    upgrade::run_if_needed(&*disk)?;
    create_if_empty(&*disk)?;
    let (manifest, is_sound) = Manifest::read(&*disk)?;
    if !is_sound {
        tracing::warn!("one of the manifest's two copies is damaged, and is being replaced");
    }
    let (mut wal, replayed) = Wal::open(&*disk, &manifest)?;
    let trees = Arc::new(Shards::open(&*disk, &manifest)?);

    // A disk that takes no writes must still be readable, so nothing from here on is fatal.
    if manifest.trees_made != 0 {
        tree::remove_other_editions(&*disk, Some(manifest.edition)).ok();
    }
    let largest_tree = trees.0.iter().map(|tree| tree.shape().bytes).max().unwrap_or(0);
    view.update(|view| {
        (view.active, view.frozen) = (replayed.active, replayed.frozen);
        (view.trees, view.dropped) = (trees, manifest.dropped.clone());
    });
    let must_write = (!manifest.logs_are_marked || !is_sound) && wal.mark_ends();
    let garbage = (manifest.dropped.len() as u64).into();
    let manifest = SharedManifest { disk: disk.clone(), current: manifest.into() };
    let marked = must_write.then(|| manifest.update(|it| it.logs_are_marked = true));
    let board = Arc::new(Board {
        view: view.clone(),
        manifest,
        reserve: Reserve::take(disk, largest_tree),
        garbage,
        shards_done: Default::default(),
        is_behind: Default::default(),
        clears: Default::default(),
        ingests: Default::default(),
        fences: Default::default(),
        heartbeat: Default::default(),
        syncs: Default::default(),
        log_fault: wal.health().err().into(),
        checkpoint_fault: Default::default(),
        compaction_faults: Default::default(),
    });
    report(&board.checkpoint_fault, marked.unwrap_or(Ok(())).map_err(Into::into));

    let (is_stopping, memtable_bytes) = (Arc::default(), budget.memtable);
    Ok((
        Committer { wal, board: board.clone(), wake, largest_memtable: budget.memtable },
        Checkpointer::new(board.clone(), budget.residents),
        Compactor { board, is_stopping, memtable_bytes, purge: None },
    ))
}

impl Threads {
    /// Recovers the store into `view`, which is empty.
    pub fn start(disk: Arc<dyn Disk>, view: &Arc<SharedView>, budget: Budget) -> OpenResult<Self> {
        let ((jobs, inbox), (wake, woken)) = (mpsc::channel(), mpsc::sync_channel(1));
        let (committer, checkpointer, compactor) = recover(disk, view, budget, wake.clone())?;
        Ok(Self {
            board: committer.board.clone(),
            is_stopping: compactor.is_stopping.clone(),
            checkpointer: spawn("store-checkpoint", move || checkpointer.run(&woken))?,
            committer: spawn("store-commit", move || committer.run(&inbox))?,
            compactor: spawn("store-compact", move || compactor.run())?,
            jobs,
            wake,
        })
    }

    pub async fn commit(&self, commit: Commit) -> Result<Outcome> {
        let no_ingests = self.board.exclude_ingests(&commit).await;
        let (job, answer) = Job::new(&self.board, commit, no_ingests);
        self.jobs.send(job).map_err(|_| stopped())?;
        answer.await.unwrap_or(Ok(Outcome::Unknown))
    }

    pub async fn ingest(&self, ingest: Ingest) -> Result<Outcome> {
        self.health()?;
        let answer = self.board.queue_ingest(ingest).await?;
        self.wake.try_send(()).ok();
        answer.await.map_err(|_| stopped())?
    }

    pub async fn clear(&self, space: Space) -> Result<()> {
        if self.checkpointer.is_finished() {
            return Err(stopped());
        }
        let (reply, answer) = oneshot::channel();
        self.board.clears.lock().push((space, reply));
        self.wake.try_send(()).ok();
        answer.await.map_err(|_| stopped())?
    }

    pub fn health(&self) -> Result<()> {
        let Self { committer, checkpointer, compactor, .. } = self;
        if committer.is_finished() || checkpointer.is_finished() || compactor.is_finished() {
            return Err(stopped());
        }
        self.board.health()
    }

    pub fn disk_use(&self) -> Option<DiskUse> {
        let (Capacity { total, free }, (syncs, syncing)) =
            (self.board.reserve.capacity()?, *self.board.syncs.lock());
        Some(DiskUse { total, free, syncs, syncing })
    }

    /// Waits until everything is in the trees, and closes the files.
    pub fn stop(self) -> Result<()> {
        drop((self.jobs, self.wake));
        // A thread that panicked has already said why.
        let wal = self.committer.join().unwrap_or_else(|_| Err(stopped()));
        self.is_stopping.store(true, Relaxed);
        self.compactor.thread().unpark();
        self.compactor.join().and(self.checkpointer.join()).map_err(|_| stopped())?;
        let wal = wal?;
        // Emptying the log's files removes their end marks, so those must no longer be expected.
        self.board.manifest.update(|manifest| manifest.logs_are_marked = false)?;
        wal.truncate()?;
        self.board.reserve.release();
        Ok(())
    }
}

/// Makes a store, unless the folder has one.
fn create_if_empty(disk: &dyn Disk) -> Result<()> {
    let names = disk.names().map_err(unavailable)?;
    if names.iter().any(|name| name == manifest::FILE) {
        return Ok(());
    }
    // A draft is made before the logs, so empty logs beside a draft are a first start that was cut
    // off. Any other log or tree has lost its manifest.
    let was_cut_off = names.iter().any(|name| name == manifest::DRAFT);
    for name in &names {
        let is_log = LOG_FILES.contains(&&**name);
        let holds_data = || Ok(contents(disk, name)?.is_some_and(|bytes| !bytes.is_empty()));
        let holds_data: Result<bool> =
            if is_log && was_cut_off { holds_data() } else { Ok(is_log) };
        if holds_data? || tree::edition_of(name).is_some() {
            return Err(damaged(manifest::FILE, format!("it is missing, though {name} is there")));
        }
    }
    disk.create(manifest::DRAFT).map_err(unavailable)?;
    Wal::create(disk)?;
    Ok(Manifest::new().write(disk)?)
}

fn spawn<T: Send + 'static>(
    name: &str,
    run: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    thread::Builder::new().name(name.to_owned()).spawn(run).map_err(unavailable)
}
