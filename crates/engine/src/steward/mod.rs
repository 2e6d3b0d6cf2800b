//! What a steward can do to records. Each action checks first, and then changes.

mod edit;
mod end_dating;
mod purge;
mod split;

use std::sync::Arc;

use crosstie_model::{Domain, RawEntity, RecordId, SourceId};
pub(crate) use edit::no_such_field;
pub(crate) use purge::ERASED;
pub use purge::Erasure;

use crate::{
    Engine, EntityKey, Fault, IndexKey, Life, Problem, Record, Space, Stamp, inbound::shown_text,
    index::sorted_set,
};

#[derive(Debug, thiserror::Error)]
pub enum ActionError {
    /// It would be wrong whatever the state of things.
    #[error("{0}")]
    Invalid(String),
    /// The message may quote any value of the record, a masked one too.
    #[error("{}", .0.message)]
    BreaksRule(Box<Problem>),
    /// Things are not as the action needs them. The message says how they are.
    #[error("{0}")]
    Changed(String),
    #[error(transparent)]
    Fault(#[from] Fault),
}

pub(crate) type ActionResult<T = ()> = Result<T, ActionError>;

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
            return Err(ActionError::Invalid("a record cannot be merged with itself. Name another".into()));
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
        let fate = match record.life {
            Life::Live | Life::EndDated => return Ok(record),
            Life::Merged(_) => format!("merged into {}", self.set.survivor(id)?.map_or(id, |into| into.id)),
            Life::Purged => "purged".into(),
        };
        Err(ActionError::Changed(format!("record {id} was {fate} {}", self.describe(record.stamp))))
    }

    pub(crate) fn live_record(&mut self, id: RecordId) -> ActionResult<Arc<Record>> {
        match self.live_or_ended_record(id)? {
            record if record.is_live() => Ok(record),
            ended => Err(ActionError::Changed(format!(
                "record {id} is end-dated: it last changed {}",
                self.describe(ended.stamp)
            ))),
        }
    }

    fn ended_record(&mut self, id: RecordId, remedy: &str) -> ActionResult<Arc<Record>> {
        match self.live_or_ended_record(id)? {
            live if live.is_live() => Err(ActionError::Changed(format!("record {id} is live. {remedy}"))),
            ended => Ok(ended),
        }
    }

    fn require_link(&mut self, record: &Record, entity: &EntityKey) -> ActionResult<usize> {
        if let Some(index) = record.replica_index(entity.source, &entity.key) {
            return Ok(index);
        }
        let now = self
            .set
            .link(entity)?
            .map_or("has no link".into(), |link| format!("is linked to {}", link.record));
        let (source, id) = (self.model.source_name(entity.source), shown_text(&entity.key));
        Err(ActionError::Changed(format!("{id} of {source} is not linked to record {}: it {now}", record.id)))
    }

    fn describe(&self, stamp: Stamp) -> String {
        format!(
            "at {} by {}",
            stamp.at,
            stamp.source.map_or("the hub", |source| self.model.source_name(source))
        )
    }

    fn steward_stamp(&self) -> Stamp {
        self.stamp(Some(SourceId::STEWARD), None)
    }

    fn save_for_steward(&mut self, record: Record) -> Result<(), Fault> {
        self.save(self.domain(record.id.domain())?, record, self.steward_stamp())
    }

    /// The records that refer to this one, or are pending on one of its links. They are prefetched too.
    pub(crate) fn referrers_of(&mut self, domain: &Domain, record: &Record) -> Result<Vec<RecordId>, Fault> {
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
