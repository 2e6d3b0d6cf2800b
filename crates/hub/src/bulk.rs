//! Acts on all the records of a selection, with a commit for each part of them.

use std::ops::ControlFlow;

use crosstie_engine::{Engine, Facts, Need, Record, RequestAction};
use crosstie_model::{Domain, RecordId};
use crosstie_store::{Deed, Patience};

use crate::{
    Deployed, Error, Repo, Result, Selection,
    channel::channel_of,
    error::quoted,
    repo::{lock_group, record_named},
    view::Resending,
};

/// For each source.
const REPORTS_KEPT: usize = 20;
const REFUSALS_KEPT: usize = 500;

impl Repo {
    /// Returns how many there were.
    pub fn end_date_all(&self, domain: &str, selection: &Selection) -> Result<u64> {
        self.act_on_all(domain, selection, "end_date", |engine, _, record| Ok(engine.end_date(record.id)?))
    }

    /// A record that the source's channel does not take counts as done.
    pub fn resend_all(&self, domain: &str, source: &str, selection: &Selection) -> Result<Resending> {
        self.check(Need::Steward)?;
        channel_of(&*self.model()?, domain, source)?;
        let (started_at, mut refused_records) = (self.hub.now(), self.strangers(domain, selection)?);
        let mut refused = refused_records.len() as u64;
        let records = refused
            + self.act_on_all(domain, selection, "resend_request", |engine, deployed, record| {
                let (domain, source) = channel_of(deployed, domain, source)?;
                let is_in_flight = record
                    .replicas
                    .iter()
                    .any(|one| one.source == source.id && one.outbox.in_flight.is_some());
                if engine.act_on_request(domain, source, record.id, RequestAction::Resend)?.is_err()
                    && is_in_flight
                {
                    refused += 1;
                    refused_records
                        .extend((refused_records.len() < REFUSALS_KEPT).then(|| record.id.to_string()));
                }
                Ok(())
            })?;
        let (mut tx, deployed) = self.writing(Need::Steward)?;
        let (repo, domain) = (deployed.deployment.repo, deployed.domain(domain)?);
        lock_group(&mut tx, domain, Patience::Wait)?;
        let mut reports: Vec<Resending> = tx.note(repo, &note_of(domain, source))?.unwrap_or_default();
        let number = reports.first().map_or(1, |last| last.number + 1);
        let report =
            Resending { number, started_at, ended_at: self.hub.now(), records, refused, refused_records };
        reports.insert(0, report.clone());
        reports.truncate(REPORTS_KEPT);
        tx.put_note(repo, &note_of(domain, source), &reports)?;
        self.hub.commit(tx).map(|()| report)
    }

    /// The selection's IDs that name no record of the kind that it asks for.
    fn strangers(&self, domain: &str, selection: &Selection) -> Result<Vec<String>> {
        let (mut tx, deployed) = self.reading(Need::Steward)?;
        let (domain, mut strangers) = (deployed.domain(domain)?, Vec::new());
        for id in selection.ids.iter().flatten() {
            match record_named(&mut tx, domain, id) {
                Ok(record) if record.is_live() != selection.end_dated => {}
                Ok(_) | Err(Error::NotFound(_)) => strangers.push(quoted(id)),
                Err(error) => return Err(error),
            }
        }
        Ok(strangers)
    }

    pub fn resending(&self, domain: &str, source: &str, number: &str) -> Result<Resending> {
        let (mut tx, deployed) = self.reading(Need::Follow { domain, source })?;
        let note = note_of(channel_of(&deployed, domain, source)?.0, source);
        let reports: Vec<Resending> = tx.note(deployed.deployment.repo, &note)?.unwrap_or_default();
        reports.into_iter().find(|report| report.number.to_string() == number).ok_or_else(|| {
            Error::Invalid(format!("{}. The last {REPORTS_KEPT} are kept", Error::missing("request", number)))
        })
    }

    /// The records are found in a snapshot, so that no writer waits for the search, and each is tested again.
    fn act_on_all(
        &self,
        domain: &str,
        selection: &Selection,
        deed: &str,
        mut act: impl FnMut(&mut Engine, &Deployed, &Record) -> Result<()>,
    ) -> Result<u64> {
        let (mut tx, deployed) = self.reading(Need::Steward)?;
        let (lens, mut ids) = (self.lens(&deployed.model, deployed.domain(domain)?), Vec::new());
        self.sieve(lens, selection)?.walk(&mut tx, RecordId::floor(lens.domain.id), |record| {
            ids.push(record.id);
            ControlFlow::Continue(())
        })?;
        drop(tx);
        let mut count = 0;
        for ids in ids.chunks(self.hub.0.options.chunking.part_entities) {
            let (mut tx, deployed) = self.writing(Need::Steward)?;
            let lens = self.lens(&deployed.model, deployed.domain(domain)?);
            lock_group(&mut tx, lens.domain, Patience::Wait)?;
            let sieve = self.sieve(lens, selection)?;
            let records: Vec<_> =
                tx.records(ids)?.into_iter().flatten().filter(|record| sieve.wants(record)).collect();
            self.decide(&mut tx, lens.model, lens.domain, |engine| {
                engine.prefetch_records(records.iter().map(|record| record.id))?;
                records.iter().try_for_each(|record| act(engine, &deployed, record))
            })?;
            self.commit_deed(
                tx,
                Deed::new(deed).within(lens.domain).to(records.iter().map(|record| record.id)),
            )?;
            count += records.len() as u64;
        }
        Ok(count)
    }
}

fn note_of(domain: &Domain, source: &str) -> String {
    format!("resent {} {source}", domain.id)
}
