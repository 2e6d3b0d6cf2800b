//! Finds the values that very many records share, and by which a rule therefore tells nothing apart.

use crosstie_model::{Condition, Domain, FieldPath, Model, RecordId, Value};
use foldhash::HashMap;

use super::{Values, keys::exact_keys, text_of};
use crate::Record;

/// A value is common once this many records have it.
const COMMON: u32 = 100;
const MOST_TOLD: usize = 5;

pub struct CommonValueCounter<'c> {
    model: &'c Model,
    domain: &'c Domain,
    counts: HashMap<i64, u32>,
    common: Vec<(i64, CommonValue)>,
}

pub struct CommonValue {
    /// The rule's description.
    pub rule: String,
    /// As one of the records has them. None where a field is masked.
    pub values: Option<Vec<String>>,
    pub example: RecordId,
    pub records: u32,
}

impl<'c> CommonValueCounter<'c> {
    pub fn new(model: &'c Model, domain: &'c Domain) -> Self {
        Self { model, domain, counts: HashMap::default(), common: Vec::new() }
    }

    /// Whether so many records are worth counting.
    pub fn is_needed(&self, records: u64) -> bool {
        records >= COMMON.into() && self.domain.rules.iter().any(|rule| compared(&rule.condition).is_some())
    }

    pub fn count(&mut self, record: &Record) {
        for (index, rule) in self.domain.rules.iter().enumerate().filter(|_| record.is_live()) {
            let Some(paths) = compared(&rule.condition) else { continue };
            for key in exact_keys(self.model, (index, &rule.condition), record) {
                let records = *self.counts.entry(key).and_modify(|count| *count += 1).or_insert(1);
                if records == COMMON {
                    let is_masked = |path: &&FieldPath| {
                        let field = self.domain.field(path.field);
                        field.is_none_or(|field| field.members().iter().chain([field]).any(|one| one.masked))
                    };
                    let values =
                        paths.iter().flat_map(|path| record.at(path)).map(|value| text_of(value).into());
                    let values = (!paths.iter().any(is_masked)).then(|| values.collect());
                    let rule = rule.description.clone();
                    self.common.push((key, CommonValue { rule, values, example: record.id, records }));
                }
            }
        }
    }

    /// The commonest few, the commonest first.
    pub fn finish(self) -> Vec<CommonValue> {
        let counted = |(key, value)| CommonValue { records: self.counts[&key], ..value };
        let mut common: Vec<_> = self.common.into_iter().map(counted).collect();
        common.sort_by_key(|value| std::cmp::Reverse(value.records));
        common.truncate(MOST_TOLD);
        common
    }
}

/// The fields that a condition compares, if it only asks for equal values. For any other condition, records that
/// share a key may still differ, so counting keys would mislead.
fn compared(condition: &Condition) -> Option<Vec<&FieldPath>> {
    match condition {
        Condition::Same { against, .. } => Some(vec![against]),
        Condition::Equals { value: Value::Empty, .. } => None,
        Condition::Equals { .. } => Some(Vec::new()),
        Condition::All(parts) | Condition::Any(parts) => {
            Some(parts.iter().map(compared).collect::<Option<Vec<_>>>()?.concat())
        }
        Condition::Similar { .. } | Condition::Not(_) => None,
    }
}
