//! What conditions, updates and projections do with an item.

use std::error::Error;

use sparsedb_lang::Literal;
use sparsedb_model::{Item, StoredItem, Value};

use crate::{check, condition, item, placeholders};

fn shown(item: Item) -> String {
    Literal(&Value::M(item)).to_string()
}

#[test]
fn a_missing_or_differently_typed_value_is_equal_to_nothing_and_in_no_order() {
    let stored =
        item("{'n': 5, 's': 'héllo', 'nil': NULL, 'l': [1, {'k': 'v'}], 'ss': <<'a', 'b'>>}");
    let script = "
        n = 5.0 AND n > -10 AND n BETWEEN 5 AND 5 AND n IN [4, 5] => true
        n = '5' OR n >= '5' OR n < '5' OR gone = 5 OR gone < 5 OR gone = NULL => false
        n <> '5' AND gone <> 5 => true
        nil = NULL AND nil IS NULL AND nil IS NOT MISSING AND gone IS NOT NULL => true
        l[1].k = 'v' AND l[1]['k'] = 'v' AND l[2] IS MISSING AND ss[0] IS MISSING => true
        size(s) = 5 AND size(l) = 2 AND size(ss) = 2 => true
        size(n) >= 0 OR size(gone) >= 0 => false
        contains(s, 'éll') AND contains(ss, 'b') AND contains(l, {'k': 'v'}) => true
        begins_with(s, 'hé') AND NOT begins_with(n, '5') => true
        ss = <<'b', 'a'>> AND ss <> ['a', 'b'] => true";
    check(script, |text| Ok::<_, String>(condition(text).holds(stored.view()).to_string()));
}

#[test]
fn every_path_of_an_update_means_what_it_meant_before() {
    let old = item("{'a': 1, 'l': [0, 1, 2], 'ss': <<'a'>>}");
    let script = "
        SET a = l, l = a REMOVE ss => {'a': [0, 1, 2], 'l': 1}
        REMOVE l[0], l[1], l[7], gone => {'a': 1, 'l': [2], 'ss': <<'a'>>}
        SET l[9] = :z, l[8] = :s REMOVE l[0], a, ss => {'l': [1, 2, 'b', 'z']}
        ADD a :n, b :n DELETE ss :ss REMOVE l => {'a': 2, 'b': 1}
        SET a = if_not_exists(gone, :n) - a, l = list_append(:l, l) REMOVE ss => {'a': 0, 'l': [9, 0, 1, 2]}
        SET a = gone => the update reads an attribute that the item does not have
        SET gone.a = :n => the update's path is not in the item
        ADD l :n => an operand of the update has the wrong type";
    check(script, |text| {
        Ok::<_, Box<dyn Error>>(shown(placeholders().update(text)?.apply(old.view())?))
    });
}

#[test]
fn a_projection_keeps_the_shape_around_its_paths() {
    let whole = item("{'a': 1, 'l': [0, {'x': 1, 'y': 2}, 2], 'm': {'x': 1}}");
    let script = "
        m, gone => {'m': {'x': 1}}
        l[2], l[1].y, l[5] => {'l': [{'y': 2}, 2]}
        m.gone, a.b => {}";
    let show = |part: StoredItem| shown(part.view().to_item());
    check(script, |text| placeholders().projection(text).map(|p| show(p.project(whole.view()))));
}
