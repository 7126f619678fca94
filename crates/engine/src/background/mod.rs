//! Work that no request waits for: backfills, TTL, and freeing space.
//!
//! Each kind goes in bounded steps whose commits check what they read, so it is safe for two
//! servers to do the same work, or for one to die midway. Leases only keep them from wasting effort.

mod backfill;
mod expiry;
mod lease;
mod tidy;

use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use self::backfill::FIRST_BATCH;
use self::lease::Lease;
use crate::{Engine, Error, Result};

/// How often an idle server looks for work that another left, or that has come due.
const POLL: Duration = Duration::from_secs(1);
/// Lapsed tokens and stream records only take space, so they can wait this long.
const TRIM_EVERY: Duration = Duration::from_secs(60);

impl Engine {
    /// Does the background work for as long as it is polled. It can be dropped at any moment.
    pub async fn run_background(self) {
        tokio::join!(self.keep_backfilling(), self.keep_expiring(), self.keep_tidying());
    }

    /// Does all of the background work that is due, now, whoever holds the leases.
    pub async fn catch_up(&self) -> Result<()> {
        self.finish_backfills().await?;
        while self.expire(&mut Lease::ignored()).await? {}
        let began = self.clock.now();
        while self.trim(&mut Lease::ignored(), began).await? {}
        while self.clear_garbage(&mut Lease::ignored()).await? {}
        Ok(())
    }

    pub(crate) async fn finish_backfills(&self) -> Result<()> {
        let mut batch = FIRST_BATCH;
        while self.backfill(&mut Lease::ignored(), &mut batch).await? {}
        Ok(())
    }

    async fn keep_backfilling(&self) {
        let (mut lease, mut batch) = (Lease::new("backfill"), FIRST_BATCH);
        loop {
            if !busy("backfill", self.backfill(&mut lease, &mut batch).await) {
                timeout(POLL, self.schema_changed.notified()).await.ok();
            }
        }
    }

    async fn keep_expiring(&self) {
        let mut lease = Lease::new("expiry");
        loop {
            let busy = busy("TTL", self.expire(&mut lease).await);
            sleep(if busy { Duration::ZERO } else { POLL }).await;
        }
    }

    async fn keep_tidying(&self) {
        let (mut lease, mut trimmed) = (Lease::new("tidy"), Instant::now());
        let mut round = None;
        loop {
            let mut more = busy("freeing space", self.clear_garbage(&mut lease).await);
            if trimmed.elapsed() >= TRIM_EVERY {
                let began = *round.get_or_insert_with(|| self.clock.now());
                match busy("trimming", self.trim(&mut lease, began).await) {
                    true => more = true,
                    false => (trimmed, round) = (Instant::now(), None),
                }
            }
            sleep(if more { Duration::ZERO } else { POLL }).await;
        }
    }
}

/// A turn for each of several tables or spaces, in which one that keeps failing holds up no other.
#[derive(Default)]
struct Pass {
    worked: bool,
    failure: Option<Error>,
}

impl Pass {
    fn add(&mut self, turn: Result<bool>) {
        match turn {
            Ok(worked) => self.worked |= worked,
            Err(cause) => self.failure = Some(cause),
        }
    }

    /// Whether any turn did work. A failure shows once nothing else is left to do.
    fn finish(self) -> Result<bool> {
        match self.failure {
            Some(cause) if !self.worked => Err(cause),
            _ => Ok(self.worked),
        }
    }
}

/// Whether a step left more to do. One that failed is tried again after a rest.
fn busy(work: &str, step: Result<bool>) -> bool {
    step.unwrap_or_else(|cause| {
        tracing::warn!(work, %cause, "background work failed and will be tried again");
        false
    })
}
