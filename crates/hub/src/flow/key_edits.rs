//! Gathers what the engine needs to tell a row whose key was edited in its system from a delete and a new row.

use std::collections::HashMap;

use crosstie_engine::{
    Cause, EntityKey, Facts, Tally,
    flow::{
        AbsentLink, FormerRow, HeldRows, KeyEditJudge, KeyEdits, KeyLayout, Listing, LookalikeSearch, ReadRow,
    },
};
use crosstie_model::{Moment, RawEntity, Text};

use super::{rows::unlisted, store::FlowStore};
use crate::{
    Result, identity_of,
    storage::{ROWS_AT_ONCE, linked_records},
};

/// What one read has shown, and the rows that it has kept back.
pub struct KeyEditRead<'r> {
    pub layout: &'r KeyLayout<'r>,
    /// The rows that have no live link.
    pub unlinked: &'r HeldRows,
    /// The linked rows that have a new description. With `has_doubted_parents`, all that have changed.
    pub overwritten: &'r HeldRows,
    pub has_doubted_parents: bool,
    pub listing: &'r Listing,
    /// The read has asked for every row, and has ended.
    pub is_complete: bool,
    /// A link that was made after this time may have a row that no read shows yet.
    pub settled: Moment,
}

impl FlowStore {
    /// The verdicts take it that each row which the read lacks is gone. The caller has to make sure of that.
    pub fn key_edits(&self, read: &KeyEditRead) -> Result<KeyEdits> {
        let (mut overwritten, mut awaiting_parents) = (Vec::new(), Vec::new());
        for rows in read.overwritten.chunks(ROWS_AT_ONCE) {
            overwritten.extend(self.overwritten_rows(read.layout, &rows)?);
        }
        let links = if read.is_complete {
            self.absent_links(read.listing, read.settled)?.links
        } else {
            let mut search = LookalikeSearch::new(read.layout);
            overwritten.iter().for_each(|(_, row)| search.look_for(row));
            self.each_new_row(read, |row| {
                search.look_for(&row);
                awaiting_parents.extend(row.awaiting_parent().cloned());
            })?;
            self.unlisted_lookalikes(search, read)?
        };
        let mut edits = KeyEdits::default();
        if !links.is_empty() || !overwritten.is_empty() || read.has_doubted_parents {
            let gone = self.former_rows(read.layout, links)?.into_iter().flatten().collect();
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

    /// Whether a parent of the flow's rows may be waiting in quarantine as one whose key was edited.
    pub fn may_have_doubted_parents(&self) -> Result<bool> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        for parents in self.model().domains.iter().filter(|other| other.descendants.contains(&domain.id)) {
            let ledger = tx.ledger(parents.id)?;
            if [Cause::UnknownOrigin, Cause::IdReused]
                .iter()
                .any(|&cause| ledger.count(Tally::Quarantined(source.id, cause)) > 0)
            {
                return Ok(true);
            }
        }
        Ok(false)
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
        for rows in read.unlinked.chunks(ROWS_AT_ONCE) {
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
        let pairs = self.former_rows(layout, links)?.into_iter().zip(self.read_rows(layout, &rows)?);
        Ok(pairs.filter_map(|(former, now)| Some((former?, now))).collect())
    }

    /// One for each link. It is None where the record is no longer live.
    fn former_rows(&self, layout: &KeyLayout, links: Vec<AbsentLink>) -> Result<Vec<Option<FormerRow>>> {
        let (channel @ (domain, source), mut former) = (self.channel()?, Vec::with_capacity(links.len()));
        for links in links.chunks(ROWS_AT_ONCE) {
            let mut tx = self.read()?;
            let records = tx.records(&Vec::from_iter(links.iter().map(|link| link.record)))?;
            let mut engine = tx.engine(domain)?;
            engine.prefetch_for_pending_writes(domain, source, records.iter().flatten())?;
            for (link, record) in links.iter().zip(&records) {
                let live = record.as_ref().filter(|record| record.is_live());
                former.push(
                    live.map(|record| engine.former_row(channel, layout, record, link.clone()))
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
