//! Attribute values: what is kept, and what is refused.

use serde_json::{Value, json};

use crate::support::*;

const NESTING: &str = "Nesting Levels have exceeded supported limits: Attributes in the item have \
                       nested levels beyond supported limit";

fn holding(value: Value) -> Value {
    json!({ "Item": with(key("a"), json!({ "v": value })) })
}

#[tokio::test]
async fn every_type_comes_back_with_numbers_normalised_and_sets_in_order() {
    let db = Db::new().await;
    let digits = "12345678901234567890123456789012345678";
    let same = json!({
        "s": s(""), "n": n(digits), "b": { "B": "AP8=" }, "t": { "BOOL": false }, "z": { "NULL": true },
        "l": { "L": [{ "L": [] }, { "M": {} }] }, "deep": nested(31),
    });
    let sent = json!({ "e": n("+1.50e2"), "ss": { "SS": ["b", ""] }, "ns": { "NS": ["10", "9.0"] }, "bs": { "BS": ["/w==", ""] } });
    let kept = json!({ "e": n(150), "ss": { "SS": ["", "b"] }, "ns": { "NS": ["9", "10"] }, "bs": { "BS": ["", "/w=="] } });
    db.put("a", with(same.clone(), sent)).await;
    assert_eq!(db.get("a").await, with(with(key("a"), same), kept));
}

#[tokio::test]
async fn a_value_that_dynamodb_cannot_hold_is_refused_in_its_words() {
    let db = Db::new().await;
    let invalid = [
        (holding(json!({ "SS": [] })), "An string set  may not be empty"),
        (holding(json!({ "NS": [] })), "An number set  may not be empty"),
        (holding(json!({ "BS": [] })), "Binary sets should not be empty"),
        (
            holding(json!({ "NULL": false })),
            "Null attribute value types must have the value of true",
        ),
        (
            holding(json!({ "SS": ["z", "c", "z", "a"] })),
            r#"Input collection ["c", "z", "z", "a"] contains duplicates."#,
        ),
        (holding(json!({ "NS": ["1", "1.0"] })), "Input collection contains duplicates."),
        (
            holding(json!({ "BS": ["/w==", "AQ==", "AQ=="] })),
            r#"Input collection ["AQ==","/w==","AQ=="]of type BS contains duplicates."#,
        ),
    ];
    db.refuses("PutItem", json!({}), &format!("{COUNTED}{INVALID}"), &invalid).await;
    let others = [
        (
            holding(json!({})),
            "Supplied AttributeValue is empty, must contain exactly one of the supported datatypes",
        ),
        (
            holding(json!({ "S": "", "N": "1" })),
            "Supplied AttributeValue has more than one datatypes set, must contain exactly one of the supported datatypes",
        ),
        (holding(n("1 ")), "The parameter cannot be converted to a numeric value: 1 "),
        (
            holding(n("1".repeat(39))),
            "Attempting to store more than 38 significant digits in a Number",
        ),
        (
            holding(n("1e999999999999")),
            "Number overflow. Attempting to store a number with magnitude larger than supported range",
        ),
        (
            holding(n("0e-131")),
            "Number underflow. Attempting to store a number with magnitude smaller than supported range",
        ),
        (holding(nested(32)), NESTING),
        (holding(json!({ "M": { "": s("") } })), "Empty attribute name"),
        (json!({ "Item": { "a": nested(40), "": s("") } }), "Empty attribute name"),
    ];
    db.refuses("PutItem", json!({}), COUNTED, &others).await;
    assert_eq!(db.count().await, 0);
}

#[tokio::test]
async fn bad_base64_is_a_serialization_error() {
    let db = Db::new().await;
    for value in [json!({ "B": "abc" }), json!({ "B": "!!!!" }), json!({ "BS": ["AA==", "A"] })] {
        assert_eq!(db.fails("PutItem", holding(value)).await.kind, "SerializationException");
    }
}

#[tokio::test]
async fn reads_word_a_bad_value_bare_and_batch_writes_in_the_older_way() {
    let db = Db::new().await;
    let twice = json!({ "SS": ["b", "a", "b"] });
    let newer = format!(r#"{INVALID}Input collection ["a", "b", "b"] contains duplicates."#);
    let older = format!("{INVALID}Input collection [b, a, b] contains duplicates.");
    assert_eq!(db.refusal("GetItem", json!({ "Key": { "pk": twice } })).await, newer);
    let batch = json!({ "RequestItems": { "Shop": [{ "PutRequest": holding(twice.clone()) }] } });
    assert_eq!(db.refusal("BatchWriteItem", batch).await, older);
    let scan =
        json!({ "FilterExpression": "a = :v", "ExpressionAttributeValues": { ":v": twice } });
    assert_eq!(db.refusal("Scan", scan).await, newer);
}

#[tokio::test]
async fn an_item_may_have_409600_bytes_and_no_more_however_it_is_put() {
    let db = Db::new().await;
    let puts = |bytes| {
        let put = json!({ "TableName": "Shop", "Item": sized("a", bytes) });
        [
            ("BatchWriteItem", json!({ "RequestItems": { "Shop": [{ "PutRequest": put }] } })),
            ("TransactWriteItems", json!({ "TransactItems": [{ "Put": put }] })),
            ("PutItem", put),
        ]
    };
    for (operation, request) in puts(409_601) {
        assert_eq!(
            db.refusal(operation, request).await,
            "Item size has exceeded the maximum allowed size"
        );
    }
    for (operation, request) in puts(409_600) {
        db.ok(operation, request).await;
    }
}

#[tokio::test]
async fn an_operand_may_be_deeper_than_an_item_but_cannot_be_stored() {
    let db = Db::new().await;
    let update = |expression: &str, maps| json!({ "Key": key("a"), "UpdateExpression": expression, "ExpressionAttributeValues": { ":v": nested(maps) } });
    let compared = with(update("REMOVE a", 32), json!({ "ConditionExpression": "a = :v" }));
    assert_eq!(db.fails("UpdateItem", compared).await.kind, "ConditionalCheckFailedException");
    assert_eq!(db.refusal("UpdateItem", update("SET a = :v", 32)).await, NESTING);
    db.ok("UpdateItem", update("SET a = :v", 31)).await;
    assert_eq!(db.refusal("UpdateItem", update("SET a.m = :v", 31)).await, NESTING);
}

#[tokio::test]
async fn an_update_cannot_store_a_name_that_a_put_could_not() {
    let db = Db::new().await;
    db.put("a", json!({ "m": { "M": {} } })).await;
    let updates = |name: String| {
        let set = |expression: &str| json!({ "UpdateExpression": expression, "ExpressionAttributeNames": { "#n": name }, "ExpressionAttributeValues": { ":v": n(1) } });
        let legacy = json!({ "AttributeUpdates": { (name.as_str()): { "Value": n(1) } } });
        [set("SET #n = :v"), set("SET m.#n = :v"), legacy]
            .map(|update| with(update, json!({ "Key": key("a") })))
    };
    for update in updates("x".repeat(65_536)) {
        let refusal = db.refusal("UpdateItem", update).await;
        assert!(refusal.contains("Attribute name is too large"), "{refusal}");
    }
    for update in updates("x".repeat(65_535)) {
        db.ok("UpdateItem", update).await;
    }
}
