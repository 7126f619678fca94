//! Says in the user's terms what a piece of the store's damage is in: which table, and which key.

use std::collections::BTreeMap;

use sparsedb_lang::{IndexKind, Literal};
use sparsedb_model::KeySchema;
use sparsedb_store::{Flaw, Space, log_position};

use crate::catalog::records::{CATALOG, NOTES, STREAMS, TOKENS};
use crate::{Engine, Index, Result, Stream};

/// What one space holds.
struct SpaceOwner {
    /// As in "Orders, index Open".
    name: String,
    keys: KeyLayout,
}

/// What the keys of a space are.
enum KeyLayout {
    Items(KeySchema),
    /// An index's key and then the table's.
    Entries(KeySchema, KeySchema),
    /// The same, with a byte between them that tells an entry from its sketch.
    Vectors(KeySchema, KeySchema),
    Positions,
    Text,
}

/// A key as a condition would name it: `id = 'a' AND n = 7`.
pub(super) fn key_text(schema: &KeySchema, bytes: &[u8]) -> String {
    let Some((key, _)) = schema.decode(bytes) else { return unreadable(bytes) };
    let values = schema.attributes().filter_map(|part| Some((&part.name, key.get(&part.name)?)));
    let terms = values.map(|(name, value)| format!("{name} = {}", Literal(value)));
    terms.collect::<Vec<_>>().join(" AND ")
}

fn unreadable(bytes: &[u8]) -> String {
    format!("with the unreadable key \"{}\"", bytes.escape_ascii())
}

impl KeyLayout {
    fn of(index: &Index, table: &KeySchema) -> Self {
        match index.definition().kind {
            _ if index.definition().vector.is_some() => {
                Self::Vectors(index.key().clone(), table.clone())
            }
            IndexKind::Unique => Self::Items(index.key().clone()),
            IndexKind::Subset => Self::Items(table.clone()),
            _ => Self::Entries(index.key().clone(), table.clone()),
        }
    }

    /// What is lost between two keys, in the order of a Scan.
    fn lost(&self, after: Option<&[u8]>, before: Option<&[u8]>) -> String {
        match [after, before].map(|key| key.map(|key| self.describe(key))) {
            [Some(after), Some(before)] => {
                format!("some of what lies between {after} and {before} may be lost")
            }
            [Some(after), None] => format!("some of what follows {after} may be lost"),
            [None, Some(before)] => format!("some of what precedes {before} may be lost"),
            [None, None] => "some of it may be lost".to_owned(),
        }
    }

    fn describe(&self, key: &[u8]) -> String {
        match self {
            Self::Items(schema) => format!("the item {}", key_text(schema, key)),
            Self::Entries(index, table) => match index.decode(key) {
                Some((_, rest)) => format!("the entry of {}", key_text(table, rest)),
                None => format!("the entry {}", unreadable(key)),
            },
            Self::Vectors(index, table) => match index.decode(key) {
                Some((_, [_, rest @ ..])) => format!("the entry of {}", key_text(table, rest)),
                _ => format!("the entry {}", unreadable(key)),
            },
            Self::Positions => format!("record {}", log_position(key).unwrap_or_default()),
            Self::Text => format!("the record {}", key.escape_ascii()),
        }
    }
}

impl Engine {
    /// Lines that say what each flaw is in. Of this engine's store only the catalog is read.
    pub async fn describe_flaws(&self, flaws: &[Flaw]) -> Result<Vec<String>> {
        let owners = self.owners().await?;
        let name =
            |space: &Space| owners.get(space).map_or("dropped or unknown data", |o| &o.name[..]);
        let mut lines = Vec::new();
        for flaw in flaws {
            match flaw {
                Flaw::Record { space, key } => {
                    let keys = owners.get(space).map_or(&KeyLayout::Text, |owner| &owner.keys);
                    lines.push(format!("{}: {} is damaged", name(space), keys.describe(key)));
                }
                Flaw::Block { spaces, .. } if owners.range(spaces.clone()).next().is_none() => {
                    lines.push(format!("{}: a block is damaged", name(spaces.start())));
                }
                Flaw::Block { spaces, after, before } => {
                    for (space, SpaceOwner { name, keys }) in owners.range(spaces.clone()) {
                        let after = after.as_deref().filter(|_| space == spaces.start());
                        let before = before.as_deref().filter(|_| space == spaces.end());
                        lines.push(format!(
                            "{name}: a block is damaged; {}",
                            keys.lost(after, before)
                        ));
                    }
                }
                Flaw::Unknown(cause) => lines.push(format!("{cause}, so any table may lack items")),
                Flaw::Log(cause) => {
                    lines.push(format!("{cause}, so the latest writes may be lost"))
                }
                Flaw::Structure(cause) => lines.push(cause.clone()),
            }
        }
        Ok(lines)
    }

    async fn owners(&self) -> Result<BTreeMap<Space, SpaceOwner>> {
        let mut owners = BTreeMap::new();
        let mut add = |space, name: String, keys| owners.insert(space, SpaceOwner { name, keys });
        add(CATALOG, "the catalog".to_owned(), KeyLayout::Text);
        add(TOKENS, "transaction tokens".to_owned(), KeyLayout::Text);
        add(NOTES, "the cost ledger".to_owned(), KeyLayout::Text);
        for table in self.all_tables().await? {
            add(table.space(), table.name().to_owned(), KeyLayout::Items(table.key().clone()));
            if let Some(history) = table.record.history {
                add(
                    Space(history.space),
                    format!("{}, history", table.name()),
                    KeyLayout::Positions,
                );
            }
            for index in table.kept_indexes() {
                let name = format!("{}, index {}", table.name(), index.name());
                add(index.space(), name, KeyLayout::of(index, table.key()));
            }
        }
        for backup in self.backups().await? {
            let name = format!("{}, backup {}", backup.table.name, backup.name);
            add(Space(backup.id), name, KeyLayout::Items(backup.table.key));
        }
        for stream in self.records::<Stream>(STREAMS).await? {
            add(stream.space(), format!("{}, stream", stream.table), KeyLayout::Positions);
        }
        Ok(owners)
    }
}
