//! The control plane: making, describing, changing and deleting tables.
//!
//! The engine stores whatever definition it is given, so DynamoDB's rules for one are all here.
//! Each part of a definition (keys, indexes, capacity, settings) has one module that reads it from
//! a request, checks it and describes it, for CreateTable, UpdateTable and restores alike. Rules
//! that depend on the table run inside [`alter`], so that two racing changes cannot both pass.

mod account;
mod create;
pub(crate) mod description;
pub(crate) mod indexes;
mod insights;
pub(crate) mod keys;
mod lifecycle;
mod policy;
mod recovery;
pub(crate) mod settings;
mod tags;
pub(crate) mod throughput;
pub(crate) mod ttl;
mod update;

use std::sync::Arc;

use sparsedb_engine::{self as engine, Table, TableDefinition};

use crate::arn::{ACCOUNT, Arn};
use crate::call::Call;
use crate::dispatch::Operation;
use crate::error::{Error, ErrorKind, Result};
use crate::request::{Shape, TABLE_NAME, table_name};

pub(crate) const OPERATIONS: &[Operation] = &[
    create::CREATE_TABLE,
    update::UPDATE_TABLE,
    lifecycle::DESCRIBE_TABLE,
    lifecycle::LIST_TABLES,
    lifecycle::DELETE_TABLE,
    ttl::UPDATE_TIME_TO_LIVE,
    ttl::DESCRIBE_TIME_TO_LIVE,
    tags::TAG_RESOURCE,
    tags::UNTAG_RESOURCE,
    tags::LIST_TAGS_OF_RESOURCE,
    recovery::UPDATE_CONTINUOUS_BACKUPS,
    recovery::DESCRIBE_CONTINUOUS_BACKUPS,
    policy::PUT_RESOURCE_POLICY,
    policy::GET_RESOURCE_POLICY,
    policy::DELETE_RESOURCE_POLICY,
    insights::UPDATE_CONTRIBUTOR_INSIGHTS,
    insights::DESCRIBE_CONTRIBUTOR_INSIGHTS,
    insights::DESCRIBE_KINESIS_STREAMING_DESTINATION,
    account::DESCRIBE_LIMITS,
    account::DESCRIBE_ENDPOINTS,
];

/// A request that only names a table.
const NAMES_TABLE: Shape = Shape::structure(&[("TableName", TABLE_NAME)]);

const RESOURCE_ARN: Shape = Shape::TEXT.between(1, 1283).required();

/// The request's `TableName`.
pub(crate) fn named<'a>(call: &Call<'a>) -> Result<&'a str> {
    call.request.get("TableName").text().map(table_name).ok_or_else(|| {
        Error::validation(
            "The parameter 'TableName' is required but was not present in the request",
        )
    })
}

/// The table, even if it is still being restored.
pub(crate) async fn find(call: &Call<'_>, name: &str) -> Result<Arc<Table>> {
    Ok(call.engine().describe_table(name).await.map_err(Refusal::from)?)
}

/// The table that the request's `ResourceArn` names.
async fn find_resource(call: &Call<'_>) -> Result<Arc<Table>> {
    let text = call.request.get("ResourceArn").text().unwrap_or_default();
    let Some(Arn { account, table, child: None }) = Arn::parse(text) else {
        return Err(Error::validation(format!(
            "Invalid TableArn: Invalid ResourceArn provided as input {text}"
        )));
    };
    find(call, table).await.map_err(|error| match error.kind() {
        // AWS does not tell what another account has.
        ErrorKind::ResourceNotFound if account != ACCOUNT => {
            Error::new(ErrorKind::AccessDenied, format!("Access is denied to the resource {text}"))
        }
        _ => error,
    })
}

/// Changes a table's definition. `change` may run more than once.
async fn alter(
    call: &Call<'_>,
    name: &str,
    change: impl Fn(&Table, &mut TableDefinition) -> Result<()>,
) -> Result<Arc<Table>> {
    let altered = call.engine().alter_table(name, |table, definition| {
        check_settled(table).and_then(|()| change(table, definition)).map_err(Refusal)
    });
    Ok(altered.await?)
}

fn check_settled(table: &Table) -> Result<()> {
    match table.is_restoring() {
        true => Err(in_use("Table is being created", table)),
        false => Ok(()),
    }
}

fn in_use(why: &str, table: &Table) -> Error {
    let name = table.name();
    let message = format!("Attempt to change a resource which is still in use: {why}: {name}");
    Error::new(ErrorKind::ResourceInUse, message)
}

/// Refuses the members of a request that only a global table has a use for.
fn refuse_global_tables(call: &Call<'_>, members: &[&str]) -> Result<()> {
    match members.iter().find(|member| call.request.get(member).is_present()) {
        Some(member) => Err(Error::validation(format!(
            "sparsedb does not have global tables, so {member} is not supported"
        ))),
        None => Ok(()),
    }
}

/// An error in the words of these operations, which name a missing table where those on items do not.
struct Refusal(Error);

impl From<engine::Error> for Refusal {
    fn from(cause: engine::Error) -> Self {
        Self(match cause {
            engine::Error::TableNotFound(name) => Error::new(
                ErrorKind::ResourceNotFound,
                format!("Requested resource not found: Table: {name} not found"),
            ),
            other => other.into(),
        })
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        refusal.0
    }
}
