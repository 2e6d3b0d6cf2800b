//! What a new model would cost, in plain words, each with its count.

use std::collections::{BTreeMap, HashMap};

use crosstie_engine::{Facts, Ledger, Loss, Record, Tally, convert_record, is_kept};
use crosstie_model::{ConflictId, Domain, Impact, Model, ModelDiff, Source, SourceId, Text};

use super::rekeying::Rekeying;
use crate::{
    Invalid, Result, WrongState,
    storage::{ROWS_AT_ONCE, RepoTransaction, walk},
};

fn line(domain: &Domain, (count, what): (u64, String)) -> Option<String> {
    (count > 0).then(|| format!("{}: {what} ({count})", domain.name))
}

/// The source as the later model has it, unless its links would no longer mean the same.
fn kept<'m>(old: &Domain, source: &Source, later: &'m Model) -> Option<&'m Source> {
    later.domain(old.id).filter(|new| is_kept(old, new, source.id))?.source(source.id)
}

pub(super) fn queue_losses(
    tx: &mut RepoTransaction<'_>,
    earlier: &Model,
    later: &Model,
) -> Result<Vec<String>> {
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

pub(super) fn stored_losses(
    tx: &mut RepoTransaction<'_>,
    diff @ &ModelDiff { earlier, later, .. }: &ModelDiff,
) -> Result<Vec<String>> {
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
            Some(_) if diff.impact_on(old.id) < Impact::Records => {}
            Some(new) => {
                counted.extend(
                    record_losses(tx, old, new)?.iter().map(|(loss, &count)| (count, describe(loss))),
                );
                counted.extend(conflict_losses(tx, old, new)?);
            }
        }
        losses.extend(counted.into_iter().filter_map(|loss| line(old, loss)));
    }
    Ok(losses)
}

fn source_losses(
    tx: &mut RepoTransaction<'_>,
    domain: &Domain,
    ledger: &Ledger,
    old: &Source,
    new: Option<&Source>,
) -> Result<Vec<(u64, String)>> {
    let (name, in_flight) = (&old.name, ledger.source(old.id).in_flight.map(|in_flight| in_flight.delivery));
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
                (tx.tombstone_count(domain.id, old.id)?, forgotten_tombstones(name)),
                (
                    tx.unsubscribed_count(domain.id, old.id)?,
                    format!("stewards' decisions to unsubscribe from records of `{name}` would be forgotten"),
                ),
            ])
        }
        // A channel with a delivery in flight cannot be removed, since other channels may hold records until that is
        // acknowledged.
        (Some(new), Some(delivery)) if new.channel.is_none() => {
            Err(WrongState::DeliveryInFlight { destination: name.clone(), delivery }.into())
        }
        (Some(new), _) if new.id_key != old.id_key => {
            Ok(vec![(Rekeying::plan(tx, domain, old, new)?.lost, forgotten_tombstones(name))])
        }
        _ => Ok(Vec::new()),
    }
}

fn forgotten_tombstones(source: &str) -> String {
    format!(
        "deletes that `{source}` sent for unlinked entities would no longer stop their late upserts, \
         nor its merged and swapped IDs resolve"
    )
}

/// A conflict holds the only copy of an edit that was overwritten, and goes with its field.
fn conflict_losses(tx: &mut RepoTransaction<'_>, old: &Domain, new: &Domain) -> Result<Vec<(u64, String)>> {
    let removed: Vec<_> = old.fields.iter().filter(|field| new.field(field.id).is_none()).collect();
    let (mut counts, mut after) = (vec![0; removed.len()], ConflictId::floor(old.id));
    while !removed.is_empty() {
        let conflicts = tx.conflicts_after(after, ROWS_AT_ONCE)?;
        let Some(last) = conflicts.last() else { break };
        after = last.id;
        for (count, field) in counts.iter_mut().zip(&removed) {
            *count += conflicts.iter().filter(|conflict| conflict.field == field.id).count() as u64;
        }
    }
    let lost = removed.iter().map(|field| {
        format!("the replaced values of open conflicts in `{}` could no longer be put back", field.name)
    });
    Ok(counts.into_iter().zip(lost).collect())
}

fn record_losses(tx: &mut RepoTransaction<'_>, old: &Domain, new: &Domain) -> Result<BTreeMap<Loss, u64>> {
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
                return Err(Invalid::IdKeyCollision {
                    domain: domain.name.clone(),
                    name: source.name.clone(),
                    first: (&other).into(),
                    second: (&identity.id).into(),
                }
                .into());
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
                "records would lose their value of `{field}`, which no longer fits, and `full` channels \
                 would be sent it as empty"
            )
        }
        Loss::RequiredEmpty(field) => {
            format!("records would be left without `{field}`, which becomes required")
        }
        Loss::LinkDropped(source) => format!("records would lose their link to `{source}`"),
        Loss::SeparationForgotten(source) => {
            format!(
                "records could be matched again by entities of `{source}` that stewards have parted from them"
            )
        }
    }
}
