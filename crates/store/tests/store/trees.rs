//! The real trees: what they hold through compactions and crashes, and what leaves the disk.

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use sparsedb_store::testing::Stepped;
use sparsedb_store::{Commit, Offline, Outcome, Range, Space, Tally, Write};

use crate::{CACHE, SPACE, checkpoint, commit, contents, delete, files_in, folder, get, noise};
use crate::{put, spread};

const HOUR: u64 = 3600;

fn tree_bytes(dir: &Path) -> u64 {
    let runs = files_in(dir).into_iter().filter(|path| path.parent().unwrap().ends_with("tables"));
    runs.map(|path| fs::metadata(path).unwrap().len()).sum()
}

fn is_on_disk(dir: &Path, bytes: &[u8]) -> bool {
    let mut files = files_in(dir).into_iter().filter(|path| !path.ends_with("reserve"));
    files.any(|path| memchr::memmem::find(&fs::read(path).unwrap(), bytes).is_some())
}

#[tokio::test]
async fn reads_match_a_model_through_checkpoints_compactions_and_kills() {
    const SMALL_CACHE: usize = 2 << 20;
    let (dir, mut model, mut rng) = (folder(), BTreeMap::new(), fastrand::Rng::with_seed(28));
    let mut store = Stepped::open_folder(dir.path(), SMALL_CACHE).unwrap();
    for round in 0..400 {
        // The space begins small enough to be kept in memory, and its first shard gets many blocks.
        let any_key =
            |rng: &mut fastrand::Rng| spread(rng.u32(..50 + 30 * round)) >> (rng.u8(..2) * 3);
        let mut writes = Vec::new();
        for _ in 0..rng.usize(..150) {
            let (key, value) = (any_key(&mut rng), noise(round, rng.usize(..600)));
            let is_put = rng.u8(..3) > 0;
            writes.push(if is_put { put(key, &value) } else { delete(key) });
            let _old = if is_put { model.insert(key, value) } else { model.remove(&key) };
        }
        commit(&mut store, writes);
        (0..rng.u8(..8)).for_each(|_| _ = store.checkpoint());
        if rng.u8(..4) == 0 {
            store.compact(u64::from(round / 150) * 24 * HOUR);
        }
        if rng.u8(..40) == 0 {
            drop(store);
            store = Stepped::open_folder(dir.path(), SMALL_CACHE).unwrap();
        }
        for _ in 0..16 {
            // Half of the scans are of a few ranges, which overlap and come to be kept in memory.
            let is_busy = rng.bool();
            let mut bound = || if is_busy { rng.u32(..12) << 23 } else { any_key(&mut rng) };
            let (start, end, backwards) = (bound(), bound(), rng.bool());
            assert_eq!(get(store.reader(), start).await.unwrap().as_ref(), model.get(&start));
            let expected =
                model.range(start..end.max(start)).map(|(key, _)| key.to_be_bytes().to_vec());
            let expected: Vec<_> = if backwards {
                expected.rev().take(40).collect()
            } else {
                expected.take(40).collect()
            };
            let [start, end] = [start, end].map(|key| key.to_be_bytes().to_vec());
            let (range, mut found) =
                (Range { space: SPACE, start, end: Some(end), backwards }, vec![]);
            let mut keep = |key: &[u8], _, _: &[u8]| {
                found.push(key.to_vec());
                ControlFlow::Continue(())
            };
            store.reader().scan(&range, 40, &mut keep).await.unwrap();
            assert_eq!(found, expected, "round {round}");
        }
    }
    assert!(contents(store.reader()).await.unwrap() == Vec::from_iter(model));
    drop(store);
    assert_eq!(Offline::lock(dir.path()).unwrap().inspect().unwrap().flaws, []);
}

#[tokio::test]
async fn deleted_overwritten_and_dropped_data_leaves_every_file_within_a_day() {
    let dir = folder();
    let mut store = Stepped::open_folder(dir.path(), CACHE).unwrap();
    let secrets = [1, 2, 3, 4].map(|seed| noise(!seed, 64));
    let dropped = Write::Put { space: Space(2), key: vec![9], value: secrets[2].clone() };
    commit(&mut store, (3..2000).map(|n| put(spread(n), &noise(n, 100))).collect());
    commit(&mut store, vec![put(spread(1), &secrets[0]), put(spread(2), &secrets[1]), dropped]);
    checkpoint(&mut store);
    while store.compact(100 * HOUR) {}
    commit(&mut store, vec![put(0, &secrets[3])]);
    commit(&mut store, vec![delete(0), delete(spread(1)), put(spread(2), b"public")]);
    store.clear(Space(2)).unwrap();
    assert!(secrets.iter().all(|secret| is_on_disk(dir.path(), &secret[8..40])));

    for hour in 101..124 {
        store.patrol(true);
        while store.checkpoint() {}
        store.patrol(false);
        while store.compact(hour * HOUR) {}
    }
    assert!(!secrets.iter().any(|secret| is_on_disk(dir.path(), &secret[8..40])));
    assert_eq!(contents(store.reader()).await.unwrap().len(), 1998);
}

#[tokio::test]
async fn a_drained_queue_and_a_large_drop_give_their_space_back_at_once() {
    let dir = folder();
    let mut store = Stepped::open_folder(dir.path(), CACHE).unwrap();
    store.compact(100 * HOUR);
    let settled_size = |store: &mut Stepped| {
        checkpoint(store);
        while store.compact(100 * HOUR) {}
        tree_bytes(dir.path())
    };
    let count = Write::Add { space: SPACE, tally: Tally { items: 0, bytes: 2_000_000 } };
    commit(&mut store, (0..20_000).map(|job| put(job, &noise(job, 100))).chain([count]).collect());
    let full = settled_size(&mut store);
    commit(&mut store, (0..15_000).map(delete).collect());
    assert!(settled_size(&mut store) < full / 3);
    store.clear(SPACE).unwrap();
    assert!(settled_size(&mut store) < 10_000);
}

#[tokio::test]
async fn a_thousand_small_spaces_share_a_few_small_files() {
    let dir = folder();
    let mut store = Stepped::open_folder(dir.path(), CACHE).unwrap();
    let put = |n: u32| Write::Put {
        space: Space(n.into()),
        key: spread(n).to_be_bytes().into(),
        value: noise(n, 200),
    };
    commit(&mut store, (16..1016).map(put).collect());
    checkpoint(&mut store);
    assert!(files_in(dir.path()).len() < 60 && tree_bytes(dir.path()) < 300_000);
}

#[tokio::test]
async fn a_key_that_a_tree_could_not_take_is_too_large() {
    let dir = folder();
    let mut store = Stepped::open_folder(dir.path(), CACHE).unwrap();
    for (length, outcome) in [(65_000, Outcome::Committed), (65_536, Outcome::TooLarge)] {
        let writes = vec![Write::Put { space: SPACE, key: vec![1; length], value: Vec::new() }];
        assert_eq!(store.commit(vec![Commit { checks: Vec::new(), writes }]), [Ok(outcome)]);
        checkpoint(&mut store);
        let found = store.reader().get(&[(SPACE, &vec![1; length])]).await.unwrap();
        assert_eq!(found[0].is_some(), outcome == Outcome::Committed);
    }
}
