//! A hub flow's creates in doubt.

use std::collections::{HashMap, VecDeque};

use crosstie_connect::Write;
use crosstie_engine::{
    Op, Receipt, Written,
    flow::{Doubt, Message, MessageState, Sighting},
};
use crosstie_hub::Entries;
use crosstie_model::{Moment, RecordId, Text};
use serde_json::Value as Json;

use super::Mastered;
use crate::{
    courier::{doubt_of, keep_in_doubt},
    job::{Halting, Job, STRIDE},
};

impl Mastered<'_> {
    /// Puts the creates of an unacknowledged delivery in doubt, before a read can bring their echoes.
    pub(super) fn recover(&mut self, job: &mut Job, may_call: bool) -> Halting {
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
                        ("the run ended during the call", false),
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
        (cause, was_taken): (&str, bool),
        last_record: RecordId,
    ) -> Message {
        let mut message = job.new_message(create.key.clone(), create.item.clone());
        message.doubt = Some(Box::new(Doubt {
            was_taken,
            last_record: Some(last_record),
            ..*doubt_of(job, create, cause)
        }));
        keep_in_doubt(&mut message, "the next run looks for it");
        message
    }

    pub(super) fn settle_doubts(
        &self,
        job: &mut Job,
        seen: &dyn Fn(&Message) -> Option<Sighting>,
    ) -> Halting {
        job.walk(MessageState::InDoubt, STRIDE, |job, messages| {
            let records: Vec<_> = messages.iter().filter_map(|message| message.key.parse().ok()).collect();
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
        self.courier.settle_doubts(job, seen, &mut |_, _, _, _| ())
    }

    /// Each doubted create's record, and the values by which a read can know its row.
    pub(super) fn doubted(&self, job: &Job) -> Halting<VecDeque<(Text, Json)>> {
        let values = |message: Message| {
            let mut payload = message.doubt?.payload;
            self.courier.endpoint.key_field.iter().for_each(|key_field| key_field.remove(&mut payload));
            Some((message.key, payload))
        };
        Ok(job
            .book
            .messages_in(MessageState::InDoubt, 0, usize::MAX)?
            .into_iter()
            .filter_map(values)
            .collect())
    }

    /// A read that began at `whole_since` and left no row unexplained shows that a create which it did not
    /// bring was not made, unless the source has brought a new record since: that may be its echo, edited.
    pub(super) fn settle_by_read(
        &self,
        job: &mut Job,
        sighted: &HashMap<Text, String>,
        whole_since: Option<Moment>,
    ) -> Halting {
        let oldest = job
            .book
            .messages_in(MessageState::InDoubt, 0, 1)?
            .pop()
            .and_then(|message| message.doubt?.last_record);
        let Some(oldest) = oldest else { return Ok(()) };
        if job.book.in_flight()?.is_some() {
            return Ok(());
        }
        let (newest, has_unlinked) =
            (job.book.newest_record_of_source(oldest)?, job.book.has_unlinked_entries()?);
        self.settle_doubts(job, &|message| {
            let doubt = message.doubt.as_ref()?;
            let is_absent = whole_since >= Some(doubt.since.after(self.courier.endpoint.lag))
                && newest <= doubt.last_record
                && !has_unlinked;
            sighted.get(&message.key).cloned().map(Sighting::One).or(is_absent.then_some(Sighting::Nothing))
        })
    }
}
