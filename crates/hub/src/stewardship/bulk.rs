//! Acts on all the records that a query selects, with a commit for each part of them.

use std::{collections::BTreeSet, ops::ControlFlow};

use crosstie_engine::{Engine, Facts, Need, Record};
use crosstie_model::RecordId;
use crosstie_store::AuditEntry;

use super::Stewardship;
use crate::{
    Deployed, Invalid, RecordQuery, Records, Result, WrongState, paging::FEW_ROWS, query::CompiledQuery,
    storage::survivors,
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

    /// Say that B has been merged into A. Whoever ends the duplicate B does not mean to end A, for which B now stands in a
    /// query. And the filter `account != "B"` no longer spares B's contacts, since they refer to A.
    fn check_none_is_merged(&self, query: &RecordQuery) -> Result<()> {
        query.check_size()?;
        let (mut tx, deployed) = self.repo.read(Need::Steward)?;
        let quoted_in_filter = query.expression().into_iter().flat_map(|filter| filter.split(['"', '\'']));
        let named =
            query.ids.iter().flatten().map(String::as_str).chain(query.words()).chain(quoted_in_filter);
        let ids = named.filter_map(|id| id.parse::<RecordId>().ok());
        let ids: BTreeSet<_> = ids.filter(|id| deployed.model.domain(id.domain()).is_some()).collect();
        for some in Vec::from_iter(ids).chunks(FEW_ROWS) {
            let found = survivors(&mut tx, some.iter().copied().map(Some).collect())?;
            for (&record, survivor) in some.iter().zip(found) {
                if let Some(survivor) =
                    survivor.map(|survivor| survivor.id).filter(|&survivor| survivor != record)
                {
                    return Err(WrongState::MergedId { record, survivor }.into());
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
