//! Whom TLS trusts: the system's authorities, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.

use anyhow::{Result, bail};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use std::net::TcpStream;
use std::sync::Arc;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

fn authorities() -> Result<Vec<CertificateDer<'static>>> {
    let found = rustls_native_certs::load_native_certs();
    match found.errors.first() {
        _ if !found.certs.is_empty() => Ok(found.certs),
        Some(error) => bail!("cannot load certificate authorities: {error}"),
        None => bail!("there are no certificate authorities; set SSL_CERT_FILE"),
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is far smaller than AWS-LC")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn for_http() -> Result<TlsConfig> {
    let roots = RootCerts::from(authorities()?.iter().map(|der| Certificate::from_der(der).to_owned()));
    Ok(TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(provider()).build())
}

pub fn wrap(socket: TcpStream, host: &str) -> Result<StreamOwned<ClientConnection, TcpStream>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities()?);
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(StreamOwned::new(ClientConnection::new(Arc::new(config), ServerName::try_from(host.to_owned())?)?, socket))
}
