//! Indexes that carry their own condition, as a program on the official SDK uses them.

use std::collections::HashMap;

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::types::AttributeValue::{self, Bool, M, N, Null, S};
use aws_sdk_dynamodb::types::{
    ConsumedCapacity, DeleteGlobalSecondaryIndexAction, DeleteRequest, GlobalSecondaryIndexUpdate,
    PutRequest, ReturnConsumedCapacity, TransactWriteItem, Update, WriteRequest,
};

use crate::support::Db;

type Item = HashMap<String, AttributeValue>;

/// The table `Things(id)`, and the filtered index `Chosen` on it.
struct Things {
    db: Db,
    client: Client,
}

fn s(text: &str) -> AttributeValue {
    S(text.to_owned())
}

fn n(number: impl ToString) -> AttributeValue {
    N(number.to_string())
}

fn item(id: &str, attributes: &[(&str, AttributeValue)]) -> Item {
    let attributes = attributes.iter().map(|(name, value)| (name.to_string(), value.clone()));
    attributes.chain([("id".to_owned(), s(id))]).collect()
}

/// The units that a write cost one index.
fn units(bill: &ConsumedCapacity, index: &str) -> f64 {
    let line = bill.global_secondary_indexes().and_then(|indexes| indexes.get(index));
    line.and_then(|line| line.capacity_units).unwrap_or(0.0)
}

impl Things {
    async fn empty() -> Self {
        let db = Db::start().await;
        db.create_table("Things", "id").await;
        Self { client: db.client(), db }
    }

    async fn indexed(clauses: &str) -> Self {
        let things = Self::empty().await;
        things.create_index("Chosen", clauses).await;
        things
    }

    async fn sql(&self, statement: &str) -> Vec<Item> {
        self.client.execute_statement().statement(statement).send().await.unwrap().items.unwrap()
    }

    async fn create_index(&self, name: &str, clauses: &str) {
        self.sql(&format!(r#"CREATE INDEX "{name}" ON "Things" {clauses}"#)).await;
        self.db.wait_for_indexes("Things").await;
    }

    async fn put(&self, id: &str, attributes: &[(&str, AttributeValue)]) -> ConsumedCapacity {
        let put = self.client.put_item().table_name("Things").set_item(Some(item(id, attributes)));
        let put = put.return_consumed_capacity(ReturnConsumedCapacity::Indexes);
        put.send().await.unwrap().consumed_capacity.unwrap()
    }

    /// Sets one attribute, and gives the units that this cost `Chosen`.
    async fn set(&self, id: &str, name: &str, value: AttributeValue) -> f64 {
        let update = self.client.update_item().table_name("Things").key("id", s(id));
        let update = update
            .update_expression("SET #name = :value")
            .expression_attribute_names("#name", name)
            .expression_attribute_values(":value", value)
            .return_consumed_capacity(ReturnConsumedCapacity::Indexes);
        units(&update.send().await.unwrap().consumed_capacity.unwrap(), "Chosen")
    }

    /// The ids in `Chosen`, sorted. A filtered index can be read consistently.
    async fn chosen(&self) -> Vec<String> {
        let scan = self.client.scan().table_name("Things").index_name("Chosen");
        let page = scan.consistent_read(true).send().await.unwrap();
        assert_eq!(page.scanned_count, page.count);
        let mut ids: Vec<_> =
            page.items().iter().map(|i| i["id"].as_s().unwrap().clone()).collect();
        ids.sort();
        ids
    }
}

const BY_PRODUCT: &str = "PARTITION BY (productId S) ORDER BY (rating N)";

#[tokio::test]
async fn a_three_star_review_keeps_its_keys_stays_out_and_costs_one_unit() {
    let reviews = Things::indexed(&format!("{BY_PRODUCT} WHERE rating = 5")).await;
    let review = |stars| [("productId", s("kettle")), ("rating", n(stars))];
    assert_eq!(reviews.put("fair", &review(3)).await.capacity_units, Some(1.0));
    assert_eq!(reviews.put("best", &review(5)).await.capacity_units, Some(2.0));

    let query = reviews.client.query().table_name("Things").index_name("Chosen");
    let query = query.key_condition_expression("productId = :p");
    let page = query.expression_attribute_values(":p", s("kettle")).send().await.unwrap();
    assert_eq!((page.items(), page.scanned_count), (&[item("best", &review(5))][..], 1));
    assert_eq!(
        reviews.sql("SELECT * FROM Things WHERE id = 'fair'").await,
        [item("fair", &review(3))]
    );
}

#[tokio::test]
async fn with_a_tenth_of_reviews_at_five_stars_the_index_costs_a_tenth_of_a_full_one() {
    let reviews = Things::indexed(&format!("{BY_PRODUCT} WHERE rating = 5")).await;
    reviews.create_index("Full", BY_PRODUCT).await;
    let (mut chosen, mut full) = (0.0, 0.0);
    for nth in 0..100 {
        let stars = if nth % 10 == 0 { 5 } else { 1 + nth % 4 };
        let review = [("productId", s("kettle")), ("rating", n(stars))];
        let bill = reviews.put(&format!("r{nth:03}"), &review).await;
        chosen += units(&bill, "Chosen");
        full += units(&bill, "Full");
    }
    assert_eq!((chosen, full), (10.0, 100.0));

    let described = reviews.client.describe_table().table_name("Things").send().await.unwrap();
    let indexes = described.table.unwrap().global_secondary_indexes.unwrap();
    let bytes = |name| indexes.iter().find(|i| i.index_name() == Some(name))?.index_size_bytes;
    assert_eq!(bytes("Chosen").unwrap() * 10, bytes("Full").unwrap());
    let shown = &reviews.sql("SHOW INDEXES ON Things").await[0];
    assert_eq!(
        [&shown["Condition"], &shown["Items"], &shown["Share"]],
        [&s("rating = 5"), &n(10), &n(0.1)]
    );
}

#[tokio::test]
async fn a_real_boolean_decides_who_is_active() {
    let users = Things::indexed("PARTITION BY (team S) WHERE isActive = true").await;
    for (id, active) in [("ann", Bool(true)), ("bob", Bool(false)), ("text", s("true"))] {
        users.put(id, &[("team", s("red")), ("isActive", active)]).await;
    }
    assert_eq!(users.chosen().await, ["ann"]);
    users.set("ann", "isActive", Bool(false)).await;
    users.set("bob", "isActive", Bool(true)).await;
    assert_eq!(users.chosen().await, ["bob"]);
}

#[tokio::test]
async fn changing_the_priority_alone_moves_a_task_in_or_out() {
    let tasks = Things::indexed("PARTITION BY (team S) INCLUDE KEYS WHERE priority = 'high'").await;
    tasks.put("task", &[("team", s("ops")), ("priority", s("low"))]).await;
    for (priority, cost, inside) in
        [("high", 1.0, 1), ("high", 0.0, 1), ("low", 1.0, 0), ("none", 0.0, 0)]
    {
        assert_eq!(tasks.set("task", "priority", s(priority)).await, cost);
        assert_eq!(tasks.chosen().await.len(), inside);
    }
}

#[tokio::test]
async fn drafts_cost_the_index_nothing_and_are_not_held_to_its_key_types() {
    let clauses = "PARTITION BY (author S) ORDER BY (publishedAt N) WHERE status = 'published'";
    let articles = Things::indexed(clauses).await;
    let draft = [("author", s("ann")), ("status", s("draft")), ("publishedAt", Null(true))];
    assert_eq!(articles.put("essay", &draft).await.global_secondary_indexes, None);
    assert_eq!(articles.set("essay", "body", s("More words")).await, 0.0);

    let undated = "UPDATE Things SET status = 'published' WHERE id = 'essay'";
    let refusal = articles.client.execute_statement().statement(undated).send().await.unwrap_err();
    let message = refusal.into_service_error().meta().message().unwrap().to_owned();
    assert!(message.contains("Type mismatch for Index Key publishedAt"), "{message}");

    articles.set("essay", "publishedAt", n(2026)).await;
    assert_eq!(articles.set("essay", "status", s("published")).await, 1.0);
    assert_eq!(articles.chosen().await, ["essay"]);
}

#[tokio::test]
async fn an_index_of_several_conditions_is_built_over_the_items_already_there() {
    let reviews = Things::empty().await;
    let from = |country| M(HashMap::from([("country".to_owned(), s(country))]));
    let good =
        [("productId", s("p")), ("rating", n(4)), ("verified", Bool(true)), ("buyer", from("NZ"))];
    for (id, change) in [
        ("good", ("rating", n(5))),
        ("low", ("rating", n(3))),
        ("worded", ("rating", s("five"))),
        ("unverified", ("verified", Bool(false))),
        ("flagged", ("flaggedAt", Null(true))),
        ("abroad", ("buyer", from("AU"))),
        ("no-product", ("productId", s(""))),
    ] {
        reviews.put(id, &[&good[..], &[change]].concat()).await;
    }
    let condition =
        "rating >= 4 AND verified = true AND flaggedAt IS MISSING AND buyer.country = 'NZ'";
    reviews.create_index("Chosen", &format!("{BY_PRODUCT} WHERE {condition}")).await;
    assert_eq!(reviews.chosen().await, ["good"]);

    reviews.sql("UPDATE Things REMOVE flaggedAt WHERE id = 'flagged'").await;
    reviews.sql("UPDATE Things SET buyer.country = 'FJ' WHERE id = 'good'").await;
    assert_eq!(reviews.chosen().await, ["flagged"]);
}

#[tokio::test]
async fn batches_and_transactions_keep_the_index_true_and_update_table_drops_it() {
    let things = Things::indexed("PARTITION BY (id S) WHERE hot = true").await;
    things.put("deleted", &[("hot", Bool(true))]).await;
    let put = PutRequest::builder().set_item(Some(item("batched", &[("hot", Bool(true))])));
    let delete = DeleteRequest::builder().key("id", s("deleted"));
    let writes = vec![
        WriteRequest::builder().put_request(put.build().unwrap()).build(),
        WriteRequest::builder().delete_request(delete.build().unwrap()).build(),
    ];
    things.client.batch_write_item().request_items("Things", writes).send().await.unwrap();
    let update = Update::builder().table_name("Things").key("id", s("transacted"));
    let update =
        update.update_expression("SET hot = :t").expression_attribute_values(":t", Bool(true));
    let action = TransactWriteItem::builder().update(update.build().unwrap()).build();
    things.client.transact_write_items().transact_items(action).send().await.unwrap();
    assert_eq!(things.chosen().await, ["batched", "transacted"]);

    let delete = DeleteGlobalSecondaryIndexAction::builder().index_name("Chosen").build().unwrap();
    let delete = GlobalSecondaryIndexUpdate::builder().delete(delete).build();
    let update = things.client.update_table().table_name("Things");
    update.global_secondary_index_updates(delete).send().await.unwrap();
    assert_eq!(things.sql("SHOW INDEXES ON Things").await, []);
}
