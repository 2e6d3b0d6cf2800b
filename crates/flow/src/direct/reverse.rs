//! A reverse flow carries the same fields as this one in the other direction. Before an update, this flow reads the
//! row as the reverse flow would, to see whether it is about to overwrite an edit.

use std::{collections::HashMap, ops::ControlFlow};

use crosstie_connect::{Connector, Fault, Row, Write};
use crosstie_engine::flow::{LastSent, SharedFields};
use crosstie_hub::FlowStore;
use crosstie_model::{Text, flow::DirectFlow};

use super::open_origin;
use crate::{
    job::{Job, RunError, RunResult},
    runner::OpenConnector,
};

/// A flow in the other direction, with a way to read what it reads.
pub(super) struct ReverseFlow {
    pub store: FlowStore,
    pub shared: SharedFields,
    /// It reads the very table that this flow writes, so an update can be made on condition that the row is still
    /// as it was read.
    pub reads_the_table: bool,
    flow: DirectFlow,
    origin: Box<dyn Connector>,
}

impl ReverseFlow {
    pub fn open_all(job: &Job, flow: &DirectFlow, open: &mut OpenConnector) -> RunResult<Vec<Self>> {
        let mut all = Vec::new();
        for named in &job.store.model().flows {
            let Some(other) = named.as_direct() else { continue };
            let Some(shared) = SharedFields::of(flow, other) else { continue };
            let reads_the_table = other.from.reads_table_of(&flow.to);
            let (store, origin) =
                (job.store.repo().flows().store(&named.name)?, open_origin(&job.store, other, open)?);
            all.push(Self { store, shared, reads_the_table, flow: other.clone(), origin });
        }
        Ok(all)
    }

    /// For each of these rows of our destination, the reverse flow's last write of it to our source.
    pub fn sent<'i>(&self, ids: impl Iterator<Item = &'i str>) -> RunResult<Vec<Option<LastSent>>> {
        let keys: Vec<Text> = ids.map(|id| id.trim().into()).collect();
        Ok(self.store.memos(&keys)?.into_iter().map(|memo| memo?.versions?.sent).collect())
    }

    /// The rows that these updates are for, as that flow would read them now.
    pub fn rows(&self, updates: &[&Write]) -> RunResult<Vec<Result<Option<Row>, Fault>>> {
        let from = &self.flow.from;
        let subject = self.flow.subject().map_or(&from.id, |subject| &subject.source_field);
        if from.capabilities().reread_matches_list && *subject == from.id {
            return Ok(self.origin.get(updates));
        }
        if !from.capabilities().is_readable {
            return Err(RunError::Flow(format!(
                "`{}` carries the same fields back and has only webhooks, so an update could undo an edit unseen. \
                 Give that flow a get, or use hub flows",
                self.store.name()
            )));
        }
        let ids = || updates.iter().map(|update| update.id().map_or("", |id| id.trim()));
        let mut rows: HashMap<&str, Option<Row>> = ids().map(|id| (id, None)).collect();
        let summary = self.origin.read(None, &mut |fields| {
            if let Some(wanted) = subject.id(&fields).and_then(|id| rows.get_mut(id)) {
                *wanted = Some(Row { fields, etag: None });
            }
            ControlFlow::Continue(())
        })?;
        summary.cut_short.map_or(Ok(()), |cause| Err(RunError::Flow(cause)))?;
        Ok(ids().map(|id| Ok(rows[id].clone())).collect())
    }
}
