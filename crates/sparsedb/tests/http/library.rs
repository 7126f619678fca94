//! The crate's own front door.

use serde_json::json;

use crate::support::Endpoint;

#[tokio::test]
async fn servers_in_one_process_have_their_own_tables_and_stop_when_dropped() {
    let servers = [sparsedb::Server::start().unwrap(), sparsedb::Server::start().unwrap()];
    let [first, second] = servers.each_ref().map(|server| Endpoint::new(vec![server.url().into()]));
    first.create_table("Orders", "id").await;
    first.sql("CREATE INDEX Open ON Orders PARTITION BY (lane S)").await;
    first.wait_for_indexes("Orders").await;
    assert_eq!(second.ok("ListTables", json!({})).await["TableNames"], json!([]));

    // The connection that the endpoint keeps open does not hold the server up, and is closed.
    drop(servers);
    assert!(first.try_send(Endpoint::post("ListTables"), "{}").await.is_err());
}
