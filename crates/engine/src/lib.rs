//! The catalog, the read path, the write path and background work.
