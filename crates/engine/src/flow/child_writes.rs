//! Keeps child rows that are written by calls of their own from being doubled or forgotten.
//!
//! A write to children always starts from those that exist, so sending it again creates only what is still missing.
//! That is the child's look-up, and like any other it proves nothing until the `lag` has passed. Say we post a line
//! to order 7, and the ERP lists it only 30 seconds later. A second write in that time would post it again, and a
//! read would take it for deleted. So until then, order 7's children are neither written nor believed.
//!
//! A create makes only the parent. In a hub flow the children are then due like any other value that the view lacks.
//! A direct flow has no view, and remembers here which of its items are still without their children.

use std::collections::{BTreeMap, BTreeSet};

use crosstie_model::{
    Moment, Text,
    flow::{DirectFlow, Endpoint, Filter},
};
use minicbor::{Decode, Encode};
use serde_json::Value as Json;

use super::{Counterpart, ItemDecision, PreparedWrite, WriteAction, decide_item};

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct ChildWrites {
    /// By the parent's ID, when the last calls for its children ended. It is None while they are being made.
    #[n(0)]
    recent: BTreeMap<Text, Option<Moment>>,
    /// The keys of a direct flow's items whose creates have begun and whose children have not been written, each
    /// with the number of the run that began it.
    #[n(1)]
    unfinished: BTreeMap<Text, i64>,
    /// The parents for which a call has timed out in this run. The server may still be working on it.
    #[cbor(skip)]
    timed_out: BTreeSet<Text>,
    /// The parents whose children were not believed when this run last asked for their rows.
    #[cbor(skip)]
    unbelieved: BTreeSet<Text>,
    #[cbor(skip)]
    run_started_at: Option<Moment>,
}

impl ChildWrites {
    /// Why this parent's children cannot be written now. `relies_on_read` says that only the run's read can have shown
    /// a user's edits to them. If that read did not believe them, a write would overwrite such an edit unseen.
    pub fn reason_to_wait(
        &self,
        endpoint: &Endpoint,
        parent: &str,
        now: Moment,
        relies_on_read: bool,
    ) -> Option<String> {
        if self.timed_out.contains(parent.trim()) {
            return Some(
                "a call for its child rows has timed out, so the next run looks at them again".into(),
            );
        }
        // The lag may have run out since then, but a write would still overwrite an edit that was in that answer.
        if self.unbelieved.contains(parent.trim()) && self.unseen_until(endpoint, parent, now).is_none() {
            return Some("it waits until its child rows have been read again".into());
        }
        let until = self.unseen_until(
            endpoint,
            parent,
            self.run_started_at.filter(|_| relies_on_read).unwrap_or(now),
        )?;
        Some(format!("it waits, since the last write to its child rows may stay unseen until {until}"))
    }

    /// Takes the children out of a row if, at the time when it was asked for, they may have lacked a write. Returns
    /// whether it did.
    pub fn hide_lagging(&self, endpoint: &Endpoint, row: &mut Json, asked_at: Moment) -> bool {
        let is_lagging = !self.recent.is_empty()
            && endpoint.id.id(row).is_some_and(|id| self.unseen_until(endpoint, id, asked_at).is_some());
        is_lagging.then(|| endpoint.take_children(row)).is_some()
    }

    /// [`Self::hide_lagging`] for a row that was asked for by its ID, as it is before a write.
    pub fn hide_lagging_answer(&mut self, endpoint: &Endpoint, row: &mut Json, asked_at: Moment) {
        let is_hidden = self.hide_lagging(endpoint, row, asked_at);
        match endpoint.id.id(row).map(|id| Text::from(id.trim())) {
            Some(id) if is_hidden => _ = self.unbelieved.insert(id),
            Some(id) => _ = self.unbelieved.remove(&id),
            None => {}
        }
    }

    fn unseen_until(&self, endpoint: &Endpoint, parent: &str, now: Moment) -> Option<Moment> {
        let ended = self.recent.get(parent.trim())?.unwrap_or(now);
        Some(ended.after(endpoint.child_lag())).filter(|&until| now < until)
    }

    /// Notes that calls for these parents' children are about to be made. Returns whether the state must be stored
    /// first, in case the process dies during them.
    pub fn begin<'p>(&mut self, endpoint: &Endpoint, parents: impl Iterator<Item = &'p Text>) -> bool {
        if !endpoint.child_lag().is_zero() {
            self.recent.extend(parents.map(|parent| (parent.trim().into(), None)));
        }
        self.recent.values().any(Option::is_none)
    }

    /// Ends what [`Self::begin`] began.
    pub fn end(&mut self, now: Moment) {
        self.recent.values_mut().for_each(|ended| _ = ended.get_or_insert(now));
    }

    /// The last run may have died, and its calls may have been made at any time until now.
    pub fn start_run(&mut self, endpoint: &Endpoint, now: Moment) {
        let lag = endpoint.child_lag();
        self.recent.retain(|_, ended| now < ended.get_or_insert(now).after(lag));
        self.run_started_at = Some(now);
    }

    pub fn note_timeout(&mut self, parent: &str) {
        self.timed_out.insert(parent.trim().into());
    }

    /// Store the state between this and the create of the item's parent.
    pub fn begin_item(&mut self, key: &Text, run: i64) {
        self.unfinished.insert(key.clone(), run);
    }

    /// Call it once the item's children have been written, or it has no row. Returns the run that began it.
    pub fn end_item(&mut self, key: &str) -> Option<i64> {
        self.unfinished.remove(key)
    }

    pub fn is_unfinished(&self, key: &str) -> bool {
        self.unfinished.contains_key(key)
    }

    /// Like [`decide_item`], but an unfinished item is not discarded just because its row exists. Under the filter
    /// `not_exist_only`, an order would otherwise never get its lines.
    pub fn decide_item(
        &self,
        flow: &DirectFlow,
        (key, item): (&str, &Json),
        counterpart: &dyn Fn(usize, &str) -> Counterpart,
    ) -> ItemDecision {
        let usual = decide_item(flow, item, counterpart);
        if usual != ItemDecision::Discard || !self.is_unfinished(key) {
            return usual;
        }
        let subject = flow.subject().and_then(|subject| subject.source_field.id(item));
        let Some(Counterpart::Known(row)) = subject.map(|id| counterpart(0, id)) else { return usual };
        let before_create = |index: usize, id: &str| match flow.cross_references[index].filter {
            Filter::NotExistOnly => Counterpart::Absent,
            _ => counterpart(index, id),
        };
        match decide_item(flow, item, &before_create) {
            ItemDecision::Send(prepared) => {
                ItemDecision::Send(PreparedWrite { action: WriteAction::Update(row), ..prepared })
            }
            other => other,
        }
    }
}
