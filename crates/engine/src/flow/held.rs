//! Whether a system that only receives holds what it was sent. Its flow has no `in`, so values are compared as they
//! were written.

use crosstie_model::{Raw, RawEntity, Spelling, Text, flow::FieldMapping};
use serde_json::{Value as Json, json};

use super::Mapper;
use crate::{
    inbound::as_held,
    outbound::{is_reformatted, is_reformatted_text},
};

/// What a row shows of a request's fields.
#[derive(Default)]
pub struct Held {
    /// Those that it holds as they were sent, and those that it holds in the hub's own terms.
    pub stored: RawEntity,
    /// Those that it holds another value in, which is not just another spelling.
    pub differing: Vec<Text>,
    pub unshown: Vec<Text>,
}

impl Mapper<'_> {
    /// `is_final`: the row is not one that may be behind, so a value that differs is what the system has kept.
    pub fn held_in_mirror(&self, request: &Json, payload: &Json, row: Option<&Json>, is_final: bool) -> Held {
        let mut held = Held::default();
        let left_out = self.flow.with.omits_empty.then_some(&Json::Null);
        for mapping in self.flow.fields.iter().filter(|mapping| !mapping.outbound.is_empty()) {
            let Some(value) = request.get(mapping.field.as_str()) else { continue };
            let paths = mapping.outbound.iter().map(|(theirs, _)| theirs);
            let mut shown = paths
                .filter_map(|path| Some((path.value(payload)?, path.value(row?).or(left_out)?)))
                .peekable();
            let (name, is_copied) = (mapping.field.clone(), is_copied(mapping));
            if shown.peek().is_none() {
                held.unshown.push(name);
                continue;
            }
            let others: Vec<_> =
                shown.filter(|(sent, kept)| !is_same_value(kept, sent, &self.source.spelling)).collect();
            match others[..] {
                [] => held.stored.0.push((name, value.clone().into())),
                [(_, kept)] if is_copied && is_final => held.stored.0.push((name, kept.clone().into())),
                _ if others.iter().all(|(sent, kept)| self.is_respelt(mapping, sent, kept)) => {}
                _ => held.differing.push(name),
            }
        }
        held
    }

    fn is_respelt(&self, mapping: &FieldMapping, sent: &Json, kept: &Json) -> bool {
        match self.domain.field_named(&mapping.field).filter(|_| is_copied(mapping)) {
            Some(field) => {
                let [sent, kept] =
                    [sent, kept].map(|value| as_held(field, self.source, &Raw::from(value.clone())));
                is_reformatted(field, &sent, &kept)
            }
            None => {
                sent.as_str().zip(kept.as_str()).is_some_and(|(sent, kept)| is_reformatted_text(sent, kept))
            }
        }
    }
}

fn is_copied(mapping: &FieldMapping) -> bool {
    matches!(&mapping.outbound[..], [(_, formula)] if formula.as_field().is_some_and(|path| !path.is_nested()))
}

/// Allows for a system's own types: a number or a list as text, a boolean or a time as a number, and more members.
fn is_same_value(held: &Json, sent: &Json, spelling: &Spelling) -> bool {
    let is_same = |held: &Json, sent: &Json| is_same_value(held, sent, spelling);
    let is_empty = |value: &Json| [json!(null), json!(""), json!([]), json!({})].contains(value);
    let is_same_time = |held: &str, sent: &str| {
        sent.parse::<f64>().is_err()
            && spelling.moment(sent).is_some_and(|sent| spelling.moment(held) == Some(sent))
    };
    match (held, sent) {
        _ if held == sent || is_empty(held) && is_empty(sent) => true,
        (Json::String(held), Json::String(sent)) => is_same_time(held, sent),
        (Json::String(text), sent) => text.parse().is_ok_and(|held| is_same(&held, sent)),
        (Json::Number(held), Json::String(sent)) if is_same_time(held.as_str(), sent) => true,
        (held, Json::String(text)) => {
            text.parse().is_ok_and(|sent: Json| !sent.is_string() && is_same(held, &sent))
        }
        (Json::Number(held), Json::Number(sent)) => held.as_f64() == sent.as_f64(),
        (Json::Number(held), Json::Bool(sent)) => held.as_u64() == Some(u64::from(*sent)),
        (Json::Array(held), Json::Array(sent)) => {
            held.len() == sent.len() && held.iter().zip(sent).all(|(held, sent)| is_same(held, sent))
        }
        (Json::Object(_), Json::Object(sent)) => sent.iter().all(|(name, sent)| is_same(&held[name], sent)),
        _ => false,
    }
}
