//! Every operation and statement at its largest, from 200 clients that read slowly or not at all.
//!
//! The server runs in this process, on a data folder, under a cap on memory. A release build has
//! the default budget and the real limits, and must stay under 1 GiB:
//!
//! ```text
//! cargo test --release -p sparsedb-server --test crowds -- --nocapture
//! ```
//!
//! A debug build is too slow for that. There the budget, the bodies and the batches are an eighth,
//! and the items are mostly text.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

mod cases;
mod client;
mod data;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use sparsedb_api::{Api, operation_names};
use sparsedb_engine::memory::{Budget, MemoryLimits};
use sparsedb_engine::{Engine, Options};
use sparsedb_server::{Listener, Settings};
use sparsedb_store::{Embedded, Store};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;
use tokio::time::sleep;

use self::cases::Case;
use self::client::{Client, Request};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MIB: usize = 1 << 20;
const CLIENTS: usize = 200;
const IS_FULL: bool = !cfg!(debug_assertions);
/// What the sizes are divided by.
const SCALE: usize = if IS_FULL { 1 } else { 8 };
/// The most that may be resident. The program, the store's memtables and an item's tree do not scale.
const CEILING: usize = if IS_FULL { 1024 * MIB } else { 512 * MIB };
/// Past this an allocation fails, which ends the test and not the machine.
const CAP: u64 = 4 << 30;

/// A server on threads of its own.
struct Server {
    client: Client,
    budget: Budget,
    _runtime: Runtime,
}

impl Server {
    fn start(store: impl Store, threads: usize) -> Self {
        let MemoryLimits { bodies, work, commits, .. } = MemoryLimits::default();
        let [bodies, work, commits] = [bodies, work, commits].map(|bytes| bytes / SCALE);
        // Those that wait hold next to nothing, so waiting longer would show no more.
        let patience = Duration::from_millis(if IS_FULL { 300 } else { 10 });
        let budget = Budget::new(MemoryLimits { bodies, work, commits, patience });
        let options = Options { budget: budget.clone(), ..Options::default() };
        sparsedb_server::return_freed_memory(budget.clone()).unwrap();
        let runtime = sparsedb_server::runtime(Some(threads)).unwrap();
        let url = runtime.block_on(async {
            let engine = Engine::open(Arc::new(store), options).await.unwrap();
            let listener = Listener::bind("127.0.0.1", 0, Settings::default()).await.unwrap();
            let url = listener.url();
            tokio::spawn(listener.serve(Api::new(engine), std::future::pending()));
            url
        });
        Self { client: Client::new(&url), budget, _runtime: runtime }
    }
}

fn as_client<T>(work: impl Future<Output = T>) -> T {
    Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// The most that has been resident since this was last called.
fn take_peak() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    // Where the mark cannot be reset, it is that of the whole run.
    std::fs::write("/proc/self/clear_refs", "5").ok();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

#[test]
fn no_crowd_takes_the_server_past_its_memory_or_keeps_small_requests_out() {
    let (_, most) = rlimit::Resource::DATA.get().unwrap();
    rlimit::Resource::DATA.set(CAP.min(most), most).unwrap();
    rlimit::increase_nofile_limit(4096).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(Embedded::open(folder.path(), 256 * MIB / SCALE).unwrap(), 2);
    as_client(async {
        let names = data::load(&server.client).await;
        let (mut covered, mut too_large) = (BTreeSet::new(), Vec::new());
        for case in cases::all(&names) {
            covered.extend(case.covers.clone());
            let peak = face_crowd(&server, &case).await;
            too_large
                .extend((peak >= CEILING).then(|| format!("{}: {} MiB", case.name, peak / MIB)));
        }
        assert!(too_large.is_empty(), "{too_large:#?}");
        let all = operation_names().map(String::from).chain(cases::kinds_of_statement());
        let missing: Vec<_> = all.filter(|name| !covered.contains(name)).collect();
        assert!(missing.is_empty(), "cases.rs has no case for {missing:?}");
    });
}

/// Returns the most memory that was resident meanwhile.
async fn face_crowd(server: &Server, case: &Case) -> usize {
    let (began, name) = (Instant::now(), &case.name);
    let (mut crowd, mut readers, mut heads) = (JoinSet::new(), JoinSet::new(), Vec::new());
    let requests = (case.requests)();
    // One of them has as long a body as there can be, whatever the operation.
    let padded = [requests[0].padded(16 * MIB / SCALE)];
    // Making those took memory that is not the server's.
    take_peak();
    for request in requests.iter().cycle().take(CLIENTS - 1).chain(&padded) {
        crowd.spawn(server.client.begin(request.clone()));
    }
    let mut slowest = Duration::ZERO;
    // The last turn comes when every reply that the server agreed to is waiting to be read.
    while !crowd.is_empty() {
        while let Some((head, reply)) = crowd.try_join_next().map(Result::unwrap) {
            readers.spawn(reply.dawdle(heads.len() % 2 == 0));
            heads.push(head);
        }
        slowest = slowest.max(ask_small(&server.client, name).await);
    }

    let served = heads.iter().filter(|head| head.is(case.outcome)).collect::<Vec<_>>();
    let longest = served.iter().map(|head| head.length).max();
    assert!(longest >= Some(case.least_reply), "{name}: {longest:?}, {:?}", heads[0]);
    let failed = heads.iter().find(|head| ![200, 400, 503].contains(&head.status));
    assert!(failed.is_none(), "{name}: {failed:?}");
    readers.shutdown().await;
    while server.budget.used() > 0 {
        assert!(began.elapsed().as_secs() < 600, "{name}: its memory was not given back");
        sleep(Duration::from_millis(5)).await;
    }
    let peak = take_peak();
    println!(
        "{name:<44.44} {:>3} served, reply {:>9}, {:>4} MiB, small {slowest:>6.0?}, all {:>6.1?}",
        served.len(),
        longest.unwrap_or_default(),
        peak / MIB,
        began.elapsed()
    );
    peak
}

/// Asks for `/health`, a small write and small reads, and returns the longest that one took.
async fn ask_small(client: &Client, during: &str) -> Duration {
    let key = json!({ "pk": { "S": "a" }, "sk": { "S": "b" } });
    let mut slowest = Duration::ZERO;
    for request in [
        Request::page("GET", "/health", ""),
        Request::api("PutItem", &json!({ "TableName": "Probe", "Item": key })),
        Request::api("GetItem", &json!({ "TableName": "Probe", "Key": key })),
        Request::api("Scan", &json!({ "TableName": "Probe" })),
    ] {
        let began = Instant::now();
        let (head, _) = client.begin(request).await;
        assert_eq!(head.status, 200, "during {during}: {head:?}");
        slowest = slowest.max(began.elapsed());
    }
    sleep(Duration::from_millis(10)).await;
    slowest
}

/// With one thread for requests, a request that kept it would let `/health` in only at its few waits.
#[test]
fn health_is_answered_again_and_again_while_one_large_request_is_served() {
    let server = Server::start(Embedded::memory(), 1);
    let client = &server.client;
    as_client(async {
        client.ok("CreateTable", &data::table("Big")).await;
        let mut keys = Vec::new();
        for nth in 0..8 {
            let item = data::item(nth, data::long_numbers(50_000));
            client.ok("PutItem", &json!({ "TableName": "Big", "Item": item })).await;
            keys.push(data::key(nth));
        }
        let update = json!({
            "TableName": "Big", "Key": data::key(9), "UpdateExpression": "SET v = :v",
            "ExpressionAttributeValues": { ":v": data::nested_maps(70_000) },
        });
        let batch = json!({ "RequestItems": { "Big": { "Keys": keys } } });
        for (operation, body) in [("UpdateItem", update), ("BatchGetItem", batch)] {
            let (large, mut answered) =
                (tokio::spawn(client.begin(Request::api(operation, &body))), 0);
            while !large.is_finished() {
                assert_eq!(client.begin(Request::page("GET", "/health", "")).await.0.status, 200);
                answered += 1;
            }
            assert_eq!(large.await.unwrap().0.status, 200);
            assert!(answered > 20, "{operation}: {answered}");
        }
    });
}
