//! What a client can ask of a subscription.

use crosstie_engine::{
    Facts, Need,
    subscription::{
        Enquiry, Extract, Fate, ImportContext, ImportPlan, ImportTrigger, Selection, SubscriptionTask,
    },
};
use crosstie_model::{EventType, Import, RecordId};
use crosstie_store::{Deed, Transaction};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{Subscriber, turn::is_paused};
use crate::{
    Error, Repo, Result,
    error::quoted,
    records::entity_key,
    view::{Accepted, Subscribed},
};

/// In the publisher's terms. An event of its feed can be posted as it is.
#[derive(Clone, Debug, Deserialize, ToSchema)]
pub struct PostedEvent {
    #[serde(rename = "type")]
    pub kind: String,
    pub domain: String,
    pub record: String,
}

/// A record, in the publisher's terms.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PublishedId {
    pub domain: String,
    pub record: String,
}

impl Repo {
    /// They are on disk when this returns, or none is.
    pub fn post_events(&self, name: &str, events: &[PostedEvent]) -> Result<Accepted> {
        let subscriber = self.subscriber(name, Need::Send { source: name })?;
        let mut named = Vec::new();
        for (place, event) in events.iter().enumerate() {
            let at = |error| {
                Error::Invalid(format!("no event was stored, because of the one at index {place}: {error}"))
            };
            named.extend(subscriber.record_named_by(event).map_err(at)?);
        }
        let accepted = Accepted { accepted: named.len(), dropped: events.len() - named.len() };
        let (mut tx, deployed) = self.writing(Need::Send { source: name })?;
        let source = deployed.model.subscription_named(name).ok_or_else(changed_model)?.source;
        tx.add_subscription_tasks(&self.name, source, &SubscriptionTask::records(named))?;
        self.hub.commit(tx).map(|()| accepted)
    }

    /// Imports a record whatever its filter, action or strategy says, and a relationship's ends with it.
    pub fn subscribe(&self, name: &str, wanted: &PublishedId) -> Result<Subscribed> {
        let subscriber = self.subscriber(name, Need::Steward)?;
        let (import, id) = subscriber.locate(wanted)?;
        let extract = subscriber.ask_about(id)?;
        let mut tx = subscriber.writing(&subscriber.groups())?.ok_or_else(changed_model)?;
        let source = subscriber.subscription().source;
        let terms = subscriber.terms(&extract, &tx.position(&self.name, source)?)?;
        if is_paused(&mut tx, subscriber.subscription())? {
            return Err(Error::WrongState(format!("the source `{name}` is paused. Make it active first")));
        }
        check_is_live(&terms, &extract, import, id)?;
        subscriber.take_in(&mut tx, &ImportContext::new(&terms, &extract, ImportTrigger::Request))?;
        // A turn may have brought a newer state since this one was read.
        let read = extract.records.iter().chain(&extract.related).map(|record| record.id);
        tx.add_subscription_tasks(&self.name, source, &SubscriptionTask::records(read.collect()))?;
        let (domain, source) = subscriber.sender(import.into)?;
        let record =
            tx.links(&[entity_key(domain, source, &wanted.record)])?.pop().flatten().map(|link| link.record);
        let message = subscriber.explain(&mut tx, &terms, &extract, id)?.unwrap_or_default();
        self.commit_deed(tx, Deed::new("subscribe").within(domain).to(record).with(format!("{name}/{id}")))?;
        Ok(Subscribed { subscribed: record.is_some(), record: record.map(|id| id.to_string()), message })
    }

    /// The link goes and the values stay. It needs no publisher, and works before the record was ever imported.
    pub fn unsubscribe(&self, name: &str, unwanted: &PublishedId) -> Result<Subscribed> {
        let subscriber = self.subscriber(name, Need::Steward)?;
        let (import, id) = subscriber.locate(unwanted)?;
        let (domain, source) = subscriber.sender(import.into)?;
        let mut tx = subscriber.writing(&[domain])?.ok_or_else(changed_model)?;
        if tx.position(&self.name, source.id)?.is_foreign(import, id) {
            return Err(not_in(import, &unwanted.record));
        }
        let key = entity_key(domain, source, &unwanted.record);
        let record =
            self.decide(&mut tx, subscriber.model(), domain, |engine| Ok(engine.unsubscribe(&key)?))?;
        self.commit_deed(
            tx,
            Deed::new("unsubscribe").within(domain).to(record).with(format!("{name}/{id}")),
        )?;
        let kept = record.map(|record| format!("Record {record} keeps its values. ")).unwrap_or_default();
        let message = format!("{kept}Only `subscribe` brings {id} in again.");
        Ok(Subscribed { subscribed: false, record: record.map(|id| id.to_string()), message })
    }

    /// Why a publisher's record is or is not in this domain, going by its state at the publisher now.
    pub(crate) fn explain_import(&self, domain: &str, name: &str, record: &str) -> Result<Option<String>> {
        let subscriber = self.subscriber(name, Need::Read { domain })?;
        let Ok(id) = record.trim().parse() else { return Ok(None) };
        let explain = || {
            let extract = subscriber.ask_about(id)?;
            let mut tx = self.hub.0.store.read()?;
            let terms =
                subscriber.terms(&extract, &tx.position(&self.name, subscriber.subscription().source)?)?;
            match terms.import_of(id) {
                Some(import) if subscriber.sender(import.into)?.0.name.as_str() != domain => Ok(None),
                Some(_) => subscriber.explain(&mut tx, &terms, &extract, id),
                None => Ok(terms
                    .problems
                    .first()
                    .map(|misfit| format!("It is of no import that is running. {misfit}"))),
            }
        };
        explain().or_else(|error| match error {
            Error::Publisher(_) => Ok(Some(format!("Its present state is unknown, since {error}."))),
            other => Err(other),
        })
    }
}

impl Subscriber {
    /// None for an event that is to be dropped.
    fn record_named_by(&self, event: &PostedEvent) -> Result<Option<RecordId>> {
        let types = EventType::NAMED.iter().map(|(name, _)| *name);
        let kind = EventType::named(&event.kind)
            .ok_or_else(|| Error::unknown("there is no type", &event.kind, types))?;
        let import = self.import_from(&event.domain)?;
        if kind.is_of_relationship() != import.is_of_relationships() {
            let holds = if import.is_of_relationships() { "relationships" } else { "entities" };
            return Err(Error::Invalid(format!("`{}` holds {holds}, so it has no {kind}", import.from)));
        }
        Ok(event.record.trim().parse().ok().filter(|_| !self.subscription().ignored.contains(&kind)))
    }

    fn import_from(&self, domain: &str) -> Result<&Import> {
        let subscription = self.subscription();
        subscription.import_from(domain).ok_or_else(|| {
            let known = subscription.imports.iter().map(|import| import.from.as_str());
            Error::Invalid(Error::unknown("the subscription imports no domain", domain, known).to_string())
        })
    }

    fn locate(&self, published: &PublishedId) -> Result<(&Import, RecordId)> {
        let import = self.import_from(&published.domain)?;
        Ok((import, published.record.trim().parse().map_err(|_| not_in(import, &published.record))?))
    }

    fn ask_about(&self, id: RecordId) -> Result<Extract> {
        let enquiry = Enquiry::of(self.subscription(), Selection::Records(vec![id]), 1);
        self.repo.hub.publisher_of(self.subscription())?.extract(&enquiry)
    }

    fn explain(
        &self,
        tx: &mut Transaction<'_>,
        terms: &ImportPlan,
        extract: &Extract,
        id: RecordId,
    ) -> Result<Option<String>> {
        let Some(import) = terms.import_of(id) else { return Ok(None) };
        let of = ImportContext::new(terms, extract, ImportTrigger::Event);
        Ok(self.repo.engine(tx, self.model(), self.sender(import.into)?.0)?.explain_import(&of, id)?)
    }
}

fn check_is_live(terms: &ImportPlan, extract: &Extract, import: &Import, id: RecordId) -> Result<()> {
    let is_its_own = terms.import_of(id).is_some_and(|found| found.from == import.from);
    let fate = match (
        extract.records.first().filter(|_| is_its_own).map(|record| record.fate),
        terms.problems.first(),
    ) {
        (Some(Fate::Live), _) => return Ok(()),
        (Some(Fate::EndDated), _) => {
            format!("end-dated {id}. It can be subscribed once it is restored there")
        }
        (Some(Fate::Merged(survivor)), _) => format!("merged {id} into {survivor}. Subscribe to that"),
        (None, Some(misfit)) => return Err(Error::Publisher(misfit.to_string())),
        (Some(Fate::Gone) | None, _) => return Err(not_in(import, &id.to_string())),
    };
    Err(Error::WrongState(format!("the publisher has {fate}")))
}

fn not_in(import: &Import, record: &str) -> Error {
    Error::NotFound(format!(
        "the publisher's `{}` has no record `{}`. Give its own ID for it",
        import.from,
        quoted(record)
    ))
}

fn changed_model() -> Error {
    Error::WrongState("the model was deployed anew meanwhile, and nothing was done. Ask again".into())
}
