//! The few ways in which a subscription's entities differ from another source's.

use super::{Admission, Arrival, Intent, find::Found};
use crate::{
    Cause, Engine, Fault, Life, Mark, Outcome, Placement, Problem, Record, Stamp, Verdict,
    matching::entry_keys,
};

impl<'a> Engine<'a> {
    /// An entity that only wants a match, and has none, is not looked at further. It leaves keys but no values.
    pub(super) fn pass_over_unmatched(
        &mut self,
        arrival: &Arrival<'a, '_>,
    ) -> Result<Option<Verdict>, Fault> {
        let needs_match =
            arrival.entity.admission != Admission::Always && arrival.ruling.placement == Placement::ByRules;
        let Some(key) = needs_match.then(|| arrival.key()).flatten() else { return Ok(None) };
        if !matches!(self.find(arrival, &key)?, Ok(Found::Nothing)) {
            return Ok(None);
        }
        let values = self.values_to_match(arrival.domain, key.source, &arrival.entity)?;
        let awaits = crate::index::sorted_set(entry_keys(self.model, arrival.domain, key.source, &values));
        let mark = Mark { awaits, ..self.set.mark(&key)? };
        self.set.put_mark(&key, mark)?;
        Ok(Some(arrival.verdict(Outcome::Ignored, None)))
    }

    /// A publisher, unlike other sources, sends a record again after its delete only if it has restored it.
    pub(super) fn restore_with_publisher(&mut self, arrival: &Arrival) -> Result<(), Fault> {
        let is_valid_upsert = arrival.entity.intent == Intent::Upsert && arrival.entity.problems.is_empty();
        let Some(key) = (arrival.source.is_subscription && is_valid_upsert).then(|| arrival.key()).flatten()
        else {
            return Ok(());
        };
        let former = arrival.entity.record.as_ref().and_then(|id| id.parse().ok());
        let record = match self.linked(&key)? {
            Some((record, place)) => record.replicas[place].is_deleted().then_some(record),
            None => former.map(|id| self.set.survivor(id)).transpose()?.flatten(),
        };
        if let Some(record) = record.filter(|record| record.id.domain() == key.domain)
            && self.is_withdrawn(&record)?
        {
            self.revive(&record, self.stamp(Some(key.source), Some(arrival.transaction())))?;
        }
        Ok(())
    }

    /// Whether a publisher's delete end-dated it, rather than the subscriber's own people or systems.
    pub(crate) fn is_withdrawn(&mut self, record: &Record) -> Result<bool, Fault> {
        let domain = self.domain(record.id.domain())?;
        let is_publishers =
            |stamp: Stamp| stamp.source.is_some_and(|source| domain.is_fed_by_subscription(source));
        if record.life != Life::EndDated || is_publishers(record.stamp) {
            return Ok(record.life == Life::EndDated);
        }
        // Its references may have been repointed since.
        let versions = self.set.facts.versions(record.id)?;
        let ending = versions.iter().rev().take_while(|version| version.life != Life::Live).last();
        Ok(ending.is_some_and(|version| is_publishers(version.stamp)))
    }
}

impl Arrival<'_, '_> {
    /// A publisher sends nothing twice, so what was in the way of its entity is looked at again when that changes.
    /// Otherwise it would matter which of two records came first.
    pub(super) fn is_retried_after(&self, cause: Cause) -> bool {
        let is_in_review =
            cause == Cause::ApprovalRequired && self.entity.admission == Admission::IfMatchApproved;
        let is_blocked =
            matches!(cause, Cause::PossibleDuplicate | Cause::MultipleMatches | Cause::RecordEndDated);
        self.source.is_subscription && self.entity.intent == Intent::Upsert && (is_blocked || is_in_review)
    }

    pub(super) fn lacks_review(&self, found: &Found) -> Option<Problem> {
        let Found::Matched(record, _) = found else { return None };
        let is_reviewed = self.ruling.is_approved || self.ruling.placement != Placement::ByRules;
        (self.entity.admission == Admission::IfMatchApproved && !is_reviewed).then(|| {
            let (source, id) = (&self.source.name, record.id);
            let message = format!(
                "{source} has matches reviewed, and this one is with record {id}. Approve it, or reject it."
            );
            Problem::new(Cause::ApprovalRequired, message).naming(vec![id])
        })
    }
}
