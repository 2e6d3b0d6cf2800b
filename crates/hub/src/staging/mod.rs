//! Staging areas: batches that are tried out, and kept until they are committed or deleted.

mod entities;

use std::collections::BTreeMap;

use crosstie_engine::{Entity, Facts, Need};
use crosstie_model::{RawEntity, RecordId, Source, is_valid_name};
use crosstie_store::{AuditEntry, Batch, BatchKind, Part};

use crate::{
    Error, Invalid, NameKind, Repo, Result, Submission,
    access::Masker,
    intake::{advance, append, digest_of, each_part, in_parts, new_batch, sent_before},
    storage::RepoTransaction,
    view::{AreaView, BatchView},
};
pub use entities::{StagedAction, StagedId};

/// A staging area whose names have been found in the model.
struct Area<'a> {
    pub name: &'a str,
    pub masker: Masker<'a>,
    pub source: &'a Source,
}

impl Area<'_> {
    /// Oldest first.
    pub fn batches(&self, tx: &mut RepoTransaction<'_>) -> Result<Vec<Batch>> {
        let mut areas = areas_of(tx, self.masker, self.source)?;
        let (name, known) = (self.name, areas.keys().cloned().collect::<Vec<_>>());
        areas
            .remove(name)
            .ok_or_else(|| Error::unknown_name(NameKind::StagingArea, name, known.iter().map(String::as_str)))
    }

    pub fn audit_entry(&self, action: &str) -> AuditEntry {
        AuditEntry::new(action).within(self.masker.domain).to([self.source.name.as_str(), self.name])
    }
}

fn areas_of(
    tx: &mut RepoTransaction<'_>,
    masker: Masker,
    source: &Source,
) -> Result<BTreeMap<String, Vec<Batch>>> {
    let mut areas: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for batch in tx.staged(masker.domain.id)?.into_iter().filter(|batch| batch.source == source.id) {
        if let BatchKind::Staged(name) = &batch.kind {
            areas.entry(name.to_string()).or_default().push(batch);
        }
    }
    Ok(areas)
}

/// One source's staging areas in one domain.
#[derive(Clone, Copy)]
pub struct Staging<'r> {
    pub(crate) repo: &'r Repo,
    pub(crate) domain: &'r str,
    pub(crate) source: &'r str,
}

/// One staging area. It exists for as long as it has any batches.
#[derive(Clone, Copy)]
pub struct StagingArea<'r> {
    staging: Staging<'r>,
    name: &'r str,
}

impl<'r> Staging<'r> {
    pub fn area(self, name: &'r str) -> StagingArea<'r> {
        StagingArea { staging: self, name }
    }

    pub fn areas(&self) -> Result<Vec<AreaView>> {
        let Self { repo, domain, source } = *self;
        let (mut tx, deployed) = repo.read(Need::Follow { domain, source })?;
        let (domain, source) = deployed.source(domain, source)?;
        let areas = areas_of(&mut tx, repo.masker(&deployed.model, domain), source)?;
        Ok(areas.iter().map(|(name, batches)| AreaView::of(name, batches)).collect())
    }
}

impl StagingArea<'_> {
    pub fn summary(&self) -> Result<AreaView> {
        self.read(|tx, area| Ok(AreaView::of(area.name, &area.batches(tx)?)))
    }

    /// Adds a batch. Its results are those that it would have had if it alone had been sent.
    pub fn add(&self, submission: Submission) -> Result<BatchView> {
        let Submission { entities, idempotency_key, .. } = submission;
        // The area's name and a line break are put before the key. No HTTP header can hold a line break, so this never
        // equals the key of a batch that was really sent.
        let key = idempotency_key.map(|key| (format!("{}\n{key}", self.name), digest_of(&entities)));
        self.write(|mut tx, area| {
            if let Some(key) = &key
                && let Some(first) = sent_before(&mut tx, area.masker, area.source, key)?
            {
                return Ok(first);
            }
            let batch = add_to(&mut tx, area, entities)?;
            key.iter().try_for_each(|(key, digest)| tx.put_idempotency_key(&batch, key, digest))?;
            let view = BatchView::of(area.masker, &batch, tx.verdicts(batch.id)?);
            tx.commit().map(|()| view)
        })
    }

    /// As [`Self::add`], for a stream of any length. Nothing is staged unless every entity can be read.
    pub fn add_all<E>(
        &self,
        entities: impl Iterator<Item = Result<RawEntity, E>>,
    ) -> Result<Result<AreaView, E>> {
        self.write(|mut tx, area| {
            let mut unreadable = None;
            add_to(
                &mut tx,
                area,
                entities.map_while(|entity| entity.map_err(|error| unreadable = Some(error)).ok()),
            )?;
            let view = AreaView::of(area.name, &area.batches(&mut tx)?);
            unreadable.map_or_else(|| tx.commit().map(|()| Ok(view)), |error| Ok(Err(error)))
        })
    }

    /// Tries all its batches again, one after the other, on today's model and records.
    pub fn run(&self) -> Result<AreaView> {
        self.write(|mut tx, area| {
            let mut batches = area.batches(&mut tx)?;
            try_out(&mut tx, area, &mut batches)?;
            tx.commit().map(|()| AreaView::of(area.name, &batches))
        })
    }

    /// Queues its batches as if they had just been sent, and removes it. Returns their new IDs.
    pub fn commit(&self) -> Result<Vec<String>> {
        self.write(|mut tx, area| {
            let mut ids = Vec::new();
            for staged in area.batches(&mut tx)? {
                let mut batch =
                    new_batch(&mut tx, &self.staging.repo.caller, area.masker.domain, area.source)?;
                each_part(&mut tx, &staged, |tx, part| append(tx, &mut batch, part.items))?;
                batch.finished_at = batch.is_done().then_some(batch.received_at);
                ids.push(batch.id.to_string());
                tx.put_batches(&[], &[batch])?;
                tx.withdraw(&staged)?;
            }
            tx.commit_audited(area.audit_entry("commit_staging")).map(|()| ids)
        })
    }

    pub fn delete(&self) -> Result<()> {
        self.write(|mut tx, area| {
            area.batches(&mut tx)?.iter().try_for_each(|batch| tx.withdraw(batch))?;
            tx.commit_audited(area.audit_entry("delete_staging"))
        })
    }

    fn read<T>(&self, act: impl FnOnce(&mut RepoTransaction<'_>, &Area) -> Result<T>) -> Result<T> {
        let Staging { repo, domain, source } = self.staging;
        let (mut tx, deployed) = repo.read(Need::Follow { domain, source })?;
        let (domain, source) = deployed.source(domain, source)?;
        act(&mut tx, &Area { name: self.name, masker: repo.masker(&deployed.model, domain), source })
    }

    fn write<T>(&self, act: impl FnOnce(RepoTransaction<'_>, &Area) -> Result<T>) -> Result<T> {
        let Staging { repo, domain, source } = self.staging;
        let (tx, deployed) = repo.write(Need::Send { source }, domain)?;
        let (domain, source) = deployed.sender(domain, source)?;
        if !is_valid_name(self.name) {
            return Err(Invalid::BadName { kind: "staging area", name: self.name.into() }.into());
        }
        act(tx, &Area { name: self.name, masker: repo.masker(&deployed.model, domain), source })
    }
}

fn add_to(
    tx: &mut RepoTransaction<'_>,
    area: &Area,
    entities: impl IntoIterator<Item = RawEntity>,
) -> Result<Batch> {
    let repo = tx.repo();
    let kind = BatchKind::Staged(area.name.into());
    let mut batch = Batch { kind, ..new_batch(tx, &repo.caller, area.masker.domain, area.source)? };
    for part in in_parts(repo.hub.chunking(), entities) {
        repo.check_may_write(area.masker.domain, &part)?;
        append(tx, &mut batch, part)?;
    }
    try_out(tx, area, std::slice::from_mut(&mut batch))?;
    Ok(batch)
}

/// Processes the batches, undoes that, and keeps only their verdicts.
fn try_out(tx: &mut RepoTransaction<'_>, area: &Area, batches: &mut [Batch]) -> Result<()> {
    let (repo, domain, mut parts) = (tx.repo(), area.masker.domain, Vec::new());
    let newest = RecordId::new(domain.id, tx.ledger(domain.id)?.serials.records);
    let savepoint = tx.savepoint()?;
    for batch in batches.iter_mut() {
        (batch.done, batch.outcomes, batch.finished_at) = (0, BTreeMap::new(), Some(repo.hub.now()));
        each_part(tx, &batch.clone(), |tx, Part { first, items }| {
            let entities: Vec<_> =
                items.into_iter().map(|raw| Entity::read(domain, area.source, raw)).collect();
            let mut engine = tx.engine(domain)?;
            let mut verdicts = engine.ingest(domain, area.source, first, &entities)?;
            let changes = engine.finish()?;
            for verdict in &mut verdicts {
                // The trial is rolled back, so the IDs of its new records and entries will be given to others, and must
                // not be shown.
                verdict.record.take_if(|record| *record > newest);
                let place = verdict
                    .entry
                    .take()
                    .and_then(|id| changes.entries.binary_search_by_key(&id, |one| one.id).ok());
                verdict.problem = place.map(|place| Box::new(changes.entries[place].problem.clone()));
            }
            parts.push(advance(batch, verdicts, repo.hub.now()));
            tx.apply(domain, &changes)
        })?;
    }
    tx.roll_back_to(savepoint)?;
    parts.chunks(20).try_for_each(|parts| tx.put_verdicts(parts))?;
    Ok(tx.put_batches(&[], batches)?)
}
