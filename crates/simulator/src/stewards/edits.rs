//! Checks that no edit, a user's or a steward's, was lost in a `stewards` history. Each must be kept, or have one
//! of the accepted explanations.

use crosstie_hub::Resolution;

use super::{HubSnapshot, Stewards, check::FinalRecords};
use crate::{
    CheckResult,
    setup::Field,
    truth::{Author, Edit, EditStatus, Thing, Value, untidied},
    world::World,
};

/// A value, with the record or row and the field in which it stands.
type Placed = (Thing, Field, Value);

/// Where an edit may have ended up.
#[derive(Default)]
struct EditLocations {
    golden: Vec<Placed>,
    conflicts: Vec<Placed>,
    /// The values in entries that the steward rejected or deleted.
    turned_away: Vec<Placed>,
    /// The values in entries that a newer entity superseded.
    superseded: Vec<Placed>,
}

impl World<'_, Stewards> {
    pub(super) fn check_edits(
        &mut self,
        hub_snapshot: &HubSnapshot,
        final_records: &FinalRecords,
    ) -> CheckResult {
        let locations = self.locations(hub_snapshot)?;
        for (index, edit) in self
            .truth
            .edits
            .iter()
            .enumerate()
            .filter(|(_, edit)| !matches!(edit.status, EditStatus::Blank | EditStatus::EarlyEcho))
        {
            let Some(explanation) = self.explain(index, &locations, final_records) else {
                let (author, field) = (self.setup.name_of(edit.author), edit.field.name());
                let [of, over, value] =
                    [Value::Reference(edit.thing), edit.over, edit.value].map(|one| self.describe(one));
                return Err(format!("{author}'s edit of {field} of {of} from {over} to {value} was lost"));
            };
            self.tally.count(&format!("edits: {explanation}"), 1);
        }
        Ok(())
    }

    fn locations(&mut self, hub_snapshot: &HubSnapshot) -> CheckResult<EditLocations> {
        let mut locations = EditLocations::default();
        for (thing, record) in &hub_snapshot.records {
            for field in Field::ALL {
                locations.golden.push((*thing, field, self.golden(thing.kind, record, field)?));
            }
        }
        for (kind, conflict) in &hub_snapshot.conflicts {
            locations.conflicts.extend(self.loser_of(*kind, conflict)?);
        }
        for entry in self.all_entries()? {
            let list = match entry.resolution {
                Some(Resolution::Rejected | Resolution::Deleted) => &mut locations.turned_away,
                Some(Resolution::Superseded) => &mut locations.superseded,
                _ => continue,
            };
            let row = self.row(self.row_of_entry(&entry)?).thing;
            for field in Field::ALL {
                if let Some(shown) = entry.entity.get(field.name()) {
                    list.push((row, field, self.parse_value(row.kind, field, &untidied(shown))?));
                }
            }
        }
        Ok(locations)
    }

    /// What became of the edit with this index, as it is counted in the tally. None if it was lost.
    fn explain(
        &self,
        index: usize,
        locations: &EditLocations,
        final_records: &FinalRecords,
    ) -> Option<&'static str> {
        let (lineage, edit) = (&self.rules.lineage, &self.truth.edits[index]);
        let is_beside =
            |other: &&Edit| other.field == edit.field && lineage.are_related(other.thing, edit.thing);
        let earlier = || self.truth.edits[..index].iter().filter(is_beside);
        let later = || self.truth.edits[index + 1..].iter().filter(is_beside);
        let others = || earlier().chain(later());
        let is_listed = |list: &[Placed]| {
            list.iter().any(|&(thing, field, value)| {
                field == edit.field
                    && lineage.are_related(thing, edit.thing)
                    && lineage.are_alike(value, edit.value)
            })
        };
        let is_entered = |list: &[Placed]| list.contains(&(edit.thing, edit.field, edit.value));
        let was_split = |thing| {
            self.rules.split.iter().chain(&self.rules.moved).any(|&split| lineage.are_related(split, thing))
        };
        let givers_of = |value| others().filter(|other| lineage.are_alike(other.value, value)).count();
        let was_deleted =
            |value| self.truth.deleted.iter().any(|&row| lineage.are_alike(Value::Reference(row), value));
        let was_ended =
            |value| self.rules.ended.iter().any(|&record| lineage.are_alike(Value::Reference(record), value));
        let replaces = |other: &Edit| lineage.are_alike(other.over, edit.value) && other.value != edit.value;
        let outranks =
            |other: &Edit| other.counts_in_ranking() && self.setup.rank(other) < self.setup.rank(edit);
        let is_shared = matches!(edit.value, Value::Reference(_)) && givers_of(edit.value) > 0;
        let own_edits = others()
            .filter(|other| other.thing == edit.thing && other.status != EditStatus::Correction)
            .count();
        Some(match (edit.status, edit.value) {
            _ if self.is_kept(edit, locations, final_records) => "kept",
            _ if later().any(replaces) || is_shared && earlier().any(replaces) => {
                "replaced by someone who saw it"
            }
            _ if is_listed(&locations.conflicts) => "listed as a conflict",
            _ if is_listed(&self.rules.settled) => "settled as a conflict",
            _ if later().any(outranks) => "outranked by a later edit",
            _ if earlier().any(outranks) => "outranked by an earlier edit",
            _ if is_listed(&self.rules.left_behind) => "left behind by a user who merged its row",
            _ if is_entered(&locations.turned_away) => "turned away by the steward",
            (EditStatus::OverwrittenUnheard, _) => "overwritten in its own system before it was sent",
            (EditStatus::DeletedUnheard, _) => "deleted with its row before it was sent",
            (EditStatus::SameAsCrossingWrite, _) => "taken for the echo of a write of the same value",
            (EditStatus::Correction, _) if own_edits > 1 => "a correction that the row's next edit replaced",
            _ if is_entered(&locations.superseded)
                && (self.truth.deleted.contains(&edit.thing) || was_deleted(edit.value)) =>
            {
                "in quarantine when its row or its target was deleted"
            }
            (_, Value::Reference(target))
                if was_split(target)
                    && !final_records.contains_key(&edit.thing)
                    && is_listed(&locations.golden) =>
            {
                "a reference that stayed in a split, since its row had gone"
            }
            (_, Value::Reference(_))
                if self.rules.moved.contains(&edit.thing)
                    && was_deleted(edit.value)
                    && is_listed(&locations.golden) =>
            {
                "a reference to a deleted thing, which stayed in the record that its row left"
            }
            (_, Value::Reference(_))
                if was_deleted(edit.value)
                    && later().any(|other| other.over == Value::Empty && other.value != Value::Empty) =>
            {
                "a reference to a deleted thing, which a user replaced"
            }
            (_, Value::Empty) if was_deleted(edit.over) || was_ended(edit.over) => {
                "an emptied reference to a deleted thing"
            }
            (_, Value::Empty) if was_split(edit.thing) || givers_of(edit.over) > 1 => {
                "an emptied field that a split or another's edit filled again"
            }
            _ => return None,
        })
    }

    /// A user's edit must be in the record of that very row, and refer to the record of the very row that it named.
    fn is_kept(&self, edit: &Edit, locations: &EditLocations, final_records: &FinalRecords) -> bool {
        let lineage = &self.rules.lineage;
        let leads_to = |from: Thing, to: Thing| match final_records
            .get(&from)
            .filter(|_| edit.author != Author::Steward)
        {
            Some(final_record) => final_records.get(&to) == Some(final_record),
            None => lineage.are_related(from, to),
        };
        let mut held = locations
            .golden
            .iter()
            .filter(|&&(record, field, _)| field == edit.field && leads_to(edit.thing, record));
        held.any(|&(_, _, golden)| match (edit.value, golden) {
            (Value::Empty, _) => !lineage.are_alike(golden, edit.over),
            (Value::Reference(named), Value::Reference(target)) => leads_to(named, target),
            (value, _) => value == golden,
        })
    }
}
