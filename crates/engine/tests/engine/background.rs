//! TTL, trimming, dropped spaces and leases, on a clock that the tests move.

use std::time::Duration;

use sparsedb_engine::{Action, Error, Event, StreamView, TableDefinition, Write};
use sparsedb_model::Value;
use sparsedb_store::testing::Fault;
use sparsedb_store::{Commit, Outcome, Store, log_key};

use crate::support::{Db, indexed_table, item, open, open_index, plain_table};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

fn streamed(table: TableDefinition) -> TableDefinition {
    TableDefinition { stream: Some(StreamView::NewAndOldImages), ..table }
}

fn expiring(name: &str) -> TableDefinition {
    TableDefinition { name: name.into(), ttl_attribute: Some("ttl".into()), ..plain_table() }
}

fn expires_in(db: &Db, seconds: i64) -> (&'static str, Value) {
    ("ttl", (db.clock.now().0 as i64 / 1000 + seconds).into())
}

#[tokio::test]
async fn ttl_deletes_just_the_due_items_without_scanning_the_table() {
    let db = Db::new(streamed(indexed_table())).await;
    db.fill(200, &[]).await;
    db.put(0, &[expires_in(&db, 10), ("open", "YES".into())]).await;
    db.alter(|table| table.ttl_attribute = Some("ttl".into())).await;
    db.put(1, &[expires_in(&db, 10)]).await;
    db.put(1, &[expires_in(&db, 1000)]).await;
    db.put(2, &[("ttl", "1".into())]).await;
    let ancient = db.put(3, &[expires_in(&db, -6 * 365 * 86_400)]).await;
    assert_eq!(ancient.bill.total(), 1.0);
    db.engine.catch_up().await.unwrap();

    let stream = db.engine.streams(Some("T")).await.unwrap().remove(0);
    let end = db.engine.shard_end(&stream, 0).await.unwrap();
    db.clock.advance(Duration::from_secs(10));
    db.store.take_counts();
    db.engine.catch_up().await.unwrap();
    assert!(db.store.take_counts().values().all(|counts| counts.visited < 10));
    assert_eq!(db.ids(None).await, (1..200).collect::<Vec<_>>());
    assert!(db.ids(Some("Open")).await.is_empty());
    let records = db.engine.stream_records(&stream, 0, end, 10).await.unwrap();
    assert_eq!(records.iter().map(|record| record.event).collect::<Vec<_>>(), [Event::Expire]);
}

#[tokio::test]
async fn a_stream_skips_writes_that_change_nothing_and_is_trimmed_after_a_day() {
    let db = Db::new(streamed(plain_table())).await;
    let stream = db.engine.streams(None).await.unwrap().remove(0);
    db.put(1, &[]).await;
    db.put(1, &[]).await;
    db.write(Action::Delete(item(2, &[]))).await.unwrap();
    db.put(1, &open()).await;
    let events = async |from| {
        let records = db.engine.stream_records(&stream, 0, from, 10).await?;
        Ok::<Vec<_>, Error>(records.iter().map(|record| record.event).collect())
    };
    assert_eq!(events(1).await.unwrap(), [Event::Insert, Event::Modify]);

    db.clock.advance(DAY);
    db.engine.catch_up().await.unwrap();
    db.write(Action::Delete(item(1, &[]))).await.unwrap();
    assert_eq!(events(1).await, Err(Error::Trimmed));
    assert_eq!(db.engine.shard_start(&stream, 0).await, Ok(3));
    assert_eq!(events(3).await.unwrap(), [Event::Remove]);

    db.engine.delete_table("T").await.unwrap();
    assert!(db.engine.stream("T", stream.created).await.unwrap().closed.is_some());
    db.clock.advance(DAY);
    assert_eq!(db.engine.stream("T", stream.created).await.err(), Some(Error::StreamNotFound));
}

#[tokio::test]
async fn dropping_an_index_frees_its_space() {
    let db = Db::new(indexed_table()).await;
    db.fill(50, &open()).await;
    let before = db.table().await;
    let size = async || db.engine.index_size(before.index("Open").unwrap()).await.unwrap().items;
    assert_eq!(size().await, 50);
    db.alter(|table| table.indexes.clear()).await;
    db.clock.advance(Duration::from_secs(5));
    db.engine.catch_up().await.unwrap();
    assert_eq!(size().await, 0);
}

#[tokio::test]
async fn another_server_takes_over_a_build_where_a_dead_one_stopped() {
    let db = Db::new(plain_table()).await;
    db.fill(3000, &open()).await;
    db.alter(|table| table.indexes.push(open_index())).await;
    let progress = async || db.engine.build_progress(&db.table().await.indexes()[0]).await.unwrap();

    let first = tokio::spawn(db.engine.clone().run_background());
    while progress().await == 0.0 {
        tokio::task::yield_now().await;
    }
    first.abort();
    assert!(progress().await < 1.0);

    db.store.take_counts();
    let second = tokio::spawn(db.peer().await.engine.run_background());
    while progress().await < 1.0 {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    second.abort();
    assert!(db.store.take_counts().values().all(|counts| counts.visited < 3000));
    assert_eq!(db.ids(Some("Open")).await.len(), 3000);
    db.assert_clean().await;
}

#[tokio::test]
async fn a_stream_record_larger_than_a_batch_is_trimmed_too() {
    let db = Db::new(streamed(plain_table())).await;
    let stream = db.engine.streams(None).await.unwrap().remove(0);
    for digit in [1_i64, 2] {
        db.put(1, &[("digits", Value::L(vec![Value::from(digit); 100_000]))]).await;
    }
    db.put(2, &[]).await;
    db.clock.advance(DAY);
    db.engine.catch_up().await.unwrap();

    db.store.take_counts();
    assert_eq!(db.engine.shard_start(&stream, 0).await, Ok(4));
    assert_eq!(db.store.take_counts().values().map(|counts| counts.visited).sum::<u64>(), 1);
}

#[tokio::test]
async fn a_damaged_stream_does_not_stop_the_trimming_of_another() {
    let db = Db::new(streamed(plain_table())).await;
    let other = TableDefinition { name: "A".into(), ..streamed(plain_table()) };
    db.engine.create_table(other).await.unwrap();
    let [damaged, whole] = db.engine.streams(None).await.unwrap().try_into().unwrap();
    db.store.take_counts();
    db.engine.shard_end(&damaged, 0).await.unwrap();
    let (space, _) = db.store.take_counts().pop_first().unwrap();
    let value = sparsedb_model::StoredItem::new(&item(1, &[])).into_bytes();
    let writes = vec![sparsedb_store::Write::Put { space, key: log_key(0, 1), value }];
    assert_eq!(
        db.store.commit(Commit { checks: Vec::new(), writes }).await,
        Ok(Outcome::Committed)
    );
    db.fill(5, &[]).await;
    db.clock.advance(DAY);
    db.engine.catch_up().await.unwrap();

    db.store.take_counts();
    assert_eq!(db.engine.shard_start(&whole, 0).await, Ok(6));
    assert_eq!(db.store.take_counts().values().map(|counts| counts.visited).sum::<u64>(), 1);
}

#[tokio::test]
async fn a_table_that_fails_does_not_stop_the_ttl_of_another() {
    let db = Db::new(expiring("T")).await;
    let first = db.engine.create_table(expiring("A")).await.unwrap();
    let due = [expires_in(&db, -1)];
    db.engine.write(Write::new(&first, Action::Put(item(1, &due)))).await.unwrap();
    db.put(1, &due).await;

    db.store.inject(Fault::Unavailable);
    db.engine.catch_up().await.unwrap();
    assert!(db.ids(None).await.is_empty());
    assert_eq!(db.engine.table_size(&first).await.unwrap().items, 0);
}

#[tokio::test]
async fn ttl_goes_on_with_fewer_items_after_a_commit_that_is_too_large() {
    let db = Db::new(expiring("T")).await;
    db.fill(100, &[expires_in(&db, -1)]).await;
    db.store.inject(Fault::TooLarge);
    db.engine.catch_up().await.unwrap();
    assert!(db.ids(None).await.is_empty());
}
