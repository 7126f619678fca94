//! One budget for the memory that requests take, however many there are.
//!
//! A request's size says little about that. A 2 KB BatchGetItem reads 40 MB, and 850 KB of nested
//! maps decode to 45 MB. So the server runs each request with a [`Share`], which belongs to its
//! task. The few places that make anything large [`draw`] on it first: parsing a body, decoding its
//! values, and reading items. An operation is made of those, so it need not know of the budget.
//!
//! A request takes memory from three accounts, always in this order, so that nobody waits for
//! somebody who waits for them:
//!
//! | Account | Holds | Until |
//! |---|---|---|
//! | Bodies | The request's bytes | Its reply is built |
//! | Work | Its decoded form, the items that it reads, and its reply | The client has read the reply |
//! | Commits | A write's plans | They are committed |
//!
//! Work is drawn bit by bit, so the account could fill up with requests that all need a little
//! more. One request at a time may therefore take the *overdraft* instead, which has no limit. It
//! runs to its end and makes room for the next. A very large request always goes that way.
//!
//! The first few kilobytes are not counted, so small requests never wait. The server's limit on
//! connections bounds their total.

mod account;
mod share;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::timeout;

pub use self::account::Held;
use self::account::{Account, Order};
pub(crate) use self::share::{
    LARGE_DRAW, LARGE_ITEM, draw_for_page, is_taking_turns, item_weight, read_keys, try_draw,
    try_draw_for_page,
};
pub use self::share::{Share, carry, draw, is_counted, note_write, take_turns, try_draw_spare};
use crate::heavy::{HEAVY, compute, cores};
use crate::{Error, Result};

/// How many keys the large requests may be reading at once. Their items come to 100 MB at most.
const UNREAD_KEYS: usize = 256;

/// The size of each account, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct MemoryLimits {
    /// Requests as they were sent.
    pub bodies: usize,
    /// Decoded requests, the items that they read, and replies that clients have yet to read.
    pub work: usize,
    /// Writes that are planned and not yet committed.
    pub commits: usize,
    /// How long a request waits for room in an account before it is told to retry.
    pub patience: Duration,
}

impl Default for MemoryLimits {
    fn default() -> Self {
        let patience = Duration::from_secs(10);
        Self { bodies: 64 << 20, work: 192 << 20, commits: 128 << 20, patience }
    }
}

/// The memory that one server's requests share. Clones are the same budget.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Accounts>);

#[derive(Debug)]
struct Accounts {
    bodies: Arc<Account>,
    work: Arc<Account>,
    /// Its limit is nothing, so it has room only for a holder who is alone.
    overdraft: Arc<Account>,
    commits: Arc<Account>,
    patience: Duration,
    /// See [`take_turns`].
    cores: Semaphore,
    /// See [`read_keys`].
    unread_keys: Semaphore,
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(MemoryLimits::default())
    }
}

impl Budget {
    /// A budget of which nothing is used.
    pub fn new(MemoryLimits { bodies, work, commits, patience }: MemoryLimits) -> Self {
        Self(Arc::new(Accounts {
            bodies: Account::new(bodies, Order::Arrival),
            work: Account::new(work, Order::FirstFit),
            overdraft: Account::new(0, Order::Arrival),
            commits: Account::new(commits, Order::Arrival),
            patience,
            cores: cores(),
            unread_keys: Semaphore::new(UNREAD_KEYS),
        }))
    }

    /// The bytes that are counted now.
    pub fn used(&self) -> usize {
        let Accounts { bodies, work, overdraft, commits, .. } = &*self.0;
        [bodies, work, overdraft, commits].into_iter().map(|account| account.used()).sum()
    }

    /// Waits for room for a request's body.
    pub async fn take_for_body(&self, bytes: usize) -> Result<Held> {
        timeout(self.0.patience, self.0.bodies.take(bytes)).await.map_err(|_| Error::Overloaded)
    }

    /// Makes a body's room at least this many bytes, if that needs no wait.
    pub fn try_grow_body(&self, held: &mut Held, bytes: usize) -> bool {
        self.0.bodies.try_grow(held, bytes)
    }

    /// Like [`compute`], but a heavy computation first waits for its [turn](take_turns).
    pub async fn compute<T>(&self, work: usize, computation: impl FnOnce() -> T) -> T {
        let _core = if work > HEAVY { self.0.cores.acquire().await.ok() } else { None };
        compute(work, computation)
    }

    pub(crate) async fn take_for_commit(&self, bytes: usize) -> Result<Held> {
        timeout(self.0.patience, self.0.commits.take(bytes)).await.map_err(|_| Error::Busy)
    }

    pub(crate) fn try_grow_commit(&self, held: &mut Held, bytes: usize) -> bool {
        self.0.commits.try_grow(held, bytes)
    }
}
