use crosstie_model::{
    DeliveryId, EntryId, FieldId, Fields, Moment, RecordId, SourceId, Text, TransactionId, Value,
};
use minicbor::{Decode, Encode};

use super::{Entry, Op, Outbox, RowEvidence, Scoring, coded};

/// One source's copy of a record: whether there is one, what it holds, and what it is due.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Replica {
    #[n(0)]
    pub number: ReplicaNumber,
    #[n(1)]
    pub source: SourceId,
    #[n(2)]
    pub presence: Presence,
    /// What the source is known to hold, with references in its own IDs. A field that is not here is unknown.
    #[n(3)]
    pub view: Fields,
    /// Whether the source has sent or acknowledged the record's delete.
    #[n(4)]
    pub took_delete: bool,
    #[n(5)]
    pub outbox: Outbox,
    #[n(6)]
    pub friction: Fields<Friction>,
    /// The written fields that neither an acknowledgement nor an entity has shown since, each with what it may
    /// have held before. That is nothing for a create.
    #[n(7)]
    #[cbor(default)]
    pub unconfirmed: Fields<Vec<Value>>,
    /// It is absent because its ID went or seemed to be on another thing, and `view` is what its row held until then.
    #[n(8)]
    #[cbor(default)]
    pub(crate) has_lost_row: bool,
}

/// Tells a record's replicas apart. It is never used twice in one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct ReplicaNumber(pub u32);

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub enum Presence {
    /// The source has no copy that the hub knows of.
    #[n(0)]
    Absent,
    /// It took the create and has not said under which ID. These are the record's values as they were sent.
    #[n(1)]
    AwaitingLink(#[n(0)] Fields),
    #[n(2)]
    Linked(#[n(0)] Box<Link>),
    /// It only receives, and keeps its copy under the record's ID.
    #[n(3)]
    Mirrored,
    /// It deleted its copy, and wants no other.
    #[n(4)]
    Declined,
}

/// An entity's ID as its source spells it, and in the form in which it is compared.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Identity {
    #[n(0)]
    pub id: Text,
    #[n(1)]
    pub key: Text,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Link {
    #[n(0)]
    pub identity: Identity,
    #[n(1)]
    pub origin: LinkOrigin,
    #[n(2)]
    pub since: Moment,
    /// The news that this entity has brought, apart from what it was sent.
    #[n(3)]
    pub given: Fields,
    #[n(4)]
    pub clock: Clock,
    /// The last entity that was read against this link.
    #[n(5)]
    pub last: Option<TransactionId>,
    /// That entity's digest, for as long as reading it again could change nothing.
    #[n(6)]
    pub digest: Option<Digest>,
    #[n(7)]
    pub waiting: Option<Box<Waiting>>,
    #[n(8)]
    pub joined: Option<Joined>,
    #[n(9)]
    pub row: Option<RowEvidence>,
    /// The last true time before the entity's clock leapt ahead, to go back to if the leap proves false.
    #[n(10)]
    pub before_leap: Option<Moment>,
    /// The survivor that its last delete named. That delete may have been ignored, and be taken up later.
    #[n(11)]
    pub merged_into: Option<Box<Identity>>,
    /// It was the link of an entity that was merged into this one, which has not been read against it yet.
    #[n(12)]
    #[cbor(default)]
    pub is_inherited: bool,
    /// When a flow last deleted its row, by the hub's clock.
    #[n(13)]
    pub deleted_by_flow: Option<Moment>,
}

/// The last merge or split that moved a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Joined {
    #[n(0)]
    pub from: RecordId,
    #[n(1)]
    pub at: Moment,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(flat)]
pub enum LinkOrigin {
    #[n(0)]
    Created,
    /// By the match rule with this description.
    #[n(1)]
    Matched(#[n(0)] Text),
    /// The entity named the record.
    #[n(2)]
    Named,
    #[n(3)]
    Acknowledged,
    /// A steward chose the record.
    #[n(4)]
    Chosen,
    /// By the learned matcher.
    #[n(5)]
    Scored(#[n(0)] Box<Scoring>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Digest(#[cbor(with = "minicbor::bytes")] pub [u8; 16]);

impl Digest {
    pub(crate) fn of(content: &impl Encode<()>) -> Self {
        let mut bytes = Vec::with_capacity(512);
        minicbor::encode(content, &mut bytes).expect("writing to memory cannot fail");
        let mut digest = [0; 16];
        digest.copy_from_slice(&blake3::hash(&bytes).as_bytes()[..16]);
        Self(digest)
    }
}

/// The edits of a linked entity that sit in quarantine.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Waiting {
    /// Sending these fields would overwrite the edits at their source.
    #[n(0)]
    pub news: Fields,
    /// The record has had newer values for these since.
    #[n(1)]
    pub overtaken: Vec<FieldId>,
    /// What the source holds in the fields whose news is a steward's correction.
    #[n(2)]
    #[cbor(default)]
    pub uncorrected: Fields,
    /// Set while the entity may be another record altogether, so that nothing at all is written to it.
    #[n(3)]
    pub doubted_in: Option<EntryId>,
}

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
pub(crate) enum Lead {
    /// No more than two well-kept clocks differ by.
    None,
    /// Up to a minute.
    Seconds,
    /// Up to a day. The clock may always be so, for instance because it gives local time as UTC.
    Hours,
    Days,
}

impl Lead {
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
    /// Forgets the times that lie in the future, once the source gives a more believable one. A row that was stamped
    /// 2099 would otherwise make every true time stale. A clock that always runs ahead still orders its own entities.
    pub(crate) fn distrust_future(&mut self, given: Option<Moment>, now: Moment) {
        let Some(given) = given.map(|at| Lead::of(at, now)) else { return };
        let is_wrong = |at: &mut Moment| match Lead::of(*at, now) {
            Lead::None | Lead::Seconds => false,
            Lead::Hours => given == Lead::None,
            Lead::Days => given != Lead::Days,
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

/// The delete of an entity that has no link.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Tombstone {
    /// None where its record was purged.
    #[n(0)]
    pub transaction: Option<TransactionId>,
    #[n(1)]
    pub at: Option<Moment>,
    /// The delivery then in flight, whose acknowledgement may yet name this entity.
    #[n(2)]
    pub delivery: Option<DeliveryId>,
    /// The entity that its source merged it into, for which its ID now stands.
    #[n(3)]
    pub merged_into: Option<Identity>,
    /// The record that was restored under another ID of this source's. The old ID still stands for it.
    #[n(4)]
    pub copy_of: Option<RecordId>,
}

/// The signs that a source will not hold what it is sent in one field.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Friction {
    /// An update was delivered, and the source has said nothing of the field since.
    #[n(0)]
    pub unanswered: bool,
    /// Deliveries running that were each followed by news.
    #[n(1)]
    pub bounces: u8,
    /// Times running that rankings refused the value in `last_refused`.
    #[n(2)]
    pub refusals: u8,
    #[n(3)]
    pub last_refused: Value,
    #[n(4)]
    pub dispute: Option<Box<Dispute>>,
    /// Times running that the source took a delivery, and then went back to the value that it had given.
    #[n(5)]
    #[cbor(default)]
    pub reverts: u8,
    /// A delivery has been made since the last of those.
    #[n(6)]
    #[cbor(default)]
    pub is_written_since_revert: bool,
    /// The value whose write was not taken, and is being tried once more.
    #[n(7)]
    pub retried: Option<Box<Repeated>>,
    /// The value that was last dropped as stale, unless the source has sent the field in time since.
    #[n(8)]
    pub stale: Option<Box<Repeated>>,
}

/// A value to look out for a second time.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Repeated {
    #[n(0)]
    pub value: Value,
    /// One conflict is enough, however often it comes.
    #[n(1)]
    pub is_listed: bool,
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

impl Link {
    pub(crate) fn new(identity: Identity, origin: LinkOrigin, since: Moment) -> Self {
        Self {
            identity,
            origin,
            since,
            given: Fields::default(),
            clock: Clock::default(),
            last: None,
            digest: None,
            waiting: None,
            joined: None,
            row: None,
            before_leap: None,
            merged_into: None,
            is_inherited: false,
            deleted_by_flow: None,
        }
    }

    /// Call this before a time of the source's is noted or compared. See [`Clock::distrust_future`].
    pub(crate) fn distrust_future(&mut self, given: Option<Moment>, now: Moment) {
        let is_true = |at: &Moment| Lead::of(*at, now) == Lead::None;
        let Some(before) = self.before_leap else {
            if given.is_some_and(|at| !is_true(&at)) {
                self.before_leap = self.clock.fields.iter().map(|(_, &at)| at).filter(is_true).max();
            }
            return self.clock.distrust_future(given, now);
        };
        let doubted = self.clock.clone();
        self.clock.distrust_future(given, now);
        if self.clock != doubted {
            // Whenever the wrongly stamped change was made, it was after that time.
            let after = Moment(before.0 + 1);
            doubted.fields.iter().for_each(|(field, &at)| self.clock.note(field, at.min(after)));
            self.clock.upserted = self.clock.upserted.max(doubted.upserted.min(Some(after)));
            self.before_leap = None;
        }
    }
}

impl Replica {
    /// An edit that waited is no longer protected. The view takes what the source holds, so that it is written over.
    /// `edited` has the times of the entity that waits. If a write has come since, the view is right as it is.
    pub(crate) fn give_up_edit(&mut self, field: FieldId, edited: &Clock) {
        let is_overwritten = self.is_written_since(field, edited);
        let Some(waiting) = self.link_mut().and_then(|link| link.waiting.as_mut()) else { return };
        let Some(news) = waiting.news.remove(field) else { return };
        let held = waiting.uncorrected.remove(field).unwrap_or(news);
        waiting.overtaken.push(field);
        if !is_overwritten && held != *self.view.value(field) {
            self.unconfirmed.remove(field);
            self.view.set(field, held);
        }
    }

    /// Whether the field was written after its time in this clock, which is that of an entity that has waited.
    pub(crate) fn is_written_since(&self, field: FieldId, clock: &Clock) -> bool {
        clock.fields.get(field).zip(self.link()).is_some_and(|(&at, link)| link.clock.has_later(field, at))
    }

    pub(crate) fn new(source: SourceId, presence: Presence) -> Self {
        Self {
            number: ReplicaNumber(0),
            source,
            presence,
            view: Fields::default(),
            took_delete: false,
            outbox: Outbox::default(),
            friction: Fields::default(),
            unconfirmed: Fields::default(),
            has_lost_row: false,
        }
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
        match (&self.presence, &self.outbox.flight) {
            (Presence::AwaitingLink(golden), _) => Some(golden),
            (Presence::Absent, Some(flight)) if flight.op == Op::Create => Some(&flight.golden),
            _ => None,
        }
    }

    /// Whether the source has taken the record's delete, or may be doing so now.
    pub(crate) fn may_lack_copy(&self) -> bool {
        self.took_delete || self.outbox.flight.as_ref().is_some_and(|flight| flight.op == Op::Delete)
    }

    /// Whether the copy is known to have been deleted after the change that waits in this entry, or is being deleted now.
    pub(crate) fn is_deleted_since(&self, entry: &Entry, now: Moment) -> bool {
        let (deleted, mut clock) = (self.link().and_then(|link| link.clock.deleted), entry.clock.clone());
        clock.distrust_future(deleted, now);
        // Whatever a time in the future says, the change was made before it arrived.
        let changed = entry.clock.upserted.map(|_| clock.upserted.unwrap_or(entry.opened_at));
        self.may_lack_copy() && (changed.is_some() && deleted > changed || !self.took_delete)
    }

    /// What the update or restore in flight writes to this field.
    pub(crate) fn being_written(&self, field: FieldId) -> Option<&Value> {
        self.outbox.flight.as_ref().filter(|flight| flight.op != Op::Create)?.values.get(field)
    }

    pub fn dispute(&self, field: FieldId) -> Option<&Dispute> {
        self.friction.get(field)?.dispute.as_deref()
    }

    pub fn disputes(&self) -> impl Iterator<Item = (FieldId, &Dispute)> {
        self.friction.iter().filter_map(|(field, friction)| Some((field, friction.dispute.as_deref()?)))
    }

    /// The view has changed by another path than an entity, so the next entity must be read in full.
    pub(crate) fn forget_digest(&mut self) {
        if let Some(link) = self.link_mut() {
            link.digest = None;
        }
    }
}
