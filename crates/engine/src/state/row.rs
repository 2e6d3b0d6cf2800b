//! What a hub flow has seen of a system's rows. It is the evidence for deletes, and against reused IDs.

use crosstie_model::{Moment, Raw, RawEntity, RecordId};
use minicbor::{Decode, Encode};

use super::Link;

/// What a flow has seen of a link's row. A link that came from a loaded file or from `xref set` has none until its
/// flow sees the row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct RowEvidence {
    #[n(0)]
    pub seen: Seen,
    /// The record ID in the row's `key_field`.
    #[n(1)]
    pub key: Option<RecordId>,
    /// A whole read has lacked the row since it was last seen, so its ID may have been given to another.
    #[n(2)]
    pub is_missing: bool,
    /// It went missing while its system looked restored from a backup, so it may have been lost and not deleted.
    #[n(3)]
    #[cbor(default)]
    pub may_be_lost: bool,
    /// It has been read since its delete, so a restore of its record must not create it a second time.
    #[n(4)]
    #[cbor(default)]
    pub has_outlived_delete: bool,
    /// The flow's table or `id` has been changed since the row was last seen, so the same ID may well name another
    /// row.
    #[n(5)]
    #[cbor(default)]
    pub is_rekeyed: bool,
    /// A delete that was sent for it may have been carried out, and its record has been restored since.
    #[n(6)]
    #[cbor(default)]
    pub may_be_deleted: bool,
}

impl Link {
    /// When the row last changed, by its system's clock, as far as a read or the hub's own write has shown.
    pub fn last_changed(&self) -> Option<Moment> {
        self.clock.fields.iter().map(|(_, &at)| at).chain(self.clock.upserted).max()
    }
}

/// From the weakest evidence that the row exists to the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum Seen {
    #[default]
    #[n(0)]
    Never,
    /// It was read by its ID, or came in a webhook. The flow's list may leave it out.
    #[n(1)]
    Alone,
    #[n(2)]
    Listed,
    /// The flow's `deleted` condition became true for it, and that ended its record.
    #[n(3)]
    Deactivated,
}

/// How a hub flow came by an entity. It travels as the directive `_via`, so that it outlasts a queue or a quarantine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    List,
    /// The first list since the hub was restored, where nothing marks the rows that it created after its backup.
    ListAfterRestore,
    /// The first list since the flow's table or `id` was changed, where it lacks IDs that the flow had.
    ListAfterMove,
    /// A list in which IDs have passed from one row to another, for a row that no rule can match.
    ListAfterReload,
    /// A listed row that holds the values of a create in doubt. Its `_record` is that create's, and not its own key.
    Echo,
    /// The row was asked for by its ID.
    Id,
    /// A webhook, or anything else that may be out of date.
    Report,
    /// A list that may be behind shows the row as older than the hub's last write.
    LaggingList,
    /// For a delete: the row is gone.
    Absence,
    /// The row is gone, but the flow does not follow deletes. This only lets a renumbered row take over the link.
    Loss,
    /// A list of rows whose keys have several parts, from a system that is known to have made its deletes. Such a key
    /// comes back whenever the thing is entered again, as when a post gets a tag that it has had before.
    ListByKeys,
    /// A listed row at the end of a table that reuses the IDs of deleted last rows, and unlike what its ID stood for.
    ListAtLastId,
}

impl Via {
    pub const DIRECTIVE: &str = "_via";
    const CODES: [(Self, &str); 12] = [
        (Self::List, "list"),
        (Self::ListAfterRestore, "list_after_restore"),
        (Self::ListAfterMove, "list_after_move"),
        (Self::ListAfterReload, "list_after_reload"),
        (Self::Echo, "echo"),
        (Self::Id, "id"),
        (Self::Report, "report"),
        (Self::LaggingList, "lagging_list"),
        (Self::Absence, "absence"),
        (Self::Loss, "loss"),
        (Self::ListByKeys, "list_by_keys"),
        (Self::ListAtLastId, "list_at_last_id"),
    ];

    pub fn code(self) -> &'static str {
        Self::CODES[self as usize].1
    }

    /// How an entity is marked to have come.
    pub fn of(entity: &RawEntity) -> Option<Self> {
        entity.get(Self::DIRECTIVE).and_then(Raw::as_id).and_then(Self::named)
    }

    pub(crate) fn named(code: &str) -> Option<Self> {
        Self::CODES.iter().find(|(_, known)| *known == code).map(|(via, _)| *via)
    }

    /// Whether the entity is what its system holds now, whatever its time of change says.
    pub fn is_present(self) -> bool {
        !matches!(self, Self::Report | Self::LaggingList)
    }

    pub(crate) fn is_listed(self) -> bool {
        matches!(
            self,
            Self::List
                | Self::ListByKeys
                | Self::ListAtLastId
                | Self::ListAfterRestore
                | Self::ListAfterMove
                | Self::ListAfterReload
                | Self::Echo
        )
    }

    /// Why a row with no link may be one that the hub has already, under another ID.
    pub(crate) fn suspicion(self) -> Option<&'static str> {
        match self {
            Self::ListAfterRestore => Some(
                "It is new since the backup that this hub was restored from, so it may be a copy that the hub \
                 has made of another system's row",
            ),
            Self::ListAfterMove => Some(
                "Its flow reads another table or `id` than it did, and some of the old IDs are gone, so it may \
                 be one of those rows",
            ),
            Self::ListAfterReload => Some(
                "It has no match key, and IDs have passed from one row to another in the same read, so it may be \
                 one of those rows",
            ),
            _ => None,
        }
    }

    /// Says of an entity how it came.
    pub fn mark(self, entity: &mut RawEntity) {
        entity.set(Self::DIRECTIVE, Raw::Text(self.code().into()));
    }
}

impl RowEvidence {
    /// The evidence after a read. Only a list changes the key. Some systems show the key in a single row and not in
    /// their lists. Every write reads its row first, so the next list would then seem to have lost the key.
    pub(crate) fn after_seeing(known: Option<Self>, via: Via, key: Option<RecordId>) -> Self {
        let (seen, key) = match known {
            _ if via.is_listed() => (Seen::Listed, key.filter(|_| via != Via::Echo)),
            Some(known) => (known.seen.clamp(Seen::Alone, Seen::Listed), known.key),
            None => (Seen::Alone, key),
        };
        Self::present(seen, key)
    }

    pub(crate) fn present(seen: Seen, key: Option<RecordId>) -> Self {
        Self { seen, key, ..Self::default() }
    }

    /// The evidence after a write. If the write itself took the row out of the view or query that the flow reads,
    /// the row counts as never seen, so that its absence is not taken for a delete.
    pub(crate) fn after_writing(known: Option<Self>, written: Self) -> Self {
        let most = if written.is_missing { Seen::Never } else { Seen::Listed };
        let known = known.unwrap_or(Self { is_missing: false, ..written });
        Self { seen: known.seen.clamp(written.seen, most), ..known }
    }
}
