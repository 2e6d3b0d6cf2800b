//! A system that is restored from a backup shows old values as if they were edits, and lacks rows as if
//! they were deleted. Nothing proves a restore, but a reused ID or a row whose time went back is a sign of one.

use std::sync::Arc;

use crosstie_model::{Domain, RecordId, SourceId};

use crate::{
    ClockSkew, Conflict, ConflictCause, Engine, EngineError, Outcome, Record, Side, Verdict, Via,
    flow::is_earlier,
    inbound::{IncomingEntity, Intent},
};

impl<'a> Engine<'a> {
    /// The entity's record, if a flow has read the row with an earlier time than it had before.
    pub(in crate::inbound) fn record_if_time_went_back(
        &mut self,
        incoming: &IncomingEntity,
    ) -> Result<Option<Arc<Record>>, EngineError> {
        let entity = &incoming.entity;
        let is_present = entity.via.is_some_and(Via::is_present) && entity.intent == Intent::Upsert;
        let Some((at, key)) = entity.at.filter(|_| is_present).and_then(|at| Some((at, incoming.key()?)))
        else {
            return Ok(None);
        };
        if self.set.link(&key)?.is_none_or(|link| incoming.is_repeat_of(link)) {
            return Ok(None);
        }
        // A known time that is days in the future was a mistake. A true time after it does not show that the row
        // has gone back.
        let now = self.now;
        let is_slip =
            |known| ClockSkew::of(known, now) == ClockSkew::Days && ClockSkew::of(at, now) != ClockSkew::Days;
        let is_ahead = |(record, index): &(Arc<Record>, usize)| {
            record.replicas[*index]
                .link()
                .and_then(|link| link.last_changed())
                .is_some_and(|known| is_earlier(at, known) && !is_slip(known))
        };
        Ok(self.linked(&key)?.filter(is_ahead).map(|(record, _)| record))
    }

    /// The row is what its system holds now, so its values stand. But whoever gave them may never have seen
    /// the ones that they replace, so those are listed.
    pub(in crate::inbound) fn list_rolled_back(
        &mut self,
        domain: &Domain,
        source: SourceId,
        before: &Record,
        verdict: &Verdict,
    ) -> Result<(), EngineError> {
        if verdict.outcome != Outcome::Updated {
            return Ok(());
        }
        let after = self.set.record(before.id)?;
        self.note_sign_of_rollback(domain, source);
        for (field, replaced) in
            before.slots.iter().filter(|(field, slot)| after.value(*field) != &slot.value)
        {
            let mut recent =
                self.changes.conflicts.iter().rev().take_while(|conflict| conflict.record == before.id);
            if !recent.any(|conflict| conflict.field == field && conflict.replaced.value == replaced.value) {
                let kept = after.side(field, source);
                let conflict = self.conflict(before.id, field, kept, replaced.side());
                self.list_conflict(Conflict { cause: Some(ConflictCause::RolledBack), ..conflict });
            }
        }
        Ok(())
    }

    /// For a record that a read has updated, where any row of that read showed a sign of a restore. Lists each
    /// value that gave way to one which the record has had before. `listed` are the conflicts that the read opened.
    pub fn list_undone_edits(
        &mut self,
        source: SourceId,
        id: RecordId,
        listed: &[Conflict],
    ) -> Result<(), EngineError> {
        let (record, mut versions) = (self.set.record(id)?, self.set.stored_versions(id)?);
        let Some(last) = versions.pop().filter(|_| record.is_live() && record.stamp.source == Some(source))
        else {
            return Ok(());
        };
        for (field, slot) in record.slots.iter().filter(|(_, slot)| slot.source == source) {
            let replaced = last.fields.value(field);
            let is_undone = *replaced != slot.value
                && versions.iter().any(|version| *version.fields.value(field) == slot.value);
            if !is_undone || listed.iter().any(|one| one.field == field && one.replaced.value == *replaced) {
                continue;
            }
            let since =
                versions.iter().rev().take_while(|version| version.fields.value(field) == replaced).last();
            let author = since.unwrap_or(&last).stamp.source.unwrap_or(source);
            let conflict =
                self.conflict(id, field, slot.side(), Side { source: author, value: replaced.clone() });
            self.list_conflict(Conflict { cause: Some(ConflictCause::RolledBack), ..conflict });
        }
        Ok(())
    }

    pub(in crate::inbound) fn note_sign_of_rollback(&mut self, domain: &Domain, source: SourceId) {
        self.set.ledger(domain.id).sources.entry(source).or_default().rollback_signs += 1;
    }
}
