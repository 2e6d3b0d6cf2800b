//! Answers the engine's questions, and counts them.

use std::ops::AddAssign;

use crosstie_engine::{
    Conflict, Delivery, Digest, EngineError, EntityKey, Entry, Facts, Ledger, LinkRow, Probe, Record, Space,
    SubscriptionMark, Tombstone, Version,
};
use crosstie_model::{ConflictId, DeliveryId, DomainId, EntryId, RecordId};
use rayon::prelude::*;

use super::keys;
use crate::{
    StoreError, Transaction,
    cell::{Cells, row},
    codec::{MIN_PARALLEL_BODIES, unpack},
    schema::{CONFLICT, DELIVERY, ENTRY, LEDGER, LINK, LOOKUP, MARK, RECORD, TOMBSTONE, VERSION},
    transaction::body,
};

/// What has been read through [`Facts`]. On PostgreSQL each call is a round trip, so tests hold that their number
/// does not grow with the rows of a chunk.
#[derive(Clone, Copy, Debug, Default)]
pub struct FactReads {
    /// A question about an empty set reads nothing, and is not counted.
    pub calls: u64,
    /// The rows that were asked for by key, and the items that the index gave.
    pub rows: u64,
}

impl AddAssign for FactReads {
    fn add_assign(&mut self, more: Self) {
        self.calls += more.calls;
        self.rows += more.rows;
    }
}

impl Transaction<'_> {
    fn count_read(&mut self, rows: usize) {
        self.fact_reads += FactReads { calls: u64::from(rows > 0), rows: rows as u64 };
    }
}

impl From<StoreError> for EngineError {
    fn from(error: StoreError) -> Self {
        Self::Unreadable(Box::new(error))
    }
}

impl Facts for Transaction<'_> {
    fn ledger(&mut self, domain: DomainId) -> Result<Ledger, EngineError> {
        self.count_read(1);
        Ok(self.get_one(LEDGER, row![domain.0], body)?.unwrap_or_default())
    }

    fn records(&mut self, ids: &[RecordId]) -> Result<Vec<Option<Record>>, EngineError> {
        self.count_read(ids.len());
        let bodies = self.get(RECORD, ids.iter().map(|id| row![id.0]), |cells| cells.blob())?;
        let records = bodies
            .par_iter()
            .with_min_len(MIN_PARALLEL_BODIES)
            .map(|body| body.as_deref().map(unpack).transpose());
        Ok(records.collect::<Result<_, _>>()?)
    }

    fn entries(&mut self, ids: &[EntryId]) -> Result<Vec<Option<Entry>>, EngineError> {
        self.count_read(ids.len());
        let read = |cells: &mut Cells| {
            let _filters: [i64; 3] = [cells.int()?, cells.int()?, cells.int()?];
            body(cells)
        };
        Ok(self.get(ENTRY, ids.iter().map(|id| row![id.0]), read)?)
    }

    fn links(&mut self, entities: &[EntityKey]) -> Result<Vec<Option<LinkRow>>, EngineError> {
        self.count_read(entities.len());
        let read = |cells: &mut Cells| {
            let (record, live) = (RecordId(cells.int()?), cells.int::<i64>()? != 0);
            Ok(LinkRow { record, live, digest: cells.blob()?.try_into().ok().map(Digest) })
        };
        Ok(self.get(LINK, entities.iter().map(keys::entity), read)?)
    }

    fn tombstones(&mut self, entities: &[EntityKey]) -> Result<Vec<Option<Tombstone>>, EngineError> {
        self.count_read(entities.len());
        Ok(self.get(TOMBSTONE, entities.iter().map(keys::entity), body)?)
    }

    fn marks(&mut self, entities: &[EntityKey]) -> Result<Vec<Option<SubscriptionMark>>, EngineError> {
        self.count_read(entities.len());
        Ok(self.get(MARK, entities.iter().map(keys::entity), body)?)
    }

    fn versions(&mut self, wanted: &[(RecordId, u32)]) -> Result<Vec<Option<Version>>, EngineError> {
        self.count_read(wanted.len());
        Ok(self.get(VERSION, wanted.iter().map(|&(record, number)| row![record.0, number]), body)?)
    }

    fn delivery(&mut self, id: DeliveryId) -> Result<Option<Delivery>, EngineError> {
        self.count_read(1);
        Ok(self.get_one(DELIVERY, row![id.0], body)?)
    }

    fn listed_conflicts(&mut self, ids: &[ConflictId]) -> Result<Vec<Option<Conflict>>, EngineError> {
        self.count_read(ids.len());
        Ok(self.get(CONFLICT, ids.iter().map(|id| row![id.0]), body)?)
    }

    fn sketches(&mut self, domain: DomainId) -> Result<Vec<(i64, i64)>, EngineError> {
        self.count_read(1);
        let space = row![keys::space(Space::Sketches.key(domain, 0))];
        Ok(self.select("SELECT term, item FROM lookup WHERE space = ?1", &space, |cells| {
            Ok((cells.int()?, cells.int()?))
        })?)
    }

    fn index(&mut self, probes: &[Probe], limit: usize) -> Result<Vec<Vec<i64>>, EngineError> {
        let probes = probes.iter().map(|probe| keys::lookup(&(probe.key, probe.after)));
        let found: Vec<Vec<i64>> =
            self.unless_empty(probes, |session, probes| session.probe(LOOKUP, probes, limit))?;
        self.count_read(found.iter().map(|items| items.len().max(1)).sum());
        Ok(found)
    }

    fn round_trips(&self) -> u64 {
        self.fact_reads.calls
    }
}
