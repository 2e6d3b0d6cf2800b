//! Follows a source that has merged one of its entities into another, its successor. The old ID goes on standing
//! for the new one.

use crosstie_model::RecordId;

use super::{IncomingEntity, shown_text};
use crate::{Cause, Engine, EngineError, EntityKey, Identity, Life, Op, Outcome, Problem, Record, Verdict};

impl Record {
    /// Forgets the write in flight to an entity that is getting another ID. That write goes to the old ID, so it
    /// must be sent again.
    pub(super) fn abandon_update(&mut self, index: usize) {
        let replica = &mut self.replicas[index];
        replica.outbox.failure = None;
        let Some(write) = replica.outbox.in_flight.take_if(|write| write.op != Op::Create) else { return };
        // The write may have overwritten a later edit at the source. Its values enter the view, so that they do not
        // come back as news. A link that a merge or a split has moved no longer has `displaced`, so there any field
        // that it has given and reported counts.
        let moved = replica.link().filter(|link| link.last_move.is_some()).map(|link| link.given.clone());
        let is_edited = |field| {
            write.displaced.contains(field)
                || write.reported.contains(field) && moved.as_ref().is_some_and(|given| given.contains(field))
        };
        for (field, sent) in write.values.iter().filter(|(field, _)| is_edited(*field)) {
            replica.view_mut().set(field, sent.clone());
        }
    }
}

impl<'a> Engine<'a> {
    /// Applies a delete that names a successor. If the deleted entity has a link, its record must be live.
    pub(super) fn follow_merge(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        key: &EntityKey,
        named: &Identity,
    ) -> Result<Result<Verdict, Problem>, EngineError> {
        let successor = self.successor_of(&incoming.key_of(named))?.unwrap_or_else(|| named.clone());
        // A was merged into B, and B was then deleted. If B's delete was read first, it handed the link back to A.
        // This message then ends A's record.
        if successor.key == key.key
            && let Some(gone) = self.set.tombstone(&incoming.key_of(named))?
            && let Some((record, index)) = self.linked(key)?
        {
            let is_gone = gone.is_merge_inferred
                && incoming.entity.via.is_none()
                && self.open_entry(&incoming.key_of(named))?.is_none();
            if incoming.entity.at.is_some() && gone.at > incoming.entity.at
                || is_gone && incoming.decision.is_approved
            {
                return self.delete(incoming, key, Record::clone(&record), index, true).map(Ok);
            } else if is_gone {
                return Ok(Err(deleted_successor(incoming, named, record.id)));
            }
        }
        if successor.key == key.key || self.successor_of(key)?.is_some_and(|known| known.key == successor.key)
        {
            return Ok(Ok(incoming.verdict(Outcome::Ignored, None)));
        }
        let stamp = self.stamp(Some(key.source), Some(incoming.transaction()));
        let successor_key = incoming.key_of(&successor);
        let (survivor, successor_delete) = match self.linked(&successor_key)? {
            Some((record, _)) => (Some(record), None),
            None => (self.former_record(&successor_key)?, self.set.tombstone(&successor_key)?),
        };
        let record = match (self.linked(key)?, survivor) {
            (None, survivor) => survivor.map(|record| record.id),
            (Some((record, index)), None) => {
                // The successor's delete has been read already, so a link that was handed to it would never be
                // deleted.
                if let Some(deleted) = successor_delete {
                    let is_deleted_since = incoming.entity.at.is_some() && deleted.at >= incoming.entity.at;
                    let is_gone = incoming.entity.via.is_none() && self.open_entry(&successor_key)?.is_none();
                    if is_deleted_since || is_gone && incoming.decision.is_approved {
                        return self.delete(incoming, key, Record::clone(&record), index, true).map(Ok);
                    } else if is_gone {
                        return Ok(Err(deleted_successor(incoming, &successor, record.id)));
                    }
                }
                let record = self.hand_link_to(incoming, &record, index, &successor)?;
                let id = record.id;
                self.save(incoming.domain, record, stamp).map(|()| Some(id))?
            }
            (Some((loser, index)), Some(survivor)) if survivor.life == Life::Purged => {
                return self.delete(incoming, key, Record::clone(&loser), index, true).map(Ok);
            }
            (Some((loser, _)), Some(survivor)) => {
                if let Some(problem) = merge_obstacle(incoming, key, &successor, &survivor) {
                    return Ok(Err(problem));
                }
                if loser.id != survivor.id {
                    let mut loser = Record::clone(&loser);
                    // A publisher has blended its own values already, and its survivor has all that still stand.
                    loser
                        .slots
                        .retain(|_, slot| !incoming.source.is_subscription || slot.source != key.source);
                    self.merge_records(incoming.domain, &survivor, &loser, stamp)?;
                }
                let mut record = Record::clone(&*self.set.record(survivor.id)?);
                record
                    .replica_index(key.source, &key.key)
                    .into_iter()
                    .for_each(|index| record.free_link(index));
                self.save(incoming.domain, record, stamp).map(|()| Some(survivor.id))?
            }
        };
        self.remember_delete(incoming, key, Some(successor))?;
        Ok(Ok(incoming.verdict(if record.is_some() { Outcome::Merged } else { Outcome::Ignored }, record)))
    }

    /// Gives the entity's link to its successor, which has no record. It may be in quarantine, as this entity's
    /// duplicate.
    fn hand_link_to(
        &mut self,
        incoming: &IncomingEntity,
        record: &Record,
        index: usize,
        successor: &Identity,
    ) -> Result<Record, EngineError> {
        let mut record = record.clone();
        record.abandon_update(index);
        let is_another_row = incoming.entity.merged_into.is_some();
        let waiting = self.open_entry(&incoming.key_of(successor))?.map(|entry| entry.id);
        self.urgent_entries.extend(waiting);
        // The hub's writes went to the old row. A successor that is already in quarantine cannot be their echo.
        if is_another_row && incoming.entity.via.is_none() && waiting.is_some() {
            record.replicas[index].unconfirmed = Default::default();
        }
        if let Some(link) = record.replicas[index].link_mut() {
            link.is_inherited = is_another_row;
            link.change_identity(successor.clone());
            link.clock = Default::default();
            // What a flow saw of the old row says nothing of this one.
            link.row = link.row.map(|_| Default::default());
            self.take_tombstone(&incoming.key_of(successor), link)?;
        }
        Ok(record)
    }
}

fn merge_obstacle(
    incoming: &IncomingEntity,
    key: &EntityKey,
    successor: &Identity,
    survivor: &Record,
) -> Option<Problem> {
    let merged = format!("{} merged this entity into {}", incoming.source.name, shown_text(&successor.id));
    let (cause, trouble) = if !survivor.is_live() {
        (Cause::RecordEndDated, "has been end-dated. Restore it, or delete this entry")
    } else if survivor.is_separated_from(key.source, &key.key) && !incoming.decision.is_approved {
        (Cause::ApprovalRequired, "a steward has parted it from. Approve the merge, or reject it")
    } else {
        return None;
    };
    Some(
        Problem::new(cause, format!("{merged}, whose record {} {trouble}.", survivor.id))
            .naming(vec![survivor.id]),
    )
}

fn deleted_successor(incoming: &IncomingEntity, successor: &Identity, record: RecordId) -> Problem {
    let (source, successor) = (&incoming.source.name, shown_text(&successor.id));
    let message = format!(
        "{source} merged this entity into {successor}, which it had deleted. If {successor} is back, have it sent again, and \
         then approve the merge. If it is gone, approving takes this as a delete."
    );
    Problem::new(Cause::ApprovalRequired, message).naming(vec![record])
}
