//! A row that cannot be mapped never reaches the hub. It may still hold an edit that a write would replace, be the
//! very thing that a create would make a second time, or be a missing row under a new ID.

use std::collections::{BTreeSet, HashMap};

use crosstie_engine::{Op, Request};
use crosstie_model::{RecordId, Text};

use super::{HubFlowRun, findings::FindingKind};
use crate::job::{Job, RunResult};

const MEND: &str = "Mend that row or the flow's fields";
const DROP: &str = "If it is another thing, drop that item";

#[derive(Default)]
pub(super) struct UnreadableRows {
    /// The keys of their failed items.
    items: BTreeSet<Text>,
    /// The records that they may be, each with one such key.
    records: HashMap<RecordId, Text>,
    /// One of those that have no link.
    stranger: Option<Text>,
}

impl UnreadableRows {
    /// Why the absence of this record's row proves nothing. Even a linked row may be it, if the table was reloaded.
    pub fn reason_to_keep(&self, record: RecordId) -> Option<String> {
        let item = self.records.get(&record).or(self.stranger.as_ref()).or(self.items.first())?;
        Some(format!("`{item}` cannot be read, and may be that row under a new ID. {MEND}. {DROP}"))
    }

    pub fn reason_to_hold(&self, request: &Request) -> Option<String> {
        let own =
            request.entity_id.as_ref().and_then(|id| self.items.get(&FindingKind::Unreadable.key(id.trim())));
        if let Some(item) = own {
            return Some(format!("`{item}` cannot be read, and may hold an edit. {MEND}"));
        }
        let item = match request.op {
            Op::Create => self.records.get(&request.record)?,
            // It would go to the old ID, and leave the row to come back as a new record.
            Op::Delete => self.records.get(&request.record).or(self.stranger.as_ref())?,
            Op::Update | Op::Restore => return None,
        };
        Some(format!("`{item}` cannot be read, and may be this record. {MEND}. {DROP}"))
    }
}

impl HubFlowRun<'_> {
    /// Leaves out the rows whose items a steward has dropped.
    pub(super) fn unreadable_rows(&self, job: &Job) -> RunResult<UnreadableRows> {
        let failed = FindingKind::Unreadable.open(job)?;
        if failed.is_empty() {
            return Ok(UnreadableRows::default());
        }
        let ids: Vec<Text> =
            failed.iter().map(|one| FindingKind::Unreadable.id_in(&one.key).into()).collect();
        let parts = failed.iter().zip(&ids).map(|(one, id)| self.mapper.mappable_part(id, &one.item));
        let found = job.book.possible_records(parts.collect())?.into_iter().zip(&failed);
        let records = found.flat_map(|(ids, one)| ids.into_iter().map(|id| (id, one.key.clone()))).collect();
        let stranger = job.book.have_rows(&ids)?.iter().position(|is_known| !is_known);
        let stranger = stranger.map(|at| failed[at].key.clone());
        Ok(UnreadableRows { items: failed.into_iter().map(|one| one.key).collect(), records, stranger })
    }
}
