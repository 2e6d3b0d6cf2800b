//! Tries writes within a transaction that goes on if they are refused. Cycles and swaps find their way like this.

use super::{
    SqlConnector,
    database::{Database, Dialect, SqlError},
    transactions::{TransactionError, WriteResult},
};
use crate::{Fault, Write};

/// Runs a step, and undoes it if it is refused. The outer error ends the transaction.
pub(super) fn attempt<T>(
    database: &mut dyn Database,
    step: impl FnOnce(&mut dyn Database) -> Result<Result<T, Fault>, SqlError>,
) -> Result<Result<T, Fault>, SqlError> {
    database.control("SAVEPOINT crosstie_attempt")?;
    let outcome = match step(database) {
        Err(refusal @ (SqlError::Refused(_) | SqlError::Duplicate(_))) => Err(refusal.into()),
        outcome => outcome?,
    };
    if outcome.is_err() {
        database.control("ROLLBACK TO SAVEPOINT crosstie_attempt")?;
    }
    database.control("RELEASE SAVEPOINT crosstie_attempt").map(|()| outcome)
}

/// Tries each of the steps again and again, for as long as one more succeeds. Returns the rest, with their refusals.
pub(super) fn until_stuck(
    mut steps: Vec<usize>,
    mut step: impl FnMut(usize) -> Result<Result<(), Fault>, SqlError>,
) -> Result<Vec<(usize, Fault)>, SqlError> {
    loop {
        let mut refused = Vec::new();
        for &index in &steps {
            refused.extend(step(index)?.err().map(|fault| (index, fault)));
        }
        if refused.len() == steps.len() {
            return Ok(refused);
        }
        // A chain that runs against the order of the steps then takes one more round, and not one for each step.
        steps = refused.iter().rev().map(|(index, _)| *index).collect();
    }
}

impl SqlConnector {
    pub(super) fn attempt_write(
        &self,
        database: &mut dyn Database,
        write: &Write,
    ) -> Result<WriteResult, SqlError> {
        attempt(database, |database| match self.apply(database, &[write]) {
            Ok(mut outcomes) => Ok(outcomes.remove(0)),
            Err(TransactionError::At(_, failure) | TransactionError::Unattributed(failure)) => Err(failure),
            Err(TransactionError::NewRowNotFound(_)) => Err(self.new_row_not_found()),
        })
    }

    /// Has foreign keys checked at the commit, as far as the database can. MySQL cannot, and PostgreSQL only for those
    /// that are `DEFERRABLE`.
    pub(super) fn defer_checks(&self, database: &mut dyn Database) -> Result<(), SqlError> {
        match self.dialect {
            Dialect::Sqlite => database.control("PRAGMA defer_foreign_keys = ON"),
            Dialect::Postgres => database.control("SET CONSTRAINTS ALL DEFERRED"),
            Dialect::MySql => Ok(()),
        }
    }

    /// In MySQL, lets an update give a reference a value that names no row. The same transaction must replace that
    /// value or delete the row, and no other row may refer to the column.
    pub(super) fn attempt_unchecked(
        &self,
        database: &mut dyn Database,
        update: &Write,
    ) -> Result<WriteResult, SqlError> {
        if self.dialect != Dialect::MySql {
            return self.attempt_write(database, update);
        }
        database.control("SET @crosstie_checks = @@foreign_key_checks, foreign_key_checks = 0")?;
        let outcome = self.attempt_write(database, update);
        database.control("SET foreign_key_checks = @crosstie_checks").and(outcome)
    }
}
