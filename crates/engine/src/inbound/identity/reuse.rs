//! An old ID on another thing is not an edit.

use std::{borrow::Cow, sync::Arc};

use crosstie_model::{Condition, Domain, FieldId, Fields, Given, RecordId, Reference, Value};

use super::is_match_key;
use crate::{
    Cause, Conflict, ConflictCause, Engine, EntityKey, Entry, Fault, Nuance, Problem, Record, Replica,
    Resolution, RowEvidence, Seen, Slot, Space, Verdict, Via,
    inbound::{
        Arrival, Entity, Intent,
        find::{Found, listed},
        news::Blanks,
        says_the_same, shown_text,
    },
    index::sorted_set,
    matching::{Search, entity_keys},
    references::{has_pending, rewrite_references},
};

/// A linked entity, held against what its ID stood for until now.
pub(super) struct Change {
    /// What the source held, and what it holds now, in the record's terms.
    before: Fields,
    after: Fields,
    /// The fields in which the entity has news.
    news: Vec<FieldId>,
}

impl Change {
    /// The fields that had a value, and now have another or none.
    pub(super) fn replaced(&self) -> impl Iterator<Item = FieldId> {
        self.news.iter().copied().filter(|&field| !self.before.value(field).is_empty())
    }

    fn held(&self) -> usize {
        self.before.iter().filter(|(_, value)| !value.is_empty()).count()
    }

    fn is_mostly_replaced(&self) -> bool {
        self.replaced().count() * 2 > self.held()
    }

    pub(super) fn replaces_more_than_keys(&self, domain: &Domain) -> bool {
        self.replaced().any(|field| !is_match_key(domain, field))
    }

    /// It has values besides its match keys, and none of those is replaced.
    pub(super) fn keeps_the_rest(&self, domain: &Domain) -> bool {
        self.before.iter().any(|(field, value)| !value.is_empty() && !is_match_key(domain, field))
            && !self.replaces_more_than_keys(domain)
    }

    /// One person may change both a name and an email. Nobody changes three values and keeps little but a country.
    fn keeps_little(&self) -> bool {
        let is_other = |&field: &FieldId| !self.after.value(field).is_empty();
        self.replaced().count() * 4 >= self.held() * 3 && self.replaced().filter(is_other).count() >= 3
    }
}

impl Arrival<'_, '_> {
    /// Whether it differs from what its source held in one of these fields. This is cheap, and rules most edits out.
    fn differs_from(&self, replica: &Replica, is_wanted: impl Fn(FieldId) -> bool) -> bool {
        let differs = |(field, given): (FieldId, &Given)| {
            let held = replica.view.value(field);
            is_wanted(field) && given.over(held) != *held
        };
        self.entity.fields.iter().any(differs)
    }

    /// Whether it will be held against other records, which are then worth reading ahead.
    pub(in crate::inbound) fn changes_match_key(&self, key: &EntityKey, record: &Record) -> bool {
        let replica = record.place_of(key.source, &key.key).map(|place| &record.replicas[place]);
        replica.is_some_and(|replica| self.differs_from(replica, |field| is_match_key(self.domain, field)))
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
                    && record.replicas[place].took_delete
                    && arrival.entity.via.is_some();
                self.list_edits_under_delete(arrival.domain, key)?;
                let mut parted = Record::clone(&record);
                parted.free_link(place);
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

    /// Cy gives up `sales@` and changes his name, so his row waits, and Di's new row takes `sales@`. His record has
    /// no link now and matches her row. She gets it only if her other values are his too, as in a reloaded table.
    pub(in crate::inbound) fn doubt_of_claim(
        &mut self,
        key: &EntityKey,
        values: &Fields,
        record: &Record,
    ) -> Result<Option<Problem>, Fault> {
        if record.departed.is_empty() || record.links_of(key.source).next().is_some() {
            return Ok(None);
        }
        let domain = self.domain(key.domain)?;
        let differs = |(field, value): (FieldId, &Value)| {
            let held = record.slots.get(field).filter(|held| !held.value.is_empty() && held.value != *value);
            // A blank says nothing, unless this very source had given a value.
            !is_match_key(domain, field)
                && held.is_some_and(|held| !value.is_empty() || held.source == key.source)
        };
        if !values.iter().any(differs) {
            return Ok(None);
        }
        let is_its_former_row = |entry: &&Arc<Entry>| {
            entry.problem.cause == Cause::IdReused
                && entry.identity.as_ref().is_some_and(|own| record.has_parted_from(key.source, &own.key))
        };
        Ok(self.entries_naming(record, key)?.iter().find(is_its_former_row).map(|entry| {
            let message = format!(
                "It has the match key of record {}, and other values. That record's own row has changed, and waits in \
                 entry {}. Settle that first.",
                record.id, entry.id
            );
            Problem::new(Cause::PossibleDuplicate, message).naming(vec![record.id])
        }))
    }

    /// The old record that trying this entry again would abandon. Its row would get a new record, which is right in
    /// a reloaded table, where another row is the old one. Otherwise it may be the same thing, and be doubled.
    pub(in crate::inbound) fn abandoned_by_resubmit(
        &mut self,
        arrival: &Arrival<'a, '_>,
        entry: &Entry,
    ) -> Result<Option<RecordId>, Fault> {
        let Some(key) = arrival.key().filter(|_| entry.problem.cause == Cause::IdReused) else {
            return Ok(None);
        };
        for &id in &entry.problem.candidates {
            let record = self.set.record(id)?;
            if record.is_live()
                && record.has_parted_from(key.source, &key.key)
                && record.links_of(key.source).next().is_none()
                && matches!(self.find(arrival, &key)?, Ok(Found::Nothing))
                && !self.is_claimed(&record, &key)?
            {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// Whether another of the source's rows waits, and would be linked to this record if it were tried again.
    fn is_claimed(&mut self, record: &Record, key: &EntityKey) -> Result<bool, Fault> {
        for other in self.entries_naming(record, key)? {
            if let Some((arrival, key)) = self.arrival_of(&other)?.zip(other.entity_key())
                && matches!(self.find(&arrival, &key)?, Ok(Found::Matched(found, _)) if found.id == record.id)
            {
                return Ok(true);
            }
        }
        Ok(false)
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
            if child != *before {
                self.save_quietly(children, child)?;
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
        let (domain, source) = (arrival.domain, arrival.source);
        let known = record.replicas[place].link().and_then(|link| link.row).unwrap_or_default();
        let named = self.other_record_in_key(arrival, record, known)?;
        // A webhook may carry only a part of its row.
        let shows_key = arrival.entity.via.is_some_and(|via| via.is_listed() || via == Via::Id);
        let row_key = arrival.row_key();
        let has_lost_key = known.key.is_some() && row_key != known.key && (shows_key || row_key.is_some());
        let is_only_deactivated = known.seen == Seen::Deactivated
            || source.channel.as_ref().is_some_and(|channel| channel.restores);
        let was_gone = known.is_missing
            || arrival.entity.via.is_some() && record.replicas[place].took_delete && !is_only_deactivated;
        let is_doubted = has_lost_key || named.is_some() || was_gone;
        if source.is_subscription || !is_doubted && !domain.has_match_rules() {
            return Ok(None);
        }
        let Some(change) = self.change_in(arrival, key, record, place, is_doubted)? else { return Ok(None) };

        let others =
            arrival.shifted.clone().map_or_else(|| self.now_matching(arrival, key, record, &change), Ok)?;
        let keeps_key = known.key.is_some() && row_key == known.key;
        let is_unvouched =
            change.replaced().next().is_some() && !self.matches_itself(domain, record, &change);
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
        } else if arrival.entity.via.is_some() && !keeps_key && changed_match_key && change.keeps_little() {
            "nearly all its values are others".into()
        } else {
            return Ok(None);
        };
        let candidates = others.into_iter().chain(named).chain([record.id]).collect();
        Ok(Some(reused(key, arrival, &[record.id], &sign).naming(sorted_set(candidates))))
    }

    fn other_record_in_key(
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

    /// None if nothing has changed that could tell of another thing.
    pub(super) fn change_in(
        &mut self,
        arrival: &Arrival<'a, '_>,
        key: &EntityKey,
        record: &Record,
        place: usize,
        is_doubted: bool,
    ) -> Result<Option<Change>, Fault> {
        let (domain, replica) = (arrival.domain, &record.replicas[place]);
        let with_values;
        let arrival = if arrival.entity.intent == Intent::Delete {
            // A row for which `deleted` holds still has its values, and they may be a stranger's.
            let mut raw = arrival.entity.raw.clone();
            raw.0.retain(|(name, _)| !matches!(name.as_str(), "_op" | "_merged_into"));
            let entity = Cow::Owned(Entity::read(domain, arrival.source, raw));
            with_values = Arrival::new(domain, arrival.source, entity, arrival.transaction);
            &with_values
        } else {
            arrival
        };
        let could_tell = |field| is_doubted || domain.learned.is_some() || is_match_key(domain, field);
        if !arrival.differs_from(replica, could_tell) {
            return Ok(None);
        }
        let mut before = self.held_values(domain, replica)?;
        // A pair with a mistyped ID has no view. Whoever is given that ID later must still look like the record.
        if before.is_empty() && replica.link().and_then(|link| link.row).is_some_and(|row| row.is_missing) {
            before = record.values().map(|(field, value)| (field, value.clone())).collect();
        }
        let (mut after, mut news) = (before.clone(), Vec::new());
        for reading in self.read_news(arrival, key, record, replica, Blanks::Clear)? {
            // To come round to the record's own value is no sign of anything.
            if let Some(value) = reading.news().filter(|&value| value != record.value(reading.field.id)) {
                after.set(reading.field.id, value.clone());
                news.push(reading.field.id);
            }
        }
        Ok((!news.is_empty()).then_some(Change { before, after, news }))
    }

    pub(super) fn matches_itself(&self, domain: &Domain, record: &Record, change: &Change) -> bool {
        domain.rules.iter().any(|rule| self.is_itself_by(&rule.condition, record, change))
    }

    fn is_itself_by(&self, condition: &Condition, record: &Record, change: &Change) -> bool {
        self.holds_between(condition, &change.after, &change.before)
            || self.holds_between(condition, &change.after, record)
    }

    /// The source's other records that the entity has come to match. As in matching, the first rule that finds
    /// anything decides: a person who keeps their email is still that person, though they now share a phone.
    pub(super) fn now_matching(
        &mut self,
        arrival: &Arrival<'a, '_>,
        key: &EntityKey,
        record: &Record,
        change: &Change,
    ) -> Result<Vec<RecordId>, Fault> {
        let domain = arrival.domain;
        for (place, rule) in domain.rules.iter().enumerate() {
            if self.is_itself_by(&rule.condition, record, change) {
                return Ok(Vec::new());
            }
            let mut others = Vec::new();
            for hash in
                entity_keys(self.model, (place, &rule.condition), key.source, &change.after, Search::AsItIs)
            {
                for id in self.set.filed(Space::Match.key(domain.id, hash))? {
                    let other = self.set.record(RecordId(id))?;
                    let matches = |values| self.holds_between(&rule.condition, values, &*other);
                    if other.id != record.id && matches(&change.after) && !matches(&change.before) {
                        others.extend(self.is_another_of_source(key, &other)?.then_some(other.id));
                    }
                }
            }
            if !others.is_empty() {
                return Ok(sorted_set(others));
            }
        }
        // Scoring is dear, so it is kept for an entity of which most has changed.
        if domain.learned.is_none() || !change.is_mostly_replaced() {
            return Ok(Vec::new());
        }
        let scored = match self.find_by_scores(arrival, key, &change.after)? {
            Ok(Found::Matched(other, _)) => vec![other.id],
            Err(problem) if problem.cause == Cause::PossibleDuplicate => problem.candidates,
            _ => Vec::new(),
        };
        let mut others = Vec::new();
        for &id in scored.iter().filter(|_| !scored.contains(&record.id)) {
            let other = self.set.record(id)?;
            others.extend(self.is_another_of_source(key, &other)?.then_some(id));
        }
        Ok(others)
    }

    /// In a reloaded table, an earlier row of the same read may have cost that record its link already.
    fn is_another_of_source(&mut self, key: &EntityKey, other: &Record) -> Result<bool, Fault> {
        if !other.is_live() || other.is_apart_from(key.source, &key.key) {
            return Ok(false);
        }
        Ok(other.links_of(key.source).next().is_some()
            || self.entries_naming(other, key)?.iter().any(|entry| entry.problem.cause == Cause::IdReused))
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
