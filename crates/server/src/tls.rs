//! The certificate and key that a server presents.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

/// A certificate chain with its private key, for TLS 1.2 and 1.3.
pub struct Tls(pub(crate) TlsAcceptor);

/// Why a certificate and key cannot be used. The parser's own errors quote their input, which may
/// be the key, so they are left out.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    /// The chain holds no readable certificate.
    #[error("the certificate is not in PEM form (-----BEGIN CERTIFICATE-----)")]
    Certificate,
    /// There is no readable key.
    #[error("the key is not an unencrypted private key in PEM form (-----BEGIN PRIVATE KEY-----)")]
    Key,
    /// The key is not the certificate's, or is of a kind that TLS cannot use.
    #[error("the key does not work with the certificate")]
    Unusable(#[from] rustls::Error),
}

impl Tls {
    /// Reads a chain, the server's own certificate first, and its key.
    pub fn from_pem(chain: &str, key: &str) -> Result<Self, TlsError> {
        let chain = CertificateDer::pem_slice_iter(chain.as_bytes())
            .collect::<Result<Vec<_>, _>>()
            .ok()
            .filter(|chain| !chain.is_empty())
            .ok_or(TlsError::Certificate)?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| TlsError::Key)?;
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds quickly")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        Ok(Self(Arc::new(config).into()))
    }
}
