//! A create must not double a row that its system has failed to delete.
//!
//! Say the CRM deletes Bo, and later he is entered again, as a new record. The shop may not have been sent the delete
//! yet, or have refused it, so his create waits for that. An HTTP system may also answer a delete as a success and
//! keep the row. Only a complete read shows that, so one is made first. The old row then waits in quarantine, and
//! holds the create.

use std::sync::Arc;

use crosstie_model::{Domain, Fields, RecordId, Source, flow::Endpoint};
use foldhash::HashMap;
use minicbor::{Decode, Encode};

use crate::{
    Engine, Fault, Op, Record, Replica,
    matching::{Search, entry_keys, entry_probes},
};

/// They are stored with every commit of the flow, and compared with every set of its creates.
const MOST_REMEMBERED: usize = 5000;

/// The records whose rows a flow has deleted since its last complete read.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub enum UnconfirmedDeletes {
    #[n(0)]
    Of(#[n(0)] Vec<RecordId>),
    #[n(1)]
    TooMany,
}

impl Default for UnconfirmedDeletes {
    fn default() -> Self {
        Self::Of(Vec::new())
    }
}

impl UnconfirmedDeletes {
    /// The other connectors see for themselves that a row is gone, and without a list nothing would ever show it.
    pub fn are_kept_for(endpoint: &Endpoint) -> bool {
        endpoint.http().is_some() && endpoint.is_readable()
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn add(&mut self, record: RecordId) {
        match self {
            Self::Of(records) if records.len() < MOST_REMEMBERED => records.push(record),
            _ => *self = Self::TooMany,
        }
    }
}

/// What a flow's reads have left unseen.
#[derive(Clone, Copy)]
pub struct Unseen<'u> {
    pub deletes: &'u UnconfirmedDeletes,
    /// The last read brought only changes, so a record that has lost its link may still have a row.
    pub unchanged_rows: bool,
}

/// What stands in the way of some creates.
#[derive(Default)]
pub struct Clearance {
    /// Each record whose create must wait, with the end-dated one whose delete it waits for.
    pub after_delete: Vec<(RecordId, RecordId)>,
    pub needs_complete_read: bool,
}

impl Engine<'_> {
    /// Looks at those of the records that are due a create in this source.
    pub fn clear_creates(
        &mut self,
        domain: &Domain,
        source: &Source,
        records: &[RecordId],
        unseen: Unseen,
    ) -> Result<Clearance, Fault> {
        self.set.fetch_records(records.iter().copied())?;
        let mut creates: Vec<_> = records.iter().map(|&id| self.set.record(id)).collect::<Result<_, _>>()?;
        creates.retain(|record| record.is_due(source, Op::Create));
        let after_delete = self.deletes_to_await(domain, source, &creates)?;
        creates.retain(|record| after_delete.iter().all(|(waiting, _)| *waiting != record.id));
        let needs_complete_read = unseen.unchanged_rows
            && creates.iter().any(|record| record.has_lost_link_in(source.id))
            || self.may_double_kept_row(domain, source, &creates, unseen.deletes)?;
        Ok(Clearance { after_delete, needs_complete_read })
    }

    fn deletes_to_await(
        &mut self,
        domain: &Domain,
        source: &Source,
        creates: &[Arc<Record>],
    ) -> Result<Vec<(RecordId, RecordId)>, Fault> {
        if !self.has_ended_records(domain.id) {
            return Ok(Vec::new());
        }
        let values: Vec<_> = creates.iter().map(|record| record.fields()).collect();
        let keys =
            values.iter().flat_map(|values| self.match_keys(domain, source.id, values, Search::AsItIs));
        self.set.fetch_filed(keys.collect::<Vec<_>>())?;
        let mut waits = Vec::new();
        for (record, values) in creates.iter().zip(&values) {
            let ended = self.matches_left_in(domain, source.id, values)?;
            if let Some(ended) = ended.iter().find(|ended| ended.is_due(source, Op::Delete))
                && !self.has_children_in(domain, source, record)?
            {
                waits.push((record.id, ended.id));
            }
        }
        Ok(waits)
    }

    /// Such children may be moving from the old row to the new one. Deleting that first could delete them with it.
    fn has_children_in(&mut self, domain: &Domain, source: &Source, parent: &Record) -> Result<bool, Fault> {
        for id in self.referrers_of(domain, parent)? {
            if self.set.record(id)?.links_of(source.id).next().is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether one of these creates would make a second row, if the source had kept a row that it said it deleted.
    fn may_double_kept_row(
        &mut self,
        domain: &Domain,
        source: &Source,
        creates: &[Arc<Record>],
        deletes: &UnconfirmedDeletes,
    ) -> Result<bool, Fault> {
        let deleted = match deletes {
            _ if creates.is_empty() || deletes.is_empty() => return Ok(false),
            UnconfirmedDeletes::TooMany => return Ok(true),
            UnconfirmedDeletes::Of(deleted) => deleted,
        };
        self.set.fetch_records(deleted.iter().copied())?;
        let mut rows_by_key = HashMap::<_, Vec<Arc<Fields>>>::default();
        for &id in deleted {
            // A record that has been cleared away since has nothing left to compare.
            let Some(record) = self.set.survivor(id)? else { continue };
            if creates.iter().any(|restored| restored.id == record.id) {
                return Ok(true);
            }
            let row = Arc::new(record.fields());
            for key in entry_keys(self.model, domain, source.id, &*row) {
                rows_by_key.entry(key).or_default().push(row.clone());
            }
        }
        Ok(creates.iter().any(|record| {
            let keys = entry_probes(self.model, domain, source.id, record);
            let mut alike = keys.iter().filter_map(|key| rows_by_key.get(key)).flatten();
            alike.any(|row| self.could_match(domain, row, record))
        }))
    }
}

impl Record {
    fn is_due(&self, source: &Source, op: Op) -> bool {
        let is_due = |copy: &Replica| copy.outbox.standing.as_ref().is_some_and(|standing| standing.op == op);
        self.replicas.iter().any(|copy| copy.source == source.id && is_due(copy))
    }
}
