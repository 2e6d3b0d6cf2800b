//! Finds out whether news has crossed the value that it would replace, and if so, which of the two stays.
//!
//! Two values cross when neither source had seen the other's: on a first link, or when both are edited before either
//! is sent the other's edit. Only then does `prefer` decide. An edit that comes later always wins.

use crosstie_model::{BatchId, Domain, Field, FieldId, Moment, Source, SourceId, Value};

use super::{IncomingEntity, draft::Draft, news::FieldReading};
use crate::{
    ClockSkew, Engine, EngineError, Outcome, Replica, Slot,
    lists::{changed_as_in, merge, same_items},
    references::live_or_not,
    survivorship::{self, Contender},
};

/// News, and the record's value that it would replace.
#[derive(Clone, Copy)]
pub(super) struct Replacement<'r> {
    pub reading: &'r FieldReading<'r>,
    pub value: &'r Value,
    pub replaced: &'r Slot,
    /// The entity's source agreed with the record's value until now.
    pub was_backed: bool,
}

impl<'r> Replacement<'r> {
    /// What the record has if the news loses. In a merged list, that still has the edits which nobody contests.
    pub fn if_lost(self) -> &'r Value {
        self.reading.uncontested.as_ref().unwrap_or(&self.replaced.value)
    }
}

/// How two values that have crossed are decided. In a merged list, each side may win some parts.
pub(super) struct Crossing {
    /// What the record is to have.
    pub result: Value,
    /// The source that the news has lost to.
    pub lost_to: Option<SourceId>,
    /// The source that has lost to the news.
    pub won_against: Option<SourceId>,
}

/// A source that stands behind what the news would replace.
struct Backer {
    contender: Contender,
    /// What the record has if this source wins, and no other does.
    if_won: Value,
}

impl Engine<'_> {
    /// A sync that will read this source has begun. No batch of it has a lower ID than this.
    pub fn note_sync(&mut self, domain: &Domain, source: &Source, first_batch: BatchId) {
        self.set.ledger(domain.id).sources.entry(source.id).or_default().first_batch_of_sync =
            Some(first_batch);
    }

    /// None if the values have not crossed.
    pub(super) fn crossing(
        &mut self,
        incoming: &IncomingEntity,
        draft: &Draft,
        replacement: Replacement,
    ) -> Result<Option<Crossing>, EngineError> {
        let Replacement { reading, value, replaced, was_backed } = replacement;
        let (field, source, replica) =
            (reading.field, incoming.source.id, &draft.record.replicas[draft.index]);
        let is_sent = incoming.source.is_sent(field.id);
        let may_cross = match is_sent {
            true => draft.may_conflict_with(incoming, field, (replaced, value), was_backed),
            // Such a source never sees the record's value, so every edit of its users would count as crossed.
            false => {
                (draft.outcome == Outcome::Linked || self.is_from_same_sync(incoming, replaced))
                    && !survivorship::wins_by_rule(field, replaced, source, value)
            }
        };
        if !may_cross
            || same_items(field, value, replacement.if_lost())
            // The ERP gave `active` for its code A. The CRM's `trial` has that code too, so it only says more.
            || same_items(field, &field.shown_in(replaced.source, value), &replaced.value)
            || reading.uncontested.is_none() && self.has_seen(field, replica, &replaced.value, value)?
        {
            return Ok(None);
        }
        let news = Contender {
            source,
            is_read_by_flow: incoming.entity.via.is_some(),
            modified: self.believed_time(incoming, source, incoming.clock.fields.get(field.id).copied()),
        };
        // The ERP's value lost, but the winner has not reached the ERP, which may be refusing it. If its users now
        // edit the field again, that is a later edit. Otherwise they could never change it.
        let has_had_its_turn = is_sent && replica.has_lost_crossing(field.id);
        // A row that takes the place of another of its source's is no first link. Its users had seen the record.
        let is_successor = draft.record.has_lost_link_in(source) && !replica.view().contains(field.id);
        let mut backers = self.backers(incoming, draft, replacement)?;
        let order =
            |backer: &Backer| survivorship::in_crossing(incoming.domain, field, news, backer.contender);
        if !is_sent && backers.iter().all(|backer| order(backer).is_eq()) {
            return Ok(None);
        }
        backers.sort_by_key(order);
        let mut crossing = Crossing { result: value.clone(), lost_to: None, won_against: None };
        for backer in &backers {
            let result = match reading.uncontested {
                Some(_) => changed_as_in(field, (&crossing.result, replacement.if_lost()), &backer.if_won),
                None => backer.if_won.clone(),
            };
            if same_items(field, &result, &crossing.result) {
                continue;
            } else if order(backer).is_lt() && !has_had_its_turn && !is_successor {
                crossing.lost_to.get_or_insert(backer.contender.source);
                crossing.result = result;
            } else {
                crossing.won_against.get_or_insert(backer.contender.source);
            }
        }
        if crossing.won_against.is_none() {
            crossing.result = replacement.if_lost().clone();
        }
        // The winner has no opinion on what it cannot store, such as a member that it lacks.
        if let Some(winner) =
            crossing.lost_to.filter(|&winner| *field.shown_in(winner, &crossing.result) == crossing.result)
        {
            crossing.result = field.completed(winner, crossing.result, value);
        }
        Ok(Some(crossing))
    }

    /// Whether the record got this value from another source, during the sync that is now reading the entity.
    fn is_from_same_sync(&mut self, incoming: &IncomingEntity, slot: &Slot) -> bool {
        let first_batch = self.set.ledger(incoming.domain.id).source(incoming.source.id).first_batch_of_sync;
        incoming.entity.via.is_some()
            && slot.source != incoming.source.id
            && first_batch.zip(slot.transaction).is_some_and(|(first, given)| given.batch >= first)
    }

    /// The sources that gave what the news would replace, and still hold it. With three sources, the one that gave it
    /// first need not be the most preferred of those.
    fn backers(
        &mut self,
        incoming: &IncomingEntity,
        draft: &Draft,
        replacement: Replacement,
    ) -> Result<Vec<Backer>, EngineError> {
        let (field, value, kept) = (replacement.reading.field, replacement.value, replacement.if_lost());
        let (record, is_merged) = (&draft.record, replacement.reading.uncontested.is_some());
        let (mut backers, mut backed) = (Vec::new(), value.clone());
        for (_, replica) in record.replicas.iter().enumerate().filter(|&(index, _)| index != draft.index) {
            let Some(given) = replica.link().and_then(|link| link.given.get(field.id)) else { continue };
            let mut if_won = kept.clone();
            for theirs in [given, replica.view().value(field.id)] {
                if is_merged {
                    let theirs = self.resolve(field, replica.source, theirs, &live_or_not)?;
                    if_won = changed_as_in(field, (value, &if_won), &theirs);
                } else if !self.means_same_as(field, replica.source, theirs, kept)? {
                    if_won = value.clone();
                }
            }
            if !same_items(field, &if_won, value) {
                backed = changed_as_in(field, (&backed, kept), &if_won);
                backers.push(Backer {
                    contender: self.contender(incoming, replica.source, Some(replica), field.id),
                    if_won,
                });
            }
        }
        // The source that last changed the field backs it too. In a merged list it may have changed only other items,
        // so there it stands only for the parts that nobody else does.
        let giver = replacement.replaced.source;
        let if_won =
            if is_merged { merge(field, &[&backed], value, kept, false).taken } else { kept.clone() };
        let replica = record.replicas.iter().find(|replica| replica.source == giver);
        backers.insert(0, Backer { contender: self.contender(incoming, giver, replica, field.id), if_won });
        Ok(backers)
    }

    fn contender(
        &self,
        incoming: &IncomingEntity,
        source: SourceId,
        replica: Option<&Replica>,
        field: FieldId,
    ) -> Contender {
        let modified = replica.and_then(Replica::link).and_then(|link| link.clock.fields.get(field).copied());
        Contender {
            source,
            is_read_by_flow: self.model.has_flow(incoming.domain, source, |flow| flow.reads),
            modified: self.believed_time(incoming, source, modified),
        }
    }

    /// A row's time, if its flow has `modified`. A row that is stamped 2099 would win every contest, so it counts as
    /// having none.
    fn believed_time(
        &self,
        incoming: &IncomingEntity,
        source: SourceId,
        at: Option<Moment>,
    ) -> Option<Moment> {
        let has_modified = self.model.has_flow(incoming.domain, source, |flow| flow.with.modified.is_some());
        at.filter(|&at| has_modified && ClockSkew::of(at, self.now) != ClockSkew::Days)
    }

    /// Whether the source had seen the part of the record's `value` that `new` replaces. It must hold it both with
    /// and without the write in flight, since nobody knows whether that has been made.
    fn has_seen(
        &mut self,
        field: &Field,
        replica: &Replica,
        value: &Value,
        new: &Value,
    ) -> Result<bool, EngineError> {
        let held = replica.view().value(field.id);
        let written = replica.being_written(field.id).unwrap_or(held);
        let mut holds = |theirs| -> Result<bool, EngineError> {
            Ok(self.means_same_as(field, replica.source, theirs, value)?
                || !field.members().is_empty()
                    && new.replaces_only(value, &self.resolve(field, replica.source, theirs, &live_or_not)?))
        };
        Ok(holds(held)? && holds(written)?)
    }

    /// Whether a flow's write that was ignored, or made late, may have kept the source from seeing what the news
    /// replaces. In a merged list, only the writes that touched the same parts count.
    pub(super) fn may_have_been_hidden(
        &mut self,
        incoming: &IncomingEntity,
        replica: &Replica,
        Replacement { reading, value, replaced, .. }: Replacement,
    ) -> Result<bool, EngineError> {
        let field = reading.field;
        let may_have_missed = incoming.may_have_missed_write(replica, field.id);
        if reading.uncontested.is_none() {
            return Ok(may_have_missed);
        }
        let before = replica.unconfirmed.get(field.id).filter(|_| may_have_missed);
        let late = self.unanswered_values(incoming, replica, field.id);
        for theirs in before.into_iter().flatten().chain(late) {
            let theirs = self.resolve(field, replica.source, theirs, &live_or_not)?;
            if !same_items(field, &changed_as_in(field, (value, &replaced.value), &theirs), &replaced.value) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
