//! HTTP in front of the API: connections, TLS, signatures, limits, metrics and the console.
//!
//! A request passes through the modules in this order: `listener` accepts its connection,
//! `connection` bounds how long the client may take, `routes` picks an endpoint, `browser` and
//! `signature` or `credentials` decide whether it gets in, `body` reads it within the `budget`,
//! and `response` frames the answer. This crate knows nothing of what an operation means.

mod body;
mod browser;
mod budget;
mod connection;
mod console;
mod credentials;
mod listener;
mod metrics;
mod protocol;
mod refusal;
mod response;
mod routes;
mod settings;
mod signature;
mod tls;

pub use browser::Origin;
pub use credentials::{Credentials, CredentialsError};
pub use listener::{BindError, Listener};
pub use settings::{Limits, Settings};
pub use tls::{Tls, TlsError};
