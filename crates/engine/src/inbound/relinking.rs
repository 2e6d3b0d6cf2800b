//! A steward moves a waiting entity from its end-dated record to another, or to a new one.
//!
//! The entry holds only the entity's edits and what the record has not replaced. The rest is in the old link's view,
//! which goes with the link. So the entity is made whole first, or its new record would lack what its source holds.

use crosstie_model::{Field, Raw, Value};

use super::IncomingEntity;
use crate::{Correction, DisputeKind, Record, Replica, Version, outbound::original_of_tidied};

impl IncomingEntity<'_, '_> {
    /// Notes the fields in which the replica holds only what the hub sent it, before its view is lost.
    pub(super) fn note_received(&mut self, replica: &Replica) {
        let Some(link) = replica.link() else { return };
        let is_edited = |field| link.quarantined.as_ref().is_some_and(|waiting| waiting.news.contains(field));
        let held = replica.view().iter().map(|(field, _)| field);
        self.only_received = held.filter(|&field| !is_edited(field) && !link.given.contains(field)).collect();
    }

    /// Adds to the entity what its old view knows of the fields that it does not carry as edits.
    pub(super) fn complete_from(&mut self, ended: &Record, index: usize, history: &[Version]) {
        let replica = &ended.replicas[index];
        // An ID that has come back after its delete may be on another thing, of which the view says nothing.
        if replica.is_deleted() {
            return;
        }
        self.note_received(replica);
        let mut raw = self.entity.raw.clone();
        let edits = replica.quarantined_edits().map(|waiting| &waiting.news);
        for (field, held) in
            replica.view().iter().filter_map(|(id, held)| Some((self.domain.field(id)?, held)))
        {
            let is_edited =
                raw.get(&field.name).is_some() && edits.is_some_and(|edits| edits.contains(field.id));
            let sent = meant_value(field, ended, replica, history).filter(|&meant| meant != held);
            // A reference that the entity carries is kept, even if it is no edit. The source may have emptied it
            // after its target's delete, and the view would then be behind.
            let has_own_references = field.has_references() && raw.get(&field.name).is_some();
            if !is_edited && !has_own_references {
                raw.set(&field.name, as_raw(sent.unwrap_or(held)));
            }
            // The source may hold something else than the entity says: `ALEXA` where the hub wrote `Alexandria`, or
            // a write that replaced the edit. That is noted as a correction is, so that it is no news when it comes.
            let holds_another = match is_edited {
                true => replica.is_written_since(field.id, &self.clock),
                false => sent.is_some() || replica.unconfirmed.contains(field.id),
            };
            if holds_another {
                self.corrections.retain(|known| known.field != field.name);
                self.corrections.push(Correction { field: field.name.clone(), sent: Some(as_raw(held)) });
            }
        }
        replica.link().into_iter().for_each(|link| self.clock.absorb(&link.clock));
        self.reread(raw);
    }
}

/// The real value behind a field of the view, where the source may hold an altered form of it.
fn meant_value<'r>(
    field: &Field,
    ended: &'r Record,
    replica: &'r Replica,
    history: &'r [Version],
) -> Option<&'r Value> {
    let held = replica.view().get(field.id).filter(|_| !field.has_references())?;
    let given = replica.link()?.given.get(field.id);
    let altered = replica.dispute(field.id).filter(|dispute| dispute.kind == DisputeKind::Altered);
    match given {
        _ if let Some(dispute) = altered => Some(&dispute.sent),
        // A write may have crossed its own edit, which the record kept and was yet to send back.
        Some(given) if given == held || given == ended.value(field.id) => Some(given),
        // A dispute ends when the record gets another value, and the source still holds its form of the old one.
        _ => Some(original_of_tidied(field, held, history)),
    }
}

/// A decimal goes as a number, since a source may spell one in text with a comma.
fn as_raw(value: &Value) -> Raw {
    match value {
        Value::Decimal(digits) => Raw::Number(digits.clone()),
        Value::List(items) => Raw::List(items.iter().map(as_raw).collect()),
        Value::Group(members) => {
            Raw::Object(members.iter().map(|(name, value)| (name.clone(), as_raw(value))).collect())
        }
        _ => value.to_plain_json().into(),
    }
}
