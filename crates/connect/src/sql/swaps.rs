//! Makes the updates that a unique index has refused one by one, where they can be made together.
//!
//! Two rows trade their positions, and each update meets the other row's old value. In one transaction, the first row
//! is given a stand-in, the second its new value, and then the first its own.

use std::collections::HashMap;

use crosstie_model::{Text, flow::key_part};
use serde_json::{Value as Json, json};

use super::{
    SqlConnector,
    attempts::until_stuck,
    database::{Database, Dialect, SqlError, split_name},
    ids_of,
    lookup::LookupPurpose,
    stand_ins::StandIns,
    statement::{Param, Statement},
    transactions::{WriteResult, commit},
};
use crate::{Change, Fault, Write, Written};

/// An update that is refused for good is left out, and the others are tried again. That may stop one more, whose value
/// the first was to free, and so on along a chain.
const MAX_ROUNDS: usize = 20;

#[derive(Clone, Copy, PartialEq)]
enum ForeignKeys {
    Checked,
    /// A stand-in may name no row. That is needed where the unique column is a reference that may not be null.
    Deferred,
}

/// One transaction's try at a set of updates.
struct Swap<'s> {
    connector: &'s SqlConnector,
    updates: &'s [&'s Write],
    foreign_keys: ForeignKeys,
    stand_ins: StandIns,
    /// Some column took no stand-in.
    is_short_of_stand_ins: bool,
}

impl SqlConnector {
    /// Tries the updates that were refused as duplicates once more, and replaces the outcomes of those that are made.
    pub(super) fn swap_values(
        &self,
        database: &mut dyn Database,
        writes: &[&Write],
        outcomes: &mut [WriteResult],
    ) {
        let is_refused = |outcomes: &[WriteResult], index: usize| {
            matches!((&writes[index].change, &outcomes[index]), (Change::Update(_), Err(Fault::Duplicate(_))))
        };
        if writes.len() < 2 || self.catalog.may_not_roll_back {
            return;
        }
        for foreign_keys in [ForeignKeys::Checked, ForeignKeys::Deferred] {
            let mut indexes: Vec<_> =
                (0..writes.len()).filter(|&index| is_refused(outcomes, index)).collect();
            let mut is_short_of_stand_ins = false;
            for _ in 0..MAX_ROUNDS {
                if indexes.is_empty() {
                    break;
                }
                let updates: Vec<_> = indexes.iter().map(|&index| writes[index]).collect();
                let stand_ins = StandIns::default();
                let mut swap = Swap {
                    connector: self,
                    updates: &updates,
                    foreign_keys,
                    stand_ins,
                    is_short_of_stand_ins: false,
                };
                let Ok(tried) = swap.run(database) else {
                    database.roll_back();
                    return;
                };
                is_short_of_stand_ins |= swap.is_short_of_stand_ins;
                if tried.iter().all(Result::is_ok) {
                    let committed = commit(database);
                    committed.is_err().then(|| database.roll_back());
                    for (index, outcome) in indexes.into_iter().zip(tried) {
                        match &committed {
                            Ok(()) => outcomes[index] = outcome,
                            Err(lost @ Fault::Unanswered(..)) => outcomes[index] = Err(lost.clone()),
                            Err(_) => {}
                        }
                    }
                    break;
                }
                database.roll_back();
                indexes = indexes
                    .into_iter()
                    .zip(tried)
                    .filter_map(|(index, made)| made.is_ok().then_some(index))
                    .collect();
            }
            if !is_short_of_stand_ins {
                return;
            }
        }
    }

    /// The columns that some foreign key refers to.
    pub(super) fn referenced_columns(&self, database: &mut dyn Database) -> Result<Vec<String>, SqlError> {
        let (schema, name) = split_name(self.settings.table.as_deref().unwrap_or_default());
        let text = |text: &str| Param::Text(text.into());
        let mut select = Statement::new(self.dialect, "SELECT ");
        match self.dialect {
            Dialect::Sqlite => select
                .push("f.`to` AS name FROM sqlite_schema AS t, pragma_foreign_key_list(t.name) AS f WHERE ")
                .push("t.type = 'table' AND f.`table` COLLATE NOCASE = ")
                .bind(text(name)),
            Dialect::Postgres => select
                .push(
                    "a.attname AS name FROM pg_constraint c JOIN pg_attribute a ON a.attrelid = c.confrelid ",
                )
                .push("AND a.attnum = ANY (c.confkey) WHERE c.confrelid = to_regclass(")
                .bind(text(&self.table.sql))
                .push(")"),
            Dialect::MySql => select
                .push("referenced_column_name AS name FROM information_schema.key_column_usage WHERE ")
                .push("referenced_table_schema = COALESCE(")
                .bind(schema.map_or(Param::Null, text))
                .push(", DATABASE()) AND referenced_table_name = ")
                .bind(text(name)),
        };
        // In SQLite, a foreign key that names no columns refers to the primary key.
        let columns = |row: &Json| {
            row["name"].as_str().map_or_else(|| self.catalog.primary_key.clone(), |name| vec![name.into()])
        };
        Ok(database.rows(&select)?.iter().flat_map(columns).collect())
    }
}

impl Swap<'_> {
    /// Returns an outcome for each update, and leaves the transaction open.
    fn run(&mut self, database: &mut dyn Database) -> Result<Vec<WriteResult>, SqlError> {
        let (connector, updates) = (self.connector, self.updates);
        connector.begin(database)?;
        // PostgreSQL gives up the locks of an attempt that is undone, so all are taken first.
        let rows =
            connector.rows_by_id(database, (&connector.table, LookupPurpose::Lock), &ids_of(updates))?;
        if self.foreign_keys == ForeignKeys::Deferred {
            self.defer_checks(database, &rows)?;
        }
        let (mut outcomes, mut parked) = (Vec::new(), HashMap::new());
        for (index, (update, rows)) in updates.iter().zip(&rows).enumerate() {
            let outcome = connector.attempt_write(database, update)?;
            if let (Err(Fault::Duplicate(_)), [row], Some(id)) = (&outcome, &rows[..], update.id()) {
                let change = Change::Update(self.make_way(database, id.clone(), update, row)?);
                parked.insert(index, Write { change, as_read: None, ..Write::clone(update) });
            }
            outcomes.push(outcome);
        }
        until_stuck((0..updates.len()).filter(|index| parked.contains_key(index)).collect(), |index| {
            outcomes[index] = connector.attempt_write(database, &parked[&index])?;
            Ok(outcomes[index].as_ref().map(drop).map_err(Fault::clone))
        })?;
        Ok(outcomes)
    }

    /// If other rows refer to a column that is swapped, an unchecked swap would hand them to another row.
    fn defer_checks(&self, database: &mut dyn Database, rows: &[Vec<Json>]) -> Result<(), SqlError> {
        let referenced = self.connector.referenced_columns(database)?;
        let is_referenced = |column: &str| referenced.iter().any(|name| name.eq_ignore_ascii_case(column));
        let changes_referenced = |(update, rows): (&&Write, &Vec<Json>)| {
            rows.iter().any(|row| self.changed_columns(update, row).any(|(column, _)| is_referenced(column)))
        };
        match self.updates.iter().zip(rows).any(changes_referenced) {
            true => Err(SqlError::Refused("other rows refer to a column that is swapped".into())),
            false => self.connector.defer_checks(database),
        }
    }

    fn changed_columns<'w>(
        &self,
        update: &'w Write,
        row: &'w Json,
    ) -> impl Iterator<Item = (&'w String, &'w Json)> + use<'w, '_> {
        let given = update.payload.as_object().into_iter().flatten();
        given.filter(move |(name, value)| {
            self.connector.table.column(name).is_some() && key_part(&row[name]) != key_part(value)
        })
    }

    /// Frees the row's old values. Each column gets its new value if it can, and a stand-in if that is still taken.
    /// Returns the ID that the row then has.
    fn make_way(
        &mut self,
        database: &mut dyn Database,
        mut id: Text,
        update: &Write,
        row: &Json,
    ) -> Result<Text, SqlError> {
        let connector = self.connector;
        for (column, value) in Vec::from_iter(self.changed_columns(update, row)) {
            let setting = |value: &Json| Write { payload: json!({column: value}), ..Write::for_reading(&id) };
            let mut outcome = connector.attempt_write(database, &setting(value))?;
            if let Err(Fault::Duplicate(_)) = outcome {
                let wanted = self.updates.iter().map(|update| &update.payload[column]);
                let stand_ins =
                    self.stand_ins.for_column((connector, database), column, &row[column], wanted)?;
                for stand_in in [Json::Null].iter().chain(&stand_ins) {
                    outcome = match self.foreign_keys {
                        ForeignKeys::Checked => connector.attempt_write(database, &setting(stand_in))?,
                        ForeignKeys::Deferred => connector.attempt_unchecked(database, &setting(stand_in))?,
                    };
                    if outcome.is_ok() {
                        break;
                    }
                }
                self.is_short_of_stand_ins |= outcome.is_err();
            }
            if let Ok(Written { id: Some(new), .. }) = outcome {
                id = new;
            }
        }
        Ok(id)
    }
}
