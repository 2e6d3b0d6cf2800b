//! Gathers one entity's story.

use crosstie_engine::{Facts, LinkOrigin, Presence, Progress, Record, Replica, SourceState};
use crosstie_model::{Domain, Field, Model, Source};

use crate::{
    Error, Repo, Result,
    error::quoted,
    intake::transaction_view,
    records::{entity_key, linked},
    view::{
        DestinationStory, EntryView, FieldStory, RecordView, Story, describe_progress, golden_json,
        plain_fields,
    },
};

impl Repo {
    pub fn explain(&self, domain: &str, source: &str, entity_id: &str) -> Result<Story> {
        let (mut tx, deployed) = self.reading()?;
        let (model, (domain, source)) = (&deployed.model, deployed.source(domain, source)?);
        let key = entity_key(domain, source, entity_id);
        let record = linked(&mut tx, domain, source, entity_id)?;
        let entry = self.engine(&mut tx, model, domain)?.open_entry(&key)?;
        let tombstone = tx.tombstones(std::slice::from_ref(&key))?.pop().flatten();
        if record.is_none() && entry.is_none() && tombstone.is_none() {
            let (source, id, domain) = (&source.name, quoted(entity_id), &domain.name);
            return Err(Error::NotFound(format!(
                "`{domain}` has no entity `{id}` of `{source}`. IDs are compared exactly; if it was just sent, its batch may be queued"
            )));
        }
        let replica =
            record.as_ref().and_then(|record| record.replicas.get(record.place_of(source.id, &key.key)?));
        let link = replica.and_then(Replica::link);
        let last = (entry.as_ref().and_then(|entry| entry.transaction))
            .or(link.and_then(|link| link.last))
            .or(tombstone.map(|tombstone| tombstone.transaction));
        let ledger = tx.ledger(domain.id)?;
        let destinations = record.iter().flat_map(|record| {
            let stories = |to: &Source| destination(model, domain, record, to, ledger.source(to.id).state);
            domain.sources.iter().flat_map(stories).collect::<Vec<_>>()
        });
        Ok(Story {
            source: source.name.to_string(),
            entity_id: entity_id.trim().into(),
            last_transaction: last.map(|id| transaction_view(&mut tx, model, id)).transpose()?.flatten(),
            given: link.map(|link| plain_fields(domain, &link.given)).unwrap_or_default(),
            linked: link.map(|link| format!("{}, at {}", origin(&link.origin), link.since)),
            quarantine: entry.map(|entry| EntryView::of(model, &entry)),
            fields: record.iter().flat_map(|record| fields(model, domain, record)).collect(),
            destinations: destinations.collect(),
            record: record.as_ref().map(|record| RecordView::of(model, domain, record)),
        })
    }
}

fn origin(origin: &LinkOrigin) -> String {
    match origin {
        LinkOrigin::Created => "It matched no record, so it made a new one".into(),
        LinkOrigin::Matched(rule) => format!("It matched the record on {rule}"),
        LinkOrigin::Named => "It named the record in `_record`".into(),
        LinkOrigin::Acknowledged => {
            "The hub sent its source a create, which was acknowledged with this ID".into()
        }
    }
}

fn fields(model: &Model, domain: &Domain, record: &Record) -> Vec<FieldStory> {
    let names = |sources: &[_]| sources.iter().map(|&source| model.source_name(source).to_string()).collect();
    let story = |field: &Field| {
        let slot = record.slots.get(field.id)?;
        Some(FieldStory {
            field: field.name.to_string(),
            value: golden_json(model, &slot.value),
            source: model.source_name(slot.source).into(),
            transaction: slot.transaction.to_string(),
            ranking: field.ranking.as_ref().map(|ranking| names(&ranking.0)).unwrap_or_default(),
            agreement: names(&slot.agreement),
        })
    };
    domain.fields.iter().filter_map(story).collect()
}

/// One for each of the source's copies of the record, or one that says why there is none.
fn destination(
    model: &Model,
    domain: &Domain,
    record: &Record,
    to: &Source,
    state: SourceState,
) -> Vec<DestinationStory> {
    let Some(channel) = &to.channel else { return Vec::new() };
    let story = |entity_id, waiting| DestinationStory { source: to.name.to_string(), entity_id, waiting };
    let absence = || match (record.is_live(), channel.creates, &channel.when) {
        (false, ..) => "It has no copy, and the record is end-dated.",
        (_, false, _) => "It has no copy, and takes no creates.",
        (_, _, Some(_)) => "It has no copy, and the record does not meet its `when` condition.",
        _ => "It has no copy: a steward dropped the create.",
    };
    let of_replica = |replica: &Replica| {
        let mut waiting = match (&replica.outbox.standing, &replica.presence) {
            (Some(standing), _) if standing.progress == Progress::Ready && state != SourceState::Active => {
                format!("Its {} waits, because the source is {state}.", standing.op)
            }
            (Some(standing), _) => describe_progress(model, domain, replica, standing),
            (None, Presence::Absent) => absence().into(),
            (None, Presence::AwaitingLink(_)) => {
                "It took the create, and has not said under which ID.".into()
            }
            (None, Presence::Declined) => "It deleted its copy, and is sent no other.".into(),
            (None, _) if replica.took_delete => "It has taken the delete.".into(),
            (None, _) => "It is due nothing.".into(),
        };
        for field in replica.disputes().filter_map(|(field, _)| domain.field(field)) {
            waiting += &format!(" It will not hold `{}` as it is sent.", field.name);
        }
        story(replica.link().map(|link| link.identity.id.to_string()), waiting)
    };
    let stories: Vec<_> =
        record.replicas.iter().filter(|replica| replica.source == to.id).map(of_replica).collect();
    if stories.is_empty() { vec![story(None, absence().into())] } else { stories }
}
