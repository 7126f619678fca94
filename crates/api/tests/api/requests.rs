//! What every operation shares: dispatch, JSON types, shape limits and the order of the stages.

use serde_json::json;
use sparsedb_api::{Caller, Error, ErrorKind, Reply};

use crate::support::*;

const MUST: &str = "failed to satisfy constraint: Member must";

#[tokio::test]
async fn an_operation_we_lack_is_named_in_its_refusal() {
    let failure = Db::new().await.fails("CreateGlobalTable", json!({})).await;
    assert_eq!(failure.kind, "UnknownOperationException");
    assert!(failure.message.contains("CreateGlobalTable"), "{}", failure.message);
}

#[test]
fn an_error_has_dynamodbs_wire_form() {
    let reply = Reply::from(Error::new(ErrorKind::ResourceNotFound, "a \"quoted\" word"));
    let body = r#"{"__type":"com.amazonaws.dynamodb.v20120810#ResourceNotFoundException","message":"a \"quoted\" word"}"#;
    assert_eq!((reply.status, reply.body), (400, body.into()));
}

#[tokio::test]
async fn a_read_only_caller_can_read_but_not_write() {
    let (db, caller) = (Db::new().await, Caller { read_only: true, ..Caller::default() });
    let body = json!({ "TableName": "Shop", "Item": key("a"), "Key": key("a") }).to_string();
    for operation in ["PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem", "TransactWriteItems"]
    {
        let failure = db.send(operation, body.as_bytes(), &caller).await.unwrap_err();
        assert_eq!(failure.kind, "AccessDeniedException", "{operation}");
    }
    assert_eq!(db.send("GetItem", body.as_bytes(), &caller).await.unwrap(), json!({}));
}

#[tokio::test]
async fn a_body_that_is_not_a_json_object_is_a_serialization_error() {
    let db = Db::new().await;
    let bodies: [&[u8]; 6] =
        [b"", b"{", b"[]", b"{} {}", b"{\"a\":\"\xff\"}", br#"{"a":"\ud800"}"#];
    for body in bodies {
        let failure = db.send("Scan", body, &Caller::default()).await.unwrap_err();
        assert_eq!(failure.kind, "SerializationException", "{body:?}");
    }
}

#[tokio::test]
async fn a_wrong_json_type_comes_before_every_other_fault() {
    let db = Db::new().await;
    for (more, message) in [
        (json!({ "IndexName": 7 }), "NUMBER_VALUE cannot be converted to String"),
        (json!({ "Limit": "7" }), "STRING_VALUE cannot be converted to Integer"),
        (json!({ "ConsistentRead": [] }), "Start of list found where not expected"),
        (json!({ "ExclusiveStartKey": { "a": "text" } }), "Unexpected field type"),
        (
            json!({ "ExclusiveStartKey": { "a": { "L": [{ "N": 1 }] } } }),
            "NUMBER_VALUE cannot be converted to String",
        ),
    ] {
        let failure = db.fails("Scan", with(json!({ "TableName": "!" }), more)).await;
        assert_eq!((failure.kind, failure.message.as_str()), ("SerializationException", message));
    }
}

#[tokio::test]
async fn unknown_members_nulls_and_escapes_change_nothing() {
    let db = Db::new().await;
    let body = r#"{"TableName":"Sh\u006fp","Extra":[{}],"ReturnValues":null,
        "Item":{"pk":{"S":"p","N":null},"sk":{"S":"a"},"t\"":{"S":"é\n\ud83d\ude00"},"e":{"S":""}}}"#;
    db.send("PutItem", body.as_bytes(), &Caller::default()).await.unwrap();
    assert_eq!(db.get("a").await, with(key("a"), json!({ "t\"": s("é\n😀"), "e": s("") })));
}

#[tokio::test]
async fn a_bad_table_name_is_reported_alone_and_measured_in_characters() {
    let (db, long) = (Db::new().await, "a".repeat(256));
    let name = |name: &str| json!({ "TableName": name, "ReturnConsumedCapacity": "ALL" });
    let cases = [
        (name(""), &*format!("Value at 'TableName' {MUST} have length greater than or equal to 1")),
        (
            name("😀😀"),
            &format!("Value '😀😀' at 'tableName' {MUST} have length greater than or equal to 3"),
        ),
        (
            name(&long),
            &format!("Value '{long}' at 'tableName' {MUST} have length less than or equal to 255"),
        ),
        (
            name("a b"),
            &format!(
                "Value 'a b' at 'tableName' {MUST} satisfy regular expression pattern: [a-zA-Z0-9_.-]+"
            ),
        ),
    ];
    for operation in ["PutItem", "GetItem", "DeleteItem", "Query", "Scan"] {
        db.refuses(operation, json!({ "Item": {}, "Key": {} }), COUNTED, &cases).await;
    }
}

#[tokio::test]
async fn broken_limits_are_counted_and_listed_together() {
    let db = Db::new().await;
    let bad = json!({ "Key": key("a"), "ReturnValues": "X", "ReturnConsumedCapacity": "Y" });
    let capacity = format!(
        "Value 'Y' at 'returnConsumedCapacity' {MUST} satisfy enum value set: [INDEXES, TOTAL, NONE]"
    );
    let values = "Failed to satisfy constraint: Member must satisfy enum value set: \
                  [ALL_OLD, UPDATED_OLD, ALL_NEW, UPDATED_NEW, NONE]";
    let both = format!("2 validation errors detected: {capacity}; {values}");
    assert_eq!(db.refusal("DeleteItem", bad.clone()).await, both);
    assert_eq!(db.refusal("UpdateItem", bad).await, format!("{COUNTED}{values}"));
}

#[tokio::test]
async fn a_missing_member_brings_the_older_wording() {
    assert_eq!(
        Db::new().await.refusal("UpdateItem", json!({ "TableName": "" })).await,
        format!(
            "2 validation errors detected: Value '' at 'tableName' {MUST} have length greater \
             than or equal to 1; Value null at 'key' {MUST} not be null"
        )
    );
}

#[tokio::test]
async fn the_reply_to_a_huge_bad_request_is_small() {
    let db = Db::new().await;
    let huge = "9".repeat(1 << 20);
    for (operation, request) in [
        ("Scan", json!({ "TableName": huge })),
        ("PutItem", json!({ "Item": { "n": n(format!("{huge}x")) } })),
        ("TransactGetItems", json!({ "TransactItems": vec![json!({}); 20_000] })),
    ] {
        assert!(db.refusal(operation, request).await.len() < 32_000, "{operation}");
    }
}

#[tokio::test]
async fn a_table_arn_stands_for_its_name() {
    let (db, arn) = (Db::new().await, "arn:aws:dynamodb:eu-west-2:123456789012:table/Shop");
    let put = json!({ "TableName": arn, "Item": key("a"), "ReturnConsumedCapacity": "TOTAL" });
    assert_eq!(db.ok("PutItem", put).await["ConsumedCapacity"]["TableName"], arn);
    let got =
        db.ok("BatchGetItem", json!({ "RequestItems": { arn: { "Keys": [key("a")] } } })).await;
    assert_eq!(got["Responses"][arn], json!([key("a")]));
    let index = db.refusal("Scan", json!({ "TableName": format!("{arn}/index/Tagged") })).await;
    assert!(index.contains("regular expression pattern"), "{index}");
}

#[tokio::test]
async fn expressions_are_checked_before_the_table_is_looked_for() {
    let db = Db::new().await;
    let absent = json!({ "TableName": "Absent", "Key": key("a") });
    let broken = with(absent.clone(), json!({ "ProjectionExpression": "a, a" }));
    assert!(db.refusal("GetItem", broken).await.starts_with("Invalid ProjectionExpression: Two"));
    let failure = db.fails("GetItem", absent).await;
    assert_eq!(
        (failure.kind, &*failure.message),
        ("ResourceNotFoundException", "Requested resource not found")
    );
}

#[tokio::test]
async fn placeholder_maps_are_checked_before_the_expression() {
    let db = Db::new().await;
    let names = |map| json!({ "ConditionExpression": "(", "ExpressionAttributeNames": map });
    let values = |map| json!({ "ConditionExpression": "(", "ExpressionAttributeValues": map });
    let cases = [
        (names(json!({})), "ExpressionAttributeNames must not be empty"),
        (values(json!({})), "ExpressionAttributeValues must not be empty"),
        (
            names(json!({ "a": "a" })),
            "ExpressionAttributeNames contains invalid key: Syntax error; key: \"a\"",
        ),
        (
            values(json!({ ":a-b": s("") })),
            "ExpressionAttributeValues contains invalid key: Syntax error; key: \":a-b\"",
        ),
        (
            names(json!({ "#a": "" })),
            "ExpressionAttributeNames contains invalid value: Empty attribute name for key #a",
        ),
        (
            names(json!({ format!("#{}", "a".repeat(255)): "a" })),
            "ExpressionAttributeNames contains invalid key: The expression attribute map contains a key that is too long; size of key: 256",
        ),
        (
            json!({ "ExpressionAttributeNames": { "#a": "a" } }),
            "ExpressionAttributeNames can only be specified when using expressions",
        ),
        (
            json!({ "ExpressionAttributeValues": { ":a": s("") } }),
            "ExpressionAttributeValues can only be specified when using expressions",
        ),
        (
            json!({ "ConditionExpression": "" }),
            "Invalid ConditionExpression: The expression can not be empty;",
        ),
    ];
    db.refuses("DeleteItem", json!({ "Key": key("a") }), COUNTED, &cases).await;
}

#[tokio::test]
async fn the_control_plane_measures_a_table_name_in_utf16_units() {
    let (db, name) = (Db::new().await, "😀".repeat(128));
    let must = format!("Value '{name}' at 'tableName' {MUST}");
    assert_eq!(
        db.refusal("DescribeTable", json!({ "TableName": name })).await,
        format!(
            "2 validation errors detected: {must} have length less than or equal to 255; \
             {must} satisfy regular expression pattern: [a-zA-Z0-9_.-]+"
        )
    );
}
