//! TransactWriteItems and TransactGetItems.
//!
//! A fault is reported in one of two ways. What can be told from the request alone refuses it
//! outright, action by action. What needs a table's schema or a stored item cancels it, with a
//! reason for each action. An empty key value is the exception: DynamoDB refuses it outright.

use std::collections::HashSet;
use std::sync::Arc;

use sparsedb_engine::{Action, Error as Cause, Get, Got, Table, Token, Transacted, Write};
use sparsedb_lang::Condition;
use sparsedb_model::{KeyFault, KeyProblem, StoredItem, item_size};

use super::clauses::{Clause, Clauses};
use super::returns::{Collections, returns_item_on_failure, write_item};
use super::shapes::REQUEST_TOKEN;
use crate::answer::Answer;
use crate::call::Call;
use crate::capacity::{Bills, CapacityForm, Units};
use crate::error::{Error, Result};
use crate::request::{Decoder, Json, given_table};
use crate::wording::{cancelled, write_failure};

pub(crate) const MAX_BYTES: usize = 4 << 20;
pub(crate) const TOO_LARGE: &str = "Transaction payload size cannot exceed 4MB";
const REPEATED_ITEM: &str = "Transaction request cannot include multiple operations on one item";

/// The request's idempotency token, if it has one, tied to the member that says what to do.
fn token(request: Json, actions: &str) -> Option<Token> {
    let token = request.get(REQUEST_TOKEN.0).text()?;
    Some(Token::new(token, request.get(actions).fingerprint()))
}

pub(super) async fn write(call: &Call<'_>) -> Result<Answer> {
    let request = call.request;
    let mut values = Decoder::many_operands(MAX_BYTES, TOO_LARGE);
    let actions = request.get("TransactItems").elements().map(|json| read_write(json, &mut values));
    let actions = actions.collect::<Result<Vec<_>>>()?;
    let members: Vec<_> = actions.iter().map(|(member, ..)| *member).collect();
    let tables = tables(call, &members).await?;
    let mut collections = Collections::of(request);
    let mut writes = Vec::with_capacity(actions.len());
    for ((member, action, condition), table) in actions.into_iter().zip(&tables) {
        let write = Write { table: table.clone(), action, condition };
        collections.add(given_table(member), &write);
        writes.push(write);
    }
    collections.measure(call).await?;
    let given: Vec<_> = members.iter().map(|member| given_table(*member)).collect();
    let word = |nth: usize, cause| write_failure(cause, returns_item_on_failure(members[nth]));
    let (bills, units) = write_all(call, writes, &given, "TransactItems", word).await?;
    Ok(Answer::object(|out| {
        CapacityForm::of(request).for_transaction(units).write_all(out, &bills);
        collections.write_all(out);
    }))
}

/// Makes the writes that the request's member `actions` asks for. `given` names each one's table
/// for the bill, and `word` words the cause of the one at a position.
pub(crate) async fn write_all(
    call: &Call<'_>,
    writes: Vec<Write>,
    given: &[&str],
    actions: &str,
    word: impl Fn(usize, Cause) -> Error,
) -> Result<(Bills, Units)> {
    check_keys(writes.iter().map(|write| (&*write.table, key_of(write))))?;
    let tables: Vec<_> = writes.iter().map(|write| write.table.clone()).collect();
    let outcome = call.engine().transact(writes, token(call.request, actions)).await;
    let (mut bills, places) = (Bills::default(), given.iter().zip(&tables));
    match outcome.map_err(|cause| refusal(cause, tables.iter().map(Arc::as_ref), word))? {
        Transacted::Applied(all) => {
            for ((given, table), written) in places.zip(all) {
                call.billed_write(table, &written);
                bills.add(given, &written.bill);
            }
            Ok((bills, Units::Write))
        }
        Transacted::Replayed(all) => {
            for ((given, table), bill) in places.zip(all) {
                call.billed_get(table, &bill, true);
                bills.add(given, &bill);
            }
            Ok((bills, Units::Read))
        }
    }
}

/// One element of `TransactItems`: its only member, and the write that it asks for.
fn read_write<'a>(
    json: Json<'a>,
    values: &mut Decoder,
) -> Result<(Json<'a>, Action, Option<Condition>)> {
    let kinds = ["Put", "Update", "Delete", "ConditionCheck"].into_iter();
    let mut present = kinds.filter_map(|kind| Some((kind, json.get(kind).present()?)));
    let (kind, member) = match (present.next(), present.next()) {
        (Some(only), None) => Ok(only),
        (None, _) => Err(
            "Invalid Request: TransactWriteRequest should contain Delete or Put or Update request",
        ),
        _ => Err("TransactItems can only contain one of Check, Put, Update or Delete"),
    }
    .map_err(Error::validation)?;
    let accepted = [Clause::Condition, Clause::Update];
    let accepted = if kind == "Update" { &accepted } else { &accepted[..1] };
    let Clauses { condition, update, .. } = Clauses::from_expressions(member, accepted, values)?;
    let item = values.item(member.get(if kind == "Put" { "Item" } else { "Key" }))?;
    values.spend(item_size(&item))?;
    let action = match kind {
        "Put" => Action::Put(item),
        "Update" => Action::Update(item, update.unwrap_or_default()),
        "Delete" => Action::Delete(item),
        _ => Action::Check(item),
    };
    Ok((member, action, condition))
}

pub(crate) fn key_of(write: &Write) -> Result<Vec<u8>, Cause> {
    match &write.action {
        Action::Put(item) => {
            write.table.key().encode(StoredItem::new(item).view()).map_err(Cause::ItemKey)
        }
        Action::Update(key, _) | Action::Delete(key) | Action::Check(key) => {
            write.table.encode_key(key)
        }
    }
}

pub(super) async fn get(call: &Call<'_>) -> Result<Answer> {
    let request = call.request;
    let members: Vec<_> =
        request.get("TransactItems").elements().map(|json| json.get("Get")).collect();
    let mut values = Decoder::many_operands(MAX_BYTES, TOO_LARGE);
    let mut asked = Vec::with_capacity(members.len());
    for member in &members {
        let clauses = Clauses::from_expressions(*member, &[Clause::Projection], &mut values)?;
        asked.push((values.item(member.get("Key"))?, clauses.projection));
    }
    let tables = tables(call, &members).await?;
    let gets =
        asked.iter().zip(&tables).map(|((key, _), table)| Get { table, key, consistent: true });
    let gets: Vec<_> = gets.collect();
    let given: Vec<_> = members.iter().map(|member| given_table(*member)).collect();
    let (all, bills) = read_all(call, &gets, &given).await?;
    Ok(Answer::object(|out| {
        out.member("Responses").list(all.iter().zip(&asked), |out, (got, (_, projection))| {
            out.object(|out| {
                if let Some(item) = &got.item {
                    write_item(out.member("Item"), item.view(), projection.as_ref());
                }
            });
        });
        CapacityForm::of(request).for_transaction(Units::Read).write_all(out, &bills);
    }))
}

/// Reads items at one instant. `given` names each one's table for the bill.
pub(crate) async fn read_all(
    call: &Call<'_>,
    gets: &[Get<'_>],
    given: &[&str],
) -> Result<(Vec<Got>, Bills)> {
    check_keys(gets.iter().map(|get| (get.table, get.table.encode_key(get.key))))?;
    let outcome = call.engine().transact_get(gets).await;
    let tables = gets.iter().map(|get| get.table);
    let all = outcome.map_err(|cause| refusal(cause, tables, |_, cause| cause.into()))?;
    if all.iter().flat_map(|got| &got.item).map(|item| item.view().size()).sum::<usize>()
        > MAX_BYTES
    {
        return Err(Error::validation(TOO_LARGE));
    }
    let mut bills = Bills::default();
    for ((given, get), got) in given.iter().zip(gets).zip(&all) {
        call.billed_get(get.table, &got.bill, got.item.is_some());
        bills.add(given, &got.bill);
    }
    Ok((all, bills))
}

/// Each action's table. One that several actions name is looked up once.
async fn tables(call: &Call<'_>, members: &[Json<'_>]) -> Result<Vec<Arc<Table>>> {
    let mut tables = Vec::<Arc<Table>>::with_capacity(members.len());
    for given in members.iter().map(|member| given_table(*member)) {
        let known = tables.iter().find(|table| table.name() == given).cloned();
        tables.push(match known {
            Some(table) => table,
            None => call.table(given).await?,
        });
    }
    Ok(tables)
}

/// Refuses repeated keys, and cancels for those that do not fit their tables.
fn check_keys<'a>(keys: impl Iterator<Item = (&'a Table, Result<Vec<u8>, Cause>)>) -> Result<()> {
    let (mut seen, mut reasons) = (HashSet::new(), Vec::new());
    for (table, key) in keys {
        reasons.push(match key {
            Ok(key) => {
                if !seen.insert((table.name(), key)) {
                    return Err(Error::validation(REPEATED_ITEM));
                }
                None
            }
            Err(cause) if is_empty_key(&cause) => return Err(cause.into()),
            Err(cause) => Some(cause.into()),
        });
    }
    if reasons.iter().any(Option::is_some) { Err(cancelled(reasons)) } else { Ok(()) }
}

fn is_empty_key(cause: &Cause) -> bool {
    let (Cause::Key(fault) | Cause::ItemKey(fault) | Cause::IndexKey { fault, .. }) = cause else {
        return false;
    };
    matches!(fault, KeyFault { problem: KeyProblem::Empty, .. })
}

fn refusal<'a>(
    cause: Cause,
    tables: impl Iterator<Item = &'a Table>,
    word: impl Fn(usize, Cause) -> Error,
) -> Error {
    let causes = match cause {
        Cause::Cancelled(causes) => causes,
        Cause::Throttled(ref throttled) => {
            tables.map(|table| (table.name() == throttled.table).then(|| cause.clone())).collect()
        }
        cause => return cause.into(),
    };
    if let Some(cause) = causes.iter().flatten().find(|cause| is_empty_key(cause)) {
        return cause.clone().into();
    }
    let reason = |(nth, cause): (usize, Option<Cause>)| cause.map(|cause| word(nth, cause));
    cancelled(causes.into_iter().enumerate().map(reason).collect())
}
