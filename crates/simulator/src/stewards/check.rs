//! Checks the promise about rows and records at the end of a `stewards` history.

use std::collections::BTreeMap;

use crosstie_hub::{Paging, view::RecordView};
use serde_json::json;

use super::{HubSnapshot, Stewards};
use crate::{
    CheckResult,
    setup::Field,
    truth::{Thing, Value},
    world::World,
};

/// For each linked row and each record ID, the record that it stands for in the end.
pub(super) type FinalRecords = BTreeMap<Thing, Thing>;

impl World<'_, Stewards> {
    pub(super) fn check(&mut self) -> CheckResult {
        self.node.verify()?;
        let hub_snapshot = self.hub_snapshot()?;
        // The steward has done all that entries ask for, and these systems export all that they do.
        if let Some((_, entry)) = hub_snapshot.entries.first() {
            return Err(format!("an entity waits for no true reason: {}", json!(entry)));
        }
        self.check_no_request_waits()?;
        let final_records = self.final_records(&hub_snapshot)?;
        self.check_live_rows(&hub_snapshot, &final_records)?;
        for (thing, record) in &hub_snapshot.records {
            self.check_end_dates(*thing, record)?;
            if !record.end_dated {
                self.check_copies(*thing, record, &hub_snapshot, &final_records)?;
            }
        }
        self.check_mirror()?;
        self.check_edits(&hub_snapshot, &final_records)?;
        if self.export_everything()? || !self.hub_snapshot()?.is_same_as(&hub_snapshot) {
            return Err("a full export stirred something up".into());
        }
        Ok(())
    }

    fn final_records(&mut self, hub_snapshot: &HubSnapshot) -> CheckResult<FinalRecords> {
        let mut final_records = FinalRecords::new();
        for (thing, record) in &hub_snapshot.records {
            for row in self.linked_rows(record)? {
                if final_records.insert(self.row(row).thing, *thing).is_some() {
                    return Err(format!("{} is linked twice", self.systems[row.0].id(row.1)));
                }
            }
        }
        // A conflict may be all that still names a merged record.
        for (kind, conflict) in &hub_snapshot.conflicts {
            self.loser_of(*kind, conflict)?;
        }
        for (id, thing) in self.rules.records.clone() {
            let survivor = self.survivor(thing.kind, &id.0)?;
            let survivor = self.record_thing(thing.kind, &survivor.id);
            self.rules.lineage.join(thing, survivor);
            final_records.insert(thing, survivor);
        }
        Ok(final_records)
    }

    fn check_live_rows(&self, hub_snapshot: &HubSnapshot, final_records: &FinalRecords) -> CheckResult {
        for system in &self.systems {
            let stray = system.live_rows().find(|(_, row)| {
                !final_records
                    .get(&row.thing)
                    .is_some_and(|&final_record| is_live(hub_snapshot, final_record))
            });
            if let Some((index, _)) = stray {
                return Err(format!("{} is linked to no live record", system.id(index)));
            }
        }
        Ok(())
    }

    /// Checks that every system has the record, and that each of its rows agrees with it.
    fn check_copies(
        &mut self,
        thing: Thing,
        record: &RecordView,
        hub_snapshot: &HubSnapshot,
        final_records: &FinalRecords,
    ) -> CheckResult {
        let rows = self.linked_rows(record)?;
        if let Some(system) = (0..self.systems.len()).find(|system| rows.iter().all(|(of, _)| of != system)) {
            return Err(format!("{} has no row of {}", self.systems[system].profile.name, record.id));
        }
        for row @ (system, index) in rows {
            let (id, name) =
                (self.systems[system].id(index), self.row(row).name.map(|name| json!(name.to_string())));
            if self.row(row).is_deleted || name.as_ref() != record.fields.get("name") {
                return Err(format!(
                    "{id} is {}, and its record {}",
                    self.systems[system].entity(index),
                    json!(record)
                ));
            }
            for field in Field::ALL {
                let (theirs, golden) = (self.row(row).value(field), self.golden(thing.kind, record, field)?);
                let agrees = match (theirs, golden) {
                    (_, Value::Reference(target)) if !is_live(hub_snapshot, target) => {
                        self.is_gone(target, hub_snapshot, final_records)
                    }
                    (Value::Reference(named), Value::Reference(target)) => {
                        final_records.get(&named) == Some(&target)
                    }
                    _ => theirs == golden,
                };
                if !agrees {
                    let (field, theirs, golden) =
                        (field.name(), self.describe(theirs), self.describe(golden));
                    return Err(format!(
                        "{field} is {theirs} in {id}, and {golden} in its record, {}",
                        record.id
                    ));
                }
            }
        }
        Ok(())
    }

    /// Whether a reference is to an end-dated record, or is pending on a deleted row. The hub does not send such a
    /// reference, so each system keeps what it had.
    fn is_gone(&self, target: Thing, hub_snapshot: &HubSnapshot, final_records: &FinalRecords) -> bool {
        match self.systems.iter().flat_map(|system| &system.rows).find(|row| row.thing == target) {
            Some(row) => {
                row.is_deleted
                    && final_records
                        .get(&target)
                        .is_none_or(|&final_record| !is_live(hub_snapshot, final_record))
            }
            None => hub_snapshot.records.iter().any(|(thing, _)| *thing == target),
        }
    }

    /// Checks that a source has end-dated the record no more often than its users deleted it. More would mean that
    /// the echo of a delete had undone a restore.
    fn check_end_dates(&self, thing: Thing, record: &RecordView) -> CheckResult {
        let mut versions = self
            .node
            .call_until_done(|repo| repo.records(thing.kind.name()).history(&record.id, &Paging::all()))?
            .items;
        versions.sort_by_key(|version| version.version);
        for (index, profile) in self.setup.systems.iter().enumerate() {
            let ends = versions.windows(2).filter(|pair| {
                !pair[0].end_dated && pair[1].end_dated && pair[1].source.as_deref() == Some(profile.name)
            });
            let deletes = self
                .truth
                .deletes
                .iter()
                .filter(|&&(row, by)| by == index && self.rules.lineage.are_related(row, thing));
            if ends.count() > deletes.count() {
                return Err(format!(
                    "{} end-dated {}, and no user had deleted it there",
                    profile.name, record.id
                ));
            }
        }
        Ok(())
    }
}

fn is_live(hub_snapshot: &HubSnapshot, thing: Thing) -> bool {
    hub_snapshot.records.iter().any(|(known, record)| *known == thing && !record.end_dated)
}
