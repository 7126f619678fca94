//! Streams. A store may have one shard or many, so nothing here counts on either.

use super::*;

const TRIMMED: &str = "TrimmedDataAccessException";

fn recording(view: &str) -> Value {
    json!({"StreamSpecification": {"StreamEnabled": true, "StreamViewType": view}})
}

/// A server with an `Orders` table that has a stream, and the request member that names it.
async fn start(view: &str) -> (Db, Value) {
    let db = start_stopped_clock(Options::default()).await;
    let created = db.ok("CreateTable", with(orders(), recording(view))).await;
    (db, json!({"StreamArn": created["TableDescription"]["LatestStreamArn"]}))
}

fn order(id: &str, version: u64) -> Value {
    json!({"OrderId": {"S": id}, "v": {"N": version.to_string()}})
}

async fn put(db: &Db, item: Value) {
    db.ok("PutItem", on_orders(json!({"Item": item}))).await;
}

/// The request members that name each shard, found one page of one at a time.
async fn shards(db: &Db, stream: &Value) -> Vec<Value> {
    let (mut shards, mut after) = (Vec::new(), Value::Null);
    loop {
        let request = with(stream.clone(), json!({"Limit": 1, "ExclusiveStartShardId": after}));
        let mut page = db.ok("DescribeStream", request).await["StreamDescription"].take();
        shards.push(with(stream.clone(), json!({"ShardId": page["Shards"][0]["ShardId"]})));
        after = page["LastEvaluatedShardId"].take();
        if after.is_null() {
            return shards;
        }
    }
}

fn seek(shard: &Value, kind: &str, record: &Value) -> Value {
    let number = &record["dynamodb"]["SequenceNumber"];
    with(shard.clone(), json!({"ShardIteratorType": kind, "SequenceNumber": number}))
}

async fn iterator(db: &Db, shard: &Value, kind: &str) -> Value {
    db.ok("GetShardIterator", seek(shard, kind, &Value::Null)).await
}

/// Every record from an iterator on, two at a time, and whether the shard is still open.
async fn drain(db: &Db, mut iterator: Value) -> (Vec<Value>, bool) {
    let mut all = Vec::new();
    loop {
        let page = db.ok("GetRecords", with(iterator, json!({"Limit": 2}))).await;
        let records = page["Records"].as_array().unwrap();
        assert!(records.len() <= 2);
        all.extend(records.clone());
        match page.get("NextShardIterator") {
            Some(next) if !records.is_empty() => iterator = json!({"ShardIterator": next}),
            next => return (all, next.is_some()),
        }
    }
}

/// Each shard that has records, with them.
async fn records_by_shard(db: &Db, stream: &Value) -> Vec<(Value, Vec<Value>)> {
    let mut found = Vec::new();
    for shard in shards(db, stream).await {
        let (records, _) = drain(db, iterator(db, &shard, "TRIM_HORIZON").await).await;
        found.extend((!records.is_empty()).then_some((shard, records)));
    }
    found
}

/// The shard and the records of a stream in which only one item has been written.
async fn only_shard(db: &Db, stream: &Value) -> (Value, Vec<Value>) {
    let [shard] = records_by_shard(db, stream).await.try_into().unwrap();
    shard
}

#[tokio::test]
async fn each_view_records_its_images_and_nothing_for_a_write_that_changes_nothing() {
    let views = [
        ("KEYS_ONLY", false, false),
        ("NEW_IMAGE", false, true),
        ("OLD_IMAGE", true, false),
        ("NEW_AND_OLD_IMAGES", true, true),
    ];
    for (view, has_old, has_new) in views {
        let (db, stream) = start(view).await;
        let key = json!({"OrderId": {"S": "a"}});
        for version in [1, 1, 2] {
            put(&db, order("a", version)).await;
        }
        for _ in 0..2 {
            db.ok("DeleteItem", on_orders(json!({"Key": key}))).await;
        }

        let (_, records) = only_shard(&db, &stream).await;
        let expected =
            [("INSERT", None, Some(1)), ("MODIFY", Some(1), Some(2)), ("REMOVE", Some(2), None)];
        assert_eq!(records.len(), expected.len());
        for (record, (event, old, new)) in records.iter().zip(expected) {
            let image =
                |version: Option<u64>, shown| version.filter(|_| shown).map(|v| order("a", v));
            let change = &record["dynamodb"];
            assert_eq!((&record["eventName"], record.get("userIdentity")), (&json!(event), None));
            assert_eq!((&change["Keys"], &change["StreamViewType"]), (&key, &json!(view)));
            assert_eq!(change.get("OldImage").cloned(), image(old, has_old));
            assert_eq!(change.get("NewImage").cloned(), image(new, has_new));
        }
    }
}

#[tokio::test]
async fn racing_writes_are_recorded_once_each_and_in_order_for_each_item() {
    let (db, stream) = start("NEW_IMAGE").await;
    let writer = async |id: usize| {
        for _ in 0..10 {
            let add = db.client().update_item().table_name("Orders").key("OrderId", s(id % 3));
            let add = add.update_expression("ADD v :one").expression_attribute_values(":one", n(1));
            add.send().await.unwrap();
        }
    };
    futures_util::future::join_all((0..6).map(writer)).await;

    let mut versions = [0; 3];
    for (_, records) in records_by_shard(&db, &stream).await {
        assert!(records.is_sorted_by_key(|record| record["dynamodb"]["SequenceNumber"].as_str()));
        for change in records.iter().map(|record| &record["dynamodb"]) {
            let id = change["Keys"]["OrderId"]["S"].as_str().unwrap();
            let version = &mut versions[id.parse::<usize>().unwrap()];
            *version += 1;
            assert_eq!(change["NewImage"], order(id, *version));
        }
    }
    assert_eq!(versions, [20; 3]);
}

#[tokio::test]
async fn each_kind_of_iterator_starts_where_it_says() {
    let (db, stream) = start("NEW_IMAGE").await;
    for version in 0..5 {
        put(&db, order("a", version)).await;
    }
    let (shard, records) = only_shard(&db, &stream).await;
    for (kind, first) in [("AT_SEQUENCE_NUMBER", 2), ("AFTER_SEQUENCE_NUMBER", 3)] {
        let iterator = db.ok("GetShardIterator", seek(&shard, kind, &records[2])).await;
        assert_eq!(drain(&db, iterator).await.0, records[first..]);
    }

    let latest = iterator(&db, &shard, "LATEST").await;
    assert_eq!(drain(&db, latest.clone()).await, (Vec::new(), true));
    put(&db, order("a", 5)).await;
    assert_eq!(drain(&db, latest).await.0[0]["dynamodb"]["NewImage"], order("a", 5));
}

#[tokio::test]
async fn a_delete_by_ttl_is_marked_as_the_services() {
    let (db, stream) = start("OLD_IMAGE").await;
    let ttl = json!({"TimeToLiveSpecification": {"AttributeName": "v", "Enabled": true}});
    db.ok("UpdateTimeToLive", on_orders(ttl)).await;
    let item = order("a", db.engine().clock().now().0 / 1000 + 60);
    put(&db, item.clone()).await;
    pass(&db, HOUR).await;

    let (_, records) = only_shard(&db, &stream).await;
    assert_eq!(
        (&records[1]["eventName"], &records[1]["dynamodb"]["OldImage"]),
        (&json!("REMOVE"), &item)
    );
    let service = json!({"Type": "Service", "PrincipalId": "dynamodb.amazonaws.com"});
    assert_eq!(records[1]["userIdentity"], service);
}

#[tokio::test]
async fn records_last_a_day_and_iterators_a_quarter_of_an_hour() {
    let (db, stream) = start("NEW_IMAGE").await;
    put(&db, order("a", 1)).await;
    pass(&db, 24 * HOUR - Duration::from_secs(60)).await;
    put(&db, order("a", 2)).await;
    let (shard, records) = only_shard(&db, &stream).await;
    let oldest = iterator(&db, &shard, "TRIM_HORIZON").await;

    pass(&db, Duration::from_secs(120)).await;
    assert_eq!(only_shard(&db, &stream).await.1, records[1..]);
    refused(&db, "GetRecords", oldest.clone(), TRIMMED, "").await;
    refused(&db, "GetShardIterator", seek(&shard, "AT_SEQUENCE_NUMBER", &records[0]), TRIMMED, "")
        .await;

    pass(&db, HOUR / 4).await;
    refused(&db, "GetRecords", oldest, "ExpiredIteratorException", "15 minutes").await;
}

#[tokio::test]
async fn a_closed_stream_can_be_read_to_its_end_for_another_day() {
    let (db, stream) = start("NEW_IMAGE").await;
    put(&db, order("a", 1)).await;
    refused(&db, "UpdateTable", on_orders(recording("KEYS_ONLY")), INVALID, "already has").await;
    db.ok("UpdateTable", on_orders(json!({"StreamSpecification": {"StreamEnabled": false}}))).await;
    put(&db, order("a", 2)).await;
    db.ok("DeleteTable", on_orders(json!({}))).await;

    let (shard, records) = only_shard(&db, &stream).await;
    assert_eq!(records.len(), 1);
    assert!(!drain(&db, iterator(&db, &shard, "TRIM_HORIZON").await).await.1);
    let described = db.ok("DescribeStream", stream.clone()).await["StreamDescription"].take();
    assert_eq!(described["StreamStatus"], "DISABLED");
    let mut shards = described["Shards"].as_array().unwrap().iter();
    let range = &shards.find(|s| s["ShardId"] == shard["ShardId"]).unwrap()["SequenceNumberRange"];
    assert_eq!(range["EndingSequenceNumber"], records[0]["dynamodb"]["SequenceNumber"]);

    pass(&db, 24 * HOUR).await;
    refused(&db, "DescribeStream", stream, NOT_FOUND, "Stream: arn:").await;
    refused(&db, "ListStreams", on_orders(json!({})), NOT_FOUND, "Orders").await;
}

#[tokio::test]
async fn streams_are_listed_page_by_page_with_those_that_were_turned_off() {
    let (db, first) = start("KEYS_ONLY").await;
    db.ok("UpdateTable", on_orders(json!({"StreamSpecification": {"StreamEnabled": false}}))).await;
    let second = db.ok("UpdateTable", on_orders(recording("NEW_IMAGE"))).await;
    let other = with(table("Orders-2", "id:S", "id"), recording("KEYS_ONLY"));
    let other = db.ok("CreateTable", other).await;
    let latest = |reply: &Value| reply["TableDescription"]["LatestStreamArn"].clone();

    let mut after = Value::Null;
    for expected in [first["StreamArn"].clone(), latest(&second), latest(&other)] {
        let mut page =
            db.ok("ListStreams", json!({"Limit": 1, "ExclusiveStartStreamArn": after})).await;
        assert_eq!(page["Streams"][0]["StreamArn"], expected);
        after = page["LastEvaluatedStreamArn"].take();
    }
    assert!(after.is_null());
    assert_eq!(
        db.ok("ListStreams", on_orders(json!({}))).await["Streams"].as_array().unwrap().len(),
        2
    );
}

#[tokio::test]
async fn a_place_that_the_stream_never_gave_out_is_refused() {
    let (db, stream) = start("KEYS_ONLY").await;
    put(&db, order("a", 1)).await;
    let (shard, records) = only_shard(&db, &stream).await;
    let at = |number: String| {
        with(
            shard.clone(),
            json!({"ShardIteratorType": "AT_SEQUENCE_NUMBER", "SequenceNumber": number}),
        )
    };
    let real = records[0]["dynamodb"]["SequenceNumber"].as_str().unwrap();
    for (request, words) in [
        (seek(&shard, "AT_SEQUENCE_NUMBER", &Value::Null), "must be specified"),
        (seek(&shard, "LATEST", &records[0]), "must not be specified"),
        (at(format!("{}2", &real[..real.len() - 1])), "Invalid SequenceNumber"),
        (at(format!("9{real}")), "Invalid SequenceNumber"),
        (at("€".repeat(21)), "Invalid SequenceNumber"),
    ] {
        refused(&db, "GetShardIterator", request, INVALID, words).await;
    }
    let unknown =
        json!({"ShardId": "shardId-00000000000000000000-00000000", "ShardIteratorType": "LATEST"});
    refused(&db, "GetShardIterator", with(stream, unknown), NOT_FOUND, "Shard does not exist")
        .await;
    refused(&db, "GetRecords", json!({"ShardIterator": "a|0|1|1"}), INVALID, "ShardIterator").await;
    refused(&db, "DescribeStream", json!({"StreamArn": "x".repeat(40)}), INVALID, "StreamArn")
        .await;
    let too_many = with(iterator(&db, &shard, "LATEST").await, json!({"Limit": 1001}));
    refused(&db, "GetRecords", too_many, INVALID, "less than or equal to 1000").await;
}
