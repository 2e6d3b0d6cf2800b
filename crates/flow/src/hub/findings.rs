//! What a hub flow cannot settle about a row. Each finding is a failed item, so that `sync` exits 1 and
//! `status` shows it, until a later read settles it or a steward drops it.

use std::collections::BTreeMap;

use crosstie_engine::flow::{Message, MessageState};
use crosstie_hub::{Entries, FlowBook};
use crosstie_model::Text;
use serde_json::Value as Json;

use crate::job::{Job, RunResult};

#[derive(Clone, Copy)]
pub(super) enum FindingKind {
    /// A row that cannot be mapped.
    Unreadable,
    /// A link whose row is absent, and may not be deleted.
    Absent,
    /// An ID in `deletions` whose row may still be there.
    Deletion,
    /// A listed row that looked out of date, and could not be asked for.
    Outdated,
    /// A row in a mirror that another hub made.
    Foreign,
    /// A record whose create waits, because it matches the row of a deleted one.
    WaitingCreate,
    /// An ID that a mirror has answered a create with, though another record's row has it.
    Shared,
    /// A row that a mirror still has, though it answered its delete as a success.
    Kept,
    /// A record whose row in a mirror has not been seen to hold what it was sent.
    Unconfirmed,
}

/// By message key: the item, and what is said of it. None settles an earlier finding.
pub(super) type Findings = BTreeMap<Text, Option<(Json, String)>>;

impl FindingKind {
    fn prefix(self) -> &'static str {
        match self {
            Self::Unreadable => "row:",
            Self::Absent => "absent:",
            Self::Deletion => "deletion:",
            Self::Outdated => "outdated:",
            Self::Foreign => "foreign:",
            Self::WaitingCreate => "create:",
            Self::Shared => "shared:",
            Self::Kept => "kept:",
            Self::Unconfirmed => "unconfirmed:",
        }
    }

    pub fn key(self, id: &str) -> Text {
        format!("{}{id}", self.prefix()).into()
    }

    pub fn has(self, key: &str) -> bool {
        key.starts_with(self.prefix())
    }

    pub fn id_in(self, key: &str) -> &str {
        key.strip_prefix(self.prefix()).unwrap_or(key)
    }

    pub fn open(self, job: &Job) -> RunResult<Vec<Message>> {
        self.messages_in(&job.book, MessageState::Failed)
    }

    pub fn messages_in(self, book: &FlowBook, state: MessageState) -> RunResult<Vec<Message>> {
        let mut messages = book.messages_in(state, 0, usize::MAX)?;
        messages.retain(|message| self.has(&message.key));
        Ok(messages)
    }

    /// Every open finding as settled, for a check that finds again those that still hold.
    pub fn all_as_resolved(self, job: &Job) -> RunResult<Findings> {
        Ok(self.open(job)?.into_iter().map(|message| (message.key, None)).collect())
    }
}

/// One that a steward has dropped stays so, until its item changes.
pub(super) fn keep(job: &mut Job, findings: &Findings) -> RunResult {
    let keys: Vec<_> = findings.keys().cloned().collect();
    let mut entries = Entries::default();
    for ((key, finding), stored) in findings.iter().zip(job.book.messages(&keys)?) {
        let Some((item, reason)) = finding else {
            entries.remove(key);
            continue;
        };
        let is_known = |stored: Message| {
            stored.item == *item
                && (stored.state == MessageState::Dropped || stored.reason.as_deref() == Some(reason))
        };
        if !stored.is_some_and(is_known) {
            let mut message = job.new_message(key.clone(), item.clone());
            message.enter(MessageState::Failed, Some(reason));
            entries.keep(message);
        }
    }
    job.commit(entries)
}
