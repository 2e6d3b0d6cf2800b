//! Decides what an upsert does to its record. Nothing is written until the decision stands, so a
//! quarantined entity leaves no trace, and a decision can be tried out.

use crosstie_model::{Domain, Field, FieldUpdate, Fields, RecordId, Reference, SourceId, Value};

use super::{
    Arrival,
    draft::Draft,
    find::Found,
    news::{Blanks, Meaning, Reading},
    shown_text,
};
use crate::{
    Cause, Conflict, ConflictCause, Displaced, Engine, EntityKey, Fault, Identity, Link, LinkOrigin, Nuance,
    Op, Outcome, Presence, Problem, Record, Replica, Side, Slot, Verdict,
    outbound::{Echo, Unheld, Witness},
    references::{Naming, Target, has_pending, live_or_not, references_in},
};

impl<'a> Engine<'a> {
    pub(super) fn decide(&mut self, arrival: &Arrival<'a, '_>) -> Result<Result<Draft, Problem>, Fault> {
        let invalid = arrival.entity.problems.first().cloned();
        let Some(identity) = &arrival.entity.identity else {
            return Ok(Err(invalid.expect("an entity without an ID has a problem")));
        };
        let key = arrival.key_of(identity);
        if let Some(problem) = self.doubt_of_inherited_link(arrival, &key)?.or(invalid) {
            return Ok(Err(problem));
        }
        let (mut draft, blanks) = match self.find(arrival, &key)? {
            Ok(found) if let Some(problem) = arrival.lacks_review(&found) => return Ok(Err(problem)),
            Ok(found) => self.start_draft(arrival, identity, found),
            Err(problem) => return Ok(Err(problem)),
        };
        let readings =
            self.read_news(arrival, &key, &draft.record, &draft.record.replicas[draft.place], blanks)?;
        if !draft.record.is_live() {
            return Ok(draft.meet_end_dated(arrival, readings, blanks));
        }
        if let Some(outranked) =
            readings.iter().find(|reading| draft.is_outranked_by_empty(key.source, reading))
        {
            draft.reject_whole(arrival, outranked, &readings);
            return Ok(Ok(draft));
        }
        let mut changed = false;
        for reading in &readings {
            changed |= self.weigh(arrival, &mut draft, reading)?;
        }
        if draft.outcome == Outcome::Unchanged && changed {
            draft.outcome = Outcome::Updated;
        } else if draft.outcome == Outcome::Unchanged && !draft.rejected_fields.is_empty() {
            draft.outcome = Outcome::Rejected;
        }
        draft.nuance = (draft.outcome == Outcome::Linked && changed).then_some(Nuance::ChangedValues);
        draft.remember(arrival, &readings);
        let lacks_approval = || match self.set.known_record(draft.record.id) {
            _ if draft.outcome == Outcome::Created => arrival.lacks_approval_to_create(&draft.record),
            before => (arrival.lacks_approval_to_update(&*before.filter(|_| changed)?, &draft.record))
                .map(|problem| Problem { nuance: Some(Nuance::OfUpdate), ..problem }),
        };
        let problem =
            lacks_required(arrival.domain, &draft.record).or_else(|| self.unknown_reference(&readings));
        Ok(problem.or_else(lacks_approval).map_or(Ok(draft), Err))
    }

    fn start_draft(&mut self, arrival: &Arrival, identity: &Identity, found: Found) -> (Draft, Blanks) {
        let (domain, source) = (arrival.domain.id, arrival.source.id);
        let (mut record, origin, outcome) = match found {
            Found::Linked(record, place) => {
                return (
                    Draft::new(Record::clone(&record), place, Outcome::Unchanged, self.now),
                    Blanks::Clear,
                );
            }
            Found::Matched(record, origin) => (Record::clone(&record), origin, Outcome::Linked),
            Found::Nothing => {
                let stamp = self.stamp(Some(source), Some(arrival.transaction()));
                let ledger = self.set.ledger(domain);
                let mut record = Record::new(RecordId::new(domain, ledger.serials.records + 1), stamp);
                record.possible_echo = ledger.creates_in_flight(source);
                (record, LinkOrigin::Created, Outcome::Created)
            }
        };
        record.apart.retain(|(of, key)| *of != source || *key != identity.key);
        let bridged =
            if let LinkOrigin::Scored(scoring) = &origin { scoring.bridged.clone() } else { Vec::new() };
        let inherited = arrival.inherited_view(&record, &origin);
        let (place, blanks) =
            record.link_to(source, Link::new(identity.clone(), origin, self.now), &arrival.entity.fields);
        if let Some(view) = inherited {
            record.replicas[place].view = view;
        }
        (Draft { bridged, ..Draft::new(record, place, outcome, self.now) }, blanks)
    }

    /// Lets one field's news stand against the record's value, and says whether that changed.
    fn weigh(&mut self, arrival: &Arrival, draft: &mut Draft, reading: &Reading) -> Result<bool, Fault> {
        let (field, source) = (reading.field, arrival.source.id);
        let current = draft.record.value(field.id);
        let value = match &reading.meaning {
            Meaning::News(value) | Meaning::Revert(value) => value,
            Meaning::Unheld(echo, sent) => {
                return self.keep_written(arrival, draft, reading, *echo, sent).map(|()| false);
            }
            Meaning::LateEcho => {
                let conflict =
                    self.unheld_conflict(&draft.record, draft.place, field, &reading.theirs, None)?;
                draft.conflicts.extend(conflict);
                return Ok(false);
            }
            Meaning::NeverHeld if current.is_empty() => &Value::Empty,
            Meaning::NeverHeld | Meaning::Known => return Ok(false),
        };
        // A blank is no opinion, unless it clears what the source held or says that the entity refers to nothing.
        // Nor is what may only be the echo of a create.
        let is_in_create = draft.is_sent_in_another_create(field.id, value);
        let may_be_echo = !value.is_empty() && is_in_create;
        // Nor is a blank that a restore left, the late echo of a write that seemed not to be taken, or what an entity
        // of an end-dated record was only sent.
        let friction = draft.record.replicas[draft.place].friction.get(field.id);
        let was_sent =
            friction.and_then(|one| one.retried.as_ref()).is_some_and(|one| one.value == reading.theirs)
                || arrival.only_received.contains(&field.id);
        let is_opinion = field.ranking.is_some() && !has_pending(field, value) && !is_in_create && !was_sent;
        let slot = |agreement| Slot {
            value: value.clone(),
            source,
            transaction: Some(arrival.transaction()),
            agreement,
        };
        if value == current {
            if is_opinion && (reading.news().is_some() || field.has_references()) {
                let mut agreed = draft.record.slots.remove(field.id).unwrap_or_else(|| slot(Vec::new()));
                agreed.agreement.extend((!agreed.agreement.contains(&source)).then_some(source));
                draft.record.slots.set(field.id, agreed);
            }
            return Ok(false);
        }
        let was_backed =
            draft.record.slots.get(field.id).is_some_and(|slot| slot.agreement.contains(&source));
        if let Some(slot) = draft.record.slots.get_mut(field.id) {
            slot.agreement.retain(|&agreeing| agreeing != source);
            if slot.outranks(field, source) {
                draft.refuse(reading);
                return Ok(false);
            }
        }
        let replaced = draft.record.slots.get(field.id).cloned();
        let mut conflict = None;
        if let Some((replaced, cause)) = replaced.as_ref().zip(draft.doubt(arrival, reading, self.now)) {
            let kept = Side { source, value: value.clone() };
            let listed = self.conflict(draft.record.id, field.id, kept, replaced.side());
            conflict = Some(listed.id);
            draft.conflicts.push(Conflict { cause: Some(cause), ..listed });
        } else if let Some(replaced) = replaced
            .as_ref()
            .filter(|replaced| may_be_echo || draft.is_rival(arrival, field, replaced, was_backed))
        {
            let replica = &mut draft.record.replicas[draft.place];
            // A steward who fills in a field of a quarantined entity may not know that the record has a newer value.
            if arrival.is_filled_in(field) && !replaced.value.is_empty()
                || may_be_echo
                || arrival.may_have_missed_write(replica, field.id)
                || arrival.is_older_than_view(replica, field.id)
                || !self.has_seen(field, replica, &replaced.value, value)?
            {
                let kept = Side { source, value: value.clone() };
                let listed = self.conflict(draft.record.id, field.id, kept, replaced.side());
                conflict = Some(listed.id);
                draft.conflicts.push(listed);
            } else if let Some(create) =
                replica.outbox.flight.as_mut().filter(|flight| flight.op == Op::Create)
                && !replaced.value.is_empty()
                // What it replaces a second time is its own first edit.
                && !create.presumed_seen.contains(field.id)
            {
                create.presumed_seen.set(field.id, replaced.side());
            }
        }
        if let Some(flight) = &mut draft.record.replicas[draft.place].outbox.flight {
            let displaced =
                Displaced { slot: replaced, theirs: reading.theirs.clone(), golden: value.clone(), conflict };
            flight.displaced.set(field.id, displaced);
            flight.refused.remove(field.id);
        }
        draft.record.slots.set(field.id, slot(is_opinion.then_some(source).into_iter().collect()));
        Ok(true)
    }

    /// The record keeps its value against what the source made of it. Whatever a user may have typed is listed.
    fn keep_written(
        &mut self,
        arrival: &Arrival,
        draft: &mut Draft,
        reading: &Reading,
        echo: Echo,
        sent: &Value,
    ) -> Result<(), Fault> {
        let (field, theirs) = (reading.field, &reading.theirs);
        let (record, place, unheld) = (&mut draft.record, draft.place, Unheld { field, sent, theirs });
        if echo == Echo::NotTaken {
            // A write that is in flight already is not the second try.
            record.replicas[place]
                .outbox
                .flight
                .iter_mut()
                .for_each(|flight| flight.refused.set(field.id, ()));
            draft.conflicts.extend(self.not_taken(record, place, unheld, Witness::Entity)?);
            return Ok(());
        }
        let golden = self.as_recorded(record, place, unheld)?;
        let replica = &mut record.replicas[place];
        replica.note_alteration(field.id, golden, theirs.clone());
        let written_at = replica.link().and_then(|link| link.clock.fields.get(field.id).copied());
        let is_touched_since = match &mut replica.outbox.flight {
            Some(flight) if flight.values.get(field.id) == Some(sent) => {
                flight.tidied.set(field.id, theirs.clone());
                false
            }
            _ => written_at.is_some() && arrival.entity.at > written_at,
        };
        let would_lose =
            record.slots.get(field.id).is_some_and(|slot| slot.outranks(field, arrival.source.id));
        if would_lose {
            draft.rejected_fields.push(field.name.clone());
        } else if echo == Echo::Shortened || is_touched_since {
            draft.conflicts.extend(self.unheld_conflict(
                record,
                place,
                field,
                theirs,
                Some(ConflictCause::Altered),
            )?);
        }
        Ok(())
    }

    /// Whether the source holds as much of this value as `new` replaces, be the write in flight to it done or not.
    fn has_seen(
        &mut self,
        field: &Field,
        replica: &Replica,
        value: &Value,
        new: &Value,
    ) -> Result<bool, Fault> {
        let held = replica.view.value(field.id);
        let written = replica.being_written(field.id).unwrap_or(held);
        let mut holds = |theirs| -> Result<bool, Fault> {
            Ok(self.stands_for(field, replica.source, theirs, value)?
                || !field.members().is_empty()
                    && new.replaces_only(value, &self.resolve(field, replica.source, theirs, &live_or_not)?))
        };
        Ok(holds(held)? && holds(written)?)
    }

    fn unknown_reference(&self, readings: &[Reading]) -> Option<Problem> {
        let mut first = None;
        let mut awaits = Vec::new();
        for (field, news) in readings.iter().filter_map(|reading| Some((reading.field, reading.news()?))) {
            for (kind, reference) in
                references_in(field, news).into_iter().filter(|(kind, _)| kind.enforce_incoming)
            {
                let Reference::Pending { source, id } = reference else { continue };
                let naming = Naming::of(self.model, kind, *source);
                let target = naming.target(id);
                if matches!(&target, Target::Link(key) if self.promised.contains_key(key)) {
                    continue;
                }
                awaits.extend(target.into_link());
                first.get_or_insert_with(|| {
                    let (name, id, to) = (&field.name, shown_text(id), &kind.to);
                    let message = match naming {
                        Naming::LinksOf(_, namer) => format!(
                            "`{name}` is {id}, and {} has no live entity of {to} with that ID. \
                             This one goes on by itself once that has arrived.",
                            namer.name
                        ),
                        _ => format!(
                            "`{name}` is {id}, which is not the ID of a live record of {to}. Correct it."
                        ),
                    };
                    Problem::in_field(Cause::ReferenceUnknown, name, message)
                });
            }
        }
        first.map(|problem| Problem { awaits, ..problem })
    }

    /// A system that is sent no deletes shows every read the rows of records that have ended. Its links are not live,
    /// so only the draft shows that such a row is as it was.
    pub(super) fn only_repeats(&self, arrival: &Arrival, draft: &Draft) -> bool {
        let is_plain = arrival.is_polled && draft.outcome == Outcome::Unchanged && draft.conflicts.is_empty();
        let Some(known) = self.set.known_record(draft.record.id).filter(|known| is_plain && !known.is_live())
        else {
            return false;
        };
        let mut drafted = draft.record.clone();
        let (Some(old), Some(new)) =
            (known.replicas[draft.place].link(), drafted.replicas[draft.place].link_mut())
        else {
            return false;
        };
        new.last = old.last;
        old.digest == Some(arrival.entity.digest) && draft.set_aside.is_none() && drafted == *known
    }

    pub(super) fn carry_out(
        &mut self,
        arrival: &Arrival<'a, '_>,
        mut draft: Draft,
    ) -> Result<Verdict, Fault> {
        let mut verdict = arrival.verdict(draft.outcome, Some(draft.record.id));
        (verdict.rejected_fields, verdict.nuance) = (draft.rejected_fields, draft.nuance);
        if draft.outcome == Outcome::Created {
            self.set.ledger(arrival.domain.id).serials.records = draft.record.id.serial();
        }
        if let Some(link) = draft.record.replicas[draft.place].link_mut() {
            if link.since == self.now {
                self.take_tombstone(&arrival.key_of(&link.identity), link)?;
            }
            link.distrust_future(arrival.entity.at, self.now);
            let mut clock = arrival.clock.clone();
            clock.distrust_future(arrival.entity.at, self.now);
            link.clock.absorb(&clock);
        }
        draft.conflicts.into_iter().for_each(|conflict| self.list_conflict(conflict));
        let stamp = self.stamp(Some(arrival.source.id), Some(arrival.transaction()));
        let id = draft.record.id;
        self.save(arrival.domain, draft.record, stamp)?;
        self.merge_bridged(arrival.domain, id, &draft.bridged, stamp)?;
        if let Some((problem, raw)) = draft.set_aside {
            let mut corrections = arrival.corrections.clone();
            corrections.retain(|correction| raw.get(&correction.field).is_some());
            let entity = std::borrow::Cow::Owned(super::Entity::read(arrival.domain, arrival.source, raw));
            let rest = Arrival::new(arrival.domain, arrival.source, entity, arrival.transaction());
            let rest = self.quarantine(&Arrival { corrections, ..rest }, problem)?;
            (verdict.entry, verdict.cause) = (rest.entry, rest.cause);
        }
        Ok(verdict)
    }

    /// A new link takes over from the entity's tombstone, which it returns.
    pub(crate) fn take_tombstone(
        &mut self,
        key: &EntityKey,
        link: &mut Link,
    ) -> Result<Option<crate::Tombstone>, Fault> {
        let tombstone = self.set.tombstone(key)?;
        if let Some(tombstone) = &tombstone {
            link.clock.deleted = link.clock.deleted.max(tombstone.at);
            self.set.put_tombstone(key, None)?;
        }
        Ok(tombstone)
    }
}

impl Slot {
    /// Whether a source that ranks above `challenger` stands behind this value. A pending value has
    /// no agreement, and ranks as the source that gave it.
    pub(crate) fn outranks(&self, field: &Field, challenger: SourceId) -> bool {
        let Some(ranking) = &field.ranking else { return false };
        let giver = has_pending(field, &self.value).then_some(&self.source);
        self.agreement.iter().chain(giver).any(|&backer| ranking.rank(backer) < ranking.rank(challenger))
    }
}

impl Record {
    /// Gives an entity its replica. The echo of a create takes over that create's, and what was
    /// delivered is then its view. After a merge there may be several creates, and the most alike is taken.
    pub(crate) fn link_to(
        &mut self,
        source: SourceId,
        link: Link,
        values: &Fields<FieldUpdate>,
    ) -> (usize, Blanks) {
        let presence = Presence::Linked(Box::new(link));
        let differences = |sent: &Fields| {
            values
                .iter()
                .filter(|(field, given)| given.over(sent.value(*field)) != *sent.value(*field))
                .count()
        };
        let own = self.replicas.iter().enumerate().filter(|(_, replica)| replica.source == source);
        let creates =
            own.filter_map(|(place, replica)| Some((differences(replica.unclaimed_create()?), place)));
        let echoed = creates.min().map(|(_, place)| place);
        if let Some(place) = echoed {
            let replica = &mut self.replicas[place];
            if let (Presence::Absent, Some(flight)) = (&replica.presence, &replica.outbox.flight) {
                replica.view = flight.values.clone();
            }
            replica.presence = presence;
            return (place, Blanks::ClearNothing);
        }
        self.replicas.retain(|r| r.source != source || r.link().is_some() || r.outbox.flight.is_some());
        (self.add_replica(source, presence), Blanks::Clear)
    }
}

pub(crate) fn lacks_required(domain: &Domain, record: &Record) -> Option<Problem> {
    let (field, gap) = domain
        .fields
        .iter()
        .find_map(|field| Some((field, field.missing_required(record.value(field.id))?)))?;
    let message =
        format!("`{gap}` is required, and the record would be left without it. Send a value for it.");
    Some(Problem::in_field(Cause::RequiredField, &field.name, message))
}
