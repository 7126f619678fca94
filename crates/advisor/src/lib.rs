//! Usage and item samples in, priced proposals out.
