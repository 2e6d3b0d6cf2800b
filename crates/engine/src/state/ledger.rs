//! The one row of counters that each domain has.

use std::{collections::BTreeMap, ops::RangeInclusive};

use crosstie_model::{BatchId, DeliveryId, DomainId, Moment, RecordId, SourceId};
use minicbor::{Decode, Encode};

use super::{Cause, Outcome, Traffic, coded};
use crate::{Queue, Space};

/// A domain's counters and its sources' states. It is read with every chunk. Thanks to it, `status` never counts
/// rows, and the engine never searches an index that is empty.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Ledger {
    #[n(0)]
    pub serials: Serials,
    #[n(1)]
    pub sources: BTreeMap<SourceId, SourceLedger>,
    #[n(2)]
    pub counts: BTreeMap<Tally, u64>,
    /// The first outcomes of all the entities that each source has ever sent.
    #[n(3)]
    pub outcomes: BTreeMap<(SourceId, Outcome), u64>,
    #[n(4)]
    pub traffic: Traffic,
    /// The first and last of each run of record serials that were passed over, ascending.
    #[n(5)]
    #[cbor(default)]
    skipped: Vec<(u64, u64)>,
    /// When the hub was last restored from a backup.
    #[n(6)]
    pub restored_at: Option<Moment>,
}

/// A row may carry a record ID that the hub gave out and then forgot, by being restored from a backup. The hub may
/// have given out more after that one, so this many are skipped too.
const UNSEEN_IDS: u64 = 10_000_000;

/// The last number given to each kind of thing.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Serials {
    #[n(0)]
    pub records: u64,
    #[n(1)]
    pub entries: u64,
    #[n(2)]
    pub deliveries: u64,
    #[n(3)]
    pub conflicts: u64,
    #[n(4)]
    pub tickets: u64,
    #[n(5)]
    pub events: u64,
    /// Sightings of rows whose ID an earlier row of the same read has.
    #[n(6)]
    #[cbor(default)]
    pub sightings: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct SourceLedger {
    #[n(0)]
    pub state: SourceState,
    #[n(1)]
    pub in_flight: Option<InFlightDelivery>,
    /// How many of its rows have looked as they would if the system had been restored from a backup. A flow
    /// compares this before and after a read.
    #[n(2)]
    #[cbor(default)]
    pub rollback_signs: u64,
    /// The latest batch at the start of its flow's last read. An ID that the read did not put in doubt still meant
    /// the same row in that batch.
    #[n(3)]
    pub read_through: Option<BatchId>,
    /// The serial of the newest record when its flow last finished a read.
    #[n(4)]
    #[cbor(default)]
    pub records_after_read: u64,
    /// Its flow has finished a read since the hub began or was last restored, and could map every row.
    #[n(5)]
    #[cbor(default)]
    pub is_read: bool,
    /// Some record has had a replica of this source in the state `LostRow`. Until then, nothing looks for lost
    /// rows.
    #[n(6)]
    #[cbor(default)]
    pub has_lost_rows: bool,
    /// When its flow began the last read that showed every row. Kept only where the domain has references.
    #[n(7)]
    pub whole_read_at: Option<Moment>,
    /// When its flow last deleted a row whose link has since been removed, by a restore or a reused ID. The link
    /// can then no longer show that the row's children may have gone with it.
    #[n(8)]
    pub unlinked_delete_at: Option<Moment>,
    /// When its flow last deleted a row that may have had children.
    #[n(9)]
    pub last_delete_at: Option<Moment>,
    /// When its flow began the last read that it has finished.
    #[n(10)]
    pub last_read_at: Option<Moment>,
    /// The batches from this one on came during the sync that last read it. Kept only for a source that is not sent
    /// every field, since its view cannot show whether an edit crossed another.
    #[n(11)]
    pub first_batch_of_sync: Option<BatchId>,
    /// How often one of its keys has seemed to pass from one row to another. The flows of its children compare this
    /// with what they last saw.
    #[n(12)]
    #[cbor(default)]
    pub passed_keys: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct InFlightDelivery {
    #[n(0)]
    pub delivery: DeliveryId,
    #[n(1)]
    pub has_creates: bool,
}

coded! {
    SourceState {
        Active = 0 "active",
        /// Its entities are processed, and its channel hands out nothing.
        Loading = 1 "loading",
        /// Its batches wait, and its channel hands out nothing.
        Paused = 2 "paused",
    }
}

/// A kind of thing that a ledger counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(flat)]
pub enum Tally {
    #[n(0)]
    Live,
    #[n(1)]
    EndDated,
    #[n(2)]
    Links(#[n(0)] SourceId),
    #[n(3)]
    Indexed(#[n(0)] Space),
    #[n(4)]
    Requests(#[n(0)] SourceId, #[n(1)] Queue),
    #[n(5)]
    Quarantined(#[n(0)] SourceId, #[n(1)] Cause),
    #[n(6)]
    Conflicts,
    #[n(7)]
    Tombstones,
    /// The source's requests that are held until someone changes a record or releases them.
    #[n(8)]
    Blocked(#[n(0)] SourceId),
}

impl Tally {
    /// Whether the count follows from the domain's records and entries.
    pub fn is_derived(self) -> bool {
        !matches!(self, Self::Conflicts | Self::Tombstones)
    }
}

impl Default for SourceLedger {
    fn default() -> Self {
        Self {
            state: SourceState::Active,
            in_flight: None,
            rollback_signs: 0,
            read_through: None,
            records_after_read: 0,
            is_read: false,
            has_lost_rows: false,
            whole_read_at: None,
            unlinked_delete_at: None,
            last_delete_at: None,
            last_read_at: None,
            first_batch_of_sync: None,
            passed_keys: 0,
        }
    }
}

impl Ledger {
    pub fn source(&self, source: SourceId) -> SourceLedger {
        self.sources.get(&source).copied().unwrap_or_default()
    }

    pub fn count(&self, tally: Tally) -> u64 {
        self.counts.get(&tally).copied().unwrap_or(0)
    }

    pub fn add(&mut self, tally: Tally, change: i64) {
        let count = self.counts.entry(tally).or_default();
        *count = count.saturating_add_signed(change);
        if *count == 0 {
            self.counts.remove(&tally);
        }
    }

    /// For a domain that has been emptied. No number is used twice, and each source keeps its state.
    pub fn clear(&mut self) {
        self.counts.clear();
        self.sources.values_mut().for_each(|source| source.in_flight = None);
    }

    /// Skips ahead in the serials of records and deliveries, after the hub has been restored from a backup.
    ///
    /// The original hub went on giving out IDs after the backup, and other systems still hold them. So may any
    /// other hub that was restored from it. Each therefore goes on from a random point of its own, out of billions.
    pub fn note_restore(&mut self, now: Moment, random: u64) {
        let room = last_serial() - self.serials.records;
        let leap = room / 1024 + random % (room / 32).max(1);
        self.skip(leap);
        self.serials.deliveries = (self.serials.deliveries + leap).min(last_serial() / 2);
        self.restored_at = Some(now);
        self.sources.values_mut().for_each(|source| source.is_read = false);
    }

    /// Makes sure that this serial, which a row carries, is not given out again. One in the upper half of all
    /// serials is taken to be made up, and must not use up the rest.
    pub(crate) fn skip_past(&mut self, serial: u64) {
        if serial > self.serials.records && serial < last_serial() / 2 {
            self.skip(serial - self.serials.records + UNSEEN_IDS);
        }
    }

    fn skip(&mut self, count: u64) {
        self.skipped.push((self.serials.records + 1, self.serials.records + count));
        self.serials.records += count;
    }

    /// The serials that this hub has given to records, ascending.
    pub fn record_serials(&self) -> impl Iterator<Item = RangeInclusive<u64>> {
        let firsts = std::iter::once(1).chain(self.skipped.iter().map(|(_, last)| last + 1));
        let lasts = self.skipped.iter().map(|(first, _)| first - 1).chain([self.serials.records]);
        firsts.zip(lasts).map(|(first, last)| first..=last).filter(|run| !run.is_empty())
    }

    /// The delivery in flight to the source, if it holds creates.
    pub(crate) fn creates_in_flight(&self, source: SourceId) -> Option<DeliveryId> {
        self.source(source).in_flight.filter(|sent| sent.has_creates).map(|sent| sent.delivery)
    }
}

fn last_serial() -> u64 {
    RecordId::ceiling(DomainId(0)).serial()
}

/// Takes the next number.
pub(crate) fn next(serial: &mut u64) -> u64 {
    *serial += 1;
    *serial
}
