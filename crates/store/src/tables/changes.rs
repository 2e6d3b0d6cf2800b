//! Writes what the engine decided, and keeps what is left of its cascades.

use crosstie_engine::{Changes, EntityKey, Ledger, Posting, Probe, Version, WordChanges};
use crosstie_model::DomainId;
use rayon::prelude::*;

use super::keys;
use crate::{
    Result, Transaction,
    cell::{Row, row},
    codec::{MIN_PARALLEL_BODIES, pack},
    schema::*,
};

/// What takes longer to work out than to write.
#[derive(Default)]
struct Prepared {
    records: Vec<Row>,
    words_removed: Vec<Posting>,
    words_added: Vec<Posting>,
}

impl Prepared {
    fn of(changes: &Changes) -> Self {
        let records = changes
            .records
            .par_iter()
            .with_min_len(MIN_PARALLEL_BODIES)
            .map(|record| row![record.id.0, pack(&**record)]);
        let (removed, added): (Vec<_>, Vec<_>) = changes
            .word_changes
            .par_iter()
            .with_min_len(MIN_PARALLEL_BODIES)
            .map(WordChanges::postings)
            .unzip();
        let sorted = |lists: Vec<Vec<Posting>>| {
            let mut all = lists.concat();
            all.par_sort_unstable();
            all
        };
        Self { records: records.collect(), words_removed: sorted(removed), words_added: sorted(added) }
    }
}

impl Transaction<'_> {
    pub fn apply(&mut self, changes: &Changes) -> Result<()> {
        let mut prepared = Prepared::default();
        if changes.records.len() < MIN_PARALLEL_BODIES {
            prepared = Prepared::of(changes);
            self.apply_other_rows(changes)?;
        } else {
            // Other threads encode the records while this one writes the rest.
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| prepared = Prepared::of(changes));
                self.apply_other_rows(changes)
            })?;
        }
        self.put(RECORD, prepared.records)?;
        self.update_word_index(&prepared.words_removed, &prepared.words_added)
    }

    fn apply_other_rows(&mut self, changes: &Changes) -> Result<()> {
        let version = |old: &Version| row![old.record.0, old.number, pack(old)];
        self.add(VERSION, changes.versions.iter().map(version))?;
        self.put(VERSION, changes.versions_scrubbed.iter().map(version))?;
        for record in &changes.histories_erased {
            self.execute("DELETE FROM version WHERE record = ?1", &row![record.0])?;
        }
        self.put(
            ENTRY,
            changes.entries.iter().map(|entry| {
                let (source, cause) = (i64::from(entry.source.0), entry.problem.cause as i64);
                row![entry.id.0, source, cause, i64::from(entry.is_open()), pack(&**entry)]
            }),
        )?;
        self.remove(ENTRY, changes.entries_erased.iter().map(|id| row![id.0]))?;
        self.put_by_entity(LINK, &changes.links, |link| {
            row![
                link.record.0,
                i64::from(link.live),
                link.digest.map_or(Vec::new(), |digest| digest.0.into())
            ]
        })?;
        self.put_by_entity(TOMBSTONE, &changes.tombstones, |tombstone| row![pack(tombstone)])?;
        self.put_by_entity(MARK, &changes.marks, |mark| row![pack(mark)])?;
        self.remove(WANT, changes.wants_removed.iter().map(keys::want))?;
        self.add(WANT, changes.wants_added.iter().map(keys::want))?;
        self.remove(LOOKUP, changes.index_removed.iter().map(keys::lookup))?;
        self.add(LOOKUP, changes.index_added.iter().map(keys::lookup))?;
        self.remove(REQUEST, changes.requests_removed.iter().map(keys::request))?;
        self.add(REQUEST, changes.requests_added.iter().map(keys::request))?;
        self.add(CONFLICT, changes.conflicts.iter().map(|conflict| row![conflict.id.0, pack(conflict)]))?;
        self.remove(CONFLICT, changes.conflicts_withdrawn.iter().map(|id| row![id.0]))?;
        self.put(DELIVERY, changes.deliveries.iter().map(|delivery| row![delivery.id.0, pack(delivery)]))?;
        self.add(
            EVENT,
            changes.events.iter().map(|event| {
                row![event.transaction.batch.0, event.transaction.position, event.serial as i64, pack(event)]
            }),
        )?;
        self.add_record_events(changes.at, &changes.record_events);
        for (domain, source, task) in &changes.subscription_tasks {
            let repo = self.owner_of(*domain)?.unwrap_or_default();
            self.add_subscription_tasks(&repo, *source, std::slice::from_ref(task))?;
        }
        self.remove(WAKE, changes.wakes_taken.iter().map(|&key| row![keys::space(key), key.key]))?;
        self.put(WAKE, changes.wakes.iter().map(|wake| keys::lookup(&(wake.key, wake.after))))?;
        self.put(LEDGER, changes.ledgers.iter().map(|(domain, ledger)| row![domain.0, pack(ledger)]))
    }

    fn put_by_entity<T>(
        &mut self,
        table: &Table,
        changes: &[(EntityKey, Option<T>)],
        cells: impl Fn(&T) -> Row,
    ) -> Result<()> {
        self.remove(
            table,
            changes.iter().filter(|(_, now)| now.is_none()).map(|(key, _)| keys::entity(key)),
        )?;
        let whole = |(key, now): &(EntityKey, Option<T>)| {
            let (mut row, rest) = (keys::entity(key), cells(now.as_ref()?));
            row.extend(rest);
            Some(row)
        };
        self.put(table, changes.iter().filter_map(whole))
    }

    pub fn put_ledger(&mut self, domain: DomainId, ledger: &Ledger) -> Result<()> {
        self.put(LEDGER, [row![domain.0, pack(ledger)]])
    }

    pub fn wakes(&mut self, domain: DomainId, limit: usize) -> Result<Vec<Probe>> {
        let sql = "SELECT * FROM wake WHERE space >= ?1 AND space < ?2 ORDER BY space, term LIMIT ?3";
        let spaces = keys::spaces(domain);
        self.select(sql, &row![spaces.start, spaces.end, limit], |cells| {
            Ok(Probe { key: keys::index_key(cells.int()?, cells.int()?)?, after: cells.int()? })
        })
    }

    /// The domains, of every repository, in which a cascade is unfinished.
    pub fn domains_with_wakes(&mut self) -> Result<Vec<DomainId>> {
        let sql = "SELECT space FROM wake WHERE space >= ?1 ORDER BY space LIMIT 1";
        let (mut domains, mut from) = (Vec::new(), 0);
        while let Some(space) = self.select(sql, &row![from], |cells| cells.int())?.pop() {
            domains.push(keys::domain_of_space(space));
            from = keys::spaces(keys::domain_of_space(space)).end;
        }
        Ok(domains)
    }
}
