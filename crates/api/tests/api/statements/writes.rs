//! `INSERT`, `UPDATE` and `DELETE`.

use serde_json::json;

use super::{play, sql, stocked};
use crate::support::{Db, n, s};

#[tokio::test]
async fn insert_never_replaces_and_update_never_creates() {
    let script = "
        UPDATE Plain SET a = 1 WHERE pk = 'k' => ConditionalCheckFailedException: The conditional request failed
        INSERT INTO Plain VALUE {'pk': 'k', 'a': 1} => []
        INSERT INTO Plain VALUE {'pk': 'k', 'a': 2} => DuplicateItemException: Duplicate primary key exists in table
        INSERT INTO Plain VALUE {'a': 2} => One or more parameter values were invalid: Missing the key pk in the item
        SELECT * FROM Plain => [{'a': 1, 'pk': 'k'}]";
    play(&Db::new().await, script).await;
}

#[tokio::test]
async fn a_where_is_the_whole_key_and_then_a_condition() {
    let script = "
        DELETE FROM Shop WHERE pk = 'p' => Where clause does not contain a mandatory equality on all key attributes
        FROM Shop SET x = 1 => Where clause does not contain a mandatory equality on all key attributes
        DELETE FROM Shop WHERE pk = 'p' AND (sk = 'a' OR sk = 'b') => Where clause does not...
        DELETE FROM Shop WHERE pk = 'p' AND sk = 1 => Key attribute's data type should match its data type in table's schema: Key sk
        DELETE FROM Shop WHERE pk = 'p' AND sk = 'a' AND sk = 'b' => ConditionalCheckFailedException...
        DELETE FROM Shop WHERE pk = 'p' AND sk = 'a' AND x = 9 => ConditionalCheckFailedException...
        DELETE FROM Shop WHERE pk = 'p' AND sk = 'none' AND x = 9 RETURNING ALL OLD * => []
        UPDATE Shop SET sk = 'z' WHERE pk = 'p' AND sk = 'a' => One or more parameter values were invalid: Cannot update attribute sk...
        UPDATE Shop SET tag = 5 WHERE pk = 'p' AND sk = 'a' => One or more parameter values were invalid: Type mismatch for Index Key tag...
        FROM Shop WHERE 'a' = sk AND x = 1 AND pk = 'p' SET x = x + 10 REMOVE tag => []
        DELETE FROM Shop WHERE pk = 'q' AND sk = 'e' RETURNING ALL OLD * => [{'colour': 'blue', 'pk': 'q', 'sk': 'e'}]
        SELECT x FROM Shop => [{'x': 11}, {'x': 2}, {'x': 3}, {'x': 4}]
        EXISTS(SELECT * FROM Shop WHERE pk = 'p') => EXISTS can only be used in ExecuteTransaction write requests.";
    play(&stocked().await, script).await;
}

#[tokio::test]
async fn returning_modified_gives_the_written_paths_or_no_row() {
    let script = "
        INSERT INTO Plain VALUE {'pk': 'k', 'l': [0, 1, 2], 'm': {'a': 1, 'b': 2}} => []
        UPDATE Plain SET l[2] = 'y', l[0] = 'x' WHERE pk = 'k' RETURNING MODIFIED NEW * => [{'l': ['x', 'y']}]
        UPDATE Plain SET m.a = 5 WHERE pk = 'k' RETURNING MODIFIED OLD * => [{'m': {'a': 1}}]
        UPDATE Plain SET l[9] = 'z' WHERE pk = 'k' RETURNING MODIFIED NEW * => []
        UPDATE Plain REMOVE l[1] WHERE pk = 'k' RETURNING MODIFIED NEW * => [{'l': ['y']}]
        UPDATE Plain REMOVE l, m WHERE pk = 'k' RETURNING MODIFIED NEW * => []
        UPDATE Plain SET l[0] = 1 WHERE pk = 'k' => The document path provided in the update expression is invalid for update
        UPDATE Plain SET s = set_add(s, <<1, 2>>) WHERE pk = 'k' RETURNING ALL OLD * => [{'pk': 'k'}]
        UPDATE Plain SET s = set_add(s, <<'a'>>) WHERE pk = 'k' => An operand in the update expression has an incorrect data type
        UPDATE Plain SET s = set_delete(s, <<1, 3>>) WHERE pk = 'k' RETURNING ALL NEW * => [{'pk': 'k', 's': <<2>>}]";
    play(&Db::new().await, script).await;
}

#[tokio::test]
async fn a_write_is_billed_with_its_indexes_and_can_return_the_item_that_stopped_it() {
    let db = stocked().await;
    let statement = "UPDATE Shop SET colour = 'green' WHERE pk = 'p' AND sk = 'c' AND x = ?";
    let asked = json!({ "Parameters": [n(9)], "ReturnValuesOnConditionCheckFailure": "ALL_OLD" });
    assert_eq!(sql(&db, statement, asked).await.unwrap_err().body["Item"]["x"], n(3));
    let asked = json!({ "Parameters": [n(3)], "ReturnConsumedCapacity": "INDEXES" });
    let bill = &sql(&db, statement, asked).await.unwrap()["ConsumedCapacity"];
    assert_eq!(bill["CapacityUnits"], 2.0);
    assert_eq!(bill["GlobalSecondaryIndexes"], json!({ "Coloured": { "CapacityUnits": 1.0 } }));
}

#[tokio::test]
async fn an_item_may_be_exactly_400_kb() {
    let db = Db::new().await;
    let padded = |bytes: usize| json!({ "Parameters": [s(&"x".repeat(bytes - "pkkp".len()))] });
    for (statement, refusal) in [
        ("INSERT INTO Plain VALUE {'pk': 'k', 'p': ?}", "Item size has"),
        ("UPDATE Plain SET p = ? WHERE pk = 'k'", "Item size to update has"),
    ] {
        let message = sql(&db, statement, padded(409_601)).await.unwrap_err().message;
        assert!(message.starts_with(refusal), "{message}");
        sql(&db, statement, padded(409_600)).await.unwrap();
    }
}
