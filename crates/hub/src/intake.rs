//! Makes and stores batches, and cuts them into parts.

use std::collections::BTreeMap;

use crosstie_engine::{Entity, Facts, HeldBack, Outcome, SourceState, Verdict};
use crosstie_model::{BatchId, Domain, Model, Raw, RawEntity, Source, Text, TransactionId};
use crosstie_store::{Batch, BatchKind, Lock, Part, Patience, Transaction};

use crate::{
    Chunking, Error, Repo, Result,
    view::{BatchView, Lens},
};

/// A batch of at most this many entities goes ahead of bulk work.
pub(crate) const SMALL_BATCH: u32 = 10;

/// An idempotency key, and the digest of the entities that came with it.
pub(crate) type Keyed = (String, [u8; 32]);

/// What a load carries from one of its batches to the next.
pub(crate) struct Loading {
    /// The entities that must wait for its end.
    pub held: HeldBack,
    /// For a flow's read, how many rows said nothing new. They are in no batch.
    pub idle: Option<BTreeMap<Outcome, u64>>,
}

impl Repo {
    /// The batch that was sent under this key before, if any. Its lock settles a race between two such.
    pub(crate) fn sent_before(
        &self,
        tx: &mut Transaction<'_>,
        lens: Lens,
        source: &Source,
        (key, digest): &Keyed,
    ) -> Result<Option<BatchView>> {
        tx.lock(Lock::Name(&format!("{} {} {key}", lens.domain.id, source.name)), Patience::Wait)?;
        match tx.batch_under(lens.domain.id, source.id, key)? {
            Some((first, id)) if first != digest => Err(Error::KeyReused(id.to_string())),
            Some((_, id)) => {
                tx.batch(id)?.map(|batch| Ok(BatchView::of(lens, &batch, tx.verdicts(id)?))).transpose()
            }
            None => Ok(None),
        }
    }

    pub(crate) fn new_batch(
        &self,
        tx: &mut Transaction<'_>,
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
            received_at: self.hub.now(),
            finished_at: None,
            bytes: 0,
            kind: BatchKind::Sent,
            sent_by: self.caller.name.clone(),
            gaps: Vec::new(),
        })
    }

    pub(crate) fn enqueue(
        &self,
        tx: &mut Transaction<'_>,
        domain: &Domain,
        source: &Source,
        parts: impl IntoIterator<Item = Vec<RawEntity>>,
    ) -> Result<Batch> {
        let mut batch = self.new_batch(tx, domain, source)?;
        parts.into_iter().try_for_each(|items| append(tx, &mut batch, items))?;
        batch.finished_at = batch.is_done().then_some(batch.received_at);
        tx.put_batches(&[], std::slice::from_ref(&batch))?;
        Ok(batch)
    }

    /// Makes a batch of these parts that is done as soon as it exists, so its entities need not be stored.
    pub(crate) fn process_at_once(
        &self,
        tx: &mut Transaction<'_>,
        model: &Model,
        (domain, source): (&Domain, &Source),
        parts: impl Iterator<Item = Vec<Entity>>,
        load: Option<&mut Loading>,
    ) -> Result<Batch> {
        let mut processed =
            self.process_together(tx, model, domain, vec![(self.clone(), source, parts)], load)?;
        processed.pop().map(|(batch, _)| batch).ok_or_else(Error::bug)
    }

    /// The same for several senders, each with a batch of its own, in one run of the engine.
    pub(crate) fn process_together(
        &self,
        tx: &mut Transaction<'_>,
        model: &Model,
        domain: &Domain,
        sent: Vec<(Repo, &Source, impl Iterator<Item = Vec<Entity>>)>,
        mut load: Option<&mut Loading>,
    ) -> Result<Vec<(Batch, Vec<Part<Verdict>>)>> {
        let mut batches: Vec<Batch> = Vec::new();
        for (sender, source, _) in &sent {
            let batch = sender.new_batch(tx, domain, source)?;
            // SQLite counts on from the last one that is stored, and these are not yet.
            batches.push(Batch {
                id: batches.last().map_or(batch.id, |last| batch.id.max(BatchId(last.id.0 + 1))),
                ..batch
            });
        }
        let (mut engine, mut verdicts) = (self.engine(tx, model, domain)?, Vec::new());
        for (batch, (_, source, parts)) in batches.iter_mut().zip(sent) {
            let mut decided = Vec::new();
            for mut entities in parts {
                if let Some(load) = load.as_deref_mut() {
                    entities = engine.hold_back(domain, source, entities, &mut load.held)?;
                }
                let idle = load.as_deref_mut().and_then(|load| load.idle.as_mut());
                let items = engine.ingest_with((domain, source), batch.next(), &entities, idle)?;
                batch.size += items.len() as u32;
                decided.extend(Some(self.advance(batch, items)).filter(|part| !part.items.is_empty()));
            }
            verdicts.push(decided);
        }
        let changes = engine.finish()?;
        tx.apply(&changes)?;
        tx.put_verdicts(verdicts.iter().flatten())?;
        if load.is_none_or(|load| load.idle.is_none()) || batches.iter().any(|batch| batch.size > 0) {
            tx.put_batches(&[], &batches)?;
            self.time_finished(&batches);
        }
        Ok(batches.into_iter().zip(verdicts).collect())
    }

    /// Counts the verdicts of a batch's next part.
    pub(crate) fn advance(&self, batch: &mut Batch, items: Vec<Verdict>) -> Part<Verdict> {
        let first = batch.next();
        batch.done += items.len() as u32;
        items.iter().for_each(|verdict| *batch.outcomes.entry(verdict.outcome).or_default() += 1);
        batch.finished_at = batch.is_done().then(|| self.hub.now());
        Part { first, items }
    }

    pub(crate) fn time_finished(&self, batches: &[Batch]) {
        let seconds =
            batches.iter().filter_map(|batch| Some(batch.finished_at?.seconds_since(batch.received_at)));
        seconds.for_each(|seconds| self.hub.0.batch_seconds.observe(seconds));
    }
}

/// Stores a part of a batch that is being written.
pub(crate) fn append(tx: &mut Transaction<'_>, batch: &mut Batch, items: Vec<RawEntity>) -> Result<()> {
    let first = TransactionId { batch: batch.id, position: batch.size };
    batch.size += items.len() as u32;
    batch.bytes += items.iter().map(|entity| weight_of(&entity.0) as u64).sum::<u64>();
    Ok(tx.put_input(&[Part { first, items }])?)
}

/// Goes through the entities of a batch that are still stored, a part at a time.
pub(crate) fn each_part<'s>(
    tx: &mut Transaction<'s>,
    batch: &Batch,
    mut visit: impl FnMut(&mut Transaction<'s>, Part<RawEntity>) -> Result<()>,
) -> Result<()> {
    let mut next = TransactionId { batch: batch.id, position: 0 };
    while let Some(part) = tx.input_from(next, 1)?.pop() {
        next.position = part.first.position + 1;
        visit(tx, part)?;
    }
    Ok(())
}

/// Whether a new batch of this source would be the next to be processed.
pub(crate) fn is_clear(tx: &mut Transaction<'_>, domain: &Domain, source: &Source) -> Result<bool> {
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
