//! Works out again, from the records and entries of one snapshot, all that is stored beside them.

use std::collections::BTreeSet;

use crosstie_engine::{Derived, EngineError, Entry, Facts, Ledger, Need, Record, Tally};
use crosstie_model::{Domain, EntryId, Model, RecordId};

use super::Maintenance;
use crate::{
    Result,
    error::quoted,
    storage::{RepoTransaction, ids_of, walk},
    view::Verification,
};

const FAULTS_LISTED: usize = 100;

impl Maintenance<'_> {
    pub fn verify(&self) -> Result<Verification> {
        let (mut tx, deployed) = self.repo.read(Need::Admin)?;
        let mut found = Verification::default();
        found.add("the database", tx.integrity_faults()?);
        let cascading = tx.domains_with_wakes()?;
        for domain in &deployed.model.domains {
            // While a cascade is unfinished, some records are rightly behind, so the check for missed wake-ups is
            // skipped.
            let is_settled = domain.group.iter().all(|id| !cascading.contains(id));
            let (mut expected, mut versions, mut words) = (Ledger::default(), 0, 0);
            walk(&mut tx, domain.id, |tx, records, entries| {
                found.records += records.len() as u64;
                found.entries += entries.len() as u64;
                versions += records.iter().map(|record| u64::from(record.version) - 1).sum::<u64>();
                let derived = Derived::of(&deployed.model, records, entries);
                words += derived.words.len() as u64;
                derived.tallies.iter().for_each(|&tally| expected.add(tally, 1));
                let mut faults = missing_rows(tx, &deployed.model, &derived)?;
                faults.extend(tx.engine(domain)?.dangling_references(domain, records)?);
                if is_settled && faults.is_empty() {
                    faults = overlooked(tx, domain, records, entries)?;
                }
                found.add(&domain.name, faults);
                Ok(())
            })?;
            found.add(&domain.name, miscounts(&mut tx, domain, expected, versions, words)?);
        }
        Ok(found)
    }
}

impl Verification {
    fn add(&mut self, place: &str, faults: Vec<String>) {
        self.fault_count += faults.len() as u64;
        let room = FAULTS_LISTED.saturating_sub(self.faults.len());
        self.faults.extend(faults.into_iter().take(room).map(|fault| format!("{place}: {fault}")));
    }
}

fn missing_rows(tx: &mut RepoTransaction<'_>, model: &Model, derived: &Derived) -> Result<Vec<String>> {
    let mut faults = Vec::new();
    let keys: Vec<_> = derived.links.iter().map(|(key, _)| key.clone()).collect();
    for ((key, link), _) in
        derived.links.iter().zip(tx.links(&keys)?).filter(|((_, link), stored)| *stored != Some(*link))
    {
        let (source, id) = (model.source_name(key.source), quoted(&key.key));
        faults.push(format!("the link of {source} `{id}` to record {} is missing or wrong", link.record));
    }
    for ((key, item), _) in
        derived.index.iter().zip(tx.has_lookups(&derived.index)?).filter(|(_, stored)| !stored)
    {
        let item = match key.space.holds_entries() {
            true => EntryId(*item).to_string(),
            false => RecordId(*item).to_string(),
        };
        faults.push(format!("{item} is missing from the {:?} index", key.space));
    }
    for (row, _) in
        derived.requests.iter().zip(tx.has_requests(&derived.requests)?).filter(|(_, stored)| !stored)
    {
        let source = model.source_name(row.source);
        faults.push(format!("record {} is missing from the {} requests of {source}", row.record, row.queue));
    }
    let unfound: BTreeSet<_> =
        tx.missing_words(&derived.words)?.iter().map(|one| one.page.record_at(one.mark)).collect();
    faults.extend(unfound.iter().map(|record| format!("record {record} is missing from the search index")));
    Ok(faults)
}

/// Every row that should exist has been found, so equal counts mean that there is no other.
fn miscounts(
    tx: &mut RepoTransaction<'_>,
    domain: &Domain,
    mut expected: Ledger,
    versions: u64,
    words: u64,
) -> Result<Vec<String>> {
    let (ledger, rows) = (tx.ledger(domain.id)?, tx.row_counts(domain.id)?);
    expected.add(Tally::Conflicts, rows.conflicts as i64);
    expected.add(Tally::Tombstones, rows.tombstones as i64);
    let sum = |kind: fn(&Tally) -> bool| {
        expected.counts.iter().filter(|(tally, _)| kind(tally)).map(|(_, n)| n).sum()
    };
    let mut counts = vec![
        ("link rows".to_string(), rows.links, sum(|tally| matches!(tally, Tally::Links(_)))),
        ("index rows".into(), rows.lookups, sum(|tally| matches!(tally, Tally::Indexed(_)))),
        ("request rows".into(), rows.requests, sum(|tally| matches!(tally, Tally::Requests(..)))),
        ("words in the search index".into(), rows.words, words),
        ("earlier versions".into(), rows.versions, versions),
    ];
    let tallies: BTreeSet<_> = ledger.counts.keys().chain(expected.counts.keys()).collect();
    counts.extend(
        tallies
            .into_iter()
            .map(|&tally| (format!("counted as {tally:?}"), ledger.count(tally), expected.count(tally))),
    );
    let wrong = counts.into_iter().filter(|(_, stored, due)| stored != due);
    Ok(wrong.map(|(what, stored, due)| format!("there are {stored} {what}, and should be {due}")).collect())
}

fn overlooked(
    tx: &mut RepoTransaction<'_>,
    domain: &Domain,
    records: &[Record],
    entries: &[Entry],
) -> Result<Vec<String>> {
    let (records, entries) = ids_of(records, entries);
    match tx.engine(domain)?.find_missed_wakeups(&records, &entries) {
        Err(EngineError::Inconsistent(fault)) => Ok(vec![fault]),
        other => Ok(other?),
    }
}
