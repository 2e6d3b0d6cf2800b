//! What a flow needs to know, and has to store, about rows whose keys it changes.

use std::ops::ControlFlow;

use crosstie_engine::{Facts, Queue, flow::PendingWrite};
use crosstie_model::{Domain, RecordId, Source, Text};

use super::store::FlowStore;
use crate::{
    Result, identity_of,
    storage::{ROWS_AT_ONCE, RepoTransaction, linked_records, survivors, walk_requests},
};

impl FlowStore {
    /// The records whose linked rows are due a request, or have been sent one.
    pub fn records_with_pending_writes(&self) -> Result<Vec<RecordId>> {
        let channel @ (_, source) = self.channel()?;
        let sent = self.in_flight()?.into_iter().flat_map(|delivery| delivery.requests);
        let mut records: Vec<_> = sent.map(|request| request.record).collect();
        if self.has_links()? {
            walk_requests(
                &mut self.read()?,
                channel,
                &[Queue::Ready, Queue::Failed, Queue::Held],
                |_| true,
                |record| {
                    records.extend(record.links_of(source.id).next().map(|_| record.id));
                    ControlFlow::Continue(())
                },
            )?;
        }
        Ok(records)
    }

    /// How often a key has seemed to pass from one row to another in the flow's system, in the domains above its own.
    pub fn passed_keys_of_parents(&self) -> Result<u64> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        let above = self.model().domains.iter().filter(|other| other.descendants.contains(&domain.id));
        above.map(|parents| Ok(tx.ledger(parents.id)?.source(source.id).passed_keys)).sum()
    }

    /// The linked rows that refer to a parent by an ID which that has left.
    pub fn displaced_rows(&self) -> Result<Vec<PendingWrite>> {
        let ((domain, source), mut displaced) = (self.channel()?, Vec::new());
        let mut after = RecordId::floor(domain.id);
        loop {
            let mut tx = self.read()?;
            let records = tx.records_after(after, ROWS_AT_ONCE)?;
            let Some(last) = records.last() else { return Ok(displaced) };
            after = last.id;
            let mut engine = tx.engine(domain)?;
            engine.prefetch_for_pending_writes(domain, source, records.iter())?;
            for record in &records {
                displaced.append(&mut engine.displaced_rows(domain, source, record)?);
            }
        }
    }

    /// [`Self::pending_writes`] for the records that these IDs are linked to.
    pub fn pending_writes_at(&self, ids: &[Text]) -> Result<Vec<PendingWrite>> {
        let (domain, source) = self.channel()?;
        let records = linked_records(&mut self.read()?, domain, source, ids)?;
        self.pending_writes(&Vec::from_iter(records.iter().flatten().map(|record| record.id)))
    }

    pub fn pending_writes(&self, records: &[RecordId]) -> Result<Vec<PendingWrite>> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        let records = survivors(&mut tx, records.iter().copied().map(Some).collect())?;
        let (mut engine, mut pending) = (tx.engine(domain)?, Vec::new());
        engine.prefetch_for_pending_writes(domain, source, records.iter().flatten())?;
        for record in records.iter().flatten() {
            pending.append(&mut engine.pending_writes(domain, source, record)?);
        }
        Ok(pending)
    }
}

/// Moves the links of the rows whose IDs have changed. With `stays_in_flight`, the delivery follows them too.
pub(super) fn follow_key_changes(
    tx: &mut RepoTransaction<'_>,
    (domain, source): (&Domain, &Source),
    changes: &[(Text, Text)],
    stays_in_flight: bool,
) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let identities =
        Vec::from_iter(changes.iter().map(|(old, new)| (identity_of(source, old), identity_of(source, new))));
    let in_flight = tx.ledger(domain.id)?.source(source.id).in_flight.filter(|_| stays_in_flight);
    let delivery = in_flight.map(|in_flight| tx.delivery(in_flight.delivery)).transpose()?.flatten();
    tx.decide(domain, |engine| {
        engine.follow_key_changes(domain, source, &identities)?;
        delivery.into_iter().for_each(|delivery| engine.readdress(delivery, &identities));
        Ok(())
    })
}
