//! Reads a hub flow's webhooks and its list, and gives the rows to the hub.

use std::{convert::Infallible, ops::ControlFlow, sync::mpsc::sync_channel, thread};

use crosstie_connect::{Fault, ReadSummary};
use crosstie_engine::{
    Via,
    flow::{
        EchoSearch, FindingKind, Listing, MessageState, ReadGap, RereadResult, UnknownCodes,
        needs_complete_read, via_of_list,
    },
};
use crosstie_hub::{FlowChanges, LoadMode, Outcome, SourceState, identity_of, view::LoadReport};
use crosstie_model::{Raw, RawEntity, RecordId, Text, flow::Path};
use serde_json::{Value as Json, json};

use super::{
    HubFlowRun, findings,
    intake::{Intake, without_values},
    pass_end::{Coverage, PassEnd},
};
use crate::{
    Event,
    job::{Job, RunError, RunKind, RunResult},
    reading::EndpointRead,
};

pub(super) const ROWS_AT_ONCE: usize = 500;
const WEBHOOKS_AT_ONCE: usize = 100;

/// One pass over a flow's list.
pub(super) struct ListPass {
    pub listing: Listing,
    pub gap: Option<ReadGap>,
    pub summary: ReadSummary,
}

impl HubFlowRun<'_> {
    /// Takes in all that has changed in the system. If this fails, nothing is written to the system either, since a
    /// write might overwrite an edit that was not read.
    pub fn read(&mut self, job: &mut Job) -> RunResult {
        self.read_at = None;
        if job.store.source_state()? == SourceState::Paused {
            job.warn(format!(
                "the source `{}` is paused, so nothing was read or written",
                self.mapper.source.name
            ));
            job.is_halted = true;
            return Ok(());
        }
        let is_polled = job.sync.kind != RunKind::Backlog;
        self.recover(job, is_polled)?;
        self.note_unmapped_data(job)?;
        if !self.mapper.flow.reads {
            return if is_polled { self.check_mirror(job) } else { Ok(()) };
        }
        self.find_doubted_keys(job)?;
        self.follow_moved_rows(job)?;
        let former_keys = self.unconfirm_links_if_moved(job)?;
        let has_merges = self.destination.endpoint.merged_into.is_some() && job.store.has_links()?;
        let (store, endpoint) = (job.store.clone(), self.destination.endpoint);
        let doubts = store.messages_in(MessageState::InDoubt, 0, usize::MAX)?;
        let in_doubt: Vec<RecordId> = doubts.iter().filter_map(|message| message.key.parse().ok()).collect();
        let (limits, unknown_codes) =
            (job.limits(), UnknownCodes::of(findings::open(job, FindingKind::UnknownCodes)?));
        let new_intake = |job: &Job| {
            Ok::<_, RunError>(Intake {
                mapper: self.mapper,
                store: &store,
                limits,
                echoes: EchoSearch::new(endpoint, self.mapper.domain.has_match_rules(), doubts.clone()),
                // After a change of the flow's table, any old ID may be gone, and other rules say what a new row is.
                key_edits: if former_keys.is_empty() {
                    self.search_for_key_edits(job)?
                } else {
                    Default::default()
                },
                doubtful_last_ids: self.doubtful_last_ids(job)?,
                child_guard: self.guard_children(job)?,
                unreadable: Default::default(),
                unknown_codes: unknown_codes.clone(),
                deletes: Vec::new(),
                survivors: Default::default(),
                unlinked_rows: (has_merges || !former_keys.is_empty()).then(Vec::new),
                former_keys: former_keys.clone(),
                outdated_ids: Vec::new(),
            })
        };
        if is_polled && let Some(rest) = EndpointRead::resumed(job, endpoint, &self.mapper.source.locale) {
            self.read_rest(job, new_intake(job)?, rest)?;
        }
        let mut intake = new_intake(job)?;
        let mut failed = findings::open(job, FindingKind::Unreadable)?;
        // The stored copy of a row whose children could not be read would only fail again.
        let needs_complete_read = failed.iter().any(|message| endpoint.has_unread_children(&message.item))
            || needs_complete_read(&doubts, endpoint.lag, job.state.reconciled_at, job.now());
        let reading = (is_polled && endpoint.capabilities().is_readable).then(|| {
            EndpointRead::start(
                job,
                endpoint,
                job.state.cursor.clone().filter(|_| !needs_complete_read),
                &self.mapper.source.locale,
            )
            .expecting(self.fields_read.iter().map(|name| Path::name(name)))
            .with_shortfall(job.state.shortfall)
        });
        let is_complete = reading.as_ref().is_some_and(EndpointRead::is_complete);
        self.has_read_only_changes = reading.is_some() && !is_complete;
        // An unreadable row that was too large to store cannot be tried again, so it stays failed until a complete
        // read.
        failed.retain(|message| is_complete || !message.item.is_null());
        intake.unreadable.extend(failed.iter().map(|message| (message.key.clone(), None)));
        if !is_complete {
            // An incremental read does not bring these rows again, so their stored copies are tried.
            let entities = intake.reported(failed.into_iter().map(|message| message.item).collect())?;
            self.submit(job, entities)?;
        }
        // Nothing would bring a webhook's row again if it were passed over, so they all stay in the inbox.
        let has_held_webhook = !self.doubted_keys.is_empty() || self.take_webhooks(job, &mut intake)?;
        match reading {
            Some(reading) => self.poll(job, &mut intake, reading)?,
            None => keep_unreadable(job, &intake).map(|()| self.read_at = Some(job.now()))?,
        }
        // A row that was held back may be the echo of a create in doubt, and this run may yet learn its ID. Without
        // `reread`, a write to it would then overwrite edits that have not been taken in.
        let has_left_rows = has_held_webhook || intake.echoes.unmatched_rows() > 0 || self.has_unread_rows;
        if has_left_rows && !endpoint.capabilities().can_reread {
            self.skipped_records.extend(&in_doubt);
            self.held_back.extend(in_doubt);
        }
        Ok(())
    }

    /// Takes in the webhooks' rows, and returns whether it has held one back.
    fn take_webhooks(&self, job: &mut Job, intake: &mut Intake) -> RunResult<bool> {
        loop {
            let taken = job.store.inbox(WEBHOOKS_AT_ONCE)?;
            let mut rows: Vec<_> = taken.iter().flat_map(|posted| &posted.items).map(Raw::to_json).collect();
            rows.iter_mut().for_each(|row| self.destination.endpoint.add_embedded_children(row));
            let (count, mut entities) = (rows.len() as u64, intake.reported(rows)?);
            entities.extend(intake.echoes.take_cleared_rows());
            // Nothing else would bring a held row again, so its webhook stays in the inbox.
            let is_held = intake.echoes.unmatched_rows() > 0;
            if taken.is_empty() || is_held {
                intake.echoes.forget_unmatched_rows();
                return self.submit(job, entities).map(|()| is_held);
            }
            job.run.counts.read += count;
            self.submit(job, entities)?;
            keep_unreadable(job, intake)?;
            job.commit(FlowChanges { taken, ..FlowChanges::default() })?;
        }
    }

    /// Takes in the rest of a read that a quota had interrupted.
    fn read_rest(&self, job: &mut Job, mut intake: Intake, mut reading: EndpointRead) -> RunResult {
        intake.deletes = job.state.paused_read.iter().flat_map(|paused| paused.deletes.clone()).collect();
        let (held, listed) = (intake.deletes.len(), self.list(job, &mut intake, &mut reading, None));
        job.run.counts.read += reading.count;
        keep_unreadable(job, &intake)?;
        let ListPass { listing, summary, .. } = match listed {
            Ok(pass) => pass,
            Err(halt) => return pause(job, &mut intake, reading, halt),
        };
        job.state.paused_read = None;
        if summary.cut_short.is_none() {
            self.reread_outdated(job, &mut intake)?;
            // If this part has shown a row again, that is newer than the delete which an earlier part brought.
            let is_listed = |row: &mut RawEntity| {
                row.id().is_some_and(|id| listing.has(&identity_of(self.mapper.source, id).key))
            };
            intake.deletes.extract_if(..held, is_listed).for_each(drop);
            self.submit(job, std::mem::take(&mut intake.deletes))?;
        }
        (!intake.holds_unlinked_rows()).then(|| reading.end_resumed(job, &summary));
        Ok(())
    }

    /// Reads the list, and then acts on what only the whole list can show: deletes, absent rows and creates in
    /// doubt.
    fn poll(&mut self, job: &mut Job, intake: &mut Intake, mut reading: EndpointRead) -> RunResult {
        let mark = job.store.mark()?;
        let earlier_codes = intake.unknown_codes.clone();
        reading.is_complete().then(|| intake.unknown_codes.reset());
        let mut listed = self.list(job, intake, &mut reading, None);
        job.run.counts.read += reading.count;
        let is_one_snapshot = self.destination.connector.reads_one_snapshot();
        if let Ok(first) = &listed
            && intake.echoes.needs_second_pass(first.gap.as_ref(), reading.is_complete(), is_one_snapshot)
        {
            listed = self.list(job, intake, &mut reading, Some(&first.listing));
        }
        if listed.as_ref().map_or(true, |pass| pass.gap.as_ref().is_some_and(ReadGap::has_unread_rows)) {
            // The read did not reach every row, so an earlier finding is not resolved just because its row did not
            // come.
            intake.unreadable.retain(|_, row| row.is_some());
            intake.unknown_codes = earlier_codes;
        }
        keep_unreadable(job, intake)?;
        let pass = match listed {
            Ok(pass) => pass,
            Err(halt) => return pause(job, intake, reading, halt),
        };
        self.reread_outdated(job, intake)?;
        job.store.list_undone_edits(mark)?;
        if let Some(gap) = pass.gap.as_ref().filter(|gap| gap.has_unread_rows()) {
            job.note_error(format!("the read is not whole, so nothing was deleted or created: {gap}"));
            self.has_unread_rows = true;
            reading.abandon(job);
            return self.settle_by_read(job, intake, None);
        }
        if job.state.note_end_of_read(pass.summary.is_unsure) {
            self.has_unread_rows = true;
            if self.mapper.flow.writes {
                job.warn("rows may be unread, so creates wait until another read has ended".into());
            }
        }
        self.submit(job, std::mem::take(&mut intake.deletes))?;
        if self.doubted_keys.is_empty() {
            self.read_deletions(job, &pass.listing)?;
        }
        let mut blocking_rows = [job.store.outlived_rows()?, self.rows_waited_for(job)?].concat();
        let whole = Some(&pass.listing).filter(|_| reading.is_complete() && pass.gap.is_none());
        // A system that is sent no deletes keeps the rows of ended records, and direct flows go on referring to
        // them. So the hub must learn when one has gone.
        if let Some(listing) =
            whole.filter(|_| self.destination.endpoint.deletes_missing && self.mapper.source.keeps_rows())
        {
            blocking_rows.extend(job.store.absent_kept_rows(listing)?);
        }
        self.recheck_rows_of_ended(job, blocking_rows, whole)?;
        let hides_rows = self.follow_absences(job, intake, &mut reading, &pass, mark)?;
        let has_left_rows = intake.key_edits.has_left_rows || !self.doubted_keys.is_empty();
        let is_whole = reading.is_complete()
            && pass.gap.is_none()
            && !hides_rows
            && !has_left_rows
            && intake.unreadable.values().all(Option::is_none);
        let whole_since = is_whole.then_some(reading.started_at);
        self.settle_by_read(job, intake, whole_since)?;
        if intake.echoes.unmatched_rows() > 0 {
            // A rule might link one of those rows to a record that is due a create here.
            self.has_unread_rows |= self.mapper.domain.has_match_rules();
            job.run.counts.deferred += intake.echoes.unmatched_rows() as u64;
            job.warn("new rows are held back, since one may be what a create in doubt made. Settle it to let them in".into());
            return Ok(());
        }
        if reading.is_complete() {
            job.store.close_mended_repeats(mark)?;
            job.state.reconciled_at = Some(reading.started_at);
            job.state.unconfirmed_deletes = Default::default();
        }
        let (is_complete, cursor) = (reading.is_complete(), reading.end(job, &pass.summary));
        if !has_left_rows {
            job.state.cursor = cursor;
        } else if is_complete || intake.key_edits.needs_complete_read {
            job.state.cursor = None;
        }
        self.note_address(job);
        job.note_recovery();
        // Up to this time, every row that went missing has been accounted for.
        let accounted = match whole_since {
            Some(began) if findings::open(job, FindingKind::Absent)?.is_empty() => {
                Some(self.visible_before(began))
            }
            _ => None,
        };
        job.store.note_read(mark, intake.unreadable.values().all(Option::is_none), accounted)?;
        self.read_at = Some(job.now());
        Ok(())
    }

    /// Reads the list on one thread while the hub loads its rows on this one. A second pass takes only what differs
    /// from the `earlier` one.
    pub(super) fn list(
        &self,
        job: &mut Job,
        intake: &mut Intake,
        reading: &mut EndpointRead,
        earlier: Option<&Listing>,
    ) -> RunResult<ListPass> {
        job.check_can_continue()?;
        let (connector, repo, via) =
            (&self.destination.connector, job.store.repo().clone(), self.via_of_list(job));
        let ((sender, receiver), mut listing) = (sync_channel(2), Listing::default());
        let (endpoint, child_writes) = (self.destination.endpoint, job.state.child_writes.clone());
        let (started_at, mut hidden_since) = (reading.started_at, None);
        let settled = self.visible_before(started_at);
        let (report, read) = thread::scope(|scope| {
            let reader = scope.spawn(|| {
                let (sender, mut rows, mut passed) = (sender, Vec::new(), Ok(true));
                let mut pass = |rows| {
                    Ok::<_, RunError>(sender.send(intake.listed(rows, via, &mut listing, earlier)?).is_ok())
                };
                let read = reading.run(&**connector, &mut |reading, mut row| {
                    if child_writes.hide_lagging(endpoint, &mut row, started_at) {
                        let locale = &self.mapper.source.locale;
                        let changed = endpoint
                            .since
                            .as_ref()
                            .and_then(|since| since.field.moment(&row, locale).ok()?);
                        hidden_since = hidden_since.into_iter().chain(changed).min();
                    }
                    earlier.is_none().then(|| reading.note(&row, repo.hub().now()));
                    rows.push(row);
                    if rows.len() == ROWS_AT_ONCE {
                        passed = pass(std::mem::take(&mut rows));
                    }
                    if matches!(passed, Ok(true)) {
                        ControlFlow::Continue(())
                    } else {
                        ControlFlow::Break(())
                    }
                });
                passed.and_then(|_| pass(rows))?;
                // These go in the same load, so that they come before the rows that the load itself holds back to
                // its end.
                let is_whole = |summary: &ReadSummary| {
                    summary.set_aside.is_empty()
                        && listing
                            .gap(summary.total, summary.cut_short.as_deref(), summary.is_unsure)
                            .is_none()
                };
                let end = PassEnd {
                    listing: &listing,
                    coverage: match reading.is_complete() {
                        _ if read.is_err() || reading.is_resumed() => Coverage::Part,
                        true => Coverage::All,
                        false => Coverage::Changes,
                    },
                    has_ended: read.is_ok(),
                    is_whole: read.as_ref().is_ok_and(is_whole),
                    settled,
                    doubted_keys: &self.doubted_keys,
                };
                intake.release(&self.destination, &end, |rows| drop(sender.send(rows)))?;
                read.map_err(RunError::from)
            });
            let report = self.load(job, receiver.into_iter().flatten());
            (report, reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        job.state.has_lost_children = intake.child_guard.is_stopped;
        self.count(job, &report?);
        // A read that is resumed will not bring the rows again whose links have yet to move.
        self.follow_key_edits(job, &mut intake.key_edits)?;
        let mut summary = read?;
        // The next read must bring those rows again, for their children.
        summary.open_since = summary.open_since.into_iter().chain(hidden_since).min();
        summary.set_aside.iter().for_each(|_| listing.note_unidentified());
        self.submit(
            job,
            summary.set_aside.iter().filter_map(|row| intake.set_aside(&row.item, &row.reason)).collect(),
        )?;
        let gap = listing.gap(summary.total, summary.cut_short.as_deref(), summary.is_unsure);
        Ok(ListPass { gap, listing, summary })
    }

    fn via_of_list(&self, job: &Job) -> Via {
        let connector = &self.destination.connector;
        let has_made_deletes = connector.proves_deletes() || job.state.unconfirmed_deletes.is_empty();
        match via_of_list(self.mapper, job.is_recovering) {
            Via::List if connector.id_parts().len() > 1 && has_made_deletes => Via::ListByKeys,
            via => via,
        }
    }

    /// Asks by ID for the rows that the list showed out of date, in this run or in one that could not ask.
    fn reread_outdated(&self, job: &mut Job, intake: &mut Intake) -> RunResult {
        let (mut ids, mut findings) = (std::mem::take(&mut intake.outdated_ids), findings::Findings::new());
        for message in findings::open(job, FindingKind::Outdated)? {
            ids.extend(message.item["id"].as_str().map(Into::into));
            findings.insert(message.key, None);
        }
        for (id, answer) in ids.iter().zip(self.reread_ids(job, &ids)?) {
            if let RereadResult::Failed(cause) = answer {
                findings.extend([outdated(id, &cause)]);
            }
        }
        findings::keep(job, &findings)
    }

    pub(super) fn load(
        &self,
        job: &Job,
        entities: impl Iterator<Item = RawEntity> + Send,
    ) -> RunResult<LoadReport> {
        let (names, mut counts) =
            ((self.mapper.domain.name.as_str(), self.mapper.source.name.as_str()), job.run.counts);
        let doubted_keys = &self.doubted_keys;
        let loaded = job.store.repo().intake(names.0, names.1).load(
            entities
                .filter(|row| doubted_keys.within(row.id().unwrap_or_default()).is_none())
                .map(Ok::<_, Infallible>),
            LoadMode::Poll,
            &mut |report| {
                counts.read = job.run.counts.read + report.entities;
                (job.sync.listen)(Event::Progress(job.store.name(), counts));
            },
        );
        Ok(loaded?.report)
    }

    /// Gives the hub these entities, and counts the outcomes in the run.
    pub(super) fn submit(&self, job: &mut Job, entities: Vec<RawEntity>) -> RunResult {
        if !entities.is_empty() {
            let report = self.load(job, entities.into_iter())?;
            self.count(job, &report);
        }
        Ok(())
    }

    pub(super) fn count(&self, job: &mut Job, report: &LoadReport) {
        job.count_outcomes(&report.outcomes);
        job.run.counts.skipped += report.outcomes.get(&Outcome::Unchanged).unwrap_or(&0);
        for group in &report.quarantined {
            *job.quarantined.entry(group.cause).or_default() += group.count;
        }
    }
}

/// Ends the read with this error. If a quota is spent, it first stores what the read has held back, so that the
/// next run can resume it. Unlinked rows cannot be stored, so a read that holds any starts again.
fn pause(job: &mut Job, intake: &mut Intake, reading: EndpointRead, halt: RunError) -> RunResult {
    let RunError::System(fault @ Fault::Throttled { next_page: Some(_), .. }) = halt else {
        return Err(halt);
    };
    if intake.holds_unlinked_rows() {
        return Err(fault.into());
    }
    let unasked = intake.outdated_ids.drain(..).map(|id| outdated(&id, "the quota was spent"));
    findings::keep(job, &unasked.collect())?;
    Err(reading.pause(job, fault, intake.deletes.drain(..).map(without_values).collect()).into())
}

fn outdated(id: &str, cause: &str) -> (Text, Option<(Json, String)>) {
    let reason =
        format!("the list shows an older version of it, and it could not be asked for by its ID ({cause})");
    (FindingKind::Outdated.key(id), Some((json!({"id": id}), reason)))
}

/// Stores the rows and the codes that could not be read.
pub(super) fn keep_unreadable(job: &mut Job, intake: &Intake) -> RunResult {
    let worded = |found: &Option<(_, String)>| {
        found.clone().map(|(row, reason)| (row, format!("the row cannot be read: {reason}")))
    };
    let rows = intake.unreadable.iter().map(|(key, found)| (key.clone(), worded(found)));
    findings::keep(job, &rows.chain(intake.unknown_codes.findings()).collect())
}
