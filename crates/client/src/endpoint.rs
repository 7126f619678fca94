//! A connection to one DynamoDB endpoint.
//!
//! Amazon is reached only on request. Otherwise the SDK's credential chain is never built, so no
//! profile, single sign-on or metadata service is consulted, and a local server needs no set-up.

use std::env;
use std::error::Error as _;
use std::time::Duration;

use aws_config::BehaviorVersion;
use aws_sdk_dynamodb::config::http::HttpResponse;
use aws_sdk_dynamodb::config::retry::RetryConfig;
use aws_sdk_dynamodb::config::timeout::TimeoutConfig;
use aws_sdk_dynamodb::config::{Builder, Credentials, Region, SharedHttpClient};
use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::{Client, Config};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};

use crate::backoff::Backoff;
use crate::error::{Error, Result, refuse};

/// Where `sparsedb serve` listens by default.
const LOCAL_URL: &str = "http://127.0.0.1:8000";
const AMAZON_DOMAINS: [&str; 5] =
    ["amazonaws.com", "amazonaws.com.cn", "amazonaws.eu", "amazonwebservices.com.cn", "aws"];
/// How often a request that failed in passing is sent again, where that is safe.
const RESENDS: u32 = 6;

/// Which endpoint to work on.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// Its URL. Without one it is Amazon DynamoDB if `aws` is set, and else the local server.
    pub url: Option<String>,
    /// Whether Amazon, and its usual sources of credentials, may be reached.
    pub aws: bool,
    /// The region to sign for, in place of the environment's.
    pub region: Option<String>,
}

/// A DynamoDB endpoint. Clones share their connections.
#[derive(Clone)]
pub struct Endpoint {
    pub(crate) client: Client,
    name: String,
}

impl Endpoint {
    /// Sets up a client. Nothing is sent to the endpoint yet.
    pub async fn connect(target: Target) -> Result<Self> {
        let url = target.url.filter(|url| !url.is_empty());
        let url = url.or_else(|| (!target.aws).then(|| LOCAL_URL.to_owned()));
        if let Some(url) = &url
            && is_amazon(url)?
            && !target.aws
        {
            refuse!("{url} is Amazon's: add --aws to allow that");
        }
        let mut config = match target.aws {
            true => amazon_config(target.region).await?,
            false => local_config(target.region).http_client(http_client(url.as_deref())),
        };
        if let Some(url) = &url {
            config = config.endpoint_url(url);
        }
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(Duration::from_secs(5))
            .operation_attempt_timeout(Duration::from_secs(120));
        // The SDK would resend a statement that must run once, and gives up on long throttling.
        let config = config.retry_config(RetryConfig::disabled()).timeout_config(timeouts.build());
        let name = url.unwrap_or_else(|| "Amazon DynamoDB".to_owned());
        Ok(Self { client: Client::from_conf(config.build()), name })
    }

    /// Sends a request that is safe to repeat, until it has a lasting answer.
    pub(crate) async fn send<T, E, F>(&self, request: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        self.send_with(RESENDS, request).await
    }

    /// Sends a request, waiting out throttling, which leaves a request undone. Other passing
    /// failures are tried again `resends` times.
    pub(crate) async fn send_with<T, E, F>(
        &self,
        mut resends: u32,
        request: impl Fn() -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let mut backoff = Backoff::default();
        loop {
            let error = match request().await {
                Ok(answer) => return Ok(answer),
                Err(error) => self.explain(&error),
            };
            if resends > 0 && error.is_transient() {
                resends -= 1;
            } else if !error.is_throttling() {
                return Err(error);
            }
            if !backoff.wait().await {
                return Err(error);
            }
        }
    }

    fn explain<E>(&self, error: &SdkError<E, HttpResponse>) -> Error
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        if let SdkError::ServiceError(answer) = error {
            let status = answer.raw().status().as_u16();
            let code = error.code().map_or_else(|| format!("HTTP {status}"), str::to_owned);
            let message = error.message().unwrap_or("the endpoint gave no reason").to_owned();
            return Error::Refused { status, code, message };
        }
        let deepest = std::iter::successors(error.source(), |&cause| cause.source()).last();
        let mut cause = deepest.map_or_else(|| error.to_string(), ToString::to_string);
        if self.name == LOCAL_URL {
            cause += ". Start `sparsedb serve`, or give --endpoint-url";
        }
        Error::Unreachable { endpoint: self.name.clone(), cause }
    }
}

fn is_amazon(url: &str) -> Result<bool> {
    let uri = url.parse::<http::Uri>().unwrap_or_default();
    let (Some("http" | "https"), Some(host)) = (uri.scheme_str(), uri.host()) else {
        refuse!("{url} is not an endpoint's URL: write it like {LOCAL_URL}");
    };
    let host = format!(".{}", host.trim_end_matches('.').to_ascii_lowercase());
    Ok(AMAZON_DOMAINS.iter().any(|domain| host.ends_with(&format!(".{domain}"))))
}

/// Plain HTTP skips loading the system's certificates, which a container may not have.
fn http_client(url: Option<&str>) -> SharedHttpClient {
    let builder = aws_smithy_http_client::Builder::new();
    match url {
        Some(url) if url.starts_with("http:") => builder.build_http(),
        _ => builder.tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https(),
    }
}

async fn amazon_config(region: Option<String>) -> Result<Builder> {
    let mut loader = aws_config::defaults(BehaviorVersion::latest()).http_client(http_client(None));
    if let Some(region) = region {
        loader = loader.region(Region::new(region));
    }
    let shared = loader.load().await;
    if shared.region().is_none() {
        refuse!("--aws needs a region: give --region, or set AWS_REGION");
    }
    Ok(Builder::from(&shared))
}

fn local_config(region: Option<String>) -> Builder {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let key = |name| variable(name).unwrap_or_else(|| "local".to_owned());
    let region = region.or(variable("AWS_REGION")).or(variable("AWS_DEFAULT_REGION"));
    let (id, secret) = (key("AWS_ACCESS_KEY_ID"), key("AWS_SECRET_ACCESS_KEY"));
    Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(region.unwrap_or_else(|| "us-east-1".to_owned())))
        .credentials_provider(Credentials::new(id, secret, variable("AWS_SESSION_TOKEN"), None, ""))
}

#[cfg(test)]
mod tests {
    use super::is_amazon;

    #[test]
    fn amazon_is_known_by_the_host_alone() {
        for (url, amazon) in [
            ("https://dynamodb.us-east-1.amazonaws.com", true),
            ("https://DynamoDB.cn-north-1.AmazonAWS.com.cn.:443/", true),
            ("https://dynamodb.eu-west-1.api.aws", true),
            ("http://127.0.0.1:8000/amazonaws.com", false),
            ("http://[::1]:8000", false),
            ("http://db.laws", false),
        ] {
            assert_eq!(is_amazon(url).unwrap(), amazon, "{url}");
        }
        assert!(is_amazon("localhost:8000").is_err());
    }
}
