//! GetItem, PutItem, UpdateItem and DeleteItem.

use sparsedb_engine::{Action, Error as Cause, Get, Write, Written};
use sparsedb_lang::{Condition, Path, UpdateAction, UpdateError};
use sparsedb_model::{Bill, Item, ItemRef, write_units};

use super::clauses::{Clause, Clauses};
use super::key_use;
use super::returns::{Collections, ReturnValues, returns_item_on_failure, write_item};
use crate::answer::Answer;
use crate::call::Call;
use crate::capacity::CapacityForm;
use crate::error::{Error, Result};
use crate::request::{Decoder, Json, given_table};
use crate::wording::write_failure;

pub(super) async fn get(call: &Call<'_>) -> Result<Answer> {
    let request = call.request;
    let mut values = Decoder::operands();
    let key = values.item(request.get("Key"))?;
    let Clauses { projection, .. } = Clauses::read(request, &[Clause::Projection], &mut values)?;
    let name = given_table(request);
    let table = call.table(name).await?;
    key_use::check_paths(&table, projection.iter().flat_map(|projection| &projection.0))?;
    let consistent = request.get("ConsistentRead").is_true();
    let got = call.engine().get(Get { table: &table, key: &key, consistent }).await?;
    call.billed_get(&table, &got.bill, got.item.is_some());
    Ok(Answer::object(|out| {
        if let Some(item) = &got.item {
            write_item(out.member("Item"), item.view(), projection.as_ref());
        }
        CapacityForm::of(request).write(out, name, &got.bill);
    }))
}

pub(super) async fn put(call: &Call<'_>) -> Result<Answer> {
    let (item, condition) = read_put_or_delete(call.request, "Item").map_err(Error::counted)?;
    write(call, Action::Put(item), condition).await
}

pub(super) async fn delete(call: &Call<'_>) -> Result<Answer> {
    let (key, condition) = read_put_or_delete(call.request, "Key").map_err(Error::counted)?;
    write(call, Action::Delete(key), condition).await
}

pub(super) async fn update(call: &Call<'_>) -> Result<Answer> {
    let request = call.request;
    let mut values = Decoder::operands();
    let key = values.item(request.get("Key")).map_err(Error::counted)?;
    let clauses = Clauses::read(request, &[Clause::Update, Clause::Condition], &mut values);
    let Clauses { update, condition, .. } = clauses.map_err(Error::counted)?;
    write(call, Action::Update(key, update.unwrap_or_default()), condition).await
}

fn read_put_or_delete(request: Json, subject: &str) -> Result<(Item, Option<Condition>)> {
    let mut values = Decoder::operands();
    let item = values.item(request.get(subject))?;
    if !matches!(request.get("ReturnValues").text(), None | Some("NONE" | "ALL_OLD")) {
        return Err(Error::validation("ReturnValues can only be ALL_OLD or NONE"));
    }
    Ok((item, Clauses::read(request, &[Clause::Condition], &mut values)?.condition))
}

async fn write(call: &Call<'_>, action: Action, condition: Option<Condition>) -> Result<Answer> {
    let request = call.request;
    let name = given_table(request);
    let table = call.table(name).await?;
    if let Action::Update(_, update) = &action {
        key_use::check_update(&table, update)?;
    }
    let returned = ReturnValues::of(request, &action);
    let is_legacy =
        matches!(action, Action::Update(..)) && request.get("AttributeUpdates").len() > 0;
    let write = Write { table: table.clone(), action, condition };
    let mut collections = Collections::of(request);
    collections.add(name, &write);
    collections.measure(call).await?;

    let outcome =
        if is_legacy { legacy_update(call, write).await } else { call.engine().write(write).await };
    let written = outcome.map_err(|cause| match cause {
        Cause::Update(UpdateError::WrongType) if is_legacy => {
            Error::invalid("Type mismatch for attribute to update")
        }
        cause => write_failure(cause, returns_item_on_failure(request)),
    })?;
    call.billed_write(&table, &written);
    Ok(Answer::object(|out| {
        returned.iter().for_each(|returned| returned.write(out, &written));
        CapacityForm::of(request).write(out, name, &written.bill);
        collections.write(out);
    }))
}

/// Unlike an expression, `AttributeUpdates` that only delete do not make an item that is missing.
async fn legacy_update(call: &Call<'_>, mut write: Write) -> Result<Written, Cause> {
    let deletes = |(_, action): &(Path, UpdateAction)| {
        matches!(action, UpdateAction::Remove | UpdateAction::Delete(_))
    };
    let skips_missing = matches!(&write.action, Action::Update(_, update) if update.0.iter().all(deletes))
        && write.condition.as_ref().is_none_or(|condition| condition.holds(ItemRef::EMPTY));
    if skips_missing {
        let exists = Condition::Exists(Path::new(&write.table.key().partition[0].name));
        write.condition =
            Some(Condition::And([exists].into_iter().chain(write.condition).collect()));
    }
    match call.engine().write(write).await {
        Err(Cause::ConditionFailed(None)) if skips_missing => {
            Ok(Written { old: None, new: None, bill: Bill::for_table(write_units(0)) })
        }
        outcome => outcome,
    }
}
