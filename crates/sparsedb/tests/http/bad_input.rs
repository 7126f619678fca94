//! Malformed and oversized requests, sent to the real binary with its memory capped.

use std::process::Command;

use serde_json::json;

use crate::support::{Endpoint, Process};

/// The cap is on writable memory: an allocator reserves far more addresses than it uses.
fn capped_at_one_gibibyte() -> Process {
    let script = r#"ulimit -d 1048576 && exec "$0" serve --memory --port 0"#;
    Process::start(Command::new("/bin/sh").env_clear().args([
        "-c",
        script,
        env!("CARGO_BIN_EXE_sparsedb"),
    ]))
}

/// A PutItem request with this JSON as an attribute's value, and `more` after the item.
fn put(value: &str, more: &str) -> Vec<u8> {
    format!(r#"{{"TableName":"Things","Item":{{"id":{{"S":"1"}},"v":{value}}}{more}}}"#).into()
}

fn list(element: &str, count: usize) -> String {
    format!(r#"{{"L":[{}{element}]}}"#, format!("{element},").repeat(count - 1))
}

fn nested(open: &str, close: &str) -> String {
    format!(r#"{}{{"S":""}}{}"#, open.repeat(100_000), close.repeat(100_000))
}

#[tokio::test]
async fn each_bad_input_is_refused_stores_nothing_and_leaves_the_server_running() {
    let server = capped_at_one_gibibyte();
    server.create_table("Things", "id").await;
    let (text, null) = (r#"{"S":"?"}"#, r#"{"NULL":true}"#);
    let not_utf8 = put(text, "").into_iter().map(|byte| if byte == b'?' { 0xff } else { byte });
    let brackets = format!(r#","ConditionExpression":"{}""#, "(".repeat(4096));
    let operand = |value| {
        format!(r#","ConditionExpression":"v = :v","ExpressionAttributeValues":{{":v":{value}}}"#)
    };
    for (body, words) in [
        (put("{", ""), "cannot be read as JSON"),
        (not_utf8.collect(), "invalid utf-8"),
        (put(r#"{"B":"not base64!!"}"#, ""), "not Base64"),
        (put(&format!(r#"{{"S":"{}"}}"#, "x".repeat(16 << 20)), ""), "16"),
        (put(&nested(r#"{"L":["#, "]}"), ""), "Nesting Levels"),
        (put(&nested(r#"{"M":{"m":"#, "}}"), ""), "Nesting Levels"),
        (put(text, &operand(nested(r#"{"L":["#, "]}"))), "Nesting Levels"),
        (put(&nested("[", "]"), ""), "Start of list found"),
        (put(text, &brackets), "Invalid ConditionExpression"),
        (put(&list(null, 1_000_000), ""), "Item size has exceeded"),
        (put(text, &operand(list(r#"{"M":{"m":{"S":""}}}"#, 400_001))), "exceeds max size"),
        (put(r#"{"N":"1e999999999999"}"#, ""), "Number overflow"),
    ] {
        let response = server.send(Endpoint::post("PutItem"), body).await;
        let message = response.outcome().unwrap_err().message;
        assert!(
            (400..500).contains(&response.status) && message.contains(words),
            "{words}: {message}"
        );
    }
    assert_eq!(server.ok("Scan", json!({ "TableName": "Things" })).await["Count"], 0);
}

#[tokio::test]
async fn a_small_transaction_cannot_fill_the_memory_by_repeating_a_placeholder() {
    let server = capped_at_one_gibibyte();
    let copies: Vec<_> = (0..100).map(|number| format!("a{number} = :v")).collect();
    let update = json!({ "Update": {
        "TableName": "Things", "Key": {}, "UpdateExpression": format!("SET {}", copies.join(", ")),
        "ExpressionAttributeValues": { ":v": { "L": vec![json!({ "M": { "m": { "S": "" } } }); 600] } },
    }});
    let failure =
        server.fails("TransactWriteItems", json!({ "TransactItems": vec![update; 100] })).await;
    assert!(failure.message.contains("MB of memory"), "{}", failure.message);
}
