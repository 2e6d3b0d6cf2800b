//! Guards the writes to child rows that have calls of their own. The engine's `ChildWrites` has the rules.

use crosstie_connect::{Change, Fault, UnansweredCause, Write, Written};
use crosstie_hub::FlowChanges;
use crosstie_model::Text;

use crate::{
    destination::Destination,
    job::{Job, RunResult},
};

impl Destination<'_> {
    /// The parent whose children this write may change by calls of their own.
    pub fn parent_of_children<'w>(&self, write: &'w Write) -> Option<&'w Text> {
        match &write.change {
            _ if !self.endpoint.writes_children_apart() => None,
            Change::Update(id) => self.endpoint.has_children_in(&write.payload).then_some(id),
            Change::Delete(id) => self.endpoint.deactivate.is_none().then_some(id),
            Change::Create | Change::Repeat => None,
        }
    }

    /// Makes the writes, but refuses those that must wait until an earlier write to the same children shows.
    pub fn write_guarded(&self, job: &mut Job, writes: &[&Write]) -> RunResult<Vec<Result<Written, Fault>>> {
        if !self.endpoint.writes_children_apart() {
            return Ok(self.connector.write(writes));
        }
        let now = job.now();
        let relies_on_read = job.store.flow().as_hub().is_some_and(|flow| flow.reads)
            && !self.endpoint.capabilities().can_reread;
        let reason_to_wait = |write: &&Write| {
            job.state.child_writes.reason_to_wait(
                self.endpoint,
                self.parent_of_children(write)?,
                now,
                relies_on_read,
            )
        };
        let reasons: Vec<_> = writes.iter().map(reason_to_wait).collect();
        let going: Vec<_> = writes
            .iter()
            .zip(&reasons)
            .filter(|(_, reason)| reason.is_none())
            .map(|(write, _)| *write)
            .collect();
        let parents = || going.iter().map(|write| self.parent_of_children(write));
        if job.state.child_writes.begin(self.endpoint, parents().flatten()) {
            job.store.commit(FlowChanges::default(), Some(&job.state))?;
        }
        let (results, now) = (self.connector.write(&going), job.now());
        job.state.child_writes.end(now);
        for (parent, result) in parents().zip(&results) {
            if let (Some(parent), Err(Fault::Unanswered(UnansweredCause::TimedOut, _))) = (parent, result) {
                job.state.child_writes.note_timeout(parent);
            }
        }
        let mut results = results.into_iter();
        let result_for = |reason: Option<String>| {
            reason.map(|reason| Err(Fault::Refused(reason))).or_else(|| results.next())
        };
        Ok(reasons.into_iter().filter_map(result_for).collect())
    }
}
