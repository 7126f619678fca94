//! Time to live, on the live-logins pattern.

use super::*;
use crate::support::eventually;

/// `Logins`, whose index `Live` holds a login for as long as it has `ExpiresAt`.
async fn create_logins(db: &Db) {
    let indexes = json!({"GlobalSecondaryIndexes": [index("Live", "UserId / ExpiresAt")]});
    db.ok("CreateTable", with(table("Logins", "Id:S UserId:S ExpiresAt:N", "Id"), indexes)).await;
}

fn ttl(attribute: &str, enabled: bool) -> Value {
    let specification = json!({"AttributeName": attribute, "Enabled": enabled});
    json!({"TableName": "Logins", "TimeToLiveSpecification": specification})
}

async fn log_in(db: &Db, id: &str, seconds_left: i64) {
    let expires = db.engine().clock().now().seconds() as i64 + seconds_left;
    let put = db.client().put_item().table_name("Logins").item("Id", s(id));
    put.item("UserId", s("ada")).item("ExpiresAt", n(expires)).send().await.unwrap();
}

#[tokio::test]
async fn a_login_that_lapses_leaves_the_table_and_the_index_together() {
    let db = start_stopped_clock(Options::default()).await;
    create_logins(&db).await;
    log_in(&db, "before ttl", 60).await;
    db.ok("UpdateTimeToLive", ttl("ExpiresAt", true)).await;
    for id in ["lapses", "refreshed", "logged out"] {
        log_in(&db, id, 60).await;
    }
    let log_out = db.client().update_item().table_name("Logins").key("Id", s("logged out"));
    log_out.update_expression("REMOVE ExpiresAt").send().await.unwrap();

    pass(&db, Duration::from_secs(59)).await;
    assert_eq!(
        scan(&db, "Logins", Some("Live"), "Id").await,
        ["before ttl", "lapses", "refreshed"]
    );
    log_in(&db, "refreshed", 60).await;

    pass(&db, Duration::from_secs(2)).await;
    assert_eq!(scan(&db, "Logins", Some("Live"), "Id").await, ["refreshed"]);
    assert_eq!(scan(&db, "Logins", None, "Id").await, ["logged out", "refreshed"]);
}

#[tokio::test]
async fn a_running_server_deletes_due_items_by_itself() {
    let db = Db::start().await;
    create_logins(&db).await;
    db.ok("UpdateTimeToLive", ttl("ExpiresAt", true)).await;
    log_in(&db, "lapses", 1).await;
    log_in(&db, "stays", 3600).await;
    let left = async || (scan(&db, "Logins", None, "Id").await == ["stays"]).then_some(());
    eventually("the login to lapse", left).await;
}

#[tokio::test]
async fn only_a_number_of_seconds_within_five_years_expires_an_item() {
    let db = start_stopped_clock(Options::default()).await;
    db.create_table("Logins", "Id").await;
    db.ok("UpdateTimeToLive", ttl("Until", true)).await;
    let due = db.engine().clock().now().0 / 1000 - 1;
    let values = [
        ("due", n(due)),
        ("fraction", n(format!("{due}.5"))),
        ("milliseconds", n(due * 1000)),
        ("text", s(due)),
        ("zero", n(0)),
    ];
    for (id, until) in values {
        let put = db.client().put_item().table_name("Logins").item("Id", s(id));
        put.item("Until", until).send().await.unwrap();
    }
    pass(&db, HOUR).await;
    assert_eq!(scan(&db, "Logins", None, "Id").await, ["milliseconds", "text", "zero"]);
}

#[tokio::test]
async fn ttl_must_be_turned_off_before_it_changes_and_then_deletes_nothing() {
    let db = start_stopped_clock(Options::default()).await;
    create_logins(&db).await;
    let described = async || db.ok("DescribeTimeToLive", json!({"TableName": "Logins"})).await;
    refused(&db, "UpdateTimeToLive", ttl("ExpiresAt", false), INVALID, "already disabled").await;

    db.ok("UpdateTimeToLive", ttl("ExpiresAt", true)).await;
    let enabled = json!({"TimeToLiveStatus": "ENABLED", "AttributeName": "ExpiresAt"});
    assert_eq!(described().await["TimeToLiveDescription"], enabled);
    refused(&db, "UpdateTimeToLive", ttl("ExpiresAt", true), INVALID, "already enabled").await;
    refused(&db, "UpdateTimeToLive", ttl("Other", true), INVALID, "different AttributeName").await;

    log_in(&db, "stays", 60).await;
    db.ok("UpdateTimeToLive", ttl("ExpiresAt", false)).await;
    assert_eq!(described().await["TimeToLiveDescription"], json!({"TimeToLiveStatus": "DISABLED"}));
    pass(&db, HOUR).await;
    assert_eq!(scan(&db, "Logins", None, "Id").await, ["stays"]);
}
