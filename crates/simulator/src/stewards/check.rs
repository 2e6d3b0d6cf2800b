//! The promise about rows and records, once all is quiet.

use std::collections::BTreeMap;

use crosstie_hub::{Paging, view::RecordView};
use serde_json::json;

use super::{Stewards, Survey};
use crate::{
    Checked,
    setup::Field,
    truth::{Thing, Value},
    world::World,
};

/// For each linked row and each record ID, the record that it stands for in the end.
pub(super) type Homes = BTreeMap<Thing, Thing>;

impl World<'_, Stewards> {
    pub(super) fn check(&mut self) -> Checked {
        self.node.verify()?;
        let survey = self.survey()?;
        // The steward has done all that entries ask for, and these systems export all that they do.
        if let Some((_, entry)) = survey.entries.first() {
            return Err(format!("an entity waits for no true reason: {}", json!(entry)));
        }
        self.check_no_request_waits()?;
        let homes = self.homes(&survey)?;
        self.check_live_rows(&survey, &homes)?;
        for (thing, record) in &survey.records {
            self.check_end_dates(*thing, record)?;
            if !record.end_dated {
                self.check_copies(*thing, record, &survey, &homes)?;
            }
        }
        self.check_mirror()?;
        self.check_edits(&survey, &homes)?;
        if self.export_everything()? || !self.survey()?.is_same_as(&survey) {
            return Err("a full export stirred something up".into());
        }
        Ok(())
    }

    fn homes(&mut self, survey: &Survey) -> Checked<Homes> {
        let mut homes = Homes::new();
        for (thing, record) in &survey.records {
            for row in self.linked_rows(record)? {
                if homes.insert(self.row(row).thing, *thing).is_some() {
                    return Err(format!("{} is linked twice", self.systems[row.0].id(row.1)));
                }
            }
        }
        // A conflict may be all that still names a merged record.
        for (kind, conflict) in &survey.conflicts {
            self.loser_of(*kind, conflict)?;
        }
        for (id, thing) in self.rules.records.clone() {
            let survivor = self.survivor(thing.kind, &id.0)?;
            let survivor = self.record_thing(thing.kind, &survivor.id);
            self.rules.kin.join(thing, survivor);
            homes.insert(thing, survivor);
        }
        Ok(homes)
    }

    fn check_live_rows(&self, survey: &Survey, homes: &Homes) -> Checked {
        for system in &self.systems {
            let stray = system
                .live_rows()
                .find(|(_, row)| !homes.get(&row.thing).is_some_and(|&home| is_live(survey, home)));
            if let Some((place, _)) = stray {
                return Err(format!("{} is linked to no live record", system.id(place)));
            }
        }
        Ok(())
    }

    /// Every system has the record, and each of its rows agrees with it.
    fn check_copies(&mut self, thing: Thing, record: &RecordView, survey: &Survey, homes: &Homes) -> Checked {
        let rows = self.linked_rows(record)?;
        if let Some(system) = (0..self.systems.len()).find(|system| rows.iter().all(|(of, _)| of != system)) {
            return Err(format!("{} has no row of {}", self.systems[system].habits.name, record.id));
        }
        for row @ (system, place) in rows {
            let (id, name) =
                (self.systems[system].id(place), self.row(row).name.map(|name| json!(name.to_string())));
            if self.row(row).is_deleted || name.as_ref() != record.fields.get("name") {
                return Err(format!(
                    "{id} is {}, and its record {}",
                    self.systems[system].entity(place),
                    json!(record)
                ));
            }
            for field in Field::ALL {
                let (theirs, golden) = (self.row(row).value(field), self.golden(thing.kind, record, field)?);
                let agrees = match (theirs, golden) {
                    (_, Value::Reference(target)) if !is_live(survey, target) => {
                        self.is_gone(target, survey, homes)
                    }
                    (Value::Reference(named), Value::Reference(target)) => homes.get(&named) == Some(&target),
                    _ => theirs == golden,
                };
                if !agrees {
                    let (field, theirs, golden) = (field.name(), self.told(theirs), self.told(golden));
                    return Err(format!(
                        "{field} is {theirs} in {id}, and {golden} in its record, {}",
                        record.id
                    ));
                }
            }
        }
        Ok(())
    }

    /// A reference to an end-dated record, or pending on a deleted row, is not sent, and each system keeps what it had.
    fn is_gone(&self, target: Thing, survey: &Survey, homes: &Homes) -> bool {
        match self.systems.iter().flat_map(|system| &system.rows).find(|row| row.thing == target) {
            Some(row) => row.is_deleted && homes.get(&target).is_none_or(|&home| !is_live(survey, home)),
            None => survey.records.iter().any(|(thing, _)| *thing == target),
        }
    }

    /// A source ends a record only as often as its users deleted it. So no echo has undone a restore.
    fn check_end_dates(&self, thing: Thing, record: &RecordView) -> Checked {
        let mut versions = self
            .node
            .insist(|repo| repo.records(thing.kind.name()).history(&record.id, &Paging::all()))?
            .items;
        versions.sort_by_key(|version| version.version);
        for (place, habits) in self.setup.systems.iter().enumerate() {
            let ends = versions.windows(2).filter(|pair| {
                !pair[0].end_dated && pair[1].end_dated && pair[1].source.as_deref() == Some(habits.name)
            });
            let deletes = self
                .truth
                .deletes
                .iter()
                .filter(|&&(row, by)| by == place && self.rules.kin.are_kin(row, thing));
            if ends.count() > deletes.count() {
                return Err(format!(
                    "{} end-dated {}, and no user had deleted it there",
                    habits.name, record.id
                ));
            }
        }
        Ok(())
    }
}

fn is_live(survey: &Survey, thing: Thing) -> bool {
    survey.records.iter().any(|(known, record)| *known == thing && !record.end_dated)
}
