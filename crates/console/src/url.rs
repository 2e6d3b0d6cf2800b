//! Builds URLs within the console. Every segment and parameter is encoded here.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::params::Params;

pub(crate) const ROOT: &str = "/console";
const IN_A_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Url {
    path: String,
    pub query: Params,
}

impl Url {
    pub fn of(segments: &[&str]) -> Self {
        segments.iter().fold(Self { path: ROOT.into(), query: Params::default() }, |url, next| url.join(next))
    }

    /// None for anything but a page of the console. This keeps a link such as `sign-in?next=//example.com`
    /// from sending the user to another site.
    pub fn parse(text: &str) -> Option<Self> {
        let (path, query) = text.split_once('?').unwrap_or((text, ""));
        let below = path.strip_prefix(ROOT).filter(|below| below.is_empty() || below.starts_with('/'))?;
        let is_plain = below.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_%".contains(&byte));
        (is_plain && !below.to_ascii_lowercase().contains("%2e"))
            .then(|| Self { path: path.into(), query: Params::decode(query.as_bytes()) })
    }

    pub fn join(mut self, segment: &str) -> Self {
        self.path += &format!("/{}", utf8_percent_encode(segment, IN_A_SEGMENT));
        self
    }

    pub fn with(self, name: &str, value: impl ToString) -> Self {
        self.with_any(name, Some(value))
    }

    pub fn with_any(mut self, name: &str, value: Option<impl ToString>) -> Self {
        self.query.0.retain(|(known, _)| known != name);
        self.query.0.extend(value.map(|value| (name.into(), value.to_string())));
        self
    }

    pub fn without(self, name: &str) -> Self {
        self.with_any(name, None::<&str>)
    }

    pub fn without_query(self) -> Self {
        Self { query: Params::default(), ..self }
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.query.filled().encode() {
            query if query.is_empty() => f.write_str(&self.path),
            query => write!(f, "{}?{query}", self.path),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Url;

    #[test]
    fn only_the_consoles_own_pages_can_be_led_to() {
        for elsewhere in [
            "//example.com",
            "https://example.com/console",
            "/console.example.com",
            "/console/..//x",
            "/console/%2E%2e/x",
            "/console/\\x",
            "/console/\r\nx",
        ] {
            assert_eq!(Url::parse(elsewhere), None, "{elsewhere}");
        }
        let page = Url::of(&["main", "a b/c"]).with("q", "x&y=#").to_string();
        assert_eq!(page, "/console/main/a%20b%2Fc?q=x%26y%3D%23");
        assert_eq!(Url::parse(&page).unwrap().to_string(), page);
    }
}
