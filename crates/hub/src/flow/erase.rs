//! Takes a purged record's values out of what flows keep.

use std::collections::BTreeSet;

use crosstie_engine::{
    Erasure,
    flow::{MessageState, source_ids},
};
use crosstie_model::{Domain, Text, flow::FlowKind};
use crosstie_store::Lease;
use serde_json::Value as Json;

use super::store::FlowStore;
use crate::{
    Repo, Result,
    storage::{ROWS_AT_ONCE, RepoTransaction},
};

const ERASED: &str = "(purged)";

/// The flows that carry or refer to a domain's things, with their leases. None of them can run during a purge, since a
/// run would write the purged values back from its memory.
pub(crate) struct HeldFlows {
    stores: Vec<FlowStore>,
    _lease: Option<Box<dyn Lease>>,
}

/// What a flow's item has to do with the purged record.
#[derive(PartialEq)]
enum Involvement {
    None,
    /// The item is the purged thing itself, and is removed.
    Subject,
    /// The item refers to the purged thing, as an order does to a customer. It stays, and loses the purged values.
    Referrer,
}

/// Erases a purged record from one flow. It knows the record's items by its IDs, and its values by their texts.
struct FlowEraser<'t> {
    store: &'t FlowStore,
    domain: &'t Domain,
    ids: BTreeSet<String>,
    texts: BTreeSet<&'t str>,
}

impl HeldFlows {
    pub fn take(repo: &Repo, domain: &str) -> Result<Self> {
        let mut stores = FlowStore::all(repo, &repo.model()?);
        stores.retain(|store| store.domains().any(|known| known.name.as_str() == domain));
        let lease = (!stores.is_empty()).then(|| repo.flows().lease_on(&stores)).transpose()?;
        Ok(Self { stores, _lease: lease })
    }

    pub fn erase(&self, tx: &mut RepoTransaction<'_>, domain: &Domain, erasure: &Erasure) -> Result<()> {
        for store in &self.stores {
            let origin =
                store.flow().origin().and_then(|origin| domain.source_named(&origin.connection.name));
            let own =
                erasure.entity_ids().filter(|(source, _)| origin.is_some_and(|origin| origin.id == *source));
            let ids =
                own.map(|(_, id)| id.to_string()).chain(erasure.records().iter().map(ToString::to_string));
            let eraser = FlowEraser { store, domain, ids: ids.collect(), texts: erasure.texts() };
            eraser.erase_messages(tx)?;
            eraser.erase_webhooks(tx)?;
            eraser.erase_runs(tx)?;
        }
        Ok(())
    }

    /// After the domain is cleared, the flows that carry its things forget all, and read everything again.
    pub fn start_over(&self, tx: &mut RepoTransaction<'_>, domain: &Domain) -> Result<()> {
        let carries = |store: &&FlowStore| match &store.flow().kind {
            FlowKind::Hub(_) => true,
            FlowKind::Direct(flow) => flow.creates() == Some(&domain.name),
        };
        self.stores.iter().filter(carries).try_for_each(|store| Ok(tx.clear_flow(store.id)?))
    }
}

impl FlowEraser<'_> {
    /// `key` is the key of the item's message. An item in a webhook that no run has read yet has none.
    fn involvement(&self, item: &Json, key: Option<&str>) -> Involvement {
        let is_ours = |id: Option<&str>| id.is_some_and(|id| self.ids.contains(id));
        let flow = match &self.store.flow().kind {
            FlowKind::Hub(flow) if is_ours(key) || is_ours(flow.with.id.id(item)) => {
                return Involvement::Subject;
            }
            FlowKind::Hub(_) => return Involvement::None,
            FlowKind::Direct(flow) => flow,
        };
        let names_it = |reference| source_ids(reference, item).into_iter().any(is_ours);
        match flow.cross_references.iter().position(|one| one.domain == self.domain.name && names_it(one)) {
            Some(0) if !flow.from.has_explicit_id || is_ours(flow.from.id.id(item)) => Involvement::Subject,
            Some(_) => Involvement::Referrer,
            None => Involvement::None,
        }
    }

    fn redact(&self, json: &mut Json) {
        match json {
            Json::String(text) if self.texts.contains(text.trim()) && !self.ids.contains(text) => {
                *json = Json::Null
            }
            Json::Array(items) => items.iter_mut().for_each(|item| self.redact(item)),
            Json::Object(members) => members.values_mut().for_each(|member| self.redact(member)),
            _ => {}
        }
    }

    /// Whether the text quotes a purged value. Values of one or two bytes do not count, since any sentence has those.
    fn is_quoted_in(&self, text: &str) -> bool {
        self.texts.iter().any(|value| value.len() > 2 && text.contains(value))
    }

    fn erase_messages(&self, tx: &mut RepoTransaction<'_>) -> Result<()> {
        let mut changes: Vec<(Text, _)> = Vec::new();
        for &state in MessageState::ALL {
            let mut messages = tx.messages_in(self.store.id, state, 0, ROWS_AT_ONCE)?;
            while let Some(last) = messages.last().map(|message| message.sequence) {
                for mut message in messages {
                    let involvement = self.involvement(&message.item, Some(&message.key));
                    if involvement == Involvement::Referrer {
                        let sent =
                            message.doubt.iter_mut().flat_map(|doubt| [&mut doubt.payload, &mut doubt.item]);
                        sent.chain([&mut message.item]).for_each(|json| self.redact(json));
                        let said = message
                            .reason
                            .iter_mut()
                            .chain(message.doubt.iter_mut().map(|doubt| &mut doubt.cause));
                        said.filter(|text| self.is_quoted_in(text)).for_each(|text| *text = ERASED.into());
                    }
                    if involvement != Involvement::None {
                        changes.push((
                            message.key.clone(),
                            (involvement == Involvement::Referrer).then_some(message),
                        ));
                    }
                }
                messages = tx.messages_in(self.store.id, state, last, ROWS_AT_ONCE)?;
            }
        }
        Ok(tx.put_messages(self.store.id, changes.iter().map(|(key, message)| (key, message)))?)
    }

    fn erase_webhooks(&self, tx: &mut RepoTransaction<'_>) -> Result<()> {
        for mut webhook in tx.inbox(self.store.id, usize::MAX)? {
            let before = webhook.items.clone();
            webhook.items.retain_mut(|raw| {
                let mut item = raw.to_json();
                let involvement = self.involvement(&item, None);
                if involvement == Involvement::Referrer {
                    self.redact(&mut item);
                    *raw = item.into();
                }
                involvement != Involvement::Subject
            });
            if webhook.items != before {
                tx.put_webhook(self.store.id, &webhook)?;
            }
        }
        Ok(())
    }

    fn erase_runs(&self, tx: &mut RepoTransaction<'_>) -> Result<()> {
        for before in tx.runs_before(self.store.id, i64::MAX, usize::MAX)? {
            let mut run = before.clone();
            let said = run.error.iter_mut().chain(&mut run.failures).chain(&mut run.warnings);
            said.filter(|text| self.is_quoted_in(text)).for_each(|text| *text = ERASED.into());
            if run != before {
                tx.put_run(self.store.id, &run)?;
            }
        }
        Ok(())
    }
}
