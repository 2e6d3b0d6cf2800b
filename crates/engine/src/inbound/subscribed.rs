//! The few ways in which a subscription's entities differ from another source's.

use super::{Admission, IncomingEntity, Intent, find::MatchResult};
use crate::{
    Cause, Engine, EngineError, Life, Outcome, Placement, Problem, Record, Stamp, SubscriptionMark, Verdict,
    matching::entry_keys,
};

impl<'a> Engine<'a> {
    /// Ignores an entity that may come in only if it matches, and does not. Its match keys are kept, so that it is
    /// tried again when a record has one of them. Its values are not.
    pub(super) fn skip_unmatched(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
    ) -> Result<Option<Verdict>, EngineError> {
        let needs_match = incoming.entity.admission != Admission::Always
            && incoming.decision.placement == Placement::ByRules;
        let Some(key) = needs_match.then(|| incoming.key()).flatten() else { return Ok(None) };
        if !matches!(self.find(incoming, &key)?, Ok(MatchResult::Nothing)) {
            return Ok(None);
        }
        let values = self.values_to_match(incoming.domain, key.source, &incoming.entity)?;
        let awaits = crate::index::sorted_set(entry_keys(self.model, incoming.domain, key.source, &values));
        let mark = SubscriptionMark { awaits, ..self.set.mark(&key)? };
        self.set.put_mark(&key, mark)?;
        Ok(Some(incoming.verdict(Outcome::Ignored, None)))
    }

    /// Restores the record if its publisher's delete ended it. Unlike other sources, a publisher sends a record
    /// again after its delete only if it has restored it.
    pub(super) fn restore_with_publisher(&mut self, incoming: &IncomingEntity) -> Result<(), EngineError> {
        let is_valid_upsert = incoming.entity.intent == Intent::Upsert && incoming.entity.problems.is_empty();
        let Some(key) =
            (incoming.source.is_subscription && is_valid_upsert).then(|| incoming.key()).flatten()
        else {
            return Ok(());
        };
        let former = incoming.entity.record.as_ref().and_then(|id| id.parse().ok());
        let record = match self.linked(&key)? {
            Some((record, index)) => record.replicas[index].is_deleted().then_some(record),
            None => former.map(|id| self.set.survivor(id)).transpose()?.flatten(),
        };
        if let Some(record) = record.filter(|record| record.id.domain() == key.domain)
            && self.is_withdrawn(&record)?
        {
            self.restore_record(&record, self.stamp(Some(key.source), Some(incoming.transaction())))?;
        }
        Ok(())
    }

    /// Whether a publisher's delete end-dated it, rather than the subscriber's own people or systems.
    pub(crate) fn is_withdrawn(&mut self, record: &Record) -> Result<bool, EngineError> {
        let domain = self.domain(record.id.domain())?;
        let is_publishers =
            |stamp: Stamp| stamp.source.is_some_and(|source| domain.is_fed_by_subscription(source));
        if record.life != Life::EndDated || is_publishers(record.stamp) {
            return Ok(record.life == Life::EndDated);
        }
        // A later version may only have repointed its references, so the history shows who ended it.
        let versions = self.set.stored_versions(record.id)?;
        let ending = versions.iter().rev().take_while(|version| version.life != Life::Live).last();
        Ok(ending.is_some_and(|version| is_publishers(version.stamp)))
    }
}

impl IncomingEntity<'_, '_> {
    /// Whether a subscription's entity that is quarantined for this cause is retried when its candidates change. A
    /// publisher sends nothing twice, so otherwise the result would depend on which of two records came first.
    pub(super) fn is_retried_after(&self, cause: Cause) -> bool {
        let is_in_review =
            cause == Cause::ApprovalRequired && self.entity.admission == Admission::IfMatchApproved;
        let is_blocked =
            matches!(cause, Cause::PossibleDuplicate | Cause::MultipleMatches | Cause::RecordEndDated);
        self.source.is_subscription && self.entity.intent == Intent::Upsert && (is_blocked || is_in_review)
    }

    pub(super) fn lacks_review(&self, found: &MatchResult) -> Option<Problem> {
        let MatchResult::Matched(record, _) = found else { return None };
        let is_reviewed = self.decision.is_approved || self.decision.placement != Placement::ByRules;
        (self.entity.admission == Admission::IfMatchApproved && !is_reviewed).then(|| {
            let (source, id) = (&self.source.name, record.id);
            let message = format!(
                "{source} has matches reviewed, and this one is with record {id}. Approve it, or reject it."
            );
            Problem::new(Cause::ApprovalRequired, message).naming(vec![id])
        })
    }
}
