//! Notices that a source has given an old ID to another thing.
//!
//! The ERP deletes Ada, row 7, and gives 7 to Bo. Taken for an edit, that would turn Ada into Bo in every other
//! system.

use std::sync::Arc;

use crosstie_model::{Domain, RecordId, Reference, Value};

use super::{is_match_key, lacks_match_keys};
use crate::{
    Cause, Conflict, ConflictCause, Engine, EngineError, EntityKey, Entry, Life, Nuance, Problem, Record,
    Replica, Resolution, RowEvidence, Seen, Side, Slot, Verdict, Via,
    inbound::identity::change::matches_itself,
    inbound::{
        Entity, IncomingEntity, Intent,
        find::{MatchResult, listed},
        says_the_same, shown_text,
    },
    index::sorted_set,
    outbound::copy_refers_to,
    references::{Target, has_pending, rewrite_references, targets_in},
};

/// The reasons to look closely at a linked row, whatever its values are.
#[derive(Clone, Copy, Default, PartialEq)]
struct ReuseSigns {
    has_lost_key: bool,
    was_gone: bool,
    /// The record is end-dated, and the row is due its delete. Mistaking another thing for it would delete that
    /// thing's row, so less evidence is enough.
    is_due_delete: bool,
    has_no_match_key: bool,
}

impl ReuseSigns {
    fn of(incoming: &IncomingEntity, record: &Record, replica: &Replica, known: RowEvidence) -> Self {
        let (via, row_key) = (incoming.entity.via, incoming.row_key());
        // A webhook may carry only a part of its row.
        let shows_key = via.is_some_and(|via| via.is_listed() || via == Via::Id);
        let is_only_deactivated = known.seen == Seen::Deactivated
            || incoming.source.channel.as_ref().is_some_and(|channel| channel.restores);
        let is_flows_upsert = via.is_some() && incoming.entity.intent == Intent::Upsert;
        Self {
            has_lost_key: known.key.is_some() && row_key != known.key && (shows_key || row_key.is_some()),
            was_gone: known.is_missing || via.is_some() && replica.is_deleted() && !is_only_deactivated,
            is_due_delete: is_flows_upsert && !record.is_live() && !replica.is_deleted(),
            has_no_match_key: is_flows_upsert && lacks_match_keys(incoming.domain, replica.view()),
        }
    }
}

/// Whether a row whose key has several parts was deleted, and has now been entered again. It is then a new row.
fn is_entered_again(incoming: &IncomingEntity, record: &Record, replica: &Replica) -> bool {
    let is_only_deactivated = replica.row_evidence().is_some_and(|row| row.seen == Seen::Deactivated)
        || incoming.source.channel.as_ref().is_some_and(|channel| channel.restores);
    (incoming.entity.via, incoming.entity.intent) == (Some(Via::ListByKeys), Intent::Upsert)
        && record.life == Life::EndDated
        && replica.is_deleted()
        && !replica.has_outlived_delete()
        && !is_only_deactivated
}

impl<'a> Engine<'a> {
    /// Quarantines the entity if its ID may name something else now. The link is given up, because
    /// with it the hub would update or delete the stranger's row, and send its ID in references.
    pub(in crate::inbound) fn stop_reused_id(
        &mut self,
        incoming: &mut IncomingEntity<'a, '_>,
        key: &EntityKey,
        waiting: Option<&Arc<Entry>>,
    ) -> Result<Option<Verdict>, EngineError> {
        let linked = self.linked(key)?;
        let former = linked.as_ref().map(|(record, _)| record.id);
        let problem = match (linked, waiting) {
            (Some((record, index)), None) if is_entered_again(incoming, &record, &record.replicas[index]) => {
                let mut parted = Record::clone(&record);
                parted.free_link(index);
                self.save_bookkeeping(incoming.domain, parted)?;
                return self.reopen_references(incoming.domain, &record, index).map(|()| None);
            }
            (Some((record, index)), _) => {
                let Some(problem) = self.sign_of_reuse(incoming, key, &record, index)? else {
                    return Ok(None);
                };
                let is_deleted_everywhere = !record.is_live() && record.request_rows().next().is_none();
                let is_free = is_deleted_everywhere
                    && record.replicas[index].is_deleted()
                    && incoming.entity.via.is_some();
                self.list_edits_under_delete(incoming.domain, key)?;
                let mut parted = Record::clone(&record);
                match record.replicas[index].may_lack_copy() {
                    true => parted.free_link(index),
                    false => self.lose_row(&mut parted, index),
                }
                self.save_bookkeeping(incoming.domain, parted)?;
                // An edited key is no sign of a restore. The flows of its children stop until it is settled, so they have
                // given no references by it since.
                let is_key_edit = !incoming.entity.may_be.is_empty();
                if is_key_edit {
                    self.set.ledger(key.domain).sources.entry(key.source).or_default().passed_keys += 1;
                } else {
                    self.reopen_references(incoming.domain, &record, index)?;
                }
                // Its old record is over, so nothing is at stake, and the row goes on as any new one.
                if is_free && waiting.is_none() {
                    return Ok(None);
                }
                (!is_key_edit).then(|| self.note_sign_of_rollback(incoming.domain, key.source));
                problem
            }
            (None, Some(entry)) if incoming.entity.intent == Intent::Delete => {
                let Some(problem) = self.check_delete_of_reused_id(key, entry)? else { return Ok(None) };
                incoming.repeats = Some(entry.clone());
                problem
            }
            (None, Some(entry)) if self.still_looks_reused(incoming, key, entry)? => {
                incoming.repeats = Some(entry.clone());
                self.overlay_entry(incoming, entry)?;
                match Entity::read(incoming.domain, incoming.source, entry.entity.clone()).intent {
                    Intent::Delete => {
                        reused(key, incoming, &entry.problem.candidates, "it has been on other rows since")
                    }
                    _ => entry.problem.clone(),
                }
            }
            (None, _) => return Ok(None),
        };
        if let Some(entry) = waiting {
            self.close_entry(entry, Resolution::Superseded)?;
        }
        let verdict = self.quarantine(incoming, problem)?;
        if let (Some(start), Some(former)) = (incoming.entity.held_since, former) {
            self.retry_claims(key, former, start)?;
        }
        Ok(Some(verdict))
    }

    /// Makes pending again the references that were given by this ID since it was last known to be sound.
    ///
    /// The contacts' flow may have read `account: 7` after 7 had gone to another account, and before the accounts'
    /// flow noticed. Such references wait for whichever record turns out to have the ID. They may have meant the
    /// old record after all, so that is listed.
    fn reopen_references(
        &mut self,
        domain: &Domain,
        record: &Record,
        index: usize,
    ) -> Result<(), EngineError> {
        let source = record.replicas[index].source;
        let (Some(link), Some(sound)) =
            (record.replicas[index].link(), self.set.ledger(domain.id).source(source).read_through)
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
                self.save_bookkeeping(children, child)?;
            }
        }
        Ok(())
    }

    /// Lists a child whose row still has a deleted parent's ID, and so now seems to belong to whatever has been
    /// given that ID.
    fn list_dangling_references(
        &mut self,
        child: &Record,
        parent: &Record,
        theirs: Side,
    ) -> Result<(), EngineError> {
        let mut replicas = child.undeleted_replicas().filter(|replica| replica.source == theirs.source);
        if child.is_live() && replicas.any(|replica| copy_refers_to(self.model, child, replica, parent)) {
            let old = Value::Reference(Reference::Record(parent.id));
            for (field, slot) in child.slots.iter().filter(|(_, slot)| slot.value == old) {
                let conflict = self.conflict(child.id, field, slot.side(), theirs.clone());
                self.list_conflict(Conflict { cause: Some(ConflictCause::IdReused), ..conflict });
            }
        }
        Ok(())
    }

    /// [`Self::list_dangling_references`] for a child that is being restored, if its parent's ID changed hands
    /// while it was end-dated.
    pub(crate) fn list_dangling_references_of(&mut self, child: &Record) -> Result<(), EngineError> {
        let domain = self.domain(child.id.domain())?;
        for field in domain.fields.iter().filter(|field| field.has_references()) {
            let &Value::Reference(Reference::Record(id)) = child.value(field.id) else { continue };
            let parent = self.set.record(id)?;
            for (index, replica) in
                child.replicas.iter().enumerate().filter(|(_, replica)| !replica.is_deleted())
            {
                let held = replica.view().value(field.id);
                let mut keys = targets_in(self.model, field, replica.source, held)
                    .into_iter()
                    .filter_map(Target::into_link);
                if !parent.is_live() && keys.any(|key| parent.had_link_to(key.source, &key.key)) {
                    self.list_held_value(child, index, field, held, Some(ConflictCause::IdReused))?;
                }
            }
        }
        Ok(())
    }

    /// The problem, if a row that was quarantined as a reused ID has now been deleted. Whichever thing it was, the
    /// old record has no row there any more. Closing the entry would free that record's create, and so might undo a
    /// user's delete unseen.
    fn check_delete_of_reused_id(
        &mut self,
        key: &EntityKey,
        entry: &Entry,
    ) -> Result<Option<Problem>, EngineError> {
        for &id in entry.problem.candidates.iter().filter(|_| entry.problem.cause == Cause::IdReused) {
            let record = self.set.record(id)?;
            let is_due = |replica: &Replica| replica.source == key.source && replica.outbox.hold().is_some();
            if record.had_link_to(key.source, &key.key)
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

    /// Whether a row that is quarantined as a reused ID must stay there. It is freed only if it changes, and then
    /// matches its old record again.
    fn still_looks_reused(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        key: &EntityKey,
        entry: &Entry,
    ) -> Result<bool, EngineError> {
        if entry.problem.cause != Cause::IdReused {
            return Ok(false);
        }
        let is_former = |found| matches!(found, Ok(MatchResult::Matched(record, _)) if record.had_link_to(key.source, &key.key));
        Ok(says_the_same(&incoming.entity.raw, &entry.entity) || !is_former(self.find(incoming, key)?))
    }

    /// The problem, if a linked entity looks like another thing than the one that it was linked as.
    fn sign_of_reuse(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        key: &EntityKey,
        record: &Record,
        index: usize,
    ) -> Result<Option<Problem>, EngineError> {
        let (domain, replica) = (incoming.domain, &record.replicas[index]);
        if incoming.source.is_subscription || replica.is_unread_survivor() {
            return Ok(None);
        }
        let known = replica.row_evidence().unwrap_or_default();
        let named = self.other_record_in_key(incoming, record, known)?;
        let signs @ ReuseSigns { has_lost_key, was_gone, is_due_delete, has_no_match_key } =
            ReuseSigns::of(incoming, record, replica, known);
        let may_have_cascaded = incoming.entity.via.is_some()
            && self.has_recent_delete(domain, key.source)
            && self.may_have_cascaded(incoming, replica)?;
        let owners = self.possible_owners(incoming)?;
        let may_be_recycled = incoming.entity.via == Some(Via::ListAtLastId);
        let is_doubted = named.is_some()
            || may_have_cascaded
            || may_be_recycled
            || !owners.is_empty()
            || signs != ReuseSigns::default();
        if !is_doubted && !domain.has_match_rules() {
            return Ok(None);
        }
        let Some(change) = self.change_in(incoming, key, record, index, is_doubted)? else { return Ok(None) };

        let others = match &incoming.shifted {
            Some(others) => others.clone(),
            None if incoming.is_swap => Vec::new(),
            None => self.now_matching(incoming, key, record, &change)?,
        };
        let keeps_key = known.key.is_some() && incoming.row_key() == known.key;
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
        } else if owners == [record.id] {
            "it holds other values, and another row has much of what it held, as if its key had been edited"
                .into()
        } else if !owners.is_empty() {
            let others = Vec::from_iter(owners.iter().copied().filter(|&id| id != record.id));
            format!("it now has much of what the row of {} held", listed(&others))
        } else if incoming.shifted.is_some() {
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
        } else if has_no_match_key && !keeps_key && is_unvouched && self.is_in_reload(incoming) {
            "it has no match key and holds other values, in a table that looks reloaded".into()
        } else if is_due_delete && !keeps_key && is_unvouched && is_other && change.is_of_several_fields() {
            "that record has been end-dated, and the row holds other values".into()
        } else if incoming.entity.via.is_some()
            && !keeps_key
            && (changed_match_key || has_no_match_key)
            && change.keeps_little()
        {
            "nearly all its values are others".into()
        } else if may_be_recycled && !keeps_key && is_unvouched {
            "its values are unlike those that it had, and its table gives the ID of a deleted last row to the next one".into()
        } else {
            return Ok(None);
        };
        let candidates = others.into_iter().chain(named).chain(owners).chain([record.id]).collect();
        let mut problem = reused(key, incoming, &[record.id], &sign).naming(sorted_set(candidates));
        if is_due_delete {
            let advice =
                "If it is still that record, delete it there, or restore the record before you link it.";
            problem.message = format!("{} {advice}", problem.message).into();
        }
        Ok(Some(problem))
    }

    /// The other record that the row's key has come to name, if any.
    pub(super) fn other_record_in_key(
        &mut self,
        incoming: &IncomingEntity,
        record: &Record,
        known: RowEvidence,
    ) -> Result<Option<RecordId>, EngineError> {
        let is_new =
            |id: &RecordId| Some(*id) != known.key && *id != record.id && id.domain() == record.id.domain();
        let named =
            incoming.row_key().filter(is_new).map(|id| self.unpurged_survivor(id)).transpose()?.flatten();
        Ok(named.map(|named| named.id).filter(|&id| id != record.id))
    }
}

fn reused(key: &EntityKey, incoming: &IncomingEntity, former: &[RecordId], sign: &str) -> Problem {
    let message = format!(
        "{} in {} was {}, but {sign}. The ID may have been given to something else, so no record was \
         changed. Link it to the record that it is, or create one for it.",
        shown_text(&key.key),
        incoming.source.name,
        listed(former),
    );
    Problem::new(Cause::IdReused, message).naming(former.to_vec())
}
