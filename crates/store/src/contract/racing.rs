//! The promises that only show when callers race.

use std::time::Duration;

use tokio::task::JoinSet;

use super::Case;
use crate::{Check, Commit, Record, Result, Tally, Write, log_key};

const RACERS: u8 = 6;
const ROUNDS: u8 = 10;

/// Runs the racers at once. Every other one has the two handles the other way round.
async fn race<T, F>(case: &Case, racer: impl Fn(Case, u8) -> F) -> Result<Vec<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let swapped = Case { a: case.b.clone(), b: case.a.clone(), ..case.clone() };
    let racers = (0..RACERS).map(|n| racer(if n % 2 == 0 { case } else { &swapped }.clone(), n));
    racers.collect::<JoinSet<_>>().join_all().await.into_iter().collect()
}

fn count(record: Option<&Record>) -> u8 {
    record.map_or(0, |record| record.value[0])
}

pub async fn checked_increments_are_never_lost(case: Case) -> Result<()> {
    race(&case, |c, _| async move {
        let mut done = 0;
        while done < ROUNDS {
            let old = c.get(b"n").await?;
            let put = c.put(b"n", &[count(old.as_ref()) + 1]);
            let check = c.check(b"n", old.map(|record| record.version));
            done += u8::from(c.attempt(vec![check], vec![put]).await?);
        }
        Ok(())
    })
    .await?;
    assert_eq!(case.value(b"n").await?, Some(vec![RACERS * ROUNDS]));
    Ok(())
}

pub async fn one_of_many_creators_wins(case: Case) -> Result<()> {
    for round in 0..ROUNDS {
        let wins = race(&case, |c, racer| async move {
            while c.get(&[round]).await?.is_none() {
                if c.attempt(vec![c.check(&[round], None)], vec![c.put(&[round], &[racer])]).await?
                {
                    return Ok(Some(vec![racer]));
                }
            }
            Ok(None)
        })
        .await?;
        let winners: Vec<_> = wins.into_iter().filter(Option::is_some).collect();
        assert_eq!(winners, [case.value(&[round]).await?]);
    }
    Ok(())
}

/// Each racer writes its own key only while nobody has, so just one may.
pub async fn checks_of_unwritten_keys_prevent_write_skew(case: Case) -> Result<()> {
    for round in 0..ROUNDS {
        race(&case, |c, racer| async move {
            let others = (0..RACERS).filter(|other| *other != racer);
            let checks: Vec<_> = others.map(|other| c.check(&[round, other], None)).collect();
            while c.all().await?.len() == usize::from(round) {
                c.attempt(checks.clone(), vec![c.put(&[round, racer], b"")]).await?;
                tokio::time::sleep(Duration::from_millis(racer.into())).await;
            }
            Ok(())
        })
        .await?;
        assert_eq!(case.all().await?.len(), usize::from(round) + 1);
    }
    Ok(())
}

pub async fn readers_never_see_half_a_commit(case: Case) -> Result<()> {
    race(&case, |c, racer| async move {
        for round in 0..ROUNDS {
            if racer < 2 {
                let value = vec![racer, round];
                let far = Write::Put { space: c.other, key: vec![255], value: value.clone() };
                c.write(vec![c.put(&[0], &value), far]).await?;
            }
            let both = c.b.get(&[(c.space, &[0]), (c.other, &[255])]).await?;
            let values: Vec<_> = both.iter().map(|r| r.as_ref().map(|r| &r.value)).collect();
            assert_eq!(values[0], values[1]);
            tokio::task::yield_now().await;
        }
        Ok(())
    })
    .await?;
    Ok(())
}

pub async fn tallies_and_logs_take_every_commit_without_gaps(case: Case) -> Result<()> {
    race(&case, |c, racer| async move {
        for round in 0..ROUNDS {
            let fence = Check::Fence { space: c.other, epoch: 0 };
            let writes = vec![
                Write::Add { space: c.other, tally: Tally { items: 1, bytes: -3 } },
                Write::Append { space: c.space, lane: 0, value: vec![racer, round] },
            ];
            while !c.attempt(vec![fence.clone()], writes.clone()).await? {}
            let log = c.all().await?;
            assert!((1..).zip(&log).all(|(position, (key, _))| *key == log_key(0, position)));
            let mine = log.iter().filter(|(_, value)| value[0] == racer);
            assert!(mine.map(|(_, value)| value[1]).eq(0..=round));
        }
        Ok(())
    })
    .await?;
    let items = i64::from(RACERS * ROUNDS);
    assert_eq!(case.b.tally(case.other).await?, Tally { items, bytes: -3 * items });
    Ok(())
}

pub async fn an_abandoned_commit_happens_whole_or_not_at_all(c: Case) -> Result<()> {
    for round in 0..ROUNDS {
        let writes = vec![c.put(&[round, 0], b"abandoned"), c.put(&[round, 1], b"abandoned")];
        let commit = c.a.commit(Commit { checks: vec![c.check(&[round, 0], None)], writes });
        tokio::select! {
            biased;
            _ = commit => {}
            () = tokio::task::yield_now() => {}
        }
        // Nothing stays locked, and after this write the abandoned commit's check cannot hold.
        let mut first = c.get(&[round, 0]).await?;
        while first.is_none()
            && !c.attempt(vec![c.check(&[round, 0], None)], vec![c.put(&[round, 0], b"")]).await?
        {
            first = c.get(&[round, 0]).await?;
        }
        assert_eq!(first.map(|record| record.value), c.value(&[round, 1]).await?);
    }
    Ok(())
}
