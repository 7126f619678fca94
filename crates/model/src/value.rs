//! Values and items as trees, and the sizes that DynamoDB bills for them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Number;

/// The largest item, names and values together.
pub const MAX_ITEM_BYTES: usize = 400 * 1024;
/// The longest name of an attribute.
pub const MAX_NAME_BYTES: usize = 65_535;
/// The deepest value, as [`Value::depth`] counts.
pub const MAX_DEPTH: usize = 32;

/// Attributes by name. A key is an item that has only the key attributes.
pub type Item = BTreeMap<String, Value>;

/// One of DynamoDB's ten types of value. Its serde form is DynamoDB's JSON; that form is for
/// files and definitions, and makes none of the checks that a request gets.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Value {
    /// A string.
    S(String),
    /// A number.
    N(Number),
    /// Bytes.
    #[serde(with = "crate::json::binary")]
    B(Vec<u8>),
    /// True or false.
    #[serde(rename = "BOOL")]
    Bool(bool),
    /// Null, which is not the same as absent.
    #[serde(rename = "NULL", with = "crate::json::null")]
    Null,
    /// A list.
    L(Vec<Value>),
    /// A map.
    M(Item),
    /// A set of strings.
    SS(BTreeSet<String>),
    /// A set of numbers.
    NS(BTreeSet<Number>),
    /// A set of byte strings.
    #[serde(with = "crate::json::binary_set")]
    BS(BTreeSet<Vec<u8>>),
}

/// A value's type. The discriminants are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each is the `Value` of the same name")]
pub enum Kind {
    S = 0,
    N = 1,
    B = 2,
    Bool = 3,
    Null = 4,
    L = 5,
    M = 6,
    SS = 7,
    NS = 8,
    BS = 9,
}

impl Kind {
    /// Every type, in the order of the discriminants.
    pub const ALL: [Self; 10] = {
        use Kind::*;
        [S, N, B, Bool, Null, L, M, SS, NS, BS]
    };

    /// The name on the wire, such as `BOOL`.
    #[inline]
    pub fn name(self) -> &'static str {
        ["S", "N", "B", "BOOL", "NULL", "L", "M", "SS", "NS", "BS"][self as usize]
    }

    /// The type with this name on the wire.
    #[inline]
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// The type of a set's members, or `None` if this is not a set.
    pub fn member(self) -> Option<Self> {
        match self {
            Self::SS => Some(Self::S),
            Self::NS => Some(Self::N),
            Self::BS => Some(Self::B),
            _ => None,
        }
    }
}

impl Value {
    /// The memory that even the smallest map or set may take: one node of a B-tree.
    pub const NODE_BYTES: usize = 800;

    /// The value's type.
    pub fn kind(&self) -> Kind {
        match self {
            Self::S(_) => Kind::S,
            Self::N(_) => Kind::N,
            Self::B(_) => Kind::B,
            Self::Bool(_) => Kind::Bool,
            Self::Null => Kind::Null,
            Self::L(_) => Kind::L,
            Self::M(_) => Kind::M,
            Self::SS(_) => Kind::SS,
            Self::NS(_) => Kind::NS,
            Self::BS(_) => Kind::BS,
        }
    }

    /// The bytes that DynamoDB bills for the value, without its name.
    pub fn size(&self) -> usize {
        match self {
            Self::S(text) => text.len(),
            Self::N(number) => number.size(),
            Self::B(bytes) => bytes.len(),
            Self::Bool(_) | Self::Null => 1,
            Self::L(list) => 3 + list.len() + list.iter().map(Self::size).sum::<usize>(),
            Self::M(map) => 3 + map.len() + item_size(map),
            Self::SS(set) => set.iter().map(String::len).sum(),
            Self::NS(set) => set.iter().map(|number| number.size()).sum(),
            Self::BS(set) => set.iter().map(Vec::len).sum(),
        }
    }

    /// Roughly the memory that the value takes as a tree, which can be a hundred times its size.
    pub fn footprint(&self) -> usize {
        let set = |members: usize| Self::NODE_BYTES + members * size_of::<Self>() + self.size();
        size_of::<Self>()
            + match self {
                Self::L(list) => list.iter().map(Self::footprint).sum(),
                Self::M(map) => map.iter().fold(Self::NODE_BYTES, |sum, (name, value)| {
                    sum + name.len() + value.footprint()
                }),
                Self::SS(members) => set(members.len()),
                Self::NS(members) => set(members.len()),
                Self::BS(members) => set(members.len()),
                _ => self.size(),
            }
    }

    /// One for a scalar, a set or an empty container, and one more for each container around it.
    pub fn depth(&self) -> usize {
        let deepest = match self {
            Self::L(list) => list.iter().map(Self::depth).max(),
            Self::M(map) => map.values().map(Self::depth).max(),
            _ => None,
        };
        1 + deepest.unwrap_or(0)
    }
}

/// The bytes that DynamoDB bills for an item.
pub fn item_size(item: &Item) -> usize {
    item.iter().map(|(name, value)| name.len() + value.size()).sum()
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::S(text.to_owned())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::S(text)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::N(number.into())
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}
