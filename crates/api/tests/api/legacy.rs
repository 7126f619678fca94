//! The parameters that came before expressions.

use serde_json::{Value, json};

use crate::support::*;

fn test(operator: &str, operands: &[Value]) -> Value {
    json!({ "ComparisonOperator": operator, "AttributeValueList": operands })
}

async fn filled() -> Db {
    let db = Db::new().await;
    db.put("a", json!({ "v": n(1) })).await;
    db.put("b", json!({ "v": n(2) })).await;
    db.put("c", json!({ "v": s("word") })).await;
    db.put("d", json!({ "v": { "SS": ["or"] } })).await;
    db.put("e", json!({ "dotted.name": n(1) })).await;
    db
}

#[tokio::test]
async fn each_comparison_operator_picks_its_items() {
    let db = filled().await;
    for (condition, expected) in [
        (test("EQ", &[n(1)]), "a"),
        (test("NE", &[n(1)]), "bcde"),
        (test("LT", &[n(2)]), "a"),
        (test("LE", &[n(2)]), "ab"),
        (test("GT", &[n(1)]), "b"),
        (test("GE", &[n(1)]), "ab"),
        (test("NULL", &[]), "e"),
        (test("NOT_NULL", &[]), "abcd"),
        (test("CONTAINS", &[s("or")]), "cd"),
        (test("NOT_CONTAINS", &[s("or")]), "ab"),
        (test("BEGINS_WITH", &[s("wo")]), "c"),
        (test("IN", &[n(2), n(3)]), "b"),
        (test("BETWEEN", &[n(-1), n(1)]), "a"),
    ] {
        let page = db.ok("Scan", json!({ "ScanFilter": { "v": condition } })).await;
        assert_eq!(sort_keys(&page).concat(), expected, "{condition}");
    }
}

#[tokio::test]
async fn a_query_takes_key_conditions_a_joined_filter_and_literal_names() {
    let request = json!({
        "KeyConditions": { "pk": test("EQ", &[s("p")]), "sk": test("GT", &[s("a")]) },
        "QueryFilter": { "v": test("LE", &[n(2)]), "dotted.name": test("NOT_NULL", &[]) },
        "ConditionalOperator": "OR",
        "AttributesToGet": ["v", "dotted.name"],
    });
    let page = filled().await.ok("Query", request).await;
    assert_eq!(page["Items"], json!([{ "v": n(2) }, { "dotted.name": n(1) }]));
}

#[tokio::test]
async fn expected_guards_a_write() {
    let db = filled().await;
    for (expected, holds) in [
        (json!({ "v": { "Value": n(1) } }), true),
        (json!({ "v": { "Value": n(2), "Exists": true } }), false),
        (json!({ "v": { "Exists": false } }), false),
        (
            json!({ "v": { "ComparisonOperator": "GT", "Value": n(0) }, "w": { "Exists": false } }),
            true,
        ),
    ] {
        let outcome = db.call("UpdateItem", json!({ "Key": key("a"), "Expected": expected })).await;
        assert_eq!(
            outcome.err().map(|f| f.kind),
            (!holds).then_some("ConditionalCheckFailedException")
        );
    }
}

#[tokio::test]
async fn attribute_updates_put_add_and_delete() {
    let db = Db::new().await;
    db.put(
        "a",
        json!({ "n": n(1), "l": { "L": [n(1)] }, "set": { "SS": ["x", "y"] }, "gone": n(0) }),
    )
    .await;
    let updates = json!({
        "new": { "Value": s("v") },
        "n": { "Action": "ADD", "Value": n(2) },
        "l": { "Action": "ADD", "Value": { "L": [n(2)] } },
        "set": { "Action": "DELETE", "Value": { "SS": ["x"] } },
        "gone": { "Action": "DELETE" },
    });
    db.ok("UpdateItem", json!({ "Key": key("a"), "AttributeUpdates": updates })).await;
    let after =
        json!({ "new": s("v"), "n": n(3), "l": { "L": [n(1), n(2)] }, "set": { "SS": ["y"] } });
    assert_eq!(db.get("a").await, with(key("a"), after));

    let add = json!({ "Key": key("a"), "AttributeUpdates": { "new": { "Action": "ADD", "Value": n(1) } } });
    assert_eq!(
        db.refusal("UpdateItem", add).await,
        format!("{INVALID}Type mismatch for attribute to update")
    );
}

#[tokio::test]
async fn attribute_updates_that_only_delete_make_no_item() {
    let db = Db::new().await;
    let delete = json!({ "Key": key("a"), "AttributeUpdates": { "v": { "Action": "DELETE" } } });
    db.ok("UpdateItem", delete.clone()).await;
    assert_eq!(db.count().await, 0);
    let guarded = with(delete, json!({ "Expected": { "v": { "Value": n(1) } } }));
    assert_eq!(db.fails("UpdateItem", guarded).await.kind, "ConditionalCheckFailedException");
}

#[tokio::test]
async fn a_malformed_condition_or_update_is_refused() {
    let expected = |entry| json!({ "Expected": { "a": entry } });
    let update = |entry| json!({ "AttributeUpdates": { "a": entry } });
    let cases = [
        (expected(json!({})), "Value must be provided when Exists is null for Attribute: a"),
        (
            expected(json!({ "Exists": true })),
            "Value must be provided when Exists is true for Attribute: a",
        ),
        (
            expected(json!({ "Exists": false, "Value": n(1) })),
            "Value cannot be used when Exists is false for Attribute: a",
        ),
        (
            expected(with(test("EQ", &[n(1)]), json!({ "Value": n(1) }))),
            "Value and AttributeValueList cannot be used together for Attribute: a",
        ),
        (
            expected(with(test("NULL", &[]), json!({ "Exists": true }))),
            "Exists and ComparisonOperator cannot be used together for Attribute: a",
        ),
        (
            expected(json!({ "ComparisonOperator": "LT" })),
            "Value or AttributeValueList must be used with ComparisonOperator: LT for Attribute: a",
        ),
        (
            expected(json!({ "AttributeValueList": [] })),
            "AttributeValueList can only be used with a ComparisonOperator for Attribute: a",
        ),
        (
            expected(test("NULL", &[n(1)])),
            "Invalid number of argument(s) for the NULL ComparisonOperator",
        ),
        (
            expected(test("BEGINS_WITH", &[n(1)])),
            "ComparisonOperator BEGINS_WITH is not valid for N AttributeValue type",
        ),
        (
            expected(test("IN", &[n(1), s("1")])),
            "AttributeValues inside AttributeValueList must be of same type",
        ),
        (
            update(json!({ "Action": "PUT" })),
            "Only DELETE action is allowed when no attribute value is specified",
        ),
        (
            update(json!({ "Action": "ADD", "Value": s("") })),
            "ADD action is not supported for the type S",
        ),
        (
            update(json!({ "Action": "DELETE", "Value": n(1) })),
            "DELETE action with value is not supported for the type N",
        ),
    ];
    let prefix = format!("{COUNTED}{INVALID}");
    Db::new().await.refuses("UpdateItem", json!({ "Key": key("a") }), &prefix, &cases).await;
}

#[tokio::test]
async fn a_malformed_legacy_query_is_refused() {
    let partition = json!({ "KeyConditions": { "pk": test("EQ", &[s("p")]) } });
    let cases = [
        (
            json!({ "KeyConditions": { "pk": test("NE", &[s("p")]) } }),
            "Attempted conditional constraint is not an indexable operation",
        ),
        (
            json!({ "QueryFilter": { "sk": test("NULL", &[]) } }),
            "QueryFilter can only contain non-primary key attributes: Primary key attribute: sk",
        ),
        (
            json!({ "QueryFilter": { "v": test("BETWEEN", &[n(10), n(9)]) } }),
            "The BETWEEN condition was provided a range where the lower bound is greater than the upper bound",
        ),
        (
            json!({ "ConditionalOperator": "OR" }),
            "ConditionalOperator can only be used when Filter or Expected has two or more elements",
        ),
        (
            json!({ "ConditionalOperator": "XOR", "Select": "?" }),
            "Failed to satisfy constraint: Member must satisfy enum value set: [ALL, OR]",
        ),
        (
            json!({ "AttributesToGet": ["a", "a"] }),
            &format!("{INVALID}Duplicate value in attribute name: a"),
        ),
        (
            json!({ "AttributesToGet": ["a"], "FilterExpression": "a = b" }),
            "Can not use both expression and non-expression parameters in the same request: \
             Non-expression parameters: {AttributesToGet, KeyConditions} Expression parameters: {FilterExpression}",
        ),
    ];
    Db::new().await.refuses("Query", partition, "", &cases).await;
}
