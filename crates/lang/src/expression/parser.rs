//! What every kind of expression is made of: tokens, paths, placeholders and calls.

use sparsedb_model::Value;

use super::Placeholders;
use super::lexer::{self, Lexeme, Token};
use crate::rules::{self, Function};
use crate::{Fault, Path, Projection, Step, words};

const MAX_OPERATORS: usize = 300;
/// Calls are the only thing that the parser recurses on.
const MAX_CALL_DEPTH: usize = 100;
/// Each use of a placeholder copies it, so a short expression could otherwise fill the memory.
const MAX_SUBSTITUTED_BYTES: usize = 96 << 20;

/// An `Err` ends the pass: it is a syntax error or a limit on the parser's own work.
pub(super) type Result<T> = std::result::Result<T, Fault>;

pub(super) struct Parser<'a> {
    text: &'a str,
    placeholders: &'a mut Placeholders,
    previous: Lexeme,
    current: Lexeme,
    /// The first fault found. Once it is set, the tree holds stand-ins and is thrown away.
    fault: Option<Fault>,
    operators: usize,
    call_depth: usize,
}

impl<'a> Parser<'a> {
    pub(super) fn new(text: &'a str, placeholders: &'a mut Placeholders) -> Self {
        let first = lexer::next(text, 0);
        Self {
            text,
            placeholders,
            previous: first,
            current: first,
            fault: None,
            operators: 0,
            call_depth: 0,
        }
    }

    /// Reads the whole text by one rule.
    pub(super) fn whole<T>(mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let tree = rule(&mut self)?;
        self.expect(Token::End)?;
        if self.operators > MAX_OPERATORS {
            self.refuse(Fault::TooManyOperators(self.operators));
        }
        self.fault.map_or(Ok(tree), Err)
    }

    pub(super) fn projection(&mut self) -> Result<Projection> {
        let paths = self.list(Self::path)?;
        self.check(rules::check_apart(paths.iter()));
        Ok(Projection(paths))
    }

    pub(super) fn token(&self) -> Token {
        self.current.token
    }

    /// Moves past the current token, and gives its text.
    pub(super) fn advance(&mut self) -> &'a str {
        self.previous = self.current;
        self.current = lexer::next(self.text, self.current.end);
        &self.text[self.previous.start..self.previous.end]
    }

    pub(super) fn eat(&mut self, token: Token) -> bool {
        let found = self.token() == token;
        if found {
            self.advance();
        }
        found
    }

    /// Like [`eat`](Self::eat), for a token that counts towards the limit on operators.
    pub(super) fn eat_operator(&mut self, token: Token) -> bool {
        let found = self.eat(token);
        self.operators += usize::from(found);
        found
    }

    /// Moves past up to `most` of one mark, and counts them.
    pub(super) fn eat_run(&mut self, mark: char, most: usize) -> usize {
        (0..most).take_while(|_| self.eat(Token::Mark(mark))).count()
    }

    pub(super) fn expect(&mut self, token: Token) -> Result<&'a str> {
        if self.token() == token { Ok(self.advance()) } else { Err(self.syntax_error()) }
    }

    /// Quotes the current token, and the text from the one before it to the one after.
    pub(super) fn syntax_error(&self) -> Fault {
        let token = match self.token() {
            Token::End => "<EOF>",
            _ => &self.text[self.current.start..self.current.end],
        };
        let near = &self.text[self.previous.start..lexer::next(self.text, self.current.end).end];
        Fault::Syntax { token: token.to_owned(), near: near.trim_end().to_owned() }
    }

    pub(super) fn refuse(&mut self, fault: Fault) {
        self.fault.get_or_insert(fault);
    }

    /// The value, or `None` once its fault is kept.
    pub(super) fn check<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|fault| self.refuse(fault)).ok()
    }

    /// One or more, with commas between.
    pub(super) fn list<T>(&mut self, one: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut all = vec![one(self)?];
        while self.eat(Token::Mark(',')) {
            all.push(one(self)?);
        }
        Ok(all)
    }

    /// Closes `count` parentheses that hold nothing but each other and one operand.
    pub(super) fn close(&mut self, count: usize) -> Result<()> {
        if count > 1 {
            self.refuse(Fault::RedundantParentheses);
        }
        (0..count).try_for_each(|_| self.expect(Token::Mark(')')).map(drop))
    }

    pub(super) fn at_call(&self) -> bool {
        self.token() == Token::Word
            && self.text[self.current.end..].trim_ascii_start().starts_with('(')
    }

    /// `function(operand, ...)`, built by `build` unless something about it is refused.
    pub(super) fn call<T, U>(
        &mut self,
        operand: impl Fn(&mut Self) -> Result<T>,
        build: impl FnOnce(Function, Vec<T>) -> Result<U>,
    ) -> Result<Option<U>> {
        let name = self.advance();
        let function = Function::named(name).ok_or_else(|| Fault::UnknownFunction(name.to_owned()));
        let function = self.check(function);
        self.eat_operator(Token::Mark('('));
        self.call_depth += 1;
        if self.call_depth > MAX_CALL_DEPTH {
            return Err(Fault::FunctionsTooDeep(MAX_CALL_DEPTH));
        }
        let operands = self.list(operand)?;
        self.call_depth -= 1;
        self.expect(Token::Mark(')'))?;
        Ok(function.and_then(|function| self.check(build(function, operands))))
    }

    pub(super) fn path(&mut self) -> Result<Path> {
        let mut path = Path::new(self.name()?);
        loop {
            if self.eat(Token::Mark('.')) {
                path.steps.push(Step::Name(self.name()?));
            } else if self.eat(Token::Mark('[')) {
                let index = rules::list_index(self.expect(Token::Digits)?);
                path.steps.extend(self.check(index));
                self.expect(Token::Mark(']'))?;
            } else {
                self.check(rules::check_depth(&path));
                return Ok(path);
            }
        }
    }

    /// A `:value`, in the form that `copy` makes of it.
    pub(super) fn value<T>(&mut self, copy: impl FnOnce(&Value) -> T) -> Result<T> {
        let placeholder = self.expect(Token::Value)?;
        let Some(value) = self.placeholders.values.look_up(placeholder) else {
            self.refuse(Fault::UndefinedValue(placeholder.to_owned()));
            return Ok(copy(&Value::Null));
        };
        count_substituted(&mut self.placeholders.substituted, value.footprint())?;
        Ok(copy(value))
    }

    fn name(&mut self) -> Result<String> {
        if self.token() != Token::Name {
            let word = self.expect(Token::Word)?;
            if words::is_reserved(word) {
                self.refuse(Fault::Reserved(word.to_owned()));
            }
            return Ok(word.to_owned());
        }
        let placeholder = self.advance();
        let Some(name) = self.placeholders.names.look_up(placeholder) else {
            self.refuse(Fault::UndefinedName(placeholder.to_owned()));
            return Ok(String::new());
        };
        count_substituted(&mut self.placeholders.substituted, name.len())?;
        Ok(name.clone())
    }
}

fn count_substituted(total: &mut usize, bytes: usize) -> Result<()> {
    *total += bytes;
    if *total > MAX_SUBSTITUTED_BYTES {
        return Err(Fault::TooMuchSubstituted(MAX_SUBSTITUTED_BYTES));
    }
    Ok(())
}
