//! Repairing one item while the application goes on writing.
//!
//! The update carries a guard that fails if the item has changed in any way that matters. The item
//! is then read and judged afresh, so the other writer always wins.

use sparsedb_lang::{ExpressionWriter, Path};
use sparsedb_model::{Item, StoredItem};

use super::Audit;
use super::rule::Repair;
use crate::Result;
use crate::wire::{from_wire, to_wire};

/// How often an item that keeps changing is tried.
const ATTEMPTS: usize = 8;

pub(super) enum Outcome {
    Fixed,
    /// Another writer ended the drift, or deleted the item.
    Overtaken,
    Unfixable(String),
}

impl Audit {
    pub(super) async fn fix(&self, mut item: StoredItem) -> Result<Outcome> {
        let key = self.table.key.extract(item.view());
        for _ in 0..ATTEMPTS {
            let Some(drift) = self.rule.drift(item.view()) else { return Ok(Outcome::Overtaken) };
            let repair = match self.rule.repair(item.view(), drift, &self.table.key) {
                Ok(repair) => repair,
                Err(cause) => return Ok(Outcome::Unfixable(cause)),
            };
            match self.update(&key, repair).await {
                Ok(()) => return Ok(Outcome::Fixed),
                Err(error) if error.is("ConditionalCheckFailedException") => {}
                Err(error) if error.is("ValidationException") => {
                    return Ok(Outcome::Unfixable(error.to_string()));
                }
                Err(error) => return Err(error),
            }
            let Some(current) = self.read(&key).await? else { return Ok(Outcome::Overtaken) };
            item = current;
        }
        Ok(Outcome::Unfixable("the item keeps changing: run the audit again".to_owned()))
    }

    /// Safe to repeat: once the update is applied, its guard no longer holds.
    async fn update(&self, key: &Item, Repair { set, remove, guard }: Repair) -> Result<()> {
        let mut writer = ExpressionWriter::default();
        let update = if set.is_empty() {
            let names = remove.into_iter().map(|name| writer.path(&Path::new(name)));
            format!("REMOVE {}", names.collect::<Vec<_>>().join(", "))
        } else {
            let assign = |(name, value)| {
                format!("{} = {}", writer.path(&Path::new(name)), writer.value(value))
            };
            format!("SET {}", set.into_iter().map(assign).collect::<Vec<_>>().join(", "))
        };
        let request = self.endpoint.client.update_item().table_name(&self.table.name);
        let request = request
            .set_key(Some(to_wire(key)))
            .update_expression(update)
            .condition_expression(writer.condition(&guard))
            .set_expression_attribute_values(
                (!writer.values.is_empty()).then(|| to_wire(&writer.values)),
            )
            .set_expression_attribute_names(Some(writer.names.into_iter().collect()));
        self.endpoint.send(|| request.clone().send()).await.map(drop)
    }

    pub(super) async fn read(&self, key: &Item) -> Result<Option<StoredItem>> {
        let request = self.endpoint.client.get_item().table_name(&self.table.name);
        let request = request.set_key(Some(to_wire(key))).consistent_read(true);
        let item = self.endpoint.send(|| request.clone().send()).await?.item;
        item.map(|item| Ok(StoredItem::new(&from_wire(item)?))).transpose()
    }
}
