//! What a source holds after a write: the value that was sent, another form of it, or the old one still.

use crosstie_model::{Field, Reference, Value};

use super::{
    acknowledge::Landing,
    first_echo::{Echo, judge},
};
use crate::{
    Conflict, ConflictCause, Engine, Fault, Flight, Op, Record, Replica, RowEvidence, Side,
    references::{Naming, Target, forgotten_reference, live_or_not, map_references, same_value},
    survivorship,
};

/// A value that a source showed in place of the one that it was sent. Both are in its own terms.
#[derive(Clone, Copy)]
pub(crate) struct Unheld<'v> {
    pub field: &'v Field,
    pub sent: &'v Value,
    pub theirs: &'v Value,
}

/// How the hub learned that a write was not taken.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Witness {
    /// The acknowledgement showed the row as the write left it.
    Stored,
    /// A later entity did, so a user may have gone back to the old value meanwhile.
    Entity,
}

impl Engine<'_> {
    /// Enters the delivered values in the view, or what the destination made of them.
    pub(super) fn write_view(
        &mut self,
        landing: &Landing,
        record: &mut Record,
        place: usize,
    ) -> Result<(), Fault> {
        if let Some(link) = record.replicas[place].link_mut() {
            link.distrust_future(landing.at, self.now);
        }
        for field in &landing.domain.fields {
            if let Some(sent) = landing.flight.values.get(field.id) {
                record.replicas[place].note_answered(field.id, sent, self.now);
                self.write_field(landing, record, place, field, sent)?;
            }
        }
        // An update that crossed the row's deactivation does not make it active again.
        let written = landing.row.filter(|_| !record.replicas[place].is_deleted());
        if let (Some(written), Some(link)) = (written, record.replicas[place].link_mut()) {
            link.row = Some(RowEvidence::after_writing(link.row, written));
        }
        record.replicas[place].forget_digest();
        if landing.source.contributes { Ok(()) } else { self.forget_deleted_targets(landing, record, place) }
    }

    /// A write that was on its way, or is repeated, may reach a mirror after the delete of a record that it refers
    /// to. The mirror emptied its references before that, so it is to be told again.
    fn forget_deleted_targets(
        &mut self,
        landing: &Landing,
        record: &mut Record,
        place: usize,
    ) -> Result<(), Fault> {
        let source = landing.source.id;
        let is_written = |field: &&Field| field.has_references() && landing.flight.values.contains(field.id);
        for field in landing.domain.fields.iter().filter(is_written) {
            let Some(held) = record.replicas[place].view_mut().get_mut(field.id) else { continue };
            *held = map_references(field, held, &mut |kind, reference| {
                let may_be_ended = kind.target.is_some_and(|domain| self.has_ended_records(domain));
                let target = match reference {
                    Reference::Foreign(id) if may_be_ended => Naming::of(self.model, kind, source).target(id),
                    _ => Target::Nothing,
                };
                let Target::Record(id) = target else { return Ok(Some(reference.clone())) };
                let is_deleted = |copy: &Replica| copy.source == source && copy.is_deleted();
                let is_gone =
                    self.set.survivor(id)?.is_some_and(|target| target.replicas.iter().any(is_deleted));
                Ok::<_, Fault>(Some(if is_gone { forgotten_reference() } else { reference.clone() }))
            })?;
        }
        Ok(())
    }

    fn write_field(
        &mut self,
        landing: &Landing,
        record: &mut Record,
        place: usize,
        field: &Field,
        sent: &Value,
    ) -> Result<(), Fault> {
        let (flight, source) = (&landing.flight, landing.source);
        let early = flight.tidied.get(field.id);
        let stored = landing.stored.get(field.id).or(early);
        if let Some(theirs) = early.filter(|_| stored != early) {
            self.list_unheld(record, place, field, theirs, None)?;
        }
        let other = stored.filter(|stored| !same_value(self.model, field, source.id, stored, sent));
        if let Some(stored) = other {
            self.undo_early_echo(flight, record, field, stored);
        }
        let replica = &mut record.replicas[place];
        let held = replica.view().value(field.id).clone();
        let is_reported = flight.reported.contains(field.id);
        let is_echoed = is_reported && same_value(self.model, field, source.id, &held, sent);
        let is_outdated = replica.has_spoken_since(landing, field);
        if flight.op == Op::Update {
            let is_confirmed = stored.is_some() || is_echoed || !source.contributes;
            replica.note_delivery(field.id, sent, is_confirmed);
        }
        // A `full` channel writes values that the source holds already, so an old export looks like their echo.
        let shown_at = replica.link().and_then(|link| link.clock.fields.get(field.id)).copied();
        let is_old_export = landing.row.is_none()
            && shown_at.is_some_and(|at| Some(at) <= flight.latest_time || Some(at) < landing.at);
        if stored.is_some() || is_echoed && !is_old_export || is_outdated || !source.contributes {
            replica.unconfirmed.remove(field.id);
        } else {
            replica.await_echo(field, flight.op, &held, sent);
        }
        if !is_outdated {
            replica.view_mut().set(field.id, other.unwrap_or(sent).clone());
        }
        if let (Some(at), Some(link)) = (landing.at, replica.link_mut()) {
            link.clock.note(field.id, at);
        }
        // An entity that waits still has the value from before this write, which would then pass for an edit.
        if let Some(waiting) = replica.link_mut().and_then(|link| link.waiting.as_mut())
            && !waiting.news.contains(field.id)
            && !waiting.overtaken.contains(&field.id)
        {
            waiting.overtaken.push(field.id);
        }

        let golden = flight.golden.value(field.id);
        let is_old = |theirs: &Value| {
            flight.op == Op::Update
                && early.is_none()
                && (stored.is_some() || !flight.refused.contains(field.id))
                && *theirs == held
                && !flight.displaced.contains(field.id)
                && judge(field, sent, std::slice::from_ref(&held), theirs) == Echo::NotTaken
        };
        let not_taken = match other {
            Some(stored) if is_old(stored) => Some(Witness::Stored),
            Some(stored) => {
                replica.note_alteration(field.id, golden.clone(), stored.clone());
                // A flow may have read it between two tries, so it may be a user's edit that refused the second.
                let may_be_edit =
                    landing.is_read_back || landing.row.is_some() && flight.displaced.contains(field.id);
                if may_be_edit && judge(field, sent, &[], stored) != Echo::Tidied {
                    self.list_unheld(record, place, field, stored, Some(ConflictCause::Altered))?;
                }
                None
            }
            None if stored.is_some() && !is_outdated || is_echoed => {
                replica.note_taken(field.id);
                None
            }
            // An entity from after the write had the old value, which was no news. The same write is due again.
            None if is_outdated && is_reported && is_old(&held) => {
                let is_due = record.is_live() && *golden == self.without_end_dated(field, golden)?;
                (is_due && record.value(field.id) == golden).then_some(Witness::Entity)
            }
            // With no time, the write may as well have come after the entity, and then has an echo to come.
            None if is_outdated && flight.op == Op::Update && landing.at.is_none() => {
                replica.note_retry(field.id, sent);
                None
            }
            None => None,
        };
        if let Some(witness) = not_taken {
            let unheld = Unheld { field, sent, theirs: &held };
            let conflict = self.not_taken(record, place, unheld, witness)?;
            conflict.into_iter().for_each(|conflict| self.list_conflict(conflict));
        }
        Ok(())
    }

    /// The write goes once more, and is then disputed. The old value is listed before a second write can overwrite
    /// a user's return to it, or else with the dispute.
    pub(crate) fn not_taken(
        &mut self,
        record: &mut Record,
        place: usize,
        unheld: Unheld,
        witness: Witness,
    ) -> Result<Option<Conflict>, Fault> {
        let golden = self.as_recorded(record, place, unheld)?;
        let (field, source) = (unheld.field, record.replicas[place].source);
        let is_to_list = record.replicas[place].note_not_taken(unheld, golden, witness);
        let would_lose = record
            .slots
            .get(field.id)
            .is_some_and(|slot| survivorship::refuses(field, slot, source, unheld.theirs));
        if !is_to_list || would_lose && witness == Witness::Entity {
            return Ok(None);
        }
        self.unheld_conflict(record, place, field, unheld.theirs, Some(ConflictCause::NotTaken))
    }

    /// The sent value as the record has it, if it still does.
    pub(crate) fn as_recorded(
        &mut self,
        record: &Record,
        place: usize,
        unheld: Unheld,
    ) -> Result<Value, Fault> {
        let (golden, source) = (record.value(unheld.field.id), record.replicas[place].source);
        Ok(if self.stands_for(unheld.field, source, unheld.sent, golden)? { golden } else { unheld.sent }
            .clone())
    }

    /// The conflict between the record's value and one that a source holds, if they differ.
    pub(crate) fn unheld_conflict(
        &mut self,
        record: &Record,
        place: usize,
        field: &Field,
        theirs: &Value,
        cause: Option<ConflictCause>,
    ) -> Result<Option<Conflict>, Fault> {
        let source = record.replicas[place].source;
        let replaced = Side { source, value: self.resolve(field, source, theirs, &live_or_not)? };
        let kept = record.side(field.id, source);
        Ok((kept.value != replaced.value)
            .then(|| Conflict { cause, ..self.conflict(record.id, field.id, kept, replaced) }))
    }

    pub(crate) fn list_unheld(
        &mut self,
        record: &Record,
        place: usize,
        field: &Field,
        theirs: &Value,
        cause: Option<ConflictCause>,
    ) -> Result<(), Fault> {
        let conflict = self.unheld_conflict(record, place, field, theirs, cause)?;
        conflict.into_iter().for_each(|conflict| self.list_conflict(conflict));
        Ok(())
    }

    /// The altered value came back as an entity before the acknowledgement could say that it was no edit.
    fn undo_early_echo(&mut self, flight: &Flight, record: &mut Record, field: &Field, stored: &Value) {
        let Some(displaced) = flight.displaced.get(field.id) else { return };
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
    fn has_spoken_since(&self, landing: &Landing, field: &Field) -> bool {
        // An entity exists only after its create.
        if landing.flight.op == Op::Create && landing.flight.reported.contains(field.id) {
            return true;
        }
        // A flow never reads while it writes, so its write is the latest, whatever the clock says.
        if landing.row.is_some() {
            return false;
        }
        // With no times, a refused edit may have come before the write or after it. One post-back too many does no
        // harm, but one too few leaves the source with a value that the hub believes it has replaced.
        if landing.at.is_none() {
            return landing.flight.refused.contains(field.id);
        }
        // A time that the hub knew before the fetch is not after the write, even if the source's clock has gone
        // back since. Believing it would leave the view as it was, and the write would be due for ever.
        // A time in the future that has been dropped since was never true.
        let Some(link) = self.link() else { return false };
        let known = landing.flight.latest_time.filter(|&known| Some(known) <= link.last_changed());
        landing.at.max(known).is_some_and(|at| link.clock.has_later(field.id, at))
    }

    /// Nothing has shown what became of the write, so the source's next word about the field will.
    fn await_echo(&mut self, field: &Field, op: Op, held: &Value, sent: &Value) {
        if op.makes_entity() {
            self.unconfirmed.remove(field.id);
            if !sent.is_empty() {
                self.unconfirmed.set(field.id, Vec::new());
            }
        } else {
            // Of several writes with no echo between them, the last may have failed, or all.
            let before = self.unconfirmed.or_default(field.id);
            before.truncate(1);
            before.push(held.clone());
        }
    }
}
