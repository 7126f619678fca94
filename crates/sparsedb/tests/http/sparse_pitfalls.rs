//! Mistakes that tutorials teach, and cases that other servers got wrong.

use std::collections::BTreeSet;

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use aws_sdk_dynamodb::types::*;
use futures_util::future::join_all;

use crate::sdk::*;
use crate::support::Db;

const FLAGGED: (&str, &str) = ("Things", "Flagged");

/// `Things(id)`, with the KEYS_ONLY index `Flagged(flag)`.
async fn things(db: &Db) -> Client {
    let client = db.client();
    let keys_only = Projection::builder().projection_type(ProjectionType::KeysOnly).build();
    create(
        table(&client, "Things", &["id"], "id S, flag S"),
        gsi("Flagged", &["flag"], &[]).projection(keys_only),
    )
    .await;
    client
}

fn thing(id: impl ToString, flag: AttributeValue) -> Item {
    item([("id", s(id)), ("flag", flag)])
}

#[tokio::test]
async fn requests_as_tutorials_print_them_are_refused() {
    let db = Db::start().await;
    let client = things(&db).await;
    let unused = table(&client, "Unused", &["id"], "id S, isDelayed S").send().await;
    assert!(refusal(unused).contains("does not exactly match number of attributes defined"));

    let put =
        client.put_item().table_name("Things").item("id", s(1)).return_values(ReturnValue::AllNew);
    assert!(refusal(put.send().await).ends_with("ReturnValues can only be ALL_OLD or NONE"));

    let literal = query(&client, FLAGGED, "flag = \"user#101#orders\"", [])
        .set_expression_attribute_values(None);
    assert!(refusal(literal.send().await).contains("Syntax error"));

    let reserved = update(&client, "Things", ("id", s(1)), "REMOVE Status");
    assert!(refusal(reserved.send().await).ends_with("reserved keyword: Status"));
    assert_eq!(scan(&client, "Things", None).await, []);
}

#[tokio::test]
async fn a_plain_index_on_a_rating_holds_every_rated_review() {
    let db = Db::start().await;
    let client = db.client();
    let reviews = table(&client, "Reviews", &["reviewId"], "reviewId S, productId S, rating N");
    create(reviews, gsi("Top", &["productId"], &["rating"])).await;
    let review =
        |stars| item([("reviewId", s(stars)), ("productId", s("p")), ("rating", n(stars))]);
    load(&client, "Reviews", [5, 3, 1].map(review)).await;
    assert_eq!(column(&scan(&client, "Reviews", Some("Top")).await, "rating"), ["1", "3", "5"]);
}

#[tokio::test]
async fn times_used_as_partition_keys_do_not_scan_in_order() {
    let db = Db::start().await;
    let client = things(&db).await;
    load(&client, "Things", (10..30).map(|day| thing(day, s(format!("2030-01-{day}"))))).await;
    let entries = scan(&client, "Things", Some("Flagged")).await;
    let times = column(&entries, "flag");
    assert!(
        times.len() == 20 && !times.is_sorted() && !times.iter().rev().is_sorted(),
        "{times:?}"
    );
}

#[tokio::test]
async fn no_kind_of_write_stores_a_value_that_cannot_be_an_index_key() {
    let db = Db::start().await;
    let client = things(&db).await;
    for flag in [AttributeValue::Null(true), AttributeValue::Bool(true), s(""), n(1)] {
        let (bad, is_empty) = (Some(thing("bad", flag.clone())), flag == s(""));
        let put = client.put_item().table_name("Things").set_item(bad.clone());
        assert!(refusal(put.send().await).contains("IndexName: Flagged"));

        let set = update(&client, "Things", ("id", s("bad")), "SET flag = :f");
        refusal(set.expression_attribute_values(":f", flag).send().await);

        let puts = [Some(thing("good", s("on"))), bad.clone()].map(|item| {
            WriteRequest::builder()
                .put_request(PutRequest::builder().set_item(item).build().unwrap())
                .build()
        });
        refusal(client.batch_write_item().request_items("Things", puts.into()).send().await);

        let put = Put::builder().table_name("Things").set_item(bad).build().unwrap();
        let transaction = client
            .transact_write_items()
            .transact_items(TransactWriteItem::builder().put(put).build());
        let expected =
            if is_empty { "ValidationException" } else { "TransactionCanceledException" };
        assert_eq!(transaction.send().await.unwrap_err().code(), Some(expected));
    }
    assert_eq!(scan(&client, "Things", None).await, []);
}

#[tokio::test]
async fn a_new_index_skips_old_items_that_cannot_be_in_it_and_they_stay_writable() {
    let db = Db::start().await;
    let client = db.client();
    table(&client, "Things", &["id"], "id S").send().await.unwrap();
    load(&client, "Things", [thing("good", s("on")), thing("empty", s("")), thing("number", n(1))])
        .await;
    let index = gsi("Flagged", &["flag"], &[]).build().unwrap();
    let index = CreateGlobalSecondaryIndexAction::builder()
        .index_name(index.index_name)
        .set_key_schema(Some(index.key_schema))
        .set_projection(index.projection);
    let creation = GlobalSecondaryIndexUpdate::builder().create(index.build().unwrap()).build();
    let change =
        client.update_table().table_name("Things").set_attribute_definitions(definitions("flag S"));
    change.global_secondary_index_updates(creation).send().await.unwrap();
    db.wait_for_indexes("Things").await;

    assert_eq!(scan(&client, "Things", Some("Flagged")).await, [thing("good", s("on"))]);
    assert_eq!(scan(&client, "Things", None).await.len(), 3);
    for id in ["empty", "number"] {
        update(&client, "Things", ("id", s(id)), "SET twin = id").send().await.unwrap();
        client.delete_item().table_name("Things").key("id", s(id)).send().await.unwrap();
    }
    assert_eq!(scan(&client, "Things", None).await, [thing("good", s("on"))]);
}

#[tokio::test]
async fn items_with_one_index_key_each_come_once_in_either_direction() {
    let db = Db::start().await;
    let client = things(&db).await;
    load(&client, "Things", (0..5).map(|id| thing(id, s("on")))).await;
    let mut orders = Vec::new();
    for forwards in [true, false] {
        let flagged =
            query(&client, FLAGGED, "flag = :f", [(":f", s("on"))]).scan_index_forward(forwards);
        let pages: Vec<_> = flagged.limit(2).into_paginator().send().try_collect().await.unwrap();
        assert_eq!(pages[0].last_evaluated_key(), pages[0].items().last());
        orders.push(pages.into_iter().flat_map(|page| page.items.unwrap()).collect::<Vec<_>>());
    }
    assert_eq!(BTreeSet::from_iter(column(&orders[0], "id")), ["0", "1", "2", "3", "4"].into());
    assert!(orders[0].len() == 5 && orders[0].iter().eq(orders[1].iter().rev()));
}

#[tokio::test]
async fn a_keys_only_index_refuses_to_give_another_attribute() {
    let db = Db::start().await;
    let client = things(&db).await;
    let other =
        query(&client, FLAGGED, "flag = :f", [(":f", s("on"))]).projection_expression("id, note");
    assert!(refusal(other.send().await).ends_with("Flagged does not project [note]"));
}

#[tokio::test]
async fn a_key_of_several_attributes_needs_them_all_and_sorts_from_the_left() {
    let db = Db::start().await;
    let client = db.client();
    let games = table(&client, "Games", &["id"], "id S, league S, season N, stage S, score N");
    create(games, gsi("Results", &["league", "season"], &["stage", "score"])).await;
    let game = |(id, season, stage, score)| {
        item([
            ("id", s(id)),
            ("league", s("east")),
            ("season", n(season)),
            ("stage", s(stage)),
            ("score", n(score)),
        ])
    };
    let games = [
        ("a", 1, "semi", 1),
        ("b", 1, "final", 10),
        ("c", 1, "final", 9),
        ("d", 2, "final", 0),
        ("e", 1, "final", 5),
    ];
    load(&client, "Games", games.map(game)).await;
    update(&client, "Games", ("id", s("e")), "REMOVE score").send().await.unwrap();

    let results = |condition| {
        query(&client, ("Games", "Results"), condition, [(":l", s("east")), (":n", n(1))])
    };
    let all = results("season = :n AND league = :l").send().await.unwrap();
    assert_eq!(column(all.items(), "id"), ["c", "b", "a"]);
    let finals = results("league = :l AND season = :n AND stage = :s AND score > :n");
    let finals =
        finals.expression_attribute_values(":s", s("final")).limit(1).send().await.unwrap();
    assert_eq!(finals.last_evaluated_key, Some(game(games[2])));
    assert!(
        refusal(results("league = :l AND score > :n").send().await).ends_with("element: season")
    );
    let gap = results("league = :l AND season = :n AND score > :n").send().await;
    assert!(refusal(gap).starts_with("RANGE key attributes stage must have equality conditions"));
}

#[tokio::test]
async fn names_that_differ_in_case_are_two_tables() {
    let db = Db::start().await;
    let client = db.client();
    for name in ["Orders", "orders"] {
        table(&client, name, &["id"], "id S").send().await.unwrap();
        load(&client, name, [item([("id", s(name))])]).await;
    }
    for name in ["Orders", "orders"] {
        assert_eq!(column(&scan(&client, name, None).await, "id"), [name]);
    }
}

#[tokio::test]
async fn of_eight_clients_racing_one_conditional_remove_exactly_one_wins() {
    let db = Db::start().await;
    let client = things(&db).await;
    load(&client, "Things", (0..20).map(|id| thing(id, s("on")))).await;
    for id in 0..20 {
        let claim = update(&client, "Things", ("id", s(id)), "REMOVE flag")
            .condition_expression("attribute_exists(flag)");
        let outcomes = join_all((0..8).map(|_| claim.clone().send())).await;
        let losers: Vec<_> =
            outcomes.iter().filter_map(|outcome| outcome.as_ref().err()?.code()).collect();
        assert_eq!(losers, ["ConditionalCheckFailedException"; 7]);
    }
    assert_eq!(scan(&client, "Things", Some("Flagged")).await, []);
}
