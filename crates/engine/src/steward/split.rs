//! Parts a record in two, each rebuilt from what its own entities contributed.

use std::sync::Arc;

use crosstie_model::{
    Domain, Field, FieldId, FieldUpdate, Fields, RecordId, Reference, SourceId, TransactionId, Value,
};

use super::{Acted, ActionError};
use crate::{
    Engine, EntityKey, Fault, Joined, Life, LinkOrigin, Op, Record, Side, Slot, Stay, Version,
    index::sorted_set,
    outbound::untidied,
    quality::{Scope, clean},
    references::{has_pending, live_or_not, references_in, rewrite_references},
    state::next,
};

/// What one entity has contributed, in the record's terms.
struct Offer {
    source: SourceId,
    last: Option<TransactionId>,
    values: Fields,
    /// Which of those it gave, rather than was sent.
    given: Vec<FieldId>,
}

impl Engine<'_> {
    /// Moves these links to a new record, and returns that.
    pub fn split(&mut self, id: RecordId, entities: &[EntityKey]) -> Acted<RecordId> {
        let (domain, before) = (self.domain(id.domain())?, self.live_record(id)?);
        let places =
            entities.iter().map(|entity| self.place_on(&before, entity)).collect::<Acted<Vec<_>>>()?;
        let places = sorted_set(places);
        if places.is_empty() || places.len() == before.links().count() {
            let remedy =
                "a split moves some of a record's links, and leaves at least one. Name the ones to move";
            return Err(ActionError::Invalid(remedy.into()));
        }
        let new_id = RecordId::new(domain.id, next(&mut self.set.ledger(domain.id).serials.records));
        let (mut old, mut new) = (Record::clone(&before), Record::new(new_id, self.steward_stamp()));
        let mut moved: Vec<_> = places.iter().rev().map(|&place| old.replicas.remove(place)).collect();
        let links = || moved.iter().filter_map(|replica| replica.link());
        let shared_from = links().map(|link| link.joined.map_or(link.since, |joined| joined.at)).min();
        let mut homes: Vec<_> = links().filter_map(|link| Some(link.joined?.from)).collect();
        homes.retain(|&home| {
            old.links().all(|(_, link)| link.joined.is_none_or(|joined| joined.from != home))
        });
        while let Some(replica) = moved.pop() {
            new.adopt(replica.uprooted(Joined { from: id, at: self.now }));
        }
        new.apart = old.link_keys().collect();
        old.apart.extend(new.link_keys());
        new.past = old.past.clone();
        new.past.push(Stay { record: id, from: shared_from.unwrap_or(self.now), until: self.now });
        old.past.push(Stay { record: new_id, from: self.now, until: self.now });
        self.rebuild(domain, &before, &mut old, &mut new)?;
        self.save_for_steward(old)?;
        self.save_for_steward(new)?;
        self.send_old_ids_home(domain, &homes, id, new_id)?;
        for referrer in self.referrers_of(domain, &before)? {
            self.follow_entities(referrer, id, &Reference::Record(new_id))?;
        }
        self.withdraw_undone_conflicts(domain, &before, [id, new_id])?;
        Ok(new_id)
    }

    /// A value that lost in a merge is in conflict with nothing once its entity's record has it again.
    fn withdraw_undone_conflicts(
        &mut self,
        domain: &Domain,
        before: &Record,
        sides: [RecordId; 2],
    ) -> Result<(), Fault> {
        let mut offers = Vec::new();
        for id in sides {
            let side = self.set.record(id)?;
            offers.extend(self.offers(domain, &side)?.into_iter().map(|offer| (side.clone(), offer)));
        }
        for home in sorted_set(before.links().filter_map(|(_, link)| Some(link.joined?.from)).collect()) {
            // A link also comes by a split, from a record that may since have been merged into a third.
            if self.set.survivor(home)?.is_none_or(|survivor| !sides.contains(&survivor.id)) {
                continue;
            }
            for &id in &self.set.record(home)?.merge_conflicts {
                let Some(conflict) = self.set.facts.listed_conflict(id)? else { continue };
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

    /// Frees an entity for another record. What named it waits for it, and its source is due a new copy of
    /// this record should that be restored, as after a split.
    pub(crate) fn leave_ended_record(
        &mut self,
        domain: &Domain,
        ended: &Record,
        place: usize,
    ) -> Result<(), Fault> {
        let (replica, mut record) = (&ended.replicas[place], ended.clone());
        let Some(link) = replica.link() else { return Ok(()) };
        let awaited = Reference::Pending { source: replica.source, id: link.identity.id.clone() };
        record.free_link(place);
        self.save_quietly(domain, record)?;
        for referrer in self.referrers_of(domain, ended)? {
            self.follow_entities(referrer, ended.id, &awaited)?;
        }
        Ok(())
    }

    /// Every version of the record, and of those that merges and splits have mixed with it.
    pub(crate) fn history_with_kin(&mut self, record: &Record) -> Result<Vec<Version>, Fault> {
        let mut history = vec![record.present_version()];
        history.extend(self.set.facts.versions(record.id)?);
        for id in record.kin() {
            history.extend(self.set.facts.versions(id)?);
            history.extend(
                Some(self.set.record(id)?).filter(|kin| kin.is_live()).map(|kin| kin.present_version()),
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
    ) -> Result<(), Fault> {
        let history = self.history_with_kin(before)?;
        let offers = [self.offers(domain, old)?, self.offers(domain, new)?];
        for field in &domain.fields {
            let present = before.slots.get(field.id);
            // A steward's edit, or a value whose entity has gone, has no other home.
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

    /// Entities that the hub made have contributed only their edits. If there are no others, they offer what they
    /// hold in the fields that none of them has edited.
    fn offers(&mut self, domain: &Domain, record: &Record) -> Result<Vec<Offer>, Fault> {
        let is_hub_made =
            record.links().all(|(_, link)| link.origin == LinkOrigin::Acknowledged || link.given.is_empty());
        let is_unedited = |field| is_hub_made && record.links().all(|(_, link)| !link.given.contains(field));
        let mut offers = Vec::new();
        for (replica, link) in record.replicas.iter().filter_map(|replica| Some((replica, replica.link()?))) {
            // It was taken for the echo of a create that is not acknowledged, and may be a user's own row.
            let create = replica.outbox.flight.as_ref().filter(|flight| flight.op == Op::Create);
            let is_only_held = |field| {
                is_unedited(field)
                    || create.is_some_and(|create| create.reported.contains(field))
                        && !link.given.contains(field)
            };
            let held = replica.view.iter().filter(|&(field, value)| is_only_held(field) && !value.is_empty());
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

    /// A merged record's ID stands for the new record, if that has all that was left of its links.
    fn send_old_ids_home(
        &mut self,
        domain: &Domain,
        homes: &[RecordId],
        old: RecordId,
        new: RecordId,
    ) -> Result<(), Fault> {
        for &home in homes {
            let stub = self.set.record(home)?;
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

    /// Points a record's references at where the entities that they named have gone.
    fn follow_entities(&mut self, id: RecordId, old: RecordId, new: &Reference) -> Result<(), Fault> {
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

/// The present value if this side gave it. Otherwise the most trusted source's, and of those the latest.
fn best_slot(field: &Field, present: Option<&Slot>, offers: &[Offer], history: &[Version]) -> Option<Slot> {
    let value_of = |offer: &Offer| {
        let value = offer.values.value(field.id);
        if offer.given.contains(&field.id) { value } else { untidied(field, value, history) }.clone()
    };
    let slot_of = |offer: &Offer| {
        let value = value_of(offer);
        // What it was only sent does not gain its rank.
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
    let preference = |offer: &&Offer| {
        let value = &value_of(offer);
        let had_it = |version: &&Version| {
            version.fields.value(field.id) == value
                && (!value.is_empty() || version.stamp.source == Some(offer.source))
        };
        let last_held = history.iter().filter(had_it).map(|version| (version.stamp.at, version.number)).max();
        (
            std::cmp::Reverse(field.ranking.as_ref().map(|ranking| ranking.rank(offer.source))),
            // A merge that changes no value makes no version, so the history does not show that this one won.
            present.is_some_and(|slot| offer.gave(field, slot)),
            last_held,
            offer.last,
        )
    };
    let own = present
        .filter(|slot| offers.iter().any(|offer| offer.source == slot.source && offer.backs(field, slot)));
    let best =
        || offers.iter().filter(|offer| offer.values.contains(field.id)).max_by_key(preference).map(slot_of);
    let mut slot = own.cloned().or_else(best)?;
    let backers = offers.iter().filter(|offer| offer.gave(field, &slot)).map(|offer| offer.source);
    slot.agreement = match field.ranking.is_some() && !has_pending(field, &slot.value) {
        true => sorted_set(backers.collect()),
        false => Vec::new(),
    };
    Some(slot)
}
