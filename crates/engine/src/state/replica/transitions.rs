//! Every way in which a replica's state changes. Each method does all that its change implies.

use crosstie_model::{FieldId, Fields, SourceId};

use super::{Link, LinkMove, Presence, Replica, ReplicaNumber};
use crate::{Clock, InFlightWrite, Instruction, Op, Outbox};

impl Replica {
    /// A replica that is `Absent`. It gets its number when a record adopts it.
    pub(crate) fn absent(source: SourceId) -> Self {
        Self {
            number: ReplicaNumber(0),
            source,
            presence: Presence::Absent,
            view: Fields::default(),
            took_delete: false,
            outbox: Outbox::default(),
            dispute_counters: Fields::default(),
            unconfirmed: Fields::default(),
            has_lost_row: false,
        }
    }

    /// A replica that is `Declined`, to take the place of a source's last link.
    pub(crate) fn declined(source: SourceId) -> Self {
        Self { presence: Presence::Declined, ..Self::absent(source) }
    }

    /// A replica that is `LostRow`, to take the place of a link whose row held these values.
    pub(crate) fn with_lost_row(source: SourceId, view: Fields) -> Self {
        Self { view, has_lost_row: true, ..Self::absent(source) }
    }

    /// Its request has been fetched. A lost row is given up, since a create now takes its place.
    pub(crate) fn begin_write(&mut self, write: InFlightWrite) {
        if std::mem::take(&mut self.has_lost_row) {
            self.view = Fields::default();
        }
        if write.op == Op::Restore {
            // What the source held before the delete is gone. The digest stays until the acknowledgement, so an
            // export from before the delete that is sent again meanwhile changes nothing.
            self.view.retain(|field, _| write.values.contains(field));
        }
        self.outbox.in_flight = Some(Box::new(write));
    }

    /// To `AwaitingLink`: a contributing source has acknowledged a create with these values of the record.
    pub(crate) fn await_link(&mut self, sent: Fields) {
        self.presence = Presence::AwaitingLink(sent);
    }

    /// To `Linked`: an entity or an acknowledgement has named the copy. If its create is still in flight, the
    /// source is taken to hold what that carries.
    pub(crate) fn attach_link(&mut self, link: Link) {
        if let (Presence::Absent, Some(write)) = (&self.presence, &self.outbox.in_flight) {
            self.view = write.values.clone();
        }
        self.presence = Presence::Linked(Box::new(link));
    }

    /// To `Mirrored`: a source that only receives has acknowledged a create.
    pub(crate) fn mark_mirrored(&mut self) {
        self.presence = Presence::Mirrored;
    }

    /// To `Deleted` or `MirrorDeleted`. The view stays, so that a late echo of an earlier write is still no news.
    pub(crate) fn mark_deleted(&mut self) {
        self.took_delete = true;
    }

    /// Back to `Linked` or `Mirrored`: the source has taken a restore, or has shown that it has the copy.
    pub(crate) fn mark_restored(&mut self) {
        self.took_delete = false;
    }

    /// To `Absent`: the copy was never made, or is to be made anew. All that was known of it is forgotten.
    pub(crate) fn forget_copy(&mut self) {
        self.presence = Presence::Absent;
        (self.view, self.unconfirmed, self.dispute_counters) = Default::default();
    }

    /// A steward asks for the record to be sent again. A source with no usable copy is then due a create, and one
    /// that has deleted its copy of an ended record is due the delete once more.
    pub(crate) fn resend(&mut self, is_record_live: bool) {
        if matches!(self.presence, Presence::AwaitingLink(_) | Presence::Declined) {
            self.forget_copy();
        }
        self.took_delete &= is_record_live;
        self.dispute_counters = Fields::default();
        self.outbox.failure = None;
        self.outbox.instruction = Some(Instruction::Resend);
    }

    /// Readies it for another record, in a merge or a split. Whatever refers to the versions of the old record is
    /// forgotten.
    pub(crate) fn moved(mut self, last_move: LinkMove) -> Self {
        (self.outbox.failure, self.outbox.instruction) = (None, None);
        if let Some(write) = &mut self.outbox.in_flight {
            (write.version, write.displaced) = Default::default();
        }
        if let Some(link) = self.link_mut() {
            link.last_move = Some(last_move);
            link.forget_digest();
        }
        self
    }

    /// Its entity has turned out to be the echo of this create. In the fields that the echo left out, the source
    /// holds what the create delivered.
    pub(crate) fn inherit_create(&mut self, create: &Replica) {
        for (field, delivered) in create.view.iter() {
            if !self.view.contains(field) {
                self.view.set(field, delivered.clone());
                if let Some(before) = create.unconfirmed.get(field) {
                    self.unconfirmed.set(field, before.clone());
                }
            }
        }
        self.dispute_counters = create.dispute_counters.clone();
        self.forget_digest();
    }

    /// Stops protecting a quarantined edit. The view takes the value that the source holds, so that the record's
    /// value is sent over it.
    ///
    /// `edited` has the times of the quarantined entity. If the hub has written the field since then, the source no
    /// longer holds the edit, and the view is right as it is.
    pub(crate) fn give_up_edit(&mut self, field: FieldId, edited: &Clock) {
        let is_overwritten = self.is_written_since(field, edited);
        let Some(waiting) = self.link_mut().and_then(|link| link.quarantined.as_mut()) else { return };
        let Some(news) = waiting.news.remove(field) else { return };
        let held = waiting.uncorrected.remove(field).unwrap_or(news);
        waiting.overtaken.push(field);
        if !is_overwritten && held != *self.view.value(field) {
            self.unconfirmed.remove(field);
            self.view_mut().set(field, held);
            // The entity may turn out to be no echo of the create in flight. Its view then keeps only what it has reported.
            let create = self.outbox.in_flight.as_mut().filter(|write| write.op == Op::Create);
            create.into_iter().for_each(|create| create.reported.set(field, ()));
        }
    }

    /// Forgets the values that it keeps of earlier writes, in order to judge their echoes.
    pub(crate) fn forget_past_writes(&mut self) {
        (self.dispute_counters, self.unconfirmed, self.outbox.unanswered) = Default::default();
    }

    /// For a purge. It leaves only what it takes to send a delete, and to take the acknowledgement of a write in
    /// flight.
    pub(crate) fn erase_values(&mut self) {
        self.forget_past_writes();
        *self.view_mut() = Fields::default();
        self.outbox.waivers = Vec::new();
        self.outbox.failure.iter_mut().for_each(|failure| failure.error = crate::steward::ERASED.into());
        if let Some(write) = &mut self.outbox.in_flight {
            (write.values, write.golden, write.displaced, write.presumed_seen, write.tidied) =
                Default::default();
        }
        match &mut self.presence {
            Presence::Linked(link) => (link.given, link.quarantined) = Default::default(),
            Presence::AwaitingLink(sent) => *sent = Fields::default(),
            Presence::Absent | Presence::Mirrored | Presence::Declined => {}
        }
    }
}
