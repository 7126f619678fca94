//! Records in JSON: a line each, in arrays, one object after another, or in the pages that
//! `aws dynamodb scan` prints. No layout is ever held in memory whole.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufRead, Read};

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;
use sparsedb_model::Value;

use super::{DataFile, MAX_RECORD_BYTES, NOT_UTF8, Record, Sink, TOO_LONG, line_ends};
use crate::error::refuse;
use crate::plain::{Members, parse, parse_members, parse_plain, without_position};
use crate::{Error, Result};

/// All that a page of a Scan or a Query may have. An item with a list called `Items` has more.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
enum PageField {
    Items,
    Count,
    ScannedCount,
    ConsumedCapacity,
    LastEvaluatedKey,
    NextToken,
    ResponseMetadata,
}

/// Reads a JSON file. `key` is the name of the table's partition key, if that is known.
///
/// Returns whether the file ends with a page that says that more were to come.
pub(crate) fn read_json(file: &DataFile, key: Option<&str>, sink: &mut Sink) -> Result<bool> {
    let (position, mut count) = (Position::default(), 0);
    let mut sink = |line, json: Result<&str, &str>| {
        count += 1;
        sink(line, json.map_err(str::to_owned).and_then(|json| parse_item(json, key)))
    };
    let mut walk = Walk { position: &position, sink: &mut sink, stopped: None, unfinished: false };
    if file.first_byte()? == Some(b'[') || starts_with_page(file)? {
        walk.containers(file)?;
    } else if starts_with_whole_line(file)? {
        read_lines(file, walk.sink)?;
    } else {
        walk.objects(file)?;
    }
    let unfinished = walk.unfinished;
    match file.promised {
        Some(promised) if promised != count => {
            refuse!("{} has {count} items, but the export's manifest says {promised}", file.name)
        }
        _ => Ok(unfinished),
    }
}

/// Reads one record: `{"Item": ...}` as exports have it, DynamoDB's JSON, or ordinary JSON. A key
/// is never a map, so one written as an object marks DynamoDB's JSON beyond doubt.
pub(crate) fn parse_item(json: &str, key: Option<&str>) -> Record {
    if !json.starts_with('{') {
        return Err("expected a JSON object, one for each item".to_owned());
    }
    let mut members = parse_members(json)?;
    let object = |members: &Members<'_>, name: &str| {
        members.get(name).is_some_and(|value| value.get().starts_with('{'))
    };
    let wrapped = members.len() == 1 && object(&members, "Item") && key != Some("Item");
    if wrapped {
        members = parse_members(members["Item"].get())?;
    }
    let typed = match key {
        Some(key) if members.contains_key(key) => object(&members, key),
        _ => wrapped,
    };
    let attribute = |(name, json): (String, &RawValue)| match if typed {
        parse::<Value>(json.get())
    } else {
        parse_plain(json)
    } {
        Ok(value) => Ok((name, value)),
        Err(cause) => Err(format!("cannot read the attribute {name}: {cause}")),
    };
    members.into_iter().map(attribute).collect()
}

fn starts_with_page(file: &DataFile) -> Result<bool> {
    let mut json = Deserializer::from_reader(file.open()?);
    let fields = BTreeMap::<PageField, IgnoredAny>::deserialize(&mut json);
    Ok(fields.is_ok_and(|fields| fields.contains_key(&PageField::Items)))
}

fn starts_with_whole_line(file: &DataFile) -> Result<bool> {
    let mut lines = file.open()?.take(MAX_RECORD_BYTES).split(b'\n');
    let first = lines.find(|line| !line.as_ref().is_ok_and(|line| line.trim_ascii().is_empty()));
    let first = first.transpose().map_err(file.error())?.unwrap_or_default();
    let first = first.trim_ascii();
    Ok(first.ends_with(b"}") || first != b"{" && file.has_extension(&["jsonl", "ndjson"]))
}

/// Takes the text of each record, or why it has none.
type TextSink<'a> = dyn FnMut(u64, Result<&str, &str>) -> Result<()> + 'a;

/// In this layout alone, reading can go on after broken JSON.
fn read_lines(file: &DataFile, sink: &mut TextSink) -> Result<()> {
    let (mut text, mut line) = (file.open()?, Vec::new());
    for number in 1.. {
        line.clear();
        let length = text.by_ref().take(MAX_RECORD_BYTES).read_until(b'\n', &mut line);
        match length.map_err(file.error())? as u64 {
            0 => break,
            MAX_RECORD_BYTES => refuse!("{}:{number}: {TOO_LONG}", file.name),
            _ if line.trim_ascii().is_empty() => {}
            _ => sink(number, str::from_utf8(line.trim_ascii()).map_err(|_| NOT_UTF8))?,
        }
    }
    Ok(())
}

/// How far the parser has read. It takes a byte at a time, so this is exact.
#[derive(Default)]
struct Position {
    line_ends: Cell<u64>,
    record_bytes: Cell<u64>,
    last_byte: Cell<u8>,
}

impl Position {
    /// The line of the last byte read.
    fn line(&self) -> u64 {
        self.line_ends.get() + u64::from(self.last_byte.get() != b'\n')
    }
}

struct Counted<'a, R>(R, &'a Position);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(text, position) = self;
        if position.record_bytes.get() > MAX_RECORD_BYTES {
            return Err(io::Error::other(TOO_LONG));
        }
        let length = text.read(buffer)?;
        position.record_bytes.update(|bytes| bytes + length as u64);
        position.line_ends.update(|lines| lines + line_ends(&buffer[..length]));
        position.last_byte.update(|last| buffer[..length].last().copied().unwrap_or(last));
        Ok(length)
    }
}

/// Follows the parser through a document, and hands on each record as it ends.
struct Walk<'a, 'b> {
    position: &'a Position,
    sink: &'a mut TextSink<'b>,
    /// The sink's error, which cannot travel through the parser.
    stopped: Option<Error>,
    /// Whether the last page named a next one.
    unfinished: bool,
}

impl Walk<'_, '_> {
    fn objects(&mut self, file: &DataFile) -> Result<()> {
        let json = Deserializer::from_reader(Counted(file.open()?, self.position));
        for record in json.into_iter::<Box<RawValue>>() {
            self.record(&record.map_err(|error| self.fault(file, &error))?)?;
        }
        Ok(())
    }

    fn containers(&mut self, file: &DataFile) -> Result<()> {
        let mut json = Deserializer::from_reader(Counted(file.open()?, self.position));
        while json.end().is_err() {
            if let Err(error) = (&mut *self).deserialize(&mut json) {
                return Err(self.stopped.take().unwrap_or_else(|| self.fault(file, &error)));
            }
        }
        Ok(())
    }

    fn record(&mut self, json: &RawValue) -> Result<()> {
        self.position.record_bytes.set(0);
        let line = self.position.line() - line_ends(json.get().as_bytes());
        (self.sink)(line, Ok(json.get()))
    }

    fn fault(&self, file: &DataFile, error: &serde_json::Error) -> Error {
        let (line, cause) = (self.position.line(), without_position(error));
        let last = self.position.last_byte.get().escape_ascii();
        let found = if error.is_syntax() { format!(", at `{last}`") } else { String::new() };
        Error::Invalid(format!("{}:{line}: cannot read the JSON: {cause}{found}", file.name))
    }
}

impl<'de> DeserializeSeed<'de> for &mut Walk<'_, '_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Walk<'_, '_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an array of items")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        while let Some(json) = array.next_element::<Box<RawValue>>()? {
            if let Err(error) = self.record(&json) {
                self.stopped = Some(error);
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut page: A) -> Result<(), A::Error> {
        self.unfinished = false;
        while let Some(field) = page.next_key::<PageField>()? {
            match field {
                PageField::Items => page.next_value_seed(&mut *self)?,
                PageField::LastEvaluatedKey | PageField::NextToken => {
                    self.unfinished |= page.next_value::<Option<IgnoredAny>>()?.is_some();
                }
                _ => _ = page.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}
