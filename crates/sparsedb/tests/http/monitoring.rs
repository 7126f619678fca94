//! `/metrics` and `/health`, with a store that works and one that does not.

use std::sync::Arc;

use serde_json::json;
use sparsedb_engine::Options;
use sparsedb_server::Settings;
use sparsedb_store::Embedded;
use sparsedb_store::testing::SimulatedDisk;

use crate::support::{Db, Endpoint, eventually};

#[tokio::test]
async fn metrics_show_requests_errors_latency_capacity_and_a_queues_depth() {
    let db = Db::guarded(Settings::default()).await;
    db.create_table("Jobs", "id").await;
    db.sql("CREATE INDEX Pending ON Jobs PARTITION BY (lane S)").await;
    db.wait_for_indexes("Jobs").await;
    let put = |item| db.ok("PutItem", json!({ "TableName": "Jobs", "Item": item }));
    put(json!({ "id": { "S": "1" }, "lane": { "S": "a" } })).await;
    put(json!({ "id": { "S": "2" } })).await;
    db.ok("GetItem", json!({ "TableName": "Jobs", "Key": { "id": { "S": "1" } } })).await;
    db.fails("GetItem", json!({ "TableName": "Absent", "Key": { "id": { "S": "1" } } })).await;
    db.fails("Made\"Up", json!({})).await;

    let page = db.get("/metrics").await;
    for (sample, value) in [
        (r#"requests_total{operation="GetItem"}"#, 2.0),
        (r#"requests_total{operation="Unknown"}"#, 1.0),
        (r#"errors_total{operation="GetItem",error="ResourceNotFoundException"}"#, 1.0),
        (r#"request_duration_seconds_bucket{le="+Inf",operation="PutItem"}"#, 2.0),
        (r#"read_units_total{operation="GetItem"}"#, 0.5),
        (r#"write_units_total{operation="PutItem"}"#, 3.0),
        (r#"table_items{table="Jobs"}"#, 2.0),
        (r#"index_items{table="Jobs",index="Pending"}"#, 1.0),
        (r#"index_bytes{table="Jobs",index="Pending"}"#, 8.0),
        ("connections", 1.0),
    ] {
        let name = format!("sparsedb_{sample} ");
        let found = page.text().lines().find_map(|line| line.strip_prefix(&name)?.parse().ok());
        assert_eq!(found, Some(value), "{sample} in {}", page.text());
    }
}

#[tokio::test]
async fn while_the_disk_fails_writes_and_health_fail_and_both_recover_with_it() {
    let disk = SimulatedDisk::default();
    let store = Arc::new(Embedded::open_on(disk.clone(), 1 << 20).unwrap());
    let db = Db::on(store, Options::default(), Settings::default()).await;
    db.create_table("Orders", "id").await;
    let put = |id: &str| json!({ "TableName": "Orders", "Item": { "id": { "S": id } } });
    db.ok("PutItem", put("before")).await;
    assert_eq!(db.get("/health").await.status, 200);

    disk.fail_after(0);
    let failed = db.send(Endpoint::post("PutItem"), put("during").to_string()).await;
    assert!(failed.status >= 500, "{failed:?}");
    assert_eq!(db.get("/health").await.status, 503);
    assert_eq!(db.get("/metrics").await.status, 200);
    let get = json!({ "TableName": "Orders", "Key": { "id": { "S": "before" } } });
    assert_eq!(db.ok("GetItem", get).await["Item"]["id"]["S"], "before");

    disk.mend();
    eventually("health", async || (db.get("/health").await.status == 200).then_some(())).await;
    db.ok("PutItem", put("after")).await;
}
