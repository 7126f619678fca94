//! The three operations that run statements.

mod groups;
mod ours;
mod reads;
mod writes;

use serde_json::{Value, json};
use sparsedb_lang::Literal;

use crate::support::{Db, Failure, with};

/// `Shop` with four items in the partition `p`, of which `c` is in no index, and one in `q`.
async fn stocked() -> Db {
    let db = Db::new().await;
    for (key, more) in [
        ("'pk': 'p', 'sk': 'a'", "'tag': 't', 'colour': 'red', 'rank': '2', 'price': 1, 'x': 1"),
        ("'pk': 'p', 'sk': 'b'", "'tag': 't', 'colour': 'red', 'rank': '1', 'price': 2, 'x': 2"),
        ("'pk': 'p', 'sk': 'c'", "'x': 3, 'm': {'l': [7, 8], 'k': 'v'}"),
        ("'pk': 'p', 'sk': 'd'", "'tag': 'u', 'rank': '1', 'x': 4"),
        ("'pk': 'q', 'sk': 'e'", "'colour': 'blue'"),
    ] {
        sql(&db, &format!("INSERT INTO Shop VALUE {{{key}, {more}}}"), json!({})).await.unwrap();
    }
    db
}

async fn sql(db: &Db, statement: &str, more: Value) -> Result<Value, Failure> {
    db.call("ExecuteStatement", with(json!({ "Statement": statement }), more)).await
}

/// Items as a PartiQL list.
fn rows(items: &Value) -> String {
    let items = items.as_array().unwrap().iter().map(|item| json!({ "M": item }));
    Literal(&serde_json::from_value(json!({ "L": Vec::from_iter(items) })).unwrap()).to_string()
}

fn told(failure: Failure) -> String {
    match failure.kind {
        "ValidationException" => failure.message,
        kind => format!("{kind}: {}", failure.message),
    }
}

/// Runs lines of `statement => its rows or its error`. An outcome that ends in `...` is a start.
async fn play(db: &Db, script: &str) {
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (statement, wanted) = line.split_once(" => ").unwrap();
        let reply = sql(db, statement, json!({})).await;
        let outcome = reply.map_or_else(told, |reply| rows(&reply["Items"]));
        match wanted.strip_suffix("...") {
            Some(start) => assert!(outcome.starts_with(start), "{statement} => {outcome}"),
            None => assert_eq!(outcome, wanted, "{statement}"),
        }
    }
}
