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
    Engine, Fault, Identity, Instruction, Op, Record, Replica, ReplicaState, Space,
    matching::{Search, dropped_deletes_key, entry_keys, entry_probes},
    outbound::copy_refers_to,
    references::only_live,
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

/// The row of a deleted or merged record, which has not been seen to be gone.
pub enum Suspect {
    /// Its delete is yet to be sent, has failed, or was dropped.
    Undeleted,
    /// Its delete was answered as a success, in a system that is not read.
    Unconfirmed {
        id: Text,
        /// A create of the same record would find it by its key, and take it over.
        is_found_by_key: bool,
    },
}

/// Such rows, ready to be compared with creates.
#[derive(Default)]
pub struct Suspects {
    rows: HashMap<RecordId, Suspect>,
    records: Deleted,
}

/// Deleted records, filed for matching. The store files none whose delete was taken, and none by its row's values.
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
    /// It is in a mirror, and a steward has dropped its delete.
    Abandoned,
    /// It is due no delete, so only asking for it can show that it has gone.
    Spared(Identity),
    /// Its delete was answered as a success, and it has this ID.
    Unconfirmed(Text),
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
        self.set.prefetch_records(records.iter().copied())?;
        let mut creates: Vec<_> = records.iter().map(|&id| self.set.record(id)).collect::<Result<_, _>>()?;
        creates.retain(|record| record.is_due(source, Op::Create));
        let mut waits = Vec::new();
        for (create, rows) in creates.iter().zip(self.old_rows(domain, source, &creates, unseen.suspects)?) {
            waits.extend(self.first_in_the_way(domain, source, create, rows)?);
        }
        creates.retain(|record| waits.iter().all(|wait| wait.record != record.id));
        let needs_complete_read = unseen.unchanged_rows
            && creates.iter().any(|record| record.has_lost_link_in(source.id))
            || self.may_double_kept_row(domain, source, &creates, unseen.deletes)?;
        Ok(Clearance { waits, needs_complete_read })
    }

    /// Adds those whose deletes were dropped, which are in no queue.
    pub fn file_suspects(
        &mut self,
        domain: &Domain,
        source: &Source,
        mut rows: Vec<(RecordId, Suspect)>,
    ) -> Result<Suspects, Fault> {
        let dropped = self.set.lookup(Space::Match.key(domain.id, dropped_deletes_key(source.id)))?;
        rows.extend(dropped.into_iter().map(|id| (RecordId(id), Suspect::Undeleted)));
        let records =
            self.file_deleted(domain, source, &rows.iter().map(|(id, _)| *id).collect::<Vec<_>>())?;
        Ok(Suspects { rows: rows.into_iter().collect(), records })
    }

    /// For each create, the rows that it may double, with their records.
    fn old_rows(
        &mut self,
        domain: &Domain,
        source: &Source,
        creates: &[Arc<Record>],
        suspects: &Suspects,
    ) -> Result<Vec<Vec<(RecordId, OldRow)>>, Fault> {
        let mut rows = Vec::new();
        for create in creates {
            let mut own = Vec::new();
            for ended in self.doubled_by(domain, source, create, &suspects.records) {
                let row = match &suspects.rows[&ended] {
                    Suspect::Undeleted | Suspect::Unconfirmed { is_found_by_key: true, .. }
                        if ended == create.id =>
                    {
                        None
                    }
                    Suspect::Undeleted => self.set.record(ended)?.old_row_in(source),
                    Suspect::Unconfirmed { id, .. } => Some(OldRow::Unconfirmed(id.clone())),
                };
                own.extend(row.map(|row| (ended, row)));
            }
            rows.push(own);
        }
        if !self.has_ended_records(domain.id) {
            return Ok(rows);
        }
        let values: Vec<_> = creates.iter().map(|record| record.fields()).collect();
        let keys =
            values.iter().flat_map(|values| self.match_keys(domain, source.id, values, Search::AsItIs));
        self.set.prefetch_lookups(keys.collect::<Vec<_>>())?;
        for (rows, values) in rows.iter_mut().zip(&values) {
            let ended = self.ended_matches(domain, source.id, values)?;
            rows.extend(ended.iter().filter_map(|ended| Some((ended.id, ended.old_row_in(source)?))));
        }
        Ok(rows)
    }

    fn first_in_the_way(
        &mut self,
        domain: &Domain,
        source: &Source,
        create: &Record,
        rows: Vec<(RecordId, OldRow)>,
    ) -> Result<Option<Wait>, Fault> {
        for (ended, row) in rows {
            let old = self.set.record(ended)?;
            if !(old.is_due(source, Op::Delete) && self.takes_children_of(domain, source, create, &old)?) {
                return Ok(Some(Wait { record: create.id, ended, row }));
            }
        }
        Ok(None)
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
            if copies.any(|copy| copy_refers_to(self.model, &child, copy, old)) {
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
        self.set.prefetch_records(ids.iter().copied())?;
        let mut deleted = Deleted::default();
        for &id in ids {
            // A record that has been cleared away since has nothing left to compare.
            let Some(survivor) = self.set.survivor(id)? else { continue };
            if survivor.is_live() {
                deleted.restored.entry(survivor.id).or_default().push(id);
            }
            let record = self.set.record(id)?;
            let mut versions = vec![record.fields()];
            let copies = record.replicas.iter().filter(|copy| copy.source == source.id);
            for copy in
                copies.filter(|copy| !record.is_live() || copy.is_deleted() || copy.is_due(Op::Delete))
            {
                versions.push(self.row_values(domain, &record, copy)?);
            }
            versions.dedup();
            for values in versions.into_iter().map(Arc::new) {
                for key in entry_keys(self.model, domain, source.id, &*values) {
                    deleted.by_key.entry(key).or_default().push((id, values.clone()));
                }
            }
        }
        Ok(deleted)
    }

    /// What a copy's row holds. It lacks the record's last edits if the delete overtook them.
    pub fn row_values(&mut self, domain: &Domain, record: &Record, copy: &Replica) -> Result<Fields, Fault> {
        let mut values = record.fields();
        for field in domain.fields.iter().filter(|field| copy.view().contains(field.id)) {
            values.set(field.id, self.resolve(field, copy.source, copy.view().value(field.id), &only_live)?);
        }
        Ok(values)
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
    /// The keys under which it is filed for the sources whose deletes of it a steward has dropped.
    pub(crate) fn dropped_delete_keys(&self) -> impl Iterator<Item = i64> {
        let copies = self.undeleted_replicas().filter(|copy| self.may_remain_in.contains(&copy.source));
        // Of any version, since a purge sets the version back without filing the record again.
        copies
            .filter(|copy| matches!(copy.outbox.instruction, Some(Instruction::Drop(_))))
            .map(|copy| dropped_deletes_key(copy.source))
    }

    fn old_row_in(&self, source: &Source) -> Option<OldRow> {
        let copies = || self.undeleted_replicas().filter(|copy| copy.source == source.id);
        self.may_have_row_in(source).then(|| match copies().find_map(Replica::link) {
            _ if self.is_due(source, Op::Delete) => OldRow::Due,
            Some(link) => OldRow::Spared(link.identity.clone()),
            None if copies().any(|copy| copy.outbox.is_dropped(self.version)) => OldRow::Abandoned,
            None => OldRow::Due,
        })
    }

    fn may_have_row_in(&self, source: &Source) -> bool {
        self.undeleted_replicas().filter(|copy| copy.source == source.id).any(|copy| {
            match copy.state() {
                ReplicaState::Linked(link) => link.row.is_none_or(|row| !row.is_missing),
                ReplicaState::AwaitingLink(_) => true,
                // A mirror that is sent no deletes is meant to keep a row for every record there has been.
                ReplicaState::Mirrored => copy.is_due(Op::Delete) || copy.outbox.is_dropped(self.version),
                _ => false,
            }
        })
    }

    pub fn is_due(&self, source: &Source, op: Op) -> bool {
        self.replicas.iter().any(|copy| copy.source == source.id && copy.is_due(op))
    }
}

impl Replica {
    fn is_due(&self, op: Op) -> bool {
        self.outbox.status.as_ref().is_some_and(|standing| standing.op == op)
    }
}
