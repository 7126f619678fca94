//! A new database, open through both routers, and ways to interfere with it.

use std::ops::ControlFlow;
use std::sync::Arc;

use mongodb::bson::{Document, doc};
use mongodb::{Client, Collection};
use sparsedb_store::{Check, Commit, Outcome, Range, Space, Store, Tally, Write};
use sparsedb_store_mongodb::MongoDb;
use tokio::sync::{Mutex, MutexGuard};

use crate::script::{new_database, url};

pub const SPACE: Space = Space(1);

/// Tests inject faults and read the routers' counters, so they take turns.
static TURN: Mutex<()> = Mutex::const_new(());

pub struct Fixture {
    pub database: String,
    /// The store through the first router.
    pub a: Arc<MongoDb>,
    /// The store through the second.
    pub b: Arc<MongoDb>,
    /// The driver alone, on the first router.
    pub driver: Client,
    _turn: MutexGuard<'static, ()>,
}

impl Fixture {
    /// Both handles connect at once, as servers that start together do.
    pub async fn new() -> Self {
        let _turn = TURN.lock().await;
        let database = new_database();
        let first = url("router-1", &database);
        let (named, second) = (format!("{first}&appName={database}"), url("router-2", &database));
        let (a, b) = tokio::join!(MongoDb::connect(&named), MongoDb::connect(&second));
        let driver = Client::with_uri_str(first).await.unwrap();
        Self { database, a: Arc::new(a.unwrap()), b: Arc::new(b.unwrap()), driver, _turn }
    }

    pub fn records(&self) -> Collection<Document> {
        self.driver.database(&self.database).collection("records")
    }

    pub async fn admin(&self, command: Document) -> Document {
        self.driver.database("admin").run_command(command).await.unwrap()
    }

    /// Makes the first router mishandle the next commands of one name from handle `a`.
    pub async fn fail(&self, command: &str, times: i32, mut how: Document) {
        how.extend(doc! { "failCommands": [command], "appName": &self.database });
        let mode = doc! { "times": times };
        self.admin(doc! { "configureFailPoint": "failCommand", "mode": mode, "data": how }).await;
    }
}

pub fn put(key: &[u8], value: &[u8]) -> Write {
    Write::Put { space: SPACE, key: key.to_vec(), value: value.to_vec() }
}

pub fn add_one() -> Write {
    Write::Add { space: SPACE, tally: Tally { items: 1, bytes: 0 } }
}

/// A check that a key stays as it is now.
pub async fn unchanged(store: &MongoDb, key: &[u8]) -> Check {
    let record = store.get(&[(SPACE, key)]).await.unwrap().remove(0);
    Check::Key { space: SPACE, key: key.to_vec(), version: record.map(|record| record.version) }
}

pub async fn commit(store: &MongoDb, checks: Vec<Check>, writes: Vec<Write>) -> Outcome {
    store.commit(Commit { checks, writes }).await.unwrap()
}

pub async fn write(store: &MongoDb, writes: Vec<Write>) {
    assert_eq!(commit(store, Vec::new(), writes).await, Outcome::Committed);
}

pub async fn first_keys(store: &MongoDb, limit: usize) -> Vec<Vec<u8>> {
    let mut keys = Vec::new();
    let mut keep = |key: &[u8], _, _: &[u8]| {
        keys.push(key.to_vec());
        ControlFlow::Continue(())
    };
    store.scan(&Range::all(SPACE), limit, &mut keep).await.unwrap();
    keys
}
