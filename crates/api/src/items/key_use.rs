//! What a request may do with key attributes, judged from the table's schema alone.
//!
//! A filtered index has no say here: an item that its filter keeps out may hold anything in its
//! key attributes.

use std::borrow::Cow;

use sparsedb_engine::{Error as Cause, Index, Table};
use sparsedb_lang::{Path, Source, Update, UpdateAction};
use sparsedb_model::StoredValue;

use crate::error::{Error, Result};

/// Refuses paths that go inside a key attribute.
pub(super) fn check_paths<'p>(
    table: &Table,
    paths: impl IntoIterator<Item = &'p Path>,
) -> Result<()> {
    for Path { attribute, .. } in paths.into_iter().filter(|path| !path.steps.is_empty()) {
        let role = if table.key().has(attribute) {
            "Key"
        } else if plain_indexes(table).any(|index| index.key().has(attribute)) {
            "IndexKey"
        } else {
            continue;
        };
        return Err(Error::validation(format!(
            "Key attributes must be scalars; list random access '[]' and map lookup '.' are not \
             allowed: {role}: {attribute}"
        )));
    }
    Ok(())
}

/// Refuses an update that could never be applied, so that a failed condition cannot hide that.
pub(super) fn check_update(table: &Table, update: &Update) -> Result<()> {
    if let Some(path) = update.paths().find(|path| table.key().has(&path.attribute)) {
        return Err(Cause::KeyUpdated(path.attribute.clone()).into());
    }
    check_paths(table, update.paths())?;
    let constants = update.0.iter().filter_map(|(path, action)| match action {
        UpdateAction::Set(Source::Value(value)) => Some((path, Cow::Borrowed(value))),
        UpdateAction::Add(value) => Some((path, Cow::Owned(StoredValue::new(value)))),
        _ => None,
    });
    let faults = plain_indexes(table).flat_map(|index| {
        constants.clone().filter_map(move |(path, value)| {
            let attribute = index.key().attributes().find(|key| key.name == path.attribute)?;
            Some((index.name(), attribute.check(value.view()).err()?))
        })
    });
    faults.min_by_key(|(index, _)| *index).map_or(Ok(()), |(index, fault)| {
        Err(Cause::IndexKey { index: index.to_owned(), fault, updated: true }.into())
    })
}

fn plain_indexes(table: &Table) -> impl Iterator<Item = &Index> {
    table.indexes().iter().filter(|index| index.definition().filter.is_none())
}
