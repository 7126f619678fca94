//! A table as the advisor sees it: its definition, and a fair sample of its items.

use std::collections::HashSet;
use std::num::NonZeroU16;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use sparsedb_advisor::{self as advisor, Draw, Traffic};
use sparsedb_files::Folder;
use sparsedb_keep::RuleTag;
use sparsedb_lang::{StreamView, TableDefinition};
use sparsedb_model::{KeyAttribute, KeySchema, KeyType, StoredItem};
use tokio::time::Instant;

use crate::scan::ScanOptions;
use crate::{Endpoint, Result};

/// Where a sample ends if its size is not given: at this many items, or bytes, or seconds' worth
/// of its pace.
const USUAL_ITEMS: usize = 100_000;
const USUAL_BYTES: usize = 64 << 20;
const USUAL_SECONDS: f64 = 30.0;

const STALE_COUNT: &str = "The table's ItemCount is out of date, so its size and the saving may be \
    far above these figures. Raise --sample, or ask again in six hours.";

/// A table that has been sampled, and has no usage yet.
#[derive(Clone, Debug)]
pub struct Sample {
    /// Its definition, sizes and items.
    pub table: advisor::Table,
    /// What had to be guessed, each as a sentence or two.
    pub caveats: Vec<String>,
    /// Whether its key is a guess and its indexes unknown, as with Amazon's exports.
    pub lacks_definition: bool,
}

impl Sample {
    /// The same items of an export, as those of a table that is now known.
    pub fn defined_by(self, definition: TableDefinition) -> Self {
        let table = advisor::Table::sampled(definition, self.table.sample);
        Self { table, caveats: Vec::new(), lacks_definition: false }
    }
}

impl Endpoint {
    /// A table's keys and indexes, with the indexes' rules. `None` if there is no such table.
    pub async fn definition(&self, table: &str) -> Result<Option<TableDefinition>> {
        let Some(mut table) = self.find(table).await? else { return Ok(None) };
        self.add_filters(&mut table).await?;
        Ok(Some(table.definition))
    }

    /// Reads up to `limit` items. A scan goes in the order of a hash, so its start is as good as
    /// a random draw of partitions. It is one scan, since each segment of a parallel one would
    /// give only the start of some partition: its oldest items, as often as not.
    pub async fn sample(&self, table: &str, limit: Option<usize>) -> Result<Sample> {
        let mut described = self.describe(table).await?;
        self.add_filters(&mut described).await?;
        described.take_in_vector_indexes();
        let mut caveats = Vec::new();
        match self.tags_if_any(&described).await {
            Ok(tags) => described.definition.settings.tags = tags.unwrap_or_default(),
            Err(cause) => caveats.push(format!(
                "The table's tags, which say what `apply` made, cannot be read: {cause}"
            )),
        }
        let pace = self.read_pace(&described);
        let most_units = pace.rate().map_or(f64::INFINITY, |rate| rate * USUAL_SECONDS);
        let whole = ScanOptions::whole(NonZeroU16::MIN, pace);
        let mut scan = self.scan(&described, ScanOptions { consistent: false, ..whole });

        let (mut items, mut bytes, mut units) = (Vec::new(), 0, 0.0);
        let mut kept = limit.unwrap_or(USUAL_ITEMS);
        while let Some(page) = scan.next().await? {
            if limit.is_none() && (bytes >= USUAL_BYTES || units >= most_units) {
                kept = items.len();
            }
            for item in page.items {
                bytes += item.view().size();
                items.push(item);
            }
            units += page.read_units;
            if items.len() > kept {
                break;
            }
        }
        let is_stale = items.len() > kept && items.len() as u64 > described.item_count;
        caveats.extend(is_stale.then(|| STALE_COUNT.to_owned()));
        let table_items = described.item_count as f64;
        let sample = advisor::Sample::of_scan(&described.key, items, kept, table_items);
        Ok(Sample {
            table: advisor::Table::sampled(described.definition, sample),
            caveats,
            lacks_definition: false,
        })
    }

    /// Gives `traffic` the items before and after the writes of its time, if the table's stream has
    /// them. A stream can only be read from its start, so this gives up after a while.
    pub async fn sample_writes(
        &self,
        table: &TableDefinition,
        number: u64,
        traffic: &mut Traffic,
    ) -> Result<()> {
        let mut unseen = traffic.writes(number) as usize;
        if table.stream != Some(StreamView::NewAndOldImages) || unseen == 0 {
            return Ok(());
        }
        let kept: Vec<_> =
            RuleTag::all(&table.settings.tags).flat_map(|tag| tag.attributes).collect();
        let own = |item: &Option<StoredItem>| {
            Some(item.as_ref()?.view().select(|name| kept.iter().all(|it| it.as_bytes() != name)))
        };
        // A record's time is rounded down to a second, so those of the log's first second may be from
        // before it, such as the load of a test. The last of them make up the log's count.
        let (first, last) = traffic.times();
        let (times, mut doubtful) = (first / 1000 * 1000..=last, Vec::new());
        let mut add = |at, items: &[Option<StoredItem>; 2]| {
            let items = items.each_ref().map(|it| it.as_ref().map(StoredItem::view));
            traffic.add_streamed(number, at, items);
        };
        let deadline = Instant::now() + Duration::from_secs_f64(USUAL_SECONDS);
        let mut reader = self.read_stream(&table.name, None).await?;
        while Instant::now() < deadline {
            let round = reader.read().await?;
            for record in round.batches.iter().flat_map(|batch| &batch.records) {
                let at = record.written_at().and_then(|it| it.duration_since(UNIX_EPOCH).ok());
                let at = at.unwrap_or_default().as_millis() as u64;
                let images = [&record.dynamodb.old_image, &record.dynamodb.new_image];
                let items = images.map(|image| image.as_ref().map(StoredItem::new));
                // A write of `keep`'s is not the application's.
                if !times.contains(&at) || own(&items[0]) == own(&items[1]) {
                    continue;
                } else if at < first {
                    doubtful.push(items);
                } else {
                    add(at, &items);
                    unseen = unseen.saturating_sub(1);
                }
            }
            if round.caught_up || round.is_off {
                break;
            }
        }
        doubtful.iter().rev().take(unseen).for_each(|items| add(first, items));
        Ok(())
    }
}

/// Draws up to `limit` items evenly from an export folder. The same folder gives the same sample.
/// The table is called `name`, or else what the export calls it, which may be nothing. `None` if
/// the export has neither a definition nor items to guess a key from.
pub fn sample_export(
    folder: &Path,
    name: Option<&str>,
    limit: Option<usize>,
) -> Result<Option<Sample>> {
    let mut random = fastrand::Rng::with_seed(0);
    let folder = Folder::open(folder)?;
    let (mut items, mut total, mut bytes) = (Vec::new(), 0, 0);
    folder.each_item(|item| {
        total += 1;
        let has_room = match limit {
            Some(limit) => items.len() < limit,
            None => items.len() < USUAL_ITEMS && bytes < USUAL_BYTES,
        };
        if has_room {
            bytes += sparsedb_model::item_size(&item);
            items.push(StoredItem::new(&item));
        } else if let Some(drawn) = items.get_mut(random.usize(..total)) {
            *drawn = StoredItem::new(&item);
        }
    })?;

    let (mut caveats, lacks_definition) = (Vec::new(), folder.table.is_none());
    let mut definition = match folder.table {
        Some(table) => table,
        None => {
            let Some(key) = likely_key(&items) else { return Ok(None) };
            caveats.push(format!(
                "The export does not name the table's key, so it is taken to be {}, with no \
                 indexes. Add --aws or --endpoint-url to have the table described.",
                key.attributes().map(|key| &*key.name).collect::<Vec<_>>().join(" and ")
            ));
            TableDefinition::new("", key)
        }
    };
    if let Some(name) = name {
        name.clone_into(&mut definition.name);
    }
    let draw = if items.len() == total { Draw::Whole } else { Draw::Items };
    let sample = advisor::Sample::new(&definition.key, items, total as f64, draw);
    Ok(Some(Sample {
        table: advisor::Table::sampled(definition, sample),
        caveats,
        lacks_definition,
    }))
}

/// Among the attributes that every item has with one key type: `PK` and `SK` if they are there, or
/// else the one with the most values.
fn likely_key(items: &[StoredItem]) -> Option<KeySchema> {
    let candidate = |(name, first): (&[u8], sparsedb_model::ValueRef<'_>)| {
        let name = str::from_utf8(name).ok()?;
        let mut values = HashSet::new();
        for item in items {
            values.insert(item.view().get(name).filter(|it| it.kind() == first.kind())?.bytes());
        }
        Some((values.len(), KeyAttribute::new(name, KeyType::of(first.kind())?)))
    };
    let candidates: Vec<_> = items.first()?.view().iter().filter_map(candidate).collect();
    let named = |usual: &str| {
        let mut keys = candidates.iter().map(|(_, key)| key);
        keys.find(|key| key.name.eq_ignore_ascii_case(usual)).cloned()
    };
    if let Some(partition) = named("pk") {
        return Some(KeySchema { partition: vec![partition], sort: Vec::from_iter(named("sk")) });
    }
    let merit = |(values, key): &(usize, KeyAttribute)| (*values, key.key_type == KeyType::S);
    let (_, attribute) = candidates.into_iter().rev().max_by_key(merit)?;
    Some(KeySchema { partition: vec![attribute], sort: Vec::new() })
}
