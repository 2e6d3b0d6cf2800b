//! Confirms writes to a system whose list is not read. Such a system may answer a write as a success and not make
//! it, so the flow probes the row.
//!
//! A write that cannot be checked at once is a queued item until the run's writes are over, or until the first run
//! after the flow's `lag`. If the row is wrong then, the record is sent once more. If it is still wrong, the item
//! fails, and each later run checks it again.

use crosstie_connect::{Change, Fault, Write};
use crosstie_engine::flow::{
    AcceptedWrite, FindingKind, KeyRetention, Message, MessageState, Observation, Probe, ProbeResult,
    RowComparison, UnconfirmedWrite, has_key,
};
use crosstie_hub::{ExpectedRow, FlowChanges};
use crosstie_model::{RawEntity, RecordId, Text};

use super::{HubFlowRun, kept_rows::KEPT, probe::probe_rows};
use crate::job::{Job, MESSAGES_PER_PAGE, RunResult};

const LOST: &str = "it was answered as a success, but its row is not found. To have it created again, give the flow \
                    reread and a `find` by key, and retry this item. If a look may be behind, give the flow a lag";
const DEACTIVATED: &str = "its record is live, but its row is marked as deleted. Mend the row, or give the flow deleted, \
                           reactivate and a `find` by key, and retry this item";

/// A write or a delete whose row is about to be probed.
struct Check {
    message: Message,
    record: RecordId,
    /// For a write, its `item` has the values that the row should hold.
    write: Write,
}

impl HubFlowRun<'_> {
    /// How to check this flow's writes. None if its list shows what became of them anyway, or if it has no way to
    /// see a row.
    pub(super) fn probe(&self, job: &Job) -> Option<Probe> {
        let endpoint = self.destination.endpoint;
        let is_listed = self.mapper.flow.reads && endpoint.capabilities().is_readable;
        Probe::of(endpoint, job.state.key_retention != Some(KeyRetention::Lost)).filter(|_| !is_listed)
    }

    /// Compares a mirror's answer with the write. Returns the values that it is known to have stored, and keeps an
    /// item for the fields that must be checked later.
    pub(super) fn check_write(
        &self,
        job: &mut Job,
        changes: &mut FlowChanges,
        write: &Write,
        accepted: AcceptedWrite,
        is_read_back: bool,
    ) -> RunResult<RawEntity> {
        let (endpoint, probe) = (self.destination.endpoint, self.probe(job));
        let is_only_answer = !endpoint.capabilities().answer_is_read_back && !is_read_back;
        let is_short_answer = is_only_answer && accepted.omits_values();
        let row = (is_read_back || accepted.shows_row() && !(is_short_answer && endpoint.omits_empty))
            .then_some(accepted.answer);
        let is_doubtful = probe.is_some() && (is_only_answer || !endpoint.lag.is_zero());
        let observation = if is_doubtful { Observation::Unreliable } else { Observation::Immediate };
        // The probe by ID shows the same fields as this row does. A list or a search may show fewer, so nothing is
        // learnt for those.
        if let Some(row) =
            row.filter(|_| !endpoint.capabilities().reread_matches_list && probe == Some(Probe::ById))
        {
            self.mapper.note_shown_fields(row, &mut job.state.shown_fields);
        }
        let shown_fields = if is_read_back { &job.state.shown_fields[..] } else { &[] };
        let mut held =
            self.mapper.compare_mirrored_row(&write.item, &write.payload, row, shown_fields, observation);
        // Children that may lag were taken out of the row, so they are looked at later.
        let may_lag = |name: &mut Text| {
            !accepted.is_create
                && probe.is_some()
                && !endpoint.child_lag().is_zero()
                && self.mapper.flow.fields_written_apart().any(|apart| apart == name.as_str())
        };
        held.differing.extend(held.unshown.extract_if(.., may_lag));
        if is_short_answer && probe.is_some() {
            held.differing.append(&mut held.unshown);
        }
        if row.is_some_and(|row| self.mapper.is_deactivated(row)) {
            held.differing.extend(held.same.0.iter().map(|(name, _)| name.clone()));
            held.differing.append(&mut held.unshown);
        }
        is_read_back.then(|| report_unshown(job, &held, write));
        held.same.0.append(&mut held.altered.0);
        if accepted.is_create && held.differing.is_empty() {
            return Ok(held.same);
        }
        let key = FindingKind::Unconfirmed.key(&write.key);
        let earlier = open_unconfirmed(job, &key)?;
        let has_item = earlier.is_some();
        let mut unconfirmed_write =
            UnconfirmedWrite { record: write.key.clone(), ..earlier.unwrap_or_default() };
        unconfirmed_write.fields.retain(|name| write.item.get(name.as_str()).is_none());
        unconfirmed_write.fields.append(&mut held.differing);
        if unconfirmed_write.fields.is_empty() {
            has_item.then(|| changes.remove(&key));
        } else if probe.is_some() {
            changes.keep(queued(job, key, &unconfirmed_write));
        } else {
            let mut message = queued(job, key, &unconfirmed_write);
            message.enter(
                MessageState::Failed,
                Some(&differs(&unconfirmed_write.fields, "Check the row and the flow's fields, and")),
            );
            changes.keep(message);
        }
        Ok(held.same)
    }

    /// Checks the unconfirmed writes whose `lag` has passed. Returns whether there is more to send now: a record
    /// again, or a create that waited for a row to be gone.
    pub fn confirm_writes(&self, job: &mut Job) -> RunResult<bool> {
        let Some(probe) = self.probe(job) else { return Ok(false) };
        if !self.may_deliver(job)? {
            return Ok(false);
        }
        let page_size = if probe == Probe::InList { usize::MAX } else { MESSAGES_PER_PAGE };
        let by_children = job.now().before(self.destination.endpoint.child_lag());
        let (settled, awaited) = (self.visible_before(job.now()).min(by_children), self.awaited_deletes());
        let before = job.store.messages(&awaited)?;
        let dropped = before.iter().flatten().filter(|message| message.state == MessageState::Dropped);
        let mut has_resent = self.confirm(job, probe, dropped.cloned().collect())?;
        for state in [MessageState::Failed, MessageState::Queued] {
            job.for_each_page(state, page_size, |job, mut messages| {
                job.check_can_continue()?;
                messages.retain(|message| message.received_at <= settled);
                has_resent |= self.confirm(job, probe, messages)?;
                Ok(())
            })?;
        }
        let item = |message: Option<Message>| message.map(|message| message.item);
        Ok(has_resent || job.store.messages(&awaited)?.into_iter().map(item).ne(before.into_iter().map(item)))
    }

    /// Probes the rows of these items. Returns whether any record is to be sent again.
    fn confirm(&self, job: &mut Job, probe: Probe, messages: Vec<Message>) -> RunResult<bool> {
        let (endpoint, mut changes) = (self.destination.endpoint, FlowChanges::default());
        let (deletes, writes): (Vec<_>, Vec<_>) = (messages.into_iter())
            .filter(|message| {
                FindingKind::Kept.has(&message.key) || FindingKind::Unconfirmed.has(&message.key)
            })
            .partition(|message| FindingKind::Kept.has(&message.key));
        let mut checks = self.checks_of_deletes(job, &mut changes, deletes)?;
        checks.append(&mut self.checks_of_writes(job, probe, &mut changes, writes)?);
        let rows = self.rows_of(job, probe, &checks)?;
        for found in &rows {
            if let Ok(ProbeResult::Row(row)) = found {
                self.mapper.note_shown_fields(row, &mut job.state.shown_fields);
            }
        }
        let (mut to_resend, mut altered) = (Vec::new(), Vec::new());
        for (Check { mut message, record, write }, found) in checks.into_iter().zip(rows) {
            let is_delete = matches!(write.change, Change::Delete(_));
            let fault = match &found {
                Err(fault) => Some(unseen(fault)),
                Ok(ProbeResult::NotSearched) if message.state != MessageState::Queued => continue,
                Ok(ProbeResult::NotSearched) => None,
                Ok(ProbeResult::NotFound) => (!is_delete).then(|| LOST.into()),
                Ok(ProbeResult::Row(row)) if is_delete => {
                    self.mapper.has_survived_delete(row).then(|| KEPT.into())
                }
                Ok(ProbeResult::Row(row)) if self.mapper.is_deactivated(row) => Some(DEACTIVATED.into()),
                Ok(ProbeResult::Row(row)) => {
                    let held = self.mapper.compare_mirrored_row(
                        &write.item,
                        &write.payload,
                        Some(row),
                        &job.state.shown_fields,
                        Observation::Delayed,
                    );
                    report_unshown(job, &held, &write);
                    altered.extend((!held.altered.0.is_empty()).then_some((record, held.altered)));
                    (!held.differing.is_empty()).then(|| {
                        differs(&held.differing, "Correct the row or the flow's fields, or retry or")
                    })
                }
            };
            let (Some(reason), Some(mut unconfirmed_write)) = (fault, UnconfirmedWrite::of(&message)) else {
                changes.remove(&message.key);
                continue;
            };
            unconfirmed_write.has_key = is_delete
                && matches!(&found, Ok(ProbeResult::Row(row)) if has_key(endpoint, row, &write.key));
            message.item = unconfirmed_write.to_item();
            match found {
                _ if message.state == MessageState::Dropped => {}
                Ok(found) if !unconfirmed_write.is_resent => {
                    let is_lost = !is_delete
                        && self.destination.create_rules(job).is_row_lost(self.mapper, probe, &found);
                    changes.settled.extend(is_lost.then_some((record, None)));
                    to_resend.push(record);
                    message =
                        queued(job, message.key, &UnconfirmedWrite { is_resent: true, ..unconfirmed_write });
                }
                _ => message.enter(MessageState::Failed, Some(&reason)),
            }
            changes.keep(message);
        }
        // The items are committed last, so that after a crash they still say what is to be done.
        job.store.note_altered(&altered)?;
        job.store.resend(&to_resend)?;
        job.commit(changes)?;
        Ok(!to_resend.is_empty())
    }

    fn rows_of(
        &self,
        job: &Job,
        probe: Probe,
        checks: &[Check],
    ) -> RunResult<Vec<Result<ProbeResult, Fault>>> {
        let mut writes: Vec<_> = checks.iter().map(|check| check.write.clone()).collect();
        if probe == Probe::ByValues {
            let records: Vec<_> = checks.iter().map(|check| check.record).collect();
            for (write, item) in writes.iter_mut().zip(job.store.row_values(&records)?) {
                (write.payload, write.item) = (self.mapper.payload(&item).unwrap_or_default(), item);
            }
        }
        Ok(probe_rows(
            probe,
            self.destination.endpoint,
            &*self.destination.connector,
            &writes.iter().collect::<Vec<_>>(),
        ))
    }

    /// Drops the item of a delete whose ID has since been given to another record's row, since that row is rightly
    /// there.
    fn checks_of_deletes(
        &self,
        job: &Job,
        changes: &mut FlowChanges,
        messages: Vec<Message>,
    ) -> RunResult<Vec<Check>> {
        let ids: Vec<Text> =
            messages.iter().map(|message| FindingKind::Kept.id_in(&message.key).into()).collect();
        let mut checks = Vec::new();
        for ((message, id), is_in_use) in messages.into_iter().zip(&ids).zip(job.store.are_in_use(&ids)?) {
            match UnconfirmedWrite::of(&message).and_then(|unconfirmed_write| {
                Some((unconfirmed_write.record.parse().ok()?, unconfirmed_write.record))
            }) {
                Some((record, key)) if !is_in_use => {
                    let write = Write { change: Change::Delete(id.clone()), key, ..Write::for_reading(id) };
                    checks.push(Check { message, record, write });
                }
                _ => changes.remove(&message.key),
            }
        }
        Ok(checks)
    }

    fn checks_of_writes(
        &self,
        job: &Job,
        probe: Probe,
        changes: &mut FlowChanges,
        messages: Vec<Message>,
    ) -> RunResult<Vec<Check>> {
        let read = |message: Message| {
            let unconfirmed_write = UnconfirmedWrite::of(&message)?;
            Some((
                (unconfirmed_write.record.parse().ok()?, unconfirmed_write.fields),
                (unconfirmed_write.record, message),
            ))
        };
        let (asked, (keys, messages)): (Vec<(RecordId, _)>, (Vec<_>, Vec<_>)) =
            messages.into_iter().filter_map(read).unzip();
        let known = job.store.expected_rows(&asked)?.into_iter().zip(job.store.memos(&keys)?);
        let mut checks = Vec::new();
        for ((((record, _), key), message), (expected, memo)) in
            asked.into_iter().zip(keys).zip(messages).zip(known)
        {
            match expected {
                // The record has been deleted since. But the search that missed its row for this write has missed
                // it for the delete too, so the row may still be there, and the item stays.
                ExpectedRow::NoRow if probe == Probe::ByValues && message.state == MessageState::Failed => {}
                ExpectedRow::NoRow => changes.remove(&message.key),
                ExpectedRow::Due => {}
                ExpectedRow::Holds(item) => {
                    let (id, payload) =
                        (memo.map_or_else(|| key.clone(), |memo| memo.id), self.mapper.payload(&item));
                    let write =
                        Write { key, payload: payload.unwrap_or_default(), item, ..Write::for_reading(&id) };
                    checks.push(Check { message, record, write });
                }
            }
        }
        Ok(checks)
    }
}

/// Warns of written fields that the row does not show. The system may simply never show them, so the write does not
/// fail.
fn report_unshown(job: &mut Job, held: &RowComparison, write: &Write) {
    for name in held.unshown.iter().filter(|name| !write.item[name.as_str()].is_null()) {
        job.warn(format!(
            "a row does not show the `{name}` that it was sent, and no other has. If the system does show that field, \
             it has ignored these writes: add omits_empty, and send the records again"
        ));
    }
}

pub(super) fn unseen(fault: &Fault) -> String {
    format!("it was answered as a success, but its row could not be looked at ({fault})")
}

fn differs(fields: &[Text], remedy: &str) -> String {
    let fields = fields.join(", ");
    format!(
        "it was answered as a success, but its row has another value for {fields}. {remedy} drop this item"
    )
}

/// The unconfirmed write that is stored under this key, unless a steward has dropped it.
pub(super) fn open_unconfirmed(job: &Job, key: &Text) -> RunResult<Option<UnconfirmedWrite>> {
    let message = job.store.messages(std::slice::from_ref(key))?.pop().flatten();
    Ok(message
        .filter(|message| message.state != MessageState::Dropped)
        .as_ref()
        .and_then(UnconfirmedWrite::of))
}

pub(super) fn queued(job: &mut Job, key: Text, unconfirmed_write: &UnconfirmedWrite) -> Message {
    let mut message = job.new_message(key, unconfirmed_write.to_item());
    message.enter(MessageState::Queued, Some("it has been sent, and its row is yet to be looked at"));
    message
}
