//! `ConsumedCapacity`, as DynamoDB bills it.

use serde_json::{Value, json};

use crate::support::*;

async fn billed(db: &Db, operation: &str, detail: &str, request: Value) -> Value {
    let request = with(request, json!({ "ReturnConsumedCapacity": detail }));
    db.ok(operation, request).await["ConsumedCapacity"].take()
}

async fn total(db: &Db, operation: &str, request: Value) -> f64 {
    let bill = billed(db, operation, "TOTAL", request).await;
    bill.get(0).unwrap_or(&bill)["CapacityUnits"].as_f64().unwrap()
}

fn units(units: f64) -> Value {
    json!({ "CapacityUnits": units })
}

#[tokio::test]
async fn the_detail_is_what_was_asked_for() {
    let db = Db::new().await;
    let put =
        |sort| json!({ "Item": with(key(sort), json!({ "colour": s("red"), "rank": s("1") })) });
    let sum = json!({ "TableName": "Shop", "CapacityUnits": 3.0 });
    let parts = json!({
        "Table": units(1.0),
        "GlobalSecondaryIndexes": { "Coloured": units(1.0) },
        "LocalSecondaryIndexes": { "Ranked": units(1.0) },
    });
    assert_eq!(billed(&db, "PutItem", "NONE", put("a")).await, Value::Null);
    assert_eq!(billed(&db, "PutItem", "TOTAL", put("b")).await, sum);
    assert_eq!(billed(&db, "PutItem", "INDEXES", put("c")).await, with(sum, parts));
}

#[tokio::test]
async fn a_write_is_billed_on_the_larger_of_the_old_item_and_the_new() {
    let db = Db::new().await;
    for (bytes, expected) in [(1024, 1.0), (1025, 2.0), (100, 2.0), (100, 1.0), (3000, 3.0)] {
        assert_eq!(total(&db, "PutItem", json!({ "Item": sized("a", bytes) })).await, expected);
    }
    for expected in [3.0, 1.0] {
        assert_eq!(total(&db, "DeleteItem", json!({ "Key": key("a") })).await, expected);
    }
}

#[tokio::test]
async fn a_batch_rounds_each_item_up_and_a_page_rounds_once() {
    let db = Db::new().await;
    db.put("a", sized("a", 4097)).await;
    db.put("b", sized("b", 100)).await;
    let narrow = json!({ "ProjectionExpression": "sk", "ConsistentRead": true });
    assert_eq!(total(&db, "GetItem", with(narrow.clone(), json!({ "Key": key("a") }))).await, 2.0);
    assert_eq!(total(&db, "GetItem", json!({ "Key": key("absent") })).await, 0.5);
    let gets = with(narrow.clone(), json!({ "Keys": [key("a"), key("b"), key("absent")] }));
    assert_eq!(total(&db, "BatchGetItem", json!({ "RequestItems": { "Shop": gets } })).await, 4.0);
    let none = with(narrow, json!({ "FilterExpression": "attribute_exists(absent)" }));
    assert_eq!(total(&db, "Scan", none).await, 2.0);
}

#[tokio::test]
async fn an_index_read_is_billed_to_the_index_and_each_fetch_to_the_table() {
    let db = Db::new().await;
    for sort in ["a", "b", "c"] {
        db.put(sort, json!({ "rank": s(sort) })).await;
    }
    for (select, table) in [("ALL_PROJECTED_ATTRIBUTES", 0.0), ("ALL_ATTRIBUTES", 1.5)] {
        let bill =
            billed(&db, "Scan", "INDEXES", json!({ "IndexName": "Ranked", "Select": select }))
                .await;
        assert_eq!(
            (&bill["Table"], &bill["LocalSecondaryIndexes"]["Ranked"]),
            (&units(table), &units(0.5))
        );
    }
}

#[tokio::test]
async fn a_transaction_doubles_the_tables_share_and_its_repeat_is_a_read() {
    let db = Db::new().await;
    let item = with(sized("a", 1500), json!({ "colour": s("red"), "rank": s("1") }));
    let put = json!({ "ClientRequestToken": "t", "TransactItems": [{ "Put": { "TableName": "Shop", "Item": item } }] });
    let writes = |units: f64| json!({ "CapacityUnits": units, "WriteCapacityUnits": units });
    let parts = json!({
        "TableName": "Shop", "Table": writes(4.0),
        "GlobalSecondaryIndexes": { "Coloured": writes(1.0) },
        "LocalSecondaryIndexes": { "Ranked": writes(1.0) },
    });
    assert_eq!(
        billed(&db, "TransactWriteItems", "INDEXES", put.clone()).await,
        json!([with(writes(6.0), parts)])
    );

    let read = json!([{ "TableName": "Shop", "CapacityUnits": 2.0, "ReadCapacityUnits": 2.0 }]);
    assert_eq!(billed(&db, "TransactWriteItems", "TOTAL", put).await, read);
    let get =
        json!({ "TransactItems": [{ "Get": { "TableName": "Shop", "Key": key("absent") } }] });
    assert_eq!(billed(&db, "TransactGetItems", "TOTAL", get).await, read);
}
