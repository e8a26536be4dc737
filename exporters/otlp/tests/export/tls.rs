//! TLS and mutual TLS.

use std::sync::Arc;

use rcgen::generate_simple_self_signed;
use roctap_otlp::{Detail, OtlpExporter, Settings};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

use crate::delivery::{AMPLE, connect, run};
use crate::program::{lookup, to_file};
use crate::server::{PROTOCOLS, Reply, Server};

const TRUSTED: &str = "OTEL_EXPORTER_OTLP_CERTIFICATE";
const CERTIFICATE: &str = "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE";
const KEY: &str = "OTEL_EXPORTER_OTLP_CLIENT_KEY";

#[test]
#[expect(deprecated, reason = "ring is the only provider built, so the default is right")]
fn both_ends_must_be_who_they_say() {
    let [ours, theirs] =
        ["client", "127.0.0.1"].map(|name| generate_simple_self_signed([name.to_owned()]).unwrap());
    let folder = tempfile::tempdir().unwrap();
    let save = |name: &str, pem: String| {
        std::fs::write(folder.path().join(name), pem).unwrap();
        folder.path().join(name).display().to_string()
    };
    let trusted = (TRUSTED, &*save("server.pem", theirs.cert.pem()));
    let certificate = (CERTIFICATE, &*save("client.pem", ours.cert.pem()));
    let key = (KEY, &*save("client.key", ours.signing_key.serialize_pem()));
    let start = |mutual: bool| {
        let mut roots = RootCertStore::empty();
        roots.add(ours.cert.der().clone()).unwrap();
        let clients = match mutual {
            true => WebPkiClientVerifier::builder(roots.into()).build().unwrap(),
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let key = PrivateKeyDer::Pkcs8(theirs.signing_key.serialize_der().into());
        let builder = ServerConfig::builder().with_client_cert_verifier(clients);
        let mut config = builder.with_single_cert(vec![theirs.cert.der().clone()], key).unwrap();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Server::start(&[Reply::Accept], Some(Arc::new(config).into()))
    };
    for protocol in PROTOCOLS {
        for (mutual, files, delivered) in [
            (false, &[trusted][..], 9),
            (true, &[trusted, certificate, key], 9),
            (true, &[trusted], 0),
            (false, &[(TRUSTED, certificate.1)], 0),
        ] {
            let timeout =
                ("OTEL_EXPORTER_OTLP_TIMEOUT", if delivered == 0 { "100" } else { AMPLE });
            let variables = [files, &[("OTEL_EXPORTER_OTLP_PROTOCOL", protocol), timeout]].concat();
            let (report, _) = run(connect(&start(mutual), &variables, |_| {}));
            assert_eq!((report.delivered, report.dropped), (delivered, 0), "{protocol} {report:?}");
        }
    }

    let server = start(false);
    for (files, cause) in [
        (&[(TRUSTED, key.1)][..], "client.key: holds no PEM certificate"),
        (&[(TRUSTED, "absent.pem")], "absent.pem: No such file"),
        (&[trusted, certificate], "must both be set"),
        (&[trusted, (CERTIFICATE, trusted.1), key], "client.key: "),
    ] {
        let variables = [files, &[("OTEL_EXPORTER_OTLP_ENDPOINT", &server.url)]].concat();
        let settings = Settings { network: true, ..to_file(Detail::Auto).0 };
        let error = OtlpExporter::new(settings, &lookup(&variables)).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
