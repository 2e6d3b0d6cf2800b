//! A repository's model, and the transactions in which it holds still.

use std::sync::{Arc, Weak};

use crosstie_engine::{Engine, Facts, Life, Need, Record};
use crosstie_model::{Domain, DomainId, Model, RecordId, Source, is_valid_name};
use crosstie_store::{Deployment, Lock, Patience, Repository, Transaction};

use crate::{Caller, Error, Hub, Result, error::quoted, hub::locked, records::survivors};

/// One tenant: a model and its data. An ID from another repository names nothing here.
#[derive(Clone)]
pub struct Repo {
    pub(crate) hub: Hub,
    pub(crate) name: Arc<str>,
    pub(crate) caller: Arc<Caller>,
    pub(crate) most_examined: usize,
    pub(crate) client: Option<Weak<()>>,
}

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

    pub fn version(&self) -> u32 {
        self.deployment.version
    }

    pub fn domain(&self, name: &str) -> Result<&Domain> {
        let known = self.model.domains.iter().map(|domain| domain.name.as_str());
        self.model.domain_named(name).ok_or_else(|| Error::unknown("the model has no domain", name, known))
    }

    pub fn source(&self, domain: &str, name: &str) -> Result<(&Domain, &Source)> {
        let domain = self.domain(domain)?;
        let known = domain.sources.iter().map(|source| source.name.as_str());
        let unknown = || Error::unknown(&format!("`{}` has no source", domain.name), name, known);
        Ok((domain, domain.source_named(name).ok_or_else(unknown)?))
    }

    pub fn contributor(&self, domain: &str, name: &str) -> Result<(&Domain, &Source)> {
        let (domain, source) = self.source(domain, name)?;
        if source.contributes { Ok((domain, source)) } else { Err(Error::NotContributing(name.into())) }
    }

    /// A source that a client may send batches for. A subscription's must be what its publisher has.
    pub fn sender(&self, domain: &str, name: &str) -> Result<(&Domain, &Source)> {
        match self.contributor(domain, name)? {
            (_, source) if source.is_subscription => Err(Error::Invalid(format!(
                "`{name}` is a subscription, and takes its entities from its publisher. Send these as another source"
            ))),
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

    /// For a client's own use, as in reading a file. Before showing it to the caller, use [`Self::model_to_show`].
    pub fn model(&self) -> Result<Arc<Deployed>> {
        Ok(self.reading(Need::Nothing)?.1)
    }

    pub fn model_to_show(&self) -> Result<Arc<Deployed>> {
        Ok(self.reading(Need::Steward)?.1)
    }

    /// One snapshot, and its model.
    pub(crate) fn reading(&self, need: Need) -> Result<(Transaction<'_>, Arc<Deployed>)> {
        self.check(need)?;
        let mut tx = self.hub.0.store.read()?;
        let deployed = self.deployed(&mut tx)?;
        Ok((tx, deployed))
    }

    /// A transaction during which the model cannot change. Lock a group before running the engine in it.
    pub(crate) fn writing(&self, need: Need) -> Result<(Transaction<'_>, Arc<Deployed>)> {
        self.check(need)?;
        let mut tx = self.hub.0.store.write_in(&self.name)?;
        tx.lock(Lock::Model(self.valid_name()?), Patience::Wait)?;
        let deployed = self.deployed(&mut tx)?;
        Ok((tx, deployed))
    }

    fn valid_name(&self) -> Result<&str> {
        Some(self.name())
            .filter(|name| is_valid_name(name))
            .ok_or_else(|| Error::NoRepository(quoted(&self.name)))
    }

    pub(crate) fn deployed(&self, tx: &mut Transaction<'_>) -> Result<Arc<Deployed>> {
        let absent = || Error::NoRepository(self.name.to_string());
        let deployment = tx.deployment(self.valid_name()?)?.ok_or_else(absent)?;
        let cached = locked(&self.hub.0.models).get(self.name()).cloned();
        if let Some(known) = cached.filter(|known| known.deployment == deployment) {
            return Ok(known);
        }
        let deployed = Arc::new(Deployed::parse(tx.repository(&self.name)?.ok_or_else(absent)?)?);
        locked(&self.hub.0.models).insert(self.name.to_string(), deployed.clone());
        Ok(deployed)
    }

    /// Runs the engine and writes what it decided. The transaction holds the lock of the domain's group.
    pub(crate) fn decide<T>(
        &self,
        tx: &mut Transaction<'_>,
        model: &Model,
        domain: &Domain,
        act: impl FnOnce(&mut Engine<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut engine = self.engine(tx, model, domain)?;
        let answer = act(&mut engine)?;
        let changes = engine.finish()?;
        tx.apply(&changes)?;
        Ok(answer)
    }

    pub(crate) fn engine<'e>(
        &self,
        facts: &'e mut dyn Facts,
        model: &'e Model,
        domain: &Domain,
    ) -> Result<Engine<'e>> {
        let budget = self.hub.0.options.chunking.cascade;
        Ok(Engine::new(model, domain, facts, self.hub.now())?.with_cascade_budget(budget))
    }
}

pub(crate) fn lock_group(tx: &mut Transaction<'_>, domain: &Domain, patience: Patience) -> Result<bool> {
    Ok(tx.lock(Lock::Group(domain.group.first().copied().unwrap_or(domain.id)), patience)?)
}

/// The record that an ID stands for, which after a merge is the survivor.
pub(crate) fn record_named(tx: &mut Transaction<'_>, domain: &Domain, name: &str) -> Result<Record> {
    let id = exact_record(tx, domain, name)?.id;
    let record = survivors(tx, vec![Some(id)])?.pop().flatten().filter(|record| record.life != Life::Purged);
    record.ok_or_else(|| Error::NotFound(format!("record {id} has been purged")))
}

/// The record that has this ID, whatever has become of it.
pub(crate) fn exact_record(tx: &mut Transaction<'_>, domain: &Domain, name: &str) -> Result<Record> {
    let id = name.parse().ok().filter(|id: &RecordId| id.domain() == domain.id);
    tx.records(id.as_slice())?.pop().flatten().ok_or_else(|| Error::missing("record", name))
}
