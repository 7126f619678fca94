//! Writing rows straight to the trees, past the log and the memtables.
//!
//! Each tree gets its rows as one sorted run, which is durable by itself. The checkpointer does it,
//! between checkpoints' runs, since it is the one thread that keeps copies of what the trees hold.
//! A commit that moves a fence waits for the ingests that are under way, so none lands after it.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, oneshot};

use super::board::{Board, check};
use super::key::{self, Key};
use super::reserve::Purpose;
use super::tree::{SHARDS, Slices, Tree};
use super::view::View;
use crate::{Commit, Ingest, Outcome, Result, Run, Space, Version, Write};

/// Less than this is not worth a file in each tree, and goes through the log.
pub const LEAST_BYTES: usize = 512 << 10;

/// Ingests wait while a tree has this many runs, which leaves checkpoints as many again.
const MOST_NEW_RUNS: usize = 32;
const COMPACTION_POLL: Duration = Duration::from_millis(10);

/// No commit gives this version.
const INGESTED: Version = Version(0);

/// An ingest that waits for the checkpointer.
pub struct Queued {
    ingest: Ingest,
    reply: oneshot::Sender<Result<Outcome>>,
    _fences_stay: OwnedRwLockReadGuard<()>,
}

impl Board {
    /// Queues an ingest, once the trees can take one. The caller wakes the checkpointer.
    pub async fn queue_ingest(&self, ingest: Ingest) -> Result<oneshot::Receiver<Result<Outcome>>> {
        let trees = self.view.peek(|view| view.trees.clone());
        for (tree, fault) in trees.0.iter().zip(&self.compaction_faults) {
            while tree.shape().new_runs >= MOST_NEW_RUNS {
                check(fault).and_then(|()| self.health())?;
                tokio::time::sleep(COMPACTION_POLL).await;
            }
        }
        let (reply, answer) = oneshot::channel();
        let _fences_stay = Arc::clone(&self.fences).read_owned().await;
        self.ingests.lock().push(Queued { ingest, reply, _fences_stay });
        Ok(answer)
    }

    /// What a commit must hold until it has landed, if it moves a fence.
    pub async fn exclude_ingests(&self, commit: &Commit) -> Option<OwnedRwLockWriteGuard<()>> {
        let moves_fence = commit.writes.iter().any(|write| matches!(write, Write::SetFence { .. }));
        if moves_fence { Some(Arc::clone(&self.fences).write_owned().await) } else { None }
    }

    /// The checkpointer's step. Ingests that have queued together share their files.
    pub fn ingest_queued(&self) {
        let queued = std::mem::take(&mut *self.ingests.lock());
        let answers = self.ingest(&Vec::from_iter(queued.iter().map(|queued| &queued.ingest)));
        for (queued, answer) in queued.into_iter().zip(answers) {
            queued.reply.send(answer).ok();
        }
    }

    pub fn ingest(&self, group: &[&Ingest]) -> Vec<Result<Outcome>> {
        let verdicts: Vec<_> = group.iter().map(|ingest| self.judge(ingest)).collect();
        let accepted = group.iter().zip(&verdicts).filter(|(_, it)| **it == Ok(Outcome::Committed));
        let runs: Vec<_> = accepted.flat_map(|(ingest, _)| &ingest.runs).collect();
        if runs.is_empty() {
            return verdicts;
        }
        let written = self.write_runs(&runs, group.iter().all(|ingest| ingest.is_urgent));
        // Even after a failure some trees have changed, so what memory knows of them is out of date.
        let _freed_outside_the_lock: Vec<_> = self.view.update(|view| {
            view.shifts += 1;
            runs.iter().for_each(|run| view.gaps.forget(&Key::everything_in(run.space)));
            runs.iter()
                .map(|run| view.residents.replace(&Key::everything_in(run.space), None))
                .collect()
        });
        let answer = |verdict| match verdict {
            Ok(Outcome::Committed) => written.clone().map(|()| Outcome::Committed),
            other => other,
        };
        verdicts.into_iter().map(answer).collect()
    }

    fn judge(&self, ingest: &Ingest) -> Result<Outcome> {
        self.health()?;
        let mut rows = ingest.runs.iter().flat_map(Run::rows);
        Ok(if self.view.fence(ingest.fenced)? != ingest.epoch {
            Outcome::Conflict
        } else if rows.any(|(key, _)| key.len() > key::LONGEST_KEY) {
            Outcome::TooLarge
        } else {
            Outcome::Committed
        })
    }

    /// It never draws on the reserve, so a fill that does not fit stops no other write.
    fn write_runs(&self, runs: &[&Run], in_parallel: bool) -> Result<()> {
        let View { trees, .. } = self.view.peek(View::clone);
        let mut dealt: [Vec<Row>; SHARDS] = Default::default();
        for run in runs {
            for (key, value) in run.rows() {
                dealt[key::shard_of(key[0])].push((run.space, key::head(key), key, value));
            }
        }
        let mut shards = trees.0.iter().zip(dealt);
        if in_parallel {
            thread::scope(|scope| {
                let start = |(tree, rows): (_, _)| {
                    let write = move || write_shard(Box::as_ref(tree), rows, |_| ());
                    thread::Builder::new().name("store-ingest".into()).spawn_scoped(scope, write)
                };
                Vec::from_iter(shards.map(start)).into_iter().try_for_each(|started| {
                    let ended = started.map_err(super::disk::unavailable)?.join();
                    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })
            })?;
        } else {
            // A checkpoint that is due waits for this thread, and writers may wait for that.
            let is_awaited = || self.view.peek(|view| view.frozen.is_some());
            let rest = |worked| thread::sleep(if is_awaited() { Duration::ZERO } else { worked });
            shards.try_for_each(|(tree, rows)| write_shard(&**tree, rows, rest))?;
        }
        let made = trees.made();
        if made & !self.manifest.get().trees_made != 0 {
            let note = || self.manifest.update(|manifest| manifest.trees_made |= made);
            self.reserve.write(Purpose::Deleting, note)?;
        }
        Ok(())
    }
}

/// A space, the [head](key::head) of a key, that key and its value. Rows sort as the trees' keys do.
type Row<'a> = (Space, u128, &'a [u8], &'a [u8]);

fn write_shard(tree: &dyn Tree, mut rows: Vec<Row>, rest: impl Fn(Duration)) -> Result<()> {
    rows.sort_unstable();
    rows.dedup_by_key(|&mut (space, head, key, _)| (space, head, key));
    let keys = Vec::from_iter(rows.iter().map(|&(space, _, key, _)| Key::record(space, key)));
    let mut slices = Slices::begin();
    Ok(tree.ingest(&mut keys.iter().zip(rows).map(|(key, (.., value))| {
        slices.add(value.len(), &rest);
        (key.bytes(), Some((INGESTED, value)))
    }))?)
}
