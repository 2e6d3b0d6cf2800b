//! Splits a record in two. Each side is rebuilt from what its own entities contributed.

use std::sync::Arc;

use crosstie_model::{
    Domain, Field, FieldId, FieldUpdate, Fields, RecordId, Reference, SourceId, TransactionId, Value,
};

use super::{ActionResult, InvalidAction};
use crate::{
    Engine, EngineError, EntityKey, Life, LinkMove, LinkOrigin, Op, Record, SharedPeriod, Side, Slot,
    Version,
    index::sorted_set,
    outbound::original_of_tidied,
    quality::{Scope, clean},
    references::{has_pending, live_or_not, references_in, rewrite_references},
    state::next,
    survivorship::{self, Claim},
};

/// What one entity has contributed, in the record's terms.
struct Offer {
    source: SourceId,
    last: Option<TransactionId>,
    values: Fields,
    /// The fields of `values` that it gave as news, rather than was sent.
    given: Vec<FieldId>,
}

impl Engine<'_> {
    /// Moves these links to a new record, and returns that.
    pub fn split(&mut self, id: RecordId, entities: &[EntityKey]) -> ActionResult<RecordId> {
        let (domain, before) = (self.domain(id.domain())?, self.live_record(id)?);
        let indexes = entities
            .iter()
            .map(|entity| self.require_link(&before, entity))
            .collect::<ActionResult<Vec<_>>>()?;
        let indexes = sorted_set(indexes);
        if indexes.is_empty() || indexes.len() == before.links().count() {
            return Err(InvalidAction::SplitOfAllOrNone.into());
        }
        let new_id = RecordId::new(domain.id, next(&mut self.set.ledger(domain.id).serials.records));
        let (mut old, mut new) = (Record::clone(&before), Record::new(new_id, self.steward_stamp()));
        let mut moved: Vec<_> = indexes.iter().rev().map(|&index| old.replicas.remove(index)).collect();
        let links = || moved.iter().filter_map(|replica| replica.link());
        let shared_from =
            links().map(|link| link.last_move.map_or(link.since, |last_move| last_move.at)).min();
        let mut origins: Vec<_> = links().filter_map(|link| Some(link.last_move?.from)).collect();
        origins.retain(|&origin| {
            old.links().all(|(_, link)| link.last_move.is_none_or(|last_move| last_move.from != origin))
        });
        while let Some(replica) = moved.pop() {
            new.adopt(replica.moved(LinkMove { from: id, at: self.now }));
        }
        new.separated = old.link_keys().collect();
        old.separated.extend(new.link_keys());
        new.shared_periods = old.shared_periods.clone();
        new.shared_periods.push(SharedPeriod {
            record: id,
            from: shared_from.unwrap_or(self.now),
            until: self.now,
        });
        old.shared_periods.push(SharedPeriod { record: new_id, from: self.now, until: self.now });
        self.rebuild(domain, &before, &mut old, &mut new)?;
        self.save_for_steward(old)?;
        self.save_for_steward(new)?;
        self.redirect_merged_ids(domain, &origins, id, new_id)?;
        for referrer in self.referrers_of(domain, &before)? {
            self.repoint_after_move(referrer, id, &Reference::Record(new_id))?;
        }
        self.withdraw_undone_conflicts(domain, &before, [id, new_id])?;
        Ok(new_id)
    }

    /// Withdraws the conflicts of an earlier merge whose losing value is back on its own entity's record.
    fn withdraw_undone_conflicts(
        &mut self,
        domain: &Domain,
        before: &Record,
        sides: [RecordId; 2],
    ) -> Result<(), EngineError> {
        let mut offers = Vec::new();
        for id in sides {
            let side = self.set.record(id)?;
            offers.extend(self.offers(domain, &side)?.into_iter().map(|offer| (side.clone(), offer)));
        }
        for origin in sorted_set(before.links().filter_map(|(_, link)| Some(link.last_move?.from)).collect())
        {
            // A link may also have come here by a split, from a record that has nothing to do with either side now.
            if self.set.survivor(origin)?.is_none_or(|survivor| !sides.contains(&survivor.id)) {
                continue;
            }
            for &id in &self.set.record(origin)?.merge_conflicts {
                let Some(conflict) = self.set.facts.listed_conflicts(&[id])?.pop().flatten() else {
                    continue;
                };
                let Some(field) = domain.field(conflict.field) else { continue };
                let replaced = self.repoint(field, &conflict.replaced.value)?;
                let is_back = |(side, offer): &(Arc<Record>, Offer)| {
                    let slot = side.slots.get(field.id).filter(|slot| slot.value == replaced);
                    offer.source == conflict.replaced.source
                        && slot.is_some_and(|slot| offer.gave(field, slot))
                };
                // An entity on the other side may have given the same value.
                let still_lacks = |(side, offer): &(Arc<Record>, Offer)| {
                    offer.given.contains(&field.id)
                        && offer.values.get(field.id) == Some(&replaced)
                        && *side.value(field.id) != replaced
                };
                if offers.iter().any(is_back) && !offers.iter().any(still_lacks) {
                    self.withdraw_conflict(id);
                }
            }
        }
        Ok(())
    }

    /// Removes an entity's link to an end-dated record, so that it can go to another. The references that named the
    /// entity wait for it. If the old record is restored, the source is due a new copy of it.
    pub(crate) fn leave_ended_record(
        &mut self,
        domain: &Domain,
        ended: &Record,
        index: usize,
    ) -> Result<(), EngineError> {
        let (replica, mut record) = (&ended.replicas[index], ended.clone());
        let Some(link) = replica.link() else { return Ok(()) };
        let awaited = Reference::Pending { source: replica.source, id: link.identity.id.clone() };
        record.free_link(index);
        self.save_bookkeeping(domain, record)?;
        for referrer in self.referrers_of(domain, ended)? {
            self.repoint_after_move(referrer, ended.id, &awaited)?;
        }
        Ok(())
    }

    /// Every version of the record, and of those that merges and splits have mixed with it.
    pub(crate) fn history_with_related(&mut self, record: &Record) -> Result<Vec<Version>, EngineError> {
        let mut history = vec![record.present_version()];
        history.extend(self.set.stored_versions(record.id)?);
        for id in record.related_records() {
            history.extend(self.set.stored_versions(id)?);
            history.extend(
                Some(self.set.record(id)?)
                    .filter(|related| related.is_live())
                    .map(|related| related.present_version()),
            );
        }
        Ok(history)
    }

    fn rebuild(
        &mut self,
        domain: &Domain,
        before: &Record,
        old: &mut Record,
        new: &mut Record,
    ) -> Result<(), EngineError> {
        let history = self.history_with_related(before)?;
        let offers = [self.offers(domain, old)?, self.offers(domain, new)?];
        for field in &domain.fields {
            let present = before.slots.get(field.id);
            // A steward's edit, or a value whose entity has gone, belongs to neither side's entities. It stays with
            // the old record.
            let is_orphan = present.is_some_and(|slot| {
                slot.source == SourceId::STEWARD
                    || !offers.iter().flatten().any(|offer| offer.gave(field, slot))
            });
            for ((record, offers), keeps_orphans) in
                [&mut *old, &mut *new].into_iter().zip(&offers).zip([true, false])
            {
                let slot = match present {
                    Some(slot) if is_orphan && keeps_orphans => Some(slot.clone()),
                    _ => best_slot(field, present, offers, &history),
                };
                let fallback = present.filter(|_| field.required).cloned();
                match slot.filter(|slot| !slot.value.is_empty() || !field.required).or(fallback) {
                    Some(slot) => record.slots.set(field.id, slot),
                    None => drop(record.slots.remove(field.id)),
                }
            }
        }
        Ok(())
    }

    /// What each of the record's entities offers. An entity that the hub created has contributed only its users'
    /// edits. If the record has no other kind, it would be left nearly empty, so they also offer what they hold in
    /// the fields that none of them has edited.
    fn offers(&mut self, domain: &Domain, record: &Record) -> Result<Vec<Offer>, EngineError> {
        let is_hub_made =
            record.links().all(|(_, link)| link.origin == LinkOrigin::Acknowledged || link.given.is_empty());
        let is_unedited = |field| is_hub_made && record.links().all(|(_, link)| !link.given.contains(field));
        let mut offers = Vec::new();
        for (replica, link) in record.replicas.iter().filter_map(|replica| Some((replica, replica.link()?))) {
            // The entity was taken for the echo of a create that is not acknowledged yet. It may be a user's own
            // row, so what it has reported counts too.
            let create = replica.outbox.in_flight.as_ref().filter(|write| write.op == Op::Create);
            let is_only_held = |field| {
                is_unedited(field)
                    || create.is_some_and(|create| create.reported.contains(field))
                        && !link.given.contains(field)
            };
            let held =
                replica.view().iter().filter(|&(field, value)| is_only_held(field) && !value.is_empty());
            let mut theirs = link.given.clone();
            held.for_each(|(field, value)| theirs.set(field, value.clone()));
            let mut cleaned: Fields<_> =
                theirs.iter().map(|(id, value)| (id, FieldUpdate::Whole(value.clone()))).collect();
            clean(domain, &mut cleaned, Scope::Touching(theirs.iter().map(|(id, _)| id).collect()));
            let mut values = Fields::default();
            for (field, given) in
                domain.fields.iter().filter_map(|field| Some((field, cleaned.get(field.id)?)))
            {
                let value = self.resolve_given(field, replica.source, given, &Value::Empty, &live_or_not)?;
                // A view may hold what was never valid.
                values.set(field.id, field.convert(field, &value).0);
            }
            let given = values.iter().map(|(field, _)| field).filter(|&field| !is_only_held(field)).collect();
            offers.push(Offer { source: replica.source, last: link.last, values, given });
        }
        Ok(offers)
    }

    /// Points the ID of a merged record at the new record, if the split has moved all of its remaining links there.
    fn redirect_merged_ids(
        &mut self,
        domain: &Domain,
        origins: &[RecordId],
        old: RecordId,
        new: RecordId,
    ) -> Result<(), EngineError> {
        for &origin in origins {
            let stub = self.set.record(origin)?;
            if stub.life == Life::Merged(old) {
                self.save(
                    domain,
                    Record { life: Life::Merged(new), ..Record::clone(&stub) },
                    self.steward_stamp(),
                )?;
            }
        }
        Ok(())
    }

    /// After entities have left the record `old`, points the references that named those entities at where they
    /// have gone.
    fn repoint_after_move(
        &mut self,
        id: RecordId,
        old: RecordId,
        new: &Reference,
    ) -> Result<(), EngineError> {
        let (domain, before) = (self.domain(id.domain())?, self.set.record(id)?);
        let (mut record, old) = (Record::clone(&before), &Reference::Record(old));
        let swap = |field, value: &Value, from: &Reference, to: &Reference| {
            rewrite_references(field, value, |_, one| Some(if one == from { to } else { one }.clone()))
        };
        for field in domain.fields.iter().filter(|field| field.has_references()) {
            let Some(slot) = record.slots.get_mut(field.id) else { continue };
            let mut named = Vec::new();
            for given in before.links_of(slot.source).filter_map(|link| link.given.get(field.id)) {
                let afresh = self.resolve(field, slot.source, given, &live_or_not)?;
                if swap(field, &afresh, new, old) == slot.value {
                    (slot.value, named) = (afresh, Vec::new());
                    break;
                }
                named.extend(references_in(field, &afresh).into_iter().map(|(_, one)| one.clone()));
            }
            // A list that several sources have patched is not what any one of them gave.
            if named.contains(new) && !named.contains(old) {
                slot.value = swap(field, &slot.value, old, new);
            }
            if has_pending(field, &slot.value) {
                slot.agreement.clear();
            }
            // Other entities may have given the same reference, and have named rows that are now apart.
            for (source, given) in
                before.links().filter_map(|(of, link)| Some((of, link.given.get(field.id)?)))
            {
                let value = self.resolve(field, source, given, &live_or_not)?;
                if value != slot.value && swap(field, &value, new, old) == *before.value(field.id) {
                    let conflict = self.conflict(id, field.id, slot.side(), Side { source, value });
                    self.list_conflict(conflict);
                }
            }
        }
        if record == *before { Ok(()) } else { self.save_for_steward(record) }
    }
}

impl Offer {
    fn gave(&self, field: &Field, slot: &Slot) -> bool {
        self.given.contains(&field.id) && self.backs(field, slot)
    }

    fn backs(&self, field: &Field, slot: &Slot) -> bool {
        self.values.get(field.id) == Some(&slot.value)
    }
}

/// One side's value for a field. It keeps the present value if that came from one of its own entities. Otherwise
/// survivorship chooses among the offers, and in a tie the latest wins.
fn best_slot(field: &Field, present: Option<&Slot>, offers: &[Offer], history: &[Version]) -> Option<Slot> {
    let value_of = |offer: &Offer| {
        let value = offer.values.value(field.id);
        if offer.given.contains(&field.id) { value } else { original_of_tidied(field, value, history) }
            .clone()
    };
    let slot_of = |offer: &Offer| {
        let value = value_of(offer);
        // A value that the entity was only sent is attributed to the source that gave it, and does not gain the
        // rank of this one.
        let first = history
            .iter()
            .filter(|version| *version.fields.value(field.id) == value)
            .min_by_key(|version| version.stamp.at);
        let sender = (present.filter(|slot| slot.value == value).map(|slot| slot.source))
            .or(first.and_then(|version| version.stamp.source))
            .or(present.map(|slot| slot.source));
        let sender = sender.filter(|_| !offer.given.contains(&field.id));
        Slot { value, source: sender.unwrap_or(offer.source), transaction: None, agreement: Vec::new() }
    };
    let tie_break = |offer: &&Offer| {
        let value = &value_of(offer);
        let had_it = |version: &&Version| {
            version.fields.value(field.id) == value
                && (!value.is_empty() || version.stamp.source == Some(offer.source))
        };
        let last_held = history.iter().filter(had_it).map(|version| (version.stamp.at, version.number)).max();
        (
            // A merge that changes no value makes no version, so the history does not show that this one won.
            present.is_some_and(|slot| offer.gave(field, slot)),
            last_held,
            offer.last,
        )
    };
    let own = present
        .filter(|slot| offers.iter().any(|offer| offer.source == slot.source && offer.backs(field, slot)));
    let best = || {
        let claims = offers
            .iter()
            .filter_map(|offer| Some((offer, Claim::of(field, offer.source, offer.values.get(field.id)?))));
        survivorship::in_split(claims, tie_break).map(slot_of)
    };
    let mut slot = own.cloned().or_else(best)?;
    let backers = offers.iter().filter(|offer| offer.gave(field, &slot)).map(|offer| offer.source);
    slot.agreement = match survivorship::keeps_agreement(field, &slot.value) {
        true => sorted_set(backers.collect()),
        false => Vec::new(),
    };
    Some(slot)
}
