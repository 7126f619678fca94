//! Reads of the store that draw on the request's [memory].
//!
//! A row's size is known only once it is read. So a read draws as it goes, and if there is no room
//! it lets go of the row, waits, and reads it again.

use std::ops::ControlFlow;

use sparsedb_model::{ItemRef, Kind, ValueRef};
use sparsedb_store::{Range, Record, Space, Visitor};

use crate::memory::{self, LARGE_DRAW, LARGE_ITEM};
use crate::{Engine, Result};

/// What a caller may keep for a row, beside its bytes.
const ROW_BYTES: usize = 64;
/// A scan draws this much at first, and then as much again as it has.
const FIRST_DRAW: usize = 4 << 10;
const LARGEST_DRAW: usize = 256 << 10;

impl Engine {
    /// Like the store's `scan`. It may read at more than one instant.
    pub(crate) async fn scan(
        &self,
        range: &Range,
        mut limit: usize,
        visit: &mut Visitor<'_>,
    ) -> Result<()> {
        // The catalog is also read after a change has been made, when it is too late to refuse.
        if range.space == Space::CATALOG || !memory::is_counted() {
            return Ok(self.store.scan(range, limit, visit).await?);
        }
        let (mut used, mut drawn, mut rest) = (0, 0, None::<Range>);
        loop {
            let (mut stopped_at, most) = (None, limit);
            let mut count = |key: &[u8], version, value: &[u8]| {
                let bytes = ROW_BYTES + key.len() + value.len();
                let is_large = value.len() > LARGE_ITEM && !memory::is_taking_turns();
                if used + bytes > drawn || is_large {
                    let more = bytes.max(drawn.clamp(FIRST_DRAW, LARGEST_DRAW));
                    if is_large || !memory::try_draw_for_page(more) {
                        stopped_at = Some((key.to_vec(), more, is_large));
                        return ControlFlow::Break(());
                    }
                    drawn += more;
                }
                (used, limit) = (used + bytes, limit - 1);
                visit(key, version, value)
            };
            let range = rest.as_ref().unwrap_or(range);
            self.store.scan(range, most, &mut count).await?;
            let Some((key, more, is_large)) = stopped_at else { return Ok(()) };
            rest = Some(starting_at(range, key));
            // Were it to wait for just one row more, it would soon be in line again.
            let more = if is_large { more } else { more.max(drawn) };
            Box::pin(memory::draw_for_page(more)).await?;
            drawn += more;
            if is_large {
                memory::take_turns().await;
            }
        }
    }

    /// Like the store's `get`, for items that the request keeps until its reply is built.
    pub(super) async fn get_counted(&self, keys: &[(Space, &[u8])]) -> Result<Vec<Option<Record>>> {
        let mut drawn = 0;
        loop {
            let found = memory::read_keys(keys.len(), self.store.get(keys)).await?;
            let lacking =
                (memory::item_weight() * sizes(&found).sum::<usize>()).saturating_sub(drawn);
            if memory::try_draw(lacking) {
                if lacking >= LARGE_DRAW || found.iter().flatten().any(has_many_values) {
                    memory::take_turns().await;
                }
                return Ok(found);
            }
            drop(found);
            memory::draw(lacking).await?;
            drawn += lacking;
        }
    }

    /// Like the store's `get`, for items of which the request keeps a page at most.
    pub(super) async fn get_for_page(
        &self,
        keys: &[(Space, &[u8])],
    ) -> Result<Vec<Option<Record>>> {
        let found = memory::read_keys(keys.len(), self.store.get(keys)).await?;
        let bytes = sizes(&found).sum();
        let is_large = sizes(&found).any(|size| size > LARGE_ITEM) && !memory::is_taking_turns();
        if !is_large && memory::try_draw_for_page(bytes) {
            return Ok(found);
        }
        drop(found);
        memory::draw_for_page(bytes).await?;
        if is_large {
            memory::take_turns().await;
        }
        Ok(self.store.get(keys).await?)
    }
}

/// Whether an item may take long to write out or to make a tree of. Long text does not.
fn has_many_values(Record { value, .. }: &Record) -> bool {
    let weight = |(_, value): (_, ValueRef<'_>)| match value.kind() {
        Kind::S | Kind::B => ROW_BYTES,
        _ => ROW_BYTES + value.bytes().len(),
    };
    value.len() > LARGE_ITEM
        && ItemRef::from_bytes(value).iter().map(weight).sum::<usize>() > LARGE_ITEM
}

fn sizes(found: &[Option<Record>]) -> impl Iterator<Item = usize> {
    found.iter().flatten().map(|record| record.value.len())
}

/// What is left of a range from this key on, in its direction.
fn starting_at(range: &Range, key: Vec<u8>) -> Range {
    match range.backwards {
        true => Range { end: Some([&key[..], &[0]].concat()), ..range.clone() },
        false => Range { start: key, ..range.clone() },
    }
}
