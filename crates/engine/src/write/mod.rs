//! The one write path. Puts, updates, deletes, batches, transactions, TAKE and TTL all take it.
//!
//! An index is right only if it changes in the same commit as its item, and what must change
//! depends on what the item was. So a write reads first, decides in memory, and then commits on
//! the condition that nothing it read has changed. Take `REMOVE open` on order 7, which is in the
//! sparse index `Open`:
//!
//! | Phase | Module | For order 7 |
//! |---|---|---|
//! | Prepare | [`prepare`] | Encodes the key, and makes the checks that need no stored item |
//! | Read | here | Finds `{id: 7, open: "YES"}`, at version 41 |
//! | Plan | [`plan`] | The new item is `{id: 7}`; it leaves `Open`; that is 2 write units |
//! | Look up | [`lookup`] | Reads other keys that the plan depends on. Mostly there are none |
//! | Admit | [`admit`] | Checks [`unique`] keys, decides what a refusal stops, and spends capacity |
//! | Stage | [`stage`] | "If 7 is at version 41: put it, delete its entry, adjust both counts" |
//! | Commit | the store | Applies all of that, durably, or none of it |
//! | Notify | [`notify`] | Tells those in this server who wait for such a change |
//!
//! Only *read*, *look up* and *commit* touch the store. If another server wrote order 7 in
//! between, the commit is a conflict, and a new attempt starts from *read*. Writers in one server
//! spare each other those conflicts by holding [`locks`] on their keys.

mod admit;
mod damaged;
mod hot;
mod locks;
mod lookup;
mod memory;
mod notify;
mod plan;
mod prepare;
mod request;
mod stage;
mod token;
mod unique;

use std::sync::Arc;

use sparsedb_model::{Bill, StoredItem};
use sparsedb_store::Record;

use self::admit::Admission;
pub(crate) use self::hot::HotKeys;
pub(crate) use self::locks::Locks;
use self::lookup::Lookups;
use self::memory::{Fit, Reservation};
use self::plan::Planned;
pub(crate) use self::prepare::Prepared;
pub(crate) use self::request::Mode;
pub use self::request::{Action, Transacted, Write, Written};
pub(crate) use self::stage::Stage;
pub use self::token::Token;
pub(crate) use self::unique::{UniqueKey, UniqueKeys};
use crate::heavy::HEAVY;
use crate::history::Stamp;
use crate::memory::{read_keys, take_turns};
use crate::retry::{Attempt, Backoff};
use crate::{Engine, Error, Result, Table, compute};

/// Writes that go into one commit, and what lasts from one attempt at it to the next.
struct Pending<'a> {
    writes: &'a mut [Prepared],
    mode: Mode,
    token: Option<&'a Token>,
    admission: Admission,
    memory: Reservation<'a>,
}

/// How writes ended that were not refused as a whole.
enum Ending {
    /// Each write's own result.
    Written(Vec<Result<Written>>),
    /// Their token had been applied before. Their items were only read, for these read units.
    Replayed(Vec<Bill>),
}

impl Engine {
    /// Makes one write.
    pub async fn write(&self, write: Write) -> Result<Written> {
        let mut write = Prepared::new(write)?;
        match self.locks.try_lock(write.address()) {
            Some(_held) => self.write_alone(&mut write).await,
            None => Box::pin(self.write_hot(write)).await,
        }
    }

    /// Makes writes to different items. A write's own error is a failed condition or throttling;
    /// any other cause refuses them all.
    pub async fn write_batch(&self, writes: Vec<Write>) -> Result<Vec<Result<Written>>> {
        self.write_all(&mut Prepared::all(writes)?, Mode::Batch).await
    }

    /// Makes all of the writes or none. A cause that needs no stored item is returned as itself;
    /// the others come in [`Error::Cancelled`].
    pub async fn transact(&self, writes: Vec<Write>, token: Option<Token>) -> Result<Transacted> {
        let mut writes = Prepared::all(writes)?;
        let _held = self.locks.lock(writes.iter().map(Prepared::address)).await?;
        Ok(match self.run(&mut writes, Mode::Transaction, token.as_ref()).await? {
            Ending::Written(all) => Transacted::Applied(all.into_iter().collect::<Result<_>>()?),
            Ending::Replayed(bills) => Transacted::Replayed(bills),
        })
    }

    /// Makes writes to different items in one commit, and returns the result of each.
    pub(crate) async fn write_all(
        &self,
        writes: &mut [Prepared],
        mode: Mode,
    ) -> Result<Vec<Result<Written>>> {
        let _held = self.locks.lock(writes.iter().map(Prepared::address)).await?;
        self.write_held(writes, mode).await
    }

    /// Makes one write, whose key the caller holds.
    async fn write_alone(&self, write: &mut Prepared) -> Result<Written> {
        self.write_held(std::slice::from_mut(write), Mode::Batch).await?.swap_remove(0)
    }

    async fn write_held(
        &self,
        writes: &mut [Prepared],
        mode: Mode,
    ) -> Result<Vec<Result<Written>>> {
        match self.run(writes, mode, None).await? {
            Ending::Written(results) => Ok(results),
            Ending::Replayed(_) => unreachable!("only writes with a token are replayed"),
        }
    }

    /// Makes attempts until one meets no conflict. The caller holds the keys.
    async fn run(
        &self,
        writes: &mut [Prepared],
        mode: Mode,
        token: Option<&Token>,
    ) -> Result<Ending> {
        let (admission, memory) = (Admission::default(), Reservation::new(&self.budget));
        let mut pending = Pending { writes, mode, token, admission, memory };
        let mut backoff = Backoff::new(&self.chance);
        loop {
            if let Attempt::Done(ending) = self.attempt(&mut pending).await? {
                return Ok(ending);
            }
            backoff.pause().await?;
            self.refresh_tables(pending.writes).await?;
        }
    }

    /// Goes once through the phases.
    async fn attempt(&self, pending: &mut Pending<'_>) -> Result<Attempt<Ending>> {
        let Pending { writes, mode, token, admission, memory } = pending;
        let mut stage = Stage::default();

        let (items, token_record) = match self.read_items(writes, *token).await {
            Err(Error::Store(sparsedb_store::Error::Damaged(_)))
                if *mode == Mode::Batch && Box::pin(self.remove_damaged(writes)).await? =>
            {
                return Ok(Attempt::Conflict);
            }
            found => found?,
        };
        if let Some(token) = token {
            let now = self.clock.now();
            if token.was_applied(token_record.as_ref(), now)? {
                return Ok(Attempt::Done(Ending::Replayed(self.bill_replay(writes, &items))));
            }
            token.stage(token_record.as_ref(), now, &mut stage)?;
        }

        let mut plans = match plan_in_turn(writes, items, *mode, memory).await? {
            Fit::Fits(plans) => plans,
            Fit::Needs(bytes) => {
                // What was read has been dropped, to hold no memory while waiting for some.
                memory.wait_for(bytes).await?;
                return Ok(Attempt::Conflict);
            }
        };
        let lookups = Lookups::read(&*self.store, plans.iter().flatten()).await?;
        let violations = unique::violations(&plans, &lookups);
        // No commit will check that verdict, and it rests on two reads at different moments.
        if !violations.is_empty() && self.any_changed(&plans, &lookups).await? {
            return Ok(Attempt::Conflict);
        }
        for (place, refusal) in violations {
            plans[place] = Err(refusal);
        }
        if self.is_refused_by_old_schema(writes, &plans).await? {
            return Ok(Attempt::Conflict);
        }
        admission.judge(writes, &mut plans, *mode, self.throttle.as_ref())?;
        unique::hold_back_dependants(&mut plans, &lookups);
        let results = self.stage_and_commit(plans, &lookups, stage).await?;
        Ok(results.map(Ending::Written))
    }

    /// The token is read at one instant with the items, so that a twin of this request on another
    /// server is either seen whole or not at all.
    async fn read_items(
        &self,
        writes: &[Prepared],
        token: Option<&Token>,
    ) -> Result<(Vec<Option<Record>>, Option<Record>)> {
        let addresses = writes.iter().map(Prepared::address).chain(token.map(Token::address));
        let addresses: Vec<_> = addresses.collect();
        let mut found = read_keys(addresses.len(), self.store.get(&addresses)).await?;
        let token_record = if token.is_some() { found.pop().flatten() } else { None };
        Ok((found, token_record))
    }

    /// Whether any key that the plans rest on now differs from what was read. The items alone
    /// would not tell: an absent one may have come and gone, and its own entry been looked up.
    async fn any_changed(&self, plans: &[Result<Planned<'_>>], lookups: &Lookups) -> Result<bool> {
        let (mut addresses, mut versions) = (Vec::new(), Vec::new());
        for plan in plans.iter().flatten() {
            addresses.push(plan.write.address());
            versions.push(plan.version);
            for (space, key) in plan.depends_on() {
                addresses.push((space, key));
                versions.push(lookups.version(space, key));
            }
        }
        let found = self.store.get(&addresses).await?;
        Ok(found.into_iter().map(|record| Some(record?.version)).ne(versions))
    }

    /// Whether an index has refused a write whose table has changed since it was found. That index
    /// may have been dropped, and then it still holds the unique keys that items have given up.
    async fn is_refused_by_old_schema(
        &self,
        writes: &[Prepared],
        plans: &[Result<Planned<'_>>],
    ) -> Result<bool> {
        for (write, plan) in writes.iter().zip(plans) {
            if let Err(Error::NotUnique(_) | Error::IndexKey { .. } | Error::IndexEntry { .. }) =
                plan
                && !self.is_current(&write.table).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The last three phases. A plan that was refused stays the result of its write.
    async fn stage_and_commit(
        &self,
        plans: Vec<Result<Planned<'_>>>,
        lookups: &Lookups,
        mut stage: Stage,
    ) -> Result<Attempt<Vec<Result<Written>>>> {
        self.before_commit(plans.iter().flatten());
        let now = self.clock.now();
        let writes: Vec<_> = plans.iter().flatten().map(|plan| plan.write).collect();
        let stamp = Stamp::new(writes.iter().map(|write| &*write.table), now, &self.chance);
        let staged = plans.into_iter().map(|plan| Ok(stage.add(plan?, lookups, now, stamp)));
        let results: Vec<_> = staged.collect();

        // Writes that change nothing need no commit: they took effect at the instant of the read.
        if !stage.is_empty() && self.commit(stage.finish()).await? == Attempt::Conflict {
            return Ok(Attempt::Conflict);
        }
        for (write, written) in writes.into_iter().zip(results.iter().flatten()) {
            self.notify(write, written);
        }
        Ok(Attempt::Done(results))
    }

    /// A conflict may have come from a schema change, so the next attempt needs current tables.
    async fn refresh_tables(&self, writes: &mut [Prepared]) -> Result<()> {
        let mut fresh: Vec<Arc<Table>> = Vec::new();
        for write in writes {
            write.table = match fresh.iter().find(|table| table.space() == write.table.space()) {
                Some(table) => table.clone(),
                None => {
                    let table = self.refresh(&write.table).await?;
                    fresh.push(table.clone());
                    table
                }
            };
        }
        Ok(())
    }
}

impl Prepared {
    /// Whether the write would be refused on this stored item, as far as its plan can tell. If not,
    /// that depends on the unique keys that are returned.
    pub(crate) fn try_on(&self, item: Option<StoredItem>) -> Result<UniqueKeys> {
        Planned::on(self, None, item, Mode::Take).map(|plan| UniqueKeys::of(&plan))
    }
}

/// Plans the writes, on another thread if that is heavy work.
async fn plan_in_turn<'a>(
    writes: &'a [Prepared],
    items: Vec<Option<Record>>,
    mode: Mode,
    memory: &mut Reservation<'_>,
) -> Result<Fit<Vec<Result<Planned<'a>>>>> {
    let (mut bytes, mut work) = (0, 0);
    for (write, item) in writes.iter().zip(&items) {
        let size = item.as_ref().map_or(0, |item| item.value.len());
        (bytes, work) = (bytes + size, work + write.work(size));
    }
    if !memory.grow_to(bytes) {
        // The guess is that each is replaced by one like it, and that a plan has both three times.
        return Ok(Fit::Needs(6 * bytes));
    }
    if work > HEAVY {
        take_turns().await;
    }
    compute(work, || plan_all(writes, items, mode, memory))
}

/// Plans each write, as long as there is memory for the plans.
fn plan_all<'a>(
    writes: &'a [Prepared],
    items: Vec<Option<Record>>,
    mode: Mode,
    memory: &mut Reservation<'_>,
) -> Result<Fit<Vec<Result<Planned<'a>>>>> {
    let mut plans = Vec::with_capacity(writes.len());
    let (mut bytes, mut index_bytes) = (0, 0);
    for (write, item) in writes.iter().zip(items) {
        let plan = Planned::new(write, item, mode);
        bytes += plan.as_ref().map_or(0, Planned::bytes);
        index_bytes += plan.as_ref().map_or(0, Planned::index_bytes);
        plans.push(plan);
        plan::check_index_bytes(index_bytes)?;
        if !memory.grow_to(bytes) {
            // The guess is that the other writes are like these.
            return Ok(Fit::Needs(bytes.div_ceil(plans.len()) * writes.len()));
        }
    }
    Ok(Fit::Fits(plans))
}
