//! Clients that keep working through faults and remember what they were told.
//!
//! Each makes one kind of promise checkable: counters, transfers, a job queue, and registers.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::{JoinHandle, JoinSet};

use crate::pair::{integer, number, select, text};
use crate::support::history::{self, Operation};
use crate::support::{Endpoint, eventually};

const ACCOUNTS: [&str; 4] = ["ann", "bob", "cy", "di"];

/// One server's clients.
pub struct Clients {
    client: Arc<Client>,
    tasks: JoinSet<()>,
    jobs: JoinHandle<Jobs>,
    history: JoinHandle<Vec<Operation>>,
}

struct Client {
    server: Endpoint,
    name: u32,
    stopping: AtomicBool,
    /// Increments sent once, and how many of them got no clear answer.
    increments: AtomicI64,
    increments_in_doubt: AtomicI64,
    /// Transfers, each sent with its token until acknowledged.
    transfers: AtomicI64,
    takes: AtomicI64,
}

/// The jobs whose insertion was acknowledged, and those that TAKE returned.
#[derive(Default)]
struct Jobs {
    added: Vec<String>,
    taken: Vec<String>,
}

pub async fn create_tables(server: &Endpoint) {
    for table in ["Numbers", "Jobs", "Registers"] {
        server.create_table(table, "id").await;
    }
    let index = r#"CREATE INDEX "Pending" ON "Jobs" PARTITION BY (lane S) ORDER BY (pendingAt N)"#;
    server.sql(index).await;
    server.wait_for_indexes("Jobs").await;
}

fn add(id: &str, amount: i64) -> Value {
    json!({
        "TableName": "Numbers",
        "Key": { "id": text(id) },
        "UpdateExpression": "ADD n :amount",
        "ExpressionAttributeValues": { ":amount": number(amount) },
    })
}

impl Client {
    /// The reply, or `None` after a failure of the kinds that an SDK retries. No other may occur.
    async fn send(&self, operation: &str, request: &Value) -> Option<Value> {
        let sent = self.server.try_send(Endpoint::post(operation), request.to_string()).await;
        match sent.map(|response| response.outcome()) {
            Ok(Ok(reply)) => return Some(reply),
            Ok(Err(failure)) => assert!(
                ["InternalServerError", "ThrottlingException"].contains(&&*failure.kind),
                "{operation}: {}",
                failure.body
            ),
            Err(_) => {}
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
        None
    }

    fn goes_on(&self) -> bool {
        !self.stopping.load(SeqCst)
    }

    async fn count(self: Arc<Self>) {
        while self.goes_on() {
            match self.send("UpdateItem", &add("increments", 1)).await {
                Some(_) => self.increments.fetch_add(1, SeqCst),
                None => self.increments_in_doubt.fetch_add(1, SeqCst),
            };
        }
    }

    async fn transfer(self: Arc<Self>) {
        let mut random = fastrand::Rng::with_seed(self.name.into());
        let get = |id| json!({ "Get": { "TableName": "Numbers", "Key": { "id": text(id) } } });
        let audit = json!({ "TransactItems": ACCOUNTS.map(get) });
        while self.goes_on() {
            let (mut accounts, amount) = (ACCOUNTS, random.i64(1..100));
            random.shuffle(&mut accounts);
            let updates = [(accounts[0], -amount), (accounts[1], amount), ("transfers", 1)];
            let request = json!({
                "TransactItems": updates.map(|(id, amount)| json!({ "Update": add(id, amount) })),
                "ClientRequestToken": random.u64(..).to_string(),
            });
            while self.send("TransactWriteItems", &request).await.is_none() {}
            self.transfers.fetch_add(1, SeqCst);
            if let Some(reply) = self.send("TransactGetItems", &audit).await {
                let accounts = reply["Responses"].as_array().unwrap().iter();
                let balances = accounts.filter_map(|account| account.get("Item"));
                assert_eq!(balances.map(|item| integer(&item["n"])).sum::<i64>(), 0, "{reply}");
            }
        }
    }

    async fn work(self: Arc<Self>) -> Jobs {
        let take = json!({ "Statement":
            r#"TAKE 2 FROM "Jobs"."Pending" WHERE lane = 'all' SET takes = takes + 1 REMOVE pendingAt"#
        });
        let mut jobs = Jobs::default();
        for serial in (0..).take_while(|_| self.goes_on()) {
            let id = format!("{}-{serial}", self.name);
            let job = json!({
                "id": text(&id), "lane": text("all"), "pendingAt": number(serial), "takes": number(0),
            });
            if self.send("PutItem", &json!({ "TableName": "Jobs", "Item": job })).await.is_some() {
                jobs.added.push(id);
            }
            if let Some(reply) = self.send("ExecuteStatement", &take).await {
                jobs.taken.extend(reply["Items"].as_array().unwrap().iter().map(job_id));
                self.takes.fetch_add(1, SeqCst);
            }
        }
        jobs
    }
}

fn job_id(job: &Value) -> String {
    job["id"]["S"].as_str().unwrap().to_owned()
}

impl Clients {
    pub fn start(server: &Endpoint, name: u32) -> Self {
        let client = Arc::new(Client {
            server: server.clone(),
            name,
            stopping: AtomicBool::new(false),
            increments: AtomicI64::new(0),
            increments_in_doubt: AtomicI64::new(0),
            transfers: AtomicI64::new(0),
            takes: AtomicI64::new(0),
        });
        let mut tasks = JoinSet::new();
        tasks.spawn(client.clone().count());
        tasks.spawn(client.clone().transfer());
        let recorder = client.clone();
        let history =
            history::record(server.clone(), "Registers", name, move |_| recorder.goes_on());
        let jobs = tokio::spawn(client.clone().work());
        Self { client, tasks, jobs, history: tokio::spawn(history) }
    }

    /// Waits until each kind of client has been answered a few more times.
    pub async fn progress(&self, when: &str) {
        let Client { increments, transfers, takes, .. } = &*self.client;
        let goals = [increments, transfers, takes].map(|done| (done, done.load(SeqCst) + 3));
        let reached = || goals.iter().all(|(done, goal)| done.load(SeqCst) >= *goal);
        eventually(&format!("progress {when}"), async || reached().then_some(())).await;
    }
}

/// Stops the clients, and checks all that they were told against each other and against `server`.
pub async fn stop_and_verify(all: [Clients; 2], server: &Endpoint) {
    let clients = all.each_ref().map(|clients| clients.client.clone());
    clients.iter().for_each(|client| client.stopping.store(true, SeqCst));
    let (mut jobs, mut history) = (Jobs::default(), Vec::new());
    for clients in all {
        clients.tasks.join_all().await;
        let Jobs { added, taken } = clients.jobs.await.unwrap();
        jobs.added.extend(added);
        jobs.taken.extend(taken);
        history.extend(clients.history.await.unwrap());
    }
    verify_numbers(&clients, server).await;
    verify_jobs(&jobs, server).await;
    let answered = history.iter().filter(|operation| operation.reply.is_some()).count();
    println!("{answered} register operations were answered, of {}", history.len());
    assert!(answered > 30 && history::is_linearizable(&history));
}

async fn verify_numbers(clients: &[Arc<Client>], server: &Endpoint) {
    let numbers = select(server, r#"SELECT * FROM "Numbers""#).await;
    let stored =
        |id| numbers.iter().find(|item| item["id"] == text(id)).map_or(0, |i| integer(&i["n"]));
    let told = |count: fn(&Client) -> &AtomicI64| -> i64 {
        clients.iter().map(|client| count(client).load(SeqCst)).sum()
    };
    let (sure, in_doubt) = (told(|c| &c.increments), told(|c| &c.increments_in_doubt));
    println!(
        "{} increments stored: {sure} acknowledged, {in_doubt} in doubt",
        stored("increments")
    );
    assert!((sure..=sure + in_doubt).contains(&stored("increments")));
    println!("{} transfers", stored("transfers"));
    assert_eq!(stored("transfers"), told(|c| &c.transfers));
    assert_eq!(ACCOUNTS.map(stored).iter().sum::<i64>(), 0);
}

async fn verify_jobs(Jobs { added, taken }: &Jobs, server: &Endpoint) {
    println!("{} jobs added and {} taken", added.len(), taken.len());
    assert_eq!(taken.iter().collect::<BTreeSet<_>>().len(), taken.len(), "a job was taken twice");
    let stored = select(server, r#"SELECT * FROM "Jobs""#).await;
    let ids: BTreeSet<_> = stored.iter().map(job_id).collect();
    assert!(added.iter().all(|id| ids.contains(id)), "an acknowledged job was lost");
    for job in &stored {
        let pending = job.get("pendingAt").is_some();
        assert_eq!(integer(&job["takes"]), i64::from(!pending), "{job}");
        assert!(!(pending && taken.contains(&job_id(job))), "an acknowledged take was lost: {job}");
    }
}
