//! Records in CSV, as spreadsheets save it.
//!
//! The table's key says where the data begins: the header is the first row that names the key
//! attributes, under whichever separator makes it do so. That passes over titles, comments and
//! `sep=` lines without guessing at them.

use std::io::Read;

use sparsedb_model::Item;

use super::column::{ColumnType, Tally, parse_cell};
use super::rows::Rows;
use super::{DataFile, NOT_UTF8, Record, Sink};
use crate::error::{excerpt, refuse};
use crate::{Error, Result};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How much of a file is searched for the header.
const HEADER_BYTES: u64 = 256 << 10;
const TOTALS: [&str; 4] = ["total", "totals", "grandtotal", "sum"];

/// How to read CSV where the file itself leaves a doubt.
#[derive(Clone, Debug, Default)]
pub struct CsvOptions {
    /// Columns by name, and their types.
    pub types: Vec<(String, ColumnType)>,
    /// Whether `1.234,5` is a number.
    pub decimal_comma: bool,
}

struct Column {
    /// The attribute's name. It is empty for a column with no heading.
    name: String,
    heading: String,
    kind: ColumnType,
}

/// A CSV file whose header and column types are settled.
pub(crate) struct Sheet {
    file: DataFile,
    separator: u8,
    header_line: u64,
    columns: Vec<Column>,
    decimal_comma: bool,
    last_line: u64,
}

impl Sheet {
    /// Reads the file once to settle it. `known` has the attributes that the table gives a meaning,
    /// with their types where it gives those too; `key` has those that the header must name.
    pub fn survey(
        file: DataFile,
        key: &[&str],
        known: &[(String, Option<ColumnType>)],
        options: &CsvOptions,
    ) -> Result<Self> {
        let (separator, header_line, headings) = find_header(&file, key)?;
        let column =
            |heading: String| Column { name: heading.clone(), heading, kind: ColumnType::S };
        let columns = headings.into_iter().map(column).collect();
        let decimal_comma = options.decimal_comma;
        let mut sheet = Self { file, separator, header_line, columns, decimal_comma, last_line: 0 };
        let given = sheet.name_columns(known, &options.types)?;
        sheet.type_columns(&given)?;
        Ok(sheet)
    }

    /// Gives known attributes the table's spelling, since another would keep every row out of an
    /// index. Returns the type of each column that the table or the user has typed.
    fn name_columns(
        &mut self,
        known: &[(String, Option<ColumnType>)],
        types: &[(String, ColumnType)],
    ) -> Result<Vec<Option<ColumnType>>> {
        let mut given = vec![None; self.columns.len()];
        for (name, kind) in known {
            let Some(position) = self.position(name) else { continue };
            let column = &mut self.columns[position];
            if column.name == *name || known.iter().all(|(other, _)| *other != column.name) {
                column.name.clone_from(name);
                given[position] = given[position].or(*kind);
            }
        }
        for (name, kind) in types {
            let Some(position) = self.position(name) else {
                refuse!("--type names {name}, but {} has no such column", self.file.name);
            };
            if let Some(key) = given[position].replace(*kind).filter(|key| key != kind) {
                refuse!("--type cannot make {name} {}: it is already {}", kind.name(), key.name());
            }
        }
        let mut names: Vec<_> = self.columns.iter().map(|column| &column.name).collect();
        names.sort();
        if let Some(twice) = names.windows(2).find(|pair| pair[0] == pair[1] && !pair[0].is_empty())
        {
            refuse!("{}:{}: two columns are called {}", self.file.name, self.header_line, twice[0]);
        }
        Ok(given)
    }

    fn position(&self, name: &str) -> Option<usize> {
        let exact = self.columns.iter().position(|column| column.name == name);
        exact.or_else(|| self.columns.iter().position(|column| alike(&column.name, name)))
    }

    fn type_columns(&mut self, given: &[Option<ColumnType>]) -> Result<()> {
        let mut tallies: Vec<_> = given.iter().map(|_| Tally::default()).collect();
        let mut last_line = 0;
        self.rows(|line, cells| {
            last_line = line;
            let cells = cells.ok().filter(|cells| !is_totals(cells)).unwrap_or_default();
            for ((tally, given), cell) in tallies.iter_mut().zip(given).zip(cells) {
                if given.is_none() && !cell.is_empty() {
                    tally.add(line, cell, self.decimal_comma);
                }
            }
            Ok(())
        })?;
        self.last_line = last_line;
        // Spreadsheets separate by semicolons where the comma is the decimal mark.
        let points_may_group = self.separator == b';' && !self.decimal_comma;
        let located = |(line, why)| Error::Invalid(format!("{}:{line}: {why}", self.file.name));
        for ((column, given), tally) in self.columns.iter_mut().zip(given).zip(tallies) {
            column.kind = given
                .map_or_else(|| tally.decide(&column.name, points_may_group), Ok)
                .map_err(located)?;
        }
        Ok(())
    }

    /// The type that an attribute's column was given.
    pub fn column_type(&self, name: &str) -> Option<ColumnType> {
        self.position(name).map(|position| self.columns[position].kind)
    }

    /// What was decided on the user's behalf.
    pub fn notes(&self) -> Vec<String> {
        let named = self.columns.iter().filter(|column| !column.name.is_empty());
        let describe = |Column { name, heading, kind }: &Column| match name == heading {
            true => format!("{name} {}", kind.name()),
            false => format!("{name} {} (headed {heading})", kind.name()),
        };
        let mut columns: Vec<_> = named.map(describe).collect();
        columns.sort();
        let mut notes = vec![format!("Columns: {}", columns.join(", "))];
        if self.header_line > 1 {
            notes.push(format!(
                "The header is line {}; what is above it is left out",
                self.header_line
            ));
        }
        notes
    }

    pub fn read(&self, sink: &mut Sink) -> Result<()> {
        self.rows(|line, cells| sink(line, cells.and_then(|cells| self.item(line, &cells))))
    }

    fn item(&self, line: u64, cells: &[&str]) -> Record {
        if line == self.last_line && is_totals(cells) {
            return Err("this looks like a row of totals: delete it, or move it up".to_owned());
        }
        let mut item = Item::new();
        for (Column { name, kind, .. }, cell) in self.columns.iter().zip(cells) {
            if !cell.is_empty() {
                let value = parse_cell(cell, *kind, self.decimal_comma);
                let value = value.map_err(|cause| format!("{name} is {}: {cause}", excerpt(cell)));
                item.insert(name.clone(), value?);
            }
        }
        Ok(item)
    }

    /// Visits each row under the header that is not blank: its cells, or what is wrong with it.
    fn rows(
        &self,
        mut visit: impl FnMut(u64, Result<Vec<&str>, String>) -> Result<()>,
    ) -> Result<()> {
        let mut rows = Rows::new(self.file.open()?, self.separator);
        while let Some(line) = rows.advance().map_err(self.file.error())? {
            if let Some(cause) = rows.runaway() {
                refuse!("{}:{line}: {cause}", self.file.name);
            }
            match rows.cells() {
                _ if line <= self.header_line => {}
                Some(cells) if cells.iter().all(|cell| cell.is_empty()) => {}
                Some(cells) => visit(line, self.check_shape(&cells).map(|()| cells))?,
                None => visit(line, Err(NOT_UTF8.to_owned()))?,
            }
        }
        Ok(())
    }

    fn check_shape(&self, cells: &[&str]) -> Result<(), String> {
        let width =
            self.columns.iter().rposition(|column| !column.name.is_empty()).unwrap_or(0) + 1;
        let unnamed =
            |position| self.columns.get(position).is_none_or(|c: &Column| c.name.is_empty());
        let stray =
            (0..cells.len()).find(|&position| unnamed(position) && !cells[position].is_empty());
        if let Some(position) = stray {
            Err(format!(
                "column {} has no heading, but holds {}",
                position + 1,
                excerpt(cells[position])
            ))
        } else if cells.len() < width {
            Err(format!("the header has {width} columns, and this row {}", cells.len()))
        } else if self.columns.iter().zip(cells).all(|(column, cell)| column.heading == *cell) {
            Err("this row repeats the header".to_owned())
        } else {
            Ok(())
        }
    }
}

/// The separator, line and headings of the first row that names every key attribute.
fn find_header(file: &DataFile, key: &[&str]) -> Result<(u8, u64, Vec<String>)> {
    let mut start = Vec::new();
    file.open()?.take(HEADER_BYTES).read_to_end(&mut start).map_err(file.error())?;
    let mut candidates = Vec::new();
    for separator in SEPARATORS {
        let mut rows = Rows::new(start.as_slice(), separator);
        while let Some(line) = rows.advance().map_err(file.error())? {
            let cells = rows.cells().unwrap_or_default();
            if key.iter().all(|name| cells.iter().any(|cell| alike(cell, name))) {
                candidates.push((separator, line, cells.into_iter().map(str::to_owned).collect()));
                break;
            }
        }
    }
    let rank = |(_, line, cells): &(u8, u64, Vec<String>)| {
        (cells.len() == 1, *line, usize::MAX - cells.len())
    };
    candidates.into_iter().min_by_key(rank).ok_or_else(|| {
        let cause = match str::from_utf8(&start) {
            _ if start.starts_with(b"PK\x03\x04") => {
                "this is a workbook: save it as CSV".to_owned()
            }
            Err(error) if error.error_len().is_some() => NOT_UTF8.to_owned(),
            _ => {
                let first = excerpt(String::from_utf8_lossy(&start).lines().next().unwrap_or(""));
                format!(
                    "no header row names the key, {}; the file begins {first}",
                    key.join(" and ")
                )
            }
        };
        Error::Invalid(format!("{}:1: {cause}", file.name))
    })
}

/// Whether two names differ only in case, spaces or punctuation, as `Order ID` and `orderId` do.
fn alike(a: &str, b: &str) -> bool {
    let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    a == b || !letters(a).is_empty() && letters(a) == letters(b)
}

fn is_totals(cells: &[&str]) -> bool {
    let mut filled = cells.iter().filter(|cell| !cell.is_empty());
    filled
        .next()
        .is_some_and(|label| label.len() < 16 && TOTALS.iter().any(|word| alike(label, word)))
        && filled.all(|cell| !cell.chars().any(char::is_alphabetic))
}
