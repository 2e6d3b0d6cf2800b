//! What the systems' users do: create, edit and delete.

use serde_json::json;

use super::{
    Misbehaviour,
    plan::{Role, SHOP, Table, TableKind},
    systems::{LinkState, SimulatedSystems, TableRow, Writer, brief},
    truth::{TaggedThing, ThingState},
};

impl SimulatedSystems {
    pub fn let_a_user_act(&mut self) {
        let table = self.table_with_users();
        let roll = self.rng.u8(..10);
        let chosen = self.choose(|systems, row| row.table == table && systems.may_edit(row));
        match (roll, chosen) {
            (0, _) | (_, None) => self.create(table, false),
            (1, _) if self.truth.things().len() < 6 => self.create(table, false),
            (2, Some(at)) if self.may_delete(&self.rows[at]) => self.delete_thing(at),
            (3, Some(at)) if self.change_parent(at) => {}
            (4 | 7, Some(at)) if self.plan.has(Misbehaviour::AddField) => self.edit(at, "c"),
            // A key that a user changes in its own system is a renumbered row.
            (4..7, Some(at)) if !self.plan.has_key_of_parts(table) => self.edit(at, "a"),
            (_, Some(at)) => self.edit(at, "b"),
        }
    }

    pub fn table_with_users(&mut self) -> Table {
        let kind = self.plan.kinds[self.rng.usize(..self.plan.kinds.len())];
        let contributors =
            self.plan.profiles.iter().filter(|profile| profile.role == Role::Contributes).count();
        Table { system: if kind == TableKind::Orders { SHOP } else { self.rng.usize(..contributors) }, kind }
    }

    pub fn create(&mut self, table: Table, reuses_an_id: bool) {
        let (thing, profile) = (self.truth.add(table.kind), self.profile(table));
        let a = self.truth.edit(thing, "a", |text| profile.tidied(text));
        let at = self.insert(table, thing, json!({"tag": thing.to_string(), "a": a}), Writer::User);
        if reuses_an_id {
            self.reuse_an_id(at, Writer::User);
        }
        self.give_parent(at);
        self.count_and_log(table, "things", format!("a user makes {}", brief(&self.rows[at].fields)));
    }

    pub fn may_edit(&self, row: &TableRow) -> bool {
        let is_wanted =
            self.truth[row.thing].state != ThingState::Deleted || self.plan.has(Misbehaviour::CrossDeletes);
        is_wanted && row.is_live() && !row.is_archived && row.link != LinkState::Twin
    }

    pub fn edit(&mut self, at: usize, field: &'static str) {
        let (table, thing) = (self.rows[at].table, self.rows[at].thing);
        let profile = self.profile(table);
        let text = self.truth.edit(thing, field, |text| profile.tidied(text));
        self.rows[at].fields[field] = text.into();
        self.note_edit(at, field);
    }

    fn change_parent(&mut self, at: usize) -> bool {
        let has_changed = self.give_parent(at);
        if has_changed {
            self.note_edit(at, "parent");
        }
        has_changed
    }

    /// Gives a row a parent, and returns whether there was one to give. It is never one that the thing has had,
    /// since going back to an earlier value looks just like a write that was not taken.
    fn give_parent(&mut self, at: usize) -> bool {
        let (parents, thing) = (self.rows[at].table.parent(), self.rows[at].thing);
        let Some(parent) = self.choose(|systems, row| {
            Some(row.table) == parents
                && row.is_live()
                && matches!(row.link, LinkState::Missing | LinkState::Made)
                && !systems.truth[thing].all_parents.contains(&row.thing)
        }) else {
            return false;
        };
        self.rows[at].fields["parent"] = self.rows[parent].id().into();
        self.truth.set_parent(thing, self.rows[parent].thing);
        true
    }

    fn note_edit(&mut self, at: usize, field: &'static str) {
        self.touch(at, Writer::User);
        let row = &mut self.rows[at];
        row.unread.insert(field);
        let what = format!("a user sets {field} of {} ({}) to {}", row.id(), row.thing, row.fields[field]);
        self.count_and_log(self.rows[at].table, "edits", what);
    }

    pub fn may_delete(&self, row: &TableRow) -> bool {
        if row.table.kind == TableKind::Orders {
            return true;
        }
        let facts = &self.truth[row.thing];
        // Were a thing deleted twice and reactivated once, nothing would say whether it should live.
        let is_wanted_gone = match facts.state {
            ThingState::Live | ThingState::Unknowable => true,
            ThingState::Deleted => !self.plan.has(Misbehaviour::SoftDelete),
            ThingState::Reactivated => false,
        };
        row.is_live()
            && row.link == LinkState::Made
            && is_wanted_gone
            && !self.has_misleading_row(row.thing)
            && (self.is_up_to_date(row) || self.plan.has(Misbehaviour::CrossDeletes))
    }

    fn is_up_to_date(&self, row: &TableRow) -> bool {
        let facts = &self.truth[row.thing];
        let parent = row.table.parent().and_then(|parents| self.row_named(parents, &row.fields["parent"]));
        let last_parent = facts.last_parent.filter(|&last| self.truth[last].state != ThingState::Deleted);
        last_parent.is_none_or(|last| parent.is_some_and(|parent| parent.thing == last))
            && facts
                .last_edits
                .iter()
                .all(|(&field, &edit)| self.truth.edit_in(&row.fields[field]) == Some(edit))
    }

    pub fn has_misleading_row(&self, thing: TaggedThing) -> bool {
        self.rows
            .iter()
            .any(|row| row.thing == thing && matches!(row.link, LinkState::Misleading | LinkState::Twin))
    }

    pub fn delete_thing(&mut self, at: usize) {
        let TableRow { table, thing, fields, .. } = self.rows[at].clone();
        self.count_and_log(table, "deletes", format!("a user deletes {} ({thing})", self.rows[at].id()));
        // Whoever deletes a row gives up the values that it shows.
        let mut unseen = std::mem::take(&mut self.truth[thing].last_edits);
        unseen.retain(|&field, &mut edit| self.truth.edit_in(&fields[field]) != Some(edit));
        (self.truth[thing].state, self.truth[thing].last_edits) = (ThingState::Deleted, unseen);
        self.truth[thing].last_parent = None;
        if table.kind == TableKind::Orders {
            self.deactivate(at, Writer::User);
        } else {
            self.delete(at, Writer::User);
        }
    }
}
