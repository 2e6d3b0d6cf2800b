//! The one way in which a delivery is made, and the one way in which it is acknowledged. A client of the API and a hub
//! flow differ only in which requests they pick, and in how they come by the receipts.

use std::{collections::HashSet, time::Duration};

use crosstie_engine::{
    Delivery, Engine, Facts, FetchFilter, Identity, Op, Queue, Receipt, RequestRow, SourceEntity,
    SourceState, Written,
    flow::{UnseenRows, WaitingCreate},
};
use crosstie_model::{DeliveryId, Domain, RecordId, Source};

use crate::{Result, storage::RepoTransaction};

/// Which requests a delivery is made of.
pub(crate) enum RequestSelection<'p> {
    /// The failed ones whose time has come, and then the ready ones, oldest first.
    Due,
    /// The next requests of a flow's walk along a queue, apart from those of the records in `passed`.
    Along { walk: &'p mut QueueWalk, passed: &'p HashSet<RecordId>, unseen: UnseenRows<'p> },
}

/// How far a flow has gone along one of a channel's queues.
pub struct QueueWalk {
    queue: Queue,
    filter: FetchFilter,
    after: Option<RequestRow>,
    /// The records whose creates a steward has told not to wait.
    released: HashSet<RecordId>,
    /// The creates that have been passed over so far.
    pub waits: Vec<WaitingCreate>,
}

impl QueueWalk {
    pub fn new(queue: Queue, filter: FetchFilter, released: HashSet<RecordId>) -> Self {
        Self { queue, filter, after: None, released, waits: Vec::new() }
    }

    pub(crate) fn queue(&self) -> Queue {
        self.queue
    }

    /// Takes out the creates that could make a duplicate, and notes what they wait for. False if none may go until the
    /// destination has been read in full.
    fn hold_back_creates(
        &mut self,
        engine: &mut Engine<'_>,
        (domain, source): (&Domain, &Source),
        rows: &mut Vec<RequestRow>,
        unseen: UnseenRows,
    ) -> Result<bool> {
        let mut records: Vec<_> = rows.iter().map(|row| row.record).collect();
        records.retain(|record| !self.released.contains(record));
        let check = engine.check_creates(domain, source, &records, unseen)?;
        if check.needs_complete_read {
            return Ok(false);
        }
        let waiting: HashSet<_> = check.waits.iter().map(|wait| wait.record).collect();
        rows.retain(|row| !waiting.contains(&row.record));
        self.waits.extend(check.waits);
        Ok(true)
    }
}

pub enum Fetched {
    Delivery(Delivery),
    /// None of the requests that were looked at was to be sent, and there may be more.
    Nothing,
    /// One of the next creates may duplicate a row that only a complete read would show.
    NeedsCompleteRead,
    End,
}

pub(super) enum ChannelState {
    Open,
    InFlight(DeliveryId),
    /// Its source is loading or paused.
    Stopped,
}

pub(super) fn channel_state(
    tx: &mut RepoTransaction<'_>,
    (domain, source): (&Domain, &Source),
) -> Result<ChannelState> {
    let ledger = tx.ledger(domain.id)?.source(source.id);
    Ok(match ledger.in_flight {
        _ if ledger.state != SourceState::Active => ChannelState::Stopped,
        Some(in_flight) => ChannelState::InFlight(in_flight.delivery),
        None => ChannelState::Open,
    })
}

/// The failed requests whose time has come, and then the ready ones, up to `limit` of each.
pub(super) fn due_rows(
    tx: &mut RepoTransaction<'_>,
    (domain, source): (&Domain, &Source),
    limit: usize,
) -> Result<Vec<RequestRow>> {
    let now = tx.repo().hub.now();
    let mut rows = tx.requests(domain.id, source.id, Queue::Failed, limit)?;
    rows.retain(|row| row.rank <= now.0);
    rows.extend(tx.requests(domain.id, source.id, Queue::Ready, limit)?);
    Ok(rows)
}

/// Makes a delivery of up to `limit` requests, and commits it as in flight.
pub(crate) fn fetch_delivery(
    mut tx: RepoTransaction<'_>,
    channel @ (domain, source): (&Domain, &Source),
    selection: RequestSelection,
    limit: usize,
) -> Result<Fetched> {
    if !matches!(channel_state(&mut tx, channel)?, ChannelState::Open) {
        // Another fetch may have come first. A polling client then looks again, and is given that delivery. A flow
        // stops.
        return Ok(if matches!(selection, RequestSelection::Due) { Fetched::Nothing } else { Fetched::End });
    }
    let mut rows = match &selection {
        RequestSelection::Due => due_rows(&mut tx, channel, limit)?,
        RequestSelection::Along { walk: QueueWalk { after: Some(after), .. }, .. } => {
            tx.requests_after(*after, limit)?
        }
        RequestSelection::Along { walk, .. } => tx.requests(domain.id, source.id, walk.queue, limit)?,
    };
    let Some(&last) = rows.last() else { return Ok(Fetched::End) };
    if let RequestSelection::Along { passed, .. } = &selection {
        rows.retain(|row| !passed.contains(&row.record));
    }
    let mut engine = tx.engine(domain)?;
    let room = engine.room_for(&rows)?;
    let reached = if room < rows.len() { rows[room - 1] } else { last };
    rows.truncate(room);
    let (filter, has_moved_on) = match selection {
        RequestSelection::Due => (FetchFilter::default(), false),
        RequestSelection::Along { walk, unseen, .. } => {
            walk.after = Some(reached);
            // Creates are held back before the delivery is committed. After a crash, every create in flight counts as
            // possibly made, even one that we never meant to send.
            if walk.filter.only == Some(Op::Create)
                && !walk.hold_back_creates(&mut engine, channel, &mut rows, unseen)?
            {
                return Ok(Fetched::NeedsCompleteRead);
            }
            (walk.filter, true)
        }
    };
    let delivery = engine.fetch(domain, source, &rows, limit, filter)?;
    let changes = engine.finish()?;
    if !changes.records.is_empty() {
        tx.apply(domain, &changes)?;
        tx.commit()?;
    }
    Ok(match delivery {
        Some(delivery) => Fetched::Delivery(delivery),
        // The next fetch sees other rows only if the walk has passed these, or they have left their queue.
        None if has_moved_on || !changes.requests_removed.is_empty() => Fetched::Nothing,
        None => Fetched::End,
    })
}

/// A delivery, and what its destination made of it.
pub(crate) struct AnsweredDelivery {
    pub delivery: Delivery,
    /// One for each request.
    pub receipts: Vec<Receipt>,
    /// The indexes of the updates that got no answer and may be made all the same, each with how long that may take to
    /// show.
    pub unanswered: Vec<(usize, Duration)>,
}

/// The delivery must be the one in flight.
pub(crate) fn acknowledge_delivery(
    engine: &mut Engine<'_>,
    channel @ (domain, source): (&Domain, &Source),
    AnsweredDelivery { delivery, receipts, unanswered }: AnsweredDelivery,
) -> Result<()> {
    let made = receipts.iter().filter_map(|receipt| match receipt {
        Receipt::Written(Written { identity, .. }) => identity.as_ref(),
        _ => None,
    });
    free_reused_ids(engine, channel, made)?;
    for (index, delay) in unanswered {
        engine.await_late_echo(channel, &delivery.requests[index], delay)?;
    }
    Ok(engine.acknowledge(domain, source, delivery, &receipts)?)
}

/// The ERP deleted its row 7, and has now given the ID 7 to a row that we created. If a read has shown that the old row
/// is missing, its link gives the ID up.
pub(crate) fn free_reused_ids<'i>(
    engine: &mut Engine<'_>,
    (domain, source): (&Domain, &'i Source),
    made: impl Iterator<Item = &'i Identity> + Clone,
) -> Result<()> {
    let mut entities = made.map(|identity| SourceEntity { source, identity });
    engine.prefetch_for_pairing(domain, entities.clone())?;
    Ok(entities.try_for_each(|entity| engine.release_missing_id(domain, entity))?)
}
