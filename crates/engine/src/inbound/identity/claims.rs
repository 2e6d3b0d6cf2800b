//! Decides which row may have a record whose own row is quarantined as a reused ID, and which therefore has no link
//! in that source.

use std::sync::Arc;

use crosstie_model::{FieldId, Fields, RecordId, Value};

use super::{is_match_key, lacks_match_keys};
use crate::{
    ActionBlocked, Cause, Engine, EngineError, EntityKey, Entry, Problem, Record,
    inbound::{IncomingEntity, find::MatchResult},
};

impl<'a> Engine<'a> {
    /// Cy gives up `sales@` and changes his name, so his row waits, and Di's new row takes `sales@`. His record has
    /// no link now and matches her row. She gets it only if her other values are his too, as in a reloaded table.
    pub(in crate::inbound) fn check_claim(
        &mut self,
        key: &EntityKey,
        values: &Fields,
        record: &Record,
    ) -> Result<Option<Problem>, EngineError> {
        if record.former_links.is_empty() || record.links_of(key.source).next().is_some() {
            return Ok(None);
        }
        let domain = self.domain(key.domain)?;
        let differs = |(field, value): (FieldId, &Value)| {
            let held = record.slots.get(field).filter(|held| !held.value.is_empty() && held.value != *value);
            let is_as_it_was = record.lost_row(key.source).is_some_and(|row| row.get(field) == Some(value));
            // A blank counts as a difference only if this very source had given the value.
            !is_match_key(domain, field)
                && !is_as_it_was
                && held.is_some_and(|held| !value.is_empty() || held.source == key.source)
        };
        if !values.iter().any(differs) {
            return Ok(None);
        }
        let is_its_former_row = |entry: &&Arc<Entry>| {
            entry.problem.cause == Cause::IdReused
                && entry.identity.as_ref().is_some_and(|own| record.had_link_to(key.source, &own.key))
        };
        Ok(self.entries_naming(record, key)?.iter().find(is_its_former_row).map(|entry| {
            let message = format!(
                "It has the match key of record {}, and other values. That record's own row has changed, and waits in \
                 entry {}. Settle that first.",
                record.id, entry.id
            );
            Problem::new(Cause::PossibleDuplicate, message).naming(vec![record.id])
        }))
    }

    /// The choice that a steward must make about a reused ID, where trying it again would only guess.
    pub(in crate::inbound) fn choice_needed(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        entry: &Entry,
    ) -> Result<Option<ActionBlocked>, EngineError> {
        let cause = entry.problem.cause;
        let Some(key) = incoming.key().filter(|_| cause == Cause::IdReused) else {
            return Ok(None);
        };
        let found = self.find(incoming, &key)?;
        if matches!(found, Ok(MatchResult::Matched(..))) {
            return Ok(None);
        }
        if let Some(former_record) = self.record_left_without_row(entry, &key)? {
            return Ok(Some(ActionBlocked::EntryMayBeFormerRecord { entry: entry.id, cause, former_record }));
        }
        let values = self.values_to_match(incoming.domain, key.source, &incoming.entity)?;
        let cannot_match =
            matches!(found, Ok(MatchResult::Nothing)) && lacks_match_keys(incoming.domain, &values);
        Ok(cannot_match.then_some(ActionBlocked::EntryLacksMatchValues { entry: entry.id, cause }))
    }

    /// The entry's former record, if no other row is that record. In a reloaded table another row is, and a new
    /// record is right for this one. If none is, this row may still be the same thing, and a new record would be a
    /// duplicate.
    fn record_left_without_row(
        &mut self,
        entry: &Entry,
        key: &EntityKey,
    ) -> Result<Option<RecordId>, EngineError> {
        for &id in &entry.problem.candidates {
            let record = self.set.record(id)?;
            if (record.is_live() || record.may_remain_in.contains(&key.source))
                && record.had_link_to(key.source, &key.key)
                && record.links_of(key.source).next().is_none()
                && !self.is_claimed(&record, key)?
            {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// Whether another of the source's rows waits, and would be linked to this record if it were tried again.
    fn is_claimed(&mut self, record: &Record, key: &EntityKey) -> Result<bool, EngineError> {
        for other in self.entries_naming(record, key)? {
            if let Some((incoming, key)) = self.incoming_from_entry(&other)?.zip(other.entity_key())
                && matches!(self.find(&incoming, &key)?, Ok(MatchResult::Matched(found, _)) if found.id == record.id)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
