//! Nobody stalls anybody. These count work, and never time.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::Duration;

use sparsedb_store::testing::{SimulatedDisk, Stepped};
use sparsedb_store::{Check, Commit, Embedded, Outcome, Range, Store};

use crate::{
    CACHE, SPACE, TINY_CACHE, checkpoint, commit, contents, delete, get, put, spread, write,
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn commits_and_checkpoints_go_on_while_a_scan_stands_still() {
    let on_disk = Embedded::open_on(SimulatedDisk::default(), TINY_CACHE).unwrap();
    for store in [Embedded::memory(), on_disk].map(Arc::new) {
        let old = (0..100).map(|key| put(key, b"old")).collect();
        assert_eq!(write(&*store, old).await, Ok(Outcome::Committed));

        let ((began, has_begun), (resume, may_resume)) = (channel(), channel::<()>());
        let reader = store.clone();
        let scan = tokio::spawn(async move {
            let mut values = Vec::new();
            let (seen, may_resume) = (&mut values, may_resume);
            let mut visit = move |_: &[u8], _, value: &[u8]| {
                began.send(()).ok();
                may_resume.recv().ok();
                seen.push(value.to_vec());
                ControlFlow::Continue(())
            };
            reader.scan(&Range::all(SPACE), usize::MAX, &mut visit).await.map(|()| values)
        });
        has_begun.recv().unwrap();
        for key in 0..50 {
            let writes = vec![put(key, &[1; 1000]), delete(50 + key)];
            assert_eq!(write(&*store, writes).await, Ok(Outcome::Committed));
        }
        assert_eq!(contents(&*store).await.unwrap().len(), 50);
        drop(resume);
        assert_eq!(scan.await.unwrap(), Ok(vec![b"old".to_vec(); 100]));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_long_scan_leaves_the_only_worker_to_others_and_misses_no_key() {
    const KEYS: u32 = 3000;
    const LIMIT: usize = 2500;
    let store = Arc::new(Embedded::memory());
    let writes = (0..KEYS).map(|key| put(key, &key.to_be_bytes())).collect();
    assert_eq!(write(&*store, writes).await, Ok(Outcome::Committed));

    for backwards in [false, true] {
        store.get(&[(SPACE, b"any")]).await.unwrap();
        let store = store.clone();
        let scan = tokio::spawn(async move {
            let mut keys = Vec::new();
            let mut visit = |_: &[u8], _, value: &[u8]| {
                keys.push(u32::from_be_bytes(value.try_into().unwrap()));
                if keys.len() == LIMIT {
                    let (ran, has_run) = channel();
                    tokio::spawn(async move { ran.send(()) });
                    has_run.recv_timeout(Duration::from_secs(60)).expect("the worker is held");
                }
                ControlFlow::Continue(())
            };
            let range = Range { backwards, ..Range::all(SPACE) };
            store.scan(&range, LIMIT, &mut visit).await.map(|()| keys)
        });
        let expected = (0..LIMIT as u32).map(|nth| if backwards { KEYS - 1 - nth } else { nth });
        assert_eq!(scan.await.unwrap(), Ok(expected.collect()));
    }
}

#[tokio::test]
async fn clearing_takes_a_few_writes_however_large_the_space() {
    let disk = SimulatedDisk::default();
    let mut store = Stepped::open(disk.clone(), CACHE).unwrap();
    commit(&mut store, (0..30_000).map(|key| put(spread(key), &[1; 200])).collect());
    checkpoint(&mut store);
    let steps = disk.steps();
    store.clear(SPACE).unwrap();
    assert!(disk.steps() - steps < 10, "{} writes and syncs", disk.steps() - steps);
    let after_cut = Embedded::open_on(disk.after_power_cut(), CACHE).unwrap();
    assert_eq!(contents(&after_cut).await.unwrap(), []);
}

#[tokio::test]
async fn spaces_are_read_from_memory_for_as_long_as_they_fit_their_share_of_the_cache() {
    let disk = SimulatedDisk::default();
    let mut store = Stepped::open(disk.clone(), 6 << 20).unwrap();
    let mut reads_of_trees = async |keys: std::ops::Range<u32>| {
        commit(&mut store, keys.clone().map(|key| put(spread(key), &[1; 1000])).collect());
        checkpoint(&mut store);
        contents(store.reader()).await.unwrap();
        store.checkpoint();
        let before = disk.tree_reads();
        assert_eq!(contents(store.reader()).await.unwrap().len(), keys.end as usize);
        assert_eq!(get(store.reader(), spread(keys.end)).await, Ok(None));
        disk.tree_reads() - before
    };
    // The share is 1 MiB.
    assert_eq!([reads_of_trees(0..300).await, reads_of_trees(300..600).await], [0, 0]);
    assert!(reads_of_trees(600..1100).await > 0);
}

#[tokio::test]
async fn a_busy_key_or_range_of_a_large_space_is_read_from_memory_and_follows_checkpoints() {
    let disk = SimulatedDisk::default();
    let mut store = Stepped::open(disk.clone(), 6 << 20).unwrap();
    commit(&mut store, (0..2000).map(|key| put(2 * key, &[1; 1000])).collect());
    checkpoint(&mut store);
    for (backwards, new, first) in [(false, 1, [0, 1, 2]), (true, 3997, [3998, 3997, 3996])] {
        let first_three = async |store: &Stepped| {
            let mut keys = Vec::new();
            let mut keep = |key: &[u8], _, _: &[u8]| {
                keys.push(u32::from_be_bytes(key.try_into().unwrap()));
                ControlFlow::Continue(())
            };
            let range = Range { backwards, ..Range::all(SPACE) };
            store.reader().scan(&range, 3, &mut keep).await.map(|()| keys).unwrap()
        };
        for _ in 0..3 {
            first_three(&store).await;
            get(store.reader(), 2000).await.unwrap();
        }
        commit(&mut store, vec![put(new, b"")]);
        checkpoint(&mut store);
        let before = disk.tree_reads();
        assert_eq!(get(store.reader(), 2000).await, Ok(Some(vec![1; 1000])));
        assert_eq!((first_three(&store).await, disk.tree_reads()), (first.to_vec(), before));
    }
    assert_eq!(contents(store.reader()).await.unwrap().len(), 2002);
}

#[tokio::test]
async fn a_key_that_has_just_been_read_is_checked_and_deleted_with_no_read_of_the_trees() {
    let disk = SimulatedDisk::default();
    let mut store = Stepped::open(disk.clone(), CACHE).unwrap();
    commit(&mut store, vec![put(1, b"stored")]);
    checkpoint(&mut store);
    // This brings the clock into the memtable.
    commit(&mut store, vec![put(2, b"")]);
    let key = 1_u32.to_be_bytes();
    let version =
        store.reader().get(&[(SPACE, &key)]).await.unwrap().remove(0).map(|it| it.version);
    let (checks, before) =
        (vec![Check::Key { space: SPACE, key: key.into(), version }], disk.tree_reads());
    let answers = store.commit(vec![Commit { checks, writes: vec![delete(1), delete(3)] }]);
    assert_eq!((answers, disk.tree_reads() - before), (vec![Ok(Outcome::Committed)], 0));
}

#[tokio::test]
async fn a_cleared_space_does_not_come_back_from_the_log() {
    let disk = SimulatedDisk::default();
    let store = Embedded::open_on(disk.clone(), CACHE).unwrap();
    assert_eq!(write(&store, vec![put(1, b"only in the log")]).await, Ok(Outcome::Committed));
    while !store.clear(SPACE).await.unwrap() {}
    let after_cut = Embedded::open_on(disk.after_power_cut(), CACHE).unwrap();
    assert_eq!(contents(&after_cut).await.unwrap(), []);
}
