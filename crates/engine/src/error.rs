//! Why the engine refused or failed. The protocol layer puts these in AWS's words.

use sparsedb_lang::{EntryFault, NameClash, StatementError, UpdateError};
use sparsedb_model::{Item, KeyFault, StoredItem};

use crate::{FORMAT_VERSION, RestorablePeriod, Throttled};

/// The result of an engine call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A cause. Nothing was changed, except perhaps after [`Error::OutcomeUnknown`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// There is no table of this name, or it is still being restored.
    #[error("there is no table named {0}")]
    TableNotFound(String),
    /// There is already a table of this name.
    #[error("there is already a table named {0}")]
    TableExists(String),
    /// The table cannot be deleted while it is being backed up.
    #[error("the table {0} is being backed up")]
    TableInUse(String),
    /// The table has deletion protection.
    #[error("the table {0} is protected against deletion")]
    TableProtected(String),
    /// The index was dropped while it was being read.
    #[error("the index {0} has been dropped")]
    IndexDropped(String),
    /// The index cannot be read until its build ends.
    #[error("the index {0} is still being built")]
    IndexBuilding(String),
    /// A vector index has no order to be read in.
    #[error("the index {0} is a vector index, which only SearchVectors reads")]
    VectorIndex(String),
    /// Only a vector index can be searched.
    #[error("the index {0} is not a vector index")]
    NotVectorIndex(String),

    /// A key has other attributes than the table's key.
    #[error("the key does not match the table's key schema")]
    KeyMismatch,
    /// A value in a key is not valid.
    #[error("{0}")]
    Key(KeyFault),
    /// An item to be put has no valid table key.
    #[error("{0}")]
    ItemKey(KeyFault),
    /// The item to be written has a value that cannot be a key of this index.
    #[error("in the index {index}, {fault}")]
    IndexKey {
        /// The index's name.
        index: String,
        /// What is wrong.
        fault: KeyFault,
        /// Whether an update made the item, rather than a put.
        updated: bool,
    },
    /// The item to be written cannot have its entries in this index, for a reason that DynamoDB
    /// has no words for.
    #[error("in the index {index}, {fault}")]
    IndexEntry {
        /// The index's name.
        index: String,
        /// What is wrong.
        fault: EntryFault,
    },
    /// The write would give two items one key in the unique index of this name.
    #[error("another item has the same key in the unique index {0}")]
    NotUnique(String),
    /// A table's new definition gives a computed key's name another use.
    #[error(transparent)]
    NameClash(#[from] NameClash),
    /// The item to be put is over 400 KB.
    #[error("the item is over 400 KB")]
    ItemTooLarge,
    /// The item to be written is nested too deeply.
    #[error("the item is nested too deeply")]
    TooDeep,
    /// An update writes this attribute of the table's key.
    #[error("{0} is part of the key and cannot be updated")]
    KeyUpdated(String),
    /// An update does not fit the stored item, or makes it too large.
    #[error(transparent)]
    Update(#[from] UpdateError),
    /// A write's condition did not hold for this stored item.
    #[error("the condition does not hold")]
    ConditionFailed(Option<StoredItem>),
    /// A TAKE does not fit its index.
    #[error(transparent)]
    Statement(#[from] StatementError),
    /// A TAKE's update does not fit one of the items that it would take.
    #[error("{}", .0.cause)]
    InvalidItem(Box<InvalidItem>),
    /// Two writes of one batch or transaction have the same key.
    #[error("two writes have the same key")]
    DuplicateKey,
    /// A transaction was refused. Each write has its cause, or `None` if it was not at fault.
    #[error("the transaction was cancelled")]
    Cancelled(Vec<Option<Error>>),
    /// An idempotency token was used lately for a different request.
    #[error("the token was used for a different request")]
    TokenMismatch,

    /// A start key has other attributes than the read's last keys do, or an invalid value.
    #[error("the start key does not match the key schema")]
    StartKey(Option<KeyFault>),
    /// A start key is in another partition than the Query's, or another segment than the Scan's.
    #[error("the start key is outside what is being read")]
    StartKeyElsewhere,
    /// A start key is in the Query's partition but does not meet its sort key condition.
    #[error("the start key does not meet the key condition")]
    StartKeyOutOfRange,

    /// There is no such stream.
    #[error("there is no such stream")]
    StreamNotFound,
    /// The stream's records at that position are over 24 hours old.
    #[error("the stream's records at that position have been trimmed")]
    Trimmed,
    /// There is no such backup.
    #[error("there is no such backup")]
    BackupNotFound,
    /// The backup is still being made, or is being restored.
    #[error("the backup is being made or restored")]
    BackupInUse,
    /// The table of this name does not have point-in-time recovery on.
    #[error("point in time recovery is not enabled for table '{0}'")]
    NoHistory(String),
    /// The time asked for is outside this period.
    #[error("the table cannot be restored to that time")]
    NotRestorable(RestorablePeriod),
    /// The table of this name must keep its items and its history while a restore reads them.
    #[error(
        "the table {0} is being restored to a point in time; wait for the new table, or delete it"
    )]
    HistoryInUse(String),
    /// The table of this name is not the one that the caller began to load.
    #[error("the table {0} is not the one that this restore began; another may have replaced it")]
    NotLoading(String),
    /// Only a server with index lag can pause an index.
    #[error("indexes can only be paused and resumed on a server started with --index-lag")]
    NoIndexLag,

    /// The capacity is used up.
    #[error("the request was throttled")]
    Throttled(Throttled),
    /// Other servers kept changing the same keys. Trying again later is safe.
    #[error("other writes to the same items kept getting in the way; try again")]
    Contended,
    /// Other large writes held the memory that this one needs. Trying again later is safe.
    #[error("the server is busy with other large writes; try again")]
    Busy,
    /// Other requests held the memory that this one needs. Trying again later is safe.
    #[error("the server is overloaded. Retry with backoff.")]
    Overloaded,
    /// The store cannot commit so much at once.
    #[error(
        "the write is too large for the store to commit at once, with its index entries and the \
         copies for streams and backups; write fewer items in each request"
    )]
    CommitTooLarge,
    /// The write may or may not have been applied.
    #[error("the store could not tell whether the write was applied; read the item to find out")]
    OutcomeUnknown,
    /// The store failed.
    #[error(transparent)]
    Store(#[from] sparsedb_store::Error),
    /// This background work panics each time that it is started.
    #[error("the background work \"{0}\" keeps panicking; see the log")]
    BackgroundPanics(&'static str),
    /// A later release gave a table or a backup a feature that this one does not have.
    #[error(
        "{subject} uses the feature \"{feature}\", which this sparsedb does not have; \
         upgrade sparsedb to use it"
    )]
    UnknownFeature {
        /// Which, as in "the table Orders".
        subject: String,
        /// The feature's stored name.
        feature: String,
    },
    /// The data was written by a later release.
    #[error(
        "the data has format version {0}, and this sparsedb reads up to {FORMAT_VERSION}; \
         upgrade sparsedb to open it"
    )]
    NewerFormat(u32),
}

/// An item that a TAKE's update does not fit.
#[derive(Clone, Debug, PartialEq)]
pub struct InvalidItem {
    /// Its key in the table.
    pub key: Item,
    /// Why the update failed.
    pub cause: Error,
}

impl Error {
    /// A salvage has lost records, or a clock was set back to a time that had been trimmed.
    pub(crate) fn incomplete_history() -> Self {
        Self::damaged("records are missing from the table's history")
    }

    pub(crate) fn damaged(what: impl ToString) -> Self {
        sparsedb_store::Error::Damaged(what.to_string()).into()
    }
}
