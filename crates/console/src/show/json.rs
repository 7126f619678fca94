//! Items as JSON to copy and to edit, plain or in DynamoDB's form.
//!
//! Every character that cannot be seen is written as an escape. So nothing is changed by the trip
//! through a text box, which would turn a NUL into U+FFFD and a carriage return into a line feed.
//!
//! Text tells its own format: an object whose one member names a type, such as `{"B": "aGk="}`, is
//! DynamoDB JSON. So an item with a map like that among its attributes is never written plainly.

use serde_json::value::RawValue;
use sparsedb_model::{Item, Kind, MAX_DEPTH, MAX_ITEM_BYTES, Value, plain};

use super::text::{escape, is_hidden};

/// The most JSON, not counting white space, that is parsed. An item of 400 KB needs less.
const MOST_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// `{"id": 7}`, which has no way to write a set or a binary.
    Plain,
    /// `{"id": {"N": "7"}}`.
    DynamoDb,
}

impl Format {
    /// The simpler format in which the item would be read back as it is.
    pub fn fitting(item: &Item) -> Self {
        let seems_typed =
            |value: &Value| matches!(value, Value::M(map) if names_a_type(map.keys()));
        let fits = |value| fits_plain(value) && !seems_typed(value);
        if item.values().all(fits) { Self::Plain } else { Self::DynamoDb }
    }

    fn of(json: &RawValue) -> Self {
        let members = plain::parse_members(json.get()).unwrap_or_default();
        if names_a_type(members.keys()) { Self::DynamoDb } else { Self::Plain }
    }

    /// The item with one value on each line, and the `first` attributes first.
    pub fn write(self, item: &Item, first: &[String]) -> String {
        let mut attributes: Vec<_> = item.iter().collect();
        let place = |name: &String| first.iter().position(|other| other == name);
        attributes.sort_by_key(|(name, _)| place(name).unwrap_or(first.len()));
        let mut json = String::new();
        self.write_members(&mut json, attributes.into_iter().map(named), ["{", "}"], 0);
        json
    }

    fn read_value(self, json: &RawValue) -> Result<Value, String> {
        let value = match self {
            Self::Plain => plain::parse_plain(json)?,
            Self::DynamoDb => read_typed(json, MAX_DEPTH)?,
        };
        if has_empty_name(&value) {
            Err("a name in a map cannot be empty".into())
        } else {
            Ok(value)
        }
    }

    fn write_value(self, json: &mut String, value: &Value, depth: usize) {
        let typed = self == Self::DynamoDb;
        if typed {
            *json += &format!("{{\"{}\": ", value.kind().name());
        }
        match value {
            Value::M(map) => self.write_members(json, map.iter().map(named), ["{", "}"], depth),
            Value::L(list) => {
                self.write_members(json, list.iter().map(|value| (None, value)), ["[", "]"], depth);
            }
            Value::Null if typed => *json += "true",
            Value::N(number) if typed => *json += &format!("\"{number}\""),
            Value::NS(set) if typed => {
                let numbers = Value::L(set.iter().map(|n| n.to_string().into()).collect());
                *json += &visible(&numbers);
            }
            other => *json += &visible(other),
        }
        if typed {
            *json += "}";
        }
    }

    fn write_members<'a>(
        self,
        json: &mut String,
        members: impl ExactSizeIterator<Item = (Option<&'a str>, &'a Value)>,
        [open, close]: [&str; 2],
        depth: usize,
    ) {
        let count = members.len();
        *json += open;
        for (position, (name, value)) in members.enumerate() {
            *json += &format!("\n{}", "  ".repeat(depth + 1));
            if let Some(name) = name {
                *json += &format!("{}: ", visible(&name.into()));
            }
            self.write_value(json, value, depth + 1);
            *json += &if position + 1 < count {
                ",".into()
            } else {
                format!("\n{}", "  ".repeat(depth))
            };
        }
        *json += close;
    }
}

/// Reads an item in either format, or says what is wrong with the text.
pub fn read_item(json: &str) -> Result<Item, String> {
    check_length(json)?;
    // Parsed whole first, so that a mistake is reported by its line in the text box.
    serde_json::from_str::<&RawValue>(json).map_err(|cause| format!("Not JSON: {cause}."))?;
    let read = |json| plain::parse_members(json).map_err(|cause| format!("Not an item: {cause}."));
    let mut members = read(json)?;
    // As `aws dynamodb get-item` prints it. A map cannot be a key, so this is not an item itself.
    if let Some(inner) =
        members.get("Item").filter(|it| members.len() == 1 && it.get().starts_with('{'))
        && Format::of(inner) == Format::Plain
    {
        members = read(inner.get())?;
    }
    if members.contains_key("") {
        return Err("An attribute's name cannot be empty.".into());
    }
    let first = |format| members.iter().find(|(_, json)| Format::of(json) == format);
    let format = match (first(Format::DynamoDb), first(Format::Plain)) {
        (None, _) => Format::Plain,
        (Some(_), None) => Format::DynamoDb,
        (Some((typed, _)), Some((other, _))) => {
            let (typed, other) = (plain::excerpt(typed), plain::excerpt(other));
            return Err(format!(
                r#"{typed} is in DynamoDB JSON, such as {{"S": "text"}}, and {other} is not. Write all attributes in one form."#
            ));
        }
    };
    let attribute = |(name, json): (String, &RawValue)| match format.read_value(json) {
        Ok(value) => Ok((name, value)),
        Err(cause) => Err(format!("{}: {cause}.", plain::excerpt(&name))),
    };
    members.into_iter().map(attribute).collect()
}

/// Reads a statement's parameters from a JSON list. Each may be in either format.
pub fn read_parameters(json: &str) -> Result<Vec<Value>, String> {
    check_length(json)?;
    let list: Vec<&RawValue> = plain::parse(json).map_err(|cause| {
        format!(r#"The parameters must be a JSON list, such as ["OPEN", 5]: {cause}."#)
    })?;
    let parameter = |(position, json): (usize, &RawValue)| {
        let value = Format::of(json).read_value(json);
        value.map_err(|cause| format!("Parameter {}: {cause}.", position + 1))
    };
    list.into_iter().enumerate().map(parameter).collect()
}

fn names_a_type<'a>(mut names: impl ExactSizeIterator<Item = &'a String>) -> bool {
    names.len() == 1 && names.all(|name| Kind::from_name(name).is_some())
}

/// Reads a value in DynamoDB JSON. `Value`'s own reader would alter what this refuses.
fn read_typed(json: &RawValue, levels: usize) -> Result<Value, String> {
    let too_deep = || format!("it nests more than {MAX_DEPTH} levels deep");
    let levels = levels.checked_sub(1).ok_or_else(too_deep)?;
    let malformed = |cause| format!(r#"expected DynamoDB JSON, such as {{"S": "text"}} ({cause})"#);
    let members = Vec::from_iter(plain::parse_members(json.get()).map_err(malformed)?);
    let [(kind, content)] = &members[..] else {
        return Err(malformed("a value has exactly one type".into()));
    };
    let elements = || plain::parse::<Vec<&RawValue>>(content.get());
    let value = match kind.as_str() {
        "L" => {
            let list = elements()?.into_iter().map(|json| read_typed(json, levels));
            Value::L(list.collect::<Result<_, _>>()?)
        }
        "M" => {
            let map = plain::parse_members(content.get())?.into_iter();
            let map = map.map(|(name, json)| Ok((name, read_typed(json, levels)?)));
            Value::M(map.collect::<Result<_, String>>()?)
        }
        _ => plain::parse(json.get()).map_err(malformed)?,
    };
    let distinct = match &value {
        Value::Null if content.get() != "true" => return Err("NULL must be true".into()),
        Value::SS(set) => set.len(),
        Value::NS(set) => set.len(),
        Value::BS(set) => set.len(),
        _ => return Ok(value),
    };
    match elements()?.len() {
        0 => Err("a set cannot be empty".into()),
        written if written > distinct => Err("a set cannot have a member twice".into()),
        _ => Ok(value),
    }
}

fn named<'a>((name, value): (&'a String, &'a Value)) -> (Option<&'a str>, &'a Value) {
    (Some(name), value)
}

/// Plain JSON on one line, with no character that cannot be seen.
fn visible(value: &Value) -> String {
    let mut json = String::new();
    for letter in plain::plain_value(value).chars() {
        if is_hidden(letter) { json += &escape(letter) } else { json.push(letter) }
    }
    json
}

/// Whether the value has neither a set nor a binary in it.
pub fn fits_plain(value: &Value) -> bool {
    match value {
        Value::B(_) | Value::SS(_) | Value::NS(_) | Value::BS(_) => false,
        Value::L(list) => list.iter().all(fits_plain),
        Value::M(map) => map.values().all(fits_plain),
        _ => true,
    }
}

fn check_length(json: &str) -> Result<(), String> {
    if json.bytes().filter(|byte| !byte.is_ascii_whitespace()).count() > MOST_BYTES {
        return Err("The JSON is over 4 MB, and an item holds at most 400 KB.".into());
    }
    // Each brace stands for at least a byte of an item, and may take 800 of memory.
    if json.matches('{').count() > MAX_ITEM_BYTES {
        return Err("The JSON has more values than fit in an item's 400 KB.".into());
    }
    Ok(())
}

fn has_empty_name(value: &Value) -> bool {
    match value {
        Value::L(list) => list.iter().any(has_empty_name),
        Value::M(map) => map.contains_key("") || map.values().any(has_empty_name),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVERY_TYPE: &str = r#"{
  "b": {"B": "aGk="},
  "bs": {"BS": ["aGk="]},
  "l": {"L": [
    {"NULL": true},
    {"BOOL": false},
    {"M": {}}
  ]},
  "n": {"N": "12345678901234567890123456789012345678"},
  "ns": {"NS": ["1","2.5"]},
  "ss": {"SS": ["","a"]},
  "s\u202e": {"S": "\u0000\r\n\udb40\udc41é"}
}"#;

    #[test]
    fn every_type_is_written_as_it_was_read() {
        let mut item = read_item(EVERY_TYPE).unwrap();
        assert_eq!(Format::fitting(&item).write(&item, &[]), EVERY_TYPE);
        item.retain(|_, value| fits_plain(value));
        assert_eq!(read_item(&Format::Plain.write(&item, &[])).unwrap(), item);
    }

    #[test]
    fn map_that_looks_like_dynamodb_json_is_read_back_as_a_map() {
        let item = read_item(r#"{"Item": {"sizes": {"M": {"S": {"S": "small"}}}}}"#).unwrap();
        assert_eq!(item["sizes"], Value::M(Item::from([("S".into(), "small".into())])));
        assert_eq!(read_item(&Format::fitting(&item).write(&item, &[])).unwrap(), item);
    }

    #[test]
    fn mistake_is_named() {
        let deep = format!(r#"{{"a": {}{}}}"#, r#"{"L": ["#.repeat(40), "]}".repeat(40));
        let cases = [
            ("{\n\"a\": 1,\n}", "line 3"),
            (r#"{"a": 1, "a": 2}"#, "given twice"),
            (r#"{"": 1}"#, "cannot be empty"),
            (r#"{"a": [{"": 1}]}"#, "cannot be empty"),
            ("[]", "expected an object"),
            (r#"{"a": "x", "b": {"N": "1"}}"#, "in one form"),
            (r#"{"a": {"N": 1}}"#, "expected DynamoDB JSON"),
            (r#"{"a": {"L": [{"S": "x", "N": "1"}]}}"#, "exactly one type"),
            (r#"{"a": {"L": [{"SS": []}]}}"#, "a set cannot be empty"),
            (r#"{"a": {"NS": ["1", "1.0"]}}"#, "a member twice"),
            (&deep, "32 levels"),
            (&format!(r#"{{"a": [{}1]}}"#, "{},".repeat(MAX_ITEM_BYTES)), "more values"),
        ];
        for (json, expected) in cases {
            let message = read_item(json).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}
