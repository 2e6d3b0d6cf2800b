//! Background work, a chunk at a time: queued batches, and what is left of cascades.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use crosstie_engine::{Entity, Facts, Outcome, SourceState};
use crosstie_model::{Domain, DomainId, Model, Source, SourceId};
use crosstie_store::{Batch, Lock, Patience, StoreError, Transaction};

use crate::{Chunking, Error, Hub, Repo, Result, hub::locked, intake::SMALL_BATCH, repo::lock_group};

/// How many short batches one chunk may take, and how many wake-ups.
const BATCHES_PER_CHUNK: usize = 200;
const WAKES_PER_CHUNK: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Job {
    pub domain: DomainId,
    task: Task,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    Cascade,
    /// The source's next batches, as far as they are small.
    SmallBatches(SourceId),
    Batches(SourceId),
}

/// This node's memory of its work. Losing it costs only fairness.
#[derive(Default)]
pub(crate) struct Rota {
    last_bulk_job: Option<Job>,
    /// The domains that a thread of this node is working on, or waiting for.
    in_hand: BTreeSet<DomainId>,
    /// Why the last attempt on a domain failed.
    stuck: BTreeMap<DomainId, String>,
}

/// All that can be processed now, in every repository, in order.
pub(crate) fn jobs(tx: &mut Transaction<'_>) -> Result<Vec<Job>> {
    let mut jobs: Vec<_> =
        tx.domains_with_wakes()?.into_iter().map(|domain| Job { domain, task: Task::Cascade }).collect();
    for head in tx.queue_heads()? {
        if tx.ledger(head.domain)?.source(head.source).state != SourceState::Paused {
            let task = if head.size <= SMALL_BATCH { Task::SmallBatches } else { Task::Batches };
            jobs.push(Job { domain: head.domain, task: task(head.source) });
        }
    }
    jobs.sort_unstable();
    Ok(jobs)
}

impl Hub {
    /// Does every small batch that is next in its queue, then one chunk of the bulk work whose turn it is.
    /// Says whether anything was done.
    pub fn work(&self) -> Result<bool> {
        let jobs = jobs(&mut self.0.store.read()?)?;
        self.work_on(jobs)
    }

    pub(crate) fn work_on(&self, jobs: Vec<Job>) -> Result<bool> {
        let (small, mut bulk): (Vec<_>, Vec<_>) =
            jobs.into_iter().partition(|job| matches!(job.task, Task::SmallBatches(_)));
        let last = locked(&self.0.rota).last_bulk_job;
        let served = bulk.partition_point(|&job| Some(job) <= last);
        bulk.rotate_left(served);
        let mut progressed = false;
        for job in small {
            progressed |= self.attempt(job, Patience::Briefly)?;
        }
        for job in bulk {
            locked(&self.0.rota).last_bulk_job = Some(job);
            if self.attempt(job, Patience::GiveUp)? {
                return Ok(true);
            }
        }
        Ok(progressed)
    }

    /// A job that fails is noted and passed over, so that it stops no other.
    fn attempt(&self, job: Job, patience: Patience) -> Result<bool> {
        if !locked(&self.0.rota).in_hand.insert(job.domain) {
            return Ok(false);
        }
        let run = std::panic::AssertUnwindSafe(|| self.run(job, patience));
        let done = std::panic::catch_unwind(run).unwrap_or_else(|_| Err(Error::bug()));
        let Rota { in_hand, stuck, .. } = &mut *locked(&self.0.rota);
        in_hand.remove(&job.domain);
        match done {
            Ok(progressed) => {
                stuck.remove(&job.domain);
                Ok(progressed)
            }
            Err(error @ Error::Store(StoreError::Unavailable(_))) => Err(error),
            Err(error) => {
                if stuck.insert(job.domain, error.to_string()).is_none() {
                    tracing::error!(domain = %job.domain, "cannot process queued work: {error}");
                    self.announce();
                }
                Ok(false)
            }
        }
    }

    pub(crate) fn check_not_stuck(&self, domain: DomainId) -> Result<()> {
        locked(&self.0.rota).stuck.get(&domain).map_or(Ok(()), |cause| Err(Error::Stuck(cause.clone())))
    }

    fn run(&self, job: Job, patience: Patience) -> Result<bool> {
        let mut tx = self.0.store.write()?;
        let repo = self.repo(&tx.owner_of(job.domain)?.unwrap_or_default());
        // A deployment may take long, and other repositories need this worker meanwhile.
        if !tx.lock(Lock::Model(repo.name()), Patience::GiveUp)? {
            return Ok(false);
        }
        let deployed = repo.deployed(&mut tx)?;
        let domain = deployed.model.domain(job.domain);
        let is_ours = match domain {
            Some(domain) => lock_group(&mut tx, domain, patience)?,
            None => tx.lock(Lock::Group(job.domain), patience)?,
        };
        let progressed = is_ours
            && match (job.task, domain) {
                (Task::Cascade, Some(domain)) => repo.resume_cascade(&mut tx, &deployed.model, domain)?,
                (Task::Cascade, None) => false,
                (Task::SmallBatches(source) | Task::Batches(source), _) => {
                    let mut batches = tx.queued(job.domain, source, BATCHES_PER_CHUNK)?;
                    if matches!(job.task, Task::SmallBatches(_)) {
                        batches
                            .truncate(batches.iter().take_while(|batch| batch.size <= SMALL_BATCH).count());
                    }
                    let sender = domain.and_then(|domain| Some((domain, domain.source(source)?)));
                    match sender.filter(|(_, source)| source.contributes) {
                        Some(sender) => repo.process_queued(&mut tx, &deployed.model, sender, batches)?,
                        None => repo.abandon(&mut tx, batches)?,
                    }
                }
            };
        if progressed {
            if matches!(job.task, Task::Batches(_)) {
                self.note_whoever_waits(&mut tx)?;
            }
            self.commit(tx)?;
        }
        Ok(progressed)
    }
}

impl Repo {
    fn resume_cascade(&self, tx: &mut Transaction<'_>, model: &Model, domain: &Domain) -> Result<bool> {
        let wakes = tx.wakes(domain.id, WAKES_PER_CHUNK)?;
        self.decide(tx, model, domain, |engine| {
            engine.resume(&wakes);
            Ok(!wakes.is_empty())
        })
    }

    /// Follows every cascade of the domain's group to its end, within this transaction.
    pub(crate) fn finish_cascades(
        &self,
        tx: &mut Transaction<'_>,
        model: &Model,
        domain: &Domain,
    ) -> Result<()> {
        while let Some(id) = tx.domains_with_wakes()?.into_iter().find(|id| domain.group.contains(id)) {
            self.resume_cascade(tx, model, model.domain(id).unwrap_or(domain))?;
        }
        Ok(())
    }

    fn process_queued(
        &self,
        tx: &mut Transaction<'_>,
        model: &Model,
        (domain, source): (&Domain, &Source),
        mut queued: Vec<Batch>,
    ) -> Result<bool> {
        if queued.is_empty() || tx.ledger(domain.id)?.source(source.id).state == SourceState::Paused {
            return Ok(false);
        }
        let chunking = self.hub.0.options.chunking;
        queued.truncate(fitting_together(chunking, &queued).max(1));
        let parts = tx.input(&queued, chunking.chunk_parts)?;
        let (mut batches, mut verdicts, start) = (queued.clone(), Vec::new(), Instant::now());
        let mut engine = self.engine(tx, model, domain)?;
        let mut place = 0;
        for part in parts {
            place += usize::from(batches[place].is_done());
            if batches[place].next() != part.first {
                break;
            }
            let entities: Vec<_> =
                part.items.into_iter().map(|raw| Entity::read(domain, source, raw)).collect();
            let items = engine.ingest(domain, source, part.first, &entities)?;
            verdicts.push(self.advance(&mut batches[place], items));
            if start.elapsed() > self.hub.chunk_time() {
                break;
            }
        }
        if verdicts.is_empty() {
            return Err(
                StoreError::Damaged(format!("the entities of batch {} are missing", queued[0].id)).into()
            );
        }
        let changes = engine.finish()?;
        tx.apply(&changes)?;
        tx.add_verdicts(&verdicts)?;
        tx.put_batches(&queued[..=place], &batches[..=place])?;
        self.time_finished(&batches[..=place]);
        Ok(true)
    }

    /// Ends the batches of a source or domain that the model no longer has. That loss was confirmed.
    fn abandon(&self, tx: &mut Transaction<'_>, queued: Vec<Batch>) -> Result<bool> {
        let mut batches = queued.clone();
        for batch in &mut batches {
            *batch.outcomes.entry(Outcome::Ignored).or_default() += batch.size - batch.done;
            (batch.done, batch.finished_at) = (batch.size, Some(self.hub.now()));
            tx.remove_input(batch.id)?;
        }
        tx.put_batches(&queued, &batches)?;
        Ok(!queued.is_empty())
    }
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
