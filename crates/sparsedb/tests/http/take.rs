//! An index as a work queue.

use std::collections::HashMap;

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::types::AttributeValue::{self, N, S};
use serde_json::json;
use tokio::task::JoinSet;

use crate::support::{Db, cluster_urls};

type Job = HashMap<String, AttributeValue>;

/// `Jobs(id)` with the plain sparse index `Pending(lane, due)`, and jobs whose `due` is their number.
async fn queue(jobs: u64) -> Db {
    let db = Db::start().await;
    db.create_table("Jobs", "id").await;
    db.sql(r#"CREATE INDEX "Pending" ON "Jobs" PARTITION BY (lane S) ORDER BY (due N)"#).await;
    db.wait_for_indexes("Jobs").await;
    let puts = (0..jobs).map(|nth| {
        let nth = nth.to_string();
        json!({ "PutRequest": { "Item": { "id": { "S": nth }, "lane": { "S": "mail" }, "due": { "N": nth } } } })
    });
    for batch in puts.collect::<Vec<_>>().chunks(25) {
        db.ok("BatchWriteItem", json!({ "RequestItems": { "Jobs": batch } })).await;
    }
    db
}

async fn run(client: &Client, statement: &str, parameters: Vec<AttributeValue>) -> Vec<Job> {
    let request = client.execute_statement().statement(statement).set_parameters(Some(parameters));
    request.send().await.unwrap().items.unwrap()
}

fn numbers(jobs: &[Job]) -> Vec<u64> {
    jobs.iter().map(|job| job["id"].as_s().unwrap().parse().unwrap()).collect()
}

/// Takes ten jobs at a time until none is left, and gives the batches that it got.
async fn work(client: Client, worker: usize) -> Vec<Vec<u64>> {
    let take = r#"TAKE 10 FROM "Jobs"."Pending" WHERE lane = ? SET worker = ? REMOVE due"#;
    let (name, mut batches) = (N(worker.to_string()), Vec::new());
    loop {
        let jobs = run(&client, take, vec![S("mail".into()), name.clone()]).await;
        if jobs.is_empty() {
            // An empty answer must mean an empty queue, though others may still be at work.
            let waiting = r#"SELECT id FROM "Jobs"."Pending" WHERE lane = ?"#;
            assert_eq!(run(&client, waiting, vec![S("mail".into())]).await, []);
            return batches;
        }
        assert!(jobs.iter().all(|job| job["worker"] == name && !job.contains_key("due")));
        batches.push(numbers(&jobs));
    }
}

#[tokio::test]
async fn eight_workers_drain_a_queue_each_job_once_and_oldest_first() {
    // A cluster on one small machine commits far more slowly than the embedded store.
    let jobs = if cluster_urls().is_empty() { 20_000 } else { 1_000 };
    let db = queue(jobs).await;
    let workers: JoinSet<_> = (0..8).map(|worker| work(db.client(), worker)).collect();
    let by_worker = workers.join_all().await;

    assert!(by_worker.iter().all(|batches| batches.concat().is_sorted()));
    let mut batches = by_worker.concat();
    batches.sort();
    // Only if every batch was the queue's head do they line up without a gap or a repeat.
    assert!(batches.concat().into_iter().eq(0..jobs));
}

#[tokio::test]
async fn a_lapsed_lease_is_handed_out_again_and_its_old_holder_cannot_finish_it() {
    let db = queue(3).await;
    let client = db.client();
    let lease = async |now: u64, holder: &str| {
        let take = r#"TAKE 2 FROM "Jobs"."Pending" WHERE lane = 'mail' AND due <= ?
                      SET due = ?, holder = ?, tries = if_not_exists(tries, 0) + 1"#;
        let times = [now, now + 30].map(|time| N(time.to_string()));
        run(&client, take, [&times[..], &[S(holder.into())]].concat()).await
    };
    let finish = async |job: &str, holder: &str| {
        let statement = r#"UPDATE "Jobs" REMOVE due WHERE id = ? AND holder = ?"#;
        let request = client.execute_statement().statement(statement);
        let outcome = request.parameters(S(job.into())).parameters(S(holder.into())).send().await;
        outcome
            .map(drop)
            .map_err(|e| e.into_service_error().is_conditional_check_failed_exception())
    };

    assert_eq!(numbers(&lease(100, "first").await), [0, 1]);
    assert_eq!(numbers(&lease(110, "second").await), [2]);
    assert_eq!(finish("0", "first").await, Ok(()));
    assert_eq!(lease(129, "third").await, []);

    let again = lease(130, "third").await;
    assert_eq!((numbers(&again), &again[0]["tries"]), (vec![1], &N("2".into())));
    assert_eq!(finish("1", "first").await, Err(true));
    assert_eq!(finish("1", "third").await, Ok(()));
}

#[tokio::test]
async fn a_filtered_index_is_a_queue_that_a_change_of_state_leaves() {
    let db = queue(4).await;
    db.sql(r#"CREATE INDEX "Fresh" ON "Jobs" PARTITION BY (lane S) ORDER BY (due N) WHERE state IS MISSING"#).await;
    db.wait_for_indexes("Jobs").await;
    let take = r#"TAKE 3 FROM "Jobs"."Fresh" WHERE lane = ? SET state = 'running'"#;
    for wanted in [&[0, 1, 2][..], &[3], &[]] {
        assert_eq!(numbers(&run(&db.client(), take, vec![S("mail".into())]).await), wanted);
    }
}
