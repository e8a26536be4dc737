//! One attempt to hand a request to a collector.

use std::error::Error;

use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;

use super::endpoint::{Endpoint, Protocol};
use super::retry::Advice;
use super::{Request, grpc, http};

pub(super) const USER_AGENT: &str = concat!("roctap/", env!("CARGO_PKG_VERSION"));
/// The specification's limit for a response.
pub(super) const LARGEST_RESPONSE: usize = 4 << 20;

pub(super) type Client =
    hyper_util::client::legacy::Client<HttpsConnector<HttpConnector>, tonic::body::Body>;

/// The collector has taken the request, perhaps only in part.
#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct Answer {
    #[serde(alias = "rejectedSpans", alias = "rejectedDataPoints", deserialize_with = "count")]
    pub(super) rejected: u64,
    #[serde(rename = "errorMessage")]
    pub(super) message: String,
}

pub(super) struct Failure {
    pub(super) advice: Advice,
    /// Continues "the collector at HOST".
    pub(super) text: String,
}

pub(super) fn client(endpoint: &Endpoint) -> Client {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let tls = HttpsConnectorBuilder::new().with_tls_config(endpoint.tls.clone()).https_or_http();
    let is_grpc = endpoint.protocol == Protocol::Grpc;
    let connector = match is_grpc {
        true => tls.enable_http2().wrap_connector(tcp),
        false => tls.enable_http1().wrap_connector(tcp),
    };
    hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http2_only(is_grpc)
        .build(connector)
}

pub(super) async fn attempt(
    client: &Client,
    endpoint: &Endpoint,
    request: &Request,
) -> Result<Answer, Failure> {
    match endpoint.protocol {
        Protocol::Grpc => grpc::export(client, endpoint, request).await,
        Protocol::HttpProtobuf | Protocol::HttpJson => {
            http::export(client, endpoint, request).await
        }
    }
}

impl Answer {
    /// The response for metrics has the same fields as that for spans.
    pub(super) fn from_protobuf(body: &[u8]) -> Option<Self> {
        let partial = ExportTraceServiceResponse::decode(body).ok()?.partial_success?;
        let rejected = partial.rejected_spans.try_into().unwrap_or(0);
        Some(Self { rejected, message: partial.error_message })
    }

    pub(super) fn from_json(body: &[u8]) -> Option<Self> {
        let mut response: serde_json::Value = serde_json::from_slice(body).ok()?;
        serde_json::from_value(response.get_mut("partialSuccess")?.take()).ok()
    }
}

/// OTLP's JSON writes a 64-bit number with or without quotes.
fn count<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let value: serde_json::Value = serde::Deserialize::deserialize(deserializer)?;
    value.to_string().trim_matches('"').parse().map_err(serde::de::Error::custom)
}

impl Failure {
    pub(super) fn unreachable(error: &(dyn Error + 'static)) -> Self {
        let cause = std::iter::successors(Some(error), |&error| error.source()).last();
        let text = format!("cannot be reached: {}", cause.unwrap_or(error));
        Self { advice: Advice::Reconnect, text }
    }
}
