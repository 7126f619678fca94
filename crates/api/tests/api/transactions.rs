//! TransactWriteItems and TransactGetItems.

use std::time::Duration;

use serde_json::{Value, json};
use sparsedb_api::Caller;
use sparsedb_engine::{Clock, Options};

use crate::support::*;

fn action(kind: &str, members: Value) -> Value {
    json!({ kind: with(json!({ "TableName": "Shop" }), members) })
}

fn put(item: Value) -> Value {
    action("Put", json!({ "Item": item }))
}

fn add(sort: &str, amount: i64) -> Value {
    action(
        "Update",
        json!({ "Key": key(sort), "UpdateExpression": "ADD v :n", "ExpressionAttributeValues": { ":n": n(amount) } }),
    )
}

fn all(actions: &[Value]) -> Value {
    json!({ "TransactItems": actions })
}

#[tokio::test]
async fn every_kind_of_action_takes_effect_together() {
    let db = Db::new().await;
    db.put("gone", json!({})).await;
    let check = action(
        "ConditionCheck",
        json!({ "Key": key("absent"), "ConditionExpression": "attribute_not_exists(pk)" }),
    );
    let actions =
        [put(key("new")), add("sum", 2), action("Delete", json!({ "Key": key("gone") })), check];
    assert_eq!(db.ok("TransactWriteItems", all(&actions)).await, json!({}));
    let get = |sort| action("Get", json!({ "Key": key(sort), "ProjectionExpression": "sk, v" }));
    let got = db.ok("TransactGetItems", all(&["new", "sum", "gone", "absent"].map(get))).await;
    assert_eq!(
        got["Responses"],
        json!([{ "Item": { "sk": s("new") } }, { "Item": { "sk": s("sum"), "v": n(2) } }, {}, {}])
    );
}

#[tokio::test]
async fn a_cancellation_gives_each_actions_reason_and_applies_none() {
    let db = Db::new().await;
    db.put("word", json!({ "v": s("w") })).await;
    db.put("held", json!({})).await;
    let guarded = json!({
        "Key": key("held"), "ConditionExpression": "attribute_not_exists(pk)",
        "ReturnValuesOnConditionCheckFailure": "ALL_OLD",
    });
    let failure = db
        .fails(
            "TransactWriteItems",
            all(&[put(key("new")), action("Delete", guarded), add("word", 1)]),
        )
        .await;
    assert_eq!(
        failure.message,
        "Transaction cancelled, please refer cancellation reasons for specific reasons \
         [None, ConditionalCheckFailed, ValidationError]"
    );
    let reasons = json!([
        { "Code": "None" },
        { "Code": "ConditionalCheckFailed", "Message": "The conditional request failed", "Item": key("held") },
        { "Code": "ValidationError", "Message": "An operand in the update expression has an incorrect data type" },
    ]);
    assert_eq!(
        (failure.kind, &failure.body["CancellationReasons"]),
        ("TransactionCanceledException", &reasons)
    );
    assert_eq!(db.count().await, 2);
}

#[tokio::test]
async fn a_key_of_the_wrong_type_cancels_and_an_empty_one_refuses() {
    let db = Db::new().await;
    for attribute in ["sk", "colour"] {
        let with_key =
            |value| all(&[put(key("a")), put(with(key("b"), json!({ attribute: value })))]);
        let reason =
            &db.fails("TransactWriteItems", with_key(n(1))).await.body["CancellationReasons"][1];
        assert!(reason["Message"].as_str().unwrap().contains("Type mismatch"), "{reason}");
        assert!(
            db.refusal("TransactWriteItems", with_key(s("")))
                .await
                .contains("an empty string value")
        );
    }
    let failure = db.fails("TransactGetItems", all(&[action("Get", json!({ "Key": {} }))])).await;
    assert_eq!(
        failure.body["CancellationReasons"],
        json!([{ "Code": "ValidationError", "Message": KEY_MISMATCH }])
    );
}

#[tokio::test]
async fn a_malformed_transaction_is_refused_for_its_first_fault_before_any_table_is_sought() {
    let absent = action("Put", json!({ "TableName": "Absent", "Item": key("a") }));
    let syntax =
        action("Delete", json!({ "Key": { "pk": nested(40) }, "ConditionExpression": "" }));
    let large: Vec<_> = (0..11).map(|number| put(sized(&number.to_string(), 400_000))).collect();
    let cases = [
        (
            all(&[put(key("a")), add("a", 1)]),
            "Transaction request cannot include multiple operations on one item",
        ),
        (
            all(&[absent, syntax.clone()]),
            "Invalid ConditionExpression: The expression can not be empty;",
        ),
        (all(&[put(json!({ "": n(1) })), syntax]), "Empty attribute name"),
        (
            all(&[with(put(key("a")), add("b", 1))]),
            "TransactItems can only contain one of Check, Put, Update or Delete",
        ),
        (
            all(&[json!({})]),
            "Invalid Request: TransactWriteRequest should contain Delete or Put or Update request",
        ),
        (all(&large), "Transaction payload size cannot exceed 4MB"),
        (
            all(&[put(key("a")), action("ConditionCheck", json!({ "Key": key("b") }))]),
            "1 validation error detected: Value null at 'transactItems.2.member.conditionCheck.conditionExpression' \
             failed to satisfy constraint: Member must not be null",
        ),
    ];
    let db = Db::new().await;
    db.refuses("TransactWriteItems", json!({}), "", &cases).await;
    assert_eq!(db.count().await, 0);
}

#[tokio::test]
async fn a_token_applies_its_transaction_once_for_ten_minutes() {
    let clock = Clock::manual();
    let db = Db::with(Options { clock: clock.clone(), ..Options::default() }, [shop()]).await;
    let adding = |amount| with(all(&[add("a", amount)]), json!({ "ClientRequestToken": "once" }));
    db.ok("TransactWriteItems", adding(1)).await;
    let reordered = r#"{"TransactItems": [{"Update": {"UpdateExpression": "ADD v :n", "TableName": "Shop",
        "Key": {"sk": {"S": "a"}, "pk": {"S": "p"}}, "ExpressionAttributeValues": {":n": {"N": "1"}}}}],
        "ClientRequestToken": "once"}"#;
    db.send("TransactWriteItems", reordered.as_bytes(), &Caller::default()).await.unwrap();
    assert_eq!(
        db.fails("TransactWriteItems", adding(5)).await.kind,
        "IdempotentParameterMismatchException"
    );
    assert_eq!(db.get("a").await["v"], n(1));
    clock.advance(Duration::from_secs(600));
    db.ok("TransactWriteItems", adding(5)).await;
    assert_eq!(db.get("a").await["v"], n(6));
}
