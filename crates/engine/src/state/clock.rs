//! The times that a source gives for its own changes, and how far the hub believes them.

use crosstie_model::{FieldId, Fields, Moment};
use minicbor::{Decode, Encode};

/// The latest times, by one source's own clock, at which one entity changed.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Clock {
    #[n(0)]
    pub fields: Fields<Moment>,
    #[n(1)]
    pub upserted: Option<Moment>,
    #[n(2)]
    pub deleted: Option<Moment>,
}

/// How far a source's time is ahead of the hub's.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ClockSkew {
    /// No more than two well-kept clocks differ by.
    None,
    /// Up to a minute.
    Seconds,
    /// Up to a day. The clock may always be so, for instance because it gives local time as UTC.
    Hours,
    Days,
}

impl ClockSkew {
    pub fn of(at: Moment, now: Moment) -> Self {
        match at.seconds_since(now) {
            ..=10.0 => Self::None,
            ..=60.0 => Self::Seconds,
            ..=86_400.0 => Self::Hours,
            _ => Self::Days,
        }
    }
}

impl Clock {
    /// Forgets the times that lie in the future, once the source gives a more believable one.
    ///
    /// After a row was stamped 2099, every true time would look stale. But a clock that is always some hours ahead
    /// still puts its own entities in order, so its times are kept as long as the new one is ahead too.
    pub(crate) fn distrust_future(&mut self, given: Option<Moment>, now: Moment) {
        let Some(given) = given.map(|at| ClockSkew::of(at, now)) else { return };
        let is_wrong = |at: &mut Moment| match ClockSkew::of(*at, now) {
            ClockSkew::None | ClockSkew::Seconds => false,
            ClockSkew::Hours => given == ClockSkew::None,
            ClockSkew::Days => given != ClockSkew::Days,
        };
        self.fields.retain(|_, at| !is_wrong(at));
        self.upserted.take_if(is_wrong);
        self.deleted.take_if(is_wrong);
    }

    pub(crate) fn note(&mut self, field: FieldId, at: Moment) {
        self.fields.set(field, self.fields.get(field).map_or(at, |&known| known.max(at)));
    }

    pub(crate) fn absorb(&mut self, other: &Clock) {
        for (field, &at) in other.fields.iter() {
            self.note(field, at);
        }
        self.upserted = self.upserted.max(other.upserted);
        self.deleted = self.deleted.max(other.deleted);
    }

    pub(crate) fn has_later(&self, field: FieldId, at: Moment) -> bool {
        self.fields.get(field).is_some_and(|&known| known > at)
    }
}
