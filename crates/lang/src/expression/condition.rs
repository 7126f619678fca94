//! Conditions. `NOT` binds tightest, then `AND`, then `OR`.
//!
//! Open parentheses wait on a stack in the heap, so no number of them can overflow the real one.

use std::mem;

use sparsedb_model::{StoredValue, Value};

use super::lexer::{Keyword, Token};
use super::parser::{Parser, Result};
use crate::rules::{self, Function, Term};
use crate::{Condition, Fault, Operand};

/// What has been read of the text inside one pair of parentheses, or outside all of them.
#[derive(Default)]
struct Group {
    /// The finished sides of its `OR`.
    alternatives: Vec<Condition>,
    /// The finished sides of the `AND` being read.
    requirements: Vec<Condition>,
    /// How many `NOT`s stand before the next condition.
    negations: usize,
}

impl Group {
    fn is_empty(&self) -> bool {
        self.alternatives.is_empty() && self.requirements.is_empty() && self.negations == 0
    }

    fn negate(&mut self, condition: Condition) -> Condition {
        let negations = 0..mem::take(&mut self.negations);
        negations.fold(condition, |inner, _| Condition::Not(Box::new(inner)))
    }

    /// The `AND` that ends in this condition.
    fn end_all(&mut self, last: Condition) -> Condition {
        join(&mut self.requirements, last, Condition::all)
    }

    /// The whole group, which ends in this condition.
    fn end(&mut self, last: Condition) -> Condition {
        let last = self.end_all(last);
        join(&mut self.alternatives, last, Condition::any)
    }
}

fn join(
    earlier: &mut Vec<Condition>,
    last: Condition,
    by: fn(Vec<Condition>) -> Condition,
) -> Condition {
    if earlier.is_empty() {
        return last;
    }
    earlier.push(last);
    by(mem::take(earlier))
}

/// The group being read, and those around it.
#[derive(Default)]
struct Groups {
    inner: Group,
    outer: Vec<Group>,
}

impl Parser<'_> {
    pub(super) fn condition(&mut self) -> Result<Condition> {
        let mut groups = Groups::default();
        loop {
            self.open_groups(&mut groups);
            let subject = self.subject(&mut groups)?;
            let mut condition = self.predicate(subject)?;
            let mut parenthesized = false;
            loop {
                let group = &mut groups.inner;
                let alone = group.is_empty();
                condition = group.negate(condition);
                if self.eat_operator(Token::Keyword(Keyword::And)) {
                    group.requirements.push(condition);
                    break;
                }
                if self.eat_operator(Token::Keyword(Keyword::Or)) {
                    let alternative = group.end_all(condition);
                    group.alternatives.push(alternative);
                    break;
                }
                condition = group.end(condition);
                let Some(outer) = groups.outer.pop() else { return Ok(condition) };
                self.expect(Token::Mark(')'))?;
                if mem::replace(&mut parenthesized, true) && alone {
                    self.refuse(Fault::RedundantParentheses);
                }
                groups.inner = outer;
            }
        }
    }

    fn open_groups(&mut self, groups: &mut Groups) {
        loop {
            if self.eat_operator(Token::Keyword(Keyword::Not)) {
                groups.inner.negations += 1;
            } else if self.eat(Token::Mark('(')) {
                groups.outer.push(mem::take(&mut groups.inner));
            } else {
                return;
            }
        }
    }

    /// A condition's first term. A group that closes right after an operand was only around it.
    fn subject(&mut self, groups: &mut Groups) -> Result<Term> {
        let term = self.term()?;
        let mut closed = 0;
        while matches!(term, Term::Operand(_))
            && self.token() == Token::Mark(')')
            && groups.inner.is_empty()
            && let Some(outer) = groups.outer.pop()
        {
            self.advance();
            groups.inner = outer;
            closed += 1;
        }
        if closed > 1 {
            self.refuse(Fault::RedundantParentheses);
        }
        Ok(term)
    }

    /// The rest of a condition that began with `subject`.
    fn predicate(&mut self, subject: Term) -> Result<Condition> {
        let operator = self.token();
        if !matches!(
            operator,
            Token::Comparator(_) | Token::Keyword(Keyword::Between | Keyword::In)
        ) {
            return match subject {
                Term::Test(_, condition) => Ok(condition),
                Term::Operand(Operand::Size(_)) => {
                    self.refuse(Fault::MisusedFunction(Function::Size.name()));
                    Ok(stand_in())
                }
                Term::Operand(_) => Err(self.syntax_error()),
            };
        }
        self.eat_operator(operator);
        let subject = self.as_operand(subject);
        let built = match operator {
            Token::Comparator(comparator) => rules::compare(subject, comparator, self.operand()?),
            Token::Keyword(Keyword::Between) => {
                let low = self.operand()?;
                self.expect(Token::Keyword(Keyword::And))?;
                rules::between(subject, low, self.operand()?)
            }
            _ => {
                self.expect(Token::Mark('('))?;
                let choices = self.list(Self::operand)?;
                self.expect(Token::Mark(')'))?;
                rules::one_of(subject, choices)
            }
        };
        Ok(self.check(built).unwrap_or_else(stand_in))
    }

    fn operand(&mut self) -> Result<Operand> {
        let open = self.eat_run('(', usize::MAX);
        let term = self.term()?;
        self.close(open)?;
        Ok(self.as_operand(term))
    }

    fn as_operand(&mut self, term: Term) -> Operand {
        self.check(term.into_operand()).unwrap_or_else(|| Operand::value(Value::Null))
    }

    fn term(&mut self) -> Result<Term> {
        Ok(if self.token() == Token::Value {
            Term::Operand(Operand::Value(self.value(StoredValue::new)?))
        } else if self.at_call() {
            let call = self.call(Self::operand, Function::term)?;
            call.unwrap_or_else(|| Term::Test(Function::Exists, stand_in()))
        } else {
            Term::Operand(Operand::Path(self.path()?))
        })
    }
}

/// Takes the place of a refused condition while the rest is checked for syntax.
fn stand_in() -> Condition {
    Condition::And(Vec::new())
}
