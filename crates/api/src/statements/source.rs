//! What a `SELECT` reads from, and the rows that it makes of items.

use std::sync::Arc;

use sparsedb_engine::{Get, Index, Table};
use sparsedb_lang::{Columns, Select, StatementError, split_key};
use sparsedb_model::{Item, ItemRef, KeyFault, KeyProblem, StoredItem};

use crate::answer::Writer;
use crate::call::Call;
use crate::error::{Error, Result};
use crate::items::MAX_REPLY_JSON;

/// The index that a `SELECT` names, if it names one.
pub(super) fn index<'t>(select: &Select, table: &'t Table) -> Result<Option<&'t Index>> {
    let Some(name) = &select.index else { return Ok(None) };
    let missing = || Error::validation("The table does not have the specified index");
    let index = table.index(name).ok_or_else(missing)?;
    // A filtered index is ours alone, so it need not share this limit of DynamoDB's.
    let key = index.key();
    if index.definition().filter.is_none() && (key.partition.len() > 1 || key.sort.len() > 1) {
        return Err(Error::validation(
            "PartiQL statements cannot be executed on tables with multi-attribute HASH keys or \
             multi-attribute RANGE keys.",
        ));
    }
    Ok(Some(index))
}

/// Refuses another row once a reply is too long. Columns inside one another repeat their values,
/// so the size of what was read does not bound it.
pub(super) fn check_room(out: &Writer) -> Result<()> {
    if out.len() <= MAX_REPLY_JSON {
        return Ok(());
    }
    Err(Error::validation("The reply would be over 128 MB; select fewer columns or fewer items"))
}

pub(super) fn write_row(out: &mut Writer, item: ItemRef<'_>, columns: &Columns) {
    let Columns::Named(columns) = columns else { return out.item(item) };
    out.object(|out| {
        for (name, path) in columns {
            if let Some(value) = path.find(item) {
                value.write_json(out.member(name).raw());
            }
        }
    });
}

/// A `SELECT` of one item by its key, which is all that a batch or a transaction may read.
pub(super) struct Lookup {
    pub(super) table: Arc<Table>,
    pub(super) key: Item,
    columns: Columns,
}

impl Lookup {
    pub(super) async fn new(call: &Call<'_>, select: Select) -> Result<Self> {
        let table = call.table(&select.table).await?;
        let reads_table = index(&select, &table)?.is_none();
        match split_key(table.key(), select.condition.as_ref()) {
            Ok((key, rest)) if reads_table && rest.is_empty() => {
                table.encode_key(&key)?;
                Ok(Self { table, key, columns: select.columns? })
            }
            Ok(_) | Err(StatementError::Key(KeyFault { problem: KeyProblem::Missing, .. })) => {
                Err(Error::validation(format!(
                    "Select statements within {} must specify the primary key in the where clause.",
                    call.operation
                )))
            }
            Err(cause) => Err(cause.into()),
        }
    }

    pub(super) fn get(&self, consistent: bool) -> Get<'_> {
        Get { table: &self.table, key: &self.key, consistent }
    }

    /// Writes the member `Item`, if the item was found.
    pub(super) fn write(&self, out: &mut Writer, item: Option<&StoredItem>) -> Result<()> {
        if let Some(item) = item {
            check_room(out)?;
            write_row(out.member("Item"), item.view(), &self.columns);
        }
        Ok(())
    }
}
