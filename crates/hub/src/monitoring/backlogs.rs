//! The whole repository at a glance: what waits and for how long, and what has passed lately.

use std::time::Duration;

use crosstie_engine::{Cause, Facts, Need, Probe, Queue, Record, Replica, Space, Tally, Traffic};
use crosstie_model::{ConflictId, Domain, EntryId, Moment, RecordId, Source};
use crosstie_store::EntryFilter;

use super::Monitor;
use crate::{
    Result,
    storage::RepoTransaction,
    view::{Age, Backlog, BacklogKind, HourOfTraffic, QueueAge},
};

/// Where a list is not in the order of age, the oldest is estimated from this many of its items.
const SAMPLE: usize = 50;

impl Monitor<'_> {
    /// Every backlog that is not empty, in the domains that the caller may read.
    pub fn backlogs(&self) -> Result<Vec<Backlog>> {
        let ((mut tx, deployed), mut backlogs) = (self.repo.read(Need::Overview)?, Vec::new());
        for domain in deployed.model.domains.iter().filter(|domain| self.repo.may_read(domain)) {
            for (source, kind, count) in counts(&mut tx, domain)?.into_iter().filter(|&(.., count)| count > 0)
            {
                let seconds = oldest(&mut tx, domain, source, kind)?
                    .map(|since| self.repo.hub.now().seconds_since(since));
                let is_exact = match kind {
                    BacklogKind::Requests(Queue::Failed) | BacklogKind::Disputes => count <= SAMPLE as u64,
                    BacklogKind::Requests(Queue::AwaitingLink) | BacklogKind::PendingReferences => false,
                    _ => true,
                };
                backlogs.push(Backlog {
                    domain: domain.name.to_string(),
                    source: source.map(|source| source.name.to_string()),
                    kind,
                    count,
                    age: seconds.map(if is_exact { Age::Exactly } else { Age::AtLeast }),
                });
            }
        }
        Ok(backlogs)
    }

    /// For each queue that is in the order of age, and is not empty.
    pub fn waits(&self) -> Result<Vec<QueueAge>> {
        let waits =
            self.backlogs()?.into_iter().filter_map(|Backlog { domain, source, kind, age, .. }| {
                let queue = match kind {
                    BacklogKind::Batches => "batches",
                    BacklogKind::Quarantine => "quarantine",
                    BacklogKind::Requests(queue @ (Queue::Ready | Queue::Held | Queue::InFlight)) => {
                        queue.code()
                    }
                    _ => return None,
                };
                Some(QueueAge { domain, source: source?, queue, seconds: age?.seconds() })
            });
        Ok(waits.collect())
    }

    /// The last day, oldest hour first, in the domains that the caller may read.
    pub fn traffic(&self) -> Result<Vec<HourOfTraffic>> {
        let (mut tx, deployed) = self.repo.read(Need::Overview)?;
        let readable = deployed.model.domains.iter().filter(|domain| self.repo.may_read(domain));
        let ledgers = readable.map(|domain| tx.ledger(domain.id)).collect::<Result<Vec<_>, _>>()?;
        let hours = Traffic::hours_until(self.repo.hub.now()).map(|start| {
            let volumes = || ledgers.iter().map(move |ledger| ledger.traffic.during(start));
            HourOfTraffic {
                since: start.to_string(),
                until: start.after(Duration::from_hours(1)).to_string(),
                received: volumes().map(|volume| volume.received).sum(),
                quarantined: volumes().map(|volume| volume.quarantined).sum(),
                delivered: volumes().map(|volume| volume.delivered).sum(),
            }
        });
        Ok(hours.collect())
    }
}

fn counts<'d>(
    tx: &mut RepoTransaction<'_>,
    domain: &'d Domain,
) -> Result<Vec<(Option<&'d Source>, BacklogKind, u64)>> {
    let ledger = tx.ledger(domain.id)?;
    let mut counts = vec![
        (None, BacklogKind::PendingReferences, ledger.count(Tally::Indexed(Space::Pending))),
        (None, BacklogKind::Conflicts, ledger.count(Tally::Conflicts)),
        (None, BacklogKind::Disputes, ledger.count(Tally::Indexed(Space::Disputed))),
    ];
    for source in &domain.sources {
        let quarantined = Cause::ALL.iter().map(|&cause| ledger.count(Tally::Quarantined(source.id, cause)));
        counts.push((Some(source), BacklogKind::Quarantine, quarantined.sum()));
        counts.push((Some(source), BacklogKind::Batches, tx.queue_length(domain.id, source.id)?));
        counts.extend(Queue::ALL.iter().map(|&queue| {
            (Some(source), BacklogKind::Requests(queue), ledger.count(Tally::Requests(source.id, queue)))
        }));
    }
    Ok(counts)
}

fn oldest(
    tx: &mut RepoTransaction<'_>,
    domain: &Domain,
    source: Option<&Source>,
    kind: BacklogKind,
) -> Result<Option<Moment>> {
    let (domain, source) = (domain.id, source.map(|source| source.id));
    let sample = |tx: &mut RepoTransaction<'_>, space: Space| -> Result<Vec<Record>> {
        let rows = tx.lookups_after(Probe { key: space.key(domain, i64::MIN), after: 0 }, SAMPLE)?;
        let ids: Vec<_> = rows.into_iter().map(|(_, item)| RecordId(item)).collect();
        Ok(tx.records(&ids)?.into_iter().flatten().collect())
    };
    Ok(match (kind, source) {
        (BacklogKind::Batches, Some(source)) => {
            tx.queued(domain, source, 1)?.pop().map(|batch| batch.received_at)
        }
        (BacklogKind::Requests(queue), Some(source)) => {
            let rows = tx.requests(domain, source, queue, if queue == Queue::Failed { SAMPLE } else { 1 })?;
            let records = tx.records(&rows.iter().map(|row| row.record).collect::<Vec<_>>())?;
            let replicas = rows.iter().zip(records).filter_map(|(row, record)| {
                record?.replicas.into_iter().find(|replica| replica.number == row.replica)
            });
            replicas.filter_map(|replica| replica.outbox.status).map(|status| status.since).min()
        }
        (BacklogKind::Quarantine, _) => {
            let filter = EntryFilter { source, ..EntryFilter::OPEN };
            tx.entries_after(EntryId::floor(domain), filter, 1)?.pop().map(|entry| entry.opened_at)
        }
        // A reference has been pending at least since its record last changed.
        (BacklogKind::PendingReferences, _) => {
            sample(tx, Space::Pending)?.iter().map(|record| record.stamp.at).min()
        }
        (BacklogKind::Conflicts, _) => {
            tx.conflicts_after(ConflictId::floor(domain), 1)?.pop().map(|first| first.at)
        }
        (BacklogKind::Disputes, _) => {
            let records = sample(tx, Space::Disputed)?;
            let disputes = records.iter().flat_map(|record| &record.replicas).flat_map(Replica::disputes);
            disputes.filter_map(|(_, dispute)| dispute.since).min()
        }
        (BacklogKind::Batches | BacklogKind::Requests(_), None) => None,
    })
}
