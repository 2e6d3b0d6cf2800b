//! A source has merged one of its entities into another. The old ID goes on standing for the new one.

use crosstie_model::RecordId;

use super::{Arrival, shown_text};
use crate::{Cause, Engine, EntityKey, Fault, Identity, Life, Op, Outcome, Problem, Record, Verdict};

impl Record {
    /// For an entity that is getting another ID. What is in flight goes to the old one, and must be sent again.
    pub(super) fn abandon_update(&mut self, place: usize) {
        let replica = &mut self.replicas[place];
        replica.outbox.failure = None;
        let Some(flight) = replica.outbox.flight.take_if(|flight| flight.op != Op::Create) else { return };
        // It may have landed on top of a later edit of the source's. That old value must not come back as news.
        // A link that a merge or a split has moved no longer knows what its edits displaced.
        let moved = replica.link().filter(|link| link.joined.is_some()).map(|link| link.given.clone());
        let is_edited = |field| {
            flight.displaced.contains(field)
                || flight.reported.contains(field)
                    && moved.as_ref().is_some_and(|given| given.contains(field))
        };
        for (field, sent) in flight.values.iter().filter(|(field, _)| is_edited(*field)) {
            replica.view_mut().set(field, sent.clone());
        }
    }
}

impl<'a> Engine<'a> {
    /// If the entity has a link, its record is live.
    pub(super) fn follow_merge(
        &mut self,
        arrival: &Arrival<'a, '_>,
        key: &EntityKey,
        named: &Identity,
    ) -> Result<Result<Verdict, Problem>, Fault> {
        let heir = self.heir_of(&arrival.key_of(named))?.unwrap_or_else(|| named.clone());
        // It was merged into a row that was then deleted. That delete came first, and handed the link back to it.
        if heir.key == key.key
            && arrival.entity.at.is_some()
            && self.set.tombstone(&arrival.key_of(named))?.is_some_and(|gone| gone.at > arrival.entity.at)
            && let Some((record, place)) = self.linked(key)?
        {
            return self.delete(arrival, key, Record::clone(&record), place, true).map(Ok);
        }
        if heir.key == key.key || self.heir_of(key)?.is_some_and(|known| known.key == heir.key) {
            return Ok(Ok(arrival.verdict(Outcome::Ignored, None)));
        }
        let stamp = self.stamp(Some(key.source), Some(arrival.transaction()));
        let heir_key = arrival.key_of(&heir);
        let (survivor, heir_delete) = match self.linked(&heir_key)? {
            Some((record, _)) => (Some(record), None),
            None => (self.former_record(&heir_key)?, self.set.tombstone(&heir_key)?),
        };
        let record = match (self.linked(key)?, survivor) {
            (None, survivor) => survivor.map(|record| record.id),
            (Some((record, place)), None) => {
                // The heir's delete came first, and would never reach a link that was handed to it.
                if let Some(deleted) = heir_delete {
                    let is_deleted_since = arrival.entity.at.is_some() && deleted.at >= arrival.entity.at;
                    let is_gone = arrival.entity.via.is_none() && self.open_entry(&heir_key)?.is_none();
                    if is_deleted_since || is_gone && arrival.ruling.is_approved {
                        return self.delete(arrival, key, Record::clone(&record), place, true).map(Ok);
                    } else if is_gone {
                        return Ok(Err(deleted_heir(arrival, &heir, record.id)));
                    }
                }
                let record = self.hand_link_to(arrival, &record, place, &heir)?;
                let id = record.id;
                self.save(arrival.domain, record, stamp).map(|()| Some(id))?
            }
            (Some((loser, place)), Some(survivor)) if survivor.life == Life::Purged => {
                return self.delete(arrival, key, Record::clone(&loser), place, true).map(Ok);
            }
            (Some((loser, _)), Some(survivor)) => {
                if let Some(problem) = obstacle(arrival, key, &heir, &survivor) {
                    return Ok(Err(problem));
                }
                if loser.id != survivor.id {
                    let mut loser = Record::clone(&loser);
                    // A publisher has blended its own values already, and its survivor has all that still stand.
                    loser
                        .slots
                        .retain(|_, slot| !arrival.source.is_subscription || slot.source != key.source);
                    self.merge_records(arrival.domain, &survivor, &loser, stamp)?;
                }
                let mut record = Record::clone(&*self.set.record(survivor.id)?);
                record.place_of(key.source, &key.key).into_iter().for_each(|place| record.free_link(place));
                self.save(arrival.domain, record, stamp).map(|()| Some(survivor.id))?
            }
        };
        self.bury(arrival, key, Some(heir))?;
        Ok(Ok(arrival.verdict(if record.is_some() { Outcome::Merged } else { Outcome::Ignored }, record)))
    }

    /// The heir has no record, perhaps because it waits in quarantine as this entity's duplicate.
    fn hand_link_to(
        &mut self,
        arrival: &Arrival,
        record: &Record,
        place: usize,
        heir: &Identity,
    ) -> Result<Record, Fault> {
        let mut record = record.clone();
        record.abandon_update(place);
        let is_another_row = arrival.entity.merged_into.is_some();
        let waiting = self.open_entry(&arrival.key_of(heir))?.map(|entry| entry.id);
        self.urgent_entries.extend(waiting);
        // The hub's writes went to the old row. A survivor that already waits in quarantine is no echo of them.
        if is_another_row && arrival.entity.via.is_none() && waiting.is_some() {
            record.replicas[place].unconfirmed = Default::default();
        }
        if let Some(link) = record.replicas[place].link_mut() {
            link.is_inherited = is_another_row;
            link.change_identity(heir.clone());
            link.clock = Default::default();
            // What a flow saw of the old row says nothing of this one.
            link.row = link.row.map(|_| Default::default());
            self.take_tombstone(&arrival.key_of(heir), link)?;
        }
        Ok(record)
    }
}

fn obstacle(arrival: &Arrival, key: &EntityKey, heir: &Identity, survivor: &Record) -> Option<Problem> {
    let merged = format!("{} merged this entity into {}", arrival.source.name, shown_text(&heir.id));
    let (cause, trouble) = if !survivor.is_live() {
        (Cause::RecordEndDated, "has been end-dated. Restore it, or delete this entry")
    } else if survivor.is_apart_from(key.source, &key.key) && !arrival.ruling.is_approved {
        (Cause::ApprovalRequired, "a steward has parted it from. Approve the merge, or reject it")
    } else {
        return None;
    };
    Some(
        Problem::new(cause, format!("{merged}, whose record {} {trouble}.", survivor.id))
            .naming(vec![survivor.id]),
    )
}

fn deleted_heir(arrival: &Arrival, heir: &Identity, record: RecordId) -> Problem {
    let (source, heir) = (&arrival.source.name, shown_text(&heir.id));
    let message = format!(
        "{source} merged this entity into {heir}, which it had deleted. If {heir} is back, have it sent again, and \
         then approve the merge. If it is gone, approving takes this as a delete."
    );
    Problem::new(Cause::ApprovalRequired, message).naming(vec![record])
}
