//! The total size of the requests and replies in memory.
//!
//! A request pays for its bytes as they arrive, not as it announces them, so a client cannot
//! reserve room by promising a body that it never sends. A reply cannot be refused, since its
//! write has happened: instead no request gets in while too many replies are unread.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use crate::Limits;
use crate::refusal::Refusal;

/// A message up to this size is not counted. The limit on connections bounds their total, and
/// they go on being served while large ones are turned away.
const SMALL: usize = 16 << 10;

pub struct Budget {
    limits: Limits,
    requests: Arc<AtomicUsize>,
    replies: Arc<AtomicUsize>,
}

/// One message's share of the budget, given back when dropped.
#[derive(Default)]
pub struct Share {
    bytes: usize,
    used: Option<Arc<AtomicUsize>>,
}

impl Budget {
    pub fn new(limits: Limits) -> Self {
        Self { limits, requests: Arc::default(), replies: Arc::default() }
    }

    pub fn used(&self) -> usize {
        self.requests.load(Relaxed) + self.replies.load(Relaxed)
    }

    /// Refuses while unread replies are over their limit.
    pub fn admit(&self) -> Result<(), Refusal> {
        if self.replies.load(Relaxed) > self.limits.reply_bytes {
            Err(Refusal::Overloaded)
        } else {
            Ok(())
        }
    }

    /// Adds to a request's share, if there is room.
    pub fn grow(&self, share: &mut Share, bytes: usize) -> Result<(), Refusal> {
        let total = share.bytes + bytes;
        if total > SMALL {
            let unpaid = if share.used.is_some() { bytes } else { total };
            let pay =
                |used: usize| Some(used + unpaid).filter(|&used| used <= self.limits.request_bytes);
            self.requests.fetch_update(Relaxed, Relaxed, pay).map_err(|_| Refusal::Overloaded)?;
            share.used.get_or_insert_with(|| self.requests.clone());
        }
        share.bytes = total;
        Ok(())
    }

    /// Counts a reply until its last byte has been written.
    pub fn hold(&self, body: Vec<u8>) -> Bytes {
        if body.len() <= SMALL {
            return body.into();
        }
        self.replies.fetch_add(body.len(), Relaxed);
        let share = Share { bytes: body.len(), used: Some(self.replies.clone()) };
        Bytes::from_owner(HeldReply { body, _share: share })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if let Some(used) = &self.used {
            used.fetch_sub(self.bytes, Relaxed);
        }
    }
}

struct HeldReply {
    body: Vec<u8>,
    _share: Share,
}

impl AsRef<[u8]> for HeldReply {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn request_pays_for_all_its_bytes_once_it_is_large_and_gets_them_back() {
        let budget = Budget::new(Limits { request_bytes: 3 * SMALL, ..Limits::default() });
        let mut share = Share::default();
        budget.grow(&mut share, SMALL).unwrap();
        assert_eq!(budget.used(), 0);
        budget.grow(&mut share, SMALL).unwrap();
        assert_eq!(budget.used(), 2 * SMALL);
        assert!(budget.grow(&mut share, SMALL + 1).is_err());
        drop(share);
        assert_eq!(budget.used(), 0);
    }
}
