//! What a user says about a table. The serde forms are stored: a new field needs a default.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sparsedb_lang::Condition;
use sparsedb_model::{KeySchema, Scope};

use crate::{StreamView, Timestamp};

/// A table's schema and settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableDefinition {
    /// The table's name.
    pub name: String,
    /// One partition attribute, and at most one sort attribute.
    pub key: KeySchema,
    /// Local and global indexes, each with its own name.
    pub indexes: Vec<IndexDefinition>,
    /// The table's own capacity.
    pub capacity: Capacity,
    /// What the stream records, if there is one.
    pub stream: Option<StreamView>,
    /// The attribute that holds each item's time of expiry, if TTL is on.
    pub ttl_attribute: Option<String>,
    /// Whether DeleteTable is refused.
    pub deletion_protection: bool,
    /// What is kept only to be described.
    pub settings: Settings,
}

impl TableDefinition {
    /// An on-demand table with no indexes.
    pub fn new(name: impl Into<String>, key: KeySchema) -> Self {
        Self {
            name: name.into(),
            key,
            indexes: Vec::new(),
            capacity: Capacity::default(),
            stream: None,
            ttl_attribute: None,
            deletion_protection: false,
            settings: Settings::default(),
        }
    }

    /// The index of this name.
    pub fn index(&self, name: &str) -> Option<&IndexDefinition> {
        self.indexes.iter().find(|index| &*index.name == name)
    }
}

/// A secondary index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IndexDefinition {
    /// The index's name.
    pub name: Arc<str>,
    /// Local or global.
    pub scope: Scope,
    /// The attributes that an item needs to be in the index.
    pub key: KeySchema,
    /// What an entry holds beside the index's and the table's keys.
    pub projection: IndexProjection,
    /// What must also hold on the whole item, for a filtered index.
    pub filter: Option<Condition>,
    /// A GSI's own capacity.
    pub capacity: Capacity,
}

impl IndexDefinition {
    /// An on-demand GSI that projects everything and has no filter.
    pub fn global(name: &str, key: KeySchema) -> Self {
        Self {
            name: name.into(),
            scope: Scope::Global,
            key,
            projection: IndexProjection::All,
            filter: None,
            capacity: Capacity::default(),
        }
    }

    pub(crate) fn holds_same_entries(&self, other: &Self) -> bool {
        (&self.key, &self.projection, &self.filter)
            == (&other.key, &other.projection, &other.filter)
    }
}

/// The attributes that an index copies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IndexProjection {
    /// The whole item.
    All,
    /// Only the keys.
    KeysOnly,
    /// The keys and these.
    Include(Vec<String>),
}

/// The capacity of a table or a GSI. Only a throttling engine acts on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Capacity {
    /// The provisioned units. A table without them is billed on demand.
    pub provisioned: Option<Throughput>,
    /// The most units that on-demand use may reach.
    pub on_demand: Limits,
    /// The warm throughput that was asked for.
    pub warm: Limits,
}

/// Units a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Throughput {
    /// Read units.
    pub read: u64,
    /// Write units.
    pub write: u64,
}

/// Units a second, where they have been given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// Read units.
    pub read: Option<u64>,
    /// Write units.
    pub write: Option<u64>,
}

/// Settings that the engine keeps and never acts on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The table's tags.
    pub tags: BTreeMap<String, String>,
    /// The table class, if one was given.
    pub table_class: Option<String>,
    /// The KMS key that was named for encryption.
    pub kms_key: Option<String>,
    /// When billing last became on demand, if the billing mode has ever changed.
    pub on_demand_since: Option<Timestamp>,
    /// The period that was asked of point-in-time recovery.
    pub recovery_days: Option<u8>,
    /// The resource policy, as it was given.
    pub policy: Option<String>,
    /// The Contributor Insights mode of each GSI that has one, and under `""` the table's.
    pub insights: BTreeMap<String, String>,
    /// Where a restored table came from.
    pub restored_from: Option<RestoreSource>,
}

/// The backup that a table was restored from, which may have been deleted since.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestoreSource {
    /// The name of the table that was backed up.
    pub table: String,
    /// The backup's id.
    pub backup: u64,
    /// When the backup was made.
    pub created: Timestamp,
}
