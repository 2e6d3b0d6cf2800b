//! An old ID on another thing is not an edit.

use std::sync::Arc;

use crosstie_model::{Domain, RecordId, Reference, Value};

use super::{is_match_key, lacks_match_keys};
use crate::{
    Cause, Conflict, ConflictCause, Engine, EntityKey, Entry, Fault, Nuance, Problem, Record, Replica,
    Resolution, RowEvidence, Seen, Side, Slot, Verdict, Via,
    inbound::identity::change::matches_itself,
    inbound::{
        Arrival, Entity, Intent,
        find::{Found, listed},
        says_the_same, shown_text,
    },
    index::sorted_set,
    outbound::copy_refers_to,
    references::{Target, has_pending, rewrite_references, targets_in},
};

/// The reasons to look closely at a linked row, whatever its values are.
#[derive(Clone, Copy, Default, PartialEq)]
struct Doubts {
    has_lost_key: bool,
    was_gone: bool,
    /// To take a stranger for an edit would delete the stranger's row, so less is enough.
    is_due_delete: bool,
    has_no_match_key: bool,
}

impl Doubts {
    fn of(arrival: &Arrival, record: &Record, replica: &Replica, known: RowEvidence) -> Self {
        let (via, row_key) = (arrival.entity.via, arrival.row_key());
        // A webhook may carry only a part of its row.
        let shows_key = via.is_some_and(|via| via.is_listed() || via == Via::Id);
        let is_only_deactivated = known.seen == Seen::Deactivated
            || arrival.source.channel.as_ref().is_some_and(|channel| channel.restores);
        let is_flows_upsert = via.is_some() && arrival.entity.intent == Intent::Upsert;
        Self {
            has_lost_key: known.key.is_some() && row_key != known.key && (shows_key || row_key.is_some()),
            was_gone: known.is_missing || via.is_some() && replica.is_deleted() && !is_only_deactivated,
            is_due_delete: is_flows_upsert && !record.is_live() && !replica.is_deleted(),
            has_no_match_key: is_flows_upsert && lacks_match_keys(arrival.domain, replica.view()),
        }
    }
}

impl<'a> Engine<'a> {
    /// Quarantines the entity if its ID may name something else now. The link is given up, because
    /// with it the hub would update or delete the stranger's row, and send its ID in references.
    pub(in crate::inbound) fn stop_reused_id(
        &mut self,
        arrival: &mut Arrival<'a, '_>,
        key: &EntityKey,
        waiting: Option<&Arc<Entry>>,
    ) -> Result<Option<Verdict>, Fault> {
        let linked = self.linked(key)?;
        let former = linked.as_ref().map(|(record, _)| record.id);
        let problem = match (linked, waiting) {
            (Some((record, place)), _) => {
                let Some(problem) = self.sign_of_reuse(arrival, key, &record, place)? else {
                    return Ok(None);
                };
                let is_deleted_everywhere = !record.is_live() && record.request_rows().next().is_none();
                let is_free = is_deleted_everywhere
                    && record.replicas[place].is_deleted()
                    && arrival.entity.via.is_some();
                self.list_edits_under_delete(arrival.domain, key)?;
                let mut parted = Record::clone(&record);
                match record.replicas[place].may_lack_copy() {
                    true => parted.free_link(place),
                    false => self.lose_row(&mut parted, place),
                }
                self.save_quietly(arrival.domain, parted)?;
                self.reopen_references(arrival.domain, &record, place)?;
                // Its old record is over, so nothing is at stake, and the row goes on as any new one.
                if is_free && waiting.is_none() {
                    return Ok(None);
                }
                self.note_sign_of_rollback(arrival.domain, key.source);
                problem
            }
            (None, Some(entry)) if arrival.entity.intent == Intent::Delete => {
                let Some(problem) = self.former_record_at_stake(key, entry)? else { return Ok(None) };
                arrival.repeats = Some(entry.clone());
                problem
            }
            (None, Some(entry)) if self.is_still_a_stranger(arrival, key, entry)? => {
                arrival.repeats = Some(entry.clone());
                self.lay_over(arrival, entry)?;
                match Entity::read(arrival.domain, arrival.source, entry.entity.clone()).intent {
                    Intent::Delete => {
                        reused(key, arrival, &entry.problem.candidates, "it has been on other rows since")
                    }
                    _ => entry.problem.clone(),
                }
            }
            (None, _) => return Ok(None),
        };
        if let Some(entry) = waiting {
            self.close_entry(entry, Resolution::Superseded)?;
        }
        let verdict = self.quarantine(arrival, problem)?;
        if let (Some(start), Some(former)) = (arrival.entity.held_since, former) {
            self.retry_claims(key, former, start)?;
        }
        Ok(Some(verdict))
    }

    /// A child's flow may have run since the parent's last did, and given this ID when it already meant something else.
    /// Such references wait again, for whoever turns out to have the ID. They may have meant the old record after all,
    /// so that is listed.
    fn reopen_references(&mut self, domain: &Domain, record: &Record, place: usize) -> Result<(), Fault> {
        let source = record.replicas[place].source;
        let (Some(link), Some(sound)) =
            (record.replicas[place].link(), self.set.ledger(domain.id).source(source).read_through)
        else {
            return Ok(());
        };
        let awaited = Reference::Pending { source, id: link.identity.key.clone() };
        let is_doubted =
            |slot: &Slot| slot.source == source && slot.transaction.is_some_and(|given| given.batch > sound);
        for id in self.referrers_of(domain, record)? {
            let (children, before) = (self.domain(id.domain())?, self.set.record(id)?);
            let mut child = Record::clone(&before);
            for field in children.fields.iter().filter(|field| field.has_references()) {
                let Some(slot) = child.slots.get_mut(field.id).filter(|slot| is_doubted(slot)) else {
                    continue;
                };
                let replaced = slot.side();
                slot.value = rewrite_references(field, &slot.value, |_, one| {
                    Some(if *one == Reference::Record(record.id) { &awaited } else { one }.clone())
                });
                if has_pending(field, &slot.value) {
                    slot.agreement.clear();
                }
                if slot.value != replaced.value {
                    let conflict = self.conflict(id, field.id, slot.side(), replaced);
                    self.list_conflict(Conflict { cause: Some(ConflictCause::IdReused), ..conflict });
                }
            }
            if child == *before && !record.is_live() {
                self.list_dangling_references(
                    &child,
                    record,
                    Side { source, value: Value::Reference(awaited.clone()) },
                )?;
            } else if child != *before {
                self.save_quietly(children, child)?;
            }
        }
        Ok(())
    }

    /// A row that still refers to a deleted parent's ID now seems to belong to whoever has that.
    fn list_dangling_references(
        &mut self,
        child: &Record,
        parent: &Record,
        theirs: Side,
    ) -> Result<(), Fault> {
        let mut copies = child.undeleted_copies().filter(|copy| copy.source == theirs.source);
        if child.is_live() && copies.any(|copy| copy_refers_to(self.model, child, copy, parent)) {
            let old = Value::Reference(Reference::Record(parent.id));
            for (field, slot) in child.slots.iter().filter(|(_, slot)| slot.value == old) {
                let conflict = self.conflict(child.id, field, slot.side(), theirs.clone());
                self.list_conflict(Conflict { cause: Some(ConflictCause::IdReused), ..conflict });
            }
        }
        Ok(())
    }

    /// The same for a record that is being restored, whose parent's ID changed hands while it was end-dated.
    pub(crate) fn list_dangling_references_of(&mut self, child: &Record) -> Result<(), Fault> {
        let domain = self.domain(child.id.domain())?;
        for field in domain.fields.iter().filter(|field| field.has_references()) {
            let &Value::Reference(Reference::Record(id)) = child.value(field.id) else { continue };
            let parent = self.set.record(id)?;
            for (place, copy) in child.replicas.iter().enumerate().filter(|(_, copy)| !copy.is_deleted()) {
                let held = copy.view().value(field.id);
                let mut keys = targets_in(self.model, field, copy.source, held)
                    .into_iter()
                    .filter_map(Target::into_link);
                if !parent.is_live() && keys.any(|key| parent.has_parted_from(key.source, &key.key)) {
                    self.list_unheld(child, place, field, held, Some(ConflictCause::IdReused))?;
                }
            }
        }
        Ok(())
    }

    /// The row that waits has been deleted. Whichever thing it was, the old record has no row there any more.
    /// To close the entry would create one, and so undo a user's delete unseen.
    fn former_record_at_stake(&mut self, key: &EntityKey, entry: &Entry) -> Result<Option<Problem>, Fault> {
        for &id in entry.problem.candidates.iter().filter(|_| entry.problem.cause == Cause::IdReused) {
            let record = self.set.record(id)?;
            let is_due = |replica: &Replica| replica.source == key.source && replica.outbox.hold().is_some();
            if record.has_parted_from(key.source, &key.key)
                && record.links_of(key.source).next().is_none()
                && record.replicas.iter().any(is_due)
            {
                let message = format!(
                    "{} was record {id}, then seemed to be something else, and is now deleted. End-date that record \
                     if it was meant to go, and then delete this entry. If it is still live, it is created there again.",
                    shown_text(&key.key),
                );
                let problem = Problem::new(Cause::IdReused, message).naming(vec![id]);
                return Ok(Some(Problem { nuance: Some(Nuance::OfDelete), ..problem }));
            }
        }
        Ok(None)
    }

    /// The wait ends by itself only if the row changes back into what it was.
    fn is_still_a_stranger(
        &mut self,
        arrival: &Arrival<'a, '_>,
        key: &EntityKey,
        entry: &Entry,
    ) -> Result<bool, Fault> {
        if entry.problem.cause != Cause::IdReused {
            return Ok(false);
        }
        let is_former = |found| matches!(found, Ok(Found::Matched(record, _)) if record.has_parted_from(key.source, &key.key));
        Ok(says_the_same(&arrival.entity.raw, &entry.entity) || !is_former(self.find(arrival, key)?))
    }

    fn sign_of_reuse(
        &mut self,
        arrival: &Arrival<'a, '_>,
        key: &EntityKey,
        record: &Record,
        place: usize,
    ) -> Result<Option<Problem>, Fault> {
        let (domain, replica) = (arrival.domain, &record.replicas[place]);
        if arrival.source.is_subscription || replica.is_unread_survivor() {
            return Ok(None);
        }
        let known = replica.row_evidence().unwrap_or_default();
        let named = self.other_record_in_key(arrival, record, known)?;
        let doubts @ Doubts { has_lost_key, was_gone, is_due_delete, has_no_match_key } =
            Doubts::of(arrival, record, replica, known);
        let may_have_cascaded = arrival.entity.via.is_some()
            && self.has_recent_delete(domain, key.source)
            && self.may_have_cascaded(arrival, replica)?;
        let is_doubted = named.is_some() || may_have_cascaded || doubts != Doubts::default();
        if !is_doubted && !domain.has_match_rules() {
            return Ok(None);
        }
        let Some(change) = self.change_in(arrival, key, record, place, is_doubted)? else { return Ok(None) };

        let others =
            arrival.shifted.clone().map_or_else(|| self.now_matching(arrival, key, record, &change), Ok)?;
        let keeps_key = known.key.is_some() && arrival.row_key() == known.key;
        let is_unvouched =
            change.replaced().next().is_some() && !matches_itself(self.model, domain, record, &change);
        let changed_match_key = change.replaced().any(|field| is_match_key(domain, field));
        // Where the link is only unconfirmed, the row may never have been gone, and a new email alone is an edit.
        let is_unconfirmed = known.is_missing && known.seen == Seen::Never;
        let is_other = changed_match_key && (!is_unconfirmed || !change.keeps_the_rest(domain))
            || change.is_mostly_replaced();
        let sign = if let Some(named) = named.filter(|_| change.replaced().next().is_some()) {
            format!("its key now names record {named}")
        } else if !others.is_empty() {
            format!("its values now match {}", listed(&others))
        } else if arrival.shifted.is_some() {
            "its match key has changed, and a key has passed from one row to another, as in a reloaded table"
                .into()
        } else if has_lost_key && (changed_match_key || is_unvouched) {
            "it has lost the key that it had, and holds other values".into()
        } else if known.is_rekeyed && !keeps_key && is_unvouched {
            "the flow reads its IDs from another place now, and it holds other values".into()
        } else if was_gone && !keeps_key && is_unvouched && is_other {
            "it was gone, and has come back with other values".into()
        } else if may_have_cascaded && !keeps_key && is_unvouched && is_other && change.is_of_several_fields()
        {
            "its row may have been deleted with its parent's, and it holds other values".into()
        } else if has_no_match_key && !keeps_key && is_unvouched && self.is_in_reload(arrival) {
            "it has no match key and holds other values, in a table that looks reloaded".into()
        } else if is_due_delete && !keeps_key && is_unvouched && is_other && change.is_of_several_fields() {
            "that record has been end-dated, and the row holds other values".into()
        } else if arrival.entity.via.is_some()
            && !keeps_key
            && (changed_match_key || has_no_match_key)
            && change.keeps_little()
        {
            "nearly all its values are others".into()
        } else {
            return Ok(None);
        };
        let candidates = others.into_iter().chain(named).chain([record.id]).collect();
        let mut problem = reused(key, arrival, &[record.id], &sign).naming(sorted_set(candidates));
        if is_due_delete {
            let advice =
                "If it is still that record, delete it there, or restore the record before you link it.";
            problem.message = format!("{} {advice}", problem.message).into();
        }
        Ok(Some(problem))
    }

    pub(super) fn other_record_in_key(
        &mut self,
        arrival: &Arrival,
        record: &Record,
        known: RowEvidence,
    ) -> Result<Option<RecordId>, Fault> {
        let is_new =
            |id: &RecordId| Some(*id) != known.key && *id != record.id && id.domain() == record.id.domain();
        let named = arrival.row_key().filter(is_new).map(|id| self.unpurged(id)).transpose()?.flatten();
        Ok(named.map(|named| named.id).filter(|&id| id != record.id))
    }
}

fn reused(key: &EntityKey, arrival: &Arrival, former: &[RecordId], sign: &str) -> Problem {
    let message = format!(
        "{} in {} was {}, but {sign}. The ID may have been given to something else, so no record was \
         changed. Link it to the record that it is, or create one for it.",
        shown_text(&key.key),
        arrival.source.name,
        listed(former),
    );
    Problem::new(Cause::IdReused, message).naming(former.to_vec())
}
