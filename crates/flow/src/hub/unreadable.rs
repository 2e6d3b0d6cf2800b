//! Gathers what the hub knows about the rows that a flow cannot map. [`UnreadableRows`] says what must wait for them.

use crosstie_engine::flow::{FindingKind, UnreadableRows};
use crosstie_model::Text;

use super::{HubFlowRun, findings};
use crate::job::{Job, RunResult};

impl HubFlowRun<'_> {
    /// The rows that cannot be mapped, except for those whose items a steward has dropped.
    pub(super) fn unreadable_rows(&self, job: &Job) -> RunResult<UnreadableRows> {
        let failed = findings::open(job, FindingKind::Unreadable)?;
        if failed.is_empty() {
            return Ok(UnreadableRows::default());
        }
        let ids: Vec<Text> =
            failed.iter().map(|one| FindingKind::Unreadable.id_in(&one.key).into()).collect();
        let parts = failed.iter().zip(&ids).map(|(one, id)| self.mapper.mappable_part(id, &one.item));
        let records = job.store.possible_records(parts.collect())?;
        let mut rows = UnreadableRows::default();
        for ((message, records), is_linked) in failed.into_iter().zip(records).zip(job.store.have_rows(&ids)?)
        {
            rows.add(message.key, records, is_linked);
        }
        Ok(rows)
    }
}
