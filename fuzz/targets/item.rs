//! Any bytes, as a damaged file could hold them, are refused or are exactly one item's encoding.
//! Any item, given as JSON, comes back from its encoding the same.

#![no_main]

use std::sync::LazyLock;

use sparsedb_fuzz::assert_survives_storage;
use sparsedb_model::{Item, StoredItem};

static SOUND: LazyLock<Vec<u8>> =
    LazyLock::new(|| StoredItem::new(&sparsedb_fuzz::item()).into_bytes());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut damaged = SOUND.clone();
    damaged.iter_mut().zip(bytes).for_each(|(byte, damage)| *byte ^= damage);
    for stored in [bytes, &damaged].into_iter().filter_map(StoredItem::verified) {
        assert_survives_storage(&stored.view().to_item());
    }
    if let Ok(item) = serde_json::from_slice::<Item>(bytes) {
        assert_survives_storage(&item);
    }
});
