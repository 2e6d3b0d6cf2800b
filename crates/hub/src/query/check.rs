//! One criterion, with its names found in the model and its values read.

use std::cmp::Ordering;

use crosstie_engine::{Record, Words, by_name};
use crosstie_model::{
    Domain, Expression, Field, FieldId, FieldType, Locale, Raw, RecordId, Reference, SourceId, Text, Value,
};

use super::{
    criteria::{Criterion, Operator, TimeRange},
    order::compare_values,
};
use crate::{Invalid, Repo, Result, access::Masker};

/// A field, or a member of a group, found in the model.
pub(super) struct FoundField<'m> {
    field: FieldId,
    members: Vec<Text>,
    /// The member that the dots lead to, or the field itself.
    end: &'m Field,
}

impl<'m> FoundField<'m> {
    /// A masked field is refused, since whoever can test or sort by a value can work it out.
    pub fn new(repo: &Repo, masker: Masker<'m>, dotted: &str) -> Result<Self> {
        let unknown = || Invalid::UnknownField { domain: masker.domain.name.clone(), field: dotted.into() };
        let mut steps = dotted.split('.');
        let start = steps.next().and_then(|name| masker.domain.field_named(name)).ok_or_else(unknown)?;
        if masker.hides(start) {
            return Err(repo.masked(&start.name));
        }
        let end = steps.clone().try_fold(start, Field::member).ok_or_else(unknown)?;
        Ok(Self { field: start.id, members: steps.map(Text::from).collect(), end })
    }

    /// There are several where a list is on the way, and none where it is empty.
    pub fn values<'r>(&self, record: &'r Record) -> Vec<&'r Value> {
        record.value(self.field).within(&self.members)
    }
}

pub(super) enum Check<'m> {
    Created(TimeRange),
    Changed(TimeRange),
    Tagged(Vec<&'m Expression>),
    CreatedBy(SourceId),
    /// A source that only receives knows every record by the record's own ID, so its link `is_implied`.
    Linked {
        source: SourceId,
        is_implied: bool,
        is_wanted: bool,
    },
    Pending(FoundField<'m>, Option<SourceId>),
    Value(FoundField<'m>, Operator, Vec<Value>),
}

impl<'m> Check<'m> {
    pub fn new(repo: &Repo, masker: Masker<'m>, criterion: &Criterion) -> Result<Self> {
        let Masker { model, domain, .. } = masker;
        let source = |name: &str| {
            let steward = (name == model.source_name(SourceId::STEWARD)).then_some(SourceId::STEWARD);
            model
                .numbering()
                .source_named(name)
                .or(steward)
                .ok_or_else(|| Invalid::UnknownSource { name: name.into() })
        };
        let tag = |name: &String| {
            let tag = domain.tags.iter().find(|tag| tag.name.as_str() == name);
            let tag =
                tag.ok_or_else(|| Invalid::UnknownTag { domain: domain.name.clone(), tag: name.into() })?;
            repo.check_may_test(masker, &tag.condition).map(|()| &tag.condition)
        };
        let empty = |criterion| Err(Invalid::EmptyCriterion { criterion }.into());
        Ok(match criterion {
            Criterion::Created(TimeRange { from: None, to: None }) => return empty("created"),
            Criterion::Changed(TimeRange { from: None, to: None }) => return empty("changed"),
            Criterion::Tagged(names) if names.is_empty() => return empty("tagged"),
            Criterion::Created(range) => Self::Created(*range),
            Criterion::Changed(range) => Self::Changed(*range),
            Criterion::Tagged(names) => Self::Tagged(names.iter().map(tag).collect::<Result<_>>()?),
            Criterion::CreatedBy(name) => Self::CreatedBy(source(name)?),
            Criterion::Linked(name) | Criterion::NotLinked(name) => Self::Linked {
                source: source(name)?,
                is_implied: domain.source_named(name).is_some_and(|source| !source.contributes),
                is_wanted: matches!(criterion, Criterion::Linked(_)),
            },
            Criterion::Pending { field: name, source: whose } => {
                let field = FoundField::new(repo, masker, name)?;
                if !matches!(field.end.kind, FieldType::Reference(_)) {
                    return Err(Invalid::NotAReference { field: name.into() }.into());
                }
                Self::Pending(field, whose.as_deref().map(source).transpose()?)
            }
            Criterion::Value { field: name, operator, values } => {
                let field = FoundField::new(repo, masker, name)?;
                operator.check_fits(name, field.end, values)?;
                let operands =
                    values.iter().map(|text| operand(name, field.end, text)).collect::<Result<_, _>>()?;
                Self::Value(field, *operator, operands)
            }
        })
    }

    pub fn holds(&self, domain: &Domain, record: &Record) -> bool {
        match self {
            Self::Created(range) => range.contains(record.created.at),
            Self::Changed(range) => range.contains(record.stamp.at),
            Self::Tagged(tags) => {
                tags.iter().any(|tag| tag.holds(by_name(domain, |field| record.value(field))) == Ok(true))
            }
            Self::CreatedBy(source) => record.created.source == Some(*source),
            Self::Linked { source, is_implied, is_wanted } => {
                (*is_implied || record.links_of(*source).next().is_some()) == *is_wanted
            }
            Self::Pending(field, whose) => field.values(record).into_iter().any(|value| match value {
                Value::Reference(Reference::Pending { source, .. }) => {
                    whose.is_none_or(|whose| whose == *source)
                }
                _ => false,
            }),
            Self::Value(field, operator, operands) => {
                operator.passes(field.end, &field.values(record), operands)
            }
        }
    }

    /// Adds the words that every record that passes must have.
    pub fn add_required_words(&self, words: &mut Words) {
        if let Self::Value(_, Operator::Equals | Operator::StartsWith, operands) = self {
            match &operands[..] {
                [Value::Text(text)] => words.add(text),
                [Value::Integer(number)] => words.add(&number.to_string()),
                _ => {}
            }
        }
    }

    /// The record that every record that passes must refer to.
    pub fn required_target(&self) -> Option<RecordId> {
        match self {
            Self::Value(_, Operator::Equals, operands)
                if let [Value::Reference(Reference::Record(id))] = operands[..] =>
            {
                Some(id)
            }
            _ => None,
        }
    }
}

/// Text need not fit its field's pattern or values, since it may be only a part of one.
fn operand(name: &str, field: &Field, text: &str) -> Result<Value, Invalid> {
    Ok(match &field.kind {
        FieldType::Text { .. } | FieldType::Enum { .. } => Value::Text(text.into()),
        FieldType::Reference(_) => {
            Value::Reference(text.parse().map_or_else(|_| Reference::Foreign(text.into()), Reference::Record))
        }
        kind => Field::plain(field.id, &field.name, kind.clone())
            .parse(&Raw::Text(text.into()), &Locale::default())
            .map_err(|invalid| Invalid::BadValue { field: name.into(), message: invalid.into_message() })?
            .over(&Value::Empty),
    })
}

impl Operator {
    /// Without this, `contains` on a number or `between` with one value would select nothing and not say why, and
    /// `contains` with a blank value would select everything.
    fn check_fits(self, name: &str, field: &Field, values: &[String]) -> Result<(), Invalid> {
        let (fits, applies_to) = match self {
            Self::IsEmpty | Self::IsNotEmpty => (true, "any field"),
            Self::Equals | Self::NotEquals => {
                (!matches!(field.kind, FieldType::Group { .. }), "the members of a group")
            }
            Self::Contains | Self::StartsWith | Self::EndsWith => {
                (matches!(field.kind, FieldType::Text { .. } | FieldType::Enum { .. }), "text")
            }
            Self::GreaterThan | Self::AtLeast | Self::LessThan | Self::AtMost | Self::Between => (
                !matches!(field.kind, FieldType::Group { .. } | FieldType::Reference(_) | FieldType::Boolean),
                "numbers, dates, times and text",
            ),
            Self::IsInvalid => (matches!(field.kind, FieldType::Enum { .. }), "enums"),
        };
        if !fits {
            return Err(Invalid::UnfitOperator {
                field: name.into(),
                field_type: field.kind.name(),
                operator: self,
                applies_to,
            });
        }
        let (counts, wanted) = match self {
            Self::IsEmpty | Self::IsNotEmpty | Self::IsInvalid => (0..=0, "no value"),
            Self::Equals | Self::NotEquals => (1..=usize::MAX, "one value or more, and none that is blank"),
            Self::Between => (2..=2, "two values that are not blank"),
            _ => (1..=1, "one value that is not blank"),
        };
        match counts.contains(&values.len()) && values.iter().all(|value| !value.trim().is_empty()) {
            true => Ok(()),
            false => Err(Invalid::WrongValueCount { field: name.into(), operator: self, wanted }),
        }
    }

    fn passes(self, field: &Field, values: &[&Value], operands: &[Value]) -> bool {
        let stands = |value: &Value, index: usize, holds: fn(Ordering) -> bool| {
            holds(compare_values(value, &operands[index]))
        };
        let any = |holds| values.iter().any(|value| stands(value, 0, holds));
        let any_text = |holds: fn(&str, &str) -> bool| {
            let folded = |text: &str| text.chars().flat_map(char::to_lowercase).collect::<String>();
            values.iter().any(|value| match (value, operands) {
                (Value::Text(text), [Value::Text(part)]) => holds(&folded(text), &folded(part)),
                _ => false,
            })
        };
        match self {
            Self::Equals => values
                .iter()
                .any(|value| operands.iter().any(|operand| compare_values(value, operand).is_eq())),
            Self::NotEquals => !Self::Equals.passes(field, values, operands),
            Self::IsEmpty => values.is_empty(),
            Self::IsNotEmpty => !values.is_empty(),
            Self::Contains => any_text(|text, part| text.contains(part)),
            Self::StartsWith => any_text(|text, part| text.starts_with(part)),
            Self::EndsWith => any_text(|text, part| text.ends_with(part)),
            Self::GreaterThan => any(Ordering::is_gt),
            Self::AtLeast => any(Ordering::is_ge),
            Self::LessThan => any(Ordering::is_lt),
            Self::AtMost => any(Ordering::is_le),
            Self::Between => values
                .iter()
                .any(|value| stands(value, 0, Ordering::is_ge) && stands(value, 1, Ordering::is_le)),
            Self::IsInvalid => values.iter().any(|value| match (value, &field.kind) {
                (Value::Text(text), FieldType::Enum { values }) => !values.contains(text),
                _ => false,
            }),
        }
    }
}
