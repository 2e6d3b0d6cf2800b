//! Rows that may be another record's row under an edited key. A flow marks them (see `flow::key_edits`), and they wait
//! for a steward. Until then the record is not deleted, and the row gets no record of its own.

use crosstie_model::{RawEntity, RecordId};

use crate::{
    Cause, Engine, EngineError, Entry, Problem, Record,
    inbound::{IncomingEntity, find::listed, shown_text},
    index::sorted_set,
};

impl Entry {
    /// Whether its row may be one that the hub knows under another key.
    pub fn doubts_key(&self) -> bool {
        matches!(self.problem.cause, Cause::UnknownOrigin | Cause::IdReused)
            && self.entity.get(RawEntity::MAY_BE).is_some()
    }
}

impl Engine<'_> {
    /// The live records that a flow has said this row may be.
    pub(super) fn possible_owners(
        &mut self,
        incoming: &IncomingEntity,
    ) -> Result<Vec<RecordId>, EngineError> {
        let mut owners = Vec::new();
        for &id in incoming.entity.may_be.iter().filter(|id| id.domain() == incoming.domain.id) {
            owners.extend(self.set.survivor(id)?.filter(|record| record.is_live()).map(|record| record.id));
        }
        Ok(sorted_set(owners))
    }

    /// Why a row that no rule links gets no new record, if a flow has marked it. A record that has been end-dated since
    /// no longer counts.
    pub(in crate::inbound) fn doubt_of_key(
        &mut self,
        incoming: &IncomingEntity,
    ) -> Result<Option<Problem>, EngineError> {
        let owners = self.possible_owners(incoming)?;
        let Some(&first) = owners.first() else { return Ok(None) };
        let (record, source) = (self.set.record(first)?, incoming.source.id);
        let former = record.former_links.iter().rev().filter(|(of, _)| *of == source).map(|(_, id)| id);
        let old_key = record.links_of(source).map(|link| &link.identity.id).chain(former).next();
        let message = format!(
            "It has much of what the row {} held, so it may be {} under another key. If its key was edited, link it \
             to that record. If it is a new thing, create a record for it.",
            shown_text(old_key.map_or("", |id| id.as_str())),
            listed(&owners)
        );
        Ok(Some(Problem::new(Cause::UnknownOrigin, message).naming(owners)))
    }

    /// A steward has linked such a row to a record whose own row is missing. That is an edit of the key, so the link
    /// moves with its view, and references to the old key still resolve.
    pub(in crate::inbound) fn follow_edited_key(
        &mut self,
        incoming: &IncomingEntity,
        record: &Record,
    ) -> Result<(), EngineError> {
        let missing =
            record.links_of(incoming.source.id).find(|link| link.row.is_some_and(|row| row.is_missing));
        match missing.zip(incoming.entity.identity.as_ref()) {
            Some((old, new)) if self.possible_owners(incoming)?.contains(&record.id) => self
                .follow_key_changes(incoming.domain, incoming.source, &[(old.identity.clone(), new.clone())]),
            _ => Ok(()),
        }
    }
}
