//! Updates a view after a write. The source may hold the value that was sent, another form of it, or still the old
//! one.

use crosstie_model::{Field, Reference, Value};

use super::{
    acknowledge::AcknowledgedWrite,
    first_echo::{EchoKind, classify_echo},
};
use crate::{
    Conflict, ConflictCause, Engine, EngineError, InFlightWrite, Op, Record, Replica, RowEvidence, Side,
    lists::same_items,
    lists::{outcome_of_write, sort_for},
    references::{IdScheme, Target, forgotten_reference, live_or_not, map_references, same_value},
    survivorship,
};

/// A value that a source showed in place of the one that it was sent. Both are in its own terms.
#[derive(Clone, Copy)]
pub(crate) struct Divergence<'v> {
    pub field: &'v Field,
    pub sent: &'v Value,
    pub theirs: &'v Value,
}

/// How the hub learned that a write was not taken.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LearnedFrom {
    /// The acknowledgement showed the row as the write left it.
    Stored,
    /// A later entity did, so a user may have gone back to the old value meanwhile.
    Entity,
}

impl Engine<'_> {
    /// Enters the delivered values in the view, or what the destination made of them.
    pub(super) fn write_view(
        &mut self,
        ack: &AcknowledgedWrite,
        record: &mut Record,
        index: usize,
    ) -> Result<(), EngineError> {
        if let Some(link) = record.replicas[index].link_mut() {
            link.distrust_future(ack.at, self.now);
        }
        for field in &ack.domain.fields {
            if let Some(sent) = ack.write.values.get(field.id) {
                record.replicas[index].note_answered(field.id, sent, self.now);
                self.write_field(ack, record, index, field, sent)?;
            }
        }
        // An update that crossed the row's deactivation does not make it active again.
        let written = ack.row.filter(|_| !record.replicas[index].is_deleted());
        if let (Some(written), Some(link)) = (written, record.replicas[index].link_mut()) {
            link.row = Some(RowEvidence::after_writing(link.row, written));
        }
        record.replicas[index].forget_digest();
        if ack.source.contributes { Ok(()) } else { self.forget_deleted_targets(ack, record, index) }
    }

    /// Marks the references in a mirror's view whose targets the mirror has deleted.
    ///
    /// A contact's update that names an account may reach the mirror after the account's delete. The mirror emptied
    /// its references before that, so it now has a dangling one, and the field must be sent again.
    fn forget_deleted_targets(
        &mut self,
        ack: &AcknowledgedWrite,
        record: &mut Record,
        index: usize,
    ) -> Result<(), EngineError> {
        let source = ack.source.id;
        let is_written = |field: &&Field| field.has_references() && ack.write.values.contains(field.id);
        for field in ack.domain.fields.iter().filter(is_written) {
            let Some(held) = record.replicas[index].view_mut().get_mut(field.id) else { continue };
            *held = map_references(field, held, &mut |kind, reference| {
                let may_be_ended = kind.target.is_some_and(|domain| self.has_ended_records(domain));
                let target = match reference {
                    Reference::Foreign(id) if may_be_ended => {
                        IdScheme::of(self.model, kind, source).target(id)
                    }
                    _ => Target::Nothing,
                };
                let Target::Record(id) = target else { return Ok(Some(reference.clone())) };
                let is_deleted = |replica: &Replica| replica.source == source && replica.is_deleted();
                let is_gone =
                    self.set.survivor(id)?.is_some_and(|target| target.replicas.iter().any(is_deleted));
                Ok::<_, EngineError>(Some(if is_gone { forgotten_reference() } else { reference.clone() }))
            })?;
        }
        Ok(())
    }

    fn write_field(
        &mut self,
        ack: &AcknowledgedWrite,
        record: &mut Record,
        index: usize,
        field: &Field,
        sent: &Value,
    ) -> Result<(), EngineError> {
        let (write, source) = (&ack.write, ack.source);
        let early = write.tidied.get(field.id);
        let of_list = ack
            .stored
            .get(field.id)
            .filter(|_| field.is_unordered_in(source.id) && source.contributes && ack.row.is_some())
            .map(|shown| {
                let before = if write.op.makes_entity() {
                    &Value::Empty
                } else {
                    record.replicas[index].view().value(field.id)
                };
                let mut outcome = outcome_of_write(field, (before, sent), shown);
                sort_for(field, source.id, &mut outcome);
                outcome
            });
        let stored = of_list.as_ref().or(ack.stored.get(field.id)).or(early);
        if let Some(theirs) = early.filter(|_| stored != early) {
            self.list_held_value(record, index, field, theirs, None)?;
        }
        let other = stored.filter(|stored| !same_value(self.model, field, source.id, stored, sent));
        if let Some(stored) = other {
            self.undo_early_echo(write, record, field, stored);
        }
        let replica = &mut record.replicas[index];
        let held = replica.view().value(field.id).clone();
        let is_reported = write.reported.contains(field.id);
        let is_echoed = is_reported && same_value(self.model, field, source.id, &held, sent);
        let is_outdated = replica.has_reported_since(ack, field);
        if write.op == Op::Update {
            let is_confirmed = stored.is_some() || is_echoed || !source.contributes;
            replica.note_delivery(field.id, sent, is_confirmed);
        }
        // A `full` channel also writes values that the source holds already. An export from before the write then
        // looks like its echo, and must not count as confirming it.
        let shown_at = replica.link().and_then(|link| link.clock.fields.get(field.id)).copied();
        let is_old_export = ack.row.is_none()
            && shown_at.is_some_and(|at| Some(at) <= write.latest_time || Some(at) < ack.at);
        if stored.is_some() || is_echoed && !is_old_export || is_outdated || !source.contributes {
            replica.unconfirmed.remove(field.id);
        } else {
            replica.await_echo(field, write.op, &held, sent);
        }
        if !is_outdated {
            replica.view_mut().set(field.id, other.unwrap_or(sent).clone());
        }
        if let (Some(at), Some(link)) = (ack.at, replica.link_mut()) {
            link.clock.note(field.id, at);
        }
        // A quarantined entity still has the value from before this write. If it were retried with that, the old
        // value would pass for an edit.
        if let Some(waiting) = replica.link_mut().and_then(|link| link.quarantined.as_mut())
            && !waiting.news.contains(field.id)
            && !waiting.overtaken.contains(&field.id)
        {
            waiting.overtaken.push(field.id);
        }

        let golden = write.golden.value(field.id);
        let is_old = |theirs: &Value| {
            write.op == Op::Update
                && early.is_none()
                && (stored.is_some() || !write.refused.contains(field.id))
                && *theirs == held
                && !write.displaced.contains(field.id)
                && classify_echo(field, sent, std::slice::from_ref(&held), theirs) == EchoKind::NotTaken
        };
        let not_taken = match other {
            Some(stored) if is_old(stored) => Some(LearnedFrom::Stored),
            Some(stored) => {
                replica.note_alteration(field.id, golden.clone(), stored.clone());
                // The stored value may be a user's edit rather than the system's doing, if it was read in a later
                // call than the write, if a flow read it between two tries, or if it is in child rows, which no answer
                // to a single call can vouch for.
                let may_be_edit = ack.is_read_back
                    || of_list.is_some()
                    || ack.row.is_some() && write.displaced.contains(field.id);
                if may_be_edit && classify_echo(field, sent, &[], stored) != EchoKind::Tidied {
                    self.list_held_value(record, index, field, stored, Some(ConflictCause::Altered))?;
                }
                None
            }
            None if stored.is_some() && !is_outdated || is_echoed => {
                replica.note_taken(field.id);
                None
            }
            // An entity from after the write still had the old value, so the write was not taken. That entity was
            // no news at the time, and the same write is now due again.
            None if is_outdated && is_reported && is_old(&held) => {
                let is_due = record.is_live() && *golden == self.without_end_dated(field, golden)?;
                (is_due && record.value(field.id) == golden).then_some(LearnedFrom::Entity)
            }
            // Without times, the write may just as well have come after the entity. Its echo is then still to come,
            // and must not count as an opinion.
            None if is_outdated && write.op == Op::Update && ack.at.is_none() => {
                replica.note_retry(field.id, sent);
                None
            }
            None => None,
        };
        if let Some(learned_from) = not_taken {
            let divergence = Divergence { field, sent, theirs: &held };
            let conflict = self.not_taken(record, index, divergence, learned_from)?;
            conflict.into_iter().for_each(|conflict| self.list_conflict(conflict));
        }
        Ok(())
    }

    /// The source has kept its old value. The write is tried once more, and is then disputed. Returns the conflict
    /// to list, if any.
    ///
    /// If an entity showed the old value, a user may have gone back to it, so it is listed before the second write
    /// can overwrite it. If the acknowledgement showed it, it is listed only with the dispute.
    pub(crate) fn not_taken(
        &mut self,
        record: &mut Record,
        index: usize,
        divergence: Divergence,
        learned_from: LearnedFrom,
    ) -> Result<Option<Conflict>, EngineError> {
        let golden = self.sent_in_record_terms(record, index, divergence)?;
        let (field, source) = (divergence.field, record.replicas[index].source);
        let is_to_list = record.replicas[index].note_not_taken(divergence, golden, learned_from);
        let would_lose = record
            .slots
            .get(field.id)
            .is_some_and(|slot| survivorship::keeps_current_value(field, slot, source, divergence.theirs));
        if !is_to_list || would_lose && learned_from == LearnedFrom::Entity {
            return Ok(None);
        }
        self.conflict_with_held(record, index, field, divergence.theirs, Some(ConflictCause::NotTaken))
    }

    /// The value that was sent, in the record's terms if the record still has it, and otherwise as it was sent.
    pub(crate) fn sent_in_record_terms(
        &mut self,
        record: &Record,
        index: usize,
        divergence: Divergence,
    ) -> Result<Value, EngineError> {
        let (golden, source) = (record.value(divergence.field.id), record.replicas[index].source);
        Ok(if self.means_same_as(divergence.field, source, divergence.sent, golden)? {
            golden
        } else {
            divergence.sent
        }
        .clone())
    }

    /// The conflict between the record's value and one that a source holds, if they differ.
    pub(crate) fn conflict_with_held(
        &mut self,
        record: &Record,
        index: usize,
        field: &Field,
        theirs: &Value,
        cause: Option<ConflictCause>,
    ) -> Result<Option<Conflict>, EngineError> {
        let source = record.replicas[index].source;
        let replaced = Side { source, value: self.resolve(field, source, theirs, &live_or_not)? };
        let kept = record.side(field.id, source);
        Ok((!same_items(field, &kept.value, &replaced.value))
            .then(|| Conflict { cause, ..self.conflict(record.id, field.id, kept, replaced) }))
    }

    pub(crate) fn list_held_value(
        &mut self,
        record: &Record,
        index: usize,
        field: &Field,
        theirs: &Value,
        cause: Option<ConflictCause>,
    ) -> Result<(), EngineError> {
        let conflict = self.conflict_with_held(record, index, field, theirs, cause)?;
        conflict.into_iter().for_each(|conflict| self.list_conflict(conflict));
        Ok(())
    }

    /// Puts back the value that the source's altered form replaced. The hub wrote `Alexandria`, and an entity with
    /// another form of it came first and was taken for an edit. The acknowledgement now shows that this is just
    /// what the source stored.
    fn undo_early_echo(&mut self, write: &InFlightWrite, record: &mut Record, field: &Field, stored: &Value) {
        let Some(displaced) = write.displaced.get(field.id) else { return };
        if displaced.theirs != *stored || displaced.golden != *record.value(field.id) {
            return;
        }
        match &displaced.slot {
            Some(slot) => record.slots.set(field.id, slot.clone()),
            None => drop(record.slots.remove(field.id)),
        }
        displaced.conflict.into_iter().for_each(|conflict| self.withdraw_conflict(conflict));
    }
}

impl Replica {
    /// Whether an entity from after the write has shown the field already, so that the view is newer than the write.
    fn has_reported_since(&self, ack: &AcknowledgedWrite, field: &Field) -> bool {
        // An entity exists only after its create.
        if ack.write.op == Op::Create && ack.write.reported.contains(field.id) {
            return true;
        }
        // A flow never reads while it writes, so its write is later than any entity, whatever the clock says.
        if ack.row.is_some() {
            return false;
        }
        // With no times, a refused edit may have come before the write or after it. One post-back too many does no
        // harm, but one too few leaves the source with a value that the hub believes it has replaced.
        if ack.at.is_none() {
            return ack.write.refused.contains(field.id);
        }
        // A time that the hub knew before the fetch is not after the write, even if the source's clock has gone
        // back since. Believing it would leave the view as it was, and the write would be due for ever.
        // A time in the future that has been dropped since was never true.
        let Some(link) = self.link() else { return false };
        let known = ack.write.latest_time.filter(|&known| Some(known) <= link.last_changed());
        ack.at.max(known).is_some_and(|at| link.clock.has_later(field.id, at))
    }

    /// Marks the field as unconfirmed. Nothing has shown what became of the write, so the next entity that carries
    /// the field will.
    fn await_echo(&mut self, field: &Field, op: Op, held: &Value, sent: &Value) {
        if op.makes_entity() {
            self.unconfirmed.remove(field.id);
            if !sent.is_empty() {
                self.unconfirmed.set(field.id, Vec::new());
            }
        } else {
            // After several writes with no echo between them, the last may have failed, or all of them. So the
            // first and the latest of the earlier values are kept.
            let before = self.unconfirmed.or_default(field.id);
            before.truncate(1);
            before.push(held.clone());
        }
    }
}
