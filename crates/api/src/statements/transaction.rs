//! ExecuteTransaction: statements as a TransactGetItems or a TransactWriteItems.

use sparsedb_lang::Statement;

use super::change::Planned;
use super::source::Lookup;
use super::{misplaced, parse};
use crate::answer::Answer;
use crate::call::Call;
use crate::capacity::{CapacityForm, Units};
use crate::error::{Error, Result};
use crate::items::transact::{self, MAX_BYTES, TOO_LARGE};
use crate::request::{Decoder, Json};

const MEMBERS: &str = "TransactStatements";

pub(super) async fn execute(call: &Call<'_>) -> Result<Answer> {
    let members = call.request.get(MEMBERS).elements();
    let mut values = Decoder::parameters(MAX_BYTES, TOO_LARGE);
    let read = |(nth, member)| parse(member, &mut values)?.and_then(allowed).map_err(at(nth));
    let statements = members.clone().enumerate().map(read).collect::<Result<Vec<_>>>()?;
    if !statements.iter().all(Statement::only_reads) {
        call.check_may_write()?;
    }
    let (mut lookups, mut writes) = (Vec::new(), Vec::new());
    for (nth, (statement, member)) in statements.into_iter().zip(members).enumerate() {
        let added = add(call, statement, member, &mut lookups, &mut writes).await;
        added.map_err(at(nth))?;
    }
    match (lookups.is_empty(), writes.is_empty()) {
        (true, _) => write(call, writes).await,
        (_, true) => get(call, &lookups).await,
        _ => Err(Error::validation(
            "ExecuteTransaction API does not support both read and write operations in the same \
             request.",
        )),
    }
}

/// Says which statement an error is about.
fn at(nth: usize) -> impl FnOnce(Error) -> Error {
    move |error| error.after(&format!("Validation failed in {MEMBERS}[{nth}]: "))
}

fn allowed(statement: Statement) -> Result<Statement> {
    Err(Error::validation(match &statement {
        Statement::Select(select) | Statement::Exists(select) if select.index.is_some() => {
            "Reads on indices are not supported within transactions."
        }
        Statement::Change(change) if change.returning.is_some() => {
            "RETURNING clause is not supported in ExecuteTransaction."
        }
        _ => return Ok(statement),
    }))
}

async fn add(
    call: &Call<'_>,
    statement: Statement,
    member: Json<'_>,
    lookups: &mut Vec<Lookup>,
    writes: &mut Vec<Planned>,
) -> Result<()> {
    match statement {
        Statement::Select(select) => lookups.push(Lookup::new(call, select).await?),
        Statement::Exists(select) => writes.push(Planned::exists(call, select, member).await?),
        Statement::Change(change) => writes.push(Planned::change(call, change, member).await?),
        other => return Err(misplaced(&other)),
    }
    Ok(())
}

async fn get(call: &Call<'_>, lookups: &[Lookup]) -> Result<Answer> {
    let gets: Vec<_> = lookups.iter().map(|lookup| lookup.get(true)).collect();
    let names: Vec<_> = lookups.iter().map(|lookup| lookup.table.name()).collect();
    let (all, bills) = transact::read_all(call, &gets, &names).await?;
    let mut written = Ok(());
    let answer = Answer::object(|out| {
        out.member("Responses").list(lookups.iter().zip(&all), |out, (lookup, got)| {
            out.object(|out| {
                lookup.write(out, got.item.as_ref()).unwrap_or_else(|error| written = Err(error));
            });
        });
        CapacityForm::of(call.request).for_transaction(Units::Read).write_all(out, &bills);
    });
    written.map(|()| answer)
}

async fn write(call: &Call<'_>, planned: Vec<Planned>) -> Result<Answer> {
    let (writes, failures): (Vec<_>, Vec<_>) =
        planned.into_iter().map(|planned| (planned.write, planned.failure)).unzip();
    let tables: Vec<_> = writes.iter().map(|write| write.table.clone()).collect();
    let names: Vec<_> = tables.iter().map(|table| table.name()).collect();
    let word = |nth: usize, cause| failures[nth].word(cause);
    let (bills, units) = transact::write_all(call, writes, &names, MEMBERS, word).await?;
    Ok(Answer::object(|out| {
        out.member("Responses").raw().extend_from_slice(b"[]");
        CapacityForm::of(call.request).for_transaction(units).write_all(out, &bills);
    }))
}
