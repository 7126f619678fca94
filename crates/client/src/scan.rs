//! Reading a whole table: in parallel segments, at a bounded rate, in bounded memory.
//!
//! A page's cost is known only once it is read. So the segments share a debt: each page pushes
//! back the time at which the next may be asked for, and pages are sized to keep the steps small.

use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_dynamodb::operation::scan::builders::ScanFluentBuilder;
use aws_sdk_dynamodb::types::ReturnConsumedCapacity;
use sparsedb_model::{Item, item_size, read_units};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::wire::all_from_wire;
use crate::{Endpoint, Result};

/// Decoded items take many times their stored size, so a page of small ones is cut short.
const PAGE_ITEMS: i32 = 500;

/// How hard a scan may work the table.
#[derive(Clone, Copy, Debug)]
pub struct ScanLimits {
    /// The parts of the table that are read at once.
    pub segments: NonZeroU16,
    /// The most read units a second, on average.
    pub max_read_units: Option<f64>,
}

pub(crate) struct Page {
    pub items: Vec<Item>,
    pub read_units: f64,
}

/// A scan under way. Dropping it stops the segments.
pub(crate) struct Scan {
    pages: mpsc::Receiver<Result<Page>>,
    _segments: JoinSet<()>,
}

impl Scan {
    /// The next page of any segment, or `None` when all are done.
    pub async fn next(&mut self) -> Result<Option<Page>> {
        self.pages.recv().await.transpose()
    }
}

impl Endpoint {
    /// Starts a strongly consistent scan.
    pub(crate) fn scan(&self, table: &str, limits: ScanLimits) -> Scan {
        let request = self.client.scan().table_name(table).consistent_read(true);
        let request = request.return_consumed_capacity(ReturnConsumedCapacity::Total);
        let pace = Arc::new(Pace { limits, ready: Mutex::new(Instant::now()) });
        let (sender, pages) = mpsc::channel(1);
        let mut segments = JoinSet::new();
        let total = i32::from(limits.segments.get());
        for segment in 0..total {
            let request = request.clone().segment(segment).total_segments(total);
            let (endpoint, pace, sender) = (self.clone(), pace.clone(), sender.clone());
            segments.spawn(async move {
                if let Err(error) = endpoint.scan_segment(request, &pace, &sender).await {
                    sender.send(Err(error)).await.ok();
                }
            });
        }
        Scan { pages, _segments: segments }
    }

    async fn scan_segment(
        &self,
        request: ScanFluentBuilder,
        pace: &Pace,
        pages: &mpsc::Sender<Result<Page>>,
    ) -> Result<()> {
        let mut request = request.limit(pace.page_items(None));
        loop {
            pace.wait().await;
            let answer = self.send(|| request.clone().send()).await?;
            let items = all_from_wire(answer.items)?;
            let billed = answer.consumed_capacity.and_then(|used| used.capacity_units);
            let estimate = || read_units(items.iter().map(item_size).sum(), true);
            let page = Page { read_units: billed.unwrap_or_else(estimate), items };
            pace.spend(page.read_units).await;
            request = request.limit(pace.page_items(Some(&page)));
            if pages.send(Ok(page)).await.is_err() || answer.last_evaluated_key.is_none() {
                return Ok(());
            }
            request = request.set_exclusive_start_key(answer.last_evaluated_key);
        }
    }
}

struct Pace {
    limits: ScanLimits,
    /// When all the units read so far will have been earned.
    ready: Mutex<Instant>,
}

impl Pace {
    async fn wait(&self) {
        loop {
            let ready = *self.ready.lock().await;
            if ready <= Instant::now() {
                return;
            }
            sleep_until(ready).await;
        }
    }

    async fn spend(&self, units: f64) {
        if let Some(rate) = self.limits.max_read_units {
            let mut ready = self.ready.lock().await;
            *ready = Instant::now().max(*ready) + Duration::from_secs_f64(units / rate);
        }
    }

    /// As many items as cost one segment's share of a second, going by the size of the last ones.
    fn page_items(&self, last: Option<&Page>) -> i32 {
        let Some(rate) = self.limits.max_read_units else { return PAGE_ITEMS };
        let Some(last) = last else { return 1 };
        let units = (rate / f64::from(self.limits.segments.get())).max(1.0);
        let bytes = last.items.iter().map(item_size).sum::<usize>().max(1);
        ((units * 4096.0 * last.items.len() as f64 / bytes as f64) as i32).clamp(1, PAGE_ITEMS)
    }
}
