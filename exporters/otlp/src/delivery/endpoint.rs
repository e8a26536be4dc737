//! Where a signal goes and how, by the `OTEL_EXPORTER_OTLP_*` variables.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use opentelemetry_otlp::{
    Compression, OTEL_EXPORTER_OTLP_ENDPOINT, OTEL_EXPORTER_OTLP_PROTOCOL,
    OTEL_EXPORTER_OTLP_PROTOCOL_GRPC, OTEL_EXPORTER_OTLP_PROTOCOL_HTTP_JSON,
    OTEL_EXPORTER_OTLP_PROTOCOL_HTTP_PROTOBUF, OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT,
};
use rustls::ClientConfig;

use super::{Signal, tls};
use crate::Error;
use crate::variables::{Variable, Variables};

/// Stands for "no limit", and can still be added to an instant.
const YEAR: Duration = Duration::from_hours(365 * 24);
const GRPC_PORT: u16 = 4317;
const HTTP_PORT: u16 = 4318;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Grpc,
    HttpProtobuf,
    HttpJson,
}

pub(super) struct Endpoint {
    pub(super) signal: Signal,
    pub(super) protocol: Protocol,
    /// The variable that chose the protocol, or that would.
    protocol_variable: String,
    pub(super) uri: Uri,
    pub(super) headers: HeaderMap,
    pub(super) gzip: bool,
    /// For one request, with its retries.
    pub(super) timeout: Duration,
    pub(super) tls: ClientConfig,
}

impl Endpoint {
    pub(super) fn new(signal: Signal, variables: &mut Variables<'_>) -> Result<Self, Error> {
        let get = |name: &str| setting(variables, signal, name);
        let chosen = get("PROTOCOL");
        let protocol = chosen.as_ref().map_or(Ok(Protocol::HttpProtobuf), protocol)?;
        let insecure = get("INSECURE").is_some_and(|set| set.value.eq_ignore_ascii_case("true"));
        let address = get("ENDPOINT").unwrap_or_else(|| default_address(protocol));
        let uri = uri(&address, signal, protocol, insecure)?;
        let tls = tls::configure((uri.scheme_str() == Some("https")).then_some(&address), get)?;
        let headers = get("HEADERS").as_ref().map(headers).transpose()?.unwrap_or_default();
        let compression = get("COMPRESSION").filter(|set| !set.value.eq_ignore_ascii_case("none"));
        let timeout = match variables.parse(get("TIMEOUT")) {
            None => OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT,
            Some(0) => YEAR,
            Some(millis) => Duration::from_millis(millis).min(YEAR),
        };
        // Every collector must take gzip, so it stands in for zstd.
        let gzip = variables.parse::<Compression>(compression).is_some();
        let protocol_variable =
            chosen.map_or(OTEL_EXPORTER_OTLP_PROTOCOL.to_owned(), |set| set.name);
        Ok(Self { signal, protocol, protocol_variable, uri, headers, gzip, timeout, tls })
    }

    /// A line for the user. A collector may quote the headers in `text`, and an address may hold a
    /// key in its path, so both are left out.
    pub(super) fn describe(&self, text: &str) -> String {
        let values = self.headers.values().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let mut text = text.to_owned();
        for value in values {
            // A tenant such as `1` is no secret, and would garble the status.
            for word in value.split_whitespace().filter(|word| word.len() > 3) {
                text = text.replace(word, "***");
            }
        }
        let text: String = text.replace(char::is_control, " ").chars().take(300).collect();
        let authority = self.uri.authority().map_or("", |authority| authority.as_str());
        format!("the collector at {authority} {text}")
    }

    /// The same, with the likely fix if the port is that of the other protocol.
    pub(super) fn describe_failure(&self, text: &str) -> String {
        let (line, variable) = (self.describe(text), &self.protocol_variable);
        let usual = match (self.uri.port_u16(), self.protocol == Protocol::Grpc) {
            (Some(GRPC_PORT), false) => OTEL_EXPORTER_OTLP_PROTOCOL_GRPC,
            (Some(HTTP_PORT), true) => OTEL_EXPORTER_OTLP_PROTOCOL_HTTP_PROTOBUF,
            _ => return line,
        };
        format!("{line}; that port usually needs {variable}={usual}")
    }
}

/// `OTEL_EXPORTER_OTLP_{name}`, or the signal's own form of it.
pub(super) fn setting(variables: &Variables<'_>, signal: Signal, name: &str) -> Option<Variable> {
    (variables.get(&format!("OTEL_EXPORTER_OTLP_{}_{name}", signal.word())))
        .or_else(|| variables.get(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn protocol(variable: &Variable) -> Result<Protocol, Error> {
    match variable.value.to_ascii_lowercase().as_str() {
        OTEL_EXPORTER_OTLP_PROTOCOL_GRPC => Ok(Protocol::Grpc),
        OTEL_EXPORTER_OTLP_PROTOCOL_HTTP_PROTOBUF => Ok(Protocol::HttpProtobuf),
        OTEL_EXPORTER_OTLP_PROTOCOL_HTTP_JSON => Ok(Protocol::HttpJson),
        other => {
            Err(variable.error(format!("'{other}' is none of grpc, http/protobuf, http/json")))
        }
    }
}

fn default_address(protocol: Protocol) -> Variable {
    let port = if protocol == Protocol::Grpc { GRPC_PORT } else { HTTP_PORT };
    let name = OTEL_EXPORTER_OTLP_ENDPOINT.to_owned();
    Variable { name, value: format!("http://localhost:{port}") }
}

fn uri(
    address: &Variable,
    signal: Signal,
    protocol: Protocol,
    insecure: bool,
) -> Result<Uri, Error> {
    let mut text = address.value.clone();
    if protocol == Protocol::Grpc && !text.contains("://") {
        text.insert_str(0, if insecure { "http://" } else { "https://" });
    }
    if protocol != Protocol::Grpc && address.name == OTEL_EXPORTER_OTLP_ENDPOINT {
        let (base, query) = text.split_at(text.find('?').unwrap_or(text.len()));
        text = format!("{}/v1/{}{query}", base.trim_end_matches('/'), signal.word().to_lowercase());
    }
    let is_http = |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https"));
    let uri = text.parse().ok().filter(is_http);
    let uri = uri.ok_or_else(|| address.error("expected http://HOST:PORT or https://HOST:PORT"))?;
    if uri.authority().is_some_and(|authority| authority.as_str().contains('@')) {
        return Err(address.error("put credentials in OTEL_EXPORTER_OTLP_HEADERS instead"));
    }
    Ok(uri)
}

fn headers(variable: &Variable) -> Result<HeaderMap, Error> {
    let header = |(number, (name, value))| {
        let invalid = || variable.error(format!("entry {number} is not a valid HTTP header"));
        let name = HeaderName::try_from(name).map_err(|_| invalid())?;
        let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
        value.set_sensitive(true);
        Ok((name, value))
    };
    (1..).zip(variable.pairs()?).map(header).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(settings: &[(&str, &str)]) -> Result<Endpoint, Error> {
        let lookup = |name: &str| {
            let name = name.strip_prefix("OTEL_EXPORTER_OTLP_")?;
            settings.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned())
        };
        Endpoint::new(Signal::Traces, &mut Variables::new(&lookup))
    }

    #[test]
    fn addresses_follow_the_specification() {
        for (settings, expected) in [
            (&[("ENDPOINT", "")][..], "http://localhost:4318/v1/traces"),
            (&[("PROTOCOL", "GRPC")], "http://localhost:4317/"),
            (&[("ENDPOINT", "http://c:1/otlp/")], "http://c:1/otlp/v1/traces"),
            (&[("ENDPOINT", "http://c:1/?a=b")], "http://c:1/v1/traces?a=b"),
            (&[("ENDPOINT", "http://c:1"), ("TRACES_ENDPOINT", "http://t:2")], "http://t:2/"),
            (&[("PROTOCOL", "grpc"), ("ENDPOINT", "c:1"), ("INSECURE", "True")], "http://c:1/"),
        ] {
            assert_eq!(endpoint(settings).unwrap().uri.to_string(), expected);
        }
    }

    #[test]
    fn a_failure_at_the_other_protocols_port_names_the_variable() {
        for (address, protocol, fix) in [
            ("http://c:4317", ("PROTOCOL", ""), Some("PROTOCOL=grpc")),
            ("http://c:4317", ("TRACES_PROTOCOL", "http/json"), Some("TRACES_PROTOCOL=grpc")),
            ("http://c:4318", ("PROTOCOL", "grpc"), Some("PROTOCOL=http/protobuf")),
            ("http://c:4317", ("PROTOCOL", "grpc"), None),
            ("http://c:4318", ("PROTOCOL", ""), None),
        ] {
            let line =
                endpoint(&[("ENDPOINT", address), protocol]).unwrap().describe_failure("hung");
            assert_eq!(line.split_once(" OTEL_EXPORTER_OTLP_").map(|(_, fix)| fix), fix, "{line}");
        }
    }

    #[test]
    fn errors_name_the_variable_and_keep_secrets() {
        for setting in [
            ("HEADERS", "a=b,hunter2"),
            ("HEADERS", "Authorization: hunter2=="),
            ("HEADERS", "a=hunter2%0A"),
            ("ENDPOINT", "http://me:hunter2@c:1"),
            ("ENDPOINT", "c:4318"),
            ("PROTOCOL", "thrift"),
        ] {
            let error = endpoint(&[setting]).err().expect(setting.1).to_string();
            assert!(error.contains(setting.0) && !error.contains("hunter2"), "{error}");
        }
    }
}
