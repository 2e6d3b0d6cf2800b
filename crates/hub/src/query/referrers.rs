//! What points at a record: the records that refer to it, and among those its relationships.

use crosstie_engine::{Need, Probe, Record, Space, references_in};
use crosstie_model::{Domain, Field, RecordId, Reference};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Records;
use crate::{
    Page, Paging, Result,
    access::Masker,
    paging::FEW_ROWS,
    storage::{records_under, surviving_record},
    view::{Direction, RecordView, ReferrerView, RelationshipView},
};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RelationshipQuery {
    /// Without it, both.
    #[param(inline)]
    pub direction: Option<Direction>,
    /// Only those of this relationship domain.
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

impl Records<'_> {
    /// The records that refer to this one, in the domains and by the fields that the caller may see.
    pub fn referrers(&self, id: &str, paging: &Paging) -> Result<Page<ReferrerView>> {
        self.gather_referrers(
            id,
            paging,
            |_| true,
            |masker, record, target| {
                let fields = masker.visible_fields().filter(|field| refers(record, field, target));
                let fields: Vec<_> = fields.map(|field| field.name.to_string()).collect();
                let (domain, end_dated) = (masker.domain.name.to_string(), !record.is_live());
                (!fields.is_empty()).then(|| ReferrerView {
                    domain,
                    record: record.id.to_string(),
                    end_dated,
                    fields,
                })
            },
        )
    }

    /// The live relationships that start or end at this record, in the domains that the caller may read.
    pub fn relationships(
        &self,
        id: &str,
        query: &RelationshipQuery,
        paging: &Paging,
    ) -> Result<Page<RelationshipView>> {
        self.repo.check(Need::Read { domain: self.domain })?;
        if let Some(kind) = &query.kind {
            self.repo.check(Need::Read { domain: kind })?;
            self.repo.model()?.domain(kind)?;
        }
        let is_wanted = |from: &Domain| {
            from.is_relationship() && query.kind.as_deref().is_none_or(|kind| from.name.as_str() == kind)
        };
        self.gather_referrers(id, paging, is_wanted, |masker, record, target| {
            let mut ends = masker.domain.ends()?.into_iter().zip([Direction::Outgoing, Direction::Incoming]);
            let (_, direction) = ends.find(|((end, _), direction)| {
                record.is_live()
                    && refers(record, end, target)
                    && query.direction.is_none_or(|wanted| wanted == *direction)
            })?;
            Some(RelationshipView {
                domain: masker.domain.name.to_string(),
                direction,
                record: RecordView::of(masker, record),
            })
        })
    }

    fn gather_referrers<T>(
        &self,
        id: &str,
        paging: &Paging,
        is_wanted: impl Fn(&Domain) -> bool,
        show: impl Fn(Masker, &Record, RecordId) -> Option<T>,
    ) -> Result<Page<T>> {
        let (mut tx, deployed) = self.read()?;
        let domain = deployed.domain(self.domain)?;
        let target = surviving_record(&mut tx, domain, id)?.id;
        let mut after =
            paging.after(|id: &RecordId| domain.referrers.contains(&id.domain()))?.map_or(0, |id| id.0);
        let mut domains: Vec<_> =
            domain.referrers.iter().filter_map(|&id| deployed.model.domain(id)).collect();
        domains.sort_by_key(|domain| domain.id);
        let mut found = self.repo.page_builder(paging)?;
        for from in domains.into_iter().filter(|from| self.repo.may_read(from) && is_wanted(from)) {
            while found.has_room() {
                let probe = Probe { key: Space::Referrers.key(from.id, target.0), after };
                let records = records_under(&mut tx, probe, found.next_count().min(FEW_ROWS))?;
                let Some(last) = records.last() else { break };
                after = last.id.0;
                let masker = self.repo.masker(&deployed.model, from);
                records
                    .into_iter()
                    .for_each(|record| found.offer_row(record, |record| show(masker, &record, target)));
            }
        }
        Ok(found.into_page())
    }
}

fn refers(record: &Record, field: &Field, target: RecordId) -> bool {
    references_in(field, record.value(field.id)).iter().any(|(_, one)| **one == Reference::Record(target))
}
