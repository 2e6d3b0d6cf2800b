//! Reads records, their history, and what is contested in them.

use crosstie_engine::{EntityKey, Facts, Identity, Life, Need, Probe, Record, Space, Version};
use crosstie_model::{ConflictId, Domain, RecordId, Source, Text};
use crosstie_store::Transaction;

use crate::{
    Error, Page, Paging, Repo, Result,
    error::{quoted, time_in},
    gathering::FEW_ROWS,
    paging::STRIDE,
    repo::record_named,
    view::{ConflictView, DisputeView, Dossier, RecordView, VersionView},
};

impl Repo {
    /// Gives every live record of one snapshot, until `take` fails.
    pub fn export<E>(
        &self,
        domain: &str,
        mut take: impl FnMut(RecordView) -> Result<(), E>,
    ) -> Result<Result<(), E>> {
        let (mut tx, deployed) = self.reading(Need::Read { domain })?;
        let domain = deployed.domain(domain)?;
        let mut records = tx.records_after(RecordId::floor(domain.id), STRIDE)?;
        while let Some(last) = records.last() {
            let mut live = records.iter().filter(|record| record.is_live());
            if let Err(refused) =
                live.try_for_each(|record| take(RecordView::of(self.lens(&deployed.model, domain), record)))
            {
                return Ok(Err(refused));
            }
            records = tx.records_after(last.id, STRIDE)?;
        }
        Ok(Ok(()))
    }

    /// With `as_of`, the fields are those of that time, and the links today's.
    pub fn record(&self, domain: &str, id: &str, as_of: Option<&str>) -> Result<RecordView> {
        let (mut tx, deployed) = self.reading(Need::Read { domain })?;
        let domain = deployed.domain(domain)?;
        let record = record_named(&mut tx, domain, id)?;
        let view = RecordView::of(self.lens(&deployed.model, domain), &record);
        let Some(as_of) = as_of else { return Ok(view) };
        let time = time_in("as_of", as_of)?;
        let mut versions = versions(&mut tx, &record, 0, usize::MAX)?;
        versions.retain(|version| version.stamp.at <= time);
        let then =
            versions.last().ok_or_else(|| Error::NotFound(format!("record {id} was made after {time}")))?;
        Ok(view.rewound_to(self.lens(&deployed.model, domain), then))
    }

    pub fn dossier(&self, domain: &str, id: &str) -> Result<Dossier> {
        let (mut tx, deployed) = self.reading(Need::Read { domain })?;
        let domain = deployed.domain(domain)?;
        Ok(Dossier::of(self.lens(&deployed.model, domain), &record_named(&mut tx, domain, id)?))
    }

    /// Those of these IDs, of whatever domain, that stand for a record that the caller may read.
    pub fn records_named(&self, ids: &[RecordId]) -> Result<Vec<(RecordId, RecordView)>> {
        let (mut tx, deployed) = self.reading(Need::Overview)?;
        let domain_of =
            |id: RecordId| deployed.model.domain(id.domain()).filter(|domain| self.may_read(domain));
        let records = survivors(&mut tx, ids.iter().map(|&id| domain_of(id).map(|_| id)).collect())?;
        let views = ids.iter().zip(records).filter_map(|(&id, record)| {
            let record = record.filter(|record| record.life != Life::Purged)?;
            Some((id, RecordView::of(self.lens(&deployed.model, domain_of(id)?), &record)))
        });
        Ok(views.collect())
    }

    pub fn linked_record(&self, domain: &str, source: &str, entity_id: &str) -> Result<RecordView> {
        let (mut tx, deployed) = self.reading(Need::Read { domain })?;
        let (domain, source) = deployed.source(domain, source)?;
        let record = linked(&mut tx, domain, source, entity_id)?.filter(|record| record.life != Life::Purged);
        let record = record.ok_or_else(|| {
            let (source, id) = (&source.name, quoted(entity_id));
            Error::NotFound(format!(
                "`{source}` has no entity `{id}` with a record. It may be waiting in quarantine"
            ))
        })?;
        Ok(RecordView::of(self.lens(&deployed.model, domain), &record))
    }

    /// Oldest first.
    pub fn history(&self, domain: &str, id: &str, paging: &Paging) -> Result<Page<VersionView>> {
        let (mut tx, deployed) = self.reading(Need::Read { domain })?;
        let domain = deployed.domain(domain)?;
        let record = record_named(&mut tx, domain, id)?;
        let (lens, mut found) = (self.lens(&deployed.model, domain), self.gathering(paging)?);
        found.fill(
            paging.after(|_| true)?.unwrap_or(0),
            |after, stride| versions(&mut tx, &record, after, stride.rows.min(FEW_ROWS)),
            |version| Some(VersionView::of(lens, &version)),
        )?;
        Ok(found.into_page())
    }

    pub fn conflicts(&self, domain: &str, paging: &Paging) -> Result<Page<ConflictView>> {
        let (mut tx, deployed) = self.reading(Need::Read { domain })?;
        let domain = deployed.domain(domain)?;
        let after =
            paging.after(|id: &ConflictId| id.domain() == domain.id)?.unwrap_or(ConflictId::floor(domain.id));
        let (lens, mut found) = (self.lens(&deployed.model, domain), self.gathering(paging)?);
        found.fill(
            after,
            |after, stride| Ok(tx.conflicts_after(after, stride)?),
            |conflict| Some(ConflictView::of(lens, &conflict)),
        )?;
        Ok(found.into_page())
    }

    /// A page holds all the disputes of up to `limit` records.
    pub fn disputes(&self, domain: &str, paging: &Paging) -> Result<Page<DisputeView>> {
        let (mut tx, deployed) = self.reading(Need::Read { domain })?;
        let domain = deployed.domain(domain)?;
        let after = paging.after(|id: &RecordId| id.domain() == domain.id)?.unwrap_or(RecordId(0));
        let (lens, mut found) = (self.lens(&deployed.model, domain), self.gathering(paging)?);
        found.fill(
            after,
            |after: RecordId, stride| {
                records_under(
                    &mut tx,
                    Probe { key: Space::Disputed.key(domain.id, 0), after: after.0 },
                    stride.rows.min(FEW_ROWS),
                )
            },
            |record| Some(DisputeView::all(lens, &record)),
        )?;
        let Page { items, next } = found.into_page();
        Ok(Page { items: items.into_iter().flatten().collect(), next })
    }
}

pub(crate) fn records_under(tx: &mut Transaction<'_>, probe: Probe, limit: usize) -> Result<Vec<Record>> {
    let ids: Vec<_> = tx.index(&[probe], limit)?.concat().into_iter().map(RecordId).collect();
    Ok(tx.records(&ids)?.into_iter().flatten().collect())
}

/// The key is trimmed. The ID keeps any padding, since a flow may have to write it back.
pub fn identity_of(source: &Source, entity_id: &str) -> Identity {
    let id = entity_id.trim();
    Identity { id: entity_id.into(), key: source.key_of(id).unwrap_or_else(|_| id.into()) }
}

pub(crate) fn entity_key(domain: &Domain, source: &Source, entity_id: &str) -> EntityKey {
    EntityKey { domain: domain.id, source: source.id, key: identity_of(source, entity_id).key }
}

pub(crate) fn linked(
    tx: &mut Transaction<'_>,
    domain: &Domain,
    source: &Source,
    id: &str,
) -> Result<Option<Record>> {
    Ok(linked_records(tx, domain, source, &[id.into()])?.pop().flatten())
}

/// A source that only receives knows each record by the record's own ID.
pub(crate) fn linked_records(
    tx: &mut Transaction<'_>,
    domain: &Domain,
    source: &Source,
    ids: &[Text],
) -> Result<Vec<Option<Record>>> {
    let records = if source.contributes {
        let keys: Vec<_> = ids.iter().map(|id| entity_key(domain, source, id)).collect();
        tx.links(&keys)?.into_iter().map(|link| link.map(|link| link.record)).collect()
    } else {
        ids.iter().map(|id| id.parse().ok().filter(|id: &RecordId| id.domain() == domain.id)).collect()
    };
    survivors(tx, records)
}

/// The records that IDs stand for, after any merges.
pub(crate) fn survivors(tx: &mut Transaction<'_>, ids: Vec<Option<RecordId>>) -> Result<Vec<Option<Record>>> {
    let mut read = tx.records(&ids.iter().copied().flatten().collect::<Vec<_>>())?.into_iter();
    let mut records: Vec<_> = ids.iter().map(|id| id.and_then(|_| read.next().flatten())).collect();
    for record in &mut records {
        while let Some(Record { life: Life::Merged(survivor), .. }) = record {
            *record = tx.records(&[*survivor])?.pop().flatten();
        }
    }
    Ok(records)
}

pub(crate) fn versions(
    tx: &mut Transaction<'_>,
    record: &Record,
    after: u32,
    limit: usize,
) -> Result<Vec<Version>> {
    let mut versions = tx.versions_after(record.id, after, limit)?;
    versions.extend((versions.len() < limit && record.version > after).then(|| record.present_version()));
    Ok(versions)
}
