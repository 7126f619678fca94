//! HTTP in front of the API: connections, TLS, signatures, limits and metrics.
//!
//! A request passes through the modules in this order: `listener` accepts its connection,
//! `client` bounds how long the client may take, `routes` picks an endpoint, `browser` and
//! `signature` or `identity` decide whether it gets in, `body` reads it within the engine's budget of memory,
//! and `response` frames the answer. This crate knows nothing of what an operation means.

#[cfg(feature = "mimalloc")]
mod allocator;
mod body;
mod browser;
mod client;
mod connection;
mod headers;
mod health;
mod identity;
mod listener;
mod metrics;
mod origin;
mod protocol;
mod refusal;
mod relay;
mod response;
mod routes;
mod settings;
mod signature;
mod site;
mod sizes;
mod socket;
mod threads;
mod tls;

#[cfg(feature = "mimalloc")]
pub use allocator::return_freed_memory;
pub use listener::{BindError, Listener};
pub use origin::Origin;
pub use relay::{Admitted, Relay};
pub use settings::{Limits, Settings};
pub use sparsedb_access::{AuditLog, Credentials};
pub use threads::runtime;
pub use tls::{Tls, TlsError};
