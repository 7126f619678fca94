//! The server's ledger: what goes into it, and the reports that come out.
//!
//! Every billed read and write is recorded here (`recording`), so the ledger's totals are the sum
//! of what `ConsumedCapacity` would have said. Servers on one store publish their ledgers to each
//! other (`sharing`), and a report merges them (`reports`).

mod recording;
mod reports;
mod sampling;
mod sharing;

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use sparsedb_advisor::Ledger;
pub use sparsedb_advisor::{Options, Page as PatternPage};
use sparsedb_engine::Engine;

/// One server's ledger, and the engine whose tables it is about.
pub struct Costs {
    engine: Engine,
    book: Mutex<Book>,
    /// Held while a large sample is in memory, so that there is only one.
    studying: Arc<tokio::sync::Mutex<()>>,
    /// Bounds the reports that are under way, each with a small sample of up to 8 MB. It is taken
    /// first, so that nobody waits for it while holding memory.
    reporting: tokio::sync::Semaphore,
}

struct Book {
    ledger: Ledger,
    /// When the ledger's first entry was made.
    first_entry: Option<u64>,
    /// The tables with entries that the other servers have not been given.
    unpublished: BTreeSet<u64>,
    /// The tables that may have a note in the store.
    published: BTreeSet<u64>,
}

impl Costs {
    /// An empty ledger that begins now.
    pub fn new(engine: Engine) -> Self {
        Self {
            book: Mutex::new(Book::new(engine.clock().now().0)),
            studying: Default::default(),
            reporting: tokio::sync::Semaphore::new(8),
            engine,
        }
    }
}

impl Book {
    fn new(since: u64) -> Self {
        let (unpublished, published) = Default::default();
        Self { ledger: Ledger::new(since), first_entry: None, unpublished, published }
    }
}
