//! One flow's part in a run: its stored state, its counts, and what stopped it.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError, atomic::Ordering},
};

use crosstie_connect::Fault;
use crosstie_engine::flow::{
    Counts, CreateAttempts, FlowState, Message, MessageState, Recovery, Run, RunState, digest_of,
};
use crosstie_hub::{
    Cause, FlowChanges, FlowStore, ItemState, Lease, Outcome, Paging,
    view::{EntryView, RunView},
};
use crosstie_model::{Limits, Moment, Text, flow::FlowKind, shortened};
use serde_json::Value as Json;

use crate::{Event, sync::SyncRun};

/// How many messages are in memory at once.
pub(crate) const MESSAGES_PER_PAGE: usize = 1000;
const FAILURES_REPORTED: usize = 5;
const MAX_WARNINGS: usize = 20;

/// Why a run was started, which decides how much it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RunKind {
    /// A person or a client asked for it.
    Requested,
    /// The flow's schedule started it. It does the same, but a channel's failed requests wait until their retry is
    /// due.
    Scheduled,
    /// It only handles webhooks and the items that are waiting. Nothing is polled.
    Backlog,
    /// It only reads, because another flow's deletes wait for that. It does not count as a run for the flow's
    /// schedule.
    ReadOnly,
}

impl RunKind {
    /// Whether it both polls and delivers.
    pub fn is_full_run(self) -> bool {
        matches!(self, Self::Requested | Self::Scheduled)
    }
}

/// What ends a flow's run early. The other flows go on.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RunError {
    #[error(transparent)]
    Hub(#[from] crosstie_hub::Error),
    #[error(transparent)]
    System(#[from] Fault),
    /// The flow itself has found a reason to stop.
    #[error("{0}")]
    Flow(String),
}

pub(crate) type RunResult<T = ()> = Result<T, RunError>;

pub(crate) struct Job<'r> {
    pub sync: &'r SyncRun<'r>,
    lease: &'r Mutex<Box<dyn Lease>>,
    pub store: FlowStore,
    pub state: FlowState,
    pub run: Run,
    pub is_halted: bool,
    /// The run was asked for this flow by name, and not for all flows.
    pub is_named: bool,
    /// The hub has been restored from a backup since the flow last ran, and has forgotten what it wrote in between.
    pub is_recovering: bool,
    was_restored: bool,
    /// There may be creates in doubt that this run has not yet tried to settle.
    pub has_new_doubts: bool,
    /// How many rows it has put in quarantine, by cause. The same run may resolve some of them.
    pub quarantined: BTreeMap<Cause, u64>,
    pub creates: CreateAttempts,
}

impl<'r> Job<'r> {
    /// Loads the flow's state and stores that a run has begun. The caller must hold the flow's lease.
    pub fn begin(
        sync: &'r SyncRun<'r>,
        lease: &'r Mutex<Box<dyn Lease>>,
        store: FlowStore,
    ) -> crosstie_hub::Result<Self> {
        let (mut state, now, mut changes) =
            (store.state()?, store.repo().hub().now(), FlowChanges::default());
        let definition = Some(digest_of(definitions(&store)));
        // A changed flow may read other rows or other fields, so it starts with a complete read and learns its
        // system's behaviour again.
        if state.definition != definition {
            state = FlowState {
                definition,
                cursor: None,
                deletions_cursor: None,
                reconciled_at: None,
                retried: None,
                key_retention: None,
                shown_fields: Vec::new(),
                suspension: None,
                paused_read: None,
                slow_read: None,
                shortfall: None,
                had_unsure_end: false,
                is_referred_to: None,
                ..state
            };
        }
        state.child_writes.start_run(store.flow().destination(), now);
        if state.runs == 0 {
            state.recovered_at = Some(now);
        }
        let restored_at = store.restored_at()?;
        let is_recovering = restored_at > state.recovered_at;
        if sync.options.force {
            (state.suspension, state.paused_read, state.is_referred_to) = (None, None, None);
        }
        let unfinished = store.last_run()?.filter(|run| run.state == RunState::Running);
        changes.runs.extend(unfinished.map(|run| Run { state: RunState::Interrupted, ..run }));
        let (counts, outcomes, error, failures, warnings, finished_at) = Default::default();
        let number = state.runs + 1;
        let run = Run {
            number,
            state: RunState::Running,
            started_at: now,
            finished_at,
            counts,
            outcomes,
            error,
            failures,
            warnings,
        };
        if sync.kind.is_full_run() {
            state.started_at = Some(now);
        }
        if sync.kind != RunKind::Backlog {
            state.runs = number;
            changes.runs.push(run.clone());
        }
        state.retried = Some((now, store.links_awaited()?));
        store.commit(changes, Some(&state))?;
        Ok(Self {
            sync,
            lease,
            store,
            state,
            run,
            is_halted: false,
            is_named: false,
            was_restored: restored_at.is_some(),
            is_recovering,
            has_new_doubts: true,
            quarantined: BTreeMap::new(),
            creates: CreateAttempts::default(),
        })
    }

    pub fn now(&self) -> Moment {
        self.store.repo().hub().now()
    }

    pub fn recovery(&self) -> Recovery {
        Recovery {
            was_restored: self.was_restored,
            is_recovering: self.is_recovering,
            recovered_at: self.state.recovered_at,
        }
    }

    /// Ends the recovery from a restore of the hub. Call it once all that the system holds has been seen.
    pub fn note_recovery(&mut self) {
        if self.is_recovering {
            self.state.recovered_at = Some(self.now());
        }
    }

    pub fn limits(&self) -> Limits {
        self.store.repo().hub().limits()
    }

    /// Call it before each set of calls. It fails if the server is stopping, the lease is lost, or a new model has
    /// been deployed.
    pub fn check_can_continue(&self) -> RunResult {
        if self.sync.stopping.load(Ordering::SeqCst) {
            return Err(RunError::Flow("the server is stopping. The next run goes on from here".into()));
        }
        self.check_lease()?;
        Ok(self.store.check_is_current()?)
    }

    fn check_lease(&self) -> crosstie_hub::Result<()> {
        Ok(self.lease.lock().unwrap_or_else(PoisonError::into_inner).check()?)
    }

    /// Stores one step of the run, together with the flow's state. With no entries, nothing is stored.
    pub fn commit(&mut self, changes: FlowChanges) -> RunResult {
        self.check_lease()?;
        if !changes.is_empty() {
            self.store.commit(changes, Some(&self.state))?;
        }
        self.report_progress();
        Ok(())
    }

    pub fn report_progress(&self) {
        (self.sync.listen)(Event::Progress(self.store.name(), self.run.counts));
    }

    pub fn new_message(&mut self, key: Text, item: Json) -> Message {
        let (sequence, received_at) = (self.state.next_sequence(), self.now());
        Message { key, sequence, state: MessageState::Queued, item, received_at, reason: None, doubt: None }
    }

    /// Visits the messages that are in this state, a page at a time. Those that are added meanwhile are left out,
    /// so that it always ends.
    pub fn for_each_page(
        &mut self,
        state: MessageState,
        page_size: usize,
        mut visit: impl FnMut(&mut Self, Vec<Message>) -> RunResult,
    ) -> RunResult {
        let (mut after, last) = (0, self.state.last_sequence);
        loop {
            let mut messages = self.store.messages_in(state, after, page_size)?;
            messages.retain(|message| message.sequence <= last);
            let Some(message) = messages.last() else { return Ok(()) };
            after = message.sequence;
            visit(self, messages)?;
        }
    }

    pub fn warn(&mut self, warning: String) {
        if self.run.warnings.len() < MAX_WARNINGS && !self.run.warnings.contains(&warning) {
            self.run.warnings.push(warning);
        }
    }

    pub fn note_error(&mut self, error: impl ToString) {
        self.run.error.get_or_insert_with(|| error.to_string());
    }

    pub fn halt(&mut self, error: impl ToString) {
        self.note_error(error);
        self.is_halted = true;
    }

    pub fn finish(mut self) -> crosstie_hub::Result<RunView> {
        self.report_quarantined()?;
        let (store, mut changes) = (&self.store, FlowChanges::default());
        let has_news = self.run.counts != Counts::default() || self.run.error.is_some();
        self.run.counts.deferred += store.waiting(ItemState::Deferred)?;
        for state in [ItemState::InDoubt, ItemState::Failed] {
            self.run.counts.failed += store.waiting(state)?;
            let first = store.repo().flows().messages(
                store.name(),
                Some(state),
                &Paging { limit: Some(FAILURES_REPORTED), cursor: None },
            )?;
            let told = first
                .items
                .into_iter()
                .map(|one| format!("{}: {}", shortened(&one.key, 100), one.reason.unwrap_or_default()));
            self.run.failures.extend(told);
        }
        let blocked = store.blocked_requests()?;
        if blocked > 0 {
            self.run.counts.deferred = self.run.counts.deferred.saturating_sub(blocked);
            self.run.counts.failed += blocked;
            self.run.failures.push(format!(
                "{blocked} held: a deleted parent still has live children. `crosstie flows items {}` names them",
                store.name()
            ));
        }
        self.run.state = if self.run.error.is_some() || self.run.counts.failed > 0 {
            RunState::Failed
        } else {
            RunState::Done
        };
        self.run.finished_at = Some(self.now());
        // A backlog run that changed nothing is not stored, since it would only crowd the history.
        if has_news || self.sync.kind != RunKind::Backlog {
            self.state.runs = self.run.number;
            changes.runs.push(self.run.clone());
        }
        self.check_lease()?;
        store.commit(changes, Some(&self.state))?;
        Ok(self.run.into())
    }

    /// Warns of the rows that this run has quarantined. It leaves out those that have been resolved since, such as
    /// a renumbered row that only waited for its old ID to be found missing.
    fn report_quarantined(&mut self) -> crosstie_hub::Result<()> {
        for (cause, count) in std::mem::take(&mut self.quarantined) {
            let (open, newest) = self.store.open_entries(cause)?;
            let waiting = count.min(open);
            if let Some(all) = self.run.outcomes.get_mut(&Outcome::Quarantined) {
                *all = all.saturating_sub(count - waiting);
            }
            if let Some(EntryView { entity_id, message, .. }) = newest {
                let example = entity_id.map(|id| format!(", such as `{id}`")).unwrap_or_default();
                self.warn(format!("{waiting} quarantined as {cause}{example}: {message}"));
            }
        }
        self.run.outcomes.retain(|_, count| *count > 0);
        Ok(())
    }

    pub fn count_outcomes(&mut self, outcomes: &BTreeMap<Outcome, u64>) {
        outcomes.iter().for_each(|(&outcome, count)| *self.run.outcomes.entry(outcome).or_default() += count);
    }
}

/// All the settings that decide what a read brings and what a key means.
fn definitions(store: &FlowStore) -> Json {
    let ends = match &store.flow().kind {
        FlowKind::Hub(flow) => {
            let read = flow
                .fields
                .iter()
                .filter(|mapping| mapping.inbound.is_some())
                .map(|mapping| mapping.field.as_str());
            read.chain([flow.with.connection.definition.as_str()]).collect()
        }
        FlowKind::Direct(flow) => {
            vec![flow.from.connection.definition.as_str(), &flow.to.connection.definition]
        }
    };
    ends.into_iter().chain([store.flow().definition.as_str()]).collect()
}

/// Checks an item against the hub's limits. The error names the limit that it exceeds.
pub(crate) fn check_size(item: &Json, limits: &Limits) -> Result<(), String> {
    fn measure(value: &Json) -> (usize, usize) {
        let sum = |(bytes, depth): (usize, usize), (more, below): (usize, usize)| {
            (bytes + more, depth.max(below + 1))
        };
        match value {
            Json::Array(items) => items.iter().map(measure).fold((2, 1), sum),
            Json::Object(members) => members
                .iter()
                .map(|(name, value)| (measure(value), name.len()))
                .map(|((bytes, depth), name)| (bytes + name, depth))
                .fold((2, 1), sum),
            Json::String(text) => (text.len() + 2, 0),
            Json::Number(number) => (number.as_str().len(), 0),
            _ => (4, 0),
        }
    }
    match measure(item) {
        _ if !item.is_object() => Err("it is not an object. Check where the flow's items points".into()),
        (bytes, _) if bytes > limits.entity_bytes => {
            Err(format!("it is over the limit entity_bytes ({})", limits.entity_bytes))
        }
        (_, depth) if depth > limits.depth => {
            Err(format!("it is nested past the limit depth ({})", limits.depth))
        }
        _ => Ok(()),
    }
}
