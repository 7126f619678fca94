//! Reading a table: in parallel segments, at a pace, in bounded memory.
//!
//! A page's cost is known only once it is read. So each page is paid for by the size of the items
//! seen so far and settled afterwards, and is cut short to cost no more than one step of the pace.

use std::num::NonZeroU16;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use sparsedb_model::{Bill, StoredItem, read_units};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::pace::Pace;
use crate::wire::Consumed;
use crate::{Endpoint, Result, Table};

/// Small items take many times their billed size in memory, so a page of them is cut short.
const PAGE_ITEMS: f64 = 2000.0;
/// A page is shorter still if it keeps to a pace, since its items may be larger than was guessed. So is
/// one of an eventually consistent scan, which is a sample and may need few items.
const FEW_ITEMS: f64 = 500.0;
/// Where DynamoDB ends a page.
const PAGE_BYTES: f64 = 1_048_576.0;
/// A page costs a unit however little it holds, so a slow pace is not divided further than this.
const UNITS_FOR_A_WORKER: f64 = 8.0;

/// What to scan, and how.
#[derive(Clone)]
pub(crate) struct ScanOptions {
    /// How many segments the table is divided into.
    pub total_segments: u32,
    /// Those to read, in the order in which they are begun.
    pub segments: Vec<u32>,
    /// How many are read at once, if the pace has room for that many.
    pub workers: NonZeroU16,
    pub consistent: bool,
    pub pace: Pace,
}

impl ScanOptions {
    /// A strongly consistent scan of the whole table, with a segment for each worker.
    pub fn whole(workers: NonZeroU16, pace: Pace) -> Self {
        let total_segments = useful_workers(workers, &pace);
        let segments = (0..total_segments).collect();
        Self { total_segments, segments, workers, consistent: true, pace }
    }
}

fn useful_workers(wanted: NonZeroU16, pace: &Pace) -> u32 {
    ((pace.step() / UNITS_FOR_A_WORKER) as u32).clamp(1, wanted.get().into())
}

pub(crate) struct ScanPage {
    pub items: Vec<StoredItem>,
    pub read_units: f64,
    /// The segment that it finishes, if it finishes one.
    pub last_of_segment: Option<u32>,
}

/// A scan under way. Dropping it stops the workers.
pub(crate) struct Scan {
    pages: mpsc::Receiver<Result<ScanPage>>,
    _workers: JoinSet<()>,
}

impl Scan {
    /// The next page of any segment, or `None` when all are done.
    pub async fn next(&mut self) -> Result<Option<ScanPage>> {
        self.pages.recv().await.transpose()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ScanReply {
    items: Option<Vec<StoredItem>>,
    last_evaluated_key: Option<serde_json::Value>,
    consumed_capacity: Option<Consumed>,
}

/// What a scan's workers share.
struct Scanner {
    endpoint: Endpoint,
    request: serde_json::Value,
    pace: Pace,
    consistent: bool,
    workers: u32,
    waiting: Mutex<std::vec::IntoIter<u32>>,
    /// The items and bytes that the size of the next items is guessed from.
    seen: Mutex<(f64, f64)>,
}

impl Endpoint {
    /// Starts a scan.
    pub(crate) fn scan(&self, table: &Table, options: ScanOptions) -> Scan {
        let ScanOptions { total_segments, segments, workers, consistent, pace } = options;
        let request = json!({
            "TableName": table.name,
            "ConsistentRead": consistent,
            "ReturnConsumedCapacity": "TOTAL",
            "TotalSegments": total_segments,
        });
        let seen = if table.bytes > 0 { (table.item_count, table.bytes) } else { (0, 0) };
        let scanner = Arc::new(Scanner {
            endpoint: self.clone(),
            request,
            workers: useful_workers(workers, &pace),
            pace,
            consistent,
            waiting: Mutex::new(segments.into_iter()),
            seen: Mutex::new((seen.0 as f64, seen.1 as f64)),
        });
        let (sender, pages) = mpsc::channel(1);
        let mut workers = JoinSet::new();
        for _ in 0..scanner.workers {
            let (scanner, sender) = (scanner.clone(), sender.clone());
            workers.spawn(async move {
                if let Err(error) = scanner.work(&sender).await {
                    sender.send(Err(error)).await.ok();
                }
            });
        }
        Scan { pages, _workers: workers }
    }
}

impl Scanner {
    async fn work(&self, pages: &mpsc::Sender<Result<ScanPage>>) -> Result<()> {
        let next_segment = || self.waiting.lock().next();
        while let Some(segment) = next_segment() {
            let mut request = self.request.clone();
            request["Segment"] = segment.into();
            let mut last_item_bytes = 0.0;
            loop {
                let (limit, expected) = self.next_page(last_item_bytes);
                request["Limit"] = limit.into();
                self.pace.take(&expected).await;
                let answer: ScanReply =
                    self.endpoint.exchange(&self.pace, "Scan", &request).await?;
                let items = answer.items.unwrap_or_default();
                let bytes = items.iter().map(|item| item.view().size()).sum();
                let billed = answer.consumed_capacity.and_then(|used| used.capacity_units);
                let by_size = read_units(bytes, self.consistent);
                let read_units = billed.unwrap_or(by_size);
                self.pace.settle(&expected, &Bill::for_table(read_units.max(by_size)));
                last_item_bytes = self.learn(items.len(), bytes);
                let last_of_segment = answer.last_evaluated_key.is_none().then_some(segment);
                if pages.send(Ok(ScanPage { items, read_units, last_of_segment })).await.is_err() {
                    return Ok(());
                }
                let Some(last) = answer.last_evaluated_key else { break };
                request["ExclusiveStartKey"] = last;
            }
        }
        Ok(())
    }

    /// Counts a page in, and gives the mean size of its items.
    fn learn(&self, items: usize, bytes: usize) -> f64 {
        let mut seen = self.seen.lock();
        *seen = (seen.0 + items as f64, seen.1 + bytes as f64);
        bytes as f64 / items.max(1) as f64
    }

    /// The next page's `Limit`, and what it is expected to cost. Large items often lie together,
    /// so those of the segment's last page count if they were larger than the table's mean.
    fn next_page(&self, last_item_bytes: f64) -> (i32, Bill) {
        let (items, bytes) = *self.seen.lock();
        let item_bytes = (bytes / items.max(1.0)).max(last_item_bytes).max(1.0);
        let mut limit = if self.consistent { PAGE_ITEMS } else { FEW_ITEMS };
        if self.pace.rate().is_some() {
            let bytes_in_a_unit = if self.consistent { 4096.0 } else { 8192.0 };
            let units = (self.pace.step() / f64::from(self.workers)).max(1.0);
            // A few items say little of the rest, so the first pages grow step by step.
            limit = (units * bytes_in_a_unit / item_bytes).min(items * 8.0).clamp(1.0, FEW_ITEMS);
        }
        let bytes = (limit.floor() * item_bytes).min(PAGE_BYTES);
        (limit as i32, Bill::for_table(read_units(bytes as usize, self.consistent)))
    }
}
