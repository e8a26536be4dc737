//! Whom to trust, and who we are.

use std::fmt::Display;
use std::sync::Arc;

use hyper_rustls::ConfigBuilderExt;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use crate::Error;
use crate::variables::Variable;

/// `address` is the variable that asks for TLS; without it no file is read.
pub(super) fn configure(
    address: Option<&Variable>,
    get: impl Fn(&str) -> Option<Variable>,
) -> Result<ClientConfig, Error> {
    #[expect(deprecated, reason = "the post-quantum provider, aws-lc, is a large C build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions");
    let mut roots = RootCertStore::empty();
    let Some(address) = address else {
        return Ok(builder.with_root_certificates(roots).with_no_client_auth());
    };
    let builder = match get("CERTIFICATE") {
        Some(file) => {
            for certificate in certificates(&file)? {
                roots.add(certificate).map_err(|cause| unusable(&file, cause))?;
            }
            builder.with_root_certificates(roots)
        }
        None => builder.with_native_roots().map_err(|_| {
            address.error("this system has no CA certificates; set OTEL_EXPORTER_OTLP_CERTIFICATE")
        })?,
    };
    match (get("CLIENT_CERTIFICATE"), get("CLIENT_KEY")) {
        (None, None) => Ok(builder.with_no_client_auth()),
        (Some(chain), Some(file)) => {
            // The parser's errors may quote a line of the key.
            let key = PrivateKeyDer::from_pem_slice(&read(&file)?)
                .map_err(|_| unusable(&file, "holds no unencrypted PEM private key"))?;
            let config = builder.with_client_auth_cert(certificates(&chain)?, key);
            config.map_err(|cause| unusable(&file, cause))
        }
        (Some(alone), None) | (None, Some(alone)) => {
            Err(alone.error("a client certificate and its key must both be set"))
        }
    }
}

fn certificates(file: &Variable) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(file)?).collect();
    let found = found.ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| unusable(file, "holds no PEM certificate"))
}

fn read(file: &Variable) -> Result<Vec<u8>, Error> {
    if file.value.contains("-----BEGIN") {
        return Err(file.error("expected the path of a PEM file, not its content"));
    }
    std::fs::read(&file.value).map_err(|cause| unusable(file, cause))
}

fn unusable(file: &Variable, cause: impl Display) -> Error {
    file.error(format!("{}: {cause}", file.value))
}
