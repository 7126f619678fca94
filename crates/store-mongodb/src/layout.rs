//! Where keys, tallies, fences and logs live in the one collection.
//!
//! A document's `_id` is its space followed by its key, as text, because MongoDB sorts binary
//! values by length first. Its *group* is the key's first byte modulo [`GROUPS`], and the shard
//! key is the group's hash, then the `_id`. So each space spreads over all shards from its first
//! write, without a collection of its own, while keys that begin alike stay together.
//!
//! One document for a space's tally and fence would make all of its commits conflict. It has 256
//! *stripes* instead, eight in each group, and a commit uses one in the group of its item.

use base64::Engine;
use base64::alphabet::Alphabet;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use mongodb::bson::{Document, RawDocument, RawDocumentBuf, doc, rawdoc};
use sparsedb_store::{Error, Range, Record, Result, Space, Version};

/// The number of this layout, kept in the database.
pub const NUMBER: i32 = 1;
/// The collection.
pub const RECORDS: &str = "records";

/// Every document: its group.
pub const GROUP: &str = "g";
/// A key: the version, never zero.
pub const VERSION: &str = "v";
/// A key: the value.
pub const VALUE: &str = "d";
/// A key or a stripe: a number that means nothing, changed in order to lock the document.
pub const TOUCHES: &str = "t";
/// A stripe: the space's fence.
pub const EPOCH: &str = "e";
/// A stripe: its share of the tally's items.
pub const ITEMS: &str = "n";
/// A stripe: its share of the tally's bytes.
pub const BYTES: &str = "b";
/// A stripe: when a commit that sets the fence asked others to stand back.
pub const HELD_AT: &str = "h";
/// The head of a lane: the last position given out.
pub const POSITION: &str = "p";

/// Logs have as many lanes, so that a lane lies in the group of the keys that choose it.
pub const GROUPS: u8 = 32;

/// Unpadded base64 whose digits ascend in ASCII sorts as its bytes do.
const ORDERED: GeneralPurpose =
    match Alphabet::new("-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz") {
        Ok(alphabet) => GeneralPurpose::new(&alphabet, NO_PAD),
        Err(_) => panic!("the alphabet has 64 different digits"),
    };

/// The group of a key.
pub fn group(key: &[u8]) -> u8 {
    key.first().map_or(0, |first| first % GROUPS)
}

/// One of a space's stripes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stripe(pub u8);

impl Stripe {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..=u8::MAX).map(Self)
    }

    pub fn in_group(group: u8) -> impl Iterator<Item = Self> {
        (group..=u8::MAX).step_by(GROUPS.into()).map(Self)
    }

    pub fn any() -> Self {
        Self(fastrand::u8(..))
    }
}

/// The shard key of one document.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub id: String,
    pub group: i32,
}

impl Address {
    pub fn key(space: Space, key: &[u8]) -> Self {
        let mut id = within(space, ":");
        ORDERED.encode_string(key, &mut id);
        Self { id, group: group(key).into() }
    }

    pub fn stripe(space: Space, Stripe(stripe): Stripe) -> Self {
        Self { id: within(space, &format!("s{stripe:02x}")), group: group(&[stripe]).into() }
    }

    pub fn head(space: Space, lane: u8) -> Self {
        Self { id: within(space, &format!("h{lane:02x}")), group: group(&[lane]).into() }
    }

    /// Matches this document, and tells a router which shard has it.
    pub fn filter(&self) -> RawDocumentBuf {
        rawdoc! { "_id": self.id.as_str(), GROUP: self.group }
    }
}

fn within(space: Space, rest: &str) -> String {
    format!("{:016x}{rest}", space.0)
}

/// Matches these documents.
pub fn any_of<'a>(addresses: impl Iterator<Item = &'a Address>) -> Document {
    let (ids, groups): (Vec<_>, Vec<_>) = addresses.map(|at| (at.id.as_str(), at.group)).unzip();
    doc! { "_id": { "$in": ids }, GROUP: { "$in": groups } }
}

/// Matches the keys of a range. It names their group if they share one, to spare the other shards.
pub fn keys_in(range: &Range) -> Document {
    let start = Address::key(range.space, &range.start);
    let Some(end) = &range.end else {
        return doc! { "_id": { "$gte": start.id, "$lt": within(range.space, ";") } };
    };
    let mut filter = doc! { "_id": { "$gte": start.id, "$lt": Address::key(range.space, end).id } };
    let last_first_byte = match end.as_slice() {
        [only] => only.checked_sub(1),
        longer => longer.first().copied(),
    };
    if last_first_byte == Some(range.start.first().copied().unwrap_or(0)) {
        filter.insert(GROUP, start.group);
    }
    filter
}

/// Matches a space's keys, then its heads, then its stripes.
pub fn whole_space(space: Space) -> Document {
    doc! { "_id": { "$gte": within(space, ""), "$lt": within(space, "~") } }
}

/// Matches a space's stripes.
pub fn stripes_of(space: Space) -> RawDocumentBuf {
    rawdoc! { "_id": { "$gte": within(space, "s"), "$lt": within(space, "t") } }
}

/// Matches a space's documents up to and including one.
pub fn space_through(space: Space, last_id: &str) -> RawDocumentBuf {
    rawdoc! { "_id": { "$gte": within(space, ""), "$lte": last_id } }
}

pub fn id(document: &RawDocument) -> Result<&str> {
    document.get_str("_id").map_err(damaged)
}

/// The key that a document stands for.
pub fn key(document: &RawDocument) -> Result<Vec<u8>> {
    let (_, digits) = id(document)?.split_once(':').ok_or_else(|| damaged("not a key"))?;
    ORDERED.decode(digits).map_err(damaged)
}

/// A key's version and value.
pub fn contents(document: &RawDocument) -> Result<(Version, &[u8])> {
    let version = document.get_i64(VERSION).map_err(damaged)?;
    let value = document.get_binary(VALUE).map_err(damaged)?;
    Ok((Version(version.cast_unsigned()), value.bytes))
}

pub fn record(document: &RawDocument) -> Result<Record> {
    contents(document).map(|(version, value)| Record { version, value: value.to_vec() })
}

/// A field of a stripe or a head; zero until it is first written.
pub fn number(document: &RawDocument, field: &str) -> Result<i64> {
    match document.get(field).map_err(damaged)? {
        Some(value) => value.as_i64().ok_or_else(|| damaged(format!("{field} is not an integer"))),
        None => Ok(0),
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Damaged(format!("a document in the {RECORDS} collection is not sparsedb's: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn short_key(random: &mut fastrand::Rng) -> Vec<u8> {
        (0..random.usize(..6)).map(|_| [0, 1, 3, 4, 31, 32, 128, 255][random.usize(..8)]).collect()
    }

    #[test]
    fn ids_sort_as_their_keys_do_and_give_them_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let (left, right) = (short_key(&mut random), short_key(&mut random));
            let (at, other) = (Address::key(Space(7), &left), Address::key(Space(7), &right));
            assert_eq!(at.id.cmp(&other.id), left.cmp(&right), "{left:?} {right:?}");
            assert_eq!(key(&at.filter()).unwrap(), left);
        }
    }

    #[test]
    fn a_range_names_a_group_only_if_all_of_its_keys_are_in_it() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut targeted = 0;
        for _ in 0..20_000 {
            let mut keys = [(); 3].map(|()| short_key(&mut random));
            keys.sort();
            let [start, inside, end] = keys;
            let range = Range { start, end: Some(end.clone()), ..Range::all(Space(1)) };
            if let (Ok(named), true) = (keys_in(&range).get_i32(GROUP), inside < end) {
                assert_eq!(named, i32::from(group(&inside)), "{range:?} {inside:?}");
                targeted += 1;
            }
        }
        assert!(targeted > 100);
    }

    #[test]
    fn addresses_are_those_of_layout_one() {
        let at = |id: &str, group| Address { id: id.into(), group };
        assert_eq!(Address::key(Space(26), b"abc"), at("000000000000001a:NL8Y", 1));
        assert_eq!(Address::stripe(Space(26), Stripe(255)), at("000000000000001asff", 31));
        assert_eq!(Address::head(Space(26), 3), at("000000000000001ah03", 3));
    }
}
