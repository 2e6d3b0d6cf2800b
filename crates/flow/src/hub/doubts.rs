//! A hub flow's creates in doubt.

use crosstie_connect::Write;
use crosstie_engine::{
    Op, Receipt, Written,
    flow::{AcceptedWrite, CreateInDoubt, IdOwner, Message, MessageState, ReadEvidence, SearchResult},
};
use crosstie_hub::{Entries, SourceState};
use crosstie_model::{Moment, RecordId, Text};

use super::{HubFlowRun, intake::Intake};
use crate::{
    destination::{doubt_of, keep_in_doubt},
    job::{Job, MESSAGES_PER_PAGE, RunKind, RunResult},
};

impl HubFlowRun<'_> {
    /// Puts the creates of an unacknowledged delivery in doubt, before a read can bring their echoes.
    pub(super) fn recover(&mut self, job: &mut Job, may_call: bool) -> RunResult {
        if let Some(delivery) = job.book.in_flight()?.filter(|_| self.mapper.flow.writes) {
            let creates: Vec<_> = delivery
                .requests
                .iter()
                .filter(|request| request.op == Op::Create && !request.is_erased)
                .collect();
            let keys: Vec<Text> = creates.iter().map(|request| request.record.to_string().into()).collect();
            let (mut entries, last_record) = (Entries::default(), job.book.last_record()?);
            for (request, _) in
                creates.iter().zip(job.book.messages(&keys)?).filter(|(_, noted)| noted.is_none())
            {
                // One that cannot be worked out was never sent.
                if let Ok(write) = self.write_for(request) {
                    entries.keep(self.in_doubt(
                        job,
                        &write,
                        ("the run ended during the call", None),
                        last_record,
                    ));
                }
            }
            if creates.len() == delivery.requests.len() {
                let receipts = creates.iter().map(|request| {
                    self.write_for(request).map_or(Receipt::Unsent, |_| Receipt::Written(Written::default()))
                });
                entries.acknowledged = Some((delivery.clone(), receipts.collect()));
            }
            job.commit(entries)?;
        }
        if may_call && job.book.in_flight()?.is_none() { self.settle_doubts(job, &|_| None) } else { Ok(()) }
    }

    pub(super) fn in_doubt(
        &self,
        job: &mut Job,
        create: &Write,
        (cause, answer): (&str, Option<&serde_json::Value>),
        last_record: RecordId,
    ) -> Message {
        let mut message = job.new_message(create.key.clone(), create.item.clone());
        message.doubt = Some(Box::new(CreateInDoubt {
            was_accepted: answer.is_some(),
            contested_id: answer.and_then(|answer| self.destination.endpoint.id.id(answer)).map(Text::from),
            last_record: Some(last_record),
            ..*doubt_of(job, create, cause)
        }));
        keep_in_doubt(&mut message, "the next run looks for it");
        message
    }

    pub(super) fn settle_doubts(
        &self,
        job: &mut Job,
        seen: &dyn Fn(&Message) -> Option<SearchResult>,
    ) -> RunResult {
        job.for_each_page(MessageState::InDoubt, MESSAGES_PER_PAGE, |job, messages| {
            let records: Vec<_> = messages.iter().filter_map(|message| message.key.parse().ok()).collect();
            if self.destination.endpoint.idempotent {
                let outdated = job.book.outdated_creates(&records)?;
                job.unrepeatable.extend(outdated.iter().map(|record| Text::from(record.to_string())));
            }
            let mut entries = Entries::default();
            for (message, _) in messages
                .iter()
                .zip(job.book.are_unclaimed(&records)?)
                .filter(|(_, is_unclaimed)| !is_unclaimed)
            {
                job.run.counts.created += 1;
                entries.remove(&message.key);
            }
            job.commit(entries)
        })?;
        // Settling may repeat a call.
        if job.book.source_state()? != SourceState::Active || job.sync.kind == RunKind::ReadOnly {
            return Ok(());
        }
        let endpoint = self.destination.endpoint;
        self.destination.settle_doubts(job, seen, &mut |job, entries, create, row| {
            let accepted = AcceptedWrite { endpoint, is_create: true, payload: &create.payload, answer: row };
            let key = accepted.evidence(false, job.state.key_retention).key;
            entries.keyed.extend(endpoint.id.id(row).map(Text::from).zip(key));
        })
    }

    /// `whole_since` is when the read began, if it would have shown any row that a create made.
    pub(super) fn settle_by_read(
        &self,
        job: &mut Job,
        intake: &Intake,
        whole_since: Option<Moment>,
    ) -> RunResult {
        let oldest = job
            .book
            .messages_in(MessageState::InDoubt, 0, 1)?
            .pop()
            .and_then(|message| message.doubt?.last_record);
        let Some(oldest) = oldest else { return Ok(()) };
        if job.book.in_flight()?.is_some() {
            return Ok(());
        }
        let has_unlinked = job.book.has_unlinked_entries()?;
        let read = ReadEvidence {
            whole_since: whole_since.filter(|_| !has_unlinked),
            newest_record: job.book.newest_record_of_source(oldest)?,
        };
        // To link a row whose ID was another record's would end its entry, and nobody would hear of that record.
        let found = intake.echoes.found_ids();
        let waits = found
            .iter()
            .zip(job.book.owners(&found)?)
            .filter(|(_, owner)| matches!(owner, Some(IdOwner::Entry(_))));
        let waiting: Vec<_> = waits.map(|(id, _)| SearchResult::Found(id.to_string())).collect();
        self.settle_doubts(job, &|message| {
            intake.echoes.sighting(message, read, self.destination.endpoint.lag).map(|seen| {
                match waiting.contains(&seen) {
                    true => {
                        SearchResult::Inconclusive("its row waits in quarantine. Resolve that first".into())
                    }
                    false => seen,
                }
            })
        })
    }
}
