//! Entities that are quarantined only because they wait for each other are incorporated together.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crosstie_model::{EntryId, RecordId};

use super::IncomingEntity;
use crate::{
    Engine, EngineError, EntityKey, Entry, Outcome, Space,
    cycles::{WaitGraph, deadlocks},
};

/// The cycles that are to be looked for, and the one that is being incorporated.
#[derive(Default)]
pub(crate) struct EntryCycles {
    /// Entries that have begun to wait, and so may have closed a cycle.
    suspects: BTreeSet<EntryId>,
    /// The members of the cycle, each with the existing record that it will link to, if any. It is empty except
    /// within `incorporate_cycles`.
    members: BTreeMap<EntityKey, Option<RecordId>>,
}

impl EntryCycles {
    pub fn suspect(&mut self, entry: EntryId) {
        self.suspects.insert(entry);
    }

    pub fn has_suspects(&self) -> bool {
        !self.suspects.is_empty()
    }

    /// Whether the entity is in the cycle that is being incorporated, so that a reference to it need not wait.
    pub fn has_member(&self, key: &EntityKey) -> bool {
        self.members.contains_key(key)
    }

    /// The existing record that a member is about to link to.
    pub fn record_of_member(&self, key: &EntityKey) -> Option<RecordId> {
        self.members.get(key).copied().flatten()
    }
}

impl WaitGraph<EntryId> for Engine<'_> {
    fn awaited_by(&mut self, id: EntryId) -> Result<Option<Vec<EntryId>>, EngineError> {
        let entry = self.set.entry(id)?;
        if !entry.is_open() {
            return Ok(None);
        }
        let mut awaited = Vec::new();
        for key in &entry.problem.awaits {
            if self.set.link(key)?.is_some_and(|link| link.live) {
                continue;
            }
            let Some(other) = self.open_entry(key)? else { return Ok(None) };
            awaited.push(other.id);
        }
        Ok(Some(awaited).filter(|awaited| !awaited.is_empty()))
    }

    fn waiting_for(&mut self, id: EntryId) -> Result<Vec<EntryId>, EngineError> {
        let Some(key) = self.set.entry(id)?.entity_key() else { return Ok(Vec::new()) };
        let mut waiting = Vec::new();
        for &referrer in &self.domain(key.domain)?.referrers {
            waiting.extend(
                self.set
                    .lookup_ids(Space::EntryWatches.key(referrer, key.hashed()))?
                    .into_iter()
                    .map(EntryId),
            );
        }
        Ok(waiting)
    }

    fn round_trips(&self) -> u64 {
        self.set.facts.round_trips()
    }
}

impl<'a> Engine<'a> {
    pub(crate) fn incorporate_cycles(&mut self) -> Result<(), EngineError> {
        let suspects = std::mem::take(&mut self.entry_cycles.suspects);
        let entries = suspects.iter().filter_map(|&id| self.set.known_entry(id));
        let awaited: Vec<_> = entries.flat_map(|entry| entry.problem.awaits.clone()).collect();
        self.set.prefetch_lookups(awaited.iter().map(|key| Space::EntryOf.key(key.domain, key.hashed())))?;
        for members in deadlocks(self, suspects)? {
            let mut cycle = Vec::new();
            for id in members {
                let entry = self.set.entry(id)?;
                cycle.extend(self.incoming_from_entry(&entry)?.map(|incoming| (entry, incoming)));
            }
            self.entry_cycles.members =
                cycle.iter().filter_map(|(entry, _)| Some((entry.entity_key()?, None))).collect();
            let outcome = self.incorporate_cycle(cycle);
            self.entry_cycles.members.clear();
            outcome?;
        }
        Ok(())
    }

    /// Incorporates the members of a cycle. Each is tried out first, so that none goes in with a reference to one
    /// that cannot follow.
    fn incorporate_cycle(
        &mut self,
        cycle: Vec<(std::sync::Arc<Entry>, IncomingEntity<'a, 'static>)>,
    ) -> Result<(), EngineError> {
        let (mut existing, mut matched) = (Vec::new(), HashSet::new());
        for (entry, incoming) in &cycle {
            match self.decide(incoming)? {
                Ok(draft) if draft.outcome == Outcome::Created => {}
                // If two members match one record, the second may prove a duplicate. References to it stay pending
                // until it has a link.
                Ok(draft)
                    if draft.outcome == Outcome::Linked
                        && !matched.insert((incoming.source.id, draft.record.id)) => {}
                Ok(draft) => existing.extend(incoming.key().map(|key| (key, Some(draft.record.id)))),
                Err(problem) if problem.cause.ends_by_itself() => return Ok(()),
                // This member has another problem besides waiting. It is retried, so that its entry shows that
                // problem.
                Err(_) => {
                    let incoming = self.incoming_from_entry(entry)?;
                    return incoming.map_or(Ok(()), |incoming| self.retry_entry(entry, incoming).map(drop));
                }
            }
        }
        self.entry_cycles.members.extend(existing);
        cycle.into_iter().try_for_each(|(entry, incoming)| self.retry_entry(&entry, incoming).map(drop))
    }
}
