//! The `sparsedb` command.

fn main() {}
