//! Usage and item samples in, priced proposals out.

pub mod format;
mod prices;

pub use prices::{MONTH_SECONDS, Prices};
