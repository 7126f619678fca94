//! The parts of an item that a read returns.

use std::collections::BTreeMap;

use sparsedb_model::{Item, ItemRef, Kind, StoredItem, Value, ValueRef};

use crate::{Path, Step};

/// Paths, of which none is inside another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Projection(pub Vec<Path>);

impl Projection {
    /// The item with only these paths. Chosen list elements close up, in the list's order.
    pub fn project(&self, item: ItemRef<'_>) -> StoredItem {
        if self.0.iter().all(|path| path.steps.is_empty()) {
            return item.select(|name| self.0.iter().any(|path| path.attribute.as_bytes() == name));
        }
        let by_attribute = group(self.0.iter().map(|path| (&path.attribute, &path.steps[..])));
        StoredItem::new(&pick_entries(item.as_map(), by_attribute))
    }
}

type Tails<'a> = Vec<&'a [Step]>;

fn group<'a, K: Ord>(paths: impl Iterator<Item = (K, &'a [Step])>) -> BTreeMap<K, Tails<'a>> {
    let mut groups = BTreeMap::<K, Tails<'a>>::new();
    paths.for_each(|(head, tail)| groups.entry(head).or_default().push(tail));
    groups
}

fn pick_entries(map: ValueRef<'_>, wanted: BTreeMap<&String, Tails<'_>>) -> Item {
    let entry = |(name, tails): (&String, _)| Some((name.clone(), pick(map.get(name)?, tails)?));
    wanted.into_iter().filter_map(entry).collect()
}

/// What is left of a value when only these ways into it are kept, if anything is.
fn pick(value: ValueRef<'_>, tails: Tails<'_>) -> Option<Value> {
    if tails.iter().any(|tail| tail.is_empty()) {
        return Some(value.to_value());
    }
    if value.kind() == Kind::L {
        let mut wanted = group(tails.iter().filter_map(|tail| match tail {
            [Step::Index(index), rest @ ..] => Some((*index, rest)),
            _ => None,
        }));
        let element = |(index, element)| pick(element, wanted.remove(&index)?);
        let list: Vec<_> = value.elements().enumerate().filter_map(element).collect();
        return (!list.is_empty()).then_some(Value::L(list));
    }
    let wanted = group(tails.iter().filter_map(|tail| match tail {
        [Step::Name(name), rest @ ..] => Some((name, rest)),
        _ => None,
    }));
    let map = pick_entries(value, wanted);
    (!map.is_empty()).then_some(Value::M(map))
}
