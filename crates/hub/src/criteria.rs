//! What a selection asks of a record: as its caller says it, and as it is tested.

use std::cmp::Ordering;

use crosstie_engine::{Record, Words, by_name};
use crosstie_model::{
    Expression, Field, FieldId, FieldType, Locale, Moment, Raw, RecordId, Reference, SourceId, Text, Value,
};

use crate::{Error, Repo, Result, error::quoted, sorting::compare, view::Lens};

/// A field is named with dots where it is a member of a group.
#[derive(Clone, Debug, PartialEq)]
pub enum Criterion {
    Created(Span),
    Changed(Span),
    /// It has any of these tags.
    Tagged(Vec<String>),
    CreatedBy(String),
    Linked {
        source: String,
        is_linked: bool,
    },
    /// The reference has not resolved. It is this source's, or anyone's.
    Pending {
        field: String,
        source: Option<String>,
    },
    /// In a list, any item may pass. Letter case does not count.
    Value {
        field: String,
        test: Test,
        operands: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Join {
    #[default]
    All,
    Any,
}

/// Both ends are in it, to the second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub from: Option<Moment>,
    pub to: Option<Moment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    /// It is any of the operands.
    Equals,
    /// An empty field passes.
    Differs,
    IsEmpty,
    IsFilled,
    Contains,
    StartsWith,
    EndsWith,
    Above,
    AtLeast,
    Below,
    AtMost,
    /// Both ends included.
    Between,
    /// It is none of an enum's values.
    IsUnlisted,
}

impl Join {
    /// With nothing to test, everything passes.
    pub fn holds(self, results: impl IntoIterator<Item = bool>) -> bool {
        let mut results = results.into_iter().peekable();
        if self == Self::All || results.peek().is_none() {
            results.all(|holds| holds)
        } else {
            results.any(|holds| holds)
        }
    }
}

impl Span {
    pub fn contains(self, at: Moment) -> bool {
        let second = at.to_the_second();
        self.from.is_none_or(|from| from.to_the_second() <= second) && self.to.is_none_or(|to| second <= to)
    }
}

/// A field or a member, found in the model.
pub(crate) struct Path<'m> {
    field: FieldId,
    members: Vec<Text>,
    end: &'m Field,
}

impl Path<'_> {
    pub fn values<'r>(&self, record: &'r Record) -> Vec<&'r Value> {
        record.value(self.field).within(&self.members)
    }
}

pub(crate) enum Check<'m> {
    Created(Span),
    Changed(Span),
    Tagged(Vec<&'m Expression>),
    CreatedBy(SourceId),
    Linked { source: SourceId, is_implied: bool, is_linked: bool },
    Pending(Path<'m>, Option<SourceId>),
    Value(Path<'m>, Test, Vec<Value>),
}

impl Repo {
    pub(crate) fn path<'m>(&self, lens: Lens<'m>, dotted: &str) -> Result<Path<'m>> {
        let unknown = || {
            Error::Invalid(format!(
                "`{}` has no field `{}`. Check its name",
                lens.domain.name,
                quoted(dotted)
            ))
        };
        let mut steps = dotted.split('.');
        let start = steps.next().and_then(|name| lens.domain.field_named(name)).ok_or_else(unknown)?;
        if lens.hides(start) {
            return Err(self.masked(&start.name));
        }
        let end = steps.clone().try_fold(start, Field::member).ok_or_else(unknown)?;
        Ok(Path { field: start.id, members: steps.map(Text::from).collect(), end })
    }

    pub(crate) fn check_for<'m>(&self, lens: Lens<'m>, criterion: &Criterion) -> Result<Check<'m>> {
        let source = |name: &str| {
            let unknown =
                || Error::Invalid(format!("the model has no source `{}`. Check its name", quoted(name)));
            let is_steward = name == lens.model.source_name(SourceId::STEWARD);
            lens.model
                .numbering()
                .source_named(name)
                .or(is_steward.then_some(SourceId::STEWARD))
                .ok_or_else(unknown)
        };
        let tag = |name: &String| {
            let unknown = || {
                Error::Invalid(format!(
                    "`{}` has no tag `{}`. Check its name",
                    lens.domain.name,
                    quoted(name)
                ))
            };
            let condition =
                &lens.domain.tags.iter().find(|tag| tag.name.as_str() == name).ok_or_else(unknown)?.condition;
            condition
                .fields()
                .iter()
                .find(|field| lens.hides(field))
                .map_or(Ok(condition), |hidden| Err(self.masked(&hidden.name)))
        };
        Ok(match criterion {
            Criterion::Created(span) => Check::Created(*span),
            Criterion::Changed(span) => Check::Changed(*span),
            Criterion::Tagged(names) => Check::Tagged(names.iter().map(tag).collect::<Result<_>>()?),
            Criterion::CreatedBy(name) => Check::CreatedBy(source(name)?),
            Criterion::Linked { source: name, is_linked } => Check::Linked {
                source: source(name)?,
                is_implied: lens.domain.source_named(name).is_some_and(|source| !source.contributes),
                is_linked: *is_linked,
            },
            Criterion::Pending { field, source: name } => {
                Check::Pending(self.path(lens, field)?, name.as_deref().map(source).transpose()?)
            }
            Criterion::Value { field, test, operands } => {
                let path = self.path(lens, field)?;
                let operands = operands.iter().map(|text| operand(path.end, text)).collect::<Result<_>>()?;
                Check::Value(path, *test, operands)
            }
        })
    }
}

/// Text need not fit its field, since it may be only a part.
fn operand(field: &Field, text: &str) -> Result<Value> {
    Ok(match &field.kind {
        FieldType::Text { .. } | FieldType::Enum { .. } => Value::Text(text.into()),
        FieldType::Reference(_) => {
            Value::Reference(text.parse().map_or_else(|_| Reference::Foreign(text.into()), Reference::Record))
        }
        kind => Field::plain(field.id, &field.name, kind.clone())
            .parse(&Raw::Text(text.into()), &Locale::default())
            .map_err(|invalid| Error::Invalid(invalid.into_message()))?
            .over(&Value::Empty),
    })
}

impl Check<'_> {
    pub fn holds(&self, lens: Lens, record: &Record) -> bool {
        match self {
            Self::Created(span) => span.contains(record.created.at),
            Self::Changed(span) => span.contains(record.stamp.at),
            Self::Tagged(tags) => tags.iter().any(|tag| tag.holds(by_name(lens.domain, |field| record.value(field))) == Ok(true)),
            Self::CreatedBy(source) => record.created.source == Some(*source),
            Self::Linked { source, is_implied, is_linked } => (*is_implied || record.links_of(*source).next().is_some()) == *is_linked,
            Self::Pending(path, whose) => path.values(record).into_iter().any(|value| {
                matches!(value, Value::Reference(Reference::Pending { source, .. }) if whose.is_none_or(|whose| whose == *source))
            }),
            Self::Value(path, test, operands) => test.passes(path.end, &path.values(record), operands),
        }
    }

    /// Adds the words that every record that passes must have.
    pub fn demand_words(&self, words: &mut Words) {
        if let Self::Value(_, Test::Equals | Test::StartsWith, operands) = self {
            match &operands[..] {
                [Value::Text(text)] => words.add(text),
                [Value::Integer(number)] => words.add(&number.to_string()),
                _ => {}
            }
        }
    }

    /// The record that every record that passes must refer to.
    pub fn target(&self) -> Option<RecordId> {
        match self {
            Self::Value(_, Test::Equals, operands)
                if let [Value::Reference(Reference::Record(id))] = operands[..] =>
            {
                Some(id)
            }
            _ => None,
        }
    }
}

impl Test {
    fn passes(self, field: &Field, values: &[&Value], operands: &[Value]) -> bool {
        let stands = |value: &Value, place: usize, holds: fn(Ordering) -> bool| {
            operands.get(place).is_some_and(|operand| holds(compare(value, operand)))
        };
        let any = |holds| values.iter().any(|value| stands(value, 0, holds));
        let any_text = |holds: fn(&str, &str) -> bool| {
            let folded = |text: &str| text.chars().flat_map(char::to_lowercase).collect::<String>();
            values.iter().any(|value| matches!((value, operands), (Value::Text(text), [Value::Text(part)]) if holds(&folded(text), &folded(part))))
        };
        match self {
            Self::Equals => values.iter().any(|value| operands.iter().any(|operand| compare(value, operand).is_eq())),
            Self::Differs => !Self::Equals.passes(field, values, operands),
            Self::IsEmpty => values.is_empty(),
            Self::IsFilled => !values.is_empty(),
            Self::Contains => any_text(|text, part| text.contains(part)),
            Self::StartsWith => any_text(|text, part| text.starts_with(part)),
            Self::EndsWith => any_text(|text, part| text.ends_with(part)),
            Self::Above => any(Ordering::is_gt),
            Self::AtLeast => any(Ordering::is_ge),
            Self::Below => any(Ordering::is_lt),
            Self::AtMost => any(Ordering::is_le),
            Self::Between => values.iter().any(|value| stands(value, 0, Ordering::is_ge) && stands(value, 1, Ordering::is_le)),
            Self::IsUnlisted => values.iter().any(|value| {
                matches!((value, &field.kind), (Value::Text(text), FieldType::Enum { values }) if !values.contains(text))
            }),
        }
    }
}
