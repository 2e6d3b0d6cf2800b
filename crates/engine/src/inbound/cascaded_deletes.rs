//! A system may delete a row's children with it. Where a flow deleted that row, no user has deleted the children.
//!
//! Say the CRM deletes an account and keeps its contacts. The flow deletes the account in the ERP, whose foreign key
//! takes the contacts too. Believed, their absence would delete them in the CRM, so their deletes wait for approval.

use crosstie_model::{Domain, Moment, Source, SourceId, flow::HubFlow};

use super::IncomingEntity;
use crate::{
    Cause, Engine, EngineError, EntityKey, Life, Problem, Record, Replica, SourceLedger, Via,
    flow::AbsentLink, outbound::targets_in_copy,
};

/// A table that refers to itself may have a chain of any length. Past this many ancestors the search stops, and any
/// recent delete counts as an ancestor's.
const MOST_ANCESTORS: usize = 32;

impl Engine<'_> {
    /// A flow has finished a read that began at this time, and showed every row.
    pub fn note_whole_read(&mut self, domain: &Domain, source: &Source, began: Moment) {
        if domain.fields.iter().any(|field| field.has_references()) {
            self.set.ledger(domain.id).sources.entry(source.id).or_default().whole_read_at = Some(began);
        }
    }

    /// When a link that a flow deleted is removed, keeps the time of that delete in the ledger.
    pub(crate) fn note_unlinked_deletes(&mut self, before: &Record, after: &Record) {
        for (source, link) in before.links().filter(|(_, link)| link.deleted_by_flow.is_some()) {
            if after.replica_index(source, &link.identity.key).is_none() {
                let ledger = self.set.ledger(before.id.domain()).sources.entry(source).or_default();
                ledger.unlinked_delete_at = ledger.unlinked_delete_at.max(link.deleted_by_flow);
            }
        }
    }

    /// A flow has deleted this copy, or seems to have by deleting its parent.
    pub(crate) fn note_delete_by_flow(&mut self, domain: &Domain, record: &mut Record, index: usize) {
        let (source, now) = (record.replicas[index].source, Some(self.now));
        let may_cascade = |flow: &HubFlow| flow.with.capabilities().may_cascade;
        if domain.referrers.is_empty() || !self.model.has_flow(domain, source, may_cascade) {
            return;
        }
        record.replicas[index].link_mut().into_iter().for_each(|link| link.deleted_by_flow = now);
        let ledger = self.set.ledger(domain.id).sources.entry(source).or_default();
        ledger.last_delete_at = now;
        // A purged record loses its link in this very commit.
        if record.life == Life::Purged {
            ledger.unlinked_delete_at = now;
        }
    }

    /// The problem, if this delete of a live record's row may only be the result of the hub's own delete of an
    /// ancestor.
    pub(super) fn check_cascaded_delete(
        &mut self,
        incoming: &IncomingEntity,
        record: &Record,
        index: usize,
    ) -> Result<Option<Problem>, EngineError> {
        let (domain, source, entity) = (incoming.domain, incoming.source, &incoming.entity);
        if entity.via.is_none() || entity.merged_into.is_some() || incoming.decision.is_approved {
            return Ok(None);
        }
        // Every complete read misses the row again. The entry that is already waiting for approval stays as it is.
        if let Some(entry) =
            incoming.repeats.as_ref().filter(|entry| entry.problem.cause == Cause::ApprovalRequired)
        {
            return Ok(Some(entry.problem.clone()));
        }
        if !self.may_have_cascaded(incoming, &record.replicas[index])? {
            return Ok(None);
        }
        let mut record = record.clone();
        self.note_delete_by_flow(domain, &mut record, index);
        let message = format!(
            "The hub has sent {0} the delete of a row that this one may depend on, so {0} may have deleted it with \
             that one. Approve this to delete it everywhere, or reject it to have the row created again.",
            source.name
        );
        let problem = Problem::new(Cause::ApprovalRequired, message).naming(vec![record.id]);
        self.save_bookkeeping(domain, record).map(|()| Some(problem))
    }

    /// For a delete that is about to close the entry of a quarantined edit.
    ///
    /// A user moves a contact to account B, and the edit is quarantined. The hub then deletes B, and the contact's
    /// row goes with it. The move must enter the view, or the delete would not be recognised as a cascade. No user
    /// gave the edits up, so they are listed.
    pub(super) fn keep_edits_under_cascade(
        &mut self,
        incoming: &IncomingEntity,
        key: &EntityKey,
    ) -> Result<(), EngineError> {
        let linked =
            self.linked(key)?.filter(|(record, _)| record.is_live() && incoming.entity.via.is_some());
        let Some((record, index)) = linked else { return Ok(()) };
        let replica = &record.replicas[index];
        let Some(waiting) = replica.quarantined_edits() else { return Ok(()) };
        if waiting.news.iter().next().is_none() || !self.may_have_cascaded(incoming, replica)? {
            return Ok(());
        }
        let golden = waiting.news.iter().map(|(field, _)| (field, record.value(field).clone())).collect();
        self.list_overwritten_edits(incoming.domain, &record, replica, &golden)?;
        let mut kept = Record::clone(&record);
        waiting
            .news
            .iter()
            .for_each(|(field, edit)| kept.replicas[index].view_mut().set(field, edit.clone()));
        self.save_bookkeeping(incoming.domain, kept)
    }

    /// Whether the copy's row may have gone with an ancestor's, at some time since it was last known to be there.
    pub(super) fn may_have_cascaded(
        &mut self,
        incoming: &IncomingEntity,
        replica: &Replica,
    ) -> Result<bool, EngineError> {
        // The last whole read showed that the row had outlived any earlier delete, unless it was missed then too.
        let was_missed = incoming.has_waited || replica.row_evidence().is_some_and(|row| row.is_missing);
        let last_seen =
            self.set.ledger(incoming.domain.id).source(replica.source).whole_read_at.filter(|_| !was_missed);
        self.has_deleted_ancestor(incoming.domain, replica, last_seen)
    }

    /// For a flow that does not follow deletes, marks those of its absent rows that may have gone with a parent.
    pub fn mark_cascades(
        &mut self,
        domain: &Domain,
        source: &Source,
        links: &mut [AbsentLink],
    ) -> Result<(), EngineError> {
        let last_seen = self.set.ledger(domain.id).source(source.id).whole_read_at;
        let mut deletes = domain.group.iter().map(|&id| self.set.ledger(id).source(source.id).last_delete_at);
        if !deletes.any(|at| at.is_some() && at >= last_seen) {
            return Ok(());
        }
        let is_news = |link: &&mut AbsentLink| !link.row.is_missing && !link.has_twin;
        let links: Vec<_> = links.iter_mut().filter(is_news).collect();
        self.set.prefetch_records(links.iter().map(|link| link.record))?;
        for link in links {
            let record = self.set.record(link.record)?;
            if let Some(index) = record.replica_index(source.id, &link.identity.key) {
                link.may_have_cascaded |=
                    self.has_deleted_ancestor(domain, &record.replicas[index], last_seen)?;
            }
        }
        Ok(())
    }

    /// Whether the source's flows have deleted any possible parent of this domain's rows since its last whole read.
    pub(super) fn has_recent_delete(&mut self, domain: &Domain, source: SourceId) -> bool {
        let since = self.set.ledger(domain.id).source(source).whole_read_at;
        let mut deletes = domain.group.iter().map(|&id| self.set.ledger(id).source(source).last_delete_at);
        since.is_some() && deletes.any(|at| at >= since)
    }

    /// Marks a row as missing while its delete waits in quarantine. Its ID is free meanwhile, so the next row that
    /// has it is checked for being another thing.
    pub(super) fn note_waiting_delete(
        &mut self,
        incoming: &IncomingEntity,
        key: &EntityKey,
    ) -> Result<(), EngineError> {
        if incoming.entity.via != Some(Via::Absence) {
            return Ok(());
        }
        self.change_link(incoming.domain, key, |link| {
            link.row.iter_mut().for_each(|row| row.is_missing = true)
        })
    }

    /// Whether the flow may have deleted the row of one of the copy's ancestors since this time.
    fn has_deleted_ancestor(
        &mut self,
        domain: &Domain,
        replica: &Replica,
        since: Option<Moment>,
    ) -> Result<bool, EngineError> {
        let is_recent = |at: Option<Moment>| at.is_some() && at >= since;
        let ledgers: Vec<SourceLedger> =
            domain.group.iter().map(|&id| self.set.ledger(id).source(replica.source)).collect();
        let has_unlinked_delete = ledgers.iter().any(|ledger| is_recent(ledger.unlinked_delete_at));
        let (mut targets, mut seen) = (targets_in_copy(self.model, domain, replica), Vec::new());
        while let Some(target) = targets.pop() {
            if seen.contains(&target) {
                continue;
            } else if seen.len() == MOST_ANCESTORS {
                return Ok(ledgers.iter().any(|ledger| is_recent(ledger.last_delete_at)));
            }
            seen.push(target.clone());
            let linked = target.into_link().map(|key| self.linked(&key)).transpose()?.flatten();
            let link = linked.as_ref().and_then(|(parent, index)| parent.replicas[*index].link());
            // The parent's link may be the one that was removed: the ID names nothing now, or something that was
            // linked recently.
            if has_unlinked_delete && link.is_none_or(|link| is_recent(Some(link.since))) {
                return Ok(true);
            }
            let Some((parent, index)) = &linked else { continue };
            let (parents, row) = (self.domain(parent.id.domain())?, &parent.replicas[*index]);
            if row.source != replica.source {
                continue;
            }
            // A database that refuses a delete has not made it. An HTTP system that answers with an error may have.
            let is_in_doubt = row.has_tried_delete()
                && (row.outbox.in_flight.is_some()
                    || self.model.has_flow(parents, row.source, |flow| {
                        flow.with.capabilities().failed_write_may_be_made
                    }));
            if is_in_doubt || is_recent(link.and_then(|link| link.deleted_by_flow)) {
                return Ok(true);
            }
            targets.extend(targets_in_copy(self.model, parents, row));
        }
        Ok(false)
    }
}
