//! Work on a whole domain: clearing its rows for a new model, and counting them for `verify`.

use std::ops::Range;

use crosstie_engine::{IndexKey, RequestRow, SubscriptionMark, Tombstone};
use crosstie_model::{DomainId, RecordId, SourceId, Text};

use super::{batches::STAGED, keys};
use crate::{
    Result, Transaction,
    cell::{Cell, row},
    schema::*,
    transaction::body,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowCounts {
    pub links: u64,
    pub lookups: u64,
    pub words: u64,
    pub requests: u64,
    pub versions: u64,
    pub conflicts: u64,
    pub tombstones: u64,
}

/// Entries, deliveries and conflicts are numbered as records are.
fn ids(domain: DomainId) -> Range<i64> {
    RecordId::floor(domain).0..RecordId::ceiling(domain).0
}

/// The rows whose first column is between two parameters.
fn within(table: &Table) -> String {
    format!("{} WHERE {first} >= ?1 AND {first} < ?2", table.name, first = table.key[0].0)
}

impl Transaction<'_> {
    pub(super) fn count(&mut self, rows: &str, parameters: &[Cell]) -> Result<u64> {
        Ok(self
            .select(&format!("SELECT count(*) FROM {rows}"), parameters, |cells| cells.int())?
            .pop()
            .unwrap_or(0))
    }

    fn clear(&mut self, table: &Table, range: Range<i64>) -> Result<()> {
        self.execute(&format!("DELETE FROM {}", within(table)), &row![range.start, range.end])
    }

    /// Removes the rows that follow from the domain's records and entries.
    pub fn clear_derived(&mut self, domain: DomainId) -> Result<()> {
        self.clear(LINK, keys::scopes(domain))?;
        self.clear_indexes(domain)?;
        self.clear(WAKE, keys::spaces(domain))?;
        self.clear(REQUEST, keys::lines(domain))
    }

    /// Removes the domain's lookups and its search index.
    pub fn clear_indexes(&mut self, domain: DomainId) -> Result<()> {
        self.clear(LOOKUP, keys::spaces(domain))?;
        self.clear(WORD, keys::spaces(domain))
    }

    pub fn tombstone_count(&mut self, domain: DomainId, source: SourceId) -> Result<u64> {
        self.count("tombstone WHERE scope = ?1", &row![keys::scope(domain, source)])
    }

    /// In the order of their keys. Those whose keys are so long that only a hash is stored are left out.
    pub fn tombstones_after(
        &mut self,
        domain: DomainId,
        source: SourceId,
        after: &str,
        limit: usize,
    ) -> Result<Vec<(Text, Tombstone)>> {
        let sql = "SELECT entity, body FROM tombstone WHERE scope = ?1 AND entity > ?2 AND entity < ?3 \
                   ORDER BY entity LIMIT ?4";
        let range = row![keys::scope(domain, source), keys::name(after), vec![keys::HASHED], limit];
        self.select(sql, &range, |cells| {
            Ok((String::from_utf8_lossy(&cells.blob()?).as_ref().into(), body(cells)?))
        })
    }

    /// How many of a publisher's records a steward has unsubscribed from.
    pub fn unsubscribed_count(&mut self, domain: DomainId, source: SourceId) -> Result<u64> {
        let sql = "SELECT entity, body FROM mark WHERE scope = ?1 AND entity > ?2 ORDER BY entity LIMIT 2000";
        let (mut count, mut after) = (0, Vec::new());
        loop {
            let mut page: Vec<(Vec<u8>, SubscriptionMark)> =
                self.select(sql, &row![keys::scope(domain, source), after], |cells| {
                    Ok((cells.blob()?, body(cells)?))
                })?;
            count += page.iter().filter(|(_, mark)| mark.is_unsubscribed()).count() as u64;
            let Some((last, _)) = page.pop() else { return Ok(count) };
            after = last;
        }
    }

    /// Forgets the deletes that a removed source sent, and what a subscription remembers.
    pub fn clear_source(&mut self, domain: DomainId, source: SourceId) -> Result<()> {
        let scope = keys::scope(domain, source);
        [TOMBSTONE, MARK, WANT].into_iter().try_for_each(|table| self.clear(table, scope..scope + 1))
    }

    /// Removes all that the domain holds. Its batches keep their counts, so that no number is used twice.
    pub fn clear_domain(&mut self, domain: DomainId) -> Result<()> {
        self.clear_derived(domain)?;
        for table in [RECORD, VERSION, ENTRY, DELIVERY, CONFLICT] {
            self.clear(table, ids(domain))?;
        }
        for table in [TOMBSTONE, IDEMPOTENCY, MARK, WANT] {
            self.clear(table, keys::scopes(domain))?;
        }
        for table in [RESULT, EVENT] {
            let ended = "SELECT id FROM batch WHERE domain = ?1 AND ended < ?2";
            self.execute(
                &format!("DELETE FROM {} WHERE batch IN ({ended})", table.name),
                &row![domain.0, STAGED],
            )?;
        }
        self.remove(LEDGER, [row![domain.0]])
    }

    pub fn row_counts(&mut self, domain: DomainId) -> Result<RowCounts> {
        let words = self.word_count(domain)?;
        let mut count = |table, range: Range<i64>| self.count(&within(table), &row![range.start, range.end]);
        Ok(RowCounts {
            links: count(LINK, keys::scopes(domain))?,
            lookups: count(LOOKUP, keys::spaces(domain))?,
            words,
            requests: count(REQUEST, keys::lines(domain))?,
            versions: count(VERSION, ids(domain))?,
            conflicts: count(CONFLICT, ids(domain))?,
            tombstones: count(TOMBSTONE, keys::scopes(domain))?,
        })
    }

    pub fn has_lookups(&mut self, rows: &[(IndexKey, i64)]) -> Result<Vec<bool>> {
        Ok(self.get(LOOKUP, rows.iter().map(keys::lookup), |_| Ok(()))?.iter().map(Option::is_some).collect())
    }

    pub fn has_requests(&mut self, rows: &[RequestRow]) -> Result<Vec<bool>> {
        Ok(self
            .get(REQUEST, rows.iter().map(keys::request), |_| Ok(()))?
            .iter()
            .map(Option::is_some)
            .collect())
    }
}
