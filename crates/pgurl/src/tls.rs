//! libpq's keywords for TLS. The driver knows neither how to check a certificate nor the modes that ask for it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ClientConfig, SupportedProtocolVersion, crypto,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{
    in_home,
    keywords::Keywords,
    verifier::{Check, Roots, Verifier},
};

pub(crate) struct Tls {
    pub mode: SslMode,
    /// What to try if that is turned down.
    pub fallback: Option<SslMode>,
    pub connector: MakeRustlsConnect,
}

impl Tls {
    pub fn take_from(keywords: &mut Keywords) -> Result<Self, String> {
        let authority =
            keywords.take("sslrootcert").map(PathBuf::from).or_else(|| in_home(".postgresql/root.crt"));
        let is_system = authority.as_ref().is_some_and(|file| file.as_os_str() == "system");
        let roots = || match authority.as_ref().filter(|_| !is_system) {
            Some(file) => Roots::new(certificates_in(file, "sslrootcert")?),
            None => Roots::new(rustls_native_certs::load_native_certs().certs),
        };
        let mode =
            keywords.take("sslmode").unwrap_or(if is_system { "verify-full" } else { "prefer" }.into());
        let (mode, fallback, check) = match mode.as_str() {
            "disable" => (SslMode::Disable, None, Check::Nothing),
            "allow" => (SslMode::Disable, Some(SslMode::Require), Check::Nothing),
            "prefer" => (SslMode::Prefer, Some(SslMode::Disable), Check::Nothing),
            "require" if authority.is_none() => (SslMode::Require, None, Check::Nothing),
            "require" | "verify-ca" => (SslMode::Require, None, Check::Issuer(roots()?)),
            "verify-full" => (SslMode::Require, None, Check::IssuerAndName(roots()?)),
            _ => {
                return Err(
                    "its sslmode is none of disable, allow, prefer, require, verify-ca and verify-full"
                        .into(),
                );
            }
        };
        Ok(Self { mode, fallback, connector: MakeRustlsConnect::new(client_config(keywords, check)?) })
    }
}

fn client_config(keywords: &mut Keywords, check: Check) -> Result<ClientConfig, String> {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, and its successor takes minutes to build"
    )]
    let provider = Arc::new(crypto::ring::default_provider());
    let verifier = Verifier { check, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions(keywords))
        .map_err(|_| "it allows neither TLSv1.2 nor TLSv1.3")?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let key = keywords.take("sslkey").map(PathBuf::from).or_else(|| in_home(".postgresql/postgresql.key"));
    let mut config = match keywords.take("sslcert").map(PathBuf::from) {
        None => builder.with_no_client_auth(),
        Some(file) => {
            let key = PrivateKeyDer::from_pem_file(key.as_ref().unwrap_or(&file)).map_err(|error| {
                format!("its sslkey cannot be read ({error}). Give a PEM key with no passphrase")
            })?;
            let key = builder
                .crypto_provider()
                .key_provider
                .load_private_key(key)
                .map_err(|error| error.to_string())?;
            // Unlike `with_client_auth_cert`, this takes a version 1 certificate.
            let identity = CertifiedKey::new(certificates_in(&file, "sslcert")?, key);
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
        }
    };
    // `sslnegotiation=direct` needs it.
    config.alpn_protocols = vec![b"postgresql".into()];
    Ok(config)
}

fn versions(keywords: &mut Keywords) -> Vec<&'static SupportedProtocolVersion> {
    let oldest = keywords.take("ssl_min_protocol_version").unwrap_or_default();
    let newest = keywords.take("ssl_max_protocol_version").unwrap_or("TLSv1.3".into());
    let allowed = oldest.to_lowercase()..=newest.to_lowercase();
    let known = [("tlsv1.3", &TLS13), ("tlsv1.2", &TLS12)];
    known
        .into_iter()
        .filter(|(name, _)| allowed.contains(&name.to_string()))
        .map(|(_, version)| version)
        .collect()
}

fn certificates_in(file: &Path, keyword: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .map_err(|error| format!("its {keyword} {} cannot be read ({error})", file.display()))
}
