//! The console: pages rendered on the server from templates that escape all they are given.
//!
//! Every page works with links and forms alone; the one script adds copy buttons and a shortcut.
//! Charts are SVG whose sizes are attributes, so the policy can forbid inline styles too. A GET
//! never writes, and the one POST goes through the API, which holds a read-only key to reading.

mod advice;
mod costs;
mod grid;
mod history;
mod items;
mod page;
mod statement;
mod tables;

use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use sparsedb_api::{Api, Caller};

pub use self::history::History;
use self::page::{Fields, Problem};
use crate::response::{self, Response};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Answers a request for `/console` or anything below it.
pub async fn respond(
    api: &Api,
    history: &History,
    head: &Parts,
    body: &[u8],
    caller: &Caller,
) -> Response {
    let query = Fields::parse(head.uri.query().unwrap_or_default().as_bytes());
    let asset = |kind, text: &'static str| Ok(response::new(StatusCode::OK, kind, text));
    let page = match head.uri.path().trim_end_matches('/') {
        "/console/statement" if head.method == Method::POST => {
            statement::run(api, &Fields::parse(body), caller).await
        }
        _ if !matches!(head.method, Method::GET | Method::HEAD) => {
            Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "This page can only be read."))
        }
        "/console" => tables::list(api.engine(), history, &query).await,
        "/console/items" => items::browse(api.engine(), &query).await,
        "/console/item" => items::show(api.engine(), &query).await,
        "/console/statement" => statement::form(api.engine(), &query).await,
        "/console/costs" => costs::show(api).await,
        "/console/advice" => advice::show(api, caller).await,
        "/console/style.css" => asset("text/css", include_str!("assets/style.css")),
        "/console/script.js" => asset("text/javascript", include_str!("assets/script.js")),
        "/console/icon.svg" => asset("image/svg+xml", include_str!("assets/icon.svg")),
        _ => Err(Problem::new(StatusCode::NOT_FOUND, "The console has no such page.")),
    };
    let mut page = page.unwrap_or_else(Problem::into_response);
    let headers = page.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    page
}
