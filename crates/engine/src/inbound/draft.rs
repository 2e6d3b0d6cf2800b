//! A record as one entity would leave it, before anything is decided for good.

use crosstie_model::{Field, FieldId, Moment, RawEntity, RecordId, SourceId, Text, Value};

use super::{
    IncomingEntity, as_held,
    news::{BlankPolicy, FieldReading, Meaning},
};
use crate::{
    Cause, ClockSkew, Conflict, ConflictCause, Nuance, Op, Outcome, Placement, Problem, Record, Replica,
    Slot, Via, outbound::EchoKind, references::has_pending, survivorship,
};

pub(super) struct Draft {
    pub record: Record,
    /// The index of the entity's replica in the record.
    pub index: usize,
    pub outcome: Outcome,
    pub nuance: Option<Nuance>,
    pub rejected_fields: Vec<Text>,
    pub conflicts: Vec<Conflict>,
    /// Other records that the entity shows to be this one.
    pub bridged: Vec<RecordId>,
    /// News that is to wait in quarantine although the entity itself does not.
    pub set_aside: Option<(Problem, RawEntity)>,
    pub now: Moment,
}

impl IncomingEntity<'_, '_> {
    /// Whether the entity has waited in quarantine since before the hub last wrote this field to its source.
    pub(super) fn is_older_than_view(&self, replica: &Replica, field: FieldId) -> bool {
        self.has_waited && self.entity.via.is_none() && replica.is_written_since(field, &self.clock)
    }

    /// Whether a steward gave the field, which the source had not sent.
    pub(super) fn is_filled_in(&self, field: &Field) -> bool {
        self.corrections.iter().any(|one| one.field == field.name && one.sent.is_none())
    }

    /// Whether a flow's last update of this field is unconfirmed. A flow gets only a status code, and the system
    /// may have ignored the field in silence.
    pub(super) fn may_have_missed_write(&self, replica: &Replica, field: FieldId) -> bool {
        self.entity.via.is_some() && replica.unconfirmed.get(field).is_some_and(|before| !before.is_empty())
    }
}

impl Draft {
    pub fn new(record: Record, index: usize, outcome: Outcome, now: Moment) -> Self {
        Self {
            record,
            index,
            outcome,
            now,
            nuance: None,
            rejected_fields: Vec::new(),
            conflicts: Vec::new(),
            bridged: Vec::new(),
            set_aside: None,
        }
    }

    /// For an entity whose record is end-dated. One with no news only updates its view, if it is the echo of a
    /// create or its source has yet to take the delete. Anything else is quarantined.
    pub fn apply_to_end_dated(
        mut self,
        incoming: &IncomingEntity,
        readings: Vec<FieldReading>,
        blanks: BlankPolicy,
    ) -> Result<Self, Problem> {
        let is_echo_of_create = blanks == BlankPolicy::ClearNothing;
        let is_behind = self.outcome == Outcome::Unchanged && !self.record.replicas[self.index].is_deleted();
        // A reference that only names the same parent by its new key is no edit.
        let is_edit = |reading: &FieldReading| {
            let is_same_parent =
                |news| reading.field.has_references() && news == self.record.value(reading.field.id);
            reading.news().is_some_and(|news| news.is_empty() || !is_same_parent(news))
        };
        let (news, known): (Vec<_>, Vec<_>) = readings.into_iter().partition(is_edit);
        if news.is_empty() && (is_echo_of_create || is_behind) {
            self.remember(incoming, &known);
            return Ok(self);
        }
        let (record, source) = (self.record.id, &incoming.source.name);
        let has_outlived_delete = self.record.replicas[self.index].is_deleted()
            && self.record.ended_by != Some(incoming.source.id)
            && incoming.entity.via.is_some();
        let message = match has_outlived_delete {
            true => format!(
                "This row's record, {record}, has been end-dated, and {source} has the row though it took the delete. \
                 If the thing has been entered again, link this to its new record. If not, delete the row there, or \
                 restore the record."
            ),
            false => format!(
                "This entity's record, {record}, has been end-dated, and an update does not bring it back. \
                 Restore the record, or delete this entry and any entity that is left in {source}."
            ),
        };
        let problem = Problem::new(Cause::RecordEndDated, message).naming(vec![self.record.id]);
        // A flow's row that has other values, and lacks the create's key, may be a user's own row. It is not
        // linked, since that would get it deleted.
        if !is_echo_of_create || incoming.entity.via.is_some() && incoming.entity.record.is_none() {
            return Err(problem);
        }
        // The create's echo is linked, so that it is sent the delete. Its edits wait in quarantine, as any linked
        // entity's would.
        let mut edits = incoming.entity.raw.clone();
        edits.0.retain(|(name, _)| {
            matches!(name.as_str(), "id" | "_at") || news.iter().any(|one| one.field.name == *name)
        });
        self.set_aside = Some((problem, edits));
        self.remember(incoming, &known);
        Ok(self)
    }

    /// Whether replacing the record's value is a conflict, should the source turn out not to have seen it. It is,
    /// unless the value is the entity's own, a ranking decides, or the source is never sent it.
    ///
    /// `was_backed` says that the entity's source agreed with the value until now.
    pub fn may_conflict_with(
        &self,
        incoming: &IncomingEntity,
        field: &Field,
        (replaced, value): (&Slot, &Value),
        was_backed: bool,
    ) -> bool {
        let (source, replica) = (incoming.source, &self.record.replicas[self.index]);
        // The ERP sets phone=2 while our write of phone=1 is on its way there. Our write lands last, so the ERP's
        // users no longer see 2. If they then replace it, it counts as unseen, like another source's value.
        let still_holds = |given| {
            replica.view().get(field.id) == Some(given)
                && replica.being_written(field.id).is_none_or(|sent| sent == given)
        };
        // After a merge the value may be that of another of the source's entities, which has gone since.
        let had_others = self.record.has_lost_link_in(source.id);
        let link = replica.link().filter(|link| link.last_move.is_none() && !had_others);
        let given = link.and_then(|link| link.given.get(field.id));
        // In a list or a group, the source that last changed one item or member did not necessarily give the
        // others.
        let is_mixed = (field.list || !field.members().is_empty())
            && given != Some(&replaced.value)
            && incoming.entity.cleaning(field.id).is_none();
        let is_own = replaced.source == source.id
            && !is_mixed
            && replaced.transaction.is_some()
            && given
                .is_some_and(|given| still_holds(given) && (!given.is_empty() || replaced.value.is_empty()))
            && self.record.links_of(source.id).count() == 1;
        // A source does not outrank itself, so if two of its entities differ, that is a conflict.
        let is_outranked = !was_backed
            && !incoming.decision.has_moved
            && survivorship::wins_by_rule(field, replaced, source.id, value);
        let is_disputed = replica.dispute(field.id).is_some_and(|dispute| dispute.sent == replaced.value)
            && !incoming.is_older_than_view(replica, field.id);
        source.is_sent(field.id) && !is_own && !is_outranked && !is_disputed
    }

    /// Whether a create or restore with this value is in flight on another link to the source. This entity may be
    /// its true echo.
    pub fn is_sent_in_another_create(&self, field: FieldId, value: &Value) -> bool {
        let own = &self.record.replicas[self.index];
        let others =
            self.record.replicas.iter().filter(|one| one.source == own.source && one.number != own.number);
        let mut writes = others.filter_map(|other| other.outbox.in_flight.as_ref());
        writes.any(|write| write.op.makes_entity() && write.golden.get(field) == Some(value))
    }

    /// The reason, if there is one, to suspect that news is no edit at all. It is taken, but the value that it
    /// replaces is listed with this cause.
    pub fn doubt(
        &self,
        incoming: &IncomingEntity,
        reading: &FieldReading,
        now: Moment,
    ) -> Option<ConflictCause> {
        if matches!(reading.meaning, Meaning::Revert(_)) {
            return Some(ConflictCause::Reverted);
        }
        // The ERP's clock is an hour ahead, and an old export is sent again two hours late. Its time then looks true,
        // and the newer one's still lies ahead.
        let known = *self.record.replicas[self.index].link()?.clock.fields.get(reading.field.id)?;
        let is_present = incoming.entity.via.is_some_and(Via::is_present);
        // The other way round, an export that is stamped 2099 may be from before the true time that the hub has.
        let at = incoming.entity.at?;
        let is_in_doubt = match (ClockSkew::of(known, now), ClockSkew::of(at, now)) {
            (ClockSkew::Hours, ClockSkew::None) | (ClockSkew::None, ClockSkew::Days) => true,
            // The change that was stamped 2099 was made before it reached the hub. If this one is from before then
            // too, their order is unknown.
            (ClockSkew::Days, ClockSkew::None) => at < self.record.stamp.at,
            _ => false,
        };
        (is_in_doubt && !is_present).then_some(ConflictCause::FutureTime)
    }

    /// Whether the news is a pending reference, in a field that a more trusted source says is empty.
    pub fn is_outranked_by_empty(&self, source: SourceId, reading: &FieldReading) -> bool {
        let field = reading.field;
        let (Some(news), Some(slot)) = (reading.news(), self.record.slots.get(field.id)) else {
            return false;
        };
        slot.value.is_empty()
            && has_pending(field, news)
            && survivorship::keeps_current_value(field, slot, source, news)
    }

    /// Rejects an entity whose pending reference is outranked by a blank. The reference enters the view, so that
    /// the blank is posted back. The entity's other news waits in quarantine for its next version.
    pub fn reject_outranked_reference(
        &mut self,
        incoming: &IncomingEntity,
        outranked: &FieldReading,
        readings: &[FieldReading],
    ) {
        let waits = |name: &Text| {
            let differs = |reading: &FieldReading| {
                reading.may_be_edit() && reading.news() != Some(self.record.value(reading.field.id))
            };
            *name != outranked.field.name
                && readings.iter().any(|reading| reading.field.name == *name && differs(reading))
        };
        let mut rest = incoming.entity.raw.clone();
        if rest.0.iter().any(|(name, _)| waits(name)) {
            rest.0.retain(|(name, _)| matches!(name.as_str(), "id" | "_at") || waits(name));
            let name = &outranked.field.name;
            let message = format!(
                "`{name}` is {}, which has not resolved, and a more trusted source says that it is empty. \
                 The entity's other changes wait here for its next version. Resubmit to take them now.",
                outranked.theirs.to_plain_json()
            );
            self.set_aside = Some((Problem::in_field(Cause::OutrankedReference, name, message), rest));
        }
        self.outcome = Outcome::Rejected;
        self.refuse(outranked);
        // Echoes, and values that the record has already, need not wait. They are recorded on the link now, where a
        // split will look for them.
        let is_settled = |reading: &&FieldReading| match &reading.meaning {
            Meaning::Known | Meaning::Diverged(EchoKind::Tidied, _) => true,
            _ => reading.news() == Some(self.record.value(reading.field.id)),
        };
        let settled: Vec<_> = readings.iter().filter(is_settled).chain([outranked]).collect();
        self.remember(incoming, settled);
        self.record.replicas[self.index].forget_digest();
    }

    pub fn refuse(&mut self, reading: &FieldReading) {
        let golden = self.record.value(reading.field.id).clone();
        self.record.replicas[self.index].note_refusal(reading.field.id, golden, &reading.theirs);
        self.leave_untaken(reading.field);
    }

    /// Notes that the record has kept its value against the entity's, which is therefore to be posted back.
    pub fn leave_untaken(&mut self, field: &Field) {
        if let Some(write) = &mut self.record.replicas[self.index].outbox.in_flight {
            write.refused.set(field.id, ());
        }
        self.rejected_fields.push(field.name.clone());
    }

    /// Enters what the source holds in its view.
    pub fn remember<'r>(
        &mut self,
        incoming: &IncomingEntity,
        readings: impl IntoIterator<Item = &'r FieldReading<'r>>,
    ) {
        let replica = &mut self.record.replicas[self.index];
        // A source with no channel is never sent a restore. This entity shows that it has its copy.
        if incoming.source.channel.is_none() {
            replica.mark_restored();
        }
        let mut corrected = Vec::new();
        for correction in &incoming.corrections {
            if let Some(field) = incoming.domain.field_named(&correction.field) {
                let sent = correction.sent.as_ref().map(|raw| as_held(field, incoming.source, raw));
                corrected.push((field.id, sent.or_else(|| replica.view().get(field.id).cloned())));
            }
        }
        // A field that the hub has written since stays as that write left it in the view, or the write's echo would
        // pass for an edit.
        corrected.retain(|(field, _)| !incoming.is_older_than_view(replica, *field));
        for reading in readings {
            let field = reading.field.id;
            if !incoming.is_older_than_view(replica, field) {
                if !matches!(reading.meaning, Meaning::Diverged(..)) {
                    replica.note_answer(field, &reading.theirs, reading.news().is_some());
                }
                // A value that a steward typed shows nothing of the hub's last write.
                if !incoming.is_filled_in(reading.field) {
                    replica.unconfirmed.remove(field);
                }
                // Notes the echo of an update in flight, which was a user's edit if the update then fails. That
                // does not hold for a flow, which may have made the write in an earlier run.
                if incoming.entity.via.is_none()
                    && *replica.view().value(field) != reading.theirs
                    && let Some(write) =
                        replica.outbox.in_flight.as_mut().filter(|write| write.op == Op::Update)
                    && write.values.get(field) == Some(&reading.theirs)
                {
                    write.echoed.set(field, ());
                }
                replica.note_answered(field, &reading.theirs, self.now);
                replica.view_mut().set(field, reading.theirs.clone());
                // An entity that has waited may be from before the fetch, and is then no echo of the write.
                if let Some(write) = &mut replica.outbox.in_flight
                    && (!incoming.has_waited || write.op == Op::Create)
                {
                    write.reported.set(field, ());
                }
            }
            if let (Some(link), Some(_)) = (replica.link_mut(), reading.news()) {
                link.given.set(field, reading.theirs.clone());
            }
        }
        // A steward's correction has not reached the source. The view takes what the source really holds, so that
        // the correction is posted back.
        for (field, held) in corrected {
            match held {
                Some(held) => {
                    // If the entity has changed records, this may be a value that the hub wrote and has no echo of.
                    if incoming.decision.placement != Placement::ByRules && !held.is_empty() {
                        replica.unconfirmed.or_default(field);
                    }
                    replica.view_mut().set(field, held);
                }
                None => drop(replica.view_mut().remove(field)),
            }
        }
        // The view gets the code too. So whatever the row has next is news, even the value that it had before.
        // A list keeps its view, which the next edit to any of its items is merged against.
        let is_merged = |field| incoming.domain.field(field).is_some_and(Field::merges_items);
        for (field, code) in incoming.entity.unknown_codes.iter().filter(|&(field, _)| !is_merged(field)) {
            replica.view_mut().set(field, Value::Text(format!("(unknown code {code})").into()));
        }
        if let Some(link) = replica.link_mut() {
            link.has_unknown_code.retain(|&field| {
                !incoming.entity.fields.contains(field) && !incoming.entity.unknown_codes.contains(field)
            });
            link.has_unknown_code.extend(incoming.entity.unknown_codes.iter().map(|(field, _)| field));
            (link.last, link.is_inherited) = (Some(incoming.transaction()), false);
            match incoming.corrections.is_empty() {
                true => link.remember_digest(incoming.entity.digest),
                false => link.forget_digest(),
            }
            incoming.note_row(link);
        }
    }
}
