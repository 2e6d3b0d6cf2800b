//! Lets links follow the rows whose keys have changed without the hub having heard of it: by a write whose answer was
//! lost, or along with a parent's key.

use std::collections::{HashMap, HashSet};

use crosstie_connect::Write;
use crosstie_engine::{
    Op, Request,
    flow::{OldId, PendingWrite},
};
use crosstie_hub::{FlowChanges, view::plain_fields};
use crosstie_model::{Fields, RecordId, Text, flow::Path};

use super::{HubFlowRun, prepare::WriteOrReceipt};
use crate::{
    job::{Job, RunResult},
    key_changes::redirect,
};

/// A delivery has no more requests than this, so rows that trade their keys in one are judged together.
const JUDGED_AT_ONCE: usize = 10_000;

impl HubFlowRun<'_> {
    /// This must come before a read, which would take a row that has moved for a delete and a new row.
    pub(super) fn follow_moved_rows(&self, job: &mut Job) -> RunResult {
        if !self.writes_its_key() {
            return Ok(());
        }
        // A parent's new ID makes its children due an update, in a cascade that may not be over.
        job.store.repo().work().settle()?;
        self.follow_passed_keys(job)?;
        for records in job.store.records_with_pending_writes()?.chunks(JUDGED_AT_ONCE) {
            self.follow_rows_of(job, records, true)?;
        }
        let (unsure, asked_at) = (Vec::from_iter(job.state.unsure_keys.all()), job.now());
        let moved = self.destination.find_moved_rows(job, &unsure, &|_, _, _| OldId::SameRow)?;
        moved.iter().for_each(|(old, _)| job.state.unsure_keys.forget(old));
        job.state.unsure_keys.forget_shown(asked_at);
        job.commit(FlowChanges { key_changes: moved, ..FlowChanges::default() })
    }

    /// Once a steward has said where a parent's old key has gone, a row under that key is another parent's child. So each
    /// link moves to its own parent's new key, without a look at the rows. If no row is there, it has been deleted.
    fn follow_passed_keys(&self, job: &mut Job) -> RunResult {
        let passed_keys = job.store.passed_keys_of_parents()?;
        if passed_keys == job.state.passed_keys {
            return Ok(());
        }
        let (displaced, mut taken) = (job.store.displaced_rows()?, HashSet::new());
        let moves =
            displaced.iter().filter_map(|row| Some((row.id.clone(), self.id_with(row, &row.renamed)?)));
        let key_changes = moves.filter(|(_, new)| taken.insert(new.clone())).collect();
        (job.state.passed_keys, job.state.cursor) = (passed_keys, None);
        job.commit(FlowChanges { key_changes, ..FlowChanges::default() })
    }

    /// Points a delivery's writes at their rows, where those have moved since the read.
    pub(super) fn redirect_to_moved_rows(
        &self,
        job: &mut Job,
        requests: &[Request],
        slots: &mut [WriteOrReceipt],
    ) -> RunResult {
        if !self.writes_its_key() {
            return Ok(());
        }
        if self.mapper.flow.reads {
            let linked = requests.iter().filter(|request| request.op != Op::Create);
            let moved =
                self.follow_rows_of(job, &Vec::from_iter(linked.map(|request| request.record)), false)?;
            redirect(slots.iter_mut().flatten(), &moved);
            return Ok(());
        }
        let mut writes: Vec<_> = slots.iter_mut().flatten().collect();
        let before: Vec<_> = writes.iter().map(|write| write.id().cloned()).collect();
        self.destination.redirect_moved(job, &mut writes)?;
        let mut changes = FlowChanges::default();
        for (write, before) in writes.iter().zip(before) {
            if let Some(id) = write.id().filter(|&id| Some(id) != before.as_ref()) {
                changes.note_mirrored_row(&write.key, id, None);
            }
        }
        job.commit(changes)
    }

    /// The system's own fields that identify a row.
    pub(super) fn key_parts(&self) -> &[Path] {
        match self.destination.connector.id_parts() {
            [] => self.destination.endpoint.id_fields(),
            parts => parts,
        }
    }

    /// Whether one of the flow's fields is written to a part of the key.
    pub(super) fn writes_its_key(&self) -> bool {
        let key = self.key_parts();
        let mut written = self.mapper.flow.fields.iter().flat_map(|mapping| &mapping.outbound);
        written.any(|(theirs, _)| key.iter().any(|part| part.root() == theirs.root()))
    }

    /// `may_be_sent` is false for a delivery that this run has fetched and not yet sent.
    fn follow_rows_of(
        &self,
        job: &mut Job,
        records: &[RecordId],
        may_be_sent: bool,
    ) -> RunResult<Vec<(Text, Text)>> {
        let mut pending = if records.is_empty() { Vec::new() } else { job.store.pending_writes(records)? };
        pending.retain(|write| self.doubted_keys.within(&write.id).is_none());
        if !may_be_sent {
            // Since the read, only a parent's new key can have moved a row.
            pending.retain(|write| self.id_with(write, &write.renamed).is_some());
            self.add_rows_in_the_way(job, &mut pending)?;
            pending.iter_mut().for_each(|write| write.may_be_made = false);
        }
        let (mut writes, mut possible) = (Vec::new(), Vec::new());
        for write in &pending {
            for new in
                [&write.values, &write.renamed].into_iter().filter_map(|values| self.id_with(write, values))
            {
                writes.push(write);
                possible.push((write.id.clone(), new));
            }
        }
        let (mapper, channel) = (self.mapper, (self.mapper.domain, self.mapper.source));
        let moved = self.destination.find_moved_rows_beside(
            job,
            &possible,
            self.deleted_after_moving(&pending)?,
            &|at, at_old, at_new| {
                writes[at].judge(channel, &mapper.stored(at_old).1, &mapper.stored(at_new).1)
            },
        )?;
        moved.iter().for_each(|(old, _)| job.state.unsure_keys.forget(old));
        job.commit(FlowChanges { key_changes: moved.clone(), ..FlowChanges::default() })?;
        Ok(moved)
    }

    /// Finds the children that have moved with their parents' keys and have since been deleted, where another parent's
    /// child has taken their old IDs. That child would otherwise pass for them, and be the one to count as deleted.
    fn deleted_after_moving(&self, pending: &[PendingWrite]) -> RunResult<Vec<(Text, Text)>> {
        let moves = Vec::from_iter(
            pending.iter().filter_map(|write| Some((write, self.id_with(write, &write.renamed)?))),
        );
        let takers: HashMap<_, _> = moves.iter().map(|(write, new)| (new, *write)).collect();
        let taken = Vec::from_iter(
            moves.iter().filter_map(|(write, new)| Some((*write, new, *takers.get(&write.id)?))),
        );
        let ids = Vec::from_iter(taken.iter().flat_map(|(write, new, _)| [write.id.clone(), (*new).clone()]));
        let (rows, channel) = (self.destination.rows_at(&ids)?, (self.mapper.domain, self.mapper.source));
        let deleted = taken.iter().zip(rows.chunks(2)).filter(|((write, _, taker), rows)| {
            matches!(rows, [Ok(Some(at_old)), Ok(None)] if write.has_made_way_for(taker, channel, &self.mapper.stored(at_old).1))
        });
        Ok(deleted.map(|((write, new, _), _)| (write.id.clone(), (*new).clone())).collect())
    }

    /// If two parents have traded their keys, their children have traded their IDs. Those must be judged together, even
    /// if one is due an update and the other a delete.
    fn add_rows_in_the_way(&self, job: &Job, pending: &mut Vec<PendingWrite>) -> RunResult {
        let (mut known, mut searched) =
            (HashSet::<Text>::from_iter(pending.iter().map(|write| write.id.clone())), 0);
        while searched < pending.len() {
            let new_ids = pending[searched..].iter().filter_map(|write| self.id_with(write, &write.renamed));
            let mut owners =
                job.store.pending_writes_at(&Vec::from_iter(new_ids.filter(|id| !known.contains(id))))?;
            owners.retain(|write| {
                self.id_with(write, &write.renamed).is_some() && known.insert(write.id.clone())
            });
            searched = pending.len();
            pending.append(&mut owners);
        }
        Ok(())
    }

    /// The ID that the row would have with these values, if that is another.
    fn id_with(&self, write: &PendingWrite, values: &Fields) -> Option<Text> {
        let payload = self.payload_for(&plain_fields(self.mapper.domain, values).into()).ok()?;
        self.destination.connector.id_after(&Write { payload, ..Write::for_reading(&write.id) })
    }
}
