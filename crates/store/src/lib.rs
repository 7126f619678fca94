//! Ordered bytes in separate spaces, changed by one-shot commits.
//!
//! A caller reads, decides, and then sends one [`Commit`] that says what it relied on and what to
//! write. There are no interactive transactions and no range locks, which is what lets one engine
//! run on a file and on a cluster. Tallies, logs and fences belong to the store so that unrelated
//! commits never conflict over them. A store knows nothing of DynamoDB.

mod commit;
pub mod contract;
mod embedded;
mod store;
pub mod testing;

pub use commit::{Check, Commit, Outcome, Write, log_key, log_position};
pub use embedded::{Disk, DiskFile, Embedded, OpenError};
pub use store::{Error, Range, Record, Result, Space, Store, Tally, Version, Visitor};
