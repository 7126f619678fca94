//! A table's definition, as the request that creates it or as DynamoDB describes it.
//!
//! A description has the request's members and many more, which CreateTable ignores. Only the few
//! that it spells differently are rewritten.

use anyhow::ensure;
use serde_json::{Value, json};

const INDEXES: &str = "GlobalSecondaryIndexes";

/// A CreateTable request.
pub struct Definition(pub Value);

impl Definition {
    /// Takes CreateTable's input or output, or DescribeTable's output.
    pub fn new(mut json: Value) -> anyhow::Result<Self> {
        let wrapper = ["Table", "TableDescription"].into_iter().find(|name| json[name].is_object());
        let mut table = wrapper.map(|name| json[name].take()).unwrap_or(json);
        ensure!(
            table["TableName"].is_string() && table["KeySchema"].is_array(),
            "expected a table with a TableName and a KeySchema, as CreateTable takes it or as \
             DescribeTable prints it"
        );
        if wrapper.is_some() || table.get("TableStatus").is_some() {
            rewrite_description(&mut table);
        }
        Ok(Self(table))
    }

    pub fn name(&self) -> &Value {
        &self.0["TableName"]
    }

    pub fn global_indexes(&self) -> impl Iterator<Item = &Value> {
        elements(&self.0[INDEXES])
    }

    pub fn local_indexes(&self) -> impl Iterator<Item = &Value> {
        elements(&self.0["LocalSecondaryIndexes"])
    }

    /// The global or local index of this name.
    pub fn index(&self, name: &Value) -> Option<&Value> {
        self.global_indexes().chain(self.local_indexes()).find(|index| index["IndexName"] == *name)
    }

    /// The definitions of the key attributes of the table, or of one of its indexes, in key order.
    pub fn key_attributes(&self, keyed: &Value) -> Vec<&Value> {
        let defined = |key: &Value| {
            elements(&self.0["AttributeDefinitions"])
                .find(|attribute| attribute["AttributeName"] == key["AttributeName"])
        };
        elements(&keyed["KeySchema"]).filter_map(defined).collect()
    }

    /// What cannot change in the table or an index once it is made: its key, and what it holds.
    pub fn layout(&self, keyed: &Value) -> Value {
        let projection = &keyed["Projection"];
        let mut included: Vec<_> = elements(&projection["NonKeyAttributes"]).collect();
        included.sort_by_key(|name| name.as_str());
        json!([
            keyed["KeySchema"],
            self.key_attributes(keyed),
            projection["ProjectionType"],
            included
        ])
    }
}

fn elements(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn rewrite_description(table: &mut Value) {
    // An on-demand table is described as having no units, not always with its billing mode.
    let on_demand = table["ProvisionedThroughput"]["ReadCapacityUnits"].as_u64().unwrap_or(0) == 0;
    table["BillingMode"] = if on_demand { "PAY_PER_REQUEST" } else { "PROVISIONED" }.into();
    table["TableClass"] = table["TableClassSummary"]["TableClass"].clone();
    let drop_measured_capacity = |part: &mut Value| {
        if let Some(members) = part.as_object_mut() {
            members.remove("WarmThroughput");
            members.remove(if on_demand { "ProvisionedThroughput" } else { "OnDemandThroughput" });
        }
    };
    drop_measured_capacity(table);
    table[INDEXES].as_array_mut().into_iter().flatten().for_each(drop_measured_capacity);
}
