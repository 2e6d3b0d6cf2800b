//! Gathers the evidence about rows that seem to be gone. `engine::flow::absence` says what it proves.

use std::{collections::HashMap, ops::ControlFlow};

use crosstie_connect::{Row, Write};
use crosstie_engine::{
    Identity, RowEvidence, Seen, Via,
    flow::{
        Absence, AbsentLink, Answer, Grounds, Listing, Mapper, address_of, is_mass_delete,
        judge_logged_deletion,
    },
};
use crosstie_hub::{AbsentLinks, Outcome, ReadMark, identity_of};
use crosstie_model::{Moment, RawEntity, Text, flow::Endpoint};
use serde_json::{Value as Json, json};

use super::{
    Mastered,
    findings::{self, Findings, Topic},
    intake::Intake,
    read::{Pass, keep_unreadable},
};
use crate::{
    courier::first_stop,
    job::{Halt, Halting, Job},
    reading::Reading,
};

const ASKED_AT_ONCE: usize = 500;

impl Mastered<'_> {
    /// Whether the settings that say which rows its IDs name have changed since [`Self::note_address`].
    pub(super) fn is_readdressed(&self, job: &mut Job) -> bool {
        if job.state.address.is_none() {
            self.note_address(job);
        }
        job.state.address != Some(address_of(self.courier.endpoint))
    }

    pub(super) fn note_address(&self, job: &mut Job) {
        let endpoint = self.courier.endpoint;
        (job.state.address, job.state.id_field) =
            (Some(address_of(endpoint)), Some(endpoint.id.as_str().into()));
    }

    /// After a change of its table or its `id`, an old ID may name another row or none. The next read confirms
    /// the links whose rows are still the same things. Returns the keys of the links that are in question.
    pub(super) fn unconfirm_if_readdressed(&self, job: &mut Job) -> Halting<Vec<Text>> {
        if !self.is_readdressed(job) {
            return Ok(Vec::new());
        }
        let mut links = job.book.absent_links(&Listing::default(), Moment(i64::MAX))?.links;
        links.retain(|link| !link.is_known_missing());
        let is_rekeyed = job.state.id_field.as_deref() != Some(self.courier.endpoint.id.as_str())
            || self.lists_other_ids(&links)?;
        let unconfirmed = |link: AbsentLink| {
            (link.identity.key, RowEvidence { seen: Seen::Never, is_missing: true, is_rekeyed, ..link.row })
        };
        let rows: Vec<_> = links.into_iter().map(unconfirmed).collect();
        job.book.note_unlisted_rows(&rows)?;
        Ok(rows.into_iter().map(|(key, _)| key).collect())
    }

    /// Whether the list lacks some of these IDs and has others, as it does when its IDs have shifted. That must be
    /// known before any row is taken, so it is read for its IDs alone.
    fn lists_other_ids(&self, links: &[AbsentLink]) -> Halting<bool> {
        let endpoint = self.courier.endpoint;
        if links.is_empty() || !endpoint.capabilities().is_readable {
            return Ok(false);
        }
        let mut are_listed: HashMap<_, _> =
            links.iter().map(|link| (link.identity.key.clone(), false)).collect();
        let mut has_others = false;
        self.courier.connector.read(None, &mut |row| {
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

    /// A read that begins at this time may not show the rows that were made within the flow's `lag` of it.
    pub(super) fn settled_before(&self, read: Moment) -> Moment {
        Moment(read.0.saturating_sub(self.courier.endpoint.lag.as_micros() as i64))
    }

    /// Says whether the list is known to leave out rows that the flow has created.
    pub(super) fn follow_absences(
        &self,
        job: &mut Job,
        intake: &mut Intake,
        reading: &mut Reading,
        pass: &Pass,
        mark: ReadMark,
    ) -> Halting<bool> {
        let (endpoint, is_complete) = (self.courier.endpoint, reading.is_complete());
        let settled = self.settled_before(reading.started_at);
        let rollback_signs = job.book.rollback_signs()?;
        let mut grounds = Grounds {
            deletes: endpoint.deletes_missing && is_complete,
            gap: pass.gap.as_ref(),
            looks_restored: rollback_signs > job.state.rollback_signs,
            is_confirmed: job.round.options.allow_mass_delete,
        };
        if is_complete && pass.gap.is_none() && endpoint.deletes_missing {
            // First, so that no link is handed to a twin that is gone too.
            let vanished = job.book.vanished_rows(&pass.listing)?;
            self.take(job, vanished.iter().map(|id| Mapper::deletion_of(id, Via::Loss)).collect())?;
        }
        let mut absent = match is_complete {
            true => job.book.absent_links(&pass.listing, settled)?,
            false if endpoint.capabilities().can_reread => {
                job.book.twinned_links(&pass.listing, settled, mark)?
            }
            false => return Ok(false),
        };
        let findings = if is_complete { Topic::Absent.afresh(job)? } else { Findings::new() };
        if is_complete && !endpoint.deletes_missing {
            for link in absent.links.iter_mut().filter(|link| !link.has_twin) {
                link.may_have_cascaded = findings.contains_key(&Topic::Absent.key(&link.identity.id));
            }
            job.book.mark_cascades(&mut absent.links)?;
        }
        let mut answered = self.ask_about(job, absent, &pass.listing, grounds)?;
        for (_, answer) in
            answered.iter_mut().filter(|(link, _)| pass.summary.footer_ids.contains(&link.identity.id))
        {
            *answer = Answer::Failed(
                "its line looks like a note below the table: fill another of its cells".into(),
            );
        }
        let hides_rows = answered.iter().any(|(link, answer)| match answer {
            Answer::Unasked => !link.was_listed(),
            answer => matches!(answer, Answer::Read | Answer::Unselected) && link.row.seen < Seen::Listed,
        });

        // Pages shift when a row is deleted during a read. The row that was passed over may be
        // one that seems to be gone, or the new ID of one that is.
        let whole = Grounds { gap: None, ..grounds };
        let second = match answered.iter().any(|(link, answer)| link.judge(answer, whole) == Absence::Deleted)
        {
            true if !self.courier.connector.reads_one_snapshot() => {
                Some(self.list(job, intake, reading, Some(&pass.listing))?)
            }
            _ => None,
        };
        if let Some(second) = &second {
            keep_unreadable(job, intake)?;
            answered.retain(|(link, _)| !second.listing.has(&link.identity.key));
            grounds.gap = second.gap.as_ref();
        }
        self.act_on_absences(job, answered, grounds, findings)?;
        if is_complete && grounds.gap.is_none() {
            job.state.rollback_signs = rollback_signs;
        }
        Ok(hides_rows)
    }

    /// No read misses the row of an end-dated record. Where one stands in the way, this asks whether it is still
    /// there: a user may have deleted it since, or a list that is behind may have shown it. Says whether any is gone.
    pub(super) fn recheck_rows_of_ended(
        &self,
        job: &mut Job,
        mut rows: Vec<Identity>,
        whole: Option<&Listing>,
    ) -> Halting<bool> {
        if rows.is_empty() {
            return Ok(false);
        }
        // One whose record has been restored is judged as any other absence is.
        let mut are_live = job.book.are_linked(rows.iter().map(|row| row.id.as_str()))?.into_iter();
        rows.retain(|_| are_live.next() == Some(false));
        let answers = self.ask_and_take(job, &rows.iter().map(|row| row.id.clone()).collect::<Vec<_>>())?;
        let gone = rows.iter().zip(answers).filter(|(row, answer)| match answer {
            Answer::Unasked => whole.is_some_and(|listing| !listing.has(&row.key)),
            answer => *answer == Answer::Gone,
        });
        let gone: Vec<_> = gone.map(|(row, _)| row.id.clone()).collect();
        self.take(job, gone.iter().map(|id| Mapper::deletion_of(id, Via::Absence)).collect())?;
        Ok(job.book.have_rows(&gone)?.contains(&false))
    }

    /// Stops as soon as too many are gone, so that an emptied list does not cost a call for every row.
    fn ask_about(
        &self,
        job: &mut Job,
        absent: AbsentLinks,
        listing: &Listing,
        grounds: Grounds,
    ) -> Halting<Vec<(AbsentLink, Answer)>> {
        let (mut answered, mut deletes) = (Vec::with_capacity(absent.links.len()), 0);
        for links in absent.links.chunks(ASKED_AT_ONCE) {
            for (link, answer) in links.iter().zip(self.ask_for_links(job, links, grounds)?) {
                deletes += usize::from(
                    !link.has_twin
                        && link.judge(&answer, Grounds { gap: None, ..grounds }) == Absence::Deleted,
                );
                answered.push((link.clone(), answer));
            }
            if is_mass_delete(listing, deletes, absent.live_links) && !grounds.is_confirmed {
                return Err(Halt::Own(format!(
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

    fn ask_for_links(&self, job: &mut Job, links: &[AbsentLink], grounds: Grounds) -> Halting<Vec<Answer>> {
        let mut answers = vec![Answer::Unasked; links.len()];
        let places = |answers: &[Answer],
                      is_wanted: &dyn Fn(&AbsentLink) -> bool|
         -> (Vec<usize>, Vec<Text>) {
            let open = links
                .iter()
                .enumerate()
                .filter(|(at, link)| answers[*at] == Answer::Unasked && link.is_worth_asking(grounds));
            open.filter(|(_, link)| is_wanted(link)).map(|(at, link)| (at, link.identity.id.clone())).unzip()
        };
        let (unlisted, ids) = places(&answers, &|link| !link.was_listed());
        if !ids.is_empty() {
            let asked: Vec<_> = ids.iter().map(Write::for_reading).collect();
            let held =
                self.courier.connector.rows_exist(&asked.iter().collect::<Vec<_>>())?.unwrap_or_default();
            for (at, is_held) in unlisted.into_iter().zip(held) {
                answers[at] = if is_held { Answer::Unselected } else { Answer::Gone };
            }
        }
        let (rest, ids) = places(&answers, &|_| true);
        rest.into_iter().zip(self.ask_and_take(job, &ids)?).for_each(|(at, answer)| answers[at] = answer);
        Ok(answers)
    }

    fn act_on_absences(
        &self,
        job: &mut Job,
        answered: Vec<(AbsentLink, Answer)>,
        grounds: Grounds,
        mut findings: Findings,
    ) -> Halting {
        if let Some((link, _)) = answered.iter().find(|(_, answer)| *answer == Answer::Unselected) {
            let id = &link.identity.id;
            job.warn(format!(
                "its read does not show rows that it was sent, such as `{id}`, so edits to them are not seen"
            ));
        }
        let (mut deletes, mut revised, unreadable) = (Vec::new(), Vec::new(), self.unreadable_rows(job)?);
        for (link, answer) in answered {
            let is_lacking = matches!(answer, Answer::Gone | Answer::Unasked) && !link.has_twin;
            let doubt = unreadable.reason_to_keep(link.record).filter(|_| is_lacking).map(Answer::Failed);
            let (id, absence) = (&link.identity.id, link.judge(doubt.as_ref().unwrap_or(&answer), grounds));
            // Its old ID is free whatever the doubt, so whoever has that next is looked at closely.
            if absence != Absence::Deleted {
                revised.extend(link.revised(&answer, grounds).map(|row| (link.identity.key.clone(), row)));
            }
            match absence {
                Absence::Harmless => {}
                Absence::Deleted => deletes.push(Mapper::deletion_of(id, Via::Absence)),
                Absence::Replaced => deletes.push(Mapper::deletion_of(id, Via::Loss)),
                Absence::Unproven(reason) => {
                    let item = json!({"id": id.as_str(), "record": link.record});
                    findings.insert(Topic::Absent.key(id), Some((item, reason)));
                }
            }
        }
        // First, since a row that is known to be missing is not looked into again.
        findings::keep(job, &findings)?;
        job.book.note_unlisted_rows(&revised)?;
        self.take(job, deletes)
    }

    /// Asks for each row by its ID, and has the hub take those that are there.
    pub(super) fn ask_and_take(&self, job: &mut Job, ids: &[Text]) -> Halting<Vec<Answer>> {
        Ok(self.read_by_id(job, ids)?.into_iter().map(|(answer, _)| answer).collect())
    }

    fn read_by_id(&self, job: &mut Job, ids: &[Text]) -> Halting<Vec<(Answer, Option<Row>)>> {
        if !self.courier.endpoint.capabilities().can_reread {
            return Ok(vec![(Answer::Unasked, None); ids.len()]);
        }
        let asked: Vec<_> = ids.iter().map(Write::for_reading).collect();
        self.read_again(job, &asked.iter().collect::<Vec<_>>())
    }

    /// The rows that these writes are for, as they are now. The hub takes them as it would a list's.
    pub(super) fn read_again(&self, job: &mut Job, writes: &[&Write]) -> Halting<Vec<(Answer, Option<Row>)>> {
        if writes.is_empty() {
            return Ok(Vec::new());
        }
        let rows = self.courier.connector.get(writes);
        first_stop(&rows).map_or(Ok(()), Err)?;
        let (mut entities, mut answers) = (Vec::new(), Vec::with_capacity(rows.len()));
        for (id, row) in writes.iter().filter_map(|write| write.id()).zip(rows) {
            answers.push(match row {
                Ok(None) => (Answer::Gone, None),
                Ok(Some(row)) => match self.mapper.answer(id, &row.fields) {
                    Ok(read) => {
                        entities.extend(read);
                        (Answer::Read, Some(row))
                    }
                    Err(reason) => (Answer::Failed(reason), None),
                },
                Err(fault) => (Answer::Failed(fault.to_string()), None),
            });
        }
        if !entities.is_empty() {
            let mut report = self.load(job, entities.into_iter())?;
            report.outcomes.remove(&Outcome::Unchanged);
            self.count(job, &report);
        }
        Ok(answers)
    }

    pub(super) fn read_deletions(&self, job: &mut Job, listing: &Listing) -> Halting {
        let (Some(connector), Some(deletions)) = (&self.deletions, &self.courier.endpoint.deletions) else {
            return Ok(());
        };
        let (log, locale) = (&deletions.0, &self.mapper.source.locale);
        let mut reading = Reading::start(job, log, job.state.deletions_cursor.clone(), locale);
        let unsettled = Topic::Deletion.open(job)?;
        let mut findings: Findings = unsettled.iter().map(|message| (message.key.clone(), None)).collect();
        let mut rows: Vec<_> = unsettled.into_iter().map(|message| message.item).collect();
        let summary = reading.run(&**connector, &mut |reading, row| {
            reading.note(&row, job.now());
            rows.push(row);
            ControlFlow::Continue(())
        })?;
        let unreadable = |reason| Halt::Own(format!("one of the deletions cannot be read: {reason}"));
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
    ) -> Halting {
        let id_of = |(entity, _): &(RawEntity, Json)| Text::from(entity.id().unwrap_or_default());
        let ids: Vec<_> = logged.iter().map(id_of).collect();
        let linked = job.book.are_linked(ids.iter().map(Text::as_str))?;
        // A merge is believed: its old ID may well go on answering.
        let is_asked = |at: &usize| linked[*at] && logged[*at].0.get("_merged_into").is_none();
        let asked: Vec<_> = (0..ids.len()).filter(is_asked).map(|at| ids[at].clone()).collect();
        let (mut answers, mut deletes) = (self.read_by_id(job, &asked)?.into_iter(), Vec::new());
        let known = job.book.times_of_change(&ids)?;
        for (at, (entity, row)) in logged.iter().enumerate() {
            let is_listed = listing.has(&identity_of(self.mapper.source, &ids[at]).key);
            let Some((answer, found)) = is_asked(&at).then(|| answers.next()).flatten() else {
                // With no live link it destroys nothing, but it would close the entry of a new row with that ID.
                deletes.extend((linked[at] || !is_listed).then(|| entity.clone()));
                continue;
            };
            let with = self.courier.endpoint;
            let changed = found
                .as_ref()
                .and_then(|found| self.mapper.changed(with, &found.fields))
                .or(known[at].map(|known| known.latest));
            let is_later = changed
                .zip(self.mapper.changed(log, row))
                .is_some_and(|(changed, deleted)| changed > deleted);
            match judge_logged_deletion(&answer, is_listed, is_later) {
                // Reading the row has already told the hub.
                _ if found.is_some_and(|found| with.is_deleted(&found.fields).unwrap_or(false)) => {}
                Absence::Deleted => deletes.push(entity.clone()),
                Absence::Unproven(reason) => {
                    drop(findings.insert(Topic::Deletion.key(&ids[at]), Some((row.clone(), reason))))
                }
                Absence::Harmless | Absence::Replaced => {}
            }
        }
        self.take(job, deletes)
    }
}
