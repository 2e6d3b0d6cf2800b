//! Plans and deploys a model. A deployment is one transaction, with every writer of the repository kept out.

use std::path::Path;

use crosstie_engine::{Facts, Need, Tally, is_kept};
use crosstie_model::{Domain, DomainId, Model, is_valid_name};
use crosstie_store::{Batch, Deed, Deployment, Lock, Patience, RepoId, Repository, Transaction};

use crate::{
    Error, Repo, Result,
    common_values::common_values,
    error::quoted,
    flow::note_folder,
    flow_changes::{carry_flows_over, flow_losses},
    losses::{queue_losses, stored_losses},
    rekeying::Rekeying,
    subscription::{check_authority, retire_imports},
    upgrade::note_as_current,
    view::Plan,
    walk::{ids_of, walk},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Deploy {
    pub dry_run: bool,
    pub allow_data_loss: bool,
}

impl Repo {
    /// Makes the repository if it is new. A dry run lists what would be lost, and does not refuse it.
    pub fn deploy(&self, text: &str, how: Deploy) -> Result<Plan> {
        self.deploy_from(None, text, how)
    }

    /// For one who edited a copy of this version. It is refused if another has been deployed since.
    pub fn deploy_over(&self, version: u32, text: &str, how: Deploy) -> Result<Plan> {
        self.deploy_checked(None, Some(version), text, how)
    }

    /// The model's paths are relative to `folder`, which is absolute. Without one, the last that was given stands.
    pub fn deploy_from(&self, folder: Option<&Path>, text: &str, how: Deploy) -> Result<Plan> {
        self.deploy_checked(folder, None, text, how)
    }

    fn deploy_checked(
        &self,
        folder: Option<&Path>,
        over: Option<u32>,
        text: &str,
        how: Deploy,
    ) -> Result<Plan> {
        // Even a plan: a model can name files, URLs and environment variables.
        self.check(Need::Admin)?;
        if !is_valid_name(&self.name) {
            let name = quoted(&self.name);
            return Err(Error::Invalid(format!(
                "`{name}` cannot name a repository. Use up to 64 letters, digits, _ and -"
            )));
        }
        let mut cautions = self.check_subscriptions(text)?;
        let mut tx =
            if how.dry_run { self.hub.0.store.read()? } else { self.hub.0.store.write_in(&self.name)? };
        if !how.dry_run {
            tx.lock(Lock::Deploy(&self.name), Patience::Wait)?;
        }
        let deployed = tx.deployment(&self.name)?.map(|_| self.deployed(&mut tx)).transpose()?;
        let version = deployed.as_ref().map_or(0, |deployed| deployed.version());
        if let Some(edited) = over.filter(|&edited| edited != version) {
            return Err(Error::Outdated(format!(
                "the model is now at version {version}, and this is an edit of version {edited}. Applying it would undo what was deployed since"
            )));
        }
        let empty = Model::empty();
        let earlier = deployed.as_ref().map_or(&empty, |deployed| &deployed.model);
        let later = self.parse(&mut tx, text, earlier)?;
        check_authority(self, earlier, &later)?;
        // Not a check of the model file itself: one that is already deployed must go on loading.
        for flow in &later.flows {
            if let Some(overlap) = flow.as_hub().and_then(|flow| flow.overlapping_outputs()) {
                return Err(Error::Invalid(format!("in the flow `{}`, {overlap}", flow.name)));
            }
        }
        if let Some(connection) = later.connections.iter().find(|connection| connection.shows_password()) {
            return Err(Error::Invalid(format!(
                "the URL of `{}` has a password, and the model is stored as it is. Put it in an environment variable",
                connection.name
            )));
        }
        let mut losses = stored_losses(&mut tx, earlier, &later)?;
        let queued = queue_losses(&mut tx, earlier, &later)?;
        losses.extend(queued);
        if let Some(deployed) = &deployed {
            losses.extend(flow_losses(&mut tx, deployed.deployment.repo, earlier, &later)?);
        }
        for pair in later.domains.iter().filter_map(|new| Some((earlier.domain(new.id)?, new))) {
            // Writers wait for a deployment, so it reads no domain that it leaves alone.
            if how.dry_run || !pair.0.same_as(pair.1) {
                cautions.extend(common_values(&mut tx, &later, pair)?);
            }
        }
        let is_new = deployed.as_ref().is_none_or(|deployed| deployed.text != text);
        let deployment = match &deployed {
            Some(deployed) => {
                Deployment { version: deployed.version() + u32::from(is_new), ..deployed.deployment }
            }
            None => Deployment { repo: RepoId(self.hub.0.options.surroundings.random() as i64), version: 1 },
        };
        if is_new && !how.dry_run {
            if !losses.is_empty() && !how.allow_data_loss {
                return Err(Error::DataLoss(losses));
            }
            self.migrate(&mut tx, earlier, &later)?;
            // Batches and webhooks have been accepted meanwhile, perhaps for a source or a flow that is about to go.
            tx.lock(Lock::CloseIntake(&self.name), Patience::Wait)?;
            let mut queued = queue_losses(&mut tx, earlier, &later)?;
            queued.extend(flow_losses(&mut tx, deployment.repo, earlier, &later)?);
            if !queued.is_empty() && !how.allow_data_loss {
                return Err(Error::DataLoss(queued));
            }
            let numbering = serde_json::json!(later.numbering()).to_string();
            tx.put_repository(&self.name, &Repository { deployment, model: text.into(), numbering })?;
            note_as_current(&mut tx, deployment.repo)?;
            carry_flows_over(&mut tx, deployment.repo, earlier, &later)?;
        }
        if !how.dry_run {
            folder
                .into_iter()
                .try_for_each(|folder| note_folder(&self.hub.0.store, &mut tx, deployment.repo, folder))?;
            let lost = if losses.is_empty() { "" } else { ", with data loss" };
            match is_new {
                true => self.commit_deed(
                    tx,
                    Deed::new("deploy").with(format!("version {}{lost}", deployment.version)),
                )?,
                false => self.hub.commit(tx)?,
            }
        }
        Ok(Plan {
            version: deployment.version,
            changes: later.changes(earlier),
            warnings: [later.warnings, cautions].concat(),
            losses,
        })
    }

    fn parse(&self, tx: &mut Transaction<'_>, text: &str, earlier: &Model) -> Result<Model> {
        let mut taken = tx.domain_tags()?;
        let mut fresh = || loop {
            let tag =
                DomainId((self.hub.0.options.surroundings.random() % u64::from(DomainId::COUNT)) as u32);
            if !taken.contains(&tag) {
                taken.push(tag);
                return tag;
            }
        };
        Model::parse(text, earlier.numbering(), &mut fresh).map_err(Error::InvalidModel)
    }

    fn migrate(&self, tx: &mut Transaction<'_>, earlier: &Model, later: &Model) -> Result<()> {
        for old in &earlier.domains {
            let is_orphaned =
                |batch: &Batch| later.domain(old.id).is_none_or(|new| !is_kept(old, new, batch.source));
            tx.staged(old.id)?
                .iter()
                .filter(|batch| is_orphaned(batch))
                .try_for_each(|batch| tx.withdraw(batch))?;
        }
        for removed in earlier.domains.iter().filter(|domain| later.domain(domain.id).is_none()) {
            tx.clear_domain(removed.id)?;
        }
        for added in later.domains.iter().filter(|domain| earlier.domain(domain.id).is_none()) {
            tx.add_domain(added.id, &self.name)?;
        }
        for old in &earlier.subscriptions {
            match later.subscription_named(&old.name) {
                Some(new) => retire_imports(tx, self, old, |import| {
                    new.import_from(&import.from).is_some_and(|now| now.into == import.into)
                })?,
                None => tx.remove_subscription(&self.name, old.source)?,
            }
        }
        let affected = affected(earlier, later);
        for &(old, new) in &affected {
            reset(tx, old, new)?;
            walk(tx, new.id, |tx, records, entries| {
                let changes = self.engine(tx, later, new)?.carry_over(old, new, records, entries);
                Ok(tx.apply(&changes)?)
            })?;
        }
        // Only now is every link in place for references to be looked up in.
        let mut revisited: Vec<_> = affected.iter().map(|&(_, new)| new).collect();
        // A parent's delete may be waiting for children whose reference is no longer required, or whose domain is gone.
        let changed = |old: &&Domain| later.domain(old.id).is_none_or(|new| !old.same_as(new));
        let related: Vec<_> = earlier.domains.iter().filter(changed).flat_map(|old| &old.group).collect();
        for other in later.domains.iter().filter(|domain| related.contains(&&domain.id)) {
            let is_blocked =
                |(tally, &count): (&Tally, &u64)| matches!(tally, Tally::Blocked(_)) && count > 0;
            if revisited.iter().all(|known| known.id != other.id)
                && tx.ledger(other.id)?.counts.iter().any(is_blocked)
            {
                revisited.push(other);
            }
        }
        for new in revisited {
            walk(tx, new.id, |tx, records, entries| {
                let (records, entries) = ids_of(records, entries);
                self.decide(tx, later, new, |engine| Ok(engine.revisit(&records, &entries)?))
            })?;
        }
        Ok(())
    }
}

/// The domains that have changed, and those whose references lead into one. Each as it was and as it will be.
fn affected<'m>(earlier: &'m Model, later: &'m Model) -> Vec<(&'m Domain, &'m Domain)> {
    let changed =
        later.domains.iter().filter(|new| earlier.domain(new.id).is_none_or(|old| !old.same_as(new)));
    let touched: Vec<_> = changed.flat_map(|domain| domain.referrers.iter().chain([&domain.id])).collect();
    let pairs = later.domains.iter().filter_map(|new| Some((earlier.domain(new.id)?, new)));
    pairs.filter(|(_, new)| touched.contains(&&new.id)).collect()
}

/// Clears what is about to be worked out again, and what belonged to the sources that go.
fn reset(tx: &mut Transaction<'_>, old: &Domain, new: &Domain) -> Result<()> {
    let mut ledger = tx.ledger(new.id)?;
    for source in old.sources.iter().filter(|source| !is_kept(old, new, source.id)) {
        tx.clear_source(new.id, source.id)?;
        ledger.sources.remove(&source.id);
    }
    for source in old.sources.iter().filter(|source| is_kept(old, new, source.id)) {
        if let Some(later) = new.source(source.id).filter(|later| later.id_key != source.id_key) {
            Rekeying::plan(tx, old, source, later)?.apply(tx)?;
        }
    }
    tx.clear_derived(new.id)?;
    ledger.counts.retain(|&tally, _| !tally.is_derived() && tally != Tally::Tombstones);
    ledger.add(Tally::Tombstones, tx.row_counts(new.id)?.tombstones as i64);
    Ok(tx.put_ledger(new.id, &ledger)?)
}
