//! Goes through all of a domain's rows, a bounded number at a time.

use std::ops::ControlFlow;

use crosstie_engine::{Entry, Facts, Queue, Record, RequestRow};
use crosstie_model::{Domain, DomainId, EntryId, RecordId, Source};
use crosstie_store::EntryFilter;

use super::transaction::RepoTransaction;
use crate::Result;

/// How many rows a walk over a whole domain holds at once.
pub(crate) const ROWS_AT_ONCE: usize = 2000;

/// Gives every record and then every open entry, each time with the other list empty.
pub(crate) fn walk<'s>(
    tx: &mut RepoTransaction<'s>,
    domain: DomainId,
    mut visit: impl FnMut(&mut RepoTransaction<'s>, &[Record], &[Entry]) -> Result<()>,
) -> Result<()> {
    let mut records = tx.records_after(RecordId::floor(domain), ROWS_AT_ONCE)?;
    while let Some(last) = records.last() {
        visit(tx, &records, &[])?;
        records = tx.records_after(last.id, ROWS_AT_ONCE)?;
    }
    walk_entries(tx, EntryId::floor(domain), EntryFilter::OPEN, |tx, entries| visit(tx, &[], entries))
}

pub(crate) fn walk_entries<'s>(
    tx: &mut RepoTransaction<'s>,
    after: EntryId,
    filter: EntryFilter,
    mut visit: impl FnMut(&mut RepoTransaction<'s>, &[Entry]) -> Result<()>,
) -> Result<()> {
    let mut entries = tx.entries_after(after, filter, ROWS_AT_ONCE)?;
    while let Some(last) = entries.last() {
        visit(tx, &entries)?;
        entries = tx.entries_after(last.id, filter, ROWS_AT_ONCE)?;
    }
    Ok(())
}

/// Visits the record of each request in these queues for which `counts` holds. Returns whether `visit` ended the walk
/// early.
pub(crate) fn walk_requests(
    tx: &mut RepoTransaction<'_>,
    (domain, source): (&Domain, &Source),
    queues: &[Queue],
    counts: impl Fn(&RequestRow) -> bool,
    mut visit: impl FnMut(&Record) -> ControlFlow<()>,
) -> Result<bool> {
    for &queue in queues {
        let mut rows = tx.requests(domain.id, source.id, queue, ROWS_AT_ONCE)?;
        while let Some(&last) = rows.last() {
            let ids: Vec<_> = rows.iter().filter(|row| counts(row)).map(|row| row.record).collect();
            if tx.records(&ids)?.iter().flatten().try_for_each(&mut visit).is_break() {
                return Ok(true);
            }
            rows = tx.requests_after(last, ROWS_AT_ONCE)?;
        }
    }
    Ok(false)
}

pub(crate) fn ids_of(records: &[Record], entries: &[Entry]) -> (Vec<RecordId>, Vec<EntryId>) {
    (records.iter().map(|record| record.id).collect(), entries.iter().map(|entry| entry.id).collect())
}

/// Works out every reference, request and open entry of the domain again. Only what comes out differently is written.
pub(crate) fn revisit_domain(tx: &mut RepoTransaction<'_>, domain: &Domain) -> Result<()> {
    walk(tx, domain.id, |tx, records, entries| {
        let (records, entries) = ids_of(records, entries);
        tx.decide(domain, |engine| Ok(engine.revisit(&records, &entries)?))
    })
}
