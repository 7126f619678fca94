//! Key schemas, and keys as bytes.
//!
//! A key's bytes are a stable hash of its partition values, then each value in a form that keeps
//! its order and marks its own end. The hash spreads partitions evenly and, as on DynamoDB, leaves
//! no order between them for a program to lean on. Within a partition, bytes sort as values do.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{Item, ItemRef, Kind, Number, Value, ValueRef};

/// The most bytes in a key's partition values.
pub const MAX_PARTITION_KEY_BYTES: usize = 2048;
/// The most bytes in a key's sort values.
pub const MAX_SORT_KEY_BYTES: usize = 1024;

const HASH: usize = 4;

/// The types that a key attribute may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum KeyType {
    /// A string.
    S,
    /// A number.
    N,
    /// Bytes.
    B,
}

impl KeyType {
    /// The type of the values that fit.
    pub fn kind(self) -> Kind {
        match self {
            Self::S => Kind::S,
            Self::N => Kind::N,
            Self::B => Kind::B,
        }
    }

    /// The key type for values of this type, if they can be keys.
    pub fn of(kind: Kind) -> Option<Self> {
        [Self::S, Self::N, Self::B].into_iter().find(|key_type| key_type.kind() == kind)
    }
}

/// One attribute of a key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KeyAttribute {
    /// The attribute's name.
    pub name: String,
    /// Its declared type.
    #[serde(rename = "type")]
    pub key_type: KeyType,
}

impl KeyAttribute {
    /// An attribute of this name and type.
    pub fn new(name: impl Into<String>, key_type: KeyType) -> Self {
        Self { name: name.into(), key_type }
    }

    /// Whether a value has the declared type and is not empty.
    pub fn check(&self, value: ValueRef<'_>) -> Result<(), KeyFault> {
        if value.kind() != self.key_type.kind() {
            Err(self.fault(KeyProblem::WrongType(value.kind())))
        } else if value.bytes().is_empty() {
            Err(self.fault(KeyProblem::Empty))
        } else {
            Ok(())
        }
    }

    fn fault(&self, problem: KeyProblem) -> KeyFault {
        KeyFault { attribute: self.clone(), problem }
    }
}

/// The key of a table or an index. A GSI has up to four attributes of each sort; others one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KeySchema {
    /// DynamoDB's `HASH` attributes. There is at least one.
    pub partition: Vec<KeyAttribute>,
    /// DynamoDB's `RANGE` attributes, which order a partition from left to right.
    pub sort: Vec<KeyAttribute>,
}

/// Why an item's attribute cannot be its key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the key attribute {} {problem}", attribute.name)]
pub struct KeyFault {
    /// The attribute as the schema declares it.
    pub attribute: KeyAttribute,
    /// What is wrong with the item's value for it.
    pub problem: KeyProblem,
}

/// What can be wrong with a key value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyProblem {
    /// The item has no such attribute.
    #[error("is missing")]
    Missing,
    /// The value has this type instead.
    #[error("has the type {}", .0.name())]
    WrongType(Kind),
    /// An empty string or binary.
    #[error("is empty")]
    Empty,
    /// The partition values have this many bytes, over [`MAX_PARTITION_KEY_BYTES`].
    #[error("makes a partition key of {0} bytes, over {MAX_PARTITION_KEY_BYTES}")]
    PartitionTooLong(usize),
    /// The sort values have this many bytes, over [`MAX_SORT_KEY_BYTES`].
    #[error("makes a sort key of {0} bytes, over {MAX_SORT_KEY_BYTES}")]
    SortTooLong(usize),
}

impl KeySchema {
    /// The partition attributes, then the sort attributes.
    pub fn attributes(&self) -> impl Iterator<Item = &KeyAttribute> + Clone {
        self.partition.iter().chain(&self.sort)
    }

    /// Whether this is the name of a key attribute.
    pub fn has(&self, name: impl AsRef<[u8]>) -> bool {
        self.attributes().any(|attribute| attribute.name.as_bytes() == name.as_ref())
    }

    /// An item's key attributes.
    pub fn extract(&self, item: ItemRef<'_>) -> Item {
        let value = |name: &String| Some((name.clone(), item.get(name)?.to_value()));
        self.attributes().filter_map(|attribute| value(&attribute.name)).collect()
    }

    /// The bytes of an item's key. Each of its key attributes must be there and be valid.
    pub fn encode(&self, item: ItemRef<'_>) -> Result<Vec<u8>, KeyFault> {
        let mut values = Vec::with_capacity(2);
        for attribute in self.attributes() {
            let value = item.get(&attribute.name);
            let value = value.ok_or_else(|| attribute.fault(KeyProblem::Missing))?;
            attribute.check(value)?;
            values.push(value);
        }
        let (partition, sort) = values.split_at(self.partition.len());
        let (partition_size, sort_size) = (size(partition), size(sort));
        if partition_size > MAX_PARTITION_KEY_BYTES {
            return Err(self.partition[0].fault(KeyProblem::PartitionTooLong(partition_size)));
        }
        if sort_size > MAX_SORT_KEY_BYTES {
            return Err(self.sort[0].fault(KeyProblem::SortTooLong(sort_size)));
        }
        let mut key = partition_prefix(partition.iter().copied());
        sort.iter().for_each(|value| push_value(&mut key, *value));
        Ok(key)
    }

    /// The key that `bytes` begin with, and the bytes after it.
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Option<(Item, &'a [u8])> {
        let (mut key, mut rest) = (Item::new(), bytes.get(HASH..)?);
        for attribute in self.attributes() {
            let value = match attribute.key_type {
                KeyType::S => Value::S(String::from_utf8(take_terminated(&mut rest)?).ok()?),
                KeyType::B => Value::B(take_terminated(&mut rest)?),
                KeyType::N => Value::N(Number::take_encoded(&mut rest)?),
            };
            key.insert(attribute.name.clone(), value);
        }
        Some((key, rest))
    }

    /// Like [`encode`](Self::encode), for an index: an item that lacks a key attribute has no
    /// key. The attributes that it does have must still be valid, as on DynamoDB.
    pub fn encode_sparse(&self, item: ItemRef<'_>) -> Result<Option<Vec<u8>>, KeyFault> {
        let mut complete = true;
        for attribute in self.attributes() {
            match item.get(&attribute.name) {
                Some(value) => attribute.check(value)?,
                None => complete = false,
            }
        }
        complete.then(|| self.encode(item)).transpose()
    }

    /// The bytes that begin every key in an item's partition.
    pub fn encode_partition(&self, item: ItemRef<'_>) -> Vec<u8> {
        partition_prefix(self.partition.iter().filter_map(|attribute| item.get(&attribute.name)))
    }
}

/// The hash that begins an encoded key.
pub fn partition_hash(key: &[u8]) -> u32 {
    key.first_chunk().map_or(0, |hash| u32::from_be_bytes(*hash))
}

fn size(values: &[ValueRef<'_>]) -> usize {
    values.iter().map(|value| value.size()).sum()
}

pub(crate) fn partition_prefix<'a>(values: impl Iterator<Item = ValueRef<'a>>) -> Vec<u8> {
    let mut key = Vec::with_capacity(64);
    key.extend([0; HASH]);
    values.for_each(|value| push_value(&mut key, value));
    let hash = xxh3_64(&key[HASH..]).to_be_bytes();
    key[..HASH].copy_from_slice(&hash[..HASH]);
    key
}

/// Appends a whole value. A number marks its own end; strings and binaries end in `00 00`.
pub(crate) fn push_value(key: &mut Vec<u8>, value: ValueRef<'_>) {
    if value.kind() == Kind::N {
        key.extend_from_slice(value.bytes());
    } else {
        push_unterminated(key, value.bytes());
        key.extend([0, 0]);
    }
}

/// Appends bytes with each `00` as `00 01`, which sorts after the end of a shorter value.
pub(crate) fn push_unterminated(key: &mut Vec<u8>, bytes: &[u8]) {
    if !bytes.contains(&0) {
        return key.extend_from_slice(bytes);
    }
    for run in bytes.split_inclusive(|byte| *byte == 0) {
        key.extend_from_slice(run);
        if run.ends_with(&[0]) {
            key.push(1);
        }
    }
}

/// Undoes [`push_value`] for a string or a binary.
fn take_terminated(key: &mut &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        let byte = *key.split_off_first()?;
        if byte == 0 && *key.split_off_first()? == 0 {
            return Some(bytes);
        }
        bytes.push(byte);
    }
}
