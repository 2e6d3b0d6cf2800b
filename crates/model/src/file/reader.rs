//! Takes typed values from the tree. A problem is noted and reading goes on, so that one pass finds all.

use foldhash::HashSet;

use super::{
    keys::{Section, words},
    tree::{Content, Node},
};
use crate::{
    ModelErrors, ModelProblem, Place,
    names::{quoted, shown, suggestion},
};

/// Past this, looking for suggestions costs more than reading them is worth.
const MAX_PROBLEMS: usize = 200;

/// A node, and the way to it.
#[derive(Clone)]
pub(super) struct Spot<'t> {
    pub node: &'t Node,
    pub path: String,
}

impl Spot<'_> {
    pub fn place(&self) -> Place {
        Place(self.node.position.problem(&self.path, "", ""))
    }
}

pub(super) struct Entry<'t> {
    pub name: &'t str,
    pub key: Spot<'t>,
    pub value: Spot<'t>,
}

/// A map of known keys. One whose value is null counts as absent.
#[derive(Default)]
pub(super) struct Options<'t> {
    entries: Vec<Entry<'t>>,
    /// A key that seems to be missing is then probably the misspelt one.
    pub has_unknown_key: bool,
}

impl<'t> Options<'t> {
    pub fn entry(&self, name: &str) -> Option<&Entry<'t>> {
        self.entries.iter().find(|entry| entry.name == name && !entry.value.node.is_null())
    }

    pub fn get(&self, name: &str) -> Option<&Spot<'t>> {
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
    pub fn error(&mut self, spot: &Spot, message: impl Into<String>, remedy: impl Into<String>) {
        self.note(spot.node.position.problem(&spot.path, message, remedy));
    }

    /// For a line that holds a secret, and must not be shown.
    pub fn error_unquoted(&mut self, spot: &Spot, message: &str, remedy: &str) {
        self.note(ModelProblem { bytes: None, ..spot.node.position.problem(&spot.path, message, remedy) });
    }

    /// A map may be read twice, and its problems are told once.
    fn note(&mut self, problem: ModelProblem) {
        if self.errors.len() < MAX_PROBLEMS && !self.errors.contains(&problem) {
            self.errors.push(problem);
        }
    }

    /// Notes an error, for a caller that has nothing to return because of it.
    pub fn fail<T>(
        &mut self,
        spot: &Spot,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Option<T> {
        self.error(spot, message, remedy);
        None
    }

    pub fn warn(&mut self, spot: &Spot, message: impl Into<String>, remedy: impl Into<String>) {
        self.warnings.push(spot.node.position.problem(&spot.path, message, remedy));
    }

    pub fn unknown<'a>(
        &mut self,
        spot: &Spot,
        what: &str,
        word: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) {
        if self.errors.len() < MAX_PROBLEMS {
            let remedy = suggestion(word, known).unwrap_or_else(|| format!("Add that {what} first."));
            self.error(spot, format!("unknown {what} {}", quoted(word)), remedy);
        }
    }

    /// The warnings, unless there were errors.
    pub fn finish(mut self) -> Result<Vec<String>, ModelErrors> {
        for problems in [&mut self.errors, &mut self.warnings] {
            problems.sort_by_key(|problem| (problem.line, problem.column));
        }
        if self.errors.is_empty() {
            Ok(self.warnings.iter().map(ToString::to_string).collect())
        } else {
            Err(ModelErrors(self.errors))
        }
    }

    fn expected<T>(&mut self, spot: &Spot, what: &str, remedy: &str) -> Option<T> {
        let found = match &spot.node.content {
            _ if spot.node.is_null() => "nothing".into(),
            Content::Plain(text) | Content::Quoted(text) => quoted(text),
            Content::List(_) => "a list".into(),
            Content::Map(_) => "a map".into(),
        };
        self.fail(spot, format!("expected {what}, found {found}"), remedy)
    }

    /// A map whose keys are names that the user chose.
    pub fn entries<'t>(&mut self, spot: &Spot<'t>) -> Option<Vec<Entry<'t>>> {
        let pairs = match &spot.node.content {
            Content::Map(pairs) => pairs,
            _ if spot.node.is_null() => return Some(Vec::new()),
            _ => {
                return self.expected(
                    spot,
                    "a map",
                    "Write it as {key: value}, or as indented key: value lines.",
                );
            }
        };
        let mut seen = HashSet::default();
        let entries = pairs.iter().filter_map(|(key, value)| {
            let Some(name) = key.scalar() else {
                return self.expected(
                    &Spot { node: key, path: spot.path.clone() },
                    "a key",
                    "Use a plain name.",
                );
            };
            let path =
                if spot.path.is_empty() { shown(name) } else { format!("{}.{}", spot.path, shown(name)) };
            let key = Spot { node: key, path: path.clone() };
            if !seen.insert(name) {
                return self.fail(
                    &key,
                    format!("{} is given twice", quoted(name)),
                    "Remove or rename one of them.",
                );
            }
            Some(Entry { name, key, value: Spot { node: value, path } })
        });
        Some(entries.collect())
    }

    pub fn options<'t>(&mut self, spot: &Spot<'t>, section: &Section) -> Option<Options<'t>> {
        let mut options = Options { entries: Vec::new(), has_unknown_key: false };
        for entry in self.entries(spot)? {
            if section.keys.iter().any(|key| key.name == entry.name) {
                options.entries.push(entry);
            } else {
                options.has_unknown_key = true;
                self.unknown(&entry.key, "key", entry.name, section.names());
            }
        }
        Some(options)
    }

    /// An option that `owner` cannot do without.
    pub fn need<'o, 't>(
        &mut self,
        owner: &Spot,
        options: &'o Options<'t>,
        name: &str,
        example: &str,
    ) -> Option<&'o Spot<'t>> {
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

    pub fn list<'t>(&mut self, spot: &Spot<'t>) -> Option<Vec<Spot<'t>>> {
        let Content::List(items) = &spot.node.content else {
            return self.expected(spot, "a list", "Write it in brackets, like [a, b].");
        };
        Some(
            items
                .iter()
                .enumerate()
                .map(|(at, node)| Spot { node, path: format!("{}[{at}]", spot.path) })
                .collect(),
        )
    }

    pub fn text<'t>(&mut self, spot: &Spot<'t>) -> Option<&'t str> {
        let text = spot.node.scalar().filter(|_| !spot.node.is_null());
        text.or_else(|| {
            self.expected(spot, "text", "Write one value, in quotes if it is null or has brackets.")
        })
    }

    /// A list of texts that all differ.
    pub fn texts<'t>(&mut self, spot: &Spot<'t>) -> Vec<(&'t str, Spot<'t>)> {
        let mut seen = HashSet::default();
        let texts = self.list(spot).into_iter().flatten().filter_map(|item| {
            let text = self.text(&item)?.trim();
            if !seen.insert(text) {
                return self.fail(&item, format!("{} is given twice", quoted(text)), "Remove one of them.");
            }
            Some((text, item))
        });
        texts.collect()
    }

    pub fn flag(&mut self, options: &Options, name: &str) -> Option<bool> {
        let spot = options.get(name)?;
        match spot.node.plain() {
            Some("true" | "True" | "TRUE") => Some(true),
            Some("false" | "False" | "FALSE") => Some(false),
            _ => self.expected(spot, "true or false", "Write true or false, without quotes."),
        }
    }

    pub fn count(&mut self, spot: &Spot) -> Option<usize> {
        let count = spot.node.plain().and_then(|text| text.parse().ok()).filter(|&count| count > 0);
        count.or_else(|| self.expected(spot, "a whole number above 0", "Write one like 80, without quotes."))
    }

    pub fn fraction(&mut self, spot: &Spot) -> Option<f64> {
        let fraction =
            spot.node.plain().and_then(|text| text.parse().ok()).filter(|&part| part > 0.0 && part <= 1.0);
        fraction.or_else(|| {
            self.expected(spot, "a number above 0 and up to 1", "Write one like 0.9, without quotes.")
        })
    }

    pub fn word<T: Copy>(&mut self, spot: &Spot, what: &str, choices: &[(&'static str, T)]) -> Option<T> {
        let text = self.text(spot)?;
        let found = choices.iter().find(|(word, _)| *word == text).map(|(_, meaning)| *meaning);
        if found.is_none() {
            self.unknown(spot, what, text, words(choices));
        }
        found
    }

    /// For words that other products spell in capitals.
    pub fn word_in_any_case<T: Copy>(
        &mut self,
        spot: &Spot,
        what: &str,
        choices: &[(&'static str, T)],
    ) -> Option<T> {
        let is_given = |word: &str| spot.node.scalar().is_some_and(|text| text.eq_ignore_ascii_case(word));
        let found = choices.iter().find(|(word, _)| is_given(word)).map(|(_, meaning)| *meaning);
        found.or_else(|| self.word(spot, what, choices))
    }
}

pub(super) fn says_nothing(node: &Node) -> bool {
    match &node.content {
        Content::List(items) => items.is_empty(),
        Content::Map(entries) => entries.is_empty(),
        _ => node.is_null() || node.plain() == Some("false"),
    }
}
