//! A path to a value within JSON, such as `sku`, `customer.id`, `lines[*].sku`, `$.data[-1].id` or
//! `$['@odata.nextLink']`.

use std::{fmt, sync::LazyLock};

use regex::Regex;
use serde_json::{Map, Value as Json};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    text: String,
    steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Step {
    Name(String),
    /// A negative index counts from the end.
    Index(isize),
    Each,
}

/// The trimmed text of a string or a number, unless it is blank.
pub fn id_in(value: &Json) -> Option<&str> {
    match value {
        Json::String(text) => Some(text.trim()).filter(|id| !id.is_empty()),
        Json::Number(number) => Some(number.as_str()),
        _ => None,
    }
}

/// Like [`id_in`], but it keeps any padding, because an ID must be written back just as it was read.
pub fn exact_id_in(value: &Json) -> Option<&str> {
    id_in(value).map(|id| value.as_str().unwrap_or(id))
}

impl Path {
    /// The path of one top-level field, even if its name has dots or brackets.
    pub fn name(name: &str) -> Self {
        Self { text: name.into(), steps: vec![Step::Name(name.into())] }
    }

    pub fn parse(text: &str) -> Option<Self> {
        static STEP: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r#"^(?:\.(?<name>[^.\[\]*]+)|\['(?<single>[^']*)'\]|\["(?<double>[^"]*)"\]|\[(?<index>-?\d+)\]|\[\*\])"#;
            Regex::new(pattern).expect("a valid pattern")
        });
        let rooted = match text.strip_prefix('$') {
            Some(rest) => rest.into(),
            None if text.starts_with('[') => text.into(),
            // OData's annotations, such as `parent@odata.bind`, are single names.
            None if text.contains('@') => return Some(Self::name(text)),
            None => format!(".{text}"),
        };
        let (mut rest, mut steps) = (rooted.as_str(), Vec::new());
        while !rest.is_empty() {
            let found = STEP.captures(rest)?;
            let name = ["name", "single", "double"].into_iter().find_map(|group| found.name(group));
            steps.push(match (name, found.name("index")) {
                (Some(name), _) => Step::Name(name.as_str().into()),
                (_, Some(index)) => Step::Index(index.as_str().parse().ok()?),
                _ => Step::Each,
            });
            rest = &rest[found[0].len()..];
        }
        Some(Self { text: text.into(), steps })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The name of the top-level field at which it starts.
    pub fn root(&self) -> &str {
        if let Some(Step::Name(name)) = self.steps.first() { name } else { &self.text }
    }

    /// Whether it is more than the bare name of a field.
    pub fn is_nested(&self) -> bool {
        self.root() != self.text
    }

    pub fn is_many(&self) -> bool {
        self.steps.contains(&Step::Each)
    }

    /// Whether `set` can put a value there, which needs a path of names alone.
    pub fn is_writable(&self) -> bool {
        !self.steps.is_empty() && self.steps.iter().all(|step| matches!(step, Step::Name(_)))
    }

    /// Returns the value at the path. A top-level field whose name is the whole path wins, since a column may
    /// be called `address.city`.
    pub fn get<'j>(&self, item: &'j Json) -> Option<&'j Json> {
        item.get(&self.text).or_else(|| self.steps.iter().try_fold(item, |value, step| step.take(value)))
    }

    /// Like `get`, but a path through a null gives null, so `address.city` is null where `address` is.
    pub fn value<'j>(&self, item: &'j Json) -> Option<&'j Json> {
        let step =
            |value: &'j Json, step: &Step| if value.is_null() { Some(value) } else { step.take(value) };
        item.get(&self.text).or_else(|| self.steps.iter().try_fold(item, step))
    }

    pub fn id<'j>(&self, item: &'j Json) -> Option<&'j str> {
        self.get(item).and_then(id_in)
    }

    pub fn exact_id<'j>(&self, item: &'j Json) -> Option<&'j str> {
        self.get(item).and_then(exact_id_in)
    }

    /// One value for each element that `[*]` stands for, with null where an element lacks it.
    /// None if there is no list where the first `[*]` needs one.
    pub fn all<'j>(&self, item: &'j Json) -> Option<Vec<&'j Json>> {
        let Some(first) = self.steps.iter().position(|step| *step == Step::Each) else {
            return self.get(item).map(|value| vec![value]);
        };
        let list = self.steps[..first].iter().try_fold(item, |value, step| step.take(value))?;
        let mut values: Vec<&Json> = list.as_array()?.iter().collect();
        for step in &self.steps[first + 1..] {
            values = match step {
                Step::Each => values.into_iter().filter_map(Json::as_array).flatten().collect(),
                step => values.into_iter().map(|value| step.take(value).unwrap_or(&Json::Null)).collect(),
            };
        }
        Some(values)
    }

    /// The one value that is there. None if there is only null, or if `[*]` stands for several.
    pub fn only<'j>(&self, item: &'j Json) -> Option<&'j Json> {
        let mut values = self.all(item)?.into_iter().filter(|value| !value.is_null());
        values.next().filter(|_| values.next().is_none())
    }

    /// The value at which the first `[*]` or index expects a list, whether or not it is one. For
    /// `errors[*].message`, that is `errors`.
    pub fn in_place_of_list<'j>(&self, item: &'j Json) -> Option<&'j Json> {
        self.way_to_list()?.iter().try_fold(item, |value, step| step.take(value))
    }

    /// The object that would hold the list. For `data.edges[*].node`, that is `data`.
    pub fn holder<'j>(&self, item: &'j Json) -> Option<&'j Json> {
        let (_, above) = self.way_to_list().unwrap_or(&self.steps).split_last()?;
        above.iter().try_fold(item, |value, step| step.take(value))
    }

    pub fn meets_empty_list(&self, item: &Json) -> bool {
        self.in_place_of_list(item).and_then(Json::as_array).is_some_and(Vec::is_empty)
    }

    /// Whether it leads into the list that `items` names, as `data[-1].id` does for `data` or `data[*].node`.
    pub fn shares_list_with(&self, items: &Self) -> bool {
        self.way_to_list() == Some(items.way_to_list().unwrap_or(&items.steps))
    }

    fn way_to_list(&self) -> Option<&[Step]> {
        Some(&self.steps[..self.steps.iter().position(|step| !matches!(step, Step::Name(_)))?])
    }

    pub fn last_name(&self) -> Option<&str> {
        self.names().last()
    }

    /// The elements that the last `[*]` stands for, in the order of `all`.
    pub fn elements<'j>(&self, item: &'j mut Json) -> Vec<&'j mut Json> {
        let Some(last) = self.steps.iter().rposition(|step| *step == Step::Each) else { return Vec::new() };
        self.steps[..=last].iter().fold(vec![item], |values, step| match step {
            Step::Each => values.into_iter().filter_map(Json::as_array_mut).flatten().collect(),
            Step::Name(name) => values.into_iter().filter_map(|value| value.get_mut(name)).collect(),
            Step::Index(index) => (values.into_iter().filter_map(Json::as_array_mut))
                .filter_map(|list| resolve_index(*index, list.len()).and_then(|at| list.get_mut(at)))
                .collect(),
        })
    }

    /// Puts a value at the path. It creates the objects on the way, and replaces anything else that it finds
    /// there.
    pub fn set(&self, item: &mut Json, value: Json) {
        *self.names().fold(item, |parent, name| {
            if !parent.is_object() {
                *parent = Map::new().into();
            }
            &mut parent[name]
        }) = value;
    }

    pub fn remove(&self, item: &mut Json) {
        let mut names: Vec<_> = self.names().collect();
        let Some(last) = names.pop() else { return };
        if let Some(Json::Object(parent)) =
            names.into_iter().try_fold(item, |value, name| value.get_mut(name))
        {
            parent.shift_remove(last);
        }
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.steps
            .iter()
            .filter_map(|step| if let Step::Name(name) = step { Some(name.as_str()) } else { None })
    }
}

impl Step {
    fn take<'j>(&self, value: &'j Json) -> Option<&'j Json> {
        match self {
            Self::Name(name) => value.get(name),
            Self::Index(index) => value.get(resolve_index(*index, value.as_array()?.len())?),
            Self::Each => None,
        }
    }
}

fn resolve_index(index: isize, length: usize) -> Option<usize> {
    usize::try_from(index).ok().or_else(|| length.checked_add_signed(index))
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}
