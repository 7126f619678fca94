//! The thread that commits whatever is waiting as one group, and decides when to checkpoint.
//!
//! A group is staged, synced to the write-ahead log, shown to readers, and only then answered.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::{OwnedRwLockWriteGuard, oneshot};

use super::board::{Board, check, report};
use super::disk::{WriteResult, unavailable};
use super::memtable::Slots;
use super::proposal::Proposal;
use super::reserve::Purpose;
use super::stage::Stage;
use super::tree::SHARDS;
use super::view::View;
use super::wal::Wal;
use crate::{Commit, Error, Outcome, Result};

/// A group takes no more commits once it is this large.
const GROUP_BYTES: usize = 1 << 20;

/// However full the disk is, a memtable may reach this weight.
const SMALLEST_MEMTABLE: u64 = 256 << 10;

/// How often the committer looks at the disk, and an idle one at the need for a checkpoint.
const PATROL: Duration = Duration::from_millis(100);

/// A store that has had no write for this long checkpoints what it has, unless that is little.
const QUIET: Duration = Duration::from_secs(1);

/// How often all is checkpointed and the log's old frames are erased, so that deleted data leaves.
const FLUSH_EVERY: Duration = Duration::from_secs(3600);

/// Checkpointing one entry costs about as much as stepping over this many tombstones.
const SKIPS_PER_ENTRY: usize = 32;

/// The fixed cost of a checkpoint, in entries.
const CHECKPOINT_ENTRIES: usize = 10_000;

pub struct Job {
    pub proposal: Proposal,
    pub reply: oneshot::Sender<Result<Outcome>>,
    /// Keeps ingests out, if the commit moves a fence.
    pub _no_ingests: Option<OwnedRwLockWriteGuard<()>>,
}

impl Job {
    /// Does what the caller's thread can do of a commit.
    pub fn new(
        board: &Board,
        commit: Commit,
        _no_ingests: Option<OwnedRwLockWriteGuard<()>>,
    ) -> (Self, oneshot::Receiver<Result<Outcome>>) {
        let (proposal, (reply, answer)) = (commit.into(), oneshot::channel());
        board.view.look_ahead(&proposal);
        (Self { proposal, reply, _no_ingests }, answer)
    }
}

pub struct Committer {
    pub wal: Wal,
    pub board: Arc<Board>,
    /// Wakes the checkpointer.
    pub wake: SyncSender<()>,
    /// The weight of a full memtable, on a disk with room to spare.
    pub largest_memtable: usize,
}

/// A group, judged but not yet durable.
struct Staged {
    slots: Slots,
    /// What each commit is told, if the log takes the group.
    answers: Vec<Result<Outcome>>,
}

impl Committer {
    /// Works until nobody is left to send jobs. Returns the log once all of it is in the trees.
    pub fn run(mut self, inbox: &Receiver<Job>) -> Result<Wal> {
        let [mut last_write, mut last_patrol, mut last_flush, mut last_freeze] =
            [Instant::now(); 4];
        loop {
            *self.board.heartbeat.lock() = Some(Instant::now());
            match inbox.recv_timeout(PATROL) {
                Ok(first) => {
                    let (group, coming) = gather(first, inbox);
                    let tree_health =
                        self.wait_while(|this, view| this.is_ahead_of_checkpoint(view, coming));
                    self.commit(group, &tree_health);
                    last_write = Instant::now();
                }
                Err(RecvTimeoutError::Timeout) => self.repair_log(),
                Err(RecvTimeoutError::Disconnected) => return self.close(),
            }
            if last_patrol.elapsed() >= PATROL {
                self.look_at_disk();
                last_patrol = Instant::now();
            }
            if last_flush.elapsed() >= FLUSH_EVERY {
                self.flush();
                last_flush = Instant::now();
            }
            // On a full disk, clients that keep trying must not put off what would make them room.
            let since = if self.board.reserve.is_short() { last_freeze } else { last_write };
            if self.freeze_if_due(since.elapsed() > QUIET) {
                last_freeze = Instant::now();
            }
        }
    }

    pub fn commit(&mut self, group: Vec<Job>, tree_health: &Result<()>) {
        let (staged, written) = loop {
            let staged = self.stage(&group, tree_health);
            if staged.slots.is_empty() {
                break (staged, Ok(Outcome::Committed));
            }
            match self.append(&staged.slots) {
                // Staged again during a shortage, the group loses the commits that add data.
                Err(failed)
                    if failed.out_of_space
                        && self.board.reserve.give_way(Purpose::Deleting, &failed.error) => {}
                written => break (staged, written.map_err(Error::from)),
            }
        };
        report(&self.board.log_fault, self.wal.health());
        if written == Ok(Outcome::Committed) {
            self.board.view.update(|view| view.absorb(staged.slots));
        }
        for (job, answer) in group.into_iter().zip(staged.answers) {
            let answer = if answer == Ok(Outcome::Committed) { written.clone() } else { answer };
            // The caller may have gone away; its commit stands.
            job.reply.send(answer).ok();
        }
    }

    fn append(&mut self, slots: &Slots) -> WriteResult<Outcome> {
        let (began, written) = (Instant::now(), self.wal.append(slots));
        let (count, time) = &mut *self.board.syncs.lock();
        (*count, *time) = (*count + 1, *time + began.elapsed());
        written
    }

    fn stage(&self, group: &[Job], tree_health: &Result<()>) -> Staged {
        let (view, room) = (self.board.view.peek(View::clone), self.board.reserve.health());
        let (mut stage, mut answers) = (Stage::new(&view), Vec::with_capacity(group.len()));
        for Job { proposal, .. } in group {
            let admitted = match room {
                Ok(()) => tree_health.clone(),
                // Deletes go on while a checkpoint waits for room, since they make the room.
                Err(_) if self.board.reserve.admits(proposal) => Ok(()),
                Err(_) => room.clone(),
            };
            answers.push(admitted.and_then(|()| stage.add(proposal)));
        }
        Staged { slots: stage.finish(), answers }
    }

    pub fn repair_log(&mut self) {
        report(&self.board.log_fault, self.wal.repair().map_err(Error::from));
    }

    pub fn look_at_disk(&mut self) {
        if self.board.view.peek(|view| view.frozen.is_none()) {
            self.wal.wipe_unused_files(self.memtable_limit() as u64);
        }
        self.board.reserve.refresh(check(&self.board.checkpoint_fault).is_ok());
    }

    /// Sets every frame that the log has now on its way out.
    pub fn flush(&mut self) {
        self.wal.want_wipe();
        self.freeze_if(|_, _| true);
    }

    /// What is in the log must fit in the trees as well, so memtables shrink with the free space.
    fn memtable_limit(&self) -> usize {
        let affordable = (self.board.reserve.free() / 8).max(SMALLEST_MEMTABLE);
        affordable.min(self.largest_memtable as u64) as usize
    }

    /// Waits on the checkpointer, unless it has failed.
    fn wait_while(&self, waiting: impl Fn(&Self, &View) -> bool) -> Result<()> {
        loop {
            check(&self.board.checkpoint_fault)?;
            if !self.board.view.peek(|view| waiting(self, view)) {
                return Ok(());
            }
            if self.wake.try_send(()) == Err(TrySendError::Disconnected(())) {
                return Err(stopped());
            }
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// The active memtable may fill only in step with the checkpoint, so that writers who outrun
    /// the trees are slowed evenly rather than stopped for a whole checkpoint. The bytes that are
    /// `coming` count too, so that two huge commits are never in the memtables together.
    fn is_ahead_of_checkpoint(&self, view: &View, coming: usize) -> bool {
        let done = self.board.shards_done.load(Relaxed) as f64 / SHARDS as f64;
        view.frozen.is_some()
            && (view.active.weight + coming) as f64
                > (0.25 + 0.75 * done) * self.memtable_limit() as f64
    }

    /// A checkpoint is due when the memtable is full, or when scans have spent as long on its
    /// tombstones as the checkpoint would take. A quiet store makes one early, but not of a few
    /// writes, since every run costs a compaction later. On a full disk, it is how deletes free space.
    pub fn freeze_if_due(&mut self, is_quiet: bool) -> bool {
        self.freeze_if(|this, view| {
            let (weight, limit) = (view.active.weight, this.memtable_limit());
            let cost = (CHECKPOINT_ENTRIES + view.active.slots.len()) * SKIPS_PER_ENTRY;
            weight >= limit
                || this.board.view.skipped.load(Relaxed) > cost
                || (is_quiet && weight >= limit / 16)
                || (is_quiet && this.board.reserve.is_short())
        })
    }

    /// Returns whether it froze the active memtable.
    fn freeze_if(&mut self, due: impl Fn(&Self, &View) -> bool) -> bool {
        let ready = |view: &View| view.frozen.is_none() && view.active.weight > 0;
        let freezes = self.board.view.peek(|view| ready(view) && due(self, view))
            && self.wal.health().is_ok();
        if freezes {
            self.look_at_disk();
            self.wal.rotate();
            self.board.view.skipped.store(0, Relaxed);
            self.board.view.update(|view| {
                view.frozen = Some(std::mem::take(&mut view.active));
                view.shifts += 1;
            });
            self.wake.try_send(()).ok();
        }
        freezes
    }

    fn close(mut self) -> Result<Wal> {
        let checkpointing = |_: &Self, view: &View| view.frozen.is_some();
        self.wal.repair()?;
        self.wait_while(checkpointing)?;
        self.freeze_if(|_, _| true);
        self.wait_while(checkpointing)?;
        Ok(self.wal)
    }
}

/// Returns a group, and about its bytes in the log.
fn gather(first: Job, inbox: &Receiver<Job>) -> (Vec<Job>, usize) {
    let mut bytes = first.proposal.logged_bytes;
    let mut group = vec![first];
    while bytes < GROUP_BYTES
        && let Ok(job) = inbox.try_recv()
    {
        bytes += job.proposal.logged_bytes;
        group.push(job);
    }
    (group, bytes)
}

pub fn stopped() -> Error {
    unavailable("its background work has stopped; restart sparsedb")
}
