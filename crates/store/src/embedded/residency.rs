//! Choosing what is [resident](super::resident), and keeping those copies up to date.
//!
//! Reads only leave notes of what they had to get from the trees. The thread that makes checkpoints
//! does the copying, since nothing else changes what the trees hold.

use std::collections::BTreeSet;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::key::{self, Key};
use super::memtable::Memtable;
use super::merge::Merge;
use super::resident::Resident;
use super::shared::SharedView;
use super::view::View;
use crate::Space;

/// A checkpoint makes a whole copy again to change any of it, so none may be larger than this.
const LARGEST: usize = 64 << 20;

/// What a key costs besides the bytes that a tally counts, at a guess.
const ROW_GUESS: i64 = 64;

/// Copying a range costs about as much as a read of it, so it waits for this many.
const READS_FOR_A_COPY: u64 = 3;

/// How many ranges may wait to be copied.
const WAITING_RANGES: usize = 128;

/// What reads have lately got from the trees. A later note may take the place of an earlier one.
#[derive(Default)]
pub struct Wanted {
    /// Spaces, each plus one.
    spaces: [AtomicU64; 31],
    /// The hash of the key at which a read began. Its lowest bits count such reads.
    reads: [[AtomicU64; 32]; 32],
    ranges: Mutex<Vec<Range<Key>>>,
}

impl Wanted {
    pub fn note_get(&self, key: &Key) {
        self.note(key, || key.clone()..Key::after(key.bytes()));
    }

    pub fn note_scan(&self, keys: &Range<Key>, backwards: bool) {
        self.note(if backwards { &keys.end } else { &keys.start }, || keys.clone());
    }

    fn note(&self, first: &Key, keys: impl FnOnce() -> Range<Key>) {
        let Space(space) = key::space_of(first.bytes());
        let (place, mark) = (&self.spaces[(space % 31) as usize], space.wrapping_add(1));
        if place.load(Relaxed) != mark {
            place.store(mark, Relaxed);
        }
        let (places, hash) = (self.reads.as_flattened(), first.hash());
        let (place, mark) = (&places[hash as usize % places.len()], hash & !0xff);
        let earlier = Some(place.load(Relaxed) ^ mark).filter(|it| *it < READS_FOR_A_COPY);
        let reads = earlier.unwrap_or(0) + 1;
        place.store(mark | reads, Relaxed);
        if reads == READS_FOR_A_COPY {
            let (keys, mut ranges) = (keys(), self.ranges.lock());
            if ranges.len() < WAITING_RANGES && !ranges.contains(&keys) {
                ranges.push(keys);
            }
        }
    }
}

pub struct Residency {
    pub view: Arc<SharedView>,
    /// The most that all of the copies may take.
    pub budget: usize,
    /// Spaces that proved larger than their tallies said, or unreadable.
    pub refused: BTreeSet<Space>,
}

impl Residency {
    /// Copies what reads have looked for in the trees, if it fits.
    pub fn load_wanted(&mut self) {
        let Wanted { spaces, ranges, .. } = &self.view.wanted;
        for space in spaces.iter().filter_map(|it| it.swap(0, Relaxed).checked_sub(1)).map(Space) {
            let tally = self.view.peek(View::clone).counters(&Key::tally(space));
            let Ok([items, bytes]) = tally else { continue };
            let guess = bytes.saturating_add(items.saturating_mul(ROW_GUESS)).max(0) as usize;
            let keys = Key::everything_in(space);
            if guess > self.largest() || self.refused.contains(&space) {
                continue;
            }
            if guess > self.room(&keys) {
                self.evict_unread(|_| true);
            }
            if guess <= self.room(&keys) && !self.load(keys) {
                self.refused.insert(space);
            }
        }
        let ranges = std::mem::take(&mut *ranges.lock());
        if !ranges.into_iter().all(|keys| self.load(keys)) {
            self.evict_unread(|copy| !key::is_whole_space(&copy.keys));
        }
    }

    /// Returns false if the range does not fit, or cannot be read.
    fn load(&self, keys: Range<Key>) -> bool {
        let (view, room) = (self.view.peek(View::clone), self.room(&keys));
        if view.residents.hold(&keys) || view.dropped.contains(&key::space_of(keys.start.bytes())) {
            return true;
        }
        let mut copy = Resident::new(keys.clone(), 0);
        let mut push = |key: &[u8], version, value: &[u8]| copy.push(key, version, value, room);
        let is_copied = view.trees.scan(&keys, false, &mut push) == Ok(ControlFlow::Continue(()))
            && copy.size() <= room;
        if is_copied {
            self.publish(&keys, Some(copy));
        }
        is_copied
    }

    /// Brings the copies up to date with a checkpoint, while its memtable still hides the change.
    pub fn absorb(&self, frozen: &Memtable) {
        let is_changed = |copy: &&Arc<Resident>| frozen.range(&copy.keys).next().is_some();
        let copies = self.view.peek(|view| view.residents.clone());
        let changed = Vec::from_iter(copies.all().filter(is_changed).cloned());
        // Each old copy is then freed as soon as it has been replaced.
        drop(copies);
        for old in changed {
            let (keys, room) = (&old.keys, self.room(&old.keys));
            let mut new = Resident::new(keys.clone(), old.size());
            new.was_read = old.was_read.load(Relaxed).into();
            let push = |key: &[u8], version, value: &[u8]| new.push(key, version, value, room);
            let mut merge = Merge::new(frozen.range(keys), None, false, usize::MAX, push);
            let flow = old.scan(keys, false, |key, version, value| merge.add(key, version, value));
            if flow.is_continue() {
                merge.finish();
            }
            self.publish(keys, (new.size() <= room).then_some(new));
        }
    }

    /// Drops those of the candidates that nobody has read since room was last wanted.
    fn evict_unread(&self, is_candidate: impl Fn(&Resident) -> bool) {
        for copy in self.view.peek(|view| view.residents.clone()).all() {
            if is_candidate(copy) && !copy.was_read.swap(false, Relaxed) {
                self.publish(&copy.keys, None);
            }
        }
    }

    fn publish(&self, keys: &Range<Key>, copy: Option<Resident>) {
        let copy = copy.map(Resident::finish);
        let _freed_outside_the_lock = self.view.update(|view| view.residents.replace(keys, copy));
    }

    fn largest(&self) -> usize {
        LARGEST.min(self.budget / 4 * 3)
    }

    /// How large a copy of this range may be. Parts of spaces get at most a quarter of the budget,
    /// since whole ones gain more.
    fn room(&self, keys: &Range<Key>) -> usize {
        let copies = self.view.peek(|view| view.residents.clone());
        let replaced: usize = copies.overlapping(keys).map(|copy| copy.size()).sum();
        let room = (self.budget + replaced).saturating_sub(copies.bytes).min(self.largest());
        match key::is_whole_space(keys) {
            true => room,
            false => room.min((self.budget / 4 + replaced).saturating_sub(copies.partial_bytes)),
        }
    }
}
