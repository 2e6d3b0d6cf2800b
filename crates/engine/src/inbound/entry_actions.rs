//! What a steward can do about a quarantine entry.

use crosstie_model::{Domain, EntryId, Fields, RawEntity, RecordId};

use super::{Entity, IncomingEntity, Intent, is_directive};
use crate::{
    ActionBlocked, Cause, Engine, EngineError, EntityKey, Entry, EntryAction, InvalidAction, Placement,
    QuotedText, Record, Replica, Resolution, Verdict,
    steward::{ActionResult, no_such_field},
};

impl<'a> Engine<'a> {
    /// Returns the entity's new verdict, if it was tried again. If the action is refused, nothing has been changed.
    pub fn act_on_entry(&mut self, id: EntryId, action: &EntryAction) -> ActionResult<Option<Verdict>> {
        let entry = self.set.entry(id)?;
        let cause = entry.problem.cause;
        if let Some(resolved) = entry.resolved {
            let (resolution, resolved_at) = (resolved.how, resolved.at);
            return Err(ActionBlocked::EntryResolved { entry: id, resolution, resolved_at }.into());
        }
        let incoming = match (action, self.incoming_from_entry(&entry)?) {
            // Such an entry asks whether the old record should be ended too. Resubmitting all entries at once must
            // not answer that unseen.
            (EntryAction::Resubmit(_), Some(incoming))
                if cause == Cause::IdReused
                    && incoming.entity.intent == Intent::Delete
                    && entry.problem.nuance.is_some() =>
            {
                return Err(ActionBlocked::EntryRowGone { entry: id, cause }.into());
            }
            (EntryAction::Resubmit(edits), Some(incoming))
                if edits.0.is_empty()
                    && let Some(refusal) = self.choice_needed(&incoming, &entry)? =>
            {
                return Err(refusal.into());
            }
            (EntryAction::Resubmit(edits), _) => {
                self.check_edits(&entry, edits)?;
                return Ok(Some(self.resubmit(&entry, edits)?));
            }
            (EntryAction::Delete, _) => {
                return Ok(self.close_entry(&entry, Resolution::Deleted).map(|()| None)?);
            }
            _ if cause == Cause::RepeatedId => {
                return Err(ActionBlocked::OnlyResubmitOrDelete { entry: id, cause }.into());
            }
            (_, None) => return Err(ActionBlocked::OnlyResubmitOrDelete { entry: id, cause }.into()),
            (EntryAction::Reject, Some(incoming)) => {
                return Ok(self.reject(&entry, &incoming).map(|()| None)?);
            }
            (EntryAction::Approve, Some(mut incoming)) if cause == Cause::ApprovalRequired => {
                incoming.decision.is_approved = true;
                incoming
            }
            (EntryAction::Approve, _) => {
                return Err(ActionBlocked::NothingToApprove { entry: id, cause }.into());
            }
            (EntryAction::Restore, Some(mut incoming)) => {
                let record = match (cause, entry.problem.candidates.first()) {
                    (Cause::RecordEndDated, Some(&record)) => self.unpurged_survivor(record)?,
                    _ => None,
                };
                let Some(record) = record else {
                    return Err(ActionBlocked::NothingToRestore { entry: id, cause }.into());
                };
                if !record.is_live()
                    && let Some(new) = self.recreated_record(&incoming)?
                {
                    return Err(ActionBlocked::RestoreWouldDuplicate { entry: id, cause, record: new }.into());
                }
                if let Some(index) = incoming.key().and_then(|key| record.replica_index(key.source, &key.key))
                {
                    incoming.note_received(&record.replicas[index]);
                }
                if !record.is_live() {
                    self.restore(record.id)?;
                }
                // The restore has closed the entry if the source takes no restores, since it then gets a new
                // entity.
                if !self.set.entry(id)?.is_open() {
                    return Ok(None);
                }
                incoming
            }
            (EntryAction::Create, Some(incoming)) => self.direct_to_record(&entry, incoming, None)?,
            (EntryAction::Link(record), Some(incoming)) => {
                self.direct_to_record(&entry, incoming, Some(*record))?
            }
        };
        Ok(Some(self.retry_entry(&entry, incoming)?))
    }

    /// The entity's valid values, as a record would hold them.
    pub fn values_of_entry(&mut self, entry: &Entry) -> Result<Fields, EngineError> {
        let (domain, source) = self.source_of_entry(entry)?;
        self.values_to_match(domain, source.id, &Entity::read(domain, source, entry.entity.clone()))
    }

    fn check_edits(&mut self, entry: &Entry, edits: &RawEntity) -> ActionResult {
        let (domain, source) = self.source_of_entry(entry)?;
        let is_renamed = entry.identity.as_ref().is_some_and(|own| edits.id() != Some(&own.id));
        for (name, value) in edits.0.iter().filter(|(name, _)| domain.field_named(name).is_none()) {
            let is_fixed = match name.as_str() {
                "id" => is_renamed && entry.entity_key().is_some(),
                "_record" => false,
                _ if is_directive(name) => entry.problem.field.as_ref() != Some(name),
                _ if value.is_blank() => false,
                _ => return Err(no_such_field(domain, name)),
            };
            if is_fixed {
                return Err(InvalidAction::NotEditable { name: name.clone() }.into());
            }
        }
        // An entity that is only now given an ID must not overwrite a later version of the entity with that ID.
        let key = edits
            .id()
            .filter(|_| entry.identity.is_none() || is_renamed && entry.problem.cause == Cause::RepeatedId)
            .and_then(|id| source.key_of(id).ok());
        let Some(key) = key.map(|key| EntityKey { domain: domain.id, source: source.id, key }) else {
            return Ok(());
        };
        let linked = self.linked(&key)?.and_then(|(record, index)| record.replicas[index].link()?.last);
        match linked.max(self.open_entry(&key)?.and_then(|other| other.transaction)) {
            Some(later) if Some(later) > entry.transaction => {
                let (sender, id) = (source.name.clone(), QuotedText::new(&key.key));
                Err(ActionBlocked::EntitySentSince { sender, id }.into())
            }
            _ => Ok(()),
        }
    }

    /// Directs the entity to this record, or to a new one. If it is linked to an end-dated record, it leaves that.
    fn direct_to_record(
        &mut self,
        entry: &Entry,
        mut incoming: IncomingEntity<'a, 'static>,
        record: Option<RecordId>,
    ) -> ActionResult<IncomingEntity<'a, 'static>> {
        let key = match incoming.key() {
            _ if incoming.entity.intent == Intent::Delete => {
                return Err(ActionBlocked::EntityIsDelete { entry: entry.id }.into());
            }
            None => return Err(ActionBlocked::EntityLacksId { entry: entry.id }.into()),
            Some(key) => key,
        };
        incoming.decision.placement = match record {
            Some(id) => Placement::On(self.live_record(id)?.id),
            None => Placement::NewRecord,
        };
        match self.linked(&key)? {
            Some((own, _)) if record == Some(own.id) => {}
            Some((own, _)) if own.is_live() => {
                return Err(ActionBlocked::EntityLinkedElsewhere { entry: entry.id, record: own.id }.into());
            }
            // The echo of that delete would end the record that it went to.
            Some((ended, index))
                if ended.replicas[index].is_deleted_since(entry, self.now)
                    && !ended.replicas[index].has_outlived_delete() =>
            {
                return Err(ActionBlocked::EntityWasSentDelete { entry: entry.id, record: ended.id }.into());
            }
            // Its echo would pass for an edit of the other record.
            Some((ended, index)) if ended.replicas[index].outbox.in_flight.is_some() => {
                return Err(ActionBlocked::EntityBeingWritten { entry: entry.id, record: ended.id }.into());
            }
            Some((ended, index)) => {
                incoming.decision.has_moved = true;
                incoming.complete_from(&ended, index, &self.history_with_related(&ended)?);
                self.leave_ended_record(incoming.domain, &ended, index)?;
            }
            None => {}
        }
        match incoming.decision.placement {
            Placement::On(id) => {
                let record = self.set.record(id)?;
                self.follow_edited_key(&incoming, &record)?;
                self.drop_missing_links(incoming.domain, id, &key)?;
            }
            _ => self.separate_from_candidates(incoming.domain, entry, &key)?,
        }
        Ok(incoming)
    }

    /// Removes the record's links to this source's rows that a whole read has lacked. The steward has said that
    /// this entity is the record, so those were its earlier IDs.
    fn drop_missing_links(
        &mut self,
        domain: &Domain,
        id: RecordId,
        key: &EntityKey,
    ) -> Result<(), EngineError> {
        let mut record = Record::clone(&*self.set.record(id)?);
        let is_missing = |replica: &Replica| {
            let link =
                replica.link().filter(|link| replica.source == key.source && link.identity.key != key.key);
            link.and_then(|link| link.row).is_some_and(|row| row.is_missing)
                && replica.outbox.in_flight.is_none()
        };
        while let Some(index) = record.replicas.iter().position(is_missing) {
            record.free_link(index);
        }
        self.save_bookkeeping(domain, record)
    }

    /// Rejects an entry. The source still holds the rejected values, so they enter its view, and the record's
    /// values are posted back.
    fn reject(&mut self, entry: &Entry, incoming: &IncomingEntity) -> Result<(), EngineError> {
        if let Some((record, index)) = incoming.key().map(|key| self.linked(&key)).transpose()?.flatten() {
            let mut record = Record::clone(&record);
            let replica = &mut record.replicas[index];
            if incoming.entity.intent == Intent::Delete {
                replica.mark_deleted();
            }
            let waiting = replica.quarantined_edits();
            let edits = waiting.map(|waiting| waiting.news.clone()).unwrap_or_default();
            incoming.domain.fields.iter().for_each(|field| replica.give_up_edit(field.id, &entry.clock));
            // The entry may hold the echo of a write in flight, which has not entered the view. If that echo's time
            // were kept, the acknowledgement would seem older, and would not update the view either.
            let mut clock = entry.clock.clone();
            clock.fields.retain(|field, _| replica.being_written(field).is_none() || edits.contains(field));
            replica.link_mut().into_iter().for_each(|link| link.clock.absorb(&clock));
            self.save_bookkeeping(incoming.domain, record.clone())?;
            if incoming.entity.intent == Intent::Delete && record.is_live() {
                self.forget_lost_references(&record)?;
            }
        } else if let Some(key) = incoming.key() {
            self.mark_unsubscribed(&key, None)?;
        }
        self.close_entry(entry, Resolution::Rejected)
    }
}
