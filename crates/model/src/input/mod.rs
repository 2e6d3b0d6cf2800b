//! Reads what a source sent into typed values.

pub(crate) mod calendar;
pub(crate) mod number;
mod overlay;
pub(crate) mod scalar;
pub(crate) mod unreadable;

use std::{borrow::Cow, fmt};

use foldhash::HashSet;

use crate::{
    Field, FieldType, FieldUpdate, Invalid, ItemChange, Locale, Patch, Raw, Text, Value,
    names::{quoted, shown, suggestion},
};

const OPERATION: &str = "_op";
/// The `_op` by which a group changes only the members that it names.
const MERGE: &str = "merge";
/// An item that is not a group stands under this name when it comes with an operation, as in `{"_op":
/// "delete", "value": "vip"}`.
const ITEM: &str = "value";

/// Where a value stands in its entity, such as `phones[1].number`. It is made into text only for an error
/// message.
#[derive(Clone, Copy)]
enum ValuePath<'a> {
    Field(&'a str),
    Member(&'a ValuePath<'a>, &'a str),
    Item(&'a ValuePath<'a>, usize),
}

impl fmt::Display for ValuePath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(name) => f.write_str(name),
            Self::Member(group, name) => write!(f, "{group}.{name}"),
            Self::Item(list, index) => write!(f, "{list}[{index}]"),
        }
    }
}

impl ValuePath<'_> {
    fn refuse(&self, raw: &Raw, reason: &str) -> Invalid {
        let (raw, reason) = raw.as_unreadable().unwrap_or((raw, reason));
        let value = match raw {
            Raw::Text(text) => quoted(text.trim()),
            other => shown(&other.to_json().to_string()),
        };
        Invalid::Value(format!("{self}: {value} {reason}"))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Upsert,
    Delete,
}

impl Field {
    /// Reads what a source sent for this field. References come out as `Reference::Foreign`.
    /// Whether the field itself is `required` is a question about the record, and is not asked here.
    pub fn parse(&self, raw: &Raw, locale: &Locale) -> Result<FieldUpdate, Invalid> {
        self.given(raw, locale, &ValuePath::Field(&self.name))
    }

    fn given(&self, raw: &Raw, locale: &Locale, path: &ValuePath) -> Result<FieldUpdate, Invalid> {
        if let Some(sent) = self.members_to_merge(raw) {
            let named = sent.iter().filter(|(name, _)| name.as_str() != OPERATION).map(|(name, raw)| {
                let member = self.member(name).ok_or_else(|| self.unknown_member(name, path))?;
                Ok((member.name.clone(), member.given(raw, locale, &ValuePath::Member(path, name))?))
            });
            return named.collect::<Result<_, _>>().map(FieldUpdate::Members);
        }
        if !self.list || self.key().is_empty() && !self.members().is_empty() {
            return self.whole(raw, locale, path).map(FieldUpdate::Whole);
        }
        let items = self.raw_items(raw, path)?;
        if items.iter().any(|item| operation_of(item).is_some()) {
            self.patch(&items, locale, path).map(FieldUpdate::Patch)
        } else {
            self.whole_list(&items, locale, path).map(FieldUpdate::Whole)
        }
    }

    fn members_to_merge<'r>(&self, raw: &'r Raw) -> Option<&'r [(Text, Raw)]> {
        let Raw::Object(sent) = raw else { return None };
        let merges = operation_of(raw)?.as_id()?.eq_ignore_ascii_case(MERGE);
        (merges && !self.list && !self.members().is_empty()).then_some(sent)
    }

    fn whole(&self, raw: &Raw, locale: &Locale, path: &ValuePath) -> Result<Value, Invalid> {
        if self.list {
            self.whole_list(&self.raw_items(raw, path)?, locale, path)
        } else {
            self.item(raw, locale, path)
        }
    }

    /// A list's items, however it came: as a list, as JSON in a cell, or as its only item.
    fn raw_items<'r>(&self, raw: &'r Raw, path: &ValuePath) -> Result<Cow<'r, [Raw]>, Invalid> {
        let holds_json = |text: &str| {
            (text.starts_with('[') && text.ends_with(']'))
                || (matches!(self.kind, FieldType::Group { .. }) && text.starts_with(['[', '{']))
        };
        Ok(match raw {
            Raw::List(items) => items.into(),
            Raw::Text(text) if holds_json(text.trim()) => match embedded_json(raw, text, path)? {
                Raw::List(items) => items.into(),
                only => vec![only].into(),
            },
            only => std::slice::from_ref(only).into(),
        })
    }

    fn whole_list(&self, items: &[Raw], locale: &Locale, path: &ValuePath) -> Result<Value, Invalid> {
        let mut keys = HashSet::default();
        let mut values = Vec::with_capacity(items.len());
        for (index, raw) in items.iter().enumerate() {
            let path = ValuePath::Item(path, index);
            let value = self.item(raw, locale, &path)?;
            if !self.key().is_empty() && !value.is_empty() {
                self.claim_key(&value, &mut keys, raw, &path)?;
            }
            values.push(value);
        }
        Ok(Value::list(values))
    }

    fn patch(&self, items: &[Raw], locale: &Locale, path: &ValuePath) -> Result<Patch, Invalid> {
        let mut keys = HashSet::default();
        let mut changes = Vec::with_capacity(items.len());
        for (index, raw) in items.iter().enumerate().filter(|(_, raw)| !raw.is_blank()) {
            let path = ValuePath::Item(path, index);
            let change = match operation(raw, &path)? {
                Operation::Upsert => {
                    ItemChange::Upsert(self.item(&self.without_operation(raw), locale, &path)?)
                }
                Operation::Delete => ItemChange::Delete(self.key_members(raw, locale, &path)?),
            };
            let (ItemChange::Upsert(item) | ItemChange::Delete(item)) = &change;
            self.claim_key(item, &mut keys, raw, &path)?;
            changes.push(change);
        }
        Ok(Patch { key: self.key().to_vec(), changes })
    }

    /// Reads only the key of an item that is being deleted. Its other members are not checked.
    fn key_members(&self, raw: &Raw, locale: &Locale, path: &ValuePath) -> Result<Value, Invalid> {
        if self.members().is_empty() {
            return self.item(&self.without_operation(raw), locale, path);
        }
        let members =
            self.members().iter().filter(|member| self.key().contains(&member.name)).map(|member| {
                let raw = member_of(raw, &member.name).unwrap_or(&Raw::Null);
                Ok((member.name.clone(), member.item(raw, locale, &ValuePath::Member(path, &member.name))?))
            });
        members.collect::<Result<_, _>>().map(Value::group)
    }

    fn claim_key(
        &self,
        item: &Value,
        taken: &mut HashSet<Vec<Value>>,
        raw: &Raw,
        path: &ValuePath,
    ) -> Result<(), Invalid> {
        let names = || match self.key() {
            [] => ITEM.into(),
            key => key.iter().map(Text::as_str).collect::<Vec<_>>().join(", "),
        };
        let refusal = |reason: String| path.refuse(raw, &reason).into_message();
        match self.key_of_item(item).map(|key| taken.insert(key)) {
            Some(true) => Ok(()),
            Some(false) => Err(Invalid::RepeatedKey(refusal(format!(
                "has the key ({}) of an earlier item. Send each item once.",
                names()
            )))),
            None => {
                Err(Invalid::MissingKey(refusal(format!("lacks its key. Give every item its {}.", names()))))
            }
        }
    }

    /// None if any part of the key is empty.
    pub(crate) fn key_of_item(&self, item: &Value) -> Option<Vec<Value>> {
        if self.members().is_empty() {
            return (!item.is_empty()).then(|| vec![item.clone()]);
        }
        self.key()
            .iter()
            .map(|name| Some(item.member(name)).filter(|part| !part.is_empty()).cloned())
            .collect()
    }

    fn item(&self, raw: &Raw, locale: &Locale, path: &ValuePath) -> Result<Value, Invalid> {
        match (&self.kind, raw) {
            (FieldType::Group { .. }, Raw::Object(sent)) => self.group(sent, locale, path),
            (FieldType::Group { .. }, Raw::Text(text)) if text.trim_start().starts_with(['{', '[']) => {
                self.item(&embedded_json(raw, text, path)?, locale, path)
            }
            (kind, _) => scalar::read(kind, raw, locale).map_err(|reason| path.refuse(raw, &reason)),
        }
    }

    fn group(&self, sent: &[(Text, Raw)], locale: &Locale, path: &ValuePath) -> Result<Value, Invalid> {
        let mut values = Vec::with_capacity(sent.len());
        for (name, raw) in sent {
            let within = ValuePath::Member(path, name);
            match self.member(name) {
                Some(member) => values.push((member.name.clone(), member.whole(raw, locale, &within)?)),
                None if name.as_str() == OPERATION && raw.is_blank() => {}
                None if name.as_str() == OPERATION => {
                    let reason = "only applies to the items of a list that has a key or holds no groups, or as merge to a group. Send the whole value.";
                    return Err(within.refuse(raw, reason));
                }
                None => return Err(self.unknown_member(name, path)),
            }
        }
        let group = Value::group(values);
        match self.missing_member(&group) {
            Some(member) => Err(Invalid::RequiredMember(format!(
                "{path}.{} is required. Give it a value, or leave all of {path} empty.",
                member.name
            ))),
            None => Ok(group),
        }
    }

    fn unknown_member(&self, name: &str, path: &ValuePath) -> Invalid {
        let remedy =
            suggestion(name, self.members().iter().map(|member| member.name.as_str())).unwrap_or_default();
        Invalid::UnknownMember(format!("{path}.{} is not in the model. {remedy}", shown(name)))
    }

    fn without_operation(&self, item: &Raw) -> Raw {
        let Raw::Object(members) = item else { return item.clone() };
        let rest: Vec<_> = members.iter().filter(|(name, _)| name.as_str() != OPERATION).cloned().collect();
        match &rest[..] {
            [(name, value)] if self.members().is_empty() && name.as_str() == ITEM => value.clone(),
            _ => Raw::Object(rest),
        }
    }

    /// The path of a required field or member that this value lacks. A group that was sent in parts could not
    /// be checked when it was parsed, so the merged value is checked here.
    pub fn missing_required(&self, value: &Value) -> Option<String> {
        match value {
            Value::Empty => self.required.then(|| self.name.to_string()),
            Value::Group(_) => {
                (self.members().iter().find_map(|member| member.missing_required(value.member(&member.name))))
                    .map(|gap| format!("{}.{gap}", self.name))
            }
            _ => None,
        }
    }

    /// A required member that the group lacks. An empty group lacks none.
    pub(crate) fn missing_member(&self, group: &Value) -> Option<&Field> {
        self.members()
            .iter()
            .find(|member| member.required && !group.is_empty() && group.member(&member.name).is_empty())
    }
}

/// Parses JSON that came as text, as in a CSV cell. Deep nesting is harmless, since serde_json stops at 128
/// levels and parsing goes no deeper than the model's groups do.
fn embedded_json(raw: &Raw, text: &str, path: &ValuePath) -> Result<Raw, Invalid> {
    serde_json::from_str::<serde_json::Value>(text.trim()).map(Raw::from).map_err(|error| {
        path.refuse(
            raw,
            &format!("is not valid JSON ({error}). Write it like [\"a\", \"b\"] or {{\"a\": 1}}."),
        )
    })
}

fn member_of<'r>(item: &'r Raw, name: &str) -> Option<&'r Raw> {
    let Raw::Object(members) = item else { return None };
    members.iter().find(|(known, _)| known.as_str() == name).map(|(_, value)| value)
}

fn operation_of(item: &Raw) -> Option<&Raw> {
    member_of(item, OPERATION).filter(|raw| !raw.is_blank())
}

fn operation(item: &Raw, path: &ValuePath) -> Result<Operation, Invalid> {
    let Some(raw) = operation_of(item) else { return Ok(Operation::Upsert) };
    match raw.as_id() {
        Some(word) if word.eq_ignore_ascii_case("upsert") => Ok(Operation::Upsert),
        Some(word) if word.eq_ignore_ascii_case("delete") => Ok(Operation::Delete),
        _ => Err(ValuePath::Member(path, OPERATION)
            .refuse(raw, "is not an operation on an item. Use upsert or delete.")),
    }
}
