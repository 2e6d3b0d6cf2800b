//! A system carries out a delivery, and notices what it should never have been sent.

use crosstie_hub::{Acknowledgement, Op, RequestResult, view::RequestView};
use serde_json::json;

use crate::{
    Checked,
    setup::{Field, Kind},
    system::{Row, Tick, timestamp},
    truth::{Standing, Value},
    world::World,
};

pub struct Delivery {
    pub id: String,
    pub requests: Vec<RequestView>,
    /// The hub made it no earlier than this.
    pub asked_at: Tick,
}

/// The row that was written, or the system's reason for writing nothing.
type Attempt = Result<usize, &'static str>;

impl World<'_> {
    /// `is_down` says which requests meet a passing fault.
    pub fn answer(
        &mut self,
        (system, kind): (usize, Kind),
        delivery: &Delivery,
        mut is_down: impl FnMut() -> bool,
    ) -> Checked<Acknowledgement> {
        if let Some(answer) = self.systems[system].answered.get(&delivery.id) {
            return Ok(answer.clone());
        }
        let mut answer = Acknowledgement { delivery: delivery.id.clone(), results: Vec::new() };
        for request in &delivery.requests {
            if self.systems[system].written.contains_key(&request.key) {
                return Err(format!(
                    "the key of a request that succeeded was used again, for {}",
                    json!(request)
                ));
            }
            let attempt =
                if is_down() { Err("down") } else { self.write(system, kind, request, delivery.asked_at)? };
            let (id, fields) = (request.entity_id.as_deref().unwrap_or_default(), json!(request.fields));
            self.tell(system, format_args!("takes {} {id} {fields}: {attempt:?}", request.op));
            let (target, mut result) =
                (&mut self.systems[system], RequestResult { key: request.key.clone(), ..Default::default() });
            match attempt {
                Ok(place) => {
                    result.entity_id = target.habits.names_creates.then(|| target.id(place).into());
                    result.at = target.habits.keeps_time.then(|| timestamp(target.rows[place].changed_at));
                    target.written.insert(request.key.clone(), result.clone());
                }
                Err(error) => result.error = Some(error.into()),
            }
            self.tally.count(&format!("requests: {}", attempt.map_or("failed", |_| request.op.code())), 1);
            answer.results.push(result);
        }
        self.systems[system].answered.insert(delivery.id.clone(), answer.clone());
        Ok(answer)
    }

    fn write(
        &mut self,
        system: usize,
        kind: Kind,
        request: &RequestView,
        asked_at: Tick,
    ) -> Checked<Attempt> {
        let Some(values) = self.values(system, kind, request, asked_at)? else {
            return Ok(Err("it refers to a deleted row"));
        };
        let (now, target) = (self.tick(), &mut self.systems[system]);
        let name = target.habits.name;
        let Some(id) = &request.entity_id else {
            let thing = request.fields["name"]
                .as_str()
                .and_then(|name| self.truth.thing_named(name))
                .ok_or("a create has no name")?;
            return match target.row_for(thing).map(|place| &target.rows[place]) {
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
        let place = target
            .place_of(id)
            .ok_or_else(|| format!("{name} was sent a request for {id}, which it never had"))?;
        let row = &mut target.rows[place];
        let (changes, repeats): (Vec<_>, Vec<_>) =
            values.into_iter().partition(|&(field, value)| row.value(field) != value);
        let is_unheard =
            |row: &Row, field| row.cells[&field].edited_at.is_some_and(|edit| !row.was_heard(edit, now));
        match request.op {
            Op::Delete if !self.truth.deleted.contains(&row.thing) => {
                return Err(format!("{name} was told to delete {}", row.thing));
            }
            Op::Delete if row.is_deleted => {}
            Op::Delete => self.remove_row(system, place),
            _ if row.is_deleted => return Ok(Err("no such row")),
            _ if target.habits.guards_edits && changes.iter().any(|&(field, _)| is_unheard(row, field)) => {
                return Ok(Err("it has an edit that the hub has not heard of"));
            }
            _ => {
                for (field, value) in repeats {
                    if row.cells[&field].edited_at.is_some_and(|edit| !row.was_heard(edit, asked_at)) {
                        self.truth.excuse(row.thing, field, value, Standing::SameAsCrossingWrite);
                    }
                }
                for (field, value) in changes {
                    if is_unheard(row, field) {
                        self.truth.excuse(row.thing, field, row.value(field), Standing::OverwrittenUnheard);
                    }
                    row.set(field, value, None);
                }
                row.changed_at = now;
            }
        }
        Ok(Ok(place))
    }

    /// None if the request refers to a row that was deleted too lately for the hub to know.
    fn values(
        &self,
        system: usize,
        kind: Kind,
        request: &RequestView,
        asked_at: Tick,
    ) -> Checked<Option<Vec<(Field, Value)>>> {
        let (system, mut values) = (&self.systems[system], Vec::new());
        for field in Field::ALL {
            let Some(sent) = request.fields.get(field.name()) else { continue };
            let value = match (sent.as_str(), field.target(kind)) {
                (None, _) => Value::Empty,
                (Some(text), None) => Value::of_text(text).ok_or_else(|| format!("nobody wrote {text}"))?,
                (Some(id), Some(target)) => {
                    let row = (system.place_of(id).map(|place| &system.rows[place]))
                        .filter(|row| {
                            row.thing.kind == target
                                && !(row.is_deleted && row.was_heard(row.changed_at, asked_at))
                        })
                        .ok_or_else(|| {
                            format!("{} was sent a dangling reference, to {id}", system.habits.name)
                        })?;
                    if row.is_deleted {
                        return Ok(None);
                    }
                    Value::Reference(row.thing)
                }
            };
            values.push((field, value));
        }
        Ok(Some(values))
    }
}
