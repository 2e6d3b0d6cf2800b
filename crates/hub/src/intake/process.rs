//! Runs the engine on batches. Their changes, their verdicts and their leaving the queue are one commit, which is why
//! no entity is processed twice or not at all.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use crosstie_engine::{Entity, Facts, HeldBack, Outcome, SourceState, Verdict};
use crosstie_model::{BatchId, Domain, Source};
use crosstie_store::{Batch, Part, StoreError};

use super::batch::{advance, new_batch};
use crate::{Caller, Chunking, Error, Result, storage::RepoTransaction};

/// What a load carries from one of its batches to the next.
pub(crate) struct LoadState {
    /// The entities that are held back until the end of the load.
    pub held: HeldBack,
    /// For a flow's read, how many rows said nothing new. They are in no batch.
    pub unchanged: Option<BTreeMap<Outcome, u64>>,
}

/// A batch that is about to be processed without having been queued.
pub(crate) struct Incoming<'i, P> {
    pub sent_by: Arc<Caller>,
    pub source: &'i Source,
    pub parts: P,
}

/// Makes a batch of these parts that is done as soon as it exists, so its entities need not be stored.
pub(crate) fn process_at_once(
    tx: &mut RepoTransaction<'_>,
    (domain, source): (&Domain, &Source),
    parts: impl Iterator<Item = Vec<Entity>>,
    load: Option<&mut LoadState>,
) -> Result<Batch> {
    let incoming = Incoming { sent_by: tx.repo().caller.clone(), source, parts };
    process_together(tx, domain, vec![incoming], load)?.pop().map(|(batch, _)| batch).ok_or_else(Error::bug)
}

/// As [`process_at_once`], for several senders' batches in one run of the engine.
pub(super) fn process_together(
    tx: &mut RepoTransaction<'_>,
    domain: &Domain,
    incoming: Vec<Incoming<impl Iterator<Item = Vec<Entity>>>>,
    mut load: Option<&mut LoadState>,
) -> Result<Vec<(Batch, Vec<Part<Verdict>>)>> {
    let (hub, mut batches) = (&tx.repo().hub, Vec::<Batch>::new());
    for Incoming { sent_by, source, .. } in &incoming {
        let batch = new_batch(tx, sent_by, domain, source)?;
        // SQLite counts on from the last batch that is stored, and these are not stored yet.
        batches.push(Batch {
            id: batches.last().map_or(batch.id, |last| batch.id.max(BatchId(last.id.0 + 1))),
            ..batch
        });
    }
    let (mut engine, mut verdicts) = (tx.engine(domain)?, Vec::new());
    for (batch, Incoming { source, parts, .. }) in batches.iter_mut().zip(incoming) {
        let mut decided = Vec::new();
        for mut entities in parts {
            if let Some(load) = load.as_deref_mut() {
                entities = engine.hold_back(domain, source, entities, &mut load.held)?;
            }
            let unchanged = load.as_deref_mut().and_then(|load| load.unchanged.as_mut());
            let items = engine.ingest_with((domain, source), batch.next(), &entities, unchanged)?;
            batch.size += items.len() as u32;
            decided.extend(Some(advance(batch, items, hub.now())).filter(|part| !part.items.is_empty()));
        }
        verdicts.push(decided);
    }
    let changes = engine.finish()?;
    tx.apply(domain, &changes)?;
    tx.put_verdicts(verdicts.iter().flatten())?;
    // A flow's read in which no row said anything new leaves no batch behind.
    if load.is_none_or(|load| load.unchanged.is_none()) || batches.iter().any(|batch| batch.size > 0) {
        tx.put_batches(&[], &batches)?;
        hub.note_finished(&batches);
    }
    Ok(batches.into_iter().zip(verdicts).collect())
}

/// Processes one chunk from the front of a source's queue. Says whether there was any.
pub(crate) fn process_queued(
    tx: &mut RepoTransaction<'_>,

    (domain, source): (&Domain, &Source),
    mut queued: Vec<Batch>,
) -> Result<bool> {
    if queued.is_empty() || tx.ledger(domain.id)?.source(source.id).state == SourceState::Paused {
        return Ok(false);
    }
    let hub = &tx.repo().hub;
    let chunking = hub.chunking();
    queued.truncate(fitting_together(chunking, &queued).max(1));
    let parts = tx.input(&queued, chunking.chunk_parts)?;
    let (mut batches, mut verdicts, start) = (queued.clone(), Vec::new(), Instant::now());
    let mut engine = tx.engine(domain)?;
    let mut index = 0;
    for part in parts {
        index += usize::from(batches[index].is_done());
        if batches[index].next() != part.first {
            break;
        }
        let entities: Vec<_> = part.items.into_iter().map(|raw| Entity::read(domain, source, raw)).collect();
        let items = engine.ingest(domain, source, part.first, &entities)?;
        verdicts.push(advance(&mut batches[index], items, hub.now()));
        if start.elapsed() > hub.chunk_time() {
            break;
        }
    }
    if verdicts.is_empty() {
        return Err(StoreError::Damaged(format!("the entities of batch {} are missing", queued[0].id)).into());
    }
    let changes = engine.finish()?;
    tx.apply(domain, &changes)?;
    tx.add_verdicts(&verdicts)?;
    tx.put_batches(&queued[..=index], &batches[..=index])?;
    hub.note_finished(&batches[..=index]);
    Ok(true)
}

/// Ends the queued batches of a source or domain that the model no longer has. The admin accepted that loss when
/// deploying.
pub(crate) fn abandon_queued(tx: &mut RepoTransaction<'_>, queued: Vec<Batch>) -> Result<bool> {
    let mut batches = queued.clone();
    for batch in &mut batches {
        *batch.outcomes.entry(Outcome::Ignored).or_default() += batch.size - batch.done;
        (batch.done, batch.finished_at) = (batch.size, Some(tx.repo().hub.now()));
        tx.remove_input(batch.id)?;
    }
    tx.put_batches(&queued, &batches)?;
    Ok(!queued.is_empty())
}

/// How many of the first batches are one part each, and fit in one chunk.
fn fitting_together(chunking: Chunking, batches: &[Batch]) -> usize {
    let (mut entities, mut bytes) = (0, 0);
    let fits = |batch: &&Batch| {
        let (size, weight) = (batch.size as usize, batch.bytes as usize);
        (entities, bytes) = (entities + size, bytes + weight);
        size <= chunking.part_entities
            && weight < chunking.part_bytes
            && entities <= chunking.part_entities * chunking.chunk_parts
            && bytes <= chunking.part_bytes * chunking.chunk_parts
    };
    batches.iter().take_while(fits).count()
}
