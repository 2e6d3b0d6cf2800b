//! Has the database evaluate a table's `CHECK` constraints on the values of each write.

use crosstie_model::shortened;

use super::{
    RowOp, RowWrite, TableWrites,
    constraints::{ColumnRules, Constraints, names_column},
    if_allowed,
};
use crate::sql::{
    database::{Database, Dialect, SqlError, split_name},
    statement::{Param, Statement},
};

/// SQLite joins at most 500 selects.
const ROWS_AT_ONCE: usize = 200;

impl TableWrites<'_> {
    /// Each refusal has the index of its write.
    pub(super) fn failed_checks(
        &self,
        database: &mut dyn Database,
        constraints: &Constraints,
        is_refused: impl Fn(usize) -> bool,
    ) -> Result<Vec<(usize, String)>, SqlError> {
        let mut refusals = Vec::new();
        for check in &constraints.checks {
            let outside_texts = String::from_iter(check.split('\'').step_by(2));
            let columns = Vec::from_iter(
                constraints.columns.iter().filter(|rules| names_column(&outside_texts, &rules.name)),
            );
            let mut rows = Vec::new();
            for row in self.rows.iter().filter(|row| row.op != RowOp::Delete && !is_refused(row.write)) {
                rows.extend(self.values_after(database, row, &columns)?.map(|values| (row.write, values)));
            }
            let names = Vec::from_iter(columns.iter().map(|rules| format!("`{}`", rules.name))).join(" and ");
            let cause = format!(
                "{names} would not pass the check {}. Correct the value, or map it with `values`",
                shortened(&check.replace('`', ""), 200)
            );
            if rows.is_empty()
                || if_allowed(database.rows(&self.select_failing(check, &columns, &[])))?.is_none()
            {
                continue;
            }
            let mut sets = Vec::from_iter(rows.chunks(ROWS_AT_ONCE));
            while let Some(rows) = sets.pop() {
                match if_allowed(database.rows(&self.select_failing(check, &columns, rows)))? {
                    Some(failed) => {
                        let indexes = failed.iter().filter_map(|row| row["crosstie_index"].as_u64());
                        refusals.extend(indexes.map(|index| (rows[index as usize].0, cause.clone())));
                    }
                    // A row on which the condition itself fails, as by a division by zero, must not hide the others.
                    None if rows.len() > 1 => sets.extend(rows.chunks(rows.len().div_ceil(2))),
                    None => {}
                }
            }
        }
        Ok(refusals)
    }

    /// What the row would hold in these columns. None if the write alone does not show that.
    fn values_after(
        &self,
        database: &mut dyn Database,
        row: &RowWrite,
        columns: &[&ColumnRules],
    ) -> Result<Option<Vec<Param>>, SqlError> {
        let mut values = Vec::new();
        for rules in columns {
            let members = row.fields.as_object().into_iter().flatten();
            let mut given =
                members.filter_map(|(name, value)| Some((name, self.table.column_named(name)?, value)));
            values.push(match given.find(|(_, column, _)| column.name == rules.name) {
                _ if rules.is_triggered => return Ok(None),
                Some((name, column, value)) if !row.unknown.contains(name) => {
                    self.table.param(database, column, value)?
                }
                None if row.op == RowOp::Insert && !rules.has_default => Param::Null,
                _ => return Ok(None),
            });
        }
        Ok(Some(values))
    }

    /// The values follow an empty select from the table, which gives them their columns' types and collations.
    fn select_failing(
        &self,
        check: &str,
        columns: &[&ColumnRules],
        rows: &[(usize, Vec<Param>)],
    ) -> Statement {
        let (dialect, table) = (self.table.dialect, &self.table.table.sql);
        let names = Vec::from_iter(columns.iter().map(|rules| dialect.quoted(&rules.name))).join(", ");
        let start = format!(
            "SELECT crosstie_index FROM (SELECT 0 AS crosstie_index, {names} FROM {table} WHERE 1 = 0"
        );
        let mut select = Statement::new(dialect, start);
        for (index, (_, values)) in rows.iter().enumerate() {
            select.push(&format!(" UNION ALL SELECT {index}"));
            for (rules, value) in columns.iter().zip(values) {
                match type_to_cast_to(dialect, &rules.declared) {
                    Some(name) => select.push(", CAST(").bind(value.clone()).push(&format!(" AS {name})")),
                    None => select.push(", ").bind(value.clone()),
                };
            }
        }
        // A condition may name its table.
        let own_name = split_name(self.table.settings.table.as_deref().unwrap_or_default()).1;
        select.push(&format!(") AS {} WHERE NOT ({check}\n)", dialect.quoted(own_name)));
        select
    }
}

/// A union alone would lose a PostgreSQL type's length and scale, and would turn MariaDB's times into text.
fn type_to_cast_to(dialect: Dialect, declared: &str) -> Option<&str> {
    match (dialect, declared.split('(').next()) {
        (Dialect::Postgres, _) => Some(declared),
        (Dialect::MySql, Some("date")) => Some("DATE"),
        (Dialect::MySql, Some("datetime" | "timestamp")) => Some("DATETIME(6)"),
        (Dialect::MySql, Some("time")) => Some("TIME(6)"),
        _ => None,
    }
}

/// The conditions in a `CREATE TABLE` of SQLite, whose catalog has them in no other form.
pub(super) fn checks_in(definition: &str) -> Vec<String> {
    const SKIPPED: [(&str, &str); 6] =
        [("'", "'"), ("\"", "\""), ("`", "`"), ("[", "]"), ("--", "\n"), ("/*", "*/")];
    let (mut checks, mut open, mut last_word, mut at) = (Vec::new(), Vec::new(), "", 0);
    while let Some(first) = definition[at..].chars().next() {
        let rest = &definition[at..];
        let word = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        if let Some((start, end)) = SKIPPED.iter().find(|(start, _)| rest.starts_with(start)) {
            at += rest[start.len()..].find(end).map_or(rest.len(), |length| start.len() + length + end.len());
            continue;
        }
        match first {
            '(' => open.push(last_word.eq_ignore_ascii_case("check").then_some(at + 1)),
            ')' => checks.extend(open.pop().flatten().map(|start| definition[start..at].to_owned())),
            _ => {}
        }
        if !first.is_whitespace() {
            last_word = word;
        }
        at += word.len().max(first.len_utf8());
    }
    checks
}

#[cfg(test)]
mod tests {
    use super::checks_in;

    #[test]
    fn only_real_checks_are_found_in_a_definition() {
        let definition = "CREATE TABLE \"check(a)\" (recheck VARCHAR(9) DEFAULT 'CHECK (1', -- CHECK (b)
            größe INT check/* ( */ (größe IN (1, 2)), CONSTRAINT c CHECK(recheck <> ')'))";
        assert_eq!(checks_in(definition), ["größe IN (1, 2)", "recheck <> ')'"]);
    }
}
