//! The statement box. It calls ExecuteStatement as any client would, so what it runs is billed
//! and seen by the advisor.

use std::time::{Duration, Instant};

use askama::Template;
use serde::Deserialize;
use serde_json::json;
use sparsedb_advisor::Prices;
use sparsedb_advisor::format::{count, dollars};
use sparsedb_api::{Api, Caller};
use sparsedb_engine::{Engine, Table};
use sparsedb_lang::{Quoted, Statement, parse_statement};
use sparsedb_model::{Item, item_size};

use super::grid::Grid;
use super::page::{Fields, Page, render, statement_link};

const MOST_ROWS: usize = 100;
/// Rows are kept as trees, which are many times their billed size, so that is bounded too.
const MOST_ROW_BYTES: usize = 1 << 20;
/// A SELECT is followed from page to page for this long, so that its whole cost is shown.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Template)]
#[template(path = "statement.html")]
struct Form<'a> {
    statement: &'a str,
    /// Statements to start from, each with its link.
    examples: Vec<(String, String)>,
    outcome: Option<Result<Outcome, String>>,
    /// The statement that ran, when the box has moved on to the one that follows it.
    done: Option<&'a str>,
}

/// What a statement returned and cost, over all its pages.
#[derive(Default)]
struct Run {
    first_items: Vec<Item>,
    returned: usize,
    read: u64,
    read_units: f64,
    write_units: f64,
    unfinished: bool,
}

struct Outcome {
    figures: Vec<(&'static str, String)>,
    grid: Grid,
    returned: usize,
    is_select: bool,
    wasteful: bool,
    unfinished: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Answer {
    items: Vec<Item>,
    next_token: Option<String>,
    #[serde(alias = "message")]
    message: String,
}

pub async fn form(engine: &Engine, query: &Fields) -> Page {
    let names = engine.table_names(None, 1).await?;
    let table = Quoted(names.first().map_or("Orders", String::as_str));
    let examples =
        [format!("SELECT * FROM {table}"), format!("SHOW INDEXES ON {table}"), "SHOW COSTS".into()];
    render(&Form {
        statement: query.get("statement").unwrap_or_default(),
        examples: examples.into_iter().map(|text| (statement_link(&text), text)).collect(),
        outcome: None,
        done: None,
    })
}

/// Runs the form's `statement`. If that succeeds, its `then`, if any, is left in the box.
pub async fn run(api: &Api, fields: &Fields, caller: &Caller) -> Page {
    let Some(statement) = fields.get("statement") else { return form(api.engine(), fields).await };
    let started = Instant::now();
    let outcome = execute(api, statement, caller, started + PATIENCE).await;
    let took = started.elapsed();
    // Only a statement that ran is known to be within the API's limit on length.
    let table = match outcome.is_ok().then(|| parse_statement(statement, &[])) {
        Some(Ok(Statement::Select(select))) => api.engine().table(&select.table).await.ok(),
        _ => None,
    };
    let then = fields.get("then").filter(|_| outcome.is_ok());
    render(&Form {
        statement: then.unwrap_or(statement),
        examples: Vec::new(),
        outcome: Some(outcome.map(|run| run.outcome(table.as_deref(), took))),
        done: then.map(|_| statement),
    })
}

async fn execute(
    api: &Api,
    statement: &str,
    caller: &Caller,
    deadline: Instant,
) -> Result<Run, String> {
    let mut run = Run::default();
    let mut request = json!({ "Statement": statement });
    loop {
        let body = request.to_string();
        let reply = api.call("DynamoDB_20120810.ExecuteStatement", body.as_bytes(), caller).await;
        let answer: Answer =
            serde_json::from_slice(&reply.body).map_err(|cause| cause.to_string())?;
        if reply.error.is_some() {
            return Err(answer.message);
        }
        run.read += reply.items_read;
        run.read_units += reply.read_units;
        run.write_units += reply.write_units;
        run.returned += answer.items.len();
        if run.first_items.iter().map(item_size).sum::<usize>() < MOST_ROW_BYTES {
            let room = MOST_ROWS - run.first_items.len();
            run.first_items.extend(answer.items.into_iter().take(room));
        }
        run.unfinished = answer.next_token.is_some();
        if !run.unfinished || Instant::now() > deadline {
            return Ok(run);
        }
        request["NextToken"] = json!(answer.next_token);
        tokio::task::yield_now().await;
    }
}

impl Run {
    /// `selected` is the table that a SELECT read, whose key comes first in the grid.
    fn outcome(self, selected: Option<&Table>, took: Duration) -> Outcome {
        let prices = Prices::default();
        let cost = prices.reads(self.read_units) + prices.writes(self.write_units);
        let figures = vec![
            ("Items returned", count(self.returned as f64)),
            ("Items read", count(self.read as f64)),
            ("Read units", count(self.read_units)),
            ("Write units", count(self.write_units)),
            ("A million runs", dollars(cost * 1e6)),
            ("Time", format!("{} ms", count(took.as_secs_f64() * 1000.0))),
        ];
        let keys = selected.iter().flat_map(|table| table.key().attributes());
        let keys: Vec<_> = keys.map(|key| key.name.as_str()).collect();
        Outcome {
            figures,
            grid: Grid::new(&self.first_items, &keys, |_| None),
            returned: self.returned,
            is_select: selected.is_some(),
            wasteful: self.read > 2 * self.returned as u64 && self.read_units > 1.0,
            unfinished: self.unfinished,
        }
    }
}
