//! What a hub flow asks of its source's links and its channel.

use std::{collections::HashSet, ops::ControlFlow};

use crosstie_engine::{
    Delivery, Entity, Facts, LinkOrigin, Need, Op, Queue, Record, Request, SourceState, Tally,
    flow::{LeftoverRow, LeftoverRows, UnseenRows},
};
use crosstie_model::{Domain, EntryId, RawEntity, RecordId, Source};
use crosstie_store::EntryFilter;

use super::store::FlowStore;
use crate::{
    Fetched, Invalid, QueueWalk, Result,
    delivery::{RequestSelection, fetch_delivery},
    storage::{ROWS_AT_ONCE, entity_key, survivors, walk_entries, walk_requests},
};

impl FlowStore {
    pub fn channel(&self) -> Result<(&Domain, &Source)> {
        let flow =
            self.flow().as_hub().ok_or_else(|| Invalid::NotAHubFlow { flow: self.flow().name.clone() })?;
        self.deployed.source(&flow.domain, &flow.with.connection.name)
    }

    /// Call it before a sync reads any of its flows. It lets the hub tell which edits came in one sync, where the
    /// source's view cannot.
    pub fn note_sync(&self) -> Result<()> {
        let (domain, source) = self.channel()?;
        if domain.fields.iter().all(|field| source.is_sent(field.id))
            || self.model().sources_read(domain).count() < 2
            || !self.flow().as_hub().is_some_and(|flow| flow.reads)
        {
            return Ok(());
        }
        let (mut tx, deployed) = self.repo.write(Need::Admin, &domain.name)?;
        let ((domain, source), first_batch) =
            (deployed.source(&domain.name, &source.name)?, tx.next_batch_id()?);
        tx.decide(domain, |engine| {
            engine.note_sync(domain, source, first_batch);
            Ok(())
        })?;
        tx.commit()
    }

    pub fn source_state(&self) -> Result<SourceState> {
        let (domain, source) = self.channel()?;
        Ok(self.read()?.ledger(domain.id)?.source(source.id).state)
    }

    pub fn requests_in(&self, queue: Queue) -> Result<u64> {
        let (domain, source) = self.channel()?;
        Ok(self.read()?.ledger(domain.id)?.count(Tally::Requests(source.id, queue)))
    }

    /// How many of a hub flow's requests are held until a person acts.
    pub fn blocked_requests(&self) -> Result<u64> {
        let Ok((domain, source)) = self.channel() else { return Ok(0) };
        Ok(self.read()?.ledger(domain.id)?.count(Tally::Blocked(source.id)))
    }

    /// The delivery that an earlier run fetched, and did not acknowledge.
    pub fn in_flight(&self) -> Result<Option<Delivery>> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        let in_flight = tx.ledger(domain.id)?.source(source.id).in_flight;
        Ok(in_flight.map(|in_flight| tx.delivery(in_flight.delivery)).transpose()?.flatten())
    }

    /// Makes a delivery of the walk's next requests, apart from those of the records in `passed`.
    pub fn fetch(
        &self,
        walk: &mut QueueWalk,
        limit: usize,
        passed: &HashSet<RecordId>,
        unseen: UnseenRows,
    ) -> Result<Fetched> {
        if self.requests_in(walk.queue())? == 0 {
            return Ok(Fetched::End);
        }
        let channel = self.channel()?;
        // The model is compared before the group is locked, since a new one may not have the domain any more.
        let (mut tx, deployed) = self.repo.write_ungrouped(Need::Admin)?;
        if deployed.deployment != self.deployed.deployment {
            return Ok(Fetched::End);
        }
        tx.lock_group(channel.0)?;
        fetch_delivery(tx, channel, RequestSelection::Along { walk, passed, unseen }, limit)
    }

    /// Indexes the rows that a create could duplicate: the given ones, and those whose deletes have not been sent yet.
    pub fn index_leftover_rows(&self, mut rows: Vec<(RecordId, LeftoverRow)>) -> Result<LeftoverRows> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        let ledger = tx.ledger(domain.id)?;
        // If every record is live, as in a first load, no delete can be due, and the requests need not be read.
        if ledger.serials.records > ledger.count(Tally::Live) {
            let note = |record: &Record| {
                rows.extend(record.is_due(source, Op::Delete).then_some((record.id, LeftoverRow::Undeleted)));
                ControlFlow::Continue(())
            };
            walk_requests(&mut tx, (domain, source), &[Queue::Ready, Queue::Failed], |_| true, note)?;
        }
        Ok(tx.engine(domain)?.index_leftover_rows(domain, source, rows)?)
    }

    pub fn are_linked<'i>(&self, ids: impl Iterator<Item = &'i str>) -> Result<Vec<bool>> {
        let (domain, source) = self.channel()?;
        let keys: Vec<_> = ids.map(|id| entity_key(domain, source, id)).collect();
        Ok(self.read()?.links(&keys)?.iter().map(|link| link.is_some_and(|link| link.live)).collect())
    }

    /// For each record, whether the row that its create made has yet to be identified.
    pub fn are_unclaimed(&self, records: &[RecordId]) -> Result<Vec<bool>> {
        let source = self.channel()?.1;

        let records = survivors(&mut self.read()?, records.iter().copied().map(Some).collect())?;
        Ok(records
            .into_iter()
            .map(|record| record.is_some_and(|record| record.has_unclaimed_row(source.id)))
            .collect())
    }

    /// For each entity, the records that its link, key or valid values point to.
    pub fn possible_records(&self, entities: Vec<RawEntity>) -> Result<Vec<Vec<RecordId>>> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        let mut engine = tx.engine(domain)?;
        let entities = entities.into_iter().map(|raw| Entity::read(domain, source, raw));
        entities.map(|entity| Ok(engine.possible_records(domain, source, &entity)?)).collect()
    }

    /// Those of these records whose creates in doubt would go to another parent if they were repeated.
    pub fn outdated_creates(&self, records: &[RecordId]) -> Result<Vec<RecordId>> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        let (mut engine, mut outdated) = (tx.engine(domain)?, Vec::new());
        for &record in records {
            outdated.extend(engine.is_create_outdated(source, record)?.then_some(record));
        }
        Ok(outdated)
    }

    /// For each request, whether it has been outdated since the fetch: by a new version, or by an edit that waits in
    /// quarantine.
    pub fn are_outdated(&self, requests: &[Request]) -> Result<Vec<bool>> {
        self.test_requests(requests, |record, request| record.is_write_outdated(request.key))
    }

    /// For each request, whether it would now destroy something: its link has been given up or moved since the fetch,
    /// so that its ID may be a stranger's, or it deletes a record that has been restored.
    pub fn are_withdrawn(&self, requests: &[Request]) -> Result<Vec<bool>> {
        self.test_requests(requests, |record, request| request.op == Op::Delete && record.is_live())
    }

    fn test_requests(
        &self,
        requests: &[Request],
        is_outdated: impl Fn(&Record, &Request) -> bool,
    ) -> Result<Vec<bool>> {
        let records =
            survivors(&mut self.read()?, requests.iter().map(|request| Some(request.record)).collect())?;
        let test = |(request, record): (&Request, Option<Record>)| {
            record.is_none_or(|record| {
                let mut writes =
                    record.replicas.iter().filter_map(|replica| replica.outbox.in_flight.as_ref());
                !writes.any(|in_flight| in_flight.key == request.key) || is_outdated(&record, request)
            })
        };
        Ok(requests.iter().zip(records).map(test).collect())
    }

    /// Whether any of the source's entities waits in quarantine without a link.
    pub fn has_unlinked_entries(&self) -> Result<bool> {
        let ((domain, source), mut found) = (self.channel()?, false);
        let filter = EntryFilter { source: Some(source.id), ..EntryFilter::OPEN };
        walk_entries(&mut self.read()?, EntryId::floor(domain.id), filter, |_, entries| {
            found |= entries.iter().any(|entry| entry.linked.is_none());
            Ok(())
        })?;
        Ok(found)
    }

    pub fn last_record(&self) -> Result<RecordId> {
        let domain = self.channel()?.0;
        Ok(RecordId::new(domain.id, self.read()?.ledger(domain.id)?.serials.records))
    }

    /// The newest record that the source itself brought, if it is after this one.
    pub fn newest_record_of_source(&self, mut after: RecordId) -> Result<Option<RecordId>> {
        let (source, mut tx, mut newest) = (self.channel()?.1, self.read()?, None);
        loop {
            let records = tx.records_after(after, ROWS_AT_ONCE)?;
            let Some(last) = records.last() else { return Ok(newest) };
            after = last.id;
            let is_its =
                |record: &&Record| record.links_of(source.id).any(|link| link.origin == LinkOrigin::Created);
            newest = records.iter().rfind(is_its).map(|record| record.id).or(newest);
        }
    }
}
