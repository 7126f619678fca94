//! Disk space kept aside, so that a user can delete their way out of a full disk.
//!
//! Deleting needs room too: for its frame in the log, for its tombstone, and for the compaction
//! that finally frees the space. When the disk fills, a *shortage* begins, and commits that add data
//! are refused. The reserve is then given back as writes fail for want of room. The shortage ends
//! when the whole reserve fits on the disk again.

use std::sync::Arc;

use parking_lot::Mutex;

use super::disk::{Capacity, Disk, WriteResult, means_full, unavailable};
use super::key::space_of;
use super::proposal::{Edit, Proposal};
use crate::{Error, Result, Space};

/// The reserve is this much more than the largest tree, but at most a quarter of the file system.
const FOR_DELETES: u64 = 12 << 20;
const STEP: u64 = 256 << 10;

/// What the room is wanted for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// May use all of the reserve.
    Deleting,
    /// May use a little of it, to checkpoint what was accepted before the disk filled.
    Adding,
}

pub struct Reserve {
    disk: Arc<dyn Disk>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How large the reserve should be, and how much of it is kept now.
    size: u64,
    held: u64,
    /// The disk when it was last looked at, if it tells its size.
    capacity: Option<Capacity>,
    /// Why there is a shortage, while there is one.
    shortage: Option<Error>,
    /// How much of it a compaction has.
    lent: u64,
}

impl State {
    fn free(&self) -> u64 {
        self.capacity.map_or(u64::MAX, |disk| disk.free)
    }

    fn begin_shortage(&mut self, cause: Error) {
        tracing::error!(%cause, "the disk is full: delete tables or items, or make room");
        self.shortage = Some(cause);
    }

    /// How much of the reserve is kept from a purpose.
    fn floor(&self, purpose: Purpose) -> u64 {
        match purpose {
            Purpose::Adding => self.size - self.size.min(FOR_DELETES) / 2,
            Purpose::Deleting => 0,
        }
    }
}

impl Reserve {
    /// Takes as much of the reserve as fits.
    pub fn take(disk: Arc<dyn Disk>, largest_tree: u64) -> Self {
        let this = Self { disk, state: Mutex::default() };
        this.plan_for(largest_tree);
        let size = this.state.lock().size;
        this.hold_up_to(&mut this.state.lock(), size);
        this.refresh(true);
        this
    }

    /// Sets the size that [`refresh`](Self::refresh) gives the reserve.
    pub fn plan_for(&self, largest_tree: u64) {
        let most = self.disk.capacity().map_or(0, |disk| disk.total / 4);
        self.state.lock().size = (FOR_DELETES + largest_tree).next_multiple_of(4 * STEP).min(most);
    }

    /// The free space that the store may plan with.
    pub fn free(&self) -> u64 {
        let state = self.state.lock();
        if state.shortage.is_some() { 0 } else { state.free() }
    }

    /// The disk at the last [`refresh`](Self::refresh). This does not wait for a disk that hangs.
    pub fn capacity(&self) -> Option<Capacity> {
        self.state.lock().capacity
    }

    pub fn is_short(&self) -> bool {
        self.health().is_err()
    }

    pub fn health(&self) -> Result<()> {
        self.state.lock().shortage.clone().map_or(Ok(()), Err)
    }

    /// Whether a commit may be made during a shortage. Deletes always may, and so may the small
    /// records that a drop puts in the catalog. A delete that is copied to a stream, and a write that
    /// shrinks an item, take room before they free any. They stop while there is still room to drop.
    pub fn admits(&self, proposal: &Proposal) -> bool {
        let state = self.state.lock();
        let has_room = state.held + state.lent > state.floor(Purpose::Adding);
        let growth = proposal.edits.iter().map(|edit| match edit {
            Edit::Add(_, [_, bytes]) => *bytes,
            _ => 0,
        });
        let shrinks = growth.sum::<i64>() < 0;
        proposal.edits.iter().all(|edit| match edit {
            Edit::Put(key, _) => space_of(key.bytes()) == Space::CATALOG || (shrinks && has_room),
            Edit::Append { .. } => has_room,
            Edit::Delete(_) | Edit::Add(..) | Edit::SetFence(..) => true,
        })
    }

    /// For a write that has found the disk full. Returns whether it is worth trying again.
    pub fn give_way(&self, purpose: Purpose, cause: &Error) -> bool {
        let mut state = self.state.lock();
        if state.shortage.is_none() {
            state.begin_shortage(cause.clone());
            return true;
        }
        let rest = state.held.saturating_sub(STEP).max(state.floor(purpose));
        rest < state.held && self.hold(&mut state, rest)
    }

    /// Makes a write. On a full disk it tries again for as long as the reserve gives way.
    pub fn write(&self, purpose: Purpose, mut write: impl FnMut() -> WriteResult) -> Result<()> {
        loop {
            if purpose == Purpose::Adding && self.state.lock().lent > 0 {
                return self.health();
            }
            match write() {
                Err(failed) if failed.out_of_space && self.give_way(purpose, &failed.error) => {}
                result => return Ok(result?),
            }
        }
    }

    /// Makes a compaction. On a full disk it gets nearly all of the reserve, for as long as it runs.
    pub fn lend_to<T>(&self, compact: impl Fn() -> WriteResult<T>) -> Result<T> {
        if !self.is_short() {
            match compact() {
                Err(failed) if failed.out_of_space => self.give_way(Purpose::Adding, &failed.error),
                result => return Ok(result?),
            };
        }
        let mut state = self.state.lock();
        let held = state.held;
        if state.shortage.is_some() && self.hold(&mut state, held.min(STEP)) {
            state.lent = held - state.held;
        }
        drop(state);
        let result = compact();
        let mut state = self.state.lock();
        self.hold_up_to(&mut state, held);
        state.lent = 0;
        Ok(result?)
    }

    /// Looks at the disk, and gives the reserve its size if that leaves room to work in. A
    /// shortage begins even if no write has failed yet. It cannot end while a checkpoint fails,
    /// since that needs more room than there is.
    pub fn refresh(&self, checkpoints_work: bool) {
        let capacity = self.disk.capacity().ok().filter(|disk| disk.total > 0);
        let mut state = self.state.lock();
        state.capacity = capacity;
        if state.free() < STEP && state.shortage.is_none() {
            state.begin_shortage(unavailable("No space left on the data folder's disk"));
        }
        let is_settled = state.held == state.size && state.shortage.is_none();
        let fits = state.free().saturating_add(state.held) >= state.size + 2 * STEP;
        if is_settled || !fits || !checkpoints_work || state.lent > 0 {
            return;
        }
        match self.disk.set_reserve(state.size) {
            // A quota can be used up on a disk with free space.
            Err(error) if means_full(&error) => return,
            Err(error) => tracing::warn!(%error, "no disk space can be kept in reserve"),
            Ok(()) => {}
        }
        state.held = state.size;
        if state.shortage.take().is_some() {
            tracing::info!("the disk has room again");
        }
    }

    fn hold(&self, state: &mut State, bytes: u64) -> bool {
        self.disk.set_reserve(bytes).inspect(|()| state.held = bytes).is_ok()
    }

    fn hold_up_to(&self, state: &mut State, mut bytes: u64) {
        while bytes > state.held && !self.hold(state, bytes) {
            bytes = bytes.saturating_sub(STEP.max(bytes / 16));
        }
    }

    /// A folder at rest needs no reserve, unless its next start will meet a full disk.
    pub fn release(&self) {
        if !self.is_short() {
            self.disk.set_reserve(0).ok();
        }
    }
}
