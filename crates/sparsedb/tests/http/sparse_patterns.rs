//! The ways in which people use sparse indexes with DynamoDB's own API, and what writes cost.

use std::collections::BTreeSet;

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::types::*;

use crate::sdk::*;
use crate::support::Db;

#[tokio::test]
async fn open_orders_cost_their_own_number_to_find_and_not_the_tables() {
    let db = Db::start().await;
    let client = db.client();
    create(
        table(&client, "Orders", &["OrderId"], "OrderId S, IsOpen S"),
        gsi("Open", &["IsOpen"], &[]),
    )
    .await;
    let order = |id| {
        let mut order = item([("OrderId", s(id)), ("Lines", s("x".repeat(1000)))]);
        order.extend((id % 300 == 0).then(|| ("IsOpen".to_owned(), s("YES"))));
        order
    };
    load(&client, "Orders", (0..1200).map(order)).await;
    update(&client, "Orders", ("OrderId", s(0)), "REMOVE IsOpen").send().await.unwrap();

    let read = async |index: Option<&str>| {
        let scan = client.scan().table_name("Orders").set_index_name(index.map(String::from));
        let scan = scan.filter_expression("attribute_exists(IsOpen)");
        let pages = scan.return_consumed_capacity(ReturnConsumedCapacity::Total).into_paginator();
        let (mut found, mut scanned, mut units) = (BTreeSet::new(), 0, 0.0);
        for page in pages.send().try_collect().await.unwrap() {
            found.extend(column(page.items(), "OrderId").into_iter().map(String::from));
            scanned += page.scanned_count;
            units += page.consumed_capacity.unwrap().capacity_units.unwrap();
        }
        (found, scanned, units)
    };
    let open = BTreeSet::from(["300", "600", "900"].map(String::from));
    assert_eq!(read(Some("Open")).await, (open.clone(), 3, 0.5));
    // About 1,218,000 bytes make 298 blocks, and the first of the two pages ends inside one.
    let (found, scanned, units) = read(None).await;
    assert_eq!((found, scanned), (open, 1200));
    assert!((149.0..=149.5).contains(&units), "{units}");
}

#[tokio::test]
async fn only_orders_with_the_index_keys_are_delayed_whatever_their_flag_says() {
    let db = Db::start().await;
    let client = db.client();
    let shop = table(&client, "Shop", &["PK", "SK"], "PK S, SK S, GSI1PK S, GSI1SK S");
    create(shop, gsi("GSI1", &["GSI1PK"], &["GSI1SK"])).await;
    let order = |user, id, keyed: bool| {
        let (pk, sk) = (s(format!("user#{user}")), s(format!("order#{id}")));
        let mut order = item([("PK", pk), ("SK", sk), ("isDelayed", AttributeValue::Bool(true))]);
        let keys = [
            ("GSI1PK", s(format!("user#{user}#orders"))),
            ("GSI1SK", s(format!("true#order#{id}"))),
        ];
        order.extend(item(keys).into_iter().filter(|_| keyed));
        order
    };
    let orders = [
        order(101, 201, true),
        order(101, 202, false),
        order(101, 203, true),
        order(102, 204, true),
    ];
    load(&client, "Shop", orders).await;

    let values = [(":u", s("user#101#orders")), (":t", s("true"))];
    let delayed =
        query(&client, ("Shop", "GSI1"), "GSI1PK = :u AND begins_with(GSI1SK, :t)", values);
    let page = delayed.send().await.unwrap();
    assert_eq!(column(page.items(), "SK"), ["order#201", "order#203"]);
    assert_eq!((page.count, page.scanned_count), (2, 2));
}

#[tokio::test]
async fn products_come_in_order_of_price_and_an_unpriced_one_is_absent() {
    let db = Db::start().await;
    let client = db.client();
    let five = ProvisionedThroughput::builder()
        .read_capacity_units(5)
        .write_capacity_units(5)
        .build()
        .unwrap();
    let products = table(&client, "Products", &["productId"], "productId S, category S, price N")
        .billing_mode(BillingMode::Provisioned)
        .provisioned_throughput(five.clone());
    create(
        products,
        gsi("ByCategoryAndPrice", &["category"], &["price"]).provisioned_throughput(five),
    )
    .await;
    let priced = ["100", "9.5", "20", "100.01", "9.49"].map(|price| {
        item([("productId", s(price)), ("category", s("tools")), ("price", n(price))])
    });
    let unpriced = item([("productId", s("unpriced")), ("category", s("tools"))]);
    load(&client, "Products", priced.into_iter().chain([unpriced])).await;

    let values = [(":c", s("tools")), (":low", n("9.50")), (":high", n(100))];
    let index = ("Products", "ByCategoryAndPrice");
    let page = query(&client, index, "category = :c AND price BETWEEN :low AND :high", values)
        .send()
        .await
        .unwrap();
    assert_eq!(column(page.items(), "price"), ["9.5", "20", "100"]);
    assert_eq!(scan(&client, "Products", Some(index.1)).await.len(), 5);
}

/// `Queue(id)` with items 0 to 29, all in the index `Waiting(lane, since)` in that order.
async fn queue(db: &Db, since: &str) -> Client {
    let client = db.client();
    let attributes = format!("id N, lane S, {since} N");
    create(table(&client, "Queue", &["id"], &attributes), gsi("Waiting", &["lane"], &[since]))
        .await;
    load(
        &client,
        "Queue",
        (0..30).map(|id| item([("id", n(id)), ("lane", s("a")), (since, n(id * 7))])),
    )
    .await;
    client
}

/// Works through the queue four at a time, and gives the ids in the order met.
async fn drain(client: &Client, since: &str, follow_cursor: bool) -> Vec<i32> {
    let (mut met, mut cursor) = (Vec::new(), None);
    loop {
        let head = query(client, ("Queue", "Waiting"), "lane = :a", [(":a", s("a"))]).limit(4);
        let page = head.set_exclusive_start_key(cursor).send().await.unwrap();
        assert_eq!(page.scanned_count, page.count, "finished items are not read again");
        for id in column(page.items(), "id") {
            update(client, "Queue", ("id", n(id)), &format!("REMOVE {since}"))
                .send()
                .await
                .unwrap();
            met.push(id.parse().unwrap());
        }
        let Some(last) = page.last_evaluated_key else { return met };
        cursor = follow_cursor.then_some(last);
    }
}

#[tokio::test]
async fn the_head_of_the_pending_jobs_is_always_the_oldest() {
    let db = Db::start().await;
    let client = queue(&db, "PendingAt").await;
    assert_eq!(drain(&client, "PendingAt", false).await, Vec::from_iter(0..30));
    assert_eq!(scan(&client, "Queue", None).await.len(), 30);
}

#[tokio::test]
async fn moderation_pages_on_while_the_entries_behind_the_cursor_go() {
    let db = Db::start().await;
    let client = queue(&db, "FlaggedAt").await;
    assert_eq!(drain(&client, "FlaggedAt", true).await, Vec::from_iter(0..30));
    assert_eq!(scan(&client, "Queue", Some("Waiting")).await, []);
}

#[tokio::test]
async fn an_index_is_billed_only_for_what_changes_in_it() {
    let db = Db::start().await;
    let client = db.client();
    let shown = Projection::builder()
        .projection_type(ProjectionType::Include)
        .non_key_attributes("shown")
        .build();
    create(
        table(&client, "Costs", &["id"], "id S, flag S"),
        gsi("Flagged", &["flag"], &[]).projection(shown),
    )
    .await;
    let large = "x".repeat(1100);
    for (what, expression, value, table_units, index_units) in [
        ("outside before and after", "SET shown = :v", "a", 1.0, None),
        ("enters", "SET flag = :v", "on", 1.0, Some(1.0)),
        ("changes a projected attribute", "SET shown = :v", "b", 1.0, Some(1.0)),
        ("changes the index key", "SET flag = :v", "other", 1.0, Some(2.0)),
        ("changes nothing that it holds", "SET unshown = :v", &large, 2.0, None),
        ("is billed on the entry, not the item", "SET shown = :v", "c", 2.0, Some(1.0)),
        ("grows the entry past 1 KB", "SET shown = :v", &large, 3.0, Some(2.0)),
        ("leaves", "REMOVE flag SET unshown = :v", "", 3.0, Some(2.0)),
    ] {
        let write = update(&client, "Costs", ("id", s(1)), expression)
            .expression_attribute_values(":v", s(value));
        let written =
            write.return_consumed_capacity(ReturnConsumedCapacity::Indexes).send().await.unwrap();
        let bill = written.consumed_capacity.unwrap();
        let index =
            bill.global_secondary_indexes.map(|indexes| indexes["Flagged"].capacity_units.unwrap());
        assert_eq!(
            (bill.table.unwrap().capacity_units, index),
            (Some(table_units), index_units),
            "{what}"
        );
        assert_eq!(bill.capacity_units, Some(table_units + index_units.unwrap_or(0.0)), "{what}");
    }
}
