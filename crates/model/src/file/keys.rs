//! The types in which `vocabulary.rs` and `flow/vocabulary.rs` describe the keys of the model file.
//!
//! Those tables are the only list of keys. The reader refuses any key that is not in them, and both the
//! JSON Schema and the manual's page of keys are made from them.

use super::vocabulary::MODEL;

/// A map with fixed keys, such as a source or an HTTP connection.
pub(super) struct Section {
    /// Its name among the JSON Schema's definitions.
    pub name: &'static str,
    pub title: &'static str,
    /// A paragraph of Markdown that says what it is.
    pub about: &'static str,
    /// If text may stand in place of the map, a sentence that says what that means.
    pub short_form: Option<&'static str>,
    pub manual: &'static [ManualPage],
    pub keys: &'static [Key],
}

pub(super) struct ManualPage {
    pub title: &'static str,
    /// Within `docs/`.
    pub path: &'static str,
}

pub(super) struct Key {
    pub name: &'static str,
    pub shape: Shape,
    /// Whole sentences, for someone who has not read the manual.
    pub help: &'static str,
    pub if_absent: IfAbsent,
    pub scope: Option<Scope>,
}

/// What happens when a key is left out. This only describes it: the code that reads the key decides.
#[derive(Clone, Copy)]
pub(super) enum IfAbsent {
    Nothing,
    Refused,
    /// It completes the sentence "The default is ...".
    Default(&'static str),
}

/// The case to which some of a section's keys are confined, such as one kind of connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Scope {
    pub name: &'static str,
    /// It completes the sentence "This is only for ...".
    pub phrase: &'static str,
}

type Words = fn() -> Vec<&'static str>;

/// What a key takes.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    Flag,
    Text,
    /// Text in which `${NAME}` stands for an environment variable.
    Setting,
    /// A setting that must come from the environment.
    Secret,
    Duration,
    Expression,
    /// A path into a JSON item or answer.
    Path,
    /// A whole number above zero.
    Count,
    Fraction,
    /// Text, a number or a flag. The phrase says which, for the manual.
    Scalar(&'static str),
    /// The JSON Schema checks nothing of it. The phrase says what it takes, for the manual.
    Any(&'static str),
    Word(Words),
    /// One of these words, in lower case or in capitals.
    WordInAnyCase(Words),
    /// A map from the first words to the second, each in lower case or in capitals.
    WordMap(Words, Words),
    Section(&'static Section),
    ListOf(&'static Shape),
    /// A map whose keys are names that the user chooses.
    MapOf(&'static Shape),
}

/// YAML's `7` and `true` count as text wherever text is expected.
pub(super) const TEXTS: Shape = Shape::ListOf(&Shape::Scalar("text"));

pub(super) const fn key(name: &'static str, shape: Shape, help: &'static str) -> Key {
    Key { name, shape, help, if_absent: IfAbsent::Nothing, scope: None }
}

pub(super) fn words<T>(choices: &[(&'static str, T)]) -> Vec<&'static str> {
    choices.iter().map(|(word, _)| *word).collect()
}

impl Key {
    pub const fn required(self) -> Self {
        Self { if_absent: IfAbsent::Refused, ..self }
    }

    pub const fn default(self, default: &'static str) -> Self {
        Self { if_absent: IfAbsent::Default(default), ..self }
    }

    pub const fn only_for(self, scope: Scope) -> Self {
        Self { scope: Some(scope), ..self }
    }
}

impl Section {
    pub fn names(&self) -> Vec<&'static str> {
        self.keys.iter().map(|key| key.name).collect()
    }

    /// The keys that are only for this scope.
    pub fn names_in(&self, scope: Scope) -> Vec<&'static str> {
        self.keys.iter().filter(|key| key.scope == Some(scope)).map(|key| key.name).collect()
    }

    /// The keys that are only for some other scope.
    pub fn names_outside(&self, scope: Scope) -> Vec<&'static str> {
        let is_foreign = |key: &&Key| key.scope.is_some_and(|own| own != scope);
        self.keys.iter().filter(is_foreign).map(|key| key.name).collect()
    }
}

impl Shape {
    /// The section within it, if it has one, and the steps that lead there: `.NAME` for a map, `[]` for a list.
    pub fn section(self) -> Option<(&'static Section, String)> {
        let within = |step: &str, inner: &Self| {
            inner.section().map(|(section, steps)| (section, format!("{step}{steps}")))
        };
        match self {
            Self::Section(section) => Some((section, String::new())),
            Self::ListOf(item) => within("[]", item),
            Self::MapOf(value) => within(".NAME", value),
            _ => None,
        }
    }
}

/// Every section in reading order, the file itself first, each with the first path at which it can stand.
pub(super) fn sections() -> Vec<(&'static Section, String)> {
    fn visit(section: &'static Section, path: &str, found: &mut Vec<(&'static Section, String)>) {
        if found.iter().any(|(known, _)| known.name == section.name) {
            return;
        }
        found.push((section, path.trim_start_matches('.').into()));
        for key in section.keys {
            if let Some((inner, steps)) = key.shape.section() {
                visit(inner, &format!("{path}.{}{steps}", key.name), found);
            }
        }
    }
    let mut found = Vec::new();
    visit(&MODEL, "", &mut found);
    found
}
