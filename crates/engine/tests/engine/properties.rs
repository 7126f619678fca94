//! Seeded runs of every kind of write, with builds, restarts and faults, against the model.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use sparsedb_engine::{Action, Error, Read, Span, TableDefinition, Take, Write, Written};
use sparsedb_model::{Item, KeyCondition, KeyType, Segment, StoredValue, item_size};
use sparsedb_store::testing::Fault;

use crate::oracle::{ATTRIBUTES, ModelIndex, Rule, key, random_item, random_value};
use crate::support::{Db, edit, id_of, schema};

async fn start(rng: &mut Rng) -> (Db, Vec<ModelIndex>) {
    let indexes: Vec<_> = ["A", "B"].map(|name| ModelIndex::random(rng, name)).into();
    let key = schema(&[("group", KeyType::N)], &[("id", KeyType::N)]);
    let definitions = indexes.iter().map(|index| index.definition.clone()).collect();
    (
        Db::new(TableDefinition { indexes: definitions, ..TableDefinition::new("T", key) }).await,
        indexes,
    )
}

/// One random put, update, delete, batch, transaction or TAKE. Returns what took effect.
async fn random_writes(db: &Db, rng: &mut Rng, ids: i64) -> Vec<Written> {
    let table = db.table().await;
    let random_edit = |rng: &mut Rng| {
        let name = rng.choice(ATTRIBUTES).unwrap();
        edit(name, (rng.u8(..3) > 0).then(|| random_value(rng, name)))
    };
    let first = rng.i64(0..ids);
    let writes = (first..first + rng.i64(1..4)).map(|id| {
        let action = match rng.u8(..6) {
            0..2 => Action::Put(random_item(rng, id)),
            2..5 => Action::Update(key(id), random_edit(rng)),
            _ => Action::Delete(key(id)),
        };
        let condition = (rng.u8(..5) == 0).then(|| Rule::random(rng, 1).condition());
        Write { condition, ..Write::new(&table, action) }
    });
    let writes: Vec<_> = writes.collect();
    let queue =
        table.indexes().iter().find(|i| i.key().partition.len() == 1 && i.key().has("lane"));
    let outcome = match (rng.u8(..5), queue) {
        (0, Some(index)) => {
            let keys = KeyCondition::partition(vec![StoredValue::new(&"a".into())]);
            let (filter, update) = (Rule::random(rng, 0).condition(), random_edit(rng));
            let take = Take {
                table: &table,
                index,
                keys,
                filter: Some(&filter),
                count: 2,
                update: &update,
            };
            db.engine.take(&take).await.map(|taken| taken.written)
        }
        (1, _) => db.engine.transact(writes, None).await.map(|done| match done {
            sparsedb_engine::Transacted::Applied(written) => written,
            replayed => panic!("{replayed:?} without a token"),
        }),
        _ => db.engine.write_batch(writes).await.map(|all| all.into_iter().flatten().collect()),
    };
    outcome.unwrap_or_else(|cause| match cause {
        Error::IndexKey { .. }
        | Error::Cancelled(_)
        | Error::IndexBuilding(_)
        | Error::Store(_) => Vec::new(),
        other => panic!("{other}"),
    })
}

fn sorted(mut items: Vec<Item>) -> Vec<Item> {
    items.sort_by_key(id_of);
    items
}

/// Compares each index, its live size and the table with the model, and returns the table's items.
async fn assert_indexes_follow_the_table(db: &Db, indexes: &[ModelIndex]) -> Vec<Item> {
    db.engine.catch_up().await.unwrap();
    let table = db.table().await;
    let scan =
        async |index| sorted(db.pages(Read::new(&table, index, Span::Scan(Segment::WHOLE))).await);
    let items = scan(None).await;
    for model in indexes {
        let index = table.index(&model.definition.name).unwrap();
        let expected: Vec<_> = items.iter().filter_map(|item| model.entry(item)).collect();
        assert_eq!(scan(Some(index)).await, expected, "{model:?}");
        let size = db.engine.index_size(index).await.unwrap();
        let bytes = expected.iter().map(item_size).sum::<usize>();
        assert_eq!((size.items, size.bytes), (expected.len() as u64, bytes as u64));
    }
    db.assert_clean().await;
    items
}

#[tokio::test]
async fn after_any_writes_each_index_equals_one_rebuilt_from_the_table() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let (db, indexes) = start(&mut rng).await;
        db.store.inject_randomly(seed, 0.05, &[Fault::Conflict, Fault::Unavailable]);
        let mut acknowledged = BTreeMap::new();
        for _ in 0..80 {
            for Written { old, new, .. } in random_writes(&db, &mut rng, 12).await {
                let [old, new] = [old, new].map(|item| item.map(|item| item.view().to_item()));
                assert_eq!(old.as_ref().and_then(|old| acknowledged.remove(&id_of(old))), old);
                assert_eq!(new.and_then(|new| acknowledged.insert(id_of(&new), new)), None);
            }
        }
        db.store.inject_randomly(seed, 0.0, &[]);
        let items = assert_indexes_follow_the_table(&db, &indexes).await;
        assert_eq!(items, acknowledged.into_values().collect::<Vec<_>>(), "seed {seed}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_build_racing_writers_and_restarts_ends_exact() {
    const ITEMS: i64 = 2500;
    for seed in 0..4 {
        let mut rng = Rng::with_seed(seed);
        let (db, _) = start(&mut rng).await;
        db.alter(|table| table.indexes.clear()).await;
        let table = db.table().await;
        let puts = (0..ITEMS).map(|id| Write::new(&table, Action::Put(random_item(&mut rng, id))));
        db.engine.write_batch(puts.collect()).await.unwrap();

        let indexes = ["C", "D"].map(|name| ModelIndex::random(&mut rng, name));
        db.alter(|table| table.indexes = indexes.iter().map(|i| i.definition.clone()).collect())
            .await;
        let building = async |db: &Db| db.table().await.indexes().iter().any(|i| i.is_building());
        let mut writers = tokio::task::JoinSet::new();
        for _ in 0..2 {
            let (db, mut rng) = (db.peer().await, rng.fork());
            writers.spawn(async move {
                while building(&db).await {
                    random_writes(&db, &mut rng, ITEMS).await;
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            });
        }
        while building(&db).await {
            // Each builder is a new server that dies at its first failed commit.
            let builder = db.peer().await;
            db.store.inject_randomly(rng.u64(..), 0.2, &[Fault::Conflict, Fault::Unavailable]);
            builder.engine.catch_up().await.ok();
        }
        writers.join_all().await;
        db.store.inject_randomly(seed, 0.0, &[]);
        assert_indexes_follow_the_table(&db, &indexes).await;
    }
}

#[tokio::test]
async fn paging_at_any_limit_gives_each_item_once() {
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let (db, _) = start(&mut rng).await;
        for _ in 0..80 {
            random_writes(&db, &mut rng, 30).await;
        }
        let table = db.table().await;
        for index in table.indexes().iter().map(Some).chain([None]) {
            let read = |span| Read::new(&table, index, span);
            let all = db.pages(read(Span::Scan(Segment::WHOLE))).await;
            let Some(sample) = all.first() else { continue };
            let names = &index.map_or(table.key(), |index| index.key()).partition;
            let partition = |item: &Item| {
                names.iter().map(|a| StoredValue::new(&item[&a.name])).collect::<Vec<_>>()
            };
            let query = Span::Query(KeyCondition::partition(partition(sample)));
            let expected: Vec<_> =
                all.iter().filter(|i| partition(i) == partition(sample)).map(id_of).collect();

            for limit in (1..8).map(Some) {
                let mut segments = Vec::new();
                for part in 0..3 {
                    let span = Span::Scan(Segment { index: part, total: 3 });
                    segments.extend(db.pages(Read { limit, ..read(span) }).await);
                }
                assert_eq!(segments, all);
                let whole_items = rng.bool();
                let forwards = Read { limit, whole_items, ..read(query.clone()) };
                let backwards = db.pages(Read { backwards: true, ..forwards.clone() }).await;
                assert_eq!(
                    db.pages(forwards).await.iter().map(id_of).collect::<Vec<_>>(),
                    expected
                );
                assert_eq!(backwards.iter().rev().map(id_of).collect::<Vec<_>>(), expected);
            }
        }
    }
}
