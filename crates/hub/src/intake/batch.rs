//! Makes and stores batches, and cuts them into parts.

use std::collections::BTreeMap;

use crosstie_engine::{Facts, SourceState, Verdict};
use crosstie_model::{Domain, Moment, Raw, RawEntity, Source, Text, TransactionId};
use crosstie_store::{Batch, BatchKind, Lock, LockWait, Part};

use crate::{Caller, Chunking, Error, Result, access::Masker, storage::RepoTransaction, view::BatchView};

/// A batch of at most this many entities goes ahead of bulk work.
pub(crate) const SMALL_BATCH: u32 = 10;

/// An idempotency key, and the digest of the entities that came with it.
pub(super) type IdempotencyKey = (String, [u8; 32]);

/// The batch that was sent under this idempotency key before, if any. It locks the key, so that of two calls that use
/// it at once, the second sees the first one's batch.
pub(crate) fn sent_before(
    tx: &mut RepoTransaction<'_>,
    masker: Masker,
    source: &Source,
    (key, digest): &IdempotencyKey,
) -> Result<Option<BatchView>> {
    tx.lock(Lock::Name(&format!("{} {} {key}", masker.domain.id, source.name)), LockWait::Forever)?;
    match tx.batch_by_idempotency_key(masker.domain.id, source.id, key)? {
        Some((first, id)) if first != digest => Err(Error::KeyReused(id)),
        Some((_, id)) => {
            tx.batch(id)?.map(|batch| Ok(BatchView::of(masker, &batch, tx.verdicts(id)?))).transpose()
        }
        None => Ok(None),
    }
}

/// An empty batch, which is not stored yet.
pub(crate) fn new_batch(
    tx: &mut RepoTransaction<'_>,
    sent_by: &Caller,
    domain: &Domain,
    source: &Source,
) -> Result<Batch> {
    Ok(Batch {
        id: tx.next_batch_id()?,
        domain: domain.id,
        source: source.id,
        size: 0,
        done: 0,
        outcomes: BTreeMap::new(),
        received_at: tx.repo().hub.now(),
        finished_at: None,
        bytes: 0,
        kind: BatchKind::Sent,
        sent_by: sent_by.name.clone(),
        gaps: Vec::new(),
    })
}

/// Stores a batch at the end of its source's queue.
pub(super) fn enqueue(
    tx: &mut RepoTransaction<'_>,
    sent_by: &Caller,
    (domain, source): (&Domain, &Source),
    parts: impl IntoIterator<Item = Vec<RawEntity>>,
) -> Result<Batch> {
    let mut batch = new_batch(tx, sent_by, domain, source)?;
    parts.into_iter().try_for_each(|items| append(tx, &mut batch, items))?;
    batch.finished_at = batch.is_done().then_some(batch.received_at);
    tx.put_batches(&[], std::slice::from_ref(&batch))?;
    Ok(batch)
}

/// Counts the verdicts of a batch's next entities in it, and returns them as a part to be stored.
pub(crate) fn advance(batch: &mut Batch, items: Vec<Verdict>, now: Moment) -> Part<Verdict> {
    let first = batch.next();
    batch.done += items.len() as u32;
    items.iter().for_each(|verdict| *batch.outcomes.entry(verdict.outcome).or_default() += 1);
    batch.finished_at = batch.is_done().then_some(now);
    Part { first, items }
}

/// Stores a part of a batch that is being written.
pub(crate) fn append(tx: &mut RepoTransaction<'_>, batch: &mut Batch, items: Vec<RawEntity>) -> Result<()> {
    let first = TransactionId { batch: batch.id, position: batch.size };
    batch.size += items.len() as u32;
    batch.bytes += items.iter().map(|entity| weight_of(&entity.0) as u64).sum::<u64>();
    Ok(tx.put_input(&[Part { first, items }])?)
}

/// Goes through the entities of a batch that are still stored, a part at a time.
pub(crate) fn each_part<'s>(
    tx: &mut RepoTransaction<'s>,
    batch: &Batch,
    mut visit: impl FnMut(&mut RepoTransaction<'s>, Part<RawEntity>) -> Result<()>,
) -> Result<()> {
    let mut next = TransactionId { batch: batch.id, position: 0 };
    while let Some(part) = tx.input_from(next, 1)?.pop() {
        next.position = part.first.position + 1;
        visit(tx, part)?;
    }
    Ok(())
}

/// Whether a new batch of this source would be the next to be processed.
pub(super) fn is_next_in_line(
    tx: &mut RepoTransaction<'_>,
    domain: &Domain,
    source: &Source,
) -> Result<bool> {
    let is_paused = tx.ledger(domain.id)?.source(source.id).state == SourceState::Paused;
    Ok(!is_paused && tx.queued(domain.id, source.id, 1)?.is_empty())
}

pub(crate) fn in_parts(
    chunking: Chunking,
    entities: impl IntoIterator<Item = RawEntity>,
) -> impl Iterator<Item = Vec<RawEntity>> {
    let mut entities = entities.into_iter().fuse();
    std::iter::from_fn(move || {
        let (mut part, mut bytes) = (Vec::new(), 0);
        while part.len() < chunking.part_entities && bytes < chunking.part_bytes {
            let Some(entity) = entities.next() else { break };
            bytes += weight_of(&entity.0);
            part.push(entity);
        }
        (!part.is_empty()).then_some(part)
    })
}

/// About what these members take in memory.
fn weight_of(members: &[(Text, Raw)]) -> usize {
    fn of(raw: &Raw) -> usize {
        size_of::<Raw>()
            + match raw {
                Raw::Null | Raw::Bool(_) => 0,
                Raw::Number(text) | Raw::Text(text) => text.len(),
                Raw::List(items) => items.iter().map(of).sum(),
                Raw::Object(members) => weight_of(members),
            }
    }
    members.iter().map(|(name, value)| name.len() + of(value)).sum()
}

pub(crate) fn digest_of(entities: &[RawEntity]) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    for entity in entities {
        hasher.update(entity.to_json().to_string().as_bytes());
    }
    hasher.finalize().into()
}
