//! How a message records a create that is being called or is in doubt, so that a later run can look for its row or
//! repeat it.

use crosstie_model::{Moment, RecordId, Text};
use serde_json::Value as Json;

use super::{CreateRules, SearchResult};
use crate::{
    Digest,
    flow::{CreateInDoubt, Memo, Message, MessageState},
};

/// What a create sends.
#[derive(Clone, Copy)]
pub struct CreateCall<'c> {
    pub idempotency_key: &'c Text,
    pub payload: &'c Json,
    /// The values that its look-ups use.
    pub item: &'c Json,
}

/// Why nobody knows which row a create made, if any.
pub struct DoubtCause {
    pub(super) text: Text,
    /// The destination said that it took the create, so some row exists.
    pub(super) was_accepted: bool,
    /// The ID in the answer, which the create could not keep.
    pub(super) answered_id: Option<Text>,
}

/// Where a flow stands after a restore of the hub from a backup.
#[derive(Clone, Copy)]
pub struct Recovery {
    /// The hub has been restored at some time.
    pub was_restored: bool,
    /// The flow had not caught up with the last restore when this run began.
    pub is_recovering: bool,
    /// When it last caught up.
    pub recovered_at: Option<Moment>,
}

impl DoubtCause {
    pub fn crash() -> Self {
        Self { text: "the run ended during the call".into(), was_accepted: false, answered_id: None }
    }
}

impl CreateInDoubt {
    fn new(call: CreateCall, cause: &DoubtCause, now: Moment) -> Self {
        Self {
            since: now,
            idempotency_key: call.idempotency_key.clone(),
            payload: call.payload.clone(),
            item: call.item.clone(),
            was_accepted: cause.was_accepted,
            digest: None,
            last_record: None,
            cause: cause.text.clone(),
            contested_id: None,
        }
    }
}

impl Message {
    /// Takes a direct flow's create from due to calling. Commit the message before the call. It already reads as it
    /// should after a crash, since nothing can be written then.
    pub fn begin_create(&mut self, call: CreateCall, digest: Digest, now: Moment) {
        let intent = CreateInDoubt::new(call, &DoubtCause::crash(), now);
        self.doubt = Some(Box::new(CreateInDoubt { digest: Some(digest), ..intent }));
        self.enter(MessageState::Sending, None);
    }

    /// Ends what [`Self::begin_create`] began, and returns whether the create is now in doubt. For an update or a
    /// delete it does nothing.
    pub fn end_create(&mut self, cause: Option<DoubtCause>, now: Moment) -> bool {
        let Some((mut doubt, cause)) = self.doubt.take().zip(cause) else { return false };
        (doubt.since, doubt.was_accepted, doubt.cause) = (now, cause.was_accepted, cause.text);
        self.doubt = Some(doubt);
        self.keep_in_doubt("the next run looks for it");
        true
    }

    /// For a direct flow's create that a dead run left in `Sending`. The call may have been made at any time until
    /// now, so the flow's `lag` counts from now.
    pub fn doubt_interrupted_create(&mut self, now: Moment) {
        self.doubt.iter_mut().for_each(|doubt| doubt.since = now);
        self.keep_in_doubt("has not been looked into");
    }

    /// For a hub flow's create, which has no message until it is in doubt. `last_record` is the domain's newest.
    pub fn doubt_delivered_create(
        &mut self,
        call: CreateCall,
        cause: DoubtCause,
        last_record: RecordId,
        now: Moment,
    ) {
        let doubt = CreateInDoubt::new(call, &cause, now);
        let (last_record, contested_id) = (Some(last_record), cause.answered_id);
        self.doubt = Some(Box::new(CreateInDoubt { last_record, contested_id, ..doubt }));
        self.keep_in_doubt("the next run looks for it");
    }

    /// For a newer version of an item whose create is in doubt. To send it as a create of its own could make a second
    /// row, so it waits until the first create is settled.
    pub fn inherit_doubt(&mut self, earlier: &Self) {
        self.doubt.clone_from(&earlier.doubt);
        self.enter(MessageState::InDoubt, earlier.reason.as_deref());
    }

    /// Ends the doubt about a direct flow's create, which made the row `made` or none, and returns the memo to keep
    /// for that row. The item is queued again either way: with no row it is created, and with one it is sent as an
    /// update if it has changed since the call.
    pub fn settle_direct_create(&mut self, made: Option<Text>) -> Option<Memo> {
        let digest = self.doubt.take().and_then(|doubt| doubt.digest);
        self.enter(MessageState::Queued, None);
        made.map(|id| Memo { id, digest, versions: None, has_key: false, made_at: None })
    }

    /// `why` completes the sentence that tells a steward why the doubt is not settled yet.
    pub fn keep_in_doubt(&mut self, why: &str) {
        let cause = self.doubt.as_ref().map(|doubt| doubt.cause.clone()).unwrap_or_default();
        self.enter(MessageState::InDoubt, Some(&format!("its create is in doubt ({cause}), and {why}")));
    }
}

impl CreateRules<'_> {
    /// Puts a direct flow's create in doubt if the hub may have made it and forgotten that. Returns whether it did.
    ///
    /// The hub is backed up on Monday, creates order 7 in the ERP on Tuesday, and is restored on Wednesday. It has lost
    /// the cross-reference, so order 7 looks new. Without a look-up, only a person can tell that it is not.
    pub fn doubt_if_forgotten(
        &self,
        message: &mut Message,
        call: CreateCall,
        looked_up: &SearchResult,
        recovery: Recovery,
        now: Moment,
    ) -> bool {
        let to = self.endpoint;
        let can_send_twice = to.capabilities().can_repeat_forgotten_create;
        let was_read_in_recovery = recovery.was_restored && Some(message.received_at) < recovery.recovered_at;
        let may_be_forgotten = recovery.is_recovering || was_read_in_recovery;
        if *looked_up != SearchResult::NotSearched || can_send_twice || !may_be_forgotten {
            return false;
        }
        let cause = DoubtCause {
            text: "the hub was restored from a backup, and may have sent it since that was made".into(),
            // This keeps it from being repeated. The forgotten call had another idempotency key.
            was_accepted: to.idempotent,
            answered_id: None,
        };
        message.doubt = Some(Box::new(CreateInDoubt::new(call, &cause, now)));
        // With the old time it could be put in doubt again after a person has settled it.
        message.received_at = now;
        message.keep_in_doubt("the flow has no look-up for it");
        true
    }
}
