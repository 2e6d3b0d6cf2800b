//! What the hub says is wrong, read as a client, and which things each report is about.

use std::{collections::BTreeSet, fmt};

use crosstie_hub::{
    EntryQuery, Paging, Waiting,
    view::{DisputeView, EntryView, MessageView, RecordView},
};
use serde_json::Value as Json;

use super::{
    World,
    plan::{Kind, NAMES, Table},
    truth::{Edit, Life, Thing},
};
use crate::Checked;

pub struct Report {
    pub table: Table,
    /// The thing of the record that it names, and each that the row's ID has stood for.
    pub things: BTreeSet<Thing>,
    pub detail: Detail,
}

pub enum Detail {
    Entry(Box<EntryView>),
    Message(MessageView),
    /// A request that waits for a deleted parent, and for which its flow has failed.
    Blocked(MessageView),
    Dispute(DisputeView),
}

/// What the hub has shown a steward as replaced or set aside, and so has not lost.
#[derive(Default)]
pub struct Listed {
    pub edits: BTreeSet<Edit>,
    /// The things whose parent is in a conflict.
    pub parents: BTreeSet<Thing>,
}

impl Report {
    /// A request that is only held or queued is listed, but nobody is called to look at it.
    pub fn calls_for_a_person(&self) -> bool {
        !matches!(&self.detail, Detail::Message(message) if matches!(message.state, Waiting::Deferred | Waiting::Queued))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.table)?;
        match &self.detail {
            Detail::Entry(entry) => {
                let id = entry.entity_id.as_deref().unwrap_or_default();
                write!(f, "entry {} for {id}, {}: {}", entry.id, entry.cause, entry.message)
            }
            Detail::Message(MessageView { key, state, reason, .. })
            | Detail::Blocked(MessageView { key, state, reason, .. }) => {
                write!(f, "item {key}, {state:?}: {}", reason.as_deref().unwrap_or_default())
            }
            Detail::Dispute(DisputeView { record, field, kind, sent, kept, .. }) => {
                write!(f, "dispute over {field} of {record}, {kind:?}: sent {sent}, kept {kept}")
            }
        }
    }
}

impl World<'_> {
    pub(super) fn reports(&self) -> Checked<Vec<Report>> {
        let (mut reports, all) = (Vec::new(), Paging::all());
        for kind in self.plan.mastered_kinds() {
            let table_of = |source: &str| Table {
                system: NAMES.iter().position(|name| *name == source).unwrap_or_default(),
                kind,
            };
            for entry in self
                .node
                .insist(|repo| repo.quarantine().list(kind.name(), &EntryQuery::default(), &all))?
                .items
            {
                let table = table_of(&entry.source);
                let things = self.things_named(table, entry.entity_id.as_deref(), None);
                reports.push(Report { table, things, detail: Detail::Entry(Box::new(entry)) });
            }
            for dispute in self.node.insist(|repo| repo.records(kind.name()).disputes(&all))?.items {
                let table = table_of(&dispute.source);
                let tidied = dispute.sent.as_str().map(|sent| self.plan.habits[table.system].tidied(sent));
                // That a system tidies a value is no reason for it to differ in any other way.
                if tidied.is_none_or(|tidied| dispute.kept != tidied) {
                    let things = self.things_named(table, None, Some(&dispute.record));
                    reports.push(Report { table, things, detail: Detail::Dispute(dispute) });
                }
            }
        }
        for table in self.plan.destinations() {
            let flow = self.revision.flow(table);
            for message in self.node.insist(|repo| repo.flows().messages(&flow, None, &all))?.items {
                // Such as `row:ID` or `absent:ID`. Any other key is a record's ID.
                let mut things = match message.key.split_once(':') {
                    Some(("unconfirmed", record)) => self.things_named(table, None, Some(record)),
                    Some((_, id)) => self.things_named(table, Some(id), None),
                    None => self.things_named(table, message.item["entity_id"].as_str(), Some(&message.key)),
                };
                things.extend(self.systems.get().truth.thing_tagged(&message.item["tag"]));
                let is_blocked = message.state == Waiting::Deferred
                    && self.failed_flows.contains(&table)
                    && message.reason.as_ref().is_some_and(|reason| reason.contains("has been deleted"));
                let detail = if is_blocked { Detail::Blocked(message) } else { Detail::Message(message) };
                reports.push(Report { table, things, detail });
            }
        }
        Ok(reports)
    }

    fn things_named(&self, table: Table, id: Option<&str>, record: Option<&str>) -> BTreeSet<Thing> {
        let of_record = record.and_then(|record| self.thing_of_record(table.kind, record));
        let systems = self.systems.get();
        let holders = id.and_then(|id| systems.holders.get(&(table, id.into())));
        holders.into_iter().flatten().copied().chain(of_record).collect()
    }

    pub(super) fn thing_of_record(&self, kind: Kind, record: &str) -> Option<Thing> {
        let record = self.node.repo.records(kind.name()).get(record, None).ok()?;
        self.systems.get().truth.thing_tagged(record.fields.get("tag")?)
    }

    pub(super) fn live_records(&self, kind: Kind) -> Checked<Vec<RecordView>> {
        let mut records = Vec::new();
        let exported = self.node.repo.records(kind.name()).export(|record| {
            records.push(record);
            Ok::<_, String>(())
        });
        exported.map_err(|error| error.to_string())?.map(|()| records)
    }

    pub(super) fn note_conflicts(&mut self) -> Checked {
        for kind in self.plan.mastered_kinds() {
            for conflict in
                self.node.insist(|repo| repo.records(kind.name()).conflicts(&Paging::all()))?.items
            {
                let Some(thing) = self.thing_of_record(kind, &conflict.record) else { continue };
                if conflict.field.as_deref() == Some("parent") {
                    self.listed.parents.insert(thing);
                    continue;
                }
                let truth = &self.systems.get().truth;
                // A value that was kept must reach every system, unless there is no row left for it to reach.
                let kept =
                    if truth[thing].life == Life::Deleted { &conflict.kept.value } else { &Json::Null };
                self.listed.edits.extend(
                    [&conflict.replaced.value, kept].map(|value| truth.edit_in(value)).iter().flatten(),
                );
            }
        }
        Ok(())
    }
}
