//! Short ways to say things to the official SDK.

use std::collections::HashMap;
use std::fmt::Debug;

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use aws_sdk_dynamodb::operation::create_table::builders::CreateTableFluentBuilder;
use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder;
use aws_sdk_dynamodb::operation::update_item::builders::UpdateItemFluentBuilder;
use aws_sdk_dynamodb::types::builders::GlobalSecondaryIndexBuilder;
use aws_sdk_dynamodb::types::*;

pub type Item = HashMap<String, AttributeValue>;

pub fn s(text: impl ToString) -> AttributeValue {
    AttributeValue::S(text.to_string())
}

pub fn n(number: impl ToString) -> AttributeValue {
    AttributeValue::N(number.to_string())
}

pub fn item<const N: usize>(attributes: [(&str, AttributeValue); N]) -> Item {
    attributes.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// One string or number attribute of each item, as text.
pub fn column<'a>(items: &'a [Item], name: &str) -> Vec<&'a str> {
    items.iter().map(|item| item[name].as_s().or(item[name].as_n()).unwrap().as_str()).collect()
}

fn key_schema(partition: &[&str], sort: &[&str]) -> Option<Vec<KeySchemaElement>> {
    let roles = [(partition, KeyType::Hash), (sort, KeyType::Range)];
    let elements = roles.iter().flat_map(|(names, role)| {
        names
            .iter()
            .map(|name| KeySchemaElement::builder().attribute_name(*name).key_type(role.clone()))
    });
    Some(elements.map(|element| element.build().unwrap()).collect())
}

/// Attribute definitions, written as in `"id S, price N"`.
pub fn definitions(list: &str) -> Option<Vec<AttributeDefinition>> {
    let definition = |entry: &str| {
        let (name, kind) = entry.split_once(' ').unwrap();
        AttributeDefinition::builder()
            .attribute_name(name)
            .attribute_type(kind.into())
            .build()
            .unwrap()
    };
    Some(list.split(", ").map(definition).collect())
}

/// A GSI that projects everything.
pub fn gsi(name: &str, partition: &[&str], sort: &[&str]) -> GlobalSecondaryIndexBuilder {
    GlobalSecondaryIndex::builder()
        .index_name(name)
        .set_key_schema(key_schema(partition, sort))
        .projection(Projection::builder().projection_type(ProjectionType::All).build())
}

/// The request for an on-demand table.
pub fn table(
    client: &Client,
    name: &str,
    key: &[&str],
    attributes: &str,
) -> CreateTableFluentBuilder {
    client
        .create_table()
        .table_name(name)
        .set_key_schema(key_schema(&key[..1], &key[1..]))
        .set_attribute_definitions(definitions(attributes))
        .billing_mode(BillingMode::PayPerRequest)
}

pub async fn create(table: CreateTableFluentBuilder, index: GlobalSecondaryIndexBuilder) {
    table.global_secondary_indexes(index.build().unwrap()).send().await.unwrap();
}

pub async fn load(client: &Client, table: &str, items: impl IntoIterator<Item = Item>) {
    let put = |item| PutRequest::builder().set_item(Some(item)).build().unwrap();
    let puts = items.into_iter().map(|item| WriteRequest::builder().put_request(put(item)).build());
    for batch in puts.collect::<Vec<_>>().chunks(25) {
        client.batch_write_item().request_items(table, batch.to_vec()).send().await.unwrap();
    }
}

/// An update of the item with this one key attribute.
pub fn update(
    client: &Client,
    table: &str,
    (name, value): (&str, AttributeValue),
    expression: &str,
) -> UpdateItemFluentBuilder {
    client.update_item().table_name(table).key(name, value).update_expression(expression)
}

/// A Query of an index, with the values of its placeholders.
pub fn query<const N: usize>(
    client: &Client,
    (table, index): (&str, &str),
    condition: &str,
    values: [(&str, AttributeValue); N],
) -> QueryFluentBuilder {
    let query =
        client.query().table_name(table).index_name(index).key_condition_expression(condition);
    query.set_expression_attribute_values(Some(item(values)))
}

/// Every item of a table or of one of its indexes, in the order of a Scan.
pub async fn scan(client: &Client, table: &str, index: Option<&str>) -> Vec<Item> {
    let scan = client.scan().table_name(table).set_index_name(index.map(String::from));
    scan.into_paginator().items().send().try_collect().await.unwrap()
}

/// The message of a call that must have ended in a `ValidationException`.
#[track_caller]
pub fn refusal(outcome: Result<impl Debug, impl ProvideErrorMetadata + Debug>) -> String {
    let error = outcome.unwrap_err();
    assert_eq!(error.code(), Some("ValidationException"), "{error:?}");
    error.message().unwrap().to_owned()
}
