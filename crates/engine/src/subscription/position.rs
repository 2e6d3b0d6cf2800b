//! How far a subscription has got. It is stored in the commit that gets it there.

use std::{collections::BTreeMap, time::Duration};

use crosstie_model::{DomainId, Import, Moment, RecordId, Subscription, Text};
use minicbor::{Decode, Encode};

use super::{ImportPlan, Selection};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Position {
    /// A turn commits only if no other has since it read the publisher, so an older state never follows a newer.
    #[n(0)]
    pub turns: u64,
    /// The version of the model that was last held against the publisher's.
    #[n(1)]
    pub version: u32,
    /// In the publisher's feed.
    #[n(2)]
    pub cursor: Option<String>,
    /// How many events lay beyond it when the publisher was last asked.
    #[n(3)]
    pub behind: u64,
    /// The imports that are running, by the publisher's names for their domains.
    #[n(4)]
    imports: BTreeMap<Text, RunningImport>,
    /// The tag that each of those domains had when it was first read.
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
    /// With the last record that it has read.
    #[n(0)]
    CatchingUp(#[n(0)] Option<RecordId>),
    #[n(1)]
    CaughtUp,
}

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
    /// If not, only some of its imports have stopped.
    #[n(4)]
    pub stops_all: bool,
    /// Finding it out took long, so nobody who is waiting should try again before its time.
    #[n(5)]
    pub is_slow: bool,
}

impl Position {
    /// Entities are caught up with before relationships.
    pub fn catching_up<'s>(&self, subscription: &'s Subscription) -> Option<(&'s Import, Selection)> {
        subscription.imports.iter().find_map(|import| match self.imports.get(&import.from)?.phase {
            Phase::CatchingUp(after) => {
                Some((import, Selection::All { domain: import.from.to_string(), after }))
            }
            Phase::CaughtUp => None,
        })
    }

    /// Whether every relationship has yet to be read in any case, which makes a follow-up needless.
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

    /// Forgets the imports that fail the test. If one runs again, it starts anew.
    pub fn retain_imports(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.imports.retain(|from, _| is_kept(from));
        self.tags.retain(|from, _| is_kept(from));
        (self.turns, self.version) = (self.turns + 1, 0);
    }

    /// An import that is new, was stopped or has changed has records that no event will name, and so catches up.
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

    /// An import whose domain is no longer the one that was read. Its records would all come in a second time.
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

    /// Each failure that comes at or after its time doubles the wait for the next try.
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
