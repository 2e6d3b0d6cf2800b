//! Keeps back the rows that have lost their child rows until the read has ended, and stops the flow if they are too
//! many. `engine::flow::lost_children` has the rule.

use crosstie_engine::flow::{HeldRows, LastSeen, LostChildren, MassLoss};
use crosstie_hub::FlowStore;
use crosstie_model::RawEntity;

use super::{
    HubFlowRun,
    pass_end::{Coverage, PassEnd},
};
use crate::job::{Job, RunError, RunResult};

/// The default holds nothing back.
#[derive(Default)]
pub(super) struct ChildGuard<'m> {
    counts: LostChildren<'m>,
    /// How many links the source had before the read.
    links: usize,
    held: HeldRows,
    /// The flow has stopped for lost children, and no read has shown since that they are back.
    pub is_stopped: bool,
}

impl ChildGuard<'_> {
    /// Keeps the rows that have lost children, and returns the others.
    pub fn hold(&mut self, store: &FlowStore, mut rows: Vec<RawEntity>) -> RunResult<Vec<RawEntity>> {
        if !self.counts.has_fields() {
            return Ok(rows);
        }
        let mut are_linked =
            store.are_linked(rows.iter().map(|row| row.id().unwrap_or_default()))?.into_iter();
        let childless = Vec::from_iter(
            rows.extract_if(.., |row| are_linked.next() == Some(true) && self.counts.note_row(row)),
        );
        if childless.is_empty() {
            return Ok(rows);
        }
        for (seen, row) in store.last_seen(&childless)?.into_iter().zip(childless) {
            match seen {
                LastSeen::Other(view) if self.counts.note_losses(&row, &view) => self.held.push(&row),
                _ => rows.push(row),
            }
        }
        Ok(rows)
    }

    /// Returns the held rows, unless they are too many to believe.
    pub fn release(&mut self, end: &PassEnd) -> RunResult<HeldRows> {
        let unread =
            if end.coverage == Coverage::All { 0 } else { self.links.saturating_sub(end.listing.len()) };
        let loss = self.counts.mass_loss(unread, self.is_stopped);
        self.is_stopped = loss.is_some() || self.is_stopped && !end.has_ended;
        match loss {
            None => Ok(std::mem::take(&mut self.held)),
            Some(MassLoss { field, rows, out_of }) => Err(RunError::Flow(format!(
                "{rows} of the {out_of} rows that had child rows for `{}` have none in this read, so no child row was \
                 deleted. If they are meant to go everywhere, run `crosstie sync --allow-mass-delete`",
                field.name
            ))),
        }
    }
}

impl<'f> HubFlowRun<'f> {
    pub(super) fn guard_children(&self, job: &Job) -> RunResult<ChildGuard<'f>> {
        let counts = LostChildren::of(self.mapper);
        let is_guarded = counts.has_fields() && !job.sync.options.allow_mass_delete;
        let links = if is_guarded { job.store.link_count()? as usize } else { 0 };
        if links == 0 {
            return Ok(ChildGuard::default());
        }
        Ok(ChildGuard { counts, links, held: HeldRows::default(), is_stopped: job.state.has_lost_children })
    }
}
