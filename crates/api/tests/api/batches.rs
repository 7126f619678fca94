//! BatchGetItem and BatchWriteItem.

use serde_json::{Value, json};

use crate::support::*;

const DUPLICATES: &str = "Provided list of item keys contains duplicates";

fn put(item: Value) -> Value {
    json!({ "PutRequest": { "Item": item } })
}

fn tables(tables: Value) -> Value {
    json!({ "RequestItems": tables })
}

fn keys(count: usize) -> Vec<Value> {
    (0..count).map(|number| key(&number.to_string())).collect()
}

#[tokio::test]
async fn a_batch_writes_and_reads_several_tables() {
    let db = Db::new().await;
    db.put("old", json!({})).await;
    let shop = [
        put(with(key("a"), json!({ "v": n(1) }))),
        json!({ "DeleteRequest": { "Key": key("old") } }),
    ];
    let written =
        db.ok("BatchWriteItem", tables(json!({ "Shop": shop, "Plain": [put(key("x"))] }))).await;
    assert_eq!(written, json!({ "UnprocessedItems": {} }));
    let gets = json!({
        "Shop": { "Keys": [key("a"), key("old")], "ProjectionExpression": "v" },
        "Plain": { "Keys": [{ "pk": s("absent") }] },
    });
    let responses = json!({ "Shop": [{ "v": n(1) }], "Plain": [] });
    assert_eq!(
        db.ok("BatchGetItem", tables(gets)).await,
        json!({ "Responses": responses, "UnprocessedKeys": {} })
    );
}

#[tokio::test]
async fn one_bad_write_refuses_the_whole_batch() {
    let db = Db::new().await;
    let after_good = |bad| tables(json!({ "Shop": [put(key("a")), bad] }));
    let puts = |count| keys(count).into_iter().map(put).collect::<Vec<_>>();
    let cases = [
        (after_good(json!({ "DeleteRequest": { "Key": key("a") } })), DUPLICATES),
        (after_good(put(json!({ "pk": s("p") }))), KEY_MISMATCH),
        (
            after_good(put(with(key("b"), json!({ "colour": n(1) })))),
            &format!(
                "{INVALID}Type mismatch for Index Key colour Expected: S Actual: N IndexName: Coloured"
            ),
        ),
        (
            after_good(json!({})),
            &format!("{INVALID}A WriteRequest must have either a PutRequest or a DeleteRequest"),
        ),
        (
            tables(json!({ "Shop": puts(13), "Plain": puts(13) })),
            "Too many items requested for the BatchWriteItem call",
        ),
        (tables(json!({})), "The requestItems parameter is required for BatchWriteItem"),
    ];
    db.refuses("BatchWriteItem", json!({}), "", &cases).await;
    for count in [0, 26] {
        let message = db.refusal("BatchWriteItem", tables(json!({ "Shop": puts(count) }))).await;
        assert!(message.contains(
            "Map value must satisfy constraint: [Member must have length less than or equal to 25,"
        ));
    }
    let absent = tables(json!({ "Shop": puts(1), "Zoo": puts(1) }));
    assert_eq!(db.fails("BatchWriteItem", absent).await.kind, "ResourceNotFoundException");
    assert_eq!(db.count().await, 0);
}

#[tokio::test]
async fn a_malformed_batch_of_gets_is_refused() {
    let must = "failed to satisfy constraint: Member must have length";
    let shop = |keys| tables(json!({ "Shop": { "Keys": keys } }));
    let mixed = json!({
        "Shop": { "Keys": keys(1), "ProjectionExpression": "a" },
        "Plain": { "Keys": keys(1), "AttributesToGet": ["a"] },
    });
    let cases = [
        (shop(vec![key("a"), key("a")]), DUPLICATES),
        (
            shop(keys(101)),
            &format!(
                "{COUNTED}Value at 'RequestItems.Shop.member.Keys' {must} less than or equal to 100"
            ),
        ),
        (
            tables(json!({})),
            &format!("{COUNTED}Value at 'RequestItems' {must} greater than or equal to 1"),
        ),
        (
            tables(json!({ "Shop": { "Keys": keys(51) }, "Plain": { "Keys": keys(50) } })),
            "Too many items requested for the BatchGetItem call",
        ),
        (
            tables(mixed),
            "Can not use both expression and non-expression parameters in the same request: \
             Non-expression parameters: {AttributesToGet} Expression parameters: {ProjectionExpression}",
        ),
    ];
    let db = Db::new().await;
    db.refuses("BatchGetItem", json!({}), "", &cases).await;
    let misnamed = db.refusal("BatchGetItem", tables(json!({ "a!b": { "Keys": [{}] } }))).await;
    assert!(misnamed.contains(
        r#"Value '{"a!b":{"Keys":[{}]}}' at 'requestItems' failed to satisfy constraint: Map keys"#
    ));
}

#[tokio::test]
async fn keys_past_sixteen_megabytes_come_back_ready_to_send_again() {
    let db = Db::new().await;
    for number in 0..54 {
        let sort = number.to_string();
        db.put(&sort, sized(&sort, 300 << 10)).await;
    }
    let options = json!({ "ProjectionExpression": "#s", "ExpressionAttributeNames": { "#s": "sk" }, "ConsistentRead": true });
    let gets = |keys: &[Value]| json!({ "Shop": with(options.clone(), json!({ "Keys": keys })) });
    let first = db.ok("BatchGetItem", tables(gets(&keys(54)))).await;
    assert_eq!(first["Responses"]["Shop"].as_array().unwrap().len(), 52);
    assert_eq!(first["UnprocessedKeys"], gets(&keys(54)[52..]));
}
