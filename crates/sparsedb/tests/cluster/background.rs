//! Index builds and TTL, beside another server's writes and after a server's death.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use futures_util::future::join_all;
use serde_json::json;

use crate::pair::{CREATE_TOP, Pair, exact_top, load_reviews, number, review, select, text};
use crate::support::{Endpoint, eventually};

const REVIEWS: u32 = 600;

#[tokio::test(flavor = "multi_thread")]
async fn an_index_built_through_one_server_while_the_other_writes_is_exact() {
    let pair = Pair::start().await;
    load_reviews(&pair.b, REVIEWS).await;
    let built = AtomicBool::new(false);
    let write = async |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        while !built.load(Ordering::SeqCst) {
            let item = review(random.u32(..REVIEWS + 100), random.u32(4..6));
            let (operation, request) = match random.u8(..5) {
                0 => ("DeleteItem", json!({ "TableName": "Reviews", "Key": { "id": item["id"] } })),
                _ => ("PutItem", json!({ "TableName": "Reviews", "Item": item })),
            };
            pair.b.ok(operation, request).await;
        }
    };
    let build = async {
        pair.a.sql(CREATE_TOP).await;
        pair.a.wait_for_indexes("Reviews").await;
        built.store(true, Ordering::SeqCst);
    };
    tokio::join!(build, join_all((0..4).map(write)));

    assert!(exact_top(&pair.b).await.len() > 200);
    pair.assert_clean();
    let documents = pair.documents_by_shard().await;
    println!("documents on each shard: {documents:?}");
    assert!(matches!(documents[..], [a, b] if a.min(b) > 200));
}

async fn lapse(server: &Endpoint, id: &str) {
    let past = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() - 60;
    let login = json!({ "id": text(id), "expiresAt": number(past) });
    server.ok("PutItem", json!({ "TableName": "Logins", "Item": login })).await;
    let gone = async || select(server, r#"SELECT * FROM "Logins""#).await.is_empty().then_some(());
    eventually("the login to lapse", gone).await;
}

/// The second server sleeps until the first is dead, so the first is sure to hold the leases.
#[tokio::test(flavor = "multi_thread")]
async fn a_build_and_ttl_are_taken_over_from_a_dead_server() {
    let mut pair = Pair::start().await;
    pair.b.signal("STOP");
    load_reviews(&pair.a, REVIEWS).await;
    pair.a.create_table("Logins", "id").await;
    let ttl = json!({ "AttributeName": "expiresAt", "Enabled": true });
    let request = json!({ "TableName": "Logins", "TimeToLiveSpecification": ttl });
    pair.a.ok("UpdateTimeToLive", request).await;
    lapse(&pair.a, "first").await;

    pair.a.sql(CREATE_TOP).await;
    let progress = eventually("the build to begin", async || {
        let indexes = pair.a.sql(r#"SHOW INDEXES ON "Reviews""#).await;
        Some(indexes["Items"][0]["Progress"].clone()).filter(|progress| *progress != number(0))
    })
    .await;
    pair.a.kill();
    println!("the builder died at {progress}");
    pair.b.signal("CONT");

    lapse(&pair.b, "second").await;
    assert_eq!(exact_top(&pair.b).await.len(), REVIEWS as usize / 2);
    pair.assert_clean();
}
