//! What is written as text reads back as the same tree, and no text makes a parser panic.

use fastrand::Rng;
use sparsedb_lang::{
    Comparator, Condition, ExpressionWriter, Literal, Operand, Path, Placeholders, Statement, Step,
    parse_condition, parse_literal, parse_path, parse_statement, split_script,
};
use sparsedb_model::{ItemRef, Kind, Value};

use crate::{placeholders, schema};

const NAMES: [&str; 14] = [
    "a", "Status", "select", "size", "missing", "true", "a.b", "it's", "\"", "_0", "é\n", "-- ;",
    "#a", "?",
];

fn pick<T: Copy>(random: &mut Rng, from: &[T]) -> T {
    from[random.usize(..from.len())]
}

fn several<T, C: FromIterator<T>>(
    random: &mut Rng,
    least: usize,
    one: impl Fn(&mut Rng) -> T,
) -> C {
    (0..random.usize(least..4)).map(|_| one(random)).collect()
}

fn value(random: &mut Rng, depth: usize) -> Value {
    let text = |random: &mut Rng| pick(random, &NAMES).to_owned();
    let bytes = |random: &mut Rng| several(random, 0, |random| random.u8(..));
    let number = |random: &mut Rng| {
        format!("{}e{}", random.i64(..), random.i32(-125..100)).parse().expect("in range")
    };
    match random.u8(..if depth == 0 { 8 } else { 10 }) {
        0 => Value::S(text(random)),
        1 => Value::N(number(random)),
        2 => Value::B(bytes(random)),
        3 => Value::Bool(random.bool()),
        4 => Value::Null,
        5 => Value::SS(several(random, 1, text)),
        6 => Value::NS(several(random, 1, number)),
        7 => Value::BS(several(random, 1, bytes)),
        8 => Value::L(several(random, 0, |random| value(random, depth - 1))),
        _ => Value::M(several(random, 0, |random| (text(random), value(random, depth - 1)))),
    }
}

fn path(random: &mut Rng) -> Path {
    let steps = several(random, 0, |random| match random.bool() {
        true => Step::Name(pick(random, &NAMES).to_owned()),
        false => Step::Index(random.usize(..20)),
    });
    Path { attribute: pick(random, &NAMES).to_owned(), steps }
}

fn condition(random: &mut Rng, depth: usize) -> Condition {
    let subject = Operand::Path(path(random));
    let any = |random: &mut Rng| Operand::value(value(random, 2));
    let parts = |random: &mut Rng| several(random, 2, |random| condition(random, depth - 1));
    match random.u8(..if depth == 0 { 9 } else { 20 }) {
        0 => Condition::Compare(
            subject,
            pick(random, &[Comparator::Eq, Comparator::Ne]),
            any(random),
        ),
        1 => Condition::Compare(Operand::value(-3), Comparator::Le, Operand::Size(path(random))),
        2 => Condition::Between(subject, Operand::value("a"), Operand::value("b'")),
        3 => Condition::In(subject, several(random, 1, any)),
        4 => Condition::Exists(path(random)),
        5 => Condition::Missing(path(random)),
        6 => Condition::HasType(subject, pick(random, &Kind::ALL)),
        7 => Condition::BeginsWith(subject, Operand::value(pick(random, &NAMES))),
        8 => Condition::Contains(subject, any(random)),
        9..12 => Condition::Not(Box::new(Condition::all(parts(random)))),
        12..16 => Condition::all(parts(random)),
        _ => Condition::any(parts(random)),
    }
}

#[test]
fn values_and_paths_read_back_from_their_text() {
    let mut random = Rng::with_seed(2);
    for _ in 0..1000 {
        let (value, path) = (value(&mut random, 3), path(&mut random));
        assert_eq!(parse_literal(&Literal(&value).to_string()), Ok(value));
        assert_eq!(parse_path(&path.to_string()), Ok(path));
    }
}

#[test]
fn a_condition_reads_back_from_partiql_from_an_expression_and_from_its_stored_form() {
    let mut random = Rng::with_seed(3);
    for _ in 0..1000 {
        let tree = condition(&mut random, 3);
        assert_eq!(parse_condition(&tree.to_string(), &[]).as_ref(), Ok(&tree), "{tree}");

        let mut writer = ExpressionWriter::default();
        let expression = writer.condition(&tree);
        let mut placeholders = Placeholders::new(writer.names, writer.values);
        assert_eq!(placeholders.condition(&expression).as_ref(), Ok(&tree), "{expression}");
        assert_eq!(placeholders.finish(), Ok(()));

        let stored = serde_json::to_string(&tree).unwrap();
        assert_eq!(serde_json::from_str::<Condition>(&stored).unwrap(), tree);
    }
}

#[test]
fn an_empty_and_or_or_is_written_as_something_with_its_truth() {
    for tree in [Condition::And(Vec::new()), Condition::Or(Vec::new())] {
        let again = parse_condition(&tree.to_string(), &[]).unwrap();
        assert_eq!(again.holds(ItemRef::EMPTY), tree.holds(ItemRef::EMPTY));
    }
}

#[test]
fn damaged_text_is_parsed_or_refused_with_a_message() {
    let whole = [
        "SELECT a.b[0] FROM \"T\" WHERE p IN ['é', 'b'] AND (s >= 'x' OR NOT size(c) < 1.5e3) ORDER BY p",
        "UPDATE T SET a = {'k': <<1>>}, b = set_add(b, <<'x'>>) /* c */ WHERE p = 1 RETURNING ALL OLD *",
        "CREATE INDEX idx ON T PARTITION BY (a S) INCLUDE (b) WHERE c = `{{AA==}}` OR d IS NULL",
        "NOT (#s.b[1] BETWEEN :s AND :z) OR size(c) IN (:n, (d)) AND begins_with(e, :s)",
        "SET a = (list_append(b, :l)), c = d + :n REMOVE e[0] ADD f :n",
    ];
    let mut random = Rng::with_seed(4);
    for _ in 0..5000 {
        let mut text: Vec<char> = pick(&mut random, &whole).chars().collect();
        for _ in 0..random.usize(1..4) {
            let (from, to) = (random.usize(..text.len()), random.usize(..text.len()));
            text.splice(to..=to, vec![text[from]; random.usize(..3)]);
        }
        let text = String::from_iter(text);
        let planned = parse_statement(&text, &[]).and_then(|statement| match statement {
            Statement::Select(select) => select.plan(&schema(&["p"], &["s"])).map(drop),
            _ => Ok(()),
        });
        let refusals = [
            planned.err().map(|error| error.to_string()),
            placeholders().filter(&text).err().map(|error| error.to_string()),
            placeholders().update(&text).err().map(|error| error.to_string()),
        ];
        assert!(
            refusals.iter().flatten().filter(|message| !message.is_empty()).count() >= 2,
            "{text}"
        );
        assert!(split_script(&text).iter().all(|statement| text.contains(statement)));
    }
}
