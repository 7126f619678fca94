//! One ordered map holds everything: a key is its space, a kind, and the caller's bytes.
//!
//! Tallies, fences and log heads are ordinary keys of other kinds, so the write-ahead log, the memtables and
//! the trees know only puts and deletes.

use std::ops;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::tree::SHARDS;
use crate::{Range, Space};

/// The trees take keys of up to 64 KiB, the space and the kind included.
pub const LONGEST_KEY: usize = 65_000;

/// The space and the kind.
const PREFIX: usize = size_of::<u64>() + 1;

#[derive(Clone, Copy)]
enum Kind {
    Record = 0,
    Tally = 1,
    Fence = 2,
    LogHead = 3,
    /// Never stored: it sorts after every key of its space.
    End = 4,
}

/// A stored key. It sorts as its bytes do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// The first bytes again, so that most comparisons follow no pointer.
    head: u128,
    bytes: Arc<[u8]>,
}

impl Key {
    pub fn new(bytes: &[u8]) -> Self {
        Self { head: head(bytes), bytes: bytes.into() }
    }

    fn of(space: Space, kind: Kind, rest: &[u8]) -> Self {
        // Filling a new `Arc` from an iterator goes byte by byte, unless all are the same.
        let mut bytes: Arc<[u8]> = std::iter::repeat_n(kind as u8, PREFIX + rest.len()).collect();
        let unshared = Arc::make_mut(&mut bytes);
        unshared[..size_of::<u64>()].copy_from_slice(&space.0.to_be_bytes());
        unshared[PREFIX..].copy_from_slice(rest);
        Self { head: head(&bytes), bytes }
    }

    pub fn record(space: Space, key: &[u8]) -> Self {
        Self::of(space, Kind::Record, key)
    }

    pub fn tally(space: Space) -> Self {
        Self::of(space, Kind::Tally, &[])
    }

    pub fn fence(space: Space) -> Self {
        Self::of(space, Kind::Fence, &[])
    }

    pub fn log_head(space: Space, lane: u8) -> Self {
        Self::of(space, Kind::LogHead, &[lane])
    }

    /// Holds the newest version given out. It sorts before every space.
    pub fn clock() -> Self {
        Self::new(&[0])
    }

    pub fn records(range: &Range) -> ops::Range<Self> {
        let end = match &range.end {
            Some(end) => Self::record(range.space, end),
            None => Self::tally(range.space),
        };
        Self::record(range.space, &range.start)..end
    }

    pub fn everything_in(space: Space) -> ops::Range<Self> {
        Self::record(space, &[])..Self::of(space, Kind::End, &[])
    }

    /// The space whose fence this is, if it is one.
    pub fn fenced_space(&self) -> Option<Space> {
        let [.., kind, _, _, _, _, _, _, _] = self.head.to_be_bytes();
        (kind == Kind::Fence as u8).then(|| space_of(&self.bytes))
    }

    /// A space's counters sort after its records, so they are in the last shard. So is the clock.
    pub fn shard(&self) -> usize {
        let [.., kind, first, _, _, _, _, _, _] = self.head.to_be_bytes();
        let is_record = kind == Kind::Record as u8 && self.bytes.len() > size_of::<u64>();
        if is_record { shard_of(first) } else { SHARDS - 1 }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn hash(&self) -> u64 {
        xxh3_64(&self.bytes)
    }

    /// The first key after this one.
    pub fn after(key: &[u8]) -> Self {
        Self::new(&[key, &[0]].concat())
    }
}

/// Whether a range is what [`Key::everything_in`] gives.
pub fn is_whole_space(keys: &ops::Range<Key>) -> bool {
    keys.end.bytes.get(size_of::<u64>()) == Some(&(Kind::End as u8))
}

/// The shard of the records whose keys begin with this byte of the caller's.
pub fn shard_of(first: u8) -> usize {
    usize::from(first) * SHARDS / 256
}

/// The first 16 bytes of a key, padded with zeros, as a number that sorts as they do.
pub fn head(key: &[u8]) -> u128 {
    u128::from_be_bytes(key.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..key.len()].copy_from_slice(key);
        padded
    }))
}

/// What follows the space and the kind.
pub fn callers_part(key: &[u8]) -> &[u8] {
    &key[PREFIX..]
}

/// The space of a key, and the caller's part if it is a record's. The clock has neither.
pub fn split(key: &[u8]) -> Option<(Space, Option<&[u8]>)> {
    let (space, rest) = key.split_first_chunk()?;
    Some((Space(u64::from_be_bytes(*space)), rest.strip_prefix(&[Kind::Record as u8])))
}

/// The space in which a key, or just the start of one, would lie.
pub fn space_of(key: &[u8]) -> Space {
    Space((head(key) >> 64) as u64)
}
