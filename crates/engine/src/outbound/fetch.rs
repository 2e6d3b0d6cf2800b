//! Makes a delivery of the requests that are due, and marks them as in flight.

use crosstie_model::{Channel, ChannelFormat, DeliveryId, Domain, Fields, Source, Value, flow::HubFlow};

use super::content::ChannelReplica;
use crate::{
    Delivery, Digest, Engine, EngineError, InFlightDelivery, InFlightWrite, Op, Progress, Record, Request,
    RequestKey, RequestRow, lists::sort_lists, references::targets_of, state::next,
};

/// The limit on the values of the records that one delivery is about.
const DELIVERY_BYTES: usize = 16 << 20;
/// Their size is not known before they are read, so this few are read first.
const FIRST_READ: usize = 32;
/// Later reads take as many as should fit, up to this many.
const LARGEST_READ: usize = 256;

/// Which of the requests that are offered to a fetch it takes.
#[derive(Clone, Copy, Debug, Default)]
pub struct FetchFilter {
    pub only: Option<Op>,
    /// Failed requests are taken too, even if their retry is not due yet.
    pub is_early: bool,
}

impl Record {
    /// Whether the request in flight under this key is out of date: the record has changed since the fetch, or the
    /// write would now overwrite a quarantined entity or edit.
    pub fn is_write_outdated(&self, key: RequestKey) -> bool {
        self.replicas.iter().any(|replica| {
            let Some(write) = replica.outbox.in_flight.as_ref().filter(|write| write.key == key) else {
                return false;
            };
            let waiting = replica.quarantined_edits();
            write.version != self.version
                || replica.doubted_in().is_some()
                || waiting
                    .is_some_and(|waiting| waiting.news.iter().any(|(field, _)| write.values.contains(field)))
        })
    }
}

/// Drops the empty values of a create or a restore, which has nothing to clear. A `full` channel keeps them.
pub(super) fn as_sent(mut values: Fields, op: Op, channel: &Channel) -> Fields {
    values
        .retain(|_, value| !value.is_empty() || !op.makes_entity() || channel.format == ChannelFormat::Full);
    values
}

impl Engine<'_> {
    /// The delivery that the source has fetched and not acknowledged.
    pub fn delivery_in_flight(&mut self, domain: &Domain, source: &Source) -> Option<DeliveryId> {
        self.set.ledger(domain.id).source(source.id).in_flight.map(|sent| sent.delivery)
    }

    /// How many of these requests, from the first on, one delivery has room for. It is at least one.
    pub fn room_for(&mut self, rows: &[RequestRow]) -> Result<usize, EngineError> {
        let (mut bytes, mut heaviest, mut read) = (0, 1, 0);
        for (count, row) in rows.iter().enumerate() {
            if count == read {
                let fitting = if count == 0 { 0 } else { (DELIVERY_BYTES - bytes) / heaviest };
                read += fitting.clamp(FIRST_READ, LARGEST_READ);
                self.set.prefetch_records(rows[count..].iter().take(read - count).map(|row| row.record))?;
            }
            let weight = self.set.record(row.record)?.weight();
            (bytes, heaviest) = (bytes + weight, heaviest.max(weight));
            if bytes > DELIVERY_BYTES {
                return Ok(count.max(1));
            }
        }
        Ok(rows.len())
    }

    /// Makes a delivery of the oldest `limit` among these requests. Each one's status is worked out again first,
    /// since a cascade may not have reached it yet. So there may turn out to be none.
    pub fn fetch(
        &mut self,
        domain: &Domain,
        source: &Source,
        rows: &[RequestRow],
        limit: usize,
        filter: FetchFilter,
    ) -> Result<Option<Delivery>, EngineError> {
        self.set.prefetch_records(rows.iter().map(|row| row.record))?;
        let mut in_line = Vec::new();
        for row in rows {
            let record = self.set.record(row.record)?;
            let replica = record.replicas.iter().find(|replica| replica.number == row.replica);
            let status = replica.and_then(|replica| replica.outbox.status.as_ref());
            in_line
                .extend(status.filter(|s| filter.only.is_none_or(|op| op == s.op)).map(|s| (s.ticket, row)));
        }
        in_line.sort_unstable();
        in_line.truncate(limit);
        let chosen: Vec<_> = in_line.iter().map(|(_, row)| row.record).collect();
        let mut targets = Vec::new();
        for &id in &chosen {
            let record = self.set.record(id)?;
            targets.extend(domain.fields.iter().flat_map(|field| targets_of(self.model, field, &record)));
        }
        self.prefetch_target_records(targets)?;
        self.prefetch_for_statuses(&chosen)?;
        let mut requests = Vec::new();
        for (_, row) in in_line {
            requests.extend(self.send(domain, source, row, filter)?);
        }
        if requests.is_empty() {
            return Ok(None);
        }
        let ledger = self.set.ledger(domain.id);
        let id = DeliveryId::new(domain.id, next(&mut ledger.serials.deliveries));
        let has_creates = source.contributes && requests.iter().any(|request| request.op.makes_entity());
        ledger.sources.entry(source.id).or_default().in_flight =
            Some(InFlightDelivery { delivery: id, has_creates });
        let delivery = Delivery {
            id,
            source: source.id,
            fetched_at: self.now,
            requests,
            acknowledged_at: None,
            delivered: Vec::new(),
        };
        self.changes.deliveries.push(delivery.clone());
        Ok(Some(delivery))
    }

    fn send(
        &mut self,
        domain: &Domain,
        source: &Source,
        row: &RequestRow,
        filter: FetchFilter,
    ) -> Result<Option<Request>, EngineError> {
        self.to_refresh.add([row.record]);
        let record = self.set.record(row.record)?;
        let index = record.replicas.iter().position(|replica| replica.number == row.replica);
        let (Some(index), Some(channel)) = (index, &source.channel) else { return Ok(None) };
        let replica = &record.replicas[index];
        let op = match self.due(domain, source, &record, replica)? {
            Some((op, _)) if filter.only.is_some_and(|only| only != op) => return Ok(None),
            Some((op, Progress::Ready)) => op,
            Some((op, Progress::Failed(Some(retry_at)))) if filter.is_early || retry_at <= self.now => op,
            _ => return Ok(None),
        };
        let mut values = self.compose(ChannelReplica { domain, channel, record: &record, replica }, op)?;
        let fields = as_sent(values.clone(), op, channel);
        let entity_id = match replica.link() {
            Some(link) => Some(link.identity.id.clone()),
            None => (!source.contributes).then(|| record.id.to_string().into()),
        };
        let key = RequestKey(Digest::of(&(
            record.id,
            replica.number,
            replica.outbox.round,
            op,
            &entity_id,
            &fields,
        )));
        let is_full_delete = op == Op::Delete && channel.format == ChannelFormat::Full;
        let to = ChannelReplica { domain, channel, record: &record, replica };
        let last_fields = if is_full_delete { self.compose(to, Op::Update)? } else { Fields::default() };
        let (changed_at, mut record) = (Some(record.stamp.at), Record::clone(&record));

        if op == Op::Restore {
            // What the source held before the delete is gone, so what the restore leaves out is empty there.
            let sent = domain.fields.iter().filter(|field| !channel.exclude.contains(&field.id));
            sent.for_each(|field| _ = values.or_default(field.id));
        }
        sort_lists(domain, source.id, &mut values);
        let mut golden: Fields =
            values.iter().map(|(field, _)| (field, record.value(field).clone())).collect();
        // Such a create makes only the parent. The view must say so, or a child that is never written would come
        // back as an edit that empties its field. The request keeps these fields, for the look-ups before it.
        let flows = self.model.hub_flows(domain, source).filter(|_| op == Op::Create);
        for field in flows.flat_map(HubFlow::fields_written_apart).filter_map(|name| domain.field_named(name))
        {
            for carried in [&mut values, &mut golden] {
                carried.get_mut(field.id).into_iter().for_each(|value| *value = Value::Empty);
            }
        }
        let (version, (reported, displaced, presumed_seen, tidied, refused)) =
            (record.version, Default::default());
        let times = record.replicas[index].link().into_iter().flat_map(|link| link.clock.fields.iter());
        let latest_time = times.map(|(_, &at)| at).max();
        let write = InFlightWrite {
            key,
            op,
            version,
            values,
            golden,
            reported,
            displaced,
            presumed_seen,
            tidied,
            latest_time,
            refused,
            echoed: Fields::default(),
        };
        record.replicas[index].begin_write(write);
        self.save_bookkeeping(domain, record)?;
        Ok(Some(Request {
            key,
            op,
            record: row.record,
            entity_id,
            fields,
            is_erased: false,
            changed_at,
            last_fields,
        }))
    }
}
