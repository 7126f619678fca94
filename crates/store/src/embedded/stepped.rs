//! The embedded store without its threads: the caller says when each of them takes a step.

use std::sync::{Arc, mpsc};

use super::Embedded;
use super::board::check;
use super::checkpoint::Checkpointer;
use super::committer::{Committer, Job};
use super::compactor::Compactor;
use super::directory::Directory;
use super::disk::{Disk, OpenResult};
use super::threads::{Budget, recover};
use crate::{Commit, Ingest, Outcome, Result, Space, Store};

/// An embedded store that does nothing by itself, so that a simulation can repeat a run exactly.
/// Dropping it is a crash: nothing is checkpointed.
pub struct Stepped {
    reader: Embedded,
    committer: Committer,
    checkpointer: Checkpointer,
    compactor: Compactor,
}

impl Stepped {
    /// Recovers the store, as [`Embedded::open_on`] does.
    pub fn open(disk: impl Disk, cache_bytes: usize) -> OpenResult<Self> {
        let (view, (wake, _)) = (Arc::default(), mpsc::sync_channel(1));
        let workers = recover(Arc::new(disk), &view, Budget::of(cache_bytes), wake)?;
        let (committer, checkpointer, compactor) = workers;
        Ok(Self { reader: Embedded { view, threads: None }, committer, checkpointer, compactor })
    }

    /// The same in a real folder.
    pub fn open_folder(dir: &std::path::Path, cache_bytes: usize) -> OpenResult<Self> {
        Self::open(Directory::lock(dir, Budget::of(cache_bytes).blocks)?, cache_bytes)
    }

    /// The store, for reads only. They never wait.
    pub fn reader(&self) -> &dyn Store {
        &self.reader
    }

    /// Whether it has got over every fault of its disk, and so takes any write.
    pub fn is_well(&self) -> bool {
        self.committer.board.health().is_ok()
    }

    /// The committer's step when it has work: it commits these as one group.
    pub fn commit(&mut self, group: Vec<Commit>) -> Vec<Result<Outcome>> {
        let job = |commit| Job::new(&self.committer.board, commit, None);
        let (jobs, mut answers): (_, Vec<_>) = group.into_iter().map(job).unzip();
        self.committer.commit(jobs, &check(&self.committer.board.checkpoint_fault));
        self.committer.freeze_if_due(false);
        answers.iter_mut().map(|answer| answer.try_recv().unwrap_or(Ok(Outcome::Unknown))).collect()
    }

    /// The committer's step when it has none. Once an hour it also begins a checkpoint.
    pub fn patrol(&mut self, is_hourly: bool) {
        self.committer.repair_log();
        self.committer.look_at_disk();
        if is_hourly {
            self.committer.flush();
        }
        self.committer.freeze_if_due(true);
    }

    /// The checkpointer's step. Returns whether a checkpoint has more to do.
    pub fn checkpoint(&mut self) -> bool {
        self.checkpointer.step()
    }

    /// The compactor's step, at so many seconds since 1970. Returns whether it did anything.
    pub fn compact(&mut self, now: u64) -> bool {
        self.compactor.step(now)
    }

    /// The checkpointer's step for [`Store::ingest`]. However few the rows, they go to the trees.
    pub fn ingest(&mut self, ingest: &Ingest) -> Result<Outcome> {
        let on_one_thread = Ingest { is_urgent: false, ..ingest.clone() };
        self.committer.board.ingest(&[&on_one_thread]).swap_remove(0)
    }

    /// The checkpointer's step for [`Store::clear`].
    pub fn clear(&mut self, space: Space) -> Result<()> {
        self.checkpointer.clear(space)
    }
}
