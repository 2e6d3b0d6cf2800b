//! Takes typed values from the YAML tree. A problem is recorded and reading goes on, so that one pass reports
//! all of them.

use foldhash::HashSet;

use super::{
    keys::{Section, words},
    tree::{Content, Node},
};
use crate::{
    FileLocation, ModelErrors, ModelProblem,
    names::{quoted, shown, suggestion},
};

/// Further problems are not reported. Nobody would read them, and each costs a search for a suggestion.
const MAX_PROBLEMS: usize = 200;

/// A node of the file, with its path for error messages, such as `domains.people.match[0]`.
#[derive(Clone)]
pub(super) struct YamlValue<'t> {
    pub node: &'t Node,
    pub path: String,
}

impl YamlValue<'_> {
    pub fn location(&self) -> FileLocation {
        FileLocation(self.node.position.problem(&self.path, "", ""))
    }
}

pub(super) struct Entry<'t> {
    pub name: &'t str,
    pub key: YamlValue<'t>,
    pub value: YamlValue<'t>,
}

/// A map of known keys. One whose value is null counts as absent.
#[derive(Default)]
pub(super) struct Options<'t> {
    entries: Vec<Entry<'t>>,
    /// If so, a required key that is missing is probably the misspelt one, and is not reported a second time.
    pub has_unknown_key: bool,
}

impl<'t> Options<'t> {
    pub fn entry(&self, name: &str) -> Option<&Entry<'t>> {
        self.entries.iter().find(|entry| entry.name == name && !entry.value.node.is_null())
    }

    pub fn get(&self, name: &str) -> Option<&YamlValue<'t>> {
        self.entry(name).map(|entry| &entry.value)
    }

    pub fn entries(&self) -> &[Entry<'t>] {
        &self.entries
    }
}

#[derive(Default)]
pub(super) struct Reader {
    errors: Vec<ModelProblem>,
    warnings: Vec<ModelProblem>,
}

impl Reader {
    pub fn error(&mut self, yaml: &YamlValue, message: impl Into<String>, remedy: impl Into<String>) {
        self.note(yaml.node.position.problem(&yaml.path, message, remedy));
    }

    /// Like `error`, for a line that holds a secret and so must not be quoted.
    pub fn error_unquoted(&mut self, yaml: &YamlValue, message: &str, remedy: &str) {
        self.note(ModelProblem { bytes: None, ..yaml.node.position.problem(&yaml.path, message, remedy) });
    }

    /// Some maps are read twice, so a problem that has been recorded already is dropped.
    fn note(&mut self, problem: ModelProblem) {
        if self.errors.len() < MAX_PROBLEMS && !self.errors.contains(&problem) {
            self.errors.push(problem);
        }
    }

    /// Records an error and returns `None`, for a caller that cannot go on.
    pub fn fail<T>(
        &mut self,
        yaml: &YamlValue,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Option<T> {
        self.error(yaml, message, remedy);
        None
    }

    pub fn warn(&mut self, yaml: &YamlValue, message: impl Into<String>, remedy: impl Into<String>) {
        self.warnings.push(yaml.node.position.problem(&yaml.path, message, remedy));
    }

    pub fn unknown<'a>(
        &mut self,
        yaml: &YamlValue,
        what: &str,
        word: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) {
        if self.errors.len() < MAX_PROBLEMS {
            let remedy = suggestion(word, known).unwrap_or_else(|| format!("Add that {what} first."));
            self.error(yaml, format!("unknown {what} {}", quoted(word)), remedy);
        }
    }

    /// Returns the warnings, or the errors if there are any.
    pub fn finish(mut self) -> Result<Vec<String>, ModelErrors> {
        for problems in [&mut self.errors, &mut self.warnings] {
            problems.sort_by_key(|problem| (problem.line, problem.column));
        }
        if self.errors.is_empty() {
            Ok(crate::problem::without_repeats(&self.warnings))
        } else {
            Err(ModelErrors(self.errors))
        }
    }

    fn expected<T>(&mut self, yaml: &YamlValue, what: &str, remedy: &str) -> Option<T> {
        let found = match &yaml.node.content {
            _ if yaml.node.is_null() => "nothing".into(),
            Content::Plain(text) | Content::Quoted(text) => quoted(text),
            Content::List(_) => "a list".into(),
            Content::Map(_) => "a map".into(),
        };
        self.fail(yaml, format!("expected {what}, found {found}"), remedy)
    }

    /// Reads a map whose keys are names that the user chose.
    pub fn entries<'t>(&mut self, yaml: &YamlValue<'t>) -> Option<Vec<Entry<'t>>> {
        let pairs = match &yaml.node.content {
            Content::Map(pairs) => pairs,
            _ if yaml.node.is_null() => return Some(Vec::new()),
            _ => {
                return self.expected(
                    yaml,
                    "a map",
                    "Write it as {key: value}, or as indented key: value lines.",
                );
            }
        };
        let mut seen = HashSet::default();
        let entries = pairs.iter().filter_map(|(key, value)| {
            let Some(name) = key.scalar() else {
                return self.expected(
                    &YamlValue { node: key, path: yaml.path.clone() },
                    "a key",
                    "Use a plain name.",
                );
            };
            let path =
                if yaml.path.is_empty() { shown(name) } else { format!("{}.{}", yaml.path, shown(name)) };
            let key = YamlValue { node: key, path: path.clone() };
            if !seen.insert(name) {
                return self.fail(
                    &key,
                    format!("{} is given twice", quoted(name)),
                    "Remove or rename one of them.",
                );
            }
            Some(Entry { name, key, value: YamlValue { node: value, path } })
        });
        Some(entries.collect())
    }

    /// Reads a map with fixed keys, and refuses any that the section does not have.
    pub fn options<'t>(&mut self, yaml: &YamlValue<'t>, section: &Section) -> Option<Options<'t>> {
        let mut options = Options { entries: Vec::new(), has_unknown_key: false };
        for entry in self.entries(yaml)? {
            if section.keys.iter().any(|key| key.name == entry.name) {
                options.entries.push(entry);
            } else {
                options.has_unknown_key = true;
                self.unknown(&entry.key, "key", entry.name, section.names());
            }
        }
        Some(options)
    }

    /// Returns a required key's value, or reports that `owner` lacks it.
    pub fn need<'o, 't>(
        &mut self,
        owner: &YamlValue,
        options: &'o Options<'t>,
        name: &str,
        example: &str,
    ) -> Option<&'o YamlValue<'t>> {
        let found = options.get(name);
        if found.is_none() && !options.has_unknown_key {
            self.error(
                owner,
                format!("{} is missing", quoted(name)),
                format!("Add it, like {name}: {example}."),
            );
        }
        found
    }

    pub fn list<'t>(&mut self, yaml: &YamlValue<'t>) -> Option<Vec<YamlValue<'t>>> {
        let Content::List(items) = &yaml.node.content else {
            return self.expected(yaml, "a list", "Write it in brackets, like [a, b].");
        };
        Some(
            items
                .iter()
                .enumerate()
                .map(|(at, node)| YamlValue { node, path: format!("{}[{at}]", yaml.path) })
                .collect(),
        )
    }

    pub fn text<'t>(&mut self, yaml: &YamlValue<'t>) -> Option<&'t str> {
        let text = yaml.node.scalar().filter(|_| !yaml.node.is_null());
        text.or_else(|| {
            self.expected(yaml, "text", "Write one value, in quotes if it is null or has brackets.")
        })
    }

    /// Reads a list of texts, and refuses any that is repeated.
    pub fn texts<'t>(&mut self, yaml: &YamlValue<'t>) -> Vec<(&'t str, YamlValue<'t>)> {
        let mut seen = HashSet::default();
        let texts = self.list(yaml).into_iter().flatten().filter_map(|item| {
            let text = self.text(&item)?.trim();
            if !seen.insert(text) {
                return self.fail(&item, format!("{} is given twice", quoted(text)), "Remove one of them.");
            }
            Some((text, item))
        });
        texts.collect()
    }

    pub fn flag(&mut self, options: &Options, name: &str) -> Option<bool> {
        let yaml = options.get(name)?;
        match yaml.node.plain() {
            Some("true" | "True" | "TRUE") => Some(true),
            Some("false" | "False" | "FALSE") => Some(false),
            _ => self.expected(yaml, "true or false", "Write true or false, without quotes."),
        }
    }

    pub fn count(&mut self, yaml: &YamlValue) -> Option<usize> {
        let count = yaml.node.plain().and_then(|text| text.parse().ok()).filter(|&count| count > 0);
        count.or_else(|| self.expected(yaml, "a whole number above 0", "Write one like 80, without quotes."))
    }

    pub fn fraction(&mut self, yaml: &YamlValue) -> Option<f64> {
        let fraction =
            yaml.node.plain().and_then(|text| text.parse().ok()).filter(|&part| part > 0.0 && part <= 1.0);
        fraction.or_else(|| {
            self.expected(yaml, "a number above 0 and up to 1", "Write one like 0.9, without quotes.")
        })
    }

    pub fn word<T: Copy>(
        &mut self,
        yaml: &YamlValue,
        what: &str,
        choices: &[(&'static str, T)],
    ) -> Option<T> {
        let text = self.text(yaml)?;
        let found = choices.iter().find(|(word, _)| *word == text).map(|(_, meaning)| *meaning);
        if found.is_none() {
            self.unknown(yaml, what, text, words(choices));
        }
        found
    }

    /// Like `word`, for words that other products write in capitals.
    pub fn word_in_any_case<T: Copy>(
        &mut self,
        yaml: &YamlValue,
        what: &str,
        choices: &[(&'static str, T)],
    ) -> Option<T> {
        let is_given = |word: &str| yaml.node.scalar().is_some_and(|text| text.eq_ignore_ascii_case(word));
        let found = choices.iter().find(|(word, _)| is_given(word)).map(|(_, meaning)| *meaning);
        found.or_else(|| self.word(yaml, what, choices))
    }
}

pub(super) fn is_empty_or_false(node: &Node) -> bool {
    match &node.content {
        Content::List(items) => items.is_empty(),
        Content::Map(entries) => entries.is_empty(),
        _ => node.is_null() || node.plain() == Some("false"),
    }
}
