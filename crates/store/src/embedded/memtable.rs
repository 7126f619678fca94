//! Recent changes, sorted in memory. A memtable hides whatever lies under it at the same key.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use imbl::OrdMap;

use super::key::Key;
use crate::Version;

/// What the map and the allocator spend on an entry besides its bytes.
const ENTRY_OVERHEAD: usize = 136;

/// A memtable gets its [`Filter`] at this many keys. A smaller one is searched as quickly.
const FILTER_FROM: usize = 1024;

/// Enough for the 400,000 keys of a full memtable, and small enough to stay in a processor's cache.
const FILTER_WORDS: usize = 32 << 10;

/// The newest change to one key.
#[derive(Clone)]
pub enum Slot {
    Live(Version, Arc<[u8]>),
    /// Deleted, and present in an older memtable or the trees.
    Tombstone,
    /// Deleted, with nothing under it to hide, so a memtable forgets the key. This is why jobs
    /// that come and go between two checkpoints cost the head of their index nothing.
    Gone,
}

impl Slot {
    pub fn live(&self) -> Option<(Version, &[u8])> {
        match self {
            Self::Live(version, value) => Some((*version, value)),
            Self::Tombstone | Self::Gone => None,
        }
    }
}

/// Changes that are not yet in a memtable.
pub type Slots = BTreeMap<Key, Slot>;

/// The changes of one generation of the write-ahead log.
///
/// The map is persistent: a clone takes constant time and never changes, since a later write
/// copies the few nodes that it shares with the clone.
#[derive(Clone, Default)]
pub struct Memtable {
    pub slots: OrdMap<Key, Slot>,
    /// Counts overwritten changes too, so it bounds the log's replay as well as memory.
    pub weight: usize,
    filter: Option<Filter>,
}

/// A Bloom filter, which tells of most keys that a memtable does not have them. Clones share it,
/// since a bit that is set for another's key costs only a search.
#[derive(Clone)]
struct Filter(Arc<[AtomicU64]>);

impl Filter {
    /// A key's word, and its three bits in that.
    fn bits(&self, key: &Key) -> (&AtomicU64, u64) {
        let hash = key.hash();
        let bits = [40, 46, 52].into_iter().fold(0, |bits, at| bits | 1 << ((hash >> at) % 64));
        (&self.0[hash as usize % FILTER_WORDS], bits)
    }

    fn add(&self, key: &Key) {
        let (word, bits) = self.bits(key);
        word.fetch_or(bits, Relaxed);
    }

    fn lacks(&self, key: &Key) -> bool {
        let (word, bits) = self.bits(key);
        word.load(Relaxed) & bits != bits
    }
}

impl Memtable {
    pub fn apply(&mut self, key: Key, slot: Slot) {
        self.weight += weight(&key, &slot);
        if self.filter.is_none() && self.slots.len() >= FILTER_FROM {
            let filter = Filter((0..FILTER_WORDS).map(|_| AtomicU64::new(0)).collect());
            self.slots.keys().for_each(|key| filter.add(key));
            self.filter = Some(filter);
        }
        if matches!(slot, Slot::Gone) {
            self.slots.remove(&key);
        } else {
            self.filter.iter().for_each(|filter| filter.add(&key));
            self.slots.insert(key, slot);
        }
    }

    pub fn get(&self, key: &Key) -> Option<&Slot> {
        let is_absent = self.filter.as_ref().is_some_and(|filter| filter.lacks(key));
        if is_absent { None } else { self.slots.get(key) }
    }

    pub fn range<'a>(
        &'a self,
        range: &Range<Key>,
    ) -> impl DoubleEndedIterator<Item = (&'a Key, &'a Slot)> + use<'a> {
        self.slots.range::<_, Key>(&range.start..&range.end)
    }
}

/// About how much memory an entry takes.
pub fn weight(key: &Key, slot: &Slot) -> usize {
    ENTRY_OVERHEAD + key.bytes().len() + slot.live().map_or(0, |(_, value)| value.len())
}
