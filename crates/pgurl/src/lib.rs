//! Connects to a `postgres://` URL as libpq would, for the hub's own database and for those of flows.

mod client;
mod keywords;
mod passfile;
mod tls;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

pub use client::{Client, Error};
use keywords::Keywords;
use rand::seq::SliceRandom;
use tls::Tls;
use tokio_postgres::{
    Config,
    config::{Host, LoadBalanceHosts, SslMode},
    error::SqlState,
};

const NETWORK_TIMEOUT: Duration = Duration::from_secs(5);
/// These keywords are accepted and ignored, since they change nothing that matters here. Text always travels
/// as UTF-8.
const IGNORED: [&str; 9] = [
    "client_encoding",
    "gsslib",
    "gssdelegation",
    "krbsrvname",
    "requiressl",
    "sslcertmode",
    "sslcompression",
    "sslpassword",
    "sslsni",
];

pub struct Address {
    /// The settings for each host.
    servers: Vec<Config>,
    /// The kinds of server that will do, best first.
    roles: &'static [Role],
    tls: Tls,
    connect_timeout: Option<Duration>,
    /// The hosts and the database, for messages. It has no secret in it.
    pub display_name: String,
}

/// A SQL condition that holds on the servers that have a role, such as standby. `None` accepts any server.
type Role = Option<&'static str>;

impl Address {
    /// `password` is for a URL that has none. The error says what is wrong, and does not repeat the URL.
    pub fn parse(url: &str, password: Option<String>) -> Result<Self, String> {
        check_password_is_in_place(url)?;
        let mut keywords = Keywords::of(url)?;
        let (tls, roles) = (Tls::take_from(&mut keywords)?, roles(keywords.take("target_session_attrs"))?);
        let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|name| keywords.take_list(name));
        let passfile = keywords.take("passfile").map(PathBuf::from).or_else(|| in_home(".pgpass"));
        let common = common_settings(keywords, password)?;
        let count = hosts.len().max(addresses.len()).max(1);
        if ![0, 1, count].contains(&ports.len()) {
            return Err(format!("it has {} ports for {count} hosts", ports.len()));
        }
        let server = |index: usize| {
            let [host, address, port] =
                [hosts.get(index), addresses.get(index), ports.get(index).or(ports.first())]
                    .map(|given| given.map(String::as_str).filter(|given| !given.is_empty()));
            let (mut config, port) = (common.clone(), port.unwrap_or("5432"));
            config.host(host.or(address).unwrap_or_else(socket_folder));
            config.port(port.parse().map_err(|_| "its port is not a number")?);
            if let Some(address) = address {
                config.hostaddr(address.parse().map_err(|_| "its hostaddr is not an IP address")?);
            }
            if let (None, Some(file)) = (common.get_password(), &passfile) {
                let user = common.get_user().unwrap_or_default();
                let wanted = [
                    host.or(address).unwrap_or("localhost"),
                    port,
                    common.get_dbname().unwrap_or(user),
                    user,
                ];
                passfile::password_in(file, wanted).map(|password| config.password(password));
            }
            Ok(config)
        };
        Ok(Self {
            servers: (0..count).map(server).collect::<Result<_, String>>()?,
            roles,
            tls,
            connect_timeout: common.get_connect_timeout().copied(),
            display_name: format!("{}/{}", hosts.join(","), common.get_dbname().unwrap_or_default()),
        })
    }

    /// Tries each host in turn. `answer_timeout` limits each answer, and the handshake too unless the URL has
    /// a `connect_timeout`.
    pub fn connect(&self, answer_timeout: Option<Duration>) -> Result<Client, Error> {
        let mut servers: Vec<_> = self.servers.iter().collect();
        if self.servers[0].get_load_balance_hosts() == LoadBalanceHosts::Random {
            servers.shuffle(&mut rand::rng());
        }
        let handshake = self.connect_timeout.or(answer_timeout).unwrap_or(NETWORK_TIMEOUT * 3);
        let mut failure = None;
        for (role, server) in
            self.roles.iter().flat_map(|role| servers.iter().map(move |server| (role, server)))
        {
            match self.open(server, handshake).and_then(|client| with_role(client, *role)) {
                Ok(mut client) => {
                    client.answer_timeout = answer_timeout;
                    return Ok(client);
                }
                // Keep the first refusal by a server, since a wrong password says more than that the next
                // host is down.
                Err(error) => {
                    failure = failure.filter(|first: &Error| first.refusal().is_some()).or(Some(error))
                }
            }
        }
        Err(failure.expect("there is a host"))
    }

    /// With `allow` and `prefer`, the other mode is tried if the server's rules refuse the first. A failed
    /// TLS handshake does not lead to a plain connection, since `psql` supports more kinds of key, and would
    /// probably have had TLS there.
    fn open(&self, server: &Config, answer_timeout: Duration) -> Result<Client, Error> {
        let mut config = server.clone();
        config.connect_timeout(self.connect_timeout.unwrap_or(NETWORK_TIMEOUT));
        let mut open = |mode| Client::open(config.ssl_mode(mode), self.tls.connector.clone(), answer_timeout);
        // A local socket has no TLS, whatever the mode.
        if matches!(server.get_hosts(), [host] if !matches!(host, Host::Tcp(_)))
            && server.get_hostaddrs().is_empty()
        {
            return open(SslMode::Disable);
        }
        let is_about_tls =
            |error: &Error| error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION);
        match (open(self.tls.mode), self.tls.fallback) {
            (Err(first), Some(mode)) if is_about_tls(&first) => open(mode).map_err(|_| first),
            (opened, _) => opened,
        }
    }
}

fn roles(wanted: Option<String>) -> Result<&'static [Role], String> {
    const STANDBY: Role = Some("pg_is_in_recovery()");
    Ok(match wanted.as_deref().unwrap_or("any") {
        "any" => &[None],
        "read-write" => &[Some("current_setting('transaction_read_only') = 'off'")],
        "read-only" => &[Some("current_setting('transaction_read_only') = 'on'")],
        "primary" => &[Some("NOT pg_is_in_recovery()")],
        "standby" => &[STANDBY],
        "prefer-standby" => &[STANDBY, None],
        _ => {
            return Err(
                "its target_session_attrs is none of any, read-write, read-only, primary, standby and prefer-standby"
                    .into(),
            );
        }
    })
}

fn with_role(client: Client, role: Role) -> Result<Client, Error> {
    match role {
        Some(role) if client.query_typed(&format!("SELECT WHERE {role}"), &[])?.is_empty() => {
            Err(Error::Other("no host is what the URL's target_session_attrs asks for".into()))
        }
        _ => Ok(client),
    }
}

/// The settings that apply to every host. The driver reads most keywords as libpq does, and refuses any that
/// it does not know.
fn common_settings(mut keywords: Keywords, password: Option<String>) -> Result<Config, String> {
    IGNORED.iter().for_each(|name| drop(keywords.take(name)));
    if keywords.take("gssencmode").is_some_and(|mode| mode == "require") {
        return Err("GSSAPI encryption is not supported. Use sslmode".into());
    }
    let name = keywords.take("fallback_application_name").unwrap_or("crosstie".into());
    let probes = keywords.take("keepalives_count").unwrap_or("2".into());
    let seconds = NETWORK_TIMEOUT.as_secs().to_string();
    for (keyword, default) in [
        ("application_name", name),
        ("password", password.unwrap_or_default()),
        ("keepalives_idle", seconds.clone()),
        ("keepalives_interval", seconds),
        ("keepalives_retries", probes),
    ] {
        keywords.set_default(keyword, default);
    }
    // libpq takes this in milliseconds, and the driver would take it for seconds.
    let unanswered = keywords.take("tcp_user_timeout").map(|text| text.parse().map(Duration::from_millis));
    let unanswered = unanswered.transpose().map_err(|_| "its tcp_user_timeout is not a number")?;
    let config =
        keywords.rest().and_then(|rest| rest.parse().map_err(|error| Error::Driver(error).to_string()));
    let mut config: Config = config.map_err(|cause| match keywords.has_password_option {
        // If a password has an unescaped `&`, the driver's message would quote the rest of it as an unknown
        // option.
        true => "one of its options is unknown or wrong. Percent-encode each `&` in the password".into(),
        false => cause,
    })?;
    config.tcp_user_timeout(unanswered.unwrap_or(NETWORK_TIMEOUT * 3));
    Ok(config)
}

/// The socket folder for a URL with no host. Debian and Red Hat build libpq with the first of these, and
/// others with the second.
fn socket_folder<'a>() -> &'a str {
    Some("/var/run/postgresql").filter(|folder| Path::new(folder).is_dir()).unwrap_or("/tmp")
}

/// A file that libpq uses without being told to, if it exists.
fn in_home(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(name)).filter(|file| file.is_file())
}

/// Refuses a database URL in which part of a password would be taken for the name of a host, a database or
/// an option, because errors repeat such names. In `postgres://ada:12/34@db/hub`, the host is `ada`.
pub fn check_password_is_in_place(url: &str) -> Result<(), String> {
    let Some((_, rest)) = url.split_once("://") else { return Ok(()) };
    let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut names = vec![path];
    let mut values = vec![authority.rsplit('@').next().unwrap_or_default()];
    for (name, value) in query.split('&').map(|option| option.split_once('=').unwrap_or((option, ""))) {
        names.push(name);
        values.extend((name != "password").then_some(value));
    }
    // `?a=b@db/hub` is what is left of a password with a `?`, if no database comes before it.
    let has_stray_at = names.iter().any(|name| name.contains('@'))
        || path.is_empty() && !authority.contains('@') && authority.contains(':') && query.contains('@');
    let names_password =
        |text: &&str| ["password=", "pwd="].iter().any(|key| text.to_lowercase().contains(key));
    if has_stray_at {
        Err("it has an `@` after its host. Percent-encode each `/`, `?`, `#` and `@` in the password".into())
    } else if names.iter().chain(&values).any(names_password) {
        Err("its password is out of place. Put it after the user's name and a `:`".into())
    } else {
        Ok(())
    }
}
