//! End-dates records and restores them.

use crosstie_model::{Fields, RecordId, Reference, SourceId};

use super::{ActionBlocked, ActionResult};
use crate::{
    Engine, EngineError, Life, Record, Replica, Stamp,
    references::{IdScheme, Target, forgotten_reference, rewrite_references},
};

impl Engine<'_> {
    pub fn end_date(&mut self, id: RecordId) -> ActionResult {
        let mut record = Record::clone(&*self.live_record(id)?);
        self.end_record(self.domain(id.domain())?, &mut record, SourceId::STEWARD)?;
        Ok(self.save_for_steward(record)?)
    }

    /// Makes an end-dated record live again. The sources that took its delete are then due a restore, and the
    /// others are no longer due the delete.
    pub fn restore(&mut self, id: RecordId) -> ActionResult {
        let ended = self.ended_record(id, ActionBlocked::RestoreOfLiveRecord { record: id })?;
        Ok(self.restore_record(&ended, self.steward_stamp())?)
    }

    pub(crate) fn restore_record(&mut self, ended: &Record, stamp: Stamp) -> Result<(), EngineError> {
        self.forget_lost_references(ended)?;
        // The record is read again, because if it refers to itself the line above has just changed it.
        let mut record = Record::clone(&*self.set.record(ended.id)?);
        (record.life, record.ended_by, record.may_remain_in) = (Life::Live, None, Vec::new());
        record.unconfirm_doubtful_rows();
        self.list_dangling_references_of(&record)?;
        self.save(self.domain(ended.id.domain())?, record, stamp)
    }

    /// Removes the references to this record from the views of the sources that have deleted it.
    ///
    /// When the ERP deleted the account, it probably emptied `account` in its contacts, and may not have said so
    /// yet. With those references gone from its views, they are sent again after the restore, and the ERP's blanks
    /// are no news. A publisher empties no references, so its views stay.
    pub(crate) fn forget_lost_references(&mut self, target: &Record) -> Result<(), EngineError> {
        // A delete that is still in flight does not count. It may yet fail, and leave the references there.
        self.forget_references_to(target, |replica| replica.is_deleted())
    }

    pub(crate) fn forget_references_to(
        &mut self,
        target: &Record,
        lacks_copy: impl Fn(&Replica) -> bool,
    ) -> Result<(), EngineError> {
        let domain = self.domain(target.id.domain())?;
        let name_of = |replica: &Replica| match (replica.link(), domain.source(replica.source)) {
            (Some(link), Some(source)) => IdScheme::LinksOf(domain, source).target(&link.identity.id),
            _ => Target::Record(target.id),
        };
        // A source that takes no restores gets a new copy with another ID, so its references will be sent anyway.
        let keeps_id = |source| {
            domain.source(source).is_none_or(|source| {
                !source.contributes || source.channel.as_ref().is_none_or(|channel| channel.restores)
            })
        };
        let lost: Vec<(SourceId, Target)> = target
            .replicas
            .iter()
            .filter(|one| {
                lacks_copy(one) && keeps_id(one.source) && !domain.is_fed_by_subscription(one.source)
            })
            .map(|one| (one.source, name_of(one)))
            .collect();
        if lost.is_empty() {
            return Ok(());
        }
        for id in self.referrers_of(domain, target)? {
            let (domain, before) = (self.domain(id.domain())?, self.set.record(id)?);
            let is_mirror = |source| domain.source(source).is_some_and(|source| !source.contributes);
            let mut record = Record::clone(&before);
            for replica in &mut record.replicas {
                let source = replica.source;
                // A mirror never says whether it emptied them, so a placeholder makes sure that the field is sent,
                // even if it is empty by then.
                let instead = is_mirror(source).then(forgotten_reference);
                let forget = |held: &mut Fields| {
                    for field in domain.fields.iter().filter(|field| field.has_references()) {
                        let Some(value) = held.get_mut(field.id) else { continue };
                        *value = rewrite_references(field, value, |kind, reference| match reference {
                            Reference::Foreign(id)
                                if lost.contains(&(
                                    source,
                                    IdScheme::of(self.model, kind, source).target(id),
                                )) =>
                            {
                                instead.clone()
                            }
                            kept => Some(kept.clone()),
                        });
                    }
                };
                let mut view = replica.view().clone();
                forget(&mut view);
                if view != *replica.view() {
                    *replica.view_mut() = view;
                }
                replica.outbox.in_flight.iter_mut().for_each(|write| forget(&mut write.values));
            }
            if record != *before {
                self.save_bookkeeping(domain, record)?;
            }
        }
        Ok(())
    }
}
