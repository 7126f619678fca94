//! Reading items out of files, one record at a time.
//!
//! A reader hands each record to a [`Sink`] with its line: the item, or what is wrong with it. A
//! fault that leaves the rest of the file unreadable is an error instead.

mod column;
mod file;
mod folder;
mod json;
mod rows;
mod sheet;

use sparsedb_model::Item;

pub use self::column::ColumnType;
pub(crate) use self::column::parse_cell;
pub(crate) use self::file::DataFile;
pub(crate) use self::folder::{
    DEFINITION, DEFINITION_VERSION, Definition, Folder, MANIFEST_FILES, MANIFEST_SUMMARY,
};
pub(crate) use self::json::{parse_item, read_json};
pub use self::sheet::CsvOptions;
pub(crate) use self::sheet::Sheet;
use crate::Result;

/// An item, or why a record is not one.
pub(crate) type Record = Result<Item, String>;

/// Takes each record, after the number of the line on which it starts.
pub(crate) type Sink<'a> = dyn FnMut(u64, Record) -> Result<()> + 'a;

/// The most text in one record: DynamoDB's own limit for a request.
const MAX_RECORD_BYTES: u64 = 16 << 20;
const TOO_LONG: &str = "the record is over 16 MB";
const NOT_UTF8: &str = "the text is not UTF-8: save it as UTF-8, or give --encoding";

fn line_ends(text: &[u8]) -> u64 {
    text.iter().filter(|byte| **byte == b'\n').count() as u64
}
