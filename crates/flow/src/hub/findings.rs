//! Stores findings: what a hub flow has noticed about a row and cannot resolve alone. Each is a failed item, so
//! that `sync` exits 1 and `status` shows it, until a later read resolves it or a steward drops it.

use std::collections::BTreeMap;

use crosstie_engine::flow::{FindingKind, Message, MessageState};
use crosstie_hub::{FlowChanges, FlowStore};
use crosstie_model::Text;
use serde_json::Value as Json;

use crate::job::{Job, RunResult};

/// For each message key, the item and the reason to show. None removes an earlier finding.
pub(super) type Findings = BTreeMap<Text, Option<(Json, String)>>;

pub(super) fn in_state(store: &FlowStore, kind: FindingKind, state: MessageState) -> RunResult<Vec<Message>> {
    let mut messages = store.messages_in(state, 0, usize::MAX)?;
    messages.retain(|message| kind.has(&message.key));
    Ok(messages)
}

/// The findings of this kind that are neither resolved nor dropped.
pub(super) fn open(job: &Job, kind: FindingKind) -> RunResult<Vec<Message>> {
    in_state(&job.store, kind, MessageState::Failed)
}

/// Marks every open finding of this kind as resolved. A check starts from this, and puts back those that still hold.
pub(super) fn all_as_resolved(job: &Job, kind: FindingKind) -> RunResult<Findings> {
    Ok(open(job, kind)?.into_iter().map(|message| (message.key, None)).collect())
}

/// Stores these findings. One that a steward has dropped stays dropped until its item changes.
pub(super) fn keep(job: &mut Job, findings: &Findings) -> RunResult {
    let keys: Vec<_> = findings.keys().cloned().collect();
    let mut changes = FlowChanges::default();
    for ((key, finding), stored) in findings.iter().zip(job.store.messages(&keys)?) {
        let Some((item, reason)) = finding else {
            changes.remove(key);
            continue;
        };
        let is_known = |stored: Message| {
            stored.item == *item
                && (stored.state == MessageState::Dropped || stored.reason.as_deref() == Some(reason))
        };
        if !stored.is_some_and(is_known) {
            let mut message = job.new_message(key.clone(), item.clone());
            message.enter(MessageState::Failed, Some(reason));
            changes.keep(message);
        }
    }
    job.commit(changes)
}
