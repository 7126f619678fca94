//! Which endpoint answers a request, and the guards in front of the pages.
//!
//! `/health` is open to all. A POST anywhere but the console is the API, as on DynamoDB, where the
//! path does not matter. The rest are pages, for people and scrapers, who cannot sign.

use std::time::Instant;

use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use sparsedb_api::{Api, Caller};

use crate::body::{self, Body};
use crate::budget::Budget;
use crate::connection::{Admission, Client};
use crate::metrics::{self, Metrics};
use crate::refusal::Refusal;
use crate::response::{self, Response};
use crate::{Settings, browser, console, protocol};

/// What all of a server's connections share.
pub struct Site {
    pub api: Api,
    pub settings: Settings,
    pub budget: Budget,
    pub metrics: Metrics,
    pub history: console::History,
}

/// A request whose headers have arrived.
pub struct Arrival<'a> {
    pub head: Parts,
    pub at: Instant,
    incoming: Incoming,
    client: &'a Client,
}

impl Arrival<'_> {
    /// Reads the body, which ends the client's turn. Guards that need only the headers come
    /// first, so that a stranger's body takes none of the budget.
    pub async fn body(&mut self, budget: &Budget) -> Result<Body, Refusal> {
        if self.client.admission == Admission::Surplus {
            return Err(Refusal::Overloaded);
        }
        let body = body::read(&mut self.incoming, budget).await?;
        // Asked last, or clients could all get in with their headers and send their bodies later.
        budget.admit()?;
        self.client.stop_waiting();
        Ok(body)
    }
}

impl Site {
    pub fn new(api: Api, settings: Settings) -> Self {
        let budget = Budget::new(settings.limits);
        Self { api, settings, budget, metrics: Metrics::default(), history: Default::default() }
    }

    pub async fn respond(&self, request: Request<Incoming>, client: &Client) -> Response {
        let (head, incoming) = request.into_parts();
        let mut request = Arrival { head, at: Instant::now(), incoming, client };
        client.wait_from(request.at);
        let path = request.head.uri.path();
        // The rare branches are boxed to keep the future of an API call small.
        let response = match request.head.method {
            Method::POST if !path.starts_with("/console") => {
                protocol::respond(self, &mut request).await
            }
            Method::OPTIONS => browser::preflight(&self.settings, &request.head.headers),
            _ if path == "/health" => Box::pin(self.health()).await,
            _ => {
                let page = Box::pin(self.guarded_page(&mut request)).await;
                browser::keep_private(page.unwrap_or_else(refuse_page))
            }
        };
        body::discard(request.incoming);
        client.wait_from(Instant::now());
        response
    }

    /// The cause goes to the log only, since anyone may ask.
    async fn health(&self) -> Response {
        match self.api.engine().health().await {
            Ok(()) => response::text(StatusCode::OK, "healthy"),
            Err(error) => {
                tracing::warn!(%error, "unhealthy");
                let line = "unhealthy: the store is unavailable";
                response::text(StatusCode::SERVICE_UNAVAILABLE, line)
            }
        }
    }

    async fn guarded_page(&self, request: &mut Arrival<'_>) -> Result<Response, Refusal> {
        let headers = &request.head.headers;
        browser::guard_page(&self.settings, headers)?;
        let read_only = match &self.settings.credentials {
            Some(credentials) => credentials.check_password(headers)?.read_only,
            None => false,
        };
        let body = request.body(&self.budget).await?;
        let caller = protocol::caller(&request.head.headers, None, read_only);
        let (head, page) = self.page(&request.head, &body.bytes, &caller).await.into_parts();
        let Ok(page) = page.collect().await;
        Ok(Response::from_parts(head, Full::new(self.budget.hold(page.to_bytes().into()))))
    }

    async fn page(&self, head: &Parts, body: &[u8], caller: &Caller) -> Response {
        match head.uri.path() {
            "/metrics" => {
                let text = self.metrics.render(self.api.engine(), &self.budget).await;
                response::new(StatusCode::OK, metrics::CONTENT_TYPE, text)
            }
            path if path.starts_with("/console") => {
                console::respond(&self.api, &self.history, head, body, caller).await
            }
            "/" => {
                let line = "sparsedb: point an AWS SDK at this address, or open /console";
                response::text(StatusCode::OK, line)
            }
            _ => {
                let line = "not found: the pages are /console, /metrics and /health";
                response::text(StatusCode::NOT_FOUND, line)
            }
        }
    }
}

fn refuse_page(refusal: Refusal) -> Response {
    let mut response = response::text(refusal.status(), &refusal);
    if matches!(refusal, Refusal::NeedsPassword) {
        let challenge = HeaderValue::from_static(r#"Basic realm="sparsedb", charset="UTF-8""#);
        response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
    }
    response
}
