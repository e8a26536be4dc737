//! A collector on loopback that answers as a test tells it to, over HTTP and gRPC.

use std::convert::Infallible;
use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::trace::v1::TracesData;
use prost::Message;
use tokio::net::{TcpListener, TcpSocket};
use tokio_rustls::TlsAcceptor;
use tonic::body::Body;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::received::Received;

pub(crate) const PROTOCOLS: [&str; 3] = ["grpc", "http/protobuf", "http/json"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    Accept,
    /// Rejects two spans.
    RejectSome,
    Throttle,
    /// Refuses the credentials, and quotes them.
    Refuse,
    /// Is no collector, and answers 200 to anything.
    WebPage,
    Hang,
    /// Breaks the connection, as a collector does that is restarted.
    Crash,
}

#[derive(Default)]
pub(crate) struct Log {
    pub(crate) accepted: Received,
    /// The headers of each request with spans.
    pub(crate) requests: Vec<HeaderMap>,
}

pub(crate) struct Server {
    pub(crate) url: String,
    pub(crate) log: Arc<Mutex<Log>>,
    /// While it is down: the port, held but refusing connections.
    unused_port: Option<TcpSocket>,
}

impl Server {
    fn down_with(scheme: &str) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("{scheme}://{}", socket.local_addr().unwrap());
        Self { url, log: Arc::default(), unused_port: Some(socket) }
    }

    pub(crate) fn down() -> Self {
        Self::down_with("http")
    }

    /// Answers the requests with spans by `script`, whose last reply repeats.
    pub(crate) fn start(script: &[Reply], tls: Option<TlsAcceptor>) -> Self {
        let mut server = Self::down_with(if tls.is_some() { "https" } else { "http" });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let listener =
            runtime.block_on(async { server.unused_port.take().unwrap().listen(16).unwrap() });
        let (script, log) = (script.into(), Arc::clone(&server.log));
        std::thread::spawn(move || runtime.block_on(serve(listener, tls, script, log)));
        server
    }
}

async fn serve(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    script: Arc<[Reply]>,
    log: Arc<Mutex<Log>>,
) {
    while let Ok((stream, _)) = listener.accept().await {
        let (tls, script, log) = (tls.clone(), Arc::clone(&script), Arc::clone(&log));
        let (crash, mut crashed) = tokio::sync::mpsc::unbounded_channel();
        let service = hyper::service::service_fn(move |request| {
            let (script, log, crash) = (Arc::clone(&script), Arc::clone(&log), crash.clone());
            async move {
                let (reply, headers) = receive(request, &script, &log).await;
                if reply == Reply::Crash {
                    crash.send(()).unwrap();
                }
                if matches!(reply, Reply::Hang | Reply::Crash) {
                    std::future::pending::<()>().await;
                }
                Ok::<_, Infallible>(respond(reply, &headers))
            }
        });
        let connection = async move {
            let builder = Builder::new(TokioExecutor::new());
            match tls {
                None => builder.serve_connection(TokioIo::new(stream), service).await,
                Some(tls) => {
                    builder.serve_connection(TokioIo::new(tls.accept(stream).await?), service).await
                }
            }
        };
        tokio::spawn(async move {
            tokio::select! {
                _ = connection => {}
                Some(()) = crashed.recv() => {}
            }
        });
    }
}

async fn receive(
    request: Request<Incoming>,
    script: &[Reply],
    log: &Mutex<Log>,
) -> (Reply, HeaderMap) {
    let (head, body) = request.into_parts();
    let Ok(body) = body.collect().await else { return (Reply::Hang, head.headers) };
    if head.uri.path().contains("metrics") {
        return (Reply::Accept, head.headers);
    }
    let content_type = &head.headers["content-type"];
    let mut body =
        body.to_bytes().split_off(if content_type == "application/grpc" { 5 } else { 0 });
    if head.headers.contains_key("content-encoding") || head.headers.contains_key("grpc-encoding") {
        let mut plain = Vec::new();
        flate2::read::GzDecoder::new(&body[..]).read_to_end(&mut plain).unwrap();
        body = plain.into();
    }
    let mut log = log.lock().unwrap();
    let reply = script[log.requests.len().min(script.len() - 1)];
    log.requests.push(head.headers.clone());
    if reply == Reply::Accept {
        log.accepted.add_spans(match content_type == "application/json" {
            true => serde_json::from_slice(&body).unwrap(),
            false => TracesData::decode(body).unwrap(),
        });
    }
    (reply, head.headers)
}

fn respond(reply: Reply, request: &HeaderMap) -> Response<Body> {
    let error_message =
        format!("no entry for {:?}", request.get("authorization").map(|key| key.to_str()));
    let partial = ExportTracePartialSuccess { rejected_spans: 2, error_message };
    let quote = partial.error_message.clone();
    let answer = ExportTraceServiceResponse {
        partial_success: (reply == Reply::RejectSome).then_some(partial),
    };
    let full = |bytes: Vec<u8>| Full::new(Bytes::from(bytes));
    let response = Response::builder().header("content-type", &request["content-type"]);
    match (request["content-type"].to_str().unwrap(), reply) {
        (_, Reply::WebPage) => {
            Response::builder().header("content-type", "text/html").body(Body::empty()).unwrap()
        }
        ("application/grpc", Reply::Refuse) => Status::unauthenticated(quote).into_http(),
        ("application/grpc", Reply::Throttle) => {
            let details = ErrorDetails::with_retry_info(Some(Duration::from_millis(20)));
            Status::with_error_details(Code::ResourceExhausted, "busy", details).into_http()
        }
        ("application/grpc", _) => {
            let length = (answer.encoded_len() as u32).to_be_bytes();
            let frame = [&[0], &length[..], &answer.encode_to_vec()].concat();
            let trailers = HeaderMap::from_iter([(Status::GRPC_STATUS, 0.into())]);
            response
                .body(Body::new(full(frame).with_trailers(async { Some(Ok(trailers)) })))
                .unwrap()
        }
        (_, Reply::Refuse) => response.status(401).body(Body::new(quote)).unwrap(),
        (_, Reply::Throttle) => {
            response.status(429).header("retry-after", 0).body(Body::empty()).unwrap()
        }
        ("application/json", _) => {
            response.body(Body::new(full(serde_json::to_vec(&answer).unwrap()))).unwrap()
        }
        _ => response.body(Body::new(full(answer.encode_to_vec()))).unwrap(),
    }
}
