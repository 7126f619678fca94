//! Writing replies.
//!
//! Operations on items write JSON straight into the reply's buffer with a [`JsonWriter`], so that an
//! item goes from stored bytes to the wire without becoming a tree. The others, where speed does
//! not matter, hand anything serialisable to [`Answer::json`].

use serde::Serialize;
use sparsedb_engine::memory;
use sparsedb_model::{ItemRef, ValueRef, write_json_string};

use crate::gaps::{Form, Gaps};

/// A buffer of this size is not worth drawing for.
const FREE_BYTES: usize = 4096;
/// A value that is larger as stored is measured before it is written. Its JSON may be 45 times that.
const MEASURED_BYTES: usize = 16 << 10;
/// Once a reply's JSON is this long, its further items are left as [`Gaps`].
const MOST_JSON_BYTES: usize = 8 << 20;

/// The answer to one request, with what the server's logs and metrics say about it.
#[derive(Debug, Clone)]
pub struct Reply {
    /// The HTTP status.
    pub status: u16,
    /// JSON.
    pub body: Vec<u8>,
    /// The items that `body` has gaps for. There are none unless the request ran with a
    /// [`Share`](memory::Share) of memory.
    pub gaps: Gaps,
    /// The operation's name. It comes from a fixed set, so it is safe as a metric's label.
    pub operation: &'static str,
    /// The exception's name, if the request was refused.
    pub error: Option<&'static str>,
    /// What the request consumed, whether or not the caller asked to be told.
    pub spent: Spent,
}

/// What a request has consumed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    /// Read capacity.
    pub read_units: f64,
    /// Write capacity.
    pub write_units: f64,
    /// The items and index entries that reads looked at, before any filter.
    pub items_read: u64,
}

impl Reply {
    /// The `operation` of a request that was refused before it was known.
    pub const NO_OPERATION: &str = "Unknown";

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.body.capacity() + self.gaps.bytes()
    }
}

/// The body of a successful reply.
pub(crate) struct Answer(pub(crate) Vec<u8>, pub(crate) Gaps);

impl From<Answer> for Reply {
    fn from(Answer(body, gaps): Answer) -> Self {
        let (operation, spent) = (Self::NO_OPERATION, Spent::default());
        Self { status: 200, body, gaps, operation, error: None, spent }
    }
}

impl Answer {
    /// An object whose members `write` writes.
    pub(crate) fn object(write: impl FnOnce(&mut JsonWriter)) -> Self {
        let mut out = JsonWriter::with_capacity(512);
        out.object(write);
        out.finish()
    }

    pub(crate) fn json(body: &impl Serialize) -> Self {
        let mut out = JsonWriter::default();
        out.json(body);
        out.finish()
    }
}

/// Appends JSON to a buffer, and puts in the commas.
#[derive(Default)]
pub(crate) struct JsonWriter {
    json: Vec<u8>,
    gaps: Gaps,
    /// How much of the buffer's capacity has been drawn for.
    drawn: usize,
}

impl JsonWriter {
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self { json: Vec::with_capacity(bytes), ..Self::default() }
    }

    /// The buffer, ready for exactly one JSON value to be appended.
    pub(crate) fn raw(&mut self) -> &mut Vec<u8> {
        // No complete value ends in one of these bytes.
        if !matches!(self.json.last(), None | Some(b'{' | b'[' | b':')) {
            self.json.push(b',');
        }
        &mut self.json
    }

    /// Ends an object or a list that was begun through [`raw`](Self::raw).
    pub(crate) fn close(&mut self, bracket: u8) {
        self.json.push(bracket);
    }

    /// Starts a member of the object being written. Its value must come next.
    pub(crate) fn member(&mut self, name: &str) -> &mut Self {
        self.text(name);
        self.json.push(b':');
        self
    }

    pub(crate) fn object(&mut self, members: impl FnOnce(&mut Self)) {
        self.raw().push(b'{');
        members(self);
        self.json.push(b'}');
    }

    pub(crate) fn list<T>(
        &mut self,
        elements: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        self.raw().push(b'[');
        elements.into_iter().for_each(|element| write(self, element));
        self.json.push(b']');
    }

    pub(crate) fn text(&mut self, text: &str) {
        write_json_string(self.raw(), text.as_bytes());
    }

    pub(crate) fn item(&mut self, item: ItemRef<'_>) {
        self.write_or_leave(item.as_map(), Form::Item, |json| item.write_json(json));
    }

    pub(crate) fn value(&mut self, value: ValueRef<'_>) {
        self.write_or_leave(value, Form::Value, |json| value.write_json(json));
    }

    /// Writes a value if there is room for its JSON, and else leaves a gap for it.
    fn write_or_leave(
        &mut self,
        value: ValueRef<'_>,
        form: Form,
        write: impl FnOnce(&mut Vec<u8>),
    ) {
        let (start, stored) = (self.raw().len(), value.bytes().len());
        if self.gaps.is_empty() {
            // Writing a small value is the quickest way to learn its length.
            let expected = if stored > MEASURED_BYTES { value.json_length() } else { stored + 128 };
            if start + expected <= MOST_JSON_BYTES || !memory::is_counted() {
                self.json.reserve(expected);
                if self.draw_for_capacity() {
                    write(&mut self.json);
                    if self.draw_for_capacity() {
                        return;
                    }
                }
            }
            // The allocator keeps all of a large buffer's addresses if it is only shrunk.
            self.json = self.json[..start].to_vec();
        }
        self.gaps.leave(&mut self.json, value, form);
    }

    /// Returns whether the buffer may be as large as it is.
    fn draw_for_capacity(&mut self) -> bool {
        let capacity = self.json.capacity();
        capacity <= FREE_BYTES.max(self.drawn)
            || memory::try_draw_spare(capacity - std::mem::replace(&mut self.drawn, capacity))
    }

    /// A number, a flag or anything else that serde can write.
    pub(crate) fn json(&mut self, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer(self.raw(), value).expect("replies have only text for map keys");
    }

    /// The memory that has been filled.
    pub(crate) fn len(&self) -> usize {
        self.json.len() + self.gaps.bytes()
    }

    pub(crate) fn finish(self) -> Answer {
        Answer(self.json, self.gaps)
    }
}
