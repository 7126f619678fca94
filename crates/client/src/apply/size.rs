//! How many items a table has, when only a sample of it is read.
//!
//! Amazon's `ItemCount` is up to six hours old, so after a load it can be a small part of the truth.
//! A parallel scan divides a table evenly by the hash of its partition key. So one segment out of
//! 512, read to its end, holds about a 512th of the items.

use std::collections::HashSet;
use std::num::NonZeroU16;

use serde::Serialize;

use crate::Result;
use crate::audit::PacedTable;
use crate::scan::ScanOptions;

/// Into how many segments the table is divided. Each try reads eight times as much as the last.
const DIVISIONS: [u32; 6] = [1 << 18, 1 << 15, 1 << 12, 1 << 9, 1 << 6, 1 << 3];
/// Partition keys fall in a segment by chance. This many give a count within about 7%.
const ENOUGH_KEYS: usize = 200;
/// Fewer than this say nothing.
const FEWEST_KEYS: usize = 25;

/// Where a number of items comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CountedBy {
    /// Every item was read.
    Scan,
    /// One segment was read, and any count of the endpoint's that is used agrees with it.
    Segment,
    /// Only the endpoint's own count is known.
    #[default]
    Endpoint,
}

/// Counts a table's items by reading no more than `most_items` of them, for `most_units`.
pub(super) async fn count_items(
    target: &PacedTable,
    most_items: u64,
    most_units: f64,
) -> Result<(u64, CountedBy)> {
    let described = target.table.item_count;
    let (mut best, mut units) = ((described, CountedBy::Endpoint), 0.0);
    for total_segments in DIVISIONS {
        let options = ScanOptions::whole(NonZeroU16::MIN, target.reads.clone());
        let options = ScanOptions { total_segments, consistent: false, ..options };
        let mut scan = target.endpoint.scan(&target.table, options);
        let (mut items, mut keys) = (0, HashSet::new());
        while let Some(page) = scan.next().await? {
            (items, units) = (items + page.items.len() as u64, units + page.read_units);
            if items > most_items || units > most_units {
                return Ok(best);
            }
            let name = &target.table.key.partition[0].name;
            keys.extend(
                page.items.iter().filter_map(|item| Some(item.view().get(name)?.to_value())),
            );
        }
        if keys.len() >= FEWEST_KEYS {
            let counted = items * u64::from(total_segments);
            // The endpoint's count is exact if it is fresh, so it stands if chance explains the gap.
            let chance = 3.0 * counted as f64 / (keys.len() as f64).sqrt();
            let agrees = counted.abs_diff(described) as f64 <= chance;
            best = (if agrees { described } else { counted }, CountedBy::Segment);
        }
        if keys.len() >= ENOUGH_KEYS {
            break;
        }
    }
    Ok(best)
}
