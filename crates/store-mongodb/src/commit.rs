//! Running a plan as a transaction, exactly once.
//!
//! Until `commitTransaction` is sent, any failure leaves nothing behind and the whole transaction
//! may run again. After that, only the commit is repeated, which MongoDB answers with the first
//! one's outcome, through any router. The writes run again only once it says that they aborted.
//!
//! The transaction reads each shard's latest data instead of a cluster-wide snapshot, which a
//! router may choose from before a commit made through another. It needs no snapshot: it locks
//! every document that it relies on.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use mongodb::ClientSession;
use mongodb::bson::{RawArrayBuf, RawDocumentBuf, rawdoc};
use mongodb::options::{Acknowledgment, ReadConcern, WriteConcern};
use sparsedb_store::{Commit, Outcome, Result};

use crate::call::{COMMAND_TIME, Deadline, Failure, Records};
use crate::layout::{self, Address, POSITION, RECORDS, Stripe};
use crate::plan::Plan;
use crate::read;
use crate::turns::Turns;

/// A command is closed once it has this much: with one more value it still fits MongoDB's 16 MiB.
const COMMAND_BYTES: usize = 4 << 20;
/// So many statements run well within the time allowed to a command.
const COMMAND_STATEMENTS: usize = 1000;
/// Each hold waits for the transaction on its stripe, so many commands place them side by side.
const HOLDS_IN_A_ROW: usize = 8;

const WRITE_CONFLICT: i32 = 112;
const TOO_LARGE_FOR_CACHE: i32 = 388;
const DUPLICATE_KEY: i32 = 11000;

/// An `Err` applied nothing.
type Attempt<T> = std::result::Result<T, Failure>;

pub async fn run(records: &Records, turns: &Turns, commit: Commit) -> Result<Outcome> {
    let Some(plan) = Plan::new(commit).map(Arc::new) else { return Ok(Outcome::Conflict) };
    if plan.is_too_large() {
        return Ok(Outcome::TooLarge);
    }
    let deadline = Deadline::standard();
    let (mut tries, mut holding) = (0, false);
    let result = loop {
        let failure = match attempt(records, turns, &plan, deadline).await {
            Ok(outcome) => break Ok(outcome),
            Err(failure) => failure,
        };
        tracing::debug!(code = failure.code, tries, "a transaction did not commit");
        tries += 1;
        match failure.code {
            Some(DUPLICATE_KEY) => break Ok(Outcome::Conflict),
            Some(TOO_LARGE_FOR_CACHE) => break Ok(Outcome::TooLarge),
            _ if !deadline.pause(tries).await => break Err(failure.into()),
            Some(WRITE_CONFLICT) if failure.at_fence => {
                holding = true;
                hold_fences(records, &plan, true, deadline).await;
            }
            _ => {}
        }
    };
    if holding && result != Ok(Outcome::Committed) {
        hold_fences(records, &plan, false, Deadline::after(COMMAND_TIME)).await;
    }
    result
}

/// Holds only help a commit along, and lapse by themselves, so a failure here changes no outcome.
async fn hold_fences(records: &Records, plan: &Plan, hold: bool, deadline: Deadline) {
    let holds = plan.holds(hold);
    let batches = holds.chunks(HOLDS_IN_A_ROW).flat_map(|few| commands("update", few.to_vec()));
    let calls = batches.map(|(mut command, _)| {
        command.append("writeConcern", rawdoc! { "w": 1 });
        deadline.call(records.clone().write_alone(command))
    });
    join_all(calls).await;
}

async fn attempt(
    records: &Records,
    turns: &Turns,
    plan: &Arc<Plan>,
    deadline: Deadline,
) -> Attempt<Outcome> {
    let turn = deadline.wait(turns.take(plan.home, plan.lanes())).await?;
    // Should the wait end first, the task drops the session, which aborts its transaction.
    match deadline.call(stage(records.clone(), Arc::clone(plan), turn.stripe)).await?? {
        Some(session) => decide(records.clone(), session).await,
        None => Ok(Outcome::Conflict),
    }
}

/// Opens a transaction and makes the plan's writes in it. `None` if a check failed.
async fn stage(
    records: Records,
    plan: Arc<Plan>,
    stripe: Stripe,
) -> Attempt<Option<ClientSession>> {
    let mut session = records.session().await?;
    let durable = WriteConcern::builder().w(Acknowledgment::Majority).journal(true).build();
    session
        .start_transaction()
        .read_concern(ReadConcern::local())
        .write_concern(durable)
        .max_commit_time(COMMAND_TIME)
        .await?;
    match write(&records, &plan, stripe, &mut session).await {
        Ok(true) => Ok(Some(session)),
        failed => {
            // Waiting for the abort frees the locks before the next try.
            let _ = session.abort_transaction().await;
            if failed.as_ref().is_err_and(|failure| failure.code.is_none()) {
                records.kill(&session).await;
            }
            failed.map(|_| None)
        }
    }
}

/// Whether every statement found its document.
async fn write(
    records: &Records,
    plan: &Plan,
    stripe: Stripe,
    session: &mut ClientSession,
) -> Attempt<bool> {
    let statements = plan.statements(stripe, &heads(records, plan, session).await?);
    let steps = [
        ("update", statements.updates, false),
        ("delete", statements.deletes, false),
        ("update", statements.fences, true),
    ];
    for (verb, statements, at_fence) in steps {
        for (command, count) in commands(verb, statements) {
            let matched = records.write(command, session).await;
            if matched.map_err(|failure| Failure { at_fence, ..failure })? != count {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// The last position of the lanes appended to. If another commit moves one after this read, the
/// write to its head is a conflict.
async fn heads(
    records: &Records,
    plan: &Plan,
    session: &mut ClientSession,
) -> Attempt<BTreeMap<String, i64>> {
    let heads: Vec<_> = plan.lanes().map(|(space, lane)| Address::head(space, lane)).collect();
    let mut positions = BTreeMap::new();
    if !heads.is_empty() {
        let filter = layout::any_of(heads.iter());
        for head in read::find(records, filter, read::options(None), session).await? {
            positions.insert(layout::id(&head)?.to_owned(), layout::number(&head, POSITION)?);
        }
    }
    Ok(positions)
}

/// Packs statements into commands, each with the number that it holds.
fn commands(verb: &str, statements: Vec<RawDocumentBuf>) -> Vec<(RawDocumentBuf, usize)> {
    let mut statements = statements.into_iter().peekable();
    let mut commands = Vec::new();
    while statements.peek().is_some() {
        let (mut batch, mut count) = (RawArrayBuf::new(), 0);
        while count < COMMAND_STATEMENTS
            && batch.as_bytes().len() < COMMAND_BYTES
            && let Some(statement) = statements.next()
        {
            batch.push(statement);
            count += 1;
        }
        // Unordered, a router sends each shard its statements at once.
        let mut command = rawdoc! { verb: RECORDS, "ordered": false };
        command.append(format!("{verb}s"), batch);
        commands.push((command, count));
    }
    commands
}

/// Commits, and asks again until the cluster says how that ended. Time spent before does not
/// count, since an unknown outcome is worse than a late one.
async fn decide(records: Records, mut session: ClientSession) -> Attempt<Outcome> {
    let deadline = Deadline::standard();
    let asking = deadline.call(async move {
        let mut tries = 0;
        loop {
            let result = session.commit_transaction().await.map_err(Failure::from);
            tries += 1;
            let aborted = result.as_ref().is_err_and(|failure| failure.aborted);
            if aborted {
                records.kill(&session).await;
            }
            if result.is_ok() || aborted || !deadline.pause(tries).await {
                return result;
            }
        }
    });
    match asking.await.flatten() {
        Ok(()) => Ok(Outcome::Committed),
        Err(failure) if failure.aborted => Err(failure),
        Err(failure) => {
            tracing::warn!(cause = failure.message, "the outcome of a commit is unknown");
            Ok(Outcome::Unknown)
        }
    }
}
