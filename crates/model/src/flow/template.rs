//! Text with parts that are filled in later: `${NAME}` is a variable of the environment, and `{name}` is a
//! *hole* for one of an item's values.

use std::{fmt, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::Value as Json;

use super::{Path, id_in};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TemplatePart {
    Text(String),
    Variable(String),
    Value(Path),
}

/// Text in which `${NAME}` is read from the environment when it is used.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Setting(pub Vec<TemplatePart>);

/// The part of a URL after the connection's `base_url`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UrlTemplate(pub Vec<TemplatePart>);

/// JSON in which a string that is exactly `{name}` stands for that value.
///
/// Within a longer string, only `{since}`, which is a time, and `{name:digits}` are filled in. So no item can
/// inject text into a query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BodyTemplate(pub Json);

/// In `{"id": 1, "...": "{payload}"}`, the payload's members are put beside `id`.
const SPREAD: &str = "...";

/// Splits text into its parts. Returns `None` if a `${` or the path in a hole is malformed.
fn split(text: &str, has_values: bool) -> Option<Vec<TemplatePart>> {
    static HOLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$\{(?<variable>[A-Za-z_][A-Za-z0-9_]*)\}|\$\{|\{(?<value>[^{}]+)\}")
            .expect("a valid pattern")
    });
    let (mut parts, mut start) = (Vec::new(), 0);
    for hole in HOLE.captures_iter(text) {
        let part = match (hole.name("variable"), hole.name("value")) {
            (Some(name), _) => TemplatePart::Variable(name.as_str().into()),
            (_, Some(path)) if has_values => TemplatePart::Value(Path::parse(path.as_str())?),
            (_, Some(_)) => continue,
            _ => return None,
        };
        parts.extend([TemplatePart::Text(text[start..hole.get_match().start()].into()), part]);
        start = hole.get_match().end();
    }
    parts.push(TemplatePart::Text(text[start..].into()));
    parts.retain(|part| *part != TemplatePart::Text(String::new()));
    Some(parts)
}

pub(crate) fn variables(parts: &[TemplatePart]) -> impl Iterator<Item = &str> {
    parts
        .iter()
        .filter_map(|part| if let TemplatePart::Variable(name) = part { Some(name.as_str()) } else { None })
}

impl Setting {
    pub fn parse(text: &str) -> Option<Self> {
        split(text, false).map(Self)
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        variables(&self.0)
    }
}

impl UrlTemplate {
    pub fn parse(text: &str) -> Option<Self> {
        let is_whole =
            |part: &TemplatePart| !matches!(part, TemplatePart::Text(text) if text.contains(['{', '}', '#']));
        split(text, true).filter(|parts| parts.iter().all(is_whole)).map(Self)
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        variables(&self.0)
    }

    pub fn holes(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter_map(|part| if let TemplatePart::Value(path) = part { Some(path) } else { None })
    }
}

impl BodyTemplate {
    pub fn holes(&self) -> Vec<Path> {
        let mut holes = Vec::new();
        self.fill(&mut |path| {
            holes.push(path.clone());
            None
        });
        holes
    }

    /// Fills in the holes. A member whose hole has no value is left out.
    pub fn fill(&self, value_of: &mut dyn FnMut(&Path) -> Option<Json>) -> Json {
        self.try_fill(value_of).unwrap_or_default()
    }

    /// Like `fill`, but fails with the first `{name:digits}` whose value is not a whole number.
    pub fn try_fill(&self, value_of: &mut dyn FnMut(&Path) -> Option<Json>) -> Result<Json, Path> {
        let mut unfit = None;
        let filled = fill(&self.0, value_of, &mut unfit);
        unfit.map_or(Ok(filled.unwrap_or_default()), Err)
    }
}

fn splice(text: &str, value_of: &mut dyn FnMut(&Path) -> Option<Json>, unfit: &mut Option<Path>) -> String {
    static SPLICED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{since\}|\{(?<number>\w+):digits\}").expect("a valid pattern"));
    let spliced = SPLICED.replace_all(text, |hole: &Captures| {
        let number = hole.name("number");
        let path = Path::name(number.map_or("since", |name| name.as_str()));
        let value = value_of(&path).as_ref().and_then(id_in).unwrap_or_default().to_owned();
        if number.is_some() && (value.is_empty() || !value.bytes().all(|byte| byte.is_ascii_digit())) {
            unfit.get_or_insert(path);
        }
        value
    });
    spliced.into_owned()
}

fn fill(
    template: &Json,
    value_of: &mut dyn FnMut(&Path) -> Option<Json>,
    unfit: &mut Option<Path>,
) -> Option<Json> {
    match template {
        Json::String(text) => match hole(text) {
            Some(path) => value_of(&path),
            None => Some(splice(text, value_of, unfit).into()),
        },
        Json::Array(items) => Some(items.iter().filter_map(|item| fill(item, value_of, unfit)).collect()),
        Json::Object(members) => {
            let filled = members.iter().flat_map(|(name, member)| match fill(member, value_of, unfit) {
                Some(Json::Object(spread)) if name == SPREAD => spread.into_iter().collect(),
                value => Vec::from_iter(value.map(|value| (name.clone(), value))),
            });
            Some(Json::Object(filled.collect()))
        }
        _ => Some(template.clone()),
    }
}

/// The path in a string that is exactly `{path}`. A GraphQL query is in braces too, but has spaces or further
/// braces within.
fn hole(text: &str) -> Option<Path> {
    let name = text.strip_prefix('{')?.strip_suffix('}')?;
    Path::parse(name).filter(|_| !name.contains([' ', '\n', '{', '"']) && !name.ends_with(":digits"))
}

fn spell(parts: &[TemplatePart], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    parts.iter().try_for_each(|part| match part {
        TemplatePart::Text(text) => f.write_str(text),
        TemplatePart::Variable(name) => write!(f, "${{{name}}}"),
        TemplatePart::Value(path) => write!(f, "{{{path}}}"),
    })
}

/// Shows the setting as it was written, so the values of its variables stay secret.
impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        spell(&self.0, f)
    }
}

impl fmt::Display for UrlTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        spell(&self.0, f)
    }
}
