//! Reads: items by key, and the one paged path for Query, Scan and SELECT.

mod get;
mod page;

pub use get::{Get, Got};
pub use page::{PAGE_BYTES, Page, Read, Span};
