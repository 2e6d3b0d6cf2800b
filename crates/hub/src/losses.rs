//! What a new model would cost, in plain words, each with its count.

use std::collections::{BTreeMap, HashMap};

use crosstie_engine::{Facts, Ledger, Loss, Record, Tally, convert_record, flow::MessageState, is_kept};
use crosstie_model::{
    Domain, Model, Source, SourceId, Text,
    flow::{Flow, FlowKind},
};
use crosstie_store::{FlowId, RepoId, Transaction};

use crate::{Error, Result, error::quoted, walk::walk};

fn line(domain: &Domain, (count, what): (u64, String)) -> Option<String> {
    (count > 0).then(|| format!("{}: {what} ({count})", domain.name))
}

/// The source as the later model has it, unless its links would no longer mean the same.
fn kept<'m>(old: &Domain, source: &Source, later: &'m Model) -> Option<&'m Source> {
    later.domain(old.id).filter(|new| is_kept(old, new, source.id))?.source(source.id)
}

pub(crate) fn queue_losses(tx: &mut Transaction<'_>, earlier: &Model, later: &Model) -> Result<Vec<String>> {
    let mut losses = Vec::new();
    for old in &earlier.domains {
        for source in old.sources.iter().filter(|source| kept(old, source, later).is_none()) {
            let what = format!("the queued batches of `{}` would be dropped", source.name);
            losses.extend(line(old, (tx.queue_length(old.id, source.id)?, what)));
            let staged = tx.staged(old.id)?.iter().filter(|batch| batch.source == source.id).count();
            losses.extend(line(
                old,
                (staged as u64, format!("the staged batches of `{}` would be dropped", source.name)),
            ));
        }
    }
    Ok(losses)
}

/// Whether what a flow has kept still means the same: it is there, between the same sources, about the same things.
pub(crate) fn is_same_flow(old: &Flow, later: &Model) -> bool {
    fn ends(flow: &Flow) -> [Option<&Text>; 3] {
        match &flow.kind {
            FlowKind::Hub(flow) => [Some(&flow.domain), Some(&flow.with.connection.name), None],
            FlowKind::Direct(flow) => [
                flow.subject().map(|subject| &subject.domain),
                Some(&flow.from.connection.name),
                Some(&flow.to.connection.name),
            ],
        }
    }
    later.flow_named(&old.name).is_some_and(|new| ends(new) == ends(old))
}

pub(crate) fn flow_losses(
    tx: &mut Transaction<'_>,
    repo: RepoId,
    earlier: &Model,
    later: &Model,
) -> Result<Vec<String>> {
    let mut losses = Vec::new();
    for old in earlier.flows.iter().filter(|old| !is_same_flow(old, later)) {
        let id = FlowId::of(repo, &old.name);
        let mut count = tx.inbox_length(id)?;
        for &state in MessageState::ALL.iter().filter(|&&state| state != MessageState::Dropped) {
            count += tx.message_count(id, state, usize::MAX)?;
        }
        losses.extend(
            (count > 0)
                .then(|| format!("flow {}: the items that wait in it would be dropped ({count})", old.name)),
        );
    }
    Ok(losses)
}

pub(crate) fn stored_losses(tx: &mut Transaction<'_>, earlier: &Model, later: &Model) -> Result<Vec<String>> {
    let mut losses = Vec::new();
    for old in &earlier.domains {
        let (ledger, mut counted) = (tx.ledger(old.id)?, Vec::new());
        for source in &old.sources {
            counted.extend(source_losses(tx, old, &ledger, source, kept(old, source, later))?);
        }
        match later.domain(old.id) {
            None => counted.push((
                ledger.count(Tally::Live) + ledger.count(Tally::EndDated),
                "its records would be deleted".into(),
            )),
            Some(new) if old.same_as(new) => {}
            Some(new) => counted
                .extend(record_losses(tx, old, new)?.iter().map(|(loss, &count)| (count, describe(loss)))),
        }
        losses.extend(counted.into_iter().filter_map(|loss| line(old, loss)));
    }
    Ok(losses)
}

fn source_losses(
    tx: &mut Transaction<'_>,
    domain: &Domain,
    ledger: &Ledger,
    old: &Source,
    new: Option<&Source>,
) -> Result<Vec<(u64, String)>> {
    let (name, in_flight) = (&old.name, ledger.source(old.id).in_flight.map(|flight| flight.delivery));
    match (new, in_flight) {
        (None, _) => {
            let is_its_entry = |tally: &Tally| matches!(*tally, Tally::Quarantined(of, _) if of == old.id);
            let entries =
                ledger.counts.iter().filter(|(tally, _)| is_its_entry(tally)).map(|(_, count)| count).sum();
            Ok(vec![
                (entries, format!("the quarantined entities of `{name}` would be deleted")),
                (
                    in_flight.is_some().into(),
                    format!("the delivery in flight to `{name}` would be forgotten"),
                ),
            ])
        }
        // Other channels may be holding records until it is acknowledged.
        (Some(new), Some(delivery)) if new.channel.is_none() => Err(Error::WrongState(format!(
            "delivery {delivery} is in flight to `{name}`. Acknowledge it before removing that channel"
        ))),
        // Only the old key of each is stored, and the new one cannot be worked out from that.
        (Some(new), _) if new.id_key != old.id_key => {
            let what = format!(
                "deletes that `{name}` sent for unlinked entities would no longer stop their late upserts"
            );
            Ok(vec![(tx.tombstone_count(domain.id, old.id)?, what)])
        }
        _ => Ok(Vec::new()),
    }
}

fn record_losses(tx: &mut Transaction<'_>, old: &Domain, new: &Domain) -> Result<BTreeMap<Loss, u64>> {
    let (mut counts, mut ids) = (BTreeMap::new(), HashMap::new());
    walk(tx, old.id, |_, records, _| {
        for record in records {
            let (converted, losses) = convert_record(old, new, record);
            losses.into_iter().for_each(|loss| *counts.entry(loss).or_default() += 1);
            check_ids_stay_apart(new, &converted, &mut ids)?;
        }
        Ok(())
    })?;
    Ok(counts)
}

/// A new `id_key` must not make one entity of two that have a link each.
fn check_ids_stay_apart(
    domain: &Domain,
    record: &Record,
    seen: &mut HashMap<(SourceId, Text), Text>,
) -> Result<()> {
    for source in domain.sources.iter().filter(|source| source.id_key.is_some()) {
        for identity in record.links_of(source.id).map(|link| &link.identity) {
            if let Some(other) = seen.insert((source.id, identity.key.clone()), identity.id.clone()) {
                return Err(Error::Invalid(format!(
                    "the `id_key` of `{}` in `{}` gives the entities `{}` and `{}` the same key. Change it to keep them apart",
                    source.name,
                    domain.name,
                    quoted(&other),
                    quoted(&identity.id),
                )));
            }
        }
    }
    Ok(())
}

fn describe(loss: &Loss) -> String {
    match loss {
        Loss::FieldRemoved(field) => format!("records would lose their value of `{field}`, which is removed"),
        Loss::ValueInvalid(field) => {
            format!(
                "records would lose their value of `{field}`, which no longer fits, and `full` channels would be sent it as empty"
            )
        }
        Loss::RequiredEmpty(field) => {
            format!("records would be left without `{field}`, which becomes required")
        }
        Loss::LinkDropped(source) => format!("records would lose their link to `{source}`"),
    }
}
