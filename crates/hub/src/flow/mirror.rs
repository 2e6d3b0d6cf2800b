//! Which row belongs to which record in a mirror: a system that only receives, and gives its rows IDs of its own.

use crosstie_engine::{
    Facts, Record, RequestAction,
    flow::{IdOwner, Memo, record_still_given},
};
use crosstie_model::{Moment, RawEntity, RecordId, Text};
use crosstie_store::memo_key_of_id;
use serde_json::Value as Json;

use super::{changes::FlowChanges, store::FlowStore};
use crate::{Result, storage::ROWS_AT_ONCE, view::plain_fields};

/// What the hub expects a record's row in a mirror to be.
pub enum ExpectedRow {
    NoRow,
    /// A request for it is still to be sent.
    Due,
    /// The row holds these values, in the form in which a request carries them.
    Holds(Json),
}

impl FlowChanges {
    /// Stores two memos, so that the record leads to its row's ID, and the ID to the record that was last given it.
    pub fn note_mirrored_row(&mut self, record: &Text, id: &Text, made_at: Option<Moment>) {
        let memo = |id: &Text| Memo { id: id.clone(), digest: None, versions: None, has_key: false, made_at };
        self.memos.extend([(record.clone(), memo(id)), (memo_key_of_id(id), memo(record))]);
    }
}

impl FlowStore {
    /// For each ID, the record whose create was last answered with it.
    pub fn last_given(&self, ids: &[Text]) -> Result<Vec<Option<Text>>> {
        let keys: Vec<_> = ids.iter().map(|id| memo_key_of_id(id)).collect();
        Ok(self.memos(&keys)?.into_iter().map(|memo| Some(memo?.id)).collect())
    }

    pub(super) fn owners_in_mirror(&self, ids: &[Text]) -> Result<Vec<Option<IdOwner>>> {
        let given: Vec<_> = self.last_given(ids)?.into_iter().map(Option::unwrap_or_default).collect();
        let records = (ids.iter().zip(&given).zip(self.memos(&given)?))
            .map(|((id, last_given), memo)| record_still_given(id, last_given, memo.as_ref()));
        self.owners_of_mirrored_rows(records.collect())
    }

    /// What each record's row should hold in the fields that are named with it.
    pub fn expected_rows(&self, asked: &[(RecordId, Vec<Text>)]) -> Result<Vec<ExpectedRow>> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        let records = tx.records(&asked.iter().map(|(id, _)| *id).collect::<Vec<_>>())?;
        let mut engine = tx.engine(domain)?;
        let expected = |((_, names), record): (&(_, Vec<Text>), Option<Record>)| {
            let mut replicas = record.iter().flat_map(|record| &record.replicas);
            Ok(match replicas.find(|replica| replica.source == source.id && !replica.is_deleted()) {
                Some(replica) if replica.outbox.status.is_some() => ExpectedRow::Due,
                Some(replica) if replica.is_mirror() => ExpectedRow::Holds(
                    plain_fields(domain, &engine.expected_in_mirror(domain, replica, names)?).into(),
                ),
                _ => ExpectedRow::NoRow,
            })
        };
        asked.iter().zip(records).map(expected).collect()
    }

    /// For each record, all that its row holds or held, as a request has it.
    pub fn row_values(&self, records: &[RecordId]) -> Result<Vec<Json>> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        let records = tx.records(records)?;
        let mut engine = tx.engine(domain)?;
        let values = |record: Option<Record>| {
            let Some(record) = record else { return Ok(Json::Null) };
            Ok(match record.replicas.iter().find(|replica| replica.source == source.id) {
                Some(replica) => plain_fields(domain, &engine.row_values(domain, &record, replica)?).into(),
                None => Json::Null,
            })
        };
        records.into_iter().map(values).collect()
    }

    /// Queues each record to be sent again, or its delete if it has ended. One whose write is in flight is left alone,
    /// since that write is repeated anyway.
    pub fn resend(&self, records: &[RecordId]) -> Result<()> {
        self.decide_in_steps(records, |engine, (domain, source), ids| {
            ids.iter().try_for_each(|&id| {
                Ok(engine.act_on_request(domain, source, id, RequestAction::Resend).map(drop)?)
            })
        })
    }

    pub fn note_altered(&self, rows: &[(RecordId, RawEntity)]) -> Result<()> {
        self.decide_in_steps(rows, |engine, channel, rows| {
            Ok(rows
                .iter()
                .try_for_each(|(id, altered)| engine.note_altered_in_mirror(channel, *id, altered))?)
        })
    }

    /// For each ID, whether it names the row of a record that has not been deleted there.
    pub fn are_in_use(&self, ids: &[Text]) -> Result<Vec<bool>> {
        let by_record_id = self.owners_of_mirrored_rows(ids.iter().map(|id| id.parse().ok()).collect())?;
        let owners = self.owners(ids)?.into_iter().zip(by_record_id);
        Ok(owners.map(|(owner, record)| owner.is_some() || record.is_some()).collect())
    }

    /// The owner of a row that has this value in its `key_field`. None unless the system is a mirror.
    pub fn owner_by_key(&self, key: &str) -> Result<Option<IdOwner>> {
        let record = key.parse().ok().filter(|_| self.flow().as_hub().is_some_and(|flow| !flow.reads));
        Ok(self.owners_of_mirrored_rows(vec![record])?.pop().flatten())
    }

    /// The record whose row has this ID. It reads all the flow's memos, since an earlier release stored none that lead
    /// from an ID back to its record.
    pub(super) fn mirrored_under(&self, id: &Text) -> Result<Option<RecordId>> {
        let (mut named, mut after) = (vec![id.parse().ok()], Vec::new());
        loop {
            let memos = self.read()?.memos_after(self.id, &after, ROWS_AT_ONCE)?;
            let own = memos.iter().filter(|(_, memo)| memo.id == *id);
            named.extend(own.map(|(key, _)| str::from_utf8(key).ok()?.parse().ok()));
            let Some((last, _)) = memos.into_iter().next_back() else { break };
            after = last;
        }
        let mirror = self.channel()?.1.id;
        let mut records = self.own_records(named)?.into_iter().flatten();
        Ok(records.find(|record| record.has_mirrored_row(mirror)).map(|record| record.id))
    }

    /// For each record, itself as an owner if its row has been made and not deleted.
    fn owners_of_mirrored_rows(&self, records: Vec<Option<RecordId>>) -> Result<Vec<Option<IdOwner>>> {
        // A direct flow asks too. It has no channel, and names no records.
        if records.iter().all(Option::is_none) {
            return Ok(vec![None; records.len()]);
        }
        let mirror = self.channel()?.1.id;
        Ok(self
            .own_records(records)?
            .into_iter()
            .map(|record| IdOwner::of_mirrored_row(&record?, mirror))
            .collect())
    }

    /// The record with each ID, if that is one of the flow's domain. A merged one does not lead to its survivor.
    fn own_records(&self, ids: Vec<Option<RecordId>>) -> Result<Vec<Option<Record>>> {
        let domain = self.channel()?.0.id;
        let mut stored = self.read()?.records(&Vec::from_iter(ids.iter().flatten().copied()))?.into_iter();
        let records = ids.iter().map(|id| id.and_then(|_| stored.next().flatten()));
        Ok(records.map(|record| record.filter(|record| record.id.domain() == domain)).collect())
    }
}
