//! `sparsedb completions`: a shell's completion script, made from the command line's definition.

use std::io::Write;
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;

/// Print a script that completes commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(sparsedb completions bash)")]
pub struct Args {
    /// The shell to write for
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The generator panics when a write fails, as it does on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "sparsedb", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
