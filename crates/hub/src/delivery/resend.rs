//! Sends the records that a query selects to one destination again, and keeps a report of it.

use crosstie_engine::{Need, RequestAction};
use crosstie_model::Domain;

use super::Channel;
use crate::{
    Error, Invalid, RecordQuery, Result, error::quoted, stewardship::act_on_each, storage::surviving_record,
    view::ResendReport,
};

/// How many reports are kept for each source.
const REPORTS_KEPT: usize = 20;
const REFUSALS_KEPT: usize = 500;

impl Channel<'_> {
    /// Queues every selected record to be sent again. One that the channel does not take at all is not counted as
    /// refused.
    pub fn resend_all(&self, query: &RecordQuery) -> Result<ResendReport> {
        let Self { repo, domain, source } = *self;
        let started_at = repo.hub.now();
        let mut refused_records = self.unknown_ids(query)?;
        let unknown = refused_records.len() as u64;
        let mut refused = unknown;
        let found =
            act_on_each(repo.records(domain), query, "resend_request", |engine, deployed, record| {
                let (domain, source) = deployed.destination(domain, source)?;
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
        let (mut tx, deployed) = repo.write(Need::Steward, domain)?;
        let (repo_id, note) = (deployed.deployment.repo, note_of(deployed.domain(domain)?, source));
        let mut reports: Vec<ResendReport> = tx.note(repo_id, &note)?.unwrap_or_default();
        let number = reports.first().map_or(1, |last| last.number + 1);
        let report = ResendReport {
            number,
            started_at,
            ended_at: repo.hub.now(),
            records: unknown + found,
            refused,
            refused_records,
        };
        reports.insert(0, report.clone());
        reports.truncate(REPORTS_KEPT);
        tx.put_note(repo_id, &note, &reports)?;
        tx.commit().map(|()| report)
    }

    /// The query's IDs that name no record, or one that is end-dated where a live one is asked for, or the reverse.
    fn unknown_ids(&self, query: &RecordQuery) -> Result<Vec<String>> {
        let (mut tx, deployed) = self.repo.read(Need::Steward)?;
        let (domain, mut unknown) = (deployed.destination(self.domain, self.source)?.0, Vec::new());
        query.check_size()?;
        for id in query.ids.iter().flatten() {
            match surviving_record(&mut tx, domain, id) {
                Ok(record) if record.is_live() != query.end_dated => {}
                Ok(_) | Err(Error::NotFound(_)) => unknown.push(quoted(id)),
                Err(error) => return Err(error),
            }
        }
        Ok(unknown)
    }

    pub fn resend_report(&self, number: &str) -> Result<ResendReport> {
        let Self { repo, domain, source } = *self;
        let (mut tx, deployed) = repo.read(Need::Follow { domain, source })?;
        let note = note_of(deployed.destination(domain, source)?.0, source);
        let reports: Vec<ResendReport> = tx.note(deployed.deployment.repo, &note)?.unwrap_or_default();
        let report = reports.into_iter().find(|report| report.number.to_string() == number);
        report.ok_or_else(|| Invalid::UnknownResend { number: number.into(), kept: REPORTS_KEPT }.into())
    }
}

fn note_of(domain: &Domain, source: &str) -> String {
    format!("resent {} {source}", domain.id)
}
