//! Mutual TLS. The gRPC client asserts the caller's identity, so it must be authenticated.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;
use toolgate::SourceFile;
use toolgate::manifest::MutualTls;

use crate::error::StartError;

pub(super) fn build_acceptor(files: &MutualTls) -> Result<TlsAcceptor, StartError> {
    match build_server_config(files) {
        Ok(config) => Ok(Arc::new(config).into()),
        Err(error) => Err(StartError::Settings(format!("`extmcp.tls`: {error}"))),
    }
}

fn build_server_config(files: &MutualTls) -> Result<ServerConfig, Box<dyn Error>> {
    let mut client_roots = RootCertStore::empty();
    for certificate in read_pem_file::<CertificateDer>(&files.client_ca, "certificate")? {
        client_roots.add(certificate)?;
    }
    let key = read_pem_file::<PrivateKeyDer>(&files.key, "private key")?.swap_remove(0);
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let client_verifier =
        WebPkiClientVerifier::builder_with_provider(client_roots.into(), provider.clone())
            .build()?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(client_verifier)
        .with_single_cert(read_pem_file(&files.cert, "certificate")?, key)?;
    config.alpn_protocols = vec![b"h2".into()];
    Ok(config)
}

/// Returns the one or more sections of type `T` in `path`. `label` names `T` in the error.
fn read_pem_file<T: PemObject>(path: &Path, label: &str) -> Result<Vec<T>, Box<dyn Error>> {
    let file = SourceFile::read(path)?;
    match T::pem_slice_iter(file.text().as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(sections) if !sections.is_empty() => Ok(sections),
        _ => Err(format!("`{}` contains no {label} in PEM format", path.display()).into()),
    }
}
