//! A fair sample of a table's items, to price an index before it exists.

use std::num::NonZeroU16;
use std::path::Path;

use sparsedb_model::Item;

use crate::error::refuse;
use crate::records::{Folder, read_json};
use crate::{Endpoint, Result, ScanLimits};

/// Several places in the table, so that one large partition does not make the whole sample.
const SEGMENTS: NonZeroU16 = NonZeroU16::new(16).expect("not zero");

/// Some of a table's items.
#[derive(Debug, Default)]
pub struct Sample {
    /// The items drawn.
    pub items: Vec<Item>,
    /// How many items the table has.
    pub total_items: u64,
}

impl Endpoint {
    /// Reads up to `limit` items. A scan goes in the order of a hash, so its start is as good as
    /// a random draw of partitions.
    pub async fn sample(&self, table: &str, limit: usize) -> Result<Sample> {
        let described = self.describe(table).await?.item_count;
        let mut scan = self.scan(table, ScanLimits { segments: SEGMENTS, max_read_units: None });
        let mut items = Vec::new();
        while let Some(page) = scan.next().await? {
            items.extend(page.items);
            if items.len() > limit {
                let total_items = described.max(items.len() as u64);
                items.truncate(limit);
                return Ok(Sample { items, total_items });
            }
        }
        Ok(Sample { total_items: items.len() as u64, items })
    }
}

/// Draws up to `limit` items evenly from an export folder. The same folder gives the same sample.
pub fn sample_export(folder: &Path, limit: usize) -> Result<Sample> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut sample = Sample::default();
    for file in Folder::open(folder)?.files {
        read_json(&file, None, &mut |line, item| {
            let item = match item {
                Ok(item) => item,
                Err(cause) => refuse!("{}:{line}: {cause}", file.name),
            };
            sample.total_items += 1;
            if sample.items.len() < limit {
                sample.items.push(item);
            } else if let Some(drawn) =
                sample.items.get_mut(random.u64(..sample.total_items) as usize)
            {
                *drawn = item;
            }
            Ok(())
        })?;
    }
    Ok(sample)
}
