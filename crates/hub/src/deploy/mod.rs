//! Plans and deploys a model. A deployment is one transaction, with every other writer of the repository kept out.

mod common_values;
mod flows;
mod losses;
mod migrate;
mod rekeying;

use std::{path::Path, sync::Arc};

use crosstie_engine::Need;
use crosstie_model::{DomainId, Impact, Model, ModelDiff, is_valid_name};
use crosstie_store::{AuditEntry, Deployment, Lock, LockWait, RepoId, Repository};

use crate::{
    Deployed, Error, Invalid, Outdated, Repo, Result,
    flow::note_folder,
    node::note_as_current,
    storage::RepoTransaction,
    subscription::{check_authority, check_subscriptions},
    view::Plan,
};
use common_values::common_values;
use flows::{carry_flows_over, flow_losses};
use losses::{queue_losses, stored_losses};
pub(crate) use migrate::rebuild_indexes;
use migrate::{impact_with_inherited, migrate};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Deploy {
    pub dry_run: bool,
    pub allow_data_loss: bool,
}

/// Deploys models to one repository, and makes the repository if it is new.
#[derive(Clone, Copy)]
pub struct Deployer<'r> {
    repo: &'r Repo,
    folder: Option<&'r Path>,
    expected_version: Option<u32>,
}

impl<'r> Deployer<'r> {
    pub(crate) fn new(repo: &'r Repo) -> Self {
        Self { repo, folder: None, expected_version: None }
    }

    /// The model's paths are relative to this folder, which is absolute. Without one, the last that was given stands.
    pub fn in_folder(self, folder: Option<&'r Path>) -> Self {
        Self { folder, ..self }
    }

    /// For someone who edited a copy of this version. The deployment is refused if another has been made since.
    pub fn over_version(self, version: u32) -> Self {
        Self { expected_version: Some(version), ..self }
    }

    /// A dry run lists what would be lost, and does not refuse it.
    pub fn deploy(&self, text: &str, how: Deploy) -> Result<Plan> {
        let repo = self.repo;
        // Even a plan needs an admin, since a model can name files, URLs and environment variables.
        repo.check(Need::Admin)?;
        if !is_valid_name(&repo.name) {
            return Err(Invalid::BadName { kind: "repository", name: repo.name().into() }.into());
        }
        let mut warnings = check_subscriptions(repo, text)?;
        let (mut tx, earlier) = RepoTransaction::for_deployment(repo, how.dry_run)?;
        if let Some(expected) = self.expected_version.filter(|&expected| expected != earlier.version()) {
            return Err(Outdated::ModelVersion { version: earlier.version(), expected }.into());
        }
        let later = Arc::new(self.next_version(&mut tx, &earlier, text)?);
        let diff = ModelDiff::between(&earlier.model, &later.model);
        let mut losses = stored_losses(&mut tx, &diff)?;
        losses.extend(waiting_losses(&mut tx, later.deployment.repo, &diff)?);
        // Counting values reads every record, and writers wait for a deployment. So a real one counts only in the
        // domains that it must read anyway.
        for domains in
            diff.kept_domains().filter(|(_, new)| how.dry_run || diff.impact_on(new.id) >= Impact::Indexes)
        {
            warnings.extend(common_values(&mut tx, &later.model, domains)?);
        }
        if !how.dry_run {
            let is_new = later.deployment != earlier.deployment;
            if is_new {
                how.check_allows(&losses)?;
                tx.switch_model(later.clone());
                install(&mut tx, &later, &diff, how)?;
            }
            if let Some(folder) = self.folder {
                note_folder(&mut tx, later.deployment.repo, folder)?;
            }
            let lost = if losses.is_empty() { "" } else { ", with data loss" };
            match is_new {
                true => tx.commit_audited(
                    AuditEntry::new("deploy").with(format!("version {}{lost}", later.version())),
                )?,
                false => tx.commit()?,
            }
        }
        Ok(Plan {
            version: later.version(),
            changes: diff.changes.iter().map(ToString::to_string).collect(),
            impact: diff
                .kept_domains()
                .map(|(_, new)| (new.name.to_string(), impact_with_inherited(&diff, new)))
                .filter(|(_, impact)| *impact > Impact::None)
                .collect(),
            warnings: [later.model.warnings.clone(), warnings].concat(),
            losses,
        })
    }

    /// Parses and checks the model. It has the earlier one's version if its text is the same.
    fn next_version(&self, tx: &mut RepoTransaction<'_>, earlier: &Deployed, text: &str) -> Result<Deployed> {
        let (hub, mut taken) = (&self.repo.hub, tx.domain_tags()?);
        let mut fresh_tag = || loop {
            let tag = DomainId((hub.random() % u64::from(DomainId::COUNT)) as u32);
            if !taken.contains(&tag) {
                taken.push(tag);
                return tag;
            }
        };
        let model =
            Model::parse(text, earlier.model.numbering(), &mut fresh_tag).map_err(Error::InvalidModel)?;
        check_authority(self.repo, &earlier.model, &model)?;
        check_new_model(&model)?;
        let deployment = match earlier.version() {
            0 => Deployment { repo: RepoId(hub.random() as i64), version: 1 },
            version => {
                Deployment { version: version + u32::from(earlier.text != text), ..earlier.deployment }
            }
        };
        Ok(Deployed { deployment, text: text.into(), model })
    }
}

impl Deploy {
    fn check_allows(self, losses: &[String]) -> Result<()> {
        if losses.is_empty() || self.allow_data_loss { Ok(()) } else { Err(Error::DataLoss(losses.into())) }
    }
}

/// These are not checks of the model file itself, since a model that is deployed already must go on loading.
fn check_new_model(model: &Model) -> Result<(), Invalid> {
    for flow in &model.flows {
        if let Some(overlap) = flow.as_hub().and_then(|flow| flow.overlapping_outputs()) {
            return Err(Invalid::OverlappingOutputs { flow: flow.name.clone(), overlap });
        }
    }
    match model.connections.iter().find(|connection| connection.shows_password()) {
        Some(connection) => Err(Invalid::PasswordInModel { connection: connection.name.clone() }),
        None => Ok(()),
    }
}

/// What is queued for the sources and flows that go.
fn waiting_losses(
    tx: &mut RepoTransaction<'_>,
    repo: RepoId,
    &ModelDiff { earlier, later, .. }: &ModelDiff,
) -> Result<Vec<String>> {
    Ok([queue_losses(tx, earlier, later)?, flow_losses(tx, repo, earlier, later)?].concat())
}

/// Brings the stored data into line with the new model, and stores that.
fn install(tx: &mut RepoTransaction<'_>, later: &Deployed, diff: &ModelDiff, how: Deploy) -> Result<()> {
    let (name, deployment) = (tx.repo().name(), later.deployment);
    migrate(tx, diff)?;
    // Batches and webhooks have been accepted meanwhile, perhaps for a source or a flow that is about to go.
    tx.lock(Lock::CloseIntake(name), LockWait::Forever)?;
    how.check_allows(&waiting_losses(tx, deployment.repo, diff)?)?;
    let numbering = serde_json::json!(later.model.numbering()).to_string();
    tx.put_repository(name, &Repository { deployment, model: later.text.clone(), numbering })?;
    note_as_current(tx, deployment.repo)?;
    carry_flows_over(tx, deployment.repo, diff.earlier, diff.later)
}
