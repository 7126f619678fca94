//! Finding the open orders both ways, and what each index cost to keep.

use std::time::Instant;

use anyhow::{Context, ensure};
use sparsedb_advisor::Prices;
use sparsedb_engine::{Engine, Read, Span};
use sparsedb_lang::{Comparator, Condition, Operand, Path};
use sparsedb_model::{ItemRef, Segment};

use super::orders::{FULL_INDEX, Loaded, SPARSE_INDEX};
use super::report::{Ratios, Report, Search, Upkeep};
use crate::commands::terminal::progress;

/// Each search runs this often, and the median time is reported.
pub const RUNS: usize = 3;

impl Report {
    pub async fn measure(engine: &Engine, loaded: &Loaded, open: u32) -> anyhow::Result<Self> {
        let table = &loaded.table;
        let status = Operand::Path(Path::new("Status"));
        let is_open = Condition::Compare(status, Comparator::Eq, Operand::value("OPEN"));
        let whole = |index| Read::new(table, index, Span::Scan(Segment::WHOLE));

        let orders = engine.table_size(table).await?.items;
        let bar = progress("Searching", RUNS as u64 * (orders + u64::from(open)));
        let median = async |read: Read<'_>| {
            let mut runs = Vec::new();
            for _ in 0..RUNS {
                let run = search(engine, read.clone()).await?;
                bar.inc(run.items_read as u64);
                runs.push(run);
            }
            runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            anyhow::Ok(runs.swap_remove(RUNS / 2))
        };
        let scan = median(Read { filter: Some(&is_open), ..whole(None) }).await?;
        let index = median(whole(table.index(SPARSE_INDEX))).await?;
        bar.finish_and_clear();
        ensure!(scan.found == index.found, "the Scan and the index found different orders");

        Ok(Self {
            orders,
            open,
            ratios: Ratios {
                items_read: scan.items_read as f64 / index.items_read as f64,
                read_units: scan.read_units / index.read_units,
                dollars: scan.dollars / index.dollars,
                time: scan.seconds / index.seconds,
            },
            scan,
            index,
            sparse_index: upkeep(engine, loaded, SPARSE_INDEX).await?,
            full_index: upkeep(engine, loaded, FULL_INDEX).await?,
        })
    }
}

/// Reads every page, and writes each item found as JSON, as a reply would.
async fn search(engine: &Engine, mut read: Read<'_>) -> anyhow::Result<Search> {
    let (mut search, mut reply, start) = (Search::default(), Vec::new(), Instant::now());
    loop {
        reply.clear();
        let page = engine.read(&read, &mut |item: ItemRef<'_>| item.write_json(&mut reply)).await?;
        search.found += page.returned;
        search.items_read += page.scanned;
        search.read_units += page.bill.total();
        read.start_after = page.last_key;
        if read.start_after.is_none() {
            search.seconds = start.elapsed().as_secs_f64();
            search.dollars = Prices::default().reads(search.read_units);
            return Ok(search);
        }
    }
}

async fn upkeep(engine: &Engine, loaded: &Loaded, name: &str) -> anyhow::Result<Upkeep> {
    let size = engine.index_size(loaded.table.index(name).context("the index is gone")?).await?;
    let lines = loaded.bill.indexes.iter().filter(|line| &*line.name == name);
    Ok(Upkeep {
        items: size.items,
        bytes: size.bytes,
        write_units: lines.map(|line| line.units).sum(),
    })
}
