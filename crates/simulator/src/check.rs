//! Checks the promise at the end of a `things` history, against what really happened. It reads the hub only as any
//! client can.

use std::collections::BTreeMap;

use crosstie_hub::{Cause, EntryQuery, Paging, RecordQuery, view::RecordView};
use serde_json::{Value as Json, json};

use crate::{
    CheckResult,
    setup::{Field, Kind},
    things::Things,
    truth::{Thing, Value, item_of},
    world::World,
};

/// The hub's records by their IDs, the end-dated ones too.
pub type Records = BTreeMap<String, (Thing, RecordView)>;

impl World<'_, Things> {
    pub fn check(&mut self) -> CheckResult {
        self.node.verify()?;
        let records = self.records()?;
        self.check_waits()?;
        for &thing in &self.truth.things {
            self.check_rows(thing, &records)?;
        }
        self.check_mirror()?;
        self.check_edits(&records)?;
        // The full export comes last. Any earlier, it would send again whatever the hub had wrongly dropped, and so
        // hide the fault.
        let shown = |records: &Records| json!(Vec::from_iter(records.values().map(|(_, record)| record)));
        if self.export_everything()? || shown(&self.records()?) != shown(&records) {
            return Err("a full export stirred something up".into());
        }
        Ok(())
    }

    fn records(&self) -> CheckResult<Records> {
        let mut records = Records::new();
        for (kind, end_dated) in Kind::ALL.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
            let query = RecordQuery { end_dated, ..RecordQuery::default() };
            for record in self
                .node
                .call_until_done(|repo| repo.records(kind.name()).list(&query, &Paging::all()))?
                .items
            {
                let name = record.fields.get("name").and_then(Json::as_str).unwrap_or_default();
                let thing =
                    self.truth.thing_named(name).ok_or_else(|| format!("nobody made {}", json!(record)))?;
                records.insert(record.id.clone(), (thing, record));
            }
        }
        Ok(records)
    }

    /// Converts a value that the hub shows, which may be a resolved or a pending reference, to the simulation's
    /// terms.
    pub fn parse_value(&self, shown: &Json, records: &Records) -> CheckResult<Value> {
        let shown = item_of(shown);
        let pending = |pending: &Json| {
            let system = self.systems.iter().find(|system| pending["source"] == system.profile.name)?;
            Some(system.rows[system.index_of(pending["id"].as_str()?)?].thing)
        };
        let value = match (shown, shown["record"].as_str()) {
            (Json::Null, _) => Some(Value::Empty),
            (Json::String(text), _) => Value::of_text(text),
            // What it names may since have been merged into another record.
            (_, Some(id)) => {
                (Kind::ALL.iter().find_map(|kind| self.node.repo.records(kind.name()).get(id, None).ok()))
                    .and_then(|record| records.get(&record.id))
                    .map(|(thing, _)| Value::Reference(*thing))
            }
            _ => pending(&shown["pending"]).map(Value::Reference),
        };
        value.ok_or_else(|| format!("the hub holds {shown}, which means nothing"))
    }

    fn golden(&self, record: &RecordView, field: &str, records: &Records) -> CheckResult<Value> {
        self.parse_value(record.fields.get(field).unwrap_or(&Json::Null), records)
    }

    /// Whether the value is a reference to a deleted thing.
    pub fn is_gone(&self, value: Value) -> bool {
        matches!(value, Value::Reference(thing) if self.truth.deleted.contains(&thing))
    }

    /// Checks that nothing waits for ever. These systems export every change, so the only entity that may stay in
    /// quarantine is an edit to a deleted thing.
    fn check_waits(&mut self) -> CheckResult {
        let all = Paging::all();
        for kind in Kind::ALL {
            for entry in self
                .node
                .call_until_done(|repo| repo.quarantine().list(kind.name(), &EntryQuery::default(), &all))?
                .items
            {
                let system = self.systems.iter().find(|system| system.profile.name == entry.source);
                let row =
                    system.and_then(|system| system.rows.get(system.index_of(entry.entity_id.as_ref()?)?));
                if entry.cause != Cause::RecordEndDated
                    || row.is_none_or(|row| !self.truth.deleted.contains(&row.thing))
                {
                    return Err(format!("an entity waits for no true reason: {}", json!(entry)));
                }
                self.tally.count("left waiting: an edit to a deleted thing", 1);
            }
        }
        self.check_no_request_waits()
    }

    /// Checks that the hub and every system have the thing exactly once and agree on it, or that none has it.
    fn check_rows(&self, thing: Thing, records: &Records) -> CheckResult {
        let live: Vec<_> =
            records.values().filter(|(of, record)| *of == thing && !record.end_dated).collect();
        let expected = usize::from(!self.truth.deleted.contains(&thing));
        if live.len() != expected {
            return Err(format!(
                "the hub has {} live records of {thing}: {}",
                live.len(),
                json!(Vec::from_iter(live.iter().map(|(_, record)| record)))
            ));
        }
        for system in &self.systems {
            let name = system.profile.name;
            let rows: Vec<_> = system.live_rows().filter(|(_, row)| row.thing == thing).collect();
            if rows.len() != expected {
                return Err(format!("{name} has {} rows of {thing}", rows.len()));
            }
            let (Some((_, row)), Some((_, record))) = (rows.first(), live.first()) else { continue };
            for field in Field::ALL {
                let (theirs, golden) = (row.value(field), self.golden(record, field.name(), records)?);
                // A reference to a deleted thing is not sent, so each system keeps what it had.
                if theirs != golden && !self.is_gone(golden) {
                    return Err(format!(
                        "{} of {thing} is {theirs} in {name}, and {golden} in the hub",
                        field.name()
                    ));
                }
            }
        }
        Ok(())
    }
}
