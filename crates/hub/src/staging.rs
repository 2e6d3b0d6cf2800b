//! Staging areas: batches that are tried out, and kept until they are committed or deleted.

use std::collections::BTreeMap;

use crosstie_engine::{Entity, Facts, Need};
use crosstie_model::{RawEntity, RecordId, Source, is_valid_name};
use crosstie_store::{Batch, BatchKind, Deed, Part, Patience, Transaction};

use crate::{
    Error, Repo, Result, Submission,
    error::quoted,
    intake::{append, digest_of, each_part, in_parts},
    repo::lock_group,
    view::{AreaView, BatchView, Lens},
};

/// One staging area, while its domain is locked.
pub(crate) struct Area<'a> {
    pub name: &'a str,
    pub lens: Lens<'a>,
    pub source: &'a Source,
}

impl Area<'_> {
    /// Oldest first. An area exists for as long as it has any.
    pub fn batches(&self, tx: &mut Transaction<'_>) -> Result<Vec<Batch>> {
        let mut areas = areas_of(tx, self.lens, self.source)?;
        let (name, known) = (self.name, areas.keys().cloned().collect::<Vec<_>>());
        areas.remove(name).ok_or_else(|| {
            Error::unknown("the source has no staging area", name, known.iter().map(String::as_str))
        })
    }

    pub fn deed(&self, action: &str) -> Deed {
        Deed::new(action).within(self.lens.domain).to([self.source.name.as_str(), self.name])
    }
}

fn areas_of(tx: &mut Transaction<'_>, lens: Lens, source: &Source) -> Result<BTreeMap<String, Vec<Batch>>> {
    let mut areas: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for batch in tx.staged(lens.domain.id)?.into_iter().filter(|batch| batch.source == source.id) {
        if let BatchKind::Staged(name) = &batch.kind {
            areas.entry(name.to_string()).or_default().push(batch);
        }
    }
    Ok(areas)
}

impl Repo {
    /// Adds a batch to an area. Its results are those that it would have had if it alone had been sent.
    pub fn stage(&self, domain: &str, source: &str, area: &str, submission: Submission) -> Result<BatchView> {
        let Submission { entities, idempotency_key, .. } = submission;
        // No header can hold a line break, so this is no key of a batch that was really sent.
        let keyed = idempotency_key.map(|key| (format!("{area}\n{key}"), digest_of(&entities)));
        self.in_area((domain, source, area), |mut tx, area| {
            if let Some(first) = keyed
                .as_ref()
                .map(|keyed| self.sent_before(&mut tx, area.lens, area.source, keyed))
                .transpose()?
                .flatten()
            {
                return Ok(first);
            }
            let batch = self.add_to(&mut tx, area, entities)?;
            keyed.iter().try_for_each(|(key, digest)| tx.file_batch_under(&batch, key, digest))?;
            let view = BatchView::of(area.lens, &batch, tx.verdicts(batch.id)?);
            self.hub.commit(tx).map(|()| view)
        })
    }

    /// The same for any number of entities. Nothing is staged unless all can be read.
    pub fn stage_all<E>(
        &self,
        names: (&str, &str, &str),
        entities: impl Iterator<Item = Result<RawEntity, E>>,
    ) -> Result<Result<AreaView, E>> {
        self.in_area(names, |mut tx, area| {
            let mut unreadable = None;
            self.add_to(
                &mut tx,
                area,
                entities.map_while(|entity| entity.map_err(|error| unreadable = Some(error)).ok()),
            )?;
            let view = AreaView::of(area.name, &area.batches(&mut tx)?);
            unreadable.map_or_else(|| self.hub.commit(tx).map(|()| Ok(view)), |error| Ok(Err(error)))
        })
    }

    pub fn staging_areas(&self, domain: &str, source: &str) -> Result<Vec<AreaView>> {
        let (mut tx, deployed) = self.reading(Need::Follow { domain, source })?;
        let (domain, source) = deployed.source(domain, source)?;
        let areas = areas_of(&mut tx, self.lens(&deployed.model, domain), source)?;
        Ok(areas.iter().map(|(name, batches)| AreaView::of(name, batches)).collect())
    }

    pub fn staging_area(&self, domain: &str, source: &str, name: &str) -> Result<AreaView> {
        let (mut tx, deployed) = self.reading(Need::Follow { domain, source })?;
        let (domain, source) = deployed.source(domain, source)?;
        let area = Area { name, lens: self.lens(&deployed.model, domain), source };
        Ok(AreaView::of(name, &area.batches(&mut tx)?))
    }

    /// Tries all the area's batches again, one after the other, on today's model and records.
    pub fn run_staged(&self, domain: &str, source: &str, area: &str) -> Result<AreaView> {
        self.in_area((domain, source, area), |mut tx, area| {
            let mut batches = area.batches(&mut tx)?;
            self.try_out(&mut tx, area, &mut batches)?;
            self.hub.commit(tx).map(|()| AreaView::of(area.name, &batches))
        })
    }

    /// Queues the area's batches as if they had just been sent, and removes it. Returns their new IDs.
    pub fn commit_staged(&self, domain: &str, source: &str, area: &str) -> Result<Vec<String>> {
        self.in_area((domain, source, area), |mut tx, area| {
            let mut ids = Vec::new();
            for staged in area.batches(&mut tx)? {
                let mut batch = self.new_batch(&mut tx, area.lens.domain, area.source)?;
                each_part(&mut tx, &staged, |tx, part| append(tx, &mut batch, part.items))?;
                batch.finished_at = batch.is_done().then_some(batch.received_at);
                ids.push(batch.id.to_string());
                tx.put_batches(&[], &[batch])?;
                tx.withdraw(&staged)?;
            }
            self.commit_deed(tx, area.deed("commit_staging")).map(|()| ids)
        })
    }

    pub fn delete_staged(&self, domain: &str, source: &str, area: &str) -> Result<()> {
        self.in_area((domain, source, area), |mut tx, area| {
            area.batches(&mut tx)?.iter().try_for_each(|batch| tx.withdraw(batch))?;
            self.commit_deed(tx, area.deed("delete_staging"))
        })
    }

    pub(crate) fn in_area<T>(
        &self,
        (domain, source, name): (&str, &str, &str),
        act: impl FnOnce(Transaction<'_>, &Area) -> Result<T>,
    ) -> Result<T> {
        let (mut tx, deployed) = self.writing(Need::Send { source })?;
        let (domain, source) = deployed.sender(domain, source)?;
        if !is_valid_name(name) {
            let name = quoted(name);
            return Err(Error::Invalid(format!(
                "`{name}` cannot name a staging area. Use up to 64 letters, digits, _ and -"
            )));
        }
        lock_group(&mut tx, domain, Patience::Wait)?;
        act(tx, &Area { name, lens: self.lens(&deployed.model, domain), source })
    }

    fn add_to(
        &self,
        tx: &mut Transaction<'_>,
        area: &Area,
        entities: impl IntoIterator<Item = RawEntity>,
    ) -> Result<Batch> {
        let kind = BatchKind::Staged(area.name.into());
        let mut batch = Batch { kind, ..self.new_batch(tx, area.lens.domain, area.source)? };
        for part in in_parts(self.hub.0.options.chunking, entities) {
            self.check_may_write(area.lens.domain, &part)?;
            append(tx, &mut batch, part)?;
        }
        self.try_out(tx, area, std::slice::from_mut(&mut batch))?;
        Ok(batch)
    }

    /// Processes the batches, undoes that, and keeps only their verdicts.
    fn try_out(&self, tx: &mut Transaction<'_>, area: &Area, batches: &mut [Batch]) -> Result<()> {
        let (Lens { model, domain, .. }, mut parts) = (area.lens, Vec::new());
        let newest = RecordId::new(domain.id, tx.ledger(domain.id)?.serials.records);
        tx.on_trial(|tx| {
            for batch in batches.iter_mut() {
                (batch.done, batch.outcomes, batch.finished_at) = (0, BTreeMap::new(), Some(self.hub.now()));
                each_part(tx, &batch.clone(), |tx, Part { first, items }| {
                    let entities: Vec<_> =
                        items.into_iter().map(|raw| Entity::read(domain, area.source, raw)).collect();
                    let mut engine = self.engine(tx, model, domain)?;
                    let mut verdicts = engine.ingest(domain, area.source, first, &entities)?;
                    let changes = engine.finish()?;
                    for verdict in &mut verdicts {
                        // These IDs will be given to other things.
                        verdict.record.take_if(|record| *record > newest);
                        let place = verdict
                            .entry
                            .take()
                            .and_then(|id| changes.entries.binary_search_by_key(&id, |one| one.id).ok());
                        verdict.problem = place.map(|place| Box::new(changes.entries[place].problem.clone()));
                    }
                    parts.push(self.advance(batch, verdicts));
                    Ok(tx.apply(&changes)?)
                })?;
            }
            Ok::<_, Error>(())
        })?;
        parts.chunks(20).try_for_each(|parts| tx.put_verdicts(parts))?;
        Ok(tx.put_batches(&[], batches)?)
    }
}
