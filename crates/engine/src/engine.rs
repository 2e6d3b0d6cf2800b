//! The state of one chunk of work, and [`Engine::save`], through which a changed record is written.

use std::collections::BTreeMap;

use crosstie_model::{
    ConflictId, Domain, DomainId, EntryId, FieldId, Model, Moment, RecordId, SourceId, TransactionId, Value,
};

use crate::{
    Changes, Conflict, EngineError, EntityKey, EventDetail, Facts, IndexKey, Life, Record, RecordEvent,
    Replica, ReplicaState, Side, SourceState, Space, Stamp, Tally, TransactionEvent,
    inbound::note_remaining_copies,
    inbound::{CandidateCache, EntryCycles},
    outbound::RefreshQueue,
    references::only_live,
    state::next,
    subscription::PendingTasks,
    wakeups::Wakeups,
    working_set::WorkingSet,
};

/// One chunk of work on one group of domains. Its caller holds the group's lock.
pub struct Engine<'a> {
    pub(crate) model: &'a Model,
    pub(crate) now: Moment,
    pub(crate) set: WorkingSet<'a>,
    pub(crate) changes: Changes,
    pub(crate) wakeups: Wakeups,
    pub(crate) to_refresh: RefreshQueue,
    /// Entries whose entities have been handed a link. Their edits must be taken or protected in this commit,
    /// however long the cascade is, or the next fetch would overwrite them.
    pub(crate) urgent_entries: Vec<EntryId>,
    pub(crate) entry_cycles: EntryCycles,
    pub(crate) pending_tasks: BTreeMap<(DomainId, SourceId), PendingTasks>,
    pub(crate) candidates: CandidateCache,
}

impl<'a> Engine<'a> {
    pub fn new(
        model: &'a Model,
        domain: &Domain,
        facts: &'a mut dyn Facts,
        now: Moment,
    ) -> Result<Self, EngineError> {
        Ok(Self {
            model,
            now,
            set: WorkingSet::new(model, facts, &domain.group)?,
            changes: Changes { at: now, ..Changes::default() },
            wakeups: Wakeups::default(),
            to_refresh: RefreshQueue::default(),
            urgent_entries: Vec::new(),
            entry_cycles: EntryCycles::default(),
            pending_tasks: BTreeMap::new(),
            candidates: CandidateCache::default(),
        })
    }

    /// Sets how many records and entries the cascade may revisit in this chunk.
    pub fn with_cascade_budget(mut self, budget: usize) -> Self {
        self.wakeups.set_budget(budget);
        self
    }

    /// Follows the chunk's consequences as far as the budget allows, and says what has changed.
    pub fn finish(mut self) -> Result<Changes, EngineError> {
        let urgent = std::mem::take(&mut self.urgent_entries);
        self.revisit_entries(&urgent)?;
        self.cascade()?;
        self.refresh_statuses()?;
        Ok(self.into_changes())
    }

    pub(crate) fn into_changes(mut self) -> Changes {
        self.changes.wakes = self.wakeups.remaining().collect();
        self.flush_pending_tasks();
        self.set.report(&mut self.changes);
        self.changes
    }

    /// Reads these records in one call, for a caller that is about to act on each.
    pub fn prefetch_records(&mut self, ids: impl IntoIterator<Item = RecordId>) -> Result<(), EngineError> {
        self.set.prefetch_records(ids)
    }

    pub fn source_state(&mut self, domain: &Domain, source: SourceId) -> SourceState {
        self.set.ledger(domain.id).source(source).state
    }

    pub fn set_source_state(&mut self, domain: &Domain, source: SourceId, state: SourceState) {
        self.set.ledger(domain.id).sources.entry(source).or_default().state = state;
    }

    pub(crate) fn domain(&self, id: DomainId) -> Result<&'a Domain, EngineError> {
        self.model
            .domain(id)
            .ok_or_else(|| EngineError::Inconsistent(format!("the model has no domain with tag {id}")))
    }

    pub(crate) fn stamp(&self, source: Option<SourceId>, transaction: Option<TransactionId>) -> Stamp {
        Stamp { at: self.now, source, transaction }
    }

    /// Writes a record, and does all that follows from how it has changed: it makes a version and a feed event,
    /// wakes whatever depends on the record, and queues its requests to be worked out again.
    ///
    /// `stamp` is used only if the values or the life of the record have changed.
    pub(crate) fn save(
        &mut self,
        domain: &Domain,
        mut record: Record,
        stamp: Stamp,
    ) -> Result<(), EngineError> {
        let before = self.set.known_record(record.id);
        let (id, shed) = (record.id, record.remove_deleted_replicas(domain));
        if let Some(before) = &before {
            let revised = before.life != record.life || !before.values().eq(record.values());
            if revised {
                self.changes.versions.push(before.present_version());
                (record.version, record.stamp) = (before.version + 1, stamp);
                self.supersede_quarantined_edits(domain, before, &mut record)?;
            }
            let renamed = !ids_in_sources(before).eq(ids_in_sources(&record)) || before.life != record.life;
            if renamed {
                self.wake_referrers(domain, Space::Referrers, record.id.0);
            }
            if revised || renamed {
                self.wake(Space::EntryCandidates.key(domain.id, record.id.0));
            }
            self.note_unlinked_deletes(before, &record);
            for key in before.links_missing_from(Some(&record)) {
                self.wake(Space::EntryOf.key(domain.id, key.hashed()));
                let former_links = (key.source, key.key);
                record
                    .former_links
                    .extend(Some(former_links).filter(|key| !before.former_links.contains(key)));
            }
        }
        self.forget_deleted_copies(&mut record)?;
        note_remaining_copies(self.model, domain, &mut record);
        record.end_settled_disputes();
        record.date_new_disputes(self.now);
        let is_restored = record.is_live() && before.as_ref().is_some_and(|before| !before.is_live());
        if is_restored {
            self.wake_awaiting(domain, record.id.0);
        }
        for key in record.links_missing_from(before.as_deref().filter(|_| !is_restored)) {
            self.wake_awaiting(domain, key.hashed());
            self.wake(Space::EntryOf.key(domain.id, key.hashed()));
            self.note_link(domain, &key);
        }
        if let Some(event) = RecordEvent::between(domain, before.as_deref(), &record) {
            self.changes.record_events.push(event);
            self.note_matchable(domain, &record);
        }
        self.track_parents(domain, before.as_deref(), &mut record)?;
        self.to_refresh.add([record.id]);
        self.set.put_record(record);
        shed.iter().try_for_each(|replica| self.retire_link(domain, id, replica))
    }

    /// [`Self::save`] for a change to links, views or requests, which makes no version and so needs no author.
    pub(crate) fn save_bookkeeping(&mut self, domain: &Domain, record: Record) -> Result<(), EngineError> {
        let stamp = self.stamp(None, None);
        self.save(domain, record, stamp)
    }

    /// Gives up the quarantined edits of each field that has just been given a newer value.
    ///
    /// The ERP's edit phone=2 waits in quarantine, and the CRM then sets phone=3. Taking the ERP's edit later would
    /// undo the newer one. So 2 enters the ERP's view, which makes 3 due to be sent there, and 2 is listed as a
    /// conflict so that it is not lost.
    fn supersede_quarantined_edits(
        &mut self,
        domain: &Domain,
        before: &Record,
        record: &mut Record,
    ) -> Result<(), EngineError> {
        for index in 0..record.replicas.len() {
            let replica = &record.replicas[index];
            let Some(link) = replica.link() else { continue };
            // If the quarantined entity may belong to another record, its values are not edits of this one.
            let Some(waiting) = link.quarantined.as_ref().filter(|_| replica.doubted_in().is_none()) else {
                continue;
            };
            let (source, news) = (replica.source, waiting.news.clone());
            let key = EntityKey { domain: domain.id, source, key: link.identity.key.clone() };
            for (field, theirs) in news.iter().filter_map(|(id, theirs)| Some((domain.field(id)?, theirs))) {
                let Some(slot) = record.slots.get(field.id) else { continue };
                let earlier = before.value(field.id);
                // A pending reference that has resolved is still the same value, and supersedes nothing.
                if *earlier == slot.value || self.repoint(field, earlier)? == slot.value {
                    continue;
                }
                // Edits to single items can go on waiting, since they will be merged with the newer list.
                let replica = &record.replicas[index];
                // So must child rows that are invalid, such as two lines with one key. Writing the list would delete them.
                let is_list = matches!(theirs, Value::List(_) | Value::Empty);
                if field.merges_items() && is_list && replica.view().contains(field.id)
                    || !is_list && field.is_unordered_in(source)
                {
                    continue;
                }
                let value = self.resolve(field, source, theirs, &only_live)?;
                if value != slot.value {
                    let conflict = self.conflict(record.id, field.id, slot.side(), Side { source, value });
                    self.list_conflict(conflict);
                } else if let Some(link) = record.replicas[index].link_mut() {
                    // Both sources made the same edit. This one is credited too, so that it keeps the value in a
                    // split.
                    link.given.set(field.id, theirs.clone());
                }
                let edited = self.open_entry(&key)?.map(|entry| entry.clock.clone()).unwrap_or_default();
                record.replicas[index].give_up_edit(field.id, &edited);
                self.wake(Space::EntryOf.key(domain.id, key.hashed()));
            }
        }
        Ok(())
    }

    /// Makes a conflict with a new ID. Nobody sees it until it is passed to [`Self::list_conflict`].
    pub(crate) fn conflict(
        &mut self,
        record: RecordId,
        field: FieldId,
        kept: Side,
        replaced: Side,
    ) -> Conflict {
        let domain = record.domain();
        let id = ConflictId::new(domain, next(&mut self.set.ledger(domain).serials.conflicts));
        Conflict { id, record, field, kept, replaced, at: self.now, cause: None }
    }

    pub(crate) fn list_conflict(&mut self, conflict: Conflict) {
        self.set.ledger(conflict.id.domain()).add(Tally::Conflicts, 1);
        self.changes.conflicts.push(conflict);
    }

    pub(crate) fn withdraw_conflict(&mut self, id: ConflictId) {
        self.set.ledger(id.domain()).add(Tally::Conflicts, -1);
        self.changes.conflicts_withdrawn.push(id);
    }

    /// Adds to the history of a transaction that already has its first verdict.
    pub(crate) fn log(&mut self, domain: &Domain, transaction: TransactionId, what: EventDetail) {
        let serial = next(&mut self.set.ledger(domain.id).serials.events);
        self.changes.events.push(TransactionEvent { transaction, serial, at: self.now, what });
    }

    /// Has the cascade revisit whatever is filed under the key.
    pub(crate) fn wake(&mut self, key: IndexKey) {
        if self.set.has_indexed(key.domain, key.space) {
            self.wakeups.wake(key);
        }
    }

    /// Wakes the records and entries whose references wait under this key.
    pub(crate) fn wake_awaiting(&mut self, domain: &Domain, key: i64) {
        self.wake_referrers(domain, Space::Pending, key);
        self.wake_referrers(domain, Space::EntryWatches, key);
    }

    pub(crate) fn wake_referrers(&mut self, domain: &Domain, space: Space, key: i64) {
        for &referrer in &domain.referrers {
            self.wake(space.key(referrer, key));
        }
    }
}

/// The IDs under which sources hold the record. References to it are sent in these terms, so when they change, the
/// requests of the records that refer to it may change too. A mirror has None, since it uses the record's own ID.
fn ids_in_sources(record: &Record) -> impl Iterator<Item = (SourceId, Option<&str>)> {
    let is_known = |replica: &&Replica| match record.life {
        Life::Live => !replica.may_lack_copy(),
        Life::EndDated | Life::Purged => true,
        Life::Merged(_) => false,
    };
    record.replicas.iter().filter(is_known).filter_map(|replica| match replica.state() {
        ReplicaState::Linked(link) | ReplicaState::Deleted(link) => {
            Some((replica.source, Some(link.identity.id.as_str())))
        }
        ReplicaState::Mirrored | ReplicaState::MirrorDeleted => Some((replica.source, None)),
        _ => None,
    })
}
