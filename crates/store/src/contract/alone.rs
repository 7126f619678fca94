//! The promises that one caller can check by itself.

use std::collections::HashSet;
use std::ops::ControlFlow;

use super::{Case, Model, Pairs};
use crate::{Check, Range, Result, Tally, Write, log_key};

pub async fn a_new_space_is_empty(c: Case) -> Result<()> {
    assert_eq!(c.get(b"k").await?, None);
    assert_eq!(c.b.get(&[]).await?, []);
    assert_eq!(c.all().await?, []);
    assert_eq!(c.b.tally(c.space).await?, Tally::default());
    assert_eq!(c.b.fence(c.space).await?, 0);
    assert!(c.attempt(Vec::new(), Vec::new()).await?);
    assert!(c.b.log_lanes() >= 1);
    Ok(())
}

pub async fn spaces_are_separate_and_answers_keep_their_order(c: Case) -> Result<()> {
    let elsewhere = Write::Put { space: c.other, key: b"k".to_vec(), value: Vec::new() };
    c.write(vec![c.put(b"k", b"here"), elsewhere]).await?;
    let keys = [(c.other, &b"k"[..]), (c.space, b"none"), (c.space, b"k"), (c.other, b"k")];
    let values: Vec<_> = c.b.get(&keys).await?.into_iter().map(|r| r.map(|r| r.value)).collect();
    assert_eq!(values, [Some(vec![]), None, Some(b"here".to_vec()), Some(vec![])]);
    assert_eq!(c.all().await?, [(b"k".to_vec(), b"here".to_vec())]);
    Ok(())
}

pub async fn writes_apply_in_order(c: Case) -> Result<()> {
    c.write(vec![c.put(b"a", b"1"), c.delete(b"a"), c.delete(b"b"), c.put(b"b", b"2")]).await?;
    c.write(vec![c.put(b"b", b"3"), c.put(b"b", b"4"), c.delete(b"never")]).await?;
    assert_eq!(c.all().await?, [(b"b".to_vec(), b"4".to_vec())]);
    Ok(())
}

pub async fn a_version_never_repeats(c: Case) -> Result<()> {
    let mut seen = HashSet::new();
    for round in 0..8 {
        c.write(vec![c.put(b"k", b"same")]).await?;
        let version = c.version(b"k").await?;
        assert!(version.is_some() && seen.insert(version), "{version:?} came twice");
        let mut scanned = None;
        let mut keep = |_: &[u8], version, _: &[u8]| {
            scanned = Some(version);
            ControlFlow::Continue(())
        };
        c.b.scan(&Range::all(c.space), 1, &mut keep).await?;
        assert_eq!(scanned, version);
        if round % 2 == 0 {
            c.write(vec![c.delete(b"k")]).await?;
        }
    }
    Ok(())
}

pub async fn a_failed_check_writes_nothing(c: Case) -> Result<()> {
    c.write(vec![c.put(b"k", b"1"), c.put(b"gone", b"1")]).await?;
    let (stale, gone) = (c.version(b"k").await?, c.version(b"gone").await?);
    c.write(vec![c.put(b"k", b"1"), c.delete(b"gone")]).await?;
    let writes = vec![
        c.put(b"new", b""),
        c.delete(b"k"),
        Write::Add { space: c.space, tally: Tally { items: 1, bytes: 1 } },
        Write::Append { space: c.space, lane: 0, value: Vec::new() },
        Write::SetFence { space: c.space, epoch: 1 },
    ];
    let good = c.check(b"k", c.version(b"k").await?);
    for bad in [c.check(b"k", stale), c.check(b"k", None), c.check(b"gone", gone)] {
        assert!(!c.attempt(vec![bad.clone()], Vec::new()).await?);
        assert!(!c.attempt(vec![c.check(b"new", None), bad], writes.clone()).await?);
    }
    assert_eq!(c.all().await?, [(b"k".to_vec(), b"1".to_vec())]);
    assert_eq!((c.b.tally(c.space).await?, c.b.fence(c.space).await?), (Tally::default(), 0));

    // A check leaves its key as it was, so it can be made again.
    assert!(c.attempt(vec![good.clone(), c.check(b"gone", None)], Vec::new()).await?);
    assert!(c.attempt(vec![good, c.check(b"gone", None)], writes).await?);
    assert_eq!(c.all().await?, [(log_key(0, 1), vec![]), (b"new".to_vec(), vec![])]);
    Ok(())
}

pub async fn a_fence_stops_commits_that_read_its_old_value(c: Case) -> Result<()> {
    let at = |epoch| vec![Check::Fence { space: c.space, epoch }];
    assert!(c.attempt(at(0), vec![c.put(b"k", b"0")]).await?);
    assert!(c.attempt(at(0), vec![Write::SetFence { space: c.space, epoch: 7 }]).await?);
    assert_eq!((c.b.fence(c.space).await?, c.b.fence(c.other).await?), (7, 0));
    assert!(!c.attempt(at(0), vec![c.put(b"k", b"stale")]).await?);
    assert_eq!(c.value(b"k").await?, Some(b"0".to_vec()));
    assert!(c.attempt(at(7), vec![c.put(b"k", b"7")]).await?);
    assert_eq!(c.all().await?, [(b"k".to_vec(), b"7".to_vec())]);
    Ok(())
}

fn expected(model: &Model, range: &Range, limit: usize) -> Pairs {
    let inside = |key: &Vec<u8>| *key >= range.start && range.end.as_ref().is_none_or(|e| key < e);
    let mut pairs: Pairs = model.clone().into_iter().filter(|(key, _)| inside(key)).collect();
    if range.backwards {
        pairs.reverse();
    }
    pairs.truncate(limit);
    pairs
}

pub async fn keys_sort_as_bytes_in_both_directions(c: Case) -> Result<()> {
    let keys: [&[u8]; 8] = [&[0], &[0, 0], &[0, 255], &[1], &[127; 20], &[128], &[255], &[255; 9]];
    c.write(keys.iter().rev().map(|key| c.put(key, key)).collect()).await?;
    let model: Model = keys.iter().map(|key| (key.to_vec(), key.to_vec())).collect();
    let bounds: [&[u8]; 5] = [&[], &[0, 0], &[100], &[128], &[255, 255]];
    for (start, backwards) in bounds.iter().flat_map(|start| [(start, false), (start, true)]) {
        for end in bounds.iter().map(|end| Some(end.to_vec())).chain([None]) {
            let range = Range { space: c.space, start: start.to_vec(), end, backwards };
            assert_eq!(c.scan(&range, 99).await?, expected(&model, &range, 99), "{range:?}");
        }
    }
    Ok(())
}

pub async fn a_scan_stops_at_its_limit_or_when_told(c: Case) -> Result<()> {
    c.write((1..=250).map(|n| c.put(&[n], &[n])).collect()).await?;
    assert_eq!(c.scan(&Range::all(c.space), 0).await?, []);
    for backwards in [false, true] {
        let mut range = Range { backwards, ..Range::all(c.space) };
        let whole = c.scan(&range, usize::MAX).await?;
        assert_eq!(whole.len(), 250);
        for page in whole.chunks(110) {
            assert_eq!(c.scan(&range, 110).await?, page);
            range.resume_after(&page[page.len() - 1].0);
        }
        assert_eq!(c.scan(&range, 110).await?, []);
    }
    let mut visits = 0;
    let mut stop_at_three = |_: &[u8], _, _: &[u8]| {
        visits += 1;
        if visits < 3 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    c.b.scan(&Range::all(c.space), 99, &mut stop_at_three).await?;
    assert_eq!(visits, 3);
    Ok(())
}

pub async fn long_keys_and_large_values_come_back_whole(c: Case) -> Result<()> {
    let pair = |last: u8| ([vec![7; 8000], vec![last]].concat(), vec![last; 900_000]);
    let pairs = [pair(1), pair(2)];
    c.write(pairs.iter().map(|(key, value)| c.put(key, value)).collect()).await?;
    assert!(c.all().await? == pairs);
    assert!(c.value(&pairs[1].0).await?.as_ref() == Some(&pairs[1].1));
    Ok(())
}

pub async fn lanes_count_from_one_even_after_trimming(c: Case) -> Result<()> {
    let append = |lane, value: u8| Write::Append { space: c.space, lane, value: vec![value] };
    c.write(vec![append(0, 1), append(0, 2)]).await?;
    c.write(vec![c.delete(&log_key(0, 1))]).await?;
    c.write(vec![append(0, 3)]).await?;
    let mut records = vec![(log_key(0, 2), vec![2]), (log_key(0, 3), vec![3])];
    let last_lane = c.a.log_lanes() - 1;
    if last_lane > 0 {
        c.write(vec![append(last_lane, 4)]).await?;
        records.push((log_key(last_lane, 1), vec![4]));
    }
    assert_eq!(c.all().await?, records);
    Ok(())
}

pub async fn clearing_removes_one_space_whole(c: Case) -> Result<()> {
    let tally = Tally { items: -2, bytes: 1 << 40 };
    for space in [c.space, c.other] {
        let put = Write::Put { space, key: vec![255], value: Vec::new() };
        c.write(vec![put, Write::Add { space, tally }, Write::SetFence { space, epoch: 3 }])
            .await?;
    }
    for batch in 0..10 {
        c.write((0..=255).map(|n| c.put(&[batch, n], b"")).collect()).await?;
    }
    while !c.a.clear(c.space).await? {}
    assert!(c.a.clear(c.space).await?);
    assert_eq!(c.all().await?, []);
    assert_eq!((c.b.tally(c.space).await?, c.b.fence(c.space).await?), (Tally::default(), 0));
    assert_eq!((c.b.tally(c.other).await?, c.b.fence(c.other).await?), (tally, 3));
    assert_eq!(c.scan(&Range::all(c.other), 9).await?.len(), 1);
    Ok(())
}

pub async fn random_commits_match_a_model(c: Case) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(6);
    let key = |rng: &mut fastrand::Rng| (0..rng.u8(1..4)).map(|_| rng.u8(..4)).collect::<Vec<_>>();
    let mut model = Model::new();
    for round in 0..200_u8 {
        let mut writes = Vec::new();
        for _ in 0..rng.u8(1..8) {
            let key = key(&mut rng);
            if rng.u8(..5) < 3 {
                writes.push(c.put(&key, &[round]));
                model.insert(key, vec![round]);
            } else {
                writes.push(c.delete(&key));
                model.remove(&key);
            }
        }
        c.write(writes).await?;

        let start = if rng.bool() { key(&mut rng) } else { Vec::new() };
        let end = rng.bool().then(|| key(&mut rng));
        let range = Range { space: c.space, start, end, backwards: rng.bool() };
        let (limit, probe) = (rng.usize(1..60), key(&mut rng));
        assert_eq!(c.scan(&range, limit).await?, expected(&model, &range, limit), "{range:?}");
        assert_eq!(c.value(&probe).await?.as_ref(), model.get(&probe));
    }
    Ok(())
}
