//! Key conditions, bound to simple and multi-attribute keys.

use sparsedb_lang::{ExpressionError, Placeholders};
use sparsedb_model::KeySchema;

use crate::{check, placeholders, schema};

fn bind(text: &str, schema: &KeySchema) -> Result<String, ExpressionError> {
    let keys = placeholders().key_condition(text)?.bind(schema)?;
    Ok(format!("{:?} {:?} {:?}", keys.partition, keys.sort, keys.range))
}

#[test]
fn a_key_condition_fixes_the_partition_and_may_narrow_the_sort_key() {
    let script = r#"
        pk = :s => [S("b")] [] None
        (sk = :z AND (:s = pk)) => [S("b")] [S("z")] None
        pk = :s AND :z > sk => [S("b")] [] Some(Within(Unbounded, Excluded(S("z"))))
        pk = :s AND sk BETWEEN :s AND :z => [S("b")] [] Some(Within(Included(S("b")), Included(S("z"))))
        pk = :s AND begins_with(sk, :z) => [S("b")] [] Some(BeginsWith(S("z")))
        sk = :s => Query condition missed key schema element: pk
        pk = :s AND x = :s => Query condition missed key schema element: sk
        pk > :s => Query key condition not supported
        pk = :n => One or more parameter values were invalid: Condition parameter type does not match schema type
        pk = :empty => One or more parameter values are not valid. The AttributeValue for a key attribute cannot contain an empty string value. Key: pk
        pk = :s OR pk = :z => Invalid operator used in KeyConditionExpression: OR
        pk = :s AND sk <> :z => Invalid operator used in KeyConditionExpression: <>
        pk = :s AND contains(sk, :z) => Invalid operator used in KeyConditionExpression: contains
        pk = sk => Invalid condition in KeyConditionExpression: Multiple attribute names used in one condition
        :s = :z => Invalid condition in KeyConditionExpression: No key attribute specified
        begins_with(:s, sk) => Invalid condition in KeyConditionExpression: begins_with operator must have the key attribute as its first operand
        pk.a = :s => KeyConditionExpressions cannot have conditions on nested attributes
        size(pk) = :n => KeyConditionExpressions cannot contain nested operations
        pk = :s AND sk > :s AND sk < :z => Invalid KeyConditionExpression: KeyConditionExpressions must only contain one condition per key
        pk = :s AND sk > :s AND x = :z => The number of query conditions (3) exceeds the number of key attributes defined in the schema (2)"#;
    check(script, |text| bind(text, &schema(&["pk"], &["sk"])));
}

#[test]
fn sort_attributes_are_queried_from_left_to_right() {
    let script = r#"
        b > :z AND h = :z AND a = :s AND g = :s => [S("b"), S("z")] [S("b")] Some(Within(Excluded(S("z")), Unbounded))
        g = :s AND a = :s => Query condition missed key schema element: h
        g = :s AND h = :s AND a > :s AND x = :s => Query condition missed key schema element: b
        g = :s AND h = :s AND a = :s AND c = :s => RANGE key attributes b must have equality conditions specified in the query because a condition is present on key attribute c
        g = :s AND h = :s AND a > :s AND b = :s => RANGE key attributes a must have equality conditions specified in the query because a condition is present on key attribute b"#;
    check(script, |text| bind(text, &schema(&["g", "h"], &["a", "b", "c"])));
}

#[test]
fn a_value_longer_than_any_key_is_refused() {
    let bind = |text: &str, bytes: usize| {
        let values = [(":v".to_owned(), "x".repeat(bytes).into())];
        let terms = Placeholders::new([], values).key_condition(text).unwrap();
        terms.bind(&schema(&["pk"], &["sk"])).is_ok()
    };
    assert!(bind("pk = :v", 2048) && !bind("pk = :v", 2049));
    assert!(bind("pk = :v AND sk < :v", 1024) && !bind("pk = :v AND sk < :v", 1025));
}
