//! The golden record, its versions and its conflicts.

use crosstie_model::{
    ConflictId, DeliveryId, FieldId, Fields, Moment, RecordId, Source, SourceId, Text, TransactionId, Value,
};
use minicbor::{Decode, Encode};

use super::{Link, Replica, ReplicaNumber, coded};

/// The golden record, with all that the hub knows of each source's copy of it.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Record {
    #[n(0)]
    pub id: RecordId,
    #[n(1)]
    pub version: u32,
    #[n(2)]
    pub life: Life,
    /// What made the present version.
    #[n(3)]
    pub stamp: Stamp,
    #[n(4)]
    pub slots: Fields<Slot>,
    #[n(5)]
    pub replicas: Vec<Replica>,
    /// How many replicas it has ever had, which is the number of the next.
    #[n(6)]
    pub(crate) replicas_made: u32,
    /// The delivery of creates that was in flight to the source that made this record. Until it is
    /// acknowledged, this record may turn out to be the echo of one of them.
    #[n(7)]
    pub possible_echo: Option<DeliveryId>,
    /// The keys of entities that a steward has separated from this record. No match rule links them to it again.
    #[n(8)]
    pub(crate) separated: Vec<(SourceId, Text)>,
    /// The other records that merges and splits have mixed this one's values with.
    #[n(9)]
    pub(crate) shared_periods: Vec<SharedPeriod>,
    /// For a merged record, the conflicts that its merge listed.
    #[n(10)]
    pub(crate) merge_conflicts: Vec<ConflictId>,
    /// The keys of entities that were once linked to it, by which a purge finds their resolved entries.
    #[n(11)]
    pub(crate) former_links: Vec<(SourceId, Text)>,
    /// What made the first version.
    #[n(12)]
    pub created: Stamp,
    /// While it is end-dated, the source whose delete ended it. It is None for a record that was ended before the
    /// hub stored this.
    #[n(13)]
    pub ended_by: Option<SourceId>,
    /// While it is end-dated or merged, the sources with flows that may still hold a copy.
    #[n(14)]
    #[cbor(default)]
    pub(crate) may_remain_in: Vec<SourceId>,
    /// The parents that it no longer refers to, while a copy of it in a flow's system still does. Their deletes
    /// wait for that copy to be updated.
    #[n(15)]
    #[cbor(default)]
    pub(crate) former_parents: Vec<RecordId>,
    /// Its conflicts that may turn out to be none, once a pending reference in them has resolved.
    #[n(16)]
    #[cbor(default)]
    pub(crate) provisional_conflicts: Vec<ConflictId>,
}

/// Another record, and the time for which it shared values with this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct SharedPeriod {
    #[n(0)]
    pub record: RecordId,
    #[n(1)]
    pub from: Moment,
    #[n(2)]
    pub until: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(flat)]
pub enum Life {
    #[n(0)]
    Live,
    #[n(1)]
    EndDated,
    /// Its ID now stands for the survivor.
    #[n(2)]
    Merged(#[n(0)] RecordId),
    /// Its values and history are erased. It keeps only the links that are still due a delete.
    #[n(3)]
    Purged,
}

/// When a version was made, and by whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Stamp {
    #[n(0)]
    pub at: Moment,
    /// None where the hub made the change itself, as for a new model.
    #[n(1)]
    pub source: Option<SourceId>,
    #[n(2)]
    pub transaction: Option<TransactionId>,
}

/// One field of a record: its value, and who stands behind it.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Slot {
    #[n(0)]
    pub value: Value,
    #[n(1)]
    pub source: SourceId,
    /// None where no one entity brought it, as for a steward's edit.
    #[n(2)]
    pub transaction: Option<TransactionId>,
    /// The sources that gave this value as news, and have sent no other since. It is kept for ranked fields only.
    #[n(3)]
    pub agreement: Vec<SourceId>,
}

/// A version that a later one has replaced. The present version is stored only in the record.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Version {
    #[n(0)]
    pub record: RecordId,
    #[n(1)]
    pub number: u32,
    #[n(2)]
    pub life: Life,
    #[n(3)]
    pub stamp: Stamp,
    #[n(4)]
    pub fields: Fields,
}

/// A value that was replaced or refused although no person and no ranking chose against it. It is listed for a
/// steward.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Conflict {
    #[n(0)]
    pub id: ConflictId,
    #[n(1)]
    pub record: RecordId,
    #[n(2)]
    pub field: FieldId,
    #[n(3)]
    pub kept: Side,
    #[n(4)]
    pub replaced: Side,
    #[n(5)]
    pub at: Moment,
    /// None where two sources edited one field, neither having seen the other's edit.
    #[n(6)]
    pub cause: Option<ConflictCause>,
}

coded! {
    ConflictCause {
        /// The record was deleted by a source that had not seen the edit.
        Deleted = 0 "deleted",
        /// The source shows the value from before a write, which is taken to have failed.
        NotTaken = 1 "not_taken",
        /// The source shows its own value from before a write, and is taken to have gone back to it.
        Reverted = 2 "reverted",
        /// The source shows another form of what it was sent, which a user may have typed.
        Altered = 3 "altered",
        /// The source goes on sending the value with a time that is too old.
        Stale = 4 "stale",
        /// One of the two values came with a time in the future, so their order is unknown.
        FutureTime = 5 "future_time",
        /// The row changed while its system looked restored from a backup.
        RolledBack = 6 "rolled_back",
        /// The reference was given by an ID that has turned out to be on another thing.
        IdReused = 7 "id_reused",
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Side {
    #[n(0)]
    pub source: SourceId,
    #[n(1)]
    pub value: Value,
}

impl Slot {
    pub(crate) fn side(&self) -> Side {
        Side { source: self.source, value: self.value.clone() }
    }
}

impl Record {
    pub(crate) fn new(id: RecordId, stamp: Stamp) -> Self {
        Self {
            id,
            version: 1,
            life: Life::Live,
            stamp,
            slots: Fields::default(),
            replicas: Vec::new(),
            replicas_made: 0,
            possible_echo: None,
            separated: Vec::new(),
            shared_periods: Vec::new(),
            merge_conflicts: Vec::new(),
            former_links: Vec::new(),
            created: stamp,
            ended_by: None,
            may_remain_in: Vec::new(),
            former_parents: Vec::new(),
            provisional_conflicts: Vec::new(),
        }
    }

    pub fn is_live(&self) -> bool {
        self.life == Life::Live
    }

    pub fn value(&self, field: FieldId) -> &Value {
        self.slots.get(field).map_or(&Value::Empty, |slot| &slot.value)
    }

    /// The field as one side of a conflict. If nobody has ever set it, its blank is attributed to `otherwise`.
    pub(crate) fn side(&self, field: FieldId, otherwise: SourceId) -> Side {
        self.slots.get(field).map_or(Side { source: otherwise, value: Value::Empty }, Slot::side)
    }

    /// The fields that are not empty.
    pub fn values(&self) -> impl Iterator<Item = (FieldId, &Value)> {
        self.slots.iter().map(|(field, slot)| (field, &slot.value)).filter(|(_, value)| !value.is_empty())
    }

    /// About how many bytes its values take in memory.
    pub fn weight(&self) -> usize {
        self.values().map(|(_, value)| value.weight()).sum()
    }

    /// A copy of [`Self::values`].
    pub(crate) fn fields(&self) -> Fields {
        self.values().map(|(field, value)| (field, value.clone())).collect()
    }

    pub fn present_version(&self) -> Version {
        Version {
            record: self.id,
            number: self.version,
            life: self.life,
            stamp: self.stamp,
            fields: self.fields(),
        }
    }

    pub fn links(&self) -> impl Iterator<Item = (SourceId, &Link)> {
        self.replicas.iter().filter_map(|replica| Some((replica.source, replica.link()?)))
    }

    pub fn links_of(&self, source: SourceId) -> impl Iterator<Item = &Link> {
        self.links().filter(move |(of, _)| *of == source).map(|(_, link)| link)
    }

    /// Whether another of the source's entities may link to this record.
    pub(crate) fn is_open_to(&self, source: &Source) -> bool {
        source.multiple_links || self.links_of(source.id).next().is_none()
    }

    pub(crate) fn is_separated_from(&self, source: SourceId, key: &Text) -> bool {
        self.separated.iter().any(|(of, parted)| *of == source && parted == key)
    }

    /// Whether the entity has had a link to this record, and lost it.
    pub fn had_link_to(&self, source: SourceId, key: &Text) -> bool {
        self.former_links.iter().any(|(of, parted)| *of == source && parted == key)
    }

    /// Whether any of the source's entities has had a link to this record, and lost it.
    pub fn has_lost_link_in(&self, source: SourceId) -> bool {
        self.former_links.iter().any(|(of, _)| *of == source)
    }

    pub(crate) fn link_keys(&self) -> impl Iterator<Item = (SourceId, Text)> {
        self.links().map(|(source, link)| (source, link.identity.key.clone()))
    }

    /// Where in `replicas` this entity's is.
    pub fn replica_index(&self, source: SourceId, key: &Text) -> Option<usize> {
        self.replicas.iter().position(|replica| {
            replica.source == source && replica.link().is_some_and(|link| link.identity.key == *key)
        })
    }

    /// Adds a replica under a number of this record's, and says where it is.
    pub(crate) fn adopt(&mut self, mut replica: Replica) -> usize {
        replica.number = ReplicaNumber(self.replicas_made);
        self.replicas_made += 1;
        self.replicas.push(replica);
        self.replicas.len() - 1
    }

    /// Adds a replica that is `Absent`, and says where it is.
    pub(crate) fn add_replica(&mut self, source: SourceId) -> usize {
        self.adopt(Replica::absent(source))
    }

    pub(crate) fn end_date(&mut self, by: SourceId) {
        (self.life, self.ended_by) = (Life::EndDated, Some(by));
        self.slots.retain(|_, slot| {
            slot.agreement.clear();
            true
        });
    }

    pub(crate) fn leave_agreement(&mut self, source: SourceId) {
        self.slots.retain(|_, slot| {
            slot.agreement.retain(|&agreeing| agreeing != source);
            true
        });
    }
}
