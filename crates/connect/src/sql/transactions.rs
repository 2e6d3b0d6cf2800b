//! Cuts a set of writes into transactions, so that one which is refused, locked or in a deadlock fails alone.

use std::time::{Duration, Instant};

use super::{
    SqlConnector,
    database::{Database, MAX_TRIES, SqlError, back_off},
};
use crate::{Fault, UnansweredCause, Write, Written};

/// A transaction of several writes waits only this long for a lock, because meanwhile it keeps users from all
/// the rows that it has locked itself.
const MAX_SHARED_WAIT: Duration = Duration::from_secs(3);

pub(super) type WriteResult = Result<Written, Fault>;

/// Why a transaction failed. Any refusal ends one, because a server may have kept a part of the refused statement,
/// or rolled back those before it.
pub(super) enum TransactionError {
    /// The write at this index failed.
    At(usize, SqlError),
    /// The insert at this index succeeded, but its row cannot be found.
    NewRowNotFound(usize),
    /// Something failed that belongs to no single write, such as locking the set's rows.
    Unattributed(SqlError),
}

impl From<SqlError> for TransactionError {
    fn from(failure: SqlError) -> Self {
        Self::Unattributed(failure)
    }
}

/// The outcomes of some writes, in their order.
#[derive(Default)]
struct Pass {
    outcomes: Vec<WriteResult>,
    /// The indexes of the writes that failed because their rows were locked.
    locked: Vec<usize>,
}

impl SqlConnector {
    /// Writes the rows that are not locked first. It then waits for each of the others, until the run has
    /// used up its time for waiting.
    pub(super) fn write_all(&self, database: &mut dyn Database, writes: &[&Write]) -> Vec<WriteResult> {
        if writes.is_empty() {
            return Vec::new();
        }
        let Pass { mut outcomes, locked } = self.pass(database, writes, MAX_SHARED_WAIT);
        for index in locked {
            if !crate::locked(&self.lock_wait_left).is_zero() {
                outcomes[index] =
                    self.pass(database, &writes[index..=index], self.timeout).outcomes.remove(0);
            }
        }
        self.swap_values(database, writes, &mut outcomes);
        // An error here is ignored, since the next statement would fail too.
        database.wait_for_locks(self.timeout).ok();
        outcomes
    }

    /// Tries each write, in sets that shrink after a failure and grow again after a success. It waits up to
    /// `wait` for the first lock that it meets, and not at all for later ones.
    fn pass(&self, database: &mut dyn Database, writes: &[&Write], wait: Duration) -> Pass {
        let (mut pass, mut set_size, mut tries) = (Pass::default(), writes.len(), 1);
        let (mut wait, mut waited) = (Some(wait.min(*crate::locked(&self.lock_wait_left))), Duration::ZERO);
        while pass.outcomes.len() < writes.len() {
            let rest = &writes[pass.outcomes.len()..];
            set_size = if self.catalog.may_not_roll_back { 1 } else { set_size };
            let (next, began) = (&rest[..set_size.min(rest.len())], Instant::now());
            let ready = wait.take().map_or(Ok(()), |wait| database.wait_for_locks(wait));
            let done = ready.map_err(TransactionError::from).and_then(|()| {
                self.begin(database)?;
                self.apply(database, next)
            });
            let done = match done.map(|outcomes| (outcomes, database.control("COMMIT"))) {
                // This is the only case in which a transaction that seems to have failed may have been committed.
                Ok((_, Err(SqlError::Unavailable(cause)))) => {
                    database.roll_back();
                    let lost = commit_lost(&cause);
                    pass.outcomes.extend(next.iter().map(|_| Err(lost.clone())));
                    return pass.stopped(writes, Fault::Stopped(lost.to_string()));
                }
                done => done.and_then(|(outcomes, committed)| Ok(committed.map(|()| outcomes)?)),
            };
            // MySQL also warns of an incomplete rollback when a trigger has written to a MyISAM log. That is
            // harmless, so the warning counts only for a view, whose own row may have stayed.
            let was_not_rolled_back =
                done.is_err() && !database.roll_back() && self.catalog.may_not_roll_back;
            let (index, failure) = match done {
                Ok(done) => {
                    pass.outcomes.extend(done);
                    (set_size, tries, waited) = (set_size.saturating_mul(2), 1, Duration::ZERO);
                    continue;
                }
                // The row exists, and its ID is unknown. A success without an ID puts the create in doubt, so
                // it is not made again.
                Err(TransactionError::NewRowNotFound(_)) if was_not_rolled_back => {
                    pass.outcomes.push(Ok(Written::default()));
                    continue;
                }
                Err(TransactionError::At(_, failure) | TransactionError::Unattributed(failure))
                    if was_not_rolled_back =>
                {
                    let cause = format!(
                        "{}, and a table behind {} cannot take writes back. Convert that to InnoDB",
                        Fault::from(failure),
                        self.table.title
                    );
                    pass.outcomes.push(Err(Fault::Unanswered(UnansweredCause::ServerError, cause)));
                    continue;
                }
                Err(TransactionError::NewRowNotFound(index)) => (Some(index), self.new_row_not_found()),
                Err(TransactionError::At(index, failure)) => (Some(index), failure),
                Err(TransactionError::Unattributed(failure)) => ((next.len() == 1).then_some(0), failure),
            };
            match failure {
                SqlError::Unavailable(_) => return pass.stopped(writes, failure.into()),
                // Even the shortest waits add up when the whole table is locked.
                SqlError::Locked(_) if waited > self.timeout + MAX_SHARED_WAIT => {
                    return pass.stopped(writes, Fault::Stopped(Fault::from(failure).to_string()));
                }
                SqlError::Locked(_) => {
                    let mut lock_wait_left = crate::locked(&self.lock_wait_left);
                    (*lock_wait_left, waited) =
                        (lock_wait_left.saturating_sub(began.elapsed()), waited + began.elapsed());
                    wait = Some(Duration::ZERO);
                    pass.locked.extend((index == Some(0)).then_some(pass.outcomes.len()));
                }
                SqlError::Conflict(_) if tries < MAX_TRIES => {
                    back_off(tries);
                    (set_size, tries) = (next.len().div_ceil(2), tries + u32::from(next.len() == 1));
                    continue;
                }
                SqlError::Conflict(_) | SqlError::Refused(_) | SqlError::Duplicate(_) => {}
            }
            if index == Some(0) {
                pass.outcomes.push(Err(failure.into()));
                tries = 1;
            }
            set_size = index.unwrap_or(next.len() / 2).max(1);
        }
        pass
    }

    pub(super) fn new_row_not_found(&self) -> SqlError {
        SqlError::Refused(format!(
            "the insert left no row with an ID in `{}` that could be found, so it was rolled back. Check that \
             column's default, and any trigger or view's condition. A key_field helps to find a row",
            self.key.join("`, `")
        ))
    }
}

/// Commits a transaction whose writes all have the same outcome.
pub(super) fn commit(database: &mut dyn Database) -> Result<(), Fault> {
    database.control("COMMIT").map_err(|failure| match failure {
        SqlError::Unavailable(cause) => commit_lost(&cause),
        refused => refused.into(),
    })
}

fn commit_lost(cause: &str) -> Fault {
    Fault::Unanswered(UnansweredCause::Lost, format!("the commit had no answer: {cause}"))
}

impl Pass {
    fn stopped(mut self, writes: &[&Write], fault: Fault) -> Self {
        self.outcomes.resize(writes.len(), Err(fault));
        Self { locked: Vec::new(), ..self }
    }
}
