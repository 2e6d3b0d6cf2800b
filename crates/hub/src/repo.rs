//! A repository as one caller sees it: its model, and a handle for each kind of work.

use std::sync::Arc;

use crosstie_engine::Need;
use crosstie_model::{Domain, DomainId, Model, Source, is_valid_name};
use crosstie_store::{Deployment, RepoId, Repository, Transaction};

use crate::{
    Between, Caller, Channel, Connections, CrossReferences, Deployer, Error, Flows, Hub, Intake, Invalid,
    Journal, Maintenance, Matching, Monitor, NameKind, Publishing, Quarantine, Records, Result, Staging,
    Stewardship, Subscribing, Work, paging::SearchLimits,
};

/// One tenant, a model and its data, as one caller may use it. An ID from another repository names nothing here.
#[derive(Clone)]
pub struct Repo {
    pub(crate) hub: Hub,
    pub(crate) name: Arc<str>,
    pub(crate) caller: Arc<Caller>,
    pub(crate) search_limits: SearchLimits,
}

/// One version of a model, parsed.
pub struct Deployed {
    pub(crate) deployment: Deployment,
    pub text: String,
    pub model: Model,
}

impl Deployed {
    fn parse(stored: Repository) -> Result<Self> {
        let unreadable = |cause: String| Error::Internal(format!("the stored model cannot be read: {cause}"));
        let numbering =
            serde_json::from_str(&stored.numbering).map_err(|error| unreadable(error.to_string()))?;
        let model = Model::parse(&stored.model, &numbering, &mut || DomainId(0))
            .map_err(|errors| unreadable(errors.to_string()))?;
        Ok(Self { deployment: stored.deployment, text: stored.model, model })
    }

    /// What a repository has before its first deployment.
    pub(crate) fn empty() -> Self {
        let deployment = Deployment { repo: RepoId(0), version: 0 };
        Self { deployment, text: String::new(), model: Model::empty() }
    }

    /// In the order of the model.
    pub fn subscription_names(&self) -> Vec<String> {
        self.model.subscriptions.iter().map(|subscription| subscription.name.to_string()).collect()
    }

    pub fn version(&self) -> u32 {
        self.deployment.version
    }

    pub fn domain(&self, name: &str) -> Result<&Domain> {
        let known = self.model.domains.iter().map(|domain| domain.name.as_str());
        self.model.domain_named(name).ok_or_else(|| Error::unknown_name(NameKind::Domain, name, known))
    }

    pub fn source(&self, domain: &str, name: &str) -> Result<(&Domain, &Source)> {
        let domain = self.domain(domain)?;
        let known = domain.sources.iter().map(|source| source.name.as_str());
        let unknown =
            || Error::unknown_name(NameKind::Source { domain: Some(domain.name.clone()) }, name, known);
        Ok((domain, domain.source_named(name).ok_or_else(unknown)?))
    }

    pub fn contributor(&self, domain: &str, name: &str) -> Result<(&Domain, &Source)> {
        let (domain, source) = self.source(domain, name)?;
        if source.contributes { Ok((domain, source)) } else { Err(Error::NotContributing(name.into())) }
    }

    /// A source that has a channel.
    pub fn destination(&self, domain: &str, name: &str) -> Result<(&Domain, &Source)> {
        let (domain, source) = self.source(domain, name)?;
        if source.channel.is_some() { Ok((domain, source)) } else { Err(Error::NoChannel(name.into())) }
    }

    /// A source that a client may send batches for. A subscription is not one: its entities must be what its publisher
    /// has.
    pub fn sender(&self, domain: &str, name: &str) -> Result<(&Domain, &Source)> {
        match self.contributor(domain, name)? {
            (_, source) if source.is_subscription => {
                Err(Invalid::SendsForSubscription { name: name.into() }.into())
            }
            sender => Ok(sender),
        }
    }
}

impl Repo {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn hub(&self) -> &Hub {
        &self.hub
    }

    /// The deployed model, for a front end's own use, as in reading a file. It needs no role, so use
    /// [`Self::model_to_show`] to show the model to the caller.
    pub fn model(&self) -> Result<Arc<Deployed>> {
        Ok(self.read(Need::Nothing)?.1)
    }

    pub fn model_to_show(&self) -> Result<Arc<Deployed>> {
        Ok(self.read(Need::Steward)?.1)
    }

    pub(crate) fn valid_name(&self) -> Result<&str> {
        Some(self.name())
            .filter(|name| is_valid_name(name))
            .ok_or_else(|| Error::NoRepository(self.name().into()))
    }

    /// The model that this transaction sees. It is parsed once for each version.
    pub(crate) fn deployed(&self, tx: &mut Transaction<'_>) -> Result<Arc<Deployed>> {
        let absent = || Error::NoRepository(self.name().into());
        let deployment = tx.deployment(self.valid_name()?)?.ok_or_else(absent)?;
        let cached = self.hub.models().get(self.name()).cloned();
        if let Some(known) = cached.filter(|known| known.deployment == deployment) {
            return Ok(known);
        }
        let deployed = Arc::new(Deployed::parse(tx.repository(&self.name)?.ok_or_else(absent)?)?);
        self.hub.models().insert(self.name.to_string(), deployed.clone());
        Ok(deployed)
    }
}

/// The handles. Making one costs nothing and checks nothing: each of its calls checks the names and the caller's
/// rights.
impl Repo {
    /// Plan and deploy models.
    pub fn deployer(&self) -> Deployer<'_> {
        Deployer::new(self)
    }

    /// Send a source's entities in, and manage its queue.
    pub fn intake<'r>(&'r self, domain: &'r str, source: &'r str) -> Intake<'r> {
        Intake { repo: self, domain, source }
    }

    /// Try a source's entities out before they are committed.
    pub fn staging<'r>(&'r self, domain: &'r str, source: &'r str) -> Staging<'r> {
        Staging { repo: self, domain, source }
    }

    /// See what became of batches and their entities.
    pub fn journal(&self) -> Journal<'_> {
        Journal { repo: self }
    }

    /// Fetch and acknowledge a destination's requests, and act on those that wait.
    pub fn channel<'r>(&'r self, domain: &'r str, source: &'r str) -> Channel<'r> {
        Channel { repo: self, domain, source }
    }

    /// Find and read records.
    pub fn records<'r>(&'r self, domain: &'r str) -> Records<'r> {
        Records { repo: self, domain }
    }

    /// Preview matches, and fit a learned matcher.
    pub fn matching<'r>(&'r self, domain: &'r str) -> Matching<'r> {
        Matching { repo: self, domain }
    }

    /// Change records as a steward.
    pub fn stewardship<'r>(&'r self, domain: &'r str) -> Stewardship<'r> {
        Stewardship { repo: self, domain }
    }

    /// List and resolve quarantine entries.
    pub fn quarantine(&self) -> Quarantine<'_> {
        Quarantine { repo: self }
    }

    /// Count what the repository holds, and what waits in it.
    pub fn monitor(&self) -> Monitor<'_> {
        Monitor { repo: self }
    }

    /// Do the queued work on this thread, or ask whether any is left.
    pub fn work(&self) -> Work<'_> {
        Work { repo: self }
    }

    /// Check the stored rows, and prune the logs.
    pub fn maintenance(&self) -> Maintenance<'_> {
        Maintenance { repo: self }
    }

    /// Read this repository as its subscribers do.
    pub fn publishing(&self) -> Publishing<'_> {
        Publishing { repo: self }
    }

    /// Run one of this repository's subscriptions, and change what it takes.
    pub fn subscription<'r>(&'r self, name: &'r str) -> Subscribing<'r> {
        Subscribing { repo: self, subscription: name }
    }

    /// See flows' runs and waiting items, and open what is stored for a flow.
    pub fn flows(&self) -> Flows<'_> {
        Flows { repo: self }
    }

    /// Keep what connections share across runs and nodes.
    pub fn connections(&self) -> Connections<'_> {
        Connections { repo: self }
    }

    /// Look up and edit the IDs that two sources have for the same things.
    pub fn cross_references<'r>(&'r self, domain: &'r str, between: &'r Between) -> CrossReferences<'r> {
        CrossReferences { repo: self, domain, between }
    }
}
