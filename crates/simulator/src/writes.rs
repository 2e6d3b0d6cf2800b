//! A system carries out a delivery, and notices what it should never have been sent.

use crosstie_hub::{Acknowledgement, RequestResult, view::RequestView};
use serde_json::json;

use crate::{
    CheckResult,
    setup::{Field, Kind, Tidying},
    system::Tick,
    truth::{EditStatus, Value, item_of},
    world::{Rules, World},
};

pub struct Delivery {
    pub id: String,
    pub requests: Vec<RequestView>,
    /// The hub made it no earlier than this.
    pub asked_at: Tick,
}

/// What a request writes.
pub type Values = Vec<(Field, Value)>;

/// The index of the row that was written, or the system's reason for writing nothing.
pub type Attempt = Result<usize, &'static str>;

impl<R: Rules> World<'_, R> {
    /// Carries out a delivery, and returns the acknowledgement. `is_down` says which requests meet a passing fault.
    pub fn answer(
        &mut self,
        (system, kind): (usize, Kind),
        delivery: &Delivery,
        mut is_down: impl FnMut() -> bool,
    ) -> CheckResult<Acknowledgement> {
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
            let attempt = if is_down() {
                Err("down")
            } else if let Some(values) = self.values(system, kind, request, delivery.asked_at)? {
                R::write(self, (system, kind), request, values, delivery.asked_at)?
            } else {
                Err("it refers to a deleted row")
            };
            let (id, fields) = (request.entity_id.as_deref().unwrap_or_default(), json!(request.fields));
            self.log(system, format_args!("takes {} {id} {fields}: {attempt:?}", request.op));
            let (target, mut result) =
                (&mut self.systems[system], RequestResult { key: request.key.clone(), ..Default::default() });
            match attempt {
                Ok(index) => {
                    result.entity_id = target.profile.names_creates.then(|| target.id(index).into());
                    result.at =
                        target.profile.keeps_time.then(|| target.stamp(target.rows[index].changed_at));
                    let stored = Field::ALL
                        .map(|field| (field.name().into(), target.stored(&target.rows[index], field)));
                    result.stored =
                        (target.profile.tidying == Tidying::Openly).then(|| stored.into_iter().collect());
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

    /// The row that a request names.
    pub fn addressed_row(&self, system: usize, id: &str) -> CheckResult<usize> {
        let system = &self.systems[system];
        system
            .index_of(id)
            .ok_or_else(|| format!("{} was sent a request for {id}, which it never had", system.profile.name))
    }

    pub fn update_row(
        &mut self,
        (system, index): (usize, usize),
        values: Values,
        asked_at: Tick,
        now: Tick,
    ) -> Attempt {
        let target = &mut self.systems[system];
        let row = &mut target.rows[index];
        let (changes, repeats): (Vec<_>, Vec<_>) =
            values.into_iter().partition(|&(field, value)| row.value(field) != value);
        if row.is_deleted {
            return Err("no such row");
        }
        if target.profile.guards_edits && changes.iter().any(|&(field, _)| row.has_unheard_edit(field, now)) {
            return Err("it has an edit that the hub has not heard of");
        }
        for (field, value) in repeats {
            if row.has_unheard_edit(field, asked_at) {
                self.truth.excuse(row.thing, field, value, EditStatus::SameAsCrossingWrite);
            }
        }
        for (field, value) in changes {
            if row.has_unheard_edit(field, now) {
                self.truth.excuse(row.thing, field, row.value(field), EditStatus::OverwrittenUnheard);
            }
            row.set(field, value, now, false);
        }
        row.changed_at = now;
        Ok(index)
    }

    /// The values that a request writes. None if it refers to a row that was deleted too recently for the hub to
    /// know, which the system refuses but which is no fault of the hub's.
    fn values(
        &self,
        system: usize,
        kind: Kind,
        request: &RequestView,
        asked_at: Tick,
    ) -> CheckResult<Option<Values>> {
        let (theirs, mut values) = (&self.systems[system], Vec::new());
        for field in Field::ALL {
            let Some(sent) = request.fields.get(field.name()).map(item_of) else { continue };
            let value = match (sent.as_str(), field.target(kind)) {
                (None, _) if sent.is_null() => Value::Empty,
                (None, _) => return Err(format!("nobody wrote {sent}")),
                (Some(text), None) => Value::of_text(text).ok_or_else(|| format!("nobody wrote {text}"))?,
                (Some(id), Some(target)) => {
                    let dangling =
                        || format!("{} was sent a dangling reference, to {id}", theirs.profile.name);
                    let index = theirs.index_of(id).ok_or_else(dangling)?;
                    let row = &theirs.rows[index];
                    if row.thing.kind != target
                        || row.is_deleted
                            && row.was_heard(row.changed_at, asked_at)
                            && !R::was_delete_waiting(self, system, index, asked_at)?
                    {
                        return Err(dangling());
                    }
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
