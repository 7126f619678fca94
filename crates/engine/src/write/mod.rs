//! The one write path.
//!
//! Puts, updates, deletes, batches, transactions, TAKE and TTL all go the same way: queue for the
//! keys, read the old items, let a pure function [plan](plan) the new items, index changes and
//! bill, and [stage](stage) all of it in one commit that checks what was read.

mod locks;
mod plan;
mod stage;
mod token;

use std::sync::Arc;

use sparsedb_lang::{Condition, Update};
use sparsedb_model::{Bill, Item, StoredItem};
use sparsedb_store::Record;

pub(crate) use self::locks::Locks;
use self::plan::{Plan, Prepared};
pub(crate) use self::stage::Stage;
pub use self::token::Token;
use crate::retry::Retry;
use crate::{Engine, Error, Result, Table};

/// The most that the old and new index entries of one commit may take. Small updates of large items
/// with many indexes would otherwise plan gigabytes.
const MOST_INDEX_BYTES: usize = 256 << 20;

/// One write of one item.
#[derive(Clone, Debug)]
pub struct Write {
    /// The item's table.
    pub table: Arc<Table>,
    /// What to do.
    pub action: Action,
    /// What must hold on the stored item first.
    pub condition: Option<Condition>,
}

impl Write {
    /// A write with no condition.
    pub fn new(table: &Arc<Table>, action: Action) -> Self {
        Self { table: table.clone(), action, condition: None }
    }
}

/// What a write does.
#[derive(Clone, Debug)]
pub enum Action {
    /// Stores this item in place of any with its key.
    Put(Item),
    /// Updates the item with this key, making it first if need be.
    Update(Item, Update),
    /// Deletes the item with this key, if there is one.
    Delete(Item),
    /// Only tests the condition on the item with this key.
    Check(Item),
}

/// A write that took effect.
#[derive(Clone, Debug)]
pub struct Written {
    /// The item before.
    pub old: Option<StoredItem>,
    /// The item after.
    pub new: Option<StoredItem>,
    /// The write units.
    pub bill: Bill,
}

/// How a transaction that was not cancelled ended.
#[derive(Clone, Debug)]
pub enum Transacted {
    /// Each write took effect.
    Applied(Vec<Written>),
    /// Its token had already been applied. Each write's item was only read, for these read units.
    Replayed(Vec<Bill>),
}

/// Who writes, which decides what a refusal stops and who pays.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// A failed condition or throttling stops only that write.
    Batch,
    /// Any refusal stops every write, and they cost double.
    Transaction,
    /// Like a transaction, at the plain price.
    Take,
    /// Like a batch, but free, and marked in the stream as the service's doing.
    Expiry,
}

impl Engine {
    /// Makes one write.
    pub async fn write(&self, write: Write) -> Result<Written> {
        self.write_batch(vec![write]).await?.swap_remove(0)
    }

    /// Makes writes to different items. A write's own error is a failed condition or throttling;
    /// any other cause refuses them all.
    pub async fn write_batch(&self, writes: Vec<Write>) -> Result<Vec<Result<Written>>> {
        self.run(writes, Mode::Batch, None).await.map(Option::unwrap_or_default)
    }

    /// Makes all of the writes or none. A cause that needs no stored item is returned as itself;
    /// the others come in [`Error::Cancelled`].
    pub async fn transact(&self, writes: Vec<Write>, token: Option<Token>) -> Result<Transacted> {
        let keys = token.as_ref().map(|_| writes.iter().map(Write::key).collect::<Vec<_>>());
        match self.run(writes, Mode::Transaction, token.as_ref()).await? {
            Some(results) => Ok(Transacted::Applied(results.into_iter().collect::<Result<_>>()?)),
            None => self.replay(&keys.unwrap_or_default()).await,
        }
    }

    /// Returns each write's result, or `None` if the token has already been applied.
    pub(crate) async fn run(
        &self,
        writes: Vec<Write>,
        mode: Mode,
        token: Option<&Token>,
    ) -> Result<Option<Vec<Result<Written>>>> {
        let mut writes = writes.into_iter().map(Prepared::new).collect::<Result<Vec<_>>>()?;
        plan::refuse_duplicates(&writes)?;
        let _turn = self.locks.lock(writes.iter().map(Prepared::address)).await?;
        let mut retry = Retry::new();
        loop {
            // The token is read with the items, so that a twin of this request on another server
            // is either seen whole or not at all.
            let addresses = writes.iter().map(Prepared::address).chain(token.map(Token::address));
            let mut found = self.store.get(&addresses.collect::<Vec<_>>()).await?;
            let mut stage = Stage::default();
            if let Some(token) = token
                && !token.claim(found.pop().flatten(), self.clock.now(), &mut stage)?
            {
                return Ok(None);
            }
            let plans = self.plan_all(&writes, found, mode)?;
            let results = self.stage_all(plans, mode, &mut stage).await?;
            // Writes that change nothing took effect at the instant of the read.
            if stage.is_empty() || self.commit(stage.finish()).await? {
                return Ok(Some(results));
            }
            retry.wait().await?;
            self.refresh_tables(&mut writes).await?;
        }
    }

    fn plan_all<'a>(
        &self,
        writes: &'a [Prepared],
        found: Vec<Option<Record>>,
        mode: Mode,
    ) -> Result<Vec<Result<Plan<'a>>>> {
        let (mut plans, mut bytes) = (Vec::with_capacity(writes.len()), 0);
        for (write, old) in writes.iter().zip(found) {
            let plan = write.plan(old, mode);
            bytes += plan.as_ref().map_or(0, Plan::index_bytes);
            if bytes > MOST_INDEX_BYTES {
                return Err(Error::CommitTooLarge);
            }
            plans.push(plan);
        }
        let atomic = matches!(mode, Mode::Transaction | Mode::Take);
        let mut causes = plans.iter().filter_map(|plan| plan.as_ref().err());
        if !atomic && let Some(cause) = causes.find(|e| !matches!(e, Error::ConditionFailed(_))) {
            return Err(cause.clone());
        }
        if let Some(throttle) = self.throttle.as_ref().filter(|_| mode != Mode::Expiry) {
            if atomic {
                throttle.admit(plans.iter().flatten().flat_map(Plan::charges))?;
            } else {
                for (write, plan) in writes.iter().zip(&mut plans) {
                    let admitted = match &plan {
                        Ok(plan) => throttle.admit(plan.charges()),
                        Err(cause) => throttle.admit([write.charge_for_failure(cause)]),
                    };
                    admitted.unwrap_or_else(|cause| *plan = Err(cause));
                }
            }
        }
        if atomic && plans.iter().any(Result::is_err) {
            return Err(Error::Cancelled(plans.into_iter().map(Result::err).collect()));
        }
        Ok(plans)
    }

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
