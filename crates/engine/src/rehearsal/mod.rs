//! Rehearsing production: making this database as slow to index, and as stingy, as DynamoDB.
//!
//! Both features live in one server's memory and change nothing that is stored.

mod lag;
mod throttle;

use sparsedb_store::Space;

pub(crate) use lag::Lag;
pub use throttle::{Access, ThrottleCause, Throttled};
pub(crate) use throttle::{Charge, Throttle};

use crate::{Engine, Result};

impl Engine {
    /// Spends capacity, or refuses, if the engine throttles.
    pub(crate) fn admit<'a>(&self, charges: impl IntoIterator<Item = Charge<'a>>) -> Result<()> {
        self.throttle.as_ref().map_or(Ok(()), |throttle| throttle.admit(charges))
    }

    pub(crate) fn forget_rehearsal(&self, space: Space) {
        self.lag.iter().for_each(|lag| lag.forget(space));
        self.throttle.iter().for_each(|throttle| throttle.forget(space));
    }
}
