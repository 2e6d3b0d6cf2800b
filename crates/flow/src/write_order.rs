//! The order in which one run's hub flows write: parents before children, and deletes last, children first.
//!
//! A system may delete a row's children with it. If a user has just moved a row to that parent, or made one there,
//! the hub must know first. So a parent is deleted only after a fresh read of its children, in a flow of this run or
//! in one that is read for this alone.

mod cycles;

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use crosstie_engine::Op;
use crosstie_hub::FlowStore;
use crosstie_model::{Moment, RecordId, Text};

use crate::{
    hub::HubFlowRun,
    job::{Job, RunResult},
    outside_reads::{ReadOutcome, last_problem},
    runner::OpenConnector,
    sync::{FlowRuns, SyncRun},
};

const WRITES: &[Op] = &[Op::Restore, Op::Create, Op::Update];
const DELETES: &[Op] = &[Op::Delete];

/// A read that ended longer ago than this is made again.
const FRESH_FOR: Duration = Duration::from_secs(60);

pub(crate) struct WriteOrder<'t, 'r, 'f, 'o> {
    sync: &'t SyncRun<'t>,
    jobs: &'t mut [Job<'r>],
    flows: &'t mut FlowRuns<HubFlowRun<'f>>,
    open: &'t mut OpenConnector<'o>,
    /// The child flows that are not part of this run and have been read for it, by name.
    outside_reads: HashMap<String, ReadOutcome>,
    /// The members of the cycles that have been tried.
    tried: HashSet<(Text, RecordId)>,
    made_progress: bool,
}

impl<'t, 'r, 'f, 'o> WriteOrder<'t, 'r, 'f, 'o> {
    /// `flows` has parents before children.
    pub fn new(
        sync: &'t SyncRun<'t>,
        jobs: &'t mut [Job<'r>],
        flows: &'t mut FlowRuns<HubFlowRun<'f>>,
        open: &'t mut OpenConnector<'o>,
    ) -> Self {
        Self {
            sync,
            jobs,
            flows,
            open,
            outside_reads: HashMap::new(),
            tried: HashSet::new(),
            made_progress: false,
        }
    }

    /// Delivers until no flow makes progress. One write may release another, as when a parent's new ID lets its
    /// children go.
    pub fn deliver_all(mut self) {
        let all = 0..self.flows.len();
        loop {
            while self.deliver_each(all.clone(), WRITES) {}
            let goes_on = self.write_cycles(Op::Create)
                || self.deliver_each(all.clone().rev(), DELETES)
                || self.write_cycles(Op::Delete)
                || self
                    .flows
                    .iter_mut()
                    .map(|(_, flow)| flow.retry_duplicates())
                    .filter(|&retries| retries)
                    .count()
                    > 0;
            if !goes_on {
                return;
            }
        }
    }

    /// Gives each flow one turn, and returns whether that may have released a request.
    fn deliver_each(&mut self, order: impl Iterator<Item = usize>, ops: &[Op]) -> bool {
        for at in order {
            let index = self.flows[at].0;
            if !self.jobs[index].is_halted
                && let Err(halt) = self.deliver(at, ops)
            {
                self.jobs[index].halt(halt);
                self.made_progress = true;
            }
        }
        std::mem::take(&mut self.made_progress)
    }

    fn deliver(&mut self, at: usize, ops: &[Op]) -> RunResult {
        let (index, mut made_progress) = (self.flows[at].0, false);
        loop {
            self.sync.repo.work().settle()?;
            let children = self.flows[at].1.flows_of_children(&self.jobs[index], ops)?;
            let has_children = !children.is_empty();
            if has_children && !self.read_children(at, children)? {
                break;
            }
            let (flow, job) = (&mut self.flows[at].1, &mut self.jobs[index]);
            made_progress |= flow.deliver(job, ops)?;
            if !(has_children && flow.are_children_stale(job)) {
                break;
            }
        }
        // Where rows refer to their own kind, a parent's delete may have been refused for a child that is gone now.
        let flow = &mut self.flows[at].1;
        (made_progress && ops == DELETES && flow.is_in_cycle()).then(|| flow.allow_retries());
        self.made_progress |= made_progress;
        Ok(())
    }

    /// Makes sure that the child flows have been read lately, and returns whether the flow's deletes may go.
    fn read_children(&mut self, at: usize, children: Vec<FlowStore>) -> RunResult<bool> {
        let (index, start) = (self.flows[at].0, self.sync.repo.hub().now());
        for child in children.iter().filter(|store| store.flow().as_hub().is_some_and(|flow| flow.reads)) {
            if let Err(cause) = self.read(child, index) {
                self.jobs[index].note_error(format!(
                    "its deletes wait until `{}` has been read, since they may take its rows with them: {cause}",
                    child.name()
                ));
                return Ok(false);
            }
        }
        self.sync.repo.work().settle()?;
        // Reads that took longer than `FRESH_FOR` stay fresh for as long as they took. Otherwise a long run of
        // deletes would spend most of its time reading.
        let now = self.sync.repo.hub().now();
        let until = now.after(FRESH_FOR).max(Moment(now.0.saturating_add(now.0 - start.0)));
        self.flows[at].1.open_child_flows(children, until, self.open).map(|()| true)
    }

    /// Reads a child flow, unless it has just been read or its read has already failed in this run.
    fn read(&mut self, store: &FlowStore, for_job: usize) -> ReadOutcome {
        let now = self.sync.repo.hub().now();
        let is_stale = |read: &ReadOutcome| read.as_ref().is_ok_and(|ended| ended.after(FRESH_FOR) < now);
        let Some(index) = self.jobs.iter().position(|job| job.store.name() == store.name()) else {
            if self.outside_reads.get(store.name()).is_none_or(is_stale) {
                let read =
                    self.read_outside_flow(store, for_job).unwrap_or_else(|halt| Err(halt.to_string()));
                self.outside_reads.insert(store.name().into(), read);
                self.made_progress = true;
            }
            return self.outside_reads[store.name()].clone();
        };
        let job = &mut self.jobs[index];
        let Some((_, flow)) = self.flows.iter_mut().find(|(its, _)| *its == index) else {
            return Err(last_problem(job));
        };
        if is_stale(&last_read(flow, job)) {
            if job.is_halted {
                return Err(last_problem(job));
            }
            flow.read(job).unwrap_or_else(|halt| job.halt(halt));
            self.made_progress = true;
        }
        last_read(flow, job)
    }

    fn read_outside_flow(&mut self, store: &FlowStore, for_job: usize) -> RunResult<ReadOutcome> {
        let Some(hub_flow) = store.flow().as_hub() else { return Ok(Err(String::new())) };
        let flow = HubFlowRun::open(store, hub_flow, self.open);
        self.sync.read_outside(store, flow, &mut self.jobs[for_job], "these deletes")
    }
}

fn last_read(flow: &HubFlowRun, job: &Job) -> ReadOutcome {
    flow.read_at().ok_or_else(|| last_problem(job))
}
