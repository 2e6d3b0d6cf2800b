//! The creates and deletes that wait for what a system holds of another record. Most go later in the same run.
//! The rest become failed items, and to drop one lets its request go.

use std::collections::HashSet;

use crosstie_engine::{
    Op,
    flow::{MessageState, Wait},
};
use crosstie_model::RecordId;
use serde_json::json;

use super::{
    Mastered,
    findings::{self, Topic},
};
use crate::job::{Halting, Job};

fn topic_of(op: Op) -> Option<Topic> {
    match op {
        Op::Create => Some(Topic::WaitingCreate),
        Op::Delete => Some(Topic::WaitingDelete),
        Op::Update | Op::Restore => None,
    }
}

/// The records whose requests of this kind a steward has let go.
pub(super) fn released(job: &Job, op: Op) -> Halting<HashSet<RecordId>> {
    let Some(topic) = topic_of(op) else { return Ok(HashSet::new()) };
    let dropped = topic.messages_in(job, MessageState::Dropped)?;
    Ok(dropped.iter().filter_map(|message| topic.id_in(&message.key).parse().ok()).collect())
}

fn reason(op: Op, other: RecordId) -> String {
    match op {
        Op::Create => format!(
            "it matches record {other}, which has been deleted, but whose row is still there. It is created once that \
             row has been deleted too. To keep the row, restore {other} and merge the two. To have both rows, drop this item"
        ),
        _ => format!(
            "the row of its child {other} still refers to it, and might be deleted with it. It goes once that child \
             has been updated. If the child's new parent is this one entered again, restore this one and merge the \
             two. To delete it anyway, drop this item"
        ),
    }
}

impl Mastered<'_> {
    /// Call it once nothing more can be delivered.
    pub fn report_waits(&mut self, job: &mut Job) -> Halting {
        for (op, waits) in std::mem::take(&mut self.waits) {
            let Some(topic) = topic_of(op) else { continue };
            let mut findings = topic.afresh(job)?;
            for Wait { record, because_of } in waits {
                let item = json!({"record": record, "waits_for": because_of});
                findings.insert(topic.key(&record.to_string()), Some((item, reason(op, because_of))));
            }
            findings::keep(job, &findings)?;
        }
        Ok(())
    }
}
