//! Reads the matchers that `crosstie learn` has written, and each domain's score thresholds.

use serde_json::{Map, Value as Json, json};

use super::{
    named,
    reader::{Entry, Options, Reader, YamlValue},
    tree, vocabulary,
};
use crate::{Domain, LearnedRule, ScoreThresholds, names::quoted, problem::without_byte_order_mark};

/// A lower threshold would be of no use, because a matcher's keys are chosen to find only the pairs that
/// score about this or more.
const MIN_SCORE: f32 = -10.0;
const MAX_SCORE: f32 = 1000.0;

pub(super) fn thresholds(reader: &mut Reader, domain: &Options) -> ScoreThresholds {
    let default = ScoreThresholds::default();
    let Some((yaml, options)) =
        domain.get("learned").and_then(|yaml| Some((yaml, reader.options(yaml, &vocabulary::LEARNED)?)))
    else {
        return default;
    };
    let link_from = options.get("link_from").and_then(|yaml| bits(reader, yaml)).unwrap_or(default.link_from);
    let review_from = options
        .get("review_from")
        .and_then(|yaml| bits(reader, yaml))
        .unwrap_or(default.review_from.min(link_from));
    if review_from > link_from {
        reader.error(
            yaml,
            format!("review_from is above link_from, which is {link_from}"),
            "Lower it. If the two are equal, nothing is reviewed.",
        );
    }
    let bridges = options.get("bridges").and_then(|yaml| reader.word(yaml, "choice", vocabulary::BRIDGES));
    ScoreThresholds { link_from, review_from, bridges: bridges.unwrap_or(default.bridges) }
}

fn bits(reader: &mut Reader, yaml: &YamlValue) -> Option<f32> {
    let bits = reader.text(yaml)?.parse().ok().filter(|bits| (MIN_SCORE..=MAX_SCORE).contains(bits));
    bits.or_else(|| {
        reader.fail(
            yaml,
            format!("a score is a number from {MIN_SCORE} to {MAX_SCORE}"),
            "Write one like 2 or -1.5.",
        )
    })
}

pub(super) fn matchers(reader: &mut Reader, model: &Options, domains: &mut [Domain]) {
    for entry in named(reader, model.get("matchers")) {
        match domains.iter().position(|domain| domain.name.as_str() == entry.name) {
            Some(index) => domains[index].learned = rule(reader, &domains[index], &entry),
            None => reader.unknown(
                &entry.key,
                "domain",
                entry.name,
                domains.iter().map(|domain| domain.name.as_str()),
            ),
        }
    }
}

fn rule(reader: &mut Reader, domain: &Domain, entry: &Entry) -> Option<LearnedRule> {
    let remedy =
        format!("Remove this matcher, apply the model, and run `crosstie learn {}` again.", domain.name);
    let options = reader.options(&entry.value, &vocabulary::MATCHER)?;
    let (Some(fields), Some(fit)) = (options.get("fields"), options.get("fit")) else {
        return reader.fail(&entry.key, "a matcher has `fields` and a `fit`", remedy);
    };
    let (known, mut inputs) = (domain.inputs(), Vec::new());
    for (name, yaml) in reader.texts(fields) {
        let Some(input) = known.iter().find(|input| input.name == name) else {
            return reader.fail(
                &yaml,
                format!(
                    "the matcher compares {}, and {} has no such field to compare",
                    quoted(name),
                    domain.name
                ),
                remedy,
            );
        };
        inputs.push(input.clone());
    }
    match LearnedRule::decode(reader.text(fit)?).filter(|matcher| matcher.is_valid(inputs.len())) {
        Some(matcher) => Some(LearnedRule::new(matcher, inputs)),
        None => {
            reader.fail(&entry.key, "its `fit` is damaged, or is from a later version of Crosstie", remedy)
        }
    }
}

/// The entries under `matchers` in a model's text, by domain. Errors are ignored here, since `Model::parse`
/// reports them.
pub(crate) fn written_matchers(text: &str) -> Map<String, Json> {
    let (Ok(root), mut reader) = (tree::parse(without_byte_order_mark(text)), Reader::default()) else {
        return Map::new();
    };
    let model = reader
        .options(&YamlValue { node: &root, path: String::new() }, &vocabulary::MODEL)
        .unwrap_or_default();
    let entries = named(&mut reader, model.get("matchers")).into_iter().filter_map(|entry| {
        let options = reader.options(&entry.value, &vocabulary::MATCHER)?;
        let fields: Vec<_> = reader.texts(options.get("fields")?).into_iter().map(|(name, _)| name).collect();
        Some((entry.name.to_string(), json!({"fields": fields, "fit": reader.text(options.get("fit")?)?})))
    });
    entries.collect()
}
