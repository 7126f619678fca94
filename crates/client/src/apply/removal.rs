//! `apply --drop`: removing an index, and the attributes that were kept for it.

use std::fmt;
use std::time::Duration;

use sparsedb_lang::{Condition, IndexDefinition, KeySource, Operand};
use sparsedb_model::{KeyAttribute, KeySchema, KeyType, Scope};

use super::{ApplyEvent, Rollout};
use crate::audit::{Audit, AuditReport, Fixing, KeptBy, PacedTable, Rule};
use crate::declared::{BackfillTag, FilledTag, Form, RuleTag, TAGS_STALE_FOR};
use crate::error::refuse;
use crate::keep::TAGS_TRUSTED_FOR;
use crate::scan::ScanOptions;
use crate::{Endpoint, Result, Table};

/// Time for a write that a keeper has just sent to arrive.
const WRITES_ARRIVE_WITHIN: Duration = Duration::from_secs(2);
/// How many items are read again, to see that they have not regained the attributes.
const ITEMS_RECHECKED: usize = 1000;

/// An index that is to go.
pub(super) struct Removal {
    pub index: String,
    /// The record of a plain index. A native one has none.
    tag: Option<RuleTag>,
}

impl fmt::Display for Removal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Drop the index {}", self.index)?;
        match self.attributes() {
            [] => Ok(()),
            names => {
                write!(out, ", and scan the table to remove {} from its items", names.join(" and "))
            }
        }
    }
}

impl Removal {
    /// `None` if the table has no such index, which is how a finished drop looks.
    pub fn find(table: &Table, index: &str, form: Form) -> Result<Option<Self>, String> {
        let tag = RuleTag::find(&table.settings.tags, index);
        match table.index(index) {
            None if tag.is_none() && !table.failed.contains_key(index) => return Ok(None),
            Some(local) if local.scope == Scope::Local => {
                return Err(format!("{index} is a local index, which lasts as long as its table"));
            }
            Some(gsi) if gsi.is_plain() && tag.is_none() && form == Form::Plain => {
                return Err(format!(
                    "{} has no tag that records a rule for {index}, so the index is not ours to \
                     drop. Whatever made it should delete it",
                    table.name
                ));
            }
            _ => {}
        }
        let others = table.indexes.iter().filter(|other| *other.name != *index);
        for name in tag.iter().flat_map(|tag| &tag.attributes) {
            if let Some(other) =
                others.clone().find(|other| other.attributes_read().contains(&**name))
            {
                return Err(format!("{name} is kept for {index}, but {} needs it too", other.name));
            } else if table.key.has(name) || table.ttl_attribute.as_ref() == Some(name) {
                return Err(format!(
                    "the tag of {index} names {name}, which the table itself needs"
                ));
            }
        }
        Ok(Some(Self { index: index.to_owned(), tag }))
    }

    pub fn attributes(&self) -> &[String] {
        self.tag.as_ref().map_or(&[], |tag| &tag.attributes)
    }

    /// The tag goes last, since it alone says which attributes are left to remove.
    pub async fn perform(
        &self,
        rollout: &Rollout,
        report: &mut AuditReport,
        tell: &dyn Fn(ApplyEvent),
    ) -> Result<()> {
        let (endpoint, table) = (rollout.endpoint(), &rollout.table);
        let Some(tag) = self.tag.clone().map(RuleTag::dropping) else {
            return endpoint.drop_with_rule(&table.name, &self.index).await;
        };
        endpoint.change_tags(table, vec![(tag.key(), tag.value())], Vec::new()).await?;
        // A keeper puts the attributes back until it sees the tag. It may be given the old tags for a
        // while after we were given the new, and then trusts those for a while more.
        let keepers_stopped =
            tokio::time::sleep(TAGS_STALE_FOR + TAGS_TRUSTED_FOR + WRITES_ARRIVE_WITHIN);
        endpoint.delete_gsi(&table.name, &self.index).await?;
        if !tag.attributes.is_empty() {
            if table.stream.is_some() {
                keepers_stopped.await;
            }
            self.strip_items(&tag, rollout, report, tell).await?;
        }
        let keys = vec![tag.key(), BackfillTag::key(&self.index), FilledTag::key(&self.index)];
        endpoint.change_tags(table, Vec::new(), keys).await
    }

    async fn strip_items(
        &self,
        tag: &RuleTag,
        rollout: &Rollout,
        report: &mut AuditReport,
        tell: &dyn Fn(ApplyEvent),
    ) -> Result<()> {
        let (endpoint, table, segments) =
            (rollout.endpoint(), &rollout.table, rollout.options.segments);
        let target = PacedTable::new(endpoint, endpoint.describe(&table.name).await?);
        let audit = Audit { target, rules: vec![nothing_belongs(tag, table)] };
        let (fixing, left) = (Fixing::new(None, None)?, report.remaining);
        let progress = |items| tell(ApplyEvent::Scanned(items, rollout.survey.table_items));
        audit.run(Some(&fixing), segments, report, progress).await?;
        if report.remaining > left {
            refuse!("some items still have the attributes of {}: run this again", self.index);
        }

        // The first items of a scan have had the longest to be written again.
        let mut scan =
            endpoint.scan(table, ScanOptions::whole(segments, audit.target.reads.clone()));
        let mut read = 0;
        while read < ITEMS_RECHECKED
            && let Some(page) = scan.next().await?
        {
            read += page.items.len();
            if page.items.iter().any(|item| audit.drifts(item)) {
                refuse!(
                    "something still writes {}. Take {} out of every writer's file of indexes, \
                     and run this again",
                    tag.attributes.join(" and "),
                    self.index
                );
            }
        }
        Ok(())
    }
}

/// A rule with these flags and no members, so that fixing its drift removes every flag.
fn nothing_belongs(tag: &RuleTag, table: &Table) -> Rule {
    let names = tag.attributes.iter();
    let partition = names.clone().map(|name| KeyAttribute::new(name, KeyType::S)).collect();
    let stored = IndexDefinition::global(&tag.index, KeySchema { partition, sort: Vec::new() });
    let wanted = IndexDefinition {
        computed: names
            .map(|name| (name.clone(), KeySource::Expression(Operand::value(""))))
            .collect(),
        filter: Some(Condition::Or(Vec::new())),
        ..stored.clone()
    };
    let (table, kept_by) = (table.key.clone(), KeptBy::Keeper);
    Rule { stored, wanted, table, kept_by, scope: None, is_tagged: true }
}

impl Endpoint {
    /// The tables that have an index of one of these names, or its tag.
    pub(super) async fn tables_with(&self, indexes: &[String]) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for name in self.table_names().await? {
            let (table, _) = self.inspect(&name).await?;
            let has =
                |index: &String| Removal::find(&table, index, Form::Native).map(|it| it.is_some());
            if indexes.iter().any(|index| has(index) != Ok(false)) {
                found.push(name);
            }
        }
        Ok(found)
    }
}
