//! Chooses records by criteria, counts them, and lists them in any order.

use std::{collections::BinaryHeap, ops::ControlFlow};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use crosstie_engine::{Facts, Life, Need, Probe, Record, Space, Tally, Words};
use crosstie_model::RecordId;
use crosstie_store::Transaction;

use crate::{
    Criterion, Error, Join, Order, Page, Paging, Repo, Result,
    criteria::Check,
    gathering::{STRETCH, each_record, page_of_records},
    hub::locked,
    order::{Place, Sorter},
    records::survivors,
    search::candidates,
    view::{Dossier, Lens},
};

/// How many places one walk over a domain remembers, for the pages that follow.
const MOST_AHEAD: usize = 50_000;
const BLOCKS_AT_ONCE: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// The end-dated records, instead of the live ones.
    pub end_dated: bool,
    /// Only these. An ID that names nothing is passed over.
    pub ids: Option<Vec<String>>,
    pub join: Join,
    pub criteria: Vec<Criterion>,
    /// Without one, oldest first.
    pub order: Vec<Order>,
}

pub struct Selected {
    pub page: Page<Dossier>,
    /// How many there were when the first page was read.
    pub total: u64,
}

/// A selection, checked against the model.
pub(crate) struct Sieve<'s> {
    lens: Lens<'s>,
    selection: &'s Selection,
    checks: Vec<Check<'s>>,
}

struct Cursor {
    total: u64,
    after: Place,
}

impl Repo {
    pub(crate) fn sieve<'s>(&self, lens: Lens<'s>, selection: &'s Selection) -> Result<Sieve<'s>> {
        let checks = selection.criteria.iter().map(|criterion| self.check_for(lens, criterion));
        Ok(Sieve { lens, selection, checks: checks.collect::<Result<_>>()? })
    }

    /// A record that stays as it is comes on exactly one page, whatever happens to others in between.
    pub fn select(&self, domain: &str, selection: &Selection, paging: &Paging) -> Result<Selected> {
        let (mut tx, deployed) = self.reading(Need::Read { domain })?;
        let lens = self.lens(&deployed.model, deployed.domain(domain)?);
        let (sieve, sorter) = (self.sieve(lens, selection)?, self.sorter(lens, &selection.order)?);
        let cursor = paging.cursor.as_deref().map(|text| sieve.read_cursor(text)).transpose()?;
        let limit = paging.wanted()? - 1;
        let memo = |cursor: &str| format!("{cursor} {selection:?}");
        let ahead =
            paging.cursor.as_deref().and_then(|cursor| locked(&self.hub.0.sorted).take(&memo(cursor)));
        // The last page is always looked for afresh, so that it has the records that have moved to the end.
        let (mut places, total) = match (ahead, &cursor) {
            (Some(places), Some(cursor)) if places.len() > limit => (places, cursor.total),
            _ => sieve.places(&mut tx, &sorter, cursor.as_ref(), limit)?,
        };
        let records =
            page_of_records(&mut tx, &Vec::from_iter(places.iter().take(limit).filter_map(Place::record)))?;
        let rest = places.split_off(records.len());
        let next = places.last().filter(|_| !rest.is_empty()).map(|last| sieve.write_cursor(total, last));
        if let Some(next) = next.as_deref().filter(|_| rest.len() > limit) {
            locked(&self.hub.0.sorted).keep(memo(next), rest);
        }
        let unmoved = records.iter().zip(&places).filter_map(|(record, place)| {
            record.as_ref().filter(|record| sieve.wants(record) && sorter.place_of(record) == *place)
        });
        Ok(Selected {
            page: Page { items: unmoved.map(|record| Dossier::of(lens, record)).collect(), next },
            total,
        })
    }
}

impl Sieve<'_> {
    pub fn wants(&self, record: &Record) -> bool {
        record.life == if self.selection.end_dated { Life::EndDated } else { Life::Live }
            && self.selection.join.holds(self.checks.iter().map(|check| check.holds(self.lens, record)))
    }

    /// The first places after the cursor, in order, and how many records are wanted in all.
    fn places(
        &self,
        tx: &mut Transaction<'_>,
        sorter: &Sorter,
        cursor: Option<&Cursor>,
        limit: usize,
    ) -> Result<(Vec<Place>, u64)> {
        let (domain, after) = (self.lens.domain.id, cursor.map(|cursor| &cursor.after));
        let tally = if self.selection.end_dated { Tally::EndDated } else { Tally::Live };
        let is_whole = self.checks.is_empty() && self.selection.ids.is_none();
        let known = if is_whole { Some(tx.ledger(domain)?.count(tally)) } else { None };
        let known = cursor.map(|cursor| cursor.total).or(known);
        let start = after.and_then(Place::record).filter(|id| sorter.is_natural() && id.domain() == domain);
        let room = if sorter.is_natural() { limit + 1 } else { MOST_AHEAD };
        let (mut first, mut count) = (BinaryHeap::new(), 0);
        self.walk(tx, start.unwrap_or(RecordId::floor(domain)), |record| {
            count += 1;
            first.extend(Some(sorter.place_of(record)).filter(|place| Some(place) > after));
            if first.len() > room {
                first.pop();
            }
            let has_enough = sorter.is_natural() && known.is_some() && first.len() == room;
            if has_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok((first.into_sorted_vec(), known.unwrap_or(count)))
    }

    /// Gives each wanted record above an ID, ascending.
    pub fn walk(
        &self,
        tx: &mut Transaction<'_>,
        mut after: RecordId,
        mut visit: impl FnMut(&Record) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut offer =
            |record: &Record| if self.wants(record) { visit(record) } else { ControlFlow::Continue(()) };
        if let Some(mut ids) = self.narrowed(tx)? {
            ids.retain(|&id| id > after);
            ids.sort_unstable();
            ids.dedup();
            return each_record(tx, &ids, |record| record.iter().try_for_each(&mut offer));
        }
        loop {
            let records = tx.records_after(after, STRETCH)?;
            let Some(last) = records.last() else { return Ok(()) };
            after = last.id;
            if records.iter().try_for_each(&mut offer).is_break() {
                return Ok(());
            }
        }
    }

    /// The only records that can be wanted, if an index knows.
    fn narrowed(&self, tx: &mut Transaction<'_>) -> Result<Option<Vec<RecordId>>> {
        let domain = self.lens.domain.id;
        if let Some(named) = &self.selection.ids {
            let ids = named.iter().map(|id| id.parse().ok().filter(|id: &RecordId| id.domain() == domain));
            return Ok(Some(
                survivors(tx, ids.collect())?.into_iter().flatten().map(|record| record.id).collect(),
            ));
        }
        if self.selection.join == Join::Any && self.checks.len() > 1 {
            return Ok(None);
        }
        if let Some(target) = self.checks.iter().find_map(Check::target) {
            let probe = Probe { key: Space::Referrers.key(domain, target.0), after: 0 };
            return Ok(Some(tx.index(&[probe], usize::MAX)?.concat().into_iter().map(RecordId).collect()));
        }
        let mut words = Words::default();
        self.checks.iter().for_each(|check| check.demand_words(&mut words));
        let (mut stems, mut ids) = (words.stems(), Vec::new());
        for blocks in crate::search::blocks_in_use(tx, domain)?.chunks(BLOCKS_AT_ONCE) {
            ids.extend(candidates(self.lens, tx, &mut stems, blocks.into())?);
        }
        Ok((!stems.is_empty()).then_some(ids))
    }

    /// A place means nothing in another domain or another order.
    fn seal(&self) -> [u8; 4] {
        let digest = blake3::hash(format!("{} {:?}", self.lens.domain.id, self.selection.order).as_bytes());
        std::array::from_fn(|place| digest.as_bytes()[place])
    }

    fn write_cursor(&self, total: u64, after: &Place) -> String {
        BASE64_URL_SAFE_NO_PAD.encode([&self.seal()[..], &total.to_be_bytes(), &after.0].concat())
    }

    fn read_cursor(&self, text: &str) -> Result<Cursor> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).unwrap_or_default();
        let parts = bytes.strip_prefix(&self.seal()).and_then(|rest| rest.split_first_chunk());
        parts.map(|(&total, after)| Cursor { total: u64::from_be_bytes(total), after: Place(after.into()) }).ok_or_else(|| {
            Error::Invalid("this is no token of this list in this order. Pass that of the page before, or start again".into())
        })
    }
}
