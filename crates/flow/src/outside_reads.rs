//! Reads the hub flows that are no part of a run, but that one of its flows cannot safely do without.

use std::{
    collections::HashMap,
    sync::Mutex,
    thread::sleep,
    time::{Duration, Instant},
};

use crosstie_hub::{FlowStore, Lease};
use crosstie_model::Moment;

use crate::{
    Options,
    hub::HubFlowRun,
    job::{Job, RunError, RunKind, RunResult},
    runner::OpenConnector,
    sync::{LEASE_POLL_INTERVAL, SyncRun},
};

/// How long to wait for the lease of a flow that is running elsewhere. That run may be waiting for this one, so the
/// wait must end.
const LEASE_TIMEOUT: Duration = Duration::from_secs(30);

/// When a flow's read ended, or why it may have left rows out.
pub(crate) type ReadOutcome = Result<Moment, String>;

/// By name, the flows that a run has dealt with or has yet to read itself. Each has why its children must wait, if
/// they must.
pub(crate) type ParentReads = HashMap<String, Option<String>>;

impl SyncRun<'_> {
    /// If a parent's key is edited, the database changes it in the rows of its children too. Only a read of the parent shows
    /// that, and without it a child would seem to have another parent. So this comes before each read of the children.
    pub fn read_keyed_parents(
        &self,
        (child, store): (&HubFlowRun, &FlowStore),
        job: &mut Job,
        reads: &mut ParentReads,
        open: &mut OpenConnector,
    ) -> RunResult {
        let parents = child.cascading_parents();
        if parents.is_empty() || self.kind == RunKind::Backlog || !store.has_links()? {
            return Ok(());
        }
        for parent in store.flows_reading(&parents)? {
            if !reads.contains_key(parent.name()) {
                reads.insert(parent.name().into(), None);
                let failure = self.read_parent(&parent, job, reads, open).err();
                reads.insert(parent.name().into(), failure.map(|halt| halt.to_string()));
            }
            if let Some(cause) = &reads[parent.name()] {
                let name = parent.name();
                return Err(RunError::Flow(format!(
                    "it waits until `{name}` has been read, since its references change with the keys of that flow's rows: {cause}"
                )));
            }
        }
        Ok(self.repo.work().settle().map(drop)?)
    }

    fn read_parent(
        &self,
        store: &FlowStore,
        job: &mut Job,
        reads: &mut ParentReads,
        open: &mut OpenConnector,
    ) -> RunResult {
        let Some(hub_flow) = store.flow().as_hub() else { return Ok(()) };
        let flow = HubFlowRun::open(store, hub_flow, open)?;
        if flow.key_layout().is_some() {
            self.read_keyed_parents((&flow, store), job, reads, open)?;
            self.read_outside(store, Ok(flow), job, "its keys")?.map_err(RunError::Flow)?;
        }
        Ok(())
    }

    /// The flow gets no options, since those such as `--allow-mass-delete` were meant for other flows. Its warnings go
    /// to `for_job`, which say that it was read for `purpose`.
    pub fn read_outside(
        &self,
        store: &FlowStore,
        flow: RunResult<HubFlowRun>,
        for_job: &mut Job,
        purpose: &str,
    ) -> RunResult<ReadOutcome> {
        let sync = SyncRun { kind: RunKind::ReadOnly, options: Options::default(), listen: &|_| (), ..*self };
        let lease = Mutex::new(self.lease_of(store)?);
        let mut job = Job::begin(&sync, &lease, store.clone())?;
        let ended = flow.and_then(|mut flow| {
            job.state.suspension.clone().map(RunError::Flow).map_or(Ok(()), Err)?;
            flow.read(&mut job)?;
            job.store.trace_origins()?;
            Ok(flow.read_at())
        });
        let ended =
            ended.map_err(|halt| job.halt(halt)).unwrap_or_default().ok_or_else(|| last_problem(&job));
        for warning in job.finish()?.warnings {
            for_job.warn(format!("`{}` was read for {purpose}, and says: {warning}", store.name()));
        }
        Ok(ended)
    }

    fn lease_of(&self, store: &FlowStore) -> RunResult<Box<dyn Lease>> {
        let (mut lease, start) = (self.repo.flows().lease()?, Instant::now());
        while !lease.take(&store.lease_name()).map_err(crosstie_hub::Error::from)? {
            if start.elapsed() > LEASE_TIMEOUT {
                return Err(RunError::Flow("another run has it. The next run tries again".into()));
            }
            sleep(LEASE_POLL_INTERVAL);
        }
        Ok(lease)
    }
}

pub(crate) fn last_problem(job: &Job) -> String {
    job.run.error.as_ref().or(job.run.warnings.last()).cloned().unwrap_or_default()
}
