//! Creates or deletes rows that refer to each other, in one transaction that may span several tables.
//!
//! A store requires its manager, and the manager requires the store. The store is inserted with a stand-in for the
//! manager's ID, then the manager, and then the store is given the real ID. The database must defer its check of that
//! reference, or allow null there.

use crosstie_model::{
    Text,
    flow::{key_in, split_key},
};
use serde_json::{Value as Json, json};

use super::{
    SqlConnector,
    attempts::{attempt, until_stuck},
    database::{Database, Dialect, MAX_TRIES, SqlError, back_off},
    keys::parts_in,
    lookup::LookupPurpose,
    stand_ins::StandIns,
    statement::Statement,
    transactions::{WriteResult, commit},
};
use crate::{Change, CycleRow, Fault, Write, Written};

/// The table behind a connector, which lets another connector of its connection write to it in one transaction.
#[derive(Clone, Copy)]
pub struct SqlTable<'c>(pub(super) &'c SqlConnector);

/// What a reference holds until the row that it names has been inserted.
#[derive(Clone, Copy, PartialEq)]
enum Forward {
    /// That row's key, which its create gives.
    Key,
    StandIn,
    Null,
}

struct Cycle<'c> {
    rows: &'c [CycleRow<'c>],
    tables: Vec<&'c SqlConnector>,
    stand_ins: StandIns,
}

type CycleResult = Result<Vec<Written>, Fault>;

impl SqlConnector {
    pub(super) fn write_rows_of_cycle(&self, rows: &[CycleRow]) -> CycleResult {
        let table_of =
            |row: &'_ CycleRow| row.connector.table().is_some_and(|table| !table.0.catalog.may_not_roll_back);
        if !rows.iter().all(table_of) {
            return Err(Fault::Refused("they are not all in tables that can take a write back".into()));
        }
        let tables = rows.iter().filter_map(|row| Some(row.connector.table()?.0)).collect();
        let (mut cycle, database) =
            (Cycle { rows, tables, stand_ins: StandIns::default() }, &mut **self.database());
        let mut tries = 1;
        loop {
            let written = self.begin(database).and_then(|()| self.defer_checks(database)).and_then(|()| {
                match rows.iter().all(|row| matches!(row.write.change, Change::Delete(_))) {
                    true => cycle.delete(database),
                    false => cycle.create(database),
                }
            });
            if matches!(written, Err(SqlError::Conflict(_))) && tries < MAX_TRIES {
                database.roll_back();
                back_off(tries);
                tries += 1;
                continue;
            }
            let written = written.unwrap_or_else(|failure| Err(failure.into()));
            return written
                .and_then(|written| commit(database).map(|()| written))
                .inspect_err(|_| _ = database.roll_back());
        }
    }
}

impl Cycle<'_> {
    fn create(&mut self, database: &mut dyn Database) -> Result<CycleResult, SqlError> {
        // The rows that have been written, each with whether all its references have their real values.
        let mut made: Vec<Option<(Written, bool)>> = vec![None; self.rows.len()];
        // Perhaps only one of the references can be deferred, so any row may have to go first.
        let refused = until_stuck((0..self.rows.len()).collect(), |index| {
            Ok(self.insert(database, index, &made)?.map(|row| made[index] = Some(row)))
        })?;
        if let Some((_, fault)) = refused.into_iter().next() {
            return Ok(Err(fault));
        }
        let (mut written, are_whole): (Vec<_>, Vec<_>) = made.into_iter().flatten().unzip();
        for index in (0..written.len()).filter(|&index| !are_whole[index]) {
            let mut update = Write {
                payload: json!({}),
                ..Write::for_reading(&written[index].id.clone().unwrap_or_default())
            };
            for reference in &self.rows[index].references {
                set_key(&mut update.payload, &reference.columns, written[reference.target].id.as_deref());
            }
            match self.tables[index].attempt_write(database, &update)? {
                Ok(row) => written[index] = row,
                Err(fault) => return Ok(Err(fault)),
            }
        }
        Ok(Ok(written))
    }

    fn insert(
        &mut self,
        database: &mut dyn Database,
        index: usize,
        made: &[Option<(Written, bool)>],
    ) -> Result<Result<(Written, bool), Fault>, SqlError> {
        let (row, table) = (&self.rows[index], self.tables[index]);
        let (mut write, mut forward) = (row.write.clone(), Vec::new());
        for reference in &row.references {
            match &made[reference.target] {
                Some((target, _)) => set_key(&mut write.payload, &reference.columns, target.id.as_deref()),
                None => forward.push(reference),
            }
        }
        let keys: Option<Vec<_>> = forward.iter().map(|reference| self.given_key(reference.target)).collect();
        let mut refusal = None;
        for way in [Forward::Key, Forward::StandIn, Forward::Null] {
            let mut write = write.clone();
            for (at, reference) in forward.iter().enumerate() {
                let open = reference.columns.iter().filter(|column| row.write.payload[column].is_null());
                match (way, &keys) {
                    (Forward::Key, Some(keys)) => {
                        set_key(&mut write.payload, &reference.columns, Some(&keys[at]))
                    }
                    (Forward::Key, None) => {}
                    (Forward::Null, _) => open.for_each(|column| write.payload[column] = Json::Null),
                    (Forward::StandIn, _) => {
                        for column in open {
                            write.payload[column] = self.stand_in(database, index, column, &Json::Null)?;
                        }
                    }
                }
            }
            if way == Forward::Key && keys.is_none() || way != Forward::Key && forward.is_empty() {
                continue;
            }
            match table.attempt_write(database, &write)? {
                Ok(written) => return Ok(Ok((written, forward.is_empty()))),
                Err(fault) => drop(refusal.get_or_insert(fault)),
            }
        }
        Ok(Err(refusal.unwrap_or(Fault::Changed)))
    }

    /// The ID that a row has, or that its create gives it.
    fn given_key(&self, index: usize) -> Option<Text> {
        let write = self.rows[index].write;
        write
            .id()
            .cloned()
            .or_else(|| key_in(self.tables[index].endpoint.id_fields(), &write.payload).map(Text::from))
    }

    fn stand_in(
        &mut self,
        database: &mut dyn Database,
        index: usize,
        column: &str,
        like: &Json,
    ) -> Result<Json, SqlError> {
        let stand_ins =
            self.stand_ins.for_column((self.tables[index], database), column, like, std::iter::empty())?;
        Ok(stand_ins.into_iter().next().unwrap_or_default())
    }

    fn delete(&mut self, database: &mut dyn Database) -> Result<CycleResult, SqlError> {
        // An update of nothing locks each row and compares it with what was read, before a cascade can take it.
        for (row, table) in self.rows.iter().zip(&self.tables) {
            let id = row.write.id().cloned().unwrap_or_default();
            let check = Write { as_read: row.write.as_read.clone(), ..Write::for_reading(&id) };
            match table.attempt_write(database, &check)? {
                Ok(_) | Err(Fault::Gone(_)) => {}
                Err(fault) => return Ok(Err(fault)),
            }
        }
        let mut left = self.delete_each(database, (0..self.rows.len()).collect())?;
        let indexes = |left: &[(usize, Fault)]| Vec::from_iter(left.iter().map(|(index, _)| *index));
        for index in indexes(&left) {
            self.detach(database, index)?;
        }
        left = self.delete_each(database, indexes(&left))?;
        if !left.is_empty() && self.tables[0].dialect == Dialect::Postgres {
            if let Err(fault) =
                attempt(database, |database| self.delete_at_once(database, &indexes(&left)).map(Ok))?
            {
                return Ok(Err(fault));
            }
            left = self.delete_each(database, indexes(&left))?;
        }
        Ok(left.pop().map_or_else(|| Ok(vec![Written::default(); self.rows.len()]), |(_, fault)| Err(fault)))
    }

    fn delete_each(
        &self,
        database: &mut dyn Database,
        indexes: Vec<usize>,
    ) -> Result<Vec<(usize, Fault)>, SqlError> {
        until_stuck(indexes, |index| {
            let delete = Write { as_read: None, ..self.rows[index].write.clone() };
            Ok(self.tables[index].attempt_write(database, &delete)?.map(drop))
        })
    }

    /// Makes a row that is about to be deleted refer to none of the others, where its columns allow that.
    fn detach(&mut self, database: &mut dyn Database, index: usize) -> Result<(), SqlError> {
        let (row, table) = (&self.rows[index], self.tables[index]);
        let id = row.write.id().cloned().unwrap_or_default();
        for reference in &row.references {
            let Some(column) = reference.columns.iter().rfind(|column| !table.key.contains(column)) else {
                continue;
            };
            let setting = |value: Json| Write { payload: json!({column: value}), ..Write::for_reading(&id) };
            let emptied: WriteResult = table.attempt_write(database, &setting(Json::Null))?;
            if emptied.is_err() && table.dialect == Dialect::MySql {
                let held = row.write.as_read.as_ref().map_or(&Json::Null, |read| &read.fields[column]);
                let stand_in = self.stand_in(database, index, column, held)?;
                table.attempt_unchecked(database, &setting(stand_in))?.ok();
            }
        }
        Ok(())
    }

    /// PostgreSQL checks even a foreign key that is not deferred only at the end of a statement.
    fn delete_at_once(&self, database: &mut dyn Database, indexes: &[usize]) -> Result<(), SqlError> {
        let mut statement = Statement::new(Dialect::Postgres, "WITH crosstie_start AS (SELECT)");
        for &index in indexes {
            let (table, id) = (self.tables[index], self.rows[index].write.id().map_or("", |id| id.as_str()));
            let mut rows = table.rows_by_id(database, (&table.table, LookupPurpose::Lock), &[id])?.concat();
            table.add_children(database, rows.iter_mut(), LookupPurpose::LockValue)?;
            for row in rows {
                table.delete_children(database, &row)?;
                let parts = parts_in(&row, &table.key, str::to_owned);
                let Some(forms) = table.key_forms(&table.table, &table.key, &parts) else { continue };
                statement.push(&format!(", crosstie_{index} AS (DELETE FROM {} WHERE ", table.table.sql));
                table.push_key(&mut statement, &table.key, &forms);
                statement.push(")");
            }
        }
        database.execute(statement.push(" SELECT WHERE false")).map(drop)
    }
}

fn set_key(payload: &mut Json, columns: &[String], id: Option<&str>) {
    let parts = id.and_then(|id| split_key(id, columns.len())).unwrap_or_default();
    columns.iter().zip(parts).for_each(|(column, part)| payload[column] = part.into());
}
