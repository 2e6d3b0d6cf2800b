//! How far a subscription has got. It is stored in the same commit as the entities that got it there.

use std::{collections::BTreeMap, time::Duration};

use crosstie_model::{DomainId, Import, Moment, RecordId, Subscription, Text};
use minicbor::{Decode, Encode};

use super::{ImportPlan, Selection};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Position {
    /// How many turns have committed. A turn commits only if this has not changed since it read the publisher, so
    /// an older state of a record never overwrites a newer one.
    #[n(0)]
    pub turns: u64,
    /// The version of this repository's model that was last checked against the publisher's.
    #[n(1)]
    pub version: u32,
    /// Its place in the publisher's feed.
    #[n(2)]
    pub cursor: Option<String>,
    /// How many events lay beyond it when the publisher was last asked.
    #[n(3)]
    pub behind: u64,
    /// The imports that are running, by the publisher's names for their domains.
    #[n(4)]
    imports: BTreeMap<Text, RunningImport>,
    /// The tag that each of those domains had when it was first read. A different tag means that the publisher has
    /// made the domain anew.
    #[n(5)]
    tags: BTreeMap<Text, DomainId>,
    #[n(6)]
    pub failure: Option<SubscriptionFailure>,
    /// The version of the publisher's model, as its feed last said.
    #[n(7)]
    pub published: u32,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
struct RunningImport {
    #[n(0)]
    digest: u64,
    #[n(1)]
    phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
enum Phase {
    /// It is reading all the publisher's records, and this is the last that it has read.
    #[n(0)]
    CatchingUp(#[n(0)] Option<RecordId>),
    #[n(1)]
    CaughtUp,
}

/// Why a subscription is failing, and when it tries again.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct SubscriptionFailure {
    #[n(0)]
    pub message: String,
    #[n(1)]
    pub since: Moment,
    #[n(2)]
    pub failures: u32,
    #[n(3)]
    pub retry_at: Moment,
    /// Whether the whole subscription has stopped, and not only some of its imports.
    #[n(4)]
    pub stops_all: bool,
    /// The attempt took long to fail, so a caller who waits for the result should not try again before `retry_at`.
    #[n(5)]
    pub is_slow: bool,
}

impl Position {
    /// The next import that has to catch up, and the records that it has yet to read. Entities come before
    /// relationships.
    pub fn catching_up<'s>(&self, subscription: &'s Subscription) -> Option<(&'s Import, Selection)> {
        subscription.imports.iter().find_map(|import| match self.imports.get(&import.from)?.phase {
            Phase::CatchingUp(after) => {
                Some((import, Selection::All { domain: import.from.to_string(), after }))
            }
            Phase::CaughtUp => None,
        })
    }

    /// Whether a catch-up is going to read every relationship anyway, which makes a follow-up unnecessary.
    pub fn will_read_all_relationships(&self, subscription: &Subscription) -> bool {
        let mut imports = subscription.imports.iter().filter(|import| import.is_of_relationships());
        imports.all(|import| {
            self.imports.get(&import.from).is_some_and(|one| one.phase == Phase::CatchingUp(None))
        })
    }

    pub fn note_caught_up(&mut self, import: &Import, rest: Option<&Selection>) {
        let phase = match rest {
            Some(Selection::All { after, .. }) => Phase::CatchingUp(*after),
            _ => Phase::CaughtUp,
        };
        self.imports.entry(import.from.clone()).and_modify(|running| running.phase = phase);
    }

    /// Starts from this place in the feed, and first catches up with all that came before it.
    pub fn start_from(&mut self, cursor: String) {
        (self.cursor, self.behind) = (Some(cursor), 0);
        self.imports.clear();
    }

    /// Forgets the imports for which `is_kept` is false. If one runs again, it starts anew.
    pub fn retain_imports(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.imports.retain(|from, _| is_kept(from));
        self.tags.retain(|from, _| is_kept(from));
        (self.turns, self.version) = (self.turns + 1, 0);
    }

    /// Starts the plan's imports. One that is new, was stopped or has changed must first catch up, since no event
    /// will name the records that it has missed.
    pub fn adopt(&mut self, plan: &ImportPlan) {
        let phase = if plan.subscription.follows { Phase::CatchingUp(None) } else { Phase::CaughtUp };
        let mut earlier = std::mem::take(&mut self.imports);
        for active in &plan.active_imports {
            let (from, digest) = (&active.import.from, active.digest());
            let unchanged = earlier.remove(from).filter(|running| running.digest == digest);
            self.imports.insert(from.clone(), unchanged.unwrap_or(RunningImport { digest, phase }));
            self.tags.insert(from.clone(), active.tag);
        }
    }

    /// Finds an import whose domain the publisher has made anew. Its records have new IDs, and would all be
    /// imported a second time.
    pub fn replaced<'t>(&self, plan: &ImportPlan<'t>) -> Option<&'t Import> {
        let is_replaced = |from, tag| self.tags.get(from).is_some_and(|&known| known != tag);
        plan.active_imports
            .iter()
            .find(|active| is_replaced(&active.import.from, active.tag))
            .map(|active| active.import)
    }

    /// Whether the ID is known not to be of the domain that this import reads.
    pub fn is_foreign(&self, import: &Import, id: RecordId) -> bool {
        self.tags.get(&import.from).is_some_and(|&tag| tag != id.domain())
    }

    /// Records a failure. The wait before the next try doubles, unless this try was made before its time.
    pub fn note_failure(&mut self, message: String, now: Moment) -> &mut SubscriptionFailure {
        let first = SubscriptionFailure {
            message: String::new(),
            since: now,
            failures: 0,
            retry_at: now,
            stops_all: false,
            is_slow: false,
        };
        let failure = self.failure.get_or_insert(first);
        if failure.retry_at <= now {
            let wait = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(failure.failures));
            (failure.failures, failure.retry_at) =
                (failure.failures.saturating_add(1), now.after(wait.min(LONGEST_RETRY)));
        }
        (failure.message, failure.stops_all, failure.is_slow) = (message, false, false);
        failure
    }
}
