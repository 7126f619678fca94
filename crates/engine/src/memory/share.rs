//! One request's part of the budget, and the functions by which code on its task draws on it.
//!
//! Background work has no share, and bounds itself. There these functions do nothing.

use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::ready;

use parking_lot::Mutex;
use sparsedb_model::MAX_ITEM_BYTES;
use tokio::time::{Instant, timeout_at};

use super::{Accounts, Budget, Held, UNREAD_KEYS};
use crate::heavy::has_threads;
use crate::{Error, Result};

/// This much of each request's work is not counted.
const SMALL: usize = 64 << 10;
/// Whoever draws this much at once is about to compute for a while.
pub(crate) const LARGE_DRAW: usize = 2 << 20;
/// So is whoever reads an item of over this many bytes.
pub(crate) const LARGE_ITEM: usize = 64 << 10;
/// Pages count up to this much. A request that reads more, as `SHOW PARTITIONS` may, drops each
/// page before it reads the next.
const MOST_FOR_PAGES: usize = 8 << 20;
/// Reading up to this many items for nothing takes no time to speak of.
const FEW_KEYS: usize = 8;

tokio::task_local! {
    static SHARE: Share;
}

/// The memory that one request has drawn. It is given back when the last clone is dropped.
#[derive(Clone, Debug)]
pub struct Share(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    budget: Budget,
    item_weight: usize,
    drawn: Mutex<Drawn>,
    takes_turns: AtomicBool,
    may_have_written: AtomicBool,
    /// When its patience ends, once it has had to wait. The parts of a batch wait one at a time,
    /// or one could wait for the overdraft that another has just been given.
    deadline: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Debug, Default)]
struct Drawn {
    bytes: usize,
    /// How many of those were for pages.
    for_pages: usize,
    /// It holds one of these two, or neither while it is small.
    work: Held,
    overdraft: Held,
    /// For the reply of a write, which is sent even if there is no room for it.
    forced: Held,
}

impl Budget {
    /// A share for one request. Each byte of an item that it reads by key takes `item_weight` bytes
    /// in all, until the reply is built.
    pub fn share(&self, item_weight: usize) -> Share {
        Share(Arc::new(Shared {
            budget: self.clone(),
            item_weight,
            drawn: Mutex::default(),
            takes_turns: AtomicBool::default(),
            may_have_written: AtomicBool::default(),
            deadline: tokio::sync::Mutex::default(),
        }))
    }
}

impl Accounts {
    /// More than this is the overdraft's, so that one request leaves room for others.
    fn most_work(&self) -> usize {
        self.work.limit / 2
    }

    fn try_grow_work(&self, held: &mut Held, bytes: usize) -> bool {
        bytes <= self.most_work() && self.work.try_grow(held, bytes)
    }
}

impl Share {
    fn accounts(&self) -> &Accounts {
        &self.0.budget.0
    }

    /// Serves a request, and from then on holds just the `size` of its reply.
    ///
    /// This also bounds a reply that nothing was drawn for. If there is no room for it and the
    /// request has only read, the reply is dropped, and built again once there is room.
    pub async fn serve<T, F: Future<Output = T>>(
        &self,
        request: impl Fn() -> F,
        size: impl Fn(&T) -> usize,
    ) -> Result<T> {
        loop {
            let bytes = {
                let reply = self.run(pin!(request())).await;
                let bytes = size(&reply);
                if self.settle(bytes) {
                    return Ok(reply);
                }
                bytes
            };
            *self.0.drawn.lock() = Drawn::default();
            Box::pin(self.wait_for(bytes)).await?;
        }
    }

    /// Polls `work` with this share as its task's.
    async fn run<F: Future>(&self, mut work: Pin<&mut F>) -> F::Output {
        let mut waiting = None;
        poll_fn(|context| {
            if !(self.0.takes_turns.load(Relaxed) && has_threads()) {
                return SHARE.sync_scope(self.clone(), || work.as_mut().poll(context));
            }
            let turn = waiting.get_or_insert_with(|| Box::pin(self.accounts().cores.acquire()));
            let _core = ready!(turn.as_mut().poll(context));
            waiting = None;
            let poll = || SHARE.sync_scope(self.clone(), || work.as_mut().poll(context));
            tokio::task::block_in_place(poll)
        })
        .await
    }

    /// Exchanges what was drawn for a reply of this size. Returns whether it may be kept.
    fn settle(&self, bytes: usize) -> bool {
        let (accounts, drawn) = (self.accounts(), &mut *self.0.drawn.lock());
        let counted = bytes.saturating_sub(SMALL);
        drawn.work.shrink_to(counted);
        if accounts.try_grow_work(&mut drawn.work, counted) {
            drawn.overdraft = Held::default();
        } else if drawn.overdraft.bytes() > 0 {
            drawn.overdraft.shrink_to(counted);
            accounts.overdraft.try_grow(&mut drawn.overdraft, counted);
        } else if self.0.may_have_written.load(Relaxed) {
            // Further large writes wait until it has been read, which bounds such replies.
            drawn.forced = accounts.commits.force(counted - drawn.work.bytes());
        } else {
            return false;
        }
        true
    }

    /// Draws more, if that needs no wait.
    pub(crate) fn try_draw(&self, bytes: usize) -> bool {
        let (accounts, drawn) = (self.accounts(), &mut *self.0.drawn.lock());
        let counted = (drawn.bytes + bytes).saturating_sub(SMALL);
        let has_room = match drawn.overdraft.bytes() {
            0 => accounts.try_grow_work(&mut drawn.work, counted),
            _ => accounts.overdraft.try_grow(&mut drawn.overdraft, counted),
        };
        drawn.bytes += if has_room { bytes } else { 0 };
        has_room
    }

    /// Draws more, from the account of work or the overdraft, whichever has room first.
    pub(crate) async fn wait_for(&self, bytes: usize) -> Result<()> {
        let accounts = self.accounts();
        let mut deadline = self.0.deadline.lock().await;
        if self.try_draw(bytes) {
            return Ok(());
        }
        let deadline = *deadline.get_or_insert_with(|| Instant::now() + accounts.patience);
        let (counted, held) = {
            let drawn = self.0.drawn.lock();
            ((drawn.bytes + bytes).saturating_sub(SMALL), drawn.work.bytes())
        };
        let work = async {
            match counted <= accounts.most_work() {
                true => accounts.work.take(counted.saturating_sub(held)).await,
                false => pending().await,
            }
        };
        let either = async {
            tokio::select! {
                biased;
                more = work => self.0.drawn.lock().work.merge(more),
                overdraft = accounts.overdraft.take(counted) => {
                    let drawn = &mut *self.0.drawn.lock();
                    (drawn.overdraft, drawn.work) = (overdraft, Held::default());
                }
            }
        };
        timeout_at(deadline, either).await.map_err(|_| Error::Overloaded)?;
        self.0.drawn.lock().bytes += bytes;
        Ok(())
    }

    /// The part of a draw for a page that counts.
    fn for_page(&self, bytes: usize) -> usize {
        bytes.min(MOST_FOR_PAGES.saturating_sub(self.0.drawn.lock().for_pages))
    }
}

/// Draws memory that the request is about to take, and holds it until the reply is built. It may
/// wait, and then fail. So draw before you change anything, and while you hold no lock.
pub async fn draw(bytes: usize) -> Result<()> {
    if !try_draw(bytes) {
        Box::pin(SHARE.get().wait_for(bytes)).await?;
    }
    if bytes >= LARGE_DRAW {
        take_turns().await;
    }
    Ok(())
}

/// Draws memory, if that needs no wait.
pub(crate) fn try_draw(bytes: usize) -> bool {
    SHARE.try_with(|share| share.try_draw(bytes)).unwrap_or(true)
}

/// Draws memory that the request could do without, if it can be spared at once.
pub fn try_draw_spare(bytes: usize) -> bool {
    let is_overdrawn = SHARE.try_with(|share| share.0.drawn.lock().overdraft.bytes() > 0);
    is_overdrawn != Ok(true) && try_draw(bytes)
}

/// Like [`try_draw`], for rows of a range.
pub(crate) fn try_draw_for_page(bytes: usize) -> bool {
    let drawn = SHARE.try_with(|share| {
        let bytes = share.for_page(bytes);
        let has_room = share.try_draw(bytes);
        share.0.drawn.lock().for_pages += if has_room { bytes } else { 0 };
        has_room
    });
    drawn.unwrap_or(true)
}

/// Like [`draw`], for rows of a range.
pub(crate) async fn draw_for_page(bytes: usize) -> Result<()> {
    let Ok(share) = SHARE.try_with(Share::clone) else { return Ok(()) };
    let bytes = share.for_page(bytes);
    share.wait_for(bytes).await?;
    share.0.drawn.lock().for_pages += bytes;
    Ok(())
}

/// How many bytes to draw for each byte of an item that is read by key.
pub(crate) fn item_weight() -> usize {
    SHARE.try_with(|share| share.0.item_weight).unwrap_or(1)
}

/// Whether this task serves a request that has a share.
pub fn is_counted() -> bool {
    SHARE.try_with(|_| ()).is_ok()
}

/// Says that the request may change something, so it must not be served twice.
pub fn note_write() {
    SHARE.try_with(|share| share.0.may_have_written.store(true, Relaxed)).ok();
}

/// Moves the rest of the request off the threads that serve the others. From here on it computes
/// only while it has one of the cores. That also bounds what is built and dropped between two
/// waits, such as an item as a tree, which is not drawn for.
pub async fn take_turns() {
    if SHARE.try_with(|share| share.0.takes_turns.swap(true, Relaxed)) == Ok(false) {
        tokio::task::yield_now().await;
    }
}

/// Whether [`take_turns`] would change nothing.
pub(crate) fn is_taking_turns() -> bool {
    SHARE.try_with(|share| share.0.takes_turns.load(Relaxed)).unwrap_or(true)
}

/// Makes a read of keys, whose size is known only once they are read. So only a few hundred keys are
/// being read at any time. If they might not fit, they might be read for nothing, and that must not
/// hold up other requests.
pub(crate) async fn read_keys<T>(keys: usize, read: impl Future<Output = T>) -> T {
    if keys <= FEW_KEYS || !is_counted() {
        return read.await;
    }
    let share = SHARE.get();
    let Accounts { work, commits, unread_keys, .. } = share.accounts();
    if [work, commits].into_iter().any(|account| !account.has_room(2 * keys * MAX_ITEM_BYTES)) {
        take_turns().await;
    }
    let _reading = unread_keys.acquire_many(keys.min(UNREAD_KEYS) as u32).await;
    read.await
}

/// Lets work that is spawned for a request draw on that request's share.
pub fn carry<F: Future>(work: F) -> impl Future<Output = F::Output> {
    let share = SHARE.try_with(Share::clone).ok();
    async move {
        match share {
            Some(share) => share.run(pin!(work)).await,
            None => work.await,
        }
    }
}
