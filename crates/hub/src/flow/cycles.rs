//! Finds and fetches the requests of rows that refer to each other, which a flow writes together.

use std::ops::ControlFlow;

use crosstie_engine::{
    CycleMember, Delivery, Facts, Need, Queue, Record, SourceState,
    flow::{CreateCheck, UnseenRows},
};
use crosstie_model::RecordId;

use super::store::FlowStore;
use crate::{
    Result,
    storage::{ROWS_AT_ONCE, walk_requests},
};

impl FlowStore {
    /// The cycles of required references that hold this flow's creates. Their members may be of other domains too.
    pub fn cycles_of_creates(&self) -> Result<Vec<Vec<CycleMember>>> {
        let (domain, source) = self.channel()?;
        let held = self.records_in(Queue::Held, |record| record.is_held_for_reference(source.id))?;
        let (mut tx, mut cycles) = (self.read()?, Vec::new());
        for held in held.chunks(ROWS_AT_ONCE) {
            cycles.append(&mut tx.engine(domain)?.cycles_of_creates(source.id, held)?);
        }
        Ok(cycles)
    }

    /// The deletes that have failed, each with what its row refers to.
    pub fn failed_deletes(&self) -> Result<Vec<CycleMember>> {
        let (domain, source) = self.channel()?;
        let ended = self.records_in(Queue::Failed, |record| !record.is_live())?;
        let (mut tx, mut deletes) = (self.read()?, Vec::new());
        for ended in ended.chunks(ROWS_AT_ONCE) {
            let records = tx.records(ended)?;
            let mut engine = tx.engine(domain)?;
            engine.prefetch_for_pending_writes(domain, source, records.iter().flatten())?;
            for record in records.iter().flatten() {
                deletes.extend(engine.references_of_delete(domain, source, record)?);
            }
        }
        Ok(deletes)
    }

    /// Which of these records' creates could make a duplicate.
    pub fn check_creates(&self, records: &[RecordId], unseen: UnseenRows) -> Result<CreateCheck> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        Ok(tx.engine(domain)?.check_creates(domain, source, records, unseen)?)
    }

    /// Makes a delivery of these members of cycles, and commits it as in flight.
    pub fn fetch_members(&self, members: &[RecordId]) -> Result<Option<Delivery>> {
        let ((domain, source), (mut tx, deployed)) =
            (self.channel()?, self.repo.write_ungrouped(Need::Admin)?);
        if deployed.deployment != self.deployed.deployment {
            return Ok(None);
        }
        tx.lock_group(domain)?;
        let channel = tx.ledger(domain.id)?.source(source.id);
        if channel.state != SourceState::Active || channel.in_flight.is_some() {
            return Ok(None);
        }
        let delivery = tx.decide(domain, |engine| Ok(engine.fetch_members(domain, source, members)?))?;
        tx.commit().map(|()| delivery)
    }

    fn records_in(&self, queue: Queue, is_wanted: impl Fn(&Record) -> bool) -> Result<Vec<RecordId>> {
        let mut records = Vec::new();
        if self.requests_in(queue)? > 0 {
            walk_requests(
                &mut self.read()?,
                self.channel()?,
                &[queue],
                |_| true,
                |record| {
                    records.extend(is_wanted(record).then_some(record.id));
                    ControlFlow::Continue(())
                },
            )?;
        }
        Ok(records)
    }
}
