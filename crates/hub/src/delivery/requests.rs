//! Lists the requests that wait on a channel, and acts on them for a steward.

use std::{fmt, ops::ControlFlow, str::FromStr};

use crosstie_engine::{Need, Queue, ReplicaNumber, RequestAction, RequestRow};
use crosstie_model::{DeliveryId, RecordId, Source};
use crosstie_store::AuditEntry;

use super::Channel;
use crate::{
    Page, Paging, Result, WrongState,
    paging::each_record,
    storage::{exact_record, surviving_record},
    view::{DeliveredRequest, WaitingRequest},
};

const DELIVERIES_AT_ONCE: usize = 20;

impl Channel<'_> {
    /// The requests in one state, or in each state in turn.
    pub fn requests(&self, state: Option<Queue>, paging: &Paging) -> Result<Page<WaitingRequest>> {
        let (mut tx, deployed) = self.repo.read(Need::Follow { domain: self.domain, source: self.source })?;
        let (domain, source) = deployed.destination(self.domain, self.source)?;
        let after = paging.after(|place: &RequestCursor| place.record.domain() == domain.id)?;
        let (wanted, mut rows) = (paging.wanted()?, Vec::new());
        for &queue in Queue::ALL.iter().filter(|&&queue| state.is_none_or(|state| state == queue)) {
            rows.extend(match &after {
                Some(place) if queue < place.queue => continue,
                Some(place) if queue == place.queue => {
                    tx.requests_after(place.row(source), wanted - rows.len())?
                }
                _ => tx.requests(domain.id, source.id, queue, wanted - rows.len())?,
            });
        }
        let Page { items, next } = paging.page(rows, RequestCursor::of);
        let (masker, mut shown) = (self.repo.masker(&deployed.model, domain), Vec::new());
        let mut rows = items.iter();
        each_record(&mut tx, &Vec::from_iter(items.iter().map(|row| row.record)), |record| {
            shown.extend(
                rows.next().zip(record).and_then(|(row, record)| WaitingRequest::of(masker, row, &record)),
            );
            ControlFlow::Continue(())
        })?;
        Ok(Page { items: shown, next })
    }

    /// The requests that the source has taken, oldest first, for as long as deliveries are kept.
    pub fn delivered_requests(&self, paging: &Paging) -> Result<Page<DeliveredRequest>> {
        let (mut tx, deployed) = self.repo.read(Need::Follow { domain: self.domain, source: self.source })?;
        let (domain, source) = deployed.destination(self.domain, self.source)?;
        let (floor, mut found) = (DeliveryId::floor(domain.id), Vec::new());
        let after = paging
            .after(|DeliveredCursor(id, _)| id.domain() == domain.id)?
            .unwrap_or(DeliveredCursor(floor, 0));
        let mut reached = floor.max(DeliveryId(after.0.0 - 1));
        while found.len() < paging.wanted()? {
            let deliveries = tx.deliveries_after(reached, DELIVERIES_AT_ONCE)?;
            let Some(last) = deliveries.last() else { break };
            reached = last.id;
            for delivery in deliveries.iter().filter(|delivery| delivery.source == source.id) {
                let rest = delivery
                    .delivered
                    .iter()
                    .enumerate()
                    .filter(|(place, _)| DeliveredCursor(delivery.id, *place) > after);
                found.extend(rest.map(|(place, one)| DeliveredRequest {
                    delivery: delivery.id,
                    place,
                    op: one.op,
                    record: one.record.to_string(),
                    acknowledged_at: delivery.acknowledged_at.unwrap_or_default(),
                }));
            }
        }
        Ok(paging.page(found, DeliveredRequest::cursor))
    }

    pub fn act_on_request(&self, record: &str, action: RequestAction) -> Result<()> {
        let (mut tx, deployed) = self.repo.write(Need::Steward, self.domain)?;
        let (domain, source) = deployed.destination(self.domain, self.source)?;
        // A merged or purged record may still be due a delete of its own. The action is then for that request, and not
        // for the survivor's.
        let exact = exact_record(&mut tx, domain, record)?;
        let is_due = exact.replicas.iter().any(|one| one.source == source.id && one.outbox.status.is_some());
        let id = if is_due { exact.id } else { surviving_record(&mut tx, domain, record)?.id };
        tx.decide(domain, |engine| {
            engine.act_on_request(domain, source, id, action)?.map_err(|refused| {
                WrongState::NoSuchRequest { destination: source.name.clone(), record: id, lack: refused.0 }
                    .into()
            })
        })?;
        tx.commit_audited(
            AuditEntry::new(&format!("{action}_request")).within(domain).to([id]).to([&source.name]),
        )
    }
}

/// A cursor in a list of delivered requests.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct DeliveredCursor(DeliveryId, usize);

impl DeliveredRequest {
    /// For the page that starts after it.
    pub fn cursor(&self) -> String {
        format!("{}/{}", self.delivery, self.place)
    }
}

impl FromStr for DeliveredCursor {
    type Err = Box<dyn std::error::Error>;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (delivery, place) = text.split_once('/').ok_or("too few parts")?;
        Ok(Self(delivery.parse()?, place.parse()?))
    }
}

/// A cursor in a list of requests.
pub(crate) struct RequestCursor {
    queue: Queue,
    rank: i64,
    record: RecordId,
    replica: ReplicaNumber,
}

impl RequestCursor {
    pub fn of(&RequestRow { queue, rank, record, replica, .. }: &RequestRow) -> Self {
        Self { queue, rank, record, replica }
    }

    fn row(&self, source: &Source) -> RequestRow {
        RequestRow {
            source: source.id,
            queue: self.queue,
            rank: self.rank,
            record: self.record,
            replica: self.replica,
        }
    }
}

impl fmt::Display for RequestCursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}.{}", self.queue, self.rank, self.record, self.replica.0)
    }
}

impl FromStr for RequestCursor {
    type Err = Box<dyn std::error::Error>;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let [queue, rank, record, replica] = text.splitn(4, '.').collect::<Vec<_>>()[..] else {
            return Err("too few parts".into());
        };
        let queue = *Queue::ALL.iter().find(|known| known.code() == queue).ok_or("no such queue")?;
        Ok(Self {
            queue,
            rank: rank.parse()?,
            record: record.parse()?,
            replica: ReplicaNumber(replica.parse()?),
        })
    }
}
