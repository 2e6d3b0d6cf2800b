//! What people do in their own systems.

use fastrand::Rng;

use crate::{
    setup::Field,
    system::Row,
    truth::{Author, Edit, Standing, Thing, Value},
    world::{Rules, World},
};

impl<R: Rules> World<'_, R> {
    /// Enters a row, under the name of this thing or of another.
    pub fn enter(&mut self, system: usize, thing: Thing, name: Thing, rng: &mut Rng) {
        let values = Field::ALL.map(|field| (field, self.draw_value(system, thing, field, rng)));
        for (field, value) in values {
            let standing = if value == Value::Empty { Standing::Blank } else { Standing::Owed };
            self.truth.edits.push(Edit {
                thing,
                field,
                over: Value::Empty,
                value,
                author: Author::User(system),
                standing,
            });
        }
        let now = self.tick();
        self.systems[system].rows.push(Row { name: Some(name), ..Row::new(thing, values, false, now) });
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

        self.truth.edits.push(Edit {
            thing,
            field,
            over: row.value(field),
            value,
            author: Author::User(system),
            standing,
        });
        row.set(field, value, Some(now));
        row.changed_at = now;
        let (id, value) = (self.systems[system].id(place), self.systems[system].shown(value));
        self.tell(system, format_args!("user sets {} of {id} to {value}", field.name()));
    }

    /// Records what a system did by itself to the references to a row that has gone.
    pub fn note_side_effects(
        &mut self,
        system: usize,
        cells: Vec<(Thing, Field)>,
        over: Value,
        value: Value,
    ) {
        let (author, standing) = (Author::User(system), Standing::Blank);
        self.truth.edits.extend(cells.into_iter().map(|(thing, field)| Edit {
            thing,
            field,
            over,
            value,
            author,
            standing,
        }));
    }

    pub fn is_linked(&self, system: usize, place: usize) -> bool {
        let system = &self.systems[system];
        self.node
            .repo
            .linked_record(system.rows[place].thing.kind.name(), system.habits.name, &system.id(place))
            .is_ok()
    }

    pub fn draw_row(&self, system: usize, rng: &mut Rng) -> Option<usize> {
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
