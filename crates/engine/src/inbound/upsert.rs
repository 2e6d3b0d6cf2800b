//! Decides what an upsert does to its record. Nothing is written until the decision stands, so a
//! quarantined entity leaves no trace, and a decision can be tried out.

use crosstie_model::{Domain, FieldUpdate, Fields, RecordId, Reference, SourceId, Value};

use super::{
    IncomingEntity,
    crossing::{Crossing, Replacement},
    draft::Draft,
    find::MatchResult,
    news::{BlankPolicy, FieldReading, Meaning},
    shown_text,
};
use crate::{
    Cause, Conflict, ConflictCause, Displaced, Engine, EngineError, EntityKey, Identity, Link, LinkOrigin,
    Nuance, Op, Outcome, Problem, Record, Side, Slot, Verdict,
    lists::same_items,
    outbound::{Divergence, EchoKind, LearnedFrom},
    references::{IdScheme, Target, references_in},
    survivorship,
};

impl<'a> Engine<'a> {
    pub(super) fn decide(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
    ) -> Result<Result<Draft, Problem>, EngineError> {
        let invalid = incoming.entity.problems.first().cloned();
        let Some(identity) = &incoming.entity.identity else {
            return Ok(Err(invalid.expect("an entity without an ID has a problem")));
        };
        let key = incoming.key_of(identity);
        if let Some(problem) = self.check_inherited_link(incoming, &key)?.or(invalid) {
            return Ok(Err(problem));
        }
        let (mut draft, blanks) = match self.find(incoming, &key)? {
            Ok(found) if let Some(problem) = incoming.lacks_review(&found) => return Ok(Err(problem)),
            Ok(found) => self.start_draft(incoming, identity, found),
            Err(problem) => return Ok(Err(problem)),
        };
        let readings =
            self.read_news(incoming, &key, &draft.record, &draft.record.replicas[draft.index], blanks)?;
        if !draft.record.is_live() {
            return Ok(draft.apply_to_end_dated(incoming, readings, blanks));
        }
        if let Some(outranked) =
            readings.iter().find(|reading| draft.is_outranked_by_empty(key.source, reading))
        {
            draft.reject_outranked_reference(incoming, outranked, &readings);
            return Ok(Ok(draft));
        }
        let mut changed = false;
        for reading in &readings {
            changed |= self.apply_news(incoming, &mut draft, reading)?;
            // The record has kept that part. But a user may have put the old one back, so the list is listed.
            let (record, field) = (&draft.record, reading.field);
            if reading.news().is_some()
                && incoming.shows_untaken_part(&record.replicas[draft.index], field, &reading.theirs)
            {
                let cause = Some(ConflictCause::NotTaken);
                let conflict = self.conflict_with_held(record, draft.index, field, &reading.theirs, cause)?;
                draft.conflicts.extend(conflict);
            }
        }
        if draft.outcome == Outcome::Unchanged && changed {
            draft.outcome = Outcome::Updated;
        } else if draft.outcome == Outcome::Unchanged && !draft.rejected_fields.is_empty() {
            draft.outcome = Outcome::Rejected;
        }
        draft.nuance = (draft.outcome == Outcome::Linked && changed).then_some(Nuance::ChangedValues);
        draft.remember(incoming, &readings);
        let lacks_approval = || match self.set.known_record(draft.record.id) {
            _ if draft.outcome == Outcome::Created => incoming.lacks_approval_to_create(&draft.record),
            before => (incoming.lacks_approval_to_update(&*before.filter(|_| changed)?, &draft.record))
                .map(|problem| Problem { nuance: Some(Nuance::OfUpdate), ..problem }),
        };
        let problem =
            lacks_required(incoming.domain, &draft.record).or_else(|| self.unknown_reference(&readings));
        Ok(problem.or_else(lacks_approval).map_or(Ok(draft), Err))
    }

    fn start_draft(
        &mut self,
        incoming: &IncomingEntity,
        identity: &Identity,
        found: MatchResult,
    ) -> (Draft, BlankPolicy) {
        let (domain, source) = (incoming.domain.id, incoming.source.id);
        let (mut record, origin, outcome) = match found {
            MatchResult::Linked(record, index) => {
                return (
                    Draft::new(Record::clone(&record), index, Outcome::Unchanged, self.now),
                    BlankPolicy::Clear,
                );
            }
            MatchResult::Matched(record, origin) => (Record::clone(&record), origin, Outcome::Linked),
            MatchResult::Nothing => {
                let stamp = self.stamp(Some(source), Some(incoming.transaction()));
                let ledger = self.set.ledger(domain);
                let mut record = Record::new(RecordId::new(domain, ledger.serials.records + 1), stamp);
                record.possible_echo = ledger.creates_in_flight(source);
                (record, LinkOrigin::Created, Outcome::Created)
            }
        };
        record.separated.retain(|(of, key)| *of != source || *key != identity.key);
        let bridged =
            if let LinkOrigin::Scored(scoring) = &origin { scoring.bridged.clone() } else { Vec::new() };
        let inherited = incoming.inherited_view(&record, &origin);
        let (index, blanks) =
            record.link_to(source, Link::new(identity.clone(), origin, self.now), &incoming.entity.fields);
        if let Some(view) = inherited {
            *record.replicas[index].view_mut() = view;
        }
        (Draft { bridged, ..Draft::new(record, index, outcome, self.now) }, blanks)
    }

    /// Applies one field's news to the draft, if survivorship lets it win. Returns whether the record's value
    /// changed.
    fn apply_news(
        &mut self,
        incoming: &IncomingEntity,
        draft: &mut Draft,
        reading: &FieldReading,
    ) -> Result<bool, EngineError> {
        let (field, source) = (reading.field, incoming.source.id);
        let current = draft.record.value(field.id);
        let value = match &reading.meaning {
            Meaning::News(value) | Meaning::Revert(value) => value,
            Meaning::Diverged(echo, sent) => {
                return self.keep_written(incoming, draft, reading, *echo, sent).map(|()| false);
            }
            Meaning::LateEcho => {
                let conflict =
                    self.conflict_with_held(&draft.record, draft.index, field, &reading.theirs, None)?;
                draft.conflicts.extend(conflict);
                return Ok(false);
            }
            // Such a blank erases nothing. But where a ranked reference is empty too, the source comes to agree with it.
            Meaning::NeverHeld if current.is_empty() => &Value::Empty,
            Meaning::NeverHeld | Meaning::Known => return Ok(false),
        };
        // A value counts as the source's opinion, which puts its rank behind it, only if its users chose it. A
        // blank counts only where it clears what the source held, or says that the entity refers to nothing. A
        // value that another create in flight carries may only be that create's echo.
        let is_in_create = draft.is_sent_in_another_create(field.id, value);
        let may_be_echo = !value.is_empty() && is_in_create;
        // Nor does the late echo of a write that is being retried count, or a value that the entity was only sent
        // for a record that has since been end-dated.
        let was_sent = draft.record.replicas[draft.index].retried_write(field.id) == Some(&reading.theirs)
            || incoming.only_received.contains(&field.id);
        let is_opinion = survivorship::keeps_agreement(field, value) && !is_in_create && !was_sent;
        let slot = |agreement| Slot {
            value: value.clone(),
            source,
            transaction: Some(incoming.transaction()),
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
            // The source now holds another value, so it no longer backs the record's, even if its own is refused.
            slot.agreement.retain(|&agreeing| agreeing != source);
            if survivorship::keeps_current_value(field, slot, source, value) {
                draft.refuse(reading);
                return Ok(false);
            }
        }
        let replaced = draft.record.slots.get(field.id).cloned();
        let (mut next, mut conflict) = (slot(is_opinion.then_some(source).into_iter().collect()), None);
        let mut has_lost = false;
        if let Some(replaced) = &replaced {
            let replacement = Replacement { reading, value, replaced, was_backed };
            let crossing = self.crossing(incoming, draft, replacement)?;
            let listed = draft.conflicts.len();
            if let Some(Crossing { result, lost_to: Some(winner), won_against }) = crossing {
                let mut list = |winner, lost| {
                    let kept = Side { source: winner, value: result.clone() };
                    draft.conflicts.push(self.conflict(draft.record.id, field.id, kept, lost));
                };
                list(winner, Side { source, value: value.clone() });
                if let Some(loser) = won_against {
                    list(source, Side { source: loser, value: replacement.if_lost().clone() });
                }
                (has_lost, next.value, next.agreement) = (true, result, replaced.agreement.clone());
            } else {
                let loser = crossing.and_then(|crossing| crossing.won_against);
                let conflict = self.conflict_of_replaced(incoming, draft, replacement, loser, may_be_echo)?;
                draft.conflicts.extend(conflict);
            }
            conflict = draft.conflicts.get(listed).map(|conflict| conflict.id);
        }
        let is_changed = next.value != *draft.record.value(field.id);
        let replica = &mut draft.record.replicas[draft.index];
        replica.note_crossing(field.id, has_lost);
        if let Some(write) = &mut replica.outbox.in_flight {
            let displaced = Displaced {
                slot: replaced,
                theirs: reading.theirs.clone(),
                golden: next.value.clone(),
                conflict,
            };
            write.displaced.set(field.id, displaced);
            write.refused.remove(field.id);
        }
        if has_lost {
            draft.leave_untaken(field);
        }
        if is_changed {
            draft.record.slots.set(field.id, next);
        }
        Ok(is_changed)
    }

    /// The conflict to list, if any, for a value that news is about to replace. If the two have crossed,
    /// `loser` is the source that stood for that value.
    fn conflict_of_replaced(
        &mut self,
        incoming: &IncomingEntity,
        draft: &mut Draft,
        replacement @ Replacement { reading, value, replaced, was_backed }: Replacement,
        loser: Option<SourceId>,
        may_be_echo: bool,
    ) -> Result<Option<Conflict>, EngineError> {
        let (field, replica) = (reading.field, &draft.record.replicas[draft.index]);
        if same_items(field, value, &replaced.value) {
            return Ok(None);
        }
        let cause = draft.doubt(incoming, reading, self.now);
        let may_conflict = draft.may_conflict_with(incoming, field, (replaced, value), was_backed);
        // A steward who fills in a field of a quarantined entity may not know that the record has a newer value.
        let may_be_unseen = may_conflict
            && (incoming.is_filled_in(field) && !replaced.value.is_empty()
                || incoming.is_older_than_view(replica, field.id)
                || self.may_have_been_hidden(incoming, replica, replacement)?);
        let lost = match loser {
            _ if cause.is_some() || may_be_echo || may_be_unseen => replaced.side(),
            Some(source) => Side { source, value: replacement.if_lost().clone() },
            _ => {
                let write = draft.record.replicas[draft.index].outbox.in_flight.as_mut();
                if let Some(create) = write.filter(|write| may_conflict && write.op == Op::Create)
                    && !replaced.value.is_empty()
                    // The second time, what it replaces is its own first edit, so only the first is kept.
                    && !create.presumed_seen.contains(field.id)
                {
                    create.presumed_seen.set(field.id, replaced.side());
                }
                return Ok(None);
            }
        };
        let kept = Side { source: incoming.source.id, value: value.clone() };
        Ok(Some(Conflict { cause, ..self.conflict(draft.record.id, field.id, kept, lost) }))
    }

    /// Keeps the record's value, where the source holds an altered form of it or still the old one. If a user could
    /// have typed what the source holds, it is listed.
    fn keep_written(
        &mut self,
        incoming: &IncomingEntity,
        draft: &mut Draft,
        reading: &FieldReading,
        echo: EchoKind,
        sent: &Value,
    ) -> Result<(), EngineError> {
        let (field, theirs) = (reading.field, &reading.theirs);
        let (record, index, divergence) =
            (&mut draft.record, draft.index, Divergence { field, sent, theirs });
        if echo == EchoKind::NotTaken {
            // A write that is already in flight was fetched before this was known, so it does not count as the
            // retry.
            record.replicas[index]
                .outbox
                .in_flight
                .iter_mut()
                .for_each(|write| write.refused.set(field.id, ()));
            draft.conflicts.extend(self.not_taken(record, index, divergence, LearnedFrom::Entity)?);
            return Ok(());
        }
        let golden = self.sent_in_record_terms(record, index, divergence)?;
        let replica = &mut record.replicas[index];
        replica.note_alteration(field.id, golden, theirs.clone());
        let written_at = replica.link().and_then(|link| link.clock.fields.get(field.id).copied());
        let is_touched_since = match &mut replica.outbox.in_flight {
            Some(write) if write.values.get(field.id) == Some(sent) => {
                write.tidied.set(field.id, theirs.clone());
                false
            }
            _ => written_at.is_some() && incoming.entity.at > written_at,
        };
        let would_lose = record
            .slots
            .get(field.id)
            .is_some_and(|slot| survivorship::keeps_current_value(field, slot, incoming.source.id, theirs));
        if would_lose {
            draft.rejected_fields.push(field.name.clone());
        } else if echo == EchoKind::Shortened || is_touched_since {
            draft.conflicts.extend(self.conflict_with_held(
                record,
                index,
                field,
                theirs,
                Some(ConflictCause::Altered),
            )?);
        }
        Ok(())
    }

    fn unknown_reference(&self, readings: &[FieldReading]) -> Option<Problem> {
        let mut first = None;
        let mut awaits = Vec::new();
        for (field, news) in readings.iter().filter_map(|reading| Some((reading.field, reading.news()?))) {
            for (kind, reference) in
                references_in(field, news).into_iter().filter(|(kind, _)| kind.enforce_incoming)
            {
                let Reference::Pending { source, id } = reference else { continue };
                let id_scheme = IdScheme::of(self.model, kind, *source);
                let target = id_scheme.target(id);
                if matches!(&target, Target::Link(key) if self.entry_cycles.has_member(key)) {
                    continue;
                }
                awaits.extend(target.into_link());
                first.get_or_insert_with(|| {
                    let (name, id, to) = (&field.name, shown_text(id), &kind.to);
                    let message = match id_scheme {
                        IdScheme::LinksOf(_, id_source) => format!(
                            "`{name}` is {id}, and {} has no live entity of {to} with that ID. \
                             This one goes on by itself once that has arrived.",
                            id_source.name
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

    /// Whether the entity is a row of an end-dated record, read again without any change. A system that is sent no
    /// deletes shows such rows to every read. The digest's shortcut is only for live records, so here the draft is
    /// compared instead.
    pub(super) fn repeats_ended_row(&self, incoming: &IncomingEntity, draft: &Draft) -> bool {
        let is_plain =
            incoming.is_polled && draft.outcome == Outcome::Unchanged && draft.conflicts.is_empty();
        let Some(known) = self.set.known_record(draft.record.id).filter(|known| is_plain && !known.is_live())
        else {
            return false;
        };
        let mut drafted = draft.record.clone();
        let (Some(old), Some(new)) =
            (known.replicas[draft.index].link(), drafted.replicas[draft.index].link_mut())
        else {
            return false;
        };
        new.last = old.last;
        old.digest() == Some(incoming.entity.digest) && draft.set_aside.is_none() && drafted == *known
    }

    pub(super) fn apply_draft(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        mut draft: Draft,
    ) -> Result<Verdict, EngineError> {
        let mut verdict = incoming.verdict(draft.outcome, Some(draft.record.id));
        (verdict.rejected_fields, verdict.nuance) = (draft.rejected_fields, draft.nuance);
        if draft.outcome == Outcome::Created {
            self.set.ledger(incoming.domain.id).serials.records = draft.record.id.serial();
        }
        if let Some(link) = draft.record.replicas[draft.index].link_mut() {
            if link.since == self.now {
                self.take_tombstone(&incoming.key_of(&link.identity), link)?;
            }
            link.distrust_future(incoming.entity.at, self.now);
            let mut clock = incoming.clock.clone();
            clock.distrust_future(incoming.entity.at, self.now);
            link.clock.absorb(&clock);
        }
        let provisional = draft.conflicts.iter().filter(|conflict| conflict.is_provisional(incoming.domain));
        draft.record.provisional_conflicts.extend(provisional.map(|conflict| conflict.id));
        draft.conflicts.into_iter().for_each(|conflict| self.list_conflict(conflict));
        let stamp = self.stamp(Some(incoming.source.id), Some(incoming.transaction()));
        let id = draft.record.id;
        self.save(incoming.domain, draft.record, stamp)?;
        self.merge_bridged(incoming.domain, id, &draft.bridged, stamp)?;
        if let Some((problem, raw)) = draft.set_aside {
            let mut corrections = incoming.corrections.clone();
            corrections.retain(|correction| raw.get(&correction.field).is_some());
            let entity = std::borrow::Cow::Owned(super::Entity::read(incoming.domain, incoming.source, raw));
            let rest = IncomingEntity::new(incoming.domain, incoming.source, entity, incoming.transaction());
            let rest = self.quarantine(&IncomingEntity { corrections, ..rest }, problem)?;
            (verdict.entry, verdict.cause) = (rest.entry, rest.cause);
        }
        Ok(verdict)
    }

    /// Removes and returns the tombstone of an entity that is getting a link. The link keeps the time of the
    /// delete.
    pub(crate) fn take_tombstone(
        &mut self,
        key: &EntityKey,
        link: &mut Link,
    ) -> Result<Option<crate::Tombstone>, EngineError> {
        let tombstone = self.set.tombstone(key)?;
        if let Some(tombstone) = &tombstone {
            link.clock.deleted = link.clock.deleted.max(tombstone.at);
            self.set.put_tombstone(key, None)?;
        }
        Ok(tombstone)
    }
}

impl Record {
    /// Gives an entity its replica, and returns the index. If the source has a create with no link yet, the entity
    /// is taken for its echo, and starts with what that delivered as its view. After a merge there may be several
    /// such creates, and the most alike is taken.
    pub(crate) fn link_to(
        &mut self,
        source: SourceId,
        link: Link,
        values: &Fields<FieldUpdate>,
    ) -> (usize, BlankPolicy) {
        let differences = |sent: &Fields| {
            values
                .iter()
                .filter(|(field, given)| given.over(sent.value(*field)) != *sent.value(*field))
                .count()
        };
        let own = self.replicas.iter().enumerate().filter(|(_, replica)| replica.source == source);
        let creates =
            own.filter_map(|(index, replica)| Some((differences(replica.unclaimed_create()?), index)));
        let echoed = creates.min().map(|(_, index)| index);
        if let Some(index) = echoed {
            self.replicas[index].attach_link(link);
            return (index, BlankPolicy::ClearNothing);
        }
        self.replicas.retain(|r| r.source != source || r.link().is_some() || r.outbox.in_flight.is_some());
        let index = self.add_replica(source);
        self.replicas[index].attach_link(link);
        (index, BlankPolicy::Clear)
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
