//! When an ID seems to be on another thing, its record keeps what the row held. The row may turn up again, under
//! that ID or another. Those values then show which row it is, and what has been edited in it since.

use std::sync::Arc;

use crosstie_model::{Domain, Field, Fields, RecordId, SourceId};

use super::leftovers::leftover;
use crate::{
    Cause, Digest, Engine, EngineError, EntityKey, LinkOrigin, Problem, Record, Replica, ReplicaState, Space,
    inbound::{
        IncomingEntity,
        find::{MatchResult, choose, listed},
    },
};

/// The key that two of a source's rows share if all their own values are the same. References are left out, because
/// they change when a table is renumbered. None for a row with no values.
pub(crate) fn whole_row_key(domain: &Domain, source: SourceId, values: &Fields) -> Option<i64> {
    let own = domain.fields.iter().filter(|field| !field.has_references());
    let own: Vec<_> =
        own.map(|field| (field.id, values.value(field.id))).filter(|(_, value)| !value.is_empty()).collect();
    (!own.is_empty()).then(|| u128::from_le_bytes(Digest::of(&(source, own)).0) as i64)
}

impl Record {
    /// What the source's row held when it lost its link, until the source gets another.
    pub(crate) fn lost_row(&self, source: SourceId) -> Option<&Fields> {
        self.replicas.iter().filter(|replica| replica.source == source).find_map(|replica| {
            match replica.state() {
                ReplicaState::LostRow(held) => Some(held),
                _ => None,
            }
        })
    }

    pub(crate) fn lost_row_key(&self, domain: &Domain, source: SourceId) -> Option<i64> {
        whole_row_key(domain, source, self.lost_row(source)?)
    }
}

impl IncomingEntity<'_, '_> {
    /// The view that this entity starts with, as it is linked to a record that has lost its row.
    pub(in crate::inbound) fn inherited_view(&self, record: &Record, origin: &LinkOrigin) -> Option<Fields> {
        let (key, mut view) = (self.key()?, record.lost_row(self.source.id)?.clone());
        let held = || view.iter().filter(|(_, held)| !held.is_empty());
        let is_mostly_kept = held().filter(|&(field, held)| self.entity.keeps(field, held)).count() * 2
            > held().count().max(2);
        // Unless it has the old ID, the record's key or most of the old values, it may be another row. It then
        // inherits only the values that it shares, so that its blanks clear nothing.
        let is_named = *origin == LinkOrigin::Named || self.entity.may_be.contains(&record.id);
        if !(record.had_link_to(key.source, &key.key) || is_named || is_mostly_kept) {
            view.retain(|field, held| self.entity.keeps(field, held));
        }
        Some(view)
    }
}

impl Engine<'_> {
    /// Removes a link, and keeps its view in a replica that is `LostRow`.
    pub(crate) fn lose_row(&mut self, record: &mut Record, index: usize) {
        let (source, view) = (record.replicas[index].source, record.replicas[index].view().clone());
        record.free_link(index);
        if record.replicas.iter().all(|replica| replica.source != source) {
            record.adopt(Replica::with_lost_row(source, view));
            self.set.ledger(record.id.domain()).sources.entry(source).or_default().has_lost_rows = true;
        }
    }

    /// Where the records that have lost a row with just these values are filed, if the source may have lost any.
    pub(in crate::inbound) fn key_of_lost_rows(
        &mut self,
        domain: &Domain,
        source: SourceId,
        values: &Fields,
    ) -> Option<i64> {
        self.may_have_lost_rows(domain, source).then(|| whole_row_key(domain, source, values)).flatten()
    }

    pub(in crate::inbound) fn may_have_lost_rows(&mut self, domain: &Domain, source: SourceId) -> bool {
        self.set.ledger(domain.id).source(source).has_lost_rows
    }

    /// The record whose lost row held just these values. In a reloaded table, that finds a row with no match key.
    pub(in crate::inbound) fn find_by_lost_row(
        &mut self,
        incoming: &IncomingEntity,
        key: &EntityKey,
        values: &Fields,
    ) -> Result<Result<MatchResult, Problem>, EngineError> {
        let (domain, mut alike) = (incoming.domain, Vec::new());
        let Some(hash) = self.key_of_lost_rows(domain, key.source, values) else {
            return Ok(Ok(MatchResult::Nothing));
        };
        for id in self.set.lookup(Space::Match.key(domain.id, hash))? {
            let record = self.set.record(RecordId(id))?;
            if record.lost_row_key(domain, key.source) == Some(hash)
                && !record.is_separated_from(key.source, &key.key)
            {
                alike.push(record);
            }
        }
        let has_same_parents = |record: &Arc<Record>| {
            let held = |field: &&Field| record.lost_row(key.source).is_some_and(|row| row.contains(field.id));
            let mut references = domain.fields.iter().filter(|field| field.has_references()).filter(held);
            references.all(|field| values.value(field.id) == record.value(field.id))
        };
        let (owners, others): (Vec<_>, Vec<_>) = alike.into_iter().partition(has_same_parents);
        Ok(match &owners[..] {
            [ended] if !ended.is_live() => Err(leftover(incoming, ended.id)),
            // Its parents may have lost their links too. It is tried again as they get them back.
            [] if !others.is_empty() => {
                let ids: Vec<_> = others.iter().map(|record| record.id).collect();
                let message = format!(
                    "It holds what the lost row of {} held, apart from its references. \
                     Link it to its record, or create one for it.",
                    listed(&ids)
                );
                Err(Problem::new(Cause::UnknownOrigin, message).naming(ids))
            }
            _ => choose(incoming, owners, LinkOrigin::Matched("the values of its former row".into())),
        })
    }
}
