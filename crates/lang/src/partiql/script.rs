//! Several statements in one text. A semicolon ends each, except inside a quotation or comment.

use super::lexer::lexemes;

/// The statements of a script, without their semicolons or the comments around them.
pub fn split_script(script: &str) -> Vec<&str> {
    let script = script.trim_start_matches('\u{feff}');
    let tokens: Vec<_> = lexemes(script).collect();
    let statements = tokens.split(|lexeme| lexeme.is(";"));
    statements
        .filter_map(|tokens| Some(&script[tokens.first()?.start..tokens.last()?.end()]))
        .collect()
}

/// Whether the last thing in a text is the semicolon that ends a statement.
pub fn ends_statement(text: &str) -> bool {
    lexemes(text).last().is_some_and(|last| last.is(";"))
}
