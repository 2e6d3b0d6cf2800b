//! A system may delete a row's children with it. Where a flow deleted that row, no user has deleted the children.
//!
//! Say the CRM deletes an account and keeps its contacts. The flow deletes the account in the ERP, whose foreign key
//! takes the contacts too. Believed, their absence would delete them in the CRM, so their deletes wait for approval.

use crosstie_model::{Domain, Moment, Source};

use super::Arrival;
use crate::{Cause, Engine, Fault, Problem, Record, Replica};

/// How many ancestors of one row are looked at. A table that refers to itself may have a chain of any length.
const MOST_ANCESTORS: usize = 32;

impl Engine<'_> {
    /// A flow has finished a read that began at this time, and showed every row.
    pub fn note_whole_read(&mut self, domain: &Domain, source: &Source, began: Moment) {
        if domain.fields.iter().any(|field| field.has_references()) {
            self.set.ledger(domain.id).sources.entry(source.id).or_default().whole_read_at = Some(began);
        }
    }

    /// Keeps the time of a flow's delete when its link goes.
    pub(crate) fn note_unlinked_deletes(&mut self, before: &Record, after: &Record) {
        for (source, link) in before.links().filter(|(_, link)| link.deleted_by_flow.is_some()) {
            if after.place_of(source, &link.identity.key).is_none() {
                let ledger = self.set.ledger(before.id.domain()).sources.entry(source).or_default();
                ledger.unlinked_delete_at = ledger.unlinked_delete_at.max(link.deleted_by_flow);
            }
        }
    }

    /// For a delete of this copy of a live record.
    pub(super) fn doubt_of_cascade(
        &mut self,
        arrival: &Arrival,
        record: &Record,
        place: usize,
    ) -> Result<Option<Problem>, Fault> {
        let (domain, source, entity) = (arrival.domain, arrival.source, &arrival.entity);
        if entity.via.is_none() || entity.merged_into.is_some() || arrival.ruling.is_approved {
            return Ok(None);
        }
        // Each complete read misses the row again.
        if let Some(entry) =
            arrival.repeats.as_ref().filter(|entry| entry.problem.cause == Cause::ApprovalRequired)
        {
            return Ok(Some(entry.problem.clone()));
        }
        // A row that was read after its parent's delete has outlived that.
        let copy = &record.replicas[place];
        let was_missed =
            arrival.has_waited || copy.link().and_then(|link| link.row).is_some_and(|row| row.is_missing);
        let last_seen = self.set.ledger(domain.id).source(source.id).whole_read_at.filter(|_| !was_missed);
        Ok(self.has_lost_ancestor(domain, copy, last_seen)?.then(|| {
            let message = format!(
                "The hub has deleted a row that this one referred to, so {} may have deleted it with that one. \
                 Approve this to delete it everywhere, or reject it to have the row created again.",
                source.name
            );
            Problem::new(Cause::ApprovalRequired, message).naming(vec![record.id])
        }))
    }

    /// Whether the flow may have deleted the row of the copy's parent, or of a parent of that, since this time.
    fn has_lost_ancestor(
        &mut self,
        domain: &Domain,
        copy: &Replica,
        since: Option<Moment>,
    ) -> Result<bool, Fault> {
        let is_recent = |at: Option<Moment>| at.is_some() && at >= since;
        let mut unlinked =
            domain.group.iter().map(|&id| self.set.ledger(id).source(copy.source).unlinked_delete_at);
        let has_unlinked_delete = unlinked.any(is_recent);
        let (mut targets, mut next) = (self.targets_in_copy(domain, copy), 0);
        while let Some(target) = targets.get(next).filter(|_| next < MOST_ANCESTORS).cloned() {
            next += 1;
            let linked = target.into_link().map(|key| self.linked(&key)).transpose()?.flatten();
            let row = linked
                .as_ref()
                .map(|(parent, place)| (self.domain(parent.id.domain()), &parent.replicas[*place]));
            let link = row.as_ref().and_then(|(_, row)| row.link());
            // The ID names nothing now, or something newer than the copy's reference.
            if has_unlinked_delete && link.is_none_or(|link| is_recent(Some(link.since))) {
                return Ok(true);
            }
            let Some((parents, row)) = row.filter(|(_, row)| row.source == copy.source) else { continue };
            let parents = parents?;
            if self.may_have_deleted(parents, row) || is_recent(link.and_then(|link| link.deleted_by_flow)) {
                return Ok(true);
            }
            targets.extend(self.targets_in_copy(parents, row));
        }
        Ok(false)
    }

    /// A database that refuses a delete has not made it. An HTTP system that answers with an error may have.
    fn may_have_deleted(&self, domain: &Domain, row: &Replica) -> bool {
        let is_http = |source| self.model.hub_flows(domain, source).any(|flow| flow.with.http().is_some());
        row.has_tried_delete()
            && (row.outbox.flight.is_some() || domain.source(row.source).is_some_and(is_http))
    }
}
