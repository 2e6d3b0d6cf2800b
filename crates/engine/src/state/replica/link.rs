//! The tie between one entity of a source and its record.

use crosstie_model::{EntryId, FieldId, Fields, Moment, RecordId, Text, TransactionId};
use minicbor::{Decode, Encode};

use crate::{Clock, ClockSkew, Digest, RowEvidence, Scoring};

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
    /// The values that this entity has contributed as news, as opposed to those that it was sent. A split rebuilds
    /// records from these.
    #[n(3)]
    pub given: Fields,
    #[n(4)]
    pub clock: Clock,
    /// The last entity that was read against this link.
    #[n(5)]
    pub last: Option<TransactionId>,
    /// That entity's digest, for as long as reading the same entity again could change nothing. An entity with this
    /// digest is answered as unchanged without its record being read.
    #[n(6)]
    digest: Option<Digest>,
    #[n(7)]
    pub quarantined: Option<Box<QuarantinedEdits>>,
    #[n(8)]
    pub last_move: Option<LinkMove>,
    #[n(9)]
    pub row: Option<RowEvidence>,
    /// The last true time before the entity's clock leapt ahead, to go back to if the leap proves false.
    #[n(10)]
    pub before_leap: Option<Moment>,
    /// The entity that its last delete said it was merged into. That delete may have been ignored at the time, and
    /// be applied later.
    #[n(11)]
    pub merged_into: Option<Box<Identity>>,
    /// The link was taken over from an entity that was merged into this one. Until this one has been read, the view
    /// is still of the other.
    #[n(12)]
    #[cbor(default)]
    pub is_inherited: bool,
    /// When a flow last deleted its row, by the hub's clock.
    #[n(13)]
    pub deleted_by_flow: Option<Moment>,
    /// The fields in which its row has a code that its flow does not know. They are not sent, since that would
    /// overwrite a value that the hub has never understood.
    #[n(14)]
    #[cbor(default)]
    pub has_unknown_code: Vec<FieldId>,
}

/// The last merge or split that moved a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct LinkMove {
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

/// The edits of a linked entity that sit in quarantine.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct QuarantinedEdits {
    /// The edits, in the source's terms. These fields are not sent, since that would overwrite them at their
    /// source.
    #[n(0)]
    pub news: Fields,
    /// The fields whose quarantined values are out of date, because the record or a write has had newer ones since.
    #[n(1)]
    pub overtaken: Vec<FieldId>,
    /// What the source holds in the fields whose news is a steward's correction.
    #[n(2)]
    #[cbor(default)]
    pub uncorrected: Fields,
    /// Set while the entity may belong to another record altogether. Nothing at all is written to it meanwhile.
    #[n(3)]
    pub doubted_in: Option<EntryId>,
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
            quarantined: None,
            last_move: None,
            row: None,
            before_leap: None,
            merged_into: None,
            is_inherited: false,
            has_unknown_code: Vec::new(),
            deleted_by_flow: None,
        }
    }

    pub fn digest(&self) -> Option<Digest> {
        self.digest
    }

    /// Records that the view now holds all that this entity says.
    pub(crate) fn remember_digest(&mut self, digest: Digest) {
        self.digest = Some(digest);
    }

    /// Has the next entity read in full, even if it is the same as the last. A change to the view does this by itself.
    pub(crate) fn forget_digest(&mut self) {
        self.digest = None;
    }

    /// Gives the link to another ID of the same source.
    pub(crate) fn change_identity(&mut self, identity: Identity) {
        (self.identity, self.digest) = (identity, None);
    }

    /// Protects edits that wait in quarantine. The next entity must be read in full, so that it supersedes their entry.
    pub(crate) fn protect_edits(&mut self, edits: QuarantinedEdits) {
        (self.quarantined, self.digest) = (Some(Box::new(edits)), None);
    }

    /// Replaces what a flow knows of the row, until the flow next reads that row in full.
    pub(crate) fn replace_row_evidence(&mut self, row: RowEvidence) {
        (self.row, self.digest) = (Some(row), None);
    }

    /// Call this before a time of the source's is noted or compared. See [`Clock::distrust_future`].
    pub(crate) fn distrust_future(&mut self, given: Option<Moment>, now: Moment) {
        let is_true = |at: &Moment| ClockSkew::of(*at, now) == ClockSkew::None;
        let Some(before) = self.before_leap else {
            if given.is_some_and(|at| !is_true(&at)) {
                self.before_leap = self.clock.fields.iter().map(|(_, &at)| at).filter(is_true).max();
            }
            return self.clock.distrust_future(given, now);
        };
        let doubted = self.clock.clone();
        self.clock.distrust_future(given, now);
        if self.clock != doubted {
            // Nobody knows when the wrongly stamped change was made, but it was after the last true time.
            let after = Moment(before.0 + 1);
            doubted.fields.iter().for_each(|(field, &at)| self.clock.note(field, at.min(after)));
            self.clock.upserted = self.clock.upserted.max(doubted.upserted.min(Some(after)));
            self.before_leap = None;
        }
    }
}
