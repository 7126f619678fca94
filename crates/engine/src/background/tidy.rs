//! Freeing what is no longer needed: dropped spaces, old stream records and lapsed tokens.

use std::time::Duration;

use sparsedb_store::Space;

use super::backfill::progress_key;
use super::{Lease, Pass};
use crate::catalog::records::{Edit, GARBAGE};
use crate::{Engine, Result, Timestamp};

/// How long a dropped space stays whole, for the reads that had already begun on it.
const GRACE: Duration = Duration::from_secs(2);

impl Engine {
    /// Clears part of each dropped space, and returns whether there were any.
    pub(super) async fn clear_garbage(&self, lease: &mut Lease) -> Result<bool> {
        let mut garbage = self.records::<(u64, Timestamp)>(GARBAGE).await?;
        garbage.retain(|(_, dropped)| self.clock.now().since(*dropped) >= GRACE);
        let mut pass = Pass::default();
        for (space, _) in garbage {
            if !lease.hold(self).await? {
                return Ok(false);
            }
            pass.add(self.clear_part(space).await.map(|()| true));
            tokio::task::yield_now().await;
        }
        pass.finish()
    }

    async fn clear_part(&self, space: u64) -> Result<()> {
        if self.store.clear(Space(space)).await? {
            let mut edit = Edit::new(self);
            edit.delete(&format!("{GARBAGE}{space}"));
            edit.delete(&progress_key(space));
            edit.commit().await?;
            self.forget_rehearsal(Space(space));
        }
        Ok(())
    }

    /// Frees some lapsed stream records and returns `true`, or else the lapsed tokens.
    ///
    /// A round of calls goes by the time that it `began`. On a busy stream more records lapse
    /// during each call, so by the present time it would never end.
    pub(super) async fn trim(&self, lease: &mut Lease, began: Timestamp) -> Result<bool> {
        let trimmings = self.stream_trimmings(began).await?;
        if trimmings.is_empty() {
            return self.forget_lapsed_tokens().await.map(|()| false);
        }
        for commit in trimmings {
            if !lease.hold(self).await? {
                return Ok(false);
            }
            self.commit(commit).await?;
        }
        Ok(true)
    }
}
