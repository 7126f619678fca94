//! Items as rows and columns, although each may have its own attributes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use askama::Template;
use sparsedb_lang::Literal;
use sparsedb_model::{Item, Value};

const MOST_COLUMNS: usize = 16;
const CELL_LETTERS: usize = 120;

#[derive(Template)]
#[template(path = "grid.html")]
pub struct Grid {
    columns: Vec<String>,
    /// How many rarer attributes have no column.
    left_out: usize,
    rows: Vec<Row>,
}

impl askama::filters::HtmlSafe for Grid {}

struct Row {
    /// Where the first cell leads.
    link: Option<String>,
    cells: Vec<Option<Cell>>,
}

/// A value as people read it.
pub struct Cell {
    /// DynamoDB's name for its type.
    pub kind: &'static str,
    pub text: String,
}

impl Cell {
    pub fn new(value: &Value) -> Self {
        let text = match value {
            Value::S(text) if !text.is_empty() => text.clone(),
            other => Literal(other).to_string(),
        };
        Self { kind: value.kind().name(), text }
    }

    fn shortened(mut self) -> Self {
        if let Some((end, _)) = self.text.char_indices().nth(CELL_LETTERS) {
            self.text.replace_range(end.., "…");
        }
        self
    }
}

impl Grid {
    /// The `first` columns, then the other attributes, commonest first.
    pub fn new(items: &[Item], first: &[&str], link: impl Fn(&Item) -> Option<String>) -> Self {
        let mut counts = BTreeMap::<&str, usize>::new();
        items.iter().flat_map(Item::keys).for_each(|name| *counts.entry(name).or_default() += 1);
        let mut names: Vec<_> = counts.keys().copied().collect();
        let place = |name| first.iter().position(|other| *other == name).unwrap_or(first.len());
        names.sort_by_key(|name| (place(*name), Reverse(counts[name])));
        let (shown, rest) = names.split_at(names.len().min(MOST_COLUMNS));
        let row = |item: &Item| Row {
            link: link(item),
            cells: shown.iter().map(|name| Some(Cell::new(item.get(*name)?).shortened())).collect(),
        };
        Self {
            rows: items.iter().map(row).collect(),
            columns: shown.iter().map(|name| (*name).to_owned()).collect(),
            left_out: rest.len(),
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }
}
