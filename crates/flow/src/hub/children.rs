//! Holds back a parent's delete while it could destroy rows of other flows, since a system may delete children with
//! their parent.
//!
//! If the ERP deletes a contact together with its account, the hub can create the contact again from its record. It
//! cannot do that for a row whose values it could not take in, or for one that is kept although its record has
//! ended. So the account's delete fails while such a row is there.

use std::collections::HashMap;

use crosstie_connect::{Connector, Write};
use crosstie_engine::{
    Op, Request,
    flow::{FindingKind, Mapper, MessageState, Probe, ProbeResult},
};
use crosstie_hub::{FlowStore, KeptRow};
use crosstie_model::{Field, Moment, RecordId, Text, shortened};

use super::{HubFlowRun, findings, probe::probe_rows};
use crate::{
    job::{Job, RunKind, RunResult},
    runner::OpenConnector,
};

/// A flow whose rows refer to those that are about to be deleted.
pub(super) struct ChildFlow {
    store: FlowStore,
    /// None if there is unlikely to be a row to ask for, or if the connector cannot be opened.
    connector: Option<Box<dyn Connector>>,
    /// The rows that wait in quarantine or cannot be mapped, by each record that they depend on.
    not_loaded: HashMap<RecordId, Vec<DependentRow>>,
}

/// A row that could be lost for good if one of its ancestors were deleted.
#[derive(Clone)]
struct DependentRow {
    id: Text,
    kind: DependentKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum DependentKind {
    /// It waits in quarantine or cannot be mapped, so the hub does not have its values.
    NotLoaded,
    /// It cannot be mapped, and has no ID by which to ask for it.
    Unidentified,
    /// Its record has ended, but its system is sent no deletes and is meant to keep it.
    Kept,
}

impl ChildFlow {
    fn of(store: FlowStore, open: &mut OpenConnector) -> RunResult<Self> {
        let (mut connector, mut not_loaded) = (None, HashMap::<_, Vec<_>>::new());
        if let Some(flow) = store.flow().as_hub() {
            let (domain, source) = store.channel()?;
            let quarantined = store.quarantined_rows()?.into_iter();
            let mut rows: Vec<_> = quarantined
                .map(|(id, row)| (DependentRow { id, kind: DependentKind::NotLoaded }, row))
                .collect();
            for failed in findings::in_state(&store, FindingKind::Unreadable, MessageState::Failed)? {
                let id = FindingKind::Unreadable.id_in(&failed.key);
                let kind = if flow.with.id.id(&failed.item).is_some() {
                    DependentKind::NotLoaded
                } else {
                    DependentKind::Unidentified
                };
                rows.push((
                    DependentRow { id: id.into(), kind },
                    Mapper { flow, domain, source }.mappable_part(id, &failed.item),
                ));
            }
            let ancestors = store.ancestors_of(&rows.iter().map(|(_, row)| row).collect::<Vec<_>>())?;
            for ((dependent, _), ancestors) in rows.iter().zip(ancestors) {
                ancestors
                    .into_iter()
                    .for_each(|record| not_loaded.entry(record).or_default().push(dependent.clone()));
            }
            let may_ask =
                !not_loaded.is_empty() || source.channel.as_ref().is_none_or(|channel| !channel.deletes);
            let opened = may_ask.then(|| HubFlowRun::open(&store, flow, open).ok());
            connector = opened.flatten().map(|flow| flow.destination.connector);
        }
        Ok(Self { store, connector, not_loaded })
    }

    /// Asks for each row, and leaves out those that are gone or no longer depend on that record.
    fn still_dependent(
        &self,
        dependents: Vec<(RecordId, DependentRow)>,
    ) -> RunResult<Vec<(RecordId, DependentRow)>> {
        let (Some(flow), Some(connector)) = (self.store.flow().as_hub(), &self.connector) else {
            return Ok(dependents);
        };
        let Some(probe) = Probe::of(&flow.with, false) else { return Ok(dependents) };
        let (domain, source) = self.store.channel()?;
        let asked: Vec<_> =
            dependents.iter().map(|(_, dependent)| Write::for_reading(&dependent.id)).collect();
        let rows = probe_rows(probe, &flow.with, &**connector, &asked.iter().collect::<Vec<_>>());
        let is_reference = |name: &&Text| domain.field_named(name).is_some_and(Field::has_references);
        let mut left = Vec::new();
        for ((record, dependent), row) in dependents.into_iter().zip(rows) {
            let is_safe = match row {
                Ok(ProbeResult::NotFound) => dependent.kind != DependentKind::Unidentified,
                Ok(ProbeResult::Row(row)) => {
                    let row = Mapper { flow, domain, source }.mappable_part(&dependent.id, &row);
                    let mut references =
                        flow.fields.iter().map(|mapping| &mapping.field).filter(is_reference);
                    flow.reads
                        && references.all(|name| row.get(name).is_some())
                        && !self.store.ancestors_of(&[&row])?.concat().contains(&record)
                }
                Ok(ProbeResult::NotSearched) | Err(_) => false,
            };
            left.extend((!is_safe).then_some((record, dependent)));
        }
        Ok(left)
    }

    /// The IDs of those of the rows that are this flow's.
    fn ids_among(&self, rows: &[KeptRow]) -> RunResult<Vec<Text>> {
        let domain = self.store.channel()?.0;
        let own: Vec<_> = rows.iter().filter(|row| row.record.domain() == domain.id).collect();
        let keys: Vec<Text> = own.iter().map(|row| row.record.to_string().into()).collect();
        let memos = if keys.is_empty() { Vec::new() } else { self.store.memos(&keys)? };
        let known = own.into_iter().zip(memos).map(|(row, memo)| row.id.clone().or(memo.map(|memo| memo.id)));
        Ok(known.zip(keys).map(|(id, key)| id.unwrap_or(key)).collect())
    }
}

impl HubFlowRun<'_> {
    /// The flows whose rows depend on this flow's. It is empty unless delivering these kinds of request would send
    /// a delete.
    pub fn flows_of_children(&self, job: &Job, ops: &[Op]) -> RunResult<Vec<FlowStore>> {
        let children = job.store.flows_of_children()?;
        if children.is_empty() || !self.may_deliver(job)? {
            return Ok(Vec::new());
        }
        let mut inherited = job.store.in_flight()?.into_iter().flat_map(|delivery| delivery.requests);
        let is_to_delete = inherited.any(|request| request.op == Op::Delete)
            || ops.contains(&Op::Delete)
                && job
                    .store
                    .has_deletes_to_send(job.sync.kind == RunKind::Requested, &self.skipped_records)?;
        Ok(if is_to_delete { children } else { Vec::new() })
    }

    /// Call it once these flows have been read. After `until`, they must be read again before more is deleted.
    pub fn open_child_flows(
        &mut self,
        flows: Vec<FlowStore>,
        until: Moment,
        open: &mut OpenConnector,
    ) -> RunResult {
        self.deletes_until = Some(until);
        self.children =
            flows.into_iter().map(|store| ChildFlow::of(store, open)).collect::<RunResult<_>>()?;
        Ok(())
    }

    pub fn are_children_stale(&self, job: &Job) -> bool {
        self.deletes_until.is_some_and(|until| until < job.now())
    }

    /// Why each of the deletes among these requests must wait, by its record. Those that may go are left out.
    pub(super) fn deletes_blocked_by_children(
        &self,
        job: &mut Job,
        requests: &[Request],
    ) -> RunResult<HashMap<RecordId, String>> {
        let deletes = requests.iter().filter(|request| request.op == Op::Delete);
        let (records, mut reasons): (Vec<_>, _) =
            (deletes.map(|request| request.record).collect(), HashMap::new());
        if records.is_empty() || self.children.is_empty() || job.sync.options.force && job.is_named {
            return Ok(reasons);
        }
        let kept = job.store.kept_descendants(&records)?;
        for children in &self.children {
            let mut dependents = Vec::new();
            for (&record, kept) in records.iter().zip(&kept) {
                let kept = children
                    .ids_among(kept)?
                    .into_iter()
                    .map(|id| DependentRow { id, kind: DependentKind::Kept });
                let not_loaded = children.not_loaded.get(&record).into_iter().flatten().cloned();
                dependents.extend(kept.chain(not_loaded).map(|dependent| (record, dependent)));
            }
            for (record, DependentRow { id, kind }) in children.still_dependent(dependents)? {
                let state = match kind {
                    DependentKind::Kept => "is sent no deletes. Delete it there",
                    _ => "waits in quarantine or cannot be read. Correct, move or delete it",
                };
                let (id, theirs, own) = (shortened(&id, 100), children.store.name(), job.store.name());
                let reason = format!(
                    "the row `{id}` of `{theirs}` depends on it, and could be lost with it. That row {state}, or run \
                     `crosstie sync {own} --force` to delete this one regardless"
                );
                reasons.insert(record, reason);
            }
        }
        for (&record, reason) in &reasons {
            // A purged record stores no reason for its failures, so the reason is given as a warning of the run.
            job.store.is_purged(record)?.then(|| job.warn(format!("{record}: {reason}")));
        }
        Ok(reasons)
    }
}
