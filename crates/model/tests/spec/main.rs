//! What the model file means, and how values are read by it.

mod child_rows;
mod conversion;
mod expressions;
mod flows;
mod formulas;
mod groups;
mod keys;
mod model_file;
mod problems;
mod properties;
mod published;
mod subscriptions;
mod values;
mod versions;

use std::sync::atomic::{AtomicU32, Ordering};

use crosstie_model::{DomainId, Field, FieldUpdate, Invalid, Locale, Model, ModelErrors, Raw, Value};
use serde_json::Value as Json;

fn try_after(earlier: &Model, text: &str) -> Result<Model, ModelErrors> {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    Model::parse(text, earlier.numbering(), &mut || DomainId(NEXT.fetch_add(1, Ordering::Relaxed)))
}

#[track_caller]
fn after(earlier: &Model, text: &str) -> Model {
    try_after(earlier, text).unwrap_or_else(|errors| panic!("{errors}"))
}

#[track_caller]
fn model(text: &str) -> Model {
    after(&Model::empty(), text)
}

#[track_caller]
fn errors(text: &str) -> ModelErrors {
    try_after(&Model::empty(), text).expect_err("the model should be refused")
}

/// A file with one domain, `people`, which has these keys.
fn people(keys: &str) -> String {
    format!("domains: {{people: {{{keys}}}}}")
}

/// A field called `f`, and a source that sends it.
struct Sender {
    field: Field,
    locale: Locale,
}

#[track_caller]
fn field(definition: &str) -> Sender {
    field_from(definition, "")
}

#[track_caller]
fn field_from(definition: &str, source: &str) -> Sender {
    let domain = model(&people(&format!("fields: {{f: {definition}}}, sources: {{crm: {{{source}}}}}")))
        .domains
        .remove(0);
    Sender { field: domain.fields[0].clone(), locale: domain.sources[0].locale.clone() }
}

/// A JSON number with exactly these digits.
fn number(digits: &str) -> Json {
    Json::Number(digits.parse().unwrap())
}

impl Sender {
    fn parse(&self, sent: impl Into<Json>) -> Result<FieldUpdate, Invalid> {
        self.field.parse(&Raw::from(sent.into()), &self.locale)
    }

    #[track_caller]
    fn value(&self, sent: impl Into<Json>) -> Value {
        self.parse(sent).unwrap().over(&Value::Empty)
    }

    #[track_caller]
    fn reads(&self, sent: impl Into<Json>, expected: impl Into<Json>) {
        let sent = sent.into();
        assert_eq!(self.value(sent.clone()).to_plain_json(), expected.into(), "{sent}");
    }

    #[track_caller]
    fn refuses(&self, sent: impl Into<Json>, words: &str) {
        let sent = sent.into();
        match self.parse(sent.clone()) {
            Err(Invalid::Value(message) | Invalid::MissingKey(message) | Invalid::RepeatedKey(message)) => {
                assert!(message.contains(words), "{message}")
            }
            other => panic!("{sent} gave {other:?}"),
        }
    }
}

/// The lines of the plan that leads from one model to the other.
fn changes(earlier: &Model, later: &Model) -> Vec<String> {
    crosstie_model::ModelDiff::between(earlier, later).changes.iter().map(ToString::to_string).collect()
}
