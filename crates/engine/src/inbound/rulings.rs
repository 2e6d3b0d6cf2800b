//! What a steward can do about a quarantine entry.

use crosstie_model::{EntryId, RecordId};

use super::{Arrival, Intent};
use crate::{
    ActionError, Cause, Engine, Entry, EntryAction, Fault, Placement, Record, Resolution, Verdict,
    steward::Acted,
};

impl<'a> Engine<'a> {
    /// Gives the entity's new verdict, if it was tried again. A refusal has changed nothing.
    pub fn act_on_entry(&mut self, id: EntryId, action: &EntryAction) -> Acted<Option<Verdict>> {
        let entry = self.set.entry(id)?;
        let cause = entry.problem.cause;
        if let Some(resolved) = entry.resolved {
            let (how, at) = (resolved.how, resolved.at);
            return Err(ActionError::Changed(format!("entry {id} is no longer open: it was {how} at {at}")));
        }
        let unfit = |needed: &str| Err(ActionError::Changed(format!("entry {id} is {cause}, and {needed}")));
        let arrival = match (action, self.arrival_of(&entry)?) {
            (EntryAction::Resubmit(edits), _) => {
                let is_renamed = entry.identity.as_ref().is_some_and(|own| edits.id() != Some(&own.id));
                if is_renamed && edits.get("id").is_some() && cause != Cause::LinkConflict {
                    let remedy = "an entity's `id` cannot be edited. Have its source send it again";
                    return Err(ActionError::Invalid(remedy.into()));
                }
                return Ok(Some(self.resubmit(&entry, edits)?));
            }
            (EntryAction::Delete, _) => {
                return Ok(self.close_entry(&entry, Resolution::Deleted).map(|()| None)?);
            }
            (_, None) => return unfit("can only be resubmitted or deleted"),
            (EntryAction::Reject, Some(arrival)) => {
                return Ok(self.reject(&entry, &arrival).map(|()| None)?);
            }
            (EntryAction::Approve, Some(mut arrival)) if cause == Cause::ApprovalRequired => {
                arrival.ruling.is_approved = true;
                arrival
            }
            (EntryAction::Approve, _) => return unfit("only one that is approval_required can be approved"),
            (EntryAction::Restore, Some(arrival)) => {
                let record = match (cause, entry.problem.candidates.first()) {
                    (Cause::RecordEndDated, Some(&record)) => self.unpurged(record)?,
                    _ => None,
                };
                let Some(record) = record else { return unfit("has no end-dated record to restore") };
                if !record.is_live() {
                    self.restore(record.id)?;
                }
                // A source that takes no restores has lost the entity for good.
                if !self.set.entry(id)?.is_open() {
                    return Ok(None);
                }
                arrival
            }
            (EntryAction::Create, Some(arrival)) => self.placed(&entry, arrival, None)?,
            (EntryAction::Link(record), Some(arrival)) => self.placed(&entry, arrival, Some(*record))?,
        };
        Ok(Some(self.take_up(&entry, arrival)?))
    }

    /// The entity, bound for this record or for a new one. It leaves an end-dated record for that.
    fn placed(
        &mut self,
        entry: &Entry,
        mut arrival: Arrival<'a, 'static>,
        record: Option<RecordId>,
    ) -> Acted<Arrival<'a, 'static>> {
        let refuse =
            |cause: String| Err(ActionError::Changed(format!("the entity of entry {} {cause}", entry.id)));
        let key = match arrival.key() {
            _ if arrival.entity.intent == Intent::Delete => {
                return refuse("is a delete, and needs no record".into());
            }
            None => return refuse("has no ID. Resubmit it with one first".into()),
            Some(key) => key,
        };
        arrival.ruling.placement = match record {
            Some(id) => Placement::On(self.live_record(id)?.id),
            None => Placement::NewRecord,
        };
        match self.linked(&key)? {
            Some((own, _)) if record == Some(own.id) => {}
            Some((own, _)) if own.is_live() => {
                return refuse(format!("is linked to record {}. Unlink or split it there first", own.id));
            }
            // The echo of that delete would end the record that it went to.
            Some((ended, place)) if ended.replicas[place].is_deleted_since(entry.clock.upserted) => {
                return refuse(format!(
                    "has been sent the delete of record {}. Restore that instead",
                    ended.id
                ));
            }
            Some((ended, place)) => {
                self.leave_ended_record(arrival.domain, &ended, place)?;
            }
            None => {}
        }
        Ok(arrival)
    }

    /// The source holds what was refused. Its view says so, and the record's values are posted back.
    fn reject(&mut self, entry: &Entry, arrival: &Arrival) -> Result<(), Fault> {
        if let Some((record, place)) = arrival.key().map(|key| self.linked(&key)).transpose()?.flatten() {
            let mut record = Record::clone(&record);
            let replica = &mut record.replicas[place];
            replica.took_delete |= arrival.entity.intent == Intent::Delete;
            if let Some(link) = replica.link_mut() {
                link.clock.absorb(&entry.clock);
                let refused = link.waiting.take().unwrap_or_default().news;
                refused.iter().for_each(|(field, theirs)| replica.view.set(field, theirs.clone()));
            }
            self.save_quietly(arrival.domain, record.clone())?;
            if arrival.entity.intent == Intent::Delete && record.is_live() {
                self.forget_lost_references(&record)?;
            }
        } else if let Some(key) = arrival.key() {
            self.keep_out(&key, None)?;
        }
        self.close_entry(entry, Resolution::Rejected)
    }
}
