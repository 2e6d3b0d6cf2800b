//! Adds the derived rows that an earlier release did not keep.

use crosstie_engine::has_sketches;
use crosstie_store::{RepoId, Transaction};

use super::Hub;
use crate::{Caller, Repo, Result, deploy::rebuild_indexes, storage::RepoTransaction};

/// The name of the note that says that a repository's records have their sketches. Release 0.1.0 made no sketches.
const SKETCHED: &str = "sketched";

pub(crate) fn note_as_current(tx: &mut Transaction<'_>, repo: RepoId) -> Result<()> {
    Ok(tx.put_note(repo, SKETCHED, &true)?)
}

impl Hub {
    /// It comes before anything else reads or writes, and each repository is one transaction.
    pub(super) fn upgrade(&self) -> Result<()> {
        self.repositories()?.iter().try_for_each(|name| upgrade(&self.repo(name, Caller::system())))
    }
}

fn upgrade(repo: &Repo) -> Result<()> {
    if is_current(&mut repo.hub.store().read()?, repo)? {
        return Ok(());
    }
    let (mut tx, deployed) = RepoTransaction::for_deployment(repo, false)?;
    // Another node may have done it while this one waited for the lock.
    if !is_current(&mut tx, repo)? {
        for domain in deployed.model.domains.iter().filter(|domain| has_sketches(domain)) {
            rebuild_indexes(&mut tx, &deployed.model, domain)?;
        }
        note_as_current(&mut tx, deployed.deployment.repo)?;
    }
    tx.commit()
}

fn is_current(tx: &mut Transaction<'_>, repo: &Repo) -> Result<bool> {
    let Some(deployment) = tx.deployment(&repo.name)? else { return Ok(true) };
    Ok(tx.note::<bool>(deployment.repo, SKETCHED)?.is_some())
}
