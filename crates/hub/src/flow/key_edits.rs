//! Gathers what the engine needs to tell a row whose key was edited in its system from a delete and a new row.

use std::collections::HashMap;

use crosstie_engine::{
    EntityKey, Facts,
    flow::{Descriptions, KeyEdits, KeyLayout, Listing},
};
use crosstie_model::{Moment, RawEntity, Text};

use super::store::FlowStore;
use crate::{Result, storage::ROWS_AT_ONCE};

impl FlowStore {
    /// Compares the rows of a complete read that have no live link with the links that it lacks, apart from those that
    /// were made after `settled`.
    pub fn key_edits(
        &self,
        layout: &KeyLayout,
        rows: &[RawEntity],
        listing: &Listing,
        settled: Moment,
    ) -> Result<KeyEdits> {
        let links = self.absent_links(listing, settled)?.links;
        if links.is_empty() {
            return Ok(KeyEdits::default());
        }
        let channel @ (domain, source) = self.channel()?;
        let (mut gone, mut new, mut read_at) = (Vec::new(), Vec::new(), HashMap::new());
        for parents in self.model().domains.iter().filter(|other| other.descendants.contains(&domain.id)) {
            // A parent's flow may itself be waiting for a grandparent's, and its read is then not whole.
            for (&id, noted) in &self.read()?.ledger(parents.id)?.sources {
                read_at.insert((parents.id, id), noted.whole_read_at.or(noted.last_read_at));
            }
        }
        let own_read_at = self.read()?.ledger(domain.id)?.source(source.id).last_read_at;
        let is_read_since = |parent: &EntityKey| {
            read_at.get(&(parent.domain, parent.source)).is_some_and(|&at| at > own_read_at)
        };
        for rows in rows.chunks(ROWS_AT_ONCE) {
            let ids = Vec::from_iter(rows.iter().map(|row| Text::from(row.id().unwrap_or_default())));
            let known = self.have_rows(&ids)?.into_iter().zip(self.are_known(&ids)?);
            let unknown = rows.iter().zip(known).filter(|(_, known)| *known == (false, false));
            let rows = Vec::from_iter(unknown.map(|(row, _)| row));
            new.extend(self.read()?.engine(domain)?.new_rows(channel, layout, &rows, is_read_since)?);
        }
        for links in links.chunks(ROWS_AT_ONCE) {
            let mut tx = self.read()?;
            let records = tx.records(&Vec::from_iter(links.iter().map(|link| link.record)))?;
            let mut engine = tx.engine(domain)?;
            engine.prefetch_for_pending_writes(domain, source, records.iter().flatten())?;
            for (link, record) in links.iter().zip(&records) {
                if let Some(record) = record.as_ref().filter(|record| record.is_live()) {
                    gone.extend(engine.gone_row(channel, record, link.clone())?);
                }
            }
        }
        layout.judge(gone, new, || {
            let mut descriptions = Descriptions::default();
            self.each_unlisted(&mut self.read()?, true, &Listing::default(), |record| {
                let own =
                    record.replicas.iter().filter(|one| one.source == source.id && one.link().is_some());
                own.for_each(|replica| layout.count(replica.view(), &mut descriptions));
            })?;
            Ok(descriptions)
        })
    }
}
