//! Which items an index holds, and what a write does to it.
//!
//! [`Index::entry`] alone decides membership. Writes, bills, builds and checks all go through it,
//! so they cannot disagree.

use sparsedb_lang::{Condition, Operand, Path};
use sparsedb_model::{
    ItemRef, KeyAttribute, KeyFault, KeySchema, KeyType, Kind, StoredItem, write_units,
};
use sparsedb_store::Space;

use crate::catalog::IndexState;
use crate::{IndexDefinition, IndexProjection};

/// A secondary index of one table.
#[derive(Debug)]
pub struct Index {
    definition: IndexDefinition,
    table_key: KeySchema,
    state: IndexState,
}

/// An item as an index stores it.
#[derive(Debug, PartialEq)]
pub(crate) struct Entry {
    /// The index's key, then the table's, which orders items that share the first.
    pub key: Vec<u8>,
    /// The projected attributes.
    pub item: StoredItem,
}

/// What a write does to one index. Storage, billing and counts all read this one value.
#[derive(Debug)]
pub(crate) enum IndexChange {
    /// The item is outside the index, or nothing that the index holds has changed.
    None,
    Enter(Entry),
    Leave(Entry),
    /// Same index key, other projected attributes.
    Replace {
        old: Entry,
        new: Entry,
    },
    /// Another index key: DynamoDB bills a delete and a put.
    Move {
        old: Entry,
        new: Entry,
    },
}

/// Why an item is not in an index.
#[derive(Clone, Debug, PartialEq)]
pub enum Absence {
    /// The index's filter does not hold.
    Filtered,
    /// A key attribute is missing, or has a value that cannot be a key.
    Key(KeyFault),
}

impl Index {
    pub(crate) fn new(
        definition: IndexDefinition,
        table_key: &KeySchema,
        state: IndexState,
    ) -> Self {
        Self { definition, table_key: table_key.clone(), state }
    }

    /// TTL's own sparse index: one partition, holding the keys of items in order of expiry.
    pub(crate) fn for_expiry(attribute: &str, table_key: &KeySchema, state: IndexState) -> Self {
        let sort = vec![KeyAttribute::new(attribute, KeyType::N)];
        let definition = IndexDefinition {
            projection: IndexProjection::KeysOnly,
            filter: Some(Condition::HasType(Operand::Path(Path::new(attribute)), Kind::N)),
            ..IndexDefinition::global("(TTL)", KeySchema { partition: Vec::new(), sort })
        };
        Self::new(definition, table_key, state)
    }

    /// The index's name.
    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// The index's key schema.
    pub fn key(&self) -> &KeySchema {
        &self.definition.key
    }

    /// What the user said about the index.
    pub fn definition(&self) -> &IndexDefinition {
        &self.definition
    }

    /// Whether older items are still being added. Until then the index cannot be read.
    pub fn is_building(&self) -> bool {
        self.state.building
    }

    /// Whether entries hold this top-level attribute.
    pub fn projects(&self, name: impl AsRef<[u8]>) -> bool {
        let name = name.as_ref();
        let chosen = match &self.definition.projection {
            IndexProjection::All => true,
            IndexProjection::KeysOnly => false,
            IndexProjection::Include(names) => names.iter().any(|n| n.as_bytes() == name),
        };
        chosen || self.key().has(name) || self.table_key.has(name)
    }

    /// Why a whole item is not in the index, or `None` if it is.
    pub fn absence(&self, item: ItemRef<'_>) -> Option<Absence> {
        if self.admits(item) {
            self.key().encode(item).err().map(Absence::Key)
        } else {
            Some(Absence::Filtered)
        }
    }

    pub(crate) fn space(&self) -> Space {
        Space(self.state.space)
    }

    fn admits(&self, item: ItemRef<'_>) -> bool {
        self.definition.filter.as_ref().is_none_or(|filter| filter.holds(item))
    }

    /// The item's entry, if it has one. An item that the filter keeps out may hold anything in
    /// the key attributes.
    pub(crate) fn entry(&self, key: &[u8], item: ItemRef<'_>) -> Result<Option<Entry>, KeyFault> {
        if !self.admits(item) {
            return Ok(None);
        }
        Ok(self.key().encode_sparse(item)?.map(|mut index_key| {
            index_key.extend_from_slice(key);
            let item = match self.definition.projection {
                IndexProjection::All => item.to_stored(),
                _ => item.select(|name| self.projects(name)),
            };
            Entry { key: index_key, item }
        }))
    }

    /// The entry of an item that is already stored. It may be older than the index, and have a
    /// value that cannot be a key; then it is simply not in the index.
    pub(crate) fn stored_entry(&self, key: &[u8], item: ItemRef<'_>) -> Option<Entry> {
        // Most items lack a sparse index's first attribute, and then the others do not matter.
        self.key().attributes().try_for_each(|attribute| item.get(&attribute.name).map(drop))?;
        self.entry(key, item).ok().flatten()
    }
}

impl Entry {
    pub(crate) fn size(&self) -> usize {
        self.item.view().size()
    }
}

impl IndexChange {
    pub(crate) fn between(old: Option<Entry>, new: Option<Entry>) -> Self {
        match (old, new) {
            (None, None) => Self::None,
            (None, Some(new)) => Self::Enter(new),
            (Some(old), None) => Self::Leave(old),
            (Some(old), Some(new)) if old == new => Self::None,
            (Some(old), Some(new)) if old.key == new.key => Self::Replace { old, new },
            (Some(old), Some(new)) => Self::Move { old, new },
        }
    }

    /// The keys that the change writes, each with the write units that it costs.
    pub(crate) fn charges(&self) -> impl Iterator<Item = (&[u8], f64)> {
        fn charge(entry: &Entry) -> Option<(&[u8], f64)> {
            Some((&entry.key, write_units(entry.size())))
        }
        let charges = match self {
            Self::None => [None, None],
            Self::Enter(entry) | Self::Leave(entry) => [charge(entry), None],
            Self::Replace { old, new } => {
                [charge(if old.size() > new.size() { old } else { new }), None]
            }
            Self::Move { old, new } => [charge(old), charge(new)],
        };
        charges.into_iter().flatten()
    }

    /// The memory that the change's entries take.
    pub(crate) fn bytes(&self) -> usize {
        let bytes = |entry: &Entry| entry.key.len() + entry.item.view().as_bytes().len();
        match self {
            Self::None => 0,
            Self::Enter(entry) | Self::Leave(entry) => bytes(entry),
            Self::Replace { old, new } | Self::Move { old, new } => bytes(old) + bytes(new),
        }
    }

    /// The entry that goes and the entry that comes.
    pub(crate) fn into_entries(self) -> (Option<Entry>, Option<Entry>) {
        match self {
            Self::None => (None, None),
            Self::Enter(new) => (None, Some(new)),
            Self::Leave(old) => (Some(old), None),
            Self::Replace { old, new } | Self::Move { old, new } => (Some(old), Some(new)),
        }
    }
}
