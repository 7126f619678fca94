//! Waits that grow, for an endpoint that asks us to slow down.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(25);
const LONGEST: Duration = Duration::from_secs(5);
/// Long enough for auto scaling to react, and for a small table to earn a large item's units.
const PATIENCE: Duration = Duration::from_secs(15 * 60);

/// The waits of one request. Each is about as long as all before it, and partly random so that
/// parallel workers fall out of step.
#[derive(Default)]
pub(crate) struct Backoff {
    waited: Duration,
}

impl Backoff {
    /// Waits, or returns false at once if it is time to give up.
    pub async fn wait(&mut self) -> bool {
        if self.waited > PATIENCE {
            return false;
        }
        let wait = self.waited.clamp(FIRST, LONGEST).mul_f64(0.5 + fastrand::f64());
        self.waited += wait;
        tokio::time::sleep(wait).await;
        true
    }
}
