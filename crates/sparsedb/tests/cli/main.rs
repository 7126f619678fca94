//! The commands as their users see them, through the real binary. Each module is one topic.

#![allow(clippy::unwrap_used, reason = "a test's helper fails by panicking")]

#[path = "../support/mod.rs"]
mod support;

mod check;
mod crashes;
mod demo;
mod help;
mod init;
mod serve;
