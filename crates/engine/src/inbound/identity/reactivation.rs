//! Restores a record when the row whose deactivation ended it is made active again.

use std::sync::Arc;

use crate::{
    Engine, EngineError, EntityKey, Instruction, Life, Outcome, Record, RowEvidence, Seen, Verdict, Via,
    inbound::{IncomingEntity, Intent},
};

impl Record {
    /// Marks the rows of a record that is being restored as unconfirmed, so that their absence does not end it a
    /// second time.
    ///
    /// While the record was end-dated, no read looked for its rows, so a user may have deleted one. A system that
    /// did not answer the delete, or answered with an error, may have made it. And a system that was itself
    /// restored from a backup may have its row again.
    pub(crate) fn unconfirm_doubtful_rows(&mut self) {
        for replica in &mut self.replicas {
            if !replica.has_outlived_delete() && !replica.has_tried_delete() {
                let row = replica.row_evidence().filter(|_| !replica.is_deleted());
                if let Some((row, link)) = row.zip(replica.link_mut()) {
                    link.replace_row_evidence(RowEvidence { seen: Seen::Never, ..row });
                }
                continue;
            }
            // A mirror is never read, so only a write shows whether it has the row.
            if replica.is_mirror() {
                replica.outbox.instruction = Some(Instruction::Resend);
            }
            replica.forget_digest();
            replica.mark_restored();
            if let Some(row) = replica.link_mut().and_then(|link| link.row.as_mut()) {
                *row = RowEvidence { may_be_deleted: true, ..RowEvidence::present(Seen::Never, row.key) };
            }
        }
    }
}

impl<'a> Engine<'a> {
    /// After a delete, records whether it came from the flow's `deleted` condition, so that the row can bring its
    /// record back.
    pub(in crate::inbound) fn note_deactivation(
        &mut self,
        incoming: &IncomingEntity,
        key: &EntityKey,
        verdict: &Verdict,
    ) -> Result<(), EngineError> {
        let has_outlived =
            |(record, index): (Arc<Record>, usize)| record.replicas[index].has_outlived_delete();
        if self.linked(key)?.is_some_and(has_outlived) {
            self.change_link(incoming.domain, key, |link| {
                link.row.iter_mut().for_each(|row| row.has_outlived_delete = false)
            })?;
        }
        if verdict.outcome != Outcome::EndDated || incoming.entity.via.is_none_or(|via| via == Via::Absence) {
            return Ok(());
        }
        self.change_link(incoming.domain, key, |link| {
            link.row.get_or_insert_default().seen = Seen::Deactivated
        })
    }

    /// Restores the record that this very row's deactivation ended, unless it has had another version since.
    pub(in crate::inbound) fn restore_reactivated(
        &mut self,
        incoming: &IncomingEntity,
    ) -> Result<(), EngineError> {
        let entity = &incoming.entity;
        // Without a time, a webhook may be older than the deactivation.
        let is_current = entity.via.is_some_and(|via| via.is_present() || entity.at.is_some());
        let is_active = is_current && entity.intent == Intent::Upsert && entity.problems.is_empty();
        let Some(key) = is_active.then(|| incoming.key()).flatten() else { return Ok(()) };
        if self.set.link(&key)?.is_none_or(|link| link.live) {
            return Ok(());
        }
        let Some((record, index)) = self.linked(&key)? else { return Ok(()) };
        let seen = record.replicas[index].row_evidence().map(|row| row.seen);
        if seen != Some(Seen::Deactivated)
            || record.life != Life::EndDated
            || record.stamp.source != Some(key.source)
        {
            return Ok(());
        }
        let mut record = Record::clone(&record);
        record.replicas[index].mark_restored();
        self.save_bookkeeping(incoming.domain, record.clone())?;
        self.restore_record(&record, self.stamp(Some(key.source), Some(incoming.transaction())))
    }
}
