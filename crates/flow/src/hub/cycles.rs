//! Writes the rows that refer to each other in one transaction, across all the flows of their connection.
//!
//! Each flow's part is an ordinary delivery. All of them are in flight before anything is written, so after a crash
//! each create is in doubt like any other.

use std::collections::{BTreeSet, HashMap};

use crosstie_connect::{CycleReference, CycleRow, Fault, Write, Written};
use crosstie_engine::{CycleMember, Op, Receipt, flow::UnseenRows};
use crosstie_model::{DomainId, FieldId, Model, RecordId, shortened};
use serde_json::json;

use super::{HubFlowRun, prepare::PreparedDelivery, waiting_creates};
use crate::job::{Job, RunResult};

/// The flows of one connection, by their domains.
pub(crate) type Participants<'p, 'f, 'r> = Vec<(&'p mut HubFlowRun<'f>, &'p mut Job<'r>)>;
type Results = HashMap<RecordId, Result<Written, Fault>>;

/// Writes these cycles of creates or of deletes. Returns whether it has written any.
pub(crate) fn write_cycles(flows: &mut Participants, op: Op, cycles: &[&[CycleMember]]) -> bool {
    let mut deliveries = Vec::new();
    let mut cycles = cycles.to_vec();
    for (flow, job) in flows.iter_mut().filter(|_| op == Op::Create) {
        let waiting = flow.creates_that_wait(job, &flow.members_among(&cycles));
        let waiting = waiting.map_err(|halt| job.halt(halt)).unwrap_or_else(|()| flow.members_among(&cycles));
        cycles.retain(|cycle| cycle.iter().all(|member| !waiting.contains(&member.record)));
    }
    for (flow, job) in flows.iter_mut() {
        let prepared = flow.prepare_members(job, &flow.members_among(&cycles));
        deliveries.push(prepared.map_err(|halt| job.halt(halt)).unwrap_or_default());
    }
    let mut writes = HashMap::new();
    for ((flow, _), prepared) in flows.iter().zip(&deliveries) {
        let sent = prepared.iter().flat_map(PreparedDelivery::writes);
        writes.extend(sent.map(|(record, write)| (record, flow.destination.as_sent(write).into_owned())));
    }
    let mut results = Results::new();
    for cycle in cycles.iter().filter(|cycle| cycle.iter().all(|member| writes.contains_key(&member.record)))
    {
        let records = cycle.iter().map(|member| member.record);
        match write_cycle(flows, op, cycle, &writes) {
            Ok(written) => results.extend(records.zip(written.into_iter().map(Ok))),
            // A create that is held cannot also be failed, so it is the run that fails.
            Err(fault) if op == Op::Create && !matches!(fault, Fault::Unanswered(..)) => {
                report(flows, cycle, &fault)
            }
            Err(fault) => results.extend(records.map(|record| (record, Err(fault.clone())))),
        }
    }
    let has_written = results.values().any(Result::is_ok);
    for ((flow, job), prepared) in flows.iter_mut().zip(deliveries) {
        if let Some(Err(halt)) =
            prepared.map(|prepared| flow.acknowledge_members(job, prepared, &mut results))
        {
            job.halt(halt);
        }
    }
    has_written
}

fn write_cycle(
    flows: &Participants,
    op: Op,
    cycle: &[CycleMember],
    writes: &HashMap<RecordId, Write>,
) -> Result<Vec<Written>, Fault> {
    let places: HashMap<_, _> =
        cycle.iter().enumerate().map(|(index, member)| (member.record, index)).collect();
    let mut parts = Vec::new();
    for member in cycle {
        let flow = flows.iter().map(|(flow, _)| &**flow).find(|flow| flow.domain() == member.record.domain());
        let flow = flow.ok_or_else(|| Fault::Refused("one of them has no flow".into()))?;
        let (mut write, mut references) = (writes[&member.record].clone(), Vec::new());
        for &(field, target) in &member.references {
            match (flow.columns_of(field), places.get(&target)) {
                (Some(columns), Some(&target)) => references.push(CycleReference { columns, target }),
                _ if op == Op::Delete => {}
                _ => {
                    return Err(Fault::Refused(
                        "one of those references is not kept in plain columns of its row".into(),
                    ));
                }
            }
        }
        // A system that only receives is sent references as record IDs, whatever IDs it gives its rows.
        if !flow.mapper.flow.reads && op == Op::Create {
            for CycleReference { columns, target } in references.drain(..) {
                columns.iter().for_each(|column| write.payload[column] = json!(cycle[target].record));
            }
        }
        parts.push((flow, write, references));
    }
    let rows: Vec<_> = (parts.iter_mut())
        .map(|(flow, write, references)| CycleRow {
            connector: &*flow.destination.connector,
            write,
            references: std::mem::take(references),
        })
        .collect();
    rows.first().map_or(Ok(Vec::new()), |first| first.connector.write_cycle(&rows))
}

fn report(flows: &mut Participants, cycle: &[CycleMember], fault: &Fault) {
    let is_involved = |flow: &HubFlowRun| cycle.iter().any(|member| member.record.domain() == flow.domain());
    if let Some((_, job)) = flows.iter_mut().find(|(flow, _)| is_involved(flow)) {
        let message = format!(
            "{}, and they could not be written together ({fault}). Let one of those columns take null, or make its \
             foreign key DEFERRABLE. If the system needs none of the references at once, make that field optional",
            describe(job.store.model(), cycle)
        );
        job.note_error(message);
    }
}

/// Names a cycle's records, and the fields that make it.
pub(crate) fn describe(model: &Model, cycle: &[CycleMember]) -> String {
    let name = |(member, field): (&CycleMember, FieldId)| {
        let domain = model.domain(member.record.domain())?;
        Some(format!("`{}.{}`", domain.name, domain.field(field)?.name))
    };
    let references =
        cycle.iter().flat_map(|member| member.references.iter().map(move |(field, _)| (member, *field)));
    let fields = Vec::from_iter(references.filter_map(name).collect::<BTreeSet<_>>());
    let records = Vec::from_iter(cycle.iter().map(|member| member.record.to_string()));
    format!(
        "the required references {} form a cycle ({})",
        fields.join(" and "),
        shortened(&records.join(", "), 200)
    )
}

impl HubFlowRun<'_> {
    pub(crate) fn domain(&self) -> DomainId {
        self.mapper.domain.id
    }

    pub(crate) fn is_table(&self) -> bool {
        self.destination.connector.table().is_some()
    }

    /// Whether it may take part in writing a cycle now.
    pub(crate) fn can_write_cycles(&self, job: &Job, op: Op) -> RunResult<bool> {
        let may_duplicate = op == Op::Create && self.has_unread_rows;
        Ok(self.is_in_cycle() && !job.is_halted && !may_duplicate && self.may_deliver(job)?)
    }

    /// Whether this record's request has failed in this run.
    pub(crate) fn has_skipped(&self, record: RecordId) -> bool {
        self.skipped_records.contains(&record)
    }

    fn members_among(&self, cycles: &[&[CycleMember]]) -> Vec<RecordId> {
        let records = cycles.iter().flat_map(|cycle| cycle.iter().map(|member| member.record));
        records.filter(|record| record.domain() == self.domain()).collect()
    }

    /// Those of the creates that could make a duplicate of an old row.
    fn creates_that_wait(&self, job: &mut Job, members: &[RecordId]) -> RunResult<Vec<RecordId>> {
        if members.is_empty() {
            return Ok(Vec::new());
        }
        let (leftovers, released) = (self.leftovers(job)?, waiting_creates::released(job)?);
        let (deletes, unchanged_rows) = (&job.state.unconfirmed_deletes, self.has_read_only_changes);
        let checked = Vec::from_iter(members.iter().copied().filter(|record| !released.contains(record)));
        let check = job
            .store
            .check_creates(&checked, UnseenRows { deletes, leftovers: &leftovers, unchanged_rows })?;
        if check.needs_complete_read {
            job.state.reconciled_at = None;
            return Ok(members.to_vec());
        }
        Ok(check.waits.iter().map(|wait| wait.record).collect())
    }

    fn prepare_members(
        &mut self,
        job: &mut Job,
        members: &[RecordId],
    ) -> RunResult<Option<PreparedDelivery>> {
        if members.is_empty() {
            return Ok(None);
        }
        job.check_can_continue()?;
        job.store
            .fetch_members(members)?
            .map(|delivery| self.prepare_delivery(job, delivery, false))
            .transpose()
    }

    fn acknowledge_members(
        &mut self,
        job: &mut Job,
        mut prepared: PreparedDelivery,
        all: &mut Results,
    ) -> RunResult {
        let mut results = Vec::new();
        for (request, slot) in
            prepared.delivery.requests.iter().zip(&mut prepared.slots).filter(|(_, slot)| slot.is_ok())
        {
            match all.remove(&request.record) {
                Some(result) => results.push(result),
                None => *slot = Err(Receipt::Unsent),
            }
        }
        self.destination.check_results(
            job,
            &Vec::from_iter(prepared.slots.iter().flatten()),
            &mut results,
        )?;
        self.acknowledge(job, prepared, results).map(drop)
    }

    /// The columns that hold a single reference just as it is.
    fn columns_of(&self, field: FieldId) -> Option<Vec<String>> {
        let field =
            self.mapper.domain.field(field).filter(|field| !field.list && field.members().is_empty())?;
        let mapping = self.mapper.flow.fields.iter().find(|mapping| mapping.field == field.name)?;
        let is_plain = mapping.rows.is_none()
            && mapping.outbound.len() == mapping.reference_parts.len().max(1)
            && mapping.outbound.iter().all(|(_, out)| out.as_field().is_some());
        is_plain.then(|| mapping.outbound.iter().map(|(column, _)| column.to_string()).collect())
    }
}
