//! sparsedb beside Dynoxide, and beside what the machine allows.

use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::load::{self, Measured, Micros, Work, percentile};
use crate::server::{Program, Server, Storage};
use crate::{chart, heading, orders};

const ITEMS: u64 = 50_000;

/// A name, the connections used on disk, and the requests.
type Kind = (&'static str, usize, fn() -> Work);

/// The reads come first, so that both servers answer them from the same table.
const KINDS: [Kind; 6] = [
    ("GetItem", 64, || orders::get(ITEMS)),
    ("Query, 100 items", 16, || orders::query(100)),
    ("Scan, 1 MB filtered", 4, orders::scan),
    ("UpdateItem", 64, || orders::toggle(ITEMS, orders::one_in_100)),
    ("PutItem", 64, orders::put_new),
    ("BatchWriteItem, 25 items", 16, orders::batch_new),
];

async fn loaded(program: &Program, storage: Storage) -> Result<Server> {
    let server = Server::start(program, storage).await?;
    orders::create(&server, &["IsOpen"]).await?;
    orders::fill(&server, 0..ITEMS, orders::one_in_100).await?;
    Ok(server)
}

/// Measures each kind on one server and then the other, and prints a row for it.
async fn compare(
    both: &[Program; 2],
    storage: Storage,
    kinds: &[Kind],
    time: Duration,
) -> Result<Vec<(&'static str, [f64; 2])>> {
    let servers = [loaded(&both[0], storage).await?, loaded(&both[1], storage).await?];
    let figures = "p50, p99, CPU";
    heading(&["Work", "Connections", "sparsedb", figures, "Dynoxide", figures, "Ratio"]);
    let mut rates = Vec::new();
    for &(name, connections, work) in kinds {
        let measure = async |server| {
            orders::settle(&servers[0]).await?;
            load::timed(server, connections, time, work()).await
        };
        let (ours, theirs) = (measure(&servers[0]).await?, measure(&servers[1]).await?);
        let ratio = ours.rate / theirs.rate;
        println!("| {name} | {connections} | {} | {} | {ratio:.1} |", cells(&ours), cells(&theirs));
        rates.push((name, [ours.rate, theirs.rate]));
    }
    Ok(rates)
}

fn cells(Measured { rate, p50, p99, cpu }: &Measured) -> String {
    format!("{rate:.0}/s | {p50}, {p99}, {cpu}")
}

pub async fn on_disk(both: &[Program; 2], time: Duration, chart: Option<PathBuf>) -> Result<()> {
    let rates = compare(both, Storage::Disk, &KINDS, time).await?;
    if let Some(path) = chart {
        std::fs::write(path, chart::draw(both.each_ref().map(Program::name), &rates))?;
    }
    Ok(())
}

pub async fn in_memory(both: &[Program; 2], time: Duration) -> Result<()> {
    let mut kinds = KINDS.map(|(name, _, work)| (name, 1, work)).to_vec();
    kinds.push(("CreateTable, DeleteTable in turn", 1, create_and_delete));
    compare(both, Storage::Memory, &kinds, time).await.map(drop)
}

fn create_and_delete() -> Work {
    let create = orders::table("Scratch", &["IsOpen"]).to_string();
    let mut exists = false;
    orders::endless(move |request| {
        match exists {
            false => request.set("CreateTable", &create, "Scratch"),
            true => request.set("DeleteTable", r#"{"TableName":"Scratch"}"#, "Scratch"),
        }
        exists ^= true;
    })
}

pub async fn start(both: &[Program; 2]) -> Result<()> {
    heading(&["Server", "Storage", "First answer, median of 21", "Idle memory"]);
    for storage in [Storage::Memory, Storage::Disk] {
        for program in both {
            let mut times = Vec::new();
            for _ in 0..21 {
                times.push(Micros::from(Server::start(program, storage).await?.start_time).0);
            }
            let server = Server::start(program, storage).await?;
            orders::settle(&server).await?;
            let (median, idle) = (Micros(percentile(&mut times, 0.5)), server.resident_mib()?);
            println!("| {} | {storage:?} | {median} | {idle:.0} MiB |", program.name());
        }
    }
    Ok(())
}

pub async fn reference(nginx: &Program, time: Duration) -> Result<()> {
    let server = Server::start(nginx, Storage::Memory).await?;
    heading(&["Reference", "Rate", "p50, p99, CPU"]);
    for connections in [64, 1] {
        let fixed = orders::endless(|request| orders::keyed(request, "GetItem", 0, ""));
        let measured = load::timed(&server, connections, time, fixed).await?;
        println!("| nginx, fixed reply, {connections} at a time | {} |", cells(&measured));
    }

    let (file, mut times) = (tempfile::tempfile()?, Vec::new());
    for _ in 0..2000 {
        let started = Instant::now();
        file.write_all_at(&[1; 4096], 0)?;
        file.sync_data()?;
        times.push(Micros::from(started.elapsed()).0);
    }
    let rate = 1e6 * times.len() as f64 / times.iter().sum::<f64>();
    let [p50, p99] = [0.5, 0.99].map(|share| Micros(percentile(&mut times, share)));
    println!("| Writing and syncing 4 KiB | {rate:.0}/s | {p50}, {p99} |");
    Ok(())
}
