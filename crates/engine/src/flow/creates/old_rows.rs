//! Keeps a create from duplicating the row of a deleted record, which its system may still have.
//!
//! Say the CRM deletes Bo, and later he is entered again, as a new record. The shop may not have been sent the
//! delete yet, or may have refused it, so his create waits while the old row is there.
//!
//! An HTTP system may also answer a delete as a success and keep the row. Only a complete read shows that, so one
//! is made before the create. The old row then waits in quarantine, and holds the create. In a system that is not
//! read, the create waits until a probe has found the old row gone.

use std::sync::Arc;

use crosstie_model::{Domain, Fields, RecordId, Source, Text, flow::HubFlow};
use foldhash::HashMap;
use minicbor::{Decode, Encode};

use crate::{
    Engine, EngineError, Identity, Instruction, Op, Record, Replica, ReplicaState, Space,
    matching::{Search, dropped_deletes_key, entry_keys, entry_probes},
    outbound::copy_refers_to,
    references::only_live,
};

/// The list is stored with every commit of the flow and compared with every set of creates, so it must stay short.
const MAX_REMEMBERED: usize = 5000;

/// The records whose rows a flow has deleted since its last complete read.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub enum UnconfirmedDeletes {
    #[n(0)]
    Of(#[n(0)] Vec<RecordId>),
    /// There were too many to remember, so any create needs a complete read first.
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

    /// Notes a delete that was answered as a success, if the row may still be there and a complete read would show that.
    pub fn note(&mut self, flow: &HubFlow, proves_deletes: bool, record: RecordId) {
        if proves_deletes || !flow.reads || !flow.with.capabilities().is_readable {
            return;
        }
        match self {
            Self::Of(records) if records.len() < MAX_REMEMBERED => records.push(record),
            _ => *self = Self::TooMany,
        }
    }
}

/// The row of a deleted or merged record, which may still be in its system.
pub enum LeftoverRow {
    /// Its delete is yet to be sent, has failed, or was dropped.
    Undeleted,
    /// Its delete was answered as a success, in a system that is not read.
    Unconfirmed {
        id: Text,
        /// If the same record is restored, the look-up before its create finds this row by its key and adopts it.
        is_found_by_key: bool,
    },
}

/// All of a flow's leftover rows, indexed so that creates can be compared with them.
#[derive(Default)]
pub struct LeftoverRows {
    rows: HashMap<RecordId, LeftoverRow>,
    records: DeletedIndex,
}

/// Deleted records, indexed by their match keys. The store's index is not enough: it drops a record once its delete
/// is acknowledged, and it has the record's values, which may differ from the row's.
#[derive(Default)]
struct DeletedIndex {
    /// For each live record, the deleted records that have since been restored as it or merged into it.
    restored: HashMap<RecordId, Vec<RecordId>>,
    by_key: HashMap<i64, Vec<(RecordId, Arc<Fields>)>>,
}

/// The rows that may exist although the flow's reads have not shown them.
#[derive(Clone, Copy)]
pub struct UnseenRows<'u> {
    pub deletes: &'u UnconfirmedDeletes,
    pub leftovers: &'u LeftoverRows,
    /// The last read brought only changes, so a record that has lost its link may still have a row.
    pub unchanged_rows: bool,
}

/// A create that a flow passes over, because the row of a deleted record may still be there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WaitingCreate {
    pub record: RecordId,
    /// The deleted record. It is one that `record` matches, or `record` itself if that has been restored.
    pub ended: RecordId,
    pub row: OldRow,
}

/// Why the deleted record's row may still be there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OldRow {
    /// Its delete has yet to be sent, or the hub has yet to learn the row's ID.
    DeleteDue,
    /// It is in a mirror, and a steward has dropped its delete.
    DeleteDropped,
    /// No delete is to be sent for it, so only asking for the row can show that it has gone.
    Retained(Identity),
    /// Its delete was answered as a success, and it has this ID.
    DeleteUnconfirmed(Text),
}

impl OldRow {
    pub fn retained(&self) -> Option<&Identity> {
        if let Self::Retained(row) = self { Some(row) } else { None }
    }
}

/// What keeps some of a set of creates from being sent.
#[derive(Default)]
pub struct CreateCheck {
    pub waits: Vec<WaitingCreate>,
    pub needs_complete_read: bool,
}

impl Engine<'_> {
    /// Checks those of these records that are due a create in this source.
    pub fn check_creates(
        &mut self,
        domain: &Domain,
        source: &Source,
        records: &[RecordId],
        unseen: UnseenRows,
    ) -> Result<CreateCheck, EngineError> {
        self.set.prefetch_records(records.iter().copied())?;
        let mut creates: Vec<_> = records.iter().map(|&id| self.set.record(id)).collect::<Result<_, _>>()?;
        creates.retain(|record| record.is_due(source, Op::Create));
        let mut waits = Vec::new();
        for (create, rows) in creates.iter().zip(self.old_rows(domain, source, &creates, unseen.leftovers)?) {
            waits.extend(self.first_blocking_row(domain, source, create, rows)?);
        }
        creates.retain(|record| waits.iter().all(|wait| wait.record != record.id));
        let needs_complete_read = unseen.unchanged_rows
            && creates.iter().any(|record| record.has_lost_link_in(source.id))
            || self.may_duplicate_kept_row(domain, source, &creates, unseen.deletes)?;
        Ok(CreateCheck { waits, needs_complete_read })
    }

    /// Indexes these rows, together with those whose deletes a steward has dropped. Those are in no queue, so the
    /// caller cannot know them.
    pub fn index_leftover_rows(
        &mut self,
        domain: &Domain,
        source: &Source,
        mut rows: Vec<(RecordId, LeftoverRow)>,
    ) -> Result<LeftoverRows, EngineError> {
        let dropped = self.set.lookup(Space::Match.key(domain.id, dropped_deletes_key(source.id)))?;
        rows.extend(dropped.into_iter().map(|id| (RecordId(id), LeftoverRow::Undeleted)));
        let records =
            self.index_deleted(domain, source, &rows.iter().map(|(id, _)| *id).collect::<Vec<_>>())?;
        Ok(LeftoverRows { rows: rows.into_iter().collect(), records })
    }

    /// For each create, the rows that it may duplicate, each with its deleted record.
    fn old_rows(
        &mut self,
        domain: &Domain,
        source: &Source,
        creates: &[Arc<Record>],
        leftovers: &LeftoverRows,
    ) -> Result<Vec<Vec<(RecordId, OldRow)>>, EngineError> {
        let mut rows = Vec::new();
        for create in creates {
            let mut own = Vec::new();
            for ended in self.duplicated_by(domain, source, create, &leftovers.records) {
                let row = match &leftovers.rows[&ended] {
                    LeftoverRow::Undeleted | LeftoverRow::Unconfirmed { is_found_by_key: true, .. }
                        if ended == create.id =>
                    {
                        None
                    }
                    LeftoverRow::Undeleted => self.set.record(ended)?.old_row_in(source),
                    LeftoverRow::Unconfirmed { id, .. } => Some(OldRow::DeleteUnconfirmed(id.clone())),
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

    fn first_blocking_row(
        &mut self,
        domain: &Domain,
        source: &Source,
        create: &Record,
        rows: Vec<(RecordId, OldRow)>,
    ) -> Result<Option<WaitingCreate>, EngineError> {
        for (ended, row) in rows {
            let old = self.set.record(ended)?;
            if !(old.is_due(source, Op::Delete) && self.takes_children_of(domain, source, create, &old)?) {
                return Ok(Some(WaitingCreate { record: create.id, ended, row }));
            }
        }
        Ok(None)
    }

    /// Whether children are to move from the old row to the new one. The old row's delete waits for that move, so
    /// the create must not wait for the delete.
    fn takes_children_of(
        &mut self,
        domain: &Domain,
        source: &Source,
        new: &Record,
        old: &Record,
    ) -> Result<bool, EngineError> {
        for id in self.referrers_of(domain, new)? {
            let child = self.set.record(id)?;
            let mut replicas = child.replicas.iter().filter(|replica| replica.source == source.id);
            if replicas.any(|replica| copy_refers_to(self.model, &child, replica, old)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether one of these creates would make a second row, if the source had kept a row that it said it deleted.
    fn may_duplicate_kept_row(
        &mut self,
        domain: &Domain,
        source: &Source,
        creates: &[Arc<Record>],
        deletes: &UnconfirmedDeletes,
    ) -> Result<bool, EngineError> {
        let deleted = match deletes {
            _ if creates.is_empty() || deletes.is_empty() => return Ok(false),
            UnconfirmedDeletes::TooMany => return Ok(true),
            UnconfirmedDeletes::Of(deleted) => deleted,
        };
        let deleted = self.index_deleted(domain, source, deleted)?;
        Ok(creates.iter().any(|create| !self.duplicated_by(domain, source, create, &deleted).is_empty()))
    }

    fn index_deleted(
        &mut self,
        domain: &Domain,
        source: &Source,
        ids: &[RecordId],
    ) -> Result<DeletedIndex, EngineError> {
        self.set.prefetch_records(ids.iter().copied())?;
        let mut deleted = DeletedIndex::default();
        for &id in ids {
            // A record that no longer exists has no values to compare.
            let Some(survivor) = self.set.survivor(id)? else { continue };
            if survivor.is_live() {
                deleted.restored.entry(survivor.id).or_default().push(id);
            }
            let record = self.set.record(id)?;
            let mut versions = vec![record.fields()];
            let replicas = record.replicas.iter().filter(|replica| replica.source == source.id);
            for replica in replicas
                .filter(|replica| !record.is_live() || replica.is_deleted() || replica.is_due(Op::Delete))
            {
                versions.push(self.row_values(domain, &record, replica)?);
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

    /// The values that a replica's row holds. They lack the record's last edits if the record was deleted before
    /// those were sent.
    pub fn row_values(
        &mut self,
        domain: &Domain,
        record: &Record,
        replica: &Replica,
    ) -> Result<Fields, EngineError> {
        let mut values = record.fields();
        for field in domain.fields.iter().filter(|field| replica.view().contains(field.id)) {
            values.set(
                field.id,
                self.resolve(field, replica.source, replica.view().value(field.id), &only_live)?,
            );
        }
        Ok(values)
    }

    /// The deleted records whose rows this create would duplicate, if those rows were still there.
    fn duplicated_by(
        &self,
        domain: &Domain,
        source: &Source,
        create: &Record,
        deleted: &DeletedIndex,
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
    /// An index key for each source whose delete of this record a steward has dropped.
    pub(crate) fn dropped_delete_keys(&self) -> impl Iterator<Item = i64> {
        let replicas =
            self.undeleted_replicas().filter(|replica| self.may_remain_in.contains(&replica.source));
        // The version that was dropped is ignored. A purge sets the record's version back without indexing it
        // again, so the keys must not depend on it.
        replicas
            .filter(|replica| matches!(replica.outbox.instruction, Some(Instruction::Drop(_))))
            .map(|replica| dropped_deletes_key(replica.source))
    }

    fn old_row_in(&self, source: &Source) -> Option<OldRow> {
        let replicas = || self.undeleted_replicas().filter(|replica| replica.source == source.id);
        self.may_have_row_in(source).then(|| match replicas().find_map(Replica::link) {
            _ if self.is_due(source, Op::Delete) => OldRow::DeleteDue,
            Some(link) => OldRow::Retained(link.identity.clone()),
            None if replicas().any(|replica| replica.outbox.is_dropped(self.version)) => {
                OldRow::DeleteDropped
            }
            None => OldRow::DeleteDue,
        })
    }

    fn may_have_row_in(&self, source: &Source) -> bool {
        self.undeleted_replicas().filter(|replica| replica.source == source.id).any(|replica| {
            match replica.state() {
                ReplicaState::Linked(link) => link.row.is_none_or(|row| !row.is_missing),
                ReplicaState::AwaitingLink(_) => true,
                // A mirror that is sent no deletes is meant to keep a row for every record there has been.
                ReplicaState::Mirrored => {
                    replica.is_due(Op::Delete) || replica.outbox.is_dropped(self.version)
                }
                _ => false,
            }
        })
    }

    pub fn is_due(&self, source: &Source, op: Op) -> bool {
        self.replicas.iter().any(|replica| replica.source == source.id && replica.is_due(op))
    }
}

impl Replica {
    fn is_due(&self, op: Op) -> bool {
        self.outbox.status.as_ref().is_some_and(|standing| standing.op == op)
    }
}
