//! Checks the promise once a `flows` history has settled. What the hub must never do at any time is checked in
//! `writes`.

use std::collections::BTreeSet;

use super::{
    FlowWorld,
    child_rows::texts_in,
    plan::{Table, TableKind},
    reports::{HubReport, ListedLosses},
    systems::{SimulatedSystems, TableRow, brief},
    truth::{TaggedThing, TextEdit, ThingState},
};
use crate::CheckResult;

struct Checker<'c> {
    systems: &'c mut SimulatedSystems,
    reports: &'c [HubReport],
    listed: &'c ListedLosses,
    /// The edits that the hub's live records hold.
    recorded: BTreeSet<TextEdit>,
    fields: &'static [&'static str],
}

impl FlowWorld<'_> {
    pub(super) fn check(&mut self) -> CheckResult {
        self.note_conflicts()?;
        let reports = self.reports()?;
        let records =
            self.plan.hub_kinds().map(|kind| self.live_records(kind)).collect::<CheckResult<Vec<_>>>()?;
        let mut systems = self.systems.get();
        systems.trace.extend(reports.iter().map(|report| format!("Still open: {report}")));
        if let Some(report) = reports.iter().find(|report| report.needs_a_person())
            && self.plan.misbehaviours.is_empty()
        {
            return Err(format!("no system misbehaves, and yet a report stays open: {report}"));
        }
        let fields = self.revision.fields();
        let values = records
            .iter()
            .flatten()
            .flat_map(|record| fields.iter().chain(&["notes"]).filter_map(|&field| record.fields.get(field)))
            .flat_map(texts_in);
        let recorded = values.filter_map(|value| systems.truth.edit_in(value)).collect();
        let mut checker =
            Checker { systems: &mut systems, reports: &reports, listed: &self.listed, recorded, fields };
        checker.systems.truth.things().try_for_each(|thing| checker.check(thing))?;
        drop(systems);
        self.node.verify()
    }
}

impl Checker<'_> {
    /// Whether the hub says that something is wrong with this thing in this table.
    fn is_reported(&self, table: Table, thing: TaggedThing) -> bool {
        let mut there = self.reports.iter().filter(|report| report.table.system == table.system);
        // A request that is only held counts if the hub has reported some cause in the same system, since it may be
        // held for that other row.
        let has_a_cause = there.clone().any(HubReport::needs_a_person);
        has_a_cause && there.any(|report| report.table == table && report.things.contains(&thing))
    }

    fn is_reported_anywhere(&self, thing: TaggedThing) -> bool {
        self.systems
            .plan
            .tables_of(self.systems.truth[thing].kind)
            .any(|table| self.is_reported(table, thing))
    }

    fn check(&mut self, thing: TaggedThing) -> CheckResult {
        let (kind, state) = (self.systems.truth[thing].kind, self.systems.truth[thing].state);
        let tables = self.systems.plan.tables_of(kind);
        let (reported, tables): (Vec<_>, Vec<_>) = tables.partition(|&table| self.is_reported(table, thing));
        let mut rows = Vec::new();
        for &table in &tables {
            let mut copies = self.systems.live_rows_of(table, thing);
            rows.extend(copies.next().cloned());
            if copies.next().is_some() {
                return Err(format!("a twin goes unreported: {table} has {thing} twice"));
            }
        }
        let is_waiting = !reported.is_empty();
        if is_waiting {
            self.systems.tally.count("left: things with a report that the steward could not settle", 1);
        }
        let shown = self.show(thing);
        let is_in_none = rows.is_empty();
        // If a thing's only row waits for a steward, the thing has not reached the other systems. The same goes for
        // a delete that waits.
        let is_right = match state {
            ThingState::Deleted => is_in_none || is_waiting,
            ThingState::Live | ThingState::Reactivated => {
                rows.len() == tables.len() || is_in_none && is_waiting
            }
            ThingState::Unknowable => rows.len() == tables.len() || is_in_none,
        };
        if !is_right {
            let fault =
                if state == ThingState::Deleted { "a deleted thing lives on" } else { "a thing is missing" };
            return Err(format!("{fault}, and nothing says so: {shown}"));
        }
        if state == ThingState::Unknowable && is_in_none {
            return Ok(());
        }
        for field in self.fields {
            let values: BTreeSet<_> =
                rows.iter().map(|row| self.systems.truth.edit_in(&row.fields[field])).collect();
            if values.len() > 1 {
                return Err(format!("the systems differ in {field}, and nothing says so: {shown}"));
            }
            let last = self.systems.truth[thing].last_edits.get(field);
            if let Some(&lost) = last.filter(|&&edit| !self.is_kept(thing, field, edit, is_waiting)) {
                let text = self.systems.truth.text_of(lost);
                return Err(format!("an edit is lost, and no conflict lists it: {text}, of {shown}"));
            }
        }
        self.check_parents(thing, &rows).map_err(|fault| format!("{fault}: {shown}"))
    }

    fn is_kept(&self, thing: TaggedThing, field: &str, edit: TextEdit, is_waiting: bool) -> bool {
        let SimulatedSystems { rows, truth, .. } = &*self.systems;
        let holds = |row: &TableRow| {
            row.thing == thing && row.is_live() && truth.edit_in(&row.fields[field]) == Some(edit)
        };
        self.listed.edits.contains(&edit)
            || rows.iter().any(holds)
            || is_waiting && self.recorded.contains(&edit)
    }

    fn check_parents(&mut self, thing: TaggedThing, rows: &[TableRow]) -> CheckResult {
        let mut parents = BTreeSet::new();
        for row in rows {
            let table = row.table.parent().filter(|_| row.fields["parent"].is_string());
            let parent = table.map(|table| {
                let parent = self.systems.row_named(table, &row.fields["parent"]).map(|parent| parent.thing);
                parent.ok_or_else(|| format!("{} has a dangling reference", row.table))
            });
            parents.insert(parent.transpose()?);
        }
        let (truth, facts) = (&self.systems.truth, &self.systems.truth[thing]);
        let is_listed = self.listed.parents.contains(&thing);
        // The parents that the record may rightly have.
        let rightful: Vec<_> = match facts.last_parent {
            Some(last) if !is_listed => vec![last],
            _ => facts.all_parents.iter().copied().collect(),
        };
        let agreed = parents.first().filter(|_| parents.len() == 1);
        let is_right = |parent: &Option<TaggedThing>| {
            parent.map_or(facts.last_parent.is_none() || is_listed, |one| rightful.contains(&one))
        };
        if rows.is_empty()
            || agreed.is_some_and(is_right)
            || rightful.iter().any(|&one| self.is_reported_anywhere(one))
        {
            return Ok(());
        }
        if facts.is_orphaned
            && agreed == Some(&None)
            && rightful.iter().all(|&one| truth[one].state != ThingState::Deleted)
        {
            self.systems.excuse("a reference that its system emptied, to a parent that came back", thing);
            return Ok(());
        }
        let is_gone =
            |&parent: &TaggedThing| self.systems.rows.iter().all(|row| row.thing != parent || !row.is_live());
        if !rightful.iter().any(|parent| truth[*parent].state != ThingState::Live && is_gone(parent)) {
            let fault = if agreed.is_some() {
                "an edit of the parent is lost"
            } else {
                "the systems differ in the parent"
            };
            return Err(format!("{fault}, and nothing says so"));
        }
        // The hub does not send a reference to a deleted parent, so a system keeps whichever live parent it had
        // before.
        if agreed.is_none_or(Option::is_some) && facts.kind != TableKind::Orders {
            self.systems.excuse("an earlier parent that stays where the last one is deleted", thing);
        } else if agreed.is_none() {
            return Err("the systems differ in an order's buyer".into());
        }
        Ok(())
    }

    fn show(&self, thing: TaggedThing) -> String {
        let rows = self.systems.rows.iter().filter(|row| row.thing == thing);
        let rows: Vec<_> = rows.map(|row| format!("{} {}", row.table, brief(&row.fields))).collect();
        format!("{thing} is in [{}]", rows.join(", "))
    }
}
