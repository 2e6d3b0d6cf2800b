//! Notices a source that will not hold what it is sent, and opens a dispute, which stops the field from being sent.
//!
//! Without this, an ERP that answers every phone=1 with phone=2 would go back and forth with the hub for ever. The
//! counters never keep news from being taken.

use crosstie_model::{FieldId, Moment, Value};
use minicbor::{Decode, Encode};

use super::Replica;
use crate::{
    Record,
    outbound::{Divergence, LearnedFrom},
    state::coded,
};

/// How many times one refused value is answered with the record's.
const POST_BACKS: u8 = 3;
/// How many deliveries in a row may each be answered with news, or be taken and then reverted.
const BOUNCES: u8 = 10;

/// The signs that a source will not hold what it is sent in one field.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub(super) struct DisputeCounters {
    /// An update was delivered, and the source has said nothing of the field since.
    #[n(0)]
    unanswered: bool,
    /// How many deliveries in a row were each followed by news.
    #[n(1)]
    bounces: u8,
    /// How many times in a row rankings have refused the value in `last_refused`.
    #[n(2)]
    refusals: u8,
    #[n(3)]
    last_refused: Value,
    #[n(4)]
    dispute: Option<Box<Dispute>>,
    /// How many times in a row the source took a delivery, and then went back to the value that it had given.
    #[n(5)]
    #[cbor(default)]
    reverts: u8,
    /// A delivery has been made since the last revert.
    #[n(6)]
    #[cbor(default)]
    is_written_since_revert: bool,
    /// The value whose write was not taken, and is being tried once more.
    #[n(7)]
    retried: Option<Box<WatchedValue>>,
    /// The value that was last dropped as stale, unless the source has sent the field in time since.
    #[n(8)]
    stale: Option<Box<WatchedValue>>,
    /// The source's last news lost to a value that it had crossed, and nothing has been delivered since.
    #[n(9)]
    #[cbor(default)]
    has_lost_crossing: bool,
}

/// A value that matters if it comes a second time.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
struct WatchedValue {
    #[n(0)]
    value: Value,
    /// It has been listed as a conflict, which is done only once however often it comes.
    #[n(1)]
    is_listed: bool,
}

/// A field that is no longer sent to a source, because the source will not hold the record's value.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Dispute {
    #[n(0)]
    pub kind: DisputeKind,
    /// The record's value.
    #[n(1)]
    pub sent: Value,
    /// The source's.
    #[n(2)]
    pub kept: Value,
    /// None only until its record is saved.
    #[n(3)]
    pub since: Option<Moment>,
}

coded! {
    DisputeKind {
        /// The source stored another value than it was sent.
        Altered = 0 "altered",
        /// It keeps going back to a value that rankings refuse.
        Refused = 1 "refused",
        /// It answers every delivery with another value.
        Unsettled = 2 "unsettled",
        /// It was sent the value twice, and still holds the old one.
        NotTaken = 3 "not_taken",
    }
}

impl Replica {
    pub fn dispute(&self, field: FieldId) -> Option<&Dispute> {
        self.dispute_counters.get(field)?.dispute.as_deref()
    }

    pub fn disputes(&self) -> impl Iterator<Item = (FieldId, &Dispute)> {
        self.dispute_counters
            .iter()
            .filter_map(|(field, counters)| Some((field, counters.dispute.as_deref()?)))
    }

    /// The value whose write the source did not take, and that is being sent once more.
    pub(crate) fn retried_write(&self, field: FieldId) -> Option<&Value> {
        self.dispute_counters.get(field)?.retried.as_ref().map(|retried| &retried.value)
    }

    pub(crate) fn end_dispute(&mut self, field: FieldId) {
        self.dispute_counters.get_mut(field).into_iter().for_each(|counters| counters.dispute = None);
    }

    pub(crate) fn retain_dispute_counters(&mut self, is_kept: impl Fn(FieldId) -> bool) {
        self.dispute_counters.retain(|field, _| is_kept(field));
    }

    /// Rankings refused the source's value.
    pub(crate) fn note_refusal(&mut self, field: FieldId, golden: Value, theirs: &Value) {
        let counters = self.dispute_counters.or_default(field);
        counters.refusals =
            if counters.last_refused == *theirs { counters.refusals.saturating_add(1) } else { 1 };
        counters.last_refused = theirs.clone();
        if counters.refusals > POST_BACKS {
            counters.dispute(DisputeKind::Refused, golden, theirs.clone());
        }
    }

    pub(crate) fn has_lost_crossing(&self, field: FieldId) -> bool {
        self.dispute_counters.get(field).is_some_and(|counters| counters.has_lost_crossing)
    }

    /// The source's news has been taken, or has lost to a value that it crossed.
    pub(crate) fn note_crossing(&mut self, field: FieldId, has_lost: bool) {
        if has_lost != self.has_lost_crossing(field) {
            self.dispute_counters.or_default(field).has_lost_crossing = has_lost;
        }
    }

    /// An entity carried the field. Call this before the value enters the view.
    pub(crate) fn note_answer(&mut self, field: FieldId, theirs: &Value, is_news: bool) {
        let in_flight = self.outbox.in_flight.as_ref().and_then(|write| write.values.get(field));
        let is_revert = is_news && self.link().is_some_and(|link| link.given.get(field) == Some(theirs));
        if !is_revert && !self.dispute_counters.contains(field) {
            return;
        }
        let counters = self.dispute_counters.or_default(field);
        counters.stale = None;
        if is_news {
            if std::mem::take(&mut counters.unanswered) {
                counters.bounces = counters.bounces.saturating_add(1);
            }
            counters.reverts = if is_revert { counters.reverts.saturating_add(1) } else { 0 };
            (counters.is_written_since_revert, counters.retried) = (false, None);
            if counters.bounces.max(counters.reverts) >= BOUNCES {
                counters.dispute(DisputeKind::Unsettled, self.view.value(field).clone(), theirs.clone());
            }
        } else if in_flight.map_or(counters.unanswered, |sent| sent == theirs) {
            // Refusals and reverts go on counting: the source may show each value for a moment, and then undo it.
            (counters.unanswered, counters.bounces, counters.retried) = (false, 0, None);
        }
    }

    /// An update wrote the field. `confirmed` says whether the source has already shown what it holds.
    pub(crate) fn note_delivery(&mut self, field: FieldId, sent: &Value, confirmed: bool) {
        let counters = self.dispute_counters.or_default(field);
        counters.retried.take_if(|retried| retried.value != *sent);
        counters.has_lost_crossing = false;
        // A value that lasted until the next delivery was not reverted.
        if std::mem::take(&mut counters.is_written_since_revert) {
            counters.reverts = 0;
        }
        counters.is_written_since_revert = counters.reverts > 0;
        if confirmed {
            counters.bounces = 0;
            counters.unanswered = false;
        } else if std::mem::replace(&mut counters.unanswered, true) {
            counters.bounces = 0;
        }
    }

    pub(crate) fn note_taken(&mut self, field: FieldId) {
        self.dispute_counters.get_mut(field).into_iter().for_each(|counters| counters.retried = None);
    }

    pub(crate) fn note_retry(&mut self, field: FieldId, sent: &Value) {
        let retried = || Box::new(WatchedValue { value: sent.clone(), is_listed: false });
        self.dispute_counters.or_default(field).retried.get_or_insert_with(retried);
    }

    /// The source kept its old value. The first time, the write is retried, and the second time it is disputed.
    /// Returns whether to list the old value now.
    pub(crate) fn note_not_taken(
        &mut self,
        divergence: Divergence,
        golden: Value,
        learned_from: LearnedFrom,
    ) -> bool {
        let counters = self.dispute_counters.or_default(divergence.field.id);
        counters.unanswered = false;
        match counters.retried.take().filter(|retried| retried.value == *divergence.sent) {
            Some(retried) => {
                counters.dispute(DisputeKind::NotTaken, golden, divergence.theirs.clone());
                !retried.is_listed
            }
            None => {
                let is_listed = learned_from == LearnedFrom::Entity;
                counters.retried = Some(Box::new(WatchedValue { value: divergence.sent.clone(), is_listed }));
                is_listed
            }
        }
    }

    /// A value was dropped as stale. Returns whether to list it now, which is when it comes the second time in a
    /// row, or the first time if it may never come again.
    pub(crate) fn note_stale(&mut self, field: FieldId, theirs: &Value, is_last_chance: bool) -> bool {
        match &mut self.dispute_counters.or_default(field).stale {
            Some(stale) if stale.value == *theirs => !std::mem::replace(&mut stale.is_listed, true),
            other => {
                *other = Some(Box::new(WatchedValue { value: theirs.clone(), is_listed: is_last_chance }));
                is_last_chance
            }
        }
    }

    /// The source stored another value than it was sent.
    pub(crate) fn note_alteration(&mut self, field: FieldId, golden: Value, stored: Value) {
        let counters = self.dispute_counters.or_default(field);
        counters.unanswered = false;
        counters.dispute(DisputeKind::Altered, golden, stored);
    }
}

impl DisputeCounters {
    fn dispute(&mut self, kind: DisputeKind, sent: Value, kept: Value) {
        if self.dispute.as_ref().is_none_or(|dispute| dispute.kind != DisputeKind::Unsettled) {
            let since = self.dispute.as_ref().and_then(|dispute| dispute.since);
            self.dispute = Some(Box::new(Dispute { kind, sent, kept, since }));
        }
    }
}

impl Record {
    /// A dispute over one value ends when either side has another.
    pub(crate) fn end_settled_disputes(&mut self) {
        for replica in &mut self.replicas {
            replica.dispute_counters.retain(|field, counters| {
                let golden = self.slots.get(field).map_or(&Value::Empty, |slot| &slot.value);
                let is_over = |dispute: &mut Box<Dispute>| {
                    dispute.kind != DisputeKind::Unsettled
                        && (dispute.sent != *golden || dispute.kept != *replica.view.value(field))
                };
                if counters.dispute.take_if(is_over).is_some() {
                    (counters.refusals, counters.last_refused) = (0, Value::Empty);
                }
                counters.has_lost_crossing &= golden != replica.view.value(field);
                *counters != DisputeCounters::default()
            });
        }
    }

    pub(crate) fn date_new_disputes(&mut self, now: Moment) {
        for replica in &mut self.replicas {
            replica.dispute_counters.retain(|_, counters| {
                counters.dispute.iter_mut().for_each(|dispute| _ = dispute.since.get_or_insert(now));
                true
            });
        }
    }
}
