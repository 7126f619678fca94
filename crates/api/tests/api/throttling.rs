//! What a throttling engine's refusals look like on the wire.

use std::time::Duration;

use serde_json::{Value, json};
use sparsedb_engine::{Clock, Options, Throughput};

use crate::support::*;

const EXCEEDED: &str = "ProvisionedThroughputExceededException";

/// `Shop` with two units a second of each kind, and one write unit on its index `Coloured`.
async fn starved() -> (Db, Clock) {
    let (clock, mut table) = (Clock::manual(), shop());
    table.capacity.provisioned = Some(Throughput { read: 2, write: 2 });
    table.indexes[2].capacity.provisioned = Some(Throughput { read: 1, write: 1 });
    let options = Options { clock: clock.clone(), throttle: true, ..Options::default() };
    (Db::with(options, [table]).await, clock)
}

#[tokio::test]
async fn a_starved_index_throttles_the_table_and_is_named() {
    let (db, _) = starved().await;
    let red = json!({ "colour": s("red") });
    db.put("a", red.clone()).await;
    let failure = db.fails("PutItem", json!({ "Item": with(key("b"), red) })).await;
    let reasons = json!([{
        "reason": "IndexWriteProvisionedThroughputExceeded",
        "resource": "arn:aws:dynamodb:us-east-1:123456789012:table/Shop/index/Coloured",
    }]);
    assert_eq!((failure.kind, &failure.body["ThrottlingReasons"]), (EXCEEDED, &reasons));
    db.put("b", json!({})).await;
}

#[tokio::test]
async fn a_batch_returns_what_was_throttled_and_fails_only_if_all_was() {
    let (db, clock) = starved().await;
    let keys = ["a", "b", "c"].map(key);
    let puts = |keys: &[Value]| {
        let put = |key| json!({ "PutRequest": { "Item": key } });
        json!({ "Shop": keys.iter().map(put).collect::<Vec<_>>() })
    };
    let gets = |keys: &[Value]| json!({ "Shop": { "Keys": keys, "ConsistentRead": true } });
    for (operation, member, all, rest) in [
        ("BatchWriteItem", "UnprocessedItems", puts(&keys), puts(&keys[2..])),
        ("BatchGetItem", "UnprocessedKeys", gets(&keys), gets(&keys[2..])),
    ] {
        assert_eq!(db.ok(operation, json!({ "RequestItems": all })).await[member], rest);
        let again = json!({ "RequestItems": rest });
        assert_eq!(db.fails(operation, again.clone()).await.kind, EXCEEDED);
        clock.advance(Duration::from_secs(1));
        assert_eq!(db.ok(operation, again).await[member], json!({}));
        // The next operation starts from one second's credit again.
        while db.call("GetItem", json!({ "Key": key("a") })).await.is_ok() {}
        clock.advance(Duration::from_secs(1));
    }
    assert_eq!(db.count().await, 3);
}

#[tokio::test]
async fn a_throttled_transaction_is_cancelled() {
    let (db, _) = starved().await;
    let put =
        |sort| json!({ "TransactItems": [{ "Put": { "TableName": "Shop", "Item": key(sort) } }] });
    db.ok("TransactWriteItems", put("a")).await;
    let failure = db.fails("TransactWriteItems", put("b")).await;
    assert_eq!(failure.body["CancellationReasons"][0]["Code"], "ProvisionedThroughputExceeded");
    assert_eq!(db.count().await, 1);
}
