//! Applies an acknowledgement, which says what became of each request of a delivery.
//!
//! It states facts about the destination, so it is never refused for conflicting with what the hub believes.

use std::time::Duration;

use crosstie_model::{
    DeliveryId, Domain, Fields, Moment, RawEntity, RecordId, Source, SourceId, Text, Value,
};

use crate::{
    Delivered, Delivery, Engine, EngineError, EntityKey, Failure, Identity, InFlightWrite, Instruction, Life,
    Op, Outbox, Record, Replica, Request, RowEvidence, Slot, SourceEntity, Space, WaiverTerm,
    inbound::as_held, references::forgotten_reference, survivorship,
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
pub(crate) struct AcknowledgedWrite<'l> {
    pub domain: &'l Domain,
    pub source: &'l Source,
    pub delivery: DeliveryId,
    pub write: InFlightWrite,
    pub at: Option<Moment>,
    /// What the destination says that it stored, for the fields that the request carried.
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
    ) -> Result<(), EngineError> {
        self.prefetch_for_receipts(domain, source, &delivery, receipts)?;
        let mut reused = Vec::new();
        for (request, receipt) in delivery.requests.iter().zip(receipts) {
            if let Receipt::Written(Written { identity: Some(identity), at, .. }) = receipt
                && self.release_id_for_create(
                    domain,
                    SourceEntity { source, identity },
                    request,
                    delivery.fetched_at,
                    *at,
                )?
            {
                reused.push((SourceEntity { source, identity }, *at));
            }
        }
        self.set.ledger(domain.id).sources.entry(source.id).or_default().in_flight = None;
        for (request, receipt) in delivery.requests.iter().zip(receipts) {
            let Some((mut record, index)) = self.replica_of_request(request)? else { continue };
            let Some(write) = record.replicas[index].outbox.in_flight.take() else { continue };
            // A create whose record was purged is not handed out again, so its destination may never have seen it.
            // With its values erased, no echo could be matched to it either. Unless it comes with an ID, it counts
            // as not sent.
            let is_void = request.is_erased
                && request.entity_id.is_none()
                && matches!(receipt, Receipt::Written(Written { identity: None, .. }));
            match if is_void { &Receipt::Unsent } else { receipt } {
                Receipt::Failed(_) | Receipt::Unsent => {
                    self.treat_echoes_as_edits(domain, &mut record, index, &write)?;
                    if write.op == Op::Create && record.replicas[index].link().is_some() {
                        self.forget_create(domain, &mut record, index, &write)?;
                    } else {
                        self.settle_presumed_seen(domain, &mut record, source.id, &write);
                        if let Receipt::Failed(error) = receipt {
                            let may_be_made = self.model.has_flow(domain, source.id, |flow| {
                                flow.with.capabilities().failed_write_may_be_made
                            });
                            let replica = &mut record.replicas[index];
                            replica.fail(source, &write, error, self.now);
                            // An HTTP system may answer with an error after making the write. A mirror is never
                            // read, so only sending everything again makes its view true.
                            if may_be_made && !source.contributes && write.op == Op::Update {
                                replica
                                    .outbox
                                    .instruction
                                    .get_or_insert(Instruction::ResendIfChanged(write.version));
                                replica.forget_written_references(domain, &write);
                            }
                        }
                    }
                    self.save_bookkeeping(domain, record)?;
                }
                Receipt::Written(written) => {
                    self.set.ledger(domain.id).traffic.at(self.now).delivered += 1;
                    let carried = domain.fields.iter().filter(|field| request.fields.contains(field.id));
                    let stored = carried
                        .filter_map(|field| {
                            Some((field.id, as_held(field, source, written.stored.get(&field.name)?)))
                        })
                        .collect();
                    let ack = AcknowledgedWrite {
                        domain,
                        source,
                        delivery: delivery.id,
                        write: *write,
                        at: written.at,
                        row: written.row,
                        is_read_back: written.is_read_back,
                        stored,
                    };
                    self.apply_written(&ack, record, index, written.identity.as_ref())?;
                }
            }
        }
        reused.into_iter().try_for_each(|(entity, at)| self.reset_reused_id(domain, entity, at))?;
        // An entity that was quarantined only because it had no link may hold edits. They must be taken or
        // protected in this commit. The cascade may be left for later, and the next fetch would then overwrite
        // them.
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

    fn prefetch_for_receipts(
        &mut self,
        domain: &Domain,
        source: &Source,
        delivery: &Delivery,
        receipts: &[Receipt],
    ) -> Result<(), EngineError> {
        let named = named_keys(domain, source, receipts);
        self.set.prefetch_lookups(named.clone().map(|key| Space::EntryOf.key(domain.id, key.hashed())))?;
        self.set.prefetch_links(named.clone())?;
        self.set.prefetch_tombstones(named.clone())?;
        let twins: Vec<_> =
            named.filter_map(|key| self.set.known_link(&key)).map(|link| link.record).collect();
        self.set.prefetch_records(delivery.requests.iter().map(|request| request.record).chain(twins))
    }

    /// The record and the index of the replica that a request went out from. A merge or a split may have moved the
    /// replica since, and a delete may have removed it.
    pub(super) fn replica_of_request(
        &mut self,
        request: &Request,
    ) -> Result<Option<(Record, usize)>, EngineError> {
        let sent = |replica: &Replica| {
            replica.outbox.in_flight.as_ref().is_some_and(|write| write.key == request.key)
        };
        self.find_replica(request.record, sent)
    }

    /// Looks in the record, and then in those that merges and splits have mixed it with.
    pub(super) fn find_replica(
        &mut self,
        id: RecordId,
        is_it: impl Fn(&Replica) -> bool,
    ) -> Result<Option<(Record, usize)>, EngineError> {
        let (mut to_search, mut searched) = (vec![id], Vec::new());
        while let Some(id) = to_search.pop() {
            let record = self.set.record(id)?;
            if let Some(index) = record.replicas.iter().position(&is_it) {
                return Ok(Some((Record::clone(&record), index)));
            }
            searched.push(id);
            let survivor = if let Life::Merged(into) = record.life { Some(into) } else { None };
            let related = record.shared_periods.iter().map(|period| period.record).chain(survivor);
            to_search.extend(related.filter(|id| !searched.contains(id)));
        }
        Ok(None)
    }

    fn apply_written(
        &mut self,
        ack: &AcknowledgedWrite,
        mut record: Record,
        index: usize,
        identity: Option<&Identity>,
    ) -> Result<(), EngineError> {
        record.replicas[index].outbox.succeed();
        match ack.write.op {
            Op::Delete => {
                let replica = &mut record.replicas[index];
                replica.mark_deleted();
                if let Some(link) = replica.link_mut() {
                    link.distrust_future(ack.at, self.now);
                    link.clock.deleted = link.clock.deleted.max(ack.at);
                }
                self.note_delete_by_flow(ack.domain, &mut record, index);
                if record.is_live() {
                    // The record was restored while its delete was in flight. It is saved before the references to
                    // it are forgotten, because it may refer to itself. Saving may remove this replica, so a clone
                    // is kept.
                    let (deleted, number) = (record.clone(), record.replicas[index].number);
                    self.save_acknowledged(ack, record)?;
                    return self.forget_references_to(&deleted, |copy| copy.number == number);
                }
                let deleted = record.clone();
                self.save_acknowledged(ack, record)?;
                return self.resend_unlisted_children(ack.domain, ack.source, &deleted);
            }
            Op::Create if ack.source.contributes => {
                return self.apply_create(ack, record, index, identity);
            }
            Op::Create => {
                record.replicas[index].mark_mirrored();
                self.write_view(ack, &mut record, index)?;
            }
            Op::Restore => return self.apply_restore(ack, record, index, identity),
            Op::Update => {
                self.list_overwritten_edits(ack.domain, &record, &record.replicas[index], &ack.write.values)?;
                self.write_view(ack, &mut record, index)?;
            }
        }
        self.save_acknowledged(ack, record)
    }

    /// The write never reached this entity, so whatever was taken for its echo was typed by users. Those values are
    /// credited to the entity, and listed where the record differs.
    pub(super) fn treat_echoes_as_edits(
        &mut self,
        domain: &Domain,
        record: &mut Record,
        index: usize,
        write: &InFlightWrite,
    ) -> Result<(), EngineError> {
        let replica = &mut record.replicas[index];
        let mut edits = write.values.clone();
        edits.retain(|field, theirs| write.echoed.contains(field) && replica.view().value(field) == theirs);
        replica.note_given(&edits);
        for (field, _) in write.tidied.iter() {
            replica.end_dispute(field);
        }
        let typed = write.tidied.iter().chain(edits.iter());
        for (field, theirs) in typed.filter_map(|(id, value)| Some((domain.field(id)?, value))) {
            self.list_held_value(record, index, field, theirs, None)?;
        }
        Ok(())
    }

    pub(super) fn save_acknowledged(
        &mut self,
        ack: &AcknowledgedWrite,
        record: Record,
    ) -> Result<(), EngineError> {
        let stamp = self.stamp(Some(ack.source.id), None);
        self.save(ack.domain, record, stamp)
    }

    /// The entity was taken for the echo of a create, and was not. So it holds only what it has reported itself,
    /// and its source never saw the values that it replaced.
    pub(super) fn forget_create(
        &mut self,
        domain: &Domain,
        record: &mut Record,
        index: usize,
        write: &InFlightWrite,
    ) -> Result<(), EngineError> {
        let replica = &mut record.replicas[index];
        replica.view_mut().retain(|field, _| write.reported.contains(field));

        let mut own = replica.view().clone();
        own.retain(|_, value| !value.is_empty());
        replica.note_given(&own);
        // A value that happened to equal the create's was passed over as no news. It was the entity's own, and the
        // record may have another by now.
        for (field, value) in own.iter().filter_map(|(id, value)| Some((domain.field(id)?, value))) {
            if write.values.get(field.id) == Some(value) {
                self.list_held_value(record, index, field, value, None)?;
            }
        }
        let source = record.replicas[index].source;
        self.settle_presumed_seen(domain, record, source, write);
        Ok(())
    }

    /// The values that an entity replaced while it was wrongly taken for this create's echo have crossed its own after
    /// all. So `prefer` may put them back, and the loser is listed.
    pub(super) fn settle_presumed_seen(
        &mut self,
        domain: &Domain,
        record: &mut Record,
        source: SourceId,
        write: &InFlightWrite,
    ) {
        for (field, replaced) in
            write.presumed_seen.iter().filter_map(|(id, side)| Some((domain.field(id)?, side)))
        {
            let Some(slot) = record.slots.get_mut(field.id).filter(|slot| slot.value != replaced.value)
            else {
                continue;
            };
            let (mut kept, mut lost) = (slot.side(), replaced.clone());
            if slot.source == source
                && survivorship::by_preference(domain, field, lost.source, source).is_gt()
            {
                std::mem::swap(&mut kept, &mut lost);
                let agreement =
                    Vec::from_iter(survivorship::keeps_agreement(field, &kept.value).then_some(kept.source));
                *slot = Slot { value: kept.value.clone(), source: kept.source, transaction: None, agreement };
            }
            let conflict = self.conflict(record.id, field.id, kept, lost);
            self.list_conflict(conflict);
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

impl Replica {
    /// A mirror may or may not hold the references that this write carried. If a target is deleted before the write is
    /// made again, even a resend would leave its reference out, and so leave it dangling. A placeholder has it emptied.
    fn forget_written_references(&mut self, domain: &Domain, write: &InFlightWrite) {
        for field in domain.fields.iter().filter(|field| !field.required) {
            if matches!(write.values.value(field.id), sent @ Value::Reference(_) if sent != self.view().value(field.id))
            {
                self.view_mut().set(field.id, Value::Reference(forgotten_reference()));
            }
        }
    }
}

impl Outbox {
    fn succeed(&mut self) {
        self.round += 1;
        (self.status, self.failure) = (None, None);
        self.instruction = (self.instruction == Some(Instruction::ResendNext)).then_some(Instruction::Resend);
        self.waivers.retain(|waiver| waiver.term == WaiverTerm::Lasting);
    }
}

impl Replica {
    /// Credits the entity with values that were passed over as no news, and have turned out to be its own. It then
    /// keeps them in a split.
    pub(crate) fn note_given(&mut self, values: &Fields) {
        if let Some(link) = self.link_mut() {
            values.iter().for_each(|(field, value)| link.given.set(field, value.clone()));
        }
    }

    /// Counts a failure of the request, and sets its retry. The delay doubles each time.
    fn fail(&mut self, source: &Source, write: &InFlightWrite, error: &Text, now: Moment) {
        let before = self.outbox.failure.take().filter(|failure| failure.key == write.key);
        let attempts = before.map_or(0, |failure| failure.attempts) + 1;
        let first = source.channel.as_ref().map(|channel| channel.retry_after).unwrap_or_default();
        let retry_at = (attempts < ATTEMPTS)
            .then(|| now.after(first.saturating_mul(1 << (attempts - 1)).min(LONGEST_DELAY.max(first))));
        let (key, op, version) = (write.key, write.op, write.version);
        self.outbox.failure =
            Some(Box::new(Failure { key, op, version, attempts, retry_at, error: error.clone() }));
    }
}
