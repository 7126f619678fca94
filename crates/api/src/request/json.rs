//! A request's JSON, parsed once into one flat list.
//!
//! A tree would cost an allocation for each attribute value. Here each value is a small node, a
//! list or object is followed by its contents, and text stays in the body unless it had escapes.
//! Memory is bounded by [`MAX_NODES`], and whatever walks the nodes by [`MAX_DEPTH`].

use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::error::{Error, Result};

/// More than a 16 MB batch of items holds.
pub(super) const MAX_NODES: usize = 1 << 22;

/// Deeper than any valid request. What lies below is skipped, and stands as [`JsonView::TooDeep`].
const MAX_DEPTH: usize = 126;

#[derive(Clone, Copy)]
enum JsonNode {
    Null,
    Flag(bool),
    Number(f64),
    Integer(i64),
    /// Offsets past the body's end are in the unescaped text.
    Text {
        start: u32,
        len: u32,
    },
    /// `end` is the index of the first node after the contents.
    List {
        len: u32,
        end: u32,
    },
    /// The contents are names and values in turn.
    Object {
        len: u32,
        end: u32,
    },
    TooDeep,
}

/// A parsed body.
pub(crate) struct Document<'a> {
    body: &'a str,
    unescaped: String,
    nodes: Vec<JsonNode>,
}

impl<'a> Document<'a> {
    pub(crate) fn parse(body: &'a [u8]) -> Result<Self> {
        let refuse = |cause: &dyn fmt::Display| {
            Error::serialization(format!("The request body cannot be read as JSON: {cause}"))
        };
        if i32::try_from(body.len()).is_err() {
            return Err(refuse(&"it is too long"));
        }
        let body = str::from_utf8(body).map_err(|cause| refuse(&cause))?;
        let nodes = Vec::with_capacity((body.len() / 4).min(4096));
        let mut document = Self { body, unescaped: String::new(), nodes };
        let mut parser = serde_json::Deserializer::from_str(body);
        Append { document: &mut document, depth: 0 }
            .deserialize(&mut parser)
            .and_then(|()| parser.end())
            .map_err(|cause| refuse(&cause))?;
        Ok(document)
    }

    pub(crate) fn root(&self) -> Json<'_> {
        Json { document: self, index: 0 }
    }
}

/// One value in a [`Document`], or the absence of one.
///
/// Accessors never fail: a member that is missing, null or of another type reads as `None` or as
/// empty. The shape's checks have refused wrong types before an operation looks.
#[derive(Clone, Copy)]
pub(crate) struct Json<'a> {
    document: &'a Document<'a>,
    index: usize,
}

/// What a [`Json`] is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum JsonView<'a> {
    Absent,
    Flag(bool),
    Number(f64),
    Text(&'a str),
    List,
    Object,
    TooDeep,
}

impl<'a> Json<'a> {
    #[inline]
    fn node(self) -> &'a JsonNode {
        self.document.nodes.get(self.index).unwrap_or(&JsonNode::Null)
    }

    fn at(self, index: usize) -> Self {
        Self { index, ..self }
    }

    #[inline]
    fn next_sibling(self) -> Self {
        match *self.node() {
            JsonNode::List { end, .. } | JsonNode::Object { end, .. } => self.at(end as usize),
            _ => self.at(self.index + 1),
        }
    }

    #[inline]
    pub(crate) fn view(self) -> JsonView<'a> {
        match *self.node() {
            JsonNode::Null => JsonView::Absent,
            JsonNode::Flag(flag) => JsonView::Flag(flag),
            JsonNode::Number(number) => JsonView::Number(number),
            JsonNode::Integer(number) => JsonView::Number(number as f64),
            JsonNode::Text { .. } => JsonView::Text(self.text().unwrap_or_default()),
            JsonNode::List { .. } => JsonView::List,
            JsonNode::Object { .. } => JsonView::Object,
            JsonNode::TooDeep => JsonView::TooDeep,
        }
    }

    /// An object's member. Of two with one name, the last counts.
    pub(crate) fn get(self, name: &str) -> Self {
        let (nodes, mut found) = (&self.document.nodes, self.at(usize::MAX));
        let JsonNode::Object { end, .. } = *self.node() else { return found };
        let mut member = self.index + 1;
        while member < end as usize {
            let value = self.at(member + 1);
            // Most look-ups are for members that are absent, and lengths alone tell that.
            if matches!(nodes[member], JsonNode::Text { len, .. } if len as usize == name.len())
                && self.at(member).text() == Some(name)
            {
                found = value;
            }
            member = value.next_sibling().index;
        }
        found
    }

    /// Whether any part of the request, not only of this value, lies too deep to be kept.
    pub(crate) fn is_in_deep_request(self) -> bool {
        self.document.nodes.iter().any(|node| matches!(node, JsonNode::TooDeep))
    }

    pub(crate) fn is_present(self) -> bool {
        !matches!(self.node(), JsonNode::Null)
    }

    pub(crate) fn present(self) -> Option<Self> {
        self.is_present().then_some(self)
    }

    #[inline]
    pub(crate) fn text(self) -> Option<&'a str> {
        let JsonNode::Text { start, len } = *self.node() else { return None };
        let Document { body, unescaped, .. } = self.document;
        match (start as usize).checked_sub(body.len()) {
            None => body.get(start as usize..(start + len) as usize),
            Some(start) => unescaped.get(start..start + len as usize),
        }
    }

    pub(crate) fn flag(self) -> Option<bool> {
        if let JsonNode::Flag(flag) = *self.node() { Some(flag) } else { None }
    }

    pub(crate) fn is_true(self) -> bool {
        self.flag() == Some(true)
    }

    /// DynamoDB drops the fraction of a number that should have been whole.
    pub(crate) fn integer(self) -> Option<i64> {
        match *self.node() {
            JsonNode::Integer(number) => Some(number),
            JsonNode::Number(number) => Some(number as i64),
            _ => None,
        }
    }

    pub(crate) fn number(self) -> Option<f64> {
        if let JsonView::Number(number) = self.view() { Some(number) } else { None }
    }

    /// A hash that ignores spacing, nulls and the order of members. Idempotency tokens store it.
    pub(crate) fn fingerprint(self) -> u64 {
        let chain = |seed, json: Self| xxh3_64_with_seed(&json.fingerprint().to_le_bytes(), seed);
        match self.view() {
            JsonView::Absent | JsonView::TooDeep => 0,
            JsonView::Flag(flag) => 1 + u64::from(flag),
            JsonView::Number(number) => number.to_bits(),
            JsonView::Text(text) => xxh3_64(text.as_bytes()),
            JsonView::List => self.elements().fold(3, chain),
            JsonView::Object => self
                .members()
                .filter(|(_, json)| json.is_present())
                .map(|(name, json)| chain(xxh3_64(name.as_bytes()), json))
                .fold(4, u64::wrapping_add),
        }
    }

    /// How many elements a list has, or members an object.
    pub(crate) fn len(self) -> usize {
        match *self.node() {
            JsonNode::List { len, .. } | JsonNode::Object { len, .. } => len as usize,
            _ => 0,
        }
    }

    pub(crate) fn elements(self) -> impl ExactSizeIterator<Item = Self> + Clone {
        let len = if let JsonNode::List { len, .. } = *self.node() { len } else { 0 };
        let mut next = self.at(self.index.wrapping_add(1));
        (0..len).map(move |_| {
            let element = next;
            next = element.next_sibling();
            element
        })
    }

    pub(crate) fn members(self) -> impl ExactSizeIterator<Item = (&'a str, Self)> + Clone {
        self.pairs().map(|(name, value)| (name.text().unwrap_or_default(), value))
    }

    fn pairs(self) -> impl ExactSizeIterator<Item = (Self, Self)> + Clone {
        let len = if let JsonNode::Object { len, .. } = *self.node() { len } else { 0 };
        let mut next = self.at(self.index.wrapping_add(1));
        (0..len).map(move |_| {
            let (name, value) = (next, next.at(next.index + 1));
            next = value.next_sibling();
            (name, value)
        })
    }
}

/// Lets a part of a request be stored or sent back as it came.
impl serde::Serialize for Json<'_> {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match *self.node() {
            JsonNode::Null | JsonNode::TooDeep => out.serialize_unit(),
            JsonNode::Flag(flag) => out.serialize_bool(flag),
            JsonNode::Number(number) => out.serialize_f64(number),
            JsonNode::Integer(number) => out.serialize_i64(number),
            JsonNode::Text { .. } => out.serialize_str(self.text().unwrap_or_default()),
            JsonNode::List { .. } => out.collect_seq(self.elements()),
            JsonNode::Object { .. } => out.collect_map(self.members()),
        }
    }
}

/// Appends the parser's next value to the document.
struct Append<'d, 'a> {
    document: &'d mut Document<'a>,
    depth: usize,
}

impl<'a> Append<'_, 'a> {
    fn push<E: de::Error>(&mut self, node: JsonNode) -> Result<(), E> {
        if self.document.nodes.len() == MAX_NODES {
            return Err(E::custom(format_args!("it holds more than {MAX_NODES} values")));
        }
        self.document.nodes.push(node);
        Ok(())
    }

    /// Appends a container. `next` appends one element or member, or says that there is none.
    fn container<E: de::Error>(
        mut self,
        node: fn(u32, u32) -> JsonNode,
        mut next: impl FnMut(&mut Self) -> Result<bool, E>,
    ) -> Result<(), E> {
        let index = self.document.nodes.len();
        self.push(JsonNode::Null)?;
        let mut len = 0;
        while next(&mut self)? {
            len += 1;
        }
        self.document.nodes[index] = node(len, self.document.nodes.len() as u32);
        Ok(())
    }

    fn child(&mut self) -> Append<'_, 'a> {
        Append { document: self.document, depth: self.depth + 1 }
    }
}

impl<'a> DeserializeSeed<'a> for Append<'_, 'a> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'a>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Append<'_, 'a> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E: de::Error>(mut self) -> Result<(), E> {
        self.push(JsonNode::Null)
    }

    fn visit_bool<E: de::Error>(mut self, flag: bool) -> Result<(), E> {
        self.push(JsonNode::Flag(flag))
    }

    fn visit_i64<E: de::Error>(mut self, number: i64) -> Result<(), E> {
        self.push(JsonNode::Integer(number))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<(), E> {
        self.visit_i64(number.try_into().unwrap_or(i64::MAX))
    }

    fn visit_f64<E: de::Error>(mut self, number: f64) -> Result<(), E> {
        self.push(JsonNode::Number(number))
    }

    fn visit_borrowed_str<E: de::Error>(mut self, text: &'a str) -> Result<(), E> {
        let start = text.as_ptr().addr() - self.document.body.as_ptr().addr();
        self.push(JsonNode::Text { start: start as u32, len: text.len() as u32 })
    }

    fn visit_str<E: de::Error>(mut self, text: &str) -> Result<(), E> {
        let start = self.document.body.len() + self.document.unescaped.len();
        self.document.unescaped.push_str(text);
        self.push(JsonNode::Text { start: start as u32, len: text.len() as u32 })
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut elements: A) -> Result<(), A::Error> {
        if self.depth == MAX_DEPTH {
            return IgnoredAny.visit_seq(elements).and_then(|_| self.push(JsonNode::TooDeep));
        }
        self.container(
            |len, end| JsonNode::List { len, end },
            |list| Ok(elements.next_element_seed(list.child())?.is_some()),
        )
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
        if self.depth == MAX_DEPTH {
            return IgnoredAny.visit_map(members).and_then(|_| self.push(JsonNode::TooDeep));
        }
        self.container(
            |len, end| JsonNode::Object { len, end },
            |object| match members.next_key_seed(object.child())? {
                Some(()) => members.next_value_seed(object.child()).map(|()| true),
                None => Ok(false),
            },
        )
    }
}
