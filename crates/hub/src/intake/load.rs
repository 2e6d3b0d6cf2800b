//! Streams any number of entities in. One thread reads them against the model while another decides and writes.

use std::{
    collections::BTreeMap,
    sync::mpsc::{Receiver, sync_channel},
    thread,
    time::{Duration, Instant},
};

use crosstie_engine::{Entity, Entry, Facts, HeldBack, Need, Outcome, SourceState};
use crosstie_model::{BatchId, Domain, EntryId, RawEntity, Source};
use crosstie_store::{Batch, EntryFilter};

use super::{
    Intake,
    batch::{enqueue, in_parts, is_next_in_line},
    process::{LoadState, process_at_once},
};
use crate::{
    Deployed, Repo, Result,
    storage::{RepoTransaction, walk_entries},
    view::{LoadReport, QuarantineGroup},
};

/// A chunk holds a lock, so it waits only this long for a slow reader's next part.
const LINGER: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadMode {
    Commit,
    /// As `Commit`, for a source that is read again and again. An entity that it has sent before is only counted.
    Poll,
    /// Decides everything in one transaction, and rolls it back.
    DryRun,
}

/// What was taken, and what ended the load early if anything did.
pub struct Loaded<E> {
    pub report: LoadReport,
    pub unreadable: Option<E>,
}

struct Load<'a> {
    repo: &'a Repo,
    /// The model that the entities were read against.
    read_under: &'a Deployed,
    domain: &'a Domain,
    source: &'a Source,
    parts: Receiver<Vec<Entity>>,
    first_batch: Option<BatchId>,
    report: &'a mut LoadReport,
    progress: &'a mut dyn FnMut(&LoadReport),
}

impl Intake<'_> {
    /// Takes entities up to the first that cannot be read, and waits for them and for all that they release.
    /// `progress` hears of each commit, so its last report stands if the load fails.
    pub fn load<E: Send>(
        &self,
        entities: impl Iterator<Item = Result<RawEntity, E>> + Send,
        mode: LoadMode,
        progress: &mut dyn FnMut(&LoadReport),
    ) -> Result<Loaded<E>> {
        let (mut tx, deployed) = self.repo.read(Need::Admin)?;
        let (domain, source) = deployed.sender(self.domain, self.source)?;
        let ledger = tx.ledger(domain.id)?;
        let (last_entry, held) =
            (EntryId::new(domain.id, ledger.serials.entries), HeldBack::new(&ledger, source));
        drop(tx);
        let loading = LoadState { held, unchanged: (mode == LoadMode::Poll).then(BTreeMap::new) };
        let chunking = self.repo.hub.chunking();
        let (sender, parts) = sync_channel(chunking.chunk_parts);
        let (mut report, mut unreadable) = (LoadReport::default(), None);
        let readable = entities.map_while(|entity| entity.map_err(|error| unreadable = Some(error)).ok());
        thread::scope(|scope| {
            scope.spawn(move || {
                let read =
                    |part: Vec<_>| part.into_iter().map(|raw| Entity::read(domain, source, raw)).collect();
                // Sending fails once the writer has given up.
                in_parts(chunking, readable).try_for_each(|part| sender.send(read(part))).ok();
            });
            let load = Load {
                repo: self.repo,
                read_under: &deployed,
                domain,
                source,
                parts,
                first_batch: None,
                report: &mut report,
                progress,
            };
            match mode {
                LoadMode::Commit | LoadMode::Poll => load.commit(last_entry, loading),
                LoadMode::DryRun => load.dry_run(last_entry, loading),
            }
        })?;
        Ok(Loaded { report, unreadable })
    }
}

impl Load<'_> {
    fn commit(mut self, last_entry: EntryId, mut loading: LoadState) -> Result<()> {
        let (hub, load_began) = (&self.repo.hub, Instant::now());
        while let Some(first) = self.next_part(&mut loading.held) {
            let (mut tx, deployed) = self.repo.write(Need::Admin, &self.domain.name)?;
            let (domain, source) = deployed.sender(&self.domain.name, &self.source.name)?;
            let (is_current, is_next) = (
                deployed.deployment == self.read_under.deployment,
                is_next_in_line(&mut tx, domain, source)?,
            );
            let prefers_long_commits = tx.prepare_for_load()? && is_next;
            let reread = |entity: Entity| entity.reread(domain, source);
            let (mut batches, mut next, began) = (Vec::new(), Some(first), Instant::now());
            while let Some(first) = next {
                let parts = self
                    .chunk(first)
                    .map(|part| if is_current { part } else { part.into_iter().map(reread).collect() });
                batches.push(if is_next {
                    process_at_once(&mut tx, (domain, source), parts, Some(&mut loading))?
                } else {
                    let parts =
                        loading.held.release(self.domain, self.source, usize::MAX).into_iter().chain(parts);
                    let raw = parts.map(|part| part.into_iter().map(Entity::into_raw).collect());
                    enqueue(&mut tx, &self.repo.caller, (domain, source), raw)?
                });
                hub.note_contention(&mut tx)?;
                next = (prefers_long_commits && hub.may_go_on(load_began, began))
                    .then(|| self.parts.recv_timeout(LINGER).ok())
                    .flatten();
            }
            tx.commit()?;
            for (outcome, count) in loading.unchanged.as_mut().map(std::mem::take).unwrap_or_default() {
                self.report.entities += count;
                *self.report.outcomes.entry(outcome).or_default() += count;
            }
            for batch in batches {
                let batch = self.wait_for(batch)?;
                self.count(&batch);
            }
        }
        self.repo.work().settle_group(self.domain)?;
        self.list_quarantined(&mut self.repo.read(Need::Admin)?.0, last_entry)
    }

    fn dry_run(mut self, last_entry: EntryId, mut loading: LoadState) -> Result<()> {
        let (mut tx, deployed) = self.repo.write(Need::Admin, &self.domain.name)?;
        let (domain, source) = deployed.sender(&self.domain.name, &self.source.name)?;
        while let Some(first) = self.next_part(&mut loading.held) {
            let parts = self.chunk(first);
            let batch = process_at_once(&mut tx, (domain, source), parts, Some(&mut loading))?;
            self.count(&batch);
        }
        tx.finish_cascades(domain)?;
        self.list_quarantined(&mut tx, last_entry)
    }

    fn next_part(&self, held: &mut HeldBack) -> Option<Vec<Entity>> {
        self.parts
            .recv()
            .ok()
            .or_else(|| held.release(self.domain, self.source, self.repo.hub.chunking().part_entities))
    }

    /// This part, and as many more as one chunk has room and time for.
    fn chunk(&self, first: Vec<Entity>) -> impl Iterator<Item = Vec<Entity>> {
        let (chunk_parts, chunk_time, start) =
            (self.repo.hub.chunking().chunk_parts, self.repo.hub.chunk_time(), Instant::now());
        let more =
            move || (start.elapsed() < chunk_time).then(|| self.parts.recv_timeout(LINGER).ok()).flatten();
        std::iter::once(first).chain(std::iter::from_fn(more)).take(chunk_parts)
    }

    /// Works until a batch that had to queue is done, unless its source is paused.
    fn wait_for(&self, mut batch: Batch) -> Result<Batch> {
        while !batch.is_done() {
            self.repo.work().step(&self.domain.group)?;
            let mut tx = self.repo.hub.store().read()?;
            batch = tx.batch(batch.id)?.unwrap_or(batch);
            if tx.ledger(batch.domain)?.source(batch.source).state == SourceState::Paused {
                break;
            }
        }
        Ok(batch)
    }

    fn count(&mut self, batch: &Batch) {
        self.first_batch.get_or_insert(batch.id);
        self.report.entities += u64::from(batch.size);
        self.report.queued += u64::from(batch.size - batch.done);
        for (&outcome, &count) in &batch.outcomes {
            *self.report.outcomes.entry(outcome).or_default() += u64::from(count);
        }
        (self.progress)(self.report);
    }

    /// What the load put in quarantine and has not released again.
    fn list_quarantined(&mut self, tx: &mut RepoTransaction<'_>, after: EntryId) -> Result<()> {
        let (mut groups, first_batch) = (BTreeMap::new(), self.first_batch);
        // An entity that was already in quarantine and is sent again keeps its older entry, so the walk must then start
        // at the first entry.
        let may_repeat = self.report.outcomes.contains_key(&Outcome::Quarantined);
        let is_ours =
            |entry: &&Entry| entry.id > after || entry.transaction.map(|sent| sent.batch) >= first_batch;
        walk_entries(
            tx,
            if may_repeat { EntryId::floor(self.domain.id) } else { after },
            EntryFilter { source: Some(self.source.id), ..EntryFilter::OPEN },
            |_, entries| {
                for entry in entries.iter().filter(is_ours) {
                    // Unknown fields share one group, since each entity might bring a different one.
                    let field =
                        entry.problem.field.clone().filter(|name| self.domain.field_named(name).is_some());
                    groups
                        .entry((entry.problem.cause, field))
                        .or_insert_with(|| QuarantineGroup::like(entry))
                        .count += 1;
                }
                Ok(())
            },
        )?;
        self.report.quarantined = groups.into_values().collect();
        Ok(())
    }
}
