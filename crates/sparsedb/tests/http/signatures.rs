//! Who gets in when the server has credentials. The signing is the official SDK's own.

use std::time::{Duration, SystemTime};

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::interceptors::BeforeTransmitInterceptorContextMut;
use aws_sdk_dynamodb::config::{self, ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_dynamodb::error::{BoxError, ProvideErrorMetadata};
use aws_sdk_dynamodb::types::{AttributeValue, BillingMode};
use aws_smithy_async::time::StaticTimeSource;
use aws_smithy_http_client::tls::{self, TlsContext, TrustStore, rustls_provider::CryptoMode};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::Request;
use serde_json::json;
use sparsedb_server::{Credentials, Settings, Tls};

use crate::support::{Db, Endpoint};

const KEYS: &str = "
[app]
aws_access_key_id = WRITER
aws_secret_access_key = writer/secret

[reports]
aws_access_key_id = READER
aws_secret_access_key = reader:secret
read_only = true
";

fn with_keys() -> Settings {
    Settings { credentials: Some(Credentials::parse(KEYS).unwrap()), ..Settings::default() }
}

fn signing(db: &Db, id: &str, secret: &str) -> config::Builder {
    db.sdk_config().credentials_provider(config::Credentials::new(id, secret, None, None, "test"))
}

fn writer(db: &Db) -> config::Builder {
    signing(db, "WRITER", "writer/secret")
}

/// The error that ListTables gets, as its type and message.
async fn refusal(config: config::Builder) -> String {
    let error = Client::from_conf(config.build()).list_tables().limit(1).send().await.unwrap_err();
    format!("{}: {}", error.code().unwrap(), error.message().unwrap())
}

/// Changes a request after it has been signed.
#[derive(Debug)]
enum Tamper {
    Body(&'static str),
    Header(&'static str, &'static str),
}

impl Intercept for Tamper {
    fn name(&self) -> &'static str {
        "Tamper"
    }

    fn modify_before_transmit(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        match *self {
            Self::Body(body) => *context.request_mut().body_mut() = body.into(),
            Self::Header(name, value) => {
                drop(context.request_mut().headers_mut().insert(name, value))
            }
        }
        Ok(())
    }
}

#[tokio::test]
async fn sdk_gets_in_with_the_right_key_over_tls() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let certificate = identity.cert.pem();
    let tls = Tls::from_pem(&certificate, &identity.signing_key.serialize_pem()).unwrap();
    let db = Db::guarded(Settings { tls: Some(tls), ..with_keys() }).await;
    assert!(db.url().starts_with("https://"));

    let roots = TrustStore::empty().with_pem_certificate(certificate);
    let https = aws_smithy_http_client::Builder::new()
        .tls_provider(tls::Provider::Rustls(CryptoMode::Ring))
        .tls_context(TlsContext::builder().with_trust_store(roots).build().unwrap())
        .build_https();
    let client = Client::from_conf(writer(&db).http_client(https.clone()).build());
    assert!(client.list_tables().send().await.unwrap().table_names().is_empty());

    let wrong = refusal(signing(&db, "WRITER", "guess").http_client(https)).await;
    assert!(wrong.starts_with("InvalidSignatureException"), "{wrong}");
    assert!(db.try_send(Endpoint::post("ListTables"), "{}").await.is_err(), "plain HTTP got in");
}

#[tokio::test]
async fn signature_holds_for_an_endpoint_with_a_path_and_for_a_session_token() {
    let db = Db::guarded(with_keys()).await;
    let keys =
        config::Credentials::new("WRITER", "writer/secret", Some("a/b=".into()), None, "test");
    let proxied = Endpoint::new(vec![format!("{}/dynamo%20db//v1", db.url())]);
    let client = Client::from_conf(proxied.sdk_config().credentials_provider(keys).build());
    assert!(client.list_tables().send().await.unwrap().table_names().is_empty());
}

#[tokio::test]
async fn wrong_secret_and_unknown_key_are_refused_as_dynamodb_refuses_them() {
    let db = Db::guarded(with_keys()).await;
    let wrong = refusal(signing(&db, "WRITER", "reader:secret")).await;
    assert!(wrong.starts_with("InvalidSignatureException: The request signature we"), "{wrong}");
    assert_eq!(
        refusal(signing(&db, "STRANGER", "writer/secret")).await,
        "UnrecognizedClientException: The security token included in the request is invalid."
    );
}

#[tokio::test]
async fn old_signature_is_refused() {
    let db = Db::guarded(with_keys()).await;
    let an_hour_ago = StaticTimeSource::new(SystemTime::now() - Duration::from_secs(3600));
    let old = refusal(writer(&db).time_source(an_hour_ago)).await;
    assert!(old.starts_with("InvalidSignatureException: Signature expired: "), "{old}");
}

#[tokio::test]
async fn request_changed_after_signing_is_refused() {
    let db = Db::guarded(with_keys()).await;
    for tamper in [
        Tamper::Body(r#"{"Limit":2}"#),
        Tamper::Header("x-amz-target", "DynamoDB_20120810.DescribeLimits"),
        Tamper::Header("host", "localhost"),
    ] {
        let changed = refusal(writer(&db).interceptor(tamper)).await;
        assert!(changed.starts_with("InvalidSignatureException: The request sig"), "{changed}");
    }
}

#[tokio::test]
async fn missing_or_malformed_signature_is_refused() {
    let db = Db::guarded(with_keys()).await;
    assert_eq!(db.fails("ListTables", json!({})).await.kind, "MissingAuthenticationTokenException");
    let signed_for = |scope: &str| {
        format!("AWS4-HMAC-SHA256 Credential=WRITER{scope}, SignedHeaders=host, Signature=00")
    };
    for (authorization, kind) in [
        (basic("WRITER:writer/secret"), "MissingAuthenticationTokenException"),
        ("AWS4-HMAC-SHA256".to_owned(), "IncompleteSignatureException"),
        (signed_for(""), "IncompleteSignatureException"),
        (signed_for("/20260101/us-east-1/s3/aws4_request"), "InvalidSignatureException"),
        (signed_for("/20250101/us-east-1/dynamodb/aws4_request"), "InvalidSignatureException"),
    ] {
        let head = Endpoint::post("ListTables")
            .header("authorization", &authorization)
            .header("x-amz-date", "20260101T000000Z");
        assert_eq!(db.send(head, "{}").await.outcome().unwrap_err().kind, kind, "{authorization}");
    }
}

#[tokio::test]
async fn read_only_key_reads_but_cannot_write_by_operation_or_by_statement() {
    use aws_sdk_dynamodb::types::{AttributeDefinition, KeySchemaElement};

    let db = Db::guarded(with_keys()).await;
    let writer = Client::from_conf(writer(&db).build());
    let key = KeySchemaElement::builder().attribute_name("id").key_type("HASH".into());
    let id = AttributeDefinition::builder().attribute_name("id").attribute_type("S".into());
    let create = writer.create_table().table_name("Jobs").billing_mode(BillingMode::PayPerRequest);
    let create = create.key_schema(key.build().unwrap()).attribute_definitions(id.build().unwrap());
    create.send().await.unwrap();
    for statement in [
        "CREATE INDEX Pending ON Jobs PARTITION BY (lane S)",
        "INSERT INTO Jobs VALUE {'id': '1', 'lane': 'a'}",
    ] {
        writer.execute_statement().statement(statement).send().await.unwrap();
    }

    let reader = Client::from_conf(signing(&db, "READER", "reader:secret").build());
    let put = reader.put_item().table_name("Jobs").item("id", AttributeValue::S("2".into()));
    assert_eq!(put.send().await.unwrap_err().code(), Some("AccessDeniedException"));
    let delete = reader.delete_table().table_name("Jobs");
    assert_eq!(delete.send().await.unwrap_err().code(), Some("AccessDeniedException"));
    for statement in [
        "INSERT INTO Jobs VALUE {'id': '2'}",
        "UPDATE Jobs SET lane = 'b' WHERE id = '1'",
        "DELETE FROM Jobs WHERE id = '1'",
        "TAKE 1 FROM Jobs.Pending WHERE lane = 'a' REMOVE lane",
        "CREATE INDEX Other ON Jobs PARTITION BY (worker S)",
        "DROP INDEX Pending ON Jobs",
        "RESET COSTS",
    ] {
        let error = reader.execute_statement().statement(statement).send().await.unwrap_err();
        assert_eq!(error.code(), Some("AccessDeniedException"), "{statement}");
    }
    let select = reader.execute_statement().statement("SELECT * FROM Jobs WHERE lane = 'a'");
    assert_eq!(select.send().await.unwrap().items().len(), 1);
    assert_eq!(reader.scan().table_name("Jobs").send().await.unwrap().count(), 1);
}

fn basic(pair: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(pair))
}

#[tokio::test]
async fn every_page_but_health_asks_for_a_key_by_http_basic() {
    let db = Db::guarded(with_keys()).await;
    assert_eq!(db.get("/health").await.status, 200);
    for path in ["/", "/metrics", "/console", "/console/anything", "/health/"] {
        let asked = db.get(path).await;
        assert_eq!(asked.status, 401, "{path}");
        assert!(asked.header("www-authenticate").unwrap().starts_with("Basic "));
    }
    assert_eq!(db.send(Request::post("/console"), "").await.status, 401);
    for (pair, status) in [
        ("WRITER:writer/secret", 200),
        ("READER:reader:secret", 200),
        ("WRITER:writer/secre", 401),
        ("WRITER:", 401),
        ("STRANGER:writer/secret", 401),
    ] {
        let head = Request::get("/metrics").header("authorization", basic(pair));
        assert_eq!(db.send(head, "").await.status, status, "{pair}");
    }
}
