//! Gives the rows that refer to each other their turn, once no single write can go.

use std::collections::BTreeSet;

use crosstie_engine::{CycleMember, Op, cycles_of_deletes};
use crosstie_model::{DomainId, Text};

use super::WriteOrder;
use crate::{
    hub::{
        HubFlowRun,
        cycles::{describe, write_cycles},
    },
    job::RunResult,
};

/// The cycles of one set of deliveries have no more members than this, unless one cycle alone has.
const MEMBERS_AT_ONCE: usize = 1000;

impl WriteOrder<'_, '_, '_, '_> {
    /// Tries each cycle of creates or of deletes once in a run. Returns whether any has been written.
    pub(super) fn write_cycles(&mut self, op: Op) -> bool {
        let in_cycles = self.flows.iter().filter(|(_, flow)| flow.is_in_cycle());
        let connections: BTreeSet<_> =
            in_cycles.filter_map(|(index, _)| self.connection_of(*index)).collect();
        let mut has_written = false;
        for connection in connections {
            let mut able = Vec::new();
            for at in 0..self.flows.len() {
                let (index, flow) = &self.flows[at];
                if self.connection_of(*index).as_ref() == Some(&connection) {
                    let can_write = flow.can_write_cycles(&self.jobs[*index], op);
                    able.extend(self.or_halt(at, can_write).then_some(at));
                }
            }
            let mut cycles =
                if op == Op::Create { self.held_cycles(&able) } else { self.failed_cycles(&mut able) };
            cycles.retain(|cycle| self.tried.insert((connection.clone(), cycle[0].record)));
            cycles.retain(|cycle| self.has_flows_for(cycle, &connection, &able));
            let largest = cycles.iter().map(Vec::len).max().unwrap_or(1);
            for cycles in cycles.chunks(MEMBERS_AT_ONCE.div_ceil(largest)) {
                let mut jobs: Vec<_> = self.jobs.iter_mut().map(Some).collect();
                let flows = self.flows.iter_mut().enumerate().filter(|(at, _)| able.contains(at));
                let mut flows =
                    Vec::from_iter(flows.filter_map(|(_, (index, flow))| Some((flow, jobs[*index].take()?))));
                flows.retain(|(_, job)| !job.is_halted);
                has_written |=
                    write_cycles(&mut flows, op, &Vec::from_iter(cycles.iter().map(Vec::as_slice)));
            }
        }
        // The deletes of the cycle's parents have been refused for its sake.
        if has_written && op == Op::Delete {
            self.flows.iter_mut().for_each(|(_, flow)| flow.allow_retries());
        }
        has_written
    }

    fn connection_of(&self, job: usize) -> Option<Text> {
        Some(self.jobs[job].store.flow().as_hub()?.with.connection.name.clone())
    }

    /// Stops a flow on an error, and gives the default in place of its result.
    fn or_halt<T: Default>(&mut self, at: usize, result: RunResult<T>) -> T {
        result.map_err(|halt| self.jobs[self.flows[at].0].halt(halt)).unwrap_or_default()
    }

    fn held_cycles(&mut self, able: &[usize]) -> Vec<Vec<CycleMember>> {
        let mut cycles = Vec::new();
        for &at in able {
            let found = self.jobs[self.flows[at].0].store.cycles_of_creates();
            cycles.append(&mut self.or_halt(at, found.map_err(Into::into)));
        }
        cycles
    }

    /// The cycles among the deletes that tables have refused in this run. A flow whose children cannot be read is
    /// taken out of `able`.
    fn failed_cycles(&mut self, able: &mut Vec<usize>) -> Vec<Vec<CycleMember>> {
        able.retain(|&at| self.flows[at].1.is_table());
        let mut deletes = Vec::new();
        for &at in &*able {
            let failed = self.jobs[self.flows[at].0].store.failed_deletes();
            let failed = self.or_halt(at, failed.map_err(Into::into)).into_iter();
            deletes.extend(failed.filter(|delete| self.flows[at].1.has_skipped(delete.record)));
        }
        let cycles = cycles_of_deletes(deletes).unwrap_or_default();
        able.retain(|&at| {
            let (index, flow) = &self.flows[at];
            if cycles.is_empty() || !flow.are_children_stale(&self.jobs[*index]) {
                return true;
            }
            let children = self.jobs[*index].store.flows_of_children().map_err(Into::into);
            let is_read = children.and_then(|children| self.read_children(at, children));
            self.or_halt(at, is_read)
        });
        cycles
    }

    /// Whether every member's flow can take part. If one is not in this run at all, the run says so.
    fn has_flows_for(&mut self, cycle: &[CycleMember], connection: &Text, able: &[usize]) -> bool {
        let flow_of = |domain: DomainId| {
            let is_its = |(index, flow): &(usize, HubFlowRun)| {
                flow.domain() == domain && self.connection_of(*index).as_ref() == Some(connection)
            };
            self.flows.iter().position(is_its)
        };
        let flows: Vec<_> = cycle.iter().map(|member| flow_of(member.record.domain())).collect();
        if let Some(&at) = flows.iter().flatten().next().filter(|_| flows.contains(&None)) {
            let job = &mut self.jobs[self.flows[at].0];
            let cycle = describe(job.store.model(), cycle);
            job.note_error(format!(
                "{cycle}, whose rows can only be written together. Give each of those domains a flow with \
                 {connection}, and run them in one sync or on the same schedule"
            ));
        }
        flows.iter().all(|at| at.is_some_and(|at| able.contains(&at)))
    }
}
