//! CreateTable.

use serde_json::json;
use sparsedb_engine::{Settings, TableDefinition};
use sparsedb_model::Scope;

use super::description::{answer, describe};
use super::indexes::{self, GLOBAL_INDEXES, LOCAL_INDEXES};
use super::keys::{ATTRIBUTE_DEFINITIONS, KEY_SCHEMA, Types};
use super::settings::{self, ENCRYPTION, STREAM, TABLE_CLASS};
use super::throughput::{Asked, BILLING_MODE, Billing, ON_DEMAND, PROVISIONED, WARM};
use super::{named, policy, refuse_global_tables, tags};
use crate::answer::Answer;
use crate::call::Call;
use crate::dispatch::{Access, Operation};
use crate::error::{Error, Result};
use crate::request::{Json, Shape, TABLE_NAME};

pub(super) const CREATE_TABLE: Operation = Operation {
    name: "CreateTable",
    access: Access::Write,
    shape: &Shape::structure(&[
        ("TableName", TABLE_NAME),
        ("AttributeDefinitions", ATTRIBUTE_DEFINITIONS.required()),
        ("KeySchema", KEY_SCHEMA),
        ("BillingMode", BILLING_MODE),
        ("ProvisionedThroughput", PROVISIONED),
        ("OnDemandThroughput", ON_DEMAND),
        ("WarmThroughput", WARM),
        ("GlobalSecondaryIndexes", GLOBAL_INDEXES),
        ("LocalSecondaryIndexes", LOCAL_INDEXES),
        ("StreamSpecification", STREAM),
        ("SSESpecification", ENCRYPTION),
        ("Tags", tags::TAGS),
        ("TableClass", TABLE_CLASS),
        ("DeletionProtectionEnabled", Shape::FLAG),
        ("ResourcePolicy", Shape::TEXT),
    ]),
    run: |call| Box::pin(create_table(call)),
};

/// The table is ready at once. The reply says `CREATING` all the same, as DynamoDB's does.
async fn create_table(call: &Call<'_>) -> Result<Answer> {
    let (name, request) = (named(call)?, call.request);
    refuse_global_tables(call, &["GlobalTableSourceArn", "GlobalTableSettingsReplicationMode"])?;
    let definition = TableDefinition {
        stream: settings::read_stream(request.get("StreamSpecification"), "created")?,
        deletion_protection: request.get("DeletionProtectionEnabled").flag() == Some(true),
        settings: read_settings(request)?,
        ..read_schema(name, request)?
    };
    let table = call.engine().create_table(definition).await?;
    answer(json!({"TableDescription": describe(call, &table, "CREATING").await?}))
}

fn read_schema(name: &str, request: Json) -> Result<TableDefinition> {
    let billing = Billing::read(request.get("BillingMode")).unwrap_or(Billing::Provisioned);
    let capacity = Asked::of(request).create(billing, None)?;
    let types = Types::declared(request.get("AttributeDefinitions"))?;
    let key = types.simple_key(request.get("KeySchema"), "keySchema")?;

    let mut all = indexes::read_local(index_list(request, Scope::Local)?, &types, &key)?;
    all.extend(indexes::read_global(index_list(request, Scope::Global)?, &types, billing)?);
    indexes::check_together(&all)?;

    let definition = TableDefinition { capacity, indexes: all, ..TableDefinition::new(name, key) };
    types.check_all_used(&definition)?;
    Ok(definition)
}

fn index_list(request: Json<'_>, scope: Scope) -> Result<Json<'_>> {
    let name = indexes::list_name(scope);
    let list = request.get(name);
    if list.is_present() && list.len() == 0 {
        return Err(Error::invalid(format_args!("List of {name} is empty")));
    }
    Ok(list)
}

fn read_settings(request: Json) -> Result<Settings> {
    let mut settings = Settings {
        table_class: request.get("TableClass").text().map(Into::into),
        kms_key: settings::read_kms_key(request.get("SSESpecification"))?,
        policy: request.get("ResourcePolicy").text().map(policy::checked).transpose()?,
        ..Settings::default()
    };
    tags::add(&mut settings, tags::read(request.get("Tags"))?)?;
    Ok(settings)
}
