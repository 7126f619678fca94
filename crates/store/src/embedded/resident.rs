//! Copies in memory of what the trees hold of small spaces, and of ranges that are read again and again.
//!
//! A tree is at its worst on a small, busy range such as a sparse index: each read unpacks blocks of
//! several runs, and steps over their tombstones. A copy is one sorted array with none. It stands in
//! for the trees under the memtables, and each checkpoint makes a new one.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use imbl::OrdMap;

use super::key::{self, Key};
use crate::Version;

/// What even an empty copy counts as, which bounds their number.
const LEAST_BYTES: usize = 2048;

/// All the keys of one range, which lies within one space.
pub struct Resident {
    pub keys: Range<Key>,
    pub was_read: AtomicBool,
    rows: Vec<Row>,
    /// Each row's key and then its value.
    bytes: Vec<u8>,
}

struct Row {
    /// What follows the space in the key's first bytes, so that a search seldom follows a pointer.
    head: u64,
    version: Version,
    start: u32,
    key_end: u32,
    end: u32,
}

impl Resident {
    pub fn new(keys: Range<Key>, capacity: usize) -> Self {
        Self { keys, was_read: false.into(), rows: Vec::new(), bytes: Vec::with_capacity(capacity) }
    }

    pub fn get(&self, key: &Key) -> Option<(Version, &[u8])> {
        let (found, version, value) = self.entry(self.rows.get(self.position(key))?);
        (found == key.bytes()).then_some((version, value))
    }

    pub fn scan(
        &self,
        keys: &Range<Key>,
        backwards: bool,
        mut visit: impl FnMut(&[u8], Version, &[u8]) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let mut rows = self.rows[self.position(&keys.start)..self.position(&keys.end)].iter();
        while let Some(row) = if backwards { rows.next_back() } else { rows.next() } {
            let (key, version, value) = self.entry(row);
            visit(key, version, value)?;
        }
        ControlFlow::Continue(())
    }

    fn position(&self, key: &Key) -> usize {
        // A load is cheaper than a store that all cores share.
        if !self.was_read.load(Relaxed) {
            self.was_read.store(true, Relaxed);
        }
        let head = key::head(key.bytes()) as u64;
        self.rows.partition_point(|row| {
            row.head < head || (row.head == head && self.entry(row).0 < key.bytes())
        })
    }

    #[inline]
    fn entry(&self, row: &Row) -> (&[u8], Version, &[u8]) {
        let [start, key_end, end] = [row.start, row.key_end, row.end].map(|at| at as usize);
        (&self.bytes[start..key_end], row.version, &self.bytes[key_end..end])
    }

    /// Adds the next key, and breaks once the copy is larger than `limit`.
    pub fn push(
        &mut self,
        key: &[u8],
        version: Version,
        value: &[u8],
        limit: usize,
    ) -> ControlFlow<()> {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        let (key_end, end) = (start + key.len() as u32, self.bytes.len() as u32);
        self.rows.push(Row { head: key::head(key) as u64, version, start, key_end, end });
        if self.size() > limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Ends the pushing.
    pub fn finish(mut self) -> Arc<Self> {
        self.bytes.shrink_to_fit();
        self.rows.shrink_to_fit();
        Arc::new(self)
    }

    pub fn size(&self) -> usize {
        LEAST_BYTES.max(self.bytes.len() + size_of_val(&self.rows[..]))
    }
}

/// The copies, by their first key. No two overlap.
#[derive(Clone, Default)]
pub struct Residents {
    copies: OrdMap<Key, Arc<Resident>>,
    /// The size of them all, and of those that are only part of their space.
    pub bytes: usize,
    pub partial_bytes: usize,
}

impl Residents {
    pub fn all(&self) -> impl Iterator<Item = &Arc<Resident>> {
        self.copies.values()
    }

    /// The copy that speaks for a key.
    pub fn around(&self, key: &Key) -> Option<&Resident> {
        self.copies.get_prev(key).map(|(_, copy)| &**copy).filter(|copy| *key < copy.keys.end)
    }

    /// The copy in which a scan of a range begins.
    pub fn first_for(&self, keys: &Range<Key>, backwards: bool) -> Option<&Resident> {
        if !backwards {
            return self.around(&keys.start);
        }
        let (_, copy) = self.copies.range::<_, Key>(..&keys.end).next_back()?;
        (copy.keys.end >= keys.end).then_some(copy)
    }

    /// Whether one copy has all of a range.
    pub fn hold(&self, keys: &Range<Key>) -> bool {
        self.around(&keys.start).is_some_and(|copy| copy.keys.end >= keys.end)
    }

    pub fn overlapping(&self, keys: &Range<Key>) -> impl Iterator<Item = &Arc<Resident>> {
        let first = self.around(&keys.start).map_or(&keys.start, |copy| &copy.keys.start);
        self.copies.range::<_, Key>(first..&keys.end).map(|(_, copy)| copy)
    }

    /// Removes the copies that have any of a range, and puts another in their place if it is given.
    /// It returns them, so that they can be freed outside the lock.
    pub fn replace(&mut self, keys: &Range<Key>, new: Option<Arc<Resident>>) -> Vec<Arc<Resident>> {
        let old = Vec::from_iter(self.overlapping(keys).cloned());
        let partial =
            |copy: &Resident| if key::is_whole_space(&copy.keys) { 0 } else { copy.size() };
        for copy in &old {
            self.copies.remove(&copy.keys.start);
            self.bytes -= copy.size();
            self.partial_bytes -= partial(copy);
        }
        if let Some(copy) = new {
            self.bytes += copy.size();
            self.partial_bytes += partial(&copy);
            self.copies.insert(copy.keys.start.clone(), copy);
        }
        old
    }
}
