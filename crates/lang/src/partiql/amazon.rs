//! DynamoDB's statements: `SELECT`, `INSERT`, `UPDATE`, `DELETE` and `EXISTS`.

use std::collections::BTreeSet;

use super::lexer::Token;
use super::parser::Parser;
use super::syntax::{Expr, Node};
use super::{Change, Columns, Edit, Order, Result, Returning, Select, Statement};
use crate::{Condition, Malformed, Path, StatementError, Step};

const TABLE: &str = "a table's name";

impl<'a> Parser<'a> {
    pub(super) fn amazon_statement(&mut self) -> Result<Statement> {
        if self.eat("SELECT") {
            self.select().map(Statement::Select)
        } else if self.eat("EXISTS") {
            self.expect("( SELECT")?;
            let select = self.select()?;
            self.expect(")").map(|()| Statement::Exists(select))
        } else {
            self.change().map(Statement::Change)
        }
    }

    fn select(&mut self) -> Result<Select> {
        let columns = match self.eat("*") {
            true => Ok(Columns::All),
            false => self.list(Self::column).map(|listed| self.columns(listed))?,
        };
        self.expect("FROM")?;
        let (table, index) = self.table_or_index(self.misplaced())?;
        self.refuse_alias()?;
        let condition = self.where_clause()?;
        let order = self.clause("ORDER", |parser| {
            parser.expect("BY")?;
            parser.list(Self::order)
        })?;
        if self.peek().is("LIMIT") {
            return Err(StatementError::Unsupported("LIMIT; use the request's Limit"));
        }
        Ok(Select { columns, table, index, condition, order: order.unwrap_or_default() })
    }

    fn column(&mut self) -> Result<Expr<'a>> {
        let column = self.expression()?;
        self.refuse_alias().map(|()| column)
    }

    fn columns(&self, listed: Vec<Expr<'a>>) -> Result<Columns> {
        let mut names = BTreeSet::new();
        let column = |Expr { node, at }| {
            let Node::Path(path) = node else {
                return Err(StatementError::NotAPath(self.position(at)));
            };
            let name = column_name(&path);
            match names.insert(name.clone()) {
                true => Ok((name, path)),
                false => Err(StatementError::RepeatedColumn(name)),
            }
        };
        listed.into_iter().map(column).collect::<Result<_>>().map(Columns::Named)
    }

    fn order(&mut self) -> Result<Order> {
        Ok(Order { path: self.path()?, descending: !self.eat("ASC") && self.eat("DESC") })
    }

    fn change(&mut self) -> Result<Change> {
        let (table, edit, condition) = if self.eat("INSERT") {
            return self.insert();
        } else if self.eat("UPDATE") {
            (self.written_table()?, Edit::Update(self.update()?), self.where_clause()?)
        } else if self.eat("DELETE") {
            self.expect("FROM")?;
            (self.written_table()?, Edit::Delete, self.where_clause()?)
        } else if self.eat("FROM") {
            let (table, condition) = (self.written_table()?, self.where_clause()?);
            (table, Edit::Update(self.update()?), condition)
        } else {
            return Err(self.no_statement());
        };
        match self.clause("RETURNING", Self::returning)? {
            Some(returning) if edit == Edit::Delete && !(returning.all && returning.old) => {
                Err(StatementError::DeleteReturning(returning))
            }
            returning => Ok(Change { table, edit, condition, returning }),
        }
    }

    fn insert(&mut self) -> Result<Change> {
        self.expect("INTO")?;
        let (table, None) = self.table_or_index(Malformed::Name)? else {
            return Err(StatementError::InsertIntoIndex);
        };
        if !self.eat("VALUE") {
            return Err(StatementError::Malformed(Malformed::Leftover));
        }
        Ok(Change { table, edit: Edit::Insert(self.item()?), condition: None, returning: None })
    }

    /// A bare expression is well formed, and is refused for what it is.
    fn no_statement(&mut self) -> StatementError {
        match self.expression() {
            Ok(Expr { node: Node::Is(..), .. }) if self.peek().token == Token::End => {
                StatementError::Unsupported("IsType")
            }
            _ => StatementError::Malformed(Malformed::NoStatement),
        }
    }

    fn where_clause(&mut self) -> Result<Option<Condition>> {
        self.clause("WHERE", Self::condition)
    }

    fn returning(&mut self) -> Result<Returning> {
        let all = self.eat("ALL");
        if !all {
            self.expect("MODIFIED")?;
        }
        let old = self.eat("OLD");
        self.expect(if old { "*" } else { "NEW *" })?;
        Ok(Returning { all, old })
    }

    fn written_table(&mut self) -> Result<String> {
        let (table, None) = self.table_or_index(Malformed::Name)? else {
            return Err(StatementError::WriteToIndex);
        };
        self.refuse_alias().map(|()| table)
    }

    fn table_or_index(&mut self, absent: Malformed) -> Result<(String, Option<String>)> {
        let table = self.name(TABLE, absent)?;
        let index = self.clause(".", |parser| parser.name(TABLE, Malformed::DotComponent))?;
        if self.peek().is(".") { Err(StatementError::LongSource) } else { Ok((table, index)) }
    }

    fn refuse_alias(&self) -> Result<()> {
        if self.at_name() || self.peek().is("AS") { Err(StatementError::Alias) } else { Ok(()) }
    }
}

/// The path from its last name on.
fn column_name(path: &Path) -> String {
    path.steps.iter().fold(path.attribute.clone(), |name, step| match step {
        Step::Name(inner) => inner.clone(),
        Step::Index(index) => format!("{name}[{index}]"),
    })
}
