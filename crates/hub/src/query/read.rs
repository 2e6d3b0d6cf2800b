//! Reads records, their history, and what is contested in them.

use crosstie_engine::{Life, Need, Probe, Space};
use crosstie_model::{ConflictId, RecordId};

use super::Records;
use crate::{
    Missing, Page, Paging, Repo, Result,
    paging::{FEW_ROWS, parse_time},
    storage::{ROWS_AT_ONCE, linked, records_under, surviving_record, survivors, versions},
    view::{ConflictView, DisputeView, RecordDetails, RecordView, VersionView},
};

impl Records<'_> {
    /// Gives every live record of one snapshot, until `take` fails.
    pub fn export<E>(&self, mut take: impl FnMut(RecordView) -> Result<(), E>) -> Result<Result<(), E>> {
        let (mut tx, deployed) = self.read()?;
        let domain = deployed.domain(self.domain)?;
        let mut records = tx.records_after(RecordId::floor(domain.id), ROWS_AT_ONCE)?;
        while let Some(last) = records.last() {
            let mut live = records.iter().filter(|record| record.is_live());
            if let Err(refused) = live.try_for_each(|record| {
                take(RecordView::of(self.repo.masker(&deployed.model, domain), record))
            }) {
                return Ok(Err(refused));
            }
            records = tx.records_after(last.id, ROWS_AT_ONCE)?;
        }
        Ok(Ok(()))
    }

    /// With `as_of`, the fields are those of that time, and the links today's.
    pub fn get(&self, id: &str, as_of: Option<&str>) -> Result<RecordView> {
        let (mut tx, deployed) = self.read()?;
        let domain = deployed.domain(self.domain)?;
        let record = surviving_record(&mut tx, domain, id)?;
        let view = RecordView::of(self.repo.masker(&deployed.model, domain), &record);
        let Some(as_of) = as_of else { return Ok(view) };
        let time = parse_time("as_of", as_of)?;
        let mut versions = versions(&mut tx, &record, 0, usize::MAX)?;
        versions.retain(|version| version.stamp.at <= time);
        let then = versions.last().ok_or(Missing::NotYetCreated { record: record.id, time })?;
        Ok(view.rewound_to(self.repo.masker(&deployed.model, domain), then))
    }

    pub fn details(&self, id: &str) -> Result<RecordDetails> {
        let (mut tx, deployed) = self.read()?;
        let domain = deployed.domain(self.domain)?;
        Ok(RecordDetails::of(
            self.repo.masker(&deployed.model, domain),
            &surviving_record(&mut tx, domain, id)?,
        ))
    }

    pub fn linked(&self, source: &str, entity_id: &str) -> Result<RecordView> {
        let (mut tx, deployed) = self.read()?;
        let (domain, source) = deployed.source(self.domain, source)?;
        let record = linked(&mut tx, domain, source, entity_id)?.filter(|record| record.life != Life::Purged);
        let record = record
            .ok_or_else(|| Missing::EntityNotLinked { sender: source.name.clone(), id: entity_id.into() })?;
        Ok(RecordView::of(self.repo.masker(&deployed.model, domain), &record))
    }

    /// Oldest first.
    pub fn history(&self, id: &str, paging: &Paging) -> Result<Page<VersionView>> {
        let (mut tx, deployed) = self.read()?;
        let domain = deployed.domain(self.domain)?;
        let record = surviving_record(&mut tx, domain, id)?;
        let (masker, mut found) =
            (self.repo.masker(&deployed.model, domain), self.repo.page_builder(paging)?);
        found.fill(
            paging.after(|_| true)?.unwrap_or(0),
            |after, limit| versions(&mut tx, &record, after, limit.rows.min(FEW_ROWS)),
            |version| Some(VersionView::of(masker, &version)),
        )?;
        Ok(found.into_page())
    }

    pub fn conflicts(&self, paging: &Paging) -> Result<Page<ConflictView>> {
        let (mut tx, deployed) = self.read()?;
        let domain = deployed.domain(self.domain)?;
        let after =
            paging.after(|id: &ConflictId| id.domain() == domain.id)?.unwrap_or(ConflictId::floor(domain.id));
        let (masker, mut found) =
            (self.repo.masker(&deployed.model, domain), self.repo.page_builder(paging)?);
        found.fill(
            after,
            |after, limit| Ok(tx.conflicts_after(after, limit)?),
            |conflict| Some(ConflictView::of(masker, &conflict)),
        )?;
        Ok(found.into_page())
    }

    /// A page holds all the disputes of up to `limit` records.
    pub fn disputes(&self, paging: &Paging) -> Result<Page<DisputeView>> {
        let (mut tx, deployed) = self.read()?;
        let domain = deployed.domain(self.domain)?;
        let after = paging.after(|id: &RecordId| id.domain() == domain.id)?.unwrap_or(RecordId(0));
        let (masker, mut found) =
            (self.repo.masker(&deployed.model, domain), self.repo.page_builder(paging)?);
        found.fill(
            after,
            |after: RecordId, limit| {
                records_under(
                    &mut tx,
                    Probe { key: Space::Disputed.key(domain.id, 0), after: after.0 },
                    limit.rows.min(FEW_ROWS),
                )
            },
            |record| Some(DisputeView::all(masker, &record)),
        )?;
        let Page { items, next } = found.into_page();
        Ok(Page { items: items.into_iter().flatten().collect(), next })
    }
}

impl Repo {
    /// Those of these IDs, of whatever domain, that stand for a record that the caller may read.
    pub fn records_by_id(&self, ids: &[RecordId]) -> Result<Vec<(RecordId, RecordView)>> {
        let (mut tx, deployed) = self.read(Need::Overview)?;
        let domain_of =
            |id: RecordId| deployed.model.domain(id.domain()).filter(|domain| self.may_read(domain));
        let records = survivors(&mut tx, ids.iter().map(|&id| domain_of(id).map(|_| id)).collect())?;
        let views = ids.iter().zip(records).filter_map(|(&id, record)| {
            let record = record.filter(|record| record.life != Life::Purged)?;
            Some((id, RecordView::of(self.masker(&deployed.model, domain_of(id)?), &record)))
        });
        Ok(views.collect())
    }
}
