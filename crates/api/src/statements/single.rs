//! ExecuteStatement: any one statement.

use sparsedb_costs::Options;
use sparsedb_engine::Engine;
use sparsedb_lang::{Change, Recovery, Statement};
use sparsedb_model::{Item, StoredItem};

use super::outcome::StatementEnd;
use super::write::StatementWrite;
use super::{explain, indexes, partitions, select, show_indexes, take};
use crate::answer::Answer;
use crate::backups;
use crate::call::Call;
use crate::capacity::CapacityForm;
use crate::decode::StatementPage;
use crate::error::{Error, Result};
use crate::request::{Json, table_name};
use crate::rows::{ItemsReply, Rows};
use crate::wording::misplaced;

const NEEDS_TESTING: &str =
    "This statement is only for test servers: start one with `sparsedb serve --memory --testing`";

pub(super) async fn execute(
    call: &Call<'_>,
    request: Json<'_>,
    asked: StatementPage,
) -> Result<Answer> {
    let mut reply = ItemsReply::begin();
    let StatementEnd { billed, next_token, last_key } = run(call, asked, &mut reply.0).await?;
    Ok(reply.finish(|out| {
        if let Some(token) = &next_token {
            out.member("NextToken").text(token);
        }
        if let Some(key) = &last_key {
            out.member("LastEvaluatedKey").item(StoredItem::new(key).view());
        }
        if let Some((table, bill)) = &billed {
            CapacityForm::of(request).write(out, table.name(), bill);
        }
    }))
}

/// Runs the statement, or one page of it, into `out`.
pub(crate) async fn run(
    call: &Call<'_>,
    asked: StatementPage,
    out: &mut impl Rows,
) -> Result<StatementEnd> {
    if !asked.bound.statement.only_reads() {
        call.check_may_write()?;
    }
    let is_paged = matches!(
        asked.bound.statement,
        Statement::Select(_)
            | Statement::ShowPartitions(_)
            | Statement::Recovery(Recovery::ReadBackup(_))
    );
    if asked.next_token.is_some() && !is_paged {
        return Err(Error::validation("NextToken can only be used with a SELECT statement"));
    }
    match asked.bound.statement {
        Statement::Select(ref select) => select::page(call, select, &asked, out).await,
        // Boxed, so that a SELECT does not carry and copy the far larger futures of the others.
        _ => Box::pin(run_other(call, asked, out)).await,
    }
}

async fn run_other(
    call: &Call<'_>,
    asked: StatementPage,
    out: &mut impl Rows,
) -> Result<StatementEnd> {
    let none = |()| Vec::new();
    let rows: Vec<Item> = match asked.bound.statement {
        Statement::Change(change) => {
            return write(call, change, asked.bound.return_item_on_failure, out).await;
        }
        Statement::Take(take) => return take::run(call, take, out).await,
        Statement::ShowPartitions(ref show) => {
            return partitions::page(call, show, &asked, out).await;
        }
        Statement::Recovery(statement) => {
            let token = asked.next_token.as_deref();
            let next_token = backups::statements::run(call, statement, token, out).await?;
            return Ok(StatementEnd { next_token, ..StatementEnd::default() });
        }
        Statement::Select(_) | Statement::Exists(_) => {
            return Err(misplaced(&asked.bound.statement));
        }
        Statement::Explain(read) => {
            vec![explain::explain(call, &read, asked.bound.consistent).await?]
        }
        Statement::CreateIndex(create) => indexes::create(call, create).await.map(none)?,
        Statement::DropIndex(name) => indexes::drop(call, &name).await.map(none)?,
        Statement::ShowIndexes(table) => show_indexes::show(call, &table).await?,
        Statement::PauseIndex(name) => {
            indexes::steer(call, &name, Engine::pause_index).await.map(none)?
        }
        Statement::ResumeIndex(name) => {
            indexes::steer(call, &name, Engine::resume_index).await.map(none)?
        }
        Statement::ShowCosts(table, options) => {
            let options = report_options(&options)?;
            call.api.costs().show_costs(table.as_deref().map(table_name), &options).await?
        }
        Statement::ShowAdvice(table, options) => {
            let options = report_options(&options)?;
            let advice = call.api.costs().show_advice(table.as_deref().map(table_name), &options);
            call.caller.while_present(advice).await??
        }
        Statement::Control(control) => match call.api.test_session() {
            Some(session) => session.run(control, call.caller).await?,
            None => return Err(Error::validation(NEEDS_TESTING)),
        },
        Statement::ResetCosts => call.api.costs().reset().await.map(none)?,
    };
    rows.iter().for_each(|row| out.add(StoredItem::new(row).view()));
    Ok(StatementEnd::default())
}

fn report_options(map: &Item) -> Result<Options> {
    Options::from_item(map).map_err(|cause| Error::validation(format!("In WITH: {cause}")))
}

async fn write(
    call: &Call<'_>,
    change: Change,
    return_item: bool,
    out: &mut impl Rows,
) -> Result<StatementEnd> {
    let write = StatementWrite::change(call, change, return_item).await?;
    let table = write.write.table.clone();
    let (row, bill) = write.run(call).await?;
    row.iter().for_each(|row| out.add(row.view()));
    Ok(StatementEnd::billed(table, bill))
}
