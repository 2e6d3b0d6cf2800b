//! A source has merged an entity into one that the hub did not know, which has taken over its link. The view is still
//! of the old row, so other values are no sign of a reused ID.

use crate::{
    Cause, Engine, EntityKey, Fault, Placement, Problem, Replica,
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
    /// The ERP merges Bo into a new row that has Al's email. That row waits, and is neither updated nor deleted with
    /// Bo's record meanwhile. It keeps the link, so that Bo is not created there again.
    pub(in crate::inbound) fn doubt_of_inherited_link(
        &mut self,
        arrival: &Arrival<'a, '_>,
        key: &EntityKey,
    ) -> Result<Option<Problem>, Fault> {
        if arrival.entity.intent != Intent::Upsert || arrival.source.is_subscription {
            return Ok(None);
        }
        let linked = self.linked(key)?.filter(|(record, place)| {
            let copy = &record.replicas[*place];
            copy.is_unread_survivor()
                && !copy.is_deleted()
                && arrival.ruling.placement != Placement::On(record.id)
        });
        let Some((record, place)) = linked else { return Ok(None) };
        let mut others = Vec::from_iter(self.other_record_in_key(arrival, &record, Default::default())?);
        if let Some(change) = self.change_in(arrival, key, &record, place, false)? {
            others.extend(self.now_matching(arrival, key, &record, &change)?);
        }
        let others = sorted_set(others);
        Ok((!others.is_empty()).then(|| {
            let message = format!(
                "{} merged the entity of record {own} into this one, which also matches {}. It is neither updated nor \
                 deleted meanwhile. If the records are one thing, restore any that is end-dated, and merge them. If it \
                 is only record {own}, resubmit this.",
                arrival.source.name,
                listed(&others),
                own = record.id,
            );
            Problem::new(Cause::PossibleDuplicate, message).naming(others)
        }))
    }
}
