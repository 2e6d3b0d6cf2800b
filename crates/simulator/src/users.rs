//! What users do in their own systems, in the `things` and `stewards` histories.

use fastrand::Rng;

use crate::{
    CheckResult,
    setup::{Clock, Field},
    system::Row,
    truth::{Author, Edit, EditStatus, Thing, Value},
    world::{Rules, World},
};

impl<R: Rules> World<'_, R> {
    /// Enters a row, under the name of this thing or of another.
    pub fn enter(&mut self, system: usize, thing: Thing, name: Thing, rng: &mut Rng) {
        let values = Field::ALL.map(|field| (field, self.draw_value(system, thing, field, rng)));
        let now = self.tick();
        for (field, value) in values {
            let status = if value == Value::Empty { EditStatus::Blank } else { EditStatus::MustSurvive };
            self.truth.edits.push(Edit {
                thing,
                field,
                over: Value::Empty,
                value,
                author: Author::User(system),
                status,
                at: now,
            });
        }
        self.systems[system].rows.push(Row { name: Some(name), ..Row::new(thing, values, false, now) });
        let entity = self.systems[system].entity(self.systems[system].rows.len() - 1);
        self.log(system, format_args!("user creates {entity}"));
    }

    pub fn edit(&mut self, system: usize, rng: &mut Rng) -> CheckResult {
        let Some(index) = self.draw_row(system, rng) else { return Ok(()) };
        let (thing, field) = (self.systems[system].rows[index].thing, Field::ALL[rng.usize(..4)]);
        let value = self.draw_value(system, thing, field, rng);
        // Users never go back to an earlier value. Between two exports, that would be an edit which no hub could
        // see.
        if self.systems[system].rows[index].cells[&field].held_since(value).is_some() {
            return Ok(());
        }
        // A source that the hub has never known to hold a value cannot erase it.
        let is_blank = value == Value::Empty && !self.is_linked(system, index);
        let status = if is_blank { EditStatus::Blank } else { EditStatus::MustSurvive };
        let now = self.tick();
        let row = &mut self.systems[system].rows[index];
        let was_heard = !row.has_unheard_change() && row.misdated_at != Some(row.changed_at);
        self.truth.edits.push(Edit {
            thing,
            field,
            over: row.value(field),
            value,
            author: Author::User(system),
            status,
            at: now,
        });
        row.set(field, value, now, true);
        row.changed_at = now;
        let (id, value) = (self.systems[system].id(index), self.systems[system].shown(value));
        self.log(system, format_args!("user sets {} of {id} to {value}", field.name()));
        // A wrong time is sent only if the hub has heard the row's last version with its true time. No hub could
        // put the two in order otherwise.
        let profile = self.systems[system].profile;
        if profile.keeps_time && profile.clock == Clock::Leaping && was_heard && rng.u8(..3) == 0 {
            self.send_with_wrong_time(system, index)?;
        }
        Ok(())
    }

    /// Records what a system did by itself to the references to a row that has gone.
    pub fn note_side_effects(
        &mut self,
        system: usize,
        cells: Vec<(Thing, Field)>,
        over: Value,
        value: Value,
    ) {
        let (author, status, at) = (Author::User(system), EditStatus::Blank, self.tick());
        self.truth.edits.extend(cells.into_iter().map(|(thing, field)| Edit {
            thing,
            field,
            over,
            value,
            author,
            status,
            at,
        }));
    }

    /// Deletes a row, or merges it into `survivor`. Returns the cells that referred to it.
    pub fn remove_row(
        &mut self,
        system: usize,
        index: usize,
        survivor: Option<usize>,
    ) -> Vec<(Thing, Field)> {
        let (now, row) = (self.tick(), &self.systems[system].rows[index]);
        for field in Field::ALL {
            if row.has_unheard_edit(field, now) {
                self.truth.excuse(row.thing, field, row.value(field), EditStatus::DeletedUnheard);
            }
        }
        self.truth.deleted.insert(row.thing);
        self.systems[system].delete(index, survivor, now)
    }

    pub fn is_linked(&self, system: usize, index: usize) -> bool {
        let system = &self.systems[system];
        self.node
            .repo
            .records(system.rows[index].thing.kind.name())
            .linked(system.profile.name, &system.id(index))
            .is_ok()
    }

    pub fn draw_row(&self, system: usize, rng: &mut Rng) -> Option<usize> {
        rng.choice(self.systems[system].live_rows().map(|(index, _)| index).collect::<Vec<_>>())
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
