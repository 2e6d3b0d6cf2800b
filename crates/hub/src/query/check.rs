//! One criterion, with its names found in the model and its values read.

use crosstie_engine::{Record, Words, by_name};
use crosstie_model::{
    Domain, Expression, Field, FieldId, FieldType, Locale, Raw, RecordId, Reference, ReferenceType, SourceId,
    Text, Value,
};

use super::{
    criteria::{Criterion, Operator, TimeRange},
    order::Comparable,
};
use crate::{
    Invalid, NameKind, Repo, Result, UnknownName,
    access::Masker,
    storage::{RepoTransaction, survivors},
};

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
        let Masker { domain, .. } = masker;
        let not_found = || {
            // The members of a masked field are not offered, since they would be refused in turn.
            let paths = |field: &Field| {
                if masker.hides(field) { vec![field.name.to_string()] } else { paths_within(field) }
            };
            let known = Vec::from_iter(domain.fields.iter().flat_map(paths));
            unknown(NameKind::Field { domain: domain.name.clone() }, dotted, known.iter().map(String::as_str))
        };
        let mut steps = dotted.split('.');
        let start = steps.next().and_then(|name| domain.field_named(name)).ok_or_else(not_found)?;
        if masker.hides(start) {
            return Err(repo.masked(&start.name));
        }
        let end = steps.clone().try_fold(start, Field::member).ok_or_else(not_found)?;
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
    /// The operands as values, for choosing an index, and in the form in which they are compared.
    Value(FoundField<'m>, Operator, Vec<Value>, Vec<Comparable>),
}

impl<'m> Check<'m> {
    pub fn new(tx: &mut RepoTransaction<'_>, masker: Masker<'m>, criterion: &Criterion) -> Result<Self> {
        let repo = tx.repo();
        let Masker { model, domain, .. } = masker;
        let source = |name: &str| {
            let steward = (name == model.source_name(SourceId::STEWARD)).then_some(SourceId::STEWARD);
            model.numbering().source_named(name).or(steward).ok_or_else(|| {
                unknown(
                    NameKind::Source { domain: Some(domain.name.clone()) },
                    name,
                    domain.sources.iter().map(|source| source.name.as_str()),
                )
            })
        };
        let tag = |name: &String| {
            let tag = domain.tags.iter().find(|tag| tag.name.as_str() == name);
            let tag = tag.ok_or_else(|| {
                unknown(NameKind::Tag, name, domain.tags.iter().map(|tag| tag.name.as_str()))
            })?;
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
                let operands = match &field.end.kind {
                    FieldType::Reference(reference) => targets(tx, name, reference, *operator, values)?,
                    _ => {
                        values.iter().map(|text| operand(name, field.end, text)).collect::<Result<_, _>>()?
                    }
                };
                let comparable = match operator {
                    Operator::Contains | Operator::StartsWith | Operator::EndsWith => {
                        vec![Comparable::of_part(&values[0])]
                    }
                    _ => operands.iter().map(Comparable::of).collect(),
                };
                Self::Value(field, *operator, operands, comparable)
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
            Self::Value(field, operator, _, operands) => {
                operator.passes(field.end, &field.values(record), operands)
            }
        }
    }

    /// Adds the words that every record that passes must have.
    pub fn add_required_words(&self, words: &mut Words) {
        if let Self::Value(_, Operator::Equals | Operator::StartsWith, operands, _) = self {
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
            Self::Value(_, Operator::Equals, operands, _)
                if let [Value::Reference(Reference::Record(id))] = operands[..] =>
            {
                Some(id)
            }
            _ => None,
        }
    }
}

/// The field's own name, and the dotted names of its members at any depth.
fn paths_within(field: &Field) -> Vec<String> {
    let members = field.members().iter().flat_map(paths_within).map(|path| format!("{}.{path}", field.name));
    members.chain([field.name.to_string()]).collect()
}

fn unknown<'k>(kind: NameKind, name: &str, known: impl Iterator<Item = &'k str>) -> Invalid {
    Invalid::UnknownName(UnknownName::new(kind, name, known))
}

/// Text need not fit its field's pattern or values, since it may be only a part of one.
fn operand(name: &str, field: &Field, text: &str) -> Result<Value, Invalid> {
    if matches!(field.kind, FieldType::Text { .. } | FieldType::Enum { .. }) {
        return Ok(Value::Text(text.into()));
    }
    let read = Field::plain(field.id, &field.name, field.kind.clone())
        .parse(&Raw::Text(text.into()), &Locale::default());
    let value = read.ok().map(|update| update.over(&Value::Empty)).filter(|value| !value.is_empty());
    value.ok_or_else(|| bad_value(name, &field.kind, text))
}

/// The records that these IDs stand for now. After account B is merged into A, its contacts refer to A, so
/// `account not_equals B` would otherwise select them.
fn targets(
    tx: &mut RepoTransaction<'_>,
    name: &str,
    reference: &ReferenceType,
    operator: Operator,
    ids: &[String],
) -> Result<Vec<Value>> {
    let mut targets = Vec::new();
    for text in ids {
        let id = text.trim().parse().ok().filter(|id: &RecordId| Some(id.domain()) == reference.target);
        match survivors(tx, vec![id])?.pop().flatten() {
            Some(record) => targets.push(Value::Reference(Reference::Record(record.id))),
            // Nothing equals it. But a source's own ID, given by mistake, must not select every record.
            None if operator == Operator::Equals => {}
            None => return Err(bad_value(name, &FieldType::Reference(reference.clone()), text).into()),
        }
    }
    Ok(targets)
}

pub(crate) fn bad_value(name: &str, kind: &FieldType, text: &str) -> Invalid {
    let wanted = match kind {
        FieldType::Integer => "a whole number, such as 41",
        FieldType::Decimal => "a number, such as 19.99",
        FieldType::Boolean => "true or false",
        FieldType::Date => "a date, such as 2024-02-03",
        FieldType::DateTime => "a time with its date, such as 2024-05-01T10:00:00Z",
        FieldType::Time => "a time of day, such as 14:30",
        FieldType::Reference(_) => "the ID of a record that it can refer to",
        FieldType::Text { .. } | FieldType::Enum { .. } | FieldType::Group { .. } => "text",
    };
    Invalid::BadValue { field: name.into(), value: text.into(), wanted }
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

    fn passes(self, field: &Field, values: &[&Value], operands: &[Comparable]) -> bool {
        let any =
            |holds: &dyn Fn(Comparable) -> bool| values.iter().any(|value| holds(Comparable::of(value)));
        let any_text = |holds: fn(&str, &str) -> bool| {
            any(&|value| match (value, operands) {
                (Comparable::Text(text), [Comparable::Text(part)]) => {
                    part.len() <= text.len() && holds(&text, part)
                }
                _ => false,
            })
        };
        match self {
            Self::Equals => any(&|value| operands.contains(&value)),
            Self::NotEquals => !Self::Equals.passes(field, values, operands),
            Self::IsEmpty => values.is_empty(),
            Self::IsNotEmpty => !values.is_empty(),
            Self::Contains => any_text(|text, part| text.contains(part)),
            Self::StartsWith => any_text(|text, part| text.starts_with(part)),
            Self::EndsWith => any_text(|text, part| text.ends_with(part)),
            Self::GreaterThan => any(&|value| value > operands[0]),
            Self::AtLeast => any(&|value| value >= operands[0]),
            Self::LessThan => any(&|value| value < operands[0]),
            Self::AtMost => any(&|value| value <= operands[0]),
            Self::Between => any(&|value| operands[0] <= value && value <= operands[1]),
            Self::IsInvalid => values.iter().any(|value| match (value, &field.kind) {
                (Value::Text(text), FieldType::Enum { values }) => !values.contains(text),
                _ => false,
            }),
        }
    }
}
