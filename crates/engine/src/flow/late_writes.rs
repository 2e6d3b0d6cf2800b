//! An update that has timed out may land after a later one, and undo it. Where no read would show that, the later one
//! is sent again once the first can no longer land. A delete waits instead: by the time of a second one, the row's ID
//! may name another row.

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
    #[n(2)]
    is_overtaken: bool,
}

impl LateWrites {
    /// It is to be stored before they are sent, in case the run does not live to see their answers.
    pub fn begin(&mut self, updates: Vec<(Text, Text)>) {
        self.in_flight = updates;
    }

    pub fn end(&mut self, may_land_late: bool, now: Moment) {
        for (key, idempotency_key) in std::mem::take(&mut self.in_flight) {
            self.note(&key, &idempotency_key, may_land_late, now);
        }
    }

    /// For each update that is tried. `may_land_late`: some try of it may have been given up on.
    pub fn note(&mut self, key: &Text, idempotency_key: &Text, may_land_late: bool, now: Moment) {
        if let Some(earlier) = self.by_key.get_mut(key) {
            earlier.is_overtaken |= earlier.idempotency_key != *idempotency_key;
        }
        if may_land_late {
            let late = self.by_key.entry(key.clone()).or_default();
            (late.idempotency_key, late.until) = (idempotency_key.clone(), now.after(LONGEST_WRITE));
        }
    }

    pub fn may_undo_delete(&self, endpoint: &Endpoint, key: &str) -> bool {
        let revives = endpoint.deactivate.is_some() || endpoint.capabilities().update_may_create;
        revives && self.by_key.contains_key(key)
    }

    pub fn is_overtaken(&self, key: &str) -> bool {
        self.by_key.get(key).is_some_and(|late| late.is_overtaken)
    }

    /// Forgets those that can no longer land, and gives the keys that are to be sent again.
    pub fn take_due(&mut self, now: Moment) -> Vec<Text> {
        let over = self.by_key.extract_if(.., |_, late| late.until <= now);
        over.filter(|(_, late)| late.is_overtaken).map(|(key, _)| key).collect()
    }
}
