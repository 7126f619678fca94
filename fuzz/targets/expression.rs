//! Any text is refused or parsed as each kind of expression, and what parses can be evaluated.

#![no_main]

use std::sync::LazyLock;

use sparsedb_lang::Placeholders;
use sparsedb_model::{Item, StoredItem};

static ITEM: LazyLock<Item> = LazyLock::new(sparsedb_fuzz::item);

/// `#name` stands for each of the item's attributes, and `:name` for its value.
fn placeholders() -> Placeholders {
    let names = ITEM.keys().map(|name| (format!("#{name}"), name.clone()));
    Placeholders::new(names, ITEM.iter().map(|(name, value)| (format!(":{name}"), value.clone())))
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (item, mut placeholders) = (StoredItem::new(&ITEM), placeholders());
    let mut errors = Vec::from_iter(placeholders.key_condition(text).err());
    match placeholders.condition(text) {
        Ok(condition) => drop(std::hint::black_box(condition.holds(item.view()))),
        Err(error) => errors.push(error),
    }
    match placeholders.projection(text) {
        Ok(projection) => {
            let projected = projection.project(item.view()).into_bytes();
            assert!(StoredItem::verified(&projected).is_some());
        }
        Err(error) => errors.push(error),
    }
    match placeholders.update(text).map(|update| update.apply(item.view())) {
        Ok(Ok(updated)) => sparsedb_fuzz::assert_survives_storage(&updated),
        Ok(Err(_)) => {}
        Err(error) => errors.push(error),
    }
    assert!(errors.iter().all(|error| !error.to_string().is_empty()));
});
