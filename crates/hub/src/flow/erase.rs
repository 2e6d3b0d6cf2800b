//! Takes a purged record's values out of what flows keep.

use std::collections::BTreeSet;

use crosstie_engine::{
    Erasure,
    flow::{MessageState, source_ids},
};
use crosstie_model::{Domain, Text, flow::FlowKind};
use crosstie_store::Lease;
use serde_json::Value as Json;

use super::book::FlowBook;
use crate::{Repo, Result, storage::ROWS_AT_ONCE, storage::RepoTransaction};

const ERASED: &str = "(purged)";

/// The flows that carry or name a domain's things. None of them runs while this lasts, or it would write
/// back what it has in memory.
pub(crate) struct HeldFlows {
    books: Vec<FlowBook>,
    _lease: Option<Box<dyn Lease>>,
}

#[derive(PartialEq)]
enum Concern {
    None,
    /// The item is the purged thing, and goes.
    Is,
    /// It refers to it, as an order does to a customer, and loses only the values.
    Names,
}

/// One flow, and what marks an item there as having to do with the purged record.
struct Traces<'t> {
    book: &'t FlowBook,
    domain: &'t Domain,
    ids: BTreeSet<String>,
    texts: BTreeSet<&'t str>,
}

impl HeldFlows {
    pub fn take(repo: &Repo, domain: &str) -> Result<Self> {
        let mut books = FlowBook::all(repo, &repo.model()?);
        books.retain(|book| book.domains().any(|known| known.name.as_str() == domain));
        let lease = (!books.is_empty()).then(|| repo.flows().lease_on(&books)).transpose()?;
        Ok(Self { books, _lease: lease })
    }

    pub fn erase(&self, tx: &mut RepoTransaction<'_>, domain: &Domain, erasure: &Erasure) -> Result<()> {
        for book in &self.books {
            let origin = book.flow().origin().and_then(|origin| domain.source_named(&origin.connection.name));
            let own =
                erasure.entity_ids().filter(|(source, _)| origin.is_some_and(|origin| origin.id == *source));
            let ids =
                own.map(|(_, id)| id.to_string()).chain(erasure.records().iter().map(ToString::to_string));
            let traces = Traces { book, domain, ids: ids.collect(), texts: erasure.texts() };
            traces.erase_messages(tx)?;
            traces.erase_webhooks(tx)?;
            traces.erase_runs(tx)?;
        }
        Ok(())
    }

    /// After the domain is cleared, the flows that carry its things forget all, and read everything again.
    pub fn start_over(&self, tx: &mut RepoTransaction<'_>, domain: &Domain) -> Result<()> {
        let carries = |book: &&FlowBook| match &book.flow().kind {
            FlowKind::Hub(_) => true,
            FlowKind::Direct(flow) => flow.creates() == Some(&domain.name),
        };
        self.books.iter().filter(carries).try_for_each(|book| Ok(tx.clear_flow(book.id)?))
    }
}

impl Traces<'_> {
    /// `key` is a message's. An item that no run has read yet has none.
    fn concern(&self, item: &Json, key: Option<&str>) -> Concern {
        let is_ours = |id: Option<&str>| id.is_some_and(|id| self.ids.contains(id));
        let flow = match &self.book.flow().kind {
            FlowKind::Hub(flow) if is_ours(key) || is_ours(flow.with.id.id(item)) => return Concern::Is,
            FlowKind::Hub(_) => return Concern::None,
            FlowKind::Direct(flow) => flow,
        };
        let names_it = |reference| source_ids(reference, item).into_iter().any(is_ours);
        match flow.cross_references.iter().position(|one| one.domain == self.domain.name && names_it(one)) {
            Some(0) if !flow.from.has_explicit_id || is_ours(flow.from.id.id(item)) => Concern::Is,
            Some(_) => Concern::Names,
            None => Concern::None,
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

    /// A letter or two would be found in any sentence.
    fn is_quoted_in(&self, text: &str) -> bool {
        self.texts.iter().any(|value| value.len() > 2 && text.contains(value))
    }

    fn erase_messages(&self, tx: &mut RepoTransaction<'_>) -> Result<()> {
        let mut changes: Vec<(Text, _)> = Vec::new();
        for &state in MessageState::ALL {
            let mut messages = tx.messages_in(self.book.id, state, 0, ROWS_AT_ONCE)?;
            while let Some(last) = messages.last().map(|message| message.sequence) {
                for mut message in messages {
                    let concern = self.concern(&message.item, Some(&message.key));
                    if concern == Concern::Names {
                        let sent =
                            message.doubt.iter_mut().flat_map(|doubt| [&mut doubt.payload, &mut doubt.item]);
                        sent.chain([&mut message.item]).for_each(|json| self.redact(json));
                        let said = message
                            .reason
                            .iter_mut()
                            .chain(message.doubt.iter_mut().map(|doubt| &mut doubt.cause));
                        said.filter(|text| self.is_quoted_in(text)).for_each(|text| *text = ERASED.into());
                    }
                    if concern != Concern::None {
                        changes.push((message.key.clone(), (concern == Concern::Names).then_some(message)));
                    }
                }
                messages = tx.messages_in(self.book.id, state, last, ROWS_AT_ONCE)?;
            }
        }
        Ok(tx.put_messages(self.book.id, changes.iter().map(|(key, message)| (key, message)))?)
    }

    fn erase_webhooks(&self, tx: &mut RepoTransaction<'_>) -> Result<()> {
        for mut posted in tx.inbox(self.book.id, usize::MAX)? {
            let before = posted.items.clone();
            posted.items.retain_mut(|raw| {
                let mut item = raw.to_json();
                let concern = self.concern(&item, None);
                if concern == Concern::Names {
                    self.redact(&mut item);
                    *raw = item.into();
                }
                concern != Concern::Is
            });
            if posted.items != before {
                tx.put_posted(self.book.id, &posted)?;
            }
        }
        Ok(())
    }

    fn erase_runs(&self, tx: &mut RepoTransaction<'_>) -> Result<()> {
        for before in tx.runs_before(self.book.id, i64::MAX, usize::MAX)? {
            let mut run = before.clone();
            let said = run.error.iter_mut().chain(&mut run.failures).chain(&mut run.warnings);
            said.filter(|text| self.is_quoted_in(text)).for_each(|text| *text = ERASED.into());
            if run != before {
                tx.put_run(self.book.id, &run)?;
            }
        }
        Ok(())
    }
}
