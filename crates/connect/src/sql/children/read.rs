//! Gives parents their children, with no query for each parent.

use std::ops::ControlFlow;

use crosstie_model::flow::loose_form;
use serde_json::Value as Json;

use super::{ChildTable, forms_in, spool::Spool};
use crate::Fault;
use crate::sql::{
    SqlConnector,
    database::{ColumnKind, Database, Dialect, SqlError, Take, retry_on_conflict},
    keys::{ColumnsLookup, parts_in},
    lookup::LookupPurpose,
    statement::{Param, Statement},
};

/// If an incremental read has at most this many parents, only their children are asked for. With more, one pass over
/// all the children costs little in comparison.
const MAX_PARENTS_LOOKED_UP: usize = 5000;

impl SqlConnector {
    /// Runs a select of parents, and passes each on with its children. A parent whose lines were read a moment
    /// before it was entered would seem to have none, so all the tables are read in one snapshot.
    pub(in crate::sql) fn read_with_children(
        &self,
        database: &mut dyn Database,
        (select, is_incremental): (&Statement, bool),
        take: Take,
    ) -> Result<(), SqlError> {
        let begin: &[&str] = match self.dialect {
            Dialect::Sqlite => &["BEGIN DEFERRED"],
            Dialect::Postgres => &["BEGIN ISOLATION LEVEL REPEATABLE READ"],
            Dialect::MySql => &["SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION"],
        };
        begin.iter().try_for_each(|sql| database.control(sql))?;
        let read = self.read_in_snapshot(database, (select, is_incremental), take);
        database.roll_back();
        read
    }

    fn read_in_snapshot(
        &self,
        database: &mut dyn Database,
        (select, is_incremental): (&Statement, bool),
        take: Take,
    ) -> Result<(), SqlError> {
        let mut parents = Vec::new();
        if is_incremental {
            self.view.read(database, select, &mut |parent| {
                parents.push(parent);
                if parents.len() > MAX_PARENTS_LOOKED_UP {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            })?;
        }
        if !is_incremental || parents.len() > MAX_PARENTS_LOOKED_UP {
            parents = self.read_through_spools(database, select, take)?;
        }
        self.add_children(database, parents.iter_mut(), LookupPurpose::Value)?;
        _ = parents.into_iter().try_for_each(take);
        Ok(())
    }

    /// Returns the parents whose children the database must be asked for.
    fn read_through_spools(
        &self,
        database: &mut dyn Database,
        select: &Statement,
        take: Take,
    ) -> Result<Vec<Json>, SqlError> {
        let spools =
            self.children.iter().map(|children| children.spool(database)).collect::<Result<Vec<_>, _>>()?;
        let (mut unsure, mut outcome) = (Vec::new(), Ok(()));
        self.view.read(database, select, &mut |mut parent| {
            let key = forms_in(&parent, &self.key);
            for (children, spool) in self.children.iter().zip(&spools) {
                match spool.children_of(&key) {
                    Ok(Some(rows)) => parent[&children.rows.name] = rows.into(),
                    Ok(None) => {
                        unsure.push(parent);
                        return ControlFlow::Continue(());
                    }
                    Err(failure) => {
                        outcome = Err(failure);
                        return ControlFlow::Break(());
                    }
                }
            }
            let next = take(parent);
            next.is_break().then(|| unsure.clear());
            next
        })?;
        outcome.map(|()| unsure)
    }

    /// [`Self::add_children`] outside a transaction.
    pub(in crate::sql) fn add_children_alone(&self, mut parents: Vec<&mut Json>) -> Result<(), Fault> {
        let mut add = || {
            self.add_children(
                &mut **self.database(),
                parents.iter_mut().map(|row| &mut **row),
                LookupPurpose::Value,
            )
        };
        Ok(retry_on_conflict(&mut add)?)
    }

    /// Gives these rows their children, by one look-up in each table.
    pub(in crate::sql) fn add_children<'r>(
        &self,
        database: &mut dyn Database,
        parents: impl Iterator<Item = &'r mut Json>,
        purpose: LookupPurpose,
    ) -> Result<(), SqlError> {
        if self.children.is_empty() {
            return Ok(());
        }
        let mut parents = Vec::from_iter(parents.filter(|parent| parent.is_object()));
        let keys = Vec::from_iter(parents.iter().map(|parent| parts_in(parent, &self.key, str::to_owned)));
        for children in &self.children {
            for (parent, rows) in parents.iter_mut().zip(children.of_parents(database, &keys, purpose)?) {
                parent[&children.rows.name] = children.selected(rows).into();
            }
        }
        Ok(())
    }
}

impl ChildTable {
    /// All the rows of each parent, even those that `where` leaves out.
    pub(super) fn of_parents(
        &self,
        database: &mut dyn Database,
        keys: &[Vec<String>],
        purpose: LookupPurpose,
    ) -> Result<Vec<Vec<Json>>, SqlError> {
        let lookup = ColumnsLookup { relation: &self.table.table, columns: &self.parent, purpose };
        self.table.rows_by_columns(database, lookup, keys)
    }

    /// The rows that `where` selects, in order.
    pub(super) fn selected(&self, mut rows: Vec<Json>) -> Vec<Json> {
        rows.retain(|row| self.rows.selects(row));
        self.sort(&mut rows);
        rows
    }

    fn spool(&self, database: &mut dyn Database) -> Result<Spool, SqlError> {
        let (spool, relation) = (Spool::new()?, &self.table.table);
        let (mut select, columns) =
            (relation.select(), Vec::from_iter(self.parent.iter().map(String::as_str)));
        // `selected` decides. This only spares it most of the other rows.
        let texts = self.rows.filter.iter().filter(|(column, value)| {
            *relation.kind_of(column.as_str()) == ColumnKind::Text && !loose_form(value).is_empty()
        });
        for (index, (column, value)) in texts.enumerate() {
            select
                .push(if index == 0 { " WHERE " } else { " AND " })
                .push(&self.table.dialect.trimmed(column.as_str()));
            select.push(" = ").bind(Param::Text(loose_form(value)));
        }
        select.push(" ORDER BY ").push(&self.table.dialect.list(&columns));
        let (mut parent, mut siblings, mut outcome) = (Vec::new(), Vec::new(), Ok(()));
        let add = |parent: &[String], siblings: Vec<Json>| match self.selected(siblings) {
            rows if rows.is_empty() => Ok(()),
            rows => spool.add(parent, &rows),
        };
        relation.read(database, &select, &mut |row| {
            let key = forms_in(&row, &self.parent);
            if key != parent {
                outcome = add(&std::mem::replace(&mut parent, key), std::mem::take(&mut siblings));
            }
            // A table that several kinds of parent share may have very many rows in which this column is null.
            siblings.extend(self.parent.iter().all(|column| !row[column].is_null()).then_some(row));
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        outcome.and_then(|()| add(&parent, siblings))?;
        Ok(spool)
    }
}
