//! The creates that wait because they match a deleted record's row. Most go later in the same run, after that row's
//! delete. The rest become failed items, and to drop one lets its create go.

use std::collections::HashSet;

use crosstie_engine::{
    Identity,
    flow::{MessageState, Wait},
};
use crosstie_hub::identity_of;
use crosstie_model::RecordId;
use serde_json::json;

use super::{
    Mastered,
    findings::{self, Topic},
};
use crate::job::{Halting, Job};

/// The records whose creates a steward has let go.
pub(super) fn released(job: &Job) -> Halting<HashSet<RecordId>> {
    let dropped = Topic::WaitingCreate.messages_in(&job.book, MessageState::Dropped)?;
    Ok(dropped.iter().filter_map(|item| Topic::WaitingCreate.id_in(&item.key).parse().ok()).collect())
}

impl Mastered<'_> {
    /// The rows that creates waited for when the last run ended, and that are due no delete.
    pub(super) fn rows_waited_for(&self, job: &Job) -> Halting<Vec<Identity>> {
        let items = Topic::WaitingCreate.open(job)?;
        let ids = items.iter().filter_map(|waiting| waiting.item["kept_row"].as_str());
        Ok(ids.map(|id| identity_of(self.mapper.source, id)).collect())
    }

    /// Call it once nothing more can be delivered.
    pub fn report_waits(&mut self, job: &mut Job) -> Halting {
        // A run that has not looked at its creates leaves the items as they are.
        let Some(waits) = self.waits.take().or_else(|| (!self.mapper.flow.writes).then(Vec::new)) else {
            return Ok(());
        };
        let mut findings = Topic::WaitingCreate.afresh(job)?;
        for Wait { record, ended, kept_row } in waits {
            let item =
                json!({"record": record, "ended": ended, "kept_row": kept_row.map(|row| row.id.to_string())});
            let reason = format!(
                "it matches the deleted record {ended}, whose row has not been deleted there. It is created once that \
                 row is gone. To keep the row, restore {ended} and merge this record into it, both before the next \
                 run. To create a second row, drop this item"
            );
            findings.insert(Topic::WaitingCreate.key(&record.to_string()), Some((item, reason)));
        }
        findings::keep(job, &findings)
    }
}
