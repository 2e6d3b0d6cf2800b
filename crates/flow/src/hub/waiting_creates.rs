//! Reports the creates that wait because they may duplicate a deleted record's row. Most are sent later in the same
//! run, after that row's delete. The rest become failed items, and a steward can let a create go by dropping its
//! item.

use std::collections::{BTreeSet, HashSet};

use crosstie_engine::{
    Identity,
    flow::{FindingKind, MessageState, OldRow, WaitingCreate},
};
use crosstie_hub::identity_of;
use crosstie_model::{RecordId, Text};
use serde_json::json;

use super::{HubFlowRun, findings};
use crate::job::{Job, RunResult};

/// The records whose creates a steward has let go.
pub(super) fn released(job: &Job) -> RunResult<HashSet<RecordId>> {
    let dropped = findings::in_state(&job.store, FindingKind::WaitingCreate, MessageState::Dropped)?;
    Ok(dropped.iter().filter_map(|item| FindingKind::WaitingCreate.id_in(&item.key).parse().ok()).collect())
}

impl HubFlowRun<'_> {
    /// The rows that creates waited for when the last run ended, and that are due no delete.
    pub(super) fn rows_waited_for(&self, job: &Job) -> RunResult<Vec<Identity>> {
        let items = findings::open(job, FindingKind::WaitingCreate)?;
        let ids = items.iter().filter_map(|waiting| waiting.item["kept_row"].as_str());
        Ok(ids.map(|id| identity_of(self.mapper.source, id)).collect())
    }

    /// The keys of the unconfirmed deletes that creates are waiting for.
    pub(super) fn awaited_deletes(&self) -> Vec<Text> {
        let key_of = |wait: &WaitingCreate| match &wait.row {
            OldRow::DeleteUnconfirmed(id) => Some(FindingKind::Kept.key(id)),
            OldRow::DeleteDue | OldRow::DeleteDropped | OldRow::Retained(_) => None,
        };
        Vec::from_iter(self.waits.iter().flatten().filter_map(key_of).collect::<BTreeSet<_>>())
    }

    /// Stores a failed item for each create that still waits. Call it once nothing more can be delivered.
    pub fn report_waits(&mut self, job: &mut Job) -> RunResult {
        // A run that has not looked at its creates leaves the items as they are.
        let Some(waits) = self.waits.take().or_else(|| (!self.mapper.flow.writes).then(Vec::new)) else {
            return Ok(());
        };
        let mut findings = findings::all_as_resolved(job, FindingKind::WaitingCreate)?;
        for wait @ WaitingCreate { record, ended, row } in &waits {
            let item = json!({"record": record, "ended": ended, "kept_row": row.retained().map(|row| row.id.as_str())});
            let reason = reason(wait);
            findings.insert(FindingKind::WaitingCreate.key(&record.to_string()), Some((item, reason)));
        }
        findings::keep(job, &findings)
    }
}

fn reason(WaitingCreate { record, ended, row }: &WaitingCreate) -> String {
    let subject = match record == ended {
        true => "it has been restored, and its old row".to_owned(),
        false => format!("it matches the deleted or merged record {ended}, whose row"),
    };
    let remedy = match row {
        OldRow::DeleteUnconfirmed(id) => format!(
            "`{id}` has not been seen to be gone. It is created by the first run that misses that row, after the \
             flow's lag if it has one"
        ),
        OldRow::DeleteDropped => {
            "was left there when its delete was dropped. The flow does not look for that row again".into()
        }
        OldRow::DeleteDue | OldRow::Retained(_) => format!(
            "has not been deleted there. It is created once that row is gone. To keep the row, restore {ended} if it \
             was deleted, and merge this record into it, both before the next run"
        ),
    };
    format!("{subject} {remedy}. To create it now, drop this item")
}
