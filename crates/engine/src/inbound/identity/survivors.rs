//! Checks an entity that has taken over a link, because its source merged the linked entity into it.
//!
//! The view is still of the old row, so other values are no sign of a reused ID. But the new row may match another
//! record.

use crate::{
    Cause, Engine, EngineError, EntityKey, Placement, Problem, Replica,
    inbound::{IncomingEntity, Intent, find::listed},
    index::sorted_set,
};

impl Replica {
    /// Whether its entity took over the link and has not been read yet. That ends once a whole read has lacked the
    /// row, since its ID may then go to anything.
    pub(super) fn is_unread_survivor(&self) -> bool {
        self.link().is_some_and(|link| link.is_inherited && link.row.is_none_or(|row| !row.is_missing))
    }
}

impl<'a> Engine<'a> {
    /// The ERP merges Bo into a new row that has Al's email. That row waits, and is neither updated nor deleted with
    /// Bo's record meanwhile. It keeps the link, so that Bo is not created there again.
    pub(in crate::inbound) fn check_inherited_link(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        key: &EntityKey,
    ) -> Result<Option<Problem>, EngineError> {
        if incoming.entity.intent != Intent::Upsert || incoming.source.is_subscription {
            return Ok(None);
        }
        let linked = self.linked(key)?.filter(|(record, index)| {
            let replica = &record.replicas[*index];
            replica.is_unread_survivor()
                && !replica.is_deleted()
                && incoming.decision.placement != Placement::On(record.id)
        });
        let Some((record, index)) = linked else { return Ok(None) };
        let mut others = Vec::from_iter(self.other_record_in_key(incoming, &record, Default::default())?);
        if let Some(change) = self.change_in(incoming, key, &record, index, false)? {
            others.extend(self.now_matching(incoming, key, &record, &change)?);
        }
        let others = sorted_set(others);
        Ok((!others.is_empty()).then(|| {
            let message = format!(
                "{} merged the entity of record {own} into this one, which also matches {}. It is neither updated nor \
                 deleted meanwhile. If the records are one thing, restore any that is end-dated, and merge them. If it \
                 is only record {own}, resubmit this.",
                incoming.source.name,
                listed(&others),
                own = record.id,
            );
            Problem::new(Cause::PossibleDuplicate, message).naming(others)
        }))
    }
}
