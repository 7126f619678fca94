//! Query and Scan.

use serde_json::{Value, json};

use crate::support::*;

fn query(attribute: &str, value: &str) -> Value {
    json!({ "KeyConditionExpression": format!("{attribute} = :k"), "ExpressionAttributeValues": { ":k": s(value) } })
}

async fn filled() -> Db {
    let db = Db::new().await;
    for (sort, rank) in [("a", "3"), ("b", "2"), ("c", "1")] {
        db.put(sort, json!({ "rank": s(rank), "tag": s("t"), "colour": s("red"), "price": n(rank), "note": s(sort) })).await;
    }
    db
}

#[tokio::test]
async fn a_page_that_reaches_its_limit_has_a_cursor_even_at_the_end() {
    let db = filled().await;
    let backwards = with(query("pk", "p"), json!({ "Limit": 3, "ScanIndexForward": false }));
    let page = db.ok("Query", backwards.clone()).await;
    assert_eq!((sort_keys(&page), &page["LastEvaluatedKey"]), (vec!["c", "b", "a"], &key("a")));
    let last = db.ok("Query", with(backwards, json!({ "ExclusiveStartKey": key("a") }))).await;
    assert_eq!(last, json!({ "Items": [], "Count": 0, "ScannedCount": 0 }));
}

#[tokio::test]
async fn the_limit_counts_items_before_the_filter() {
    let scan = json!({ "Limit": 2, "Select": "COUNT", "FilterExpression": "note <> :a", "ExpressionAttributeValues": { ":a": s("a") } });
    let page = filled().await.ok("Scan", scan).await;
    assert_eq!(page, json!({ "Count": 1, "ScannedCount": 2, "LastEvaluatedKey": key("b") }));
}

#[tokio::test]
async fn a_page_ends_with_the_item_that_fills_a_megabyte() {
    let db = Db::new().await;
    for sort in ["a", "b", "c", "d"] {
        db.put(sort, sized(sort, 400_000)).await;
    }
    let page = db.ok("Scan", json!({ "ProjectionExpression": "sk" })).await;
    assert_eq!((sort_keys(&page), &page["LastEvaluatedKey"]), (vec!["a", "b", "c"], &key("c")));
}

#[tokio::test]
async fn segments_share_the_items_and_refuse_each_others_cursors() {
    let db = Db::new().await;
    for number in 0..40 {
        db.put("a", json!({ "pk": s(&number.to_string()) })).await;
    }
    let segment = |index| json!({ "Segment": index, "TotalSegments": 3 });
    let mut counts = Vec::new();
    for index in 0..3 {
        counts.push(db.ok("Scan", segment(index)).await["Count"].as_u64().unwrap());
    }
    assert!(counts.iter().sum::<u64>() == 40 && !counts.contains(&0), "{counts:?}");
    let cursor = json!({ "ExclusiveStartKey": db.ok("Scan", segment(0)).await["Items"][0] });
    assert!(
        db.refusal("Scan", with(segment(1), cursor)).await.ends_with("TotalSegments: 3 Segment: 1")
    );
}

#[tokio::test]
async fn an_index_returns_what_it_projects_and_a_local_one_fetches_the_rest() {
    let db = filled().await;
    let first = async |request| db.ok("Query", request).await["Items"][0].take();
    let coloured = first(with(query("colour", "red"), json!({ "IndexName": "Coloured" }))).await;
    assert_eq!(coloured, with(key("a"), json!({ "colour": s("red"), "price": n(3) })));
    let ranked = with(query("pk", "p"), json!({ "IndexName": "Ranked", "ConsistentRead": true }));
    assert_eq!(first(ranked.clone()).await, with(key("c"), json!({ "rank": s("1") })));
    assert_eq!(
        first(with(ranked.clone(), json!({ "Select": "ALL_ATTRIBUTES" }))).await,
        db.get("c").await
    );
    assert_eq!(
        first(with(ranked, json!({ "ProjectionExpression": "note" }))).await,
        json!({ "note": s("c") })
    );
}

#[tokio::test]
async fn a_filter_on_what_an_index_lacks_is_refused_by_query_and_matches_nothing_in_a_scan() {
    let db = filled().await;
    for (index, partition) in [("TagKeys", query("tag", "t")), ("Ranked", query("pk", "p"))] {
        let filter = json!({ "IndexName": index, "FilterExpression": "attribute_exists(note)" });
        assert_eq!(
            db.refusal("Query", with(partition, filter.clone())).await,
            format!(
                "{INVALID}Secondary index {index} does not project one or more filter attributes: [note]"
            )
        );
        assert_eq!(
            db.ok("Scan", filter).await,
            json!({ "Items": [], "Count": 0, "ScannedCount": 3 })
        );
    }
}

#[tokio::test]
async fn select_must_agree_with_the_projection() {
    let db = Db::new().await;
    let select = |select| json!({ "Select": select, "ProjectionExpression": "a" });
    let cases = [
        (
            select("COUNT"),
            "Cannot specify the ProjectionExpression when choosing to get only the Count",
        ),
        (
            select("ALL_PROJECTED_ATTRIBUTES"),
            "Cannot specify the ProjectionExpression when choosing to get ALL_PROJECTED_ATTRIBUTES",
        ),
        (
            json!({ "Select": "ALL_ATTRIBUTES", "AttributesToGet": ["a"] }),
            "Cannot specify the AttributesToGet when choosing to get ALL_ATTRIBUTES",
        ),
        (
            json!({ "Select": "ALL_PROJECTED_ATTRIBUTES" }),
            "ALL_PROJECTED_ATTRIBUTES can be used only when Querying using an IndexName",
        ),
        (
            json!({ "Select": "SPECIFIC_ATTRIBUTES" }),
            "Must specify the AttributesToGet or ProjectionExpression when choosing to get SPECIFIC_ATTRIBUTES",
        ),
    ];
    db.refuses("Scan", json!({}), COUNTED, &cases).await;
    db.refuses("Query", query("pk", "p"), COUNTED, &cases).await;
}

#[tokio::test]
async fn a_global_index_refuses_what_it_cannot_give() {
    let db = Db::new().await;
    let cases = [
        (json!({ "IndexName": "Absent" }), "The table does not have the specified index: Absent"),
        (
            json!({ "ConsistentRead": true }),
            "Consistent reads are not supported on global secondary indexes",
        ),
        (
            json!({ "ProjectionExpression": "sk, note.x" }),
            &format!("{INVALID}Global secondary index TagKeys does not project [note]"),
        ),
        (
            json!({ "Select": "ALL_ATTRIBUTES" }),
            &format!(
                "{INVALID}Select type ALL_ATTRIBUTES is not supported for global secondary index \
                 TagKeys because its projection type is not ALL"
            ),
        ),
    ];
    let index = json!({ "IndexName": "TagKeys" });
    db.refuses("Scan", index.clone(), "", &cases).await;
    db.refuses("Query", with(query("tag", "t"), index), "", &cases).await;
}

#[tokio::test]
async fn a_query_refuses_a_cursor_or_a_filter_that_does_not_fit_its_keys() {
    let db = Db::new().await;
    let start = |key| json!({ "ExclusiveStartKey": key });
    let cases = [
        (start(json!({ "pk": s("p") })), "The provided starting key is invalid"),
        (start(with(key("z"), json!({ "extra": n(1) }))), "The provided starting key is invalid"),
        (
            start(with(key("z"), json!({ "sk": n(1) }))),
            &format!("The provided starting key is invalid: {KEY_MISMATCH}"),
        ),
        (
            start(with(key("z"), json!({ "pk": s("q") }))),
            "The provided starting key is outside query boundaries based on provided conditions",
        ),
        (start(key("a")), "The provided starting key does not match the range key predicate"),
        (
            json!({ "FilterExpression": "sk = :k" }),
            "Filter Expression can only contain non-primary key attributes: Primary key attribute: sk",
        ),
        (
            json!({ "KeyConditionExpression": null, "ExpressionAttributeValues": null }),
            "Either the KeyConditions or KeyConditionExpression parameter must be specified in the request.",
        ),
    ];
    let range = with(query("pk", "p"), json!({ "KeyConditionExpression": "pk = :k AND sk > :k" }));
    db.refuses("Query", range, "", &cases).await;
    let scan = db.refusal("Scan", start(json!({ "pk": s("p") }))).await;
    assert_eq!(scan, "The provided starting key is invalid");
}

#[tokio::test]
async fn a_segment_must_be_one_of_the_total() {
    let db = Db::new().await;
    for (request, words) in [
        (json!({ "Segment": 0 }), "The TotalSegments parameter is required"),
        (json!({ "TotalSegments": 2 }), "The Segment parameter is required"),
        (json!({ "Segment": 2, "TotalSegments": 2 }), "must be less than parameter TotalSegments"),
        (json!({ "Segment": -1, "TotalSegments": 2 }), "Value at 'Segment' failed"),
        (
            json!({ "Segment": 0, "TotalSegments": 1_000_001 }),
            "value less than or equal to 1000000",
        ),
    ] {
        let message = db.refusal("Scan", request).await;
        assert!(message.contains(words), "{message}");
    }
}
