//! For every operation and statement, the requests that take the most memory.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sparsedb_lang::{Statement, pack_item, parse_statement};
use sparsedb_model::StoredItem;

use crate::client::Request;
use crate::data::{DEEP, MAPS, Names, TEXT_BYTES, WIDE, item, key, long_text, nested_maps};
use crate::{IS_FULL, MIB, SCALE};

const SMALL: &str = "arn:aws:dynamodb:us-east-1:123456789012:table/Small";
/// The least that a reply is if it has one of `Big`'s items, a page of them, or all.
const ONE: usize = TEXT_BYTES;
const PAGE: usize = MIB;
const ALL: usize = WIDE * TEXT_BYTES;
/// The most writes of a batch, and the most of the largest items in a transaction.
const BATCH: usize = 25 / SCALE;
const TRANSACTION: usize = 10 / SCALE;

pub struct Case {
    pub name: String,
    /// The operation, and the kind of statement if it has one.
    pub covers: Vec<String>,
    /// What the clients send, in rotation. They are made late, since some are large.
    pub requests: Box<dyn Fn() -> Vec<Request>>,
    /// The error that is wanted, if one is.
    pub outcome: Option<&'static str>,
    /// Some client must get that outcome, in a reply at least this long.
    pub least_reply: usize,
}

impl Case {
    fn lazy(
        operation: &'static str,
        about: &str,
        bodies: impl Fn() -> Vec<Value> + 'static,
    ) -> Self {
        let requests = move || bodies().iter().map(|body| Request::api(operation, body)).collect();
        Self {
            name: format!("{operation} {about}"),
            covers: vec![operation.to_owned()],
            requests: Box::new(requests),
            outcome: None,
            least_reply: 0,
        }
    }

    fn new(operation: &'static str, body: Value) -> Self {
        Self::lazy(operation, "", move || vec![body.clone()])
    }

    /// A body that has `@` for each of its large values, which would be far larger as a tree.
    fn repeating(operation: &'static str, about: &str, body: Value, value: fn() -> Value) -> Self {
        let body = move || body.to_string().replace(r#""@""#, &value().to_string());
        // A write that changes nothing commits nothing, so the clients have several sets of keys.
        let in_partition = move |n| body().replace(r#"{"S":"p"}"#, &format!(r#"{{"S":"p{n}"}}"#));
        let requests =
            Box::new(move || (0..4).map(|n| Request::api(operation, &in_partition(n))).collect());
        Self { requests, ..Self::lazy(operation, about, Vec::new) }
    }

    fn statement(text: &str) -> Self {
        let case = Self::new("ExecuteStatement", json!({ "Statement": text }));
        Self { name: text.to_owned(), ..case }.covering(text)
    }

    fn page(method: &'static str, address: String, form: fn() -> String) -> Self {
        let name = format!("{method} {address}");
        let requests = Box::new(move || vec![Request::page(method, &address, &form())]);
        Self { name, covers: Vec::new(), requests, outcome: None, least_reply: 0 }
    }

    fn covering(mut self, statement: &str) -> Self {
        let kinds = match parse_statement(statement, &[]).unwrap() {
            Statement::Change(it) => ["Change".to_owned(), format!("{:?}", it.edit)],
            Statement::Recovery(it) => ["Recovery".to_owned(), format!("{it:?}")],
            Statement::Control(it) => ["Control".to_owned(), format!("{it:?}")],
            other => [format!("{other:?}"), String::new()],
        };
        self.covers.extend(kinds.iter().map(|kind| first_word(kind)));
        self
    }

    fn replying(self, least_reply: usize) -> Self {
        Self { least_reply, ..self }
    }

    fn failing(self, error: &'static str) -> Self {
        Self { outcome: Some(error), ..self }
    }
}

fn first_word(text: &str) -> String {
    text.chars().take_while(char::is_ascii_alphanumeric).collect()
}

/// The variants of the enums that a statement is parsed into, from their source.
pub fn kinds_of_statement() -> Vec<String> {
    let source = concat!(
        include_str!("../../../lang/src/partiql/statement.rs"),
        include_str!("../../../lang/src/partiql/recovery.rs"),
        include_str!("../../../lang/src/partiql/control.rs"),
    );
    let variants = |name| {
        let (_, body) = source.split_once(&format!("pub enum {name} {{")).unwrap();
        let lines = body.lines().take_while(|line| *line != "}");
        lines.map(|line| first_word(line.strip_prefix("    ").unwrap_or_default()))
    };
    let all = ["Statement", "Edit", "Recovery", "Control"].into_iter().flat_map(variants);
    all.filter(|name| !name.is_empty()).collect()
}

/// A statement that ends in these bytes, as parameters.
pub fn with_bytes(opening: &str, bytes: &[u8]) -> Value {
    let parts = bytes.chunks(TEXT_BYTES).map(|part| json!({ "B": BASE64_STANDARD.encode(part) }));
    let parts: Vec<_> = parts.collect();
    json!({ "Statement": format!("{opening} FROM {}", vec!["?"; parts.len()].join(", ")), "Parameters": parts })
}

/// In an order in which each finds what it needs.
pub fn all(names: &Names) -> Vec<Case> {
    let families = [
        reads(names),
        on_trees(),
        reading_statements(names),
        pages(),
        writes(),
        large_requests(names),
    ];
    families.into_iter().chain([on_tables(names), other_statements(names)]).flatten().collect()
}

fn each(count: usize, element: impl Fn(usize) -> Value) -> Vec<Value> {
    (0..count).map(element).collect()
}

fn on_big(mut body: Value) -> Value {
    body["TableName"] = "Big".into();
    body
}

fn statements(count: usize, text: impl Fn(String) -> String) -> Vec<Value> {
    each(count, |n| json!({ "Statement": text(format!("pk = 'p' AND sk = '{n:03}'")) }))
}

fn reads(names: &Names) -> Vec<Case> {
    let query = json!({
        "KeyConditionExpression": "pk = :p", "ExpressionAttributeValues": { ":p": { "S": "p" } },
    });
    let paths: Vec<_> = (0..70).map(|n| format!("a{n}")).chain(["v".to_owned()]).collect();
    let gets = each(TRANSACTION, |n| json!({ "Get": on_big(json!({ "Key": key(n) })) }));
    let search = json!({ "IndexName": "Near", "SearchVector": [{ "N": "1" }], "TopK": 100 });
    let batch = json!({ "RequestItems": { "Big": { "Keys": each(WIDE, key) } } });
    vec![
        Case::new("GetItem", on_big(json!({ "Key": key(0) }))).replying(ONE),
        Case::new("Query", on_big(query)).replying(PAGE),
        Case::new("Scan", on_big(json!({ "ProjectionExpression": paths.join(", ") })))
            .replying(PAGE),
        Case::new("BatchGetItem", batch).replying(ALL.min(15_000_000)),
        Case::new("TransactGetItems", json!({ "TransactItems": gets })).replying(TRANSACTION * ONE),
        Case::new("SearchVectors", on_big(search)).replying(ALL),
        Case::new("GetRecords", json!({ "ShardIterator": names.iterator })).replying(ONE),
    ]
}

/// Small requests that make a tree of a stored item. All are served, which takes a debug build long.
fn on_trees() -> Vec<Case> {
    let get = json!({ "Key": key(MAPS), "ProjectionExpression": "v, a.b" });
    let update = json!({ "Key": key(MAPS), "UpdateExpression": "SET n = pk" });
    let cases = [Case::new("GetItem", on_big(get)), Case::new("UpdateItem", on_big(update))];
    cases.into_iter().filter(|_| IS_FULL).collect()
}

fn reading_statements(names: &Names) -> Vec<Case> {
    let select = |key| format!("SELECT * FROM Big WHERE {key}");
    let path = |depth| (1..depth).fold("v".to_owned(), |path, n| format!("{path}.m{n}"));
    let columns: Vec<_> = (1..=30 / SCALE).map(path).collect();
    let nested =
        format!("SELECT {} FROM Big WHERE pk = 'p' AND sk = '{DEEP:03}'", columns.join(", "));
    vec![
        Case::statement("SELECT * FROM Big").replying(PAGE),
        Case::statement(&nested).replying(columns.len() * ONE),
        Case::new("BatchExecuteStatement", json!({ "Statements": statements(BATCH, select) }))
            .replying(BATCH * ONE),
        Case::new(
            "ExecuteTransaction",
            json!({ "TransactStatements": statements(TRANSACTION, select) }),
        )
        .replying(TRANSACTION * ONE),
        Case::statement(&format!("READ BACKUP '{}'", names.snapshots[0])).replying(PAGE),
        Case::statement("SHOW PARTITIONS ON Big.Jobs"),
        Case::statement("EXPLAIN SELECT * FROM Big WHERE pk IN ['p', 'q']"),
        Case::statement("SHOW INDEXES ON Big"),
        Case::statement("SHOW HISTORY"),
        Case::statement("SHOW COSTS"),
        Case::statement(if IS_FULL { "SHOW ADVICE ON Big" } else { "SHOW ADVICE ON Small" }),
    ]
}

fn pages() -> Vec<Case> {
    let item = |nth| {
        let key = key(nth).to_string().replace('{', "%7B").replace('}', "%7D").replace('"', "%22");
        format!("/console/item?table=Big&key={key}")
    };
    let form = || {
        let nest = r#"{"a":"#.repeat(25) + "1" + &"}".repeat(25);
        format!(r#"item={{"pk":"p","sk":"s","v":[{}]}}"#, vec![nest; 16_000 / SCALE].join(","))
    };
    vec![
        Case::page("GET", item(0), String::new).replying(ONE),
        Case::page("GET", item(MAPS), String::new).replying(ONE),
        Case::page("GET", "/console/items?table=Big".into(), String::new),
        Case::page("POST", "/console/item/preview?table=Big".into(), form),
        Case::page("GET", "/metrics".into(), String::new),
    ]
}

/// Small requests that write large items, and return them.
fn writes() -> Vec<Case> {
    let count = |n| {
        on_big(json!({
            "Key": key(n), "UpdateExpression": "ADD n :one",
            "ExpressionAttributeValues": { ":one": { "N": "1" } }, "ReturnValues": "ALL_NEW",
        }))
    };
    let failing = |n| {
        on_big(json!({
            "Key": key(n), "ConditionExpression": "attribute_exists(absent)",
            "ReturnValuesOnConditionCheckFailure": "ALL_OLD",
        }))
    };
    let checks = each(WIDE, |n| json!({ "ConditionCheck": failing(n) }));
    let update = |key| format!("UPDATE Big SET n = 0 WHERE {key} RETURNING ALL NEW *");
    let exists = |key| format!("EXISTS(SELECT * FROM Big WHERE {key} AND lane = 'a')");
    vec![
        Case::lazy("UpdateItem", "of many items", move || each(WIDE, count)).replying(ONE),
        Case::lazy("DeleteItem", "", move || each(WIDE, failing))
            .failing("ConditionalCheckFailed")
            .replying(ONE),
        Case::new("TransactWriteItems", json!({ "TransactItems": checks }))
            .failing("TransactionCanceled")
            .replying(ALL),
        Case::statement(&update("pk = 'p' AND sk = '001'".into())).replying(ONE),
        Case::new("BatchExecuteStatement", json!({ "Statements": statements(BATCH, update) }))
            .replying(BATCH * ONE),
        Case::new(
            "ExecuteTransaction",
            json!({ "TransactStatements": statements(TRANSACTION, exists) }),
        )
        .covering(&exists("pk = 'p'".into())),
        Case::statement("TAKE 100 FROM Big.Jobs WHERE lane = 'a' SET n = 0").replying(10 * ONE),
    ]
}

/// Requests that are large as sent, or far larger once decoded.
fn large_requests(names: &Names) -> Vec<Case> {
    let stored = |n| item(1000 + n, "@".into());
    let puts = |count| each(count, |n| json!({ "PutRequest": { "Item": stored(n) } }));
    let batch = |count| json!({ "RequestItems": { "Small": puts(count) } });
    let indexed = json!({ "RequestItems": { "Indexed": puts(BATCH) } });
    let put = |n| json!({ "TableName": "Small", "Item": stored(n) });
    let transaction = json!({ "TransactItems": each(TRANSACTION, |n| json!({ "Put": put(n) })) });
    let values = json!({ ":v": "@" });
    let set = json!({
        "TableName": "Small", "Key": key(1), "UpdateExpression": "SET v = :v",
        "ExpressionAttributeValues": values,
    });
    let copies = json!({
        "TableName": "Probe", "FilterExpression": vec!["v=:v"; 150 / SCALE].join(" OR "),
        "ExpressionAttributeValues": values,
    });
    let literal = "{'a':".repeat(25) + "1" + &"}".repeat(25);
    let insert = |n| {
        format!(
            "INSERT INTO Small VALUE {{'pk':'i','sk':'{n}','v':[{}]}}",
            vec![&*literal; 52].join(",")
        )
    };
    let inserts = each(100 / SCALE, |n| json!({ "Statement": insert(n) }));
    let mut packed = Vec::new();
    for n in 0..5 {
        let item = serde_json::from_value(item(1000 + n, long_text())).unwrap();
        pack_item(StoredItem::new(&item).view(), &mut packed);
    }
    let load = format!("LOAD RESTORE Loaded '{}'", names.load);
    let maps = || nested_maps(78_000 / SCALE);
    let tokens = || json!(vec![0; 4_000_000 / SCALE]);
    vec![
        Case::repeating("PutItem", "of text", put(0), long_text),
        Case::repeating("PutItem", "of maps", put(0), maps),
        Case::repeating("UpdateItem", "of maps", set, maps),
        Case::repeating("BatchWriteItem", "of text", batch(BATCH), long_text),
        Case::repeating("BatchWriteItem", "into 20 indexes", indexed, long_text),
        Case::repeating("BatchWriteItem", "of maps", batch(5), maps),
        Case::repeating("TransactWriteItems", "of text", transaction, long_text),
        Case::repeating("Scan", "with copies of a value", copies, long_text),
        Case::repeating("ListTables", "with ignored values", json!({ "Ignored": "@" }), tokens),
        Case::new("ExecuteTransaction", json!({ "TransactStatements": inserts }))
            .covering(&insert(0)),
        Case::new("ExecuteStatement", with_bytes(&load, &packed)).covering(&format!("{load} DONE")),
    ]
}

fn on_tables(Names { stream, shard, backup, .. }: &Names) -> Vec<Case> {
    let ttl = json!({ "Enabled": true, "AttributeName": "until" });
    let recovery = json!({ "PointInTimeRecoveryEnabled": true });
    let tags = each(50, |n| json!({ "Key": format!("k{n}"), "Value": "v".repeat(180) }));
    let policy = json!({ "Id": "x".repeat(20_000), "Statement": [] }).to_string();
    let start = json!({ "StreamArn": stream, "ShardId": shard, "ShardIteratorType": "LATEST" });
    let past = json!({ "SourceTableName": "Small", "TargetTableName": "Past", "UseLatestRestorableTime": true });
    let with_members = [
        ("CreateTable", crate::data::table("Another")),
        ("UpdateTable", json!({ "DeletionProtectionEnabled": true })),
        ("UpdateTimeToLive", json!({ "TimeToLiveSpecification": ttl })),
        ("UpdateContinuousBackups", json!({ "PointInTimeRecoverySpecification": recovery })),
        ("UpdateContributorInsights", json!({ "ContributorInsightsAction": "ENABLE" })),
        ("DeleteTable", json!({ "TableName": "Doomed" })),
        ("CreateBackup", json!({ "TableName": "Another", "BackupName": "again" })),
        ("DescribeBackup", json!({ "BackupArn": backup })),
        ("RestoreTableFromBackup", json!({ "BackupArn": backup, "TargetTableName": "Copy" })),
        ("RestoreTableToPointInTime", past),
        ("DeleteBackup", json!({ "BackupArn": backup })),
        ("DescribeStream", json!({ "StreamArn": stream })),
        ("GetShardIterator", start),
        ("TagResource", json!({ "ResourceArn": SMALL, "Tags": tags })),
        ("ListTagsOfResource", json!({ "ResourceArn": SMALL })),
        (
            "UntagResource",
            json!({ "ResourceArn": SMALL, "TagKeys": (0..50).map(|n| format!("k{n}")).collect::<Vec<_>>() }),
        ),
        ("PutResourcePolicy", json!({ "ResourceArn": SMALL, "Policy": policy })),
        ("GetResourcePolicy", json!({ "ResourceArn": SMALL })),
        ("DeleteResourcePolicy", json!({ "ResourceArn": SMALL })),
        ("ListBackups", json!({ "TableName": "Another" })),
    ];
    let plain = [
        "DescribeTable",
        "DescribeTimeToLive",
        "DescribeContinuousBackups",
        "DescribeContributorInsights",
        "DescribeKinesisStreamingDestination",
        "ListStreams",
        "ListContributorInsights",
        "ListGlobalTables",
        "ListExports",
        "ListImports",
        "DescribeLimits",
        "DescribeEndpoints",
    ];
    let all = with_members.into_iter().chain(plain.map(|name| (name, json!({}))));
    let on_small = |(name, mut body): (_, Value)| {
        body.as_object_mut().unwrap().entry("TableName").or_insert("Small".into());
        Case::new(name, body)
    };
    all.map(on_small).collect()
}

fn other_statements(names: &Names) -> Vec<Case> {
    let begin = with_bytes("BEGIN RESTORE Loaded", names.definition.as_bytes());
    let mut cases = vec![Case::new("ExecuteStatement", begin)];
    cases[0].covers.push("BeginRestore".into());
    cases.extend(
        [
            "DELETE FROM Big WHERE pk = 'p' AND sk = '001' RETURNING ALL OLD *",
            "CREATE INDEX Late ON Another PARTITION BY (note S)",
            "DROP INDEX Late ON Another",
            "RESET COSTS",
            "DROP CLOSED STREAMS ON Doomed",
            &format!("END BACKUP '{}'", names.snapshots[1]),
            "BEGIN BACKUP",
        ]
        .map(Case::statement),
    );
    // These are for servers that were started for tests, and are refused here.
    let refused = [
        "PAUSE INDEX Jobs ON Big",
        "RESUME INDEX Jobs ON Big",
        "SAVE STATE 'a'",
        "RESTORE STATE 'a'",
        "TRUNCATE Big",
        "ADVANCE CLOCK '1h'",
        "PAUSE TTL ON Big",
        "RESUME TTL ON Big",
        "FAIL NEXT 1 PutItem WITH ThrottlingException",
    ];
    cases.extend(refused.map(|text| Case::statement(text).failing("Validation")));
    cases
}
