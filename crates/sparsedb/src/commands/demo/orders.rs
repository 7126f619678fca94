//! The sample `Orders` table: made-up orders of about 200 bytes, a few open and a few cancelled.

use std::sync::Arc;

use sparsedb_engine::{Action, Engine, IndexDefinition, Table, TableDefinition, Write};
use sparsedb_model::{
    Bill, Item, KeyAttribute, KeySchema, KeyType, StoredItem, Value, partition_hash,
};

use crate::commands::terminal::progress;

/// The sparse index: only open orders have `IsOpen`.
pub const SPARSE_INDEX: &str = "OpenOrders";
/// The full index that would answer the same question: every order has a `Status`.
pub const FULL_INDEX: &str = "ByStatus";

const BATCH: usize = 2000;

/// The table, and what filling it cost.
pub struct Loaded {
    pub table: Arc<Table>,
    pub bill: Bill,
}

pub async fn load(engine: &Engine, orders: u32, open: u32) -> anyhow::Result<Loaded> {
    let indexes = [(SPARSE_INDEX, "IsOpen"), (FULL_INDEX, "Status")];
    let indexes =
        indexes.map(|(name, attribute)| IndexDefinition::global(name, keyed_by(attribute)));
    let definition = TableDefinition::new("Orders", keyed_by("OrderId"));
    let table =
        engine.create_table(TableDefinition { indexes: indexes.into(), ..definition }).await?;

    let bar = progress("Loading orders", orders.into());
    let mut bill = Bill::default();
    for batch in in_key_order(&table, orders).chunks(BATCH) {
        // The newest orders are the open ones.
        let put = |&(_, number): &(u32, u32)| Action::Put(order(number, number >= orders - open));
        let writes = batch.iter().map(|order| Write::new(&table, put(order))).collect();
        for written in engine.write_batch(writes).await? {
            bill.add(&written?.bill);
        }
        bar.inc(batch.len() as u64);
    }
    bar.finish_and_clear();
    Ok(Loaded { table, bill })
}

fn keyed_by(attribute: &str) -> KeySchema {
    KeySchema { partition: vec![KeyAttribute::new(attribute, KeyType::S)], sort: Vec::new() }
}

/// Each order's hash and number. Runs that are written in key order need the least compaction.
fn in_key_order(table: &Table, orders: u32) -> Vec<(u32, u32)> {
    let hash = |number| {
        let key = StoredItem::new(&Item::from([("OrderId".into(), order_id(number))]));
        partition_hash(&table.key().encode_partition(key.view()))
    };
    let mut all: Vec<_> = (0..orders).map(|number| (hash(number), number)).collect();
    all.sort_unstable();
    all
}

fn order_id(number: u32) -> Value {
    format!("order-{number:09}").into()
}

fn order(number: u32, open: bool) -> Item {
    let customer = number.wrapping_mul(2_654_435_761) % 50_000;
    let status = match (open, number % 100) {
        (true, _) => "OPEN",
        (false, 50) => "CANCELLED",
        (false, _) => "COMPLETED",
    };
    let attributes = [
        ("OrderId", order_id(number)),
        ("CustomerId", format!("customer-{customer:05}").into()),
        ("Status", status.into()),
        ("PlacedAt", (1_700_000_000 + i64::from(number)).into()),
        ("TotalCents", i64::from(500 + number % 19_500).into()),
        ("Product", format!("Insulated steel bottle, model {:03}", number % 1000).into()),
        (
            "ShipTo",
            format!("{:03} Harbour Road, Unit {:02}, Sampleton", customer % 1000, customer % 40)
                .into(),
        ),
    ];
    let flag = open.then(|| ("IsOpen", "YES".into()));
    attributes.into_iter().chain(flag).map(|(name, value)| (name.to_owned(), value)).collect()
}
