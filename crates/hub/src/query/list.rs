//! Lists the records that a query selects.
//!
//! In the order in which records are stored, a page ends once it has cost enough, so it may be short. Any other order,
//! and a total, need every matching record. No index keeps values in order, since each would slow every write, so the
//! domain is scanned and the first positions after the cursor are kept in a heap of bounded size.

use std::{
    collections::{BinaryHeap, VecDeque},
    ops::ControlFlow,
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use crosstie_engine::{Facts, Record, Tally};
use crosstie_model::RecordId;
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Records,
    compiled::CompiledQuery,
    criteria::RecordQuery,
    order::{SortPosition, Sorter},
    scan::{Index, Scan},
};
use crate::{
    Deployed, Invalid, Page, Paging, Result,
    access::Masker,
    paging::page_of_records,
    storage::RepoTransaction,
    view::{RecordDetails, RecordView},
};

/// How many positions one scan remembers for the pages that follow, if it sorts by one key. More keys share that room.
const MAX_CACHED_POSITIONS: usize = 50_000;
const LISTS_KEPT: usize = 8;

/// A page of a list, and the length of the whole.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct CountedPage<T> {
    pub items: Vec<T>,
    /// Null on the last page.
    pub next: Option<String>,
    /// How many there were when the first page was read.
    pub total: u64,
}

impl Records<'_> {
    /// A page may be short, or empty, and still have a `next`.
    pub fn list(&self, query: &RecordQuery, paging: &Paging) -> Result<Page<RecordView>> {
        let (mut tx, deployed) = self.read()?;
        let list = List::new(&mut tx, &deployed, self.domain, query)?;
        let (masker, index) = (list.compiled.masker, list.compiled.index());
        let cursor = || paging.after(|id: &RecordId| id.domain() == masker.domain.id);
        let mut scan = if list.sorter.is_oldest_first() {
            Scan::ascending(&mut tx, masker, index, cursor()?)?
        } else if list.sorter.is_newest_first() && matches!(index, Index::None) {
            Scan::descending(masker, cursor()?)
        } else {
            let CountedPage { items, next, .. } = list.counted_page(&mut tx, paging, RecordView::of)?;
            return Ok(Page { items, next });
        };
        let mut page = self.repo.page_builder(paging)?;
        while page.has_room()
            && let Some(records) = scan.next(&mut tx, page.next_limit())?
        {
            for record in records {
                let is_match = page.has_room() && list.compiled.matches(&record)?;
                page.offer_row(record, |record| is_match.then_some(record));
            }
        }
        Ok(page.into_page().map(|record| RecordView::of(masker, &record)))
    }

    /// A record that stays as it is comes on exactly one page, whatever happens to others in between.
    pub fn list_counted(&self, query: &RecordQuery, paging: &Paging) -> Result<CountedPage<RecordView>> {
        let (mut tx, deployed) = self.read()?;
        List::new(&mut tx, &deployed, self.domain, query)?.counted_page(&mut tx, paging, RecordView::of)
    }

    /// The same, with when each record and each of its links came about.
    pub fn list_details(&self, query: &RecordQuery, paging: &Paging) -> Result<CountedPage<RecordDetails>> {
        let (mut tx, deployed) = self.read()?;
        List::new(&mut tx, &deployed, self.domain, query)?.counted_page(&mut tx, paging, RecordDetails::of)
    }
}

struct List<'l> {
    query: &'l RecordQuery,
    compiled: CompiledQuery<'l>,
    sorter: Sorter<'l>,
}

struct Cursor {
    total: u64,
    after: SortPosition,
}

impl<'l> List<'l> {
    fn new(
        tx: &mut RepoTransaction<'_>,
        deployed: &'l Deployed,
        domain: &str,
        query: &'l RecordQuery,
    ) -> Result<Self> {
        let compiled = CompiledQuery::new(tx, deployed, domain, query)?;
        Ok(Self { query, sorter: Sorter::new(tx.repo(), compiled.masker, &query.sort)?, compiled })
    }

    fn counted_page<T>(
        &self,
        tx: &mut RepoTransaction<'_>,
        paging: &Paging,
        show: impl Fn(Masker, &Record) -> T,
    ) -> Result<CountedPage<T>> {
        let (hub, masker, limit) = (&tx.repo().hub, self.compiled.masker, paging.wanted()? - 1);
        let cursor = paging.cursor.as_deref().map(|text| self.read_cursor(text)).transpose()?;
        // Words find other records for a caller who sees masked fields, so the two kinds share no list.
        let cache_key = |cursor: &str| format!("{cursor} {} {:?}", masker.is_restricted, self.query);
        let ahead = paging.cursor.as_deref().and_then(|cursor| hub.sort_cache().take(&cache_key(cursor)));
        // The last page is always looked for afresh, so that it has the records that have moved to the end.
        let (mut positions, total) = match (ahead, &cursor) {
            (Some(positions), Some(cursor)) if positions.len() > limit => (positions, cursor.total),
            _ => self.positions_after(tx, cursor.as_ref(), limit)?,
        };
        let records = page_of_records(
            tx,
            &Vec::from_iter(positions.iter().take(limit).filter_map(SortPosition::record)),
        )?;
        let rest = positions.split_off(records.len());
        let next = positions.last().filter(|_| !rest.is_empty()).map(|last| self.write_cursor(total, last));
        if let Some(next) = next.as_deref().filter(|_| rest.len() > limit) {
            hub.sort_cache().keep(cache_key(next), rest);
        }
        let mut items = Vec::new();
        for (record, position) in records.iter().zip(&positions) {
            // A remembered position is stale if its record has changed since the scan.
            if let Some(record) = record
                && self.compiled.matches(record)?
                && self.sorter.position_of(record) == *position
            {
                items.push(show(masker, record));
            }
        }
        Ok(CountedPage { items, next, total })
    }

    /// The first positions after the cursor, in order, and how many records match in all.
    fn positions_after(
        &self,
        tx: &mut RepoTransaction<'_>,
        cursor: Option<&Cursor>,
        limit: usize,
    ) -> Result<(Vec<SortPosition>, u64)> {
        let (domain, after) = (self.compiled.masker.domain.id, cursor.map(|cursor| &cursor.after));
        let tally = if self.query.end_dated { Tally::EndDated } else { Tally::Live };
        let known_total = match cursor {
            Some(cursor) => Some(cursor.total),
            None if self.query.is_narrowed() => None,
            None => Some(tx.ledger(domain)?.count(tally)),
        };
        let is_stored_order = self.sorter.is_oldest_first();
        let start =
            after.and_then(SortPosition::record).filter(|id| is_stored_order && id.domain() == domain);
        let room = if is_stored_order {
            limit + 1
        } else {
            (MAX_CACHED_POSITIONS / self.query.sort.len()).max(limit + 1)
        };
        let (mut first, mut count) = (BinaryHeap::new(), 0);
        self.compiled.each_match(tx, start, |record| {
            count += 1;
            first.extend(Some(self.sorter.position_of(record)).filter(|position| Some(position) > after));
            if first.len() > room {
                first.pop();
            }
            let has_enough = is_stored_order && known_total.is_some() && first.len() == room;
            if has_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok((first.into_sorted_vec(), known_total.unwrap_or(count)))
    }

    /// A position means nothing in another domain or another order, so a cursor starts with a hash of both.
    fn cursor_prefix(&self) -> [u8; 4] {
        let digest =
            blake3::hash(format!("{} {:?}", self.compiled.masker.domain.id, self.query.sort).as_bytes());
        std::array::from_fn(|index| digest.as_bytes()[index])
    }

    fn write_cursor(&self, total: u64, after: &SortPosition) -> String {
        BASE64_URL_SAFE_NO_PAD.encode([&self.cursor_prefix()[..], &total.to_be_bytes(), &after.0].concat())
    }

    fn read_cursor(&self, text: &str) -> Result<Cursor, Invalid> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).unwrap_or_default();
        let parts = bytes.strip_prefix(&self.cursor_prefix()).and_then(|rest| rest.split_first_chunk());
        let (&total, after) = parts.ok_or_else(|| Invalid::BadCursor { cursor: text.into() })?;
        Ok(Cursor { total: u64::from_be_bytes(total), after: SortPosition(after.into()) })
    }
}

/// What follows the pages that this node last gave out, by their cursors. It spares the next page a scan of the whole
/// domain, and losing it costs only that.
#[derive(Default)]
pub(crate) struct SortCache(VecDeque<(String, Vec<SortPosition>)>);

impl SortCache {
    fn keep(&mut self, key: String, positions: Vec<SortPosition>) {
        self.0.push_front((key, positions));
        self.0.truncate(LISTS_KEPT);
    }

    fn take(&mut self, key: &str) -> Option<Vec<SortPosition>> {
        Some(self.0.remove(self.0.iter().position(|(known, _)| known == key)?)?.1)
    }
}
