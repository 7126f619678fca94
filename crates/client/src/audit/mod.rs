//! Finding and repairing drift: the items on which a plain index and its rule disagree.
//!
//! A **flag** is a key attribute of the index that is written into each item that belongs there.
//! `rule` compares one item's flags with what they should be, `repair` turns the difference into one
//! guarded update, and `fix` sends it. `audit` does that for each item of a scan, `apply` fills a
//! new index the same way, and `keep` does it for each item that a stream says has changed.

mod fix;
mod flag;
mod key;
mod put;
mod reason;
mod repair;
mod report;
mod rule;
mod sharing;
mod undo;
mod update;

use std::num::NonZeroU16;

use futures_util::{StreamExt, TryStreamExt, stream};
use sparsedb_lang::Condition;
use sparsedb_model::StoredItem;
use sparsedb_model::plain::plain_json;

pub use self::fix::Fixing;
pub(crate) use self::fix::fix;
pub use self::flag::{Flag, FlagRule};
pub(crate) use self::put::UndoPut;
pub(crate) use self::repair::diagnose;
pub use self::report::{AuditReport, DriftCounts, DriftExample, Explanation, IndexDrift};
pub use self::rule::Drift;
pub(crate) use self::rule::{KeptBy, Rule};
pub(crate) use self::sharing::with_flags;
pub(crate) use self::undo::UndoFile;
pub use self::undo::{Undone, undo_file_name};
pub(crate) use self::update::{FIXES_IN_FLIGHT, PacedTable};
use crate::declared::{Declared, Form};
use crate::error::refuse;
use crate::scan::ScanOptions;
use crate::{Endpoint, Error, IndexFile, Result, Table};

/// Some indexes of one table, and the rules that they are meant to follow.
#[derive(Clone)]
pub struct Audit {
    pub(crate) target: PacedTable,
    pub(crate) rules: Vec<Rule>,
}

impl Rule {
    /// The rule of a file's index.
    pub fn declared(index: &Declared, table: &Table) -> Self {
        Self {
            stored: index.stored(table),
            wanted: index.rule.clone(),
            table: table.key.clone(),
            kept_by: KeptBy::Keeper,
            scope: None,
            is_tagged: index.is_tagged,
        }
    }
}

impl Endpoint {
    /// Prepares to compare a hand-kept index with its rule. With `exact`, sort keys are compared too.
    pub async fn audit(&self, rule: FlagRule, exact: bool) -> Result<Audit> {
        let mut table = self.describe(&rule.table).await?;
        self.add_filters(&mut table).await?;
        let (stored, wanted) = rule.definitions(&table)?;
        let (key, kept_by) = (table.key.clone(), KeptBy::Application { exact });
        let rule = Rule { stored, wanted, table: key, kept_by, scope: None, is_tagged: false };
        Ok(Audit { target: PacedTable::new(self, table), rules: vec![rule] })
    }

    /// Prepares to compare a file's indexes with their rules: one audit for each table. With `plain`,
    /// a native index is refused.
    pub async fn audit_file(&self, file: &IndexFile, plain: bool) -> Result<Vec<Audit>> {
        let mut audits = Vec::new();
        for name in file.tables() {
            audits.push(self.audit_table(file, name, plain).await?);
        }
        if audits.is_empty() {
            refuse!("the file has no CREATE INDEX statement");
        }
        Ok(audits)
    }

    /// The same for one table.
    pub(crate) async fn audit_table(
        &self,
        file: &IndexFile,
        name: &str,
        plain: bool,
    ) -> Result<Audit> {
        let (table, best) = self.inspect(name).await?;
        let form = if plain { Form::Plain } else { best };
        let mut rules = Vec::new();
        for written in file.indexes(name, &table.key) {
            let index = Declared::new(&written, &table, form).map_err(Error::Invalid)?;
            if !index.exists && !index.is_tagged {
                refuse!("{name} has no index {} yet: run `sparsedb apply`", index.name());
            }
            rules.push(Rule::declared(&index, &table));
        }
        Ok(Audit { target: PacedTable::new(self, table), rules })
    }
}

impl Audit {
    /// Judges and touches only the items for which `scope` holds.
    pub fn within(mut self, scope: Option<&Condition>) -> Self {
        self.rules.iter_mut().for_each(|rule| rule.scope = scope.cloned());
        self
    }

    /// The table, as it was described when the audit began.
    pub fn table(&self) -> &Table {
        &self.target.table
    }

    /// The names of its indexes.
    pub fn indexes(&self) -> Vec<&str> {
        self.rules.iter().map(Rule::name).collect()
    }

    /// Whether the server keeps all of its indexes itself, so that none can drift.
    pub fn is_native(&self) -> bool {
        self.rules
            .iter()
            .all(|rule| rule.kept_by == KeptBy::Keeper && rule.flags().next().is_none())
    }

    /// A sentence on each other index that a fix would change, since it has a flag as a key too.
    pub fn side_effects(&self) -> Vec<String> {
        let mut effects = Vec::new();
        for rule in &self.rules {
            for other in self.table().indexes.iter().filter(|other| *other.name != *rule.name()) {
                let shared = rule.flags().filter(|(flag, _)| other.key.has(&flag.name));
                effects.extend(shared.map(|(flag, _)| {
                    format!("{} is a key of {} too, so a fix changes that.", flag.name, other.name)
                }));
            }
        }
        effects
    }

    /// Refuses a table that is not safe to write to.
    pub fn check_writable(&self) -> Result<()> {
        self.target.endpoint.check_writable(self.table())
    }

    /// Scans the table once and adds to `report`, repairing what drifts if `fixing` is given.
    /// `progress` hears how many items have been read.
    pub async fn run(
        &self,
        fixing: Option<&Fixing>,
        segments: NonZeroU16,
        report: &mut AuditReport,
        progress: impl Fn(u64),
    ) -> Result<()> {
        for rule in &self.rules {
            // An index with no drift has a line too.
            report.line(&self.table().name, rule.name());
        }
        let options = ScanOptions::whole(segments, self.target.reads.clone());
        let mut scan = self.target.endpoint.scan(self.table(), options);
        while let Some(page) = scan.next().await? {
            report.scanned += page.items.len() as u64;
            report.read_units += page.read_units;
            if !report.judged_any {
                report.judged_any = self.judges_any(&page.items)?;
            }
            self.settle(&page.items, fixing, report).await?;
            progress(report.scanned);
        }
        Ok(())
    }

    /// Whether any item is in scope. A scope that a shell has spoilt would pass every table.
    fn judges_any(&self, items: &[StoredItem]) -> Result<bool> {
        for item in items {
            for rule in &self.rules {
                if let Some(word) = rule.unquoted_in_scope(item.view()) {
                    refuse!("--scope reads {word} as an attribute (text needs quotes: '{word}')");
                } else if rule.is_in_scope(item.view()) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub(crate) fn drifts(&self, item: &StoredItem) -> bool {
        self.rules.iter().any(|rule| rule.drift(item.view()).is_some())
    }

    /// Counts those of the items that drift into `report`, after fixing them if `fixing` is given.
    pub(crate) async fn settle(
        &self,
        items: &[StoredItem],
        fixing: Option<&Fixing>,
        report: &mut AuditReport,
    ) -> Result<()> {
        let items = Vec::from_iter(items.iter().filter(|item| self.drifts(item)).cloned());
        let handle = async |item: StoredItem| {
            let outcome = match fixing {
                Some(fixing) => Some(fix(&self.target, &self.rules, fixing, item.clone()).await?),
                None => None,
            };
            Ok::<_, Error>((item, outcome))
        };
        let mut handled = stream::iter(items).map(handle).buffer_unordered(FIXES_IN_FLIGHT);
        while let Some((item, outcome)) = handled.try_next().await? {
            report.items_changed += u64::from(outcome.as_ref().is_some_and(|it| it.is_fixed));
            for rule in &self.rules {
                report.add(&self.table().name, rule, item.view(), outcome.as_ref())?;
            }
        }
        Ok(())
    }

    /// Says, for each index, why the item with this key is in it or out of it.
    pub async fn explain(&self, key: &str) -> Result<Vec<Explanation>> {
        let table = self.table();
        let key = match key::parse_key(key, &table.key) {
            Ok(key) => key,
            Err(cause) => refuse!("{key} is not a key of {}: {cause}", table.name),
        };
        let Some(item) = self.target.read(&key).await? else {
            refuse!("{} has no item {}", table.name, plain_json(&key));
        };
        let explain = |rule: &Rule| {
            let finding = DriftExample::new(rule, item.view())?;
            Ok(Explanation { in_index: rule.is_in_index(item.view()), finding })
        };
        self.rules.iter().map(explain).collect()
    }
}
