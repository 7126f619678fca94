//! One table, measured at several sizes on its way up. It always has the same open orders.

use std::time::Duration;

use anyhow::Result;

use crate::load::{self, Micros};
use crate::server::{Program, Server, Storage};
use crate::{heading, orders};

const OPEN: u64 = 1000;

pub async fn run(program: &Program, sizes: &[u64], time: Duration) -> Result<()> {
    let mut server = Server::start(program, Storage::Disk).await?;
    orders::create(&server, &["IsOpen"]).await?;
    heading(&[
        "Items",
        "Load, items",
        "Index query",
        "GetItem",
        "PutItem",
        "Peak memory",
        "Disk for each item",
        "Restart",
    ]);
    let mut loaded = 0;
    for &items in sizes {
        let batches = orders::fill(&server, loaded..items, |id| id < OPEN).await?;
        let load_rate = batches.rate * orders::BATCH as f64;
        loaded = items;
        orders::settle(&server).await?;
        let disk = server.disk_bytes()? / items;
        let query = load::timed(&server, 1, time / 4, orders::query(100)).await?.p50;
        let gets = load::timed(&server, 64, time / 2, orders::get(items)).await?.rate;
        let puts = load::timed(&server, 64, time, orders::overwrite(OPEN..items)).await?.rate;
        let peak = server.peak_mib()?;
        // The kill follows the writes at once, so the restart has a journal to replay.
        server = server.restart(Storage::Disk).await?;
        let restart = Micros::from(server.start_time);
        println!(
            "| {items} | {load_rate:.0}/s | {query} | {gets:.0}/s | {puts:.0}/s | {peak:.0} MiB \
             | {disk} B | {restart} |"
        );
    }
    Ok(())
}
