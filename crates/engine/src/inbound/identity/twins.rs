//! Recognises a row that has been given a new ID, which would otherwise look like a delete and a create. The row
//! under its new ID is called the twin.

use std::sync::Arc;

use crosstie_model::{Fields, Value};

use super::holds_between;
use super::is_match_key;
use crate::{
    Cause, Engine, EngineError, EntityKey, Identity, Life, LinkOrigin, Outcome, Problem, Record, Replica,
    RowEvidence, Seen, Verdict, Via,
    inbound::{Entity, IncomingEntity, Intent, shown_text},
    matching::Search,
    references::has_pending,
};

/// In how many of the values that a row held its twin differs.
#[derive(Clone, Copy, PartialEq)]
enum Difference {
    None,
    Some,
    Most,
}

impl Difference {
    fn of(twin: &Entity, view: &Fields) -> Self {
        let held = || view.iter().filter(|(_, held)| !held.is_empty());
        match held().filter(|&(field, held)| twin.fields.contains(field) && !twin.keeps(field, held)).count()
        {
            0 => Self::None,
            other if other * 2 > held().count() => Self::Most,
            _ => Self::Some,
        }
    }
}

impl<'a> Engine<'a> {
    /// Keeps a delete from ending a record that the source still has under another ID.
    pub(in crate::inbound) fn spare_renumbered_record(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        key: &EntityKey,
    ) -> Result<Option<Result<Verdict, Problem>>, EngineError> {
        // A lost row that has a link ends nothing. One with no link goes on as a delete, whose tombstone lets the
        // references to it stop waiting.
        let is_only_lost = incoming.entity.via == Some(Via::Loss) && self.set.link(key)?.is_some();
        let unspared = is_only_lost.then(|| Ok(incoming.verdict(Outcome::Ignored, None)));
        if let Some(problem) = self.check_unseen_survivor(incoming, key)? {
            return Ok(Some(Err(problem)));
        }
        let is_last_copy = |(record, index): &(Arc<Record>, usize)| {
            // For a flow, an end-dated record counts too. Its link must follow the row to its new ID, so that the
            // delete reaches it.
            (record.is_live() || record.life == Life::EndDated && incoming.entity.via.is_some())
                && !record.replicas[*index].may_lack_copy()
                && record.links_of(key.source).count() == 1
        };
        let is_plain = incoming.entity.merged_into.is_none() && !incoming.source.is_subscription;
        let Some((record, index)) = self.linked(key)?.filter(is_last_copy).filter(|_| is_plain) else {
            return Ok(unspared);
        };
        let waiting = self.entries_naming(&record, key)?;
        let mut twins = Vec::new();
        for entry in waiting.iter().filter(|entry| entry.problem.candidates == [record.id]) {
            let twin = Entity::read(incoming.domain, incoming.source, entry.entity.clone());
            let is_only_invalid = !twin.problems.is_empty() && entry.problem.cause != Cause::IdReused;
            twins
                .extend((entry.problem.cause == Cause::PossibleDuplicate || is_only_invalid).then_some(twin));
        }
        let known_key = record.replicas[index].link().and_then(|link| link.row?.key).unwrap_or(record.id);
        let has_key = |twin: &Entity| twin.record.as_ref().and_then(|id| id.parse().ok()) == Some(known_key);
        let successor = twins.iter().find(|twin| has_key(twin)).or(twins.first());
        let mut record = Record::clone(&record);
        if let Some((successor, identity)) =
            successor.and_then(|successor| Some((successor, successor.identity.as_ref()?)))
        {
            let difference = Difference::of(successor, record.replicas[index].view());
            if difference == Difference::Most && !record.is_live() {
                return Ok(unspared);
            }
            // The key alone does not prove that it is the same row, because a row that a user has cloned has the
            // key too.
            if !has_key(successor) || difference == Difference::Most {
                self.doubt_view(incoming, &mut record, index, successor, difference)?;
                self.save_bookkeeping(incoming.domain, record)?;
            }
            // If the twin's ID was once merged away, that no longer holds, since a flow has now read a row under
            // it.
            let successor_key = incoming.key_of(identity);
            if let Some(mut tombstone) =
                self.set.tombstone(&successor_key)?.filter(|_| successor.via.is_some())
                && tombstone.merged_into.take().is_some()
            {
                self.set.put_tombstone(&successor_key, Some(tombstone))?;
            }
            return self.follow_merge(incoming, key, identity).map(Some);
        }
        if incoming.entity.via.is_none() || !record.is_live() {
            return Ok(unspared);
        }
        if let Some((fresh, identity)) = self.fresh_twin(incoming, &record, index)? {
            self.merge_records(
                incoming.domain,
                &record,
                &fresh,
                self.stamp(Some(key.source), Some(incoming.transaction())),
            )?;
            return self.follow_merge(incoming, key, &identity).map(Some);
        }
        if waiting.is_empty() {
            return Ok(unspared);
        }
        // If the steward says that such a row is a new thing, the next read deletes this one after all.
        if waiting.iter().all(|entry| entry.doubts_key()) {
            self.change_link(incoming.domain, key, |link| {
                link.replace_row_evidence(RowEvidence { is_missing: true, ..link.row.unwrap_or_default() })
            })?;
            return Ok(Some(Ok(incoming.verdict(Outcome::Ignored, None))));
        }
        // One of the waiting rows may be this record. They hold its create until a steward has said which.
        let verdict = incoming.verdict(Outcome::Unlinked, Some(record.id));
        self.lose_row(&mut record, index);
        self.save_bookkeeping(incoming.domain, record)?;
        Ok(Some(Ok(verdict)))
    }

    /// Keeps in the view only what the twin shares with it, because the twin may be another row altogether. Its
    /// blanks then clear nothing, and the values that it replaces are listed.
    fn doubt_view(
        &mut self,
        incoming: &IncomingEntity,
        record: &mut Record,
        index: usize,
        successor: &Entity,
        difference: Difference,
    ) -> Result<(), EngineError> {
        let (domain, values) =
            (incoming.domain, self.values_to_match(incoming.domain, incoming.source.id, successor)?);
        // A parent that has been renumbered too may be the same one, once its own link has moved.
        let may_be_renumbered = successor.via.is_some() && difference != Difference::Most;
        let is_unresolved = |id| domain.field(id).is_some_and(|field| has_pending(field, values.value(id)));
        let replica = &mut record.replicas[index];
        replica
            .view_mut()
            .retain(|field, held| successor.keeps(field, held) || may_be_renumbered && is_unresolved(field));
        // A value that the twin shares with the old row is no news, even if the record has a newer one. But if this
        // is another row, its user typed that value, so it is listed.
        let may_be_typed = difference != Difference::None && !may_be_renumbered && record.is_live();
        let mut typed = record.replicas[index].view().clone();
        typed.retain(|field, held| may_be_typed && !held.is_empty() && successor.keeps(field, held));
        record.replicas[index].note_given(&typed);
        for (field, held) in typed.iter().filter_map(|(id, held)| Some((domain.field(id)?, held))) {
            if record.replicas[index].dispute(field.id).is_none() {
                self.list_held_value(record, index, field, held, None)?;
            }
        }
        Ok(())
    }

    /// The ERP renumbers Bo while the CRM changes his email. The new row matches what the ERP held, but no longer
    /// the record, so it has just been given a record of its own. That has been sent nowhere yet.
    fn fresh_twin(
        &mut self,
        incoming: &IncomingEntity,
        record: &Record,
        index: usize,
    ) -> Result<Option<(Arc<Record>, Identity)>, EngineError> {
        let (domain, copy) = (incoming.domain, &record.replicas[index]);
        let held = self.held_values(domain, copy)?;
        let before_this_read = self.set.ledger(domain.id).source(copy.source).records_after_read;
        let is_behind =
            |(field, value): (_, &Value)| is_match_key(domain, field) && value != record.value(field);
        if !held.iter().any(is_behind) {
            return Ok(None);
        }
        let mut found = self.all_candidates(domain, copy.source, &held, Search::AsItIs)?;
        found.retain(|&id| id > record.id && id.serial() > before_this_read);
        self.set.prefetch_records(found.iter().copied())?;
        for id in found {
            let other = self.set.record(id)?;
            let is_unsent = |replica: &Replica| replica.is_absent() && replica.outbox.in_flight.is_none();
            let mut replicas = other.replicas.iter().filter(|replica| !is_unsent(replica));
            if let (Some(only), None) = (replicas.next(), replicas.next())
                && let Some(link) = only.link().filter(|link| link.origin == LinkOrigin::Created)
                && (only.source, other.is_live()) == (copy.source, true)
                && domain.rules.iter().any(|rule| holds_between(self.model, &rule.condition, &held, &*other))
            {
                return Ok(Some((other.clone(), link.identity.clone())));
            }
        }
        Ok(None)
    }

    /// Refuses to merge a second row into a successor that the flow has never seen. If a mistaken `merged_into`
    /// gave the same text for every deleted row, they would otherwise all become one record.
    fn check_unseen_survivor(
        &mut self,
        incoming: &IncomingEntity,
        key: &EntityKey,
    ) -> Result<Option<Problem>, EngineError> {
        let Some(successor) = incoming.entity.merged_into.as_ref().filter(|_| incoming.entity.via.is_some())
        else {
            return Ok(None);
        };
        let (Some((own, _)), Some((survivor, index))) =
            (self.linked(key)?, self.linked(&incoming.key_of(successor))?)
        else {
            return Ok(None);
        };
        let is_unseen = survivor.replicas[index].row_evidence().is_some_and(|row| row.seen == Seen::Never);
        Ok((is_unseen && own.id != survivor.id).then(|| {
            let message = format!(
                "It is said to be merged into {}, which {} has never shown. Check the flow's merged_into, or resubmit this once that row is there.",
                shown_text(&successor.id),
                incoming.source.name
            );
            Problem::in_field(Cause::InvalidValue, "_merged_into", message)
        }))
    }

    /// Names the records that an invalid row would duplicate. Such a row never reaches matching, yet it may be a
    /// twin whose old ID is about to be deleted.
    pub(in crate::inbound) fn name_twins(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        problem: &mut Problem,
    ) -> Result<(), EngineError> {
        let is_invalid_row = incoming.entity.via.is_some()
            && incoming.entity.intent == Intent::Upsert
            && !incoming.entity.problems.is_empty()
            && problem.candidates.is_empty();
        if let Some(key) = incoming.key().filter(|_| is_invalid_row)
            && let Err(found) = self.find(incoming, &key)?
            && found.cause == Cause::PossibleDuplicate
        {
            problem.candidates = found.candidates;
        }
        Ok(())
    }
}
