//! A simulated CRM, ERP or shop. It has rows under its own IDs, with foreign keys that are set to null on a delete.

use std::collections::BTreeMap;

use crosstie_hub::{Acknowledgement, RequestResult};
use crosstie_model::Moment;
use serde_json::{Value as Json, json};

use crate::{
    setup::{Clock, Field, Kind, SystemProfile, Tidying},
    truth::{Thing, Value, as_list},
};

/// The simulation's clock. Nothing happens at the same tick as anything else.
pub type Tick = i64;

pub const YEAR: Tick = 365 * 86_400;

pub struct System {
    pub profile: SystemProfile,
    /// A row's ID is made from its index here, so a deleted row stays in the list.
    pub rows: Vec<Row>,
    /// The results of the requests that it has written, by their keys.
    pub written: BTreeMap<String, RequestResult>,
    /// Its answer to each delivery.
    pub answered: BTreeMap<String, Acknowledgement>,
    /// For each channel, when it began to ask for a delivery that it has not seen yet.
    pub asking_since: BTreeMap<Kind, Tick>,
}

pub struct Row {
    pub thing: Thing,
    /// The thing whose name it has, which is what the match rule compares.
    pub name: Option<Thing>,
    pub cells: BTreeMap<Field, Cell>,
    pub is_deleted: bool,
    /// For a deleted row, the index of the row that a user merged it into.
    pub merged_into: Option<usize>,
    pub is_made_by_hub: bool,
    pub changed_at: Tick,
    /// The last change that was sent with a wrong time.
    pub misdated_at: Option<Tick>,
    /// Each version of the row that the hub has heard, which means that it has processed it. The pair is when the
    /// row changed to that version, and when the hub was known to have processed it.
    pub heard: Vec<(Tick, Tick)>,
}

pub struct Cell {
    /// All that it has held, each with the time from which it did. The present value is last.
    values: Vec<(Value, Tick)>,
    /// When a user gave it the present value, if one did.
    pub edited_at: Option<Tick>,
}

pub fn timestamp(tick: Tick) -> String {
    Moment(tick * 1_000_000).to_string()
}

impl Cell {
    /// When it first had the value, if it ever did.
    pub fn held_since(&self, wanted: Value) -> Option<Tick> {
        self.values.iter().find(|&&(value, _)| value == wanted).map(|&(_, since)| since)
    }
}

impl Row {
    pub fn new(
        thing: Thing,
        values: impl IntoIterator<Item = (Field, Value)>,
        is_made_by_hub: bool,
        now: Tick,
    ) -> Self {
        let cell = |value| Cell { values: vec![(value, now)], edited_at: (!is_made_by_hub).then_some(now) };
        let mut cells: BTreeMap<_, _> = Field::ALL.map(|field| (field, cell(Value::Empty))).into();
        cells.extend(values.into_iter().map(|(field, value)| (field, cell(value))));
        Self {
            thing,
            name: Some(thing),
            cells,
            is_deleted: false,
            merged_into: None,
            is_made_by_hub,
            changed_at: now,
            misdated_at: None,
            heard: Vec::new(),
        }
    }

    pub fn value(&self, field: Field) -> Value {
        self.cells[&field].values.last().map_or(Value::Empty, |&(value, _)| value)
    }

    pub fn set(&mut self, field: Field, value: Value, now: Tick, is_edit: bool) {
        self.cells.entry(field).and_modify(|cell| {
            cell.values.push((value, now));
            cell.edited_at = is_edit.then_some(now);
        });
    }

    /// Has the row show its present values as they were sent, and no longer in capitals.
    pub fn stop_tidying(&mut self) {
        self.cells.values_mut().for_each(|cell| _ = cell.edited_at.get_or_insert(0));
    }

    /// Whether, by `when`, the hub had processed the row as it was at `change` or later.
    pub fn was_heard(&self, change: Tick, when: Tick) -> bool {
        self.heard.iter().any(|&(state, known)| state >= change && known <= when)
    }

    pub fn has_unheard_edit(&self, field: Field, when: Tick) -> bool {
        self.cells[&field].edited_at.is_some_and(|edit| !self.was_heard(edit, when))
    }

    /// The field in the latest state that the hub had processed by `when`.
    pub fn value_heard(&self, field: Field, when: Tick) -> Option<Value> {
        let state = self.heard.iter().filter(|&&(_, known)| known <= when).map(|&(state, _)| state).max()?;
        self.cells[&field].values.iter().rfind(|&&(_, since)| since <= state).map(|&(value, _)| value)
    }

    pub fn has_unheard_change(&self) -> bool {
        !self.was_heard(self.changed_at, Tick::MAX)
    }
}

impl System {
    pub fn new(profile: SystemProfile) -> Self {
        let (written, answered, asking_since) = Default::default();
        Self { profile, rows: Vec::new(), written, answered, asking_since }
    }

    pub fn id(&self, index: usize) -> String {
        format!("{}{index}", self.profile.name)
    }

    pub fn index_of(&self, id: &str) -> Option<usize> {
        id.strip_prefix(self.profile.name)?.parse().ok().filter(|&index| index < self.rows.len())
    }

    pub fn row_for(&self, thing: Thing) -> Option<usize> {
        self.rows.iter().position(|row| row.thing == thing)
    }

    pub fn live_rows(&self) -> impl Iterator<Item = (usize, &Row)> {
        self.rows.iter().enumerate().filter(|(_, row)| !row.is_deleted)
    }

    /// Deletes a row. Returns the cells that referred to it, which now refer to its survivor or to nothing.
    pub fn delete(&mut self, index: usize, survivor: Option<usize>, now: Tick) -> Vec<(Thing, Field)> {
        let gone = Value::Reference(self.rows[index].thing);
        (self.rows[index].is_deleted, self.rows[index].changed_at) = (true, now);
        self.rows[index].merged_into = survivor;
        let instead = survivor.map_or(Value::Empty, |survivor| Value::Reference(self.rows[survivor].thing));
        let mut changed = Vec::new();
        for row in self.rows.iter_mut().filter(|row| !row.is_deleted) {
            for field in Field::ALL {
                if row.value(field) == gone {
                    row.set(field, instead, now, false);
                    row.changed_at = now;
                    changed.push((row.thing, field));
                }
            }
        }
        changed
    }

    pub fn shown(&self, value: Value) -> Json {
        match value {
            Value::Empty => Json::Null,
            Value::Reference(thing) => json!(self.row_for(thing).map(|index| self.id(index))),
            text => json!(text.to_string()),
        }
    }

    /// A time as this system's clock gives it.
    pub fn stamp(&self, tick: Tick) -> String {
        timestamp(match self.profile.clock {
            Clock::True | Clock::Leaping => tick,
            Clock::HoursBehind => tick - 5 * 3600,
            Clock::YearAhead => tick + YEAR,
        })
    }

    /// A field as the system has stored it.
    pub fn stored(&self, row: &Row, field: Field) -> Json {
        let shown = self.shown(row.value(field));
        let cell = &row.cells[&field];
        let is_written = cell.edited_at.is_none() && (self.profile.tidies_creates || cell.values.len() > 1);
        let is_tidied = self.profile.tidying != Tidying::Never && field == Field::City && is_written;
        match shown.as_str() {
            Some(text) if is_tidied => json!(text.to_uppercase()),
            _ if self.profile.has_lists && field.may_be_list() => as_list(field, shown),
            _ => shown,
        }
    }

    pub fn entity(&self, index: usize) -> Json {
        let (row, mut entity) = (&self.rows[index], json!({"id": self.id(index)}));
        if row.is_deleted {
            entity["_op"] = json!("delete");
            if let Some(survivor) = row.merged_into {
                entity["_merged_into"] = json!(self.id(survivor));
            }
        } else {
            entity["name"] = json!(row.name.map(|name| name.to_string()));
            for field in Field::ALL {
                entity[field.name()] = self.stored(row, field);
            }
        }
        if self.profile.keeps_time {
            entity["_at"] = json!(self.stamp(row.changed_at));
        }
        entity
    }
}
