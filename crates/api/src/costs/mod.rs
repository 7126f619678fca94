//! The server's ledger: what goes into it, and the reports that come out.
//!
//! Every billed read and write is recorded here (`recording`), so the ledger's totals are the sum
//! of what `ConsumedCapacity` would have said. Servers on one store publish their ledgers to each
//! other (`sharing`), and a report merges them (`reports`).

mod recording;
mod reports;
mod sharing;

use parking_lot::Mutex;
use sparsedb_advisor::Ledger;
use sparsedb_engine::Timestamp;

pub(crate) use reports::{reset_costs, show_advice, show_costs};

/// This server's own ledger.
pub(crate) struct Costs(Mutex<Book>);

struct Book {
    ledger: Ledger,
    /// When the ledger's first entry was made.
    first_entry: Option<u64>,
    /// Whether there are entries that the other servers have not been given.
    unpublished: bool,
}

impl Costs {
    pub(crate) fn new(since: Timestamp) -> Self {
        Self(Mutex::new(Book::new(since.0)))
    }
}

impl Book {
    fn new(since: u64) -> Self {
        Self { ledger: Ledger::new(since), first_entry: None, unpublished: false }
    }
}
