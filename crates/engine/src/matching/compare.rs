//! Tests a match rule's condition on an entity and a record.

use crosstie_match::{fold, fold_keeping_case, jaro_winkler, levenshtein, shared_grams, soundex};
use crosstie_model::{Condition, FieldPath, Model, Reference, ReferenceType, Similarity, Value};

use super::{Values, text_of};
use crate::references::Target;

/// Whether a condition holds, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Truth {
    No,
    /// It depends on a reference that has not resolved.
    Unknown,
    /// It depends on a reference to an entity that is being incorporated together with this one.
    Assumed,
    Yes,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

/// One entity, ready to be compared with records.
pub(crate) struct Comparison<'c> {
    pub model: &'c Model,
    pub entity: &'c dyn Values,
    pub arrives_together: &'c dyn Fn(&Target) -> bool,
}

impl Comparison<'_> {
    pub fn test(&self, condition: &Condition, record: &dyn Values) -> Truth {
        let any_pair = |field: &FieldPath, against: &FieldPath, test: &dyn Fn(&Value, &Value) -> Truth| {
            let (ours, theirs) = (self.entity.at(field), record.at(against));
            best(ours.iter().flat_map(|a| theirs.iter().map(|b| test(a, b))))
        };
        match condition {
            Condition::Same { field, against, case_sensitive } => {
                any_pair(field, against, &|a, b| match (a, b, &field.reference) {
                    (Value::Reference(a), Value::Reference(b), Some(kind)) => self.same_target(kind, a, b),
                    _ if *case_sensitive => {
                        (fold_keeping_case(&text_of(a)) == fold_keeping_case(&text_of(b))).into()
                    }
                    _ => same_text(a, b).into(),
                })
            }
            Condition::Similar { field, against, method, at_least } => any_pair(field, against, &|a, b| {
                is_similar(*method, *at_least, &text_of(a), &text_of(b)).into()
            }),
            Condition::Equals { field, value } => {
                (holds_value(self.entity, field, value) && holds_value(record, field, value)).into()
            }
            Condition::All(conditions) => {
                let mut least = Truth::Yes;
                for condition in conditions {
                    least = least.min(self.test(condition, record));
                    if least == Truth::No {
                        break;
                    }
                }
                least
            }
            Condition::Any(conditions) => best(conditions.iter().map(|each| self.test(each, record))),
            Condition::Not(condition) => match self.test(condition, record) {
                Truth::No => Truth::Yes,
                Truth::Unknown => Truth::Unknown,
                Truth::Assumed | Truth::Yes => Truth::No,
            },
        }
    }

    /// Whether both sides have a value at the path, and not the same one.
    pub fn differs(&self, path: &FieldPath, record: &dyn Values) -> bool {
        let same = Condition::Same { field: path.clone(), against: path.clone(), case_sensitive: false };
        !self.entity.at(path).is_empty()
            && !record.at(path).is_empty()
            && self.test(&same, record) == Truth::No
    }

    fn same_target(&self, kind: &ReferenceType, ours: &Reference, theirs: &Reference) -> Truth {
        let target = |reference| Target::of_pending(self.model, kind, reference);
        match (ours, theirs) {
            (Reference::Record(a), Reference::Record(b)) => (a == b).into(),
            (Reference::Pending { source: a, .. }, Reference::Pending { source: b, .. }) if a == b => {
                (ours == theirs || target(ours) != Target::Nothing && target(ours) == target(theirs)).into()
            }
            _ if (self.arrives_together)(&target(ours)) => Truth::Assumed,
            _ => Truth::Unknown,
        }
    }
}

fn best(truths: impl Iterator<Item = Truth>) -> Truth {
    let mut most = Truth::No;
    for truth in truths {
        most = most.max(truth);
        if most == Truth::Yes {
            break;
        }
    }
    most
}

fn same_text(a: &Value, b: &Value) -> bool {
    a == b || fold(&text_of(a)) == fold(&text_of(b))
}

/// Whether a value at the path equals this one. Placeholders count here, since a rule that says `equals: unknown`
/// means just that. The empty value is held where there is nothing to match by.
pub(super) fn holds_value(side: &dyn Values, path: &FieldPath, value: &Value) -> bool {
    if value.is_empty() {
        return side.at(path).is_empty();
    }
    side.all_at(path).into_iter().any(|held| same_text(held, value))
}

fn similarity(method: Similarity, a: &str, b: &str) -> f64 {
    let (a, b) = (fold(a), fold(b));
    match method {
        Similarity::Soundex => f64::from(soundex(&a) == soundex(&b)),
        Similarity::JaroWinkler => jaro_winkler(&a, &b),
        Similarity::Levenshtein => levenshtein(&a, &b),
        Similarity::Bigram => shared_grams(&a, &b, 2),
        Similarity::Trigram => shared_grams(&a, &b, 3),
    }
}

fn is_similar(method: Similarity, at_least: f64, a: &str, b: &str) -> bool {
    // One edit in five letters is a similarity of 0.8 to a user, but slightly less in floating point.
    similarity(method, a, b) + 1e-9 >= at_least
}

/// How near an entity's value is to a record's, by a condition that does not ask them to be equal.
#[derive(Clone, Debug)]
pub struct Likeness {
    pub field: FieldPath,
    pub against: FieldPath,
    pub entity: String,
    pub record: String,
    pub method: Similarity,
    pub score: f64,
    pub at_least: f64,
}

/// The nearest pair of values for each such condition.
pub(crate) fn likenesses(condition: &Condition, entity: &dyn Values, record: &dyn Values) -> Vec<Likeness> {
    match *condition {
        Condition::All(ref parts) | Condition::Any(ref parts) => {
            parts.iter().flat_map(|part| likenesses(part, entity, record)).collect()
        }
        Condition::Similar { ref field, ref against, method, at_least } => {
            let (ours, theirs) = (entity.at(field), record.at(against));
            let pairs = ours.iter().flat_map(|a| theirs.iter().map(move |b| (text_of(a), text_of(b))));
            let nearest =
                pairs.map(|(a, b)| (similarity(method, &a, &b), a, b)).max_by(|x, y| x.0.total_cmp(&y.0));
            Vec::from_iter(nearest.map(|(score, entity, record)| Likeness {
                field: field.clone(),
                against: against.clone(),
                entity: entity.into(),
                record: record.into(),
                method,
                score,
                at_least,
            }))
        }
        _ => Vec::new(),
    }
}
