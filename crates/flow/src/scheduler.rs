//! Starts flows under `serve`. Every node checks which flows are due. The node that gets a flow's lease, and then
//! finds the flow still due, runs it.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        atomic::Ordering,
        mpsc::{Receiver, Sender, channel},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crosstie_engine::flow::MessageState;
use crosstie_hub::{Caller, FlowStore, Hub, Result};
use crosstie_model::{Moment, flow::Schedule};

use crate::{Options, Report, Runner, job::RunKind, sync::LeasePolicy};

const TICK: Duration = Duration::from_millis(250);
/// A run that takes longer than this to stop is in a slow call. To abandon it is as safe as a crash is.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// The names of a repository and of one of its flows.
type Name = (String, String);

/// Runs flows in the background. When it is dropped, it waits for the runs to finish the writes that they are
/// making.
pub struct Scheduler {
    runner: Runner,
    requests: RunRequests,
    thread: JoinHandle<()>,
}

/// Asks for runs, without waiting for them.
#[derive(Clone)]
pub struct RunRequests(Sender<(Name, Options)>);

impl RunRequests {
    pub fn start(&self, repo: &str, flow: &str, options: Options) {
        // Sending fails only once the server is stopping.
        self.0.send(((repo.into(), flow.into()), options)).ok();
    }
}

impl Scheduler {
    pub fn start(hub: &Hub, runner: &Runner) -> Self {
        let (sender, receiver) = channel();
        let (requested, first_seen, backoff_until, running) = Default::default();
        let clock = SchedulerLoop {
            hub: hub.clone(),
            runner: runner.clone(),
            requested,
            first_seen,
            backoff_until,
            running,
        };
        Self {
            runner: runner.clone(),
            requests: RunRequests(sender),
            thread: thread::spawn(move || clock.run(&receiver)),
        }
    }

    pub fn requests(&self) -> RunRequests {
        self.requests.clone()
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.runner.stopping.store(true, Ordering::SeqCst);
        let start = Instant::now();
        while !self.thread.is_finished() && start.elapsed() < SHUTDOWN_TIMEOUT {
            thread::sleep(Duration::from_millis(5));
        }
    }
}

struct SchedulerLoop {
    hub: Hub,
    runner: Runner,
    requested: HashMap<Name, Options>,
    /// A cron flow that has never run is due at its first time after this.
    first_seen: HashMap<Name, Moment>,
    /// After an error, a flow gets no backlog run before this time. Its schedule still starts it.
    backoff_until: HashMap<Name, Instant>,
    running: Vec<Running>,
}

struct Running {
    /// Each flow, with how long it backs off if the run ends in an error.
    flows: Vec<(Name, Duration)>,
    /// The thread returns whether the run ended in an error.
    thread: JoinHandle<bool>,
}

impl SchedulerLoop {
    fn run(mut self, requests: &Receiver<(Name, Options)>) {
        while !self.runner.stopping.load(Ordering::SeqCst) {
            for Running { flows, thread } in self.running.extract_if(.., |run| run.thread.is_finished()) {
                if thread.join().unwrap_or(true) {
                    self.backoff_until
                        .extend(flows.into_iter().map(|(name, backoff)| (name, Instant::now() + backoff)));
                }
            }
            // Errors are ignored here, since the hub's workers already report an outage of the database.
            for repo in self.hub.repositories().unwrap_or_default() {
                self.start_due(&repo).ok();
            }
            self.requested.extend(requests.recv_timeout(TICK).into_iter().chain(requests.try_iter()));
        }
        self.running.into_iter().for_each(|run| drop(run.thread.join()));
    }

    fn start_due(&mut self, repo: &str) -> Result<()> {
        let busy: HashSet<Name> =
            self.running.iter().flat_map(|run| run.flows.iter().map(|(name, _)| name.clone())).collect();
        let mut together = Vec::new();
        for store in self.hub.repo(repo, Caller::system()).flows().stores()? {
            let name = (repo.to_string(), store.name().to_string());
            let first_seen = *self.first_seen.entry(name.clone()).or_insert(store.repo().hub().now());
            if busy.contains(&name) {
                continue;
            }
            if let Some(options) = self.requested.remove(&name) {
                self.spawn(vec![(store, first_seen)], RunKind::Requested, options);
                continue;
            }
            match due(&store, first_seen)? {
                // Hub flows that are due at once share a run, so that all are read before any is written to.
                Some(RunKind::Scheduled) if store.flow().as_hub().is_some() => {
                    together.push((store, first_seen))
                }
                Some(RunKind::Backlog)
                    if self.backoff_until.get(&name).is_some_and(|until| Instant::now() < *until) => {}
                Some(kind) => self.spawn(vec![(store, first_seen)], kind, Options::default()),
                None => {}
            }
        }
        self.spawn(together, RunKind::Scheduled, Options::default());
        Ok(())
    }

    fn spawn(&mut self, flows: Vec<(FlowStore, Moment)>, kind: RunKind, options: Options) {
        let Some(repo) = flows.first().map(|(store, _)| store.repo().clone()) else { return };
        let backoffs = flows
            .iter()
            .map(|(store, _)| ((repo.name().into(), store.name().into()), store.flow().retry_every))
            .collect();
        let runner = self.runner.clone();
        let thread = thread::spawn(move || {
            let names: Vec<String> = flows.iter().map(|(store, _)| store.name().into()).collect();
            let is_due = |store: &FlowStore| {
                let first_seen =
                    flows.iter().find(|(known, _)| known.name() == store.name()).map(|(_, at)| *at);
                Ok(due(store, first_seen.unwrap_or_default())? == Some(kind))
            };
            let lease_policy =
                if kind == RunKind::Requested { LeasePolicy::Wait } else { LeasePolicy::IfFree(&is_due) };
            log(repo.name(), runner.run(&repo, &names, (kind, options), lease_policy, &|_| ()))
        });
        self.running.push(Running { flows: backoffs, thread });
    }
}

/// The kind of run that the flow is due, if any.
fn due(store: &FlowStore, first_seen: Moment) -> Result<Option<RunKind>> {
    let (flow, state, now) = (store.flow(), store.state()?, store.repo().hub().now());
    let next = match (&flow.schedule, state.started_at) {
        (None, _) => None,
        (Some(Schedule::Every(_)), None) => Some(now),
        (Some(schedule), last) => schedule.next_after(last.unwrap_or(first_seen)),
    };
    if next.is_some_and(|next| next <= now) {
        return Ok(Some(RunKind::Scheduled));
    }
    let (retried_at, links) = state.retried.unwrap_or_default();
    let is_time = retried_at.after(flow.retry_every) <= now;
    let has_work = match flow.as_direct() {
        // A hub flow's webhooks may stay in the inbox for as long as a create is in doubt. They must not start a
        // run on every tick.
        None => !store.inbox(1)?.is_empty() && (is_time || !store.has(MessageState::InDoubt)?),
        Some(direct) => {
            // A flow that has only webhooks is never polled, so nothing else would try these items again.
            let needs_retry = |state| {
                Ok::<_, crosstie_hub::Error>(
                    is_time && !direct.from.capabilities().is_readable && store.has(state)?,
                )
            };
            !store.inbox(1)?.is_empty()
                || store.has(MessageState::Queued)?
                || store.has(MessageState::Deferred)? && (is_time || links != store.links_awaited()?)
                || needs_retry(MessageState::Failed)?
                || needs_retry(MessageState::InDoubt)?
                || needs_retry(MessageState::Sending)?
        }
    };
    Ok(has_work.then_some(RunKind::Backlog))
}

/// Logs a run, and returns whether any flow ended in an error.
fn log(repo: &str, report: Result<Report>) -> bool {
    let Ok(report) = report.inspect_err(|error| tracing::warn!(repo, "flows could not run: {error}")) else {
        return true;
    };
    for (flow, run) in &report.flows {
        let counts = run.counts;
        match &run.error {
            // The cause is not logged. It may quote another system's answer, and so hold personal data.
            Some(_) => {
                tracing::warn!(repo, flow, run = run.id, "a flow stopped. `crosstie flows runs` says why")
            }
            None if counts.created + counts.updated + counts.deleted + counts.failed > 0 => {
                tracing::info!(
                    repo,
                    flow,
                    counts.read,
                    counts.created,
                    counts.updated,
                    counts.deleted,
                    counts.failed,
                    "a flow ran"
                );
            }
            None => {}
        }
    }
    report.flows.iter().any(|(_, run)| run.error.is_some())
}
