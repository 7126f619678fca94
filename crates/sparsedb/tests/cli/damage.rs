//! Damaged data folders through the real binary: `check`, `--repair`, `--salvage` and `compact`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sparsedb_store::{Commit, Embedded, Outcome, Range, Space, Store, Write};
use tempfile::TempDir;

use crate::support::{Process, run};

const ITEMS: usize = 50;

fn key(n: usize) -> Value {
    json!({ "id": { "S": format!("order\0{n}") }, "line": { "N": format!("-{n}.5") } })
}

/// Text that does not pack, so that it can be found in a file, and that fills a block by itself.
fn note(n: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(n as u64);
    std::iter::repeat_with(|| rng.alphanumeric()).take(5000).collect()
}

fn damage_order(folder: &Path, n: usize) {
    damage(folder, &note(n).as_bytes()[100..120], 0xff);
}

/// The order's note is in the table alone. Even orders are open.
fn order(n: usize) -> Value {
    let mut item = key(n);
    item["note"] = json!({ "S": note(n) });
    if n.is_multiple_of(2) {
        item["open"] = json!({ "S": "yes" });
    }
    item
}

/// A stopped server's folder, with one table whose index `Open` has this projection.
async fn folder(projection: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let mut server = Process::serve(&["--data", text(folder.path())]);
    let declare = |name, kind| json!({ "AttributeName": name, "AttributeType": kind });
    let part = |name, kind| json!({ "AttributeName": name, "KeyType": kind });
    let table = json!({
        "TableName": "Orders",
        "BillingMode": "PAY_PER_REQUEST",
        "AttributeDefinitions": [declare("id", "S"), declare("line", "N"), declare("open", "S")],
        "KeySchema": [part("id", "HASH"), part("line", "RANGE")],
        "GlobalSecondaryIndexes": [{
            "IndexName": "Open",
            "KeySchema": [part("open", "HASH")],
            "Projection": { "ProjectionType": projection },
        }],
    });
    server.ok("CreateTable", table).await;
    for n in 0..ITEMS {
        server.ok("PutItem", json!({ "TableName": "Orders", "Item": order(n) })).await;
    }
    server.stop();
    folder
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// The contents of the trees' files, by their paths.
fn tree_files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = |dir: PathBuf| dir.read_dir().into_iter().flatten().map(|it| it.unwrap().path());
    let files = paths(folder.into()).flat_map(|tree| paths(tree.join("tables")));
    files.map(|path| (path.strip_prefix(folder).unwrap().into(), fs::read(path).unwrap())).collect()
}

/// Flips these bits of the last of these bytes, wherever a tree's file has them.
fn damage(folder: &Path, bytes: &[u8], bits: u8) {
    let mut found = false;
    for (path, mut file) in tree_files(folder) {
        let Some(at) = file.windows(bytes.len()).position(|it| it == bytes) else { continue };
        file[at + bytes.len() - 1] ^= bits;
        fs::write(folder.join(path), file).unwrap();
        found = true;
    }
    assert!(found);
}

async fn counts(folder: &Path) -> [u64; 2] {
    assert!(run(&["check", "--data", text(folder)]).ok().contains("Clean"));
    let server = Process::serve(&["--data", text(folder)]);
    let table = server.ok("Scan", json!({ "TableName": "Orders" })).await;
    let index = server.ok("Scan", json!({ "TableName": "Orders", "IndexName": "Open" })).await;
    [table, index].map(|page| page["Count"].as_u64().unwrap())
}

#[tokio::test]
async fn a_damaged_block_is_named_and_not_repaired_and_the_rest_is_salvaged() {
    let folder = folder("KEYS_ONLY").await;
    let data = text(folder.path());
    damage_order(folder.path(), 14);
    let damaged = tree_files(folder.path());
    for flags in [&[][..], &["--repair"]] {
        let found = run(&[&["check", "--data", data], flags].concat());
        let named =
            "Orders: a block is damaged; some of what lies between the item id = 'order\\u{0}";
        assert!(found.code == 1 && found.stdout.contains(named), "{found:?}");
        assert!(!found.stdout.contains("lean") && tree_files(folder.path()) == damaged);
    }

    let elsewhere = tempfile::tempdir().unwrap();
    let saved = run(&["check", "--data", data, "--salvage", text(elsewhere.path())]);
    assert!(saved.code == 1 && saved.stdout.contains("1 item is lost"), "{saved:?}");
    assert_eq!(counts(elsewhere.path()).await, [49, 24]);
    assert!(tree_files(folder.path()) == damaged);

    let saved = run(&["check", "--data", data, "--salvage"]);
    assert!(saved.stdout.contains("an index had {'id'"), "{saved:?}");
    assert_eq!(counts(folder.path()).await, [49, 24]);
    assert!(tree_files(&folder.path().join("damaged-1")) == damaged);
}

#[tokio::test]
async fn repair_spares_an_index_that_has_the_last_copy_and_salvage_restores_from_it() {
    let folder = folder("ALL").await;
    let data = text(folder.path());
    let (store, space) = (Embedded::open(folder.path(), 1 << 20).unwrap(), Space(16));
    let mut writes = Vec::new();
    let mut delete = |key: &[u8], _, _: &[u8]| {
        writes.push(Write::Delete { space, key: key.to_vec() });
        std::ops::ControlFlow::Continue(())
    };
    store.scan(&Range::all(space), usize::MAX, &mut delete).await.unwrap();
    assert_eq!(store.commit(Commit { checks: Vec::new(), writes }).await, Ok(Outcome::Committed));
    drop(store);

    for _ in 0..2 {
        let found = run(&["check", "--data", data, "--repair"]);
        assert!(found.code == 1 && found.stdout.contains("Open has 25 entries whose"), "{found:?}");
    }
    let saved = run(&["check", "--data", data, "--salvage"]);
    assert_eq!(saved.stdout.matches("was restored from the index Open").count(), 25);
    assert!(saved.code == 1 && saved.stdout.contains("25 items are lost"), "{saved:?}");
    assert_eq!(counts(folder.path()).await, [25, 25]);
}

#[tokio::test]
async fn a_flipped_bit_in_a_tables_definition_costs_nothing() {
    let folder = folder("ALL").await;
    damage(folder.path(), b"table/Orders", 1);
    assert_eq!(run(&["check", "--data", text(folder.path())]).code, 1);
    assert!(run(&["check", "--data", text(folder.path()), "--salvage"]).ok().contains("Nothing"));
    assert_eq!(counts(folder.path()).await, [50, 25]);
}

#[tokio::test]
async fn a_damaged_item_can_be_replaced_or_deleted_and_leaves_its_index() {
    let folder = folder("KEYS_ONLY").await;
    damage_order(folder.path(), 12);
    damage_order(folder.path(), 14);
    let mut server = Process::serve(&["--data", text(folder.path())]);
    let guarded = json!({
        "TableName": "Orders",
        "Item": key(12),
        "ConditionExpression": "attribute_not_exists(id)",
    });
    assert_eq!(server.fails("PutItem", guarded).await.kind, "InternalServerError");
    server.ok("PutItem", json!({ "TableName": "Orders", "Item": key(12) })).await;
    server.ok("DeleteItem", json!({ "TableName": "Orders", "Key": key(14) })).await;
    let get = |n| server.ok("GetItem", json!({ "TableName": "Orders", "Key": key(n) }));
    assert_eq!([get(12).await, get(14).await], [json!({ "Item": key(12) }), json!({})]);
    let index = server.ok("Scan", json!({ "TableName": "Orders", "IndexName": "Open" })).await;
    assert_eq!(index["Count"], 23);
    server.stop();
}

#[tokio::test]
async fn compact_finishes_a_drop_and_gives_its_space_back() {
    let folder = folder("ALL").await;
    let data = text(folder.path());
    let mut server = Process::serve(&["--data", data]);
    server.create_table("Large", "id").await;
    for n in 0..20 {
        let item = json!({ "id": { "S": n.to_string() }, "text": { "S": note(n).repeat(10) } });
        server.ok("PutItem", json!({ "TableName": "Large", "Item": item })).await;
    }
    server.ok("DeleteTable", json!({ "TableName": "Large" })).await;
    assert!(run(&["compact", "--data", data]).error().contains("in use"));
    server.kill();

    assert!(run(&["compact", "--data", data]).ok().contains("Compacted"));
    let files = tree_files(folder.path());
    assert!(files.values().map(Vec::len).sum::<usize>() < (ITEMS + ITEMS / 2 + 5) * 5200);
    assert_eq!(counts(folder.path()).await, [50, 25]);
}
