//! libpq's keywords for TLS. The driver knows neither how to check a certificate nor the modes that ask for it.

use std::path::PathBuf;

use crosstie_tls::{Check, Identity, Roots, client_config};
use rustls::{
    SupportedProtocolVersion,
    version::{TLS12, TLS13},
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{in_home, keywords::Keywords};

pub(crate) struct Tls {
    pub mode: SslMode,
    /// The mode to try if the server refuses the first.
    pub fallback: Option<SslMode>,
    pub connector: MakeRustlsConnect,
}

impl Tls {
    pub fn take_from(keywords: &mut Keywords) -> Result<Self, String> {
        let authority =
            keywords.take("sslrootcert").map(PathBuf::from).or_else(|| in_home(".postgresql/root.crt"));
        let is_system = authority.as_ref().is_some_and(|file| file.as_os_str() == "system");
        let roots = || Roots::load(authority.as_deref().filter(|_| !is_system));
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
        let key =
            keywords.take("sslkey").map(PathBuf::from).or_else(|| in_home(".postgresql/postgresql.key"));
        let certificate = keywords.take("sslcert").map(PathBuf::from);
        let identity =
            certificate.as_deref().map(|certificate| Identity { certificate, key: key.as_deref() });
        let mut config = client_config(check, identity, &versions(keywords))?;
        // `sslnegotiation=direct` needs it.
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(Self { mode, fallback, connector: MakeRustlsConnect::new(config) })
    }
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
