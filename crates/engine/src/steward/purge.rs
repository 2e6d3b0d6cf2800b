//! Erases an end-dated record's values, wherever they have been copied to.

use std::{collections::BTreeSet, sync::Arc};

use crosstie_model::{
    Domain, DomainId, FieldId, Fields, Moment, RawEntity, RecordId, Reference, Source, SourceId, Text,
    TransactionId, Value,
};

use super::{ActionBlocked, ActionResult};
use crate::{
    Conflict, Engine, EngineError, Entry, Identity, Life, Record, Replica, Resolution, SharedPeriod,
    Tombstone, Verdict,
    references::{IdScheme, has_pending, map_references, targets_of},
};

/// Takes the place of an erased value in a related record's view. It differs from what that record has, so the
/// record's value is sent over the erased one.
pub(crate) const ERASED: &str = "(purged)";

/// All by which the traces of one record can be recognised.
pub struct Erasure {
    record: Arc<Record>,
    /// Its ID, and those of the records that were merged into it.
    records: Vec<RecordId>,
    /// The records that once shared values with it, and that are not purged with it.
    related: Vec<SharedPeriod>,
    values: BTreeSet<(FieldId, Value)>,
    transactions: BTreeSet<TransactionId>,
    former_links: Vec<(SourceId, Text)>,
}

impl Erasure {
    pub fn records(&self) -> &[RecordId] {
        &self.records
    }

    pub fn entity_ids(&self) -> impl Iterator<Item = (SourceId, &Text)> {
        self.record.links().map(|(source, link)| (source, &link.identity.id))
    }

    /// Every piece of text that it has held.
    pub fn texts(&self) -> BTreeSet<&str> {
        let (mut texts, mut values) =
            (BTreeSet::new(), Vec::from_iter(self.values.iter().map(|(_, value)| value)));
        while let Some(value) = values.pop() {
            match value {
                Value::Text(text) | Value::Decimal(text) | Value::Date(text) => {
                    texts.insert(text.as_str());
                }
                Value::List(items) => values.extend(items),
                Value::Group(members) => values.extend(members.iter().map(|(_, member)| member)),
                _ => {}
            }
        }
        texts
    }

    /// Whether this entity of a stored batch is one of the record's, or is a staged one that would have been linked
    /// to it.
    pub fn covers_entity(&self, source: &Source, entity: &RawEntity, preview: Option<&Verdict>) -> bool {
        let key = entity.id().and_then(|id| source.key_of(id).ok());
        key.is_some_and(|key| self.record.replica_index(source.id, &key).is_some())
            || preview.and_then(|verdict| verdict.record).is_some_and(|record| self.records.contains(&record))
    }

    /// Whether the entity says in `_record` that it is this record. That counts only if it has no link.
    pub fn is_named_by(&self, entity: &RawEntity) -> bool {
        let named = entity.get("_record").and_then(|id| id.as_id()?.parse().ok());
        named.is_some_and(|id| self.records.contains(&id))
    }

    /// Whether the entry holds one of the record's entities, or an entity whose only candidate is this record.
    pub fn covers_entry(&self, entry: &Entry) -> bool {
        let is_erased = |id: &RecordId| self.records.contains(id);
        let candidates = &entry.problem.candidates;
        let was_linked =
            |own: &Identity| !entry.is_open() && self.former_links.contains(&(entry.source, own.key.clone()));
        entry
            .identity
            .as_ref()
            .is_some_and(|own| self.record.replica_index(entry.source, &own.key).is_some() || was_linked(own))
            || entry.linked.is_none() && self.is_named_by(&entry.entity)
            || entry.transaction.is_some_and(|transaction| self.transactions.contains(&transaction))
            || entry.linked.as_ref().is_some_and(is_erased)
            || entry.linked.is_none() && !candidates.is_empty() && candidates.iter().all(is_erased)
    }

    pub fn covers_conflict(&self, conflict: &Conflict) -> bool {
        let holds_value =
            [&conflict.kept, &conflict.replaced].iter().any(|side| self.has(conflict.field, &side.value));
        self.records.contains(&conflict.record)
            || holds_value && self.related.iter().any(|period| period.record == conflict.record)
    }

    fn has(&self, field: FieldId, value: &Value) -> bool {
        !value.is_empty() && self.values.contains(&(field, value.clone()))
    }
}

impl Record {
    /// Whether it has the value now, or one of its own entities gave it.
    fn owns(&self, field: FieldId, value: &Value) -> bool {
        self.value(field) == value || self.links().any(|(_, link)| link.given.get(field) == Some(value))
    }
}

impl Engine<'_> {
    /// The first step of a purge. With its answer the caller finds the entries and conflicts that go too.
    pub fn erasure_of(&mut self, id: RecordId) -> ActionResult<Erasure> {
        let record = self.ended_record(id, ActionBlocked::PurgeOfLiveRecord { record: id })?;
        let (values, transactions, former_links) = Default::default();
        let mut erasure = Erasure {
            record: record.clone(),
            records: vec![id],
            related: Vec::new(),
            values,
            transactions,
            former_links,
        };
        for &period in record.shared_periods.iter().filter(|period| period.record != id) {
            if self.set.survivor(period.record)?.is_some_and(|survivor| survivor.id == id) {
                erasure.records.extend(Some(period.record).filter(|id| !erasure.records.contains(id)));
            } else {
                erasure.related.push(period);
            }
        }
        let mut versions = vec![record.present_version()];
        for &id in &erasure.records {
            versions.extend(self.set.stored_versions(id)?);
            erasure.former_links.extend(self.set.record(id)?.former_links.iter().cloned());
        }
        self.add_later_related(&mut erasure)?;
        let held =
            versions.iter().map(|version| &version.fields).chain(record.links().map(|(_, link)| &link.given));
        erasure.values = held.flat_map(Fields::iter).map(|(field, value)| (field, value.clone())).collect();
        let brought = versions.iter().map(|version| version.stamp.transaction);
        erasure.transactions = brought.chain(record.links().map(|(_, link)| link.last)).flatten().collect();
        Ok(erasure)
    }

    /// Adds the records that the related ones have since been merged into or split into. A view moves with its
    /// link, so the purged values may have reached those too.
    fn add_later_related(&mut self, erasure: &mut Erasure) -> Result<(), EngineError> {
        let mut unvisited: Vec<_> =
            erasure.related.iter().map(|period| (period.record, period.from)).collect();
        while let Some((id, since)) = unvisited.pop() {
            let related = self.set.record(id)?;
            let survivor = if let Life::Merged(survivor) = related.life { Some(survivor) } else { None };
            // In the record that a split leaves behind, the split is a shared period that starts and ends at the
            // same moment.
            let offshoots = related
                .shared_periods
                .iter()
                .filter(|period| period.from == period.until && period.from >= since);
            for record in offshoots.map(|period| period.record).chain(survivor) {
                if !erasure.records.contains(&record)
                    && erasure.related.iter().all(|period| period.record != record)
                {
                    erasure.related.push(SharedPeriod {
                        record,
                        from: Moment(i64::MIN),
                        until: Moment(i64::MIN),
                    });
                    unvisited.push((record, since));
                }
            }
        }
        Ok(())
    }

    pub fn purge(&mut self, erasure: &Erasure, entries: &[Entry], conflicts: &[Conflict]) -> ActionResult {
        let (id, domain) = (erasure.record.id, self.domain(erasure.record.id.domain())?);
        for entry in entries {
            if self.set.entry(entry.id)?.is_open() {
                self.close_entry(entry, Resolution::Deleted)?;
            }
            self.changes.entries_erased.push(entry.id);
        }
        conflicts.iter().try_for_each(|conflict| self.dismiss(conflict))?;
        let referrers = self.referrers_of(domain, &erasure.record)?;
        for &referrer in &referrers {
            self.make_pending(referrer, &|target| target == id)?;
        }
        for (key, _) in erasure.record.link_rows() {
            let deleted = Tombstone::default();
            self.set.put_tombstone(&key, Some(deleted))?;
            self.mark_unsubscribed(&key, None)?;
        }
        for &erased in &erasure.records {
            let mut record = Record::clone(&*self.set.record(erased)?);
            record.replicas.iter_mut().for_each(Replica::erase_values);
            if erased == id {
                (record.life, record.slots, record.separated) = (Life::Purged, Fields::default(), Vec::new());
            }
            self.save_for_steward(record)?;
            self.erase_history(erased);
        }
        // The children's rows still refer to this record's row, and deleting that might delete them too. They
        // become its former children, so that the delete takes them into account.
        for referrer in referrers.into_iter().filter(|referrer| !erasure.records.contains(referrer)) {
            let mut child = Record::clone(&*self.set.record(referrer)?);
            child.former_parents.push(id);
            self.save_bookkeeping(self.domain(referrer.domain())?, child)?;
        }
        self.scrub_related(domain, erasure)?;
        Ok(self.scrub_deliveries(domain, erasure)?)
    }

    /// Erases a record's versions. Call it after the record is saved, since saving may make one.
    pub(crate) fn erase_history(&mut self, id: RecordId) {
        self.changes.histories_erased.push(id);
        self.set.update_unindexed(id, |record| record.version = 1);
    }

    /// Removes the purged values from the related records. In a version from the time when the two were one, any
    /// value that the related record does not own may have been the purged one's, and goes too.
    fn scrub_related(&mut self, domain: &Domain, erasure: &Erasure) -> Result<(), EngineError> {
        for id in erasure.related.iter().map(|period| period.record).collect::<BTreeSet<_>>() {
            let related = self.set.record(id)?;
            let shared = |at| {
                erasure
                    .related
                    .iter()
                    .any(|period| period.record == id && (period.from..=period.until).contains(&at))
            };
            let is_foreign = |field, value: &Value| erasure.has(field, value) && !related.owns(field, value);
            for mut version in self.set.stored_versions(id)? {
                let (was_shared, before) = (shared(version.stamp.at), version.fields.clone());
                version.fields.retain(|field, value| {
                    !is_foreign(field, value) && (!was_shared || related.owns(field, value))
                });
                self.changes.versions_scrubbed.extend((version.fields != before).then_some(version));
            }
            let scrub = |fields: &mut Fields| {
                fields.retain(|field, value| {
                    if is_foreign(field, value) {
                        *value = Value::Text(ERASED.into());
                    }
                    true
                })
            };
            let mut record = Record::clone(&related);
            for replica in &mut record.replicas {
                scrub(replica.view_mut());
                replica.forget_past_writes();
                if let Some(write) = &mut replica.outbox.in_flight {
                    [&mut write.values, &mut write.golden].into_iter().for_each(scrub);
                    (write.displaced, write.presumed_seen, write.tidied) = Default::default();
                }
                replica.awaited_create_mut().into_iter().for_each(scrub);
            }
            self.save_bookkeeping(domain, record)?;
        }
        Ok(())
    }

    /// Removes the purged values from deliveries. Only those in flight still have their requests.
    fn scrub_deliveries(&mut self, domain: &Domain, erasure: &Erasure) -> Result<(), EngineError> {
        let keys: Vec<_> = erasure
            .record
            .replicas
            .iter()
            .filter_map(|one| Some(one.outbox.in_flight.as_ref()?.key))
            .collect();
        for source in &domain.sources {
            let Some(id) = self.delivery_in_flight(domain, source) else { continue };
            let Some(mut delivery) = self.set.facts.delivery(id)? else { continue };
            for request in &mut delivery.requests {
                if keys.contains(&request.key) || erasure.records.contains(&request.record) {
                    request.last_fields = Default::default();
                    (request.is_erased, request.fields) =
                        (request.op != crate::Op::Delete, Fields::default());
                } else if erasure.related.iter().any(|period| period.record == request.record) {
                    let related = self.set.record(request.record)?;
                    request
                        .fields
                        .retain(|field, value| !erasure.has(field, value) || related.owns(field, value));
                }
            }
            self.changes.deliveries.push(delivery);
        }
        Ok(())
    }

    /// Makes these records' references into a domain pending, because that domain is about to be cleared.
    pub fn await_again(&mut self, cleared: DomainId, records: &[Record]) -> Result<(), EngineError> {
        self.set.prefetch_records(records.iter().map(|record| record.id))?;
        let mut targets = Vec::new();
        for record in records {
            let fields = &self.domain(record.id.domain())?.fields;
            targets.extend(fields.iter().flat_map(|field| targets_of(self.model, field, record)));
        }
        self.prefetch_targets(targets)?;
        records
            .iter()
            .try_for_each(|record| self.make_pending(record.id, &|target| target.domain() == cleared))
    }

    /// Makes the record's references to the targets that `is_going` picks pending again. Each waits for the ID by
    /// which its giver knew the target, or failing that for any source's ID.
    fn make_pending(&mut self, id: RecordId, is_going: &dyn Fn(RecordId) -> bool) -> Result<(), EngineError> {
        let (domain, before) = (self.domain(id.domain())?, self.set.record(id)?);
        let mut record = Record::clone(&before);
        for field in domain.fields.iter().filter(|field| field.has_references()) {
            let Some(slot) = record.slots.get_mut(field.id) else { continue };
            let giver = slot.source;
            slot.value = map_references(field, &slot.value, &mut |kind, reference| {
                let target =
                    if let Reference::Record(id) = reference { self.set.survivor(*id)? } else { None };
                let Some(target) = target.filter(|target| is_going(target.id)) else {
                    return Ok::<_, EngineError>(Some(reference.clone()));
                };
                let id_source = match IdScheme::of(self.model, kind, giver) {
                    IdScheme::LinksOf(_, id_source) => id_source.id,
                    _ => giver,
                };
                Ok(Some(
                    match target.links().min_by_key(|(source, link)| (*source != id_source, link.since)) {
                        Some((source, link)) => Reference::Pending { source, id: link.identity.id.clone() },
                        None => Reference::Pending { source: id_source, id: target.id.to_string().into() },
                    },
                ))
            })?;
            if has_pending(field, &slot.value) {
                slot.agreement.clear();
            }
        }
        if record == *before { Ok(()) } else { self.save_for_steward(record) }
    }
}
