//! What is stored for one flow, as its runner reads it.

use std::sync::Arc;

use crosstie_engine::{
    Facts,
    flow::{FlowState, Memo, Message, MessageState, Run},
};
use crosstie_model::{
    Domain, Model, Moment, Raw, Text,
    flow::{Flow, FlowKind},
};
use crosstie_store::{FlowId, Webhook};
use serde_json::Value as Json;

use crate::{Deployed, Error, NameKind, Repo, Result, WrongState, storage::RepoTransaction};

/// What is stored for one flow, under the model that was deployed when this was opened. Only the holder of the flow's
/// lease writes here, so what it has read stays true for its whole run.
#[derive(Clone)]
pub struct FlowStore {
    pub(super) repo: Repo,
    pub(super) deployed: Arc<Deployed>,
    pub(super) id: FlowId,
    index: usize,
}

impl FlowStore {
    /// One for each flow, in the order of the model.
    pub(super) fn all(repo: &Repo, deployed: &Arc<Deployed>) -> Vec<Self> {
        let open = |(index, flow): (usize, &Flow)| Self {
            repo: repo.clone(),
            deployed: deployed.clone(),
            id: FlowId::of(deployed.deployment.repo, &flow.name),
            index,
        };
        deployed.model.flows.iter().enumerate().map(open).collect()
    }

    pub(super) fn named(repo: &Repo, name: &str) -> Result<Self> {
        let stores = Self::all(repo, &repo.model()?);
        let found = stores.iter().find(|store| store.name() == name);
        found.cloned().ok_or_else(|| Error::unknown_name(NameKind::Flow, name, stores.iter().map(Self::name)))
    }

    pub fn repo(&self) -> &Repo {
        &self.repo
    }

    pub fn model(&self) -> &Model {
        &self.deployed.model
    }

    pub fn flow(&self) -> &Flow {
        &self.deployed.model.flows[self.index]
    }

    pub fn name(&self) -> &str {
        &self.flow().name
    }

    /// The domains that the flow reads, writes or looks up cross-references in.
    pub(super) fn domains(&self) -> impl Iterator<Item = &Domain> {
        let named = self
            .flow()
            .as_direct()
            .into_iter()
            .flat_map(|flow| &flow.cross_references)
            .map(|one| &one.domain);
        named
            .chain(self.flow().as_hub().map(|flow| &flow.domain))
            .filter_map(|name| self.model().domain_named(name))
    }

    /// The name of the lease that a run must hold. Direct flows with the same subject share one, since two of them
    /// running at once could each create the same thing.
    pub fn lease_name(&self) -> String {
        let repo = self.deployed.deployment.repo.0;
        match &self.flow().kind {
            FlowKind::Direct(flow) if let Some(subject) = flow.subject() => {
                format!("{repo} type {}", subject.domain)
            }
            _ => format!("{repo} flow {}", self.name()),
        }
    }

    pub fn check_is_current(&self) -> Result<()> {
        if self.repo.model()?.deployment == self.deployed.deployment {
            return Ok(());
        }
        Err(WrongState::ModelChangedDuringRun.into())
    }

    pub(super) fn read(&self) -> Result<RepoTransaction<'_>> {
        self.repo.read_under(&self.deployed)
    }

    /// When the hub was last restored from a backup.
    pub fn restored_at(&self) -> Result<Option<Moment>> {
        let Some(domain) = self.domains().next() else { return Ok(None) };
        Ok(self.read()?.ledger(domain.id)?.restored_at)
    }

    pub fn state(&self) -> Result<FlowState> {
        Ok(self.read()?.flow_state(self.id)?)
    }

    pub fn messages(&self, keys: &[Text]) -> Result<Vec<Option<Message>>> {
        Ok(self.read()?.messages(self.id, keys)?)
    }

    /// The messages in this state whose `sequence` is above `after`, in that order.
    pub fn messages_in(&self, state: MessageState, after: i64, limit: usize) -> Result<Vec<Message>> {
        Ok(self.read()?.messages_in(self.id, state, after, limit)?)
    }

    pub fn count(&self, states: &[MessageState]) -> Result<u64> {
        let mut tx = self.read()?;
        states.iter().map(|&state| Ok(tx.message_count(self.id, state, usize::MAX)?)).sum()
    }

    pub fn has(&self, state: MessageState) -> Result<bool> {
        Ok(self.read()?.message_count(self.id, state, 1)? > 0)
    }

    pub fn memos(&self, keys: &[Text]) -> Result<Vec<Option<Memo>>> {
        Ok(self.read()?.memos(self.id, keys)?)
    }

    pub fn last_run(&self) -> Result<Option<Run>> {
        Ok(self.read()?.runs_before(self.id, i64::MAX, 1)?.pop())
    }

    /// Oldest first.
    pub fn inbox(&self, limit: usize) -> Result<Vec<Webhook>> {
        Ok(self.read()?.inbox(self.id, limit)?)
    }

    /// Keeps a webhook's items for the next run. It needs no lease, and they are on disk when it returns.
    pub fn post(&self, items: Vec<Json>) -> Result<()> {
        let (hub, items) = (&self.repo.hub, items.into_iter().map(Raw::from).collect());
        let mut tx = hub.store().write()?;
        let nonce = hub.random() as i64;
        tx.put_webhook(self.id, &Webhook { received_at: hub.now(), nonce, items })?;
        hub.commit(tx)
    }
}
