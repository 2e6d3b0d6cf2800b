//! Writes the children that differ, within their parents' transaction.

use crosstie_model::flow::{ChildChange, Path, loose_form, split_key};
use serde_json::Value as Json;

use super::ChildTable;
use crate::{
    Write,
    sql::{
        SqlConnector,
        database::{ColumnKind, Database, Dialect, SqlError},
        keys::{exact_part, parts_in},
        lookup::LookupPurpose,
        number::Number,
        statement::{Param, Statement},
        transactions::TransactionError,
        values::moment_in,
    },
};

/// What [`Dialect::trimmed`] takes for padding.
const PADDING: [char; 4] = [' ', '\t', '\r', '\n'];

impl SqlConnector {
    /// Makes each parent's children what its payload wants. `written` has the index and the ID of each parent that has
    /// been created or updated. Its children are read only now, since a trigger may have given it some.
    pub(in crate::sql) fn write_children(
        &self,
        database: &mut dyn Database,
        writes: &[&Write],
        written: &[(usize, &str)],
    ) -> Result<(), TransactionError> {
        for children in &self.children {
            let wanted = written.iter().filter_map(|&(index, id)| {
                let rows = writes[index].payload[&children.rows.name].as_array()?;
                Some(((index, rows), split_key(id, self.key.len())?))
            });
            let (wanted, keys): (Vec<_>, Vec<_>) = wanted.unzip();
            let existing = children.of_parents(database, &keys, LookupPurpose::LockValue)?;
            for (((index, wanted), key), existing) in wanted.into_iter().zip(&keys).zip(existing) {
                (children.write(database, &self.typed_key(key), existing, wanted))
                    .map_err(|failure| TransactionError::At(index, children.blamed(failure)))?;
            }
        }
        Ok(())
    }

    /// Deletes the children that a row has been read with, if the flow writes them.
    pub(in crate::sql) fn delete_children(
        &self,
        database: &mut dyn Database,
        parent: &Json,
    ) -> Result<(), SqlError> {
        for children in self.children.iter().filter(|children| !children.rows.written.is_empty()) {
            for row in parent[&children.rows.name].as_array().into_iter().flatten() {
                children.delete(database, row).map_err(|failure| children.blamed(failure))?;
            }
        }
        Ok(())
    }

    /// Takes a row's children along to its new ID. Those that the database has moved already are not found.
    pub(in crate::sql) fn move_children(
        &self,
        database: &mut dyn Database,
        parent: &Json,
        id: &str,
    ) -> Result<(), SqlError> {
        let key = self.typed_key(&split_key(id, self.key.len()).unwrap_or_default());
        let old = [parts_in(parent, &self.key, str::to_owned)];
        for children in &self.children {
            let fields: Json = children.parent.iter().cloned().zip(key.iter().cloned()).collect();
            let left = children.of_parents(database, &old, LookupPurpose::LockValue)?.concat();
            for row in &children.selected(left) {
                children.update(database, row, &fields).map_err(|failure| children.blamed(failure))?;
            }
        }
        Ok(())
    }

    /// A child's column may keep whatever it is given, so a number must not reach it as text.
    fn typed_key(&self, parts: &[String]) -> Vec<Json> {
        let typed =
            |(column, part): (&String, &String)| match (self.table.kind_of(column), part.parse::<i64>()) {
                (ColumnKind::Integer | ColumnKind::Numeric, Ok(number)) => number.into(),
                _ => part.as_str().into(),
            };
        self.key.iter().zip(parts).map(typed).collect()
    }
}

impl ChildTable {
    fn write(
        &self,
        database: &mut dyn Database,
        parent: &[Json],
        all: Vec<Json>,
        wanted: &[Json],
    ) -> Result<(), SqlError> {
        let numbers = all.iter().filter_map(|row| row[self.line_number.as_ref()?].as_i64());
        let (mut last_number, existing) = (numbers.max().unwrap_or(0), self.selected(all));
        let (mut updates, mut creates) = (Vec::new(), Vec::new());
        for change in self.rows.changes(&existing, wanted, &|column, value| self.normal_form(column, value)) {
            match change {
                ChildChange::Delete { row } => self.delete(database, &existing[row])?,
                ChildChange::Update { row, fields } => updates.push((&existing[row], fields)),
                ChildChange::Create { fields } => creates.push(fields),
            }
        }
        self.update_all(database, &updates)?;
        for mut fields in creates {
            self.parent.iter().zip(parent).for_each(|(column, part)| fields[column] = part.clone());
            if let Some(column) = &self.line_number {
                last_number = last_number.saturating_add(1);
                fields[column] = last_number.into();
            }
            if let Some((column, id)) = self.table.new_id_for(database, &fields)? {
                fields[column] = id;
            }
            self.insert(database, &fields)?;
        }
        Ok(())
    }

    /// A column spells numbers and times in its own way, whichever way they were written.
    pub(super) fn normal_form(&self, column: &Path, value: &Json) -> String {
        let form = loose_form(value);
        match self.table.table.kind_of(column.as_str()) {
            ColumnKind::Text => form,
            _ if let Some(number) = Number::read(&form) => number.plain(),
            _ => moment_in(&form, &self.table.needs.locale).map_or(form, |at| at.to_string()),
        }
    }

    fn insert(&self, database: &mut dyn Database, fields: &Json) -> Result<(), SqlError> {
        let (table, (names, params)): (_, (Vec<_>, Vec<_>)) =
            (&self.table, self.params(database, fields)?.into_iter().unzip());
        let sql = format!(
            "INSERT{} INTO {} ({}) VALUES (",
            table.conflict_clause(),
            table.table.sql,
            table.dialect.list(&names)
        );
        database.execute(Statement::new(table.dialect, sql).bind_all(params).push(")")).map(drop)
    }

    pub(super) fn update(
        &self,
        database: &mut dyn Database,
        row: &Json,
        fields: &Json,
    ) -> Result<(), SqlError> {
        let table = &self.table;
        let mut update =
            Statement::new(table.dialect, format!("UPDATE{} {}", table.conflict_clause(), table.table.sql));
        for (index, (name, param)) in self.params(database, fields)?.into_iter().enumerate() {
            update
                .push(if index == 0 { " SET " } else { "," })
                .push(&table.dialect.quoted(name))
                .push(" = ")
                .bind(param);
        }
        self.execute_on(database, update, row)
    }

    fn delete(&self, database: &mut dyn Database, row: &Json) -> Result<(), SqlError> {
        let delete = Statement::new(self.table.dialect, format!("DELETE FROM {}", self.table.table.sql));
        self.execute_on(database, delete, row)
    }

    /// Runs an update or a delete on this row and no other. In a table without a key, that is one of the rows that
    /// have the same values.
    fn execute_on(
        &self,
        database: &mut dyn Database,
        mut statement: Statement,
        row: &Json,
    ) -> Result<(), SqlError> {
        let (table, from) = (&self.table, &self.table.table.sql);
        let (start, end) = match table.dialect {
            _ if !self.table.key.is_empty()
                || table.catalog.is_indirect && table.dialect != Dialect::MySql =>
            {
                Default::default()
            }
            Dialect::Sqlite => (format!("_rowid_ = (SELECT _rowid_ FROM {from} WHERE "), " LIMIT 1)"),
            Dialect::Postgres => {
                (format!("(tableoid, ctid) = (SELECT tableoid, ctid FROM {from} WHERE "), " LIMIT 1)")
            }
            Dialect::MySql => (String::new(), " LIMIT 1"),
        };
        statement.push(" WHERE ").push(&start);
        let is_sought = |name: &String| {
            self.table.key.is_empty() || self.table.key.contains(name) || self.parent.contains(name)
        };
        for (index, (name, value)) in
            row.as_object().into_iter().flatten().filter(|(name, _)| is_sought(name)).enumerate()
        {
            self.push_equal(statement.push(if index == 0 { "" } else { " AND " }), name, value)?;
        }
        match database.execute(statement.push(end))? {
            // A view's trigger writes without being counted, and a row with a key is read back by it.
            0 if self.table.key.is_empty() && !table.catalog.is_indirect => Err(SqlError::Refused(
                "a child cannot be found again by its values. Give the table a primary key".into(),
            )),
            0 | 1 => Ok(()),
            several => Err(SqlError::Refused(format!(
                "{several} children have one ID. Name a column that is unique as id in rows"
            ))),
        }
    }

    /// Adds a condition that a column has just the value that was read from it.
    fn push_equal(&self, statement: &mut Statement, name: &str, value: &Json) -> Result<(), SqlError> {
        let (table, column) = (&self.table, self.table.dialect.quoted(name));
        let kind = table.table.kind_of(name);
        let fitted = || table.fit(kind, value).map_err(SqlError::Refused);
        let forms = exact_part(value).filter(|_| !value.is_boolean()).map(|text| table.forms(kind, text));
        match (table.dialect, kind, forms) {
            (Dialect::Postgres, ColumnKind::Json, _) => statement
                .push(&format!("coalesce({column}::jsonb, 'null') = "))
                .bind(Param::Text(value.to_string()))
                .push("::jsonb"),
            _ if value.is_null() => statement.push(&column).push(" IS NULL"),
            // MySQL widens a FLOAT before it compares it, and 1.1 is then no longer 1.1.
            (Dialect::MySql, ColumnKind::Float, _) => statement
                .push(&format!("ABS({column} - "))
                .bind(fitted()?)
                .push(&format!(") <= ABS({column}) * 1e-7")),
            (_, _, Some(forms)) if !forms.is_empty() => {
                statement.push(&column).push(" IN (").bind_all(forms).push(")")
            }
            _ => statement.push(&column).push(" = ").bind(fitted()?),
        };
        // The column's collation may take `ab` for `AB`, which is another row. Both sides are trimmed in the same way.
        if let (ColumnKind::Text, Some(text), true) = (kind, value.as_str(), table.key.is_empty()) {
            let text = text.trim_matches(PADDING);
            let text = if table.dialect == Dialect::MySql { text.replace(PADDING, " ") } else { text.into() };
            statement.push(" AND ").push(&table.dialect.trimmed(name)).push(" = ").bind(Param::Text(text));
        }
        Ok(())
    }

    fn params<'f>(
        &self,
        database: &mut dyn Database,
        fields: &'f Json,
    ) -> Result<Vec<(&'f str, Param)>, SqlError> {
        let given = fields.as_object().into_iter().flatten();
        let columns = given.filter_map(|(name, value)| Some((name, self.table.table.column(name)?, value)));
        columns
            .map(|(name, column, value)| Ok((name.as_str(), self.table.param(database, column, value)?)))
            .collect()
    }

    fn blamed(&self, failure: SqlError) -> SqlError {
        match failure {
            SqlError::Refused(cause) => SqlError::Refused(format!("in {}, {cause}", self.table.table.title)),
            SqlError::Duplicate(cause) => {
                SqlError::Duplicate(format!("in {}, {cause}", self.table.table.title))
            }
            other => other,
        }
    }
}
