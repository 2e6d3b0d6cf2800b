//! Reads a connection.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use regex::Regex;

use super::{values, vocabulary};
use crate::{
    Limits,
    file::reader::{Entry, Reader, YamlValue},
    flow::{
        Auth, BodyEncoding, ClientAuth, Connection, ConnectionKind, Http, Jwt, JwtAlgorithm, JwtUse, OAuth1,
        OAuth1Algorithm, OAuth2, Setting, TemplatePart,
    },
    names::quoted,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CONCURRENCY: usize = 64;

pub(super) fn read(reader: &mut Reader, entry: &Entry) -> Option<Connection> {
    let options = reader.options(&entry.value, &vocabulary::CONNECTION)?;
    let kind = match reader.one_of((&entry.key, &options), &vocabulary::CONNECTION.names())? {
        ("http", yaml) => ConnectionKind::Http(Arc::new(http(reader, yaml)?)),
        ("sql", yaml) => {
            let options = reader.options(yaml, &vocabulary::SQL)?;
            let timeout = reader.optional(&options, "timeout", Reader::interval).unwrap_or(DEFAULT_TIMEOUT);
            let schemes = ["sqlite:", "postgres://", "postgresql://", "mysql://", "mariadb://"];
            let url = reader.required((yaml, &options), ("url", "\"sqlite:erp.db\""), |reader, yaml| {
                address(reader, yaml, &schemes)
            })?;
            ConnectionKind::Sql { url, timeout }
        }
        ("files", yaml) => {
            let options = reader.options(yaml, &vocabulary::FILES)?;
            ConnectionKind::Files {
                folder: reader.optional(&options, "folder", Reader::setting).unwrap_or_default(),
            }
        }
        (kind, _) => unreachable!("the connection kind `{kind}` has no reader"),
    };
    Some(Connection { name: entry.name.into(), kind, definition: values::definition(&entry.value) })
}

fn address(reader: &mut Reader, yaml: &YamlValue, schemes: &[&str]) -> Option<Setting> {
    static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"://[^/@:]*:(?<before>[^/]+)@|[?&](?i:[a-z_-]*(?:password|secret|token|api_?key))=(?<after>[^&]+)").expect("a valid pattern")
    });
    let (url, text) = (reader.setting(yaml)?, yaml.node.scalar()?);
    let password = PASSWORD.captures(text).and_then(|found| found.name("before").or(found.name("after")));
    if password.is_some_and(|password| !password.as_str().contains("${")) {
        reader.secret_in_clear(yaml);
    } else if !matches!(url.0.first(), Some(TemplatePart::Variable(_)))
        && !schemes.iter().any(|scheme| text.starts_with(scheme))
    {
        reader.error(
            yaml,
            "this is not a URL of a known kind",
            format!("Start it with {}.", schemes.join(" or ")),
        );
    }
    Some(url)
}

pub(in crate::file) fn web_address(reader: &mut Reader, yaml: &YamlValue) -> Option<Setting> {
    address(reader, yaml, &["https://", "http://"])
}

fn http(reader: &mut Reader, yaml: &YamlValue) -> Option<Http> {
    let options = reader.options(yaml, &vocabulary::HTTP)?;
    let base_url = reader.required((yaml, &options), ("base_url", "\"https://shop.example\""), web_address);
    let concurrency = reader.optional(&options, "concurrency", |reader, yaml| match reader.count(yaml)? {
        count @ ..=MAX_CONCURRENCY => Some(count),
        _ => reader.fail(yaml, format!("this is over {MAX_CONCURRENCY}"), "Lower it."),
    });
    Some(Http {
        auth: reader.optional(&options, "auth", auth),
        headers: reader.optional(&options, "headers", headers).unwrap_or_default(),
        timeout: reader.optional(&options, "timeout", Reader::interval).unwrap_or(DEFAULT_TIMEOUT),
        concurrency: concurrency.unwrap_or(1),
        min_interval: reader.optional(&options, "rate", min_interval).unwrap_or_default(),
        daily_calls: reader.optional(&options, "daily_calls", Reader::count).map(|calls| calls as u64),
        attempts: reader.optional(&options, "attempts", Reader::count).unwrap_or(5),
        response_bytes: (reader.optional(&options, "response_bytes", Reader::count))
            .unwrap_or(Limits::default().body_bytes),
        gone: reader.optional(&options, "gone", Reader::formula),
        throttled: reader.optional(&options, "throttled", Reader::formula),
        error: reader.optional(&options, "error", Reader::path),
        encoding: reader.choice(&options, "encoding", vocabulary::ENCODINGS).unwrap_or(BodyEncoding::Json),
        clear_with: reader.optional(&options, "clear_with", Reader::string),
        quote_escape: reader.choice(&options, "quote_escape", vocabulary::QUOTE_ESCAPES),
        base_url: base_url?,
    })
}

fn headers(reader: &mut Reader, yaml: &YamlValue) -> Option<Vec<(String, Setting)>> {
    let entries = reader.entries(yaml)?;
    let header = |entry: &Entry| {
        let name = header_name(reader, &entry.key)?;
        let is_secret = ["authorization", "cookie", "token", "secret", "api-key", "apikey"]
            .iter()
            .any(|word| name.to_ascii_lowercase().contains(word));
        Some((name, if is_secret { reader.secret(&entry.value) } else { reader.setting(&entry.value) }?))
    };
    Some(entries.iter().filter_map(header).collect())
}

pub(super) fn header_name(reader: &mut Reader, yaml: &YamlValue) -> Option<String> {
    let name = reader.text(yaml)?;
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
        return reader.fail(
            yaml,
            format!("{} is not a header's name", quoted(name)),
            "Write it like X-Api-Key.",
        );
    }
    Some(name.into())
}

fn min_interval(reader: &mut Reader, yaml: &YamlValue) -> Option<Duration> {
    let text = reader.text(yaml)?;
    let min_interval = text.split_once('/').and_then(|(calls, time)| {
        let time =
            values::duration(time.trim()).or_else(|| values::duration(&format!("1{}", time.trim())))?;
        time.checked_div(calls.trim().parse().ok()?)
    });
    min_interval.or_else(|| {
        reader.fail(yaml, format!("{} is not a rate", quoted(text)), "Write it like 2/s or 100/10s.")
    })
}

fn auth(reader: &mut Reader, yaml: &YamlValue) -> Option<Auth> {
    const SECRET: &str = "\"${SECRET}\"";
    let options = reader.options(yaml, &vocabulary::AUTH)?;
    Some(match reader.one_of((yaml, &options), &vocabulary::AUTH.names())? {
        ("bearer", yaml) => Auth::Bearer(reader.secret(yaml)?),
        ("basic", yaml) => {
            let options = reader.options(yaml, &vocabulary::BASIC)?;
            let user = reader.required((yaml, &options), ("user", "sync"), Reader::setting)?;
            // Some APIs take their key as the user, with any word for the password. So if the user comes from
            // the environment, the password may be plain text.
            let read = if user.variables().next().is_some() { Reader::setting } else { Reader::secret };
            Auth::Basic { user, password: reader.optional(&options, "password", read).unwrap_or_default() }
        }
        ("header", yaml) => {
            let given = (yaml, &reader.options(yaml, &vocabulary::HEADER)?);
            Auth::Header {
                name: reader.required(given, ("name", "X-Api-Key"), header_name)?,
                value: reader.required(given, ("value", SECRET), Reader::secret)?,
            }
        }
        ("oauth2", yaml) => Auth::OAuth2(Box::new(oauth2(reader, yaml)?)),
        ("oauth1", yaml) => {
            let given = (yaml, &reader.options(yaml, &vocabulary::OAUTH1)?);
            Auth::OAuth1(Box::new(OAuth1 {
                realm: reader.optional(given.1, "realm", Reader::setting),
                algorithm: (reader.choice(given.1, "algorithm", vocabulary::OAUTH1_ALGORITHMS))
                    .unwrap_or(OAuth1Algorithm::HmacSha256),
                consumer_key: reader.required(given, ("consumer_key", SECRET), Reader::setting)?,
                consumer_secret: reader.required(given, ("consumer_secret", SECRET), Reader::secret)?,
                token: reader.required(given, ("token", SECRET), Reader::setting)?,
                token_secret: reader.required(given, ("token_secret", SECRET), Reader::secret)?,
            }))
        }
        (kind, _) => unreachable!("the kind of auth `{kind}` has no reader"),
    })
}

fn oauth2(reader: &mut Reader, yaml: &YamlValue) -> Option<OAuth2> {
    let options = reader.options(yaml, &vocabulary::OAUTH2)?;
    if options.get("jwt").is_none() {
        reader.need(yaml, &options, "client_id", "\"${CLIENT_ID}\"");
    }
    Some(OAuth2 {
        client_id: reader.optional(&options, "client_id", Reader::setting),
        client_secret: reader.optional(&options, "client_secret", Reader::secret),
        client_auth: reader
            .choice(&options, "client_auth", vocabulary::CLIENT_AUTHS)
            .unwrap_or(ClientAuth::Body),
        scope: reader.optional(&options, "scope", Reader::setting),
        refresh_token: reader.optional(&options, "refresh_token", Reader::secret),
        header: reader.optional(&options, "header", header_name),
        jwt: reader.optional(&options, "jwt", jwt),
        token_url: reader.required(
            (yaml, &options),
            ("token_url", "\"https://shop.example/token\""),
            web_address,
        )?,
    })
}

fn jwt(reader: &mut Reader, yaml: &YamlValue) -> Option<Jwt> {
    let options = reader.options(yaml, &vocabulary::JWT)?;
    Some(Jwt {
        key_id: reader.optional(&options, "key_id", Reader::setting),
        algorithm: reader
            .choice(&options, "algorithm", vocabulary::JWT_ALGORITHMS)
            .unwrap_or(JwtAlgorithm::Rs256),
        used_as: reader.choice(&options, "use", vocabulary::JWT_USES).unwrap_or(JwtUse::Grant),
        claims: reader.required((yaml, &options), ("claims", "{iss: my-client}"), Reader::settings)?,
        key: reader.required((yaml, &options), ("key", "\"${PRIVATE_KEY}\""), Reader::secret)?,
    })
}
