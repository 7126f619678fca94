//! Valid requests with parts changed at random get an answer or a refusal, never a fault of ours.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::*;

fn valid_requests() -> Vec<(&'static str, Value)> {
    let values = json!({ ":v": s("p") });
    let test = json!({ "ComparisonOperator": "EQ", "AttributeValueList": [s("p")] });
    let item = with(
        key("a"),
        json!({ "tag": s("t"), "rank": s("1"), "m": nested(2), "set": { "NS": ["1"] } }),
    );
    let put = json!({ "TableName": "Shop", "Item": item, "ReturnItemCollectionMetrics": "SIZE" });
    let get = json!({ "TableName": "Shop", "Key": key("a"), "ProjectionExpression": "#m.m", "ExpressionAttributeNames": { "#m": "m" } });
    let update = json!({ "TableName": "Shop", "Key": key("a"), "UpdateExpression": "SET colour = :v", "ExpressionAttributeValues": values, "ReturnValues": "UPDATED_OLD" });
    vec![
        ("PutItem", put.clone()),
        ("GetItem", get.clone()),
        ("UpdateItem", update.clone()),
        (
            "UpdateItem",
            json!({ "Key": key("a"), "AttributeUpdates": { "n": { "Action": "ADD", "Value": n(1) } } }),
        ),
        (
            "DeleteItem",
            json!({ "Key": key("b"), "Expected": { "a": test, "b": { "Exists": false } }, "ConditionalOperator": "OR" }),
        ),
        (
            "Query",
            json!({ "KeyConditionExpression": "pk = :v", "ExpressionAttributeValues": values, "ExclusiveStartKey": key("0"), "Limit": 1 }),
        ),
        (
            "Query",
            json!({ "IndexName": "Ranked", "KeyConditions": { "pk": test }, "AttributesToGet": ["m"] }),
        ),
        (
            "Scan",
            json!({ "ScanFilter": { "pk": test }, "Segment": 1, "TotalSegments": 2, "Select": "COUNT" }),
        ),
        ("BatchGetItem", json!({ "RequestItems": { "Shop": { "Keys": [key("a"), key("b")] } } })),
        (
            "BatchWriteItem",
            json!({ "RequestItems": { "Shop": [{ "PutRequest": put }, { "DeleteRequest": { "Key": key("b") } }] } }),
        ),
        (
            "TransactGetItems",
            json!({ "TransactItems": [{ "Get": get }], "ReturnConsumedCapacity": "INDEXES" }),
        ),
        ("TransactWriteItems", json!({ "TransactItems": [{ "Update": update }] })),
    ]
}

/// Replaces one part of `json`, at any depth, with something odd.
fn mutate(json: &mut Value, random: &mut Rng) {
    let mut parts: Vec<_> = match json {
        Value::Array(elements) => elements.iter_mut().collect(),
        Value::Object(members) => members.values_mut().collect(),
        _ => Vec::new(),
    };
    if !parts.is_empty() && random.u8(..5) > 0 {
        return mutate(parts.swap_remove(random.usize(..parts.len())), random);
    }
    let odd = json!([
        null, null, true, 0, -1, 1e300, u64::MAX, "", "é", "AA==", "1e-130", "Plain", "Tagged", "IN",
        [], [null], [{}], {}, { "": null }, { "SS": [null] }, { "B": "" }, { "L": [] }, n(0), key("c"),
    ]);
    *json = random.choice(odd.as_array().unwrap()).unwrap().clone();
}

#[tokio::test]
async fn no_changed_request_makes_the_server_fail_or_an_index_drift() {
    let (db, mut random) = (Db::new().await, Rng::with_seed(7));
    for (operation, valid) in valid_requests() {
        db.ok(operation, valid.clone()).await;
        let mut refused = 0;
        for _ in 0..300 {
            let mut request = valid.clone();
            for _ in 0..random.u8(1..3) {
                let members = request.as_object_mut().unwrap().values_mut();
                mutate(random.choice(members).unwrap(), &mut random);
            }
            if let Err(failure) = db.call(operation, request.clone()).await {
                assert_ne!(failure.kind, "InternalServerError", "{operation} {request}");
                refused += 1;
            }
        }
        assert!((100..300).contains(&refused), "{operation}: {refused} of 300 were refused");
    }
    let engine = db.0.engine();
    let report = engine.check(&engine.table("Shop").await.unwrap(), |_| {}).await.unwrap();
    assert_eq!(report.findings, []);
}
