//! TTL: deleting the items at the head of each table's index of expiry times.

use std::ops::Bound;
use std::sync::Arc;

use sparsedb_lang::{Condition, Operand, Path};
use sparsedb_model::{KeyCondition, SortRange, StoredValue, Value};

use super::{Lease, Pass};
use crate::rows::forwards;
use crate::write::Mode;
use crate::{Action, Engine, Error, Index, Result, Table, Write};

/// DynamoDB takes a time further back than this for a mistake, and keeps the item.
const OLDEST_SECONDS: i64 = 5 * 365 * 24 * 60 * 60;
/// The most items deleted in one commit. Each is read whole.
const BATCH: usize = 100;
/// How many batches one table gets before the others have a turn.
const TURN: usize = 20;

impl Engine {
    /// Deletes some of each table's due items, and returns whether there were any.
    pub(super) async fn expire(&self, lease: &mut Lease) -> Result<bool> {
        let mut tables = self.all_tables().await?;
        tables.retain(|table| !table.is_restoring());
        let mut pass = Pass::default();
        for table in &tables {
            pass.add(self.expiry_turn(table, lease).await);
        }
        pass.finish()
    }

    async fn expiry_turn(&self, table: &Arc<Table>, lease: &mut Lease) -> Result<bool> {
        let Some(index) = &table.expiry else { return Ok(false) };
        let (mut any, mut batch) = (false, BATCH);
        for _ in 0..TURN {
            let deletes = self.due(table, index, batch).await?;
            if deletes.is_empty() || !lease.hold(self).await? {
                break;
            }
            match self.run(deletes, Mode::Expiry, None).await {
                Ok(results) => any |= results.iter().flatten().any(Result::is_ok),
                Err(Error::TableNotFound(_)) => break,
                // Streams and backups copy each item, so large ones can overfill a commit.
                Err(Error::CommitTooLarge) if batch > 1 => batch /= 2,
                Err(cause) => return Err(cause),
            }
        }
        Ok(any)
    }

    /// Deletes for the first due items. Their condition spares one that is refreshed meanwhile.
    async fn due(&self, table: &Arc<Table>, index: &Index, limit: usize) -> Result<Vec<Write>> {
        let now = (self.clock.now().0 / 1000) as i64;
        let [oldest, now] =
            [now - OLDEST_SECONDS, now].map(|at| StoredValue::from(Value::from(at)));
        let due = SortRange::Within(Bound::Included(oldest.clone()), Bound::Included(now.clone()));
        let keys = KeyCondition { range: Some(due), ..KeyCondition::partition(Vec::new()) };
        let rows = self.next_rows(&mut forwards(index.space(), keys.key_range()), limit).await?;

        let expiry = Operand::Path(Path::new(&index.key().sort[0].name));
        let still_due = Condition::Between(expiry, Operand::Value(oldest), Operand::Value(now));
        let delete = |row: &crate::rows::Row| Write {
            table: table.clone(),
            action: Action::Delete(table.key().extract(row.item())),
            condition: Some(still_due.clone()),
        };
        Ok(rows.iter().map(delete).collect())
    }
}
