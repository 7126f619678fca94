//! MongoDB's write statements, and the commands that carry many of them at once. The driver's own
//! methods would take a round trip for each.

use mongodb::bson::{RawArrayBuf, RawDocumentBuf, rawdoc};

use crate::layout::RECORDS;

/// A command is closed once it has this much: with one more value it still fits MongoDB's 16 MiB.
const COMMAND_BYTES: usize = 4 << 20;
/// So many statements run well within the time allowed to a command.
const COMMAND_STATEMENTS: usize = 1000;

#[derive(Clone, Copy)]
pub enum Verb {
    Insert,
    Update,
    Delete,
}

/// Updates one document. The hint spares the planner a trial of the shard key's index.
pub fn update(filter: RawDocumentBuf, change: RawDocumentBuf, upsert: bool) -> RawDocumentBuf {
    rawdoc! { "q": filter, "u": change, "upsert": upsert, "hint": "_id_" }
}

/// Deletes one document.
pub fn delete(filter: RawDocumentBuf) -> RawDocumentBuf {
    rawdoc! { "q": filter, "limit": 1, "hint": "_id_" }
}

/// Packs statements into as few commands as will hold them.
pub fn commands(verb: Verb, statements: Vec<RawDocumentBuf>) -> Vec<RawDocumentBuf> {
    let (name, list) = match verb {
        Verb::Insert => ("insert", "documents"),
        Verb::Update => ("update", "updates"),
        Verb::Delete => ("delete", "deletes"),
    };
    let mut statements = statements.into_iter().peekable();
    let mut commands = Vec::new();
    while statements.peek().is_some() {
        let mut batch = RawArrayBuf::new();
        for statement in statements.by_ref().take(COMMAND_STATEMENTS) {
            batch.push(statement);
            if batch.as_bytes().len() >= COMMAND_BYTES {
                break;
            }
        }
        // Unordered, a router sends each shard its statements at once.
        commands.push(rawdoc! { name: RECORDS, list: batch, "ordered": false });
    }
    commands
}
