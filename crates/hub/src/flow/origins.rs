//! Rows that another hub made, or this one before it was restored. Each must find its record, and not be made again.

use std::{collections::BTreeMap, ops::ControlFlow};

use crosstie_engine::{
    Cause, Facts, Queue, Record,
    flow::{CandidateOriginals, Fingerprint, LookalikeIndex, is_foreign_key},
};
use crosstie_model::{EntryId, FieldId, RecordId, Value};

use super::store::FlowStore;
use crate::{
    Result,
    storage::{ROWS_AT_ONCE, walk_requests},
};

impl FlowStore {
    /// Looks for the records that the rows of unknown origin stand for. Call it after every flow has read, since such a
    /// record may come from any of them. The match rules are tried again first. A row that still matches nothing then
    /// holds back the creates of the records that look like it.
    pub fn trace_origins(&self) -> Result<()> {
        self.decide_in_steps(
            &self.rows_of_unknown_origin()?,
            |engine, _, ids| Ok(engine.revisit(&[], ids)?),
        )?;
        let entries = self.rows_of_unknown_origin()?;
        if entries.is_empty() {
            return Ok(());
        }
        let originals = self.possible_originals(&entries)?;
        self.decide_in_steps(&entries, |engine, _, ids| {
            let records_of = |id| originals.get(id).map(CandidateOriginals::records).unwrap_or_default();
            Ok(ids.iter().try_for_each(|id| engine.name_lookalikes(*id, records_of(id)))?)
        })
    }

    /// Has every live record that the source holds sent to it again.
    pub fn resend_mirrored(&self) -> Result<()> {
        let (domain, source) = self.channel()?;
        let is_held = |record: &&Record| {
            let mut replicas = record.replicas.iter().filter(|replica| replica.source == source.id);
            record.is_live() && replicas.any(|replica| replica.is_mirror())
        };
        let mut after = RecordId::floor(domain.id);
        loop {
            let records = self.read()?.records_after(after, ROWS_AT_ONCE)?;
            let Some(last) = records.last() else { return Ok(()) };
            after = last.id;
            let ids: Vec<_> = records.iter().filter(is_held).map(|record| record.id).collect();
            self.resend(&ids)?;
        }
    }

    fn rows_of_unknown_origin(&self) -> Result<Vec<EntryId>> {
        let (floor, mut ids) = (EntryId::floor(self.channel()?.0.id), Vec::new());
        self.each_open_entry(&mut self.read()?, floor, Some(Cause::UnknownOrigin), |entry| {
            ids.push(entry.id)
        })?;
        Ok(ids)
    }

    /// For each entry, the records that look like it among those that have a request waiting and no link to the source.
    fn possible_originals(&self, entries: &[EntryId]) -> Result<BTreeMap<EntryId, CandidateOriginals>> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        let (mut rows, mut entry_ids) = (LookalikeIndex::default(), Vec::new());
        for ids in entries.chunks(ROWS_AT_ONCE) {
            let stored = tx.entries(ids)?;
            let mut engine = tx.engine(domain)?;
            for entry in stored.iter().flatten() {
                rows.add(fingerprint(engine.values_of_entry(entry)?.iter()));
                entry_ids.push(entry.id);
            }
        }
        let mut originals = BTreeMap::<_, CandidateOriginals>::new();
        let offer = |record: &Record| {
            if record.links_of(source.id).next().is_none() {
                let values = fingerprint(record.values());
                if let Some((_, index)) = rows.nearest(&values) {
                    originals.entry(entry_ids[index]).or_default().offer(record.id, &values, rows.row(index));
                }
            }
            ControlFlow::Continue(())
        };
        walk_requests(
            &mut tx,
            (domain, source),
            &[Queue::Ready, Queue::Held, Queue::Failed],
            |_| true,
            offer,
        )?;
        Ok(originals)
    }

    /// For each key that a row shows, whether another hub gave it out.
    pub fn are_foreign(&self, keys: &[RecordId]) -> Result<Vec<bool>> {
        let own = self.channel()?.0.id;
        let is_foreign =
            |(&key, record): (_, Option<Record>)| is_foreign_key(self.model(), own, key, record.is_some());
        Ok(keys.iter().zip(self.read()?.records(keys)?).map(is_foreign).collect())
    }
}

fn fingerprint<'v>(values: impl Iterator<Item = (FieldId, &'v Value)>) -> Fingerprint {
    Fingerprint::of(values.map(|(field, value)| (field.0.to_string(), value.to_plain_json())))
}
