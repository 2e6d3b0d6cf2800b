//! Answers the engine's questions.

use crosstie_engine::{
    Conflict, Delivery, Digest, EntityKey, Entry, Facts, Fault, Ledger, LinkRow, Mark, Probe, Record, Space,
    Tombstone, Version,
};
use crosstie_model::{ConflictId, DeliveryId, DomainId, EntryId, RecordId};
use rayon::prelude::*;

use super::keys;
use crate::{
    StoreError, Transaction,
    cell::{Cells, row},
    codec::{WORTH_SHARING, unpack},
    schema::{DELIVERY, ENTRY, LEDGER, LINK, LOOKUP, MARK, RECORD, TOMBSTONE},
    transaction::body,
};

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Unreadable(Box::new(error))
    }
}

impl Facts for Transaction<'_> {
    fn ledger(&mut self, domain: DomainId) -> Result<Ledger, Fault> {
        Ok(self.get_one(LEDGER, row![domain.0], body)?.unwrap_or_default())
    }

    fn records(&mut self, ids: &[RecordId]) -> Result<Vec<Option<Record>>, Fault> {
        let bodies = self.get(RECORD, ids.iter().map(|id| row![id.0]), |cells| cells.blob())?;
        let records =
            bodies.par_iter().with_min_len(WORTH_SHARING).map(|body| body.as_deref().map(unpack).transpose());
        Ok(records.collect::<Result<_, _>>()?)
    }

    fn entries(&mut self, ids: &[EntryId]) -> Result<Vec<Option<Entry>>, Fault> {
        let read = |cells: &mut Cells| {
            let _filters: [i64; 3] = [cells.int()?, cells.int()?, cells.int()?];
            body(cells)
        };
        Ok(self.get(ENTRY, ids.iter().map(|id| row![id.0]), read)?)
    }

    fn links(&mut self, entities: &[EntityKey]) -> Result<Vec<Option<LinkRow>>, Fault> {
        let read = |cells: &mut Cells| {
            let (record, live) = (RecordId(cells.int()?), cells.int::<i64>()? != 0);
            Ok(LinkRow { record, live, digest: cells.blob()?.try_into().ok().map(Digest) })
        };
        Ok(self.get(LINK, entities.iter().map(keys::entity), read)?)
    }

    fn tombstones(&mut self, entities: &[EntityKey]) -> Result<Vec<Option<Tombstone>>, Fault> {
        Ok(self.get(TOMBSTONE, entities.iter().map(keys::entity), body)?)
    }

    fn marks(&mut self, entities: &[EntityKey]) -> Result<Vec<Option<Mark>>, Fault> {
        Ok(self.get(MARK, entities.iter().map(keys::entity), body)?)
    }

    fn versions(&mut self, record: RecordId) -> Result<Vec<Version>, Fault> {
        Ok(self.versions_after(record, 0, usize::MAX)?)
    }

    fn delivery(&mut self, id: DeliveryId) -> Result<Option<Delivery>, Fault> {
        Ok(self.get_one(DELIVERY, row![id.0], body)?)
    }

    fn listed_conflict(&mut self, id: ConflictId) -> Result<Option<Conflict>, Fault> {
        Ok(self.conflict(id)?)
    }

    fn sketches(&mut self, domain: DomainId) -> Result<Vec<(i64, i64)>, Fault> {
        let space = row![keys::space(Space::Sketches.key(domain, 0))];
        Ok(self.select("SELECT term, item FROM lookup WHERE space = ?1", &space, |cells| {
            Ok((cells.int()?, cells.int()?))
        })?)
    }

    fn index(&mut self, probes: &[Probe], limit: usize) -> Result<Vec<Vec<i64>>, Fault> {
        let probes = probes.iter().map(|probe| keys::lookup(&(probe.key, probe.after)));
        Ok(self.unless_empty(probes, |session, probes| session.probe(LOOKUP, probes, limit))?)
    }
}
