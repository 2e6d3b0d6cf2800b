//! Adds the derived rows that an earlier release did not keep.

use crosstie_engine::{Changes, Derived, Facts, Space, Tally, has_sketches};
use crosstie_model::{Domain, Model};
use crosstie_store::{Lock, Patience, RepoId, Transaction};

use crate::{Hub, Repo, Result, walk::walk};

/// The note of a repository whose records have their sketches. 0.1.0 made none.
const SKETCHED: &str = "sketched";

pub(crate) fn note_as_current(tx: &mut Transaction<'_>, repo: RepoId) -> Result<()> {
    Ok(tx.put_note(repo, SKETCHED, &true)?)
}

impl Hub {
    /// It comes before anything else reads or writes, and each repository is one transaction.
    pub(crate) fn upgrade(&self) -> Result<()> {
        self.repositories()?.iter().try_for_each(|name| self.repo(name).upgrade())
    }
}

impl Repo {
    fn upgrade(&self) -> Result<()> {
        if self.is_current(&mut self.hub.0.store.read()?)? {
            return Ok(());
        }
        let mut tx = self.hub.0.store.write_in(&self.name)?;
        tx.lock(Lock::Deploy(&self.name), Patience::Wait)?;
        let deployed = self.deployed(&mut tx)?;
        if !self.is_current(&mut tx)? {
            let mut domains = deployed.model.domains.iter().filter(|domain| has_sketches(domain));
            domains.try_for_each(|domain| add_sketches(&mut tx, &deployed.model, domain))?;
            note_as_current(&mut tx, deployed.deployment.repo)?;
        }
        self.hub.commit(tx)
    }

    fn is_current(&self, tx: &mut Transaction<'_>) -> Result<bool> {
        let Some(deployment) = tx.deployment(&self.name)? else { return Ok(true) };
        Ok(tx.note::<bool>(deployment.repo, SKETCHED)?.is_some())
    }
}

fn add_sketches(tx: &mut Transaction<'_>, model: &Model, domain: &Domain) -> Result<()> {
    let mut ledger = tx.ledger(domain.id)?;
    walk(tx, domain.id, |tx, records, _| {
        let mut index_added = Derived::of(model, records, &[]).index;
        index_added.retain(|(key, _)| key.space == Space::Sketches);
        index_added.sort_unstable();
        ledger.add(Tally::Indexed(Space::Sketches), index_added.len() as i64);
        Ok(tx.apply(&Changes { index_added, ..Changes::default() })?)
    })?;
    Ok(tx.put_ledger(domain.id, &ledger)?)
}
