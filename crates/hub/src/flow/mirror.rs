//! Whose row is whose in a system that only receives, and gives its rows IDs of its own.

use crosstie_engine::{
    Facts, Record, ReplicaState, RequestAction,
    flow::{IdOwner, Memo},
};
use crosstie_model::{Moment, RawEntity, RecordId, Text};
use crosstie_store::memo_key_of_id;
use serde_json::Value as Json;

use super::{book::FlowBook, entries::Entries};
use crate::{Result, storage::ROWS_AT_ONCE, view::plain_fields};

/// What the hub believes of a record's row in a mirror.
pub enum Belief {
    NoRow,
    /// A request for it is still to be sent.
    Due,
    /// It holds these values, as a request has them.
    Holds(Json),
}

impl Entries {
    /// Notes it both ways, so that a record finds its row and an ID the record that was last given it.
    pub fn note_mirrored_row(&mut self, record: &Text, id: &Text, made_at: Option<Moment>) {
        let memo = |id: &Text| Memo { id: id.clone(), digest: None, versions: None, has_key: false, made_at };
        self.memos.extend([(record.clone(), memo(id)), (memo_key_of_id(id), memo(record))]);
    }
}

impl FlowBook {
    /// For each ID, the record whose create was last answered with it.
    pub fn last_given(&self, ids: &[Text]) -> Result<Vec<Option<Text>>> {
        let keys: Vec<_> = ids.iter().map(|id| memo_key_of_id(id)).collect();
        Ok(self.memos(&keys)?.into_iter().map(|memo| Some(memo?.id)).collect())
    }

    pub(super) fn owners_in_mirror(&self, ids: &[Text]) -> Result<Vec<Option<IdOwner>>> {
        let given: Vec<_> = self.last_given(ids)?.into_iter().map(Option::unwrap_or_default).collect();
        // A record that has been created again has left its old ID.
        let records = (given.iter().zip(self.memos(&given)?).zip(ids))
            .map(|((record, memo), id)| memo.filter(|memo| memo.id == *id).and(record.parse().ok()));
        Ok(self.with_mirrored_rows(records.collect())?.into_iter().map(|id| id.map(owner)).collect())
    }

    /// For each record, with the fields that are asked about.
    pub fn beliefs(&self, asked: &[(RecordId, Vec<Text>)]) -> Result<Vec<Belief>> {
        let ((domain, source), mut tx) = (self.channel()?, self.reading()?);
        let records = tx.records(&asked.iter().map(|(id, _)| *id).collect::<Vec<_>>())?;
        let mut engine = tx.engine(domain)?;
        let belief = |((_, names), record): (&(_, Vec<Text>), Option<Record>)| {
            let mut copies = record.iter().flat_map(|record| &record.replicas);
            Ok(match copies.find(|copy| copy.source == source.id && !copy.is_deleted()) {
                Some(copy) if copy.outbox.status.is_some() => Belief::Due,
                Some(copy) if copy.is_mirror() => Belief::Holds(
                    plain_fields(domain, &engine.expected_in_mirror(domain, copy, names)?).into(),
                ),
                _ => Belief::NoRow,
            })
        };
        asked.iter().zip(records).map(belief).collect()
    }

    /// For each record, all that its row holds or held, as a request has it.
    pub fn row_values(&self, records: &[RecordId]) -> Result<Vec<Json>> {
        let ((domain, source), mut tx) = (self.channel()?, self.reading()?);
        let records = tx.records(records)?;
        let mut engine = tx.engine(domain)?;
        let values = |record: Option<Record>| {
            let Some(record) = record else { return Ok(Json::Null) };
            Ok(match record.replicas.iter().find(|copy| copy.source == source.id) {
                Some(copy) => plain_fields(domain, &engine.row_values(domain, &record, copy)?).into(),
                None => Json::Null,
            })
        };
        records.into_iter().map(values).collect()
    }

    /// Has each record sent again, or its delete. One whose write is in flight is left, since that is made again.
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
        let by_record_id = self.with_mirrored_rows(ids.iter().map(|id| id.parse().ok()).collect())?;
        let owners = self.owners(ids)?.into_iter().zip(by_record_id);
        Ok(owners.map(|(owner, record)| owner.is_some() || record.is_some()).collect())
    }

    /// Who has a row with this in its `key_field`. None unless the system only receives.
    pub fn owner_by_key(&self, key: &str) -> Result<Option<IdOwner>> {
        let record = key.parse().ok().filter(|_| self.flow().as_hub().is_some_and(|flow| !flow.reads));
        Ok(self.with_mirrored_rows(vec![record])?.pop().flatten().map(owner))
    }

    /// The record whose row has this ID. It goes through all the flow's rows, since those of an earlier release
    /// are noted only one way.
    pub(super) fn mirrored_under(&self, id: &Text) -> Result<Option<RecordId>> {
        let (mut named, mut after) = (vec![id.parse().ok()], Vec::new());
        loop {
            let memos = self.reading()?.memos_after(self.id, &after, ROWS_AT_ONCE)?;
            let own = memos.iter().filter(|(_, memo)| memo.id == *id);
            named.extend(own.map(|(key, _)| str::from_utf8(key).ok()?.parse().ok()));
            let Some((last, _)) = memos.into_iter().next_back() else { break };
            after = last;
        }
        Ok(self.with_mirrored_rows(named)?.into_iter().flatten().next())
    }

    /// Keeps those of the records whose rows have been made and not deleted.
    fn with_mirrored_rows(&self, mut records: Vec<Option<RecordId>>) -> Result<Vec<Option<RecordId>>> {
        let ids: Vec<_> = records.iter().flatten().copied().collect();
        if ids.is_empty() {
            return Ok(records);
        }
        let (domain, source) = self.channel()?;
        let has_row = |record: Record| {
            let mut copies = record.replicas.iter().filter(|copy| copy.source == source.id);
            record.id.domain() == domain.id && copies.any(|copy| copy.state() == ReplicaState::Mirrored)
        };
        let stored = self.reading()?.records(&ids)?;
        for (record, stored) in records.iter_mut().filter(|record| record.is_some()).zip(stored) {
            *record = record.filter(|_| stored.is_some_and(has_row));
        }
        Ok(records)
    }
}

fn owner(record: RecordId) -> IdOwner {
    IdOwner::Unchecked(record.to_string().into())
}
