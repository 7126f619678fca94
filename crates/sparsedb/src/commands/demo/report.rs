//! The demo's figures, as JSON or as tables.

use std::fmt;

use serde::Serialize;
use sparsedb_advisor::format::{bytes, count, dollars};

use super::measure::RUNS;
use crate::commands::terminal::figures;

#[derive(Serialize)]
pub struct Report {
    pub orders: u64,
    pub open: u32,
    pub scan: Search,
    pub index: Search,
    /// The Scan's figures over the index's.
    pub ratios: Ratios,
    pub sparse_index: Upkeep,
    pub full_index: Upkeep,
}

#[derive(Default, Serialize)]
pub struct Search {
    pub found: usize,
    pub items_read: usize,
    pub read_units: f64,
    pub dollars: f64,
    pub seconds: f64,
}

#[derive(Serialize)]
pub struct Ratios {
    pub items_read: f64,
    pub read_units: f64,
    pub dollars: f64,
    pub time: f64,
}

#[derive(Serialize)]
pub struct Upkeep {
    pub items: u64,
    pub bytes: u64,
    pub write_units: f64,
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scan, index, ratios, sparse_index: sparse, full_index: full, .. } = self;
        let (open, orders) = (count(self.open.into()), count(self.orders as f64));
        let milliseconds = |seconds: f64| format!("{:.2} ms", seconds * 1000.0);

        writeln!(out, "Finding the {open} open orders among {orders}:")?;
        let rows = [
            row(
                "Items read",
                count,
                scan.items_read as f64,
                index.items_read as f64,
                ratios.items_read,
            ),
            row("Read units", count, scan.read_units, index.read_units, ratios.read_units),
            row("Dollars", dollars, scan.dollars, index.dollars, ratios.dollars),
            row("Time", milliseconds, scan.seconds, index.seconds, ratios.time),
        ];
        writeln!(
            out,
            "{}",
            figures(["", "Filtered Scan", "Sparse index", "Ratio"]).add_rows(rows)
        )?;

        writeln!(out, "\nKeeping an index on IsOpen, against one on every order's Status:")?;
        let both = |name, show: fn(f64) -> String, full: f64, sparse: f64| {
            row(name, show, full, sparse, full / sparse)
        };
        let rows = [
            both("Items", count, full.items as f64, sparse.items as f64),
            both("Size", bytes, full.bytes as f64, sparse.bytes as f64),
            both("Write units to load", count, full.write_units, sparse.write_units),
        ];
        writeln!(out, "{}", figures(["", "Full index", "Sparse index", "Ratio"]).add_rows(rows))?;
        writeln!(
            out,
            "\nDollars are DynamoDB's on-demand list price in us-east-1, for eventually consistent \
             reads.\nTimes are the median of {RUNS} runs in this process, without HTTP."
        )
    }
}

fn row(
    name: &str,
    show: impl Fn(f64) -> String,
    before: f64,
    after: f64,
    ratio: f64,
) -> [String; 4] {
    [name.to_owned(), show(before), show(after), format!("{}x", count(ratio))]
}
