//! What the hub's operator does: restore it, replace it, and change its model.

use std::collections::BTreeMap;

use crosstie_hub::{Caller, Deploy, Error, Hub};
use tempfile::TempDir;

use super::{FlowWorld, Misbehaviour, model::Revision, systems::LinkState, truth::ThingState};
use crate::CheckResult;

const BACKUP_FILE: &str = "backup.db";

pub struct HubBackup {
    folder: TempDir,
    revision: Revision,
}

impl FlowWorld<'_> {
    pub(super) fn misbehave(&mut self, misbehaviour: Misbehaviour, system: usize) -> CheckResult {
        self.node.env().crash_chance = 0;
        let revision = self.revision;
        match misbehaviour {
            Misbehaviour::RestoreHub => match self.backup.take() {
                None => self.back_up(),
                Some(backup) => self.restore(&backup),
            },
            Misbehaviour::NewHub | Misbehaviour::NewHubWithoutRules => {
                self.replace_hub("an empty hub takes the place of the old one")?;
                self.deploy(revision, "the model is applied")
            }
            Misbehaviour::EnterAgain => self.delete_or_enter_again(system),
            Misbehaviour::RenameFlows => {
                self.deploy(Revision { renames: revision.renames + 1, ..revision }, "the flows are renamed")
            }
            Misbehaviour::AddField if !revision.has_field_c => {
                self.systems.get().truth.forget_edits_of_deleted("c");
                self.deploy(Revision { has_field_c: true, ..revision }, "the field c joins the model")
            }
            _ => {
                self.systems.get().misbehave(misbehaviour, system);
                Ok(())
            }
        }
    }

    /// The operator heeds the plan, and gives up a change that it says would lose something.
    fn deploy(&mut self, revision: Revision, what: &str) -> CheckResult {
        let deployed =
            self.node.repo.deployer().deploy(&self.plan.model(revision).to_string(), Deploy::default());
        let mut systems = self.systems.get();
        match deployed {
            Ok(_) => {
                self.revision = revision;
                systems.tally.count("models applied", 1);
                systems.trace.push(what.into());
            }
            Err(Error::DataLoss(losses)) => {
                systems.tally.count("models given up for their losses", 1);
                systems.trace.push(format!("a change of the model is given up: {}", losses.join("; ")));
            }
            Err(other) => return Err(format!("the model is refused: {other}")),
        }
        Ok(())
    }

    fn back_up(&mut self) -> CheckResult {
        let folder =
            tempfile::tempdir().map_err(|error| format!("there is no folder for a backup: {error}"))?;
        self.node.call_until_done(|repo| repo.hub().back_up(&folder.path().join(BACKUP_FILE)))?;
        self.backup = Some(HubBackup { folder, revision: self.revision });
        self.systems.get().trace.push("the hub is backed up".into());
        Ok(())
    }

    fn restore(&mut self, backup: &HubBackup) -> CheckResult {
        self.replace_hub("the hub is restored from its backup")?;
        self.revision = backup.revision;
        self.node
            .call_until_done(|repo| repo.hub().restore(&backup.folder.path().join(BACKUP_FILE)))
            .map(drop)
    }

    /// Puts an empty database in the place of the present one.
    fn replace_hub(&mut self, what: &str) -> CheckResult {
        // The old hub's conflicts could have been seen by a steward, so their edits do not count as lost, although
        // the new hub does not have them.
        self.note_conflicts()?;
        self.node.hub = Hub::in_memory(self.node.hub.options().clone()).map_err(|error| error.to_string())?;
        self.node.repo = self.node.hub.repo(self.node.repo.name(), Caller::system());
        let mut systems = self.systems.get();
        systems.tally.count("hubs lost", 1);
        systems.trace.push(what.into());
        systems.rows.iter_mut().for_each(|row| row.link = LinkState::Missing);
        for thing in systems.truth.things() {
            let rows: Vec<_> = systems.rows.iter().filter(|row| row.thing == thing).collect();
            let is_held =
                |field: &str, edit| rows.iter().any(|row| systems.truth.edit_in(&row.fields[field]) == edit);
            let facts = &systems.truth[thing];
            // An edit that the hub had read, and that a write then replaced, was in the hub alone.
            let (kept, lost): (_, BTreeMap<_, _>) =
                facts.last_edits.iter().partition(|&(field, &edit)| is_held(field, Some(edit)));
            let is_half_deleted = facts.state == ThingState::Deleted && !rows.is_empty();
            systems.truth[thing].last_edits = kept;
            if lost.values().any(|edit| !self.listed.edits.contains(edit)) {
                systems.excuse("an edit that only the lost hub held", thing);
            }
            if is_half_deleted {
                systems.truth[thing].state = ThingState::Unknowable;
                systems.excuse("a delete that the lost hub had not passed on", thing);
            }
        }
        Ok(())
    }
}
