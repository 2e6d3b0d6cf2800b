//! News is what an entity says, less what its source was already known to hold. Only news can
//! change a record, so an echo goes no further and a source that is behind undoes nothing.

use crosstie_model::{
    Domain, Field, FieldId, FieldUpdate, Moment, Reference, SourceId, Value, flow::HubFlow,
};

use super::{IncomingEntity, items::FieldChange};
use crate::{
    Engine, EngineError, EntityKey, LinkOrigin, Op, Record, Replica,
    lists::{same_items, sort_for},
    outbound::{EchoKind, classify_echo},
    quality::Cleaning,
    references::{IdScheme, Target, has_pending, live_or_not, map_references, references_in, same_value},
    survivorship,
};

/// One field of an entity, compared with its link's view.
pub(super) struct FieldReading<'m> {
    pub field: &'m Field,
    /// What the source now holds, in its own terms.
    pub theirs: Value,
    pub meaning: Meaning,
    /// Set if the news is a list that has been merged with the record's. It is the same list, but with the record's
    /// side of each part that both have changed.
    pub uncontested: Option<Value>,
}

pub(super) enum Meaning {
    Known,
    /// It is what an unanswered write carried, and the record has moved on since. A user may have typed it too.
    LateEcho,
    /// The field is empty, and the source was never known to hold a value in it. Such a blank erases nothing.
    NeverHeld,
    /// The value that the source asks for, in the record's terms.
    News(Value),
    /// News that is the source's own earlier value, from before a write that it has not confirmed.
    Revert(Value),
    /// The source was sent this value, and holds an altered form of it or still the old one.
    Diverged(EchoKind, Value),
}

impl FieldReading<'_> {
    /// It is news, or it looks like a write's echo and a user could have typed it too.
    pub fn may_be_edit(&self) -> bool {
        self.news().is_some()
            || matches!(
                self.meaning,
                Meaning::LateEcho | Meaning::Diverged(EchoKind::NotTaken | EchoKind::Shortened, _)
            )
    }

    pub fn news(&self) -> Option<&Value> {
        match &self.meaning {
            Meaning::News(value) | Meaning::Revert(value) => Some(value),
            _ => None,
        }
    }
}

/// How far an entity's empty values are to be believed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BlankPolicy {
    Clear,
    /// The view is only what a create delivered. The source may never have stored all of it.
    ClearNothing,
}

impl<'a> Engine<'a> {
    pub(super) fn read_news(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        key: &EntityKey,
        record: &Record,
        replica: &Replica,
        blanks: BlankPolicy,
    ) -> Result<Vec<FieldReading<'a>>, EngineError> {
        let mut readings = Vec::with_capacity(incoming.entity.fields.iter().len());
        let is_hub_made = replica.link().is_some_and(|link| link.origin == LinkOrigin::Acknowledged);
        for field in &incoming.domain.fields {
            let Some(given) = incoming.entity.fields.get(field.id) else { continue };
            let held = replica.view().get(field.id);
            let Some(given) = incoming.entity.cleaning(field.id).map_or(Some(given), |set| set.sent.as_ref())
            else {
                readings.push(FieldReading {
                    field,
                    theirs: held.cloned().unwrap_or_default(),
                    meaning: Meaning::Known,
                    uncontested: None,
                });
                continue;
            };
            let mut theirs = given.over(held.unwrap_or(&Value::Empty));
            sort_for(field, key.source, &mut theirs);
            // An entity exists only after its create. So once it has reported a field, the create's value for it is
            // in the past, and is no longer expected as an echo.
            let in_flight = (replica.outbox.in_flight.as_ref())
                .filter(|write| write.op != Op::Create || !write.reported.contains(field.id))
                .and_then(|write| write.values.get(field.id));
            let is_known = |known: &Value| same_value(self.model, field, key.source, known, &theirs);
            let fresh = (!matches!(given, FieldUpdate::Whole(_))).then(|| {
                let divergence = given.without_known(held.unwrap_or(&Value::Empty));
                in_flight.iter().fold(divergence, |divergence, written| divergence.without_known(written))
            });
            let given = fresh.as_ref().unwrap_or(given);
            let mut uncontested = None;
            let meaning = if held.is_some_and(is_known) || in_flight.is_some_and(is_known) {
                Meaning::Known
            } else if theirs.is_empty()
                && (blanks == BlankPolicy::ClearNothing || held.is_none() && is_hub_made)
            {
                // A blank in a field that the hub's create left out is no opinion. If it counted as one, a trusted
                // source would keep a ranked reference empty for good.
                Meaning::Known
            } else if theirs.is_empty() && held.is_none() {
                Meaning::NeverHeld
            } else if self.only_follows_own_delete(incoming.domain, field, (record, replica), &theirs)
                || field.has_references()
                    && self.only_drops_deleted(
                        field,
                        record,
                        replica,
                        replica.view().value(field.id),
                        &theirs,
                        incoming.entity.at,
                    )?
            {
                Meaning::Known
            } else {
                let meaning;
                (meaning, uncontested) = self.read_change(
                    incoming,
                    key,
                    FieldChange { field, given, record, replica, in_flight },
                )?;
                meaning
            };
            let mut reading = FieldReading { field, theirs, meaning, uncontested };
            // A patch says what a user changed, and is no echo.
            if reading.news().is_some_and(|news| news != record.value(field.id))
                && !matches!(given, FieldUpdate::Patch(_))
            {
                self.compare_with_writes(incoming, record, replica, in_flight, &mut reading)?;
            }
            readings.push(reading);
        }
        let is_news = |field| readings.iter().any(|one| one.field.id == field && one.news().is_some());
        let prompted = |set: &Cleaning| is_news(set.field) || set.inputs.iter().copied().any(is_news);
        let prompted: Vec<_> =
            incoming.entity.cleanings.iter().map(|set| (set.field, prompted(set))).collect();
        for (id, is_prompted) in prompted {
            let reading = readings.iter_mut().find(|reading| reading.field.id == id);
            let Some((reading, cleaned)) = reading.zip(incoming.entity.fields.get(id)) else { continue };
            let (value, held) = (cleaned.over(&Value::Empty), replica.view().get(id));
            // What a quality rule makes of values that are no news is no news either. But it may fill an empty
            // field, as a default does.
            reading.meaning = match is_prompted || held.is_none() && record.value(id).is_empty() {
                false => continue,
                true if value.is_empty() && held.is_none() => Meaning::NeverHeld,
                true => {
                    let change = FieldChange {
                        field: reading.field,
                        given: cleaned,
                        record,
                        replica,
                        in_flight: None,
                    };
                    self.read_change(incoming, key, change)?.0
                }
            };
        }
        Ok(readings)
    }

    /// Changes the reading if what looks like news only shows what became of one of the hub's writes: one that is
    /// in flight, unanswered, being retried or unconfirmed.
    fn compare_with_writes(
        &mut self,
        incoming: &IncomingEntity,
        record: &Record,
        replica: &Replica,
        in_flight: Option<&Value>,
        reading: &mut FieldReading,
    ) -> Result<(), EngineError> {
        let (field, theirs, held) = (reading.field, &reading.theirs, replica.view().value(reading.field.id));
        // A `full` channel also writes values that the source already holds. A flow reads a row before it writes
        // there, so if it finds such a field changed, a user did that, and not the write.
        let makes_entity = replica.outbox.in_flight.as_ref().is_some_and(|write| write.op.makes_entity());
        if let Some(sent) =
            in_flight.filter(|&sent| makes_entity || sent != held || incoming.entity.via.is_none())
            && let echo @ (EchoKind::Tidied | EchoKind::Shortened) = classify_echo(field, sent, &[], theirs)
        {
            reading.meaning = Meaning::Diverged(echo, sent.clone());
            return Ok(());
        }
        if self.unanswered_values(incoming, replica, field.id).iter().any(|sent| {
            same_value(self.model, field, replica.source, sent, theirs)
                || classify_echo(field, sent, &[], theirs) == EchoKind::Tidied
        }) {
            reading.meaning = Meaning::LateEcho;
            return Ok(());
        }
        // A write that seemed not to be taken may only have been late.
        if let Some(retried) = replica.retried_write(field.id)
            && classify_echo(field, retried, &[], theirs) == EchoKind::Tidied
        {
            reading.meaning = Meaning::Diverged(EchoKind::Tidied, retried.clone());
            return Ok(());
        }
        let Some(before) = replica.unconfirmed.get(field.id) else { return Ok(()) };
        // If a whole row lacks a value that its create carried, the system has not stored it. An entity that
        // carries nothing but the blank is a user's edit.
        let is_left_out = before.is_empty() && theirs.is_empty() && incoming.entity.fields.iter().len() > 1;
        // The write moved the row to a new parent, and the old one has been deleted since. A row that did not take
        // the write then shows no parent at all.
        let mut is_orphaned = false;
        for earlier in before.iter().filter(|_| field.has_references()) {
            is_orphaned |=
                self.only_drops_deleted(field, record, replica, earlier, theirs, incoming.entity.at)?;
        }
        let echo = if is_left_out || is_orphaned {
            EchoKind::NotTaken
        } else {
            classify_echo(field, held, before, theirs)
        };
        let is_outranked = record
            .slots
            .get(field.id)
            .is_some_and(|slot| survivorship::keeps_current_value(field, slot, replica.source, theirs));
        let is_own = replica.link().is_some_and(|link| link.given.get(field.id) == Some(theirs));
        reading.meaning = match (echo, reading.news()) {
            (EchoKind::Edit, _) => return Ok(()),
            // Here it can stay news, because it cannot undo the write: rankings will refuse it, or it will be
            // quarantined.
            (EchoKind::NotTaken, _) if is_outranked || !record.is_live() => return Ok(()),
            // A user's own integration is trusted to have written what it acknowledged, so the source has gone back
            // to its value since. A flow has only a status code, so there the write may have failed.
            (EchoKind::NotTaken, Some(news)) if is_own && incoming.entity.via.is_none() => {
                Meaning::Revert(news.clone())
            }
            _ => Meaning::Diverged(echo, held.clone()),
        };
        Ok(())
    }

    /// What the writes that got no answer carried in this field, unless a read has since shown what became of them.
    pub(super) fn unanswered_values<'r>(
        &mut self,
        incoming: &IncomingEntity,
        replica: &'r Replica,
        field: FieldId,
    ) -> &'r [Value] {
        let last_read = self.set.ledger(incoming.domain.id).source(replica.source).last_read_at;
        let unanswered =
            replica.outbox.unanswered.as_ref().filter(|unanswered| Some(unanswered.shown_by) >= last_read);
        unanswered.and_then(|unanswered| unanswered.values.get(field)).map_or(&[], Vec::as_slice)
    }

    /// Whether the row only lacks children that a flow may have deleted, on its way to deleting the row itself. That
    /// is no edit. If the record is restored, the children are written again.
    fn only_follows_own_delete(
        &self,
        domain: &Domain,
        field: &Field,
        (record, replica): (&Record, &Replica),
        theirs: &Value,
    ) -> bool {
        let is_in_flight = replica.outbox.in_flight.as_ref().is_some_and(|write| write.op == Op::Delete);
        let is_due = replica.outbox.status.as_ref().is_some_and(|status| status.op == Op::Delete);
        let deletes_children_first = |flow: &HubFlow| {
            flow.with.deactivate.is_none()
                && flow.fields_written_apart().any(|name| name == field.name.as_str())
        };
        let held = replica.view().value(field.id).items();
        (is_in_flight || is_due && !record.is_live())
            && self.model.has_flow(domain, replica.source, deletes_children_first)
            && (theirs.is_empty() || field.list && theirs.items().iter().all(|item| held.contains(item)))
    }

    /// Whether the source has only dropped its references to entities that it has deleted. That is no news. The
    /// deleted entity's record may have been restored or have other entities, and the field may have a newer value
    /// that the source has yet to be sent.
    fn only_drops_deleted(
        &mut self,
        field: &Field,
        record: &Record,
        replica: &Replica,
        held: &Value,
        theirs: &Value,
        at: Option<Moment>,
    ) -> Result<bool, EngineError> {
        if references_in(field, theirs).len() >= references_in(field, held).len()
            || record
                .slots
                .get(field.id)
                .is_some_and(|slot| slot.source == replica.source && has_pending(field, &slot.value))
            || self.domain(record.id.domain())?.is_fed_by_subscription(replica.source)
        {
            return Ok(false);
        }
        let held_at = replica.link().and_then(|link| link.clock.fields.get(field.id).copied());
        let rest = map_references(field, held, &mut |kind, reference| {
            let key = match reference {
                Reference::Foreign(id) => {
                    IdScheme::of(self.model, kind, replica.source).target(id).into_link()
                }
                _ => None,
            };
            let Some(key) = key.filter(|key| key.source == replica.source) else {
                return Ok(Some(reference.clone()));
            };
            let is_deleted = match self.linked(&key)? {
                Some((target, index)) => {
                    let copy = &target.replicas[index];
                    let deleted = copy.link().and_then(|link| link.clock.deleted);
                    let is_between = deleted.is_some() && held_at <= deleted && deleted <= at;
                    let may_be_deleted = copy.row_evidence().is_some_and(|row| row.may_be_deleted);
                    copy.may_lack_copy() || may_be_deleted || is_between
                }
                None => self.set.tombstone(&key)?.is_some_and(|tombstone| tombstone.merged_into.is_none()),
            };
            Ok::<_, EngineError>((!is_deleted).then(|| reference.clone()))
        })?;
        Ok(same_value(self.model, field, replica.source, &rest, theirs))
    }

    /// The meaning of a value that differs from the view, and its [`FieldReading::uncontested`].
    fn read_change(
        &mut self,
        incoming: &IncomingEntity,
        key: &EntityKey,
        change @ FieldChange { field, given, record, replica, .. }: FieldChange,
    ) -> Result<(Meaning, Option<Value>), EngineError> {
        let (current, held) = (record.value(field.id), replica.view().get(field.id));
        if !field.has_references() && !field.merges_items() {
            return Ok((Meaning::News(field.completed(key.source, given.over(current), current)), None));
        }
        let refers_to =
            |id| references_in(field, current).iter().any(|(_, known)| **known == Reference::Record(id));
        let cycles = std::mem::take(&mut self.entry_cycles);
        let found = |target: &Target, located| match (target, located) {
            (Target::Link(link), _) if link == key => Some(record.id),
            (_, Some((id, true))) => Some(id),
            // To name an end-dated record is no news if the record refers to it already.
            (_, Some((id, false))) => refers_to(id).then_some(id),
            (Target::Link(link), None) => cycles.record_of_member(link),
            _ => None,
        };
        let value = self.requested_value(incoming, change, &found);
        self.entry_cycles = cycles;
        let (value, uncontested) = value?;
        // A source that drops its reference to an end-dated record is only following the delete.
        // A publisher keeps such references, so when it drops one it means to.
        let follows_delete = !self.domain(key.domain)?.is_fed_by_subscription(key.source)
            && value != *current
            && value == self.without_end_dated(field, current)?
            && held.map_or(Ok(false), |held| self.keeps_live_references(field, key.source, held, &value))?;
        Ok(if follows_delete { (Meaning::Known, None) } else { (Meaning::News(value), uncontested) })
    }

    /// Whether the new value keeps every reference to a live record that the source held. If the source was never
    /// sent the end-dated record, it may have held a live one instead, and dropping that is an edit.
    fn keeps_live_references(
        &mut self,
        field: &Field,
        source: SourceId,
        held: &Value,
        value: &Value,
    ) -> Result<bool, EngineError> {
        let held = self.resolve(field, source, held, &live_or_not)?;
        let (live, kept) = (self.without_end_dated(field, &held)?, references_in(field, value));
        Ok(references_in(field, &live).iter().all(|one| kept.contains(one)))
    }

    /// Whether a source's value means the same as the record's.
    pub(crate) fn means_same_as(
        &mut self,
        field: &Field,
        source: SourceId,
        theirs: &Value,
        golden: &Value,
    ) -> Result<bool, EngineError> {
        let golden = &*field.shown_in(source, golden);
        if !field.has_references() {
            return Ok(same_items(field, theirs, golden));
        }
        let theirs = self.resolve(field, source, theirs, &live_or_not)?;
        Ok(same_items(field, &theirs, golden) || same_items(field, &theirs, &self.repoint(field, golden)?))
    }
}
