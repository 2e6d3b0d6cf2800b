//! How many entities and requests have passed through a domain, hour by hour.

use std::collections::BTreeMap;

use crosstie_model::Moment;
use minicbor::{Decode, Encode};

const HOUR: i64 = 3_600_000_000;
const HOURS_KEPT: i64 = 24;

/// The volume of each of the latest hours. It is kept in the ledger, because counting it from the logs would mean
/// reading them.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(transparent)]
pub struct Traffic(BTreeMap<i64, Volume>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct Volume {
    /// Entities, those that were quarantined included.
    #[n(0)]
    pub received: u64,
    #[n(1)]
    pub quarantined: u64,
    /// Requests that were acknowledged as written.
    #[n(2)]
    pub delivered: u64,
}

impl Traffic {
    /// The start of each hour that is kept, oldest first.
    pub fn hours_until(now: Moment) -> impl Iterator<Item = Moment> {
        (0..HOURS_KEPT).rev().map(move |back| Moment((now.0 / HOUR - back) * HOUR))
    }

    pub fn during(&self, hour: Moment) -> Volume {
        self.0.get(&(hour.0 / HOUR)).copied().unwrap_or_default()
    }

    pub(crate) fn at(&mut self, now: Moment) -> &mut Volume {
        let hour = now.0 / HOUR;
        while let Some(oldest) = self.0.first_entry().filter(|oldest| *oldest.key() <= hour - HOURS_KEPT) {
            oldest.remove();
        }
        self.0.entry(hour).or_default()
    }
}
