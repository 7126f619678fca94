//! Reading a table before it is changed: how large the job is, and whether any item forbids it.
//!
//! Two things forbid a new GSI. An attribute that we would keep may already have another use, which
//! we would overwrite. Values that the rule gives are no sign of that, since writers that have the
//! library set them before `apply` runs. And a GSI's key binds every item: if finished jobs have `dueAt = NULL`, a GSI
//! sorted on `dueAt` makes each write that finishes a job fail.

use std::time::Duration;

use sparsedb_lang::IndexDefinition;
use sparsedb_model::plain::plain_json;
use sparsedb_model::{Bill, Item, ItemRef, read_units, write_units};

use super::Rollout;
use super::size::{CountedBy, count_items};
use crate::Result;
use crate::audit::{Rule, diagnose, with_flags};
use crate::declared::Declared;
use crate::scan::ScanOptions;

/// A sample ends after this many seconds' worth of its pace, so that `plan` answers promptly.
const SAMPLE_SECONDS: f64 = 15.0;
/// How many drifting items are read again, and after how long, to tell drift from a keeper's lag.
const DRIFT_RECHECKED: usize = 25;
const KEEPER_LAG: Duration = Duration::from_secs(5);
/// While writers take up the library, the others leave its attributes on a few former members. If
/// most items outside the index have them, and more than this many, they have another use.
const FEW_LEFT_BEHIND: u64 = 10;
const OTHER_NAMES_OR_OVERWRITE: &str = "Give the index's parts names that no item has. Or, if only this index uses those attributes, \
     give --overwrite, which writes an undo file";

/// What the items that were read add up to.
#[derive(Default)]
pub(super) struct TableSurvey {
    pub items: u64,
    pub bytes: u64,
    /// Whether those are all of the table's.
    pub is_whole: bool,
    /// How many the table has.
    pub table_items: u64,
    pub counted_by: CountedBy,
    /// The items that a backfill would write to.
    pub touched: u64,
    /// The writes that would take the attributes of dropped indexes off items.
    pub stripped: u64,
    /// For both.
    pub bill: Bill,
    /// In the order of the rollout's indexes.
    pub indexes: Vec<IndexSurvey>,
    drifting_keys: Vec<Item>,
}

#[derive(Clone, Default)]
pub(super) struct IndexSurvey {
    pub members: u64,
    pub entry_bytes: u64,
    /// The members that have their attributes already.
    pub kept_members: u64,
    /// Summed over the members: the write units of `keep`'s update, which gives one its attributes.
    pub update_units: f64,
    /// The same for the write units of an entry.
    pub entry_units: f64,
    /// The same for the write units by which the attributes make an item larger.
    pub growth_units: f64,
    /// The same for the read units of a consistent GetItem.
    pub read_units: f64,
    /// The members that cannot be given their attributes, and why the first cannot.
    pub unfixable: (u64, String),
    /// The items outside the index that have its attributes, and the first of them.
    pub left_behind: (u64, String),
    objection: Option<String>,
}

impl TableSurvey {
    /// By how much the figures must be multiplied to stand for the whole table.
    pub fn scale(&self) -> f64 {
        (self.table_items as f64 / self.items.max(1) as f64).max(1.0)
    }

    /// About how large the whole table is.
    pub fn table_bytes(&self) -> f64 {
        self.bytes as f64 * self.scale()
    }
}

impl Rollout {
    /// Whether any item that was out of step still is, once a keeper has had time for it.
    pub(super) async fn drift_lasts(&self) -> Result<bool> {
        if !self.survey.drifting_keys.is_empty() && self.needs_keeper() {
            tokio::time::sleep(KEEPER_LAG).await;
        }
        for key in &self.survey.drifting_keys {
            if self.future.target.read(key).await?.is_some_and(|item| self.future.drifts(&item)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether there are items that could forbid the rollout and have not been read.
    pub(super) fn must_check_items(&self) -> bool {
        let has_risk = |index: &Declared| {
            index.is_kept() && !index.is_tagged || !self.newly_bound(index).is_empty()
        };
        !self.survey.is_whole && self.indexes.iter().any(has_risk)
    }

    /// The application's own attributes to which a new GSI gives a type for the first time.
    pub(super) fn newly_bound<'a>(&self, index: &'a Declared) -> Vec<&'a str> {
        if index.exists || !index.stored(&self.table).is_plain() {
            return Vec::new();
        }
        let is_bound = |name: &str| {
            let mut plain = self.table.indexes.iter().filter(|index| index.is_plain());
            self.table.key.has(name) || plain.any(|index| index.key.has(name))
        };
        let names = index.rule.key.attributes().map(|key| key.name.as_str());
        names.filter(|name| !index.rule.computed.contains_key(*name) && !is_bound(name)).collect()
    }

    /// Reads about `limit` items, or all, and adds what they forbid to the refusals.
    pub(super) async fn survey(&mut self, limit: Option<u64>) -> Result<()> {
        let target = &self.future.target;
        let rate = limit.and(target.reads.rate());
        let most_units = rate.map_or(f64::INFINITY, |rate| rate * SAMPLE_SECONDS);
        let whole = ScanOptions::whole(self.options.segments, target.reads.clone());
        let mut scan =
            target.endpoint.scan(&self.table, ScanOptions { consistent: false, ..whole });
        let indexes = vec![IndexSurvey::default(); self.indexes.len()];
        let mut survey = TableSurvey { indexes, is_whole: true, ..TableSurvey::default() };
        let checks: Vec<_> = self.indexes.iter().map(|index| self.item_check(index)).collect();
        let mut units = 0.0;
        while let Some(page) = scan.next().await? {
            let has_enough = limit.is_some_and(|limit| survey.items >= limit)
                || units >= most_units
                || survey.indexes.iter().any(|index| index.objection.is_some());
            if has_enough && !page.items.is_empty() {
                survey.is_whole = false;
                break;
            }
            units += page.read_units;
            for item in page.items {
                self.add_item(&mut survey, &checks, item.view());
            }
        }
        drop(scan);
        for (check, index) in checks.iter().zip(&survey.indexes) {
            let objection = index.objection.clone();
            self.refusals.extend(objection.or_else(|| check.objection_to_all(index, survey.items)));
        }
        (survey.table_items, survey.counted_by) = (survey.items, CountedBy::Scan);
        if !survey.is_whole {
            let most_items = self.options.sample.max(super::RolloutOptions::default().sample);
            let (items, counted_by) = count_items(target, most_items, most_units).await?;
            (survey.table_items, survey.counted_by) = (items.max(survey.items), counted_by);
        }
        self.survey = survey;
        Ok(())
    }

    fn item_check(&self, index: &Declared) -> ItemCheck {
        let binds = !self.newly_bound(index).is_empty();
        ItemCheck {
            rule: Rule::declared(index, &self.table),
            claims_attributes: index.is_kept() && !index.is_tagged && !self.options.overwrite,
            has_gsi: index.exists,
            binding: binds.then(|| index.stored(&self.table)),
        }
    }

    fn add_item(&self, survey: &mut TableSurvey, checks: &[ItemCheck], item: ItemRef<'_>) {
        let future = self.future.table();
        survey.items += 1;
        survey.bytes += item.size() as u64;
        let mut diagnosis = diagnose(&self.future.rules, &future.key, item);
        let repaired = diagnosis.repaired.view();
        if let Some(repair) = diagnosis.repair {
            survey.touched += 1;
            survey.bill.add(&future.bill(Some(item), repaired));
            if survey.drifting_keys.len() < DRIFT_RECHECKED {
                survey.drifting_keys.push(repair.key);
            }
        }
        for removal in &self.removals {
            if removal.attributes().iter().any(|name| item.get(name).is_some()) {
                survey.stripped += 1;
                survey.bill.add(&Bill::for_table(write_units(item.size())));
            }
        }
        for (check, index) in checks.iter().zip(&mut survey.indexes) {
            let rule = &check.rule;
            let entries = rule.wanted.stored_entries(&rule.table, item);
            if !entries.is_empty() {
                index.members += 1;
                index.entry_bytes += entries.iter().map(|entry| entry.size() as u64).sum::<u64>();
                let bare = repaired
                    .select(|name| !rule.flags().any(|(key, _)| key.name.as_bytes() == name));
                index.kept_members += u64::from(rule.has_a_flag(item));
                index.update_units += future.bill(Some(bare.view()), repaired).total();
                index.entry_units += entries.iter().map(|it| write_units(it.size())).sum::<f64>();
                index.growth_units +=
                    write_units(repaired.size()) - write_units(bare.view().size());
                index.read_units += read_units(repaired.size(), true);
            } else if rule.has_a_flag(item) {
                count(&mut index.left_behind, || with_flags(rule, item));
            }
            if let Some(cause) = diagnosis.unfixable.remove(rule.name()) {
                let key = rule.table.extract(item);
                count(&mut index.unfixable, || format!("{}: {cause}", plain_json(&key)));
            }
            if index.objection.is_none() {
                index.objection = check.objection(item, repaired);
            }
        }
    }
}

/// Counts one more item, and keeps a description of the first.
fn count((count, first): &mut (u64, String), describe: impl FnOnce() -> String) {
    *count += 1;
    if first.is_empty() {
        *first = describe();
    }
}

/// What each item must pass for one index.
struct ItemCheck {
    rule: Rule,
    /// Whether the index is about to make its named parts into attributes of its own.
    claims_attributes: bool,
    /// Whether a GSI has them as its key already.
    has_gsi: bool,
    /// The new GSI, if its key has attributes of the application's that no key had before.
    binding: Option<IndexDefinition>,
}

impl ItemCheck {
    fn another_use(&self, example: &str) -> String {
        format!(
            "a named part of {} is an attribute that already has another use, as in {example}. \
             {OTHER_NAMES_OR_OVERWRITE}",
            self.rule.name()
        )
    }

    /// With `'ORDER' AS type`, every order has the value that the rule gives, and the closed ones
    /// would lose it. No one item shows that.
    fn objection_to_all(&self, found: &IndexSurvey, items: u64) -> Option<String> {
        let (left_behind, example) = &found.left_behind;
        let is_usual = *left_behind > FEW_LEFT_BEHIND.max((items - found.members) / 2);
        (self.claims_attributes && !self.has_gsi && is_usual).then(|| self.another_use(example))
    }

    fn objection(&self, item: ItemRef<'_>, repaired: ItemRef<'_>) -> Option<String> {
        let Self { rule, .. } = self;
        if self.claims_attributes && self.has_gsi && rule.has_foreign_key(item) {
            return Some(format!(
                "{} seems to hold other kinds of item too, such as {}. {OTHER_NAMES_OR_OVERWRITE}",
                rule.name(),
                with_flags(rule, item)
            ));
        } else if self.claims_attributes && !self.has_gsi && rule.has_other_value(item) {
            return Some(self.another_use(&with_flags(rule, item)));
        }
        let fault = self.binding.as_ref()?.entries(&rule.table, repaired).err()?;
        Some(format!(
            "in the item {}, {fault}. A GSI's key binds the items outside it too, so with {} every \
             write of such a value would fail. Key the index on a copy that only members have: \
             `{2} AS a_new_name`",
            plain_json(&rule.table.extract(item)),
            rule.name(),
            fault.attribute(),
        ))
    }
}
