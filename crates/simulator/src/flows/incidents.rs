//! What a misbehaving system does between two runs. What it does to a call is in `reads` and `writes`.

use serde_json::{Value as Json, json};

use super::{
    Misbehaviour,
    plan::{NAMES, Table, TableKind},
    systems::{LinkState, ListFault, SimulatedSystems, TableRow, Writer, brief},
    truth::{TaggedThing, ThingState},
};

const DAY: i64 = 86_400;

impl SimulatedSystems {
    pub fn misbehave(&mut self, misbehaviour: Misbehaviour, system: usize) {
        let table = Table { system, kind: self.plan.kinds[self.rng.usize(..self.plan.kinds.len())] };
        match misbehaviour {
            Misbehaviour::ReuseIds => self.replace_a_row(table),
            Misbehaviour::Renumber => self.renumber(table),
            // Only contacts are reloaded. If accounts were, contacts would name the wrong accounts, and their flow
            // might run before anything could show that.
            Misbehaviour::Reload => self.reload(Table { system, kind: TableKind::Contacts }),
            Misbehaviour::Merge | Misbehaviour::MergeInto => self.enter_twice_or_merge(table),
            Misbehaviour::Archive => self.archive(table),
            Misbehaviour::CapList | Misbehaviour::SkipRows | Misbehaviour::RepeatRows => {
                self.change_the_list(table, misbehaviour);
            }
            Misbehaviour::RefuseQuietly => self.lock(table),
            Misbehaviour::ClockBehind => self.set_clock(system, -1),
            Misbehaviour::ClockAhead => self.set_clock(system, 1),
            Misbehaviour::ClockGoesBack => self.turn_clock_back(system),
            Misbehaviour::SoftDelete => self.deactivate_or_reactivate(table),
            Misbehaviour::Cascade => {
                self.delete_any(Table { system: usize::from(system == 0), kind: TableKind::Accounts })
            }
            Misbehaviour::CrossDeletes => self.edit_and_delete(),
            Misbehaviour::RestoreSystem => self.back_up_or_restore(system),
            Misbehaviour::EditKeys => {
                self.edit_a_key_part(Table { system: usize::from(system == 0), ..table })
            }
            _ => self.let_a_user_act(),
        }
    }

    fn edit_a_key_part(&mut self, table: Table) {
        if let Some(at) = self.choose(|systems, row| row.table == table && systems.may_edit(row)) {
            self.edit(at, "a");
        }
    }

    /// Whether the hub has linked this row, and its thing is live and has no misleading row anywhere.
    fn is_settled(&self, row: &TableRow) -> bool {
        row.is_live()
            && row.link == LinkState::Made
            && self.truth[row.thing].state == ThingState::Live
            && !self.has_misleading_row(row.thing)
    }

    fn choose_settled(&mut self, table: Table) -> Option<usize> {
        self.choose(|systems, row| row.table == table && systems.is_settled(row))
    }

    fn delete_any(&mut self, table: Table) {
        if let Some(at) = self.choose(|systems, row| row.table == table && systems.may_delete(row)) {
            self.delete_thing(at);
        }
    }

    fn replace_a_row(&mut self, table: Table) {
        self.delete_any(table);
        // If the new thing is entered in another system, it is the hub's own create that gets the freed ID.
        let is_made_here = self.rng.u8(..3) > 0;
        let system = if is_made_here { table.system } else { usize::from(table.system == 0) };
        self.create(Table { system, ..table }, is_made_here);
    }

    fn renumber(&mut self, table: Table) {
        let is_whole_table = self.rng.bool();
        for at in 0..self.rows.len() {
            let row = &self.rows[at];
            let has_key = row.fields["key"].is_string();
            if row.table == table
                && self.is_settled(row)
                && (has_key || self.plan.has_rule)
                && (is_whole_table || self.rng.bool())
            {
                let (old, new) = (self.rows[at].fields["id"].clone(), self.new_id(table));
                self.repoint_children(table, &old, &new.as_str().into(), Writer::User);
                self.move_to(at, new, if has_key { LinkState::Missing } else { LinkState::Misleading });
            }
        }
    }

    fn reload(&mut self, table: Table) {
        let is_moved = |&at: &usize| self.rows[at].table == table && self.is_settled(&self.rows[at]);
        let indexes: Vec<_> = (0..self.rows.len()).filter(is_moved).collect();
        let mut ids: Vec<String> = indexes.iter().map(|&at| self.rows[at].id().into()).collect();
        if ids.len() > 1 {
            ids.rotate_left(1);
            indexes.into_iter().zip(ids).for_each(|(at, id)| self.move_to(at, id, LinkState::Misleading));
        }
    }

    fn move_to(&mut self, at: usize, id: String, link: LinkState) {
        let row = &self.rows[at];
        self.count_and_log(row.table, "rows renumbered", format!("{} ({}) is now {id}", row.id(), row.thing));
        self.give_id(at, id);
        self.rows[at].link = link;
        self.touch(at, Writer::User);
    }

    fn enter_twice_or_merge(&mut self, table: Table) {
        if let Some(twin) = self.choose(|_, row| row.table == table && row.link == LinkState::Twin) {
            let twin_survives = self.rng.u8(..4) > 0;
            return self.merge(twin, twin_survives);
        }
        let Some(at) = self.choose_settled(table) else { return };
        let TableRow { thing, fields, .. } = self.rows[at].clone();
        let twin = self.insert(table, thing, json!({"tag": fields["tag"], "a": fields["a"]}), Writer::User);
        self.rows[twin].link = LinkState::Twin;
        self.count_and_log(
            table,
            "twins",
            format!("a user enters {thing} again: {}", brief(&self.rows[twin].fields)),
        );
        // With no match rule, the hub would rightly take a twin for another thing, so it is merged before any read.
        if !self.plan.has_rule || self.rng.bool() {
            self.merge(twin, true);
        }
    }

    /// Merges a twin and its original. The survivor gets the values of the original, which the hub has kept in
    /// step.
    pub fn merge(&mut self, twin: usize, twin_survives: bool) {
        let TableRow { table, thing, serial, .. } = self.rows[twin];
        let is_original = |row: &TableRow| {
            row.table == table && row.thing == thing && row.serial != serial && row.is_live()
        };
        self.rows[twin].link = LinkState::Misleading;
        let Some(original) = self.rows.iter().position(is_original) else { return };
        let (survivor, loser) = if twin_survives { (twin, original) } else { (original, twin) };
        let TableRow { fields, unread, .. } = self.rows[original].clone();
        for field in ["a", "b", "c", "parent"].into_iter().filter(|field| fields.get(field).is_some()) {
            self.rows[survivor].fields[field] = fields[field].clone();
        }
        self.rows[survivor].unread = unread;
        self.touch(survivor, Writer::User);
        let (from, to) = (self.rows[loser].fields["id"].clone(), self.rows[survivor].fields["id"].clone());
        self.count_and_log(table, "merges", format!("a user merges {from} into {to} ({thing})"));
        self.repoint_children(table, &from, &to, Writer::User);
        if self.plan.has_in(table.system, Misbehaviour::MergeInto) {
            (self.rows[loser].fields["survivor"], self.rows[loser].link) = (to, LinkState::Made);
            self.deactivate(loser, Writer::User);
        } else {
            self.rows.remove(loser);
        }
    }

    fn archive(&mut self, table: Table) {
        let is_idle =
            |row: &TableRow| row.table == table && row.link == LinkState::Made && row.unread.is_empty();
        let Some(at) = self.choose(|_, row| is_idle(row)) else { return };
        self.touch(at, Writer::User);
        let row = &mut self.rows[at];
        row.is_archived = !row.is_archived;
        let what = format!("{} {} the list", row.id(), if row.is_archived { "leaves" } else { "returns to" });
        self.count_and_log(table, "rows archived or brought back", what);
    }

    fn change_the_list(&mut self, table: Table, misbehaviour: Misbehaviour) {
        if self.rng.u8(..3) == 0 && self.list_faults.remove(&table).is_some() {
            return self.log(table, "its list is whole again");
        }
        let Some(at) = self.choose(|_, row| row.table == table) else { return };
        let (serial, id) = (self.rows[at].serial, self.rows[at].id());
        let (fault, what) = match misbehaviour {
            Misbehaviour::SkipRows => (ListFault::Skips(serial), format!("skips {id}")),
            Misbehaviour::RepeatRows => {
                (ListFault::Replaces(serial), format!("repeats a row in place of {id}"))
            }
            _ => {
                let most = self.rng.usize(1..=self.rows_in(table).count());
                (ListFault::EndsAfter(most), format!("ends after {most} rows"))
            }
        };
        self.list_faults.insert(table, fault);
        self.count_and_log(table, "faulty lists", format!("from now on its list {what}"));
    }

    fn lock(&mut self, table: Table) {
        if let Some(at) = self.choose_settled(table) {
            self.rows[at].is_locked = true;
            self.count_and_log(
                table,
                "rows locked",
                format!("from now on writes to {} do nothing", self.rows[at].id()),
            );
        }
    }

    /// A user deletes a thing in another system, and this one will ignore the hub's delete.
    pub fn keep_a_deleted_row(&mut self, table: Table) {
        let Some(kept) = self.choose_settled(table) else { return };
        let thing = self.rows[kept].thing;
        let is_elsewhere = |row: &TableRow| row.thing == thing && row.table != table;
        if let Some(at) = self.choose(|systems, row| is_elsewhere(row) && systems.may_delete(row)) {
            self.rows[kept].is_locked = true;
            self.count_and_log(
                table,
                "rows locked",
                format!("from now on writes to {} do nothing", self.rows[kept].id()),
            );
            self.delete_thing(at);
        }
    }

    pub fn enter_again(&mut self, table: Table, thing: TaggedThing) {
        let profile = self.profile(table);
        // A user who deleted the kept row now would mean only that row, and not the thing.
        self.rows
            .iter_mut()
            .filter(|row| row.thing == thing)
            .for_each(|row| (row.link, row.is_left_over) = (LinkState::Misleading, true));
        (self.truth[thing].state, self.truth[thing].last_edits) = (ThingState::Live, Default::default());
        let a = self.truth.edit(thing, "a", |text| profile.tidied(text));
        let at = self.insert(table, thing, json!({"tag": thing.to_string(), "a": a}), Writer::User);
        self.count_and_log(
            table,
            "things entered again",
            format!("a user makes {}", brief(&self.rows[at].fields)),
        );
    }

    /// Users' edits and the API's writes may be stamped by different machines, of which only one is wrong.
    fn set_clock(&mut self, system: usize, sign: i64) {
        let error = sign * [0, 40, 3600, DAY, 400 * DAY][self.rng.usize(..5)];
        let authors =
            [&[Writer::User][..], &[Writer::Hub], &[Writer::User, Writer::Hub]][self.rng.usize(..3)];
        self.clock_errors.extend(authors.iter().map(|&author| ((system, author), error)));
        self.tally.count("clocks set wrong", 1);
        self.trace.push(format!("{} now stamps changes by {authors:?} {error:+} seconds off", NAMES[system]));
    }

    fn turn_clock_back(&mut self, system: usize) {
        let seconds = [20, 3600, DAY][self.rng.usize(..3)];
        for author in [Writer::User, Writer::Hub] {
            *self.clock_errors.entry((system, author)).or_default() -= seconds;
        }
        self.tally.count("clocks set wrong", 1);
        self.trace.push(format!("the clock of {} goes back {seconds} seconds", NAMES[system]));
    }

    fn deactivate_or_reactivate(&mut self, table: Table) {
        let chosen = self.choose(|_, row| row.table == table && row.deactivated_by == Some(Writer::User));
        let Some(at) = chosen else { return self.delete_any(table) };
        self.touch(at, Writer::User);
        let row = &mut self.rows[at];
        (row.fields["inactive"], row.deactivated_by) = (Json::Bool(false), None);
        self.truth[row.thing].state = ThingState::Reactivated;
        let what = format!("a user reactivates {} ({})", row.id(), row.thing);
        self.count_and_log(table, "reactivations", what);
    }

    fn edit_and_delete(&mut self) {
        let (edited, other) = (self.table_with_users(), self.table_with_users().system);
        let Some(at) = self.choose(|systems, row| row.table == edited && systems.may_edit(row)) else {
            return;
        };
        self.edit(at, "b");
        let thing = self.rows[at].thing;
        let is_its = |row: &TableRow| row.thing == thing && row.table.system == other;
        if let Some(at) = self.choose(|systems, row| is_its(row) && systems.may_delete(row)) {
            self.delete_thing(at);
        }
    }

    fn back_up_or_restore(&mut self, system: usize) {
        let Some(backup) = self.backup.take() else {
            self.backup = Some(self.rows.iter().filter(|row| row.table.system == system).cloned().collect());
            return self.trace.push(format!("{} takes a backup", NAMES[system]));
        };
        self.tally.count("systems restored", 1);
        self.trace.push(format!("{} is restored from its backup", NAMES[system]));
        let (present, others): (Vec<_>, _) =
            std::mem::take(&mut self.rows).into_iter().partition(|row| row.table.system == system);
        self.rows = others;
        // A system keeps its idempotency keys with its rows.
        let is_kept = |answer: &Json| backup.iter().any(|row| row.fields["id"] == answer["id"]);
        self.answered.retain(|(table, _), answer| table.system != system || is_kept(answer));
        for lost in present.iter().filter(|row| backup.iter().all(|kept| kept.serial != row.serial)) {
            self.note_lost_row(lost);
        }
        for mut row in backup {
            match present.iter().find(|now| now.serial == row.serial) {
                Some(now) => self.note_old_values(&row, now),
                None if self.truth[row.thing].state == ThingState::Deleted => {
                    // If its delete has not been read yet, the hub never learns of it.
                    self.truth[row.thing].state = ThingState::Unknowable;
                    self.truth[row.thing].last_edits.clear();
                    self.excuse("a deleted row that a system's restore brought back", row.thing);
                    row.link = LinkState::Missing;
                }
                None => {}
            }
            self.rows.push(row);
        }
    }

    fn note_lost_row(&mut self, row: &TableRow) {
        // A lost row that the hub has read looks just like a deleted one. If the hub made the row and never read
        // it, its absence proves nothing, so its thing must live on.
        let is_only_copy = self.rows.iter().all(|other| other.thing != row.thing);
        if (row.was_read || is_only_copy) && self.truth[row.thing].state == ThingState::Live {
            self.truth[row.thing].state = ThingState::Unknowable;
            self.excuse("a row that a system's restore lost, which looks like a delete", row.thing);
        }
        self.note_old_values(&TableRow { fields: Json::Null, ..row.clone() }, row);
    }

    fn note_old_values(&mut self, old: &TableRow, now: &TableRow) {
        let facts = &mut self.truth[old.thing];
        let before = (facts.last_edits.len(), facts.last_parent);
        facts.last_edits.retain(|&field, _| old.fields[field] == now.fields[field]);
        facts.last_parent.take_if(|_| old.fields["parent"] != now.fields["parent"]);
        if before != (facts.last_edits.len(), facts.last_parent) {
            self.excuse("old values that a system's restore brought back, which look like edits", old.thing);
        }
    }
}
