//! PutItem, UpdateItem, DeleteItem and GetItem.

use serde_json::{Value, json};

use crate::support::*;

const EMPTY: &str = "The AttributeValue for a key attribute cannot contain an empty string value.";
const NOT_VALID: &str = "One or more parameter values are not valid.";

fn set(sort: &str, name: &str, value: Value) -> Value {
    json!({
        "Key": key(sort), "UpdateExpression": "SET #a = :v",
        "ExpressionAttributeNames": { "#a": name }, "ExpressionAttributeValues": { ":v": value },
    })
}

#[tokio::test]
async fn an_update_returns_the_form_that_was_asked_for() {
    let db = Db::new().await;
    let map = |x| json!({ "M": { "x": n(x), "y": n(0) } });
    let old = json!({ "m": map(1), "gone": s("g"), "kept": s("k") });
    for (form, expected) in [
        ("NONE", Value::Null),
        ("ALL_OLD", with(key("a"), old.clone())),
        ("ALL_NEW", with(key("a"), json!({ "m": map(2), "kept": s("k") }))),
        ("UPDATED_OLD", json!({ "m": { "M": { "x": n(1) } }, "gone": s("g") })),
        ("UPDATED_NEW", json!({ "m": { "M": { "x": n(2) } } })),
    ] {
        db.put("a", old.clone()).await;
        let request = json!({
            "Key": key("a"), "UpdateExpression": "SET m.x = m.x + :one REMOVE gone",
            "ExpressionAttributeValues": { ":one": n(1) }, "ReturnValues": form,
        });
        assert_eq!(db.ok("UpdateItem", request).await["Attributes"], expected, "{form}");
    }
}

#[tokio::test]
async fn attributes_are_left_out_when_there_are_none_to_return() {
    let db = Db::new().await;
    let old = json!({ "Item": key("a"), "Key": key("b"), "ReturnValues": "ALL_OLD" });
    assert_eq!(db.ok("PutItem", old.clone()).await, json!({}));
    assert_eq!(db.ok("DeleteItem", old.clone()).await, json!({}));
    assert_eq!(db.ok("PutItem", old).await, json!({ "Attributes": key("a") }));
    let remove =
        json!({ "Key": key("a"), "UpdateExpression": "REMOVE x", "ReturnValues": "UPDATED_NEW" });
    assert_eq!(db.ok("UpdateItem", remove).await, json!({}));
}

#[tokio::test]
async fn an_update_with_nothing_to_do_makes_the_item() {
    let db = Db::new().await;
    db.ok("UpdateItem", json!({ "Key": key("a") })).await;
    assert_eq!(db.get("a").await, key("a"));
}

#[tokio::test]
async fn a_projection_that_finds_nothing_gives_an_empty_item() {
    let db = Db::new().await;
    db.put("a", json!({})).await;
    let get = json!({ "Key": key("a"), "ProjectionExpression": "absent" });
    assert_eq!(db.ok("GetItem", get).await, json!({ "Item": {} }));
}

#[tokio::test]
async fn a_failed_condition_returns_the_stored_item_only_when_asked() {
    let db = Db::new().await;
    db.put("a", json!({ "v": n(1) })).await;
    let request = json!({ "Item": key("a"), "Key": key("a"), "ConditionExpression": "attribute_not_exists(pk)" });
    for operation in ["PutItem", "UpdateItem", "DeleteItem"] {
        let failure = db.fails(operation, request.clone()).await;
        assert_eq!(
            (failure.kind, &failure.body["Item"]),
            ("ConditionalCheckFailedException", &Value::Null)
        );
        let asking =
            with(request.clone(), json!({ "ReturnValuesOnConditionCheckFailure": "ALL_OLD" }));
        assert_eq!(db.fails(operation, asking).await.body["Item"], db.get("a").await);
    }
}

#[tokio::test]
async fn a_key_must_be_exactly_the_tables() {
    let db = Db::new().await;
    let changed = |more| json!({ "Key": with(key("a"), more) });
    let cases = [
        (json!({ "Key": { "pk": s("p") } }), KEY_MISMATCH),
        (changed(json!({ "extra": s("x") })), KEY_MISMATCH),
        (changed(json!({ "sk": n(1) })), KEY_MISMATCH),
        (changed(json!({ "sk": s("") })), &format!("{NOT_VALID} {EMPTY} Key: sk")),
        (
            changed(json!({ "pk": s(&"é".repeat(1025)) })),
            &format!("{INVALID}Size of hashkey has exceeded the maximum size limit of2048 bytes"),
        ),
        (
            changed(json!({ "sk": s(&"x".repeat(1025)) })),
            &format!(
                "{INVALID}Aggregated size of all range keys has exceeded the size limit of 1024 bytes"
            ),
        ),
    ];
    for operation in ["GetItem", "UpdateItem", "DeleteItem"] {
        db.refuses(operation, json!({}), "", &cases).await;
    }
}

#[tokio::test]
async fn a_put_names_the_key_attribute_and_the_first_index_that_refuse_it() {
    let db = Db::new().await;
    let item = |more| json!({ "Item": with(key("a"), more) });
    let cases = [
        (json!({ "Item": { "pk": s("p") } }), "Missing the key sk in the item"),
        (item(json!({ "sk": n(1) })), "Type mismatch for key sk expected: S actual: N"),
        (
            item(json!({ "tag": n(1) })),
            "Type mismatch for Index Key tag Expected: S Actual: N IndexName: TagKeys",
        ),
        (
            item(json!({ "rank": s(&"x".repeat(1025)) })),
            "Size limit exceeded for Index Key rank Actual Size: 1025 bytes Max Size: 1024 bytes IndexName: Ranked",
        ),
    ];
    db.refuses("PutItem", json!({}), INVALID, &cases).await;
    assert_eq!(
        db.refusal("PutItem", item(json!({ "colour": s("") }))).await,
        format!(
            "{NOT_VALID} A value specified for a secondary index key is not supported. {EMPTY} \
             IndexName: Coloured, IndexKey: colour"
        )
    );
}

#[tokio::test]
async fn an_update_that_does_not_fit_the_item_changes_nothing() {
    let db = Db::new().await;
    db.put("a", json!({ "word": s("w") })).await;
    let update = |expression| json!({ "UpdateExpression": expression, "ExpressionAttributeValues": { ":v": n(1) } });
    let cases = [
        (
            update("SET a = absent + :v"),
            "The provided expression refers to an attribute that does not exist in the item",
        ),
        (update("ADD word :v"), "An operand in the update expression has an incorrect data type"),
        (
            update("SET word.part = :v"),
            "The document path provided in the update expression is invalid for update",
        ),
        (
            update("SET sk = :v"),
            &format!("{INVALID}Cannot update attribute sk. This attribute is part of the key"),
        ),
        (
            set("a", "tag", s("")),
            &format!(
                "{NOT_VALID} The update expression attempted to update a secondary index key to a \
                 value that is not supported. {EMPTY}"
            ),
        ),
    ];
    db.refuses("UpdateItem", json!({ "Key": key("a") }), "", &cases).await;
    assert_eq!(db.get("a").await, with(key("a"), json!({ "word": s("w") })));
}

#[tokio::test]
async fn an_update_is_held_to_the_size_of_its_result_and_of_what_it_states() {
    const TOO_LARGE: &str = "Item size to update has exceeded the maximum allowed size";
    let db = Db::new().await;
    db.ok("UpdateItem", set("a", "pad", sized("a", 409_600)["pad"].take())).await;
    assert_eq!(db.refusal("UpdateItem", set("a", "x", s(""))).await, TOO_LARGE);

    db.put("b", json!({ "c": s("") })).await;
    let unused = |bytes| {
        let expression = json!({ "UpdateExpression": "SET #a = if_not_exists(#a, :v)" });
        with(set("b", "c", s(&"x".repeat(bytes))), expression)
    };
    db.ok("UpdateItem", unused(409_599)).await;
    assert_eq!(db.refusal("UpdateItem", unused(409_600)).await, TOO_LARGE);
}

#[tokio::test]
async fn only_a_table_with_a_local_index_reports_its_collections() {
    let db = Db::new().await;
    let size = json!({ "ReturnItemCollectionMetrics": "SIZE" });
    let metrics =
        json!({ "ItemCollectionKey": { "pk": s("p") }, "SizeEstimateRangeGB": [0.0, 1.0] });
    for operation in ["PutItem", "UpdateItem", "DeleteItem"] {
        let request = with(size.clone(), json!({ "Item": key("a"), "Key": key("a") }));
        assert_eq!(db.ok(operation, request).await["ItemCollectionMetrics"], metrics);
    }
    let put = |item| json!({ "PutRequest": { "Item": item } });
    let tables = json!({ "Shop": [put(key("a")), put(key("b"))], "Plain": [put(key("a"))] });
    let batch = db.ok("BatchWriteItem", with(size, json!({ "RequestItems": tables }))).await;
    assert_eq!(batch["ItemCollectionMetrics"], json!({ "Shop": [metrics] }));
}

#[tokio::test]
async fn an_item_shares_its_limit_with_its_local_index_entries() {
    let db = Db::new().await;
    // `rank` adds 5 bytes to the item, and makes an entry of 11.
    let ranked = |bytes| json!({ "Item": with(sized("a", bytes), json!({ "rank": s("1") })) });
    db.ok("PutItem", ranked(409_584)).await;
    assert!(db.refusal("PutItem", ranked(409_585)).await.starts_with("Item size has exceeded"));
    let longer = db.refusal("UpdateItem", set("a", "rank", s("12"))).await;
    assert!(longer.starts_with("Item size to update"), "{longer}");
}

#[tokio::test]
async fn a_failed_condition_does_not_hide_a_value_that_no_index_key_can_have() {
    let guarded =
        with(set("a", "tag", n(1)), json!({ "ConditionExpression": "attribute_exists(pk)" }));
    assert_eq!(
        Db::new().await.refusal("UpdateItem", guarded).await,
        format!(
            "{INVALID}Type mismatch for Index Key tag Expected: S Actual: N IndexName: TagKeys"
        )
    );
}

#[tokio::test]
async fn no_path_may_go_inside_a_key_attribute() {
    let db = Db::new().await;
    let prefix = "Key attributes must be scalars; list random access '[]' and map lookup '.' are not allowed: ";
    for (operation, request, ending) in [
        ("GetItem", json!({ "ProjectionExpression": "a.b, sk[0]" }), "Key: sk"),
        ("UpdateItem", json!({ "UpdateExpression": "REMOVE colour.part" }), "IndexKey: colour"),
        ("Scan", json!({ "FilterExpression": "attribute_exists(tag.part)" }), "IndexKey: tag"),
    ] {
        db.refuses(operation, json!({ "Key": key("a") }), prefix, &[(request, ending)]).await;
    }
}
