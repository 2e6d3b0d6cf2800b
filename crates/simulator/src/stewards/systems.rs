//! The systems of a `stewards` history. They have no unique key, their users enter things twice and merge rows, and
//! they can be sent a restore.

use crosstie_hub::{
    Op, Outcome, Resolution,
    view::{RequestView, ResultView},
};
use fastrand::Rng;
use serde_json::json;

use super::Stewards;
use crate::{
    CheckResult,
    setup::Field,
    system::{Row, Tick, timestamp},
    truth::{Author, Edit, EditStatus, Thing, Value, item_of},
    world::{Channel, Rules, World},
    writes::{Attempt, Delivery, Values},
};

impl Rules for Stewards {
    fn write(
        world: &mut World<Self>,
        (system, kind): Channel,
        request: &RequestView,
        values: Values,
        asked_at: Tick,
    ) -> CheckResult<Attempt> {
        let (now, record) = (world.tick(), world.record_thing(kind, &request.record));
        let named = request.entity_id.as_ref().map(|id| world.addressed_row(system, id)).transpose()?;
        let index = match (request.op, named) {
            (Op::Delete, Some(index)) => {
                if !world.row((system, index)).is_deleted {
                    world.take_delete(system, index)?;
                }
                index
            }
            (Op::Update, Some(index)) => match world.update_row((system, index), values, asked_at, now) {
                Ok(index) => index,
                refused => return Ok(refused),
            },
            (_, Some(index)) if !world.row((system, index)).is_deleted => {
                return Err(format!("a row that is not deleted was sent {}", json!(request)));
            }
            (_, Some(index)) if world.systems[system].profile.undeletes => {
                world.systems[system].rows[index].revive(&values, now);
                index
            }
            _ => {
                let row = Row { name: None, ..Row::new(world.truth.new_thing(kind), values, true, now) };
                world.systems[system].rows.push(row);
                world.systems[system].rows.len() - 1
            }
        };
        let row = &mut world.systems[system].rows[index];
        if let Some(name) = request.fields.get("name") {
            row.name = name.as_str().and_then(|name| world.truth.thing_named(name));
        }
        world.rules.lineage.join(row.thing, record);
        Ok(Ok(index))
    }

    fn fetched(world: &World<Self>, (system, kind): Channel, delivery: &Delivery) -> CheckResult {
        let (name, mut made) = (world.systems[system].profile.name, Vec::new());
        for request in delivery.requests.iter().filter(|request| request.op == Op::Create) {
            let record = world.survivor(kind, &request.record)?;
            if made.contains(&record.id) || record.links.iter().any(|link| link.source == name) {
                return Err(format!("{name} was sent a duplicate of {}", json!(record)));
            }
            made.push(record.id);
        }
        Ok(())
    }

    fn heard(world: &mut World<Self>, row: Thing, result: &ResultView) {
        let record = result.record.as_ref().map(|id| world.record_thing(row.kind, id));
        record.into_iter().for_each(|record| world.rules.lineage.join(row, record));
        // An echo that comes before its acknowledgement looks like a new row, and gets a record of its own. If a
        // steward merges that record, its values rank as edits by the row's system.
        let is_twin = record.map_or(result.outcome == Outcome::Quarantined, |record| {
            record > row && !world.rules.split.contains(&record)
        });
        let maker = world
            .systems
            .iter()
            .position(|system| system.rows.iter().any(|one| one.thing == row && one.is_made_by_hub));
        maker
            .filter(|_| is_twin)
            .into_iter()
            .for_each(|system| world.note_early_echo(system, row, Field::ALL.map(|_| Value::Empty)));
    }

    fn was_delete_waiting(world: &World<Self>, system: usize, index: usize, when: Tick) -> CheckResult<bool> {
        let (id, when) = (Some(world.systems[system].id(index)), timestamp(when));
        Ok(world.all_entries()?.iter().any(|entry| {
            let was_open = entry.resolved_at.as_ref().is_none_or(|resolved| *resolved >= when);
            (entry.entity_id == id && entry.entity["_op"] == "delete")
                && (was_open || entry.resolution == Some(Resolution::Deleted))
        }))
    }
}

impl Row {
    fn revive(&mut self, values: &[(Field, Value)], now: Tick) {
        (self.is_deleted, self.merged_into, self.name, self.changed_at) = (false, None, None, now);
        for field in Field::ALL {
            let sent = values.iter().find(|(sent, _)| *sent == field);
            self.set(field, sent.map_or(Value::Empty, |&(_, value)| value), now, false);
        }
    }
}

impl World<'_, Stewards> {
    /// Notes that the values which the hub wrote to this row may come to rank as edits by its system.
    fn note_early_echo(&mut self, system: usize, thing: Thing, values: [Value; 4]) {
        let (author, status, at) = (Author::User(system), EditStatus::EarlyEcho, self.tick());
        let word = |(field, value)| Edit { thing, field, over: Value::Empty, value, author, status, at };
        self.truth.edits.extend(Field::ALL.into_iter().zip(values).map(word));
    }

    /// Enters something new, or under a name that this system or another has already.
    pub(super) fn create(&mut self, (system, kind): Channel, rng: &mut Rng) {
        let rows = self.systems.iter().flat_map(|system| &system.rows);
        let names: Vec<_> = rows.filter_map(|row| row.name).filter(|name| name.kind == kind).collect();
        let thing = self.truth.new_thing(kind);
        let name = rng.choice(names).filter(|_| rng.u8(..3) == 0).unwrap_or(thing);
        self.enter(system, thing, name, rng);
    }

    pub(super) fn delete(&mut self, system: usize, rng: &mut Rng) {
        let Some(index) = self.draw_row(system, rng) else { return };
        let (thing, id) = (self.row((system, index)).thing, self.systems[system].id(index));
        let emptied = self.remove_row(system, index, None);
        self.note_side_effects(system, emptied, Value::Reference(thing), Value::Empty);
        self.truth.deletes.push((thing, system));
        self.log(system, format_args!("user deletes {id}"));
    }

    pub(super) fn merge_rows(&mut self, system: usize, rng: &mut Rng) {
        let Some((index, survivor)) = self.draw_row(system, rng).zip(self.draw_row(system, rng)) else {
            return;
        };
        let [loser, winner] = [index, survivor].map(|index| self.row((system, index)).thing);
        if loser == winner || loser.kind != winner.kind {
            return;
        }
        let held = Field::ALL.map(|field| (loser, field, self.row((system, index)).value(field)));
        self.rules.left_behind.extend(held);
        let repointed = self.remove_row(system, index, Some(survivor));
        self.note_side_effects(system, repointed, Value::Reference(loser), Value::Reference(winner));
        self.rules.lineage.join(loser, winner);
        // A survivor with no link takes over the loser's, and its values are then its system's edits.
        if !self.is_linked(system, survivor) {
            self.note_early_echo(
                system,
                winner,
                Field::ALL.map(|field| self.row((system, survivor)).value(field)),
            );
        }
        let [loser, winner] = [index, survivor].map(|index| self.systems[system].id(index));
        self.log(system, format_args!("user merges {loser} into {winner}"));
    }

    /// Carries out the hub's delete of a row, which empties the references to it. A reference that the hub had
    /// resolved must survive in the record, so that a restore can bring it back. Any other came too late, and need
    /// not.
    fn take_delete(&mut self, system: usize, index: usize) -> CheckResult {
        let gone = Value::Reference(self.row((system, index)).thing);
        let (theirs, kind) = (&self.systems[system], self.row((system, index)).thing.kind);
        let final_record =
            self.node.repo.records(kind.name()).linked(theirs.profile.name, &theirs.id(index)).ok();
        let final_record = final_record.map(|record| Value::Reference(self.record_thing(kind, &record.id)));
        let now = self.node.env().seconds;
        for row in self.systems[system].rows.iter().filter(|row| !row.is_deleted) {
            for field in Field::ALL.into_iter().filter(|&field| row.value(field) == gone) {
                if row.has_unheard_edit(field, now) {
                    self.truth.excuse(row.thing, field, gone, EditStatus::OverwrittenUnheard);
                }
            }
        }
        for cell @ (row, field) in self.remove_row(system, index, None) {
            let (theirs, kind) = (&self.systems[system], row.kind);
            let id = theirs.shown(Value::Reference(row));
            let record = self
                .node
                .repo
                .records(kind.name())
                .linked(theirs.profile.name, id.as_str().unwrap_or_default());
            let resolved = record.ok().filter(|record| {
                record.fields.get(field.name()).is_some_and(|shown| item_of(shown)["record"].is_string())
            });
            let golden = resolved.map(|record| self.golden(kind, &record, field)).transpose()?;
            let is_resolved = golden.is_some() && golden == final_record;
            self.note_side_effects(
                system,
                vec![cell],
                if is_resolved { Value::Empty } else { gone },
                Value::Empty,
            );
        }
        Ok(())
    }
}
