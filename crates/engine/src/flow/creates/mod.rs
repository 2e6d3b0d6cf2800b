//! The rules against duplicates, for hub flows, mirrors and direct flows alike.
//!
//! An update or a delete can be sent twice without harm. A create cannot: if we post Bo to the ERP, the answer is
//! lost and we post him again, the ERP has two of him. So each create goes through the states below. The runner
//! makes the calls and stores the results, and asks here what each call proves and which one comes next.
//!
//! | state | event | next state | decided by |
//! | --- | --- | --- | --- |
//! | due | the last read left rows out | due | [`ReadGap::has_unread_rows`], [`FlowState::note_end_of_read`] |
//! | due | a deleted record's row may be the same thing | due | `old_rows` |
//! | due | a row that cannot be mapped may be the same thing | due | [`UnreadableRows`] |
//! | due | a look-up finds one row that has no other owner | linked | [`CreateRules::before_call`] |
//! | due | a look-up fails, or finds several rows or another's | due | [`CreateRules::before_call`] |
//! | due | a row that another hub made has the same values | linked | [`ForeignRows`] |
//! | due | such a row only has similar values | due | [`ForeignRows`] |
//! | due | another direct flow has a create in doubt that may be the same | due | [`CreatingFlow`] |
//! | due | a restored hub may have sent it already | in doubt | [`CreateRules::doubt_if_forgotten`] |
//! | due | none of these | calling | [`CreateRules::before_call`] |
//! | calling | the answer has an ID that has no other owner | linked | [`CreateRules::may_keep_id`] |
//! | calling | the destination refuses it | due | [`CreateRules::doubt_after_call`] |
//! | calling | no answer, no usable ID, or a mirror lacks the row | in doubt | [`CreateRules::doubt_after_call`] |
//! | calling | the process ends | in doubt | [`DoubtCause::crash`] |
//! | in doubt | a look-up or a read finds its row | linked | [`CreateRules::settle`], [`EchoSearch`] |
//! | in doubt | the destination is idempotent | repeating | [`CreateRules::settle`] |
//! | in doubt | a look-up or a read proves that there is no row | due | [`CreateRules::settle`], [`EchoSearch`] |
//! | in doubt | anything else | in doubt | [`CreateRules::settle`] |
//! | in doubt | a steward names its row, or says that there is none | linked, or due | `steward` |
//! | repeating | the answer has an ID that has no other owner | linked | [`CallOutcome::of_repeat`] |
//! | repeating | anything else | in doubt | [`CallOutcome::of_repeat`] |
//! | linked | a mirror proves to have lost the row | due | `lost_rows` |
//!
//! "Calling" is on disk before the call is made, so that a crash cannot hide it: in a direct flow as a message in the
//! state `Sending`, and in a hub flow as the delivery in flight. "In doubt" is a message with a [`CreateInDoubt`].
//! A repeat has the body and the idempotency key of the first call, and is stored as still in doubt.
//! `owners` says whether an ID has another owner.
//!
//! [`ReadGap::has_unread_rows`]: super::ReadGap::has_unread_rows
//! [`CreateInDoubt`]: super::CreateInDoubt

mod doubt;
mod echo_search;
mod foreign_rows;
mod look_up;
mod lost_rows;
mod old_rows;
mod other_flows;
mod owners;
mod steward;
mod unreadable;

use std::collections::HashSet;

use crosstie_model::{
    Moment, Text,
    flow::{Endpoint, key_in},
    shortened,
};
pub use doubt::{CreateCall, DoubtCause, Recovery};
pub use echo_search::{EchoSearch, ReadEvidence, needs_complete_read, via_of_list};
pub use foreign_rows::{ForeignRows, is_foreign_key};
pub use look_up::{ClaimedIds, IdOwner, KeyCheck, SearchResult};
pub use lost_rows::{MirrorStep, RowAtId};
pub use old_rows::{
    CreateCheck, LeftoverRow, LeftoverRows, OldRow, UnconfirmedDeletes, UnseenRows, WaitingCreate,
};
pub use other_flows::CreatingFlow;
pub use owners::{is_known_row, record_still_given};
use serde_json::Value as Json;
pub use steward::ItemRefusal;
pub use unreadable::UnreadableRows;

use super::{FlowState, KeyRetention, Message};

/// The transitions of a create, for one destination and what its flow has learnt about it so far.
#[derive(Clone, Copy)]
pub struct CreateRules<'e> {
    endpoint: &'e Endpoint,
    /// The destination only receives, so no later read will correct a wrong guess about it.
    is_mirror: bool,
    key_retention: Option<KeyRetention>,
}

/// What to do with a create that is due.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BeforeCall {
    Call,
    /// The destination already has the thing under this ID, so link to that row.
    Adopt(Text),
    /// The row may exist, so the create fails for this reason and is tried again later.
    Fail(String),
}

/// What came of calling a create.
pub enum CallOutcome<'o> {
    /// The destination took it. `id` is None if the answer had none that the create may keep.
    Accepted { id: Option<&'o Text>, answer: &'o Json },
    /// The destination took it and gave an ID, but has no row when it is asked for that ID.
    RowMissing { answer: &'o Json },
    /// Nothing was written, for this reason.
    Refused(String),
    /// The row may or may not have been made. This says what went wrong.
    Unanswered(&'o str),
}

/// What to do with a create that is in doubt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Settlement {
    /// It made the row with this ID.
    Adopt(Text),
    /// It made no row, and is due again.
    NotCreated,
    /// Make the first call again, with the same body and idempotency key.
    Repeat,
    /// It stays in doubt, for this reason.
    Wait(String),
}

/// What one run remembers of its creates, by their keys. None of it is stored.
#[derive(Default)]
pub struct CreateAttempts {
    unanswered: HashSet<Text>,
    /// These are not due again before the next run, even if a look-up finds no row.
    postponed: HashSet<Text>,
    unrepeatable: HashSet<Text>,
}

impl CreateAttempts {
    /// After a timeout the destination may still be making the row, so that a look-up would miss it. After a second
    /// call with no answer, a third in the same run is unlikely to do better.
    pub fn note_unanswered(&mut self, key: &Text, has_timed_out: bool) {
        let is_second = !self.unanswered.insert(key.clone());
        self.postponed.extend((is_second || has_timed_out).then(|| key.clone()));
    }

    /// The first call's body names a parent by an ID that has since gone to another row. A repeat has the same
    /// body, so it would attach the new row to the wrong parent.
    pub fn forbid_repeat(&mut self, key: Text) {
        self.unrepeatable.insert(key);
    }
}

impl<'e> CreateRules<'e> {
    pub fn new(endpoint: &'e Endpoint, is_mirror: bool, state: &FlowState) -> Self {
        Self { endpoint, is_mirror, key_retention: state.key_retention }
    }

    pub fn before_call(&self, looked_up: SearchResult) -> BeforeCall {
        match looked_up {
            SearchResult::Found(id) => BeforeCall::Adopt(id),
            SearchResult::Inconclusive(reason) => BeforeCall::Fail(reason),
            SearchResult::NotSearched | SearchResult::NotFound => BeforeCall::Call,
        }
    }

    /// The ID of a new row: the one in the answer, or else the one that the flow chose and sent. An ID of more than
    /// `max_bytes` cannot be stored, and counts as none.
    pub fn id_of_new_row(&self, answered: Option<Text>, payload: &Json, max_bytes: usize) -> Option<Text> {
        let chosen = || key_in(self.endpoint.id_fields(), payload).map(Text::from);
        answered.or_else(chosen).filter(|id| id.len() <= max_bytes)
    }

    /// Why the create is in doubt after this outcome. None if it has its row, or certainly made none.
    pub fn doubt_after_call(&self, outcome: CallOutcome) -> Option<DoubtCause> {
        let id_field = &self.endpoint.id;
        let (text, answer) = match outcome {
            CallOutcome::Accepted { id: Some(_), .. } | CallOutcome::Refused(_) => return None,
            // In a system that is read, the next complete read reports the link as absent.
            CallOutcome::RowMissing { .. } if !self.is_mirror => return None,
            CallOutcome::RowMissing { answer } => (
                "reread does not find its row. If there is none, settle it as not created".into(),
                Some(answer),
            ),
            CallOutcome::Accepted { id: None, answer } => {
                let text = match id_field.id(answer) {
                    Some(id) => format!(
                        "it was answered with `{}`, which another item already has, or which is too long",
                        shortened(id, 100)
                    ),
                    None => format!("the answer had no ID in `{id_field}`, or one that another item has"),
                };
                (text, Some(answer))
            }
            CallOutcome::Unanswered(cause) => (cause.into(), None),
        };
        Some(DoubtCause {
            text: text.into(),
            was_accepted: answer.is_some(),
            answered_id: answer.and_then(|answer| id_field.id(answer)).map(Text::from),
        })
    }

    /// Decides about a create in doubt. `looked_up` is what a look-up has just found, and `read` is what this run's
    /// read of the whole list found, if that says anything.
    pub fn settle(
        &self,
        message: &Message,
        looked_up: SearchResult,
        read: Option<SearchResult>,
        attempts: &CreateAttempts,
        now: Moment,
    ) -> Settlement {
        let Some(doubt) = &message.doubt else { return Settlement::NotCreated };
        // A look-up by key cannot find a row from which the destination has dropped the key.
        let loses_keys = self.key_retention == Some(KeyRetention::Lost);
        let is_look_up_blind =
            looked_up == SearchResult::NotSearched || looked_up == SearchResult::NotFound && loses_keys;
        // A read that finds nothing counts only where the look-up cannot tell.
        let read = read.filter(|read| is_look_up_blind || *read != SearchResult::NotFound);
        let relies_on_lost_key = loses_keys && read.is_none();
        let is_unrepeatable = attempts.unrepeatable.contains(&message.key);
        let visible_at = doubt.since.after(self.endpoint.lag);

        let reason = match read.unwrap_or(looked_up) {
            SearchResult::Found(id) => return Settlement::Adopt(id),
            SearchResult::Inconclusive(reason) => reason,
            _ if doubt.was_accepted => "the destination took it, and its ID has not been found".into(),
            _ if self.endpoint.idempotent && !is_unrepeatable => return Settlement::Repeat,
            SearchResult::NotSearched => "nothing can show whether it was created".into(),
            _ if relies_on_lost_key => {
                "the destination does not keep the key, so not finding it shows nothing".into()
            }
            _ if now < visible_at => format!("it may stay unseen until {visible_at}"),
            _ if attempts.postponed.contains(&message.key) => "the next run looks for it again".into(),
            SearchResult::NotFound => return Settlement::NotCreated,
        };
        Settlement::Wait(match is_unrepeatable {
            true => "it is not repeated, since its parent's ID now names something else".into(),
            false => reason,
        })
    }
}

impl<'o> CallOutcome<'o> {
    /// The ID and the answer that settle a repeated create, or else why it stays in doubt. A refusal settles nothing,
    /// since it does not say what became of the first call.
    pub fn of_repeat(self) -> Result<(&'o Text, &'o Json), String> {
        match self {
            Self::Accepted { id: Some(id), answer } => Ok((id, answer)),
            Self::Accepted { id: None, .. } | Self::RowMissing { .. } => Err("its repeat gave no ID".into()),
            Self::Refused(cause) => Err(format!("its repeat failed too ({cause})")),
            Self::Unanswered(cause) => Err(format!("its repeat failed too ({cause})")),
        }
    }
}

impl FlowState {
    /// Notes whether a read ended in a way that a failure could look like, such as an empty answer for a page that
    /// the server had announced. Returns whether creates must wait, since their rows may be in the unread rest. They
    /// wait only the first time, because a failure would hardly look the same twice in a row.
    pub fn note_end_of_read(&mut self, is_unsure: bool) -> bool {
        !std::mem::replace(&mut self.had_unsure_end, is_unsure) && is_unsure
    }
}
