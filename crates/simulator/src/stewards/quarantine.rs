//! What the steward does about quarantine: at random while the faults last, and then whatever clears it.

use std::time::Duration;

use crosstie_hub::{Cause, EntryAction, EntryQuery, RecordAction, Repo, view::EntryView};
use crosstie_model::RawEntity;
use fastrand::Rng;
use serde_json::json;

use super::{HubSnapshot, Stewards, records::setting};
use crate::{
    CheckResult,
    setup::{Field, Kind},
    truth::{Author, Edit, EditStatus, Value, untidied},
    world::World,
};

fn resubmit() -> EntryAction {
    EntryAction::Resubmit(RawEntity::default())
}

/// The action that gets a quarantined entity accepted. None if the hub should resolve the entry by itself.
fn remedy(entry: &EntryView) -> Option<EntryAction> {
    match entry.cause {
        Cause::ApprovalRequired => Some(EntryAction::Approve),
        Cause::RecordEndDated => Some(EntryAction::Restore),
        Cause::PossibleDuplicate | Cause::MultipleMatches | Cause::IdReused => {
            entry.candidates.first().cloned().map(EntryAction::Link)
        }
        Cause::OutrankedReference | Cause::LinkConflict => Some(resubmit()),
        _ => None,
    }
}

fn verb(action: &EntryAction) -> &'static str {
    match action {
        EntryAction::Resubmit(_) => "resubmit entry",
        EntryAction::Link(_) => "link entry",
        EntryAction::Create => "create entry",
        EntryAction::Restore => "restore entry",
        EntryAction::Approve => "approve entry",
        EntryAction::Reject => "reject entry",
        EntryAction::Delete => "delete entry",
    }
}

impl World<'_, Stewards> {
    pub(super) fn resolve_entry(&mut self, rng: &mut Rng) -> CheckResult {
        let (present, screen) = self.look(rng)?;
        let Some(&(kind, ref entry)) = rng.choice(&screen.entries) else { return Ok(()) };
        let action = match rng.u8(..12) {
            // Deleting one would leave its create to await a link for good.
            _ if entry.cause == Cause::LinkConflict => resubmit(),
            0..2 => EntryAction::Reject,
            2 => EntryAction::Delete,
            3..5 => EntryAction::Create,
            5 if let Some(record) = rng.choice(screen.live(kind)) => EntryAction::Link(record.id.clone()),
            6 if entry.entity["_op"] != "delete" => return self.correct(kind, entry, &present),
            7 => resubmit(),
            _ => remedy(entry).unwrap_or_else(resubmit),
        };
        self.act_on_entry(entry, &action, &present).map(drop)
    }

    fn correct(&mut self, kind: Kind, entry: &EntryView, present: &HubSnapshot) -> CheckResult {
        let (field, value) = (Field::City, Value::Text(self.tick()));
        let action = EntryAction::Resubmit(setting(field, json!(value.to_string())));
        if self.act_on_entry(entry, &action, present)? {
            let (row, over) = (
                self.row_of_entry(entry)?,
                self.parse_value(kind, field, &untidied(&entry.entity[field.name()]))?,
            );
            // The value is still its source's, and ranks as that does.
            let (thing, author, status) = (self.row(row).thing, Author::User(row.0), EditStatus::Correction);
            let at = self.tick();
            self.truth.edits.push(Edit { thing, field, over, value, author, status, at });
        }
        Ok(())
    }

    /// Acts on one entry, and returns whether that changed anything.
    fn act_on_entry(
        &mut self,
        entry: &EntryView,
        action: &EntryAction,
        present: &HubSnapshot,
    ) -> CheckResult<bool> {
        self.note_out_of_sync(entry, action)?;
        let detail = match action {
            EntryAction::Link(record) => format!(" to {record}"),
            EntryAction::Resubmit(edits) if !edits.0.is_empty() => format!(" with {:?}", edits.0),
            _ => String::new(),
        };
        let row @ (system, index) = self.row_of_entry(entry)?;
        let is_leaving =
            matches!(action, EntryAction::Create | EntryAction::Link(_)) && self.is_linked(system, index);
        let what = format_args!("{} {} {}{detail}", entry.id, entry.cause, entry.entity);
        if self
            .attempt((verb(action), what), present, |repo| repo.quarantine().act(&entry.id, action))?
            .is_none()
        {
            return Ok(false);
        }
        if present.entries.iter().all(|(_, open)| open.id != entry.id) {
            return Err(format!("the hub acted on entry {}, which was no longer open", entry.id));
        }
        self.rules.moved.extend(is_leaving.then_some(self.row(row).thing));
        Ok(true)
    }

    /// Notes a row that this action leaves different from the hub. Its system is told nothing if its entry is
    /// deleted, or is rejected while the row has no link to post back to.
    fn note_out_of_sync(&mut self, entry: &EntryView, action: &EntryAction) -> CheckResult {
        let row @ (system, index) = self.row_of_entry(entry)?;
        if *action == EntryAction::Delete || *action == EntryAction::Reject && !self.is_linked(system, index)
        {
            self.rules.out_of_sync.push(row);
            // With neither a link nor an entry, nothing says that a value in capitals was once the hub's.
            if !self.is_linked(system, index) {
                self.systems[system].rows[index].stop_tidying();
            }
        }
        Ok(())
    }

    pub(super) fn resolve_all(&mut self, kind: Kind, rng: &mut Rng) -> CheckResult {
        let action = [EntryAction::Approve, EntryAction::Reject, EntryAction::Restore, resubmit()]
            [rng.usize(..4)]
        .clone();
        let (present, query) = (self.hub_snapshot()?, EntryQuery::default());
        for (_, entry) in present.entries.iter().filter(|(of, _)| *of == kind) {
            self.note_out_of_sync(entry, &action)?;
        }
        let act =
            |repo: &Repo| repo.quarantine().act_on_all(kind.name(), &query, &action, None, Duration::MAX);
        self.attempt(("act by filter", format_args!("{} in {}", verb(&action), kind.name())), &present, act)
            .map(drop)
    }

    /// Takes in each entity that needs a steward, as its entry's message advises. Says whether there was any.
    pub(super) fn clear_quarantine(&mut self) -> CheckResult<bool> {
        let mut acted = false;
        for (kind, entry) in self.hub_snapshot()?.entries {
            let Some(action) = remedy(&entry) else { continue };
            if entry.cause == Cause::LinkConflict {
                self.merge_candidates(kind, &entry)?;
            }
            let present = self.hub_snapshot()?;
            // The action may fail because its candidate has been end-dated since. A resubmit then gets fresh
            // candidates, and the last resort is a new record.
            acted |= self.act_on_entry(&entry, &action, &present)?
                || self.act_on_entry(&entry, &resubmit(), &present)?
                || entry.cause == Cause::IdReused
                    && self.act_on_entry(&entry, &EntryAction::Create, &present)?;
        }
        Ok(acted)
    }

    fn merge_candidates(&mut self, kind: Kind, entry: &EntryView) -> CheckResult {
        let made = self.survivor(kind, &entry.candidates[0])?;
        let id = entry.entity_id.as_deref().unwrap_or_default();
        let Ok(linked) = self.node.repo.records(kind.name()).linked(&entry.source, id) else { return Ok(()) };
        if made.id == linked.id {
            return Ok(());
        }
        let ended = [&made, &linked].into_iter().filter(|record| record.end_dated);
        let restores = ended.map(|record| ("restore", &record.id, RecordAction::Restore));
        let merge = ("merge", &made.id, RecordAction::Merge { from: linked.id.clone(), version: None });
        for (verb, id, action) in restores.chain([merge]) {
            let (present, act) =
                (self.hub_snapshot()?, |repo: &Repo| repo.stewardship(kind.name()).act(id, &action, None));
            self.attempt((verb, format_args!("{id}, for entry {}", entry.id)), &present, act)?;
        }
        Ok(())
    }
}
