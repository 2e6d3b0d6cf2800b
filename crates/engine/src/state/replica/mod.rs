//! One source's copy of a record, and the states that it can be in.
//!
//! The fields that make up the state are private. [`Replica::state`] reads them, and only the methods in
//! `transitions.rs` change them. `docs/contributing/replica-states.md` has the table.

mod disputes;
mod link;
mod transitions;

use crosstie_model::{EntryId, FieldId, Fields, Moment, SourceId, Value};
use disputes::DisputeCounters;
pub use disputes::{Dispute, DisputeKind};
pub use link::{Identity, Link, LinkMove, LinkOrigin, QuarantinedEdits};
use minicbor::{Decode, Encode};

use super::{Clock, Entry, Op, Outbox, RowEvidence};

/// One source's copy of a record: whether there is one, what it holds, and what it is due.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Replica {
    #[n(0)]
    pub number: ReplicaNumber,
    #[n(1)]
    pub source: SourceId,
    #[n(2)]
    presence: Presence,
    #[n(3)]
    view: Fields,
    /// Whether the source has sent or acknowledged the record's delete.
    #[n(4)]
    took_delete: bool,
    #[n(5)]
    pub outbox: Outbox,
    #[n(6)]
    dispute_counters: Fields<DisputeCounters>,
    /// The fields that the hub has written, and that neither an acknowledgement nor an entity has shown since. Each
    /// has the values that the source may have held before, of which a create has none.
    #[n(7)]
    #[cbor(default)]
    pub(crate) unconfirmed: Fields<Vec<Value>>,
    /// See [`ReplicaState::LostRow`].
    #[n(8)]
    #[cbor(default)]
    has_lost_row: bool,
}

/// Tells a record's replicas apart. It is never used twice in one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct ReplicaNumber(pub u32);

/// The stored part of a [`ReplicaState`] that says whether the source has a copy, and under which ID.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
enum Presence {
    #[n(0)]
    Absent,
    #[n(1)]
    AwaitingLink(#[n(0)] Fields),
    #[n(2)]
    Linked(#[n(0)] Box<Link>),
    #[n(3)]
    Mirrored,
    #[n(4)]
    Declined,
}

/// What the source has of the record. A write that is in flight changes this only when it is acknowledged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplicaState<'r> {
    /// The source has no copy that the hub knows of.
    Absent,
    /// The link was given up, because its ID has gone or seems to be on another thing. The row may turn up again,
    /// and is then recognised by these values, which it held.
    LostRow(&'r Fields),
    /// The source took a create, and has not said under which ID. These are the record's values as they were sent.
    AwaitingLink(&'r Fields),
    /// The source has a copy under an ID of its own.
    Linked(&'r Link),
    /// The source has sent or acknowledged the delete of that copy. The link stays, for a restore and for late echoes.
    Deleted(&'r Link),
    /// The source only receives, and keeps its copy under the record's ID.
    Mirrored,
    /// Such a source has acknowledged the delete of its copy.
    MirrorDeleted,
    /// The source's copy was deleted or unlinked while the record lived on, and it is sent no other.
    Declined,
}

impl Replica {
    pub fn state(&self) -> ReplicaState<'_> {
        match &self.presence {
            Presence::Absent if self.has_lost_row => ReplicaState::LostRow(&self.view),
            Presence::Absent => ReplicaState::Absent,
            Presence::AwaitingLink(sent) => ReplicaState::AwaitingLink(sent),
            Presence::Linked(link) if self.took_delete => ReplicaState::Deleted(link),
            Presence::Linked(link) => ReplicaState::Linked(link),
            Presence::Mirrored if self.took_delete => ReplicaState::MirrorDeleted,
            Presence::Mirrored => ReplicaState::Mirrored,
            Presence::Declined => ReplicaState::Declined,
        }
    }

    /// Whether the source has no copy and may be sent one: it is `Absent` or `LostRow`.
    pub fn is_absent(&self) -> bool {
        self.presence == Presence::Absent
    }

    /// Whether it is `Mirrored` or `MirrorDeleted`.
    pub fn is_mirror(&self) -> bool {
        self.presence == Presence::Mirrored
    }

    /// Whether the source has sent or acknowledged the delete: it is `Deleted` or `MirrorDeleted`.
    pub fn is_deleted(&self) -> bool {
        self.took_delete
    }

    pub(crate) fn is_awaiting_link(&self) -> bool {
        matches!(self.presence, Presence::AwaitingLink(_))
    }

    /// What the source is known to hold, with references in its own IDs. A field that is not here is unknown.
    pub fn view(&self) -> &Fields {
        &self.view
    }

    /// The only way to change the view. It drops the link's digest, because the entity that was no news against the
    /// old view may be news against the new one.
    pub(crate) fn view_mut(&mut self) -> &mut Fields {
        self.forget_digest();
        &mut self.view
    }

    /// See [`Link::forget_digest`].
    pub(crate) fn forget_digest(&mut self) {
        self.link_mut().into_iter().for_each(Link::forget_digest);
    }

    /// The values of `AwaitingLink`, for a purge or a new model to rewrite.
    pub(crate) fn awaited_create_mut(&mut self) -> Option<&mut Fields> {
        match &mut self.presence {
            Presence::AwaitingLink(sent) => Some(sent),
            _ => None,
        }
    }

    /// The edits of its entity that wait in quarantine.
    pub(crate) fn quarantined_edits(&self) -> Option<&QuarantinedEdits> {
        self.link()?.quarantined.as_deref()
    }

    /// What a flow has seen of its row.
    pub(crate) fn row_evidence(&self) -> Option<RowEvidence> {
        self.link()?.row
    }

    /// The entry in which its entity waits because it may belong to another record.
    pub(crate) fn doubted_in(&self) -> Option<EntryId> {
        self.link()?.quarantined.as_ref()?.doubted_in
    }

    /// Whether a delete has had no answer yet, or an error. It may have been made all the same.
    pub(crate) fn has_tried_delete(&self) -> bool {
        let Outbox { in_flight: write, failure, .. } = &self.outbox;
        let mut tried = write.iter().map(|write| write.op).chain(failure.iter().map(|failure| failure.op));
        !self.took_delete && tried.any(|op| op == Op::Delete)
    }

    /// Whether a flow has read the row again after the source took its delete.
    pub fn has_outlived_delete(&self) -> bool {
        self.took_delete && self.link().and_then(|link| link.row).is_some_and(|row| row.has_outlived_delete)
    }

    /// Whether the field was written after its time in this clock, which is that of an entity that has waited.
    pub(crate) fn is_written_since(&self, field: FieldId, clock: &Clock) -> bool {
        clock.fields.get(field).zip(self.link()).is_some_and(|(&at, link)| link.clock.has_later(field, at))
    }

    pub fn link(&self) -> Option<&Link> {
        match &self.presence {
            Presence::Linked(link) => Some(link),
            _ => None,
        }
    }

    pub(crate) fn link_mut(&mut self) -> Option<&mut Link> {
        match &mut self.presence {
            Presence::Linked(link) => Some(link),
            _ => None,
        }
    }

    /// The record's values as they went out in a create whose entity has not been seen yet.
    pub fn unclaimed_create(&self) -> Option<&Fields> {
        match (&self.presence, &self.outbox.in_flight) {
            (Presence::AwaitingLink(golden), _) => Some(golden),
            (Presence::Absent, Some(write)) if write.op == Op::Create => Some(&write.golden),
            _ => None,
        }
    }

    /// Whether the source has taken the record's delete, or may be doing so now.
    pub(crate) fn may_lack_copy(&self) -> bool {
        self.took_delete || self.outbox.in_flight.as_ref().is_some_and(|write| write.op == Op::Delete)
    }

    /// Whether the source deleted the copy after the change that waits in this entry, or is being sent the delete
    /// now.
    pub(crate) fn is_deleted_since(&self, entry: &Entry, now: Moment) -> bool {
        let (deleted, mut clock) = (self.link().and_then(|link| link.clock.deleted), entry.clock.clone());
        clock.distrust_future(deleted, now);
        // Whatever a time in the future says, the change was made before it arrived.
        let changed = entry.clock.upserted.map(|_| clock.upserted.unwrap_or(entry.opened_at));
        self.may_lack_copy() && (changed.is_some() && deleted > changed || !self.took_delete)
    }

    /// What the update or restore in flight writes to this field.
    pub(crate) fn being_written(&self, field: FieldId) -> Option<&Value> {
        self.outbox.in_flight.as_ref().filter(|write| write.op != Op::Create)?.values.get(field)
    }
}
