//! Lets links follow the rows whose keys were changed in the system itself. A complete read keeps its new rows back
//! until it is known which rows are gone, and `engine::flow::key_edits` says which of them are the same.

use std::collections::HashSet;

use crosstie_connect::Write;
use crosstie_engine::{
    RowEvidence, Via,
    flow::{AbsentLink, KeyEdits, KeyLayout, Listing},
};
use crosstie_hub::{FlowChanges, FlowStore};
use crosstie_model::{Moment, RawEntity, Text};

use super::{HubFlowRun, read::ListPass};
use crate::{
    destination::first_fatal_fault,
    job::{Job, RunResult},
};

/// A read with more new rows than this is a load, and they are not kept in memory. If as many rows are gone too, the
/// check for mass deletes stops the flow.
const MOST_HELD: usize = 100_000;

/// One read's search for edited keys. The default searches for none.
#[derive(Default)]
pub(super) struct KeyEditSearch<'m> {
    layout: Option<KeyLayout<'m>>,
    held: Vec<RawEntity>,
    found: KeyEdits,
    /// The keys of the links that must not be deleted, since they wait for a read of their parent's flow.
    pub waiting: HashSet<Text>,
}

impl KeyEditSearch<'_> {
    /// Keeps the new rows among these, and returns the others.
    pub fn hold_new_rows(
        &mut self,
        store: &FlowStore,
        mut rows: Vec<RawEntity>,
    ) -> RunResult<Vec<RawEntity>> {
        if self.layout.is_none() {
            return Ok(rows);
        }
        let mut are_linked =
            store.are_linked(rows.iter().map(|row| row.id().unwrap_or_default()))?.into_iter();
        let is_plain = |row: &RawEntity| {
            matches!(Via::of(row), Some(Via::List | Via::ListByKeys))
                && ["_op", "_record"].iter().all(|directive| row.get(directive).is_none())
        };
        self.held.extend(rows.extract_if(.., |row| are_linked.next() == Some(false) && is_plain(row)));
        if self.held.len() > MOST_HELD {
            self.layout = None;
            rows.append(&mut self.held);
        }
        Ok(rows)
    }

    /// Returns the held rows that are really new. `listing` is None if the read has failed.
    pub fn release(
        &mut self,
        store: &FlowStore,
        listing: Option<&Listing>,
        settled: Moment,
    ) -> RunResult<Vec<RawEntity>> {
        if let Some((layout, listing)) = self.layout.as_ref().zip(listing).filter(|_| !self.held.is_empty()) {
            self.found = store.key_edits(layout, &self.held, listing, settled)?;
        }
        let waiting: HashSet<_> = self.found.waiting_rows.iter().map(Text::as_str).collect();
        let moved: HashSet<_> = self.found.moved.iter().map(|(_, id)| id.as_str()).collect();
        self.held.retain(|row| !waiting.contains(row.id().unwrap_or_default()));
        Ok(self.held.extract_if(.., |row| !moved.contains(row.id().unwrap_or_default())).collect())
    }
}

impl<'f> HubFlowRun<'f> {
    pub(super) fn search_for_key_edits(&self, job: &Job) -> RunResult<KeyEditSearch<'f>> {
        let layout = match KeyLayout::of(self.mapper, self.key_parts()) {
            Some(layout) if job.store.has_links()? => Some(layout),
            _ => None,
        };
        Ok(KeyEditSearch { layout, ..KeyEditSearch::default() })
    }

    /// Moves the links, and then gives the hub their rows, whose new keys are now ordinary edits.
    pub(super) fn follow_key_edits(
        &self,
        job: &mut Job,
        search: &mut KeyEditSearch,
        pass: &ListPass,
    ) -> RunResult {
        let KeyEdits { moved, waiting_links, waiting_rows } = std::mem::take(&mut search.found);
        if !moved.is_empty() {
            let are_gone = self.are_gone(&Vec::from_iter(moved.iter().map(|(link, _)| link)), pass)?;
            let proven = moved.into_iter().zip(are_gone).filter(|(_, is_gone)| *is_gone);
            let key_changes = proven.map(|((link, new), _)| (link.identity.id, new)).collect();
            job.commit(FlowChanges { key_changes, ..FlowChanges::default() })?;
            self.submit(job, std::mem::take(&mut search.held))?;
        }
        if let Some(id) = waiting_rows.first() {
            job.run.counts.deferred += waiting_rows.len() as u64;
            job.warn(format!(
                "rows such as `{id}` may have moved with a parent whose key has changed, so they wait until the \
                 parent's flow has been read"
            ));
        }
        let missing =
            |link: &AbsentLink| (link.identity.key.clone(), RowEvidence { is_missing: true, ..link.row });
        let newly_missing = waiting_links.iter().filter(|link| pass.gap.is_none() && !link.row.is_missing);
        job.store.note_unlisted_rows(&Vec::from_iter(newly_missing.map(missing)))?;
        search.waiting.extend(waiting_links.into_iter().map(|link| link.identity.key));
        Ok(())
    }

    /// A row may only have left the flow's query, or been passed over between two pages. The new row is then its copy.
    fn are_gone(&self, links: &[&AbsentLink], pass: &ListPass) -> RunResult<Vec<bool>> {
        let connector = &self.destination.connector;
        let asked = Vec::from_iter(links.iter().map(|link| Write::for_reading(&link.identity.id)));
        let asked = Vec::from_iter(&asked);
        if let Some(are_there) = connector.rows_exist(&asked)? {
            return Ok(are_there.into_iter().map(|is_there| !is_there).collect());
        }
        if self.destination.endpoint.capabilities().can_reread {
            let rows = connector.get(&asked);
            first_fatal_fault(&rows).map_or(Ok(()), Err)?;
            return Ok(rows.iter().map(|row| matches!(row, Ok(None))).collect());
        }
        let is_whole = pass.gap.is_none() && connector.reads_one_snapshot();
        Ok(links.iter().map(|link| is_whole && link.was_listed()).collect())
    }
}
