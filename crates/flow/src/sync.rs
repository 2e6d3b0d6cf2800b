//! One run of several flows. Hub flows are all read before any is written to, so that each write is based on every
//! system's edits. Direct flows go last, when the cross-references that they need exist.

use std::{
    collections::BTreeSet,
    panic::resume_unwind,
    sync::{Mutex, atomic::AtomicBool},
    thread::{self, sleep},
    time::Duration,
};

use crosstie_connect::Fault;
use crosstie_hub::{ConflictMark, FlowStore, Lease, Repo, Result, view::SubscriptionRun};
use crosstie_model::{Domain, Model, flow::FlowKind};

use crate::{
    Event, Options, Report,
    direct::DirectFlowRun,
    hub::HubFlowRun,
    job::{Job, RunError, RunKind, RunResult},
    outside_reads::{ParentReads, last_problem},
    runner::OpenConnector,
    write_order::WriteOrder,
};

pub(crate) const LEASE_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The start of the error of a flow that did not run only because another flow is misconfigured.
pub const NOT_STARTED: &str = "it was not started";

/// What the flows of one run have in common.
pub(crate) struct SyncRun<'r> {
    pub repo: &'r Repo,
    pub kind: RunKind,
    pub options: Options,
    pub stopping: &'r AtomicBool,
    pub listen: &'r (dyn Fn(Event) + Sync),
}

/// What to do about a flow whose lease another run holds.
pub(crate) enum LeasePolicy<'a> {
    Wait,
    /// Leave it out. Also leave out a flow that this function says is no longer due, since another node may have
    /// just run it.
    IfFree(&'a dyn Fn(&FlowStore) -> Result<bool>),
}

/// The runs of one kind of flow, each with the index of its job.
pub(crate) type FlowRuns<T> = Vec<(usize, T)>;

impl SyncRun<'_> {
    pub fn run(
        &self,
        names: &[String],
        lease_policy: LeasePolicy,
        open: &mut OpenConnector,
    ) -> Result<Report> {
        let (stores, lease) = self.take_leases(names, lease_policy)?;
        let lease = Mutex::new(lease);
        // Counting takes reads for each domain, which the scheduler's many small runs are spared.
        let conflict_mark =
            (self.kind == RunKind::Requested).then(|| self.repo.conflict_mark()).transpose()?;
        let mut jobs =
            stores.iter().map(|store| Job::begin(self, &lease, store.clone())).collect::<Result<Vec<_>>>()?;
        let (mut hub_flows, mut direct_flows, mut misconfigured) = (Vec::new(), Vec::new(), None);
        for (index, (job, store)) in jobs.iter_mut().zip(&stores).enumerate() {
            job.is_named = names.iter().any(|name| name == store.name());
            let opened = match &store.flow().kind {
                FlowKind::Hub(flow) => {
                    HubFlowRun::open(store, flow, open).map(|flow| hub_flows.push((index, flow)))
                }
                FlowKind::Direct(flow) => {
                    DirectFlowRun::open(job, flow, open).map(|flow| direct_flows.push((index, flow)))
                }
            };
            if let Err(halt) =
                opened.and(job.state.suspension.clone().map(RunError::Flow).map_or(Ok(()), Err))
            {
                misconfigured = misconfigured
                    .or(matches!(halt, RunError::System(Fault::Misconfigured(_))).then(|| store.name()));
                job.halt(halt);
            }
        }
        if let Some(name) = misconfigured.filter(|_| self.kind == RunKind::Requested) {
            jobs.iter_mut().for_each(|job| job.halt(format!("{NOT_STARTED}, because `{name}` cannot be")));
        }
        hub_flows.sort_by_cached_key(|(index, _)| place_in_sync(&stores[*index]));
        step_each(&mut jobs, hub_flows.iter_mut(), |_, job| Ok(job.store.note_sync().map(|()| false)?));
        let mut parent_reads = ParentReads::from_iter(stores.iter().map(|store| (store.name().into(), None)));
        for (index, flow) in &mut hub_flows {
            let (job, store) = (&mut jobs[*index], &stores[*index]);
            if !job.is_halted {
                let read = self.read_keyed_parents((flow, store), job, &mut parent_reads, open);
                read.and_then(|()| flow.read(job)).unwrap_or_else(|halt| job.halt(halt));
            }
            if job.is_halted && flow.key_layout().is_some() {
                parent_reads.insert(store.name().into(), Some(last_problem(job)));
            }
        }
        // Subscriptions run after the reads, which may bring the records that a publisher's records are to match.
        let subscriptions = self.subscribe(names)?;
        step_each(&mut jobs, hub_flows.iter_mut(), |_, job| Ok(job.store.trace_origins().map(|()| false)?));
        // The second pass sends the writes that prove not to have been made. The third sends the creates that
        // waited for those.
        for _ in 0..3 {
            WriteOrder::new(self, &mut jobs, &mut hub_flows, open).deliver_all();
            if !step_each(&mut jobs, hub_flows.iter_mut(), |flow, job| flow.confirm_writes(job)) {
                break;
            }
        }
        step_each(&mut jobs, hub_flows.iter_mut(), |flow, job| {
            flow.report_waits(job)?;
            flow.warn_of_waiting_lists(job).map(|()| false)
        });
        let mut made_progress = step_each(&mut jobs, direct_flows.iter_mut(), |flow, job| {
            flow.start(job).and_then(|()| flow.advance(job))
        });
        while made_progress {
            made_progress = step_each(&mut jobs, direct_flows.iter_mut(), DirectFlowRun::advance);
        }
        let finished = jobs.into_iter().map(|job| Ok((job.store.name().into(), job.finish()?)));
        let flows = finished.collect::<Result<_>>()?;
        let conflicts = conflict_mark.map(|mark| self.count_conflicts(&mark)).transpose()?;
        Ok(Report { flows, subscriptions, conflicts: conflicts.unwrap_or_default() })
    }

    fn count_conflicts(&self, since: &ConflictMark) -> Result<Vec<(String, u64)>> {
        let mut counts = Vec::<(String, u64)>::new();
        self.repo.for_each_conflict_since(since, |domain, _| match counts.last_mut() {
            Some((last, count)) if last == domain => *count += 1,
            _ => counts.push((domain.into(), 1)),
        })?;
        Ok(counts)
    }

    fn subscribe(&self, names: &[String]) -> Result<Vec<(String, SubscriptionRun)>> {
        let mut runs: Vec<_> = self
            .repo
            .model()?
            .subscription_names()
            .into_iter()
            .map(|name| (name, SubscriptionRun::default()))
            .collect();
        runs.retain(|(name, _)| names.is_empty() || names.contains(name));
        // They run in parallel, so that a publisher that does not answer holds up no other.
        let take_turns = |(name, run): &mut (String, SubscriptionRun)| {
            let before = run.outcomes.clone();
            self.repo.subscription(name).run(run, &|run| (self.listen)(Event::Imported(name, run)))?;
            Ok(run.outcomes != before)
        };
        let (has_others, mut due) = (runs.len() > 1, Vec::from_iter(&mut runs));
        while !due.is_empty() {
            let moved: Result<Vec<bool>> = thread::scope(|scope| {
                let threads: Vec<_> = due.iter_mut().map(|run| scope.spawn(|| take_turns(run))).collect();
                threads
                    .into_iter()
                    .map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
                    .collect()
            });
            // What one brings in may be the match that another awaits.
            let made_progress = moved?.contains(&true);
            due.retain(|(_, run)| has_others && made_progress && run.error.is_none());
        }
        Ok(runs)
    }

    /// Returns the flows that will run, in the order of the model, and their leases.
    fn take_leases(
        &self,
        names: &[String],
        lease_policy: LeasePolicy,
    ) -> Result<(Vec<FlowStore>, Box<dyn Lease>)> {
        let subscriptions = self.repo.model()?.subscription_names();
        names
            .iter()
            .filter(|name| !subscriptions.contains(name))
            .try_for_each(|name| self.repo.flows().store(name).map(drop))?;
        let (mut stores, mut lease) = (self.repo.flows().stores()?, self.repo.flows().lease()?);
        stores.retain(|store| names.is_empty() || names.iter().any(|name| name == store.name()));
        // Every run takes leases in the same order, so that no two runs wait for each other.
        for name in stores.iter().map(FlowStore::lease_name).collect::<BTreeSet<_>>() {
            let mut is_told = false;
            while !lease.take(&name)? {
                if let LeasePolicy::IfFree(_) = lease_policy {
                    stores.retain(|store| store.lease_name() != name);
                    break;
                }
                if !std::mem::replace(&mut is_told, true) {
                    stores
                        .iter()
                        .filter(|store| store.lease_name() == name)
                        .for_each(|store| (self.listen)(Event::Waiting(store.name())));
                }
                sleep(LEASE_POLL_INTERVAL);
            }
        }
        if let LeasePolicy::IfFree(is_due) = lease_policy {
            stores = stores
                .into_iter()
                .filter_map(|store| is_due(&store).map(|is_due| is_due.then_some(store)).transpose())
                .collect::<Result<_>>()?;
        }
        Ok((stores, lease))
    }
}

/// Takes a step of each flow that has not halted, and returns whether any made progress.
fn step_each<'d, 'j, T: 'd>(
    jobs: &mut [Job<'j>],
    flows: impl Iterator<Item = &'d mut (usize, T)>,
    mut step: impl FnMut(&mut T, &mut Job<'j>) -> RunResult<bool>,
) -> bool {
    let mut made_progress = false;
    for (index, flow) in flows {
        let job = &mut jobs[*index];
        if !job.is_halted {
            // An error counts as progress, since what the flow did before it may have released another flow's
            // items.
            made_progress |= step(flow, job).map_err(|halt| job.halt(halt)).unwrap_or(true);
        }
    }
    made_progress
}

/// Orders hub flows by their domains, parents first, and then by their sources. It never looks at the order of the
/// flows themselves, so that moving one in the file changes nothing.
fn place_in_sync(store: &FlowStore) -> impl Ord + use<> {
    let model = store.model();
    let places = store.channel().ok().map(|(domain, source)| {
        let domain_place = model.domains.iter().position(|other| other.id == domain.id);
        (
            write_rank(model, domain),
            domain_place,
            domain.sources.iter().position(|other| other.id == source.id),
        )
    });
    (places, store.name().to_owned())
}

/// Sorting by this puts parents first, and otherwise keeps the order of the model's domains. So a table whose foreign
/// key is a plain field, such as a product's code, is written after the table that it names if it is listed later.
///
/// It is the last position among the domain and those that its references lead to, and then the number of those.
fn write_rank(model: &Model, domain: &Domain) -> (usize, usize) {
    let is_line = |other: &Domain| other.id == domain.id || other.descendants.contains(&domain.id);
    let last = model.domains.iter().rposition(is_line).unwrap_or(0);
    (last, model.domains.iter().filter(|other| is_line(other)).count())
}
