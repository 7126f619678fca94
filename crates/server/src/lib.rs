//! HTTP: connections, signatures, TLS, metrics and the console.
