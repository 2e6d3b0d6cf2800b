//! An acknowledgement is a fact about a destination. It is never refused for a conflict.

use std::time::Duration;

use crosstie_model::{DeliveryId, Domain, Fields, Moment, RawEntity, RecordId, Source, Text};

use crate::{
    Delivered, Delivery, Engine, EntityKey, Failure, Fault, Flight, Identity, Instruction, Life, Op, Outbox,
    Party, Presence, Record, Replica, Request, RowEvidence, Space, WaiverTerm, inbound::as_held,
};

/// After this many failures a request waits for a steward, or for a change to its record.
const ATTEMPTS: u32 = 10;
const LONGEST_DELAY: Duration = Duration::from_secs(3600);

/// What a destination says of one request.
#[derive(Clone, Debug)]
pub enum Receipt {
    Written(Written),
    /// Nothing was written, for this reason.
    Failed(Text),
    /// Nothing was tried, so it is no failure. The request is worked out afresh.
    Unsent,
}

#[derive(Clone, Debug, Default)]
pub struct Written {
    /// For a create or a restore, the ID that the destination gave it.
    pub identity: Option<Identity>,
    /// The time of the write, by the destination's clock.
    pub at: Option<Moment>,
    /// The fields as the destination kept them.
    pub stored: RawEntity,
    /// Set where a hub flow made the write: what it saw of the row afterwards.
    pub row: Option<RowEvidence>,
    /// `stored` comes from a later call than the write, so a user may have edited the row in between.
    pub is_read_back: bool,
}

/// A request that was written, with all that is known of the write.
pub(crate) struct Landing<'l> {
    pub domain: &'l Domain,
    pub source: &'l Source,
    pub delivery: DeliveryId,
    pub flight: Flight,
    pub at: Option<Moment>,
    /// Only for the fields that the request carried.
    pub stored: Fields,
    pub is_read_back: bool,
    pub row: Option<RowEvidence>,
}

impl Engine<'_> {
    /// Closes a delivery. There is one receipt for each of its requests, in their order.
    pub fn acknowledge(
        &mut self,
        domain: &Domain,
        source: &Source,
        delivery: Delivery,
        receipts: &[Receipt],
    ) -> Result<(), Fault> {
        self.fetch_for_receipts(domain, source, &delivery, receipts)?;
        let mut reused = Vec::new();
        for (request, receipt) in delivery.requests.iter().zip(receipts) {
            if let Receipt::Written(Written { identity: Some(identity), at, .. }) = receipt
                && self.release_for(domain, Party { source, identity }, request, delivery.fetched_at, *at)?
            {
                reused.push((Party { source, identity }, *at));
            }
        }
        self.set.ledger(domain.id).sources.entry(source.id).or_default().in_flight = None;
        for (request, receipt) in delivery.requests.iter().zip(receipts) {
            let Some((mut record, place)) = self.sender(request)? else { continue };
            let Some(flight) = record.replicas[place].outbox.flight.take() else { continue };
            // Its destination may never have seen an erased create, and no echo could be matched to it.
            let is_void = request.is_erased
                && request.entity_id.is_none()
                && matches!(receipt, Receipt::Written(Written { identity: None, .. }));
            match if is_void { &Receipt::Unsent } else { receipt } {
                Receipt::Failed(_) | Receipt::Unsent => {
                    self.keep_false_echoes(domain, &mut record, place, &flight)?;
                    if flight.op == Op::Create && record.replicas[place].link().is_some() {
                        self.forget_create(domain, &mut record, place, &flight)?;
                    } else {
                        self.list_presumed_seen(&record, &flight);
                        if let Receipt::Failed(error) = receipt {
                            let may_be_made = self.model.has_flow(domain, source.id, |flow| {
                                flow.with.capabilities().failed_write_may_be_made
                            });
                            let copy = &mut record.replicas[place];
                            copy.fail(source, &flight, error, self.now);
                            // An error may follow a write that was made, and no read of a mirror would show that.
                            if may_be_made && !source.contributes && flight.op == Op::Update {
                                copy.outbox
                                    .instruction
                                    .get_or_insert(Instruction::ResendIfChanged(flight.version));
                            }
                        }
                    }
                    self.save_quietly(domain, record)?;
                }
                Receipt::Written(written) => {
                    self.set.ledger(domain.id).traffic.at(self.now).delivered += 1;
                    let carried = domain.fields.iter().filter(|field| request.fields.contains(field.id));
                    let stored = carried
                        .filter_map(|field| {
                            Some((field.id, as_held(field, source, written.stored.get(&field.name)?)))
                        })
                        .collect();
                    let landing = Landing {
                        domain,
                        source,
                        delivery: delivery.id,
                        flight: *flight,
                        at: written.at,
                        row: written.row,
                        is_read_back: written.is_read_back,
                        stored,
                    };
                    self.land(&landing, record, place, written.identity.as_ref())?;
                }
            }
        }
        reused.into_iter().try_for_each(|(party, at)| self.start_afresh(domain, party, at))?;
        // An entity that waited in quarantine for want of its link may hold edits. They must be taken or protected in
        // this commit: a cascade can be left for later, and the next fetch would then overwrite them.
        let mut entries = Vec::new();
        for key in named_keys(domain, source, receipts) {
            entries.extend(self.open_entry(&key)?.map(|entry| entry.id));
        }
        self.revisit_entries(&entries)?;
        self.wake(Space::Echoes.key(domain.id, delivery.id.0));
        let written = delivery
            .requests
            .iter()
            .zip(receipts)
            .filter(|(_, receipt)| matches!(receipt, Receipt::Written(_)));
        self.changes.deliveries.push(Delivery {
            delivered: written
                .map(|(request, _)| Delivered { record: request.record, op: request.op })
                .collect(),
            requests: Vec::new(),
            acknowledged_at: Some(self.now),
            ..delivery
        });
        Ok(())
    }

    fn fetch_for_receipts(
        &mut self,
        domain: &Domain,
        source: &Source,
        delivery: &Delivery,
        receipts: &[Receipt],
    ) -> Result<(), Fault> {
        let named = named_keys(domain, source, receipts);
        self.set.fetch_filed(named.clone().map(|key| Space::EntryOf.key(domain.id, key.hashed())))?;
        self.set.fetch_links(named.clone())?;
        self.set.fetch_tombstones(named.clone())?;
        let twins: Vec<_> =
            named.filter_map(|key| self.set.known_link(&key)).map(|link| link.record).collect();
        self.set.fetch_records(delivery.requests.iter().map(|request| request.record).chain(twins))
    }

    /// The replica that a request went out from. Merges and splits may have moved it, and a delete removed it.
    pub(super) fn sender(&mut self, request: &Request) -> Result<Option<(Record, usize)>, Fault> {
        let sent = |replica: &Replica| {
            replica.outbox.flight.as_ref().is_some_and(|flight| flight.key == request.key)
        };
        self.find_replica(request.record, sent)
    }

    /// Looks in the record, and then in those that merges and splits have mixed it with.
    pub(super) fn find_replica(
        &mut self,
        id: RecordId,
        is_it: impl Fn(&Replica) -> bool,
    ) -> Result<Option<(Record, usize)>, Fault> {
        let (mut to_search, mut searched) = (vec![id], Vec::new());
        while let Some(id) = to_search.pop() {
            let record = self.set.record(id)?;
            if let Some(place) = record.replicas.iter().position(&is_it) {
                return Ok(Some((Record::clone(&record), place)));
            }
            searched.push(id);
            let survivor = if let Life::Merged(into) = record.life { Some(into) } else { None };
            let related = record.past.iter().map(|stay| stay.record).chain(survivor);
            to_search.extend(related.filter(|id| !searched.contains(id)));
        }
        Ok(None)
    }

    fn land(
        &mut self,
        landing: &Landing,
        mut record: Record,
        place: usize,
        identity: Option<&Identity>,
    ) -> Result<(), Fault> {
        record.replicas[place].outbox.succeed();
        match landing.flight.op {
            Op::Delete => {
                let replica = &mut record.replicas[place];
                replica.took_delete = true;
                if let Some(link) = replica.link_mut() {
                    link.distrust_future(landing.at, self.now);
                    link.clock.deleted = link.clock.deleted.max(landing.at);
                }
                self.note_delete_by_flow(landing.domain, &mut record, place);
                if record.is_live() {
                    // The record may refer to itself, so it is saved first. Saving may let go of this copy.
                    let (deleted, number) = (record.clone(), record.replicas[place].number);
                    self.save_landed(landing, record)?;
                    return self.forget_references_to(&deleted, |copy| copy.number == number);
                }
                let deleted = record.clone();
                self.save_landed(landing, record)?;
                return self.resend_unlisted_children(landing.domain, landing.source, &deleted);
            }
            Op::Create if landing.source.contributes => {
                return self.land_create(landing, record, place, identity);
            }
            Op::Create => {
                record.replicas[place].presence = Presence::Mirrored;
                self.write_view(landing, &mut record, place)?;
            }
            Op::Restore => return self.land_restore(landing, record, place, identity),
            Op::Update => {
                self.list_overwritten_edits(
                    landing.domain,
                    &record,
                    &record.replicas[place],
                    &landing.flight.values,
                )?;
                self.write_view(landing, &mut record, place)?;
            }
        }
        self.save_landed(landing, record)
    }

    /// The write was not made to this entity, so users typed whatever looked like its echo.
    pub(super) fn keep_false_echoes(
        &mut self,
        domain: &Domain,
        record: &mut Record,
        place: usize,
        flight: &Flight,
    ) -> Result<(), Fault> {
        let replica = &mut record.replicas[place];
        let mut edits = flight.values.clone();
        edits.retain(|field, theirs| flight.echoed.contains(field) && replica.view.value(field) == theirs);
        replica.note_given(&edits);
        for (field, _) in flight.tidied.iter() {
            replica.friction.get_mut(field).into_iter().for_each(|friction| friction.dispute = None);
        }
        let typed = flight.tidied.iter().chain(edits.iter());
        for (field, theirs) in typed.filter_map(|(id, value)| Some((domain.field(id)?, value))) {
            self.list_unheld(record, place, field, theirs, None)?;
        }
        Ok(())
    }

    pub(super) fn save_landed(&mut self, landing: &Landing, record: Record) -> Result<(), Fault> {
        let stamp = self.stamp(Some(landing.source.id), None);
        self.save(landing.domain, record, stamp)
    }

    /// The entity was taken for the echo of a create, and was not. It holds only what it has said itself,
    /// and what it replaced it had never seen.
    pub(super) fn forget_create(
        &mut self,
        domain: &Domain,
        record: &mut Record,
        place: usize,
        flight: &Flight,
    ) -> Result<(), Fault> {
        let replica = &mut record.replicas[place];
        replica.view.retain(|field, _| flight.reported.contains(field));
        replica.forget_digest();
        let mut own = replica.view.clone();
        own.retain(|_, value| !value.is_empty());
        replica.note_given(&own);
        // A value that it shared with the create was no news, and the record may have had another by then.
        for (field, value) in own.iter().filter_map(|(id, value)| Some((domain.field(id)?, value))) {
            if flight.values.get(field.id) == Some(value) {
                self.list_unheld(record, place, field, value, None)?;
            }
        }
        self.list_presumed_seen(record, flight);
        Ok(())
    }

    pub(super) fn list_presumed_seen(&mut self, record: &Record, flight: &Flight) {
        for (field, replaced) in flight.presumed_seen.iter() {
            if let Some(kept) = record.slots.get(field).filter(|kept| kept.value != replaced.value) {
                let conflict = self.conflict(record.id, field, kept.side(), replaced.clone());
                self.list_conflict(conflict);
            }
        }
    }
}

/// The entities that the receipts say were made.
fn named_keys(
    domain: &Domain,
    source: &Source,
    receipts: &[Receipt],
) -> impl Iterator<Item = EntityKey> + Clone {
    receipts.iter().filter_map(|receipt| match receipt {
        Receipt::Written(Written { identity: Some(identity), .. }) => {
            Some(EntityKey { domain: domain.id, source: source.id, key: identity.key.clone() })
        }
        _ => None,
    })
}

impl Outbox {
    fn succeed(&mut self) {
        self.round += 1;
        (self.standing, self.failure) = (None, None);
        self.instruction = (self.instruction == Some(Instruction::ResendNext)).then_some(Instruction::Resend);
        self.waivers.retain(|waiver| waiver.term == WaiverTerm::Lasting);
    }
}

impl Replica {
    /// These values were no news, and have turned out to be the entity's own. A split must leave it them.
    pub(crate) fn note_given(&mut self, values: &Fields) {
        if let Some(link) = self.link_mut() {
            values.iter().for_each(|(field, value)| link.given.set(field, value.clone()));
        }
    }

    fn fail(&mut self, source: &Source, flight: &Flight, error: &Text, now: Moment) {
        let before = self.outbox.failure.take().filter(|failure| failure.key == flight.key);
        let attempts = before.map_or(0, |failure| failure.attempts) + 1;
        let first = source.channel.as_ref().map(|channel| channel.retry_after).unwrap_or_default();
        let retry_at = (attempts < ATTEMPTS)
            .then(|| now.after(first.saturating_mul(1 << (attempts - 1)).min(LONGEST_DELAY.max(first))));
        let (key, op, version) = (flight.key, flight.op, flight.version);
        self.outbox.failure =
            Some(Box::new(Failure { key, op, version, attempts, retry_at, error: error.clone() }));
    }
}
