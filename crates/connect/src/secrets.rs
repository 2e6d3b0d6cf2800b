//! Reads `${NAME}` from the environment, and keeps what it has read out of every message.

use std::sync::{Arc, Mutex};

use crosstie_model::flow::{Setting, TemplatePart};

use crate::{Fault, http::percent_encoded};

/// Hiding anything shorter would only garble messages.
const MIN_SECRET_LENGTH: usize = 4;

pub type Environment = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

pub(crate) struct Secrets {
    environment: Environment,
    /// Each form of each secret, longest first, with what is shown in its place.
    known: Mutex<Vec<(String, String)>>,
}

impl Secrets {
    pub fn new(environment: Environment) -> Self {
        Self { environment, known: Mutex::default() }
    }

    pub fn variable(&self, name: &str) -> Result<String, Fault> {
        let value = (self.environment)(name).filter(|value| !value.trim().is_empty());
        let unset = || {
            Fault::Misconfigured(format!(
                "the environment variable {name} is not set. Set it where Crosstie runs"
            ))
        };
        let value = value.ok_or_else(unset)?.trim_end_matches(['\r', '\n']).to_string();
        self.hide(&value, &format!("${{{name}}}"));
        Ok(value)
    }

    pub fn expand(&self, setting: &Setting) -> Result<String, Fault> {
        self.expand_with(setting, |_, value| value)
    }

    /// Expands a database URL. A variable among its credentials is percent-encoded, since a password may hold
    /// any character.
    pub fn expand_credentials(&self, url: &Setting) -> Result<String, Fault> {
        let at =
            url.0.iter().rposition(|part| matches!(part, TemplatePart::Text(text) if text.contains('@')));
        self.expand_with(
            url,
            |index, value| if index > 0 && Some(index) < at { percent_encoded(&value) } else { value },
        )
    }

    fn expand_with(
        &self,
        setting: &Setting,
        spell: impl Fn(usize, String) -> String,
    ) -> Result<String, Fault> {
        let expand = |(index, part): (usize, &TemplatePart)| match part {
            TemplatePart::Variable(name) => self.variable(name).map(|value| spell(index, value)),
            TemplatePart::Text(text) => Ok(text.clone()),
            TemplatePart::Value(path) => Ok(format!("{{{path}}}")),
        };
        setting.0.iter().enumerate().map(expand).collect()
    }

    /// Registers a secret for `redact`, in each form in which a server might repeat it. It is also used for
    /// values that are derived from secrets, such as access tokens.
    pub fn hide(&self, secret: &str, shown: &str) {
        let mut known = crate::locked(&self.known);
        if secret.len() >= MIN_SECRET_LENGTH && known.iter().all(|(one, _)| one != secret) {
            let in_json = serde_json::Value::from(secret).to_string();
            let in_url = percent_encoded(secret);
            let spellings =
                [secret.into(), in_url.replace("%2F", "/"), in_url, in_json[1..in_json.len() - 1].into()];
            known.extend(spellings.map(|spelling| (spelling, shown.into())));
            known.sort_by_key(|(spelling, _)| std::cmp::Reverse(spelling.len()));
        }
    }

    pub fn redact(&self, text: &str) -> String {
        let known = crate::locked(&self.known);
        known.iter().fold(text.into(), |text, (secret, shown)| text.replace(secret, shown))
    }
}
