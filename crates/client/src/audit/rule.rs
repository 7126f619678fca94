//! What an index is meant to hold, set against what it holds, for one item and with no I/O.
//!
//! An index holds exactly the items that have valid values for all its keys. So the table alone
//! shows drift, the index is never read, and its lag cannot be mistaken for drift.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde::Serialize;
use sparsedb_lang::{Comparator, Condition, Literal, Operand, Path, parse_literal, parse_path};
use sparsedb_model::{Item, ItemRef, KeySchema, StoredItem, StoredValue, Value};

use crate::error::refuse;
use crate::{Index, Result};

/// A key attribute that the application keeps by hand, as `ATTR=VALUE`.
#[derive(Clone, Debug)]
pub struct Flag {
    attribute: String,
    source: Source,
}

#[derive(Clone, Debug)]
enum Source {
    Literal(Value),
    Attribute(Path),
}

impl FromStr for Flag {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((attribute, value)) = text.split_once('=') else {
            return Err("write it as ATTR=VALUE, such as \"IsOpen='YES'\"".to_owned());
        };
        let source = parse_literal(value).map(Source::Literal).or_else(|_| {
            let path = parse_path(value).map(Source::Attribute);
            path.or(Err(format!(
                "{value} is neither a literal, such as 'YES' or 1, nor an attribute"
            )))
        })?;
        Ok(Self { attribute: attribute.trim().trim_matches('"').to_owned(), source })
    }
}

/// The two ways in which an index can disagree with its rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Drift {
    /// The item should be in the index, and is not.
    Missing,
    /// The item is in the index, and should not be.
    Stale,
}

/// An update that ends an item's drift.
pub(super) struct Repair {
    pub set: Item,
    pub remove: Vec<String>,
    /// Holds only while the item exists, the rule gives the same answer, and the flags and their
    /// sources are as they were read.
    pub guard: Condition,
}

pub(super) struct Rule {
    key: KeySchema,
    filter: Option<Condition>,
    belongs: Condition,
    flags: Vec<Flag>,
}

impl Rule {
    pub fn new(
        table: &KeySchema,
        index: &Index,
        belongs: Condition,
        flags: Vec<Flag>,
    ) -> Result<Self> {
        let mut flagged = BTreeSet::new();
        for Flag { attribute, source } in &flags {
            let Some(key) = index.key.attributes().find(|key| key.name == *attribute) else {
                let keys: Vec<_> = index.key.attributes().map(|key| key.name.as_str()).collect();
                refuse!(
                    "--flag {attribute}: only the keys of {} count: {}",
                    index.name,
                    keys.join(", ")
                );
            };
            if table.has(attribute) {
                refuse!("--flag {attribute}: a key of the table cannot be set or removed");
            } else if !flagged.insert(attribute) {
                refuse!("--flag {attribute} is given twice");
            } else if let Source::Literal(value) = source
                && let Err(fault) = key.check(StoredValue::new(value).view())
            {
                let wanted = key.key_type.kind().name();
                refuse!(
                    "--flag {attribute}={}: {fault}, and must be a non-empty {wanted}",
                    Literal(value)
                );
            }
        }
        Ok(Self { key: index.key.clone(), filter: index.condition()?, belongs, flags })
    }

    pub fn drift(&self, item: ItemRef<'_>) -> Option<Drift> {
        match (self.belongs.holds(item), self.exclusion(item)) {
            (true, Some(_)) => Some(Drift::Missing),
            (true, None) => self.misfiling(item).map(|_| Drift::Missing),
            (false, None) => Some(Drift::Stale),
            (false, Some(_)) => None,
        }
    }

    /// Why the item is in or out of the index, and whether it should be.
    pub fn reason(&self, item: ItemRef<'_>) -> String {
        let holds = self.belongs.holds(item);
        let verdict = match holds {
            true => format!("{} holds", self.belongs),
            false => failure(&self.belongs, item),
        };
        let state = self.exclusion(item).or_else(|| self.misfiling(item).filter(|_| holds));
        let state = state.unwrap_or_else(|| {
            let keys = self.key.attributes().map(|key| state_of(&Path::new(&key.name), item));
            keys.collect::<Vec<_>>().join(" and ")
        });
        format!("{verdict}, {} {state}", if self.drift(item).is_some() { "but" } else { "and" })
    }

    /// Why the index does not hold the item, if it does not.
    pub fn exclusion(&self, item: ItemRef<'_>) -> Option<String> {
        match &self.filter {
            Some(filter) if !filter.holds(item) => {
                Some(format!("in the index's own filter, {}", failure(filter, item)))
            }
            _ => self.key.encode(item).err().map(|fault| fault.to_string()),
        }
    }

    /// How an item in the index is filed where no query for its flag finds it, if it is.
    fn misfiling(&self, item: ItemRef<'_>) -> Option<String> {
        self.flags.iter().find_map(|flag| {
            let wanted = self.required(flag)?;
            let found = item.get(&flag.attribute)?.to_value();
            (found != *wanted).then(|| {
                format!("{} is {}, not {}", flag.attribute, Literal(&found), Literal(wanted))
            })
        })
    }

    /// The one value that a flag may have. Only a constant partition key has one: other flags may
    /// rightly differ from what a repair would write, as a timestamp does.
    fn required<'a>(&self, flag: &'a Flag) -> Option<&'a Value> {
        let Source::Literal(value) = &flag.source else { return None };
        self.key.partition.iter().any(|key| key.name == flag.attribute).then_some(value)
    }

    /// The update that ends the drift, or why the flags cannot end it.
    pub fn repair(
        &self,
        item: ItemRef<'_>,
        drift: Drift,
        table: &KeySchema,
    ) -> Result<Repair, String> {
        if let Some(word) = unquoted(&self.belongs, item) {
            return Err(format!(
                "--where reads {word} as an attribute (text needs quotes: '{word}')"
            ));
        }
        let (mut set, mut remove) = (Item::new(), Vec::new());
        let mut read: BTreeSet<_> =
            self.flags.iter().map(|flag| Path::new(&flag.attribute)).collect();
        for flag @ Flag { attribute, source } in &self.flags {
            match (drift, source) {
                (Drift::Stale, _) => remove.push(attribute.clone()),
                (Drift::Missing, _) if self.keeps(flag, item) => {}
                (Drift::Missing, Source::Literal(value)) => {
                    set.insert(attribute.clone(), value.clone());
                }
                (Drift::Missing, Source::Attribute(path)) => {
                    let absent = || {
                        format!(
                            "there is no attribute {path} to copy (text needs quotes: '{path}')"
                        )
                    };
                    set.insert(attribute.clone(), path.find(item).ok_or_else(absent)?.to_value());
                    read.insert(path.clone());
                }
            }
        }
        let mut after = item.to_item();
        after.retain(|name, _| !remove.contains(name));
        after.extend(set.clone());
        let after = StoredItem::new(&after);
        if self.drift(after.view()).is_some() {
            return Err(format!("even with the flags changed, {}", self.reason(after.view())));
        }

        let mut guard = vec![Condition::Exists(Path::new(&table.partition[0].name))];
        guard.push(match drift {
            Drift::Missing => self.belongs.clone(),
            Drift::Stale => Condition::Not(Box::new(self.belongs.clone())),
        });
        guard.extend(read.into_iter().map(|path| unchanged(path, item)));
        Ok(Repair { set, remove, guard: Condition::all(guard) })
    }

    /// Whether a flag already has a value that serves, which a repair then leaves alone.
    fn keeps(&self, flag: &Flag, item: ItemRef<'_>) -> bool {
        item.get(&flag.attribute).is_some_and(|value| {
            self.key.attributes().any(|key| key.name == flag.attribute && key.check(value).is_ok())
                && self.required(flag).is_none_or(|wanted| value.to_value() == *wanted)
        })
    }
}

/// The word in `Status = OPEN`, if the item has no such attribute and its `Status` is that very
/// word. A shell has eaten the quotes, and a repair would then undo a flag that is right.
fn unquoted<'a>(condition: &'a Condition, item: ItemRef<'_>) -> Option<&'a str> {
    match condition {
        Condition::And(parts) | Condition::Or(parts) => {
            parts.iter().find_map(|part| unquoted(part, item))
        }
        Condition::Not(part) => unquoted(part, item),
        _ => {
            let paths = condition.paths();
            let values: Vec<_> =
                paths.iter().filter_map(|path| Some(path.find(item)?.to_value())).collect();
            let absent = paths.into_iter().filter(|path| path.find(item).is_none());
            absent.filter_map(Path::top_level).find(|name| values.contains(&Value::from(*name)))
        }
    }
}

fn unchanged(path: Path, item: ItemRef<'_>) -> Condition {
    match path.find(item) {
        Some(value) => Condition::Compare(
            Operand::Path(path),
            Comparator::Eq,
            Operand::Value(value.to_stored()),
        ),
        None => Condition::Missing(path),
    }
}

/// The first part of a condition that is false, with the values that make it so.
fn failure(condition: &Condition, item: ItemRef<'_>) -> String {
    if let Condition::And(parts) = condition
        && let Some(part) = parts.iter().find(|part| !part.holds(item))
    {
        return failure(part, item);
    }
    let paths: BTreeSet<_> = condition.paths().into_iter().collect();
    let states: Vec<_> = paths.into_iter().map(|path| state_of(path, item)).collect();
    format!("{condition} does not hold ({})", states.join(", "))
}

fn state_of(path: &Path, item: ItemRef<'_>) -> String {
    match path.find(item) {
        None => format!("{path} is missing"),
        Some(value) if value.size() > 100 => format!("{path} is a long {}", value.kind().name()),
        Some(value) => format!("{path} is {}", Literal(&value.to_value())),
    }
}
