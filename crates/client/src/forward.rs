//! Sending a request that is already JSON to an endpoint, as it is, under our own signature.
//!
//! The SDK has no call for that, but it lets a request be changed before it is signed. So a
//! ListTables carries it: its target and body are swapped for the real ones, and the reply is kept
//! as it came. Finding the host, signing and TLS stay the SDK's.
//!
//! Requests that move many items go this way too. The SDK's own types cost several times as much.

use std::sync::Arc;

use aws_sdk_dynamodb::config::http::HttpResponse;
use aws_sdk_dynamodb::config::interceptors::{
    BeforeDeserializationInterceptorContextRef, FinalizerInterceptorContextRef,
};
use aws_sdk_dynamodb::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_dynamodb::error::BoxError;
use aws_sdk_dynamodb::operation::list_tables::{ListTablesError, ListTablesOutput};
use aws_smithy_runtime_api::client::interceptors::context::{Error as AnyError, Output};
use aws_smithy_runtime_api::client::orchestrator::OrchestratorError;
use aws_smithy_runtime_api::client::ser_de::{DeserializeResponse, SharedResponseDeserializer};
use hyper::body::Bytes;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::endpoint::{RESENDS, SdkCall};
use crate::pace::Pace;
use crate::{Endpoint, Error, Result};

/// Headers that are about one connection, and not about the reply.
const HOP_BY_HOP: [&str; 4] = ["connection", "keep-alive", "transfer-encoding", "content-length"];

/// Keeps the reply to one request.
#[derive(Clone, Debug, Default)]
struct KeepReply(Arc<Mutex<Option<http::Response<Vec<u8>>>>>);

impl Intercept for KeepReply {
    fn name(&self) -> &'static str {
        "KeepReply"
    }

    fn read_before_deserialization(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        settings: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if context.response().status().is_success() {
            settings.interceptor_state().store_put(SharedResponseDeserializer::new(Unparsed));
        }
        Ok(())
    }

    fn read_after_attempt(
        &self,
        context: &FinalizerInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let Some((reply, body)) = context.response().and_then(|it| Some((it, it.body().bytes()?)))
        else {
            return Ok(());
        };
        let mut kept = http::Response::builder().status(reply.status().as_u16());
        for (name, value) in reply.headers().iter().filter(|(name, _)| !HOP_BY_HOP.contains(name)) {
            kept = kept.header(name, value);
        }
        *self.0.lock() = Some(kept.body(body.to_vec())?);
        Ok(())
    }
}

/// Spares the SDK from searching a reply for the names of tables. It still reads an error.
#[derive(Debug)]
struct Unparsed;

impl DeserializeResponse for Unparsed {
    fn deserialize_nonstreaming_with_config(
        &self,
        _: &HttpResponse,
        _: &ConfigBag,
    ) -> Result<Output, OrchestratorError<AnyError>> {
        Ok(Output::erase(ListTablesOutput::builder().build()))
    }
}

impl Endpoint {
    fn carry(
        &self,
        operation: &str,
        body: Bytes,
        reply: &KeepReply,
    ) -> impl SdkCall<ListTablesOutput, ListTablesError> + use<> {
        let target = format!("DynamoDB_20120810.{operation}");
        let carrier = self.client.list_tables().customize().interceptor(reply.clone());
        let request = carrier.mutate_request(move |request| {
            request.headers_mut().insert("x-amz-target", target.clone());
            request.headers_mut().insert("content-length", body.len().to_string());
            *request.body_mut() = body.clone().into();
        });
        request.send()
    }

    /// Like [`send_once`](Self::send_once), for a request whose reply is of no use.
    pub(crate) async fn send_json(&self, operation: &str, input: &serde_json::Value) -> Result<()> {
        let (body, reply) = (Bytes::from(input.to_string()), KeepReply::default());
        self.send_once(|| self.carry(operation, body.clone(), &reply)).await.map(drop)
    }

    /// Like [`send_paced`](Self::send_paced), with types of our own for the request and its reply.
    pub(crate) async fn exchange<T: DeserializeOwned>(
        &self,
        pace: &Pace,
        operation: &str,
        input: &(impl Serialize + Sync),
    ) -> Result<T> {
        let body = Bytes::from(serde_json::to_vec(input).expect("a request is JSON"));
        let reply = KeepReply::default();
        self.persist(RESENDS, Some(pace), || self.carry(operation, body.clone(), &reply)).await?;
        let kept = reply.0.lock().take().unwrap_or_default();
        let unreadable = |cause: &dyn std::fmt::Display| {
            Error::Invalid(format!("the endpoint's reply to {operation} cannot be read: {cause}"))
        };
        // Checking the text at once is quicker than checking each of its strings.
        let text = str::from_utf8(kept.body()).map_err(|cause| unreadable(&cause))?;
        serde_json::from_str(text).map_err(|cause| unreadable(&cause))
    }

    /// Sends a request of DynamoDB's API once, and gives the reply whatever it says.
    pub async fn forward(&self, operation: &str, body: &[u8]) -> Result<http::Response<Vec<u8>>> {
        let reply = KeepReply::default();
        let failure = self.carry(operation, Bytes::copy_from_slice(body), &reply).await.err();
        let kept = reply.0.lock().take();
        kept.ok_or_else(|| Error::Unreachable {
            endpoint: self.name().to_owned(),
            cause: failure
                .map_or_else(|| "there was no reply".to_owned(), |it| Error::deepest(&it)),
        })
    }
}
