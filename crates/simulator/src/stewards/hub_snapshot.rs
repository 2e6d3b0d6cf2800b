//! What the hub shows any client, and what that means in the simulation's terms.

use crosstie_hub::{
    EntryQuery, EntryState, Paging, RecordQuery,
    view::{ConflictView, EntryView, RecordView},
};
use serde_json::{Value as Json, json};

use super::Stewards;
use crate::{
    CheckResult,
    mirror::MIRROR,
    setup::{Field, Kind},
    system::Row,
    truth::{Thing, Value, item_of, untidied},
    world::World,
};

/// A record's ID, as the hub writes it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordName(pub String);

#[derive(Clone, Default)]
pub struct HubSnapshot {
    /// All records, including the end-dated ones.
    pub records: Vec<(Thing, RecordView)>,
    pub conflicts: Vec<(Kind, ConflictView)>,
    /// The open quarantine entries.
    pub entries: Vec<(Kind, EntryView)>,
}

impl HubSnapshot {
    pub fn record(&self, id: &str) -> Option<&RecordView> {
        self.records.iter().map(|(_, record)| record).find(|record| record.id == id)
    }

    pub fn live(&self, kind: Kind) -> Vec<&RecordView> {
        let live = self.records.iter().filter(|(thing, record)| thing.kind == kind && !record.end_dated);
        live.map(|(_, record)| record).collect()
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.as_json() == other.as_json()
    }

    fn as_json(&self) -> Vec<Json> {
        let records = self.records.iter().map(|(_, record)| json!(record));
        let conflicts = self.conflicts.iter().map(|(_, conflict)| json!(conflict));
        records.chain(conflicts).chain(self.entries.iter().map(|(_, entry)| json!(entry))).collect()
    }
}

impl World<'_, Stewards> {
    /// Reads all that the hub shows, and adds each link to the lineage.
    pub(super) fn hub_snapshot(&mut self) -> CheckResult<HubSnapshot> {
        let (mut hub_snapshot, all) = (HubSnapshot::default(), Paging::all());
        for kind in Kind::ALL {
            for end_dated in [false, true] {
                let query = RecordQuery { end_dated, ..RecordQuery::default() };
                for mut record in
                    self.node.call_until_done(|repo| repo.records(kind.name()).list(&query, &all))?.items
                {
                    record.links.retain(|link| link.source != MIRROR);
                    let thing = self.record_thing(kind, &record.id);
                    for row in self.linked_rows(&record)? {
                        self.rules.lineage.join(thing, self.row(row).thing);
                    }
                    hub_snapshot.records.push((thing, record));
                }
            }
            let conflicts =
                self.node.call_until_done(|repo| repo.records(kind.name()).conflicts(&all))?.items;
            hub_snapshot.conflicts.extend(conflicts.into_iter().map(|conflict| (kind, conflict)));
            let entries = self
                .node
                .call_until_done(|repo| repo.quarantine().list(kind.name(), &EntryQuery::default(), &all))?;
            hub_snapshot.entries.extend(entries.items.into_iter().map(|entry| (kind, entry)));
        }
        Ok(hub_snapshot)
    }

    /// All quarantine entries, including the resolved ones.
    pub(super) fn all_entries(&self) -> CheckResult<Vec<EntryView>> {
        let (query, mut entries) = (EntryQuery { state: EntryState::All, ..Default::default() }, Vec::new());
        for kind in Kind::ALL {
            entries.extend(
                self.node
                    .call_until_done(|repo| repo.quarantine().list(kind.name(), &query, &Paging::all()))?
                    .items,
            );
        }
        Ok(entries)
    }

    pub(super) fn record_thing(&mut self, kind: Kind, id: &str) -> Thing {
        *self.rules.records.entry(RecordName(id.into())).or_insert_with(|| self.truth.new_thing(kind))
    }

    /// The record that an ID stands for now.
    pub(super) fn survivor(&self, kind: Kind, id: &str) -> CheckResult<RecordView> {
        self.node.call_until_done(|repo| repo.records(kind.name()).get(id, None))
    }

    pub(super) fn row(&self, (system, index): (usize, usize)) -> &Row {
        &self.systems[system].rows[index]
    }

    pub(super) fn linked_rows(&self, record: &RecordView) -> CheckResult<Vec<(usize, usize)>> {
        record.links.iter().map(|link| self.row_named(&link.entity_id)).collect()
    }

    pub(super) fn row_of_entry(&self, entry: &EntryView) -> CheckResult<(usize, usize)> {
        self.row_named(entry.entity_id.as_deref().unwrap_or_default())
    }

    fn row_named(&self, id: &str) -> CheckResult<(usize, usize)> {
        let found = self.systems.iter().enumerate().find_map(|(at, system)| Some((at, system.index_of(id)?)));
        found.ok_or_else(|| format!("the hub speaks of {id}, which no system ever had"))
    }

    /// Converts a value of a record or an entity to the simulation's terms. A resolved reference names a record. A
    /// pending one, or one in an entity, names a row.
    pub(super) fn parse_value(&mut self, of: Kind, field: Field, shown: &Json) -> CheckResult<Value> {
        let shown = item_of(shown);
        let Some(kind) = field.target(of).filter(|_| !shown.is_null()) else {
            let text =
                if shown.is_null() { Some(Value::Empty) } else { shown.as_str().and_then(Value::of_text) };
            return text.ok_or_else(|| format!("nobody wrote {shown}"));
        };
        Ok(Value::Reference(match shown["record"].as_str() {
            Some(id) => self.record_thing(kind, id),
            None => {
                self.row(
                    self.row_named(shown.as_str().or(shown["pending"]["id"].as_str()).unwrap_or_default())?,
                )
                .thing
            }
        }))
    }

    pub(super) fn golden(&mut self, kind: Kind, record: &RecordView, field: Field) -> CheckResult<Value> {
        self.parse_value(kind, field, record.fields.get(field.name()).unwrap_or(&Json::Null))
    }

    /// The record, field and value that lost. None if the field is the name, which nobody edits.
    pub(super) fn loser_of(
        &mut self,
        kind: Kind,
        conflict: &ConflictView,
    ) -> CheckResult<Option<(Thing, Field, Value)>> {
        let field = Field::ALL.into_iter().find(|field| conflict.field.as_deref() == Some(field.name()));
        let record = self.record_thing(kind, &conflict.record);
        field
            .map(|field| {
                Ok((record, field, self.parse_value(kind, field, &untidied(&conflict.replaced.value))?))
            })
            .transpose()
    }

    /// A value as the trace shows it, with the ID of a row or a record for a reference.
    pub(super) fn describe(&self, value: Value) -> String {
        let Value::Reference(thing) = value else { return value.to_string() };
        let row = self.systems.iter().find_map(|system| Some(system.id(system.row_for(thing)?)));
        let record =
            || self.rules.records.iter().find(|(_, known)| **known == thing).map(|(id, _)| id.0.clone());
        row.or_else(record).unwrap_or_default()
    }
}
