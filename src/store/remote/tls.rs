//! Whom TLS trusts, and the certificate that we show to a server that asks for one.

use anyhow::{Context, Result, bail, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

/// PEM files, which are read for the first connection.
#[derive(Clone, Default)]
pub struct Tls {
    /// Without it, the system's authorities count, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
    pub authorities: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    /// Without it, the key is in the certificate's file.
    pub key: Option<PathBuf>,
}

struct Identity {
    chain: Vec<CertificateDer<'static>>,
    key_pem: Vec<u8>,
}

impl Tls {
    pub fn for_http(&self) -> Result<TlsConfig> {
        let convert =
            |ders: &[CertificateDer]| Vec::from_iter(ders.iter().map(|der| Certificate::from_der(der).to_owned()));
        let client = match self.identity()? {
            Some(it) => Some(ClientCert::new_with_certs(&convert(&it.chain), PrivateKey::from_pem(&it.key_pem)?)),
            None => None,
        };
        let config = TlsConfig::builder().root_certs(RootCerts::from(convert(&self.roots()?))).client_cert(client);
        Ok(config.unversioned_rustls_crypto_provider(provider()).build())
    }

    pub fn wrap(&self, socket: TcpStream, host: &str) -> Result<StreamOwned<ClientConnection, TcpStream>> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.roots()?);
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let config = match self.identity()? {
            Some(it) => config.with_client_auth_cert(it.chain, PrivateKeyDer::from_pem_slice(&it.key_pem)?)?,
            None => config.with_no_client_auth(),
        };
        Ok(StreamOwned::new(ClientConnection::new(Arc::new(config), ServerName::try_from(host.to_owned())?)?, socket))
    }

    fn roots(&self) -> Result<Vec<CertificateDer<'static>>> {
        if let Some(path) = &self.authorities {
            return certificates(path);
        }
        let found = rustls_native_certs::load_native_certs();
        match found.errors.first() {
            _ if !found.certs.is_empty() => Ok(found.certs),
            Some(error) => bail!("cannot load certificate authorities: {error}"),
            None => bail!("there are no certificate authorities; set SSL_CERT_FILE"),
        }
    }

    fn identity(&self) -> Result<Option<Identity>> {
        let Some(certificate) = &self.certificate else { return Ok(None) };
        let key_path = self.key.as_ref().unwrap_or(certificate);
        let (chain, key_pem) = (certificates(certificate)?, read(key_path)?);
        // The parser's own message can quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(&key_pem).ok();
        let key = key.with_context(|| format!("{} holds no unencrypted PEM key", key_path.display()))?;
        CertifiedKey::from_der(chain.clone(), key, &provider())
            .with_context(|| format!("the key in {} does not fit the certificate", key_path.display()))?;
        Ok(Some(Identity { chain, key_pem }))
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(crate::bytes::without_bom(&bytes).to_vec())
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(&read(path)?).flatten().collect();
    ensure!(!found.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(found)
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is far smaller than AWS-LC")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
