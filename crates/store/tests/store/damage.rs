//! Real folders that cannot be trusted get a message, and a salvage says what they have lost.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use sparsedb_store::testing::Stepped;
use sparsedb_store::{
    Embedded, Error, Flaw, Offline, OpenError, Outcome, Range, Space, Store, Write,
};
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64;

use crate::{CACHE, SPACE, change_file, checkpoint, commit, contents, copy_of, delete, files_in};
use crate::{folder, get, noise, put, spread, write};

type Model = BTreeMap<u32, Vec<u8>>;

/// A stopped store with a run of 4,000 keys, and over that a run that changes or deletes a fifth.
fn two_runs() -> (TempDir, Model) {
    let (dir, mut model) = (folder(), Model::new());
    let mut store = Stepped::open_folder(dir.path(), CACHE).unwrap();
    // No purge is then due when the store is opened with its threads.
    store.compact(UNIX_EPOCH.elapsed().unwrap().as_secs());
    model.extend((0..4000).map(|n| (spread(n), noise(n, 200))));
    commit(&mut store, model.iter().map(|(key, value)| put(*key, value)).collect());
    checkpoint(&mut store);
    for n in (0..4000).step_by(10) {
        model.insert(spread(n), noise(!n, 300));
        model.remove(&spread(n + 1));
        commit(&mut store, vec![put(spread(n), &noise(!n, 300)), delete(spread(n + 1))]);
    }
    checkpoint(&mut store);
    drop(store);
    drop(Embedded::open(dir.path(), CACHE).unwrap());
    (dir, model)
}

fn refusal(dir: &Path) -> OpenError {
    Embedded::open(dir, CACHE).err().unwrap()
}

/// The flaws, and what a salvage keeps.
async fn salvage(dir: &Path) -> (Vec<Flaw>, Model) {
    let (offline, target) = (Offline::lock(dir).unwrap(), folder());
    offline.salvage_to(&Offline::lock(target.path()).unwrap()).unwrap();
    let saved = contents(&Embedded::open(target.path(), CACHE).unwrap()).await.unwrap();
    (offline.inspect().unwrap().flaws, saved.into_iter().collect())
}

#[tokio::test]
async fn a_folder_has_one_user_at_a_time_and_keeps_its_data() {
    let (dir, model) = two_runs();
    assert_eq!(fs::metadata(dir.path().join("journal.1")).unwrap().len(), 0);
    let store = Embedded::open(dir.path(), CACHE).unwrap();
    assert!(matches!(refusal(dir.path()), OpenError::InUse(path) if path == dir.path()));
    assert!(contents(&store).await.unwrap() == Vec::from_iter(model));
}

#[test]
fn a_newer_layout_is_refused() {
    let (dir, layout) = (folder(), 3_u64.to_le_bytes());
    let manifest = [layout, xxh3_64(&layout).to_le_bytes()].concat().repeat(2);
    fs::write(dir.path().join("manifest"), manifest).unwrap();
    assert!(matches!(refusal(dir.path()), OpenError::NewerLayout { found: 3, supported: 2 }));
}

#[tokio::test]
async fn a_truncated_foreign_or_missing_file_is_refused_and_costs_at_most_its_shard() {
    let (sound, model) = two_runs();
    let harms: [fn(&Path); 4] = [
        |file| fs::remove_file(file).unwrap(),
        |file| fs::write(file, "").unwrap(),
        |file| fs::write(file, "not a database\n".repeat(999)).unwrap(),
        |file| change_file(file, |bytes| bytes.truncate(bytes.len() / 3)),
    ];
    let files =
        [("manifest", 0), ("tree-0-2/current", 0), ("tree-0-2/v2", 1), ("tree-0-2/tables/1", 1)];
    for ((file, shards_lost), harm) in files.iter().flat_map(|file| harms.map(|harm| (*file, harm)))
    {
        let dir = copy_of(sound.path());
        harm(&dir.path().join(file));
        let before = files_in(dir.path());
        let refusal = refusal(dir.path());
        assert!(matches!(refusal, OpenError::Store(Error::Damaged(_))), "{file}: {refusal}");
        assert!(
            before.iter().all(|path| path.exists() || path.ends_with("v0") || path.ends_with("v1"))
        );

        let (flaws, saved) = salvage(dir.path()).await;
        let kept = model.iter().filter(|(key, _)| shards_lost == 0 || *key >> 29 != 2);
        assert!(saved.iter().eq(kept), "{file}");
        assert!(!flaws.is_empty() && (shards_lost == 0 || flaws.iter().any(Flaw::is_loss)));
    }
    let dir = copy_of(sound.path());
    fs::remove_dir_all(dir.path().join("tree-0-5")).unwrap();
    assert!(refusal(dir.path()).to_string().contains("tree-0-5"));
}

#[tokio::test]
async fn a_zeroed_sector_costs_the_keys_that_are_named_and_brings_back_no_old_value() {
    let (sound, model) = two_runs();
    for file in ["tree-0-4/tables/0", "tree-0-4/tables/1"] {
        for offset in [0, 4096, 9000] {
            let dir = copy_of(sound.path());
            change_file(&dir.path().join(file), |bytes| bytes[offset..offset + 512].fill(0));
            let (flaws, saved) = salvage(dir.path()).await;
            let [Flaw::Structure(_), Flaw::Block { spaces, after, before }] = &flaws[..] else {
                panic!("{flaws:?}");
            };
            assert_eq!(*spaces, SPACE..=SPACE);
            let is_named = |key: u32| {
                let key = key.to_be_bytes().to_vec();
                after.as_ref().is_none_or(|it| key > *it)
                    && before.as_ref().is_none_or(|it| key < *it)
            };
            let lost = Vec::from_iter(model.keys().filter(|key| !saved.contains_key(key)));
            assert!(
                lost.iter().all(|key| *key >> 29 == 4 && is_named(**key)),
                "{file} at {offset}"
            );
            assert!(saved.iter().all(|(key, value)| model.get(key) == Some(value)));
            // That is two blocks' worth, though a block of the newer run spans five times as many.
            assert!((1..=45).contains(&lost.len()), "{}", lost.len());
        }
    }
}

#[tokio::test]
async fn a_damaged_run_costs_no_space_that_it_does_not_reach() {
    let dir = folder();
    let mut store = Stepped::open_folder(dir.path(), CACHE).unwrap();
    let other = |space| Write::Put { space: Space(space), key: vec![1], value: noise(0, 1000) };
    for writes in [vec![put(1, b"kept"), other(8)], vec![other(7)]] {
        commit(&mut store, writes);
        checkpoint(&mut store);
    }
    drop(store);
    change_file(&dir.path().join("tree-0-0/tables/1"), |bytes| bytes[100..110].fill(0));
    let (flaws, saved) = salvage(dir.path()).await;
    assert_eq!(
        flaws[1..],
        [Flaw::Block { spaces: Space(7)..=Space(7), after: None, before: None }]
    );
    assert_eq!(saved, [(1, b"kept".to_vec())].into());
}

#[tokio::test]
async fn a_key_in_a_damaged_block_can_be_replaced_or_deleted_and_compaction_hides_nothing() {
    let (dir, model) = two_runs();
    change_file(&dir.path().join("tree-0-0/tables/0"), |bytes| bytes[..512].fill(0));
    let mut store = Stepped::open_folder(dir.path(), CACHE).unwrap();
    let mut lost = Vec::new();
    for (key, value) in &model {
        match get(store.reader(), *key).await {
            Err(Error::Damaged(cause)) => lost.extend(cause.contains("tree-0-0").then_some(*key)),
            found => assert_eq!(found, Ok(Some(value.clone()))),
        }
    }
    assert!((3..30).contains(&lost.len()));
    assert!(store.reader().is_damaged(SPACE, &lost[0].to_be_bytes()).await);

    commit(&mut store, vec![put(lost[0], b"new"), delete(lost[1])]);
    checkpoint(&mut store);
    while store.compact(u64::MAX) {}
    assert_eq!(get(store.reader(), lost[0]).await, Ok(Some(b"new".to_vec())));
    assert_eq!(get(store.reader(), lost[1]).await, Ok(None));
    assert!(matches!(get(store.reader(), lost[2]).await, Err(Error::Damaged(_))));
    assert!(store.is_well());

    drop(store);
    let offline = Offline::lock(dir.path()).unwrap();
    let before = files_in(dir.path());
    assert!(offline.compact().unwrap_err().to_string().contains("damaged"));
    assert_eq!(files_in(dir.path()), before);

    // A salvage keeps all that could be read, those writes included.
    drop(offline);
    let mut readable = model.clone();
    readable.retain(|key, _| !lost.contains(key));
    readable.insert(lost[0], b"new".to_vec());
    assert!(salvage(dir.path()).await.1 == readable);
}

#[tokio::test]
async fn a_panic_in_a_visitor_is_not_taken_for_damage() {
    let (dir, model) = two_runs();
    let store = Arc::new(Embedded::open(dir.path(), CACHE).unwrap());
    let reader = store.clone();
    let scan = tokio::spawn(async move {
        reader.scan(&Range::all(SPACE), 9, &mut |_, _, _| panic!("a bug of the caller's")).await
    });
    assert!(scan.await.unwrap_err().is_panic());
    assert_eq!(contents(&*store).await.unwrap().len(), model.len());
    assert_eq!(write(&*store, vec![delete(0)]).await, Ok(Outcome::Committed));
}
