//! Connects to a `mysql://` URL. Its options for TLS mean what they do to MySQL's own client.

use std::{io::ErrorKind, path::PathBuf, sync::Arc};

use crosstie_tls::{Check, Identity, Roots, client_config};
use mysql::{Conn, DriverError, Error, Opts, OptsBuilder, SslOpts};
use rustls::ClientConfig;
use url::{Url, form_urlencoded};

/// These options are accepted and ignored. Text always travels as uncompressed UTF-8, and TLS is always
/// version 1.2 or later, with only its strong ciphers.
const IGNORED: [&str; 9] = [
    "charset",
    "compression-algorithms",
    "connect-timeout",
    "default-character-set",
    "get-server-public-key",
    "protocol",
    "ssl-cipher",
    "tls-ciphersuites",
    "tls-version",
];

pub(super) struct Address {
    /// The options for each host.
    servers: Vec<Opts>,
    tls: Tls,
    may_go_plain: bool,
}

enum Tls {
    Off,
    /// The connection is encrypted, but neither side has its certificate checked. The driver can do that
    /// without the tunnel.
    Anonymous,
    Checked(Arc<ClientConfig>),
}

impl Tls {
    fn open(&self, options: OptsBuilder) -> Result<Conn, Error> {
        match self {
            Self::Off => Conn::new(options),
            Self::Anonymous => {
                Conn::new(options.ssl_opts(SslOpts::default().with_danger_accept_invalid_certs(true)))
            }
            #[cfg(unix)]
            Self::Checked(config) => super::mysql_tunnel::connect(options.into(), config.clone()),
            #[cfg(not(unix))]
            Self::Checked(_) => {
                Err(std::io::Error::other("its certificate can be checked only on Unix").into())
            }
        }
    }
}

/// The URL's options. Names are compared in lower case, with `-` for `_`.
struct Options(Vec<(String, String)>);

impl Options {
    fn take(&mut self, names: &[&str]) -> Option<String> {
        let is_named = |(name, _): &mut (String, String)| {
            names.contains(&name.to_lowercase().replace('_', "-").as_str())
        };
        let (_, value) = self.0.extract_if(.., is_named).last()?;
        // MySQL Shell puts a path between brackets.
        Some(value.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(&value).into())
    }
}

impl Address {
    /// The error says what is wrong, and does not repeat the URL.
    pub fn parse(url: &str) -> Result<Self, String> {
        let (_, rest) = url.split_once("://").ok_or("it does not start with mysql://")?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (credentials, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let mut options = Options(form_urlencoded::parse(query.as_bytes()).into_owned().collect());
        options.take(&IGNORED);
        let socket = options.take(&["socket"]);
        options.0.extend(socket.map(|path| ("socket".into(), path)));
        let (tls, may_go_plain) = tls_in(&mut options)?;
        let server = |host: &str| {
            let url = Url::parse_with_params(&format!("mysql://{credentials}{host}/{database}"), &options.0);
            Opts::from_url(url.map_err(|error| error.to_string())?.as_str())
                .map_err(|error| error.to_string())
        };
        Ok(Self { servers: hosts.split(',').map(server).collect::<Result<_, _>>()?, tls, may_go_plain })
    }

    /// Tries each host in turn, until one answers.
    pub fn connect(&self, settings: impl Fn(OptsBuilder) -> OptsBuilder) -> Result<Conn, Error> {
        let mut outcome = Err(Error::server_disconnected());
        for server in &self.servers {
            let open = |tls: &Tls| tls.open(settings(OptsBuilder::from_opts(server.clone())));
            outcome = match open(&self.tls) {
                Err(error) if self.may_go_plain && is_about_tls(&error) => open(&Tls::Off),
                opened => opened,
            };
            if matches!(outcome, Ok(_) | Err(Error::MySqlError(_))) {
                break;
            }
        }
        outcome
    }
}

/// Returns the TLS settings, and whether a server without TLS is acceptable.
fn tls_in(options: &mut Options) -> Result<(Tls, bool), String> {
    let [authority, certificate, key] =
        ["ssl-ca", "ssl-cert", "ssl-key"].map(|name| options.take(&[name]).map(PathBuf::from));
    if key.is_some() && certificate.is_none() {
        return Err("it has an ssl-key and no ssl-cert".into());
    }
    let is_on = |value: String| !["0", "false", "off"].contains(&value.to_lowercase().as_str());
    let implied =
        match (options.take(&["ssl-verify-server-cert"]).map(is_on), options.take(&["ssl"]).map(is_on)) {
            (Some(true), _) => "VERIFY_IDENTITY",
            (_, Some(true)) => "REQUIRED",
            (_, Some(false)) => "DISABLED",
            _ => "PREFERRED",
        };
    let mode = options.take(&["ssl-mode", "sslmode"]).unwrap_or(implied.into()).to_ascii_uppercase();
    let roots = || Roots::load(authority.as_deref());
    let check = match (mode.as_str(), authority.is_some()) {
        ("DISABLED", true) => return Err("it has an ssl-ca, and its ssl-mode is DISABLED. Remove one".into()),
        ("DISABLED", false) => return Ok((Tls::Off, false)),
        ("PREFERRED" | "REQUIRED", false) => Check::Nothing,
        ("PREFERRED" | "REQUIRED" | "VERIFY_CA", _) => Check::Issuer(roots()?),
        ("VERIFY_IDENTITY", _) => Check::IssuerAndName(roots()?),
        _ => {
            return Err(
                "its ssl-mode is none of DISABLED, PREFERRED, REQUIRED, VERIFY_CA and VERIFY_IDENTITY".into(),
            );
        }
    };
    let identity = certificate.as_deref().map(|certificate| Identity { certificate, key: key.as_deref() });
    let tls = match (check, identity) {
        (Check::Nothing, None) => Tls::Anonymous,
        (check, identity) => Tls::Checked(client_config(check, identity, rustls::ALL_VERSIONS)?.into()),
    };
    Ok((tls, mode == "PREFERRED" && authority.is_none()))
}

/// Whether the error suggests that the server has no TLS, or only versions before 1.2. Such a server may also
/// just hang up.
fn is_about_tls(error: &Error) -> bool {
    matches!(error, Error::DriverError(DriverError::TlsNotSupported) | Error::TlsError(_))
        || matches!(io_error_kind(error), Some(ErrorKind::InvalidData | ErrorKind::UnexpectedEof))
}

pub(super) fn io_error_kind(error: &Error) -> Option<ErrorKind> {
    match error {
        Error::IoError(cause) => Some(cause.kind()),
        Error::CodecError(cause) => {
            std::error::Error::source(cause)?.downcast_ref().map(std::io::Error::kind)
        }
        _ => None,
    }
}
