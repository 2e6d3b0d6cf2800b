//! An update that has timed out may land after a later one, and undo it. Where no read would show that, the later one
//! is sent again once the first can no longer land.

use std::{collections::BTreeMap, time::Duration};

use crosstie_model::{Moment, Text};
use minicbor::{Decode, Encode};

/// How long a system may go on with a write that it has not answered.
pub const LONGEST_WRITE: Duration = Duration::from_secs(300);

/// By the key of the item or the record.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(transparent)]
pub struct LateWrites(#[n(0)] BTreeMap<Text, LateWrite>);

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
    /// For each update that is tried. `may_land_late`: some try of it may have been given up on.
    pub fn note(&mut self, key: &Text, idempotency_key: &Text, may_land_late: bool, now: Moment) {
        if let Some(earlier) = self.0.get_mut(key) {
            earlier.is_overtaken |= earlier.idempotency_key != *idempotency_key;
        }
        if may_land_late {
            let late = self.0.entry(key.clone()).or_default();
            (late.idempotency_key, late.until) = (idempotency_key.clone(), now.after(LONGEST_WRITE));
        }
    }

    pub fn is_overtaken(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|late| late.is_overtaken)
    }

    /// Forgets those that can no longer land, and gives the keys that are to be sent again.
    pub fn take_due(&mut self, now: Moment) -> Vec<Text> {
        let over = self.0.extract_if(.., |_, late| late.until <= now);
        over.filter(|(_, late)| late.is_overtaken).map(|(key, _)| key).collect()
    }
}
