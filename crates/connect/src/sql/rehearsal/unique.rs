//! Follows who holds each unique value, as if the earlier writes had been made.
//!
//! Only hashes are kept, since a first sync may write millions of rows.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use crosstie_model::{flow::loose_form, shortened};
use serde_json::Value as Json;

use super::{IsMadeUp, RowOp, RowWrite, TableWrites, constraints::Constraints, if_allowed};
use crate::{
    Fault,
    sql::{
        database::{Database, SqlError},
        keys::ColumnsLookup,
        lookup::LookupPurpose,
        relation::Relation,
    },
};

/// One row's place in one unique index.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Holder(u64);

/// One value in one unique index.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct UniqueValue(u64);

/// A row gives up the value that it has in a unique index, and may take another.
pub(super) struct Move {
    write: usize,
    holder: Holder,
    /// None for a delete, and for a value with a null in it.
    takes: Option<UniqueValue>,
    /// The row that has that value in the database.
    held_by: Option<Holder>,
    refusal: String,
}

#[derive(Default)]
pub(super) struct UniqueValues {
    /// The rows whose values in the database no longer count, with those that they have instead.
    moved: HashMap<Holder, Option<UniqueValue>>,
    taken: HashMap<UniqueValue, Holder>,
}

impl UniqueValues {
    /// Refuses the writes that need a value which is taken, and remembers the others. A value is free if its row gives
    /// it up in the same set, as when two rows swap. A refusal keeps its row's old value taken, so it may cause more.
    pub fn settle(&mut self, moves: &[Move], verdicts: &mut [Result<(), Fault>]) {
        while self.refuse_taken(moves, verdicts) {}
        for one in moves.iter().filter(|one| verdicts[one.write].is_ok()) {
            let old = self.moved.insert(one.holder, one.takes).flatten();
            if let Some(old) = old.filter(|old| self.taken.get(old) == Some(&one.holder)) {
                self.taken.remove(&old);
            }
            self.taken.extend(one.takes.map(|value| (value, one.holder)));
        }
    }

    /// Returns whether it has refused any.
    fn refuse_taken(&self, moves: &[Move], verdicts: &mut [Result<(), Fault>]) -> bool {
        let leaving: HashSet<_> =
            moves.iter().filter(|one| verdicts[one.write].is_ok()).map(|one| one.holder).collect();
        let (mut claimed, mut has_refused) = (HashSet::new(), false);
        for one in moves {
            let Some(value) = one.takes.filter(|_| verdicts[one.write].is_ok()) else { continue };
            let in_database = one.held_by.filter(|holder| !self.moved.contains_key(holder));
            let holder = self.taken.get(&value).copied().or(in_database);
            if holder.is_some_and(|holder| !leaving.contains(&holder)) || !claimed.insert(value) {
                (verdicts[one.write], has_refused) = (Err(Fault::Duplicate(one.refusal.clone())), true);
            }
        }
        has_refused
    }
}

impl TableWrites<'_> {
    pub(super) fn moves(
        &self,
        database: &mut dyn Database,
        constraints: &Constraints,
        is_made_up: IsMadeUp,
    ) -> Result<Vec<Move>, SqlError> {
        let mut moves = Vec::new();
        for columns in &constraints.unique_keys {
            let is_unsure = |name: &String| {
                !self.table.catalog.is_readable(name)
                    || constraints.column(name).is_none_or(|rules| rules.is_triggered)
            };
            if !columns.iter().any(is_unsure) {
                moves.extend(self.moves_in(database, (columns, constraints), is_made_up)?);
            }
        }
        Ok(moves)
    }

    fn moves_in(
        &self,
        database: &mut dyn Database,
        (columns, constraints): (&[String], &Constraints),
        is_made_up: IsMadeUp,
    ) -> Result<Vec<Move>, SqlError> {
        let (table, is_wanted) =
            (self.table, |name: &str| columns.iter().chain(&self.table.key).any(|wanted| wanted == name));
        let name = table.settings.table.as_deref().unwrap_or_default();
        let relation =
            Relation::table(table.dialect, name, table.table.columns.clone()).narrowed(is_wanted, &[]);
        let mut look_up = |columns: &[String], purpose, keys: Vec<Option<Vec<String>>>| {
            let (lookup, sought) = (
                ColumnsLookup { relation: &relation, columns, purpose },
                Vec::from_iter(keys.iter().flatten().cloned()),
            );
            let mut found =
                if_allowed(table.rows_by_columns(database, lookup, &sought))?.unwrap_or_default().into_iter();
            Ok::<_, SqlError>(Vec::from_iter(
                keys.iter().map(|key| key.as_ref().and_then(|_| found.next()?.pop())),
            ))
        };
        let touches = |row: &&RowWrite| {
            row.op == RowOp::Delete || columns.iter().any(|name| row.fields.get(name).is_some())
        };
        let rows = Vec::from_iter(self.rows.iter().filter(touches).filter(|row| !row.identity.is_empty()));
        let real_identity = |row: &&RowWrite| {
            (row.op == RowOp::Update && !row.identity.iter().any(|part| is_made_up(part)))
                .then(|| row.identity.clone())
        };
        let before = look_up(&table.key, LookupPurpose::Read, rows.iter().map(real_identity).collect())?;
        let value_in = |rows: &[&Json]| -> Option<Vec<String>> {
            let cell = |name: &String| rows.iter().find_map(|row| row.get(name));
            columns.iter().map(|name| cell(name).filter(|value| !value.is_null()).map(loose_form)).collect()
        };
        let mut changes = Vec::new();
        for (row, before) in rows.into_iter().zip(before.into_iter().map(Option::unwrap_or_default)) {
            let new = value_in(&[&row.fields, &before]);
            if new.is_none() || new != value_in(&[&before]) {
                changes.push((row, new));
            }
        }
        let known = |(row, new): &(&RowWrite, Option<Vec<String>>)| {
            new.clone().filter(|_| !columns.iter().any(|name| row.unknown.contains(name)))
        };
        let holders = look_up(columns, LookupPurpose::Value, changes.iter().map(known).collect())?;
        let holder = |is_new: bool, identity: &[String]| Holder(hash_of((name, columns, is_new, identity)));
        let folded = |(name, part): (&String, &String)| match constraints.column(name) {
            Some(rules) if rules.ignores_case => part.to_lowercase(),
            _ => part.clone(),
        };
        let moves = changes.into_iter().zip(holders).map(|((row, new), held_by)| Move {
            write: row.write,
            holder: holder(row.op == RowOp::Insert, &row.identity),
            takes: new.as_ref().map(|new| {
                UniqueValue(hash_of((name, columns, Vec::from_iter(columns.iter().zip(new).map(folded)))))
            }),
            held_by: held_by.map(|row| {
                holder(false, &Vec::from_iter(table.key.iter().map(|name| loose_form(&row[name]))))
            }),
            refusal: format!(
                "in {}, `{}` must be unique, and another row has {}. If they are one thing, add a match rule",
                table.table.title,
                columns.join("`, `"),
                match new.filter(|_| !columns.iter().any(|name| row.unknown.contains(name))) {
                    Some(new) => Json::from(shortened(&new.join(", "), 100).to_string()).to_string(),
                    None => "the same".into(),
                }
            ),
        });
        Ok(moves.collect())
    }
}

fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
