//! What the hub says is wrong, read as a client, and which things each report is about.

use std::{collections::BTreeSet, fmt};

use crosstie_hub::{
    EntryQuery, ItemState, Paging,
    view::{DisputeView, EntryView, MessageView, RecordView},
};

use super::{
    FlowWorld,
    child_rows::texts_in,
    plan::{NAMES, Table, TableKind},
    truth::{TaggedThing, TextEdit, ThingState},
};
use crate::CheckResult;

pub struct HubReport {
    pub table: Table,
    /// The things that it may be about: that of the record which it names, and each that the row's ID has ever
    /// stood for.
    pub things: BTreeSet<TaggedThing>,
    pub detail: ReportDetail,
}

pub enum ReportDetail {
    Entry(Box<EntryView>),
    Message(MessageView),
    /// A request that waits for a deleted parent, and for which its flow has failed.
    Blocked(MessageView),
    Dispute(DisputeView),
}

/// What the hub has shown a steward as replaced or set aside, and so has not lost.
#[derive(Default)]
pub struct ListedLosses {
    pub edits: BTreeSet<TextEdit>,
    /// The things whose parent is in a conflict.
    pub parents: BTreeSet<TaggedThing>,
}

impl HubReport {
    /// Whether a steward is expected to act on it. A request that is only held or queued is listed, but nobody is
    /// alerted.
    pub fn needs_a_person(&self) -> bool {
        let only_waits = |state| matches!(state, ItemState::Deferred | ItemState::Queued);
        !matches!(&self.detail, ReportDetail::Message(message) if only_waits(message.state))
    }
}

impl fmt::Display for HubReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.table)?;
        match &self.detail {
            ReportDetail::Entry(entry) => {
                let id = entry.entity_id.as_deref().unwrap_or_default();
                write!(f, "entry {} for {id}, {}: {}", entry.id, entry.cause, entry.message)
            }
            ReportDetail::Message(MessageView { key, state, reason, .. })
            | ReportDetail::Blocked(MessageView { key, state, reason, .. }) => {
                write!(f, "item {key}, {state:?}: {}", reason.as_deref().unwrap_or_default())
            }
            ReportDetail::Dispute(DisputeView { record, field, kind, sent, kept, .. }) => {
                write!(f, "dispute over {field} of {record}, {kind:?}: sent {sent}, kept {kept}")
            }
        }
    }
}

impl FlowWorld<'_> {
    pub(super) fn reports(&self) -> CheckResult<Vec<HubReport>> {
        let (mut reports, all) = (Vec::new(), Paging::all());
        for kind in self.plan.hub_kinds() {
            let table_of = |source: &str| Table {
                system: NAMES.iter().position(|name| *name == source).unwrap_or_default(),
                kind,
            };
            for entry in self
                .node
                .call_until_done(|repo| repo.quarantine().list(kind.name(), &EntryQuery::default(), &all))?
                .items
            {
                let table = table_of(&entry.source);
                let things = self.things_named(table, entry.entity_id.as_deref(), None);
                reports.push(HubReport { table, things, detail: ReportDetail::Entry(Box::new(entry)) });
            }
            for dispute in self.node.call_until_done(|repo| repo.records(kind.name()).disputes(&all))?.items {
                let table = table_of(&dispute.source);
                let tidied = dispute.sent.as_str().map(|sent| self.plan.profiles[table.system].tidied(sent));
                // A dispute over a value that the system has only tidied is not a report, since it must not excuse
                // any other difference in that thing.
                if tidied.is_none_or(|tidied| dispute.kept != tidied) {
                    let things = self.things_named(table, None, Some(&dispute.record));
                    reports.push(HubReport { table, things, detail: ReportDetail::Dispute(dispute) });
                }
            }
        }
        for table in self.plan.destinations() {
            let flow = self.revision.flow(table);
            for message in self.node.call_until_done(|repo| repo.flows().messages(&flow, None, &all))?.items {
                // A finding has a key such as `row:ID` or `absent:ID`. Any other key is a record's ID.
                let mut things = match message.key.split_once(':') {
                    Some(("unconfirmed", record)) => self.things_named(table, None, Some(record)),
                    Some((_, id)) => self.things_named(table, Some(id), None),
                    None => self.things_named(table, message.item["entity_id"].as_str(), Some(&message.key)),
                };
                things.extend(self.systems.get().truth.thing_tagged(&message.item["tag"]));
                let is_blocked = message.state == ItemState::Deferred
                    && self.failed_flows.contains(&table)
                    && message.reason.as_ref().is_some_and(|reason| reason.contains("has been deleted"));
                let detail =
                    if is_blocked { ReportDetail::Blocked(message) } else { ReportDetail::Message(message) };
                reports.push(HubReport { table, things, detail });
            }
        }
        Ok(reports)
    }

    fn things_named(&self, table: Table, id: Option<&str>, record: Option<&str>) -> BTreeSet<TaggedThing> {
        let of_record = record.and_then(|record| self.thing_of_record(table.kind, record));
        let systems = self.systems.get();
        let holders = id.and_then(|id| systems.holders.get(&(table, id.into())));
        holders.into_iter().flatten().copied().chain(of_record).collect()
    }

    pub(super) fn thing_of_record(&self, kind: TableKind, record: &str) -> Option<TaggedThing> {
        let record = self.node.repo.records(kind.name()).get(record, None).ok()?;
        self.systems.get().truth.thing_tagged(record.fields.get("tag")?)
    }

    pub(super) fn live_records(&self, kind: TableKind) -> CheckResult<Vec<RecordView>> {
        let mut records = Vec::new();
        let exported = self.node.repo.records(kind.name()).export(|record| {
            records.push(record);
            Ok::<_, String>(())
        });
        exported.map_err(|error| error.to_string())?.map(|()| records)
    }

    pub(super) fn note_conflicts(&mut self) -> CheckResult {
        for kind in self.plan.hub_kinds() {
            for conflict in
                self.node.call_until_done(|repo| repo.records(kind.name()).conflicts(&Paging::all()))?.items
            {
                let Some(thing) = self.thing_of_record(kind, &conflict.record) else { continue };
                if conflict.field.as_deref() == Some("parent") {
                    self.listed.parents.insert(thing);
                    continue;
                }
                let truth = &self.systems.get().truth;
                // The kept value counts as listed only if the thing is deleted. Otherwise it must still reach every
                // system.
                let (mut listed, kept) = (texts_in(&conflict.replaced.value), texts_in(&conflict.kept.value));
                if truth[thing].state == ThingState::Deleted {
                    listed.extend(kept);
                } else if conflict.replaced.value.is_array() {
                    listed.retain(|text| !kept.contains(text));
                }
                self.listed.edits.extend(listed.into_iter().filter_map(|text| truth.edit_in(text)));
            }
        }
        Ok(())
    }
}
