//! Retries quarantined entities, when what they waited for has arrived or when a steward asks.

use std::borrow::Cow;

use crosstie_model::{EntryId, RawEntity};

use super::{Entity, IncomingEntity};
use crate::{
    Cause, Correction, Engine, EngineError, Entry, EventDetail, Placement, Resolution, Verdict,
    index::sorted_set,
};

impl<'a> Engine<'a> {
    /// Resubmits an open entry with these edits laid over it. Null removes a field that the model lacks.
    pub(super) fn resubmit(&mut self, entry: &Entry, edits: &RawEntity) -> Result<Verdict, EngineError> {
        let Some(mut incoming) = self.incoming_from_entry(entry)? else {
            return self.retry_link(entry, edits);
        };
        let mut raw = incoming.entity.raw.clone();
        for (name, value) in &edits.0 {
            let is_field = incoming.domain.field_named(name).is_some();
            if is_field && incoming.corrections.iter().all(|known| known.field != *name) {
                incoming.corrections.push(Correction { field: name.clone(), sent: raw.get(name).cloned() });
            }
            raw.set(name, value.clone());
            raw.0.retain(|(known, value)| known != name || is_field || !value.is_blank());
        }
        incoming.reread(raw);
        // This entity took over a link in a merge at its source, and may be another record. By resubmitting it, the
        // steward says that it is the record whose link it has.
        if let (Cause::PossibleDuplicate, Some(record)) = (entry.problem.cause, entry.linked) {
            incoming.decision.placement = Placement::On(record);
        }
        self.retry_entry(entry, incoming)
    }

    /// The entry's entity, ready to be tried again. A link conflict has none.
    pub(super) fn incoming_from_entry(
        &mut self,
        entry: &Entry,
    ) -> Result<Option<IncomingEntity<'a, 'static>>, EngineError> {
        let Some(transaction) = entry.transaction.filter(|_| entry.problem.cause != Cause::LinkConflict)
        else {
            return Ok(None);
        };
        let (domain, source) = self.source_of_entry(entry)?;
        let (raw, corrections) = self.unsuperseded_values(entry)?;
        Ok(Some(IncomingEntity {
            clock: entry.clock.clone(),
            corrections,
            overruled: entry.overruled.clone(),
            decision: entry.decision,
            has_waited: true,
            ..IncomingEntity::new(domain, source, Cow::Owned(Entity::read(domain, source, raw)), transaction)
        }))
    }

    pub(super) fn retry_entry(
        &mut self,
        entry: &Entry,
        mut incoming: IncomingEntity<'a, '_>,
    ) -> Result<Verdict, EngineError> {
        let (domain, transaction) = (incoming.domain, incoming.transaction());
        let is_approval = incoming.decision.is_approved && !entry.decision.is_approved;
        self.close_entry(entry, if is_approval { Resolution::Approved } else { Resolution::Resubmitted })?;
        // An entity that had no ID, or a repeated one, has not yet been put in order with the other entities of its
        // ID. It goes through the whole intake.
        let verdict = if entry.entity_key().is_some() {
            self.incorporate(&incoming)?
        } else {
            self.ingest_one(&mut incoming)?
        };
        self.log(domain, transaction, EventDetail::Decided(verdict.clone()));
        Ok(verdict)
    }

    pub(crate) fn revisit_entries(&mut self, ids: &[EntryId]) -> Result<(), EngineError> {
        self.prefetch_for_entries(ids)?;
        for &id in ids {
            let entry = self.set.entry(id)?;
            if entry.is_open()
                && let Some(incoming) = self.incoming_from_entry(&entry)?
            {
                self.revisit_entry(&entry, incoming)?;
            }
        }
        Ok(())
    }

    pub fn prefetch_for_entries(&mut self, ids: &[EntryId]) -> Result<(), EngineError> {
        self.set.prefetch_entries(ids.iter().copied())?;
        let mut batch = Vec::new();
        for &id in ids {
            let Some(entry) = self.set.known_entry(id) else { continue };
            if let (true, Some(transaction)) = (entry.is_open(), entry.transaction) {
                let (domain, source) = self.source_of_entry(&entry)?;
                let entity = Entity::read(domain, source, entry.entity.clone());
                batch.push(IncomingEntity::new(domain, source, Cow::Owned(entity), transaction));
            }
        }
        self.prefetch_for(&batch)
    }

    /// Retries an entry if its trouble may be over. One that would only fail in the same way is brought up to date
    /// instead, and keeps its ID and its place in line.
    fn revisit_entry(&mut self, entry: &Entry, incoming: IncomingEntity<'a, '_>) -> Result<(), EngineError> {
        let cause = entry.problem.cause;
        let has_link = incoming.key().map(|key| self.set.link(&key)).transpose()?.flatten().is_some();
        let gained_link = has_link && entry.linked.is_none();
        let mut refreshed = entry.clone();
        for candidate in &mut refreshed.problem.candidates {
            *candidate = self.set.survivor(*candidate)?.map_or(*candidate, |record| record.id);
        }
        refreshed.problem.candidates = sorted_set(refreshed.problem.candidates);
        if let (Cause::RecordEndDated, &[id]) = (cause, &refreshed.problem.candidates[..])
            && self.set.record(id)?.is_live()
        {
            refreshed.problem.message =
                format!("Record {id} has been restored since. Resubmit this entity.").into();
        }
        if cause.ends_by_itself()
            || has_link && cause == Cause::PossibleDuplicate
            || matches!(cause, Cause::UnknownOrigin | Cause::PossibleMatch)
            || entry.waits_on_a_score(incoming.domain)
            || incoming.is_retried_after(cause)
            || gained_link && cause.ends_with_a_link()
        {
            match self.decide(&incoming)? {
                Err(problem) if (problem.cause, &problem.field) == (cause, &entry.problem.field) => {
                    refreshed.problem = refreshed.problem.renewed(problem);
                }
                _ => return self.retry_entry(entry, incoming).map(drop),
            }
        }
        self.refresh_possible_matches(entry)?;
        self.file_entry(&incoming, refreshed).map(drop)
    }
}
