//! What a parent's delete waits for, since its system may delete the children too.

use std::collections::HashMap;

use crosstie_engine::{
    Op, Request,
    flow::{Mapper, MessageState},
};
use crosstie_hub::FlowBook;
use crosstie_model::{RecordId, shortened};

use super::{Mastered, findings::Topic};
use crate::job::{Halting, Job, Purpose};

/// The records whose rows have a child that the hub could not take in, and so could not create again.
/// Each has one such child's flow and ID.
#[derive(Default)]
pub(super) struct UntakenChildren(HashMap<RecordId, (String, String)>);

impl UntakenChildren {
    pub fn reason_to_hold(&self, request: &Request) -> Option<String> {
        let (flow, id) = self.0.get(&request.record).filter(|_| request.op == Op::Delete)?;
        Some(format!(
            "the row `{id}` of `{flow}` depends on it, and could be lost with it, since that row waits in quarantine \
             or cannot be read. Correct, move or delete that row"
        ))
    }
}

impl Mastered<'_> {
    /// None unless a delivery of these kinds would send a delete.
    pub fn flows_to_read_first(&self, job: &Job, ops: &[Op]) -> Halting<Vec<FlowBook>> {
        let children = job.book.flows_of_children()?;
        if children.is_empty() || !self.may_deliver(job)? {
            return Ok(Vec::new());
        }
        let inherited = job.book.in_flight()?.into_iter().flat_map(|delivery| delivery.requests);
        let is_to_delete = inherited.into_iter().any(|request| request.op == Op::Delete)
            || ops.contains(&Op::Delete)
                && job.book.has_deletes_to_send(job.round.purpose == Purpose::Asked, &self.tried)?;
        Ok(if is_to_delete { children } else { Vec::new() })
    }

    pub fn note_untaken_children(&mut self, flows: &[FlowBook]) -> Halting {
        self.untaken.0.clear();
        for book in flows {
            let ((domain, source), Some(flow)) = (book.channel()?, book.flow().as_hub()) else { continue };
            let mut rows = book.unlinked_rows()?;
            for failed in Topic::Unreadable.messages_in(book, MessageState::Failed)? {
                let id = Topic::Unreadable.id_in(&failed.key);
                rows.push((id.into(), Mapper { flow, domain, source }.mappable_part(id, &failed.item)));
            }
            for ((id, _), ancestors) in rows.iter().zip(book.ancestors_of(&rows)?) {
                let child = (book.name().to_string(), shortened(id, 100).to_string());
                self.untaken.0.extend(ancestors.into_iter().map(|record| (record, child.clone())));
            }
        }
        Ok(())
    }
}
