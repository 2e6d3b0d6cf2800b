//! What must wait because of rows that a hub flow cannot map.
//!
//! Such a row never reaches the hub. Even so, it may be the very thing that a create would make a second time, hold an
//! edit that an update would overwrite, or be a missing row under a new ID.

use std::collections::{BTreeSet, HashMap};

use crosstie_model::{RecordId, Text};

use crate::{Op, Request, flow::FindingKind};

const REPAIR: &str = "Mend that row or the flow's fields";
const DROP: &str = "If it is another thing, drop that item";

#[derive(Default)]
pub struct UnreadableRows {
    /// The keys of their failed items.
    items: BTreeSet<Text>,
    /// Each record that one of the rows may belong to, with the key of that row's item.
    records: HashMap<RecordId, Text>,
    /// The item of one row that has no link, and so may belong to any record.
    unlinked: Option<Text>,
}

impl UnreadableRows {
    /// Adds the row whose failed item has this key. `records` are those that its link, key or valid values point to.
    pub fn add(&mut self, item: Text, records: Vec<RecordId>, is_linked: bool) {
        self.records.extend(records.into_iter().map(|record| (record, item.clone())));
        if !is_linked {
            self.unlinked.get_or_insert_with(|| item.clone());
        }
        self.items.insert(item);
    }

    /// Why the absence of this record's row proves nothing. Even a row with another link may be that row, if the
    /// table was reloaded with new IDs.
    pub fn reason_to_keep(&self, record: RecordId) -> Option<String> {
        let item = self.records.get(&record).or(self.unlinked.as_ref()).or(self.items.first())?;
        Some(format!("`{item}` cannot be read, and may be that row under a new ID. {REPAIR}. {DROP}"))
    }

    /// Why this request must not be sent yet.
    pub fn reason_to_hold(&self, request: &Request) -> Option<String> {
        let own =
            request.entity_id.as_ref().and_then(|id| self.items.get(&FindingKind::Unreadable.key(id.trim())));
        if let Some(item) = own {
            return Some(format!("`{item}` cannot be read, and may hold an edit. {REPAIR}"));
        }
        let item = match request.op {
            Op::Create => self.records.get(&request.record)?,
            // If the row has a new ID, the delete would miss it, and it would come back as a new record once it can
            // be read.
            Op::Delete => self.records.get(&request.record).or(self.unlinked.as_ref())?,
            Op::Update | Op::Restore => return None,
        };
        Some(format!("`{item}` cannot be read, and may be this record. {REPAIR}. {DROP}"))
    }
}
