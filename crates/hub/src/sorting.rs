//! Lists records in another order than that of their IDs.

use std::cmp::Ordering;

use crosstie_engine::{Need, Record};
use crosstie_model::{FieldId, RecordId, Value};
use crosstie_store::Transaction;

use crate::{
    Error, Page, Paging, RecordQuery, Repo, Result,
    view::{Lens, RecordView},
};

/// No index keeps values in order, since each would slow every write. So many are sorted in memory.
pub const MOST_SORTED: usize = 5000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub by: SortKey,
    pub is_descending: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SortKey {
    Created,
    Changed,
    Field(String),
}

impl Repo {
    /// None if there are too many to sort. A whole domain can always be listed by when its records were created.
    pub fn sorted_records(
        &self,
        domain: &str,
        query: &RecordQuery,
        order: &Order,
        paging: &Paging,
    ) -> Result<Option<Page<RecordView>>> {
        if order.by == SortKey::Created && !order.is_descending {
            return self.records(domain, query, paging).map(Some);
        }
        let (mut tx, deployed) = self.reading(Need::Read { domain })?;
        let lens = self.lens(&deployed.model, deployed.domain(domain)?);
        let show = |page: Page<Record>| Some(page.map(|record| RecordView::of(lens, &record)));
        let field = match &order.by {
            SortKey::Created if !query.is_narrowed() => {
                return self.newest(&mut tx, lens, query, paging).map(show);
            }
            SortKey::Field(name) => Some(self.sortable(lens, name)?),
            _ => None,
        };
        let (skipped, wanted) = (paging.after(|&count| count <= MOST_SORTED)?.unwrap_or(0), paging.wanted()?);
        let room = self.gathering(paging)?.holding(MOST_SORTED);
        let Page { items: mut records, next: None } = self.search(&mut tx, lens, query, None, room)? else {
            return Ok(None);
        };
        let directed = |ordering: Ordering| if order.is_descending { ordering.reverse() } else { ordering };
        records.sort_by(|a, b| match field.map(|field| (a.value(field), b.value(field))) {
            Some((a, b)) => a.is_empty().cmp(&b.is_empty()).then_with(|| directed(compare(a, b))),
            None if order.by == SortKey::Changed => directed((a.stamp.at, a.id).cmp(&(b.stamp.at, b.id))),
            None => directed(a.id.cmp(&b.id)),
        });
        let numbered = records.into_iter().zip(1..).skip(skipped).take(wanted).collect();
        Ok(show(paging.page(numbered, |(_, count): &(_, usize)| *count).map(|(record, _)| record)))
    }

    fn sortable(&self, lens: Lens, name: &str) -> Result<FieldId> {
        let known = lens.domain.fields.iter().map(|field| field.name.as_str());
        match lens.domain.field_named(name) {
            Some(field) if lens.hides(field) => Err(self.masked(name)),
            Some(field) => Ok(field.id),
            None => Err(Error::unknown("the domain has no field", name, known)),
        }
    }

    fn newest(
        &self,
        tx: &mut Transaction<'_>,
        Lens { domain, .. }: Lens,
        query: &RecordQuery,
        paging: &Paging,
    ) -> Result<Page<Record>> {
        let before = paging.after(|id: &RecordId| id.domain() == domain.id)?;
        let mut found = self.gathering(paging)?;
        found.fill(
            before.unwrap_or(RecordId::ceiling(domain.id)),
            |before, stride| Ok(tx.records_before(before, RecordId::floor(domain.id), stride)?),
            |record| (record.life == query.life()).then_some(record),
        )?;
        Ok(found.into_page())
    }
}

/// As people expect: text whatever its case, and decimals by their size.
pub(crate) fn compare(a: &Value, b: &Value) -> Ordering {
    match (a, b) {
        (Value::Text(a), Value::Text(b)) => {
            a.chars().flat_map(char::to_lowercase).cmp(b.chars().flat_map(char::to_lowercase))
        }
        (Value::Decimal(a), Value::Decimal(b)) => {
            // Two that a float cannot tell apart still differ.
            a.parse().unwrap_or(0.0_f64).total_cmp(&b.parse().unwrap_or(0.0)).then_with(|| a.cmp(b))
        }
        _ => a.cmp(b),
    }
}
