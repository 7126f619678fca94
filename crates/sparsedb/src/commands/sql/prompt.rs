//! The interactive prompt. An error is shown, and the session goes on.

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use sparsedb_lang::ends_statement;

use super::Session;
use crate::commands::terminal::printable;

const HISTORY_FILE: &str = ".sparsedb_history";

pub(super) async fn run(session: &Session) -> anyhow::Result<()> {
    let mut editor = DefaultEditor::new()?;
    // A home folder that cannot be read or written costs the history, and nothing else.
    let history = std::env::home_dir().unwrap_or_default().join(HISTORY_FILE);
    editor.load_history(&history).ok();
    eprintln!("End a statement with a semicolon. Ctrl-C cancels, and Ctrl-D leaves.");
    while let Some(text) = read(&mut editor)? {
        editor.add_history_entry(text.trim())?;
        editor.append_history(&history).ok();
        tokio::select! {
            outcome = session.script(&text) => if let Err(error) = outcome {
                eprintln!("error: {}", printable(&format!("{error:#}")));
            },
            _ = tokio::signal::ctrl_c() => eprintln!("Cancelled. A write may have been made."),
        }
    }
    Ok(())
}

/// Lines up to one that ends a statement, or `None` when the user leaves.
fn read(editor: &mut DefaultEditor) -> rustyline::Result<Option<String>> {
    let mut text = String::new();
    while !ends_statement(&text) {
        let first = text.trim().is_empty();
        match editor.readline(if first { "sparsedb> " } else { "      ... " }) {
            Ok(line) if first && matches!(line.trim_matches([' ', ';']), "exit" | "quit") => {
                return Ok(None);
            }
            Ok(line) => text = text + &line + "\n",
            Err(ReadlineError::Interrupted) => text.clear(),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => return Err(error),
        }
    }
    Ok(Some(text))
}
