//! Takes batches in, and tells what became of them.

use std::collections::BTreeMap;

use crosstie_engine::{Entity, Facts, SourceState, Verdict};
use crosstie_model::{BatchId, Domain, Model, Raw, RawEntity, Source, Text, TransactionId};
use crosstie_store::{Batch, Lock, Part, Patience, Transaction};

use crate::{
    Chunking, Error, Repo, Result,
    repo::lock_group,
    view::{BatchView, TransactionView},
};

/// A batch of at most this many entities goes ahead of bulk work.
pub(crate) const SMALL_BATCH: u32 = 10;

#[derive(Clone, Debug, Default)]
pub struct Submission {
    pub entities: Vec<RawEntity>,
    pub idempotency_key: Option<String>,
    /// The sender will wait for the results, so a short batch may as well be processed in the commit that accepts it.
    pub is_awaited: bool,
}

impl Repo {
    /// The batch is on disk when this returns.
    pub fn submit(&self, domain: &str, source: &str, submission: Submission) -> Result<BatchView> {
        let Submission { entities, idempotency_key, is_awaited } = submission;
        let keyed = idempotency_key.map(|key| (key, digest_of(&entities)));
        let parts: Vec<_> = in_parts(self.hub.0.options.chunking, entities).collect();
        // A batch that finds its group busy, or a model being deployed, joins the queue and waits there.
        let mut tx = self.hub.0.store.write()?;
        let at_once = is_awaited && parts.len() == 1 && tx.lock(Lock::Model(&self.name), Patience::GiveUp)?;
        tx.lock(Lock::Intake(&self.name), Patience::Wait)?;
        let deployed = self.deployed(&mut tx)?;
        let (domain, source) = deployed.contributor(domain, source)?;
        let at_once =
            at_once && lock_group(&mut tx, domain, Patience::GiveUp)? && is_clear(&mut tx, domain, source)?;
        if let Some((key, digest)) = &keyed {
            tx.lock(Lock::Name(key), Patience::Wait)?;
            match tx.batch_under(domain.id, source.id, key)? {
                Some((first, id)) if first == digest => {
                    drop(tx);
                    return self.batch(&id.to_string());
                }
                Some((_, id)) => return Err(Error::KeyReused(id.to_string())),
                None => {}
            }
        }
        let (batch, verdicts) = if at_once {
            let read = |part: Vec<_>| part.into_iter().map(|raw| Entity::read(domain, source, raw)).collect();
            self.process_at_once(&mut tx, &deployed.model, (domain, source), parts.into_iter().map(read))?
        } else {
            (self.enqueue(&mut tx, domain, source, parts)?, Vec::new())
        };
        if let Some((key, digest)) = &keyed {
            tx.file_batch_under(&batch, key, digest)?;
        }
        self.hub.commit(tx)?;
        Ok(BatchView::of(&deployed.model, &batch, verdicts.into_iter().flat_map(|part| part.items)))
    }

    pub fn batch(&self, id: &str) -> Result<BatchView> {
        let (mut tx, deployed) = self.reading()?;
        let batch = own_batch(&mut tx, &deployed.model, id.parse().ok())?
            .ok_or_else(|| Error::missing("batch", id))?;
        Ok(BatchView::of(&deployed.model, &batch, tx.verdicts(batch.id)?))
    }

    /// A cheap question for those who wait. It fails rather than let them wait for work that is stuck.
    pub fn is_batch_done(&self, id: &str) -> Result<bool> {
        let (mut tx, deployed) = self.reading()?;
        let batch = own_batch(&mut tx, &deployed.model, id.parse().ok())?
            .ok_or_else(|| Error::missing("batch", id))?;
        if !batch.is_done() {
            self.hub.check_not_stuck(batch.domain)?;
        }
        Ok(batch.is_done())
    }

    pub fn transaction(&self, id: &str) -> Result<TransactionView> {
        let (mut tx, deployed) = self.reading()?;
        let found = id.parse().ok().map(|id| transaction_view(&mut tx, &deployed.model, id));
        found.transpose()?.flatten().ok_or_else(|| Error::missing("transaction", id))
    }

    fn new_batch(&self, tx: &mut Transaction<'_>, domain: &Domain, source: &Source) -> Result<Batch> {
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
        for items in parts {
            let first = TransactionId { batch: batch.id, position: batch.size };
            batch.size += items.len() as u32;
            batch.bytes += items.iter().map(|entity| weight_of(&entity.0) as u64).sum::<u64>();
            tx.add_input(&[Part { first, items }])?;
        }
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
    ) -> Result<(Batch, Vec<Part<Verdict>>)> {
        let mut batch = self.new_batch(tx, domain, source)?;
        let mut engine = self.engine(tx, model, domain)?;
        let mut verdicts = Vec::new();
        for entities in parts {
            batch.size += entities.len() as u32;
            let items = engine.ingest(domain, source, batch.next(), &entities)?;
            verdicts.push(self.advance(&mut batch, items));
        }
        let changes = engine.finish()?;
        tx.apply(&changes)?;
        tx.add_verdicts(&verdicts)?;
        tx.put_batches(&[], std::slice::from_ref(&batch))?;
        Ok((batch, verdicts))
    }

    /// Counts the verdicts of a batch's next part.
    pub(crate) fn advance(&self, batch: &mut Batch, items: Vec<Verdict>) -> Part<Verdict> {
        let first = batch.next();
        batch.done += items.len() as u32;
        items.iter().for_each(|verdict| *batch.outcomes.entry(verdict.outcome).or_default() += 1);
        batch.finished_at = batch.is_done().then(|| self.hub.now());
        Part { first, items }
    }
}

/// Whether a new batch of this source would be the next to be processed.
pub(crate) fn is_clear(tx: &mut Transaction<'_>, domain: &Domain, source: &Source) -> Result<bool> {
    let is_paused = tx.ledger(domain.id)?.source(source.id).state == SourceState::Paused;
    Ok(!is_paused && tx.queued(domain.id, source.id, 1)?.is_empty())
}

fn own_batch(tx: &mut Transaction<'_>, model: &Model, id: Option<BatchId>) -> Result<Option<Batch>> {
    Ok(id.map(|id| tx.batch(id)).transpose()?.flatten().filter(|batch| model.domain(batch.domain).is_some()))
}

pub(crate) fn transaction_view(
    tx: &mut Transaction<'_>,
    model: &Model,
    id: TransactionId,
) -> Result<Option<TransactionView>> {
    let (Some(batch), Some(first)) = (own_batch(tx, model, Some(id.batch))?, tx.first_verdict(id)?) else {
        return Ok(None);
    };
    Ok(Some(TransactionView::of(model, &batch, id, first, tx.events(id)?)))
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

fn digest_of(entities: &[RawEntity]) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    for entity in entities {
        hasher.update(entity.to_json().to_string().as_bytes());
    }
    hasher.finalize().into()
}
