//! Loading tables, reading them whole, and asking what that cost.

use std::time::Duration;

use serde_json::{Value, json};
use sparsedb_model::Item;

use super::{Endpoint, cluster_urls};

/// What a read returned over all its pages, and the read units.
pub struct FullRead {
    pub items: Vec<Value>,
    pub units: f64,
}

/// Ordinary JSON in DynamoDB's form. A null attribute is left out.
pub fn typed(plain: &Value) -> Value {
    let value = |value: &Value| match value {
        Value::Number(number) => json!({ "N": number.to_string() }),
        Value::Bool(truth) => json!({ "BOOL": truth }),
        Value::Object(_) => json!({ "M": typed(value) }),
        text => json!({ "S": text }),
    };
    let attributes = plain.as_object().unwrap().iter().filter(|(_, value)| !value.is_null());
    attributes.map(|(name, plain)| (name.clone(), value(plain))).collect()
}

impl Endpoint {
    /// Writes `count` items that `item` gives as ordinary JSON.
    pub async fn load(&self, table: &str, count: usize, item: impl Fn(usize) -> Value) {
        let put = |number| json!({ "PutRequest": { "Item": typed(&item(number)) } });
        for batch in (0..count).map(put).collect::<Vec<_>>().chunks(25) {
            self.ok("BatchWriteItem", json!({ "RequestItems": { table: batch } })).await;
        }
    }

    /// Follows a Query, a Scan or an ExecuteStatement to its last page.
    pub async fn read_all(&self, operation: &str, mut input: Value) -> FullRead {
        input["ReturnConsumedCapacity"] = json!("TOTAL");
        let (given, taken) = match operation {
            "ExecuteStatement" => ("NextToken", "NextToken"),
            _ => ("LastEvaluatedKey", "ExclusiveStartKey"),
        };
        let mut read = FullRead { items: Vec::new(), units: 0.0 };
        loop {
            let mut page = self.ok(operation, input.clone()).await;
            read.units += page["ConsumedCapacity"]["CapacityUnits"].as_f64().unwrap();
            read.items.extend(page["Items"].as_array().into_iter().flatten().cloned());
            if page[given].is_null() {
                return read;
            }
            input[taken] = page[given].take();
        }
    }

    /// Runs a SELECT to its last page.
    pub async fn select(&self, statement: &str) -> FullRead {
        self.read_all("ExecuteStatement", json!({ "Statement": statement })).await
    }

    /// The rows of SHOW COSTS or SHOW ADVICE as ordinary JSON.
    pub async fn show(&self, report: &str) -> Vec<Value> {
        if !cluster_urls().is_empty() {
            // Each server publishes its ledger once a second.
            tokio::time::sleep(Duration::from_secs(3)).await;
        }
        let items = self.sql(&format!("SHOW {report}")).await["Items"].take();
        let items: Vec<Item> = serde_json::from_value(items).unwrap();
        items
            .iter()
            .map(|item| serde_json::from_str(&sparsedb_client::plain_json(item)).unwrap())
            .collect()
    }
}
