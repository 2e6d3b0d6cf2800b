//! A create must not double a row that its system has failed to delete.
//!
//! Say the CRM deletes Bo, and later he is entered again, as a new record. The shop may not have been sent the delete
//! yet, or have refused it, so his create waits while the old row is there. An HTTP system may also answer a delete as
//! a success and keep the row. Only a complete read shows that, so one is made first. The old row then waits in
//! quarantine, and holds the create. Where no read is made, the create waits until a look has missed the row.

use std::sync::Arc;

use crosstie_model::{Domain, Fields, RecordId, Source, Text};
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

/// A row whose delete was answered as a success, in a system that is not read. It has not yet been seen to be gone.
pub struct SuspectRow {
    pub id: Text,
    /// A create of the same record would find it by its key, and take it over.
    pub is_found_by_key: bool,
}

/// Such rows, ready to be compared with creates.
#[derive(Default)]
pub struct Suspects {
    /// By the record that was deleted.
    rows: HashMap<RecordId, SuspectRow>,
    records: Deleted,
}

/// Records whose deletes a system has taken. The store no longer files them for matching, so they are filed here.
#[derive(Default)]
struct Deleted {
    /// Those that have been restored, by the record that each is now.
    restored: HashMap<RecordId, Vec<RecordId>>,
    by_key: HashMap<i64, Vec<(RecordId, Arc<Fields>)>>,
}

/// What a flow's reads have left unseen.
#[derive(Clone, Copy)]
pub struct Unseen<'u> {
    pub deletes: &'u UnconfirmedDeletes,
    pub suspects: &'u Suspects,
    /// The last read brought only changes, so a record that has lost its link may still have a row.
    pub unchanged_rows: bool,
}

/// A create that a flow passes over, because the row of a deleted record may still be there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub record: RecordId,
    /// One that it matches, or itself if it has been restored.
    pub ended: RecordId,
    pub row: OldRow,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OldRow {
    /// Its delete, or the ID for that, is still to come.
    Due,
    /// It is due no delete, so only asking for it can show that it has gone.
    Spared(Identity),
    /// The ID of a [`SuspectRow`].
    Suspect(Text),
}

impl OldRow {
    pub fn spared(&self) -> Option<&Identity> {
        if let Self::Spared(row) = self { Some(row) } else { None }
    }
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
        let mut waits = Vec::new();
        creates.retain(|record| {
            let wait = self.wait_for_suspect(domain, source, record, unseen.suspects);
            wait.map(|wait| waits.push(wait)).is_none()
        });
        waits.append(&mut self.rows_in_the_way(domain, source, &creates)?);
        creates.retain(|record| waits.iter().all(|wait| wait.record != record.id));
        let needs_complete_read = unseen.unchanged_rows
            && creates.iter().any(|record| record.has_lost_link_in(source.id))
            || self.may_double_kept_row(domain, source, &creates, unseen.deletes)?;
        Ok(Clearance { waits, needs_complete_read })
    }

    pub fn file_suspects(
        &mut self,
        domain: &Domain,
        source: &Source,
        rows: Vec<(RecordId, SuspectRow)>,
    ) -> Result<Suspects, Fault> {
        let records =
            self.file_deleted(domain, source, &rows.iter().map(|(id, _)| *id).collect::<Vec<_>>())?;
        Ok(Suspects { rows: rows.into_iter().collect(), records })
    }

    fn wait_for_suspect(
        &self,
        domain: &Domain,
        source: &Source,
        create: &Record,
        suspects: &Suspects,
    ) -> Option<Wait> {
        self.doubled_by(domain, source, create, &suspects.records).into_iter().find_map(|ended| {
            let row = suspects.rows.get(&ended).filter(|row| ended != create.id || !row.is_found_by_key)?;
            Some(Wait { record: create.id, ended, row: OldRow::Suspect(row.id.clone()) })
        })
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
            for ended in self.ended_matches(domain, source.id, values)? {
                let Some(row) = ended.old_row_in(source) else { continue };
                let goes_last = ended.is_due(source, Op::Delete)
                    && self.takes_children_of(domain, source, record, &ended)?;
                if !goes_last {
                    waits.push(Wait { record: record.id, ended: ended.id, row });
                    break;
                }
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
        let deleted = self.file_deleted(domain, source, deleted)?;
        Ok(creates.iter().any(|create| !self.doubled_by(domain, source, create, &deleted).is_empty()))
    }

    fn file_deleted(&mut self, domain: &Domain, source: &Source, ids: &[RecordId]) -> Result<Deleted, Fault> {
        self.set.fetch_records(ids.iter().copied())?;
        let mut deleted = Deleted::default();
        for &id in ids {
            // A record that has been cleared away since has nothing left to compare.
            let Some(record) = self.set.survivor(id)? else { continue };
            if record.is_live() {
                deleted.restored.entry(record.id).or_default().push(id);
            }
            let values = Arc::new(record.fields());
            for key in entry_keys(self.model, domain, source.id, &*values) {
                deleted.by_key.entry(key).or_default().push((id, values.clone()));
            }
        }
        Ok(deleted)
    }

    /// Those of the deleted records whose rows this create would double, if they were still there.
    fn doubled_by(
        &self,
        domain: &Domain,
        source: &Source,
        create: &Record,
        deleted: &Deleted,
    ) -> Vec<RecordId> {
        let mut ids = deleted.restored.get(&create.id).cloned().unwrap_or_default();
        if !deleted.by_key.is_empty() {
            let keys = entry_probes(self.model, domain, source.id, create);
            let alike = keys.iter().filter_map(|key| deleted.by_key.get(key)).flatten();
            ids.extend(
                alike.filter(|(_, values)| self.could_match(domain, values, create)).map(|(id, _)| *id),
            );
        }
        ids
    }
}

impl Record {
    fn old_row_in(&self, source: &Source) -> Option<OldRow> {
        let mut copies = self.undeleted_copies().filter(|copy| copy.source == source.id);
        let link = copies.find_map(Replica::link).filter(|_| !self.is_due(source, Op::Delete));
        let row = link.map_or(OldRow::Due, |link| OldRow::Spared(link.identity.clone()));
        self.may_have_row_in(source).then_some(row)
    }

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
