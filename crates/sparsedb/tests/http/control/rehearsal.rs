//! Index lag and throttling, by a clock that the tests move.

use super::*;
use crate::support::{Failure, Process};

const SECOND: Duration = Duration::from_secs(1);
const THROTTLED: &str = "ProvisionedThroughputExceededException";

async fn lagging(lag: Duration) -> Db {
    let db = start_stopped_clock(Options { index_lag: Some(lag), ..Options::default() }).await;
    let by_id = json!({"GlobalSecondaryIndexes": [index("Open", "IsOpen / OrderId")]});
    db.ok("CreateTable", with(orders(), by_id)).await;
    db
}

async fn set_open(db: &Endpoint, id: &str, open: bool) {
    let put = db.client().put_item().table_name("Orders").item("OrderId", s(id));
    if open { put.item("IsOpen", s("YES")) } else { put }.send().await.unwrap();
}

async fn open_orders(db: &Endpoint) -> Vec<String> {
    scan(db, "Orders", Some("Open"), "OrderId").await
}

#[tokio::test]
async fn an_index_shows_each_write_only_after_the_lag() {
    let db = lagging(10 * SECOND).await;
    set_open(&db, "a", true).await;
    pass(&db, 5 * SECOND).await;
    set_open(&db, "a", false).await;
    set_open(&db, "b", true).await;
    assert_eq!(scan(&db, "Orders", None, "OrderId").await, ["a", "b"]);
    assert!(open_orders(&db).await.is_empty());

    pass(&db, 5 * SECOND).await;
    assert_eq!(open_orders(&db).await, ["a"]);
    pass(&db, 5 * SECOND).await;
    assert_eq!(open_orders(&db).await, ["b"]);
}

#[tokio::test]
async fn a_paused_index_serves_a_completed_order_until_it_is_resumed() {
    let db = Process::serve(&["--memory", "--index-lag", "0ms"]);
    db.ok("CreateTable", orders()).await;
    set_open(&db, "a", true).await;
    db.sql(r#"PAUSE INDEX "Open" ON "Orders""#).await;
    set_open(&db, "a", false).await;
    set_open(&db, "b", true).await;
    assert_eq!(open_orders(&db).await, ["a"]);

    db.sql(r#"RESUME INDEX "Open" ON "Orders""#).await;
    assert_eq!(open_orders(&db).await, ["b"]);
}

#[tokio::test]
async fn a_stale_index_pages_in_order_in_both_directions() {
    let db = lagging(Duration::ZERO).await;
    for id in ["a", "c", "e", "g"] {
        set_open(&db, id, true).await;
    }
    db.sql(r#"PAUSE INDEX "Open" ON "Orders""#).await;
    for (id, open) in [("a", false), ("b", true), ("e", false), ("g", false), ("h", true)] {
        set_open(&db, id, open).await;
    }
    for (forwards, expected) in [(true, "aceg"), (false, "geca")] {
        let query = db.client().query().table_name("Orders").index_name("Open").limit(1);
        let query = query.key_condition_expression("IsOpen = :yes").scan_index_forward(forwards);
        let pages = query.expression_attribute_values(":yes", s("YES")).into_paginator();
        let items = pages.items().send().try_collect().await.unwrap();
        let ids: String =
            items.iter().map(|item| item["OrderId"].as_s().unwrap().as_str()).collect();
        assert_eq!(ids, expected);
    }
}

#[tokio::test]
async fn take_and_consistent_reads_see_through_the_lag() {
    let db = lagging(HOUR).await;
    db.sql(r#"CREATE INDEX "Yes" ON "Orders" PARTITION BY (IsOpen S) WHERE IsOpen = 'YES'"#).await;
    db.wait_for_indexes("Orders").await;
    set_open(&db, "a", true).await;
    for (consistent, count) in [(false, 0), (true, 1)] {
        let scan = on_orders(json!({"IndexName": "Yes", "ConsistentRead": consistent}));
        assert_eq!(db.ok("Scan", scan).await["Count"], count);
    }
    let taken = db.sql(r#"TAKE 5 FROM "Orders"."Open" WHERE IsOpen = 'YES' REMOVE IsOpen"#).await;
    assert_eq!(taken["Items"], json!([{"OrderId": {"S": "a"}}]));
}

#[tokio::test]
async fn pausing_needs_the_flag() {
    let db = Db::start().await;
    db.ok("CreateTable", orders()).await;
    let pause = json!({"Statement": r#"PAUSE INDEX "Open" ON "Orders""#});
    refused(&db, "ExecuteStatement", pause, INVALID, "--index-lag").await;
}

async fn throttling(create: Value) -> Db {
    let db = start_stopped_clock(Options { throttle: true, ..Options::default() }).await;
    db.ok("CreateTable", create).await;
    db
}

fn provisioned(name: &str, key: &str, read: i64, write: i64) -> Value {
    let capacity = json!({"BillingMode": null, "ProvisionedThroughput": units(read, write)});
    with(table(name, &format!("{key}:S"), key), capacity)
}

/// Repeats a request until it is refused, and gives how often it went through and the refusal.
async fn exhaust(db: &Db, operation: &str, request: Value) -> (usize, Failure) {
    for count in 0..2000 {
        if let Err(failure) = db.call(operation, request.clone()).await {
            return (count, failure);
        }
    }
    panic!("{operation} was never throttled");
}

fn put_order(id: &str, bytes: usize) -> Value {
    on_orders(json!({"Item": {"id": {"S": id}, "text": {"S": "x".repeat(bytes)}}}))
}

/// Writes 20 reviews a second for ten seconds, a tenth of them with five stars, to a table with
/// ample capacity whose index has 5 write units. Gives the refusals.
async fn write_reviews(condition: &str) -> Vec<Failure> {
    let db = throttling(provisioned("Reviews", "reviewId", 100, 100)).await;
    let keys = "PARTITION BY (productId S) ORDER BY (rating N)";
    db.sql(&format!(r#"CREATE INDEX "ByRating" ON "Reviews" {keys} {condition}"#)).await;
    db.wait_for_indexes("Reviews").await;
    let update = json!({"Update": {"IndexName": "ByRating", "ProvisionedThroughput": units(5, 5)}});
    db.ok("UpdateTable", json!({"TableName": "Reviews", "GlobalSecondaryIndexUpdates": [update]}))
        .await;

    let mut refusals = Vec::new();
    for id in 0..200 {
        let rating = if id % 10 == 0 { "5" } else { "3" };
        let item = json!({"reviewId": {"S": id.to_string()}, "productId": {"S": "p"}, "rating": {"N": rating}});
        refusals
            .extend(db.call("PutItem", json!({"TableName": "Reviews", "Item": item})).await.err());
        db.engine().clock().advance(SECOND / 20);
    }
    assert_eq!(describe(&db, "Reviews").await["ItemCount"], 200 - refusals.len());
    refusals
}

#[tokio::test]
async fn a_full_index_throttles_a_load_that_the_five_star_index_carries() {
    let refusals = write_reviews("").await;
    // The index starts with a second's units and earns ten more seconds': 55 writes in all.
    assert_eq!(refusals.len(), 200 - 55);
    assert_eq!(refusals[0].kind, THROTTLED);
    let reason = &refusals[0].body["ThrottlingReasons"][0];
    assert_eq!(reason["reason"], "IndexWriteProvisionedThroughputExceeded");
    assert!(reason["resource"].as_str().unwrap().ends_with("table/Reviews/index/ByRating"));

    assert!(write_reviews("WHERE rating = 5").await.is_empty());
}

#[tokio::test]
async fn unused_capacity_is_kept_for_five_minutes_of_burst() {
    let db = throttling(provisioned("Orders", "id", 1, 2)).await;
    for (idle, allowed) in [(Duration::ZERO, 2), (10 * SECOND, 20), (HOUR, 600)] {
        pass(&db, idle).await;
        let (count, refusal) = exhaust(&db, "PutItem", put_order("a", 1)).await;
        assert_eq!((count, &*refusal.kind), (allowed, THROTTLED));
    }
    let put = db.client().put_item().table_name("Orders").item("id", s("a")).send().await;
    assert!(put.unwrap_err().into_service_error().is_provisioned_throughput_exceeded_exception());
}

#[tokio::test]
async fn reads_have_their_own_capacity_and_eventual_ones_cost_half() {
    let db = throttling(provisioned("Orders", "id", 5, 1)).await;
    for (consistent, allowed) in [(true, 5), (false, 10)] {
        let get = on_orders(json!({"Key": {"id": {"S": "a"}}, "ConsistentRead": consistent}));
        assert_eq!(exhaust(&db, "GetItem", get).await.0, allowed);
        refused(&db, "Scan", on_orders(json!({})), THROTTLED, "for the table").await;
        db.ok("PutItem", put_order("a", 1)).await;
        pass(&db, SECOND).await;
    }
}

#[tokio::test]
async fn one_partition_key_takes_1000_write_and_3000_read_units_a_second() {
    let db = throttling(table("Orders", "id:S", "id")).await;
    let hundred_kilobytes = 100 * 1024 - 20;
    let (count, refusal) = exhaust(&db, "PutItem", put_order("hot", hundred_kilobytes)).await;
    assert_eq!(count, 1000 / 100);
    assert_eq!(
        refusal.body["ThrottlingReasons"][0]["reason"],
        "TableWriteKeyRangeThroughputExceeded"
    );
    db.ok("PutItem", put_order("cold", 1)).await;

    let get =
        json!({"Key": {"id": {"S": "hot"}}, "ConsistentRead": true, "ProjectionExpression": "id"});
    assert_eq!(exhaust(&db, "GetItem", on_orders(get)).await.0, 3000 / 25);
    pass(&db, SECOND).await;
    db.ok("PutItem", put_order("hot", 1)).await;
}

#[tokio::test]
async fn an_on_demand_ceiling_throttles() {
    let ceiling = json!({"OnDemandThroughput": {"MaxWriteRequestUnits": 3}});
    let db = throttling(with(table("Orders", "id:S", "id"), ceiling)).await;
    let (count, refusal) = exhaust(&db, "PutItem", put_order("a", 1)).await;
    assert_eq!((count, &*refusal.kind), (3, "ThrottlingException"));
}

#[tokio::test]
async fn a_batch_hands_back_what_the_capacity_did_not_cover() {
    let db = throttling(provisioned("Orders", "id", 4, 4)).await;
    let keys: Vec<_> = (0..10).map(|id| json!({"id": {"S": id.to_string()}})).collect();
    let puts: Value = keys.iter().map(|key| json!({"PutRequest": {"Item": key}})).collect();
    let mut waiting = json!({"Orders": puts});
    for left in [6, 2] {
        let mut reply = db.ok("BatchWriteItem", json!({"RequestItems": waiting})).await;
        waiting = reply["UnprocessedItems"].take();
        assert_eq!(waiting["Orders"].as_array().unwrap().len(), left);
        refused(&db, "BatchWriteItem", json!({"RequestItems": waiting}), THROTTLED, "").await;
        pass(&db, SECOND).await;
    }
    let reply = db.ok("BatchWriteItem", json!({"RequestItems": waiting})).await;
    assert_eq!(reply["UnprocessedItems"], json!({}));
    assert_eq!(describe(&db, "Orders").await["ItemCount"], 10);

    // Three seconds' read units, twelve, cover one batch of ten and two keys of the next.
    let get = json!({"RequestItems": {"Orders": {"Keys": keys, "ConsistentRead": true}}});
    assert_eq!(db.ok("BatchGetItem", get.clone()).await["UnprocessedKeys"], json!({}));
    let reply = db.ok("BatchGetItem", get).await;
    assert_eq!(reply["Responses"]["Orders"].as_array().unwrap().len(), 2);
    assert_eq!(reply["UnprocessedKeys"]["Orders"]["Keys"].as_array().unwrap().len(), 8);
}

#[tokio::test]
async fn capacity_is_enforced_only_with_the_flag() {
    for (flags, throttled) in [(&["--memory"][..], false), (&["--memory", "--throttle"], true)] {
        let db = Process::serve(flags);
        db.ok("CreateTable", provisioned("Orders", "id", 1, 1)).await;
        // The first write leaves the table minutes in debt.
        db.ok("PutItem", put_order("a", 390 * 1024)).await;
        assert_eq!(db.call("PutItem", put_order("b", 1)).await.is_err(), throttled);
    }
}
