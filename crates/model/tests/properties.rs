//! Seeded properties of numbers and of the item and key encodings.

#![allow(clippy::unwrap_used, reason = "a failed unwrap is a failed test")]

use std::cmp::Ordering;
use std::ops::{Bound, RangeBounds};

use bigdecimal::BigDecimal;
use proptest::collection::{btree_map, btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sparsedb_model::{
    Item, ItemRef, JsonPieces, KeyAttribute, KeyCondition, KeySchema, KeyType, Number, NumberError,
    Segment, SortRange, StoredItem, StoredValue, Value, item_size,
};

fn number_text() -> impl Strategy<Value = String> {
    prop_oneof![
        "-?[0-9]{1,3}(\\.[0-9]{0,3})?",
        "-?[0-9]{1,19}\\.[0-9]{1,19}",
        "-?[19]{37,38}",
        "-?[0-9]{1,38}[eE]-?[0-8]?[0-9]",
    ]
}

fn number() -> impl Strategy<Value = Number> {
    number_text().prop_filter_map("in range", |text| text.parse().ok())
}

/// Few distinct bytes, so that prefixes, escapes and ties are common.
fn bytes() -> impl Strategy<Value = Vec<u8>> {
    vec(prop::sample::select(vec![0, 1, 2, 254, 255]), 1..4)
}

fn text() -> impl Strategy<Value = String> {
    "[\0\x01a\"\\\\é\u{ffff}😀]{1,3}"
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        text().prop_map(Value::S),
        "x{0,300}".prop_map(Value::S),
        number().prop_map(Value::N),
        bytes().prop_map(Value::B),
        any::<bool>().prop_map(Value::Bool),
        Just(Value::Null),
        btree_set(text(), 1..4).prop_map(Value::SS),
        btree_set(number(), 1..4).prop_map(Value::NS),
        btree_set(bytes(), 1..4).prop_map(Value::BS),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        let list = vec(inner.clone(), 0..3).prop_map(Value::L);
        prop_oneof![list, btree_map(text(), inner, 0..3).prop_map(Value::M)]
    })
}

/// Key values of one type.
fn key_values(count: usize) -> impl Strategy<Value = Vec<Value>> {
    prop_oneof![
        vec(text().prop_map(Value::S), count),
        vec(number().prop_map(Value::N), count),
        vec(bytes().prop_map(Value::B), count),
    ]
}

/// DynamoDB's order, worked out without our encodings: UTF-8 bytes, unsigned bytes, decimals.
fn order(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::S(a), Value::S(b)) => a.as_bytes().cmp(b.as_bytes()),
        (Value::B(a), Value::B(b)) => a.cmp(b),
        (Value::N(a), Value::N(b)) => exact(*a).cmp(&exact(*b)),
        _ => unreachable!("key values share a type"),
    }
}

fn exact(number: Number) -> BigDecimal {
    number.to_string().parse().unwrap()
}

/// The key of an item in partition "p" with these sort values.
fn key(sort: &[&Value]) -> Vec<u8> {
    let attribute =
        |(n, v): (usize, &&Value)| KeyAttribute::new(n.to_string(), KeyType::of(v.kind()).unwrap());
    let schema = KeySchema {
        partition: vec![KeyAttribute::new("p", KeyType::S)],
        sort: sort.iter().enumerate().map(attribute).collect(),
    };
    let values = [Value::from("p")].into_iter().chain(sort.iter().copied().cloned());
    let item: Item = schema.attributes().map(|a| a.name.clone()).zip(values).collect();
    schema.encode(StoredItem::new(&item).view()).unwrap()
}

fn query(range: SortRange) -> KeyCondition {
    KeyCondition { range: Some(range), ..KeyCondition::partition(vec![Value::from("p").into()]) }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(500)
    })]

    #[test]
    fn a_number_reads_back_exactly(text in number_text()) {
        prop_assert_eq!(exact(text.parse().unwrap()), text.parse::<BigDecimal>().unwrap());
    }

    #[test]
    fn a_sum_is_exact_or_has_too_many_digits(a in number(), b in number()) {
        let sum = (exact(a) + exact(b)).normalized();
        match a.checked_add(b) {
            Ok(ours) => prop_assert_eq!(exact(ours), sum),
            Err(_) => prop_assert!(sum.digits() > 38),
        }
        prop_assert_eq!(a.cmp(&b), exact(a).cmp(&exact(b)));
    }

    #[test]
    fn key_bytes_sort_as_dynamodb_sorts_values(first in key_values(2), second in key_values(2)) {
        let expected = order(&first[0], &first[1]).then(order(&second[0], &second[1]));
        prop_assert_eq!(key(&[&first[0], &second[0]]).cmp(&key(&[&first[1], &second[1]])), expected);
    }

    #[test]
    fn a_key_range_holds_just_the_matching_keys(values in key_values(3), ends in [0..3, 0..3], next in bytes()) {
        let bound = |value: &Value, end| match end {
            0 => Bound::Included(StoredValue::new(value)),
            1 => Bound::Excluded(StoredValue::new(value)),
            _ => Bound::Unbounded,
        };
        let subject = key(&[&values[2], &Value::B(next)]);
        let within = SortRange::Within(bound(&values[0], ends[0]), bound(&values[1], ends[1]));
        let reaches = |side: Ordering, end| match end {
            0 => (Ordering::Equal..).contains(&side),
            1 => (Bound::Excluded(Ordering::Equal), Bound::Unbounded).contains(&side),
            _ => true,
        };
        let expected = reaches(order(&values[2], &values[0]), ends[0])
            && reaches(order(&values[1], &values[2]), ends[1]);
        prop_assert_eq!(query(within).key_range().contains(&subject), expected);
    }

    #[test]
    fn begins_with_holds_just_the_keys_with_the_prefix(whole in bytes(), prefix in bytes()) {
        let range = query(SortRange::BeginsWith(Value::B(prefix.clone()).into())).key_range();
        prop_assert_eq!(range.contains(&key(&[&Value::B(whole.clone())])), whole.starts_with(&prefix));
    }

    #[test]
    fn each_key_is_in_one_segment(key in vec(any::<u8>(), 5), total in 1..40u32) {
        let holders = (0..total).filter(|&index| Segment { index, total }.key_range().contains(&key));
        prop_assert_eq!(holders.count(), 1);
    }

    #[test]
    fn an_item_survives_its_encodings(item in btree_map(text(), value(), 0..4)) {
        let stored = StoredItem::new(&item);
        prop_assert_eq!(&stored.view().to_item(), &item);
        prop_assert_eq!(stored.view().size(), item_size(&item));
        prop_assert_eq!(&stored.view().select(|_| true), &stored);
        prop_assert!(StoredItem::verified(stored.view().as_bytes()).is_some());

        let mut json = Vec::new();
        stored.view().write_json(&mut json);
        prop_assert_eq!(&serde_json::from_slice::<Item>(&json).unwrap(), &item);
        let escapes = json.iter().filter(|byte| **byte == b'\\').count();
        prop_assert!(stored.view().as_map().json_length() + 5 * escapes >= json.len());
        prop_assert_eq!(&serde_json::from_slice::<StoredItem>(&json).unwrap(), &stored);
        // Amazon gives attributes in any order.
        let member = |(name, value)| format!("{}:{}", serde_json::json!(name), serde_json::json!(value));
        let backwards = Vec::from_iter(item.iter().rev().map(member)).join(",");
        prop_assert_eq!(&serde_json::from_str::<StoredItem>(&format!("{{{backwards}}}")).unwrap(), &stored);
        let parsed: serde_json::Value = serde_json::from_slice(&json).unwrap();
        prop_assert_eq!(parsed, serde_json::to_value(&item).unwrap());
    }

    #[test]
    fn json_in_pieces_is_the_same_json(values in vec(value(), 0..8), copies in 1..300usize, step in 1..2000usize) {
        // Each kind that can be long is, with escapes and wide letters across the cuts.
        let item = StoredItem::new(&Item::from([
            ("list".to_owned(), Value::L(values)),
            ("text".to_owned(), Value::S("é\"😀\n".repeat(copies))),
            ("binary".to_owned(), Value::B(vec![7; 5 * copies])),
            ("texts".to_owned(), Value::SS(["a".repeat(3 * copies), "b".to_owned()].into())),
            ("numbers".to_owned(), Value::NS((0..copies as i64).map(Number::from).collect())),
        ]));
        let (item, map) = (item.view(), item.view().as_map());
        let (mut bare, mut typed) = (Vec::new(), Vec::new());
        item.write_json(&mut bare);
        map.write_json(&mut typed);
        for (mut pieces, whole) in [(JsonPieces::of_item(map), bare), (JsonPieces::of_value(map), typed)] {
            let (mut out, mut length) = (Vec::new(), step);
            while !pieces.write_until(&mut out, length) {
                length = out.len() + step;
            }
            prop_assert_eq!(out, whole);
        }
    }

    #[test]
    fn a_cut_item_is_refused_and_still_reads_without_panic(value in value(), cut in 1..20usize) {
        let bytes = StoredItem::new(&Item::from([("a".into(), value)])).into_bytes();
        let bytes = &bytes[..bytes.len().saturating_sub(cut)];
        prop_assert!(StoredItem::verified(bytes).is_none());
        prop_assert!(ItemRef::from_bytes(bytes).to_item().is_empty());
    }
}

#[test]
fn numbers_past_the_limits_name_their_cause() {
    let cause = |text: &str| text.parse::<Number>().err();
    assert_eq!(cause("9.9999999999999999999999999999999999999E+125"), None);
    assert_eq!(cause("-1e-130"), None);
    for text in ["1e126", "0e126", "10e9223372036854775807"] {
        assert_eq!(cause(text), Some(NumberError::Overflow), "{text}");
    }
    assert_eq!(cause("9e-131"), Some(NumberError::Underflow));
    assert_eq!(cause(&"1".repeat(39)), Some(NumberError::TooPrecise));
    for text in ["", ".", "-", "1e", "1.2.3", " 1", "0x10", "NaN", "1e9223372036854775808"] {
        assert_eq!(cause(text), Some(NumberError::Malformed), "{text}");
    }
}

#[test]
fn a_number_is_billed_by_pairs_of_digits_from_the_point() {
    let sizes = [("0", 1), ("7", 2), ("1200", 2), ("120", 3), ("1.5", 3), ("-42", 3), ("1e125", 2)];
    for (text, size) in sizes {
        assert_eq!(text.parse::<Number>().unwrap().size(), size, "{text}");
    }
}

#[test]
fn a_special_character_is_escaped_at_every_place_in_text_of_every_length() {
    for (length, special) in (1..40).flat_map(|length| [b'"', b'\\', 0x1f].map(|s| (length, s))) {
        for place in 0..length {
            let (mut text, mut json) = (vec![b'a'; length], Vec::new());
            text[place] = special;
            sparsedb_model::write_json_string(&mut json, &text);
            assert_eq!(serde_json::from_slice::<String>(&json).unwrap().as_bytes(), text);
        }
    }
}
