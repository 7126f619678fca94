//! Condition, update and projection expressions, and what DynamoDB refuses in them.

use sparsedb_lang::{ExpressionError, Placeholders};
use sparsedb_model::Value;

use crate::{check, placeholders};

/// The message without the name of the parameter.
fn fault(error: ExpressionError) -> String {
    match error {
        ExpressionError::Invalid(_, fault) => fault.to_string(),
        other => other.to_string(),
    }
}

fn filter(text: &str) -> Result<String, String> {
    placeholders().filter(text).map(|condition| condition.to_string()).map_err(fault)
}

fn update(text: &str) -> Result<String, String> {
    placeholders().update(text).map(|_| "accepted".to_owned()).map_err(fault)
}

#[test]
fn not_binds_tighter_than_and_and_and_than_or() {
    let script = r#"
        a = :n or not b = :n and c = :n => a = 1 OR (NOT (b = 1) AND c = 1)
        NOT (a = :n OR b = :n) AND c = :n => NOT (a = 1 OR b = 1) AND c = 1
        ((a = :n AND b = :n) AND (c = :n)) => a = 1 AND b = 1 AND c = 1
        a BETWEEN :s AND :z AND b IN (:n, c) => a BETWEEN 'b' AND 'z' AND b IN [1, c]
        (NOT (a = :n)) => NOT (a = 1)
        ((a) = (:n)) => a = 1
        (size(a)) > :n => size(a) > 1
        (attribute_exists(#s.b[2].#dotted)) => status.b[2]."a.b" IS NOT MISSING
        attribute_type (a, :type) => attribute_type(a, 'SS')
        size(:z) <> a => 1 <> a"#;
    check(script, filter);
}

#[test]
fn a_syntax_error_quotes_its_token_and_the_neighbours() {
    let script = r#"
        GSI1PK = "user#101#orders" => Syntax error; token: """, near: "= "user"
        attribute_exists(_x) => Syntax error; token: "_", near: "(_x"
        a = => Syntax error; token: "<EOF>", near: "="
        a => Syntax error; token: "<EOF>", near: "a"
        a = 5 => Syntax error; token: "5", near: "= 5"
        a != :n => Syntax error; token: "!", near: "a !="
        (a = :n => Syntax error; token: "<EOF>", near: ":n"
        a = :n) => Syntax error; token: ")", near: ":n)"
        a[01] = :n => Syntax error; token: "1", near: "01]"
        é = :n => Syntax error; token: "é", near: "é ="
        a IN () => Syntax error; token: ")", near: "()"
        status = :undefined AND => Syntax error; token: "<EOF>", near: "AND""#;
    check(script, filter);
}

#[test]
fn a_condition_is_refused_for_its_first_fault() {
    let script = "
        Status = :n => Attribute name is a reserved keyword; reserved keyword: Status
        a.zone = :n => Attribute name is a reserved keyword; reserved keyword: zone
        #x = :x => An expression attribute name used in the document path is not defined; attribute name: #x
        a = :x AND a < :bool => An expression attribute value used in expression is not defined; attribute value: :x
        a < :bool AND a = :x => Incorrect operand type for operator or function; operator or function: <, operand type: BOOL
        ((a = :n)) => The expression has redundant parentheses;
        ((a)) = :n => The expression has redundant parentheses;
        a = ((:n)) => The expression has redundant parentheses;
        Contains(a, :n) => Invalid function name; function: Contains
        size(a) => The function is not allowed to be used this way in an expression; function: size
        attribute_exists(a) = :bool => The function is not allowed to be used this way in an expression; function: attribute_exists
        if_not_exists(a, :n) = :n => The function is not allowed in a condition expression; function: if_not_exists
        begins_with(a) => Incorrect number of operands for operator or function; operator or function: begins_with, number of operands: 1
        begins_with(a, :n) => Incorrect operand type for operator or function; operator or function: begins_with, operand type: N
        size(size(a)) = :n => Incorrect operand type for operator or function; operator or function: size, operand type: N
        attribute_exists(:s) => Operator or function requires a document path; operator or function: attribute_exists
        attribute_type(a, :z) => Invalid attribute type name found; type: z, valid types: ...
        a.b[1] = a.b[1] => The first operand must be distinct from the remaining operands for this operator or function; operator: =, first operand: [a, b, [1]]
        a BETWEEN :z AND :s => The BETWEEN operator requires upper bound to be greater than or equal to lower bound; lower bound operand: AttributeValue: {S:z}, upper bound operand: AttributeValue: {S:b}
        a BETWEEN :n AND :s => The BETWEEN operator requires same data type for lower and upper bounds; ...
        a[99999999999] = :n => List index is not within the allowable range; index: [99999999999]";
    check(script, filter);
}

#[test]
fn an_update_is_refused_for_its_first_fault() {
    let script = r#"
        set a = (b + :n), c = (d) - (:n) remove e add f :n, g :ss delete h :ss => accepted
        SET a = list_append(if_not_exists(a, :l), :l), b[0] = :n, b[1] = :n => accepted
        INVALID SYNTAX HERE => Syntax error; token: "INVALID", near: "INVALID SYNTAX"
        SET a = b + :n + :n => Syntax error; token: "+", near: ":n + :n"
        ADD a b => Syntax error; token: "b", near: "a b"
        SET a = ((b + :n)) => The expression has redundant parentheses;
        SET a = :n REMOVE b SET c = :n => The "SET" section can only be used once in an update expression;
        SET a = size(b) => The function is not allowed in an update expression; function: size
        SET a = if_not_exists(:n, :n) => Operator or function requires a document path; operator or function: if_not_exists
        SET a = b - :s => Incorrect operand type for operator or function; operator or function: -, operand type: S
        SET a = list_append(a, :ss) => Incorrect operand type for operator or function; operator or function: list_append, operand type: SS
        ADD a :l => Incorrect operand type for operator or function; operator: ADD, operand type: LIST, typeSet: ALLOWED_FOR_ADD_OPERAND
        DELETE a :n => Incorrect operand type for operator or function; operator: DELETE, operand type: NUMBER, typeSet: ALLOWED_FOR_DELETE_OPERAND
        SET a.b = :n REMOVE c, a => Two document paths overlap with each other; must remove or rewrite one of these paths; path one: [a, b], path two: [a]
        REMOVE a[0], a.b => Two document paths conflict with each other; must remove or rewrite one of these paths; path one: [a, [0]], path two: [a, b]"#;
    check(script, update);
}

#[test]
fn a_message_names_the_parameter_at_fault() {
    let script = r#"
        !! => Invalid ProjectionExpression: Syntax error; token: "!", near: "!!"
        pk, _x => Invalid ProjectionExpression: Syntax error; token: "_", near: ", _x"
        #s, b, #s => Invalid ProjectionExpression: Two document paths overlap..."#;
    check(script, |text| placeholders().projection(text).map(|_| String::new()));
    let empty = placeholders().update("").unwrap_err().to_string();
    assert_eq!(empty, "Invalid UpdateExpression: The expression can not be empty;");
}

#[test]
fn a_placeholder_must_be_used_by_one_of_the_expressions() {
    let unused = |expressions: &[&str]| {
        let values = [":b", ":a"].map(|key| (key.to_owned(), Value::Null));
        let mut placeholders = Placeholders::new([("#n".to_owned(), "n".to_owned())], values);
        expressions.iter().for_each(|text| drop(placeholders.filter(text).unwrap()));
        placeholders.finish().err().map(|error| error.to_string())
    };
    let message =
        |map, keys| Some(format!("Value provided in {map} unused in expressions: keys: {keys}"));
    assert_eq!(unused(&[]), message("ExpressionAttributeNames", "{#n}"));
    assert_eq!(unused(&["#n = x"]), message("ExpressionAttributeValues", "{:a, :b}"));
    assert_eq!(unused(&["#n = :a", "x = :b"]), None);
}

#[test]
fn each_limit_is_met_exactly() {
    let limit = |most: usize, make: &dyn Fn(usize) -> String, message: &str| {
        assert!(filter(&make(most)).is_ok(), "{message}");
        assert_eq!(filter(&make(most + 1)).unwrap_err(), format!("{message}: {}", most + 1));
    };
    let size = "Expression size has exceeded the maximum allowed size; expression size";
    limit(4096, &|n| format!("{:n$}", "a = :n"), size);
    let choices = "The IN operator is provided with too many operands; number of operands";
    limit(100, &|n| format!("a IN ({})", vec![":n"; n].join(",")), choices);
    let operators = "The expression contains too many operators; operator count";
    limit(300, &|n| format!("{}a = :n{}", "NOT (".repeat(n - 1), ")".repeat(n - 1)), operators);
    let levels = "The document path has too many nesting levels; nesting levels";
    limit(32, &|n| format!("{} = :n", vec!["a"; n].join(".")), levels);
}

#[test]
fn no_nesting_overflows_the_stack() {
    for opening in ["(", "NOT ", "f(", "f((", "(NOT "] {
        let text = opening.repeat(4000 / opening.len());
        assert!(filter(&text).is_err());
        assert!(filter(&format!("{text}a = :n")).is_err());
        assert!(update(&format!("SET a = {text}")).is_err());
    }
    assert!(filter(&"(".repeat(4096)).unwrap_err().starts_with("Syntax error"));
}

#[test]
fn a_large_value_cannot_be_copied_without_bound() {
    let mut placeholders = Placeholders::new([], [(":v".to_owned(), "x".repeat(2_000_000).into())]);
    let error = placeholders.filter(&["a = :v"; 100].join(" OR ")).unwrap_err();
    assert!(error.to_string().contains("come to over 100663296 bytes"), "{error}");
}
