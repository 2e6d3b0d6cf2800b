//! Configures TLS for a connection to a database. Error messages are worded to follow a mention of the URL
//! that named the files.

mod verifier;

use std::{path::Path, sync::Arc};

use rustls::{
    ClientConfig, SupportedProtocolVersion, crypto,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use verifier::Verifier;
pub use verifier::{Check, Roots};

/// The PEM files with which a client proves who it is.
pub struct Identity<'i> {
    pub certificate: &'i Path,
    /// This is `None` if the key is in the certificate's file.
    pub key: Option<&'i Path>,
}

pub fn client_config(
    check: Check,
    identity: Option<Identity>,
    versions: &[&'static SupportedProtocolVersion],
) -> Result<ClientConfig, String> {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, and its successor takes minutes to build"
    )]
    let provider = Arc::new(crypto::ring::default_provider());
    let verifier = Verifier { check, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(versions)
        .map_err(|_| "it allows neither TLSv1.2 nor TLSv1.3")?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let Some(Identity { certificate, key }) = identity else { return Ok(builder.with_no_client_auth()) };
    let file = key.unwrap_or(certificate);
    let key = PrivateKeyDer::from_pem_file(file).map_err(|error| {
        format!("its key {} cannot be read ({error}). Give a PEM key with no passphrase", file.display())
    })?;
    let key =
        builder.crypto_provider().key_provider.load_private_key(key).map_err(|error| error.to_string())?;
    // Unlike `with_client_auth_cert`, this takes a version 1 certificate.
    let identity = CertifiedKey::new(certificates_in(certificate)?, key);
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
}

fn certificates_in(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .map_err(|error| format!("its certificate {} cannot be read ({error})", file.display()))
}
