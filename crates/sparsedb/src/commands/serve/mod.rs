//! `sparsedb serve`: runs the database until it is told to stop.
//!
//! Whatever can fail without touching the data comes first, so that a mistyped flag or a taken
//! port leaves no folder behind. The address is printed last: a program may wait for that line.

mod access;
mod init;
mod logs;
mod testing;

use std::io::Write;
use std::num::NonZeroU16;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use clap::builder::BoolishValueParser;
use sparsedb_api::{Api, Databases, LikeAmazon, Safeguards};
use sparsedb_engine::{Engine, Options};
use sparsedb_server::Listener;
use sparsedb_store::{Embedded, Store};

use self::init::Init;
use crate::storage::Storage;

/// Descriptors besides connections: the data file, a cluster's sockets, standard streams.
const OTHER_FILES: u64 = 1024;

/// Run the database
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sparsedb serve
  sparsedb serve --memory --port 0 --testing --init template.yaml --seed Orders=orders.csv
  sparsedb serve --host 0.0.0.0 --credentials keys --tls-cert cert.pem --tls-key key.pem")]
pub struct Args {
    /// The address to listen on
    #[arg(long, env = "SPARSEDB_HOST", default_value = "127.0.0.1")]
    host: String,

    /// The port to listen on; 0 picks a free one
    #[arg(long, env = "SPARSEDB_PORT", default_value_t = 8000)]
    port: u16,

    #[command(flatten)]
    init: init::Flags,

    #[command(flatten)]
    storage: Storage,

    #[command(flatten)]
    access: access::Flags,

    #[command(flatten)]
    rehearsal: Rehearsal,

    #[command(flatten)]
    testing: testing::Flags,

    #[command(flatten)]
    logs: logs::Flags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Rehearsing production")]
struct Rehearsal {
    /// Make global indexes trail their tables by this long, such as 200ms
    #[arg(long, env = "SPARSEDB_INDEX_LAG", value_name = "DURATION", value_parser = humantime::parse_duration)]
    index_lag: Option<Duration>,

    /// Enforce provisioned capacity and the limits on one partition key
    #[arg(long, env = "SPARSEDB_THROTTLE", value_parser = BoolishValueParser::new())]
    throttle: bool,

    /// Make tables, streams and tags as slow, stale and limited as Amazon's
    #[arg(long, env = "SPARSEDB_LIKE_AMAZON", value_parser = BoolishValueParser::new())]
    like_amazon: bool,

    /// With --like-amazon, the seed that chooses each delay and each empty page
    #[arg(long, env = "SPARSEDB_LIKE_AMAZON_SEED", value_name = "N", default_value = "0")]
    #[arg(requires = "like_amazon")]
    like_amazon_seed: u64,

    /// With --like-amazon, how many shards a new stream has
    #[arg(long, env = "SPARSEDB_PARTITIONS", value_name = "N", default_value = "4")]
    #[arg(requires = "like_amazon")]
    partitions: NonZeroU16,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args {
        host,
        port,
        init,
        storage,
        access,
        rehearsal:
            Rehearsal { index_lag, throttle, like_amazon, like_amazon_seed: seed, partitions },
        testing,
        logs,
    } = args;
    logs.start();
    ensure!(
        !matches!(storage, Storage::Cluster(_))
            || (index_lag.is_none() && !throttle && !like_amazon),
        "--index-lag, --throttle and --like-amazon need the embedded store: use --data or \
         --memory, not --store"
    );
    let like_amazon = like_amazon.then(|| LikeAmazon { seed, partitions: partitions.get() });
    let isolation = testing.isolation(matches!(storage, Storage::Memory))?;
    let strictness = testing.strictness();
    let init = init.read(strictness)?;
    let settings = access.settings()?;
    let safeguards = access.safeguards();
    let reloading = access.reload_on_hangup(&settings)?;
    // A shell's usual allowance is below our limit on connections.
    if let Err(error) =
        rlimit::increase_nofile_limit(settings.limits.connections as u64 + OTHER_FILES)
    {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
    let listener = Listener::bind(&host, port, settings).await?;

    let options = Options { index_lag, throttle, ..Options::default() };
    let configure = move |api: Api| {
        api.with_strictness(strictness).with_safeguards(safeguards).like_amazon(like_amazon)
    };
    let databases: Databases = match isolation {
        None => {
            let store = storage.open_to_serve().await?;
            configure(Api::new(open(store, init, safeguards, options).await?)).into()
        }
        Some(isolation) => {
            let start = Arc::new(Embedded::memory());
            open(start.clone(), init, safeguards, Options::default()).await?;
            Databases::for_testing(&start, options, configure, isolation).await?
        }
    };

    sparsedb_server::return_freed_memory(databases.api().engine().budget().clone())?;
    let stop = stop_signal()?;
    announce(&listener.url(), &storage, safeguards != Safeguards::None);
    tokio::spawn(reloading);
    listener.serve(databases, stop).await;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

/// Opens the engine on a store that has been given what `init` asks for.
async fn open(
    store: Arc<dyn Store>,
    init: Init,
    safeguards: Safeguards,
    options: Options,
) -> anyhow::Result<Engine> {
    let engine = Engine::open(store.clone(), Options::default()).await?;
    init.apply(&Api::new(engine.clone()).with_safeguards(safeguards)).await?;
    // Seeds are neither throttled nor late in an index, so rehearsals begin with another engine.
    if options.throttle || options.index_lag.is_some() {
        return Ok(Engine::open(store, options).await?);
    }
    Ok(engine)
}

fn announce(url: &str, storage: &Storage, needs_keys: bool) {
    let keys = if needs_keys { "" } else { "AWS_ACCESS_KEY_ID=any AWS_SECRET_ACCESS_KEY=any " };
    let greeting = format!(
        "sparsedb is listening on {url}\n  \
         Data:    {storage}\n  \
         Console: {url}/console\n  \
         Try:     {keys}aws dynamodb list-tables --region us-east-1 --endpoint-url {url}\n"
    );
    // A server whose output nobody reads is still a working server.
    let _ = std::io::stdout().write_all(greeting.as_bytes());
}

/// Completes on SIGTERM or Ctrl-C. Both are caught from this call on, not from the first poll.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) =
        (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_close()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        tracing::info!("stopping after the requests in flight");
    })
}
