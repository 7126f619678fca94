//! BatchGetItem and BatchWriteItem.
//!
//! Anything wrong with one part refuses the whole batch. What is throttled, or does not fit the
//! reply, comes back unprocessed in the form in which it was sent, ready to be sent again.

use std::collections::HashSet;

use sparsedb_engine::{Action, Error as Cause, Get, Got, Write};
use sparsedb_lang::Projection;
use sparsedb_model::Item;

use super::clauses::{Clause, Clauses, check_one_way};
use super::key_use;
use super::returns::{Collections, write_item};
use super::shapes::{BATCH_WRITE_TABLES, KEYS_AND_ATTRIBUTES, MAX_BATCH_GETS, MAX_BATCH_WRITES};
use crate::answer::{Answer, Writer};
use crate::call::Call;
use crate::capacity::{Bills, CapacityForm};
use crate::error::{Error, Result};
use crate::request::{Decoder, Json, table_name};

/// The most billed bytes of items in one reply.
const MAX_REPLY_BYTES: usize = 16_000_000;
/// JSON can be many times those, as when `1e125` is written out, so it has a bound of its own.
pub(crate) const MAX_REPLY_JSON: usize = 128 << 20;

/// What BatchGetItem asks of one table.
struct TableGets<'a> {
    given: &'a str,
    json: Json<'a>,
    keys: Vec<Item>,
    projection: Option<Projection>,
}

/// A BatchGetItem's reply as it fills.
#[derive(Default)]
struct Gathered<'a> {
    bytes: usize,
    bills: Bills,
    unprocessed: Vec<(&'a TableGets<'a>, Json<'a>)>,
}

pub(super) async fn get(call: &Call<'_>) -> Result<Answer> {
    let asked = read_gets(call.request.get("RequestItems"))?;
    let mut tables = Vec::with_capacity(asked.len());
    for TableGets { given, projection, .. } in &asked {
        let table = call.table(given).await?;
        key_use::check_paths(&table, projection.iter().flat_map(|projection| &projection.0))?;
        tables.push(table);
    }
    let gets = asked.iter().zip(&tables).flat_map(|(asked, table)| {
        let consistent = asked.json.get("ConsistentRead").is_true();
        asked.keys.iter().map(move |key| Get { table, key, consistent })
    });
    let gets: Vec<_> = gets.collect();
    let mut results = some_processed(call.engine().get_batch(&gets).await?)?.into_iter();

    let mut gathered = Gathered::default();
    Ok(Answer::object(|out| {
        out.member("Responses").object(|out| {
            for (asked, table) in asked.iter().zip(&tables) {
                let answers = asked.json.get("Keys").elements().zip(&mut results);
                out.member(asked.given).list(answers, |out, (key, got)| match got {
                    Some(got) if gathered.has_room(out, &got) => {
                        call.billed_get(table, &got.bill, got.item.is_some());
                        gathered.add(out, asked, &got);
                    }
                    _ => gathered.unprocessed.push((asked, key)),
                });
            }
        });
        gathered.write_unprocessed(out);
        CapacityForm::of(call.request).write_all(out, &gathered.bills);
    }))
}

fn read_gets(tables: Json<'_>) -> Result<Vec<TableGets<'_>>> {
    check_tables(tables, "BatchGetItem", MAX_BATCH_GETS, |table| table.get("Keys").len())?;
    check_one_way(tables.members().map(|(_, json)| json), &[Clause::Projection])?;
    let mut values = Decoder::operands();
    let mut all = Vec::with_capacity(tables.len());
    for (given, json) in tables.members() {
        let keys = json.get("Keys").elements().map(|key| values.item(key));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let Clauses { projection, .. } = Clauses::read(json, &[Clause::Projection], &mut values)?;
        if HashSet::<&Item>::from_iter(&keys).len() < keys.len() {
            return Err(Cause::DuplicateKey.into());
        }
        all.push(TableGets { given, json, keys, projection });
    }
    Ok(all)
}

impl Gathered<'_> {
    fn has_room(&mut self, out: &Writer, got: &Got) -> bool {
        self.bytes += got.item.as_ref().map_or(0, |item| item.view().size());
        self.bytes <= MAX_REPLY_BYTES && out.len() < MAX_REPLY_JSON
    }

    fn add(&mut self, out: &mut Writer, asked: &TableGets, got: &Got) {
        self.bills.add(asked.given, &got.bill);
        if let Some(item) = &got.item {
            write_item(out, item.view(), asked.projection.as_ref());
        }
    }

    fn write_unprocessed(&self, out: &mut Writer) {
        out.member("UnprocessedKeys").object(|out| {
            for left in self.unprocessed.chunk_by(|a, b| a.0.given == b.0.given) {
                let TableGets { given, json, .. } = left[0].0;
                out.member(given).object(|out| {
                    out.member("Keys").list(left, |out, (_, key)| out.json(key));
                    let others = KEYS_AND_ATTRIBUTES.iter().filter(|(name, _)| *name != "Keys");
                    for (name, _) in others.filter(|(name, _)| json.get(name).is_present()) {
                        out.member(name).json(&json.get(name));
                    }
                });
            }
        });
    }
}

pub(super) async fn write(call: &Call<'_>) -> Result<Answer> {
    let request = call.request;
    let mut collections = Collections::of(request);
    let (mut writes, mut origins) = (Vec::new(), Vec::new());
    for (given, actions) in read_writes(request)? {
        let table = call.table(given).await?;
        for (json, action) in actions {
            let write = Write::new(&table, action);
            collections.add(given, &write);
            writes.push(write);
            origins.push((given, json, table.clone()));
        }
    }
    collections.measure(call).await?;
    let results = call.engine().write_batch(writes).await.map_err(|cause| match cause {
        Cause::ItemKey(fault) => Cause::Key(fault),
        cause => cause,
    })?;
    let (mut bills, mut unprocessed) = (Bills::default(), Vec::new());
    for ((given, json, table), result) in origins.into_iter().zip(some_processed(results)?) {
        match result {
            Some(written) => {
                call.billed_write(&table, &written);
                bills.add(given, &written.bill);
            }
            None => unprocessed.push((given, json)),
        }
    }
    Ok(Answer::object(|out| {
        out.member("UnprocessedItems").object(|out| {
            for table in unprocessed.chunk_by(|a, b| a.0 == b.0) {
                out.member(table[0].0).list(table, |out, (_, json)| out.json(json));
            }
        });
        CapacityForm::of(request).write_all(out, &bills);
        collections.write_all(out);
    }))
}

/// Each table as it was given, with its writes as they were sent and as actions.
type TableWrites<'a> = (&'a str, Vec<(Json<'a>, Action)>);

fn read_writes(request: Json<'_>) -> Result<Vec<TableWrites<'_>>> {
    let tables = request.get("RequestItems");
    if tables.len() == 0 {
        return Err(Error::validation("The requestItems parameter is required for BatchWriteItem"));
    }
    BATCH_WRITE_TABLES.check_limits(request)?;
    check_tables(tables, "BatchWriteItem", MAX_BATCH_WRITES, Json::len)?;
    let mut values = Decoder::for_batch_write();
    let mut action = |json: Json| match ["PutRequest", "DeleteRequest"]
        .map(|n| json.get(n).present())
    {
        [Some(put), None] => values.item(put.get("Item")).map(Action::Put),
        [None, Some(delete)] => values.item(delete.get("Key")).map(Action::Delete),
        _ => Err(Error::invalid("A WriteRequest must have either a PutRequest or a DeleteRequest")),
    };
    let table = |(given, list)| {
        let actions = Json::elements(list).map(|json| Ok((json, action(json)?)));
        Ok((given, actions.collect::<Result<_>>()?))
    };
    tables.members().map(table).collect()
}

/// Checks what concerns the tables together: how much they ask for, and that each comes once.
fn check_tables<'a>(
    tables: Json<'a>,
    operation: &str,
    limit: usize,
    count: impl Fn(Json<'a>) -> usize,
) -> Result<()> {
    if tables.members().map(|(_, json)| count(json)).sum::<usize>() > limit {
        return Err(Error::validation(format!(
            "Too many items requested for the {operation} call"
        )));
    }
    let names: HashSet<_> = tables.members().map(|(given, _)| table_name(given)).collect();
    if names.len() < tables.len() {
        return Err(Error::invalid("Each table's name or ARN can appear only once in a request"));
    }
    Ok(())
}

/// The results, with `None` for what was throttled. If everything was, the batch fails.
fn some_processed<T>(results: Vec<Result<T, Cause>>) -> Result<Vec<Option<T>>> {
    match results.first() {
        Some(Err(cause)) if results.iter().all(Result::is_err) => Err(cause.clone().into()),
        _ => Ok(results.into_iter().map(Result::ok).collect()),
    }
}
