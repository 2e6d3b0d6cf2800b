//! Cuts a set of writes into transactions, so that one which is refused, locked or in a deadlock fails alone.

use std::time::{Duration, Instant};

use super::{
    SqlConnector,
    database::{Database, Failure, MOST_TRIES, back_off},
};
use crate::{Fault, Silence, Write, Written};

/// A transaction that waits for one row keeps users from all its others, so it soon lets them go.
const LONGEST_SHARED_WAIT: Duration = Duration::from_secs(3);

pub(super) type Outcome = Result<Written, Fault>;

/// Why a transaction failed. Any refusal ends one, because a server may have kept a part of the refused statement,
/// or rolled back those before it.
pub(super) enum Undone {
    /// The write at this place failed.
    At(usize, Failure),
    /// The insert at this place was taken, and its row cannot be found.
    Unfound(usize),
    /// Something failed that names no one write, such as the locking of its rows.
    Somewhere(Failure),
    /// Only after this may it have been made after all.
    CommitLost(String),
}

impl From<Failure> for Undone {
    fn from(failure: Failure) -> Self {
        Self::Somewhere(failure)
    }
}

/// The outcomes of some writes, in their order.
#[derive(Default)]
struct Pass {
    outcomes: Vec<Outcome>,
    /// The places of those that failed for a lock.
    locked: Vec<usize>,
}

impl SqlConnector {
    /// Writes the rows that are free first. Each of the others is then waited for, while the run has patience left.
    pub(super) fn write_all(&self, database: &mut dyn Database, writes: &[&Write]) -> Vec<Outcome> {
        if writes.is_empty() {
            return Vec::new();
        }
        let Pass { mut outcomes, locked } = self.pass(database, writes, LONGEST_SHARED_WAIT);
        for place in locked {
            if !crate::locked(&self.patience).is_zero() {
                outcomes[place] =
                    self.pass(database, &writes[place..=place], self.timeout).outcomes.remove(0);
            }
        }
        // If this fails, so does the next statement.
        database.wait_for_locks(self.timeout).ok();
        outcomes
    }

    /// Waits up to `wait` for the first lock that it meets, and for no other.
    fn pass(&self, database: &mut dyn Database, writes: &[&Write], wait: Duration) -> Pass {
        let (mut pass, mut room, mut tries) = (Pass::default(), writes.len(), 1);
        let (mut wait, mut waited) = (Some(wait.min(*crate::locked(&self.patience))), Duration::ZERO);
        while pass.outcomes.len() < writes.len() {
            let rest = &writes[pass.outcomes.len()..];
            room = if self.catalog.may_not_roll_back { 1 } else { room };
            let (next, began) = (&rest[..room.min(rest.len())], Instant::now());
            let ready = wait.take().map_or(Ok(()), |wait| database.wait_for_locks(wait));
            let done = ready.map_err(Undone::from).and_then(|()| self.transact(database, next));
            // In a plain table, it is only some trigger's log that can stay.
            let has_stayed = done.is_err() && !database.roll_back() && self.catalog.may_not_roll_back;
            let (place, failure) = match done {
                Ok(done) => {
                    pass.outcomes.extend(done);
                    (room, tries, waited) = (room.saturating_mul(2), 1, Duration::ZERO);
                    continue;
                }
                // With no ID it is in doubt, and is not made again.
                Err(Undone::Unfound(_)) if has_stayed => {
                    pass.outcomes.push(Ok(Written::default()));
                    continue;
                }
                Err(Undone::At(_, failure) | Undone::Somewhere(failure)) if has_stayed => {
                    let cause = format!(
                        "{}, and a table behind {} cannot take writes back. Convert that to InnoDB",
                        Fault::from(failure),
                        self.table.title
                    );
                    pass.outcomes.push(Err(Fault::Unanswered(Silence::Erred, cause)));
                    continue;
                }
                Err(Undone::Unfound(place)) => {
                    let cause = format!(
                        "the insert left no row with an ID in `{}` that could be found, so it was rolled back. Check \
                         that column's default, and any trigger or view's condition. A key_field helps to find a row",
                        self.endpoint.id
                    );
                    (Some(place), Failure::Refused(cause))
                }
                Err(Undone::At(place, failure)) => (Some(place), failure),
                Err(Undone::Somewhere(failure)) => ((next.len() == 1).then_some(0), failure),
                Err(Undone::CommitLost(cause)) => {
                    let lost = Fault::Unanswered(Silence::Lost, format!("the commit had no answer: {cause}"));
                    pass.outcomes.extend(next.iter().map(|_| Err(lost.clone())));
                    return pass.stopped(writes, Fault::Stopped(lost.to_string()));
                }
            };
            match failure {
                Failure::Unavailable(_) => return pass.stopped(writes, failure.into()),
                // Even the shortest waits add up when the whole table is locked.
                Failure::Locked(_) if waited > self.timeout + LONGEST_SHARED_WAIT => {
                    return pass.stopped(writes, Fault::Stopped(Fault::from(failure).to_string()));
                }
                Failure::Locked(_) => {
                    let mut patience = crate::locked(&self.patience);
                    (*patience, waited) =
                        (patience.saturating_sub(began.elapsed()), waited + began.elapsed());
                    wait = Some(Duration::ZERO);
                    pass.locked.extend((place == Some(0)).then_some(pass.outcomes.len()));
                }
                Failure::Conflict(_) if tries < MOST_TRIES => {
                    back_off(tries);
                    (room, tries) = (next.len().div_ceil(2), tries + u32::from(next.len() == 1));
                    continue;
                }
                Failure::Conflict(_) | Failure::Refused(_) => {}
            }
            if place == Some(0) {
                pass.outcomes.push(Err(failure.into()));
                tries = 1;
            }
            room = place.unwrap_or(next.len() / 2).max(1);
        }
        pass
    }
}

impl Pass {
    fn stopped(mut self, writes: &[&Write], fault: Fault) -> Self {
        self.outcomes.resize(writes.len(), Err(fault));
        Self { locked: Vec::new(), ..self }
    }
}
