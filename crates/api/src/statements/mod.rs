//! ExecuteStatement, BatchExecuteStatement and ExecuteTransaction.
//!
//! A statement becomes the same reads and writes of the engine as any other request. Our own
//! statements travel in ExecuteStatement too, because every SDK can send it.

mod batch;
mod change;
mod cursor;
mod indexes;
mod select;
mod single;
mod source;
mod transaction;

use sparsedb_lang::{Statement, StatementError, parse_statement};

use crate::capacity::RETURN_CONSUMED_CAPACITY;
use crate::dispatch::{Access, Operation};
use crate::error::{Error, Result};
use crate::items::shapes::{REQUEST_TOKEN, RETURN_ON_FAILURE};
use crate::request::{Decoder, Json, Shape};

/// Whether one of these writes is known only once its statements are parsed.
pub(crate) const OPERATIONS: &[Operation] = &[
    Operation {
        name: "ExecuteStatement",
        access: Access::Read,
        shape: &EXECUTE_STATEMENT,
        run: |call| Box::pin(single::execute(call)),
    },
    Operation {
        name: "BatchExecuteStatement",
        access: Access::Read,
        shape: &BATCH_EXECUTE_STATEMENT,
        run: |call| Box::pin(batch::execute(call)),
    },
    Operation {
        name: "ExecuteTransaction",
        access: Access::Read,
        shape: &EXECUTE_TRANSACTION,
        run: |call| Box::pin(transaction::execute(call)),
    },
];

const STATEMENT: (&str, Shape) = ("Statement", Shape::TEXT.between(1, 8192).required());
const PARAMETERS: (&str, Shape) = ("Parameters", Shape::list(&Shape::VALUE).at_least(1));
const CONSISTENT_READ: (&str, Shape) = ("ConsistentRead", Shape::FLAG);
const NEXT_TOKEN: (&str, Shape) = ("NextToken", Shape::TEXT.between(1, 32_768));

const EXECUTE_STATEMENT: Shape = Shape::structure(&[
    RETURN_CONSUMED_CAPACITY,
    STATEMENT,
    PARAMETERS,
    CONSISTENT_READ,
    NEXT_TOKEN,
    ("Limit", Shape::INTEGER.at_least(1)),
    RETURN_ON_FAILURE,
]);

const BATCH_MEMBER: Shape =
    Shape::structure(&[STATEMENT, PARAMETERS, CONSISTENT_READ, RETURN_ON_FAILURE]);
const BATCH_EXECUTE_STATEMENT: Shape = Shape::structure(&[
    RETURN_CONSUMED_CAPACITY,
    ("Statements", Shape::list(&BATCH_MEMBER).between(1, 25).required()),
]);

const TRANSACTION_MEMBER: Shape = Shape::structure(&[STATEMENT, PARAMETERS, RETURN_ON_FAILURE]);
const EXECUTE_TRANSACTION: Shape = Shape::structure(&[
    RETURN_CONSUMED_CAPACITY,
    ("TransactStatements", Shape::list(&TRANSACTION_MEMBER).between(1, 100).required()),
    REQUEST_TOKEN,
]);

/// The statement of a request, or of one member of it. The outer error is about a parameter.
fn parse(member: Json, values: &mut Decoder) -> Result<Result<Statement>> {
    let parameters = member.get(PARAMETERS.0).elements().map(|json| values.parameter(json));
    let parameters = parameters.collect::<Result<Vec<_>>>()?;
    let text = member.get(STATEMENT.0).text().unwrap_or_default();
    Ok(parse_statement(text, &parameters).map_err(Error::from))
}

/// The refusal of a statement that this operation does not run.
fn misplaced(statement: &Statement) -> Error {
    Error::validation(match statement {
        Statement::Exists(_) => "EXISTS can only be used in ExecuteTransaction write requests.",
        _ => "This statement is one of sparsedb's own; send it alone, with ExecuteStatement.",
    })
}

impl From<StatementError> for Error {
    fn from(cause: StatementError) -> Self {
        Self::validation(cause.to_string())
    }
}
