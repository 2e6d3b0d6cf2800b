//! What a hub flow asks before it deletes rows that may have children in its system.

use std::{collections::HashSet, ops::ControlFlow, sync::Arc};

use crosstie_engine::{Facts, Life, Op, Queue, Record, RequestRow, Via};
use crosstie_model::{EntryId, RawEntity, RecordId, Text};

use super::store::FlowStore;
use crate::{
    Result,
    storage::{ROWS_AT_ONCE, walk_requests},
};

/// A row that its system keeps, though its record has ended.
pub struct KeptRow {
    pub record: RecordId,
    /// None in a mirror, whose IDs only its flow knows.
    pub id: Option<Text>,
}

impl FlowStore {
    /// The flows of the child rows that the system may delete by itself when this flow deletes their parent.
    pub fn flows_of_children(&self) -> Result<Vec<FlowStore>> {
        let (domain, source) = self.channel()?;
        if domain.descendants.is_empty()
            || !self.flow().as_hub().is_some_and(|flow| flow.with.capabilities().may_cascade)
        {
            return Ok(Vec::new());
        }
        let has_children = |store: &FlowStore| {
            store.channel().is_ok_and(|(children, theirs)| {
                theirs.id == source.id && domain.descendants.contains(&children.id)
            })
        };
        Ok(FlowStore::all(&self.repo, &self.deployed).into_iter().filter(has_children).collect())
    }

    /// Whether a fetch would bring a delete, apart from those of the records in `passed`. With `is_early`, a failed
    /// delete counts even before its time to be retried.
    pub fn has_deletes_to_send(&self, is_early: bool, passed: &HashSet<RecordId>) -> Result<bool> {
        let latest_retry = if is_early { i64::MAX - 1 } else { self.repo.hub.now().0 };
        let is_due = |row: &RequestRow| {
            !passed.contains(&row.record) && (row.queue == Queue::Ready || row.rank <= latest_retry)
        };
        let (domain, source) = self.channel()?;
        walk_requests(&mut self.read()?, (domain, source), &[Queue::Ready, Queue::Failed], is_due, |record| {
            if record.is_due(source, Op::Delete) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })
    }

    /// The rows that wait in quarantine.
    pub fn quarantined_rows(&self) -> Result<Vec<(Text, RawEntity)>> {
        let (floor, mut rows) = (EntryId::floor(self.channel()?.0.id), Vec::new());
        self.each_open_entry(&mut self.read()?, floor, None, |entry| {
            let is_row = Via::of(&entry.entity).is_some() && entry.entity.get("_op").is_none();
            rows.extend(
                entry.identity.iter().filter(|_| is_row).map(|own| (own.id.clone(), entry.entity.clone())),
            );
        })?;
        Ok(rows)
    }

    /// For each record, the rows that the system still keeps and that depend on the record's own row.
    pub fn kept_descendants(&self, records: &[RecordId]) -> Result<Vec<Vec<KeptRow>>> {
        let ((domain, source), mut tx) = (self.channel()?, self.read()?);
        let mut engine = tx.engine(domain)?;
        let row_of = |kept: Arc<Record>| KeptRow {
            record: kept.id,
            id: kept.links_of(source.id).next().map(|link| link.identity.id.clone()),
        };
        records
            .iter()
            .map(|&id| Ok(engine.kept_descendants(source, id)?.into_iter().map(row_of).collect()))
            .collect()
    }

    /// For each of the source's rows, the records whose rows it depends on.
    pub fn ancestors_of(&self, rows: &[&RawEntity]) -> Result<Vec<Vec<RecordId>>> {
        let ((domain, source), mut tx, mut ancestors) = (self.channel()?, self.read()?, Vec::new());
        for rows in rows.chunks(ROWS_AT_ONCE) {
            let mut engine = tx.engine(domain)?;
            for row in rows {
                ancestors.push(engine.ancestors_of(domain, source, row)?);
            }
        }
        Ok(ancestors)
    }

    pub fn is_purged(&self, record: RecordId) -> Result<bool> {
        Ok(self.read()?.records(&[record])?.iter().flatten().any(|record| record.life == Life::Purged))
    }
}
