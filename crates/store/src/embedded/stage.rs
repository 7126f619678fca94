//! Turns a group of commits into plain puts and deletes that nobody can see yet.
//!
//! Each commit is judged against the view and the commits staged before it. Counters are staged
//! as their new values, so applying the result twice is the same as applying it once.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::key::{self, Key};
use super::memtable::{Slot, Slots};
use super::proposal::{Edit, Proposal};
use super::view::{Counters, Found, View, encode_counters};
use crate::{Outcome, Result, Space, Version, log_key, log_position};

pub struct Stage<'a> {
    view: &'a View,
    slots: Slots,
    /// The tallies, log heads and clock that the group changes. Most of its commits share them.
    counters: BTreeMap<Key, Counters>,
    moved_fences: BTreeMap<Space, u64>,
}

impl<'a> Stage<'a> {
    pub fn new(view: &'a View) -> Self {
        let (slots, counters, moved_fences) = Default::default();
        Self { view, slots, counters, moved_fences }
    }

    /// Stages all of a commit or none of it.
    pub fn add(&mut self, proposal: &Proposal) -> Result<Outcome> {
        if proposal.is_too_large {
            return Ok(Outcome::TooLarge);
        } else if !self.checks_hold(proposal)? {
            return Ok(Outcome::Conflict);
        } else if proposal.edits.is_empty() {
            return Ok(Outcome::Committed);
        }
        // Only reads can fail, so they all come before the first change.
        let clock = Key::clock();
        self.read_counters(&clock)?;
        for edit in &proposal.edits {
            match edit {
                Edit::Add(tally, _) => self.read_counters(tally)?,
                Edit::Append { space, lane, .. } => self.read_log_head(*space, *lane)?,
                _ => {}
            }
        }
        let version = Version(self.count(clock, [1, 0]));
        proposal.edits.iter().for_each(|edit| self.apply(edit, version));
        Ok(Outcome::Committed)
    }

    pub fn finish(mut self) -> Slots {
        let fences = self.moved_fences.into_iter();
        let fences = fences.map(|(space, epoch)| (Key::fence(space), [epoch.cast_signed(), 0]));
        for (key, counters) in self.counters.into_iter().chain(fences) {
            self.slots.insert(key, Slot::Live(Version(0), encode_counters(counters)));
        }
        self.slots
    }

    fn checks_hold(&self, proposal: &Proposal) -> Result<bool> {
        for (space, epoch) in &proposal.fences {
            let moved = self.moved_fences.get(space).copied();
            if moved.map_or_else(|| self.view.fence(*space), Ok)? != *epoch {
                return Ok(false);
            }
        }
        for (key, version) in &proposal.versions {
            let staged = self.slots.get(key).map(Slot::live);
            if self.version(key, staged.or_else(|| self.view.get_in_memory(key)))? != *version {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The version that memory has given, or else the trees'.
    fn version(&self, key: &Key, in_memory: Option<Found<'_>>) -> Result<Option<Version>> {
        match in_memory {
            Some(found) => Ok(found.map(|(version, _)| version)),
            None => self.view.trees.version(key, self.view.shifts),
        }
    }

    fn apply(&mut self, edit: &Edit, version: Version) {
        match edit {
            Edit::Put(key, value) => {
                self.slots.insert(key.clone(), Slot::Live(version, value.clone()));
            }
            Edit::Delete(key) => {
                let slot = if self.may_be_under_active(key) { Slot::Tombstone } else { Slot::Gone };
                self.slots.insert(key.clone(), slot);
            }
            Edit::Add(tally, add) => _ = self.count(tally.clone(), *add),
            Edit::Append { space, lane, value } => {
                let position = self.count(Key::log_head(*space, *lane), [1, 0]);
                let key = Key::record(*space, &log_key(*lane, position));
                self.slots.insert(key, Slot::Live(version, value.clone()));
            }
            Edit::SetFence(space, epoch) => _ = self.moved_fences.insert(*space, *epoch),
        }
    }

    /// A tombstone is always safe, and is how a key in a damaged block is deleted. So the trees are
    /// asked only about a key that was put lately. Any other that is deleted is most likely in them.
    fn may_be_under_active(&self, key: &Key) -> bool {
        let in_memory = self.view.get_under_active(key);
        let is_recent = || self.slots.contains_key(key) || self.view.active.get(key).is_some();
        (in_memory.is_none() && !is_recent()) || self.version(key, in_memory) != Ok(None)
    }

    fn read_counters(&mut self, key: &Key) -> Result<()> {
        if !self.counters.contains_key(key) {
            self.counters.insert(key.clone(), self.view.counters(key)?);
        }
        Ok(())
    }

    fn read_log_head(&mut self, space: Space, lane: u8) -> Result<()> {
        let head = Key::log_head(space, lane);
        self.read_counters(&head)?;
        let [last, _] = self.counters.entry(head).or_default();
        // The lane is new, unless a salvage kept its records and lost its head.
        if *last == 0 {
            let [start, end] = [0, u64::MAX].map(|at| Key::record(space, &log_key(lane, at)));
            self.view.scan(&(start..end), true, 1, |key, _, _| {
                *last = log_position(key::callers_part(key)).unwrap_or(0).cast_signed();
                ControlFlow::Break(())
            })?;
        }
        Ok(())
    }

    /// Adds to counters that have been read, and returns the first.
    fn count(&mut self, key: Key, add: Counters) -> u64 {
        let counters = self.counters.entry(key).or_default();
        *counters = [0, 1].map(|at| counters[at].wrapping_add(add[at]));
        counters[0].cast_unsigned()
    }
}
