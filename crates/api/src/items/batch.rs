//! BatchGetItem and BatchWriteItem.
//!
//! Anything wrong with one part refuses the whole batch. What is throttled, or does not fit the
//! reply, comes back unprocessed in the form in which it was sent, ready to be sent again.

use std::collections::HashSet;

use sparsedb_engine::{Action, Error as Cause, Get, Got, Write};
use sparsedb_lang::Projection;
use sparsedb_model::Item;

use super::clauses::{Clause, Clauses, check_one_way};
use super::returns::{Collections, write_item};
use super::shapes::{BATCH_WRITE_TABLES, KEYS_AND_ATTRIBUTES, MAX_BATCH_GETS, MAX_BATCH_WRITES};
use crate::answer::{Answer, Writer};
use crate::call::Call;
use crate::capacity::{Bills, CapacityForm};
use crate::error::{Error, Result};
use crate::request::{Decoder, Dialect, Json, table_name};

/// The most bytes of items in one reply.
const MAX_REPLY_BYTES: usize = 16_000_000;

/// What BatchGetItem asks of one table.
struct TableGets<'a> {
    given: &'a str,
    json: Json<'a>,
    keys: Vec<Item>,
    projection: Option<Projection>,
}

pub(super) async fn get(call: &Call<'_>) -> Result<Answer> {
    let asked = read_gets(call.request.get("RequestItems"))?;
    let mut tables = Vec::with_capacity(asked.len());
    for TableGets { given, .. } in &asked {
        tables.push(call.table(given).await?);
    }
    let gets = asked.iter().zip(&tables).flat_map(|(asked, table)| {
        let consistent = asked.json.get("ConsistentRead").is_true();
        asked.keys.iter().map(move |key| Get { table, key, consistent })
    });
    let gets: Vec<_> = gets.collect();
    let mut results = some_processed(call.engine().get_batch(&gets).await?)?;
    keep_what_fits(&mut results);

    let (mut results, mut bills, mut unprocessed) =
        (results.into_iter(), Bills::default(), Vec::new());
    Ok(Answer::object(|out| {
        out.member("Responses").object(|out| {
            for (asked, table) in asked.iter().zip(&tables) {
                let (mut items, mut left) = (Vec::new(), Vec::new());
                for (key, result) in asked.json.get("Keys").elements().zip(&mut results) {
                    let Some(Got { item, bill }) = result else {
                        left.push(key);
                        continue;
                    };
                    call.billed_get(table, &bill);
                    bills.add(asked.given, &bill);
                    items.extend(item);
                }
                out.member(asked.given).list(&items, |out, item| {
                    write_item(out, item.view(), asked.projection.as_ref())
                });
                unprocessed.extend((!left.is_empty()).then_some((asked, left)));
            }
        });
        out.member("UnprocessedKeys").object(|out| {
            unprocessed.iter().for_each(|(asked, keys)| asked.write_again(out, keys));
        });
        CapacityForm::of(call.request).write_all(out, &bills);
    }))
}

fn read_gets(tables: Json<'_>) -> Result<Vec<TableGets<'_>>> {
    check_tables(tables, "BatchGetItem", MAX_BATCH_GETS, |table| table.get("Keys").len())?;
    check_one_way(tables.members().map(|(_, json)| json), &[Clause::Projection])?;
    let mut values = Decoder::operands(Dialect::Newer);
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

fn keep_what_fits(results: &mut [Option<Got>]) {
    let mut bytes = 0;
    for result in results {
        bytes +=
            result.iter().flat_map(|got| &got.item).map(|item| item.view().size()).sum::<usize>();
        result.take_if(|_| bytes > MAX_REPLY_BYTES);
    }
}

impl TableGets<'_> {
    /// Writes this table's part of the request, with only these keys.
    fn write_again(&self, out: &mut Writer, keys: &[Json]) {
        out.member(self.given).object(|out| {
            for (name, _) in KEYS_AND_ATTRIBUTES {
                match self.json.get(name).present() {
                    Some(_) if *name == "Keys" => out.member(name).json(keys),
                    Some(json) => out.member(name).json(&json),
                    None => {}
                }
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
    collections.measure(call).await?;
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
    let mut values = Decoder::operands(Dialect::Older);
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
