//! Writing items in batches, a few at a time, until each is stored or refused by name.

use std::mem::take;

use aws_sdk_dynamodb::types::{PutRequest, WriteRequest};
use sparsedb_model::{Item, item_size};
use tokio::task::JoinSet;

use super::ImportEvent;
use super::check::Place;
use crate::backoff::Backoff;
use crate::error::refuse;
use crate::wire::{WireItem, to_wire};
use crate::{Endpoint, Error, Result};

/// DynamoDB's limit.
const BATCH_ITEMS: usize = 25;
/// Far enough under the limit of 16 MB for a request that escapes and base64 cannot reach it.
const BATCH_BYTES: usize = 1 << 20;
const BATCHES_IN_FLIGHT: usize = 8;

type Batch = Vec<(Place, WireItem)>;

/// How many items a batch stored, and why it did not store each of the others.
type Outcome = (usize, Vec<String>);

pub(super) struct Writer<'a> {
    pub written: u64,
    pub refused: u64,
    endpoint: &'a Endpoint,
    table: &'a str,
    total: u64,
    tell: &'a mut dyn FnMut(ImportEvent),
    batch: Batch,
    batch_bytes: usize,
    in_flight: JoinSet<Result<Outcome>>,
}

impl<'a> Writer<'a> {
    pub fn new(
        endpoint: &'a Endpoint,
        table: &'a str,
        total: u64,
        tell: &'a mut dyn FnMut(ImportEvent),
    ) -> Self {
        let (batch, in_flight) = (Batch::new(), JoinSet::new());
        Self {
            written: 0,
            refused: 0,
            endpoint,
            table,
            total,
            tell,
            batch,
            batch_bytes: 0,
            in_flight,
        }
    }

    pub async fn add(&mut self, place: Place, item: &Item) -> Result<()> {
        self.batch.push((place, to_wire(item)));
        self.batch_bytes += item_size(item);
        if self.batch.len() == BATCH_ITEMS || self.batch_bytes >= BATCH_BYTES {
            self.send();
        }
        self.settle(BATCHES_IN_FLIGHT - 1).await
    }

    pub async fn finish(&mut self) -> Result<()> {
        self.send();
        self.settle(0).await
    }

    fn send(&mut self) {
        let (endpoint, table) = (self.endpoint.clone(), self.table.to_owned());
        let batch = take(&mut self.batch);
        self.batch_bytes = 0;
        self.in_flight.spawn(async move { endpoint.write(&table, batch).await });
    }

    /// Waits until no more than this many batches are under way.
    async fn settle(&mut self, remaining: usize) -> Result<()> {
        while self.in_flight.len() > remaining
            && let Some(outcome) = self.in_flight.join_next().await
        {
            let (written, refusals) =
                outcome.map_err(|panic| Error::Invalid(panic.to_string()))??;
            self.written += written as u64;
            self.refused += refusals.len() as u64;
            refusals.into_iter().for_each(|refusal| (self.tell)(ImportEvent::Refused(refusal)));
            (self.tell)(ImportEvent::Written(self.written, self.total));
        }
        Ok(())
    }
}

impl Endpoint {
    async fn write(&self, table: &str, batch: Batch) -> Result<Outcome> {
        match self.write_together(table, &batch).await {
            // The refusal of a batch does not say which of its items is at fault.
            Err(error) if error.is("ValidationException") => self.write_singly(table, batch).await,
            outcome => outcome.map(|()| (batch.len(), Vec::new())),
        }
    }

    async fn write_together(&self, table: &str, batch: &Batch) -> Result<()> {
        let put = |(_, item): &(Place, WireItem)| {
            let put = PutRequest::builder().set_item(Some(item.clone())).build()?;
            Ok(WriteRequest::builder().put_request(put).build())
        };
        let mut waiting = batch.iter().map(put).collect::<Result<Vec<_>>>()?;
        let mut backoff = Backoff::default();
        while !waiting.is_empty() {
            let request =
                || self.client.batch_write_item().request_items(table, waiting.clone()).send();
            let unprocessed = self.send(request).await?.unprocessed_items.unwrap_or_default();
            let unprocessed: Vec<_> = unprocessed.into_values().flatten().collect();
            if unprocessed.len() < waiting.len() {
                backoff = Backoff::default();
            }
            waiting = unprocessed;
            if !waiting.is_empty() && !backoff.wait().await {
                refuse!("the endpoint keeps leaving items unprocessed");
            }
        }
        Ok(())
    }

    async fn write_singly(&self, table: &str, batch: Batch) -> Result<Outcome> {
        let (mut written, mut refusals) = (0, Vec::new());
        for (place, item) in batch {
            let request = self.client.put_item().table_name(table).set_item(Some(item));
            match self.send(|| request.clone().send()).await {
                Ok(_) => written += 1,
                Err(error) if error.is("ValidationException") => {
                    refusals.push(format!("{place}: {error}"))
                }
                Err(error) => return Err(error),
            }
        }
        Ok((written, refusals))
    }
}
