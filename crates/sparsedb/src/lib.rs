//! A DynamoDB-compatible database built for sparse indexes, here as a server inside your tests.
//!
//! Each [`Server`] has its own tables, in memory, on its own free port. It needs no async runtime
//! and does not mind one. Point any AWS SDK at its address; any keys and any region will do.
//!
//! ```
//! let server = sparsedb::Server::start()?;
//! let endpoint = server.url();
//! assert!(endpoint.starts_with("http://127.0.0.1:"));
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! With the official Rust SDK:
//!
//! ```
//! # use aws_sdk_dynamodb::config::{Config, Credentials, Region};
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let server = sparsedb::Server::start()?;
//! let config = Config::builder()
//!     .endpoint_url(server.url())
//!     .region(Region::new("us-east-1"))
//!     .credentials_provider(Credentials::new("any", "any", None, None, "test"))
//! #   .http_client(aws_smithy_http_client::Builder::new().build_http())
//!     .behavior_version_latest()
//!     .build();
//! let client = aws_sdk_dynamodb::Client::from_conf(config);
//!
//! assert!(client.list_tables().send().await?.table_names().is_empty());
//! # Ok(())
//! # }
//! ```

use std::io;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use sparsedb_api::Api;
use sparsedb_engine::{Engine, Options};
use sparsedb_server::{Listener, Settings};
use sparsedb_store::Embedded;
use tokio::sync::oneshot;

/// An in-memory server on a thread of its own. Dropping it stops it and frees its port.
#[derive(Debug)]
pub struct Server {
    url: String,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    /// Starts an empty server on a free loopback port. It answers as soon as this returns.
    pub fn start() -> io::Result<Self> {
        let (report, started) = mpsc::channel();
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("sparsedb".into()).spawn(move || {
            if let Err(error) = run(&report, stopped) {
                drop(report.send(Err(io::Error::other(error))));
            }
        })?;
        let url = started.recv().map_err(io::Error::other)??;
        Ok(Self { url, running: Some((stop, thread)) })
    }

    /// The endpoint to give an SDK, such as `http://127.0.0.1:41235`.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic on that thread has been printed, and one here could abort the test run.
            let _ = thread.join();
        }
    }
}

fn run(
    report: &mpsc::Sender<io::Result<String>>,
    stopped: oneshot::Receiver<()>,
) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut settings = Settings::default();
        // The thread that drops the server may be the one that has a request half sent.
        settings.limits.shutdown_timeout = Duration::ZERO;
        let listener = Listener::bind("127.0.0.1", 0, settings).await?;
        let engine = Engine::open(Arc::new(Embedded::memory()), Options::default()).await?;
        report.send(Ok(listener.url()))?;
        listener.serve(Api::new(engine), async { stopped.await.unwrap_or_default() }).await;
        Ok(())
    })
}
