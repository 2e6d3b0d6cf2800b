//! Answers the engine's questions, and counts them.

use std::cell::Cell;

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
    schema::{DELIVERY, ENTRY, LEDGER, LINK, LOOKUP, MARK, RECORD, TOMBSTONE},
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

thread_local! {
static READS: Cell<FactReads> = const { Cell::new(FactReads { calls: 0, rows: 0 }) };
}

impl FactReads {
    /// Since the thread began. The engine runs on its caller's thread, so other threads' work is not mixed in.
    pub fn on_this_thread() -> Self {
        READS.get()
    }

    fn count(rows: usize) {
        let before = READS.get();
        READS.set(Self { calls: before.calls + u64::from(rows > 0), rows: before.rows + rows as u64 });
    }
}

impl From<StoreError> for EngineError {
    fn from(error: StoreError) -> Self {
        Self::Unreadable(Box::new(error))
    }
}

impl Facts for Transaction<'_> {
    fn ledger(&mut self, domain: DomainId) -> Result<Ledger, EngineError> {
        FactReads::count(1);
        Ok(self.get_one(LEDGER, row![domain.0], body)?.unwrap_or_default())
    }

    fn records(&mut self, ids: &[RecordId]) -> Result<Vec<Option<Record>>, EngineError> {
        FactReads::count(ids.len());
        let bodies = self.get(RECORD, ids.iter().map(|id| row![id.0]), |cells| cells.blob())?;
        let records = bodies
            .par_iter()
            .with_min_len(MIN_PARALLEL_BODIES)
            .map(|body| body.as_deref().map(unpack).transpose());
        Ok(records.collect::<Result<_, _>>()?)
    }

    fn entries(&mut self, ids: &[EntryId]) -> Result<Vec<Option<Entry>>, EngineError> {
        FactReads::count(ids.len());
        let read = |cells: &mut Cells| {
            let _filters: [i64; 3] = [cells.int()?, cells.int()?, cells.int()?];
            body(cells)
        };
        Ok(self.get(ENTRY, ids.iter().map(|id| row![id.0]), read)?)
    }

    fn links(&mut self, entities: &[EntityKey]) -> Result<Vec<Option<LinkRow>>, EngineError> {
        FactReads::count(entities.len());
        let read = |cells: &mut Cells| {
            let (record, live) = (RecordId(cells.int()?), cells.int::<i64>()? != 0);
            Ok(LinkRow { record, live, digest: cells.blob()?.try_into().ok().map(Digest) })
        };
        Ok(self.get(LINK, entities.iter().map(keys::entity), read)?)
    }

    fn tombstones(&mut self, entities: &[EntityKey]) -> Result<Vec<Option<Tombstone>>, EngineError> {
        FactReads::count(entities.len());
        Ok(self.get(TOMBSTONE, entities.iter().map(keys::entity), body)?)
    }

    fn marks(&mut self, entities: &[EntityKey]) -> Result<Vec<Option<SubscriptionMark>>, EngineError> {
        FactReads::count(entities.len());
        Ok(self.get(MARK, entities.iter().map(keys::entity), body)?)
    }

    fn versions(&mut self, record: RecordId) -> Result<Vec<Version>, EngineError> {
        FactReads::count(1);
        Ok(self.versions_after(record, 0, usize::MAX)?)
    }

    fn delivery(&mut self, id: DeliveryId) -> Result<Option<Delivery>, EngineError> {
        FactReads::count(1);
        Ok(self.get_one(DELIVERY, row![id.0], body)?)
    }

    fn listed_conflict(&mut self, id: ConflictId) -> Result<Option<Conflict>, EngineError> {
        FactReads::count(1);
        Ok(self.conflict(id)?)
    }

    fn sketches(&mut self, domain: DomainId) -> Result<Vec<(i64, i64)>, EngineError> {
        FactReads::count(1);
        let space = row![keys::space(Space::Sketches.key(domain, 0))];
        Ok(self.select("SELECT term, item FROM lookup WHERE space = ?1", &space, |cells| {
            Ok((cells.int()?, cells.int()?))
        })?)
    }

    fn index(&mut self, probes: &[Probe], limit: usize) -> Result<Vec<Vec<i64>>, EngineError> {
        let probes = probes.iter().map(|probe| keys::lookup(&(probe.key, probe.after)));
        let found: Vec<Vec<i64>> =
            self.unless_empty(probes, |session, probes| session.probe(LOOKUP, probes, limit))?;
        FactReads::count(found.iter().map(|items| items.len().max(1)).sum());
        Ok(found)
    }

    fn round_trips(&self) -> u64 {
        FactReads::on_this_thread().calls
    }
}
