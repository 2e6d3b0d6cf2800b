//! Acts on all the records that a query selects, with a commit for each part of them.

use std::{collections::BTreeSet, ops::ControlFlow};

use crosstie_engine::{Engine, Facts, Need, Record, Tally};
use crosstie_model::{Domain, Expression, FieldType, RecordId};
use crosstie_store::AuditEntry;

use super::Stewardship;
use crate::{
    Criterion, Deployed, Invalid, RecordQuery, Records, Result, WrongState,
    paging::FEW_ROWS,
    query::{CompiledQuery, bad_value},
    storage::{RepoTransaction, survivors},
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
        self.check_for_slips(query)?;
        act_on_each(self.repo.records(self.domain), query, "end_date", |engine, _, record| {
            Ok(engine.end_date(record.id)?)
        })
    }

    /// Refuses the mistakes that would end more than the caller meant.
    fn check_for_slips(&self, query: &RecordQuery) -> Result<()> {
        query.check_size()?;
        let (mut tx, deployed) = self.repo.read(Need::Steward)?;
        check_none_is_merged(&mut tx, &deployed, query)?;
        let domain = deployed.domain(self.domain)?;
        // A filter that does not compile is reported when the query is run.
        let Some(Ok(filter)) = query.expression().map(|text| Expression::over(domain, text)) else {
            return Ok(());
        };
        check_spared_targets_exist(&mut tx, &filter)?;
        if !filter.fields().is_empty() {
            let selection = CompiledQuery::new(&mut tx, &deployed, self.domain, query)?;
            check_some_record_is_spared(&mut tx, domain, &selection)?;
        }
        Ok(())
    }
}

/// Say that account B has been merged into A. In a query B now stands for A, but whoever ends the duplicate B or its
/// contacts does not mean to end A or A's. And the filter `account != "B"` no longer spares B's contacts.
fn check_none_is_merged(
    tx: &mut RepoTransaction<'_>,
    deployed: &Deployed,
    query: &RecordQuery,
) -> Result<()> {
    // Any quoted text in a filter counts, whatever is done with it. To refuse too much only costs a corrected query.
    let in_filter = query.expression().into_iter().flat_map(|filter| filter.split(['"', '\'']));
    let in_criteria = query.criteria.iter().flat_map(|criterion| match criterion {
        Criterion::Value { values, .. } => &values[..],
        _ => &[],
    });
    let listed = query.ids.iter().flatten().chain(in_criteria).map(String::as_str);
    let ids =
        listed.chain(query.words()).chain(in_filter).filter_map(|id| id.trim().parse::<RecordId>().ok());
    let ids: BTreeSet<_> = ids.filter(|id| deployed.model.domain(id.domain()).is_some()).collect();
    for some in Vec::from_iter(ids).chunks(FEW_ROWS) {
        let found = survivors(tx, some.iter().copied().map(Some).collect())?;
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

/// With a source's own ID or a typo, the filter `account != "A2"` spares nothing, and would end every contact.
fn check_spared_targets_exist(tx: &mut RepoTransaction<'_>, filter: &Expression) -> Result<()> {
    for (field, text) in filter.excluded_texts() {
        let FieldType::Reference(reference) = &field.kind else { continue };
        let is_exact = |id: &RecordId| Some(id.domain()) == reference.target && id.to_string() == text;
        if survivors(tx, vec![text.parse().ok().filter(is_exact)])?.pop().flatten().is_none() {
            return Err(bad_value(&field.name, &field.kind, text).into());
        }
    }
    Ok(())
}

/// In CEL, values of different types are simply unequal, so a slip such as `account != ["B"]` holds of every record.
fn check_some_record_is_spared(
    tx: &mut RepoTransaction<'_>,
    domain: &Domain,
    selection: &CompiledQuery,
) -> Result<()> {
    let mut records = 0;
    selection.each_match(tx, None, |_| {
        records += 1;
        ControlFlow::Continue(())
    })?;
    match records > 1 && records == tx.ledger(domain.id)?.count(Tally::Live) {
        true => Err(Invalid::FilterSparesNothing { records }.into()),
        false => Ok(()),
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
