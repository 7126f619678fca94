//! Transactions under contention.

use std::cell::Cell;

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::*;
use futures_util::future::{join, join_all};

use crate::sdk::*;
use crate::support::Db;

const ACCOUNTS: usize = 5;
const OPENING: i64 = 100;

/// Moves money unless that would overdraw, and says whether it did.
async fn transfer(client: &Client, from: usize, to: usize, amount: i64) -> bool {
    let change = |account, change: i64| {
        let update = Update::builder()
            .table_name("Accounts")
            .key("id", n(account))
            .update_expression("ADD balance :change")
            .condition_expression("balance >= :least")
            .set_expression_attribute_values(Some(item([
                (":change", n(change)),
                (":least", n(-change)),
            ])));
        TransactWriteItem::builder().update(update.build().unwrap()).build()
    };
    let both = client
        .transact_write_items()
        .transact_items(change(from, -amount))
        .transact_items(change(to, amount));
    match both.send().await.map_err(|error| error.into_service_error()) {
        Ok(_) => true,
        Err(TransactWriteItemsError::TransactionCanceledException(cancelled)) => {
            let codes =
                cancelled.cancellation_reasons().iter().map(|reason| reason.code().unwrap());
            assert_eq!(codes.collect::<Vec<_>>(), ["ConditionalCheckFailed", "None"]);
            false
        }
        Err(other) => panic!("{other:?}"),
    }
}

async fn balances(client: &Client) -> Vec<i64> {
    let get = |account| {
        let get = Get::builder().table_name("Accounts").key("id", n(account));
        TransactGetItem::builder().get(get.build().unwrap()).build()
    };
    let all =
        client.transact_get_items().set_transact_items(Some((0..ACCOUNTS).map(get).collect()));
    let responses = all.send().await.unwrap().responses.unwrap();
    let accounts: Vec<_> = responses.into_iter().map(|response| response.item.unwrap()).collect();
    column(&accounts, "balance").into_iter().map(|balance| balance.parse().unwrap()).collect()
}

#[tokio::test]
async fn concurrent_transfers_keep_their_total_for_every_transactional_read() {
    let db = Db::start().await;
    let client = db.client();
    table(&client, "Accounts", &["id"], "id N").send().await.unwrap();
    load(
        &client,
        "Accounts",
        (0..ACCOUNTS).map(|id| item([("id", n(id)), ("balance", n(OPENING))])),
    )
    .await;

    let (expected, working) = ([const { Cell::new(OPENING) }; ACCOUNTS], Cell::new(6));
    let writer = async |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..40 {
            let (from, amount) = (random.usize(..ACCOUNTS), random.i64(1..80));
            let to = (from + random.usize(1..ACCOUNTS)) % ACCOUNTS;
            if transfer(&client, from, to, amount).await {
                expected[from].update(|balance| balance - amount);
                expected[to].update(|balance| balance + amount);
            }
        }
        working.update(|count| count - 1);
    };
    let auditor = async |_| {
        while working.get() > 0 {
            let balances = balances(&client).await;
            assert_eq!(balances.iter().sum::<i64>(), OPENING * ACCOUNTS as i64, "{balances:?}");
            assert!(balances.iter().all(|balance| *balance >= 0), "{balances:?}");
        }
    };
    join(join_all((0..working.get()).map(writer)), join_all((0..2).map(auditor))).await;

    let expected = expected.map(Cell::into_inner);
    assert_ne!(expected, [OPENING; ACCOUNTS]);
    assert_eq!(balances(&client).await, expected);
}
