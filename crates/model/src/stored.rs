//! Items and values as bytes.
//!
//! The encoding is canonical: attributes and set members are sorted, and a number has one form
//! whose bytes sort as numbers do. So equal values have equal bytes, and strings, numbers and
//! binaries compare as their payloads. `docs/internals/format.md` gives the layout.
//!
//! Reading never panics: it stops where the bytes stop making sense. The store's checksums are
//! what finds damage.

use std::cmp::Ordering;
use std::{fmt, iter};

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Item, Kind, MAX_DEPTH, MAX_NAME_BYTES, Number, Value, item_size, varint};

const HEADER: usize = 4;

/// An encoded item: its billed size, then its attributes.
#[derive(Clone, PartialEq, Eq)]
pub struct StoredItem(Vec<u8>);

/// A borrowed [`StoredItem`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ItemRef<'a>(&'a [u8]);

/// An encoded value, such as a constant that a filter compares with many stored ones.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Value", into = "Value")]
pub struct StoredValue {
    kind: Kind,
    payload: Vec<u8>,
}

/// A value inside an encoded item. `==` is DynamoDB's equality.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ValueRef<'a> {
    kind: Kind,
    payload: &'a [u8],
}

impl StoredItem {
    /// Encodes an item.
    pub fn new(item: &Item) -> Self {
        let size = item_size(item);
        let mut out = Vec::with_capacity(HEADER + size + 4 * item.len());
        out.extend((size as u32).to_le_bytes());
        push_entries(&mut out, item);
        Self(out)
    }

    /// Encodes attributes that are taken from other items. No two may have the same name.
    pub fn from_attributes<'a>(mut attributes: Vec<(&'a [u8], ValueRef<'a>)>) -> Self {
        attributes.sort_unstable_by_key(|(name, _)| *name);
        Self::from_sorted(attributes.into_iter())
    }

    fn from_sorted<'a>(attributes: impl Iterator<Item = (&'a [u8], ValueRef<'a>)>) -> Self {
        let mut out = vec![0; HEADER];
        let mut size = 0;
        for (name, value) in attributes {
            size += name.len() + value.size();
            varint::push(&mut out, name);
            out.push(value.kind as u8);
            varint::push(&mut out, value.payload);
        }
        out[..HEADER].copy_from_slice(&(size as u32).to_le_bytes());
        Self(out)
    }

    /// Takes bytes that [`into_bytes`](Self::into_bytes) gave.
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    /// Takes any bytes, if they are exactly some item's encoding.
    pub fn verified(bytes: &[u8]) -> Option<Self> {
        let item = ItemRef(bytes);
        let shallow = item.iter().all(|(_, value)| value.is_within(MAX_DEPTH));
        shallow.then(|| Self::new(&item.to_item())).filter(|again| again.0 == bytes)
    }

    /// The encoding.
    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    /// Borrows the item to read it.
    #[inline]
    pub fn view(&self) -> ItemRef<'_> {
        ItemRef(&self.0)
    }
}

impl<'a> ItemRef<'a> {
    /// The item with no attributes, which is how a condition sees one that does not exist.
    pub const EMPTY: ItemRef<'static> = ItemRef(&[0; HEADER]);

    /// Reads bytes that a [`StoredItem`] gave.
    #[inline]
    pub fn from_bytes(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// The encoding.
    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    /// The bytes that DynamoDB bills for the item.
    #[inline]
    pub fn size(self) -> usize {
        self.0.first_chunk().map_or(0, |header| u32::from_le_bytes(*header) as usize)
    }

    /// The item as a map value.
    #[inline]
    pub fn as_map(self) -> ValueRef<'a> {
        ValueRef { kind: Kind::M, payload: self.0.get(HEADER..).unwrap_or_default() }
    }

    /// One attribute.
    #[inline]
    pub fn get(self, name: &str) -> Option<ValueRef<'a>> {
        self.as_map().get(name)
    }

    /// The attributes in order of their names, which are UTF-8.
    #[inline]
    pub fn iter(self) -> impl Iterator<Item = (&'a [u8], ValueRef<'a>)> {
        self.as_map().entries()
    }

    /// Whether DynamoDB would take its names and sets: none is empty, and no name is too long.
    pub fn is_valid(self) -> bool {
        self.as_map().is_valid()
    }

    /// A copy with only the attributes whose names `keep` accepts.
    pub fn select(self, keep: impl Fn(&[u8]) -> bool) -> StoredItem {
        StoredItem::from_sorted(self.iter().filter(|(name, _)| keep(name)))
    }

    /// An owned copy.
    pub fn to_stored(self) -> StoredItem {
        StoredItem(self.0.to_vec())
    }

    /// Decodes the item into a tree.
    pub fn to_item(self) -> Item {
        self.as_map().decode_entries()
    }
}

impl StoredValue {
    /// Encodes a value.
    pub fn new(value: &Value) -> Self {
        let mut payload = Vec::new();
        push_payload(&mut payload, value);
        Self { kind: value.kind(), payload }
    }

    /// Borrows the value to read it.
    #[inline]
    pub fn view(&self) -> ValueRef<'_> {
        ValueRef { kind: self.kind, payload: &self.payload }
    }
}

impl<'a> ValueRef<'a> {
    /// The value's type.
    #[inline]
    pub fn kind(self) -> Kind {
        self.kind
    }

    /// A string's UTF-8 or a binary's bytes. For other types, their encoding.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.payload
    }

    /// The number, if it is one.
    pub fn as_number(self) -> Option<Number> {
        Number::decode(self.payload_if(self.kind == Kind::N))
    }

    /// The order of two strings, two numbers or two binaries. Other pairs have none.
    #[inline]
    pub fn compare(self, other: ValueRef<'_>) -> Option<Ordering> {
        (self.kind == other.kind && matches!(self.kind, Kind::S | Kind::N | Kind::B))
            .then(|| self.payload.cmp(other.payload))
    }

    /// A map's attribute.
    #[inline]
    pub fn get(self, name: &str) -> Option<Self> {
        let (name, mut rest) = (name.as_bytes(), self.payload_if(self.kind == Kind::M));
        loop {
            let (found, value) = (varint::take(&mut rest)?, Self::take(&mut rest)?);
            // Names are sorted, so their first bytes mostly decide without a call to compare them.
            match found.first().cmp(&name.first()) {
                Ordering::Equal if found == name => return Some(value),
                Ordering::Greater => return None,
                _ => {}
            }
        }
    }

    /// A map's attributes. Other types have none.
    #[inline]
    pub fn entries(self) -> impl Iterator<Item = (&'a [u8], Self)> {
        let mut rest = self.payload_if(self.kind == Kind::M);
        iter::from_fn(move || Some((varint::take(&mut rest)?, Self::take(&mut rest)?)))
    }

    /// A list's elements or a set's members. Other types have none.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        let member = self.kind.member();
        let mut rest = self.payload_if(self.kind == Kind::L || member.is_some());
        iter::from_fn(move || match member {
            Some(kind) => Some(Self { kind, payload: varint::take(&mut rest)? }),
            None => Self::take(&mut rest),
        })
    }

    /// The same as [`Value::size`].
    pub fn size(self) -> usize {
        match self.kind {
            Kind::S | Kind::B => self.payload.len(),
            Kind::N => self.number().size(),
            Kind::Bool | Kind::Null => 1,
            Kind::L => self.elements().fold(3, |sum, element| sum + 1 + element.size()),
            Kind::M => self.entries().fold(3, |sum, (name, v)| sum + 1 + name.len() + v.size()),
            Kind::SS | Kind::NS | Kind::BS => self.elements().map(Self::size).sum(),
        }
    }

    /// An owned copy.
    pub fn to_stored(self) -> StoredValue {
        StoredValue { kind: self.kind, payload: self.payload.to_vec() }
    }

    /// Decodes the value into a tree.
    pub fn to_value(self) -> Value {
        match self.kind {
            Kind::S => Value::S(text(self.payload)),
            Kind::N => Value::N(self.number()),
            Kind::B => Value::B(self.payload.to_vec()),
            Kind::Bool => Value::Bool(self.payload == [1]),
            Kind::Null => Value::Null,
            Kind::L => Value::L(self.elements().map(Self::to_value).collect()),
            Kind::M => Value::M(self.decode_entries()),
            Kind::SS => Value::SS(self.elements().map(|member| text(member.payload)).collect()),
            Kind::NS => Value::NS(self.elements().map(Self::number).collect()),
            Kind::BS => Value::BS(self.elements().map(|member| member.payload.to_vec()).collect()),
        }
    }

    pub(crate) fn number(self) -> Number {
        self.as_number().unwrap_or(Number::ZERO)
    }

    fn decode_entries(self) -> Item {
        // Collecting would first gather them in a list and sort it. Of two with one name, the last stays.
        let mut item = Item::new();
        item.extend(self.entries().map(|(name, value)| (text(name), value.to_value())));
        item
    }

    fn is_valid(self) -> bool {
        let is_name = |name: &[u8]| (1..=MAX_NAME_BYTES).contains(&name.len());
        match self.kind {
            Kind::M => self.entries().all(|(name, value)| is_name(name) && value.is_valid()),
            Kind::L => self.elements().all(Self::is_valid),
            Kind::SS | Kind::NS | Kind::BS => !self.payload.is_empty(),
            _ => true,
        }
    }

    fn is_within(self, depth: usize) -> bool {
        let inner = self.entries().map(|(_, value)| value);
        let mut inner = inner.chain(self.elements().filter(|_| self.kind == Kind::L));
        depth > 0 && inner.all(|value| value.is_within(depth - 1))
    }

    #[inline]
    fn payload_if(self, right_kind: bool) -> &'a [u8] {
        if right_kind { self.payload } else { &[] }
    }

    #[inline]
    fn take(input: &mut &'a [u8]) -> Option<Self> {
        let kind = *Kind::ALL.get(usize::from(*input.split_off_first()?))?;
        Some(Self { kind, payload: varint::take(input)? })
    }
}

fn text(bytes: &[u8]) -> String {
    // The lossy check is several times slower than the strict one, and only damage needs it.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes).into(), str::to_owned)
}

fn push_entries(out: &mut Vec<u8>, map: &Item) {
    for (name, value) in map {
        varint::push(out, name.as_bytes());
        push_value(out, value);
    }
}

fn push_value(out: &mut Vec<u8>, value: &Value) {
    out.push(value.kind() as u8);
    match value {
        Value::S(text) => varint::push(out, text.as_bytes()),
        _ => varint::push_with(out, |out| push_payload(out, value)),
    }
}

fn push_payload(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::S(text) => out.extend_from_slice(text.as_bytes()),
        Value::N(number) => number.encode(out),
        Value::B(bytes) => out.extend_from_slice(bytes),
        Value::Bool(truth) => out.push(u8::from(*truth)),
        Value::Null => {}
        Value::L(list) => list.iter().for_each(|element| push_value(out, element)),
        Value::M(map) => push_entries(out, map),
        Value::SS(set) => set.iter().for_each(|text| varint::push(out, text.as_bytes())),
        Value::NS(set) => set.iter().for_each(|n| varint::push_with(out, |out| n.encode(out))),
        Value::BS(set) => set.iter().for_each(|bytes| varint::push(out, bytes)),
    }
}

/// Reads DynamoDB's JSON as an [`Item`] does, but makes no tree of the item's own attributes.
impl<'de> Deserialize<'de> for StoredItem {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Attributes)
    }
}

struct Attributes;

impl<'de> Visitor<'de> for Attributes {
    type Value = StoredItem;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an item")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut attributes: A) -> Result<StoredItem, A::Error> {
        let (mut out, mut size) = (Vec::with_capacity(256), 0);
        out.resize(HEADER, 0);
        while let Some((name, value)) = attributes.next_entry::<String, Value>()? {
            size += name.len() + value.size();
            varint::push(&mut out, name.as_bytes());
            push_value(&mut out, &value);
        }
        out[..HEADER].copy_from_slice(&(size as u32).to_le_bytes());
        let is_canonical = ItemRef(&out).iter().is_sorted_by(|(a, _), (b, _)| a < b);
        Ok(if is_canonical { StoredItem(out) } else { StoredItem::new(&ItemRef(&out).to_item()) })
    }
}

impl From<Value> for StoredValue {
    fn from(value: Value) -> Self {
        Self::new(&value)
    }
}

impl From<StoredValue> for Value {
    fn from(value: StoredValue) -> Self {
        value.view().to_value()
    }
}

impl fmt::Debug for StoredItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

impl fmt::Debug for ItemRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_item().fmt(f)
    }
}

impl fmt::Debug for StoredValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

impl fmt::Debug for ValueRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_value().fmt(f)
    }
}
