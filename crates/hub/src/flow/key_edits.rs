//! Gathers what the engine needs to tell a row whose key was edited in its system from a delete and a new row.

use std::collections::HashMap;

use crosstie_engine::{
    Cause, EntityKey, Facts, Tally,
    flow::{
        AbsentLink, DoubtedKeys, FormerRow, HeldRows, KeyEditJudge, KeyEdits, KeyLayout, Listing,
        LookalikeSearch, ReadRow,
    },
};
use crosstie_model::{Domain, EntryId, Moment, RawEntity, Text};
use crosstie_store::EntryFilter;

use super::{rows::unlisted, store::FlowStore};
use crate::{
    Result, identity_of,
    storage::{ROWS_AT_ONCE, linked_records, walk_entries},
};

/// What one read has shown, and the rows that it has kept back.
pub struct KeyEditRead<'r> {
    pub layout: &'r KeyLayout<'r>,
    /// The rows that have no live link.
    pub unlinked: &'r HeldRows,
    /// The linked rows that have a new description.
    pub overwritten: &'r HeldRows,
    /// The rows and the links under these are not judged.
    pub doubted_keys: &'r DoubtedKeys,
    pub listing: &'r Listing,
    /// The read has asked for every row, and has ended.
    pub is_complete: bool,
    /// A link that was made after this time may have a row that no read shows yet.
    pub settled: Moment,
}

impl KeyEditRead<'_> {
    fn judged(&self, rows: &HeldRows) -> impl Iterator<Item = Vec<RawEntity>> {
        rows.chunks(ROWS_AT_ONCE).map(|mut rows| {
            rows.retain(|row| self.doubted_keys.within(row.id().unwrap_or_default()).is_none());
            rows
        })
    }
}

impl FlowStore {
    /// The verdicts take it that each row which the read lacks is gone. The caller has to make sure of that. After an
    /// incremental read, `keep_gone` first drops the candidates that it knows to be there.
    pub fn key_edits<E: From<crate::Error>>(
        &self,
        read: &KeyEditRead,
        keep_gone: impl FnOnce(Vec<AbsentLink>) -> Result<Vec<AbsentLink>, E>,
    ) -> Result<KeyEdits, E> {
        let (mut overwritten, mut awaiting_parents) = (Vec::new(), Vec::new());
        for rows in read.judged(read.overwritten) {
            overwritten.extend(self.overwritten_rows(read.layout, &rows)?);
        }
        let mut links = if read.is_complete {
            self.absent_links(read.listing, read.settled)?.links
        } else {
            let mut search = LookalikeSearch::new(read.layout);
            overwritten.iter().for_each(|(_, row)| search.look_for(row));
            self.each_new_row(read, |row| {
                search.look_for(&row);
                awaiting_parents.extend(row.awaiting_parent().cloned());
            })?;
            keep_gone(self.unlisted_lookalikes(search, read)?)?
        };
        links.retain(|link| read.doubted_keys.within(&link.identity.id).is_none());
        let mut edits = KeyEdits::default();
        if !links.is_empty() || !overwritten.is_empty() {
            let gone = self.former_rows(links)?.into_iter().flatten().collect();
            let mut judge = KeyEditJudge::new(read.layout, gone, overwritten);
            self.each_new_row(read, |row| judge.offer(row))?;
            let source = self.channel()?.1;
            edits = judge.finish(|census| {
                let counted = self.each_unlisted(&mut self.read()?, true, &Listing::default(), |record| {
                    let own =
                        record.replicas.iter().filter(|one| one.source == source.id && one.link().is_some());
                    own.for_each(|replica| census.count(replica.view()));
                });
                counted.map(drop)
            })?;
        }
        edits.waiting_rows.append(&mut awaiting_parents);
        edits.waiting_rows.sort_unstable();
        edits.waiting_rows.dedup();
        Ok(edits)
    }

    /// The keys that are in doubt in the flow's system, among those of the domains that its own depends on.
    pub fn doubted_keys_of_parents(&self) -> Result<DoubtedKeys> {
        let ((domain, source), mut tx, mut keys) = (self.channel()?, self.read()?, DoubtedKeys::default());
        let is_ancestor = |other: &&Domain| other.id != domain.id && other.descendants.contains(&domain.id);
        for parents in self.model().domains.iter().filter(is_ancestor) {
            for cause in [Cause::UnknownOrigin, Cause::IdReused] {
                if tx.ledger(parents.id)?.count(Tally::Quarantined(source.id, cause)) == 0 {
                    continue;
                }
                let filter = EntryFilter { source: Some(source.id), cause: Some(cause), ..EntryFilter::OPEN };
                walk_entries(&mut tx, EntryId::floor(parents.id), filter, |tx, entries| {
                    let doubts = || entries.iter().filter(|entry| entry.doubts_key());
                    let ids =
                        Vec::from_iter(doubts().flat_map(|entry| entry.problem.candidates.iter().copied()));
                    let records = tx.records(&ids)?;
                    let mut records = records.iter();
                    doubts().for_each(|entry| {
                        keys.add(entry, records.by_ref().take(entry.problem.candidates.len()).flatten())
                    });
                    Ok(())
                })?;
            }
        }
        Ok(keys)
    }

    /// Whether another system's rows may hold more than the hub knows. It then matters which row is which, even where
    /// their fields would come out right either way.
    pub fn has_unmapped_data_elsewhere(&self) -> Result<bool> {
        let ((domain, own), stores) = (self.channel()?, self.repo.flows().stores()?);
        for source in domain.sources.iter().filter(|source| source.id != own.id && source.channel.is_some()) {
            let is_its_flow = |store: &&FlowStore| {
                store
                    .channel()
                    .is_ok_and(|(its_domain, its)| (its_domain.id, its.id) == (domain.id, source.id))
            };
            let state = stores.iter().find(is_its_flow).map(FlowStore::state).transpose()?;
            if !domain.referrers.is_empty() || state.is_none_or(|state| !state.maps_whole_rows) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The flows that read these domains from the same system.
    pub fn flows_reading(&self, domains: &[&str]) -> Result<Vec<FlowStore>> {
        let (own, source) = self.channel()?;
        let mut stores = self.repo.flows().stores()?;
        stores.retain(|store| {
            store.flow().as_hub().is_some_and(|flow| {
                flow.reads
                    && flow.with.connection.name == source.name
                    && flow.domain != own.name
                    && domains.contains(&flow.domain.as_str())
            })
        });
        Ok(stores)
    }

    fn unlisted_lookalikes(
        &self,
        mut search: LookalikeSearch,
        read: &KeyEditRead,
    ) -> Result<Vec<AbsentLink>> {
        if search.has_nothing_to_look_for() {
            return Ok(Vec::new());
        }
        let source = self.channel()?.1;
        self.each_unlisted(&mut self.read()?, true, read.listing, |record| {
            for link in unlisted(record, source, read.listing, read.settled, false) {
                let index = record.replica_index(source.id, &link.identity.key);
                index.into_iter().for_each(|index| search.offer(&link, record.replicas[index].view()));
            }
        })?;
        Ok(search.finish())
    }

    /// Visits the unlinked rows that the hub has never known.
    fn each_new_row(&self, read: &KeyEditRead, mut visit: impl FnMut(ReadRow)) -> Result<()> {
        for rows in read.judged(read.unlinked) {
            let ids = ids_of(&rows);
            let known = self.have_rows(&ids)?.into_iter().zip(self.are_known(&ids)?);
            let unknown = rows.iter().zip(known).filter(|(_, known)| *known == (false, false));
            self.read_rows(read.layout, &Vec::from_iter(unknown.map(|(row, _)| row)))?
                .into_iter()
                .for_each(&mut visit);
        }
        Ok(())
    }

    fn overwritten_rows(&self, layout: &KeyLayout, rows: &[RawEntity]) -> Result<Vec<(FormerRow, ReadRow)>> {
        let ((domain, source), ids) = (self.channel()?, ids_of(rows));
        let records = linked_records(&mut self.read()?, domain, source, &ids)?;
        let linked = rows.iter().zip(&ids).zip(&records).filter_map(|((row, id), record)| {
            let links = unlisted(record.as_ref()?, source, &Listing::default(), Moment(i64::MAX), false);
            Some((row, links.into_iter().find(|link| link.identity.key == identity_of(source, id).key)?))
        });
        let (rows, links): (Vec<_>, Vec<_>) = linked.unzip();
        let pairs = self.former_rows(links)?.into_iter().zip(self.read_rows(layout, &rows)?);
        Ok(pairs.filter_map(|(former, now)| Some((former?, now))).collect())
    }

    /// One for each link. It is None where the record is no longer live.
    fn former_rows(&self, links: Vec<AbsentLink>) -> Result<Vec<Option<FormerRow>>> {
        let (channel @ (domain, source), mut former) = (self.channel()?, Vec::with_capacity(links.len()));
        for links in links.chunks(ROWS_AT_ONCE) {
            let mut tx = self.read()?;
            let records = tx.records(&Vec::from_iter(links.iter().map(|link| link.record)))?;
            let mut engine = tx.engine(domain)?;
            engine.prefetch_for_pending_writes(domain, source, records.iter().flatten())?;
            for (link, record) in links.iter().zip(&records) {
                let live = record.as_ref().filter(|record| record.is_live());
                former.push(
                    live.map(|record| engine.former_row(channel, record, link.clone()))
                        .transpose()?
                        .flatten(),
                );
            }
        }
        Ok(former)
    }

    fn read_rows(&self, layout: &KeyLayout, rows: &[&RawEntity]) -> Result<Vec<ReadRow>> {
        let (channel @ (domain, source), mut tx, mut read_at) =
            (self.channel()?, self.read()?, HashMap::new());
        for parents in self.model().domains.iter().filter(|other| other.descendants.contains(&domain.id)) {
            // A parent's flow may itself be waiting for a grandparent's, and its read is then not whole.
            for (&id, noted) in &tx.ledger(parents.id)?.sources {
                read_at.insert((parents.id, id), noted.whole_read_at.or(noted.last_read_at));
            }
        }
        let own_read_at = tx.ledger(domain.id)?.source(source.id).last_read_at;
        let is_read_since = |parent: &EntityKey| {
            read_at.get(&(parent.domain, parent.source)).is_some_and(|&at| at > own_read_at)
        };
        Ok(tx.engine(domain)?.read_rows(channel, layout, rows, is_read_since)?)
    }
}

fn ids_of(rows: &[RawEntity]) -> Vec<Text> {
    rows.iter().map(|row| row.id().unwrap_or_default().into()).collect()
}
