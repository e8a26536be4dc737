//! Hands one file to one web origin, on loopback.

use std::fs::File;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, anyhow};
use tiny_http::{Header, Method, Request, Response, Server};

pub(super) struct TraceServer {
    server: Server,
    origin: String,
    path: String,
}

impl TraceServer {
    /// `name` is what the UI calls the trace.
    pub(super) fn bind(port: u16, origin: &str, name: &str) -> Result<Self> {
        let server = Server::http((Ipv4Addr::LOCALHOST, port)).map_err(|error| anyhow!(error))?;
        // Everyone on a shared machine can reach loopback, and can claim any origin.
        let secret = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
        let plain =
            |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
        let name = name.replace(|character| !plain(character), "_");
        Ok(Self { server, origin: origin.into(), path: format!("/{secret}/{name}") })
    }

    pub(super) fn port(&self) -> u16 {
        self.server.server_addr().to_ip().map_or(0, |address| address.port())
    }

    /// The only path that is served.
    pub(super) fn path(&self) -> &str {
        &self.path
    }

    /// Returns once the origin has fetched `trace`.
    pub(super) fn serve(self, trace: File) -> Result<()> {
        loop {
            let request = self.server.recv().context("cannot accept the browser's connection")?;
            // A client that hangs up on a refusal or a preflight is no reason to stop.
            let _ = match request.method() {
                _ if !self.is_for_us(&request) => request.respond(Response::empty(404)),
                Method::Options => request.respond(self.permitted(Response::empty(204))?),
                Method::Get => {
                    let response = self.permitted(Response::from_file(trace))?;
                    return request.respond(response).context("cannot send the trace");
                }
                _ => request.respond(Response::empty(405)),
            };
        }
    }

    fn is_for_us(&self, request: &Request) -> bool {
        let origin = request.headers().iter().find(|header| header.field.equiv("Origin"));
        request.url() == self.path && origin.is_some_and(|origin| origin.value == self.origin)
    }

    fn permitted<R: std::io::Read>(&self, mut response: Response<R>) -> Result<Response<R>> {
        for (name, value) in [
            ("Access-Control-Allow-Origin", self.origin.as_str()),
            ("Access-Control-Allow-Private-Network", "true"),
            ("Cache-Control", "no-store"),
            ("Content-Type", "application/octet-stream"),
        ] {
            let header =
                Header::from_bytes(name, value).map_err(|()| anyhow!("{value} is not ASCII"))?;
            response.add_header(header);
        }
        Ok(response)
    }
}
