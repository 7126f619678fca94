//! Index lag and throttling, on a clock that the tests move.

use std::time::Duration;

use sparsedb_engine::{Action, Error, Options, Read, Span, ThrottleCause, Throughput};
use sparsedb_model::{KeyCondition, Value};

use crate::support::{Db, id_of, indexed_table, item, open};

const SECOND: Duration = Duration::from_secs(1);

async fn lagging(delay: Duration) -> Db {
    Db::with(indexed_table(), Options { index_lag: Some(delay), ..Options::default() }).await
}

#[tokio::test]
async fn a_lagging_index_shows_each_change_after_the_delay() {
    let db = lagging(2 * SECOND).await;
    db.put(1, &open()).await;
    db.clock.advance(SECOND);
    db.put(1, &[]).await;
    db.put(2, &open()).await;
    for expected in [vec![], vec![1], vec![2]] {
        assert_eq!(db.ids(Some("Open")).await, expected);
        db.clock.advance(SECOND);
    }
}

#[tokio::test]
async fn a_paused_index_pages_in_both_directions_as_it_was() {
    let db = lagging(Duration::ZERO).await;
    db.fill(300, &open()).await;
    let table = db.table().await;
    let index = table.index("Open").unwrap();
    let read = async |backwards| {
        let span = Span::Query(KeyCondition::partition(vec![Value::from("YES").into()]));
        let read = Read { backwards, limit: Some(140), ..Read::new(&table, Some(index), span) };
        db.pages(read).await.iter().map(id_of).collect::<Vec<_>>()
    };
    let mut before = read(false).await;
    db.engine.pause_index(index).unwrap();
    db.fill(600, &open()).await;
    db.fill(150, &[]).await;
    assert_eq!(read(false).await, before);
    before.reverse();
    assert_eq!(read(true).await, before);
    db.engine.resume_index(index).unwrap();
    assert_eq!(db.ids(Some("Open")).await, (150..600).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_forgotten_pause_gives_way_at_its_memory_bound() {
    let db = lagging(Duration::ZERO).await;
    db.engine.pause_index(&db.table().await.indexes()[0]).unwrap();
    for round in 0..200 {
        let padding = Value::B(vec![round; 390 << 10]);
        db.put(1, &[("open", "YES".into()), ("padding", padding)]).await;
    }
    assert_eq!(db.ids(Some("Open")).await, [1]);
}

/// How many open items go in before one is throttled, and why that one is.
async fn writes_until_throttled(db: &Db) -> (i64, ThrottleCause, Option<String>) {
    for id in 0.. {
        let unique = [("open", "YES".into()), ("at", (db.clock.now().0 as i64).into())];
        if let Err(Error::Throttled(cause)) = db.write(Action::Put(item(id, &unique))).await {
            return (id, cause.cause, cause.index);
        }
    }
    unreachable!()
}

#[tokio::test]
async fn unused_capacity_is_kept_for_five_minutes() {
    let mut table = indexed_table();
    table.indexes[0].capacity.provisioned = Some(Throughput { read: 1, write: 2 });
    let db = Db::with(table, Options { throttle: true, ..Options::default() }).await;
    for (idle, writes) in [(0, 2), (10, 20), (1000, 600)] {
        db.clock.advance(idle * SECOND);
        let expected = (writes, ThrottleCause::Provisioned, Some("Open".into()));
        assert_eq!(writes_until_throttled(&db).await, expected);
    }
    assert_eq!(db.put(-1, &[]).await.bill.total(), 1.0, "a write outside the index still goes in");
}

#[tokio::test]
async fn a_constant_index_key_takes_a_thousand_write_units_a_second() {
    let db = Db::with(indexed_table(), Options { throttle: true, ..Options::default() }).await;
    let expected = (1000, ThrottleCause::HotKey, Some("Open".into()));
    assert_eq!(writes_until_throttled(&db).await, expected);
}
