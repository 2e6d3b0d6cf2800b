//! One turn of a subscription: some of what waits is read from the publisher, and committed.

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant},
};

use crosstie_engine::{
    Entity, Facts, Outcome, SourceState,
    subscription::{
        Enquiry, Extract, ImportContext, ImportPlan, ImportTrigger, Position, Selection, SubscriptionTask,
    },
};
use crosstie_model::{EventType, Import, RecordId, Subscription};
use crosstie_store::SubscriptionTaskId;

use super::{Subscriber, publisher::Publisher, read_ahead::ReadAhead};
use crate::{
    Error, Paging, Result,
    intake::{in_parts, process_at_once},
    node::locked,
    publishing::LATEST,
    storage::RepoTransaction,
    view::FeedEvent,
};

/// How many of the oldest stored tasks a turn looks at, to find those that it can do in one read.
const TASKS_PER_TURN: usize = 100;
/// A failure that takes longer than this to show, such as a timeout, is not tried again early for a caller who waits.
const SLOW: Duration = Duration::from_secs(1);

pub(super) type Outcomes = BTreeMap<Outcome, u64>;

pub(super) enum Turn {
    Moved(Outcomes),
    /// Another process has taken it meanwhile, or the model has changed.
    Overtaken,
    Idle,
}

/// Whether to try a subscription that has failed before its time has come.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Urgency {
    Routine,
    /// A caller waits for the subscription to be idle. It is tried again early, unless its last failure was slow.
    Awaited,
    Demanded,
}

/// What one turn does.
#[derive(Default)]
struct TurnWork<'t> {
    task: Option<SubscriptionTask>,
    /// The stored tasks that the turn removes, and the new ones that it stores for what it leaves undone.
    taken: Vec<SubscriptionTaskId>,
    left: Vec<SubscriptionTask>,
    catches_up: Option<&'t Import>,
}

impl Subscriber {
    /// A failure is stored with the position, where `status` finds it.
    pub(super) fn take_turn(&self, urgency: Urgency) -> Result<Turn> {
        if urgency == Urgency::Awaited && self.position()?.failure.is_some_and(|failure| failure.is_slow) {
            return Ok(Turn::Idle);
        }
        let turn_lock = self.repo.hub.turn_lock(&self.repo.name, &self.subscription().name);
        let (mut ahead, start) = (locked(&turn_lock), Instant::now());
        self.try_turn(urgency, &mut ahead).inspect_err(|error| {
            // If this fails too the database is out, and the workers report that.
            self.note_failure(error, start.elapsed() > SLOW).ok();
        })
    }

    fn try_turn(&self, urgency: Urgency, ahead: &mut Option<ReadAhead>) -> Result<Turn> {
        let read_ahead = ahead.take();
        let (subscription, mut tx) = (self.subscription(), self.read()?);
        let stored = tx.position(&self.repo.name, subscription.source)?;
        let is_new_model = stored.version != self.deployed.version();
        let is_retry = stored.failure.as_ref().is_some_and(|failure| {
            is_new_model
                || failure.retry_at <= self.repo.hub.now()
                || urgency == Urgency::Demanded
                || urgency == Urgency::Awaited && !failure.is_slow
        });
        if !is_retry && stored.failure.as_ref().is_some_and(|failure| failure.stops_all)
            || is_paused(&mut tx, self.subscription())?
        {
            return Ok(Turn::Idle);
        }
        let mut work = self.next_work(&mut tx, &stored)?;
        drop(tx);
        let (publisher, mut position) = (self.repo.hub.publisher_of(subscription)?, stored.clone());
        if subscription.follows
            && (work.task.is_none() || stored.cursor.is_none() || work.catches_up.is_some())
        {
            self.read_feed(&*publisher, &mut position, &mut work)?;
        }
        let is_moving = work.task.is_some() || !work.taken.is_empty() || position.cursor != stored.cursor;
        // If a token has been given wider rights at the publisher, no event says so. A run on demand therefore asks
        // again.
        let may_have_new_plan =
            position.published != stored.published || urgency == Urgency::Demanded && subscription.follows;
        if !is_moving && !is_new_model && !is_retry && !may_have_new_plan {
            return Ok(Turn::Idle);
        }
        let selection = match &work.task {
            Some(SubscriptionTask::Consider(selection) | SubscriptionTask::FollowUp(selection)) => {
                selection.clone()
            }
            _ => Selection::Records(Vec::new()),
        };
        let enquiry = Enquiry::of(subscription, selection, self.records_per_turn());
        let read_ahead = read_ahead.and_then(|read_ahead| read_ahead.answer_to(&enquiry, &stored));
        let extract = read_ahead.map_or_else(|| publisher.extract(&enquiry), Ok)?;
        if extract.rest.as_ref() == Some(&enquiry.selection) {
            return Err(Error::Publisher(
                "its answers get no further. Check that url is its hub's address".into(),
            ));
        }
        let plan = self.plan(&extract, &position)?;
        work.note_rest(&extract, &mut position);
        position.adopt(&plan);
        position.version = self.deployed.version();
        match plan.problems.is_empty() {
            true => position.failure = None,
            false => drop(position.note_failure(problems(&plan), self.repo.hub.now())),
        }
        if !is_moving && position == stored {
            return Ok(Turn::Idle);
        }
        position.turns += 1;
        let rest = extract.rest.clone().filter(|_| work.catches_up.is_some());
        let next = rest.map(|rest| Enquiry::of(subscription, rest, self.records_per_turn()));
        let turn = thread::scope(|scope| {
            let reading = next.map(|next| scope.spawn(|| self.read_ahead(next, &position)));
            let turn = self.commit(&work, (&plan, &extract), (&stored, &position));
            let read = reading.and_then(|reading| reading.join().ok()?);
            *ahead = read.filter(|_| matches!(turn, Ok(Turn::Moved(_))));
            turn
        })?;
        let is_done = !is_moving && position.catching_up(subscription).is_none();
        Ok(if is_done && matches!(turn, Turn::Moved(_)) { Turn::Idle } else { turn })
    }

    pub(super) fn records_per_turn(&self) -> usize {
        (4 * self.repo.hub.chunking().part_entities).min(SubscriptionTask::SIZE)
    }

    /// Stored tasks come first, and then catching up. With neither, the turn reads the feed.
    fn next_work(&self, tx: &mut RepoTransaction<'_>, position: &Position) -> Result<TurnWork<'_>> {
        let (subscription, mut work) = (self.subscription(), TurnWork::default());
        let follow_ups_are_needless = position.will_read_all_relationships(subscription);
        for (id, task) in tx.subscription_tasks(&self.repo.name, subscription.source, TASKS_PER_TURN)? {
            let is_taken = match &mut work.task {
                _ if follow_ups_are_needless && matches!(task, SubscriptionTask::FollowUp(_)) => true,
                Some(first) => first.absorb(&task),
                None => work.task.replace(task).is_none(),
            };
            work.taken.extend(is_taken.then_some(id));
        }
        if let Some(SubscriptionTask::Rematch(domain, keys)) = &work.task {
            work.left =
                SubscriptionTask::records(tx.records_awaiting_match(*domain, subscription.source, keys)?);
            work.task = work.left.pop();
        }
        if let (None, Some((import, selection))) = (&work.task, position.catching_up(subscription)) {
            (work.task, work.catches_up) = (Some(SubscriptionTask::Consider(selection)), Some(import));
        }
        Ok(work)
    }

    /// Takes the next events if the turn has nothing else to do. Otherwise it only sees how far behind it is.
    fn read_feed(
        &self,
        publisher: &dyn Publisher,
        position: &mut Position,
        work: &mut TurnWork,
    ) -> Result<()> {
        let read = |cursor: &str, limit| {
            publisher.events(&Paging { limit, cursor: Some(cursor.into()) }, Duration::ZERO)
        };
        let limit = if work.task.is_some() {
            Some(1)
        } else {
            Paging::all().limit.min(Some(self.records_per_turn()))
        };
        match position.cursor.as_deref().map(|cursor| read(cursor, limit)) {
            None | Some(Err(Error::CursorExpired)) => {
                position.start_from(read(LATEST, None)?.next);
                work.task.take_if(|_| work.catches_up.take().is_some());
            }
            Some(Err(error)) => return Err(error),
            Some(Ok(page)) if work.task.is_some() => position.behind = page.behind + page.items.len() as u64,
            Some(Ok(page)) => {
                work.left.extend(SubscriptionTask::records(
                    page.items.iter().filter_map(|event| self.named_by(event)).collect(),
                ));
                work.task = work.left.pop();
                (position.cursor, position.behind, position.published) =
                    (Some(page.next), page.behind, page.model);
            }
        }
        Ok(())
    }

    fn named_by(&self, event: &FeedEvent) -> Option<RecordId> {
        let subscription = self.subscription();
        let is_ignored =
            EventType::named(&event.kind).is_some_and(|kind| subscription.ignored.contains(&kind));
        subscription
            .import_from(&event.domain)
            .filter(|_| !is_ignored)
            .and_then(|_| event.record.parse().ok())
    }

    /// Plans the imports. If some of them cannot run, a subscription that follows goes on with the others, since the
    /// stopped ones can catch up later. One that does not follow would lose their events, so it stops.
    pub(super) fn plan<'s>(&'s self, extract: &Extract, position: &Position) -> Result<ImportPlan<'s>> {
        let plan = ImportPlan::new(self.model(), self.subscription(), extract);
        if let Some(Import { from, .. }) = position.replaced(&plan) {
            return Err(Error::Publisher(format!(
                "its `{from}` is not the domain that was subscribed to: it was made anew, or this is another hub. \
                 Check `publisher`, or rename the subscription to drop its links and match the records afresh"
            )));
        }
        if plan.problems.is_empty() || self.subscription().follows {
            Ok(plan)
        } else {
            Err(Error::Publisher(problems(&plan)))
        }
    }

    fn commit(
        &self,
        work: &TurnWork,
        (plan, extract): (&ImportPlan, &Extract),
        (stored, position): (&Position, &Position),
    ) -> Result<Turn> {
        let (repo, source) = (&self.repo, self.subscription().source);
        let groups = if extract.records.is_empty() { Vec::new() } else { self.groups() };
        let Some(mut tx) = self.write(&groups)? else { return Ok(Turn::Overtaken) };
        if tx.position(&repo.name, source)?.turns != stored.turns || is_paused(&mut tx, self.subscription())?
        {
            return Ok(Turn::Overtaken);
        }
        let trigger = match &work.task {
            Some(SubscriptionTask::FollowUp(Selection::Relationships { of, .. })) => {
                ImportTrigger::FollowUp(of)
            }
            _ => ImportTrigger::Event,
        };
        tx.remove_subscription_tasks(&work.taken)?;
        tx.add_subscription_tasks(&repo.name, source, &work.left)?;
        let outcomes = self.import_records(&mut tx, &ImportContext::new(plan, extract, trigger))?;
        tx.put_position(&repo.name, source, position)?;
        tx.commit()?;
        if stored.failure.is_some() && position.failure.is_none() {
            tracing::info!(repo = repo.name(), subscription = %self.subscription().name, "a subscription runs again");
        }
        Ok(Turn::Moved(outcomes))
    }

    /// The transaction holds the locks of all its groups.
    pub(super) fn import_records(
        &self,
        tx: &mut RepoTransaction<'_>,
        context: &ImportContext,
    ) -> Result<Outcomes> {
        let (repo, mut outcomes) = (&self.repo, Outcomes::new());
        for (&stage, group) in context
            .stages()
            .iter()
            .flat_map(|stage| self.groups().into_iter().map(move |group| (stage, group)))
        {
            for (domain, entities) in tx.decide(group, |engine| Ok(engine.import(context, stage)?))? {
                let (domain, source) = self.sender(domain)?;
                let parts = in_parts(repo.hub.chunking(), entities);
                let parts =
                    parts.map(|part| part.into_iter().map(|raw| Entity::read(domain, source, raw)).collect());
                let batch = process_at_once(tx, (domain, source), parts, None)?;
                batch
                    .outcomes
                    .into_iter()
                    .for_each(|(outcome, count)| *outcomes.entry(outcome).or_default() += u64::from(count));
            }
        }
        Ok(outcomes)
    }

    fn note_failure(&self, error: &Error, is_slow: bool) -> Result<()> {
        let (repo, subscription) = (&self.repo, self.subscription());
        let Some(mut tx) = self.write(&[])? else { return Ok(()) };
        let stored = tx.position(&repo.name, subscription.source)?;
        let mut position = stored.clone();
        position.version = self.deployed.version();
        let failure = position.note_failure(error.to_string(), repo.hub.now());
        (failure.stops_all, failure.is_slow) = (true, is_slow);
        if stored.failure.is_none() {
            tracing::warn!(
                repo = repo.name(),
                subscription = %subscription.name,
                "a subscription has stopped. `crosstie status` says why"
            );
        }
        if position != stored {
            tx.put_position(&repo.name, subscription.source, &position)?;
            tx.commit()?;
        }
        Ok(())
    }
}

impl TurnWork<'_> {
    fn note_rest(&mut self, extract: &Extract, position: &mut Position) {
        match (self.catches_up, &self.task) {
            (Some(import), _) => position.note_caught_up(import, extract.rest.as_ref()),
            (None, Some(SubscriptionTask::FollowUp(_))) => {
                self.left.extend(extract.rest.clone().map(SubscriptionTask::FollowUp))
            }
            (None, _) => self.left.extend(extract.rest.clone().map(SubscriptionTask::Consider)),
        }
    }
}

pub(super) fn is_paused(tx: &mut RepoTransaction<'_>, subscription: &Subscription) -> Result<bool> {
    for import in &subscription.imports {
        if tx.ledger(import.into)?.source(subscription.source).state == SourceState::Paused {
            return Ok(true);
        }
    }
    Ok(false)
}

fn problems(plan: &ImportPlan) -> String {
    plan.problems.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}
