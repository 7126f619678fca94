//! Paths to the values inside an item, such as `address.lines[0]`.

use serde::{Deserialize, Serialize};
use sparsedb_model::{Item, ItemRef, Kind, Value, ValueRef};

/// A top-level attribute, and the way down from it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Path {
    /// The top-level attribute's name.
    pub attribute: String,
    /// Empty for the attribute itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
}

/// One step into a map or a list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Step {
    /// A map's attribute.
    Name(String),
    /// A list's element, from zero.
    Index(usize),
}

impl Path {
    /// The path of a top-level attribute.
    pub fn new(attribute: impl Into<String>) -> Self {
        Self { attribute: attribute.into(), steps: Vec::new() }
    }

    /// The attribute's name, if the path goes no deeper.
    pub fn top_level(&self) -> Option<&str> {
        self.steps.is_empty().then_some(&self.attribute)
    }

    /// The value at the path, if there is one.
    #[inline]
    pub fn find<'a>(&self, item: ItemRef<'a>) -> Option<ValueRef<'a>> {
        self.steps.iter().try_fold(item.get(&self.attribute)?, |value, step| match step {
            Step::Name(name) => value.get(name),
            Step::Index(index) if value.kind() == Kind::L => value.elements().nth(*index),
            Step::Index(_) => None,
        })
    }

    /// The map or list that holds the path's last step, for a path that has steps.
    pub(crate) fn parent_mut<'a>(&self, item: &'a mut Item) -> Option<&'a mut Value> {
        let (_, leading) = self.steps.split_last()?;
        leading.iter().try_fold(item.get_mut(&self.attribute)?, |value, step| match (value, step) {
            (Value::M(map), Step::Name(name)) => map.get_mut(name),
            (Value::L(list), Step::Index(index)) => list.get_mut(*index),
            _ => None,
        })
    }
}
