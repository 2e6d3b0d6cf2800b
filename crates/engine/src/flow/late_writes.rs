//! Updates that got no answer, and that the destination may still carry out.
//!
//! We send phone=1 and the call times out. We then send phone=2, which succeeds, and after that the destination
//! gets round to the first call. It now has phone=1. Where no read would show that, phone=2 is sent again once the
//! first call can no longer land.
//!
//! A delete is not sent again, because by then the row's ID may name another row. It waits until the update can no
//! longer land.

use std::{collections::BTreeMap, time::Duration};

use crosstie_model::{Moment, Text, flow::Endpoint};
use minicbor::{Decode, Encode};

/// How long a system may go on with a write that it has not answered.
pub const LONGEST_WRITE: Duration = Duration::from_secs(300);

pub const DELETE_WAITS: &str = "its delete waits for up to five minutes, since an update that got no answer may still bring the row back";

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct LateWrites {
    /// By the key of the item or the record.
    #[n(0)]
    by_key: BTreeMap<Text, LateWrite>,
    /// The key and the idempotency key of each update that is being sent.
    #[n(1)]
    in_flight: Vec<(Text, Text)>,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
struct LateWrite {
    #[n(0)]
    idempotency_key: Text,
    #[n(1)]
    until: Moment,
    /// Another update of the same row has been sent since, and this one may undo it.
    #[n(2)]
    is_overtaken: bool,
}

impl LateWrites {
    /// Store the state between this and sending the updates, in case the process dies before their answers come.
    pub fn begin(&mut self, updates: Vec<(Text, Text)>) {
        self.in_flight = updates;
    }

    pub fn end(&mut self, may_land_late: bool, now: Moment) {
        for (key, idempotency_key) in std::mem::take(&mut self.in_flight) {
            self.note(&key, &idempotency_key, may_land_late, now);
        }
    }

    /// Call it for each update that is sent. `may_land_late` says that some try of it may have been given up on
    /// without an answer.
    pub fn note(&mut self, key: &Text, idempotency_key: &Text, may_land_late: bool, now: Moment) {
        if let Some(earlier) = self.by_key.get_mut(key) {
            earlier.is_overtaken |= earlier.idempotency_key != *idempotency_key;
        }
        if may_land_late {
            let late = self.by_key.entry(key.clone()).or_default();
            (late.idempotency_key, late.until) = (idempotency_key.clone(), now.after(LONGEST_WRITE));
        }
    }

    /// Whether a late update could bring the row back after a delete, by reactivating it or by making it anew.
    pub fn may_undo_delete(&self, endpoint: &Endpoint, key: &str) -> bool {
        let revives = endpoint.deactivate.is_some() || endpoint.capabilities().update_may_create;
        revives && self.by_key.contains_key(key)
    }

    pub fn is_overtaken(&self, key: &str) -> bool {
        self.by_key.get(key).is_some_and(|late| late.is_overtaken)
    }

    /// Forgets the updates that can no longer land, and returns the keys whose later updates must be sent again.
    pub fn take_due(&mut self, now: Moment) -> Vec<Text> {
        let over = self.by_key.extract_if(.., |_, late| late.until <= now);
        over.filter(|(_, late)| late.is_overtaken).map(|(key, _)| key).collect()
    }
}
