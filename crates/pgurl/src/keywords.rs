//! Parses a URL into libpq's keywords and their values.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

pub(crate) struct Keywords {
    values: BTreeMap<String, String>,
    pub has_password_option: bool,
}

impl Keywords {
    /// Parses `postgres://[USER[:PASSWORD]@][HOST[:PORT],…][/DATABASE][?KEYWORD=VALUE&…]`. URL libraries
    /// refuse a list of hosts, so this is done by hand.
    pub fn of(url: &str) -> Result<Self, String> {
        let (_, rest) = url.split_once("://").ok_or("it does not start with postgres://")?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (credentials, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        if hosts.matches('[').count() != hosts.matches(']').count() {
            return Err("its IPv6 address lacks a bracket".into());
        }
        let (hosts, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(host_and_port).unzip();
        let (hosts, ports) = (hosts.join(","), ports.join(","));
        let mut pairs = vec![
            ("user", user),
            ("password", password),
            ("host", &hosts),
            ("port", &ports),
            ("dbname", database),
        ];
        for option in query.split('&').filter(|option| !option.is_empty()) {
            pairs.push(match option.split_once('=').ok_or("one of its options has no `=`")? {
                ("ssl", "true") | ("requiressl", "1") => ("sslmode", "require"),
                pair => pair,
            });
        }
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let values = pairs.into_iter().map(|(name, value)| (decoded(name), decoded(value))).collect();
        Ok(Self { values, has_password_option: query.contains("password=") })
    }

    /// Removes a keyword and returns its value. An empty value counts as absent.
    pub fn take(&mut self, name: &str) -> Option<String> {
        self.values.remove(name).filter(|value| !value.is_empty())
    }

    pub fn take_list(&mut self, name: &str) -> Vec<String> {
        self.take(name).map(|list| list.split(',').map(String::from).collect()).unwrap_or_default()
    }

    pub fn set_default(&mut self, name: &str, value: impl Into<String>) {
        let value = self.take(name).unwrap_or_else(|| value.into());
        self.values.insert(name.into(), value);
    }

    /// The keywords that have not been taken, as a connection string.
    pub fn rest(&self) -> Result<String, String> {
        let pair = |(name, value): (&String, &String)| match name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c == '_')
        {
            true => Ok(format!("{name}='{}' ", value.replace('\\', "\\\\").replace('\'', "\\'"))),
            false => Err(format!("it has an option `{name}`, which PostgreSQL's clients do not take")),
        };
        self.values.iter().filter(|(_, value)| !value.is_empty()).map(pair).collect()
    }
}

fn host_and_port(text: &str) -> (&str, &str) {
    match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => text.split_once(':').unwrap_or((text, "")),
    }
}
