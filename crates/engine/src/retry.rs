//! Waiting between attempts at a commit that met a conflict.

use std::time::{Duration, Instant};

use crate::{Error, Result};

/// How long a request keeps trying before it tells its client to.
pub(crate) const PATIENCE: Duration = Duration::from_secs(15);
const LONGEST_WAIT_MS: u64 = 32;

pub(crate) struct Retry {
    first_conflict: Option<Instant>,
    longest_wait_ms: u64,
}

impl Retry {
    pub(crate) fn new() -> Self {
        Self { first_conflict: None, longest_wait_ms: 1 }
    }

    /// Waits a random, growing time, so that rivals fall out of step.
    pub(crate) async fn wait(&mut self) -> Result<()> {
        if self.first_conflict.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return Err(Error::Contended);
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..self.longest_wait_ms))).await;
        self.longest_wait_ms = LONGEST_WAIT_MS.min(self.longest_wait_ms * 2);
        Ok(())
    }
}
