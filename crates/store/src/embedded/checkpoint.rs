//! The thread that checkpoints the frozen memtable, drops spaces, and keeps small ones in memory.
//!
//! A checkpoint gives each shard's tree one run, and then records itself in the manifest. The
//! frozen memtable hides the trees until then, and its log is kept, so neither a reader nor a crash
//! can tell how far it has got.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::board::{Board, check, report};
use super::compactor::BEHIND;
use super::key::{self, Key};
use super::memtable::{Memtable, Slots};
use super::reserve::Purpose;
use super::residency::Residency;
use super::tree::{SHARDS, Slices, Tree, Update};
use super::view::View;
use crate::{Result, Space};

/// A tree takes no more runs while this many wait for compaction. Writers then wait too.
const MOST_NEW_RUNS: usize = 64;

/// On a full disk, a run with no more than this many bytes of values counts as deleting.
const SMALL_RUN: usize = 32 << 10;

/// What a dropped space counts as on top of its tally, so that many empty ones bring a purge too.
const DROP_BYTES: u64 = 4096;

/// How often an idle checkpointer tries again after a fault, and looks for spaces to keep in memory.
const PATROL: Duration = Duration::from_millis(100);

pub struct Checkpointer {
    board: Arc<Board>,
    residency: Residency,
    /// The active memtable's weight when its deletes were last applied ahead of their checkpoint.
    applied_at: Option<usize>,
}

impl Checkpointer {
    pub fn new(board: Arc<Board>, budget: usize) -> Self {
        let residency = Residency { view: board.view.clone(), budget, refused: Default::default() };
        Self { board, residency, applied_at: None }
    }

    /// Works whenever woken, until nobody is left to wake it.
    pub fn run(mut self, wake: &Receiver<()>) {
        while self.step() || wake.recv_timeout(PATROL) != Err(RecvTimeoutError::Disconnected) {}
    }

    /// Does a little of whatever is due, and returns whether there is more.
    pub fn step(&mut self) -> bool {
        let clears = std::mem::take(&mut *self.board.clears.lock());
        for (space, reply) in clears {
            reply.send(self.clear(space)).ok();
        }
        self.board.ingest_queued();
        self.residency.load_wanted();
        let result = self.advance();
        if result.is_err() && self.board.reserve.is_short() {
            self.apply_deletes().ok();
        }
        let has_more = result == Ok(true);
        report(&self.board.checkpoint_fault, result.map(drop));
        has_more
    }

    fn advance(&mut self) -> Result<bool> {
        let Board { view, manifest, reserve, shards_done, .. } = &*self.board;
        let View { frozen: Some(frozen), trees, .. } = view.peek(View::clone) else {
            return Ok(false);
        };
        let shard = shards_done.load(Relaxed);
        if let Some(tree) = trees.0.get(shard) {
            let new_runs = tree.shape().new_runs;
            self.board.is_behind.fetch_or(new_runs >= BEHIND, Relaxed);
            if new_runs >= MOST_NEW_RUNS {
                return check(&self.board.compaction_faults[shard]).map(|()| false);
            }
            self.write_run(&**tree, shard, &frozen)?;
            shards_done.store(shard + 1, Relaxed);
            return Ok(true);
        }
        self.residency.absorb(&frozen);
        reserve.write(Purpose::Deleting, || {
            manifest.update(|manifest| {
                manifest.checkpointed += 1;
                manifest.trees_made |= trees.made();
            })
        })?;
        self.applied_at = None;
        view.update(|view| {
            shards_done.store(0, Relaxed);
            view.frozen = None;
            view.shifts += 1;
        });
        Ok(false)
    }

    fn write_run(&self, tree: &dyn Tree, shard: usize, frozen: &Memtable) -> Result<()> {
        let Board { view, reserve, .. } = &*self.board;
        let dropped = view.peek(|view| view.dropped.clone());
        let is_kept =
            |key: &[u8]| key::split(key).is_none_or(|(space, _)| !dropped.contains(&space));
        let changes =
            frozen.slots.iter().filter(|(key, _)| key.shard() == shard && is_kept(key.bytes()));
        let mut run: Vec<Update> = changes.map(|(key, slot)| (key.bytes(), slot.live())).collect();
        if reserve.is_short() {
            // What has been deleted since the freeze need take no room.
            let deleted = self.deletes(|view| vec![&view.active]);
            let undone = run.iter_mut().filter(|(key, _)| deleted.contains_key(&Key::new(key)));
            undone.for_each(|(_, new)| *new = None);
        }
        let bytes: usize = run.iter().filter_map(|(_, new)| Some(new.as_ref()?.1.len())).sum();
        let purpose = if bytes > SMALL_RUN { Purpose::Adding } else { Purpose::Deleting };
        let mut slices = Slices::begin();
        reserve.write(purpose, || {
            tree.ingest(&mut run.iter().copied().inspect(|(_, new)| {
                slices.add(new.map_or(0, |(_, value)| value.len()), |worked| {
                    self.rest(worked, frozen)
                });
            }))
        })
    }

    /// Leaves the core to requests for as long as it has worked, unless writers might come to wait.
    fn rest(&self, worked: Duration, frozen: &Memtable) {
        let done = self.board.shards_done.load(Relaxed);
        let filled = self.board.view.peek(|view| view.active.weight) * SHARDS;
        if filled > 0 && filled < frozen.weight * (1 + done / 2) {
            thread::sleep(worked);
        }
    }

    /// Gives the trees both memtables' tombstones ahead of a checkpoint that does not fit, so that a
    /// compaction can make room for it. They hide those keys already, so no reader can tell.
    fn apply_deletes(&mut self) -> Result<()> {
        let Board { view, reserve, .. } = &*self.board;
        let (trees, weight) = view.peek(|view| (view.trees.clone(), Some(view.active.weight)));
        if self.applied_at == weight {
            return Ok(());
        }
        let deleted = self.deletes(|view| view.memtables().collect());
        for (shard, tree) in trees.0.iter().enumerate() {
            // A tree needs only those tombstones that it has not had already.
            let keys = deleted.keys().filter(|key| key.shard() == shard).map(Key::bytes);
            let stored = keys.filter(|key| tree.get(key) != Ok(None));
            let run: Vec<Update> = stored.map(|key| (key, None)).collect();
            if tree.shape().new_runs < 2 * MOST_NEW_RUNS {
                reserve.write(Purpose::Deleting, || tree.ingest(&mut run.iter().copied()))?;
            }
        }
        self.applied_at = weight;
        Ok(())
    }

    /// The tombstones of some memtables, which the caller may then put in the trees.
    fn deletes(&self, memtables: impl Fn(&View) -> Vec<&Memtable>) -> Slots {
        let view = self.board.view.update(|view| {
            view.shifts += 1;
            view.clone()
        });
        let slots = memtables(&view).into_iter().flat_map(|memtable| &memtable.slots);
        let tombstones = slots.filter(|(_, slot)| slot.live().is_none());
        tombstones.map(|(key, slot)| (key.clone(), slot.clone())).collect()
    }

    /// Makes a space empty at once. Compactions then leave its keys out.
    pub fn clear(&mut self, space: Space) -> Result<()> {
        let Board { view, manifest, reserve, garbage, .. } = &*self.board;
        let [_, bytes] = view.peek(View::clone).counters(&Key::tally(space)).unwrap_or_default();
        reserve.write(Purpose::Deleting, || manifest.update(|it| _ = it.dropped.insert(space)))?;
        let _freed_outside_the_lock = view.update(|view| {
            view.dropped.insert(space);
            view.fences.remove(&space);
            view.residents.replace(&Key::everything_in(space), None)
        });
        self.residency.refused.remove(&space);
        garbage.fetch_add(bytes.max(0).cast_unsigned() + DROP_BYTES, Relaxed);
        Ok(())
    }
}
