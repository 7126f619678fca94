//! What a web page can do to a server that its user runs, sent as a browser would send it.

use hyper::Request;
use hyper::http::request::Builder;
use sparsedb_server::Settings;

use crate::support::{Db, Endpoint};

const APP: &str = "http://localhost:3000";

fn api_call_from(origin: &str) -> Builder {
    Endpoint::post("ListTables").header("origin", origin)
}

fn preflight_from(origin: &str) -> Builder {
    Request::options("/")
        .header("origin", origin)
        .header("access-control-request-method", "POST")
        .header("access-control-request-headers", "authorization,x-amz-target")
}

#[tokio::test]
async fn page_of_another_origin_can_neither_read_nor_write() {
    let db = Db::guarded(Settings::default()).await;
    for origin in ["https://other.example", APP, "null"] {
        let console = Request::post("/console").header("origin", origin);
        let metrics = Request::get("/metrics").header("origin", origin);
        for head in [api_call_from(origin), preflight_from(origin), console, metrics] {
            let reply = db.send(head, "{}").await;
            assert_eq!(reply.status, 403, "{origin}");
            assert_eq!(reply.header("access-control-allow-origin"), None);
        }
    }
    assert_eq!(db.send(api_call_from(db.url()), "{}").await.status, 200);
    let page = db.get("/metrics").await;
    assert_eq!(page.header("cross-origin-resource-policy"), Some("same-origin"));
}

#[tokio::test]
async fn rebound_host_name_is_refused_even_on_an_open_network() {
    for allow_anonymous in [false, true] {
        let db = Db::guarded(Settings { allow_anonymous, ..Settings::default() }).await;
        for host in ["rebound.example:8000", "localhost.rebound.example", "127.0.0.1.example"] {
            let pages = [Request::get("/console"), Request::get("/metrics")];
            for head in pages.into_iter().chain([api_call_from(&format!("http://{host}"))]) {
                assert_eq!(db.send(head.header("host", host), "{}").await.status, 403, "{host}");
            }
        }
    }
}

#[tokio::test]
async fn programs_may_use_any_host_name_only_on_an_open_network() {
    for (allow_anonymous, status) in [(false, 403), (true, 200)] {
        let db = Db::guarded(Settings { allow_anonymous, ..Settings::default() }).await;
        let head = Endpoint::post("ListTables").header("host", "dynamodb:8000");
        assert_eq!(db.send(head, "{}").await.status, status);
    }
}

#[tokio::test]
async fn addresses_localhost_and_allowed_names_are_the_servers_own() {
    let allowed_hosts = vec!["db.example".to_owned()];
    let db = Db::guarded(Settings { allowed_hosts, ..Settings::default() }).await;
    for host in ["localhost", "app.LOCALHOST:1", "127.0.0.1:1", "[::1]:1", "DB.example:1"] {
        let reply = db.send(Request::get("/metrics").header("host", host), "").await;
        assert_eq!(reply.status, 200, "{host}");
    }
}

#[tokio::test]
async fn cors_opens_the_api_to_one_origin_and_nothing_else() {
    let db =
        Db::guarded(Settings { cors: vec![APP.parse().unwrap()], ..Settings::default() }).await;
    let asked = db.send(preflight_from(APP), "").await;
    assert_eq!(asked.status, 200);
    assert_eq!(asked.header("access-control-allow-headers"), Some("authorization,x-amz-target"));
    let answered = db.send(api_call_from(APP), "{}").await;
    assert_eq!(answered.status, 200);
    let refused = db.send(api_call_from(APP), "not JSON").await;
    for reply in [asked, answered, refused] {
        assert_eq!(reply.header("access-control-allow-origin"), Some(APP));
    }

    assert_eq!(db.send(api_call_from("http://localhost:3001"), "{}").await.status, 403);
    assert_eq!(db.send(Request::get("/console").header("origin", APP), "").await.status, 403);
}
