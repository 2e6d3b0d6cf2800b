//! What a client can ask of a subscription.

use crosstie_engine::{
    Facts, Need,
    subscription::{
        Enquiry, Extract, Fate, ImportContext, ImportPlan, ImportTrigger, Selection, SubscriptionTask,
    },
};
use crosstie_model::{EventType, Import, RecordId};
use crosstie_store::AuditEntry;
use serde::Deserialize;
use utoipa::ToSchema;

use super::{Subscriber, Subscribing, turn::is_paused};
use crate::{
    Error, Invalid, Missing, NameKind, Result, UnknownName, WrongState,
    storage::{RepoTransaction, entity_key},
    view::{AcceptedEvents, SubscribeResult},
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

impl Subscribing<'_> {
    /// Queues the events. When this returns, either all of them are on disk or none is.
    pub fn post_events(&self, events: &[PostedEvent]) -> Result<AcceptedEvents> {
        let name = self.subscription;
        let subscriber = self.subscriber(Need::Send { source: name })?;
        let mut named = Vec::new();
        for (index, event) in events.iter().enumerate() {
            let at = |cause| Invalid::BadEvent { index, cause: Box::new(cause) };
            named.extend(subscriber.record_named_by(event).map_err(at)?);
        }
        let accepted = AcceptedEvents { accepted: named.len(), dropped: events.len() - named.len() };
        let (mut tx, deployed) = self.repo.write_ungrouped(Need::Send { source: name })?;
        let source = deployed.model.subscription_named(name).ok_or(WrongState::ModelChanged)?.source;
        tx.add_subscription_tasks(&self.repo.name, source, &SubscriptionTask::records(named))?;
        tx.commit().map(|()| accepted)
    }

    /// Imports a record whatever its filter, action or strategy says, and a relationship's ends with it.
    pub fn subscribe(&self, wanted: &PublishedId) -> Result<SubscribeResult> {
        let name = self.subscription;
        let subscriber = self.subscriber(Need::Steward)?;
        let (import, id) = subscriber.locate(wanted)?;
        let extract = subscriber.extract_one(id)?;
        let mut tx = subscriber.write(&subscriber.groups())?.ok_or(WrongState::ModelChanged)?;
        let source = subscriber.subscription().source;
        let plan = subscriber.plan(&extract, &tx.position(&self.repo.name, source)?)?;
        if is_paused(&mut tx, subscriber.subscription())? {
            return Err(WrongState::SourcePaused { name: name.into() }.into());
        }
        check_is_live(&plan, &extract, import, id)?;
        subscriber.import_records(&mut tx, &ImportContext::new(&plan, &extract, ImportTrigger::Request))?;
        // A turn may have imported a newer state of these records since the extract was read, which we have just
        // overwritten. Queue them to be read again.
        let read = extract.records.iter().chain(&extract.related).map(|record| record.id);
        tx.add_subscription_tasks(&self.repo.name, source, &SubscriptionTask::records(read.collect()))?;
        let (domain, source) = subscriber.sender(import.into)?;
        let record =
            tx.links(&[entity_key(domain, source, &wanted.record)])?.pop().flatten().map(|link| link.record);
        let message = subscriber.explain(&mut tx, &plan, &extract, id)?.unwrap_or_default();
        tx.commit_audited(
            AuditEntry::new("subscribe").within(domain).to(record).with(format!("{name}/{id}")),
        )?;
        Ok(SubscribeResult { subscribed: record.is_some(), record: record.map(|id| id.to_string()), message })
    }

    /// The link goes and the values stay. It needs no publisher, and works before the record was ever imported.
    pub fn unsubscribe(&self, unwanted: &PublishedId) -> Result<SubscribeResult> {
        let name = self.subscription;
        let subscriber = self.subscriber(Need::Steward)?;
        let (import, id) = subscriber.locate(unwanted)?;
        let (domain, source) = subscriber.sender(import.into)?;
        let mut tx = subscriber.write(&[domain])?.ok_or(WrongState::ModelChanged)?;
        if tx.position(&self.repo.name, source.id)?.is_foreign(import, id) {
            return Err(not_in(import, &unwanted.record));
        }
        let key = entity_key(domain, source, &unwanted.record);
        let record = tx.decide(domain, |engine| Ok(engine.unsubscribe(&key)?))?;
        tx.commit_audited(
            AuditEntry::new("unsubscribe").within(domain).to(record).with(format!("{name}/{id}")),
        )?;
        let kept = record.map(|record| format!("Record {record} keeps its values. ")).unwrap_or_default();
        let message = format!("{kept}Only `subscribe` brings {id} in again.");
        Ok(SubscribeResult { subscribed: false, record: record.map(|id| id.to_string()), message })
    }

    /// Why a publisher's record is or is not in this domain, going by its state at the publisher now.
    pub(crate) fn explain_import(&self, domain: &str, record: &str) -> Result<Option<String>> {
        let subscriber = self.subscriber(Need::Read { domain })?;
        let Ok(id) = record.trim().parse() else { return Ok(None) };
        let explain = || {
            let extract = subscriber.extract_one(id)?;
            let mut tx = subscriber.read()?;
            let plan = subscriber
                .plan(&extract, &tx.position(&self.repo.name, subscriber.subscription().source)?)?;
            match plan.import_of(id) {
                Some(import) if subscriber.sender(import.into)?.0.name.as_str() != domain => Ok(None),
                Some(_) => subscriber.explain(&mut tx, &plan, &extract, id),
                None => Ok(plan
                    .problems
                    .first()
                    .map(|problem| format!("It is of no import that is running. {problem}"))),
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
            .ok_or_else(|| Error::unknown_name(NameKind::EventType, &event.kind, types))?;
        let import = self.import_from(&event.domain)?;
        if kind.is_of_relationship() != import.is_of_relationships() {
            let holds = if import.is_of_relationships() { "relationships" } else { "entities" };
            return Err(
                Invalid::UnfitEvent { domain: import.from.clone(), holds, event: kind.to_string() }.into()
            );
        }
        Ok(event.record.trim().parse().ok().filter(|_| !self.subscription().ignored.contains(&kind)))
    }

    fn import_from(&self, domain: &str) -> Result<&Import> {
        let subscription = self.subscription();
        subscription.import_from(domain).ok_or_else(|| {
            let known = subscription.imports.iter().map(|import| import.from.as_str());
            Invalid::UnknownName(UnknownName::new(NameKind::ImportedDomain, domain, known)).into()
        })
    }

    fn locate(&self, published: &PublishedId) -> Result<(&Import, RecordId)> {
        let import = self.import_from(&published.domain)?;
        Ok((import, published.record.trim().parse().map_err(|_| not_in(import, &published.record))?))
    }

    fn extract_one(&self, id: RecordId) -> Result<Extract> {
        let enquiry = Enquiry::of(self.subscription(), Selection::Records(vec![id]), 1);
        self.repo.hub.publisher_of(self.subscription())?.extract(&enquiry)
    }

    fn explain(
        &self,
        tx: &mut RepoTransaction<'_>,
        plan: &ImportPlan,
        extract: &Extract,
        id: RecordId,
    ) -> Result<Option<String>> {
        let Some(import) = plan.import_of(id) else { return Ok(None) };
        let context = ImportContext::new(plan, extract, ImportTrigger::Event);
        Ok(tx.engine(self.sender(import.into)?.0)?.explain_import(&context, id)?)
    }
}

fn check_is_live(plan: &ImportPlan, extract: &Extract, import: &Import, id: RecordId) -> Result<()> {
    let is_its_own = plan.import_of(id).is_some_and(|found| found.from == import.from);
    let fate = extract.records.first().filter(|_| is_its_own).map(|record| record.fate);
    Err(match (fate, plan.problems.first()) {
        (Some(Fate::Live), _) => return Ok(()),
        (Some(Fate::EndDated), _) => WrongState::EndDatedAtPublisher { record: id }.into(),
        (Some(Fate::Merged(survivor)), _) => WrongState::MergedAtPublisher { record: id, survivor }.into(),
        (None, Some(problem)) => Error::Publisher(problem.to_string()),
        (Some(Fate::Gone) | None, _) => not_in(import, &id.to_string()),
    })
}

fn not_in(import: &Import, record: &str) -> Error {
    Missing::NotPublished { domain: import.from.clone(), record: record.into() }.into()
}
