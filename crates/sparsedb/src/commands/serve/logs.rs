//! Structured logs, on standard error.

use std::io::{IsTerminal, stderr};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Logs")]
pub struct Flags {
    /// off, error, warn, info, or debug, which logs every request
    #[arg(long, env = "SPARSEDB_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,

    /// How each line is written
    #[arg(long, env = "SPARSEDB_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Flags {
    pub fn start(self) {
        // Only our own events pass: a library's could quote a request or a stored value.
        let ours = Targets::new().with_target("sparsedb", self.log_level);
        let lines = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false);
        let lines = lines.log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text => lines.with_ansi(stderr().is_terminal()).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(ours).init();
    }
}
