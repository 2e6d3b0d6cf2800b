//! Explains one entity, or where one record's values came from.

use crosstie_engine::{
    Facts, Life, Link, LinkOrigin, Need, Progress, Record, Replica, ReplicaState, SourceState,
};
use crosstie_model::{Field, Source};

use super::Records;
use crate::{
    Missing, Result,
    access::Masker,
    error::quoted,
    intake::transaction_view,
    storage::{RepoTransaction, entity_key, linked, surviving_record},
    view::{
        DestinationStatus, EntityExplanation, EntryView, FieldOrigin, LinkedEntity, Origins, RecordView,
        describe_progress,
    },
};

impl Records<'_> {
    pub fn explain(&self, source: &str, entity_id: &str) -> Result<EntityExplanation> {
        self.repo.check(Need::Read { domain: self.domain })?;
        let is_subscription = self.repo.model()?.source(self.domain, source)?.1.is_subscription;
        let subscription = if is_subscription {
            self.repo.subscription(source).explain_import(self.domain, entity_id)?
        } else {
            None
        };
        let (mut tx, deployed) = self.read()?;
        let (domain, source) = deployed.source(self.domain, source)?;
        let (masker, key) =
            (self.repo.masker(&deployed.model, domain), entity_key(domain, source, entity_id));
        let record = linked(&mut tx, domain, source, entity_id)?.filter(|record| record.life != Life::Purged);
        let entry = tx.engine(domain)?.open_entry(&key)?;
        let tombstone = tx.tombstones(std::slice::from_ref(&key))?.pop().flatten();
        if record.is_none() && entry.is_none() && tombstone.is_none() && subscription.is_none() {
            let (domain, sender) = (domain.name.clone(), source.name.clone());
            return Err(Missing::UnknownEntity { domain, sender, id: entity_id.into() }.into());
        }
        let replica = record
            .as_ref()
            .and_then(|record| record.replicas.get(record.replica_index(source.id, &key.key)?));
        let link = replica.and_then(Replica::link);
        let last = (entry.as_ref().and_then(|entry| entry.transaction))
            .or(link.and_then(|link| link.last))
            .or(tombstone.as_ref().and_then(|tombstone| tombstone.transaction));
        let fate = tombstone.and_then(|tombstone| match (tombstone.merged_into, tombstone.transaction) {
            (Some(heir), _) => Some(format!("Its source merged it into `{}`", quoted(&heir.id))),
            (None, None) => Some("Its record was purged".into()),
            (None, Some(_)) => None,
        });
        Ok(EntityExplanation {
            source: source.name.to_string(),
            entity_id: entity_id.trim().into(),
            subscription,
            last_transaction: last.map(|id| transaction_view(&mut tx, masker, id)).transpose()?.flatten(),
            given: link.map(|link| masker.theirs(&link.given)).unwrap_or_default(),
            linked: link.map(how_linked).or(fate),
            quarantine: entry.map(|entry| EntryView::of(masker, &entry)),
            fields: record.iter().flat_map(|record| fields(masker, record)).collect(),
            destinations: record
                .as_ref()
                .map(|record| destinations(&mut tx, masker, record))
                .transpose()?
                .unwrap_or_default(),
            record: record.as_ref().map(|record| RecordView::of(masker, record)),
        })
    }

    pub fn origins(&self, id: &str) -> Result<Origins> {
        let (mut tx, deployed) = self.read()?;
        let masker = self.repo.masker(&deployed.model, deployed.domain(self.domain)?);
        let record = surviving_record(&mut tx, masker.domain, id)?;
        let copy = |replica: &Replica| {
            let link = replica.link()?;
            Some(LinkedEntity {
                source: masker.model.source_name(replica.source).into(),
                entity_id: link.identity.id.to_string(),
                linked: how_linked(link),
                given: masker.theirs(&link.given),
                holds: masker.theirs(replica.view()),
            })
        };
        Ok(Origins {
            record: record.id.to_string(),
            fields: fields(masker, &record),
            copies: record.replicas.iter().filter_map(copy).collect(),
            destinations: destinations(&mut tx, masker, &record)?,
        })
    }
}

fn how_linked(link: &Link) -> String {
    let moved = link.last_move.map(|joined| {
        format!(". A merge or split brought it from {}, at {}", joined.from, joined.at.to_the_second())
    });
    format!("{}, at {}{}", origin(&link.origin), link.since.to_the_second(), moved.unwrap_or_default())
}

fn destinations(
    tx: &mut RepoTransaction<'_>,
    masker: Masker,
    record: &Record,
) -> Result<Vec<DestinationStatus>> {
    let ledger = tx.ledger(masker.domain.id)?;
    Ok(masker
        .domain
        .sources
        .iter()
        .flat_map(|to| destination_statuses(masker, record, to, ledger.source(to.id).state))
        .collect())
}

fn origin(origin: &LinkOrigin) -> String {
    match origin {
        LinkOrigin::Created => "It matched no record, so it made a new one".into(),
        LinkOrigin::Matched(rule) => format!("It matched the record on {rule}"),
        LinkOrigin::Scored(scoring) => {
            let bridged = scoring.bridged.iter().map(|id| format!(", and showed {id} to be the same"));
            format!("It matched the record with {scoring}{}", bridged.collect::<String>())
        }
        LinkOrigin::Named => "It named the record in `_record`".into(),
        LinkOrigin::Chosen => "A steward chose the record".into(),
        LinkOrigin::Acknowledged => {
            "The hub sent its source a create, which was acknowledged with this ID".into()
        }
    }
}

fn fields(masker @ Masker { model, domain, .. }: Masker, record: &Record) -> Vec<FieldOrigin> {
    let names = |sources: &[_]| sources.iter().map(|&source| model.source_name(source).to_string()).collect();
    let describe = |field: &Field| {
        let slot = record.slots.get(field.id)?;
        Some(FieldOrigin {
            field: field.name.to_string(),
            value: masker.value(field.id, &slot.value),
            source: model.source_name(slot.source).into(),
            transaction: slot.transaction.map(|transaction| transaction.to_string()),
            ranking: field.ranking.as_ref().map(|ranking| names(&ranking.0)).unwrap_or_default(),
            agreement: names(&slot.agreement),
        })
    };
    domain.fields.iter().filter_map(describe).collect()
}

/// A status for each of the source's replicas of the record, or one that says why it has none.
pub(crate) fn destination_statuses(
    masker: Masker,
    record: &Record,
    to: &Source,
    state: SourceState,
) -> Vec<DestinationStatus> {
    let Some(channel) = &to.channel else { return Vec::new() };
    let describe = |entity_id, waiting| DestinationStatus { source: to.name.to_string(), entity_id, waiting };
    let absence = || match (record.is_live(), channel.creates, &channel.when) {
        (false, ..) => "It has no copy, and the record is end-dated.",
        (_, false, _) => "It has no copy, and takes no creates.",
        (_, _, Some(_)) => "It has no copy, and the record does not meet its `when` condition.",
        _ => "It has no copy: a steward dropped the create.",
    };
    let of_replica = |replica: &Replica| {
        let mut waiting = match (&replica.outbox.status, replica.state()) {
            (Some(status), _) if status.progress == Progress::Ready && state != SourceState::Active => {
                format!("Its {} waits, because the source is {state}.", status.op)
            }
            (Some(status), _) => describe_progress(masker, replica, status),
            (None, ReplicaState::Absent | ReplicaState::LostRow(_)) => absence().into(),
            (None, ReplicaState::AwaitingLink(_)) => {
                "It took the create, and has not said under which ID.".into()
            }
            (None, ReplicaState::Declined) => {
                "Its copy was deleted or unlinked, and it is sent no other.".into()
            }
            (None, ReplicaState::Deleted(_) | ReplicaState::MirrorDeleted) => {
                "It has taken the delete.".into()
            }
            (None, _) => "It is due nothing.".into(),
        };
        for field in replica.disputes().filter_map(|(field, _)| masker.domain.field(field)) {
            waiting += &format!(" It will not hold `{}` as it is sent.", field.name);
        }
        describe(replica.link().map(|link| link.identity.id.to_string()), waiting)
    };
    let statuses: Vec<_> =
        record.replicas.iter().filter(|replica| replica.source == to.id).map(of_replica).collect();
    if statuses.is_empty() { vec![describe(None, absence().into())] } else { statuses }
}
