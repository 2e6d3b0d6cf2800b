//! A similarity has no key to look records up by, so each value that one compares is filed as a sketch.

use crosstie_match::{Measure, SketchFilter, fold};
use crosstie_model::{Condition, Domain, FieldPath, Similarity};

use super::{Values, text_of};
use crate::Record;

/// A comparison whose candidates can be found by sketches. Equality counts as a similarity of 1.
struct Sketched<'c> {
    field: &'c FieldPath,
    against: &'c FieldPath,
    measure: Measure,
    at_least: f64,
}

/// Comparisons of which at least one holds whenever the condition does. It is None if there are no such
/// comparisons, or if the condition's keys already narrow the candidates down as far as sketches would.
fn sketched(condition: &Condition) -> Option<Vec<Sketched<'_>>> {
    match condition {
        Condition::Similar { field, against, method, at_least } => {
            let measure = match method {
                Similarity::JaroWinkler => Measure::JaroWinkler,
                Similarity::Levenshtein => Measure::Levenshtein,
                Similarity::Bigram => Measure::Grams(2),
                Similarity::Trigram => Measure::Grams(3),
                Similarity::Soundex => return None,
            };
            Some(vec![Sketched { field, against, measure, at_least: *at_least }])
        }
        Condition::All(parts) => parts.iter().find_map(sketched),
        Condition::Any(parts) if parts.iter().any(|part| sketched(part).is_some()) => {
            let each = parts.iter().map(|part| sketched(part).or_else(|| Some(vec![equality_in(part)?])));
            Some(each.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
        }
        _ => None,
    }
}

fn equality_in(condition: &Condition) -> Option<Sketched<'_>> {
    match condition {
        Condition::Same { field, against, .. } if field.reference.is_none() => {
            Some(Sketched { field, against, measure: Measure::Grams(3), at_least: 1.0 })
        }
        Condition::All(parts) => parts.iter().find_map(equality_in),
        _ => None,
    }
}

pub fn has_sketches(domain: &Domain) -> bool {
    domain.rules.iter().any(|rule| sketched(&rule.condition).is_some())
}

/// The sketches of all the values that the record is matched by. All rules share one index of sketches, at the
/// price of a few needless comparisons.
pub(crate) fn record_sketches<S>(domain: &Domain, record: &Record, sketch: fn(&str, Measure) -> S) -> Vec<S> {
    let mut sketches = Vec::new();
    for one in domain.rules.iter().filter_map(|rule| sketched(&rule.condition)).flatten() {
        let sent =
            record.replicas.iter().filter_map(|replica| Some(replica.unclaimed_create()? as &dyn Values));
        for values in sent.chain(record.is_matchable().then_some(record as &dyn Values)) {
            let texts = values.all_at(one.against).into_iter().map(text_of);
            sketches.extend(texts.map(|text| sketch(&fold(&text), one.measure)));
        }
    }
    sketches
}

/// The sieves for an entity's values. Any record that matches them by this condition has a sketch that passes one
/// of the sieves.
pub(crate) fn sieves(condition: &Condition, values: &dyn Values) -> Option<Vec<SketchFilter>> {
    let of = |one: Sketched| {
        let texts = values.at(one.field).into_iter().map(text_of);
        texts.map(move |text| SketchFilter::new(&fold(&text), one.measure, one.at_least))
    };
    Some(sketched(condition)?.into_iter().flat_map(of).collect())
}
