//! From a system's rows to the hub.

use std::{convert::Infallible, ops::ControlFlow, sync::mpsc::sync_channel, thread};

use crosstie_connect::{Fault, ReadSummary};
use crosstie_engine::{
    Via,
    flow::{Answer, EchoSearch, Gap, Listing, MessageState, needs_whole_read},
};
use crosstie_hub::{Entries, LoadMode, Outcome, SourceState, identity_of, view::LoadReport};
use crosstie_model::{Raw, RawEntity, RecordId, Text, flow::Path};
use serde_json::{Value as Json, json};

use super::{
    Mastered,
    findings::{self, Topic},
    intake::{Intake, without_values},
};
use crate::{
    Event,
    job::{Halt, Halting, Job, Purpose},
    reading::Reading,
};

const ROWS_AT_ONCE: usize = 500;
const WEBHOOKS_AT_ONCE: usize = 100;

/// One pass over a flow's list.
pub(super) struct Pass {
    pub listing: Listing,
    pub gap: Option<Gap>,
    pub summary: ReadSummary,
}

impl Mastered<'_> {
    /// If this fails nothing is written to the system either, since what it holds is not known.
    pub fn read(&mut self, job: &mut Job) -> Halting {
        self.read_at = None;
        if job.book.source_state()? == SourceState::Paused {
            job.warn(format!(
                "the source `{}` is paused, so nothing was read or written",
                self.mapper.source.name
            ));
            job.is_halted = true;
            return Ok(());
        }
        let is_polled = job.round.purpose != Purpose::CatchingUp;
        self.recover(job, is_polled)?;
        if !self.mapper.flow.reads {
            return if is_polled { self.look_after_mirror(job) } else { Ok(()) };
        }
        let former_keys = self.unconfirm_if_readdressed(job)?;
        let has_merges = self.courier.endpoint.merged_into.is_some() && job.book.has_links()?;
        let (book, endpoint) = (job.book.clone(), self.courier.endpoint);
        let doubts = book.messages_in(MessageState::InDoubt, 0, usize::MAX)?;
        let in_doubt: Vec<RecordId> = doubts.iter().filter_map(|message| message.key.parse().ok()).collect();
        let limits = job.limits();
        let new_intake = || Intake {
            mapper: self.mapper,
            book: &book,
            limits,
            echoes: EchoSearch::new(endpoint, self.mapper.domain.has_match_rules(), doubts.clone()),
            unreadable: Default::default(),
            deletes: Vec::new(),
            survivors: Default::default(),
            newcomers: (has_merges || !former_keys.is_empty()).then(Vec::new),
            former_keys: former_keys.clone(),
            to_ask_again: Vec::new(),
        };
        if is_polled && let Some(rest) = Reading::resumed(job, endpoint, &self.mapper.source.locale) {
            self.read_rest(job, new_intake(), rest)?;
        }
        let mut intake = new_intake();
        let needs_whole_read = needs_whole_read(&doubts, endpoint.lag, job.state.reconciled_at, job.now());
        let reading = (is_polled && endpoint.capabilities().is_readable).then(|| {
            Reading::start(
                job,
                endpoint,
                job.state.cursor.clone().filter(|_| !needs_whole_read),
                &self.mapper.source.locale,
            )
            .expecting(self.fields_read.iter().map(|name| Path::name(name)))
            .making_up(job.state.shortfall)
        });
        let mut failed = Topic::Unreadable.open(job)?;
        let is_complete = reading.as_ref().is_some_and(Reading::is_complete);
        self.has_read_only_changes = reading.is_some() && !is_complete;
        // One that was too large to keep stays failed until a complete read.
        failed.retain(|message| is_complete || !message.item.is_null());
        intake.unreadable.extend(failed.iter().map(|message| (message.key.clone(), None)));
        if !is_complete {
            // No read will bring these again.
            let entities = intake.reported(failed.into_iter().map(|message| message.item).collect())?;
            self.take(job, entities)?;
        }
        let has_held_webhook = self.take_webhooks(job, &mut intake)?;
        match reading {
            Some(reading) => self.poll(job, &mut intake, reading)?,
            None => keep_unreadable(job, &intake).map(|()| self.read_at = Some(job.now()))?,
        }
        // This run may yet learn such a row's ID. A write to it would then replace edits that have not been taken in.
        let has_left_rows = has_held_webhook || intake.echoes.strangers() > 0 || self.has_unread_rows;
        if has_left_rows && !endpoint.capabilities().can_reread {
            self.passed.extend(&in_doubt);
            self.held_back.extend(in_doubt);
        }
        Ok(())
    }

    /// Says whether it has held a row back.
    fn take_webhooks(&self, job: &mut Job, intake: &mut Intake) -> Halting<bool> {
        loop {
            let taken = job.book.inbox(WEBHOOKS_AT_ONCE)?;
            let rows: Vec<_> = taken.iter().flat_map(|posted| &posted.items).map(Raw::to_json).collect();
            let (count, mut entities) = (rows.len() as u64, intake.reported(rows)?);
            entities.extend(intake.echoes.cleared_strangers());
            // Nothing would bring a held row again, so its webhook stays.
            let is_held = intake.echoes.strangers() > 0;
            if taken.is_empty() || is_held {
                intake.echoes.forget_strangers();
                return self.take(job, entities).map(|()| is_held);
            }
            job.run.counts.read += count;
            self.take(job, entities)?;
            keep_unreadable(job, intake)?;
            job.commit(Entries { taken, ..Entries::default() })?;
        }
    }

    /// Takes in the rest of a read that a quota had interrupted.
    fn read_rest(&self, job: &mut Job, mut intake: Intake, mut reading: Reading) -> Halting {
        intake.deletes = job.state.paused_read.iter().flat_map(|paused| paused.deletes.clone()).collect();
        let (held, listed) = (intake.deletes.len(), self.list(job, &mut intake, &mut reading, None));
        job.run.counts.read += reading.count;
        keep_unreadable(job, &intake)?;
        let Pass { listing, summary, .. } = match listed {
            Ok(pass) => pass,
            Err(halt) => return pause(job, &mut intake, reading, halt),
        };
        job.state.paused_read = None;
        if summary.cut_short.is_none() {
            self.ask_again(job, &mut intake)?;
            // A row that this part has shown again is as it showed it.
            let is_listed = |row: &mut RawEntity| {
                row.id().is_some_and(|id| listing.has(&identity_of(self.mapper.source, id).key))
            };
            intake.deletes.extract_if(..held, is_listed).for_each(drop);
            self.take(job, std::mem::take(&mut intake.deletes))?;
        }
        (!intake.holds_newcomers()).then(|| reading.end_resumed(job, &summary));
        Ok(())
    }

    fn poll(&mut self, job: &mut Job, intake: &mut Intake, mut reading: Reading) -> Halting {
        let mark = job.book.mark()?;
        let mut listed = self.list(job, intake, &mut reading, None);
        job.run.counts.read += reading.count;
        // A row that is deleted between two pages makes the read pass over another, and the next is whole. Only a
        // total shows that, and without one the row that was passed over may be what a create in doubt made.
        let may_hide_echo = reading.is_complete()
            && intake.echoes.rests_on_absence()
            && !self.courier.connector.reads_one_snapshot();
        if let Ok(first) = &listed
            && first.gap.as_ref().map_or(may_hide_echo, |gap| matches!(gap, Gap::ShortOfTotal { .. }))
        {
            listed = self.list(job, intake, &mut reading, Some(&first.listing));
        }
        if listed.as_ref().map_or(true, |pass| pass.gap.as_ref().is_some_and(Gap::has_unread_rows)) {
            // The rows that were not reached may be unreadable still.
            intake.unreadable.retain(|_, row| row.is_some());
        }
        keep_unreadable(job, intake)?;
        let pass = match listed {
            Ok(pass) => pass,
            Err(halt) => return pause(job, intake, reading, halt),
        };
        self.ask_again(job, intake)?;
        job.book.list_undone_edits(mark)?;
        if let Some(gap) = pass.gap.as_ref().filter(|gap| gap.has_unread_rows()) {
            job.note_error(format!("the read is not whole, so nothing was deleted or created: {gap}"));
            self.has_unread_rows = true;
            reading.abandon(job);
            return self.settle_by_read(job, intake, None);
        }
        // A failure would hardly look the same twice.
        if !std::mem::replace(&mut job.state.had_unsure_end, pass.summary.is_unsure) && pass.summary.is_unsure
        {
            self.has_unread_rows = true;
            if self.mapper.flow.writes {
                job.warn("rows may be unread, so creates wait until another read has ended".into());
            }
        }
        self.take(job, std::mem::take(&mut intake.deletes))?;
        self.read_deletions(job, &pass.listing)?;
        let mut in_the_way = [job.book.outlived_rows()?, self.rows_waited_for(job)?].concat();
        let whole = Some(&pass.listing).filter(|_| reading.is_complete() && pass.gap.is_none());
        // Direct flows go on referring to such rows.
        if let Some(listing) =
            whole.filter(|_| self.courier.endpoint.deletes_missing && self.mapper.source.keeps_rows())
        {
            in_the_way.extend(job.book.absent_kept_rows(listing)?);
        }
        self.recheck_rows_of_ended(job, in_the_way, whole)?;
        let hides_rows = self.follow_absences(job, intake, &mut reading, &pass, mark)?;
        let is_whole = reading.is_complete()
            && pass.gap.is_none()
            && !hides_rows
            && intake.unreadable.values().all(Option::is_none);
        let whole_since = is_whole.then_some(reading.started_at);
        self.settle_by_read(job, intake, whole_since)?;
        if intake.echoes.strangers() > 0 {
            job.run.counts.deferred += intake.echoes.strangers() as u64;
            job.warn("new rows are held back, since one may be what a create in doubt made. Settle it to let them in".into());
            return Ok(());
        }
        if reading.is_complete() {
            job.book.close_mended_repeats(mark)?;
            job.state.reconciled_at = Some(reading.started_at);
            job.state.unconfirmed_deletes = Default::default();
        }
        job.state.cursor = reading.end(job, &pass.summary);
        self.note_address(job);
        job.note_recovery();
        // Up to this time, every row that went missing has been accounted for.
        let accounted = match whole_since {
            Some(began) if Topic::Absent.open(job)?.is_empty() => Some(self.settled_before(began)),
            _ => None,
        };
        job.book.note_read(mark, intake.unreadable.values().all(Option::is_none), accounted)?;
        self.read_at = Some(job.now());
        Ok(())
    }

    /// Reads the list, and takes its rows in while it does. A later pass takes only what is new since the `earlier` one.
    pub(super) fn list(
        &self,
        job: &mut Job,
        intake: &mut Intake,
        reading: &mut Reading,
        earlier: Option<&Listing>,
    ) -> Halting<Pass> {
        job.check_may_go_on()?;
        let (connector, repo, via) = (&self.courier.connector, job.book.repo().clone(), self.listed_via(job));
        let ((sender, receiver), mut listing) = (sync_channel(2), Listing::default());
        let (report, read) = thread::scope(|scope| {
            let reader = scope.spawn(|| {
                let (sender, mut rows, mut passed) = (sender, Vec::new(), Ok(true));
                let mut pass = |rows| {
                    Ok::<_, Halt>(sender.send(intake.listed(rows, via, &mut listing, earlier)?).is_ok())
                };
                let read = reading.run(&**connector, &mut |reading, row| {
                    earlier.is_none().then(|| reading.note(&row, repo.now()));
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
                // In the same load, so that they come before the rows that it holds back to its end.
                sender.send(intake.newcomers(&listing, read.is_ok())).ok();
                sender.send(intake.echoes.cleared_strangers()).ok();
                read.map_err(Halt::from)
            });
            let report = self.load(job, receiver.into_iter().flatten());
            (report, reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        self.count(job, &report?);
        let summary = read?;
        summary.set_aside.iter().for_each(|_| listing.note_unidentified());
        self.take(
            job,
            summary.set_aside.iter().filter_map(|row| intake.set_aside(&row.item, &row.reason)).collect(),
        )?;
        Ok(Pass {
            gap: listing.gap(summary.total, summary.cut_short.as_deref(), summary.is_unsure),
            listing,
            summary,
        })
    }

    /// With no key and no rule, nothing tells a row that the hub made after its backup from a user's.
    fn listed_via(&self, job: &Job) -> Via {
        let creates = self.mapper.source.channel.as_ref().is_some_and(|channel| channel.creates);
        let is_unmarked = self.courier.endpoint.key_field.is_none() && !self.mapper.domain.has_match_rules();
        if job.is_recovering && creates && is_unmarked { Via::ListAfterRestore } else { Via::List }
    }

    /// Asks by ID for the rows that the list showed out of date, in this run or in one that could not ask.
    fn ask_again(&self, job: &mut Job, intake: &mut Intake) -> Halting {
        let (mut ids, mut findings) = (std::mem::take(&mut intake.to_ask_again), findings::Findings::new());
        for message in Topic::Outdated.open(job)? {
            ids.extend(message.item["id"].as_str().map(Into::into));
            findings.insert(message.key, None);
        }
        for (id, answer) in ids.iter().zip(self.ask_and_take(job, &ids)?) {
            if let Answer::Failed(cause) = answer {
                findings.extend([outdated(id, &cause)]);
            }
        }
        findings::keep(job, &findings)
    }

    pub(super) fn load(
        &self,
        job: &Job,
        entities: impl Iterator<Item = RawEntity> + Send,
    ) -> Halting<LoadReport> {
        let (names, mut counts) =
            ((self.mapper.domain.name.as_str(), self.mapper.source.name.as_str()), job.run.counts);
        let loaded =
            job.book.repo().load(names, entities.map(Ok::<_, Infallible>), LoadMode::Poll, &mut |report| {
                counts.read = job.run.counts.read + report.entities;
                (job.round.listen)(Event::Progress(job.book.name(), counts));
            });
        Ok(loaded?.report)
    }

    pub(super) fn take(&self, job: &mut Job, entities: Vec<RawEntity>) -> Halting {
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

/// Ends the run's read with this halt. If that is a quota's, what the read has held back is stored first, so that it
/// can go on.
fn pause(job: &mut Job, intake: &mut Intake, reading: Reading, halt: Halt) -> Halting {
    let Halt::System(fault @ Fault::Throttled { next_page: Some(_), .. }) = halt else { return Err(halt) };
    if intake.holds_newcomers() {
        return Err(fault.into());
    }
    let unasked = intake.to_ask_again.drain(..).map(|id| outdated(&id, "the quota was spent"));
    findings::keep(job, &unasked.collect())?;
    Err(reading.pause(job, fault, intake.deletes.drain(..).map(without_values).collect()).into())
}

fn outdated(id: &str, cause: &str) -> (Text, Option<(Json, String)>) {
    let reason =
        format!("the list shows an older version of it, and it could not be asked for by its ID ({cause})");
    (Topic::Outdated.key(id), Some((json!({"id": id}), reason)))
}

pub(super) fn keep_unreadable(job: &mut Job, intake: &Intake) -> Halting {
    let worded = |found: &Option<(_, String)>| {
        found.clone().map(|(row, reason)| (row, format!("the row cannot be read: {reason}")))
    };
    findings::keep(job, &intake.unreadable.iter().map(|(key, found)| (key.clone(), worded(found))).collect())
}
