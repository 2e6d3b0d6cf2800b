//! A source has merged an entity into one that the hub did not know, which has taken over its link. The view is still
//! of the old row, so other values are no sign of a reused ID.

use crate::{
    Cause, Engine, EntityKey, Fault, Problem, Replica,
    inbound::{Arrival, Intent, find::listed},
    index::sorted_set,
};

impl Replica {
    /// Once a whole read has lacked the survivor, its ID may go to anyone.
    pub(super) fn is_unread_survivor(&self) -> bool {
        self.link().is_some_and(|link| link.is_inherited && link.row.is_none_or(|row| !row.is_missing))
    }
}

impl<'a> Engine<'a> {
    /// The survivor may be another record too. It waits, and keeps the link, so that its own is not created again.
    pub(in crate::inbound) fn doubt_of_survivors_values(
        &mut self,
        arrival: &Arrival<'a, '_>,
        key: &EntityKey,
    ) -> Result<Option<Problem>, Fault> {
        let is_upsert = arrival.entity.intent == Intent::Upsert && !arrival.source.is_subscription;
        let linked = self.linked(key)?.filter(|(record, place)| {
            is_upsert && record.is_live() && record.replicas[*place].is_unread_survivor()
        });
        let Some((record, place)) = linked else { return Ok(None) };
        let mut others = Vec::from_iter(self.other_record_in_key(arrival, &record, Default::default())?);
        if let Some(change) = self.change_in(arrival, key, &record, place, false)? {
            others.extend(self.now_matching(arrival, key, &record, &change)?);
        }
        let others = sorted_set(others);
        Ok((!others.is_empty()).then(|| {
            let message = format!(
                "{} merged the entity of record {} into this one, which also matches {}. \
                 Merge the records if they are one thing, or resubmit this to keep them apart.",
                arrival.source.name,
                record.id,
                listed(&others),
            );
            Problem::new(Cause::PossibleDuplicate, message).naming(others)
        }))
    }
}
