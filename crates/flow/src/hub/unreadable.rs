//! A row that cannot be mapped never reaches the hub. It may still hold an edit that a write would replace, be the
//! very thing that a create would make a second time, or be a missing row under a new ID.

use std::collections::{HashMap, HashSet};

use crosstie_engine::{Op, Request};
use crosstie_model::{RecordId, Text};
use serde_json::Value as Json;

use super::{Mastered, findings::Topic};
use crate::job::{Halting, Job};

#[derive(Default)]
pub(super) struct UnreadableRows {
    /// The keys of their failed items.
    items: HashSet<Text>,
    /// The records that they may be, each with one such key.
    records: HashMap<RecordId, Text>,
}

impl UnreadableRows {
    /// The failed item of a row that may be this record.
    pub fn suspect_for(&self, record: RecordId) -> Option<&Text> {
        self.records.get(&record)
    }

    pub fn reason_to_hold(&self, request: &Request) -> Option<String> {
        let remedy = "Mend that row or the flow's fields";
        if request.op == Op::Create {
            return self.suspect_for(request.record).map(|item| {
                format!("`{item}` cannot be read, and may be this record. {remedy}. If it is another thing, drop that item")
            });
        }
        let item = self.items.get(&Topic::Unreadable.key(request.entity_id.as_ref()?.trim()))?;
        Some(format!("`{item}` cannot be read, and may hold an edit. {remedy}"))
    }
}

impl Mastered<'_> {
    /// Takes each row with the key of its failed item.
    pub(super) fn trace_unreadable<'r>(
        &self,
        job: &Job,
        rows: impl Iterator<Item = (&'r Text, &'r Json)>,
    ) -> Halting<UnreadableRows> {
        let part = |(item, row): (&Text, _)| {
            (item.clone(), self.mapper.mappable_part(Topic::Unreadable.id_in(item), row))
        };
        let (items, entities): (Vec<_>, Vec<_>) = rows.map(part).unzip();
        let found = job.book.possible_records(entities)?.into_iter().zip(&items);
        let records =
            found.flat_map(|(records, item)| records.into_iter().map(|id| (id, item.clone()))).collect();
        Ok(UnreadableRows { items: items.into_iter().collect(), records })
    }
}
