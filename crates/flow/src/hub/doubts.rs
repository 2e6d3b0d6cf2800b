//! Gathers what the hub knows about a hub flow's creates in doubt, so that the engine can settle them.

use crosstie_connect::Write;
use crosstie_engine::{
    Op, Receipt, Written,
    flow::{AcceptedWrite, DoubtCause, Message, MessageState, ReadEvidence, SearchResult},
};
use crosstie_hub::{FlowChanges, SourceState};
use crosstie_model::{Moment, RecordId, Text};

use super::{HubFlowRun, intake::Intake};
use crate::{
    destination::call_of,
    job::{Job, MESSAGES_PER_PAGE, RunKind, RunResult},
};

impl HubFlowRun<'_> {
    /// Puts in doubt the creates of a delivery that an earlier run did not acknowledge. This must come before the
    /// read, which may bring their echoes. With `may_call` it also tries to settle them.
    pub(super) fn recover(&mut self, job: &mut Job, may_call: bool) -> RunResult {
        if let Some(delivery) = job.store.in_flight()?.filter(|_| self.mapper.flow.writes) {
            let creates: Vec<_> = delivery
                .requests
                .iter()
                .filter(|request| request.op == Op::Create && !request.is_erased)
                .collect();
            let keys: Vec<Text> = creates.iter().map(|request| request.record.to_string().into()).collect();
            let (mut changes, last_record) = (FlowChanges::default(), job.store.last_record()?);
            for (request, _) in
                creates.iter().zip(job.store.messages(&keys)?).filter(|(_, noted)| noted.is_none())
            {
                // A create whose payload cannot be built was never sent.
                if let Ok(write) = self.write_for(request) {
                    changes.keep(message_in_doubt(job, &write, DoubtCause::crash(), last_record));
                }
            }
            if creates.len() == delivery.requests.len() {
                let receipts = creates.iter().map(|request| {
                    self.write_for(request).map_or(Receipt::Unsent, |_| Receipt::Written(Written::default()))
                });
                changes.acknowledged = Some((delivery.clone(), receipts.collect()));
            }
            job.commit(changes)?;
        }
        if may_call && job.store.in_flight()?.is_none() { self.settle_doubts(job, &|_| None) } else { Ok(()) }
    }

    /// Ends the doubts whose records have been linked to a row meanwhile, and then tries to settle the rest.
    pub(super) fn settle_doubts(
        &self,
        job: &mut Job,
        seen: &dyn Fn(&Message) -> Option<SearchResult>,
    ) -> RunResult {
        job.for_each_page(MessageState::InDoubt, MESSAGES_PER_PAGE, |job, messages| {
            let records: Vec<_> = messages.iter().filter_map(|message| message.key.parse().ok()).collect();
            if self.destination.endpoint.idempotent {
                for record in job.store.outdated_creates(&records)? {
                    job.creates.forbid_repeat(record.to_string().into());
                }
            }
            let mut changes = FlowChanges::default();
            for (message, _) in messages
                .iter()
                .zip(job.store.are_unclaimed(&records)?)
                .filter(|(_, is_unclaimed)| !is_unclaimed)
            {
                job.run.counts.created += 1;
                changes.remove(&message.key);
            }
            job.commit(changes)
        })?;
        // Settling may repeat a create, which is not allowed for a source that is not active or in a run that only
        // reads.
        if job.store.source_state()? != SourceState::Active || job.sync.kind == RunKind::ReadOnly {
            return Ok(());
        }
        let endpoint = self.destination.endpoint;
        self.destination.settle_doubts(job, seen, &mut |job, changes, create, row| {
            let accepted = AcceptedWrite { endpoint, is_create: true, payload: &create.payload, answer: row };
            let key = accepted.evidence(false, job.state.key_retention).key;
            changes.keyed.extend(endpoint.id.id(row).map(Text::from).zip(key));
        })
    }

    /// Settles doubts by what a read has shown. `whole_since` is when the read began, if it would have shown any
    /// row that a create made.
    pub(super) fn settle_by_read(
        &self,
        job: &mut Job,
        intake: &Intake,
        whole_since: Option<Moment>,
    ) -> RunResult {
        let oldest = job
            .store
            .messages_in(MessageState::InDoubt, 0, 1)?
            .pop()
            .and_then(|message| message.doubt?.last_record);
        let Some(oldest) = oldest else { return Ok(()) };
        if job.store.in_flight()?.is_some() {
            return Ok(());
        }
        let found = intake.echoes.found_ids();
        let owners = found.iter().zip(job.store.owners(&found)?);
        let read = ReadEvidence {
            whole_since,
            has_unlinked_entries: job.store.has_unlinked_entries()?,
            newest_record: job.store.newest_record_of_source(oldest)?,
            owners: owners.filter_map(|(id, owner)| Some((id.clone(), owner?))).collect(),
        };
        self.settle_doubts(job, &|message| {
            intake.echoes.result_for(message, &read, self.destination.endpoint.lag)
        })
    }
}

pub(super) fn message_in_doubt(
    job: &mut Job,
    create: &Write,
    cause: DoubtCause,
    last_record: RecordId,
) -> Message {
    let mut message = job.new_message(create.key.clone(), create.item.clone());
    message.doubt_delivered_create(call_of(create), cause, last_record, job.now());
    message
}
