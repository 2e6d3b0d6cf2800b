//! A similarity has no key to look records up by, so each value that one compares is filed as a sketch.

use crosstie_match::{Measure, SketchFilter, fold};
use crosstie_model::{Condition, Domain, FieldPath, Similarity};

use super::{Values, text_of};
use crate::Record;

/// A comparison that sketches can stand in for. Being equal is being wholly alike.
struct Sketched<'c> {
    field: &'c FieldPath,
    against: &'c FieldPath,
    measure: Measure,
    at_least: f64,
}

/// Some comparisons, of which one must hold if the condition does. None if there are no such, or if its keys
/// already tell all that sketches would.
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

/// Of all the values that its match keys are made of. Rules share one index, at the price of a few idle comparisons.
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

/// A record that these values match by the condition has a sketch that one of them lets through.
pub(crate) fn sieves(condition: &Condition, values: &dyn Values) -> Option<Vec<SketchFilter>> {
    let of = |one: Sketched| {
        let texts = values.at(one.field).into_iter().map(text_of);
        texts.map(move |text| SketchFilter::new(&fold(&text), one.measure, one.at_least))
    };
    Some(sketched(condition)?.into_iter().flat_map(of).collect())
}
