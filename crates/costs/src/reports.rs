//! SHOW COSTS and SHOW ADVICE: the ledger, the catalog and samples of the tables, handed to the
//! advisor.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use sparsedb_advisor::{self as advisor, Cost, Ledger, Options, Report};
use sparsedb_engine::{Result, Table};
use sparsedb_lang::IndexKind;
use sparsedb_model::{Item, Value};
use sparsedb_reports::{Advice, WithRecipe};

use crate::Costs;
use crate::sampling::{Extent, sampled};

/// The tables asked about, and what is known of their use.
struct Observed {
    tables: Vec<Arc<Table>>,
    ledger: Ledger,
    seconds: f64,
    until: u64,
}

/// Tells work on another thread that nobody waits for it any more.
#[derive(Default)]
struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Costs {
    /// What each table, or just the one named, has cost at list prices.
    pub async fn report(&self, only: Option<&str>) -> Result<Vec<Cost>> {
        self.report_with(only, &Options::default()).await
    }

    /// The proposals for each table, or just the one named, at list prices.
    pub async fn advice(&self, only: Option<&str>) -> Result<Vec<WithRecipe>> {
        Ok(self.advice_with(only, &Options::default()).await?.proposals)
    }

    /// What each table, or just the one named, has cost.
    pub async fn report_with(&self, only: Option<&str>, options: &Options) -> Result<Vec<Cost>> {
        let _turn = self.reporting.acquire().await;
        let mut observed = self.observe(only, options).await?;
        let mut report = Report::new(observed.seconds, options);
        for table in &observed.tables {
            let indexes = &table.definition().indexes;
            let extent =
                if options.by.is_some() || indexes.iter().any(|it| it.kind == IndexKind::Subset) {
                    Extent::Large
                } else if indexes.is_empty() {
                    Extent::Nothing
                } else {
                    Extent::Small
                };
            let add = move |table: &advisor::Table| {
                report.add_table(table);
                report
            };
            report = self.study(table, &observed, extent, options, add).await?;
        }
        if only.is_none() {
            observed.ledger.retain(|id| observed.tables.iter().any(|table| table.id() == id));
            report.add_deleted(&observed.ledger);
        }
        Ok(report.finish())
    }

    /// The plan for each table, or just the one named. Dropping the future stops the search.
    pub async fn advice_with(&self, only: Option<&str>, options: &Options) -> Result<Advice> {
        let _turn = self.reporting.acquire().await;
        let observed = self.observe(only, options).await?;
        let (mut advice, cancel) = (Advice::default(), CancelOnDrop::default());
        for table in &observed.tables {
            let has_patterns =
                observed.ledger.table(table.id()).is_some_and(|it| it.has_patterns());
            let extent = match has_patterns {
                true => Extent::Large,
                false if table.definition().indexes.is_empty() => Extent::Nothing,
                false => Extent::Small,
            };
            let (own, cancelled) = (options.clone(), cancel.0.clone());
            let advise = move |table: &advisor::Table| {
                advisor::advise_unless(table, &own, &|| cancelled.load(Ordering::Relaxed))
            };
            if let Some(plan) = self.study(table, &observed, extent, options, advise).await? {
                advice.add(table.definition(), plan, &[]);
            }
        }
        Ok(advice)
    }

    /// A table with its usage and a fair sample: what [`advisor::preview`] takes.
    pub async fn sample_table(&self, table: &str) -> Result<advisor::Table> {
        let observed = self.observe(Some(table), &Options::default()).await?;
        self.know(&observed.tables[0], &observed, Extent::Medium).await
    }

    /// The rows of SHOW COSTS, as items.
    pub async fn show_costs(&self, only: Option<&str>, options: &Options) -> Result<Vec<Item>> {
        Ok(items(self.report_with(only, options).await?))
    }

    /// The rows of SHOW ADVICE, as items: the proposals, then the waste and the bills if asked for.
    pub async fn show_advice(&self, only: Option<&str>, options: &Options) -> Result<Vec<Item>> {
        let Advice { bills, proposals, waste } = self.advice_with(only, options).await?;
        let waste = if options.waste { items(waste) } else { Vec::new() };
        let bills = if options.bills { items(bills) } else { Vec::new() };
        Ok([items(proposals), waste, bills].concat())
    }

    async fn observe(&self, only: Option<&str>, options: &Options) -> Result<Observed> {
        let engine = &self.engine;
        // A misspelt table would otherwise be priced at its present size, unnoticed.
        for name in options.items.keys() {
            engine.table(name).await?;
        }
        let tables = match only {
            Some(name) => vec![engine.table(name).await?],
            None => engine.all_tables().await?,
        };
        let ledger = self.whole_ledger(&tables).await?;
        let until = engine.clock().now().0;
        let milliseconds = until.saturating_sub(ledger.since());
        Ok(Observed { tables, ledger, seconds: milliseconds.max(1000) as f64 / 1000.0, until })
    }

    async fn know(
        &self,
        table: &Table,
        observed: &Observed,
        extent: Extent,
    ) -> Result<advisor::Table> {
        let mut known = sampled(&self.engine, table, extent).await?;
        known.usage = observed.ledger.table(table.id()).cloned().unwrap_or_default();
        (known.seconds, known.watched_seconds) = (observed.seconds, observed.seconds);
        known.watched_until = observed.until;
        Ok(known)
    }

    /// Samples a table and does `work` on it. A large sample takes seconds to study, so that is kept
    /// off the threads that serve requests.
    async fn study<T: Send + 'static>(
        &self,
        table: &Table,
        observed: &Observed,
        extent: Extent,
        options: &Options,
        work: impl FnOnce(&advisor::Table) -> T + Send + 'static,
    ) -> Result<T> {
        let turn = match extent {
            Extent::Large => Some(self.studying.clone().lock_owned().await),
            Extent::Nothing | Extent::Small | Extent::Medium => None,
        };
        let mut known = self.know(table, observed, extent).await?;
        known.suppose(options);
        if turn.is_none() {
            return Ok(work(&known));
        }
        let done = tokio::task::spawn_blocking(move || (work(&known), turn).0).await;
        Ok(done.unwrap_or_else(|cause| std::panic::resume_unwind(cause.into_panic())))
    }
}

/// Each row as an item with the fields of its JSON form.
fn items(rows: Vec<impl Serialize>) -> Vec<Item> {
    let item = |row| match value(serde_json::to_value(row).ok()?) {
        Value::M(item) => Some(item),
        _ => None,
    };
    rows.into_iter().filter_map(item).collect()
}

fn value(json: serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(truth) => Value::Bool(truth),
        Json::Number(number) => number.to_string().parse().map_or(Value::Null, Value::N),
        Json::String(text) => Value::S(text),
        Json::Array(list) => Value::L(list.into_iter().map(value).collect()),
        Json::Object(map) => {
            Value::M(map.into_iter().map(|(name, json)| (name, value(json))).collect())
        }
    }
}
