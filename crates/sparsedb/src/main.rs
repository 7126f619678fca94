//! The `sparsedb` command: it parses the command line, runs one command and reports its error.

mod commands;
mod storage;

use std::cell::Cell;
use std::process::ExitCode;

use clap::Parser;

use crate::commands::{Cli, printable};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Any error exits with 2, as a usage error does. That leaves 1 for a command that ran and found
/// something wrong with the data.
#[tokio::main]
async fn main() -> ExitCode {
    hide_redb_panics();
    Cli::parse().command.run().await.unwrap_or_else(|error| {
        // A message may quote a file or a stored value.
        format!("error: {error:#}").lines().for_each(|line| eprintln!("{}", printable(line)));
        ExitCode::from(2)
    })
}

/// redb panics on some damaged pages. The store catches that and reports the damage itself,
/// unless redb panics again while it unwinds: nothing can catch that, so it ends here.
fn hide_redb_panics() {
    thread_local!(static LAST_WAS_REDB: Cell<bool> = const { Cell::new(false) });
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let is_redb = panic.location().is_some_and(|place| place.file().contains("redb-"));
        let aborts = panic.payload_as_str().is_some_and(|text| text.contains("in a destructor"));
        if LAST_WAS_REDB.replace(is_redb) && aborts {
            eprintln!("error: store.redb is damaged; restore the data folder from a copy");
            std::process::exit(2);
        }
        if !is_redb {
            report(panic);
        }
    }));
}
