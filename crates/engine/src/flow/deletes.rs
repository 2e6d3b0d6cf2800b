//! A create must not double a row that its system has failed to delete.
//!
//! Say the CRM deletes Bo, and later he is entered again, as a new record. The shop may not have been sent the delete
//! yet, or have refused it, so his create waits while the old row is there. An HTTP system may also answer a delete as
//! a success and keep the row. Only a complete read shows that, so one is made first. The old row then waits in
//! quarantine, and holds the create.

use std::sync::Arc;

use crosstie_model::{Domain, Fields, RecordId, Source};
use foldhash::HashMap;
use minicbor::{Decode, Encode};

use crate::{
    Engine, Fault, Identity, Op, Presence, Record, Replica,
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

/// A create that a flow passes over, because its record matches an end-dated one whose row may still be there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub record: RecordId,
    pub ended: RecordId,
    /// That row, if it is due no delete, so that only asking for it can show that it has gone.
    pub kept_row: Option<Identity>,
}

/// What stands in the way of some creates.
#[derive(Default)]
pub struct Clearance {
    pub waits: Vec<Wait>,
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
        let waits = self.rows_in_the_way(domain, source, &creates)?;
        creates.retain(|record| waits.iter().all(|wait| wait.record != record.id));
        let needs_complete_read = unseen.unchanged_rows
            && creates.iter().any(|record| record.has_lost_link_in(source.id))
            || self.may_double_kept_row(domain, source, &creates, unseen.deletes)?;
        Ok(Clearance { waits, needs_complete_read })
    }

    fn rows_in_the_way(
        &mut self,
        domain: &Domain,
        source: &Source,
        creates: &[Arc<Record>],
    ) -> Result<Vec<Wait>, Fault> {
        if !self.has_ended_records(domain.id) {
            return Ok(Vec::new());
        }
        let values: Vec<_> = creates.iter().map(|record| record.fields()).collect();
        let keys =
            values.iter().flat_map(|values| self.match_keys(domain, source.id, values, Search::AsItIs));
        self.set.fetch_filed(keys.collect::<Vec<_>>())?;
        let mut waits = Vec::new();
        for (record, values) in creates.iter().zip(&values) {
            let ended = self.ended_matches(domain, source.id, values)?;
            let Some(ended) = ended.iter().find(|ended| ended.may_have_row_in(source)) else { continue };
            let is_kept = !ended.is_due(source, Op::Delete);
            if is_kept || !self.takes_children_of(domain, source, record, ended)? {
                let mut copies = ended.undeleted_copies().filter(|copy| copy.source == source.id);
                let link = copies.find_map(Replica::link).filter(|_| is_kept);
                let kept_row = link.map(|link| link.identity.clone());
                waits.push(Wait { record: record.id, ended: ended.id, kept_row });
            }
        }
        Ok(waits)
    }

    /// Whether children are to move from the old row to the new one. The old row's delete must then come last.
    fn takes_children_of(
        &mut self,
        domain: &Domain,
        source: &Source,
        new: &Record,
        old: &Record,
    ) -> Result<bool, Fault> {
        for id in self.referrers_of(domain, new)? {
            let child = self.set.record(id)?;
            let mut copies = child.replicas.iter().filter(|copy| copy.source == source.id);
            if copies.any(|copy| self.copy_refers_to(&child, copy, old)) {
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
    fn may_have_row_in(&self, source: &Source) -> bool {
        self.undeleted_copies().filter(|copy| copy.source == source.id).any(|copy| {
            match &copy.presence {
                Presence::Linked(link) => link.row.is_none_or(|row| !row.is_missing),
                Presence::AwaitingLink(_) => true,
                // A mirror that is sent no deletes is meant to keep a row for every record there has been.
                Presence::Mirrored => self.is_due(source, Op::Delete),
                Presence::Absent | Presence::Declined => false,
            }
        })
    }

    pub fn is_due(&self, source: &Source, op: Op) -> bool {
        let is_due = |copy: &Replica| copy.outbox.standing.as_ref().is_some_and(|standing| standing.op == op);
        self.replicas.iter().any(|copy| copy.source == source.id && is_due(copy))
    }
}
