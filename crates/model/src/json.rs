//! DynamoDB's JSON for values, written straight from stored bytes.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{ItemRef, Kind, Number, ValueRef};

impl ItemRef<'_> {
    /// Appends the item as `{"name":{"S":"text"},...}`.
    pub fn write_json(self, out: &mut Vec<u8>) {
        write_map(out, self.as_map());
    }
}

impl ValueRef<'_> {
    /// Appends the value as `{"S":"text"}`.
    pub fn write_json(self, out: &mut Vec<u8>) {
        write_typed(out, b"", self);
    }

    /// At least the length of its JSON, unless its text needs escapes. It is far quicker than writing.
    pub fn json_length(self) -> usize {
        // The longest punctuation is that of `{"BOOL":false},`.
        15 + match self.kind() {
            Kind::S => self.bytes().len(),
            Kind::N => Number::longest_text(self.bytes()),
            Kind::B => self.bytes().len().div_ceil(3) * 4,
            Kind::M => {
                self.entries().map(|(name, value)| 3 + name.len() + value.json_length()).sum()
            }
            _ => self.elements().map(Self::json_length).sum(),
        }
    }
}

/// Appends `before` and then the value. Replies are mostly strings and numbers, whose punctuation is
/// written in as few pieces as can be, each of a fixed length.
#[inline]
fn write_typed<const N: usize>(out: &mut Vec<u8>, before: &[u8; N], value: ValueRef<'_>) {
    out.extend_from_slice(before);
    match value.kind() {
        Kind::S => {
            out.extend_from_slice(br#"{"S":""#);
            write_escaped(out, value.bytes());
            out.extend_from_slice(br#""}"#);
        }
        Kind::N => {
            out.extend_from_slice(br#"{"N":""#);
            Number::write_text(value.bytes(), out);
            out.extend_from_slice(br#""}"#);
        }
        kind => {
            out.extend_from_slice(b"{\"");
            out.extend_from_slice(kind.name().as_bytes());
            out.extend_from_slice(b"\":");
            write_bare(out, value);
            out.push(b'}');
        }
    }
}

/// Appends a value without the object that names its type.
pub(crate) fn write_bare(out: &mut Vec<u8>, value: ValueRef<'_>) {
    match value.kind() {
        Kind::S => write_json_string(out, value.bytes()),
        Kind::N => {
            out.push(b'"');
            Number::write_text(value.bytes(), out);
            out.push(b'"');
        }
        Kind::B => write_json_string(out, BASE64_STANDARD.encode(value.bytes()).as_bytes()),
        Kind::Bool if value.bytes() == [0] => out.extend_from_slice(b"false"),
        Kind::Bool | Kind::Null => out.extend_from_slice(b"true"),
        Kind::L => write_all(out, b"[]", value.elements(), |out, v| v.write_json(out)),
        Kind::SS | Kind::NS | Kind::BS => write_all(out, b"[]", value.elements(), write_bare),
        Kind::M => write_map(out, value),
    }
}

fn write_map(out: &mut Vec<u8>, map: ValueRef<'_>) {
    let mut opening = b"{\"";
    for (name, value) in map.entries() {
        out.extend_from_slice(opening);
        opening = b",\"";
        write_escaped(out, name);
        write_typed(out, b"\":", value);
    }
    out.extend_from_slice(if opening[0] == b'{' { b"{}" } else { b"}" });
}

fn write_all<T>(
    out: &mut Vec<u8>,
    [open, close]: &[u8; 2],
    parts: impl Iterator<Item = T>,
    write: impl Fn(&mut Vec<u8>, T),
) {
    out.push(*open);
    for (position, part) in parts.enumerate() {
        if position > 0 {
            out.push(b',');
        }
        write(out, part);
    }
    out.push(*close);
}

/// Appends UTF-8 as a JSON string. Stored text is already valid, so it is not checked again.
pub fn write_json_string(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    write_escaped(out, text);
    out.push(b'"');
}

#[inline(always)]
pub(crate) fn write_escaped(out: &mut Vec<u8>, text: &[u8]) {
    if needs_escapes(text) { write_with_escapes(out, text) } else { out.extend_from_slice(text) }
}

#[cold]
fn write_with_escapes(out: &mut Vec<u8>, text: &[u8]) {
    for &byte in text {
        let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            ..0x20 => out.extend([b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte & 15)]),
            _ => out.push(byte),
        }
    }
}

/// With fixed lengths and no early exit, many bytes are checked at once. The last chunk overlaps the
/// one before it, which leaves no tail to check byte by byte.
#[inline(always)]
fn needs_escapes(text: &[u8]) -> bool {
    fn any_special(bytes: &[u8]) -> bool {
        bytes.iter().fold(false, |found, &b| found | (b < 0x20) | (b == b'"') | (b == b'\\'))
    }
    // Taking `n` from each byte sets the top bit of one that was lower. Xor makes a given byte zero.
    fn any_special_in(word: u64) -> bool {
        let each = |byte: u8| u64::from_ne_bytes([byte; 8]);
        let below = |word: u64, n| word.wrapping_sub(each(n)) & !word & each(0x80);
        (below(word, 0x20) | below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1)) != 0
    }
    if let Some(last) = text.last_chunk::<16>() {
        any_special(last) || text.as_chunks::<16>().0.iter().any(|chunk| any_special(chunk))
    } else if let (Some(first), Some(last)) = (text.first_chunk(), text.last_chunk()) {
        any_special_in(u64::from_ne_bytes(*first)) | any_special_in(u64::from_ne_bytes(*last))
    } else if let (Some(first), Some(last)) = (text.first_chunk(), text.last_chunk()) {
        let [first, last] = [*first, *last].map(|half| u64::from(u32::from_ne_bytes(half)));
        any_special_in(first << 32 | last)
    } else {
        any_special(text)
    }
}

pub(crate) mod binary {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &[u8], out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(input)?).map_err(Error::custom)
    }
}

pub(crate) mod binary_set {
    use std::collections::BTreeSet;

    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    type Set = BTreeSet<Vec<u8>>;

    pub fn serialize<S: Serializer>(set: &Set, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(set.iter().map(|bytes| BASE64_STANDARD.encode(bytes)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Set, D::Error> {
        let members = Vec::<String>::deserialize(input)?;
        members.iter().map(|text| BASE64_STANDARD.decode(text).map_err(Error::custom)).collect()
    }
}

pub(crate) mod null {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bool(true)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<(), D::Error> {
        bool::deserialize(input).map(drop)
    }
}
