//! OTLP over HTTP.

use std::io::{self, Write};
use std::time::SystemTime;

use bytes::Bytes;
use flate2::write::GzEncoder;
use http::{HeaderValue, Method, header};
use http_body_util::{BodyExt, Full, Limited};
use tonic::body::Body;

use super::Request;
use super::endpoint::{Endpoint, Protocol};
use super::retry::Advice;
use super::transport::{Answer, Client, Failure, LARGEST_RESPONSE, USER_AGENT};

pub(super) async fn export(
    client: &Client,
    endpoint: &Endpoint,
    request: &Request,
) -> Result<Answer, Failure> {
    let post = post(endpoint, request).map_err(|error| Failure {
        advice: Advice::GiveUp,
        text: format!("was not sent a request that cannot be encoded: {error}"),
    })?;
    let response = client.request(post).await.map_err(|error| Failure::unreachable(&error))?;
    let (head, body) = response.into_parts();
    let body = Limited::new(body, LARGEST_RESPONSE).collect().await;
    if !head.status.is_success() {
        let retry_after = head.headers.get(header::RETRY_AFTER).and_then(|text| text.to_str().ok());
        let advice = Advice::for_http(head.status.as_u16(), retry_after, SystemTime::now());
        return Err(Failure { advice, text: format!("answered {}", head.status) });
    }
    // A login page, or a viewer's own port, answers 200 and keeps nothing.
    let content_type = head.headers.get(header::CONTENT_TYPE);
    if content_type.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html")) {
        let text = "answered with a web page, not with OTLP".to_owned();
        return Err(Failure { advice: Advice::GiveUp, text });
    }
    let body = body.map_err(|error| Failure::unreachable(&*error))?.to_bytes();
    let answer = match endpoint.protocol {
        Protocol::HttpJson => Answer::from_json(&body),
        _ => Answer::from_protobuf(&body),
    };
    Ok(answer.unwrap_or_default())
}

fn post(endpoint: &Endpoint, request: &Request) -> io::Result<http::Request<Body>> {
    let (mut body, content_type): (Bytes, _) = match endpoint.protocol {
        Protocol::HttpJson => (request.to_json()?.into(), "application/json"),
        _ => (request.protobuf.clone(), "application/x-protobuf"),
    };
    let mut headers = endpoint.headers.clone();
    headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    if endpoint.gzip {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&body)?;
        body = encoder.finish()?.into();
        headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    let mut post = http::Request::new(Body::new(Full::new(body)));
    *post.method_mut() = Method::POST;
    *post.uri_mut() = endpoint.uri.clone();
    *post.headers_mut() = headers;
    Ok(post)
}
