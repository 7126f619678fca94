//! Reads an `--init` file: table definitions in JSON, and statements, in any order.

use anyhow::{Context, bail, ensure};
use serde_json::Value;
use sparsedb_lang::{Change, Edit, Statement, parse_statement, split_script};

use super::definition::Definition;

/// One thing that a file asks for, and the line that it begins on.
pub struct Step {
    pub line: usize,
    pub action: Action,
}

pub enum Action {
    Table(Definition),
    Statement(String, Box<Statement>),
}

/// Reads the whole file before anything is applied, so that a mistyped one changes nothing.
pub fn parse(file: &str) -> anyhow::Result<Vec<Step>> {
    let mut script = Script { rest: file, line: 1, steps: Vec::new() };
    while !script.rest.is_empty() {
        script.skip_to(script.rest.trim_start());
        let read = if begins_json(script.rest) { script.json() } else { script.statements() };
        read.with_context(|| format!("in what begins on line {}", script.line))?;
    }
    ensure!(!script.steps.is_empty(), "it holds no table and no statement");
    Ok(script.steps)
}

fn begins_json(text: &str) -> bool {
    text.starts_with(['{', '['])
}

struct Script<'a> {
    rest: &'a str,
    line: usize,
    steps: Vec<Step>,
}

impl Script<'_> {
    /// Moves on to where `part`, a slice of what is left, begins.
    fn skip_to(&mut self, part: &str) {
        let (skipped, rest) = self.rest.split_at(part.as_ptr().addr() - self.rest.as_ptr().addr());
        self.line += skipped.matches('\n').count();
        self.rest = rest;
    }

    /// Reads one JSON value.
    fn json(&mut self) -> anyhow::Result<()> {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter();
        if let Some(value) = values.next() {
            self.add_json(value.context("not valid JSON")?)?;
        }
        self.skip_to(&self.rest[values.byte_offset()..]);
        Ok(())
    }

    fn add_json(&mut self, value: Value) -> anyhow::Result<()> {
        match value {
            Value::Array(values) => values.into_iter().try_for_each(|value| self.add_json(value)),
            Value::String(text) => {
                split_script(&text).into_iter().try_for_each(|text| self.add_statement(text))
            }
            table => {
                let action = Action::Table(Definition::new(table)?);
                self.steps.push(Step { line: self.line, action });
                Ok(())
            }
        }
    }

    /// Reads statements until JSON begins again.
    fn statements(&mut self) -> anyhow::Result<()> {
        for text in split_script(self.rest) {
            self.skip_to(text);
            if begins_json(text) {
                return Ok(());
            }
            self.add_statement(text)?;
        }
        self.rest = "";
        Ok(())
    }

    fn add_statement(&mut self, text: &str) -> anyhow::Result<()> {
        ensure!(
            text.starts_with(char::is_alphabetic),
            "expected a table in JSON, a statement, or a comment that begins with --"
        );
        let statement = parse_statement(text, &[])?;
        let (Statement::CreateIndex(_)
        | Statement::DropIndex(_)
        | Statement::Change(Change { edit: Edit::Insert(_), .. })) = statement
        else {
            bail!(
                "the file is applied at every start, so its statements are CREATE INDEX, DROP \
                 INDEX and INSERT, which can be repeated; run any other with `sparsedb sql`"
            );
        };
        let action = Action::Statement(text.to_owned(), Box::new(statement));
        self.steps.push(Step { line: self.line, action });
        Ok(())
    }
}
