//! Acts on all the records that a query selects, with a commit for each part of them.

use std::ops::ControlFlow;

use crosstie_engine::{Engine, Facts, Life, Need, Record};
use crosstie_model::RecordId;
use crosstie_store::AuditEntry;

use super::Stewardship;
use crate::{
    Deployed, Invalid, RecordQuery, Records, Result, WrongState, paging::FEW_ROWS, query::CompiledQuery,
};

impl Stewardship<'_> {
    /// End-dates the selected records, and returns how many there were. A query that selects every record is refused,
    /// since a forgotten or blank parameter would have that effect.
    pub fn end_date_all(&self, query: &RecordQuery) -> Result<u64> {
        self.repo.check(Need::Steward)?;
        if query.end_dated {
            return Err(Invalid::AlreadyEndDated.into());
        }
        if !query.is_narrowed() {
            return Err(Invalid::UnnarrowedQuery.into());
        }
        self.check_none_is_merged(query)?;
        act_on_each(self.repo.records(self.domain), query, "end_date", |engine, _, record| {
            Ok(engine.end_date(record.id)?)
        })
    }

    /// In a query, a merged record's ID stands for its survivor. But whoever ends the duplicate B does not mean to end A,
    /// into which B has been merged since.
    fn check_none_is_merged(&self, query: &RecordQuery) -> Result<()> {
        query.check_size()?;
        let (mut tx, deployed) = self.repo.read(Need::Steward)?;
        let domain = deployed.domain(self.domain)?.id;
        let named = query.ids.iter().flatten().filter_map(|id| id.parse().ok());
        let ids: Vec<RecordId> = named.filter(|id: &RecordId| id.domain() == domain).collect();
        for some in ids.chunks(FEW_ROWS) {
            for record in tx.records(some)?.iter().flatten() {
                if let Life::Merged(survivor) = record.life {
                    return Err(WrongState::MergedId { record: record.id, survivor }.into());
                }
            }
        }
        Ok(())
    }
}

/// Returns how many records it acted on. They are found in a snapshot, so that no writer waits for the search, and each
/// is tested again under the lock.
pub(crate) fn act_on_each(
    Records { repo, domain }: Records,
    query: &RecordQuery,
    audited_as: &str,
    mut act: impl FnMut(&mut Engine, &Deployed, &Record) -> Result<()>,
) -> Result<u64> {
    let (mut tx, deployed) = repo.read(Need::Steward)?;
    let (selection, mut ids) = (CompiledQuery::new(&mut tx, &deployed, domain, query)?, Vec::new());
    selection.each_match(&mut tx, None, |record| {
        ids.push(record.id);
        ControlFlow::Continue(())
    })?;
    drop(tx);
    let mut count = 0;
    for ids in ids.chunks(repo.hub.chunking().part_entities) {
        let (mut tx, deployed) = repo.write(Need::Steward, domain)?;
        let (selection, mut records) = (CompiledQuery::new(&mut tx, &deployed, domain, query)?, Vec::new());
        for record in tx.records(ids)?.into_iter().flatten() {
            records.extend(selection.matches(&record)?.then_some(record));
        }
        let domain = deployed.domain(domain)?;
        tx.decide(domain, |engine| {
            engine.prefetch_records(records.iter().map(|record| record.id))?;
            records.iter().try_for_each(|record| act(engine, &deployed, record))
        })?;
        tx.commit_audited(
            AuditEntry::new(audited_as).within(domain).to(records.iter().map(|record| record.id)),
        )?;
        count += records.len() as u64;
    }
    Ok(count)
}
