//! A row that has a new ID is not a delete and a create.

use std::sync::Arc;

use crosstie_model::{Fields, Value};

use super::holds_between;
use super::is_match_key;
use crate::{
    Cause, Engine, EntityKey, Fault, Identity, Life, LinkOrigin, Outcome, Problem, Record, Replica, Seen,
    Verdict, Via,
    inbound::{Arrival, Entity, Intent, shown_text},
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
    pub(in crate::inbound) fn spare_record(
        &mut self,
        arrival: &Arrival<'a, '_>,
        key: &EntityKey,
    ) -> Result<Option<Result<Verdict, Problem>>, Fault> {
        // The loss of a row with no link is remembered as a delete is, so that what refers to it stops waiting.
        let is_only_lost = arrival.entity.via == Some(Via::Loss) && self.set.link(key)?.is_some();
        let unspared = is_only_lost.then(|| Ok(arrival.verdict(Outcome::Ignored, None)));
        if let Some(problem) = self.doubt_of_unseen_survivor(arrival, key)? {
            return Ok(Some(Err(problem)));
        }
        let is_last_copy = |(record, place): &(Arc<Record>, usize)| {
            // A flow also looks for a row that is due a delete, so that the delete reaches it.
            (record.is_live() || record.life == Life::EndDated && arrival.entity.via.is_some())
                && !record.replicas[*place].may_lack_copy()
                && record.links_of(key.source).count() == 1
        };
        let is_plain = arrival.entity.merged_into.is_none() && !arrival.source.is_subscription;
        let Some((record, place)) = self.linked(key)?.filter(is_last_copy).filter(|_| is_plain) else {
            return Ok(unspared);
        };
        let waiting = self.entries_naming(&record, key)?;
        let mut twins = Vec::new();
        for entry in waiting.iter().filter(|entry| entry.problem.candidates == [record.id]) {
            let twin = Entity::read(arrival.domain, arrival.source, entry.entity.clone());
            let is_only_invalid = !twin.problems.is_empty() && entry.problem.cause != Cause::IdReused;
            twins
                .extend((entry.problem.cause == Cause::PossibleDuplicate || is_only_invalid).then_some(twin));
        }
        let known_key = record.replicas[place].link().and_then(|link| link.row?.key).unwrap_or(record.id);
        let has_key = |twin: &Entity| twin.record.as_ref().and_then(|id| id.parse().ok()) == Some(known_key);
        let heir = twins.iter().find(|twin| has_key(twin)).or(twins.first());
        let mut record = Record::clone(&record);
        if let Some((heir, identity)) = heir.and_then(|heir| Some((heir, heir.identity.as_ref()?))) {
            let difference = Difference::of(heir, record.replicas[place].view());
            if difference == Difference::Most && !record.is_live() {
                return Ok(unspared);
            }
            // A row that a user has cloned has the key too.
            if !has_key(heir) || difference == Difference::Most {
                self.doubt_view(arrival, &mut record, place, heir, difference)?;
                self.save_quietly(arrival.domain, record)?;
            }
            // A flow has read the row, so an ID that it once left is its own again.
            let heir_key = arrival.key_of(identity);
            if let Some(mut tombstone) = self.set.tombstone(&heir_key)?.filter(|_| heir.via.is_some())
                && tombstone.merged_into.take().is_some()
            {
                self.set.put_tombstone(&heir_key, Some(tombstone))?;
            }
            return self.follow_merge(arrival, key, identity).map(Some);
        }
        if arrival.entity.via.is_none() || !record.is_live() {
            return Ok(unspared);
        }
        if let Some((fresh, identity)) = self.fresh_twin(arrival, &record, place)? {
            self.merge_records(
                arrival.domain,
                &record,
                &fresh,
                self.stamp(Some(key.source), Some(arrival.transaction())),
            )?;
            return self.follow_merge(arrival, key, &identity).map(Some);
        }
        if waiting.is_empty() {
            return Ok(unspared);
        }
        // One of the waiting rows may be this record. They hold its create until a steward has said which.
        let verdict = arrival.verdict(Outcome::Unlinked, Some(record.id));
        self.lose_row(&mut record, place);
        self.save_quietly(arrival.domain, record)?;
        Ok(Some(Ok(verdict)))
    }

    /// The heir may be another row altogether. Its blanks then clear nothing, and what it replaces is listed.
    fn doubt_view(
        &mut self,
        arrival: &Arrival,
        record: &mut Record,
        place: usize,
        heir: &Entity,
        difference: Difference,
    ) -> Result<(), Fault> {
        let (domain, values) =
            (arrival.domain, self.values_to_match(arrival.domain, arrival.source.id, heir)?);
        // A parent that has been renumbered too may be the same one, once its own link has moved.
        let may_be_renumbered = heir.via.is_some() && difference != Difference::Most;
        let is_unresolved = |id| domain.field(id).is_some_and(|field| has_pending(field, values.value(id)));
        let copy = &mut record.replicas[place];
        copy.view_mut()
            .retain(|field, held| heir.keeps(field, held) || may_be_renumbered && is_unresolved(field));
        // Where it shares an outdated value with the old row, that is no news. But its user may have typed it.
        let may_be_typed = difference != Difference::None && !may_be_renumbered && record.is_live();
        let mut typed = record.replicas[place].view().clone();
        typed.retain(|field, held| may_be_typed && !held.is_empty() && heir.keeps(field, held));
        record.replicas[place].note_given(&typed);
        for (field, held) in typed.iter().filter_map(|(id, held)| Some((domain.field(id)?, held))) {
            if record.replicas[place].dispute(field.id).is_none() {
                self.list_unheld(record, place, field, held, None)?;
            }
        }
        Ok(())
    }

    /// The ERP renumbers Bo while the CRM changes his email. The new row matches what the ERP held, but no longer
    /// the record, so it has just been given a record of its own. That has been sent nowhere yet.
    fn fresh_twin(
        &mut self,
        arrival: &Arrival,
        record: &Record,
        place: usize,
    ) -> Result<Option<(Arc<Record>, Identity)>, Fault> {
        let (domain, copy) = (arrival.domain, &record.replicas[place]);
        let held = self.held_values(domain, copy)?;
        let before_this_read = self.set.ledger(domain.id).source(copy.source).records_after_read;
        let is_behind =
            |(field, value): (_, &Value)| is_match_key(domain, field) && value != record.value(field);
        if !held.iter().any(is_behind) {
            return Ok(None);
        }
        let mut found = self.all_candidates(domain, copy.source, &held, Search::AsItIs)?;
        found.retain(|&id| id > record.id && id.serial() > before_this_read);
        self.set.fetch_records(found.iter().copied())?;
        for id in found {
            let other = self.set.record(id)?;
            let is_unsent = |replica: &Replica| replica.is_absent() && replica.outbox.flight.is_none();
            let mut copies = other.replicas.iter().filter(|replica| !is_unsent(replica));
            if let (Some(only), None) = (copies.next(), copies.next())
                && let Some(link) = only.link().filter(|link| link.origin == LinkOrigin::Created)
                && (only.source, other.is_live()) == (copy.source, true)
                && domain.rules.iter().any(|rule| holds_between(self.model, &rule.condition, &held, &*other))
            {
                return Ok(Some((other.clone(), link.identity.clone())));
            }
        }
        Ok(None)
    }

    /// If `merged_into` gives the same word for every row that is not merged, all would become one record.
    /// So a second row joins a survivor only once that has been seen.
    fn doubt_of_unseen_survivor(
        &mut self,
        arrival: &Arrival,
        key: &EntityKey,
    ) -> Result<Option<Problem>, Fault> {
        let Some(heir) = arrival.entity.merged_into.as_ref().filter(|_| arrival.entity.via.is_some()) else {
            return Ok(None);
        };
        let (Some((own, _)), Some((survivor, place))) =
            (self.linked(key)?, self.linked(&arrival.key_of(heir))?)
        else {
            return Ok(None);
        };
        let is_unseen = survivor.replicas[place].row_evidence().is_some_and(|row| row.seen == Seen::Never);
        Ok((is_unseen && own.id != survivor.id).then(|| {
            let message = format!(
                "It is said to be merged into {}, which {} has never shown. Check the flow's merged_into, or resubmit this once that row is there.",
                shown_text(&heir.id),
                arrival.source.name
            );
            Problem::in_field(Cause::InvalidValue, "_merged_into", message)
        }))
    }

    /// A row with a bad value never reaches matching, yet it may be a renumbered row whose old ID is about to go.
    pub(in crate::inbound) fn name_twins(
        &mut self,
        arrival: &Arrival<'a, '_>,
        problem: &mut Problem,
    ) -> Result<(), Fault> {
        let is_invalid_row = arrival.entity.via.is_some()
            && arrival.entity.intent == Intent::Upsert
            && !arrival.entity.problems.is_empty()
            && problem.candidates.is_empty();
        if let Some(key) = arrival.key().filter(|_| is_invalid_row)
            && let Err(found) = self.find(arrival, &key)?
            && found.cause == Cause::PossibleDuplicate
        {
            problem.candidates = found.candidates;
        }
        Ok(())
    }
}
