//! Finds stored records by the IDs that users and sources have for them.

use crosstie_engine::{EntityKey, Facts, Identity, Life, Probe, Record, Version};
use crosstie_model::{Domain, Limits, Raw, RecordId, Source, Text};

use super::transaction::RepoTransaction;
use crate::{Error, Invalid, Missing, Result};

/// The record that an ID stands for, which after a merge is the survivor.
pub(crate) fn surviving_record(tx: &mut RepoTransaction<'_>, domain: &Domain, name: &str) -> Result<Record> {
    let id = exact_record(tx, domain, name)?.id;
    let record = survivors(tx, vec![Some(id)])?.pop().flatten().filter(|record| record.life != Life::Purged);
    record.ok_or_else(|| Missing::Purged { record: id }.into())
}

/// The record that has this ID, whatever has become of it.
pub(crate) fn exact_record(tx: &mut RepoTransaction<'_>, domain: &Domain, name: &str) -> Result<Record> {
    let id = name.parse().ok().filter(|id: &RecordId| id.domain() == domain.id);
    tx.records(id.as_slice())?.pop().flatten().ok_or_else(|| Error::unknown_id("record", name))
}

pub(crate) fn records_under(tx: &mut RepoTransaction<'_>, probe: Probe, limit: usize) -> Result<Vec<Record>> {
    let ids: Vec<_> = tx.index(&[probe], limit)?.concat().into_iter().map(RecordId).collect();
    Ok(tx.records(&ids)?.into_iter().flatten().collect())
}

/// The identity of an ID that is only looked up, and so need not be valid. Its key is made from the trimmed ID. The ID
/// itself keeps any padding, since a flow may have to write it back.
pub fn identity_of(source: &Source, entity_id: &str) -> Identity {
    let id = entity_id.trim();
    Identity { id: entity_id.into(), key: source.key_of(id).unwrap_or_else(|_| id.into()) }
}

pub(crate) fn entity_key(domain: &Domain, source: &Source, entity_id: &str) -> EntityKey {
    EntityKey { domain: domain.id, source: source.id, key: identity_of(source, entity_id).key }
}

pub(crate) fn linked(
    tx: &mut RepoTransaction<'_>,
    domain: &Domain,
    source: &Source,
    id: &str,
) -> Result<Option<Record>> {
    Ok(linked_records(tx, domain, source, &[id.into()])?.pop().flatten())
}

/// The record that each of a source's IDs is linked to, after any merges. A source that only receives has no links, and
/// knows each record by the record's own ID.
pub(crate) fn linked_records(
    tx: &mut RepoTransaction<'_>,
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
pub(crate) fn survivors(
    tx: &mut RepoTransaction<'_>,
    ids: Vec<Option<RecordId>>,
) -> Result<Vec<Option<Record>>> {
    let mut read = tx.records(&ids.iter().copied().flatten().collect::<Vec<_>>())?.into_iter();
    let mut records: Vec<_> = ids.iter().map(|id| id.and_then(|_| read.next().flatten())).collect();
    for record in &mut records {
        while let Some(Record { life: Life::Merged(survivor), .. }) = record {
            *record = tx.records(&[*survivor])?.pop().flatten();
        }
    }
    Ok(records)
}

/// Up to `limit` of the record's versions above the number `after`, the present one included.
pub(crate) fn versions(
    tx: &mut RepoTransaction<'_>,
    record: &Record,
    after: u32,
    limit: usize,
) -> Result<Vec<Version>> {
    let mut versions = tx.versions_after(record.id, after, limit)?;
    versions.extend((versions.len() < limit && record.version > after).then(|| record.present_version()));
    Ok(versions)
}

/// The identity of an ID that is about to be stored, and so must be within the limits. `name` is the parameter that it
/// came in, for the error.
pub(crate) fn new_identity(
    source: &Source,
    name: &'static str,
    id: &Raw,
    limits: Limits,
) -> Result<Identity, Invalid> {
    let id = id.as_id().ok_or(Invalid::BlankId { name })?;
    if id.len() > limits.id_bytes {
        return Err(Invalid::IdTooLong { name, limit: limits.id_bytes });
    }
    let key = source.key_of(id).map_err(|error| Invalid::UnreadableId { name, cause: error.to_string() })?;
    Ok(Identity { id: id.into(), key })
}
