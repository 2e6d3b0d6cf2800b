//! Whether a mirror holds what it was sent. A mirror is a system that only receives, so its flow has no `in`
//! expressions, and values are compared in the form in which they were written.

use std::collections::VecDeque;

use crosstie_model::{
    Domain, Fields, Locale, Raw, RawEntity, RecordId, Source, Text,
    flow::{ChildRows, FieldMapping, loose_form},
};
use serde_json::{Value as Json, json};

use super::{Mapper, Message};
use crate::{
    Engine, EngineError, Record, Replica,
    inbound::as_held,
    outbound::is_reformatted,
    references::{has_pending, only_live},
};

/// How a row was seen, which decides how far its values are believed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Observation {
    /// It is the row as the write left it, so the acknowledgement can say what was stored.
    Immediate,
    /// It may be out of date, or be only a status message that looks like the row.
    Unreliable,
    /// It was seen after the write had been acknowledged, and any `lag` had passed.
    Delayed,
}

/// How a row compares with one of the values that `deactivate` writes.
#[derive(PartialEq, Eq)]
enum DeactivationMark {
    /// It has that value.
    Shown,
    /// It has that value, but the value is empty, so it may have had it all along.
    ShownEmpty,
    /// It does not show the field.
    Unshown,
    Other,
}

impl DeactivationMark {
    fn all(held: Option<&Json>, written: &Json, locale: &Locale) -> Vec<Self> {
        match (held, written) {
            (_, Json::Object(members)) => (members.iter())
                .flat_map(|(name, written)| Self::all(held.and_then(|held| held.get(name)), written, locale))
                .collect(),
            (None, _) => vec![Self::Unshown],
            (Some(held), _) if !is_same_value(held, written, locale) => vec![Self::Other],
            _ if is_empty(written) => vec![Self::ShownEmpty],
            _ => vec![Self::Shown],
        }
    }
}

/// A request's fields, sorted by what a row shows of each.
#[derive(Default)]
pub struct RowComparison {
    /// The row holds these as they were sent.
    pub same: RawEntity,
    /// The system has stored these in another form, such as in capitals. The values are the row's.
    pub altered: RawEntity,
    /// The row has another value in these, so the write may not have been made.
    pub differing: Vec<Text>,
    pub unshown: Vec<Text>,
}

/// The item of a message for a write or a delete that has yet to be confirmed. It names fields but has no values,
/// so that nothing of a purged record stays in it.
#[derive(Default)]
pub struct UnconfirmedWrite {
    pub record: Text,
    /// The fields to check. There are none for a delete.
    pub fields: Vec<Text>,
    /// The record has been sent a second time, and is not sent a third unless a steward retries the item.
    pub is_resent: bool,
    /// The row is still there after its delete, and still had its record's key when it was last seen.
    pub has_key: bool,
}

impl UnconfirmedWrite {
    pub fn of(Message { item, .. }: &Message) -> Option<Self> {
        let fields =
            item["fields"].as_array()?.iter().filter_map(|name| name.as_str().map(Text::from)).collect();
        let (is_resent, has_key) = (item["resent"].as_bool()?, item["has_key"] == true);
        Some(Self { record: item["record"].as_str()?.into(), fields, is_resent, has_key })
    }

    pub fn to_item(&self) -> Json {
        let fields: Vec<_> = self.fields.iter().map(Text::as_str).collect();
        json!({"record": self.record.as_str(), "fields": fields, "resent": self.is_resent, "has_key": self.has_key})
    }
}

impl Mapper<'_> {
    /// Whether the row is marked as deleted. Fields that the flow also writes from the record, such as a status, do
    /// not count, since a live record may have put that value there.
    pub fn is_deactivated(&self, row: &Json) -> bool {
        let with = &self.flow.with;
        let written = || self.flow.fields.iter().flat_map(|mapping| &mapping.outbound);
        let is_written = |name: &str| written().any(|(theirs, _)| theirs.root() == name);
        match (&with.deleted, with.deactivate.as_ref().and_then(Json::as_object)) {
            (Some(deleted), _) => {
                !deleted.variables().any(is_written) && with.is_deleted(row).unwrap_or(false)
            }
            (None, Some(marks)) => {
                !marks.keys().any(|name| is_written(name))
                    && self
                        .marks(row)
                        .iter()
                        .all(|mark| matches!(mark, DeactivationMark::Shown | DeactivationMark::ShownEmpty))
            }
            (None, None) => false,
        }
    }

    /// Whether a row that is found after its delete is still live, and not just marked as deleted.
    pub fn has_survived_delete(&self, row: &Json) -> bool {
        let marks = self.marks(row);
        // One update wrote all the marks, so one that shows is proof enough. An empty one is not, since the row may
        // always have had it, unless the row shows every mark.
        let is_marked = !marks.contains(&DeactivationMark::Other)
            && (marks.contains(&DeactivationMark::Shown)
                || !marks.is_empty() && !marks.contains(&DeactivationMark::Unshown));
        !is_marked && !self.flow.with.is_deleted(row).unwrap_or(false)
    }

    fn marks(&self, row: &Json) -> Vec<DeactivationMark> {
        let written = self.flow.with.deactivate.iter();
        written.flat_map(|written| DeactivationMark::all(Some(row), written, &self.source.locale)).collect()
    }

    pub fn note_shown_fields(&self, row: &Json, shown_fields: &mut Vec<Text>) {
        for FieldMapping { field, outbound, .. } in &self.flow.fields {
            let is_shown =
                !outbound.is_empty() && outbound.iter().all(|(theirs, _)| theirs.get(row).is_some());
            if is_shown && !shown_fields.contains(field) {
                shown_fields.push(field.clone());
            }
        }
    }

    /// Compares a row with the request that was written to it. `shown_fields` are the fields that this system is
    /// known to show when they have values.
    pub fn compare_mirrored_row(
        &self,
        request: &Json,
        payload: &Json,
        row: Option<&Json>,
        shown_fields: &[Text],
        observation: Observation,
    ) -> RowComparison {
        let mut held = RowComparison::default();
        let mut written = self.flow.fields.iter().flat_map(|mapping| &mapping.outbound);
        let shows_values = row.is_some_and(|row| written.any(|(theirs, _)| theirs.get(row).is_some()));
        for mapping in self.flow.fields.iter().filter(|mapping| !mapping.outbound.is_empty()) {
            let Some(value) = request.get(mapping.field.as_str()) else { continue };
            let omits_empty = self.flow.with.omits_empty || shown_fields.contains(&mapping.field);
            let left_out = (omits_empty && shows_values).then_some(&Json::Null);
            let paths = mapping.outbound.iter().map(|(theirs, _)| theirs);
            let shown: Vec<_> = paths
                .filter_map(|path| Some((path.value(payload)?, path.value(row?).or(left_out)?)))
                .collect();
            let name = mapping.field.clone();
            let is_unordered =
                self.domain.field_named(&name).is_some_and(|field| field.is_unordered_in(self.source.id));
            let children =
                mapping.rows.as_ref().and_then(|rows| self.flow.with.children_named(&rows.children));
            let is_same = |held, sent| {
                is_same_value(held, sent, &self.source.locale)
                    || is_unordered && has_same_items(held, sent, &self.source.locale)
                    || children.is_some_and(|children| needs_no_change(children, held, sent))
            };
            match shown.iter().find(|(sent, kept)| !is_same(kept, sent)) {
                None if shown.is_empty() => held.unshown.push(name),
                None => held.same.0.push((name, value.clone().into())),
                Some(&(sent, kept)) if self.is_altered(mapping, sent, kept, observation) => {
                    held.altered.0.push((name, kept.clone().into()));
                }
                Some(_) => held.differing.push(name),
            }
        }
        held
    }

    /// Whether a differing value is the system's own form of what was sent. Right after the write, any value is.
    /// Later, only a reformatted one is, and any other is worth a second write.
    fn is_altered(&self, mapping: &FieldMapping, sent: &Json, kept: &Json, observation: Observation) -> bool {
        let Some(field) = self.domain.field_named(&mapping.field).filter(|_| is_copied(mapping)) else {
            return false;
        };
        let read = |value: &Json| as_held(field, self.source, &Raw::from(value.clone()));
        observation == Observation::Immediate
            || observation == Observation::Delayed && is_reformatted(field, &read(sent), &read(kept))
    }
}

impl Engine<'_> {
    /// What a mirror's row should hold in these fields. References to deleted records are left out, because the
    /// mirror may have emptied those by itself.
    pub fn expected_in_mirror(
        &mut self,
        domain: &Domain,
        replica: &Replica,
        names: &[Text],
    ) -> Result<Fields, EngineError> {
        let mut expected = Fields::default();
        for field in names.iter().filter_map(|name| domain.field_named(name)) {
            let held = replica.view().value(field.id);
            if !has_pending(field, &self.resolve(field, replica.source, held, &only_live)?) {
                expected.set(field.id, held.clone());
            }
        }
        Ok(expected)
    }

    /// Opens a dispute for each value that a mirror has been seen to hold in another form.
    pub fn note_altered_in_mirror(
        &mut self,
        (domain, source): (&Domain, &Source),
        id: RecordId,
        altered: &RawEntity,
    ) -> Result<(), EngineError> {
        let mut record = Record::clone(&*self.set.record(id)?);
        for replica in
            record.replicas.iter_mut().filter(|replica| replica.source == source.id && replica.is_mirror())
        {
            for (field, raw) in
                domain.fields.iter().filter_map(|field| Some((field, altered.get(&field.name)?)))
            {
                let kept = as_held(field, source, raw);
                if kept != *replica.view().value(field.id) {
                    replica.note_alteration(field.id, replica.view().value(field.id).clone(), kept.clone());
                    replica.view_mut().set(field.id, kept);
                }
            }
        }
        self.save_bookkeeping(domain, record)
    }
}

/// Whether the field is written as it is to one field of the system, so that the row's value can be read as the
/// hub's.
fn is_copied(mapping: &FieldMapping) -> bool {
    mapping.rows.is_none()
        && mapping.codes.is_none()
        && mapping.default.is_none()
        && matches!(&mapping.outbound[..], [(_, formula)] if formula.as_field().is_some_and(|path| !path.is_nested()))
}

fn is_empty(value: &Json) -> bool {
    [json!(null), json!(""), json!([]), json!({})].contains(value)
}

/// Whether writing these child rows again would do nothing. An emptied field is sent as a blank row, and leaves none.
fn needs_no_change(children: &ChildRows, held: &Json, sent: &Json) -> bool {
    let rows = held.as_array().zip(sent.as_array());
    rows.is_some_and(|(held, sent)| children.changes(held, sent, &|_, value| loose_form(value)).is_empty())
}

/// Whether two lists are the same by [`is_same_value`], in any order.
fn has_same_items(held: &Json, sent: &Json, locale: &Locale) -> bool {
    let (Some(held), Some(sent)) = (held.as_array(), sent.as_array()) else { return false };
    let mut left = VecDeque::from_iter(held);
    let is_held = |sent| {
        left.iter()
            .position(|held| is_same_value(held, sent, locale))
            .and_then(|at| left.remove(at))
            .is_some()
    };
    held.len() == sent.len() && sent.iter().all(is_held)
}

/// Compares values loosely, since a system stores them in its own types. It may give a number or a list as text, a
/// boolean or a time as a number, and an object with more members.
fn is_same_value(held: &Json, sent: &Json, locale: &Locale) -> bool {
    let is_same = |held: &Json, sent: &Json| is_same_value(held, sent, locale);
    let is_same_time = |held: &str, sent: &str| {
        sent.parse::<f64>().is_err()
            && locale.moment(sent).is_some_and(|sent| locale.moment(held) == Some(sent))
    };
    match (held, sent) {
        _ if held == sent || is_empty(held) && is_empty(sent) => true,
        (Json::String(held), Json::String(sent)) => is_same_time(held, sent),
        (Json::String(text), sent) => text.parse().is_ok_and(|held| is_same(&held, sent)),
        (Json::Number(held), Json::String(sent)) if is_same_time(held.as_str(), sent) => true,
        (held, Json::String(text)) => {
            text.parse().is_ok_and(|sent: Json| !sent.is_string() && is_same(held, &sent))
        }
        (Json::Number(held), Json::Number(sent)) => match held.as_i128().zip(sent.as_i128()) {
            Some((held, sent)) => held == sent,
            None => held.as_f64() == sent.as_f64(),
        },
        (Json::Number(held), Json::Bool(sent)) => held.as_u64() == Some(u64::from(*sent)),
        (Json::Array(held), Json::Array(sent)) => {
            held.len() == sent.len() && held.iter().zip(sent).all(|(held, sent)| is_same(held, sent))
        }
        (Json::Object(_), Json::Object(sent)) => sent.iter().all(|(name, sent)| is_same(&held[name], sent)),
        _ => false,
    }
}
