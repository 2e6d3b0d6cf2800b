//! A row that cannot be mapped never reaches the hub. It may still hold an edit that a write would replace, or be
//! the very thing that a create would make a second time.

use std::collections::HashMap;

use crosstie_model::{RecordId, Text};

use super::{Mastered, findings::Topic};
use crate::job::{Halting, Job};

impl Mastered<'_> {
    /// The records that such rows are or may be, each with the key of its row's failed item.
    pub(super) fn records_of_unreadable(&self, job: &Job) -> Halting<HashMap<RecordId, Text>> {
        let failed = Topic::Unreadable.open(job)?;
        let rows =
            failed.iter().map(|one| self.mapper.mappable_part(Topic::Unreadable.id_in(&one.key), &one.item));
        let records = job.book.possible_records(rows.collect())?;
        let pairs = records.into_iter().zip(&failed);
        Ok(pairs.flat_map(|(records, one)| records.into_iter().map(|id| (id, one.key.clone()))).collect())
    }
}

pub(super) fn reason_to_wait(item: &Text) -> Text {
    format!(
        "its row may be `{item}`, which cannot be read. Mend that row or the flow's fields, or drop that item"
    )
    .into()
}
