//! A server inside the test's process.

use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use sparsedb_api::Api;
use sparsedb_engine::{Engine, Options};
use sparsedb_server::{Listener, Settings};
use sparsedb_store::{Embedded, Store};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use super::Endpoint;

/// Servers run apart from the test's runtime, so a test may block while it waits for them.
static SERVERS: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// An empty database that is served until dropped.
pub struct Db {
    endpoint: Endpoint,
    engine: Engine,
    _servers: JoinSet<()>,
}

impl Db {
    /// In memory, or on the cluster if there is one.
    pub async fn start() -> Self {
        Self::start_with(Options::default()).await
    }

    /// The same with an injected clock, index lag or throttling. The last two are never on a cluster.
    pub async fn start_with(options: Options) -> Self {
        let urls = cluster_urls();
        if urls.is_empty() || options.index_lag.is_some() || options.throttle {
            return Self::on(memory(), options, Settings::default()).await;
        }
        let mut servers = Vec::new();
        for url in urls {
            servers.push((SERVERS.spawn(connect(url)).await.unwrap(), Settings::default()));
        }
        Self::serve(servers, options).await
    }

    /// One server in memory with credentials, TLS, CORS or limits.
    pub async fn guarded(settings: Settings) -> Self {
        Self::on(memory(), Options::default(), settings).await
    }

    /// One server on a store of the test's choosing, such as one that injects faults.
    pub async fn on(store: Arc<dyn Store>, options: Options, settings: Settings) -> Self {
        Self::serve(vec![(store, settings)], options).await
    }

    /// The engine behind the first server.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    async fn serve(servers: Vec<(Arc<dyn Store>, Settings)>, options: Options) -> Self {
        let starting = async move {
            let (mut urls, mut engines, mut tasks) = (Vec::new(), Vec::new(), JoinSet::new());
            for (store, settings) in servers {
                let engine = Engine::open(store, options.clone()).await.unwrap();
                let listener = Listener::bind("127.0.0.1", 0, settings).await.unwrap();
                urls.push(listener.url());
                tasks.spawn(listener.serve(Api::new(engine.clone()), std::future::pending()));
                engines.push(engine);
            }
            Self { endpoint: Endpoint::new(urls), engine: engines.remove(0), _servers: tasks }
        };
        SERVERS.spawn(starting).await.unwrap()
    }
}

impl Deref for Db {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.endpoint
    }
}

/// A URL for each router in `SPARSEDB_TEST_STORE`, all naming one new database. The variable
/// holds URLs apart by spaces, or one URL with several hosts. Empty if it is not set.
pub fn cluster_urls() -> Vec<String> {
    let database = format!("test_{:x}", fastrand::Rng::new().u64(..));
    let mut urls = Vec::new();
    for url in std::env::var("SPARSEDB_TEST_STORE").unwrap_or_default().split_whitespace() {
        let (url, options) = url.split_at(url.find('?').unwrap_or(url.len()));
        let (prefix, rest) = url.split_at(url.find('@').map_or("mongodb://".len(), |at| at + 1));
        let hosts = rest.split('/').next().unwrap().split(',');
        urls.extend(hosts.map(|host| format!("{prefix}{host}/{database}{options}")));
    }
    urls
}

fn memory() -> Arc<dyn Store> {
    Arc::new(Embedded::memory())
}

#[cfg(feature = "mongodb")]
async fn connect(url: String) -> Arc<dyn Store> {
    Arc::new(sparsedb_store_mongodb::MongoDb::connect(&url).await.unwrap())
}

#[cfg(not(feature = "mongodb"))]
async fn connect(_url: String) -> Arc<dyn Store> {
    panic!("SPARSEDB_TEST_STORE needs `--features sparsedb/mongodb`")
}
