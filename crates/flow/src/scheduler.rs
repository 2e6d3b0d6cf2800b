//! Starts flows under `serve`. Every node looks, and whichever gets a flow's lease, and finds it still due, runs it.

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
use crosstie_hub::{FlowBook, Hub, Result};
use crosstie_model::{Moment, flow::Schedule};

use crate::{Options, Report, Runner, job::Purpose, sync::Admission};

const TICK: Duration = Duration::from_millis(250);
/// A run that takes longer than this to stop is in a slow call, and is as safe to leave as after a crash.
const PARTING: Duration = Duration::from_secs(10);

/// A repository and a flow.
type Name = (String, String);

/// Dropping it lets the runs in hand finish their present writes.
pub struct Scheduler {
    runner: Runner,
    requests: Requests,
    thread: JoinHandle<()>,
}

/// Asks for runs, without waiting for them.
#[derive(Clone)]
pub struct Requests(Sender<(Name, Options)>);

impl Requests {
    pub fn start(&self, repo: &str, flow: &str, options: Options) {
        // Sending fails only once the server is stopping.
        self.0.send(((repo.into(), flow.into()), options)).ok();
    }
}

impl Scheduler {
    pub fn start(hub: &Hub, runner: &Runner) -> Self {
        let (sender, receiver) = channel();
        let (asked, first_seen, resting, running) = Default::default();
        let clock = Clock { hub: hub.clone(), runner: runner.clone(), asked, first_seen, resting, running };
        Self {
            runner: runner.clone(),
            requests: Requests(sender),
            thread: thread::spawn(move || clock.run(&receiver)),
        }
    }

    pub fn requests(&self) -> Requests {
        self.requests.clone()
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        self.runner.stopping.store(true, Ordering::SeqCst);
        let start = Instant::now();
        while !self.thread.is_finished() && start.elapsed() < PARTING {
            thread::sleep(Duration::from_millis(5));
        }
    }
}

struct Clock {
    hub: Hub,
    runner: Runner,
    asked: HashMap<Name, Options>,
    /// A cron flow that has never run is due at its first time after this.
    first_seen: HashMap<Name, Moment>,
    /// After an error, waiting items alone do not start a flow again before this.
    resting: HashMap<Name, Instant>,
    running: Vec<Running>,
}

struct Running {
    /// With how long each rests if the run stops.
    flows: Vec<(Name, Duration)>,
    /// Says whether it did.
    thread: JoinHandle<bool>,
}

impl Clock {
    fn run(mut self, requests: &Receiver<(Name, Options)>) {
        while !self.runner.stopping.load(Ordering::SeqCst) {
            for Running { flows, thread } in self.running.extract_if(.., |run| run.thread.is_finished()) {
                if thread.join().unwrap_or(true) {
                    self.resting.extend(flows.into_iter().map(|(name, rest)| (name, Instant::now() + rest)));
                }
            }
            // The workers report an outage of the database.
            for repo in self.hub.repositories().unwrap_or_default() {
                self.start_due(&repo).ok();
            }
            self.asked.extend(requests.recv_timeout(TICK).into_iter().chain(requests.try_iter()));
        }
        self.running.into_iter().for_each(|run| drop(run.thread.join()));
    }

    fn start_due(&mut self, repo: &str) -> Result<()> {
        let busy: HashSet<Name> =
            self.running.iter().flat_map(|run| run.flows.iter().map(|(name, _)| name.clone())).collect();
        let mut together = Vec::new();
        for book in self.hub.repo(repo).flow_books()? {
            let name = (repo.to_string(), book.name().to_string());
            let first_seen = *self.first_seen.entry(name.clone()).or_insert(book.repo().now());
            if busy.contains(&name) {
                continue;
            }
            if let Some(options) = self.asked.remove(&name) {
                self.spawn(vec![(book, first_seen)], Purpose::Asked, options);
                continue;
            }
            match due(&book, first_seen)? {
                // Hub flows that are due at once share a run, so that all are read before any is written to.
                Some(Purpose::Scheduled) if book.flow().as_hub().is_some() => {
                    together.push((book, first_seen))
                }
                Some(Purpose::CatchingUp)
                    if self.resting.get(&name).is_some_and(|until| Instant::now() < *until) => {}
                Some(purpose) => self.spawn(vec![(book, first_seen)], purpose, Options::default()),
                None => {}
            }
        }
        self.spawn(together, Purpose::Scheduled, Options::default());
        Ok(())
    }

    fn spawn(&mut self, flows: Vec<(FlowBook, Moment)>, purpose: Purpose, options: Options) {
        let Some(repo) = flows.first().map(|(book, _)| book.repo().clone()) else { return };
        let rests = flows
            .iter()
            .map(|(book, _)| ((repo.name().into(), book.name().into()), book.flow().retry_every))
            .collect();
        let runner = self.runner.clone();
        let thread = thread::spawn(move || {
            let names: Vec<String> = flows.iter().map(|(book, _)| book.name().into()).collect();
            let is_due = |book: &FlowBook| {
                let first_seen =
                    flows.iter().find(|(known, _)| known.name() == book.name()).map(|(_, at)| *at);
                Ok(due(book, first_seen.unwrap_or_default())? == Some(purpose))
            };
            let admission =
                if purpose == Purpose::Asked { Admission::Wait } else { Admission::IfFree(&is_due) };
            log(repo.name(), runner.run(&repo, &names, (purpose, options), admission, &|_| ()))
        });
        self.running.push(Running { flows: rests, thread });
    }
}

fn due(book: &FlowBook, first_seen: Moment) -> Result<Option<Purpose>> {
    let (flow, state, now) = (book.flow(), book.state()?, book.repo().now());
    let next = match (&flow.schedule, state.started_at) {
        (None, _) => None,
        (Some(Schedule::Every(_)), None) => Some(now),
        (Some(schedule), last) => schedule.next_after(last.unwrap_or(first_seen)),
    };
    if next.is_some_and(|next| next <= now) {
        return Ok(Some(Purpose::Scheduled));
    }
    let (retried_at, links) = state.retried.unwrap_or_default();
    let is_time = retried_at.after(flow.retry_every) <= now;
    let has_work = match flow.as_direct() {
        // Its webhooks may be held back for as long as a create is in doubt.
        None => !book.inbox(1)?.is_empty() && (is_time || !book.has(MessageState::InDoubt)?),
        Some(direct) => {
            let is_its_own = |state| {
                Ok::<_, crosstie_hub::Error>(
                    is_time && !direct.from.capabilities().is_readable && book.has(state)?,
                )
            };
            !book.inbox(1)?.is_empty()
                || book.has(MessageState::Queued)?
                || book.has(MessageState::Deferred)? && (is_time || links != book.links_awaited()?)
                || is_its_own(MessageState::Failed)?
                || is_its_own(MessageState::InDoubt)?
                || is_its_own(MessageState::Sending)?
        }
    };
    Ok(has_work.then_some(Purpose::CatchingUp))
}

/// Says whether anything stopped.
fn log(repo: &str, report: Result<Report>) -> bool {
    let Ok(report) = report.inspect_err(|error| tracing::warn!(repo, "flows could not run: {error}")) else {
        return true;
    };
    for (flow, run) in &report.flows {
        let counts = run.counts;
        match &run.error {
            // The cause may quote what another system said, and so any value.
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
