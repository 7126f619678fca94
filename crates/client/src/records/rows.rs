//! Splitting CSV into rows, without letting a stray quote swallow the rest of the file.

use std::io::{Chain, Read, Take};

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::{MAX_RECORD_BYTES, TOO_LONG, line_ends};

/// A row that we add after the last. It comes back inside another if a quote is left open.
const END: &str = "\n\0end of file\0\n";

/// Rows of bounded size, each with the line on which it starts.
pub(super) struct Rows<R> {
    reader: Reader<Take<Chain<R, &'static [u8]>>>,
    row: ByteRecord,
}

impl<R: Read> Rows<R> {
    pub fn new(text: R, separator: u8) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(separator);
        let text = text.chain(END.as_bytes());
        Self { reader: builder.from_reader(text.take(0)), row: ByteRecord::new() }
    }

    /// Moves to the next row, and returns its line.
    pub fn advance(&mut self) -> csv::Result<Option<u64>> {
        self.reader.get_mut().set_limit(MAX_RECORD_BYTES);
        let found = self.reader.read_byte_record(&mut self.row)?;
        if !found || self.row.as_slice() == END.trim().as_bytes() {
            return Ok(None);
        }
        // The parser places a row before the empty lines above it, so count back from its end.
        let ends = line_ends(self.row.as_slice()) + u64::from(self.runaway().is_none());
        Ok(Some(self.reader.position().line() - ends))
    }

    /// Why the row has no end, if it has none.
    pub fn runaway(&self) -> Option<&'static str> {
        if self.reader.get_ref().limit() == 0 {
            return Some(TOO_LONG);
        }
        self.row
            .as_slice()
            .ends_with(END.as_bytes())
            .then_some("a quote is opened and never closed")
    }

    /// The cells without the spaces around them, if they are UTF-8.
    pub fn cells(&self) -> Option<Vec<&str>> {
        let cell = |bytes| {
            let cell = str::from_utf8(bytes).ok()?;
            // After `, ` the parser takes quotes for text.
            let quoted = cell.strip_prefix(" \"").and_then(|rest| rest.strip_suffix('"'));
            Some(quoted.unwrap_or(cell).trim())
        };
        self.row.iter().map(cell).collect()
    }
}
