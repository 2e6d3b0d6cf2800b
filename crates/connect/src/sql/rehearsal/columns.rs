//! Tries each value of a write against its column.

use std::collections::{BTreeMap, HashMap};

use crosstie_model::shortened;
use serde_json::Value as Json;

use super::{
    RowOp, RowWrite, TableWrites,
    constraints::{ColumnRules, Constraints},
    if_allowed,
};
use crate::sql::{
    catalog::labels,
    database::{ColumnKind, Database, Dialect, SqlError},
    number::Number,
    statement::{Param, Statement},
};

/// For each column, the values whose type only the server can judge, each with the writes that have it.
type Untried<'c> = HashMap<&'c str, BTreeMap<String, Vec<usize>>>;

impl TableWrites<'_> {
    /// Each refusal has the index of its write.
    pub(super) fn refusals(
        &self,
        database: &mut dyn Database,
        constraints: &Constraints,
    ) -> Result<Vec<(usize, String)>, SqlError> {
        let (mut refusals, mut untried) = (Vec::new(), Untried::new());
        for row in &self.rows {
            match self.check_row(database, constraints, row, &mut untried) {
                Err(SqlError::Refused(cause)) => refusals.push((row.write, cause)),
                other => other?,
            }
        }
        for rules in &constraints.columns {
            let Some(values) = untried.get(rules.name.as_str()) else { continue };
            for text in refused_by_postgres(database, rules, &Vec::from_iter(values.keys()))? {
                refusals.extend(values[text].iter().map(|&write| (write, cannot_hold(rules, text))));
            }
        }
        Ok(refusals)
    }

    fn check_row<'c>(
        &self,
        database: &mut dyn Database,
        constraints: &'c Constraints,
        row: &RowWrite,
        untried: &mut Untried<'c>,
    ) -> Result<(), SqlError> {
        let refuse = |cause: String| Err(SqlError::Refused(cause));
        if row.op == RowOp::Delete && constraints.refuses_deletes {
            return refuse("this user may not delete. Grant DELETE on it".into());
        }
        let mut given = Vec::new();
        for (name, value) in row.fields.as_object().into_iter().flatten() {
            let Some(column) = self.table.column_named(name) else {
                return refuse(format!("there is no column `{}`", shortened(name, 100)));
            };
            let is_known = !row.unknown.contains(name);
            let param = is_known.then(|| self.table.param(database, column, value)).transpose()?;
            let Some(rules) = constraints.column(&column.name) else { continue };
            given.push(&rules.name);
            if let Some(cause) = rules.refusal(row.op, param.as_ref()) {
                return refuse(cause);
            }
            match param.as_ref().and_then(text_of).filter(|_| rules.is_strict) {
                Some(text) if self.table.dialect == Dialect::Postgres => {
                    untried.entry(&rules.name).or_default().entry(text).or_default().push(row.write);
                }
                Some(text) if !fits(self.table.dialect, (&column.kind, rules), &text) => {
                    return refuse(cannot_hold(rules, &text));
                }
                _ => {}
            }
        }
        let is_missing = |rules: &&ColumnRules| {
            row.op == RowOp::Insert
                && rules.refuses_null
                && !rules.has_default
                && !rules.is_triggered
                && !given.contains(&&rules.name)
        };
        constraints.columns.iter().find(is_missing).map_or(Ok(()), |ColumnRules { name, .. }| {
            refuse(format!(
                "`{name}` is NOT NULL and has no default, and the new row has no value for it. Map a field to it, or \
                 give it a `default` or a value under `on_create`"
            ))
        })
    }
}

impl ColumnRules {
    /// `param` is None for a value that is not known yet.
    fn refusal(&self, op: RowOp, param: Option<&Param>) -> Option<String> {
        let (name, is_insert) = (&self.name, op == RowOp::Insert);
        let too_long = |limit: Option<u64>, length: usize, unit: &str| {
            let limit = limit.filter(|&limit| length as u64 > limit)?;
            Some(format!(
                "`{name}` holds {limit} {unit}, and the value has {length}. Widen the column, or shorten the value"
            ))
        };
        match param {
            _ if is_insert && !self.may_insert => {
                Some(format!("this user may not insert into `{name}`. Grant INSERT on it"))
            }
            _ if !is_insert && !self.may_update => {
                Some(format!("this user may not update `{name}`. Grant UPDATE on it"))
            }
            _ if self.is_computed => Some(format!(
                "the database computes `{name}`. Map it with `in` alone, so that it is only read"
            )),
            Some(Param::Null)
                if self.refuses_null && !self.is_triggered && !(is_insert && self.numbers_null) =>
            {
                Some(format!(
                    "`{name}` is NOT NULL, and the value is empty. Give the field a `default` in the flow"
                ))
            }
            // Spaces beyond the limit are dropped without an error.
            Some(Param::Text(text)) => {
                too_long(self.max_characters, text.trim_end_matches(' ').chars().count(), "characters")
                    .or_else(|| too_long(self.max_bytes, text.len(), "bytes"))
            }
            Some(Param::Bytes(bytes)) => too_long(self.max_bytes, bytes.len(), "bytes"),
            _ => None,
        }
    }
}

fn cannot_hold(ColumnRules { name, declared, .. }: &ColumnRules, text: &str) -> String {
    let (value, declared) = (Json::from(shortened(text, 100).to_string()), shortened(declared, 100));
    format!(
        "`{name}` cannot hold {value}, since its type is {declared}. Correct the value, or map it with `values`"
    )
}

/// None for the parameters that are made to measure for their columns.
fn text_of(param: &Param) -> Option<String> {
    match param {
        Param::Text(text) | Param::Decimal(text) => Some(text.clone()),
        Param::Integer(number) => Some(number.to_string()),
        Param::Real(number) => Some(number.to_string()),
        Param::Null | Param::Boolean(_) | Param::Money(_) | Param::Bytes(_) | Param::Instant(_) => None,
    }
}

/// PostgreSQL has too many types to know them here, and users add their own. So the server casts the values, in ever
/// smaller sets until those that it refuses are found.
fn refused_by_postgres<'v>(
    database: &mut dyn Database,
    rules: &ColumnRules,
    values: &[&'v String],
) -> Result<Vec<&'v String>, SqlError> {
    let mut takes = |values: &[&String]| {
        let sql = format!(
            "SELECT count(CAST(value AS {})) AS taken FROM json_array_elements_text(",
            rules.declared
        );
        let list = Json::from_iter(values.iter().map(|value| value.as_str())).to_string();
        let tried =
            database.rows(Statement::new(Dialect::Postgres, sql).bind(Param::Text(list)).push("::json)"));
        if_allowed(tried).map(|rows| rows.is_some())
    };
    // If even a cast of nothing is refused, this user may not name the type.
    if takes(values)? || !takes(&[])? {
        return Ok(Vec::new());
    }
    let (mut refused, mut suspects) = (Vec::new(), vec![values]);
    while let Some(values) = suspects.pop() {
        match values {
            [only] => refused.push(*only),
            _ => {
                for half in values.chunks(values.len().div_ceil(2)) {
                    suspects.extend((!takes(half)?).then_some(half));
                }
            }
        }
    }
    Ok(refused)
}

/// Whether a column of MySQL, or a strict one of SQLite, takes this value.
fn fits(dialect: Dialect, (kind, rules): (&ColumnKind, &ColumnRules), text: &str) -> bool {
    let (declared, number) = (rules.declared.as_str(), Number::read(text));
    if dialect == Dialect::Sqlite {
        return match declared {
            "INT" | "INTEGER" => {
                number.and_then(|number| number.whole()).is_some_and(|whole| i64::try_from(whole).is_ok())
            }
            "REAL" => number.is_some(),
            _ => true,
        };
    }
    // A collation may also ignore accents, so only ASCII is known to differ from every choice.
    let is_choice = |text: &str| {
        let is_same =
            |label: &String| label == text || rules.ignores_case && label.eq_ignore_ascii_case(text);
        rules.ignores_case && !(text.is_ascii() && declared.is_ascii())
            || labels(declared).iter().any(is_same)
    };
    match kind {
        ColumnKind::Choice(_) => is_choice(text.trim_end()),
        ColumnKind::Choices(_) => text.split(',').filter(|choice| !choice.is_empty()).all(is_choice),
        ColumnKind::Integer => {
            number.and_then(|number| number.whole()).is_some_and(|whole| range_of(declared).contains(&whole))
        }
        kind if kind.is_number() => number.is_some_and(|number| {
            let plain = number.plain();
            let whole = plain.split('.').next().unwrap_or_default().trim_start_matches(['-', '0']);
            rules.whole_digits.is_none_or(|room| whole.len() as u64 <= room)
                && !(plain.starts_with('-') && declared.contains("unsigned"))
        }),
        // MySQL takes many spellings of a date, all of which start with a digit.
        ColumnKind::Date | ColumnKind::LocalTime | ColumnKind::Instant => {
            text.trim_start().starts_with(|c: char| c.is_ascii_digit())
        }
        _ => true,
    }
}

/// The whole numbers that a MySQL type such as `tinyint(3) unsigned` holds.
fn range_of(declared: &str) -> std::ops::Range<i128> {
    let sizes = [("tiny", 8), ("small", 16), ("medium", 24), ("int", 32)];
    let bits = sizes.into_iter().find(|(start, _)| declared.starts_with(start)).map_or(64, |(_, bits)| bits);
    if declared.contains("unsigned") { 0..1 << bits } else { -(1 << (bits - 1))..1 << (bits - 1) }
}
