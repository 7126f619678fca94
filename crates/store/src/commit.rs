//! What a commit relies on, what it writes, and how it ends.

use crate::{Space, Tally, Version};

/// Checks and writes that take effect together or not at all.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    /// What must still be true, judged before any of the writes.
    pub checks: Vec<Check>,
    /// Applied in order.
    pub writes: Vec<Write>,
}

/// Something that the caller read and relied on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Check {
    /// A key has not been written since it was read. It need not be among the commit's writes.
    Key {
        /// The key's space.
        space: Space,
        /// The key.
        key: Vec<u8>,
        /// The version read, or `None` if the key must be absent.
        version: Option<Version>,
    },
    /// A space's fence has not moved. Commits that check one fence do not conflict with each
    /// other, only with the commit that sets it.
    Fence {
        /// The fence's space.
        space: Space,
        /// The value read.
        epoch: u64,
    },
}

/// One change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    /// Stores a value under a new version.
    Put {
        /// The key's space.
        space: Space,
        /// Never empty.
        key: Vec<u8>,
        /// May be empty.
        value: Vec<u8>,
    },
    /// Removes a key if it is there.
    Delete {
        /// The key's space.
        space: Space,
        /// The key.
        key: Vec<u8>,
    },
    /// Adds to a space's tally.
    Add {
        /// The tally's space.
        space: Space,
        /// What to add; either part may be negative.
        tally: Tally,
    },
    /// Stores a value under [`log_key`] of the lane's next position. Positions count from one
    /// without gaps, in commit order, so a reader never finds a record behind one it has seen.
    /// The caller may delete records, but never the newest of a lane.
    Append {
        /// The log.
        space: Space,
        /// Which of the log's independent sequences.
        lane: u8,
        /// The record.
        value: Vec<u8>,
    },
    /// Moves a space's fence.
    SetFence {
        /// The fence's space.
        space: Space,
        /// The new value.
        epoch: u64,
    },
}

/// How a commit ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Outcome {
    /// Every write is durable.
    Committed,
    /// Nothing was written: a check failed, or another commit was in the way. Read and try again.
    Conflict,
    /// Nothing was written: the store cannot take so much at once.
    TooLarge,
    /// The writes may or may not have been applied. Running them again could apply them twice.
    Unknown,
}

/// The key of a log record.
pub fn log_key(lane: u8, position: u64) -> Vec<u8> {
    [&[lane][..], &position.to_be_bytes()].concat()
}

/// The position in a key that [`log_key`] made.
pub fn log_position(key: &[u8]) -> Option<u64> {
    Some(u64::from_be_bytes(key.get(1..)?.try_into().ok()?))
}
