//! The catalog, the read path, the write path and background work.

/// A handle to one database. Clones share it.
#[derive(Clone)]
pub struct Engine {}
