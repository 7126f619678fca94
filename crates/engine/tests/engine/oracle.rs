//! Random items, conditions and indexes, and what each index should hold.
//!
//! This model shares nothing with the engine's evaluator or encodings: it works on trees, and has
//! its own conditions, which it only translates.

use fastrand::Rng;
use sparsedb_engine::{IndexDefinition, IndexProjection};
use sparsedb_lang::{Comparator, Condition, Operand, Path, Step};
use sparsedb_model::{Item, KeyType, Scope, Value};

use crate::support::schema;

pub const ATTRIBUTES: [&str; 5] = ["lane", "rank", "flag", "note", "nest"];

/// A value for an attribute: mostly of its usual type, at times of another.
pub fn random_value(rng: &mut Rng, attribute: &str) -> Value {
    match if rng.u8(..12) == 0 { rng.choice(ATTRIBUTES).unwrap() } else { attribute } {
        "lane" => rng.choice(["a", "ab", "b"]).unwrap().into(),
        "rank" => rng.i64(-2..3).into(),
        "flag" => rng.bool().into(),
        "note" => rng.choice(["", "a", "abc"]).unwrap().into(),
        _ => Value::M(Item::from([("inner".into(), rng.i64(0..3).into())])),
    }
}

pub fn key(id: i64) -> Item {
    Item::from([("group".into(), (id % 3).into()), ("id".into(), id.into())])
}

pub fn random_item(rng: &mut Rng, id: i64) -> Item {
    let mut item = key(id);
    for name in ATTRIBUTES {
        if rng.u8(..4) > 0 {
            item.insert(name.into(), random_value(rng, name));
        }
    }
    item
}

#[derive(Clone, Debug)]
pub enum Rule {
    Equals(&'static str, Value),
    RankAtLeast(i64),
    InnerBelow(i64),
    StartsWithA(&'static str),
    Missing(&'static str),
    Not(Box<Rule>),
    Both(Box<[Rule; 2]>),
    Either(Box<[Rule; 2]>),
}

impl Rule {
    pub fn random(rng: &mut Rng, depth: u8) -> Self {
        let name = rng.choice(ATTRIBUTES).unwrap();
        let choice = rng.u8(..if depth == 0 { 5 } else { 9 });
        let mut inner = || Self::random(rng, depth - 1);
        match choice {
            5 => Self::Not(inner().into()),
            6 => Self::Both([inner(), inner()].into()),
            7.. => Self::Either([inner(), inner()].into()),
            0 => Self::Equals(name, random_value(rng, name)),
            1 => Self::RankAtLeast(rng.i64(-2..3)),
            2 => Self::InnerBelow(rng.i64(0..3)),
            3 => Self::StartsWithA(name),
            4 => Self::Missing(name),
        }
    }

    pub fn holds(&self, item: &Item) -> bool {
        let whole = |value: Option<&Value>| match value {
            Some(Value::N(number)) => number.to_string().parse::<i64>().ok(),
            _ => None,
        };
        match self {
            Self::Equals(name, value) => item.get(*name) == Some(value),
            Self::RankAtLeast(least) => whole(item.get("rank")).is_some_and(|rank| rank >= *least),
            Self::InnerBelow(bound) => match item.get("nest") {
                Some(Value::M(nest)) => whole(nest.get("inner")).is_some_and(|n| n < *bound),
                _ => false,
            },
            Self::StartsWithA(name) => {
                matches!(item.get(*name), Some(Value::S(s)) if s.starts_with('a'))
            }
            Self::Missing(name) => !item.contains_key(*name),
            Self::Not(rule) => !rule.holds(item),
            Self::Both(rules) => rules.iter().all(|rule| rule.holds(item)),
            Self::Either(rules) => rules.iter().any(|rule| rule.holds(item)),
        }
    }

    pub fn condition(&self) -> Condition {
        let at = |name: &str| Operand::Path(Path::new(name));
        match self {
            Self::Equals(name, v) => {
                Condition::Compare(at(name), Comparator::Eq, Operand::value(v.clone()))
            }
            Self::RankAtLeast(n) => {
                Condition::Compare(at("rank"), Comparator::Ge, Operand::value(*n))
            }
            Self::InnerBelow(n) => {
                let path =
                    Path { attribute: "nest".into(), steps: vec![Step::Name("inner".into())] };
                Condition::Compare(Operand::Path(path), Comparator::Lt, Operand::value(*n))
            }
            Self::StartsWithA(name) => Condition::BeginsWith(at(name), Operand::value("a")),
            Self::Missing(name) => Condition::Missing(Path::new(*name)),
            Self::Not(rule) => Condition::Not(rule.condition().into()),
            Self::Both(rules) => Condition::And(rules.iter().map(Self::condition).collect()),
            Self::Either(rules) => Condition::Or(rules.iter().map(Self::condition).collect()),
        }
    }
}

/// An index, with its filter in the model's terms.
#[derive(Clone, Debug)]
pub struct ModelIndex {
    pub definition: IndexDefinition,
    rule: Option<Rule>,
}

impl ModelIndex {
    pub fn random(rng: &mut Rng, name: &str) -> Self {
        let (group, lane, rank) =
            (("group", KeyType::N), ("lane", KeyType::S), ("rank", KeyType::N));
        let (scope, key) = match rng.u8(..4) {
            0 => (Scope::Local, schema(&[group], &[rank])),
            1 => (Scope::Global, schema(&[lane], &[])),
            2 => (Scope::Global, schema(&[lane], &[rank])),
            _ => (Scope::Global, schema(&[lane, group], &[rank, ("id", KeyType::N)])),
        };
        let note = IndexProjection::Include(vec!["note".into()]);
        let projection =
            rng.choice([IndexProjection::All, IndexProjection::KeysOnly, note]).unwrap();
        let rule = (scope == Scope::Global && rng.u8(..4) > 0).then(|| Rule::random(rng, 2));
        let filter = rule.as_ref().map(Rule::condition);
        let definition =
            IndexDefinition { scope, projection, filter, ..IndexDefinition::global(name, key) };
        Self { definition, rule }
    }

    /// What the index should hold for an item.
    pub fn entry(&self, item: &Item) -> Option<Item> {
        let IndexDefinition { key, projection, .. } = &self.definition;
        let keyed = key.attributes().all(|key| match (key.key_type, item.get(&key.name)) {
            (KeyType::S, Some(Value::S(text))) => !text.is_empty(),
            (key_type, value) => key_type == KeyType::N && matches!(value, Some(Value::N(_))),
        });
        let mut entry = item.clone();
        entry.retain(|name, _| match projection {
            IndexProjection::Include(names) if names.contains(name) => true,
            _ => {
                *projection == IndexProjection::All
                    || key.has(name)
                    || name == "group"
                    || name == "id"
            }
        });
        (keyed && self.rule.as_ref().is_none_or(|rule| rule.holds(item))).then_some(entry)
    }
}
