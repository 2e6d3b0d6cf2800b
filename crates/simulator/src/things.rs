//! Histories in which each row is one thing in the real world, of which every system should end up with one row.

use crosstie_hub::{Cause, EntryAction, EntryQuery, Op, Paging, view::RequestView};
use crosstie_model::RawEntity;
use fastrand::Rng;

use crate::{
    CheckResult, Tally,
    history::History,
    setup::Kind,
    system::{Row, Tick},
    truth::{Thing, Value},
    world::{Channel, Rules, TRAFFIC_ROLLS, World},
    writes::{Attempt, Values},
};

const USER_ROLLS: u8 = 30;

#[derive(Default)]
pub struct Things;

impl History for World<'_, Things> {
    fn step(&mut self, rng: &mut Rng) -> CheckResult {
        let channel @ (system, _) = self.begin_step(rng);
        match rng.u8(..USER_ROLLS + TRAFFIC_ROLLS) {
            // There are only a few things, so that edits often collide.
            0..8 if self.truth.things.len() < 3 || rng.u8(..3) == 0 => self.create(system, rng),
            0..29 => self.edit(system, rng)?,
            29 => self.delete(system, rng),
            roll => self.move_traffic(roll - USER_ROLLS, channel, rng)?,
        }
        Ok(())
    }

    fn finish(&mut self) -> CheckResult {
        self.heal(|world| Ok(world.calm_round()? || world.call_steward()?))?;
        self.check()
    }

    fn into_results(self) -> (Tally, Vec<String>) {
        (self.tally, self.trace)
    }
}

impl Rules for Things {
    fn write(
        world: &mut World<Self>,
        (system, _): Channel,
        request: &RequestView,
        values: Values,
        asked_at: Tick,
    ) -> CheckResult<Attempt> {
        let (now, target) = (world.tick(), &mut world.systems[system]);
        let name = target.profile.name;
        let Some(id) = &request.entity_id else {
            let thing = request.fields["name"]
                .as_str()
                .and_then(|name| world.truth.thing_named(name))
                .ok_or("a create has no name")?;
            return match target.row_for(thing).map(|index| &target.rows[index]) {
                Some(row) if row.is_made_by_hub || row.was_heard(0, asked_at) => {
                    Err(format!("{name} was sent a duplicate of {thing}"))
                }
                // A user entered it there too, and the hub could not have known.
                Some(_) => Ok(Err("the name is taken")),
                None => {
                    target.rows.push(Row::new(thing, values, true, now));
                    Ok(Ok(target.rows.len() - 1))
                }
            };
        };
        let index = world.addressed_row(system, id)?;
        let row = &world.systems[system].rows[index];
        match request.op {
            Op::Delete if !world.truth.deleted.contains(&row.thing) => {
                return Err(format!("{name} was told to delete {}", row.thing));
            }
            Op::Delete if row.is_deleted => {}
            Op::Delete => world.delete_row(system, index),
            _ => return Ok(world.update_row((system, index), values, asked_at, now)),
        }
        Ok(Ok(index))
    }
}

impl World<'_, Things> {
    /// Enters a new thing or, where the hub can match, one that another system has already.
    fn create(&mut self, system: usize, rng: &mut Rng) {
        let is_missing = |thing: &&Thing| {
            !self.truth.deleted.contains(thing) && self.systems[system].row_for(**thing).is_none()
        };
        let elsewhere: Vec<_> = self.truth.things.iter().filter(is_missing).copied().collect();
        let thing = match rng.choice(elsewhere).filter(|_| self.setup.matches && rng.u8(..3) == 0) {
            Some(thing) => {
                self.truth.entered_twice.insert(thing);
                thing
            }
            None => self.truth.new_thing(Kind::ALL[rng.usize(..2)]),
        };
        self.enter(system, thing, thing, rng);
    }

    fn delete(&mut self, system: usize, rng: &mut Rng) {
        let Some(index) = self.draw_row(system, rng) else { return };
        let (row, profile) = (&self.systems[system].rows[index], self.systems[system].profile);
        let thing = row.thing;
        // Users avoid two deletes that no hub could get right. If the hub never learnt the row's ID, it cannot tell
        // which record is meant. If the thing was entered twice, it cannot tell whether the second entry brings it
        // back.
        let is_nameless = row.is_made_by_hub && !profile.names_creates && !self.is_linked(system, index);
        if !is_nameless && !self.truth.entered_twice.contains(&thing) {
            self.truth.deletes.push((thing, system));
            self.delete_row(system, index);
            self.log(system, format_args!("user deletes {thing}"));
        }
    }

    fn delete_row(&mut self, system: usize, index: usize) {
        let emptied = self.remove_row(system, index, None);
        self.note_side_effects(system, emptied, Value::Empty, Value::Empty);
    }

    /// Resolves what the hub leaves to a steward in these histories: requests that have failed ten times, children
    /// of deleted things, and outranked entities. Returns whether there was any.
    fn call_steward(&mut self) -> CheckResult<bool> {
        let mut acted = self.retry_failed()? | self.release_orphans()?;
        for (system, kind) in self.channels() {
            let source = Some(self.setup.systems[system].name.into());
            let query = EntryQuery { cause: Some(Cause::OutrankedReference), source, ..Default::default() };
            for entry in self
                .node
                .call_until_done(|repo| repo.quarantine().list(kind.name(), &query, &Paging::all()))?
                .items
            {
                self.node.call_until_done(|repo| {
                    repo.quarantine().act(&entry.id, &EntryAction::Resubmit(RawEntity::default()))
                })?;
                self.log(system, format_args!("steward resubmits {}", entry.entity));
                acted = true;
            }
        }
        Ok(acted)
    }
}
