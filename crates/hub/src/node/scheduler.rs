//! Background work, a chunk at a time: queued batches, and what is left of cascades.

use std::collections::{BTreeMap, BTreeSet};

use crosstie_engine::{Facts, SourceState};
use crosstie_model::{DomainId, SourceId};
use crosstie_store::{Lock, LockWait, StoreError, Transaction};

use super::{Hub, locked};
use crate::{
    Caller, Error, Result,
    intake::{SMALL_BATCH, abandon_queued, process_queued},
    storage::RepoTransaction,
};

/// How many short batches one chunk may take.
const BATCHES_PER_CHUNK: usize = 200;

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

/// What this node remembers between jobs. None of it is stored, since losing it costs only fairness.
#[derive(Default)]
pub(super) struct SchedulerState {
    last_bulk_job: Option<Job>,
    /// The domains that a thread of this node is working on, or waiting for.
    busy: BTreeSet<DomainId>,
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
        let last = locked(&self.0.scheduler).last_bulk_job;
        let served = bulk.partition_point(|&job| Some(job) <= last);
        bulk.rotate_left(served);
        let mut progressed = false;
        for job in small {
            progressed |= self.attempt(job, LockWait::Briefly)?;
        }
        for job in bulk {
            locked(&self.0.scheduler).last_bulk_job = Some(job);
            if self.attempt(job, LockWait::Never)? {
                return Ok(true);
            }
        }
        Ok(progressed)
    }

    /// A job that fails is noted and passed over, so that it stops no other.
    fn attempt(&self, job: Job, wait: LockWait) -> Result<bool> {
        if !locked(&self.0.scheduler).busy.insert(job.domain) {
            return Ok(false);
        }
        let run = std::panic::AssertUnwindSafe(|| self.run(job, wait));
        let done = std::panic::catch_unwind(run).unwrap_or_else(|_| Err(Error::bug()));
        let SchedulerState { busy, stuck, .. } = &mut *locked(&self.0.scheduler);
        busy.remove(&job.domain);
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
        locked(&self.0.scheduler).stuck.get(&domain).map_or(Ok(()), |cause| Err(Error::Stuck(cause.clone())))
    }

    fn run(&self, job: Job, wait: LockWait) -> Result<bool> {
        let mut tx = self.0.store.write()?;
        let repo = self.repo(&tx.owner_of(job.domain)?.unwrap_or_default(), Caller::system());
        let Some((mut tx, deployed)) = RepoTransaction::for_worker(&repo, tx)? else { return Ok(false) };
        let domain = deployed.model.domain(job.domain);
        let is_ours = match domain {
            Some(domain) => tx.try_lock_group(domain, wait)?,
            // The domain has left the model, and only its queued batches remain to be closed.
            None => tx.lock(Lock::Group(job.domain), wait)?,
        };
        let progressed = is_ours
            && match (job.task, domain) {
                (Task::Cascade, Some(domain)) => tx.resume_cascade(domain)?,
                (Task::Cascade, None) => false,
                (Task::SmallBatches(source) | Task::Batches(source), _) => {
                    let mut batches = tx.queued(job.domain, source, BATCHES_PER_CHUNK)?;
                    if matches!(job.task, Task::SmallBatches(_)) {
                        batches
                            .truncate(batches.iter().take_while(|batch| batch.size <= SMALL_BATCH).count());
                    }
                    let sender = domain.and_then(|domain| Some((domain, domain.source(source)?)));
                    match sender.filter(|(_, source)| source.contributes) {
                        Some(sender) => process_queued(&mut tx, sender, batches)?,
                        None => abandon_queued(&mut tx, batches)?,
                    }
                }
            };
        if progressed {
            if matches!(job.task, Task::Batches(_)) {
                self.note_contention(&mut tx)?;
            }
            tx.commit()?;
        }
        Ok(progressed)
    }
}
