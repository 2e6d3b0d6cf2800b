//! Repositories and their models.

use crosstie_model::DomainId;

use crate::{
    Result, Transaction,
    cell::row,
    schema::{DOMAIN, REPO},
};

/// Drawn at random, so that a node's cache cannot mistake a rebuilt repository for the one it knew.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RepoId(pub i64);

/// Names one model of one repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deployment {
    pub repo: RepoId,
    pub version: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    pub deployment: Deployment,
    /// As its author wrote it.
    pub model: String,
    /// JSON.
    pub numbering: String,
}

impl Transaction<'_> {
    pub fn deployment(&mut self, repo: &str) -> Result<Option<Deployment>> {
        let found = self.select("SELECT id, version FROM repo WHERE name = ?1", &row![repo], |cells| {
            Ok(Deployment { repo: RepoId(cells.int()?), version: cells.int()? })
        });
        Ok(found?.pop())
    }

    pub fn repository(&mut self, name: &str) -> Result<Option<Repository>> {
        self.get_one(REPO, row![name], |cells| {
            let deployment = Deployment { repo: RepoId(cells.int()?), version: cells.int()? };
            Ok(Repository { deployment, model: cells.text()?, numbering: cells.text()? })
        })
    }

    pub fn put_repository(&mut self, name: &str, repo: &Repository) -> Result<()> {
        let Deployment { repo: id, version } = repo.deployment;
        self.put(REPO, [row![name, id.0, version, &*repo.model, &*repo.numbering]])
    }

    pub fn repository_names(&mut self) -> Result<Vec<String>> {
        self.select("SELECT name FROM repo ORDER BY name", &[], |cells| cells.text())
    }

    /// The repository that a domain is or was in.
    pub fn owner_of(&mut self, domain: DomainId) -> Result<Option<String>> {
        self.get_one(DOMAIN, row![domain.0], |cells| cells.text())
    }

    /// Every tag that has been given out.
    pub fn domain_tags(&mut self) -> Result<Vec<DomainId>> {
        self.select("SELECT id FROM domain", &[], |cells| cells.int().map(DomainId))
    }

    pub fn add_domain(&mut self, domain: DomainId, repo: &str) -> Result<()> {
        self.add(DOMAIN, [row![domain.0, repo]])
    }
}
