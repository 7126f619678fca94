//! `sparsedb check`: every index and count against its table.

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::ensure;
use sparsedb_engine::{Engine, Finding, Options, Table};

use super::terminal::{counted, progress};
use crate::storage::Storage;

/// Compare every index and count with its table
///
/// Stop the server first: a check opens the data itself, and writes made meanwhile would look like
/// differences. It exits with 1 if something differs and was not repaired.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sparsedb check --data ./sparsedb-data --repair")]
pub struct Args {
    /// Rebuild the indexes and correct the counts that differ
    #[arg(long)]
    repair: bool,

    #[command(flatten)]
    storage: Storage,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(!matches!(args.storage, Storage::Memory), "there is nothing to check in --memory");
    if let Storage::Folder { path, .. } = &args.storage {
        ensure!(
            sparsedb_store::Embedded::exists(path),
            "there is no sparsedb data in {}; name its folder with --data",
            path.display()
        );
    }
    let engine = Engine::open(args.storage.open().await?, Options::default()).await?;
    let (tables, mut differing) = (engine.all_tables().await?, 0);
    for table in &tables {
        let mut findings = check(&engine, table).await?;
        if args.repair && !findings.is_empty() {
            writeln!(stdout(), "{}: repairing", table.name())?;
            engine.repair(table, &findings).await?;
            findings = check(&engine, &*engine.describe_table(table.name()).await?).await?;
        }
        differing += usize::from(!findings.is_empty());
    }
    if differing == 0 {
        writeln!(stdout(), "Clean: {} checked.", counted(tables.len() as f64, "table"))?;
        return Ok(ExitCode::SUCCESS);
    }
    let advice = if args.repair { "" } else { " Run again with --repair." };
    writeln!(stdout(), "Tables that differ: {differing} of {}.{advice}", tables.len())?;
    Ok(ExitCode::FAILURE)
}

async fn check(engine: &Engine, table: &Table) -> anyhow::Result<Vec<Finding>> {
    let bar = progress("Checking", engine.table_size(table).await?.items);
    let report = engine.check(table, |items| bar.inc(items)).await?;
    bar.finish_and_clear();
    if report.findings.is_empty() {
        writeln!(stdout(), "{}: {}, clean", table.name(), counted(report.items as f64, "item"))?;
    }
    for finding in &report.findings {
        writeln!(stdout(), "{}: {finding}", table.name())?;
    }
    Ok(report.findings)
}
