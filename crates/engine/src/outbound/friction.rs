//! Notices a source that will not hold what it is sent, so that the two do not go back and forth for ever.
//! These counts only ever stop what is sent. They never swallow news.

use crosstie_model::{FieldId, Moment, Value};

use crate::{Dispute, DisputeKind, Friction, Record, Replica};

/// How many times one refused value is answered with the record's.
const POST_BACKS: u8 = 3;
/// How many deliveries running may each be answered with news.
const BOUNCES: u8 = 10;

impl Replica {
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
        let Some(friction) = self.friction.get_mut(field) else { return };
        if is_news {
            if std::mem::take(&mut friction.unanswered) {
                friction.bounces = friction.bounces.saturating_add(1);
            }
            if friction.bounces >= BOUNCES {
                friction.dispute(DisputeKind::Unsettled, self.view.value(field).clone(), theirs.clone());
            }
        } else if in_flight.map_or(friction.unanswered, |sent| sent == theirs) {
            friction.agree();
        }
    }

    /// An update wrote the field. `confirmed` says whether the source has already shown that it holds the value.
    pub(super) fn note_delivery(&mut self, field: FieldId, confirmed: bool) {
        let friction = self.friction.or_default(field);
        if confirmed {
            friction.bounces = 0;
            friction.unanswered = false;
        } else if std::mem::replace(&mut friction.unanswered, true) {
            friction.bounces = 0;
        }
    }

    pub(super) fn note_alteration(&mut self, field: FieldId, golden: Value, stored: Value) {
        self.friction.or_default(field).dispute(DisputeKind::Altered, golden, stored);
    }
}

impl Friction {
    fn agree(&mut self) {
        *self = Self { dispute: self.dispute.take(), ..Self::default() };
    }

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
