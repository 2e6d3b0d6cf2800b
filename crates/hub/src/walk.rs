//! Goes through all of a domain's rows, a stride at a time.

use std::ops::ControlFlow;

use crosstie_engine::{Entry, Facts, Queue, Record, RequestRow};
use crosstie_model::{Domain, DomainId, EntryId, RecordId, Source};
use crosstie_store::{EntryFilter, Transaction};

use crate::{Result, paging::STRIDE};

/// Gives every record and then every open entry, each time with the other list empty.
pub(crate) fn walk<'s>(
    tx: &mut Transaction<'s>,
    domain: DomainId,
    mut visit: impl FnMut(&mut Transaction<'s>, &[Record], &[Entry]) -> Result<()>,
) -> Result<()> {
    let mut records = tx.records_after(RecordId::floor(domain), STRIDE)?;
    while let Some(last) = records.last() {
        visit(tx, &records, &[])?;
        records = tx.records_after(last.id, STRIDE)?;
    }
    walk_entries(tx, EntryId::floor(domain), EntryFilter::OPEN, |tx, entries| visit(tx, &[], entries))
}

pub(crate) fn walk_entries<'s>(
    tx: &mut Transaction<'s>,
    after: EntryId,
    filter: EntryFilter,
    mut visit: impl FnMut(&mut Transaction<'s>, &[Entry]) -> Result<()>,
) -> Result<()> {
    let mut entries = tx.entries_after(after, filter, STRIDE)?;
    while let Some(last) = entries.last() {
        visit(tx, &entries)?;
        entries = tx.entries_after(last.id, filter, STRIDE)?;
    }
    Ok(())
}

/// Gives the record of each request that counts in these queues. Says whether `visit` has ended the walk.
pub(crate) fn walk_requests(
    tx: &mut Transaction,
    (domain, source): (&Domain, &Source),
    queues: &[Queue],
    counts: impl Fn(&RequestRow) -> bool,
    mut visit: impl FnMut(&Record) -> ControlFlow<()>,
) -> Result<bool> {
    for &queue in queues {
        let mut rows = tx.requests(domain.id, source.id, queue, STRIDE)?;
        while let Some(&last) = rows.last() {
            let ids: Vec<_> = rows.iter().filter(|row| counts(row)).map(|row| row.record).collect();
            if tx.records(&ids)?.iter().flatten().try_for_each(&mut visit).is_break() {
                return Ok(true);
            }
            rows = tx.requests_after(last, STRIDE)?;
        }
    }
    Ok(false)
}

pub(crate) fn ids_of(records: &[Record], entries: &[Entry]) -> (Vec<RecordId>, Vec<EntryId>) {
    (records.iter().map(|record| record.id).collect(), entries.iter().map(|entry| entry.id).collect())
}
