//! Warns of the lists of child rows that cannot be written, because one item's reference is pending. No request is due
//! for such a list, so nothing else in a run would show that the edits to its other items wait too.

use crosstie_hub::Paging;

use super::HubFlowRun;
use crate::job::{Job, RunResult};

impl HubFlowRun<'_> {
    pub fn warn_of_waiting_lists(&self, job: &mut Job) -> RunResult {
        let (flow, domain) = (self.mapper.flow, self.mapper.domain);
        let in_rows = flow.fields.iter().filter(|mapping| flow.writes && mapping.rows.is_some());
        let fields = in_rows.filter_map(|mapping| domain.field_named(&mapping.field));
        let lists = Vec::from_iter(fields.filter(|field| field.list && field.has_references()));
        let mut paging = (!lists.is_empty()).then(Paging::default);
        while let Some(from) = paging {
            let page = job.store.repo().records(&domain.name).pending_references(&from)?;
            if let Some(one) =
                page.items.iter().find(|one| lists.iter().any(|list| list.name.as_str() == one.field))
            {
                job.warn(format!(
                    "lists such as `{}` of record {} refer to a row that the hub does not have, so none of their \
                     items are written. Correct the reference, or add that row",
                    one.field, one.record
                ));
                break;
            }
            paging = page.next.map(|next| Paging { cursor: Some(next), ..from });
        }
        Ok(())
    }
}
