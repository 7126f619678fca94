//! Writing one batch of an import, until each of its items is stored, skipped or refused by name.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use sparsedb_files::RecordPlace;
use sparsedb_model::{Bill, Item, item_size, read_units};

use crate::audit::{PacedTable, UndoFile, UndoPut};
use crate::backoff::Backoff;
use crate::error::refuse;
use crate::wire::{Consumed, to_wire};
use crate::{Error, Result};

pub(super) type Batch = Vec<(RecordPlace, Item)>;

/// What is done for the items that a table has already.
pub(super) enum Protection {
    /// Nothing: it has none, or the user wants no undo file.
    None,
    /// Each is written to this file before it is replaced.
    Undo(UndoFile),
    /// Each is left as it is.
    Skip,
}

/// What became of one batch's items.
#[derive(Default)]
pub(super) struct BatchOutcome {
    pub written: u64,
    /// Those of them that are known to have replaced a different item.
    pub replaced: u64,
    /// Those that were not written, since the table has their key.
    pub existing: u64,
    /// Why the endpoint would not take each of the others.
    pub refusals: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct BatchWrite<'a> {
    request_items: HashMap<&'a str, &'a [WriteRequest<'a>]>,
    return_consumed_capacity: &'a str,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct WriteRequest<'a> {
    put_request: Put<'a>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Put<'a> {
    item: Cow<'a, Item>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct BatchWriteReply {
    unprocessed_items: Option<HashMap<String, Vec<WriteRequest<'static>>>>,
    consumed_capacity: Option<Vec<Consumed>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct BatchGet<'a> {
    request_items: HashMap<&'a str, Keys>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Keys {
    keys: Vec<Item>,
    consistent_read: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct BatchGetReply {
    responses: Option<HashMap<String, Vec<Item>>>,
    unprocessed_keys: Option<HashMap<String, Keys>>,
}

pub(super) struct BatchWriter {
    pub target: PacedTable,
    pub protection: Protection,
}

impl BatchWriter {
    /// Writes a batch whose expected `bill` has been taken from the pace.
    pub async fn write(&self, mut batch: Batch, bill: &Bill) -> Result<BatchOutcome> {
        let mut outcome = BatchOutcome::default();
        match &self.protection {
            Protection::None => {}
            Protection::Undo(file) => outcome.replaced = self.save_old_items(&batch, file).await?,
            Protection::Skip => {
                let stored = self.stored_items(&batch).await?;
                batch.retain(|(_, item)| !stored.contains_key(&self.key_of(item)));
                outcome.existing = stored.len() as u64;
                // The application may add an item meanwhile, and only a single put takes a condition.
                return self.singly(batch, outcome).await;
            }
        }
        match self.together(&batch, bill).await {
            // The refusal of a batch does not say which of its items is at fault.
            Err(error) if is_about_an_item(&error) => self.singly(batch, outcome).await,
            sent => sent.map(|()| BatchOutcome { written: batch.len() as u64, ..outcome }),
        }
    }

    fn key_of(&self, item: &Item) -> Item {
        let names = self.target.table.key.attributes().map(|key| &key.name);
        names.filter_map(|name| Some((name.clone(), item.get(name)?.clone()))).collect()
    }

    /// Notes the way back from each item that changes anything, and counts those that replace one.
    async fn save_old_items(&self, batch: &Batch, file: &UndoFile) -> Result<u64> {
        let mut stored = self.stored_items(batch).await?;
        let (mut puts, mut replaced) = (Vec::new(), 0);
        for (_, item) in batch {
            let key = self.key_of(item);
            let old = stored.remove(&key);
            if old.as_ref() != Some(item) {
                replaced += u64::from(old.is_some());
                puts.push(UndoPut::new(key, item, old));
            }
        }
        file.note_puts(&self.target.table, puts).map(|()| replaced)
    }

    /// The items that the table has under the batch's keys, by key.
    async fn stored_items(&self, batch: &Batch) -> Result<HashMap<Item, Item>> {
        let PacedTable { endpoint, table, reads, .. } = &self.target;
        let mut waiting: Vec<_> = batch.iter().map(|(_, item)| self.key_of(item)).collect();
        let (mut stored, mut backoff) = (HashMap::new(), Backoff::default());
        reads.take(&Bill::for_table(batch.len() as f64)).await;
        while !waiting.is_empty() {
            let keys = Keys { keys: waiting, consistent_read: Some(true) };
            let request = BatchGet { request_items: HashMap::from([(&*table.name, keys)]) };
            let answer: BatchGetReply = endpoint.exchange(reads, "BatchGetItem", &request).await?;
            for item in answer.responses.unwrap_or_default().into_values().flatten() {
                let billed = Bill::for_table(read_units(item_size(&item), true));
                reads.settle(&Bill::for_table(1.0), &billed);
                stored.insert(self.key_of(&item), item);
            }
            let unprocessed = answer.unprocessed_keys.unwrap_or_default();
            waiting = unprocessed.into_values().flat_map(|left| left.keys).collect();
            if !waiting.is_empty() && !backoff.wait().await {
                refuse!("the endpoint keeps leaving keys unprocessed");
            }
        }
        Ok(stored)
    }

    async fn together(&self, batch: &Batch, bill: &Bill) -> Result<()> {
        let PacedTable { endpoint, table, writes, .. } = &self.target;
        let puts = batch.iter().map(|(_, item)| Put { item: Cow::Borrowed(item) });
        let mut waiting: Vec<_> = puts.map(|put_request| WriteRequest { put_request }).collect();
        let mut backoff = Backoff::default();
        while !waiting.is_empty() {
            let request_items = HashMap::from([(&*table.name, &waiting[..])]);
            let request = BatchWrite { request_items, return_consumed_capacity: "INDEXES" };
            let answer: BatchWriteReply =
                endpoint.exchange(writes, "BatchWriteItem", &request).await?;
            // Replacing an item can cost more than was expected: the old one may be larger.
            for consumed in answer.consumed_capacity.into_iter().flatten() {
                writes.settle_write(bill, &consumed.into());
            }
            let unprocessed = answer.unprocessed_items.unwrap_or_default();
            let unprocessed: Vec<_> = unprocessed.into_values().flatten().collect();
            if unprocessed.len() < waiting.len() {
                backoff = Backoff::default();
            }
            waiting = unprocessed;
            if !waiting.is_empty() {
                writes.slow_down();
                if !backoff.wait().await {
                    refuse!("the endpoint keeps leaving items unprocessed");
                }
            }
        }
        Ok(())
    }

    async fn singly(&self, batch: Batch, mut outcome: BatchOutcome) -> Result<BatchOutcome> {
        let PacedTable { endpoint, table, writes, .. } = &self.target;
        let only_new = matches!(self.protection, Protection::Skip);
        for (place, item) in batch {
            let mut request = endpoint.client.put_item().table_name(&table.name);
            request = request.set_item(Some(to_wire(&item)));
            if only_new {
                request = request.condition_expression("attribute_not_exists(#key)");
                request = request.expression_attribute_names("#key", &table.key.partition[0].name);
            }
            match endpoint.send_paced(writes, || request.clone().send()).await {
                Ok(_) => outcome.written += 1,
                Err(error) if !is_about_an_item(&error) => return Err(error),
                // A unique index refuses with the same error as our condition.
                Err(_) if only_new && self.target.read(&self.key_of(&item)).await?.is_some() => {
                    outcome.existing += 1;
                }
                Err(error) => outcome.refusals.push(format!("{place}: {error}")),
            }
        }
        Ok(outcome)
    }
}

/// A put with no condition fails one only when a unique index refuses it.
fn is_about_an_item(error: &Error) -> bool {
    error.is("ValidationException") || error.is("ConditionalCheckFailedException")
}
