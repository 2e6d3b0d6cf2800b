//! Items that a read brought and that will not be sent: outdated versions, and rows that repeat an ID. Each is
//! shown to stewards as a message until its source is corrected.

use std::collections::{BTreeMap, HashSet};

use crosstie_connect::SetAside;
use crosstie_engine::flow::{MessageState, is_set_aside, key_of, set_aside_key};
use crosstie_hub::FlowChanges;
use crosstie_model::Text;
use serde_json::Value as Json;

use super::DirectFlowRun;
use crate::job::{Job, MESSAGES_PER_PAGE, RunResult, check_size};

const OLDER: &str = "it is older than a version that the flow has taken, so it was not sent";
const STILL_OLDER: &str = "its source goes on showing it, with a time of change before that of a version that the flow \
                           has taken. If it is right, change it there again, or run the flow with --force";

/// What one read showed of the order of versions.
#[derive(Default)]
pub(super) struct VersionsSeen {
    /// By their keys, the items that were older than a version taken before.
    pub older: BTreeMap<Text, Json>,
    /// The keys of the items that were up to date. It is empty unless the flow has `modified`.
    pub current: HashSet<Text>,
}

impl DirectFlowRun<'_> {
    /// Stores a message for each item that this read has set aside, and removes those that no longer apply.
    ///
    /// A list may lag behind a webhook, so at first an older version is only deferred. If the next read brings no
    /// newer one, the source's clock went back or its data was restored. The message then fails, so that somebody
    /// is told.
    pub(super) fn keep_set_aside(
        &self,
        job: &mut Job,
        reported: Vec<SetAside>,
        seen: VersionsSeen,
        is_complete: bool,
    ) -> RunResult {
        let VersionsSeen { older, current } = seen;
        let older = older.into_iter().filter(|(key, _)| !current.contains(key)).map(|(_, item)| (item, None));
        let reported = reported.into_iter().map(|SetAside { item, reason }| (item, Some(reason)));
        let shown: BTreeMap<_, _> = older.chain(reported).map(|one| (set_aside_key(&one.0), one)).collect();
        let mut changes = FlowChanges::default();
        for state in [MessageState::Deferred, MessageState::Failed] {
            job.for_each_page(state, MESSAGES_PER_PAGE, |_, messages| {
                for mut message in
                    messages.into_iter().filter(|one| is_set_aside(one) && !shown.contains_key(&one.key))
                {
                    if is_complete || key_of(self.flow, &message.item).is_ok_and(|key| current.contains(&key))
                    {
                        changes.remove(&message.key);
                    } else if state == MessageState::Deferred {
                        message.enter(MessageState::Failed, Some(STILL_OLDER));
                        changes.keep(message);
                    }
                }
                Ok(())
            })?;
        }
        let stored = job.store.messages(&shown.keys().cloned().collect::<Vec<_>>())?;
        for ((key, (item, reason)), stored) in shown.into_iter().zip(stored) {
            let (state, reason) = match (&stored, &reason) {
                (Some(stored), _) if stored.state == MessageState::Dropped => continue,
                (_, Some(reason)) => (MessageState::Failed, reason.as_str()),
                (Some(_), None) => (MessageState::Failed, STILL_OLDER),
                (None, None) => (MessageState::Deferred, OLDER),
            };
            let item = if check_size(&item, &job.limits()).is_ok() { item } else { Json::Null };
            let mut message = stored.unwrap_or_else(|| job.new_message(key, item));
            message.enter(state, Some(reason));
            changes.keep(message);
        }
        job.commit(changes)
    }
}
