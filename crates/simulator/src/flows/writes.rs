//! How the simulated systems take a write. Each write is checked as it lands, so no later report can excuse a wrong
//! one.

use crosstie_connect::{Change, Fault, UnansweredCause, Write, Written};
use serde_json::{Value as Json, json};

use super::{
    Misbehaviour,
    model::extend,
    plan::{CreateRecovery, Role, Table, TableKind},
    systems::{FaultMode, SimulatedSystems, TableRow, Writer, brief},
    truth::{TaggedThing, ThingState},
};
use crate::CheckResult;

/// This leaves room for a create, its references, and a few retries after users' edits.
const MAX_WRITES_TO_A_ROW_IN_A_RUN: usize = 12;

impl SimulatedSystems {
    pub fn write(&mut self, table: Table, write: &Write) -> Result<Written, Fault> {
        self.before_call(table, "write")?;
        let what = match &write.change {
            Change::Create => format!("CREATE {}", brief(&write.payload)),
            Change::Repeat => format!("CREATE again {}", brief(&write.payload)),
            Change::Update(id) => format!("UPDATE {id} {}", brief(&write.payload)),
            Change::Delete(id) => format!("DELETE {id}"),
        };
        self.count_and_log(table, "writes", format!("{what} for {}", write.key));
        let times = self.traffic.writes.entry((table, write.key.to_string())).or_default();
        *times += 1;
        if *times > MAX_WRITES_TO_A_ROW_IN_A_RUN {
            self.break_promise(format!(
                "traffic never ends: one run writes {} to {table} again and again",
                write.key
            ));
        }
        let answer = self.carry_out(table, write);
        self.log(table, format!("  answers {}", answer.as_ref().map_or_else(Fault::to_string, brief)));
        let answer = answer?;
        if self.faults_one_in(8) {
            let silence = [UnansweredCause::Lost, UnansweredCause::TimedOut, UnansweredCause::ServerError]
                [self.rng.usize(..3)];
            self.count_and_log(table, "answers lost", format!("  but the hub gets no answer ({silence:?})"));
            return Err(Fault::Unanswered(silence, "no answer".into()));
        }
        if self.faults_one_in(25) {
            self.log(table, "  and the hub dies before it hears that");
            self.env.get().kill();
        }
        Ok(Written { id: answer["id"].as_str().map(Into::into), answer })
    }

    fn carry_out(&mut self, table: Table, write: &Write) -> Result<Json, Fault> {
        let (profile, request) = (self.profile(table), (table, write.idempotency_key.to_string()));
        if let Some(first) = self.answered.get(&request).filter(|_| write.id().is_none()).cloned() {
            self.log(table, "  it has seen this idempotency key, and does nothing");
            return Ok(first);
        }
        let parent = table.parent().filter(|_| write.payload["parent"].is_string());
        if parent.is_some_and(|parent| self.row_named(parent, &write.payload["parent"]).is_none())
            && profile.role == Role::Contributes
        {
            return Err(Fault::Refused("there is no such parent".into()));
        }
        let Some(id) = write.id() else {
            let (answer, is_kept) = self.take_create(table, write);
            if profile.create_recovery == CreateRecovery::Idempotent && is_kept {
                self.answered.insert(request, answer.clone());
            }
            return Ok(answer);
        };
        let is_delete = matches!(write.change, Change::Delete(_));
        let Some(at) = self.find(table, id).filter(|&at| self.rows[at].fields["survivor"].is_null()) else {
            return if is_delete { Ok(Json::Null) } else { Err(Fault::Gone("404".into())) };
        };
        if write.as_read.as_ref().is_some_and(|read| read.fields != self.rows[at].fields) {
            return Err(Fault::Changed);
        }
        if self.does_now(table, Misbehaviour::RollBack) {
            // An answer that showed the new values would make the old ones, when read, look like an edit.
            self.count_and_log(table, "writes rolled back", "  it is rolled back");
            return Ok(Json::Null);
        }
        if self.rows[at].is_locked || self.does_now(table, Misbehaviour::RefuseQuietly) {
            self.count_and_log(table, "writes refused quietly", "  it is refused, and nothing says so");
        } else if is_delete || write.payload["inactive"] == true {
            self.take_delete(at);
        } else {
            self.take_update(at, &write.payload);
        }
        Ok(if profile.answers_with_row && !is_delete { self.rows[at].fields.clone() } else { Json::Null })
    }

    fn does_now(&mut self, table: Table, misbehaviour: Misbehaviour) -> bool {
        self.plan.has_in(table.system, misbehaviour)
            && self.fault_mode != FaultMode::Healing
            && self.rng.u8(..3) == 0
    }

    /// Returns the answer, and whether the row is there.
    fn take_create(&mut self, table: Table, Write { key, payload, .. }: &Write) -> (Json, bool) {
        let Some(thing) = self.truth.thing_tagged(&payload["tag"]) else {
            self.break_promise(format!("the hub makes a row in {table} that is no thing: {payload}"));
            return (Json::Null, false);
        };
        let first = *self.record_ids.entry(key.to_string()).or_insert(thing);
        if first != thing {
            self.break_promise(format!(
                "a record ID is given to two things: {key}, to {first} and to {thing}"
            ));
        }
        let verdict =
            self.check_is_first(table, thing).and_then(|()| self.check_values(table, thing, payload));
        verdict.unwrap_or_else(|how| self.break_promise(how));
        let stored = self.tidy(table, payload);
        let at = self.insert(table, thing, stored, Writer::Hub);
        self.reuse_an_id(at, Writer::Hub);
        let row = &self.rows[at];
        let answer =
            if self.profile(table).answers_with_row { row.fields.clone() } else { json!({"id": row.id()}) };
        let is_rolled_back = self.does_now(table, Misbehaviour::RollBack);
        if is_rolled_back {
            self.count_and_log(table, "writes rolled back", "  it is rolled back");
            self.rows.remove(at);
        }
        (answer, !is_rolled_back)
    }

    fn take_update(&mut self, at: usize, payload: &Json) {
        let TableRow { table, thing, .. } = self.rows[at];
        let mut verdict = self.check_values(table, thing, payload);
        if payload["inactive"] == false && !self.rows[at].is_live() {
            verdict = verdict.and_then(|()| self.check_is_first(table, thing));
            self.rows[at].deactivated_by = None;
        }
        verdict.unwrap_or_else(|how| self.break_promise(how));
        self.excuse_unread_edits(at, |field| payload.get(field).is_some());
        let stored = self.tidy(table, payload);
        extend(&mut self.rows[at].fields, stored);
        self.renew_key(at, Writer::Hub);
        self.touch(at, Writer::Hub);
    }

    fn take_delete(&mut self, at: usize) {
        let TableRow { table, thing, .. } = self.rows[at];
        if !self.rows[at].is_live() {
            return;
        }
        if self.truth[thing].state == ThingState::Live && !self.rows[at].is_left_over {
            let id = self.rows[at].id();
            self.break_promise(format!(
                "a live row is deleted: {id} ({thing}) in {table}, which no user deleted"
            ));
        }
        self.excuse_unread_edits(at, |_| true);
        self.delete(at, Writer::Hub);
    }

    fn tidy(&mut self, table: Table, payload: &Json) -> Json {
        let mut stored = payload.clone();
        for field in ["a", "b", "c"] {
            if let Some(text) = payload[field].as_str() {
                stored[field] = self.profile(table).tidied(text).into();
            }
        }
        if stored != *payload {
            self.tally.count("values tidied", 1);
        }
        stored
    }

    /// Excuses the edits that a write replaces before any flow has read them. That is unavoidable only in a system
    /// that has no conditional writes.
    fn excuse_unread_edits(&mut self, at: usize, is_replaced: impl Fn(&str) -> bool) {
        let TableRow { table, thing, fields, unread, .. } = self.rows[at].clone();
        if self.profile(table).rereads {
            return;
        }
        for field in unread.into_iter().filter(|field| is_replaced(field)) {
            let edit = self.truth.edit_in(&fields[field]);
            let facts = &mut self.truth[thing];
            let was_last = match field {
                "parent" => facts.last_parent.take().is_some(),
                _ => facts.last_edits.get(field) == edit.as_ref() && facts.last_edits.remove(field).is_some(),
            };
            if was_last {
                self.excuse("an edit that a write without a condition replaced unread", &fields[field]);
            }
        }
    }

    fn check_is_first(&self, table: Table, thing: TaggedThing) -> CheckResult {
        match self.live_rows_of(table, thing).next() {
            Some(row) => Err(format!("a duplicate is made: {table} already has {thing}, as {}", row.id())),
            None => Ok(()),
        }
    }

    /// Whatever is written to a row must be something that a user gave that very thing.
    fn check_values(&self, table: Table, thing: TaggedThing, payload: &Json) -> CheckResult {
        let mixed_up = |value: &Json, owner: &str| {
            Err(format!(
                "a row is turned into another thing: {thing} in {table} is given {value}, of {owner}"
            ))
        };
        if payload.get("tag").is_some_and(|tag| self.truth.thing_tagged(tag) != Some(thing)) {
            return mixed_up(&payload["tag"], "another thing");
        }
        for value in ["a", "b", "c"].map(|field| &payload[field]) {
            let Some(edit) = self.truth.edit_in(value) else { continue };
            let (owner, text) = (self.truth.owner_of(edit), self.truth.text_of(edit));
            if owner != thing {
                return mixed_up(value, &owner.to_string());
            }
            if *value != text && *value != self.profile(table).tidied(text) {
                return Err(format!(
                    "a tidied value spreads: {table} is given {value}, which was entered as {text}"
                ));
            }
        }
        let parent = table.parent().and_then(|parents| self.row_named(parents, &payload["parent"]));
        match parent.filter(|_| payload["parent"].is_string()) {
            Some(parent) if !self.truth[thing].all_parents.contains(&parent.thing) => {
                let noun = if table.kind == TableKind::Orders { "buyer" } else { "account" };
                Err(format!("a reference goes astray: {thing} in {table} gets the {noun} {}", parent.thing))
            }
            _ => Ok(()),
        }
    }
}
