//! How replies are framed, and bodies that are packed, too large or broken.

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::{Db, Endpoint};

const MAX_BODY: usize = 16 << 20;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn crc32(bytes: &[u8]) -> String {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_string()
}

#[tokio::test]
async fn answers_and_errors_carry_a_checksum_and_their_own_request_id() {
    let db = Db::start().await;
    let answer = db.send(Endpoint::post("ListTables"), "{}").await;
    let error = db.send(Endpoint::post("Nonsense"), "{}").await;
    assert_eq!((answer.status, error.status), (200, 400));
    for reply in [&answer, &error] {
        assert_eq!(reply.header("content-type"), Some("application/x-amz-json-1.0"));
        assert_eq!(reply.header("x-amz-crc32").unwrap(), crc32(&reply.body));
        assert_eq!(reply.header("x-amzn-requestid").unwrap().len(), 52);
        assert!(reply.header("date").is_some());
    }
    assert_ne!(answer.header("x-amzn-requestid"), error.header("x-amzn-requestid"));
}

#[tokio::test]
async fn any_region_sees_the_same_tables_and_shows_in_their_arns() {
    let db = Db::start().await;
    db.create_table("Orders", "id").await;
    let config = db.sdk_config().region(aws_sdk_dynamodb::config::Region::new("eu-north-1"));
    let client = aws_sdk_dynamodb::Client::from_conf(config.build());
    let table = client.describe_table().table_name("Orders").send().await.unwrap().table.unwrap();
    assert!(table.table_arn().unwrap().starts_with("arn:aws:dynamodb:eu-north-1:"));
}

#[tokio::test]
async fn gzip_works_both_ways_and_the_checksum_covers_the_packed_bytes() {
    let db = Db::start().await;
    db.create_table("Orders", "id").await;
    let item = json!({ "id": { "S": "1" }, "note": { "S": "long ".repeat(1000) } });
    let put = gzip(json!({ "TableName": "Orders", "Item": item }).to_string().as_bytes());
    let stored = db.send(Endpoint::post("PutItem").header("content-encoding", "gzip"), put).await;
    assert_eq!(stored.status, 200);

    let get = json!({ "TableName": "Orders", "Key": { "id": { "S": "1" } } }).to_string();
    let accepting = |codings| Endpoint::post("GetItem").header("accept-encoding", codings);
    let packed = db.send(accepting("br, GZIP;q=0.5"), get.clone()).await;
    assert_eq!(packed.header("content-encoding"), Some("gzip"));
    assert_eq!(packed.header("x-amz-crc32").unwrap(), crc32(&packed.body));
    let mut unpacked = Vec::new();
    GzDecoder::new(&packed.body[..]).read_to_end(&mut unpacked).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&unpacked).unwrap()["Item"], item);

    for codings in ["identity", "gzip;q=0"] {
        assert_eq!(db.send(accepting(codings), get.clone()).await.outcome().unwrap()["Item"], item);
    }
}

#[tokio::test]
async fn body_of_16_mb_is_served_and_one_byte_more_is_refused_however_it_is_sent() {
    let db = Db::start().await;
    let padded = |length: usize| ["{}".to_owned(), " ".repeat(length - 2)].concat().into_bytes();
    assert_eq!(db.send(Endpoint::post("ListTables"), padded(MAX_BODY)).await.status, 200);

    let post = || Endpoint::post("ListTables");
    let mebibyte = gzip(&padded(1 << 20));
    for (head, body) in [
        (post(), padded(MAX_BODY + 1)),
        (post().header("transfer-encoding", "chunked"), padded(MAX_BODY + 1)),
        (post().header("content-encoding", "gzip"), mebibyte.repeat(1000)),
    ] {
        assert_eq!(db.send(head, body).await.status, 413);
    }
    db.ok("ListTables", json!({})).await;
}

#[tokio::test]
async fn body_that_cannot_be_unpacked_is_refused() {
    let db = Db::start().await;
    let whole = gzip(b"{}");
    let cut = whole[..whole.len() - 1].to_vec();
    for (coding, body) in [("gzip", b"{}".to_vec()), ("gzip", cut), ("br", whole)] {
        let reply = db.send(Endpoint::post("ListTables").header("content-encoding", coding), body);
        assert_eq!(reply.await.outcome().unwrap_err().kind, "SerializationException");
    }
}
