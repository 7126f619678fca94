//! Moving a fence.
//!
//! A commit checks a fence by writing one of its stripes, so the commit that moves it writes them
//! all, and conflicts with every check still in flight. On a busy table it would never find them
//! all free. It then puts a *hold* on each, outside its transaction, which fails new checks.

use std::time::Duration;

use futures_util::future::join_all;
use mongodb::ClientSession;
use mongodb::bson::{DateTime, RawDocumentBuf, rawdoc};
use sparsedb_store::Space;

use crate::call::{Deadline, Failure, Records};
use crate::layout::{self, Address, EPOCH, HELD_AT, Stripe, TOUCHES};
use crate::statement::{Verb, commands, update};

/// How long a hold keeps other commits off, should its owner die.
const HOLD: Duration = Duration::from_secs(4);
/// Each hold waits for the transaction on its stripe, so many commands place them side by side.
const HOLDS_IN_A_ROW: usize = 8;

fn stripes(space: Space) -> impl Iterator<Item = RawDocumentBuf> {
    Stripe::all().map(move |stripe| Address::stripe(space, stripe).filter())
}

/// Writes the epoch to every stripe, making those that are missing, and lifts any hold.
pub async fn set(
    records: &Records,
    space: Space,
    epoch: u64,
    session: &mut ClientSession,
) -> Result<(), Failure> {
    let epoch = epoch.cast_signed();
    let change = rawdoc! { "$set": { EPOCH: epoch }, "$unset": { HELD_AT: true }, "$inc": { TOUCHES: 1_i64 } };
    let existing = rawdoc! { "q": layout::stripes_of(space), "u": change.clone(), "multi": true };
    let with_epoch = |mut stripe: RawDocumentBuf| {
        stripe.append(EPOCH, epoch);
        stripe
    };
    // A statement for each stripe would serve every case, at several times the cost.
    let (verb, rest) = match records.write_all(Verb::Update, vec![existing], session).await? {
        0 => (Verb::Insert, stripes(space).map(with_epoch).collect()),
        found if found == Stripe::all().count() => return Ok(()),
        _ => (Verb::Update, stripes(space).map(|at| update(at, change.clone(), true)).collect()),
    };
    records.write_all(verb, rest, session).await.map(drop)
}

/// Places or lifts holds. They only help a commit along, and lapse by themselves, so a failure
/// here changes no outcome.
pub async fn hold(records: &Records, spaces: Vec<Space>, held: bool, deadline: Deadline) {
    let change = match held {
        true => rawdoc! { "$set": { HELD_AT: DateTime::now() }, "$inc": { EPOCH: 0_i64 } },
        false => rawdoc! { "$unset": { HELD_AT: true } },
    };
    let holds: Vec<_> =
        spaces.into_iter().flat_map(stripes).map(|at| update(at, change.clone(), held)).collect();
    let batches = holds.chunks(HOLDS_IN_A_ROW).flat_map(|few| commands(Verb::Update, few.to_vec()));
    let calls = batches.map(|mut command| {
        command.append("writeConcern", rawdoc! { "w": 1 });
        deadline.call(records.clone().write_alone(command))
    });
    join_all(calls.collect::<Vec<_>>()).await;
}

/// The condition on [`HELD_AT`] for a check. A hold from the future is ignored too, so a wrong
/// clock cannot close a table for long.
pub fn not_held() -> RawDocumentBuf {
    let (now, hold) = (DateTime::now().timestamp_millis(), HOLD.as_millis() as i64);
    let (from, to) = (DateTime::from_millis(now - hold), DateTime::from_millis(now + hold));
    rawdoc! { "$not": { "$gt": from, "$lt": to } }
}
