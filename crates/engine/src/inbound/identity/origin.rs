//! Finds the record of a row that a hub may have created, by the record ID in its `key_field`.
//!
//! A key that this hub did not give out shows that another hub made the row, or this one before it was restored
//! from a backup.

use crosstie_model::{EntryId, FieldId, Fields, RecordId};

use super::holds_between;
use super::is_match_key;
use crate::{
    Cause, Engine, EngineError, EntityKey, Entry, Life, LinkOrigin, Problem, Record, Via,
    inbound::{
        IncomingEntity, Intent,
        find::{MatchResult, choose},
    },
    index::sorted_set,
};

/// How an entity compares with a record, in the fields that both have a value for.
struct FieldAgreement {
    compared: usize,
    differing: Vec<FieldId>,
}

impl FieldAgreement {
    fn of(entity: &Fields, record: &Record) -> Self {
        let compared =
            || entity.iter().filter(|(field, value)| !value.is_empty() && !record.value(*field).is_empty());
        let differing = compared().filter(|(field, value)| record.value(*field) != *value);
        Self { compared: compared().count(), differing: differing.map(|(field, _)| field).collect() }
    }

    fn agrees_in_half(&self) -> bool {
        self.differing.len() * 2 <= self.compared
    }
}

impl<'a> Engine<'a> {
    /// Which record a flow's row is, if it has a key or came in a list that is under suspicion. For any other row
    /// it is None, and the usual rules decide.
    pub(in crate::inbound) fn find_marked_row(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        key: &EntityKey,
    ) -> Result<Option<Result<MatchResult, Problem>>, EngineError> {
        let mark = match incoming.row_key() {
            // Two domains may share one table, so a key of another domain says nothing about this one.
            Some(id) if id.domain() != key.domain && self.model.domain(id.domain()).is_some() => {
                return self.find_by_values(incoming, key).map(Some);
            }
            Some(id) => {
                let named = if id.domain() == key.domain { self.set.survivor(id)? } else { None };
                match named {
                    Some(record)
                        if record.life == Life::Purged || record.is_separated_from(key.source, &key.key) =>
                    {
                        return Ok(None);
                    }
                    Some(record) if self.could_be_copy(incoming, id, &record)? => {
                        return Ok(Some(choose(incoming, vec![record], LinkOrigin::Named)));
                    }
                    _ => format!(
                        "Its key is {id}, which this hub did not give it, so it may be a copy that a hub has made \
                         of another system's row"
                    ),
                }
            }
            None if let Some(suspicion) = incoming.entity.via.and_then(Via::suspicion) => suspicion.into(),
            None => return Ok(None),
        };
        let message = format!("{mark}. No match rule links it. Link it to its record, or create one for it.");
        Ok(Some(match self.find_by_values(incoming, key)? {
            Ok(MatchResult::Nothing) => Err(Problem::new(Cause::UnknownOrigin, message)),
            found => found,
        }))
    }

    /// Finds the record of an entity that counted as deleted, and so lost its link when the record was restored.
    /// The source may have ignored that delete, or undone it. But it may also have given the ID to something else,
    /// so the values must agree.
    pub(in crate::inbound) fn find_by_former_link(
        &mut self,
        incoming: &IncomingEntity,
        key: &EntityKey,
    ) -> Result<Result<MatchResult, Problem>, EngineError> {
        let is_upsert = incoming.entity.intent == Intent::Upsert;
        let Some(record) = self.former_record(key)?.filter(|record| is_upsert && record.is_live()) else {
            return Ok(Ok(MatchResult::Nothing));
        };
        let values = self.values_to_match(incoming.domain, key.source, &incoming.entity)?;
        let agreement = FieldAgreement::of(&values, &record);
        Ok(if agreement.compared == 0 || !agreement.agrees_in_half() {
            Ok(MatchResult::Nothing)
        } else if agreement.differing.is_empty() {
            choose(incoming, vec![record], LinkOrigin::Named)
        } else {
            let message = format!(
                "Its ID was record {} until a delete, and it has many of that record's values. \
                 Link it to that record, or create one for it.",
                record.id
            );
            Err(Problem::new(Cause::PossibleDuplicate, message).naming(vec![record.id]))
        })
    }

    /// A database file that was put back by hand gives out its last record IDs again, to other things.
    /// So a key is believed only if this hub sent that record there, or if the values bear it out.
    fn could_be_copy(
        &mut self,
        incoming: &IncomingEntity,
        named: RecordId,
        record: &Record,
    ) -> Result<bool, EngineError> {
        let (domain, source) = (incoming.domain, incoming.source.id);
        let was_sent = record.has_lost_link_in(source)
            || record.replicas.iter().filter(|replica| replica.source == source).any(|replica| {
                replica.unclaimed_create().is_some()
                    || replica.link().and_then(|link| link.row?.key) == Some(named)
            });
        if was_sent {
            return Ok(true);
        }
        let values = self.values_to_match(domain, source, &incoming.entity)?;
        let agreement = FieldAgreement::of(&values, record);
        let is_alike = agreement.agrees_in_half()
            && !agreement.differing.iter().any(|&field| is_match_key(domain, field));
        Ok(is_alike
            || domain.rules.iter().any(|rule| holds_between(self.model, &rule.condition, &values, record)))
    }

    /// If the row's key is a record ID that the hub gave out and then forgot, by being restored from a backup,
    /// keeps it from being given out again.
    pub(in crate::inbound) fn skip_ids_in_use(&mut self, incoming: &IncomingEntity) {
        if let Some(id) = incoming.row_key().filter(|id| id.domain() == incoming.domain.id) {
            self.set.ledger(id.domain()).skip_past(id.serial());
        }
    }

    /// Names the records that a row of unknown origin looks like. Their creates then wait for it.
    pub fn name_lookalikes(&mut self, id: EntryId, records: Vec<RecordId>) -> Result<(), EngineError> {
        let mut entry = Entry::clone(&*self.set.entry(id)?);
        if entry.is_open() && entry.problem.cause == Cause::UnknownOrigin && !entry.doubts_key() {
            self.to_refresh.add(entry.problem.candidates.iter().chain(&records).copied());
            entry.problem.candidates = sorted_set(records);
            self.set.put_entry(entry);
        }
        Ok(())
    }
}
