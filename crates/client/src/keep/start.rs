//! What is checked before a keeper writes anything.

use std::num::NonZeroU16;
use std::time::Duration;

use sparsedb_lang::Condition;

use super::Keeper;
use crate::audit::{Audit, Drift, KeptBy, Rule, with_flags};
use crate::declared::RuleTag;
use crate::error::refuse;
use crate::scan::ScanOptions;
use crate::{Endpoint, Error, FlagRule, IndexFile, Result};

/// How much is read to see whether flags from the command line suit their index: this many items,
/// or this many seconds' worth of the pace.
const SAMPLE_ITEMS: usize = 2000;
const SAMPLE_SECONDS: f64 = 2.0;
/// How long Amazon may go on listing a table's old tags, as just after a deployment.
const TAGS_STALE_FOR: Duration = Duration::from_secs(3);

impl Endpoint {
    /// A keeper for each table that has plain indexes of this file. Native ones need none, and with
    /// `plain` are refused.
    pub async fn keepers(&self, file: &IndexFile, plain: bool) -> Result<Vec<Keeper>> {
        let mut keepers = Vec::new();
        let mut audits = self.audit_file(file, plain).await?;
        let lacks_tag = |rule: &Rule| rule.flags().next().is_some() && !rule.is_tagged;
        if audits.iter().flat_map(|audit| &audit.rules).any(lacks_tag) {
            tokio::time::sleep(TAGS_STALE_FOR).await;
            audits = self.audit_file(file, plain).await?;
        }
        for mut audit in audits {
            audit.rules.retain(|rule| rule.flags().next().is_some());
            if let Some(rule) = audit.rules.iter().find(|rule| !rule.is_tagged) {
                refuse!(
                    "{} has no tag with the digest of the rule of {}, so this may not be the rule \
                     that the index was filled by: run `sparsedb apply`",
                    audit.table().name,
                    rule.name()
                );
            }
            if !audit.rules.is_empty() {
                audit.check_writable()?;
                keepers.push(Keeper::new(audit));
            }
        }
        Ok(keepers)
    }

    /// A keeper for a hand-made index, which judges and touches only the items within `scope`.
    pub async fn keeper(&self, rule: FlagRule, scope: Option<&Condition>) -> Result<Keeper> {
        let mut audit = self.audit(rule, true).await?.within(scope);
        audit.check_writable()?;
        let tags = self.tags_if_any(audit.table()).await?.unwrap_or_default();
        for rule in &mut audit.rules {
            rule.kept_by = KeptBy::Keeper;
            if let Some(tag) = RuleTag::find(&tags, rule.name()) {
                tag.check(&rule.wanted, &audit.target.table.name).map_err(Error::Invalid)?;
                rule.is_tagged = true;
            }
            let read = rule.wanted.attributes_read();
            let scoped = scope.iter().flat_map(|scope| scope.paths());
            let is_read =
                |name: &str| read.contains(name) || scoped.clone().any(|it| it.attribute == name);
            if let Some((flag, _)) = rule.flags().find(|(flag, _)| is_read(&flag.name)) {
                refuse!(
                    "--flag {}: the rule reads it too, so keeping it would change the rule's answer",
                    flag.name
                );
            }
        }
        for rule in audit.rules.iter().filter(|rule| !rule.is_tagged) {
            check_against_sample(&audit, rule).await?;
        }
        Ok(Keeper::new(audit))
    }
}

/// With a misspelt attribute in a flag, a keeper would take every member out.
async fn check_against_sample(audit: &Audit, rule: &Rule) -> Result<()> {
    let target = &audit.target;
    let most_units = target.reads.rate().map_or(f64::INFINITY, |rate| rate * SAMPLE_SECONDS);
    let workers = NonZeroU16::MIN.saturating_add(3);
    let options =
        ScanOptions { consistent: false, ..ScanOptions::whole(workers, target.reads.clone()) };
    let mut scan = target.endpoint.scan(&target.table, options);
    let (mut items, mut units, mut members, mut keyless) = (0, 0.0, 0, None);
    while items < SAMPLE_ITEMS
        && units < most_units
        && let Some(page) = scan.next().await?
    {
        (items, units) = (items + page.items.len(), units + page.read_units);
        for item in page.items {
            let item = item.view();
            match rule.drift(item) {
                Some(Drift::Stale) if rule.condition_holds(item) => {
                    keyless = Some(with_flags(rule, item))
                }
                _ => members += u64::from(rule.is_in_scope(item) && rule.belongs(item)),
            }
        }
    }
    match keyless {
        Some(example) if members == 0 => refuse!(
            "the flags give no key to any item for which the rule holds, such as {example}, so \
             `keep` would empty {}. Check the attributes' names (text needs quotes)",
            rule.name()
        ),
        _ => Ok(()),
    }
}
