//! Talking to one server, or to several in turn.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use aws_sdk_dynamodb::config::endpoint::{self, EndpointFuture, Params, ResolveEndpoint};
use aws_sdk_dynamodb::config::retry::RetryConfig;
use aws_sdk_dynamodb::config::{self, Credentials, Region};
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::http::request::Builder;
use hyper::{HeaderMap, Request};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;

/// Where the servers are. Clones are cheap, and can be moved into tasks.
#[derive(Clone, Debug)]
pub struct Endpoint {
    servers: Arc<[Server]>,
    turn: Arc<AtomicUsize>,
}

#[derive(Debug)]
struct Server {
    url: String,
    idle: Mutex<Vec<SendRequest<Full<Bytes>>>>,
}

/// An HTTP response, read whole.
#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// An error reply of the API.
#[derive(Debug)]
pub struct Failure {
    /// The exception's name, such as `ValidationException`.
    pub kind: String,
    pub message: String,
    pub body: Value,
}

impl Endpoint {
    pub fn new(urls: Vec<String>) -> Self {
        let servers = urls.into_iter().map(|url| Server { url, idle: Mutex::default() });
        Self { servers: servers.collect(), turn: Arc::default() }
    }

    /// The first server's URL, such as `http://127.0.0.1:41235`.
    pub fn url(&self) -> &str {
        &self.servers[0].url
    }

    /// The first server's host and port.
    pub fn address(&self) -> &str {
        self.servers[0].address()
    }

    /// The official SDK's client. It does not retry.
    pub fn client(&self) -> aws_sdk_dynamodb::Client {
        aws_sdk_dynamodb::Client::from_conf(self.sdk_config().build())
    }

    /// What [`Endpoint::client`] is made from, for a test to change.
    pub fn sdk_config(&self) -> config::Builder {
        config::Builder::new()
            .behavior_version_latest()
            .endpoint_resolver(self.clone())
            .region(Region::new("us-east-1"))
            .credentials_provider(Credentials::new("test", "test", None, None, "test"))
            .retry_config(RetryConfig::disabled())
            .http_client(aws_smithy_http_client::Builder::new().build_http())
    }

    /// Calls an operation, such as `PutItem` or `GetRecords`, with JSON as it is on the wire.
    pub async fn call(&self, operation: &str, request: Value) -> Result<Value, Failure> {
        self.send(Self::post(operation), request.to_string()).await.outcome()
    }

    /// A call that must succeed.
    pub async fn ok(&self, operation: &str, request: Value) -> Value {
        let reply = self.call(operation, request).await;
        reply.unwrap_or_else(|failure| panic!("{operation} failed: {}", failure.body))
    }

    /// A call that must fail.
    pub async fn fails(&self, operation: &str, request: Value) -> Failure {
        self.call(operation, request).await.expect_err(operation)
    }

    /// A statement that must succeed.
    pub async fn sql(&self, statement: &str) -> Value {
        self.ok("ExecuteStatement", json!({ "Statement": statement })).await
    }

    /// Creates an on-demand table whose key is one string.
    pub async fn create_table(&self, table: &str, key: &str) {
        let request = json!({
            "TableName": table,
            "KeySchema": [{ "AttributeName": key, "KeyType": "HASH" }],
            "AttributeDefinitions": [{ "AttributeName": key, "AttributeType": "S" }],
            "BillingMode": "PAY_PER_REQUEST",
        });
        self.ok("CreateTable", request).await;
    }

    /// Waits until all of a table's global indexes are built, and gives its description.
    pub async fn wait_for_indexes(&self, table: &str) -> Value {
        eventually("the indexes to be built", async || {
            let table =
                self.ok("DescribeTable", json!({ "TableName": table })).await["Table"].take();
            let mut indexes = table["GlobalSecondaryIndexes"].as_array().into_iter().flatten();
            indexes.all(|index| index["IndexStatus"] == "ACTIVE").then(|| table.clone())
        })
        .await
    }

    /// The head of an unsigned API request, for [`Endpoint::send`].
    pub fn post(operation: &str) -> Builder {
        let service = match operation {
            "ListStreams" | "DescribeStream" | "GetShardIterator" | "GetRecords" => {
                "DynamoDBStreams"
            }
            _ => "DynamoDB",
        };
        Request::post("/")
            .header("content-type", "application/x-amz-json-1.0")
            .header("x-amz-target", format!("{service}_20120810.{operation}"))
    }

    /// Fetches a page such as `/metrics`.
    pub async fn get(&self, path: &str) -> Response {
        self.send(Request::get(path), "").await
    }

    /// Sends any request over plain HTTP.
    pub async fn send(&self, head: Builder, body: impl Into<Bytes>) -> Response {
        self.try_send(head, body).await.unwrap()
    }

    /// The same for a server that may die meanwhile.
    pub async fn try_send(
        &self,
        head: Builder,
        body: impl Into<Bytes>,
    ) -> anyhow::Result<Response> {
        let server = self.next();
        let mut request = head.body(Full::new(body.into()))?;
        request.headers_mut().entry("host").or_insert(server.address().parse()?);
        let mut connection = server.connection().await?;
        let (head, body) = connection.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        server.idle.lock().unwrap().push(connection);
        Ok(Response { status: head.status.as_u16(), headers: head.headers, body })
    }

    fn next(&self) -> &Server {
        &self.servers[self.turn.fetch_add(1, Ordering::Relaxed) % self.servers.len()]
    }
}

impl ResolveEndpoint for Endpoint {
    fn resolve_endpoint<'a>(&'a self, _: &'a Params) -> EndpointFuture<'a> {
        EndpointFuture::ready(Ok(endpoint::Endpoint::builder()
            .url(self.next().url.clone())
            .build()))
    }
}

impl Server {
    fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    async fn connection(&self) -> anyhow::Result<SendRequest<Full<Bytes>>> {
        let idle = self.idle.lock().unwrap().pop();
        if let Some(mut connection) = idle
            && connection.ready().await.is_ok()
        {
            return Ok(connection);
        }
        let stream = TcpStream::connect(self.address()).await?;
        stream.set_nodelay(true)?;
        let (connection, driver) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(driver);
        Ok(connection)
    }
}

impl Response {
    pub fn text(&self) -> &str {
        std::str::from_utf8(&self.body).unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The body as a reply of the API.
    pub fn outcome(&self) -> Result<Value, Failure> {
        let body: Value = serde_json::from_slice(&self.body).unwrap();
        if self.status == 200 {
            return Ok(body);
        }
        let kind = body["__type"].as_str().unwrap().rsplit('#').next().unwrap().to_owned();
        let message = body["message"].as_str().or(body["Message"].as_str()).unwrap_or_default();
        Err(Failure { kind, message: message.to_owned(), body: body.clone() })
    }
}

/// Asks until there is an answer. The patience is for a slow machine, and is not a measurement.
pub async fn eventually<T>(awaited: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(answer) = ask().await {
            return answer;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {awaited}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
