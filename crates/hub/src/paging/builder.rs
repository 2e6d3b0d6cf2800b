//! A page of a list that is found by looking at rows one by one. It ends short, with a `next`, once it has cost enough.

use std::ops::ControlFlow;

use crosstie_engine::{Conflict, Entry, Facts, Record, Version};
use crosstie_model::{ConflictId, EntryId, RecordId, SearchBudget};
use crosstie_store::Limit;

use super::{Page, Paging, limits::SearchLimits};
use crate::{Result, storage::RepoTransaction};

/// The limit on the values of a page's rows, and on those that are read at once.
pub const PAGE_BYTES: usize = 8 << 20;
/// How much of a list is read at once.
pub(crate) const READ_LIMIT: Limit = Limit { rows: 256, bytes: PAGE_BYTES };
/// How many rows are read at once by their IDs. It is small, since such a read cannot stop early when the rows prove
/// large.
pub(crate) const FEW_ROWS: usize = 32;

/// Gives the record of each ID in turn, until `visit` has seen enough.
pub(crate) fn each_record(
    tx: &mut RepoTransaction<'_>,
    ids: &[RecordId],
    mut visit: impl FnMut(Option<Record>) -> ControlFlow<()>,
) -> Result<()> {
    for some in ids.chunks(FEW_ROWS) {
        if tx.records(some)?.into_iter().try_for_each(&mut visit).is_break() {
            break;
        }
    }
    Ok(())
}

/// The records of as many of these IDs as a page has room for, from the first on.
pub(crate) fn page_of_records(tx: &mut RepoTransaction<'_>, ids: &[RecordId]) -> Result<Vec<Option<Record>>> {
    let (mut records, mut bytes) = (Vec::new(), 0);
    each_record(tx, ids, |record| {
        bytes += record.as_ref().map_or(0, Record::weight);
        records.push(record);
        if bytes < PAGE_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(records)
}

/// A row that may be large.
pub(crate) trait PageRow {
    type Cursor: Copy + ToString;

    fn cursor(&self) -> Self::Cursor;
    fn bytes(&self) -> usize;
}

impl PageRow for Record {
    type Cursor = RecordId;

    fn cursor(&self) -> RecordId {
        self.id
    }

    fn bytes(&self) -> usize {
        self.weight()
    }
}

impl PageRow for Entry {
    type Cursor = EntryId;

    fn cursor(&self) -> EntryId {
        self.id
    }

    fn bytes(&self) -> usize {
        self.entity.weight()
    }
}

impl PageRow for Version {
    type Cursor = u32;

    fn cursor(&self) -> u32 {
        self.number
    }

    fn bytes(&self) -> usize {
        self.fields.iter().map(|(_, value)| value.weight()).sum()
    }
}

impl PageRow for Conflict {
    type Cursor = ConflictId;

    fn cursor(&self) -> ConflictId {
        self.id
    }

    fn bytes(&self) -> usize {
        self.kept.value.weight() + self.replaced.value.weight()
    }
}

pub(crate) struct PageBuilder<C, T> {
    limit: usize,
    items: Vec<T>,
    examined: usize,
    bytes_left: usize,
    budget: SearchBudget,
    limits: SearchLimits,
    /// Everything up to here has been dealt with.
    reached: Option<C>,
    /// The page has cost enough, or its client has left. It ends only when one more row is offered, so that the last
    /// page of a list still has no `next`.
    is_cut_short: bool,
    is_over: bool,
}

impl<C: ToString, T> PageBuilder<C, T> {
    pub fn new(paging: &Paging, limits: SearchLimits) -> Result<Self> {
        Ok(Self {
            limit: paging.wanted()? - 1,
            items: Vec::new(),
            examined: 0,

            bytes_left: PAGE_BYTES,
            budget: SearchBudget::start(),
            limits,
            reached: None,
            is_cut_short: false,
            is_over: false,
        })
    }

    pub fn has_room(&self) -> bool {
        !self.is_over
    }

    /// How many rows are worth reading next: what the page still lacks, or more where few are wanted.
    pub fn next_count(&self) -> usize {
        (self.examined - self.items.len()).max(self.limit + 1 - self.items.len()).min(READ_LIMIT.rows)
    }

    /// The same, for rows that may be large.
    pub fn next_limit(&self) -> Limit {
        Limit { rows: self.next_count(), ..READ_LIMIT }
    }

    /// Takes the next row's cursor, and its item if it is wanted.
    pub fn offer(&mut self, cursor: C, item: Option<T>) {
        self.is_over |= self.is_cut_short
            || self.examined == self.limits.rows_per_page()
            || item.is_some() && (self.items.len() == self.limit || self.bytes_left == 0);
        if !self.is_over {
            self.items.extend(item);
            (self.examined, self.reached) = (self.examined + 1, Some(cursor));
            self.is_cut_short = self.limits.has_client_left() || self.budget.is_spent();
        }
    }

    /// Takes the next row. `show` gives its item if it is wanted.
    pub fn offer_row<R: PageRow<Cursor = C>>(&mut self, row: R, show: impl FnOnce(R) -> Option<T>) {
        let (bytes, before) = (row.bytes(), self.items.len());
        self.offer(row.cursor(), show(row));
        if self.items.len() > before {
            self.bytes_left = self.bytes_left.saturating_sub(bytes);
        }
    }

    /// Takes the rows that `read` gives after a cursor, until there are no more or it has no room.
    pub fn fill<R: PageRow<Cursor = C>>(
        &mut self,
        mut after: R::Cursor,
        mut read: impl FnMut(C, Limit) -> Result<Vec<R>>,
        show: impl Fn(R) -> Option<T>,
    ) -> Result<()> {
        while self.has_room() {
            let rows = read(after, self.next_limit())?;
            let Some(last) = rows.last() else { break };
            after = last.cursor();
            rows.into_iter().for_each(|row| self.offer_row(row, &show));
        }
        Ok(())
    }

    pub fn into_page(self) -> Page<T> {
        Page {
            items: self.items,
            next: self.reached.filter(|_| self.is_over).map(|cursor| cursor.to_string()),
        }
    }
}
