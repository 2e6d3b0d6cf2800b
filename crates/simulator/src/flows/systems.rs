//! The simulated systems' tables, and the trace of what happens to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    sync::Arc,
};

use crosstie_model::flow::join_key;
use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::{
    Misbehaviour,
    model::extend,
    plan::{ApiProfile, KEY_PARTS, Plan, Role, Table, TableKind},
    truth::{FlowTruth, TaggedThing, ThingState},
};
use crate::{Tally, node::SharedEnvironment, system::timestamp};

pub struct SimulatedSystems {
    pub plan: Plan,
    pub env: Arc<SharedEnvironment>,
    pub rng: Rng,
    pub truth: FlowTruth,
    /// The rows of every table, oldest first.
    pub rows: Vec<TableRow>,
    serials: u32,
    /// Every thing that an ID has stood for.
    pub holders: BTreeMap<(Table, String), BTreeSet<TaggedThing>>,
    /// The thing that each record ID has been sent out for, by any hub.
    pub record_ids: BTreeMap<String, TaggedThing>,
    pub freed_ids: Vec<FreedId>,
    /// The answers that idempotent systems keep, by their keys.
    pub answered: BTreeMap<(Table, String), Json>,
    pub list_faults: BTreeMap<Table, ListFault>,
    /// By how many seconds a system's times of change are wrong.
    pub clock_errors: BTreeMap<(usize, Writer), i64>,
    /// The rows of the system that has taken a backup.
    pub backup: Option<Vec<TableRow>>,
    pub fault_mode: FaultMode,
    pub traffic: Traffic,
    /// The first thing that the hub did which breaks the promise, whatever happens later.
    pub broken: Option<String>,
    pub trace: Vec<String>,
    pub tally: Tally,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultMode {
    /// Calls fail, and users act between any two.
    Faulty,
    /// Calls work, though systems still misbehave.
    Calm,
    /// Only those faults are left that last until someone is told of them.
    Healing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Writer {
    User,
    Hub,
}

/// What the present run has asked of the systems.
#[derive(Default)]
pub struct Traffic {
    pub calls: usize,
    /// How many writes each record or item has had.
    pub writes: BTreeMap<(Table, String), usize>,
    /// The rows as they were when the run began. It could have read these before any write.
    pub rows_at_start: BTreeMap<Serial, Json>,
}

/// Tells rows apart, whatever their IDs are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Serial(pub u32);

#[derive(Clone)]
pub struct TableRow {
    pub serial: Serial,
    pub table: Table,
    pub thing: TaggedThing,
    pub fields: Json,
    pub made_at: i64,
    pub link: LinkState,
    /// A flow has read it, in a list or by its ID.
    pub was_read: bool,
    /// The fields that a user has edited since a flow last read it.
    pub unread: BTreeSet<&'static str>,
    pub deactivated_by: Option<Writer>,
    pub is_archived: bool,
    /// Writes to it are answered as successes, and do nothing.
    pub is_locked: bool,
    /// Its thing was deleted and has been entered again, and the hub has yet to link it to the new record.
    pub is_left_over: bool,
}

/// What the hub has made of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkState {
    /// It is not linked yet. Users do not delete such a row, since the hub could not learn of that.
    Missing,
    /// It is not linked yet, and its ID is misleading. Meanwhile users neither delete its thing nor refer to it,
    /// since the flow that reads such a change may run before the flow that would show what the ID now means.
    Misleading,
    /// A user has entered it as a second row of its thing.
    Twin,
    /// It is linked to its thing's record.
    Made,
}

/// The ID of a deleted row, in a system that reuses them.
pub struct FreedId {
    pub table: Table,
    pub id: String,
    /// The hub can notice the reuse: a new row will lack the key that this one had, and a match rule will tell them
    /// apart.
    pub is_detectable: bool,
    /// A run has ended since, so the next one reads the table before it writes.
    pub has_run_since: bool,
    /// The hub knows that the row is gone, and has nothing left to send it.
    pub is_known_gone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListFault {
    EndsAfter(usize),
    Skips(Serial),
    /// Another row is shown twice, in this one's place.
    Replaces(Serial),
}

impl TableRow {
    pub fn id(&self) -> &str {
        self.fields["id"].as_str().unwrap_or_default()
    }

    pub fn is_live(&self) -> bool {
        self.fields["inactive"] != true
    }

    pub fn read(&mut self) -> Json {
        self.was_read = true;
        self.unread.clear();
        self.fields.clone()
    }
}

/// A row or a payload in few words.
pub fn brief(fields: &Json) -> String {
    let Some(members) = fields.as_object() else { return "nothing".into() };
    let show = |(name, value): (&String, &Json)| match value {
        Json::Bool(false) => None,
        Json::String(text) => Some(format!("{name}={text}")),
        other => Some(format!("{name}={other}")),
    };
    format!("{{{}}}", members.iter().filter_map(show).collect::<Vec<_>>().join(" "))
}

impl SimulatedSystems {
    pub fn new(plan: Plan, env: Arc<SharedEnvironment>) -> Self {
        let (truth, rows, holders, freed_ids, answered, list_faults) = Default::default();
        let (record_ids, clock_errors, backup, traffic, broken, tally) = Default::default();
        Self {
            trace: vec![plan.to_string()],
            rng: Rng::with_seed(plan.seed),
            fault_mode: FaultMode::Calm,
            serials: 0,
            plan,
            env,
            truth,
            rows,
            holders,
            record_ids,
            freed_ids,
            answered,
            list_faults,
            clock_errors,
            backup,
            traffic,
            broken,
            tally,
        }
    }

    pub fn profile(&self, table: Table) -> ApiProfile {
        self.plan.profiles[table.system]
    }

    pub fn tick(&self) -> i64 {
        let mut env = self.env.get();
        env.seconds += 1;
        env.seconds
    }

    pub fn rows_in(&self, table: Table) -> impl Iterator<Item = &TableRow> {
        self.rows.iter().filter(move |row| row.table == table)
    }

    pub fn live_rows_of(&self, table: Table, thing: TaggedThing) -> impl Iterator<Item = &TableRow> {
        self.rows_in(table).filter(move |row| row.thing == thing && row.is_live())
    }

    /// The row's index in `rows`, which is valid until a row is removed.
    pub fn find(&self, table: Table, id: &str) -> Option<usize> {
        self.rows.iter().position(|row| row.table == table && row.id() == id)
    }

    /// The index of a random row that fits.
    pub fn choose(&mut self, fits: impl Fn(&Self, &TableRow) -> bool) -> Option<usize> {
        let indexes: Vec<_> = (0..self.rows.len()).filter(|&at| fits(self, &self.rows[at])).collect();
        self.rng.choice(indexes)
    }

    /// The field of a parent that its children name it by.
    pub fn referred_by(&self, table: Table) -> &'static str {
        if self.profile(table).role == Role::ReceivesWithOwnIds { "key" } else { "id" }
    }

    pub fn row_named(&self, table: Table, reference: &Json) -> Option<&TableRow> {
        self.rows_in(table).find(|row| row.fields[self.referred_by(table)] == *reference)
    }

    /// Sets a row's time of change, by its system's own clock.
    pub fn touch(&mut self, at: usize, author: Writer) {
        let error = self.clock_errors.get(&(self.rows[at].table.system, author)).unwrap_or(&0);
        self.rows[at].fields["changed"] = timestamp(self.tick() + error).into();
    }

    pub fn new_id(&mut self, table: Table) -> String {
        self.serials += 1;
        format!("{}{}", &table.source()[..1], self.serials)
    }

    pub fn give_id(&mut self, at: usize, id: String) {
        let row = &mut self.rows[at];
        self.holders.entry((row.table, id.clone())).or_default().insert(row.thing);
        if self.plan.has_key_of_parts(row.table) {
            // A real connector would add this.
            row.fields[join_key(&KEY_PARTS)] = id.as_str().into();
        }
        row.fields["id"] = id.into();
    }

    /// Gives a row the ID that the parts of its key now make, and has its children follow.
    pub fn renew_key(&mut self, at: usize, author: Writer) {
        let TableRow { table, fields, .. } = &self.rows[at];
        let (table, old) = (*table, fields["id"].clone());
        let new = join_key(&KEY_PARTS.map(|part| fields[part].as_str().unwrap_or_default()));
        if self.plan.has_key_of_parts(table) && old != new {
            self.count_and_log(table, "keys changed", format!("  {old} is now {new}"));
            self.repoint_children(table, &old, &new.as_str().into(), author);
            self.give_id(at, new);
        }
    }

    /// Adds a row, and returns its index.
    pub fn insert(&mut self, table: Table, thing: TaggedThing, values: Json, author: Writer) -> usize {
        let mut fields = json!({"id": self.new_id(table), "a": null, "b": null, "inactive": false});
        let is_child = table.kind.parent().is_some_and(|parent| self.plan.kinds.contains(&parent));
        let optional = [
            ("c", self.plan.has(Misbehaviour::AddField)),
            ("parent", is_child),
            ("key", self.profile(table).has_key_field),
            ("survivor", self.plan.has_in(table.system, Misbehaviour::MergeInto)),
        ];
        optional
            .into_iter()
            .filter(|(_, is_there)| *is_there)
            .for_each(|(name, _)| fields[name] = Json::Null);
        extend(&mut fields, values);
        if self.plan.has_key_of_parts(table) {
            fields["no"] = fields["id"].clone();
            fields["id"] = join_key(&KEY_PARTS.map(|part| fields[part].as_str().unwrap_or_default())).into();
        }
        self.rows.push(TableRow {
            serial: Serial(self.serials),
            table,
            thing,
            fields,
            made_at: self.tick(),
            link: LinkState::Missing,
            was_read: false,
            unread: BTreeSet::new(),
            deactivated_by: None,
            is_archived: false,
            is_locked: false,
            is_left_over: false,
        });
        let at = self.rows.len() - 1;
        self.give_id(at, self.rows[at].id().into());
        self.touch(at, author);
        at
    }

    /// Gives a new row the ID of a deleted one, if there is one whose reuse a hub could notice.
    pub fn reuse_an_id(&mut self, at: usize, author: Writer) {
        let table = self.rows[at].table;
        // If the hub's own create gets the ID and its answer is lost, only a reread keeps the hub from writing the
        // old record to the new row.
        let is_read_first =
            |freed: &FreedId| author == Writer::User || freed.has_run_since && self.profile(table).rereads;
        let fits = |freed: &FreedId| {
            freed.table == table && (freed.is_known_gone || freed.is_detectable && is_read_first(freed))
        };
        if let Some(index) = self.freed_ids.iter().position(fits) {
            let FreedId { id, .. } = self.freed_ids.remove(index);
            self.count_and_log(table, "IDs reused", format!("gives the next row the ID {id} again"));
            self.give_id(at, id);
            self.rows[at].link = LinkState::Misleading;
        }
    }

    /// Deletes a row in its system's way.
    pub fn delete(&mut self, at: usize, author: Writer) {
        let table = self.rows[at].table;
        if self.plan.has_in(table.system, Misbehaviour::SoftDelete) {
            self.deactivate(at, author);
            return;
        }
        let row = self.rows.remove(at);
        let referred_by = &row.fields[self.referred_by(table)];
        if author == Writer::User || self.truth[row.thing].state != ThingState::Live {
            let is_child = |child: &&TableRow| {
                child.table.parent() == Some(table) && child.fields["parent"] == *referred_by
            };
            let children: Vec<_> = self
                .rows
                .iter()
                .filter(is_child)
                .map(|one| (one.thing, one.unread.contains("parent")))
                .collect();
            for (child, is_unread) in children {
                let facts = &mut self.truth[child];
                facts.is_orphaned |= facts.last_parent == Some(row.thing);
                if is_unread && facts.last_parent.take_if(|parent| *parent == row.thing).is_some() {
                    self.excuse("a reference that its system emptied before any flow had read it", child);
                }
            }
        }
        if author == Writer::Hub && self.plan.has_in(table.system, Misbehaviour::Cascade) {
            self.delete_children(table, referred_by);
        }
        self.repoint_children(table, referred_by, &Json::Null, author);
        if self.plan.has_in(table.system, Misbehaviour::ReuseIds) {
            // The contacts' flow may run alone, and could not know that an account's ID has changed hands.
            let is_detectable =
                self.plan.has_rule && row.fields["key"].is_string() && table.kind == TableKind::Contacts;
            let id = row.id().into();
            self.freed_ids.push(FreedId {
                table,
                id,
                is_detectable,
                has_run_since: false,
                is_known_gone: false,
            });
        }
    }

    /// Deletes a parent's children with it, but only those that the hub knows as they are, or could have read in
    /// this run. No hub could save the others.
    fn delete_children(&mut self, parents: Table, parent: &Json) {
        let is_child =
            |row: &mut TableRow| row.table.parent() == Some(parents) && row.fields["parent"] == *parent;
        let (profile, at_start) = (self.profile(parents), &self.traffic.rows_at_start);
        let is_known = |row: &TableRow| {
            profile.role != Role::Contributes
                || row.link == LinkState::Made && row.unread.is_empty()
                || !profile.pages_by_offset && at_start.get(&row.serial) == Some(&row.fields)
        };
        let children: Vec<_> = self.rows.extract_if(.., |row| is_child(row) && is_known(row)).collect();
        for child in children {
            self.count_and_log(
                child.table,
                "children deleted with a parent",
                format!("{} goes with it", child.id()),
            );
        }
    }

    pub fn deactivate(&mut self, at: usize, author: Writer) {
        (self.rows[at].fields["inactive"], self.rows[at].deactivated_by) = (true.into(), Some(author));
        self.touch(at, author);
    }

    pub fn repoint_children(&mut self, table: Table, from: &Json, to: &Json, author: Writer) {
        for at in 0..self.rows.len() {
            if self.rows[at].table.parent() == Some(table) && self.rows[at].fields["parent"] == *from {
                self.rows[at].fields["parent"] = to.clone();
                self.touch(at, author);
            }
        }
    }

    pub fn count_and_log(&mut self, table: Table, counted_as: &str, what: impl Display) {
        self.tally.count(counted_as, 1);
        self.log(table, what);
    }

    pub fn log(&mut self, table: Table, what: impl Display) {
        self.trace.push(format!("    {table}: {what}"));
    }

    /// Counts something that the checker lets pass because no hub could have known better.
    pub fn excuse(&mut self, name: &str, what: impl Display) {
        self.tally.count(&format!("excused: {name}"), 1);
        self.trace.push(format!("    (excused, as {name}: {what})"));
    }

    pub fn break_promise(&mut self, how: String) {
        self.trace.push(format!("!!! {how}"));
        self.broken.get_or_insert(how);
    }
}
