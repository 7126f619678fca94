//! What type a CSV column has, and what its cells then mean.
//!
//! A column has one type, since an index or a comparison needs that. It is decided from all the
//! cells, and where they leave a doubt the user is asked instead.

use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use sparsedb_model::{KeyType, Number, Value};

use crate::error::excerpt;
use crate::plain::{parse, parse_plain};

/// What a column's cells become.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    /// Text.
    S,
    /// Numbers.
    N,
    /// Bytes, written as base64.
    B,
    /// `true` and `false`.
    Bool,
    /// Ordinary JSON, for lists and maps.
    Json,
}

impl ColumnType {
    const ALL: [Self; 5] = [Self::S, Self::N, Self::B, Self::Bool, Self::Json];

    pub(crate) fn name(self) -> &'static str {
        ["S", "N", "B", "BOOL", "JSON"][self as usize]
    }

    pub(crate) fn key_type(self) -> Option<KeyType> {
        [KeyType::S, KeyType::N, KeyType::B].into_iter().find(|key| Self::from(*key) == self)
    }
}

impl From<KeyType> for ColumnType {
    fn from(key_type: KeyType) -> Self {
        match key_type {
            KeyType::S => Self::S,
            KeyType::N => Self::N,
            KeyType::B => Self::B,
        }
    }
}

impl FromStr for ColumnType {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| format!("{name} is not a type: use S, N, B, BOOL or JSON"))
    }
}

/// A cell's value, or what was expected of it.
pub(crate) fn parse_cell(
    cell: &str,
    kind: ColumnType,
    decimal_comma: bool,
) -> Result<Value, String> {
    match kind {
        ColumnType::S => Ok(cell.into()),
        ColumnType::N => grouped_number(cell, decimal_comma).map(Value::N),
        ColumnType::B => BASE64_STANDARD.decode(cell).map(Value::B).or(Err("not base64".into())),
        ColumnType::Bool => truth(cell).map(Value::Bool).ok_or("not true or false".into()),
        ColumnType::Json => parse(cell).and_then(parse_plain),
    }
}

fn truth(cell: &str) -> Option<bool> {
    cell.to_ascii_lowercase().parse().ok()
}

/// Reads a number whose thousands may be set apart, if they are so in threes.
fn grouped_number(cell: &str, decimal_comma: bool) -> Result<Number, String> {
    let (point, mark) = if decimal_comma { (',', '.') } else { ('.', ',') };
    let (whole, fraction) = cell.split_once(point).unwrap_or((cell, ""));
    let groups: Vec<_> = whole.split([mark, ' ', '\u{a0}', '\u{202f}', '\'']).collect();
    let leading = groups[0].trim_start_matches('-');
    let in_threes = matches!(leading.as_bytes(), [b'1'..=b'9', ..] if leading.len() <= 3)
        && groups[1..].iter().all(|group| group.len() == 3);
    if groups.len() > 1 && !in_threes {
        let hint =
            if whole.contains(',') { " (for decimal commas, give --decimal-comma)" } else { "" };
        return Err(format!("not a number{hint}"));
    }
    let point = if fraction.is_empty() { "" } else { "." };
    format!("{}{point}{fraction}", groups.concat()).parse().map_err(|cause| format!("{cause}"))
}

/// What one cell looks like.
#[derive(Clone, Copy)]
enum Look {
    Whole,
    /// A number such as `1.234`, which is also how some countries write 1234.
    Thousandths,
    /// Any other number with a point.
    Fraction,
    /// Digits that would not survive as a number, such as `00123` or `+4420`.
    Code,
    /// A number for people's eyes, such as `1,234` or `$5`.
    Formatted,
    Truth,
    Text,
}

impl Look {
    fn of(cell: &str, decimal_comma: bool) -> Self {
        let bare = match decimal_comma {
            true => grouped_number(cell, true).is_ok(),
            false => cell.parse::<Number>().is_ok(),
        };
        let ornament = |c: char| ",.'()%$€£¥\u{2212}\u{a0}\u{202f}".contains(c);
        let figure = cell.trim_matches(|c| ornament(c) || c == '-' || c == ' ');
        match cell.as_bytes() {
            [b'0', b'0'..=b'9', ..] | [b'+', ..] if bare => Self::Code,
            // Programs write an exponent with a sign or a point. Without, it is a hexadecimal id.
            _ if bare && cell.contains(['e', 'E']) && !cell.contains(['.', '+', '-']) => Self::Code,
            _ if bare && !cell.contains('.') => Self::Whole,
            _ if bare && grouped_number(cell, true).is_ok() => Self::Thousandths,
            _ if bare => Self::Fraction,
            digits if digits.iter().all(u8::is_ascii_digit) => Self::Code,
            _ if truth(cell).is_some() => Self::Truth,
            // Two points make a date, a version or an address, unless a decimal comma follows.
            _ if figure.matches('.').count() > 1 && !figure.contains(',') => Self::Text,
            _ if !figure.is_empty() && figure.chars().all(|c| c.is_numeric() || ornament(c)) => {
                Self::Formatted
            }
            _ => Self::Text,
        }
    }
}

/// How a column's cells have looked so far.
#[derive(Default)]
pub(super) struct Tally {
    counts: [u64; 7],
    /// The line and text of the first cell of each look.
    firsts: [(u64, String); 7],
}

impl Tally {
    pub fn add(&mut self, line: u64, cell: &str, decimal_comma: bool) {
        let look = Look::of(cell, decimal_comma) as usize;
        if self.counts[look] == 0 {
            self.firsts[look] = (line, cell.to_owned());
        }
        self.counts[look] += 1;
    }

    /// The column's type, or else the line that puts it in doubt, and why.
    pub fn decide(&self, name: &str, points_may_group: bool) -> Result<ColumnType, (u64, String)> {
        let [wholes, thousandths, fractions, codes, formatted, truths, texts] = self.counts;
        let numbers = wholes + thousandths + fractions;
        let all: u64 = self.counts.iter().sum();
        let doubt = |look: Look, doubt: &str, likely: ColumnType| {
            let (line, cell) = &self.firsts[look as usize];
            let (cell, likely) = (excerpt(cell), likely.name());
            let choice =
                format!("--type '{name}={likely}', or --type '{name}=S' to keep it as text");
            Err((*line, format!("{name} is {cell}, {doubt}. Correct it, or give {choice}")))
        };
        if all == 0 || codes > 0 {
            Ok(ColumnType::S)
        } else if numbers == all && points_may_group && thousandths > 0 && fractions == 0 {
            let doubtful = "whose point may mark thousands (if so, give --decimal-comma)";
            doubt(Look::Thousandths, doubtful, ColumnType::N)
        } else if numbers == all {
            Ok(ColumnType::N)
        } else if truths == all {
            Ok(ColumnType::Bool)
        } else if texts > 0 && (numbers + formatted) * 2 > all {
            doubt(Look::Text, "among numbers", ColumnType::N)
        } else if texts > 0 && truths * 2 > all {
            doubt(Look::Text, "among true and false", ColumnType::Bool)
        } else if numbers + formatted == all {
            let comma = self.firsts[Look::Formatted as usize].1.contains(',');
            let hint = if comma { " (for decimal commas, give --decimal-comma)" } else { "" };
            doubt(Look::Formatted, &format!("which is not a plain number{hint}"), ColumnType::N)
        } else {
            Ok(ColumnType::S)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decide(cells: &[&str]) -> Result<ColumnType, u64> {
        let mut tally = Tally::default();
        (1..).zip(cells).for_each(|(line, cell)| tally.add(line, cell, false));
        tally.decide("c", true).map_err(|(line, _)| line)
    }

    #[test]
    fn a_column_is_typed_by_all_its_cells() {
        assert_eq!(decide(&["0", "-1.5", "2.125", "1E+3"]), Ok(ColumnType::N));
        assert_eq!(decide(&["TRUE", "false"]), Ok(ColumnType::Bool));
        let texts: [&[&str]; 7] = [
            &["1234", "12e3"],
            &["12345", "00123"],
            &["+4420", "17"],
            &["A1", "B2", "3"],
            &["2024-01-31", "555 123 4567"],
            &["31.01.2024", "10.0.0.1"],
            &["1234567890123456789012345678901234567891", "2"],
        ];
        for cells in texts {
            assert_eq!(decide(cells), Ok(ColumnType::S), "{cells:?}");
        }
    }

    #[test]
    fn a_doubtful_column_names_the_line() {
        for odd in ["n/a", "1,234", "12,5", "$4", "(7)", "7-", "\u{2212}7", "50%", "1.234"] {
            assert_eq!(decide(&["1", odd, "3"]), Err(2), "{odd}");
        }
    }

    #[test]
    fn thousands_are_read_only_in_threes() {
        let read = |cell, comma| grouped_number(cell, comma).ok().map(|n| n.to_string());
        assert_eq!(read("-1,234.5", false).unwrap(), "-1234.5");
        assert_eq!(read("1.234,5", true).unwrap(), "1234.5");
        assert_eq!(read("1\u{a0}234,5", true).unwrap(), "1234.5");
        for (cell, comma) in [("12,5", false), ("0,125", false), ("12.5", true), ("1,2,3", true)] {
            assert_eq!(read(cell, comma), None, "{cell}");
        }
    }
}
