//! OTLP over gRPC.

use std::error::Error;

use bytes::{Buf, BufMut, Bytes};
use http::uri::PathAndQuery;
use tonic::codec::{Codec, CompressionEncoding, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::metadata::MetadataMap;
use tonic::{Extensions, Status};
use tonic_types::StatusExt;

use super::endpoint::Endpoint;
use super::retry::Advice;
use super::transport::{Answer, Client, Failure, LARGEST_RESPONSE};
use super::{Request, Signal};

pub(super) async fn export(
    client: &Client,
    endpoint: &Endpoint,
    request: &Request,
) -> Result<Answer, Failure> {
    let method = PathAndQuery::from_static(match request.signal {
        Signal::Traces => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
        Signal::Metrics => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
    });
    let mut grpc = tonic::client::Grpc::with_origin(client.clone(), endpoint.uri.clone())
        .max_decoding_message_size(LARGEST_RESPONSE)
        .accept_compressed(CompressionEncoding::Gzip);
    if endpoint.gzip {
        grpc = grpc.send_compressed(CompressionEncoding::Gzip);
    }
    let metadata = MetadataMap::from_headers(endpoint.headers.clone());
    let call = tonic::Request::from_parts(metadata, Extensions::new(), request.protobuf.clone());
    grpc.ready().await.map_err(|error| Failure::unreachable(&error))?;
    let response = grpc.unary(call, method, Encoded).await.map_err(|status| failure(&status))?;
    Ok(Answer::from_protobuf(response.get_ref()).unwrap_or_default())
}

fn failure(status: &Status) -> Failure {
    // Only a status that was made on our side, from a broken connection, has a source.
    if let Some(cause) = status.source() {
        return Failure::unreachable(cause);
    }
    let retry_delay = status.get_details_retry_info().and_then(|info| info.retry_delay);
    let text = format!("answered {:?}: {}", status.code(), status.message());
    Failure { advice: Advice::for_grpc(status.code(), retry_delay), text }
}

/// The codec of messages that are encoded already.
struct Encoded;

impl Codec for Encoded {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Encoded {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put(message);
        Ok(())
    }
}

impl Decoder for Encoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}
