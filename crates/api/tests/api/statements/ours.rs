//! The statements that only sparsedb has.

use std::time::Duration;

use serde_json::json;
use sparsedb_engine::{Capacity, Options, TableDefinition, Throughput};

use super::{play, rows, sql, stocked};
use crate::support::{Db, n, nested, s, schema, shop};

#[tokio::test]
async fn an_index_is_shown_as_it_builds_and_once_it_is_built() {
    let db = stocked().await;
    let create = "CREATE INDEX Dear ON Shop PARTITION BY (pk S) ORDER BY (x N) INCLUDE (price) \
                  WHERE price > ? OR m.l[0] = 7";
    sql(&db, create, json!({ "Parameters": [n(1)] })).await.unwrap();
    let shown = async || {
        let reply = sql(&db, "SHOW INDEXES ON Shop", json!({})).await.unwrap();
        reply["Items"][4].clone()
    };
    let building = shown().await;
    assert_eq!([&building["State"], &building["Progress"]], [&s("CREATING"), &n(0)]);
    play(&db, "SELECT * FROM Shop.Dear => Cannot read from backfilling...").await;

    db.0.engine().catch_up().await.unwrap();
    assert_eq!(
        rows(&json!([shown().await])),
        "[{'Bytes': 25, 'Condition': 'price > 1 OR m.l[0] = 7', 'Include': '(price)', \
         'Index': 'Dear', 'Items': 2, 'OrderBy': 'x N', 'PartitionBy': 'pk S', 'Progress': 1, \
         'Scope': 'GLOBAL', 'Share': 0.4, 'State': 'ACTIVE'}]"
    );
    let consistent = sql(&db, "SELECT sk FROM Shop.Dear", json!({ "ConsistentRead": true })).await;
    assert_eq!(rows(&consistent.unwrap()["Items"]), "[{'sk': 'b'}, {'sk': 'c'}]");
    let script = "
        DROP INDEX Dear ON Shop => []
        SELECT * FROM Shop.Dear => The table does not have the specified index";
    play(&db, script).await;
}

#[tokio::test]
async fn a_refused_statement_changes_nothing() {
    let db = stocked().await;
    let state = async || {
        let mut all = Vec::new();
        for statement in ["SHOW INDEXES ON Shop", "SELECT * FROM Shop"] {
            all.push(sql(&db, statement, json!({})).await.unwrap());
        }
        all
    };
    let before = state().await;
    let script = r#"
        CREATE INDEX Tagged ON Shop PARTITION BY (x N) => Attempting to create an index which already exists: Tagged
        CREATE INDEX New ON Shop PARTITION BY (tag N) => "tag" is already a key of type S in this table; give it that type here too
        CREATE INDEX New ON Shop PARTITION BY (x N) WHERE x = => Syntax error at line 1, column 54: expected an attribute or a value, found the end
        CREATE INDEX New ON shop PARTITION BY (x N) => ResourceNotFoundException: Requested resource not found: there is no table "shop"
        DROP INDEX Gone ON Shop => ResourceNotFoundException: Requested resource not found: there is no index "Gone"...
        DROP INDEX Ranked ON Shop => "Ranked" is a local index, which lasts as long as its table
        PAUSE INDEX Tagged ON Shop => Indexes can only be paused and resumed on a server started with --index-lag
        TAKE 1 FROM Shop.Tagged WHERE x = 1 REMOVE tag => TAKE reads one range of one partition: its WHERE must have `tag = value`...
        TAKE 1 FROM Shop.Tagged WHERE tag IN ['t', 'u'] REMOVE tag => TAKE reads one range...
        TAKE 1 FROM Shop.Tagged WHERE tag = 1 REMOVE tag => Key attribute's data type should match...
        TAKE 1 FROM Shop.Tagged WHERE tag = 't' SET sk = 'z' => One or more parameter values were invalid: Cannot update attribute sk...
        TAKE 3 FROM Shop.Ranked WHERE pk = 'p' SET x = price + 1 => The provided expression refers to an attribute that does not exist in the item"#;
    play(&db, script).await;
    assert_eq!(state().await, before);
}

#[tokio::test]
async fn the_deepest_condition_that_is_accepted_can_be_read_back_from_the_catalog() {
    let db = Db::new().await;
    let create = async |depth: usize| {
        let open = (0..depth).map(|n| ["x = 1 AND (", "x = 2 OR ("][n % 2]).collect::<String>();
        let condition = format!("{open}x IN [?]{}", ")".repeat(depth));
        let statement = format!("CREATE INDEX Deep ON Plain PARTITION BY (x N) WHERE {condition}");
        sql(&db, &statement, json!({ "Parameters": [nested(31)] })).await
    };
    assert!(create(21).await.unwrap_err().message.contains("at most 20 deep"));
    create(20).await.unwrap();
    let tables = db.0.engine().all_tables().await.unwrap();
    assert!(tables.iter().any(|table| table.index("Deep").is_some()));
}

#[tokio::test]
async fn a_new_index_of_a_provisioned_table_gets_the_tables_units() {
    let provisioned = Some(Throughput { read: 3, write: 7 });
    let capacity = Capacity { provisioned, ..Capacity::default() };
    let table = TableDefinition { capacity, ..TableDefinition::new("Fixed", schema("pk", &[])) };
    let db = Db::with(Options::default(), [table]).await;
    play(&db, "CREATE INDEX New ON Fixed PARTITION BY (x N) => []").await;
    let table = db.0.engine().table("Fixed").await.unwrap();
    assert_eq!(table.indexes()[0].definition().capacity.provisioned, provisioned);
}

#[tokio::test]
async fn take_tests_and_returns_whole_items_whatever_the_index_projects() {
    let script = "
        TAKE 5 FROM Shop.Ranked WHERE pk = 'p' AND rank < '3' AND (x = 1 OR x = 4) SET done = true REMOVE rank, colour, price, tag => [{'done': true, 'pk': 'p', 'sk': 'd', 'x': 4}, {'done': true, 'pk': 'p', 'sk': 'a', 'x': 1}]
        TAKE 5 FROM Shop.Ranked WHERE pk = 'p' AND rank > '3' AND rank < '1' REMOVE rank => []
        TAKE 5 FROM Shop.TagKeys WHERE tag = 'u' REMOVE tag => []
        SELECT sk FROM Shop.Ranked => [{'sk': 'b'}]";
    play(&stocked().await, script).await;
}

#[tokio::test]
async fn take_is_billed_for_its_search_and_its_writes() {
    let asked = json!({ "Parameters": [n(1)], "ReturnConsumedCapacity": "INDEXES" });
    let take = "TAKE ? FROM Shop.Coloured WHERE colour = 'blue' REMOVE colour";
    let bill = &sql(&stocked().await, take, asked).await.unwrap()["ConsumedCapacity"];
    assert_eq!(bill["Table"]["CapacityUnits"], 1.0);
    assert_eq!(bill["GlobalSecondaryIndexes"]["Coloured"]["CapacityUnits"], 2.0);
}

#[tokio::test]
async fn a_paused_index_is_stale_until_it_is_resumed() {
    let options = Options { index_lag: Some(Duration::ZERO), ..Options::default() };
    let script = "
        INSERT INTO Shop VALUE {'pk': 'p', 'sk': 'old', 'tag': 't'} => []
        PAUSE INDEX Tagged ON Shop => []
        DELETE FROM Shop WHERE pk = 'p' AND sk = 'old' => []
        INSERT INTO Shop VALUE {'pk': 'p', 'sk': 'new', 'tag': 't'} => []
        SELECT sk FROM Shop.Tagged WHERE tag = 't' => [{'sk': 'old'}]
        SELECT sk FROM Shop.TagKeys WHERE tag = 't' => [{'sk': 'new'}]
        RESUME INDEX Tagged ON Shop => []
        SELECT sk FROM Shop.Tagged WHERE tag = 't' => [{'sk': 'new'}]
        PAUSE INDEX Ranked ON Shop => \"Ranked\" is a local index, which never lags";
    play(&Db::with(options, [shop()]).await, script).await;
}

#[tokio::test]
async fn an_index_includes_no_more_attributes_than_create_table_allows() {
    let db = stocked().await;
    let create = |count: usize| {
        let names: Vec<_> = (0..count).map(|nth| format!("a{nth}")).collect();
        format!("CREATE INDEX Wide ON Shop PARTITION BY (x N) INCLUDE ({})", names.join(", "))
    };
    play(&db, &format!("{} => INCLUDE may list at most 20 attributes...", create(21))).await;
    play(&db, &format!("{} => []", create(20))).await;
}
