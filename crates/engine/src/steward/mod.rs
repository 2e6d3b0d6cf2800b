//! What a steward can do to records. Each action checks first, and then changes.

mod edit;
mod end_dating;
mod error;
mod purge;
mod split;

use std::sync::Arc;

use crosstie_model::{Domain, Moment, RawEntity, RecordId, SourceId, Text};
pub(crate) use edit::no_such_field;
pub(crate) use error::ActionResult;
pub use error::{ActionBlocked, ActionError, InvalidAction, QuotedText};
pub(crate) use purge::ERASED;
pub use purge::Erasure;

use crate::{Engine, EngineError, EntityKey, IndexKey, Life, Record, Space, Stamp, index::sorted_set};

#[derive(Clone, Debug, PartialEq)]
pub enum EntryAction {
    /// With these fields laid over the entity.
    Resubmit(RawEntity),
    Link(RecordId),
    Create,
    Restore,
    Approve,
    Reject,
    Delete,
}

impl<'a> Engine<'a> {
    /// Moves the loser's links to the survivor, and repoints what refers to it.
    pub fn merge(&mut self, survivor: RecordId, loser: RecordId) -> ActionResult {
        if survivor == loser {
            return Err(InvalidAction::MergeWithItself.into());
        }
        let (survivor, loser) = (self.live_record(survivor)?, self.live_record(loser)?);
        let domain = self.domain(survivor.id.domain())?;
        Ok(self.merge_records(domain, &survivor, &loser, self.steward_stamp())?)
    }

    /// Removes an entity's link. The record keeps its values, and the entity will not match it again.
    pub fn unlink(&mut self, id: RecordId, entity: &EntityKey) -> ActionResult {
        let mut record = Record::clone(&*self.live_or_ended_record(id)?);
        let index = self.require_link(&record, entity)?;
        // If the source still has the row, a create would make a duplicate, so none is sent. If the row is missing,
        // the source is due a new one.
        match record.replicas[index].row_evidence().is_some_and(|row| row.is_missing) {
            true => record.free_link(index),
            false => record.drop_link(index),
        }
        record.separated.push((entity.source, entity.key.clone()));
        Ok(self.save_for_steward(record)?)
    }

    /// The record, unless it has been merged into another or purged.
    fn live_or_ended_record(&mut self, id: RecordId) -> ActionResult<Arc<Record>> {
        let record = self.set.record(id)?;
        if matches!(record.life, Life::Live | Life::EndDated) {
            return Ok(record);
        }
        let (changed_at, changed_by) = self.last_change(&record);
        if record.life == Life::Purged {
            return Err(ActionBlocked::RecordPurged { record: id, changed_at, changed_by }.into());
        }
        let survivor = self.set.survivor(id)?.map_or(id, |into| into.id);
        Err(ActionBlocked::RecordMerged { record: id, survivor, changed_at, changed_by }.into())
    }

    pub(crate) fn live_record(&mut self, id: RecordId) -> ActionResult<Arc<Record>> {
        match self.live_or_ended_record(id)? {
            record if record.is_live() => Ok(record),
            ended => {
                let (changed_at, changed_by) = self.last_change(&ended);
                Err(ActionBlocked::RecordEndDated { record: id, changed_at, changed_by }.into())
            }
        }
    }

    fn ended_record(&mut self, id: RecordId, if_live: ActionBlocked) -> ActionResult<Arc<Record>> {
        match self.live_or_ended_record(id)? {
            live if live.is_live() => Err(if_live.into()),
            ended => Ok(ended),
        }
    }

    fn require_link(&mut self, record: &Record, entity: &EntityKey) -> ActionResult<usize> {
        if let Some(index) = record.replica_index(entity.source, &entity.key) {
            return Ok(index);
        }
        let linked_to = self.set.link(entity)?.map(|link| link.record);
        let (sender, id) = (self.model.source_name(entity.source).into(), QuotedText::new(&entity.key));
        Err(ActionBlocked::NotLinkedToRecord { sender, id, record: record.id, linked_to }.into())
    }

    /// When the record last changed, and by whom.
    fn last_change(&self, record: &Record) -> (Moment, Text) {
        (
            record.stamp.at,
            record.stamp.source.map_or("the hub", |source| self.model.source_name(source)).into(),
        )
    }

    fn steward_stamp(&self) -> Stamp {
        self.stamp(Some(SourceId::STEWARD), None)
    }

    fn save_for_steward(&mut self, record: Record) -> Result<(), EngineError> {
        self.save(self.domain(record.id.domain())?, record, self.steward_stamp())
    }

    /// The records that refer to this one, or are pending on one of its links. They are prefetched too.
    pub(crate) fn referrers_of(
        &mut self,
        domain: &Domain,
        record: &Record,
    ) -> Result<Vec<RecordId>, EngineError> {
        let keys_in = |&referrer| {
            let pending = record.link_rows().map(move |(key, _)| Space::Pending.key(referrer, key.hashed()));
            pending.chain([Space::Referrers.key(referrer, record.id.0)])
        };
        let (keys, mut found): (Vec<IndexKey>, _) =
            (domain.referrers.iter().flat_map(keys_in).collect(), Vec::new());

        for key in keys {
            found.extend(self.set.lookup(key)?.into_iter().map(RecordId));
        }
        self.set.prefetch_records(found.iter().copied())?;
        Ok(sorted_set(found))
    }
}
