//! Keeping the allocator from adding to what a crowd of large requests takes.
//!
//! mimalloc gives freed memory back only once in many thousands of allocations, and only in whole huge
//! pages. That suits small requests. But a few hundred large allocations can leave half a gigabyte free
//! and still resident.

use std::time::Duration;
use std::{io, thread};

use mimalloc::sys::mi_option_arena_purge_min_size;
use sparsedb_engine::memory::Budget;

const PATROL: Duration = Duration::from_millis(50);
/// One large write frees a hundred megabytes in some tens of milliseconds.
const CROWDED_PATROL: Duration = Duration::from_millis(5);
const SMALLEST_KIB: std::ffi::c_long = 64;
/// While requests hold less than this, reusing freed memory is worth more than giving it back.
const CROWDED_BYTES: usize = 48 << 20;

/// From now on, gives freed memory back at once whenever the budget is in heavy use.
pub fn return_freed_memory(budget: Budget) -> io::Result<()> {
    mimalloc::option_set(mi_option_arena_purge_min_size, SMALLEST_KIB);
    let patrol = move || {
        let mut was_crowded = false;
        loop {
            thread::sleep(if was_crowded { CROWDED_PATROL } else { PATROL });
            let is_crowded = budget.used() > CROWDED_BYTES;
            if std::mem::replace(&mut was_crowded, is_crowded) || is_crowded {
                mimalloc::collect(true);
            }
        }
    };
    thread::Builder::new().name("memory".into()).spawn(patrol).map(drop)
}
