//! What people do in their own systems.

use fastrand::Rng;

use crate::{
    setup::{Field, Kind},
    system::Row,
    truth::{Edit, Standing, Thing, Value},
    world::World,
};

impl World<'_> {
    /// Enters a new thing or, where the hub can match, one that another system has already.
    pub fn create(&mut self, system: usize, rng: &mut Rng) {
        let is_missing = |thing: &&Thing| {
            !self.truth.deleted.contains(thing) && self.systems[system].row_for(**thing).is_none()
        };
        let elsewhere: Vec<_> = self.truth.things.iter().filter(is_missing).copied().collect();
        let thing = match rng.choice(elsewhere).filter(|_| self.setup.matches && rng.u8(..3) == 0) {
            Some(thing) => {
                self.truth.entered_twice.insert(thing);
                thing
            }
            None => {
                let thing = Thing { kind: Kind::ALL[rng.usize(..2)], number: self.truth.things.len() };
                self.truth.things.push(thing);
                thing
            }
        };
        let values = Field::ALL.map(|field| (field, self.draw_value(system, thing, field, rng)));
        for (field, value) in values {
            let standing = if value == Value::Empty { Standing::Blank } else { Standing::Owed };
            self.truth.edits.push(Edit { thing, field, over: Value::Empty, value, system, standing });
        }
        let now = self.tick();
        self.systems[system].rows.push(Row::new(thing, values, false, now));
        let entity = self.systems[system].entity(self.systems[system].rows.len() - 1);
        self.tell(system, format_args!("user creates {entity}"));
    }

    pub fn edit(&mut self, system: usize, rng: &mut Rng) {
        let Some(place) = self.draw_row(system, rng) else { return };
        let (thing, field) = (self.systems[system].rows[place].thing, Field::ALL[rng.usize(..4)]);
        let value = self.draw_value(system, thing, field, rng);
        // Going back to an earlier value is, between two exports, no edit that anyone could see.
        if self.systems[system].rows[place].cells[&field].values.contains(&value) {
            return;
        }
        // A source that the hub has never known to hold a value cannot erase it.
        let is_blank = value == Value::Empty && !self.is_linked(system, place);
        let standing = if is_blank { Standing::Blank } else { Standing::Owed };
        let now = self.tick();
        let row = &mut self.systems[system].rows[place];

        self.truth.edits.push(Edit { thing, field, over: row.value(field), value, system, standing });
        row.set(field, value, Some(now));
        row.changed_at = now;
        self.tell(system, format_args!("user sets {} of {thing} to {value}", field.name()));
    }

    pub fn delete(&mut self, system: usize, rng: &mut Rng) {
        let Some(place) = self.draw_row(system, rng) else { return };
        let (row, habits) = (&self.systems[system].rows[place], self.systems[system].habits);
        let thing = row.thing;
        // The hub cannot tell which row this was if it never learnt the ID, nor whether a second entry revives the thing.
        let is_nameless = row.is_made_by_hub && !habits.names_creates && !self.is_linked(system, place);
        if !is_nameless && !self.truth.entered_twice.contains(&thing) {
            self.truth.deleted.insert(thing);
            self.remove_row(system, place);
            self.tell(system, format_args!("user deletes {thing}"));
        }
    }

    pub fn remove_row(&mut self, system: usize, place: usize) {
        let now = self.tick();
        for (thing, field) in self.systems[system].delete(place, now) {
            self.truth.edits.push(Edit {
                thing,
                field,
                over: Value::Empty,
                value: Value::Empty,
                system,
                standing: Standing::Blank,
            });
        }
    }

    fn is_linked(&self, system: usize, place: usize) -> bool {
        let system = &self.systems[system];
        self.node
            .repo
            .linked_record(system.rows[place].thing.kind.name(), system.habits.name, &system.id(place))
            .is_ok()
    }

    fn draw_row(&self, system: usize, rng: &mut Rng) -> Option<usize> {
        rng.choice(self.systems[system].live_rows().map(|(place, _)| place).collect::<Vec<_>>())
    }

    fn draw_value(&self, system: usize, of: Thing, field: Field, rng: &mut Rng) -> Value {
        let Some(target) = field.target(of.kind) else {
            return if rng.u8(..5) == 0 { Value::Empty } else { Value::Text(self.tick()) };
        };
        let things =
            self.systems[system].live_rows().map(|(_, row)| row.thing).filter(|thing| thing.kind == target);
        rng.choice(things.collect::<Vec<_>>())
            .filter(|_| rng.u8(..4) > 0)
            .map_or(Value::Empty, Value::Reference)
    }
}
