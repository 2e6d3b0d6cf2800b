//! Notices a source that will not hold what it is sent, so that the two do not go back and forth for ever.
//! These counts only ever stop what is sent. They never swallow news.

use crosstie_model::{FieldId, Moment, Value};
use minicbor::{Decode, Encode};

use super::Replica;
use crate::{
    Record,
    outbound::{Unheld, Witness},
    state::coded,
};

/// How many times one refused value is answered with the record's.
const POST_BACKS: u8 = 3;
/// How many deliveries running may each be answered with news, or be taken and then reverted.
const BOUNCES: u8 = 10;

/// The signs that a source will not hold what it is sent in one field.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub(super) struct Friction {
    /// An update was delivered, and the source has said nothing of the field since.
    #[n(0)]
    unanswered: bool,
    /// Deliveries running that were each followed by news.
    #[n(1)]
    bounces: u8,
    /// Times running that rankings refused the value in `last_refused`.
    #[n(2)]
    refusals: u8,
    #[n(3)]
    last_refused: Value,
    #[n(4)]
    dispute: Option<Box<Dispute>>,
    /// Times running that the source took a delivery, and then went back to the value that it had given.
    #[n(5)]
    #[cbor(default)]
    reverts: u8,
    /// A delivery has been made since the last of those.
    #[n(6)]
    #[cbor(default)]
    is_written_since_revert: bool,
    /// The value whose write was not taken, and is being tried once more.
    #[n(7)]
    retried: Option<Box<Repeated>>,
    /// The value that was last dropped as stale, unless the source has sent the field in time since.
    #[n(8)]
    stale: Option<Box<Repeated>>,
}

/// A value to look out for a second time.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
struct Repeated {
    #[n(0)]
    value: Value,
    /// One conflict is enough, however often it comes.
    #[n(1)]
    is_listed: bool,
}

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
        self.friction.get(field)?.dispute.as_deref()
    }

    pub fn disputes(&self) -> impl Iterator<Item = (FieldId, &Dispute)> {
        self.friction.iter().filter_map(|(field, friction)| Some((field, friction.dispute.as_deref()?)))
    }

    /// The value whose write the source did not take, and that is being sent once more.
    pub(crate) fn retried_write(&self, field: FieldId) -> Option<&Value> {
        self.friction.get(field)?.retried.as_ref().map(|retried| &retried.value)
    }

    pub(crate) fn end_dispute(&mut self, field: FieldId) {
        self.friction.get_mut(field).into_iter().for_each(|friction| friction.dispute = None);
    }

    pub(crate) fn retain_dispute_counters(&mut self, is_kept: impl Fn(FieldId) -> bool) {
        self.friction.retain(|field, _| is_kept(field));
    }

    /// Rankings refused the source's value.
    pub(crate) fn note_refusal(&mut self, field: FieldId, golden: Value, theirs: &Value) {
        let friction = self.friction.or_default(field);
        friction.refusals =
            if friction.last_refused == *theirs { friction.refusals.saturating_add(1) } else { 1 };
        friction.last_refused = theirs.clone();
        if friction.refusals > POST_BACKS {
            friction.dispute(DisputeKind::Refused, golden, theirs.clone());
        }
    }

    /// An entity carried the field. Call this before the value enters the view.
    pub(crate) fn note_answer(&mut self, field: FieldId, theirs: &Value, is_news: bool) {
        let in_flight = self.outbox.flight.as_ref().and_then(|flight| flight.values.get(field));
        let is_revert = is_news && self.link().is_some_and(|link| link.given.get(field) == Some(theirs));
        if !is_revert && !self.friction.contains(field) {
            return;
        }
        let friction = self.friction.or_default(field);
        friction.stale = None;
        if is_news {
            if std::mem::take(&mut friction.unanswered) {
                friction.bounces = friction.bounces.saturating_add(1);
            }
            friction.reverts = if is_revert { friction.reverts.saturating_add(1) } else { 0 };
            (friction.is_written_since_revert, friction.retried) = (false, None);
            if friction.bounces.max(friction.reverts) >= BOUNCES {
                friction.dispute(DisputeKind::Unsettled, self.view.value(field).clone(), theirs.clone());
            }
        } else if in_flight.map_or(friction.unanswered, |sent| sent == theirs) {
            // Refusals and reverts go on counting: the source may show each value for a moment, and then undo it.
            (friction.unanswered, friction.bounces, friction.retried) = (false, 0, None);
        }
    }

    /// An update wrote the field. `confirmed` says whether the source has already shown what it holds.
    pub(crate) fn note_delivery(&mut self, field: FieldId, sent: &Value, confirmed: bool) {
        let friction = self.friction.or_default(field);
        friction.retried.take_if(|retried| retried.value != *sent);
        // A value that lasted until the next delivery was not reverted.
        if std::mem::take(&mut friction.is_written_since_revert) {
            friction.reverts = 0;
        }
        friction.is_written_since_revert = friction.reverts > 0;
        if confirmed {
            friction.bounces = 0;
            friction.unanswered = false;
        } else if std::mem::replace(&mut friction.unanswered, true) {
            friction.bounces = 0;
        }
    }

    pub(crate) fn note_taken(&mut self, field: FieldId) {
        self.friction.get_mut(field).into_iter().for_each(|friction| friction.retried = None);
    }

    pub(crate) fn note_retry(&mut self, field: FieldId, sent: &Value) {
        let retried = || Box::new(Repeated { value: sent.clone(), is_listed: false });
        self.friction.or_default(field).retried.get_or_insert_with(retried);
    }

    /// Says whether it is time to list the value that the source kept.
    pub(crate) fn note_not_taken(&mut self, unheld: Unheld, golden: Value, witness: Witness) -> bool {
        let friction = self.friction.or_default(unheld.field.id);
        friction.unanswered = false;
        match friction.retried.take().filter(|retried| retried.value == *unheld.sent) {
            Some(retried) => {
                friction.dispute(DisputeKind::NotTaken, golden, unheld.theirs.clone());
                !retried.is_listed
            }
            None => {
                let is_listed = witness == Witness::Entity;
                friction.retried = Some(Box::new(Repeated { value: unheld.sent.clone(), is_listed }));
                is_listed
            }
        }
    }

    /// A value was dropped as stale. Says whether to list it now: on its last chance, or the second time running.
    pub(crate) fn note_stale(&mut self, field: FieldId, theirs: &Value, is_last_chance: bool) -> bool {
        match &mut self.friction.or_default(field).stale {
            Some(stale) if stale.value == *theirs => !std::mem::replace(&mut stale.is_listed, true),
            other => {
                *other = Some(Box::new(Repeated { value: theirs.clone(), is_listed: is_last_chance }));
                is_last_chance
            }
        }
    }

    pub(crate) fn note_alteration(&mut self, field: FieldId, golden: Value, stored: Value) {
        let friction = self.friction.or_default(field);
        friction.unanswered = false;
        friction.dispute(DisputeKind::Altered, golden, stored);
    }
}

impl Friction {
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
            replica.friction.retain(|field, friction| {
                let golden = self.slots.get(field).map_or(&Value::Empty, |slot| &slot.value);
                let is_over = |dispute: &mut Box<Dispute>| {
                    dispute.kind != DisputeKind::Unsettled
                        && (dispute.sent != *golden || dispute.kept != *replica.view.value(field))
                };
                if friction.dispute.take_if(is_over).is_some() {
                    (friction.refusals, friction.last_refused) = (0, Value::Empty);
                }
                *friction != Friction::default()
            });
        }
    }

    pub(crate) fn date_new_disputes(&mut self, now: Moment) {
        for replica in &mut self.replicas {
            replica.friction.retain(|_, friction| {
                friction.dispute.iter_mut().for_each(|dispute| _ = dispute.since.get_or_insert(now));
                true
            });
        }
    }
}
