//! Gathers the evidence about rows that seem to be gone, by asking for them and by reading the list again.
//! `engine::flow::absence` says what that evidence proves.

use std::{collections::HashMap, ops::ControlFlow};

use crosstie_connect::{Row, Write};
use crosstie_engine::{
    Identity, RowEvidence, Seen, Via,
    flow::{
        AbsenceContext, AbsenceVerdict, AbsentLink, FindingKind, Listing, Mapper, RereadResult, address_of,
        is_mass_delete, judge_logged_deletion,
    },
};
use crosstie_hub::{AbsentLinks, Outcome, ReadMark, identity_of};
use crosstie_model::{Moment, RawEntity, Text, flow::Endpoint};
use serde_json::{Value as Json, json};

use super::{
    HubFlowRun,
    findings::{self, Findings},
    intake::Intake,
    read::{ListPass, keep_unreadable},
};
use crate::{
    destination::first_fatal_fault,
    job::{Job, RunError, RunResult},
    reading::EndpointRead,
};

const ASKED_AT_ONCE: usize = 500;

impl HubFlowRun<'_> {
    /// Whether the settings that say which rows its IDs name have changed since [`Self::note_address`].
    pub(super) fn has_new_address(&self, job: &mut Job) -> bool {
        if job.state.address.is_none() {
            self.note_address(job);
        }
        job.state.address != Some(address_of(self.destination.endpoint))
    }

    pub(super) fn note_address(&self, job: &mut Job) {
        let endpoint = self.destination.endpoint;
        (job.state.address, job.state.id_field) =
            (Some(address_of(endpoint)), Some(endpoint.id.as_str().into()));
    }

    /// After a change of the flow's table or its `id`, an old ID may name another row or none. So every link is
    /// marked as unconfirmed, and the next read confirms those whose rows are still the same things. Returns the
    /// keys of the marked links.
    pub(super) fn unconfirm_links_if_moved(&self, job: &mut Job) -> RunResult<Vec<Text>> {
        if !self.has_new_address(job) {
            return Ok(Vec::new());
        }
        let mut links = job.store.absent_links(&Listing::default(), Moment(i64::MAX))?.links;
        links.retain(|link| !link.is_known_missing());
        let is_rekeyed = job.state.id_field.as_deref() != Some(self.destination.endpoint.id.as_str())
            || self.lists_other_ids(&links)?;
        let unconfirmed = |link: AbsentLink| {
            (link.identity.key, RowEvidence { seen: Seen::Never, is_missing: true, is_rekeyed, ..link.row })
        };
        let rows: Vec<_> = links.into_iter().map(unconfirmed).collect();
        job.store.note_unlisted_rows(&rows)?;
        Ok(rows.into_iter().map(|(key, _)| key).collect())
    }

    /// Whether the list lacks some of these IDs and has new ones, as it does when its rows have been renumbered.
    /// That must be known before any row is given to the hub, so the list is read once for its IDs alone.
    fn lists_other_ids(&self, links: &[AbsentLink]) -> RunResult<bool> {
        let endpoint = self.destination.endpoint;
        if links.is_empty() || !endpoint.capabilities().is_readable {
            return Ok(false);
        }
        let mut are_listed: HashMap<_, _> =
            links.iter().map(|link| (link.identity.key.clone(), false)).collect();
        let mut has_others = false;
        self.destination.connector.read(None, &mut |row| {
            let key = endpoint.id.id(&row).map(|id| identity_of(self.mapper.source, id).key);
            match key.map(|key| are_listed.get_mut(&key)) {
                Some(Some(is_listed)) => *is_listed = true,
                Some(None) => has_others = true,
                None => {}
            }
            ControlFlow::Continue(())
        })?;
        Ok(has_others && are_listed.values().any(|is_listed| !is_listed))
    }

    /// The time before which a row must have been written for a read that begins at `read` to be sure of showing
    /// it, given the flow's `lag`.
    pub(super) fn visible_before(&self, read: Moment) -> Moment {
        read.before(self.destination.endpoint.lag)
    }

    /// Looks into each link whose row this read did not show. Returns whether the list seems to leave out rows that
    /// the flow has created, in which case it cannot show that a create made none.
    pub(super) fn follow_absences(
        &self,
        job: &mut Job,
        intake: &mut Intake,
        reading: &mut EndpointRead,
        pass: &ListPass,
        mark: ReadMark,
    ) -> RunResult<bool> {
        // A row that is held back may be an absent one under a new ID.
        if intake.echoes.unmatched_rows() > 0 {
            return Ok(false);
        }
        let (endpoint, is_complete) = (self.destination.endpoint, reading.is_complete());
        let settled = self.visible_before(reading.started_at);
        let rollback_signs = job.store.rollback_signs()?;
        let mut context = AbsenceContext {
            deletes: endpoint.deletes_missing && is_complete,
            gap: pass.gap.as_ref(),
            looks_restored: rollback_signs > job.state.rollback_signs,
            is_confirmed: job.sync.options.allow_mass_delete,
        };
        if is_complete && pass.gap.is_none() && endpoint.deletes_missing {
            // Quarantined rows that have gone are dealt with first, so that no link is handed to a twin that is
            // gone too.
            let vanished = job.store.vanished_rows(&pass.listing)?;
            self.submit(job, vanished.iter().map(|id| Mapper::deletion_of(id, Via::Loss)).collect())?;
        }
        let mut absent = match is_complete {
            true => job.store.absent_links(&pass.listing, settled)?,
            false if endpoint.capabilities().can_reread => {
                job.store.twinned_links(&pass.listing, settled, mark)?
            }
            false => return Ok(false),
        };
        absent.links.retain(|link| {
            !intake.key_edits.waiting.contains(&link.identity.key)
                && self.doubted_keys.within(&link.identity.id).is_none()
        });
        let findings =
            if is_complete { findings::all_as_resolved(job, FindingKind::Absent)? } else { Findings::new() };
        if is_complete && !endpoint.deletes_missing {
            for link in absent.links.iter_mut().filter(|link| !link.has_twin) {
                link.may_have_cascaded = findings.contains_key(&FindingKind::Absent.key(&link.identity.id));
            }
            job.store.mark_cascades(&mut absent.links)?;
        }
        let mut answered = self.ask_about(job, absent, &pass.listing, context)?;
        // A file names such a line by the first part of its key.
        let may_be_footer = |link: &AbsentLink| {
            let first = endpoint.parts_of(&link.identity.id).next();
            first.is_some_and(|(_, part)| pass.summary.footer_ids.contains(&part.as_str().into()))
        };
        for (_, answer) in answered.iter_mut().filter(|(link, _)| may_be_footer(link)) {
            *answer = RereadResult::Failed(
                "its line looks like a note below the table: fill another of its cells".into(),
            );
        }
        let hides_rows = answered.iter().any(|(link, answer)| match answer {
            RereadResult::NotAsked => !link.was_listed(),
            answer => {
                matches!(answer, RereadResult::Found | RereadResult::NotSelected)
                    && link.row.seen < Seen::Listed
            }
        });

        // Before anything is deleted, the list is read a second time. Pages shift when a row is deleted during a
        // read, and the row that was passed over may be one that seems to be gone, or be that row under a new ID.
        let whole = AbsenceContext { gap: None, ..context };
        let second = match answered
            .iter()
            .any(|(link, answer)| link.judge(answer, whole) == AbsenceVerdict::Deleted)
        {
            true if !self.destination.connector.reads_one_snapshot() => {
                Some(self.list(job, intake, reading, Some(&pass.listing))?)
            }
            _ => None,
        };
        if let Some(second) = &second {
            keep_unreadable(job, intake)?;
            answered.retain(|(link, _)| {
                let key = &link.identity.key;
                !second.listing.has(key) && !intake.key_edits.waiting.contains(key)
            });
            context.gap = second.gap.as_ref();
        }
        self.act_on_absences(job, answered, context, findings)?;
        if is_complete && context.gap.is_none() {
            job.state.rollback_signs = rollback_signs;
        }
        Ok(hides_rows)
    }

    /// Checks whether these rows of end-dated records are still there, and returns whether any is gone.
    ///
    /// The usual check for absent rows covers only live records. But such a row may be holding up a create or a
    /// quarantine entry, although a user has deleted it since, or it was only shown by a list that is behind.
    pub(super) fn recheck_rows_of_ended(
        &self,
        job: &mut Job,
        mut rows: Vec<Identity>,
        whole: Option<&Listing>,
    ) -> RunResult<bool> {
        if rows.is_empty() {
            return Ok(false);
        }
        // One whose record has been restored is judged as any other absence is.
        let mut are_live = job.store.are_linked(rows.iter().map(|row| row.id.as_str()))?.into_iter();
        rows.retain(|_| are_live.next() == Some(false));
        let answers = self.reread_ids(job, &rows.iter().map(|row| row.id.clone()).collect::<Vec<_>>())?;
        let gone = rows.iter().zip(answers).filter(|(row, answer)| match answer {
            RereadResult::NotAsked => whole.is_some_and(|listing| !listing.has(&row.key)),
            answer => *answer == RereadResult::Gone,
        });
        let gone: Vec<_> = gone.map(|(row, _)| row.id.clone()).collect();
        self.submit(job, gone.iter().map(|id| Mapper::deletion_of(id, Via::Absence)).collect())?;
        Ok(job.store.have_rows(&gone)?.contains(&false))
    }

    /// Asks for each absent row. It stops the flow as soon as too many are gone, so that an emptied list does not
    /// cost a call for every row.
    fn ask_about(
        &self,
        job: &mut Job,
        absent: AbsentLinks,
        listing: &Listing,
        context: AbsenceContext,
    ) -> RunResult<Vec<(AbsentLink, RereadResult)>> {
        let (mut answered, mut deletes) = (Vec::with_capacity(absent.links.len()), 0);
        for links in absent.links.chunks(ASKED_AT_ONCE) {
            for (link, answer) in links.iter().zip(self.ask_for_links(job, links, context)?) {
                deletes += usize::from(
                    !link.has_twin
                        && link.judge(&answer, AbsenceContext { gap: None, ..context })
                            == AbsenceVerdict::Deleted,
                );
                answered.push((link.clone(), answer));
            }
            if is_mass_delete(listing, deletes, absent.live_links) && !context.is_confirmed {
                return Err(RunError::Flow(format!(
                    "{} of the {} entities that {} had are missing from this read, so nothing was deleted. \
                     If they are meant to go everywhere, run `crosstie sync --allow-mass-delete`",
                    deletes + absent.links.len() - answered.len(),
                    absent.live_links,
                    self.mapper.source.name,
                )));
            }
        }
        Ok(answered)
    }

    fn ask_for_links(
        &self,
        job: &mut Job,
        links: &[AbsentLink],
        context: AbsenceContext,
    ) -> RunResult<Vec<RereadResult>> {
        let mut answers = vec![RereadResult::NotAsked; links.len()];
        let indexes = |answers: &[RereadResult],
                       is_wanted: &dyn Fn(&AbsentLink) -> bool|
         -> (Vec<usize>, Vec<Text>) {
            let open = links
                .iter()
                .enumerate()
                .filter(|(at, link)| answers[*at] == RereadResult::NotAsked && link.is_worth_asking(context));
            open.filter(|(_, link)| is_wanted(link)).map(|(at, link)| (at, link.identity.id.clone())).unzip()
        };
        let (unlisted, ids) = indexes(&answers, &|link| !link.was_listed());
        if !ids.is_empty() {
            let asked: Vec<_> = ids.iter().map(Write::for_reading).collect();
            let held =
                self.destination.connector.rows_exist(&asked.iter().collect::<Vec<_>>())?.unwrap_or_default();
            for (at, is_held) in unlisted.into_iter().zip(held) {
                answers[at] = if is_held { RereadResult::NotSelected } else { RereadResult::Gone };
            }
        }
        let (rest, ids) = indexes(&answers, &|_| true);
        rest.into_iter().zip(self.reread_ids(job, &ids)?).for_each(|(at, answer)| answers[at] = answer);
        Ok(answers)
    }

    fn act_on_absences(
        &self,
        job: &mut Job,
        answered: Vec<(AbsentLink, RereadResult)>,
        context: AbsenceContext,
        mut findings: Findings,
    ) -> RunResult {
        if let Some((link, _)) = answered.iter().find(|(_, answer)| *answer == RereadResult::NotSelected) {
            let id = &link.identity.id;
            job.warn(format!(
                "its read does not show rows that it was sent, such as `{id}`, so edits to them are not seen"
            ));
        }
        let (mut deletes, mut revised, unreadable) = (Vec::new(), Vec::new(), self.unreadable_rows(job)?);
        for (link, answer) in answered {
            let is_lacking = matches!(answer, RereadResult::Gone | RereadResult::NotAsked) && !link.has_twin;
            let doubt =
                unreadable.reason_to_keep(link.record).filter(|_| is_lacking).map(RereadResult::Failed);
            let (id, absence) = (&link.identity.id, link.judge(doubt.as_ref().unwrap_or(&answer), context));
            // Even if the delete is in doubt, the link must say that its row is missing. A row that comes with this
            // ID later is then checked for being another thing.
            if absence != AbsenceVerdict::Deleted {
                revised.extend(
                    link.updated_evidence(&answer, context).map(|row| (link.identity.key.clone(), row)),
                );
            }
            match absence {
                AbsenceVerdict::Harmless => {}
                AbsenceVerdict::Deleted => deletes.push(Mapper::deletion_of(id, Via::Absence)),
                AbsenceVerdict::Replaced => deletes.push(Mapper::deletion_of(id, Via::Loss)),
                AbsenceVerdict::Unproven(reason) => {
                    let item = json!({"id": id.as_str(), "record": link.record});
                    findings.insert(FindingKind::Absent.key(id), Some((item, reason)));
                }
            }
        }
        // The findings are stored first. A row that is noted as missing is not looked into again, so a crash in
        // between would lose its finding.
        findings::keep(job, &findings)?;
        job.store.note_unlisted_rows(&revised)?;
        self.submit(job, deletes)
    }

    /// Asks for each row by its ID, and gives the hub those that are there.
    pub(super) fn reread_ids(&self, job: &mut Job, ids: &[Text]) -> RunResult<Vec<RereadResult>> {
        Ok(self.read_by_id(job, ids)?.into_iter().map(|(answer, _)| answer).collect())
    }

    fn read_by_id(&self, job: &mut Job, ids: &[Text]) -> RunResult<Vec<(RereadResult, Option<Row>)>> {
        if !self.destination.endpoint.capabilities().can_reread {
            return Ok(vec![(RereadResult::NotAsked, None); ids.len()]);
        }
        let asked: Vec<_> = ids.iter().map(Write::for_reading).collect();
        self.reread(job, &asked.iter().collect::<Vec<_>>())
    }

    /// Reads the rows that these writes are for, and gives them to the hub as it would a list's rows.
    pub(super) fn reread(
        &self,
        job: &mut Job,
        writes: &[&Write],
    ) -> RunResult<Vec<(RereadResult, Option<Row>)>> {
        if writes.is_empty() {
            return Ok(Vec::new());
        }
        let (asked_at, mut rows) = (job.now(), self.destination.connector.get(writes));
        first_fatal_fault(&rows).map_or(Ok(()), Err)?;
        for row in rows.iter_mut().flatten().flatten() {
            job.state.child_writes.hide_lagging_answer(self.destination.endpoint, &mut row.fields, asked_at);
        }
        let (mut entities, mut answers) = (Vec::new(), Vec::with_capacity(rows.len()));
        for (id, row) in writes.iter().filter_map(|write| write.id()).zip(rows) {
            answers.push(match row {
                Ok(None) => (RereadResult::Gone, None),
                Ok(Some(row)) => match self.mapper.answer(id, &row.fields) {
                    Ok(read) => {
                        entities.extend(read);
                        (RereadResult::Found, Some(row))
                    }
                    Err(reason) => (RereadResult::Failed(reason), None),
                },
                Err(fault) => (RereadResult::Failed(fault.to_string()), None),
            });
        }
        if !entities.is_empty() {
            let mut report = self.load(job, entities.into_iter())?;
            report.outcomes.remove(&Outcome::Unchanged);
            self.count(job, &report);
        }
        Ok(answers)
    }

    /// Reads the flow's log of deletions, and tries again the entries that earlier runs could not confirm.
    pub(super) fn read_deletions(&self, job: &mut Job, listing: &Listing) -> RunResult {
        let (Some(connector), Some(deletions)) = (&self.deletions, &self.destination.endpoint.deletions)
        else {
            return Ok(());
        };
        let (log, locale) = (&deletions.0, &self.mapper.source.locale);
        let mut reading = EndpointRead::start(job, log, job.state.deletions_cursor.clone(), locale);
        let unsettled = findings::open(job, FindingKind::Deletion)?;
        let mut findings: Findings = unsettled.iter().map(|message| (message.key.clone(), None)).collect();
        let mut rows: Vec<_> = unsettled.into_iter().map(|message| message.item).collect();
        let summary = reading.run(&**connector, &mut |reading, row| {
            reading.note(&row, job.now());
            rows.push(row);
            ControlFlow::Continue(())
        })?;
        let unreadable = |reason| RunError::Flow(format!("one of the deletions cannot be read: {reason}"));
        let mut logged = Vec::new();
        for row in rows {
            if log
                .deleted
                .as_ref()
                .map_or(Ok(true), |deleted| deleted.holds(&row))
                .map_err(|error| unreadable(error.0))?
            {
                logged.push((self.mapper.deletion(log, &row).map_err(unreadable)?, row));
            }
        }
        for logged in logged.chunks(ASKED_AT_ONCE) {
            self.take_logged(job, log, logged, listing, &mut findings)?;
        }
        findings::keep(job, &findings)?;
        match &summary.cut_short {
            Some(cause) => job.note_error(format!("the read of deletions is not whole: {cause}")),
            None => job.state.deletions_cursor = reading.end(job, &summary),
        }
        Ok(())
    }

    fn take_logged(
        &self,
        job: &mut Job,
        log: &Endpoint,
        logged: &[(RawEntity, Json)],
        listing: &Listing,
        findings: &mut Findings,
    ) -> RunResult {
        let id_of = |(entity, _): &(RawEntity, Json)| Text::from(entity.id().unwrap_or_default());
        let ids: Vec<_> = logged.iter().map(id_of).collect();
        let linked = job.store.are_linked(ids.iter().map(Text::as_str))?;
        // A merge is not checked by asking for the row, since many systems go on answering for the old ID.
        let is_asked = |at: &usize| linked[*at] && logged[*at].0.get("_merged_into").is_none();
        let asked: Vec<_> = (0..ids.len()).filter(is_asked).map(|at| ids[at].clone()).collect();
        let (mut answers, mut deletes) = (self.read_by_id(job, &asked)?.into_iter(), Vec::new());
        let known = job.store.times_of_change(&ids)?;
        for (at, (entity, row)) in logged.iter().enumerate() {
            let is_listed = listing.has(&identity_of(self.mapper.source, &ids[at]).key);
            let Some((answer, found)) = is_asked(&at).then(|| answers.next()).flatten() else {
                // With no live link the delete ends no record. But if the list shows a new row with this ID, it
                // would close that row's quarantine entry.
                deletes.extend((linked[at] || !is_listed).then(|| entity.clone()));
                continue;
            };
            let with = self.destination.endpoint;
            let changed = found
                .as_ref()
                .and_then(|found| self.mapper.changed(with, &found.fields))
                .or(known[at].map(|known| known.latest));
            let is_later = changed
                .zip(self.mapper.changed(log, row))
                .is_some_and(|(changed, deleted)| changed > deleted);
            match judge_logged_deletion(&answer, is_listed, is_later) {
                // The row is marked as deleted, and reading it has already told the hub so.
                _ if found.is_some_and(|found| with.is_deleted(&found.fields).unwrap_or(false)) => {}
                AbsenceVerdict::Deleted => deletes.push(entity.clone()),
                AbsenceVerdict::Unproven(reason) => {
                    drop(findings.insert(FindingKind::Deletion.key(&ids[at]), Some((row.clone(), reason))))
                }
                AbsenceVerdict::Harmless | AbsenceVerdict::Replaced => {}
            }
        }
        self.submit(job, deletes)
    }
}
