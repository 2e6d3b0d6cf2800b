//! A database as the user names it, and its URL as a model may hold it: without a password.

use std::{ops::Range, str::FromStr};

use crosstie_model::{flow::Setting, is_valid_name};
use percent_encoding::percent_decode_str;

const SCHEMES: [&str; 5] = ["sqlite:", "postgres://", "postgresql://", "mysql://", "mariadb://"];

/// `NAME=URL`. It has no `Debug`, since the URL may hold a password.
#[derive(Clone)]
pub struct NamedUrl {
    pub(super) name: String,
    url: String,
}

/// An environment variable that the model names, and that is not set yet.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Export {
    pub variable: String,
    /// What to set it to, in words.
    pub holds: String,
}

/// A URL with its secrets taken out.
pub(super) struct Address {
    pub url: String,
    /// Each secret, and the variable that stands for it.
    pub secrets: Vec<(Export, String)>,
}

/// An error never repeats the URL.
impl FromStr for NamedUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((name, url)) = text.split_once('=').filter(|(name, _)| is_valid_name(name)) else {
            return Err("write --connect as NAME=URL, such as erp=sqlite:erp.db. A name has letters, digits, `_` and `-`".into());
        };
        let fault = |cause: &str| format!("the URL of `{name}` cannot be read: {cause}");
        if !url.starts_with("${") && !SCHEMES.iter().any(|scheme| url.starts_with(scheme)) {
            return Err(fault("it starts with none of sqlite:, postgres:// and mysql://"));
        }
        if !url.starts_with("sqlite:") {
            crosstie_pgurl::check_password_is_in_place(url).map_err(|cause| fault(&cause))?;
        }
        Setting::parse(url)
            .ok_or_else(|| fault("it has a `${` that starts no variable. Write a `$` as %24"))?;
        Ok(Self { name: name.into(), url: url.into() })
    }
}

impl NamedUrl {
    /// Puts a variable in the place of each secret. If one of the `environment` holds the secret or the whole
    /// URL already, that one is used, and the user has nothing to export.
    pub(super) fn address(&self, environment: &[(String, String)], taken: &mut Vec<String>) -> Address {
        let holding = |wanted: &str, words: &[&str]| {
            let fits = |(name, value): &&(String, String)| {
                let is_usable = !name.starts_with("CROSSTIE_") && name.chars().all(is_variable_character);
                value == wanted && is_usable && words.iter().any(|word| name.contains(word))
            };
            environment.iter().filter(fits).map(|(name, _)| name.clone()).min()
        };
        let (mut address, places) =
            (Address { url: self.url.clone(), secrets: Vec::new() }, self.secret_places());
        if let Some(variable) =
            holding(&self.url, &["URL", "URI", "DSN", "DB"]).filter(|_| !places.is_empty())
        {
            return Address { url: format!("${{{variable}}}"), ..address };
        }
        for (place, option) in places.into_iter().rev() {
            let written = &self.url[place.clone()];
            // Only a variable among the credentials is percent-encoded again when it is used.
            let (secret, holds) = match option {
                None => (percent_decode_str(written).decode_utf8_lossy().into_owned(), "the password".into()),
                Some(option) => (written.into(), format!("the {option}, spelt as in the URL,")),
            };
            let variable = holding(&secret, &["PASS", "_PW", "SECRET", "TOKEN"]).unwrap_or_else(|| {
                let variable = self.new_variable(option.unwrap_or("password"), environment, taken);
                let holds = format!("{holds} of {}", self.name);
                address.secrets.push((Export { variable: variable.clone(), holds }, secret));
                variable
            });
            address.url.replace_range(place, &format!("${{{variable}}}"));
        }
        address
    }

    fn new_variable(
        &self,
        purpose: &str,
        environment: &[(String, String)],
        taken: &mut Vec<String>,
    ) -> String {
        let start = if self.name.starts_with(char::is_alphabetic) { "" } else { "DB_" };
        let wanted = format!("{start}{}_{purpose}", self.name).to_ascii_uppercase();
        let mut variable = wanted.replace(|character| !is_variable_character(character), "_");
        while taken.contains(&variable) || environment.iter().any(|(name, _)| *name == variable) {
            variable += "_2";
        }
        taken.push(variable.clone());
        variable
    }

    /// Where the URL spells out a secret, with the name of the option unless it is the user's password.
    fn secret_places(&self) -> Vec<(Range<usize>, Option<&str>)> {
        let (url, mut places) = (&self.url, Vec::new());
        let Some(start) = url.find("://").map(|at| at + 3).filter(|_| !url.starts_with("sqlite:")) else {
            return places;
        };
        let authority = url[start..].split(['/', '?']).next().unwrap_or_default();
        if let Some(end) = authority.rfind('@') {
            places.extend(authority[..end].find(':').map(|colon| (start + colon + 1..start + end, None)));
        }
        let mut at = url.find('?').map_or(url.len(), |mark| mark + 1);
        for option in url[at..].split('&') {
            if let Some((name, _)) = option.split_once('=') {
                let decoded = percent_decode_str(name).decode_utf8_lossy().to_lowercase();
                let is_secret =
                    ["password", "secret", "token", "apikey", "api_key"].map(|end| decoded.ends_with(end));
                places.extend(
                    is_secret.contains(&true).then(|| (at + name.len() + 1..at + option.len(), Some(name))),
                );
            }
            at += option.len() + 1;
        }
        let is_variable = |text: &str| text.starts_with("${") && text.find('}') == Some(text.len() - 1);
        places.retain(|(place, _)| !place.is_empty() && !is_variable(&url[place.clone()]));
        places
    }
}

fn is_variable_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str, environment: &[(&str, &str)]) -> (String, Vec<String>) {
        let environment: Vec<_> =
            environment.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let address = text.parse::<NamedUrl>().unwrap().address(&environment, &mut Vec::new());
        (address.url, address.secrets.into_iter().map(|(_, secret)| secret).collect())
    }

    #[test]
    fn each_secret_becomes_a_variable() {
        assert_eq!(
            address("my-crm=postgres://ada:a%2Fb:c@d@db/crm?sslpassword=k%20&sslmode=require", &[]),
            (
                "postgres://ada:${MY_CRM_PASSWORD}@db/crm?sslpassword=${MY_CRM_SSLPASSWORD}&sslmode=require"
                    .into(),
                vec!["k%20".into(), "a/b:c@d".into()]
            )
        );
    }

    #[test]
    fn a_variable_that_is_set_already_is_used() {
        let (given, url) = ("crm=mysql://ada:ada@db/crm", "mysql://ada:ada@db/crm");
        assert_eq!(address(given, &[("DATABASE_URL", url)]), ("${DATABASE_URL}".into(), vec![]));
        assert_eq!(
            address(given, &[("USER", "ada"), ("MYSQL_PWD", "ada")]).0,
            "mysql://ada:${MYSQL_PWD}@db/crm"
        );
        assert_eq!(address(given, &[("CRM_PASSWORD", "other")]).0, "mysql://ada:${CRM_PASSWORD_2}@db/crm");
    }

    #[test]
    fn a_url_without_a_secret_stays_as_it_is() {
        for url in ["sqlite:a:b@c.db", "postgres://ada@db:5432/crm", "mysql://ada:${PW}@db/crm", "${URL}"] {
            assert_eq!(address(&format!("crm={url}"), &[]), (url.into(), vec![]));
        }
    }
}
