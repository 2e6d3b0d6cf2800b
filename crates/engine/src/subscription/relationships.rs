//! Decides about a publisher's relationships. One is imported only once both of its ends are here, so it never
//! refers to a record that is missing.

use crosstie_model::{ChangeKind, EventType, ImportAction, ImportKind, RecordId, Reference, Strategy, Value};

use super::{
    EntitiesByDomain, ImportCandidate, ImportContext, ImportTrigger,
    decision::{ImportDecision, LocalState, SkipReason},
};
use crate::{Engine, EngineError, Membership};

/// A relationship's start and end, which are both live at the publisher.
type Ends<'e> = [(ImportCandidate<'e>, LocalState); 2];

impl Engine<'_> {
    /// The ends of the named relationships that are not imported. Each is considered as if it had just been
    /// created.
    pub(super) fn ends_to_consider(&mut self, context: &ImportContext) -> Result<Vec<RecordId>, EngineError> {
        let mut absent = Vec::new();
        self.each_that_may_pull(context, |_, ends| {
            absent
                .extend(ends.iter().filter(|(_, local)| !local.is_imported()).map(|(end, _)| end.record.id));
        })?;
        Ok(absent)
    }

    pub(super) fn import_missing_ends(
        &mut self,
        context: &ImportContext,
        to_send: &mut EntitiesByDomain,
    ) -> Result<(), EngineError> {
        let mut missing = Vec::new();
        self.each_that_may_pull(context, |relationship, ends| {
            if unmet_strategy(context.strategy(relationship), ends).is_none() {
                let absent =
                    ends.iter().filter(|(_, local)| !local.is_imported() && !local.is_unsubscribed());
                missing.extend(absent.map(|(end, _)| end.record.id));
            }
        })?;
        for end in crate::index::sorted_set(missing).into_iter().filter_map(|id| context.candidate(id)) {
            let mut local = self.local_state(end.active.key(end.record.id))?;
            local.mark.membership = Membership::MissingEnd;
            self.emit(end, Some(ImportDecision::Import(ImportAction::Copy)), local, Vec::new(), to_send)?;
        }
        Ok(())
    }

    pub(super) fn import_relationships(
        &mut self,
        context: &ImportContext,
        to_send: &mut EntitiesByDomain,
    ) -> Result<(), EngineError> {
        for (id, is_named) in self.named_in_group(context, true) {
            let Some(candidate) = context.candidate(id) else { continue };
            let (mut local, merges) = self.local_state_after_merges(candidate)?;
            let decision = Some(self.decide_relationship(context, candidate, &local)?)
                .filter(|_| is_named || local.is_imported());
            if matches!(decision, Some(ImportDecision::Import(_))) {
                local.mark.membership = Membership::Own;
            }
            self.emit(candidate, decision, local, merges, to_send)?;
            let ends = candidate.record.ends.into_iter().flatten().filter_map(|end| context.candidate(end));
            for end in ends.filter(|end| !end.record.is_live()) {
                let key = end.active.key(end.record.id);
                let mark = crate::SubscriptionMark { holds_relationships: true, ..self.set.mark(&key)? };
                self.set.put_mark(&key, mark)?;
            }
        }
        Ok(())
    }

    /// A relationship that could not be imported now, because of one of its ends, is removed if it is here already.
    /// Otherwise the result would depend on whether it was considered before or after that end changed.
    pub(super) fn decide_relationship(
        &mut self,
        context: &ImportContext,
        candidate: ImportCandidate,
        local: &LocalState,
    ) -> Result<ImportDecision, EngineError> {
        let decision = context.decide(candidate, local);
        let is_removable = (local.has_live_link() || local.entry.is_some())
            && !candidate.active.ignores(ChangeKind::Deleted);
        if !candidate.record.is_live() || !decision.sends_values() && !is_removable {
            return Ok(decision);
        }
        let ends = match self.ends(context, candidate)? {
            Ok(ends) => ends,
            // An end whose delete is ignored stays, and so do its relationships.
            Err(_)
                if local.is_imported()
                    && candidate.active.subscription.ignored.contains(&EventType::EntityDeleted) =>
            {
                return Ok(decision);
            }
            Err(_) if is_removable => return Ok(ImportDecision::Remove),
            Err(reason) => return Ok(ImportDecision::Skip(reason)),
        };
        if local.is_imported() {
            let is_stranded = is_removable
                && decision == ImportDecision::Refresh
                && context.may_pull(&ends)
                && self.has_moved_to_unimported_end(candidate, local, &ends)?;
            return Ok(if is_stranded { ImportDecision::Remove } else { decision });
        }
        let absent = ends.iter().find(|(_, local)| !local.has_live_link());
        let absent = absent.map(|(end, _)| SkipReason::EndNotSubscribed(end.record.id));
        Ok(unmet_strategy(context.strategy(candidate), &ends)
            .or(absent)
            .map_or(decision, ImportDecision::Skip))
    }

    /// Whether the publisher has moved an end of the relationship to another record, which is not imported.
    fn has_moved_to_unimported_end(
        &mut self,
        candidate: ImportCandidate,
        local: &LocalState,
        ends: &Ends,
    ) -> Result<bool, EngineError> {
        if ends.iter().all(|(_, end)| end.is_imported()) {
            return Ok(false);
        }
        let Some((record, index)) = self.linked(&local.key)? else { return Ok(true) };
        let held = candidate
            .active
            .domain
            .ends()
            .into_iter()
            .flatten()
            .map(|(field, _)| record.replicas[index].view().value(field.id));
        let is_held = |held: &Value, end: &LocalState| {
            *held == Value::Reference(Reference::Foreign(end.key.key.clone()))
        };
        Ok(held.zip(ends).any(|(held, (_, end))| !end.is_imported() && !is_held(held, end)))
    }

    fn ends<'c>(
        &mut self,
        context: &ImportContext<'c>,
        relationship: ImportCandidate,
    ) -> Result<Result<Ends<'c>, SkipReason>, EngineError> {
        let Some(ids) = relationship.record.ends else { return Ok(Err(SkipReason::EndPending)) };
        match ids.map(|id| {
            context.candidate(id).filter(|end| end.record.is_live()).ok_or(SkipReason::EndNotLive(id))
        }) {
            [Ok(start), Ok(end)] => {
                let mut with_local_state = |end: ImportCandidate<'c>| {
                    Ok::<_, EngineError>((end, self.local_state(end.active.key(end.record.id))?))
                };
                Ok(Ok([with_local_state(start)?, with_local_state(end)?]))
            }
            [Err(reason), _] | [_, Err(reason)] => Ok(Err(reason)),
        }
    }

    /// Visits the relationships that are to be imported or refreshed, and that are allowed to bring in their absent
    /// ends.
    fn each_that_may_pull(
        &mut self,
        context: &ImportContext,
        mut visit: impl FnMut(ImportCandidate, &Ends),
    ) -> Result<(), EngineError> {
        for (id, is_named) in self.named_in_group(context, true) {
            let Some(candidate) = context.candidate(id).filter(|candidate| candidate.record.is_live()) else {
                continue;
            };
            let local = self.local_state(candidate.active.key(id))?;
            if (is_named || local.is_imported())
                && context.decide(candidate, &local).sends_values()
                && let Ok(ends) = self.ends(context, candidate)?
                && context.may_pull(&ends)
            {
                visit(candidate, &ends);
            }
        }
        Ok(())
    }
}

impl ImportContext<'_> {
    fn strategy(&self, relationship: ImportCandidate) -> Strategy {
        match relationship.active.import.kind {
            ImportKind::Relationships(strategy) if !self.is_requested(relationship.record.id) => strategy,
            _ => Strategy::All,
        }
    }

    /// Whether a relationship may bring in its absent end. In a follow-up it may not if the newly subscribed end is
    /// itself only a missing end. Otherwise one record could pull in all that is connected to it.
    fn may_pull(&self, ends: &Ends) -> bool {
        let ImportTrigger::FollowUp(subscribed) = self.trigger else { return true };
        ends.iter()
            .any(|(end, local)| !local.is_missing_end() && subscribed.binary_search(&end.record.id).is_ok())
    }
}

/// Why the import's strategy keeps the relationship out, if it does.
fn unmet_strategy(strategy: Strategy, [start, end]: &Ends) -> Option<SkipReason> {
    let absent = |(end, local): &(ImportCandidate, LocalState)| {
        (!local.has_live_link()).then_some(SkipReason::EndNotSubscribed(end.record.id))
    };
    let not_its_own = |one: &(ImportCandidate, LocalState)| {
        absent(one).or(one.1.is_missing_end().then_some(SkipReason::MissingEnd(one.0.record.id)))
    };
    match strategy {
        Strategy::BothEnds => absent(start).or(absent(end)),
        Strategy::Start => not_its_own(start),
        Strategy::End => not_its_own(end),
        Strategy::All => None,
    }
}
