//! Reads the kinds of value that connections, flows and subscriptions have, such as durations, paths and
//! secrets.

use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde_json::Value as Json;

use crate::{
    Formula,
    file::{
        reader::{Options, Reader, YamlValue},
        source::report_compile_errors,
        tree::{Content, Node},
    },
    flow::{Path, Setting, UrlTemplate},
    names::quoted,
};

/// A model may not use these variables, or whoever may deploy one could have them sent to a server of their
/// own.
const OWN_SECRETS: [&str; 3] = ["CROSSTIE_TOKEN", "CROSSTIE_SECRET_KEY", "CROSSTIE_DB"];
const MAX_DURATION: Duration = Duration::from_hours(366 * 24);

impl Reader {
    pub(super) fn optional<'t, T>(
        &mut self,
        options: &Options<'t>,
        name: &str,
        read: impl FnOnce(&mut Self, &YamlValue<'t>) -> Option<T>,
    ) -> Option<T> {
        read(self, options.get(name)?)
    }

    pub(super) fn required<'t, T>(
        &mut self,
        (owner, options): (&YamlValue, &Options<'t>),
        (name, example): (&str, &str),
        read: impl FnOnce(&mut Self, &YamlValue<'t>) -> Option<T>,
    ) -> Option<T> {
        let yaml = self.need(owner, options, name, example)?;
        read(self, yaml)
    }

    pub(super) fn choice<T: Copy>(
        &mut self,
        options: &Options,
        name: &str,
        choices: &[(&'static str, T)],
    ) -> Option<T> {
        self.word(options.get(name)?, name, choices)
    }

    /// Returns the one of these keys that is given. None, or several, is an error.
    pub(super) fn one_of<'o, 't>(
        &mut self,
        (owner, options): (&YamlValue, &'o Options<'t>),
        names: &[&'static str],
    ) -> Option<(&'static str, &'o YamlValue<'t>)> {
        let mut given = names.iter().filter_map(|&name| Some((name, options.get(name)?)));
        let remedy = format!("Give one of: {}.", names.join(", "));
        match (given.next(), given.next()) {
            (Some((first, _)), Some((second, yaml))) => {
                self.fail(yaml, format!("{first} and {second} are both given"), remedy)
            }
            (None, _) if !options.has_unknown_key => self.fail(owner, "something is missing here", remedy),
            (only, _) => only,
        }
    }

    /// Refuses each of these keys that is given.
    pub(super) fn forbid(&mut self, options: &Options, names: &[&str], context: &str) {
        for entry in names.iter().filter_map(|name| options.entry(name)) {
            self.error(&entry.key, format!("{} has no meaning {context}", quoted(entry.name)), "Remove it.");
        }
    }

    pub(super) fn string(&mut self, yaml: &YamlValue) -> Option<String> {
        self.text(yaml).map(String::from)
    }

    pub(super) fn path(&mut self, yaml: &YamlValue) -> Option<Path> {
        let text = self.text(yaml)?;
        Path::parse(text).or_else(|| {
            let remedy = "Write it like sku, customer.id, lines[*].sku or $.data['next page'].";
            self.fail(yaml, format!("{} is not a path", quoted(text)), remedy)
        })
    }

    pub(super) fn formula(&mut self, yaml: &YamlValue) -> Option<Formula> {
        Formula::compile(self.text(yaml)?)
            .map_err(|compile_errors| report_compile_errors(self, yaml, compile_errors, &Default::default()))
            .ok()
    }

    pub(super) fn duration(&mut self, yaml: &YamlValue) -> Option<Duration> {
        let text = self.text(yaml)?;
        duration(text).or_else(|| {
            self.fail(
                yaml,
                format!("{} is not a duration", quoted(text)),
                "Write it like 500ms, 30s, 5m, 2h or 1d.",
            )
        })
    }

    pub(super) fn interval(&mut self, yaml: &YamlValue) -> Option<Duration> {
        let interval = self.duration(yaml)?;
        if interval.is_zero() {
            self.fail(yaml, "this cannot be zero", "Write it like 30s.")
        } else {
            Some(interval)
        }
    }

    pub(super) fn setting(&mut self, yaml: &YamlValue) -> Option<Setting> {
        let Some(setting) = Setting::parse(self.text(yaml)?) else {
            return self.fail(yaml, "a ${ is not followed by a name and }", "Write it like ${SHOP_TOKEN}.");
        };
        self.check_variables(yaml, setting.variables());
        Some(setting)
    }

    /// Reads a setting that must use an environment variable, because the model is stored and shown as it is.
    pub(super) fn secret(&mut self, yaml: &YamlValue) -> Option<Setting> {
        let setting = self.setting(yaml)?;
        if setting.variables().next().is_none() {
            self.secret_in_clear(yaml);
        }
        Some(setting)
    }

    pub(super) fn secret_in_clear(&mut self, yaml: &YamlValue) {
        let remedy = "Put it in an environment variable, and write \"${NAME}\" here.";
        self.error_unquoted(yaml, "a secret cannot stand in the model, which is stored as it is", remedy);
    }

    pub(super) fn settings(&mut self, yaml: &YamlValue) -> Option<Vec<(String, Setting)>> {
        let entries = self.entries(yaml)?;
        Some(
            entries
                .iter()
                .filter_map(|entry| Some((entry.name.into(), self.setting(&entry.value)?)))
                .collect(),
        )
    }

    pub(super) fn url(&mut self, yaml: &YamlValue, text: &str) -> Option<UrlTemplate> {
        let Some(url) = UrlTemplate::parse(text).filter(|_| text.starts_with(['/', '?'])) else {
            let remedy = "Write what follows base_url, like /customers/{id}.";
            return self.fail(yaml, format!("{} is not a path of a URL", quoted(text)), remedy);
        };
        self.check_variables(yaml, url.variables());
        Some(url)
    }

    fn check_variables<'n>(&mut self, yaml: &YamlValue, names: impl Iterator<Item = &'n str>) {
        for name in names.filter(|name| OWN_SECRETS.contains(name)) {
            self.error(
                yaml,
                format!("{name} is Crosstie's own, and is given to no connection"),
                "Use another variable.",
            );
        }
    }
}

pub(super) fn duration(text: &str) -> Option<Duration> {
    let span = if text == "0" { Span::new() } else { text.parse().ok()? };
    let signed: SignedDuration = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    Duration::try_from(signed).ok().filter(|duration| *duration <= MAX_DURATION)
}

/// Converts a node to JSON. A scalar without quotes becomes a number, a flag or null if JSON would read it as
/// one.
pub(super) fn json(node: &Node) -> Json {
    match &node.content {
        _ if node.is_null() => Json::Null,
        Content::Plain(text) => text.parse().unwrap_or_else(|_| Json::from(&**text)),
        Content::Quoted(text) => Json::from(&**text),
        Content::List(items) => items.iter().map(json).collect(),
        Content::Map(members) => {
            members.iter().map(|(key, value)| (key.scalar().unwrap_or_default(), json(value))).collect()
        }
    }
}

/// A canonical text of the node, which is the same for any layout and any order of keys. `plan` compares
/// these.
pub(super) fn definition(yaml: &YamlValue) -> String {
    let mut definition = json(yaml.node);
    definition.sort_all_objects();
    definition.to_string()
}
