//! What all pages share: fields in, links and HTML out, and the page that reports a problem.

use std::collections::HashMap;

use askama::Template;
use hyper::StatusCode;
use sparsedb_api::ErrorKind;

use crate::response::{self, Response};

/// More than any page takes. A request has room for millions.
const MOST_FIELDS: usize = 32;

pub type Page = Result<Response, Problem>;

/// The fields of a query string or a form.
pub struct Fields(HashMap<String, String>);

/// Why a page cannot be shown.
#[derive(Template)]
#[template(path = "problem.html")]
pub struct Problem {
    status: StatusCode,
    message: String,
}

impl Fields {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().take(MOST_FIELDS).collect())
    }

    /// A field that is there and not blank.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|text| !text.trim().is_empty())
    }
}

/// The address of a console page. Empty fields are left out.
pub fn link(page: &str, fields: &[(&str, &str)]) -> String {
    let fields = fields.iter().filter(|(_, text)| !text.is_empty());
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    format!("/console{page}?{query}")
}

/// The statement box with a statement in it, not yet run.
pub fn statement_link(statement: &str) -> String {
    link("/statement", &[("statement", statement)])
}

/// A share as the width of a bar. Anything above nothing can be seen.
pub fn width(share: f64) -> String {
    format!("{:.2}%", if share > 0.0 { (share * 100.0).clamp(0.6, 100.0) } else { 0.0 })
}

pub fn render(template: &impl Template) -> Page {
    Ok(html(StatusCode::OK, template))
}

fn html(status: StatusCode, template: &impl Template) -> Response {
    match template.render() {
        Ok(text) => response::new(status, "text/html; charset=utf-8", text),
        Err(cause) => response::text(StatusCode::INTERNAL_SERVER_ERROR, cause),
    }
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn into_response(self) -> Response {
        html(self.status, &self)
    }
}

impl From<sparsedb_api::Error> for Problem {
    fn from(error: sparsedb_api::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::ResourceNotFound => StatusCode::NOT_FOUND,
            ErrorKind::Validation => StatusCode::BAD_REQUEST,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error.message())
    }
}

impl From<sparsedb_engine::Error> for Problem {
    fn from(cause: sparsedb_engine::Error) -> Self {
        sparsedb_api::Error::from(cause).into()
    }
}
