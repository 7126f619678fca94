//! sparsedb beside PostgreSQL, where a partial index does the job of a sparse one.
//!
//! PostgreSQL gets the schema that its own users would write: a typed column for each attribute,
//! and an index that holds only the sort key of open orders.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::load::{self, Micros, Work, percentile};
use crate::orders::{self, BATCH, NOTE};
use crate::postgres::Postgres;
use crate::server::{Program, Server, Storage};
use crate::{NAMES, heading, others};

/// The size of the table that fits the cache.
pub const SMALL: u64 = 50_000;

/// What is compared, and for how long.
pub struct Contest<'a> {
    /// The binary to measure, and perhaps an earlier one.
    pub programs: &'a [Program],
    pub postgres: &'a Path,
    /// Where large tables are kept from one run to the next.
    pub saved: Option<&'a Path>,
    pub time: Duration,
}

/// Each round's rates: one for each program, and then PostgreSQL's.
type Rounds = Vec<Vec<f64>>;

const SCHEMA: &str = "
    CREATE TABLE orders (order_id text PRIMARY KEY, customer text, placed_at bigint,
        total numeric, note text, is_open text);
    CREATE INDEX open ON orders (placed_at) WHERE is_open = 'YES';";

/// Without the settings, PostgreSQL would read its partial index.
const WHOLE_SCAN: &str = "SET enable_indexscan = off; SET enable_bitmapscan = off;
    SELECT * FROM orders WHERE is_open = 'YES';";

/// PutItem replaces any item with its key.
const REPLACE: &str = "ON CONFLICT (order_id) DO UPDATE SET customer = excluded.customer, \
    placed_at = excluded.placed_at, total = excluded.total, note = excluded.note, \
    is_open = excluded.is_open";

/// One kind of request, for both databases.
struct Kind {
    name: &'static str,
    connections: usize,
    /// Is given the size of the table.
    work: fn(u64) -> Work,
    script: String,
}

/// The key of the order whose number is this SQL expression.
fn key(id: &str) -> String {
    format!("'order-' || lpad({id}::text, 15, '0')")
}

/// The columns of the order that [`orders::item`] makes.
fn row(id: &str, is_open: &str) -> String {
    let customer = format!("'customer-' || lpad(({id} % 100000)::text, 5, '0')");
    format!("{}, {customer}, {id}, {id} % 1000 + 0.99, '{NOTE}', {is_open}", key(id))
}

/// A pgbench script that puts this many open orders under new random keys, in one statement.
fn insert(count: u64) -> String {
    let ids = (0..count).map(|n| format!("\\set id{n} random(1000000000, 999999999999999)\n"));
    let rows = (0..count).map(|n| format!("({})", row(&format!(":id{n}::bigint"), "'YES'")));
    let rows = rows.collect::<Vec<_>>().join(", ");
    format!("{}INSERT INTO orders VALUES {rows} {REPLACE};", ids.collect::<String>())
}

/// The reads come first, so that both databases answer them from the same table.
fn kinds(items: u64, page_items: u64) -> [Kind; 6] {
    let (any, the_key) = (format!("\\set id random(0, {})\n", items - 1), key(":id::bigint"));
    let kind = |name, connections, work, script| Kind { name, connections, work, script };
    let get = format!("{any}SELECT * FROM orders WHERE order_id = {the_key};");
    let query = "SELECT * FROM orders WHERE is_open = 'YES' ORDER BY placed_at LIMIT 100;";
    let scan = format!(
        "SELECT * FROM (SELECT * FROM orders LIMIT {page_items}) page WHERE is_open = 'YES';"
    );
    let toggle = format!(
        "{any}UPDATE orders SET is_open = CASE WHEN is_open IS NULL THEN 'YES' END \
         WHERE order_id = {the_key};"
    );
    [
        kind("GetItem", 64, orders::get, get),
        kind("Index Query of 100", 16, |_| orders::query(100), query.to_owned()),
        kind("Filtered Scan of 1 MB", 4, |_| orders::scan(), scan),
        kind("UpdateItem", 64, |items| orders::toggle(items, orders::one_in_100), toggle),
        kind("PutItem", 64, |_| orders::put_new(), insert(1)),
        kind("BatchWriteItem of 25", 16, |_| orders::batch_new(), insert(BATCH)),
    ]
}

fn loaded_postgres(programs: &Path, items: u64, settings: &[&str]) -> Result<Postgres> {
    let postgres = Postgres::start(programs, settings)?;
    let row = row("id", "CASE WHEN id % 100 = 0 THEN 'YES' END");
    postgres.sql(&format!(
        "{SCHEMA} INSERT INTO orders SELECT {row} FROM generate_series(0::bigint, {items} - 1) id;
         VACUUM ANALYZE; CHECKPOINT;"
    ))?;
    Ok(postgres)
}

impl Contest<'_> {
    /// Six kinds of request on a table that fits the cache. Each round starts every database afresh.
    pub async fn small(&self, rounds: usize) -> Result<()> {
        let mut samples: [Rounds; 6] = Default::default();
        for _ in 0..rounds {
            let mut servers = Vec::new();
            for program in self.programs {
                servers.push(orders::loaded(program, Storage::Disk, SMALL).await?);
            }
            let postgres = loaded_postgres(self.postgres, SMALL, &[])?;
            self.round(&servers, &postgres, SMALL, &mut samples).await?;
        }
        self.print(&samples);
        Ok(())
    }

    /// The program at this place, with a large table. It says what loading the table cost.
    pub async fn loaded(&self, at: usize, storage: Storage, items: u64) -> Result<Server> {
        let (program, name, began) = (&self.programs[at], NAMES[at], Instant::now());
        let saved = self.saved.map(|folder| folder.join(format!("{name}-{items}")));
        if let Some(saved) = saved.as_ref().filter(|saved| saved.exists()) {
            let server = Server::start_from(saved, program, storage).await?;
            return orders::settle(&server).await.map(|()| server);
        }
        let server = orders::loaded(program, storage, items).await?;
        let (time, memory) = (Micros::from(began.elapsed()), server.peak_mib()?);
        let (cpu, written) = (server.cpu_time()?.as_secs(), server.written_bytes()? as f64 / 1e9);
        println!(
            "{name} loads in {time}, with {cpu} s of CPU, {memory:.0} MiB and {written:.1} GB written."
        );
        saved.map_or(Ok(()), |saved| server.save(&saved)).map(|()| server)
    }

    /// [`Self::small`] on a table many times the size of the cache, with its size and a whole scan.
    pub async fn large(&self, items: u64, cache_mib: u64) -> Result<()> {
        let (storage, mut servers) = (Storage::Cache(format!("{cache_mib}MiB").leak()), Vec::new());
        for at in 0..self.programs.len() {
            servers.push(self.loaded(at, storage, items).await?);
        }
        heading(&["", "Data, for each order", "Folder", "Whole Scan"]);
        for (server, name) in servers.iter().zip(NAMES) {
            let [data, folder] = [server.data_bytes()?, server.disk_bytes()?].map(|it| it / items);
            let began = Instant::now();
            orders::scan_in_parallel(server, 4).await?;
            println!("| {name} | {data} B | {folder} B | {} |", Micros::from(began.elapsed()));
        }
        let postgres =
            loaded_postgres(self.postgres, items, &[&format!("shared_buffers = {cache_mib}MB")])?;
        let data = postgres.sql("SELECT pg_total_relation_size('orders')")?.parse::<u64>()? / items;
        let scan = postgres.pgbench(WHOLE_SCAN, 1, self.time)?.mean;
        println!("| PostgreSQL | {data} B | | {scan} |");

        let mut samples: [Rounds; 6] = Default::default();
        self.round(&servers, &postgres, items, &mut samples).await?;
        self.print(&samples);
        drop(postgres);
        let mut servers = others::run(servers, items, self.time / 2).await?;
        if let Some(earlier) = servers.drain(1..).next() {
            let count = describe_count(&earlier).await?;
            let upgraded = earlier.restart_as(self.programs[0].clone(), storage).await?;
            ensure!(describe_count(&upgraded).await? == count, "the count has changed");
            let time = Micros::from(upgraded.start_time);
            println!("\nThe first start on the baseline's folder of {count} orders takes {time}.");
        }
        Ok(())
    }

    async fn round(
        &self,
        servers: &[Server],
        postgres: &Postgres,
        items: u64,
        samples: &mut [Rounds],
    ) -> Result<()> {
        let page = servers[0].connect().await?.json("Scan", &orders::scan_request()).await?;
        let page_items = page["ScannedCount"].as_u64().unwrap_or_default();
        // Each has stood idle while the others loaded. PostgreSQL's first of two runs warms it too.
        for server in servers {
            load::timed(server, 64, self.time, orders::get(items)).await?;
        }
        for (kind, rounds) in kinds(items, page_items).iter().zip(samples) {
            let mut rates = Vec::new();
            for server in servers {
                let work = (kind.work)(items);
                rates.push(load::timed(server, kind.connections, self.time, work).await?.rate);
                orders::settle(server).await?;
            }
            rates.push(postgres.best(&kind.script, self.time)?.rate);
            rounds.push(rates);
        }
        Ok(())
    }

    fn print(&self, samples: &[Rounds]) {
        let (names, theirs) = (&NAMES[..self.programs.len()], self.programs.len());
        heading(&[&["Work"], names, &["PostgreSQL", "Ratio", "In all rounds"]].concat());
        for (Kind { name, .. }, rounds) in kinds(1, 0).iter().zip(samples) {
            let median =
                |at: usize| percentile(&mut Vec::from_iter(rounds.iter().map(|it| it[at])), 0.5);
            let rates: String = (0..=theirs).map(|at| format!("{:.0}/s | ", median(at))).collect();
            let mut ratios: Vec<_> = rounds.iter().map(|rates| rates[0] / rates[theirs]).collect();
            let [least, ratio, most] = [1e-9, 0.5, 1.0].map(|share| percentile(&mut ratios, share));
            println!("| {name} | {rates}{ratio:.2} | {least:.2}–{most:.2} |");
        }
    }
}

async fn describe_count(server: &Server) -> Result<u64> {
    let request = serde_json::json!({"TableName": "Orders"});
    let table = server.connect().await?.json("DescribeTable", &request).await?;
    table["Table"]["ItemCount"].as_u64().context("DescribeTable gave no count")
}
