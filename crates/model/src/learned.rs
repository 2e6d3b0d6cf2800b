//! A domain's learned matcher, and how it is stored in the model file.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use crosstie_match::Matcher;
use serde_json::{Value as Json, json};

use crate::{Domain, Field, FieldPath, FieldType, file::written_matchers};

/// The first byte of a stored fit. Raise it whenever the same bytes would come to score rows differently.
const FORMAT: u8 = 1;
const SECTION: &str = "matchers:";
const NOTICE: &str = "# Written by `crosstie learn`.";

#[derive(Clone, Debug)]
pub struct LearnedRule {
    pub matcher: Arc<Matcher>,
    /// The fields that it compares, in the order in which it was fitted.
    pub inputs: Vec<MatcherInput>,
    /// A short hash that tells one fit from another.
    pub edition: String,
}

/// A field, or a member of a group, that a matcher can compare.
#[derive(Clone, Debug, PartialEq)]
pub struct MatcherInput {
    /// Its dotted path, such as `address.city`.
    pub name: String,
    pub path: FieldPath,
    pub masked: bool,
}

/// The scores, in bits, from which an entity is linked, and from which it waits for a steward.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScoreThresholds {
    pub link_from: f32,
    pub review_from: f32,
    pub bridges: Bridges,
}

/// What becomes of two records once an entity shows that they are one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bridges {
    Propose,
    Merge,
}

impl Default for ScoreThresholds {
    fn default() -> Self {
        Self { link_from: 2.0, review_from: -2.0, bridges: Bridges::Propose }
    }
}

impl Domain {
    pub fn has_match_rules(&self) -> bool {
        !self.rules.is_empty() || self.learned.is_some()
    }

    /// The fields and members that a matcher can compare. References are left out, since each source has its
    /// own IDs for their targets.
    pub fn inputs(&self) -> Vec<MatcherInput> {
        fn within(field: &Field, input: MatcherInput) -> Vec<MatcherInput> {
            let member = |member: &Field| {
                let mut inner =
                    MatcherInput { name: format!("{}.{}", input.name, member.name), ..input.clone() };
                inner.path.members.push(member.name.clone());
                inner.path.many |= member.list;
                within(member, inner)
            };
            match &field.kind {
                FieldType::Reference(_) => Vec::new(),
                FieldType::Group { members, .. } => members.iter().flat_map(member).collect(),
                _ => vec![input],
            }
        }
        let whole = |field: &Field| {
            let path = FieldPath::to(field, &self.placeholders);
            within(field, MatcherInput { name: field.name.to_string(), path, masked: field.masked })
        };
        self.fields.iter().flat_map(whole).collect()
    }
}

impl LearnedRule {
    pub fn new(matcher: Matcher, inputs: Vec<MatcherInput>) -> Self {
        let mut rule = Self { matcher: matcher.into(), inputs, edition: String::new() };
        rule.edition = blake3::hash(rule.entry().to_string().as_bytes()).to_hex()[..8].into();
        rule
    }

    pub(crate) fn decode(fit: &str) -> Option<Matcher> {
        match BASE64_STANDARD.decode(fit.trim()).ok()?.split_first()? {
            (&FORMAT, bytes) => minicbor::decode(bytes).ok(),
            _ => None,
        }
    }

    fn entry(&self) -> Json {
        let mut bytes = vec![FORMAT];
        minicbor::encode(&*self.matcher, &mut bytes).expect("writing to memory cannot fail");
        let fields: Vec<_> = self.inputs.iter().map(|input| &input.name).collect();
        json!({"fields": fields, "fit": BASE64_STANDARD.encode(bytes)})
    }

    /// Returns a model's text with this as the domain's matcher. In YAML, only `matchers` is rewritten, at
    /// the end, so the user's comments and layout are kept.
    pub fn written_into(&self, model: &str, domain: &str) -> String {
        if let Ok(mut json @ Json::Object(_)) = model.parse::<Json>() {
            json["matchers"][domain] = self.entry();
            return format!("{json:#}\n");
        }
        let mut matchers = written_matchers(model);
        matchers.insert(domain.into(), self.entry());
        let (mut lines, mut is_within) = (Vec::new(), false);
        for line in model.lines().filter(|line| ![NOTICE, "..."].contains(&line.trim_end())) {
            is_within = line.starts_with(SECTION) || is_within && (line.is_empty() || line.starts_with(' '));
            lines.extend((!is_within).then(|| line.to_string()));
        }
        lines.truncate(lines.iter().rposition(|line| !line.is_empty()).map_or(0, |last| last + 1));
        lines.extend(["", NOTICE, SECTION].map(String::from));
        for (name, entry) in matchers {
            lines.extend([
                format!("  {name}:"),
                format!("    fields: {}", entry["fields"]),
                format!("    fit: {}", entry["fit"]),
            ]);
        }
        let ending = if model.contains("\r\n") { "\r\n" } else { "\n" };
        lines.join(ending) + ending
    }
}
