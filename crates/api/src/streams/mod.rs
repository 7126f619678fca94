//! DynamoDB Streams. This module lists and describes streams, and `records` reads them.
//!
//! The server remembers nothing about a reader. A stream's label, a shard's id, a sequence number
//! and an iterator each spell out the place that they stand for, so any server can follow them.

mod records;

use serde_json::{Value, json};
use sparsedb_engine::{self as engine, Stream, Timestamp};
use time::format_description::BorrowedFormatItem;
use time::macros::format_description;
use time::{Duration, UtcDateTime};

use crate::answer::Answer;
use crate::arn::Arn;
use crate::call::Call;
use crate::dispatch::{Access, Operation};
use crate::error::{Error, ErrorKind, Result};
use crate::request::{Shape, TABLE_NAME, table_name};
use crate::tables::description::{answer, page};
use crate::tables::settings::view_name;
use crate::tables::{self, keys};

pub(crate) const OPERATIONS: &[Operation] =
    &[records::GET_RECORDS, records::GET_SHARD_ITERATOR, DESCRIBE_STREAM, LIST_STREAMS];

const STREAM_ARN: Shape = Shape::TEXT.between(37, 1024);
const SHARD_ID: Shape = Shape::TEXT.between(28, 65);
const LIMIT: Shape = Shape::INTEGER.at_least(1);
const MAX_LISTED: i64 = 100;

const LABEL: &[BorrowedFormatItem] =
    format_description!("[year]-[month]-[day]T[hour]:[minute]:[second].[subsecond digits:3]");

/// When the stream began.
pub(crate) fn label(stream: &Stream) -> String {
    let since = Duration::milliseconds(stream.created.0 as i64);
    UtcDateTime::UNIX_EPOCH.saturating_add(since).format(LABEL).unwrap_or_default()
}

pub(crate) fn arn(call: &Call, stream: &Stream) -> String {
    call.child_arn(&stream.table, "stream", &label(stream))
}

/// The table's name and the time that tell a stream from every other.
fn parse_arn(arn: &str) -> Result<(&str, Timestamp)> {
    let parse = || {
        let (table, label) = Arn::parse_child(arn, "stream")?;
        let since = UtcDateTime::parse(label, LABEL).ok()? - UtcDateTime::UNIX_EPOCH;
        Some((table, Timestamp(since.whole_milliseconds().try_into().ok()?)))
    };
    parse().ok_or_else(|| Error::validation(format!("Invalid StreamArn: {arn}")))
}

async fn find(call: &Call<'_>, arn: &str) -> Result<Stream> {
    let (table, created) = parse_arn(arn)?;
    call.engine().stream(table, created).await.map_err(|cause| match cause {
        engine::Error::StreamNotFound => Error::new(
            ErrorKind::ResourceNotFound,
            format!("Requested resource not found: Stream: {arn} not found"),
        ),
        other => other.into(),
    })
}

fn shard_id(stream: &Stream, shard: u8) -> String {
    format!("shardId-{:020}-{shard:08x}", stream.created.0)
}

/// Of one length, so that they sort as text and as numbers alike. Position zero, which no record
/// has, is where a shard starts.
fn sequence_number(stream: &Stream, shard: u8, position: u64) -> String {
    format!("{}{shard:03}{position:020}", stream.created.0)
}

fn limit(call: &Call) -> usize {
    call.request.get("Limit").integer().map_or(MAX_LISTED, |limit| limit.min(MAX_LISTED)) as usize
}

const LIST_STREAMS: Operation = Operation {
    name: "ListStreams",
    access: Access::Read,
    shape: &Shape::structure(&[
        ("TableName", TABLE_NAME),
        ("Limit", LIMIT),
        ("ExclusiveStartStreamArn", STREAM_ARN),
    ]),
    run: |call| Box::pin(list_streams(call)),
};

async fn list_streams(call: &Call<'_>) -> Result<Answer> {
    let table = call.request.get("TableName").text().map(table_name);
    let after = call.request.get("ExclusiveStartStreamArn").text().map(parse_arn).transpose()?;
    let mut streams = call.engine().streams(table).await?;
    if let Some(table) = table.filter(|_| streams.is_empty()) {
        tables::find(call, table).await?;
    }
    streams.sort_by(|a, b| (&a.table, a.created).cmp(&(&b.table, b.created)));
    streams.retain(|stream| Some((&*stream.table, stream.created)) > after);
    let last = page(&mut streams, limit(call)).map(|stream| arn(call, stream));
    let streams: Value = streams.iter().map(|stream| summary(call, stream)).collect();
    answer(json!({"Streams": streams, "LastEvaluatedStreamArn": last}))
}

fn summary(call: &Call, stream: &Stream) -> Value {
    json!({"StreamArn": arn(call, stream), "TableName": stream.table, "StreamLabel": label(stream)})
}

const DESCRIBE_STREAM: Operation = Operation {
    name: "DescribeStream",
    access: Access::Read,
    shape: &Shape::structure(&[
        ("StreamArn", STREAM_ARN.required()),
        ("Limit", LIMIT),
        ("ExclusiveStartShardId", SHARD_ID),
        (
            "ShardFilter",
            Shape::structure(&[
                ("Type", Shape::choice(&["CHILD_SHARDS"]).required()),
                ("ShardId", SHARD_ID.required()),
            ]),
        ),
    ]),
    run: |call| Box::pin(describe_stream(call)),
};

async fn describe_stream(call: &Call<'_>) -> Result<Answer> {
    let stream = find(call, call.request.get("StreamArn").text().unwrap_or_default()).await?;
    let after = call.request.get("ExclusiveStartShardId").text();
    // Shards never split, so a filter, which asks for one's children, finds none.
    let count = if call.request.get("ShardFilter").is_present() { 0 } else { stream.shards };
    let mut shards: Vec<_> = (0..count).collect();
    shards.retain(|shard| Some(&*shard_id(&stream, *shard)) > after);
    let last = page(&mut shards, limit(call)).map(|shard| shard_id(&stream, *shard));
    let mut described = Vec::new();
    for shard in shards {
        described.push(describe_shard(call, &stream, shard).await?);
    }

    let mut description = summary(call, &stream);
    description["StreamStatus"] = stream.closed.map_or("ENABLED", |_| "DISABLED").into();
    description["StreamViewType"] = view_name(stream.view).into();
    description["CreationRequestDateTime"] = stream.created.seconds().into();
    description["KeySchema"] = keys::describe(&stream.key);
    description["Shards"] = described.into();
    description["LastEvaluatedShardId"] = last.into();
    answer(json!({"StreamDescription": description}))
}

async fn describe_shard(call: &Call<'_>, stream: &Stream, shard: u8) -> Result<Value> {
    let last = match stream.closed {
        Some(_) => Some(call.engine().shard_end(stream, shard).await? - 1),
        None => None,
    };
    Ok(json!({
        "ShardId": shard_id(stream, shard),
        "SequenceNumberRange": {
            "StartingSequenceNumber": sequence_number(stream, shard, 0),
            "EndingSequenceNumber": last.map(|last| sequence_number(stream, shard, last)),
        },
    }))
}
