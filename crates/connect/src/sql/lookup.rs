//! Finds rows by an ID or another value. The database decides what is equal, since a column may ignore
//! case, or hold `7` for `7.0`.

use std::collections::{HashMap, HashSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use crosstie_model::flow::{exact_id_in, id_in};
use serde_json::Value as Json;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::{
    SqlConnector,
    database::{Column, ColumnKind, Database, Dialect, SqlError, retry_on_conflict},
    number::Number,
    relation::Relation,
    statement::Param,
};
use crate::Fault;

/// Each of the databases allows a little more than this in one statement.
const MAX_PARAMS: usize = 30_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum LookupPurpose {
    /// The values are IDs, which a row may hold with other padding.
    Read,
    /// Like `Read`, and the rows are locked until the transaction ends.
    Lock,
    /// The values are IDs as their rows spell them.
    Check,
    /// The values are the other side's IDs. A row that holds one of them exactly belongs to that one alone,
    /// even if the column's collation finds it equal to another too.
    Key,
    /// The values are those of a `find` column. Each gets every row that the database finds equal to it.
    Value,
    /// Like `Value`, and the rows are locked until the transaction ends.
    LockValue,
}

impl LookupPurpose {
    fn wants_all_equal(self) -> bool {
        matches!(self, Self::Value | Self::LockValue)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Lookup<'l> {
    pub relation: &'l Relation,
    pub column: &'l str,
    pub purpose: LookupPurpose,
}

type LookUp<'l> = &'l dyn Fn(&mut dyn Database, &[&str]) -> Result<Vec<Vec<Json>>, SqlError>;

/// A value that is looked for: its place among the others, its text, and each form that the column may hold it in.
struct Sought<'s> {
    index: usize,
    text: &'s str,
    forms: Vec<Param>,
}

impl SqlConnector {
    pub(super) fn rows_of_each(&self, lookup: Lookup, values: &[&str]) -> Vec<Result<Vec<Json>, Fault>> {
        self.look_up_each(values, &|database, values| self.rows_of(database, lookup, values))
    }

    /// Returns the rows for each value. If the database refuses the query, it is split in halves, so that a
    /// value which the column's type refuses fails alone.
    pub(super) fn look_up_each(&self, values: &[&str], look_up: LookUp) -> Vec<Result<Vec<Json>, Fault>> {
        let found = retry_on_conflict(|| look_up(&mut **self.database(), values));
        match found {
            Ok(found) => found.into_iter().map(Ok).collect(),
            Err(SqlError::Refused(_)) if values.len() > 1 => values
                .chunks(values.len().div_ceil(2))
                .flat_map(|half| self.look_up_each(half, look_up))
                .collect(),
            // A plain read is blocked only by a lock on the whole table, so the flow stops.
            Err(locked @ SqlError::Locked(_)) => {
                vec![Err(Fault::Stopped(Fault::from(locked).to_string())); values.len()]
            }
            Err(failure) => vec![Err(failure.into()); values.len()],
        }
    }

    pub(super) fn rows_of(
        &self,
        database: &mut dyn Database,
        lookup: Lookup,
        values: &[&str],
    ) -> Result<Vec<Vec<Json>>, SqlError> {
        let (mut found, mut sought) = (vec![Vec::new(); values.len()], Vec::with_capacity(values.len()));
        let column =
            Column { name: lookup.column.into(), kind: lookup.relation.kind_of(lookup.column).clone() };
        for (index, text) in values.iter().enumerate() {
            let mut forms = self.forms(&column.kind, text);
            if lookup.purpose.wants_all_equal() {
                forms.extend(self.by_convention(database, &column, text)?);
            }
            sought.extend((!forms.is_empty()).then_some(Sought { index, text, forms }));
        }
        if lookup.purpose.wants_all_equal() {
            // A row that holds `ada` may be equal to `Ada` as well, which one query for both would not show.
            // So such values are asked for one at a time.
            let mut spellings = HashMap::<_, HashSet<_>>::new();
            sought.iter().for_each(|one| {
                _ = spellings.entry(unaccented(one.text)).or_default().insert(one.text.trim())
            });
            for one in sought.extract_if(.., |one| spellings[&unaccented(one.text)].len() > 1) {
                self.search(database, lookup, vec![&one], &mut found)?;
            }
        }
        let widest = sought.iter().map(|one| one.forms.len()).max().unwrap_or(1);
        let marks = if column.kind == ColumnKind::Instant { 3 } else { 1 };
        for chunk in sought.chunks(MAX_PARAMS / widest / marks) {
            self.search(database, lookup, chunk.iter().collect(), &mut found)?;
        }
        if lookup.purpose == LookupPurpose::Read {
            // To the hub, a row whose ID went from `a1` to `A1` has a new ID, whatever the column's collation.
            for (rows, id) in found.iter_mut().zip(values) {
                rows.retain(|row| !is_other_text(&column.kind, &row[lookup.column], id));
            }
        }
        if matches!(lookup.purpose, LookupPurpose::Read | LookupPurpose::Lock) {
            self.search_padded(database, lookup, values, &mut found)?;
        }
        Ok(found)
    }

    /// The forms in which a column of this kind could hold the text. If there are none, no row can hold it.
    pub(super) fn forms(&self, kind: &ColumnKind, text: &str) -> Vec<Param> {
        let (trimmed, number) = (text.trim(), || Number::read(text));
        let texts = || {
            [text]
                .into_iter()
                .chain((trimmed != text).then_some(trimmed))
                .map(|text| Param::Text(text.into()))
        };
        let whole = || number()?.whole().filter(|&whole| i64::try_from(whole).is_ok()).map(Param::Integer);
        match kind {
            ColumnKind::Integer if let Ok(whole) = trimmed.parse() => vec![Param::Integer(whole)],
            // MySQL would compare 5 with the text 5-1, and find them equal.
            ColumnKind::Integer => {
                number().and_then(|number| number.whole()).map(Param::Integer).into_iter().collect()
            }
            ColumnKind::Decimal(_) => {
                number().map(|number| Param::Decimal(number.plain())).into_iter().collect()
            }
            ColumnKind::Text | ColumnKind::Choice(_) | ColumnKind::Choices(_) => {
                texts().chain(self.bytes_in_sqlite(text)).collect()
            }
            ColumnKind::Numeric if let Some(whole) = whole() => vec![whole],
            // Such a SQLite column keeps 7, '7' and bytes as different values, and an ID may be any of them.
            ColumnKind::Numeric | ColumnKind::Untyped => {
                let plain = trimmed.parse::<i64>().ok().filter(|whole| whole.to_string() == trimmed);
                let real = || number().filter(|_| trimmed.contains(['.', 'e']))?.as_double().map(Param::Real);
                let as_number = plain.map(|whole| Param::Integer(whole.into())).or_else(real);
                texts().chain(as_number).chain(self.bytes_in_sqlite(text)).collect()
            }
            _ => self.fit(kind, &text.into()).into_iter().collect(),
        }
    }

    /// Asks for all the values in one query, and assigns the rows to them. If the database returns `Müller`
    /// for `muller`, nothing shows which value that row was equal to. So the values that are still without a
    /// row are asked for again, in ever smaller sets.
    fn search(
        &self,
        database: &mut dyn Database,
        lookup @ Lookup { column, purpose, .. }: Lookup,
        mut sought: Vec<&Sought>,
        found: &mut [Vec<Json>],
    ) -> Result<(), SqlError> {
        let forms = sought.iter().flat_map(|one| one.forms.iter().cloned()).collect();
        let rows = self.matching(database, lookup, forms)?;
        if rows.is_empty() {
            return Ok(());
        }
        let mut exact = HashMap::<_, Vec<_>>::with_capacity(sought.len());
        sought.iter().for_each(|one| exact.entry(one.text.trim()).or_default().push(one.index));
        let (count, mut others) = (rows.len(), Vec::new());
        for row in rows {
            match id_in(&row[column]).and_then(|held| exact.get(held)).map(Vec::as_slice) {
                Some(&[index]) => found[index].push(row),
                Some(indexes) => indexes.iter().for_each(|&index| found[index].push(row.clone())),
                None => others.push(row),
            }
        }
        if !purpose.wants_all_equal() {
            sought.retain(|one| found[one.index].is_empty());
        }
        if purpose == LookupPurpose::Key && others.is_empty() {
            return Ok(());
        }
        if exact.len() == 1 {
            sought.iter().for_each(|one| found[one.index].extend(others.iter().cloned()));
            return Ok(());
        }
        let mut alike = HashMap::<_, Vec<_>>::new();
        for row in others {
            alike.entry(folded(id_in(&row[column]).unwrap_or_default())).or_default().push(row);
        }
        for one in sought.iter().filter(|_| !alike.is_empty()) {
            found[one.index].extend(alike.get(&folded(one.text)).into_iter().flatten().cloned());
        }
        let before = sought.len();
        sought.retain(|one| found[one.index].is_empty());
        let has_progressed = sought.len() < before || alike.values().map(Vec::len).sum::<usize>() < count;
        let size = if has_progressed { sought.len() } else { sought.len().div_ceil(2) };
        sought.chunks(size.max(1)).try_for_each(|rest| self.search(database, lookup, rest.to_vec(), found))
    }

    /// Finds rows whose IDs are padded with spaces, which the hub may have without the padding, from a file
    /// or from `xref set`. No index helps with this, so it is done only for IDs that would otherwise count as
    /// gone.
    fn search_padded(
        &self,
        database: &mut dyn Database,
        lookup @ Lookup { relation, column, purpose }: Lookup,
        ids: &[&str],
        found: &mut [Vec<Json>],
    ) -> Result<(), SqlError> {
        let kind = relation.kind_of(column);
        let missing: Vec<_> = (0..ids.len()).filter(|&index| found[index].is_empty()).collect();
        missing.iter().try_for_each(|&index| self.check_is_exact(relation, column, ids[index]))?;
        for indexes in missing
            .chunks(MAX_PARAMS)
            .filter(|_| matches!(kind, ColumnKind::Text | ColumnKind::Numeric | ColumnKind::Untyped))
        {
            let mut select = relation.select();
            select.push(&format!(" WHERE {} IN (", self.dialect.trimmed(column)));
            select.bind_all(indexes.iter().map(|&index| Param::Text(ids[index].trim().into()))).push(")");
            let mut rows = HashMap::<_, Vec<_>>::new();
            for mut row in relation.rows(database, &select)? {
                // The row is locked by a second query. In MySQL, a lock that the scan itself took would hold
                // every row of the table.
                if !self.lock(purpose).is_empty() {
                    let forms = self.forms(kind, exact_id_in(&row[column]).unwrap_or_default());
                    let Some(locked) = self.matching(database, lookup, forms)?.pop() else { continue };
                    row = locked;
                }
                rows.entry(id_in(&row[column]).unwrap_or_default().to_string()).or_default().push(row);
            }
            for &index in indexes {
                found[index] = rows.get(ids[index].trim()).cloned().unwrap_or_default();
            }
        }
        Ok(())
    }

    /// Refuses to count a row as gone if its ID may not be what the column holds.
    pub(super) fn check_is_exact(&self, relation: &Relation, column: &str, id: &str) -> Result<(), SqlError> {
        if id.contains('\u{fffd}')
            || *relation.kind_of(column) == ColumnKind::Float && self.dialect == Dialect::MySql
        {
            return Err(SqlError::Refused(format!(
                "the ID `{id}` cannot be looked up, since `{column}` does not read back exactly. Name another column as id"
            )));
        }
        Ok(())
    }

    /// The rows that the database finds equal to any of these.
    pub(super) fn matching(
        &self,
        database: &mut dyn Database,
        Lookup { relation, column, purpose }: Lookup,
        forms: Vec<Param>,
    ) -> Result<Vec<Json>, SqlError> {
        if forms.is_empty() {
            return Ok(Vec::new());
        }
        let mut select = relation.select();
        select.push(&format!(" WHERE {} IN (", self.dialect.quoted(column)));
        relation.rows(database, select.bind_all(forms).push(")").push(self.lock(purpose)))
    }

    /// SQLite lets any column hold bytes, which are read as base64.
    fn bytes_in_sqlite(&self, text: &str) -> Option<Param> {
        (self.dialect == Dialect::Sqlite).then(|| BASE64_STANDARD.decode(text).ok().map(Param::Bytes))?
    }

    pub(super) fn lock(&self, purpose: LookupPurpose) -> &'static str {
        if matches!(purpose, LookupPurpose::Lock | LookupPurpose::LockValue)
            && self.dialect != Dialect::Sqlite
            && !self.catalog.cannot_lock
        {
            " FOR UPDATE"
        } else {
            ""
        }
    }
}

/// Whether a row's ID is text that differs from this one by more than padding.
pub(super) fn is_other_text(kind: &ColumnKind, held: &Json, id: &str) -> bool {
    let is_text =
        matches!(kind, ColumnKind::Text | ColumnKind::Numeric | ColumnKind::Untyped) && held.is_string();
    is_text && id_in(held).unwrap_or_default() != id.trim()
}

/// A form that is the same for two texts which differ only in case, or which are the same number.
pub(super) fn folded(text: &str) -> String {
    Number::read(text).map_or_else(|| text.trim().to_lowercase(), |number| number.plain())
}

pub(super) fn unaccented(text: &str) -> String {
    folded(text).nfkd().filter(|&c| !is_combining_mark(c)).collect()
}
