//! The ranges of key bytes that a Query and a Scan read.

use std::cmp::Ordering;
use std::ops::Bound;

use crate::key::{partition_prefix, push_unterminated, push_value};
use crate::{StoredValue, ValueRef};

/// Which keys a Query reads. Whoever builds it has checked the values against the key schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyCondition {
    /// A value for each partition attribute, in the schema's order.
    pub partition: Vec<StoredValue>,
    /// Values that the first sort attributes equal, in the schema's order.
    pub sort: Vec<StoredValue>,
    /// A condition on the sort attribute after those.
    pub range: Option<SortRange>,
}

/// A condition on one sort attribute, other than equality.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SortRange {
    /// From a lower bound to an upper one: `<`, `<=`, `>`, `>=` and `BETWEEN`.
    Within(Bound<StoredValue>, Bound<StoredValue>),
    /// A string or binary that begins with this one.
    BeginsWith(StoredValue),
}

/// One part of a parallel Scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Which part, from zero. It is less than `total`.
    pub index: u32,
    /// How many parts there are.
    pub total: u32,
}

/// Key bytes from `start`, included, up to `end`, excluded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyRange {
    /// The lowest key.
    pub start: Vec<u8>,
    /// The first key past the range, if there is one.
    pub end: Option<Vec<u8>>,
}

impl KeyRange {
    /// Every key that begins with these bytes.
    pub fn prefixed(prefix: Vec<u8>) -> Self {
        Self { end: after_all(prefix.clone()), start: prefix }
    }

    /// Whether a key is in the range.
    pub fn contains(&self, key: &[u8]) -> bool {
        self.place(key).is_eq()
    }

    /// Whether a key is before, in or after the range.
    pub fn place(&self, key: &[u8]) -> Ordering {
        if key < self.start.as_slice() {
            Ordering::Less
        } else if self.end.as_deref().is_some_and(|end| key >= end) {
            Ordering::Greater
        } else {
            Ordering::Equal
        }
    }
}

impl KeyCondition {
    /// Every key of one partition.
    pub fn partition(partition: Vec<StoredValue>) -> Self {
        Self { partition, sort: Vec::new(), range: None }
    }

    /// The bytes that begin every key of the partition.
    pub fn partition_prefix(&self) -> Vec<u8> {
        partition_prefix(self.partition.iter().map(StoredValue::view))
    }

    /// The keys that meet the condition, whatever bytes follow their last sort value.
    pub fn key_range(&self) -> KeyRange {
        let mut prefix = self.partition_prefix();
        self.sort.iter().for_each(|value| push_value(&mut prefix, value.view()));
        match &self.range {
            None => KeyRange::prefixed(prefix),
            Some(SortRange::BeginsWith(value)) => {
                push_unterminated(&mut prefix, value.view().bytes());
                KeyRange::prefixed(prefix)
            }
            Some(SortRange::Within(low, high)) => within(prefix, low, high),
        }
    }
}

fn within(prefix: Vec<u8>, low: &Bound<StoredValue>, high: &Bound<StoredValue>) -> KeyRange {
    let at = |value: ValueRef<'_>| {
        let mut key = prefix.clone();
        push_value(&mut key, value);
        key
    };
    let start = match low {
        Bound::Unbounded => prefix.clone(),
        Bound::Included(value) => at(value.view()),
        // An encoded value always has a byte under 0xff, so something follows it.
        Bound::Excluded(value) => after_all(at(value.view())).unwrap_or_default(),
    };
    let end = match high {
        Bound::Unbounded => after_all(prefix.clone()),
        Bound::Included(value) => after_all(at(value.view())),
        Bound::Excluded(value) => Some(at(value.view())),
    };
    KeyRange { start, end }
}

impl Segment {
    /// The whole table or index.
    pub const WHOLE: Self = Self { index: 0, total: 1 };

    /// An equal share of the partition hashes.
    pub fn key_range(self) -> KeyRange {
        let boundary = |index: u32| {
            let hash = (u64::from(index) << 32) / u64::from(self.total.max(1));
            u32::try_from(hash).ok().map(|hash| hash.to_be_bytes().to_vec())
        };
        KeyRange { start: boundary(self.index).unwrap_or_default(), end: boundary(self.index + 1) }
    }
}

/// The first key after all that begin with `prefix`.
fn after_all(mut prefix: Vec<u8>) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|byte| *byte < 0xff)?;
    prefix.truncate(last + 1);
    prefix[last] += 1;
    Some(prefix)
}
