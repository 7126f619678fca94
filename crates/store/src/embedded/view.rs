//! What readers see: the active memtable, over the frozen one, over the trees.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::gaps::Gaps;
use super::key::{self, Key};
use super::memtable::{Memtable, Slot, Slots};
use super::merge::Merge;
use super::resident::Residents;
use super::tree::Shards;
use crate::{Result, Space, Version};

/// The store at one instant, which a clone keeps in constant time. Everything here is durable.
///
/// The trees alone are not kept still. But they change only at keys that the memtables hide, until
/// the view [shifts](Self::shifts).
#[derive(Clone, Default)]
pub struct View {
    pub active: Memtable,
    pub frozen: Option<Memtable>,
    pub trees: Arc<Shards>,
    pub residents: Residents,
    /// These are empty, whatever the memtables and the trees still have of them.
    pub dropped: OrdSet<Space>,
    /// Fences as last read or written, since every request asks for one.
    pub fences: OrdMap<Space, u64>,
    pub gaps: Gaps,
    /// Rises whenever keys move between the memtables and the trees, or are about to.
    pub shifts: u64,
}

/// A key's version and value, or `None` if it has none.
pub type Found<'a> = Option<(Version, &'a [u8])>;

impl View {
    pub fn absorb(&mut self, staged: Slots) {
        for (key, slot) in staged {
            if slot.live().is_some() {
                self.gaps.fill(&key);
            }
            if let Some(space) = key.fenced_space() {
                match slot.live() {
                    Some((_, value)) => self.fences.insert(space, decode_counters(value)[0] as u64),
                    None => self.fences.remove(&space),
                };
            }
            self.active.apply(key, slot);
        }
    }

    pub fn memtables(&self) -> impl Iterator<Item = &Memtable> {
        std::iter::once(&self.active).chain(&self.frozen)
    }

    /// What a key holds, or `None` if only the trees can tell.
    pub fn get_in_memory(&self, key: &Key) -> Option<Found<'_>> {
        if key::split(key.bytes()).is_some_and(|(space, _)| self.dropped.contains(&space)) {
            return Some(None);
        }
        self.active.get(key).map(Slot::live).or_else(|| self.get_under_active(key))
    }

    /// The same, as if the active memtable were empty.
    pub fn get_under_active(&self, key: &Key) -> Option<Found<'_>> {
        if let Some(slot) = self.frozen.as_ref().and_then(|frozen| frozen.get(key)) {
            return Some(slot.live());
        }
        match self.residents.around(key) {
            Some(resident) => Some(resident.get(key)),
            None => self.trees.0.is_empty().then_some(None),
        }
    }

    /// Reads one of the store's own keys, which are zero until written.
    pub fn counters(&self, key: &Key) -> Result<Counters> {
        let counters = match self.get_in_memory(key) {
            Some(found) => found.map(|(_, value)| decode_counters(value)),
            None => self.trees.get(key)?.map(|record| decode_counters(&record.value)),
        };
        Ok(counters.unwrap_or_default())
    }

    pub fn fence(&self, space: Space) -> Result<u64> {
        match self.fences.get(&space) {
            Some(epoch) => Ok(*epoch),
            None => Ok(self.counters(&Key::fence(space))?[0].cast_unsigned()),
        }
    }

    /// Visits up to `limit` live keys.
    pub fn scan(
        &self,
        range: &Range<Key>,
        backwards: bool,
        limit: usize,
        visit: impl FnMut(&[u8], Version, &[u8]) -> ControlFlow<()>,
    ) -> Result<Scanned> {
        let (space, mut scanned) = (key::space_of(range.start.bytes()), Scanned::default());
        if range.is_empty() || limit == 0 || self.dropped.contains(&space) {
            return Ok(scanned);
        }
        let frozen = self.frozen.as_ref().map(|frozen| frozen.range(range));
        let mut merge = Merge::new(self.active.range(range), frozen, backwards, limit, visit);
        let (mut rest, mut flow) = (range.clone(), ControlFlow::Continue(()));
        // Copies serve the scan for as long as one follows another. The trees serve what is left.
        while flow.is_continue() && !rest.is_empty() && !self.trees.0.is_empty() {
            let Some(copy) = self.residents.first_for(&rest, backwards) else {
                let mut from_trees = rest.clone();
                flow = self.trees.scan(&rest, backwards, &mut |key, version, value| {
                    merge.add(key, version, value).map_break(|()| match backwards {
                        true => from_trees.start = Key::new(key),
                        false => from_trees.end = Key::after(key),
                    })
                })?;
                scanned.from_trees = Some(from_trees);
                break;
            };
            flow =
                copy.scan(&rest, backwards, |key, version, value| merge.add(key, version, value));
            match backwards {
                true => rest.end = copy.keys.start.clone(),
                false => rest.start = copy.keys.end.clone(),
            }
        }
        if flow.is_continue() {
            merge.finish();
        }
        Ok(Scanned { skipped: merge.skipped, ..scanned })
    }
}

/// What a scan cost.
#[derive(Default)]
pub struct Scanned {
    /// How many of the memtables' tombstones it stepped over.
    pub skipped: usize,
    /// The part of its range that it read from the trees.
    pub from_trees: Option<Range<Key>>,
}

/// The value of a tally, a fence, a log head or the clock. Only a tally uses the second number.
pub type Counters = [i64; 2];

pub fn encode_counters(counters: Counters) -> Arc<[u8]> {
    counters.map(i64::to_le_bytes).as_flattened().into()
}

pub fn decode_counters(value: &[u8]) -> Counters {
    let (numbers, _) = value.as_chunks();
    [0, 1].map(|at| numbers.get(at).copied().map_or(0, i64::from_le_bytes))
}
