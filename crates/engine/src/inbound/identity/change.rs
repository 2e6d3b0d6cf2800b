//! How a linked entity differs from what its ID stood for, and which records it has come to match.

use std::borrow::Cow;

use crosstie_model::{Condition, Domain, FieldId, FieldUpdate, Fields, RecordId};

use super::is_match_key;
use crate::{
    Cause, Engine, EntityKey, Fault, Record, Replica,
    inbound::{Arrival, Entity, Intent, find::Found, news::Blanks},
    matching::{Search, until_enough},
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

    pub(super) fn is_of_several_fields(&self) -> bool {
        self.news.len() > 1
    }

    pub(super) fn is_mostly_replaced(&self) -> bool {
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
    pub(super) fn keeps_little(&self) -> bool {
        let is_other = |&field: &FieldId| !self.after.value(field).is_empty();
        let (replaced, others) = (self.replaced().count(), self.replaced().filter(is_other).count());
        // Where nothing at all is kept, one of the three may have been emptied.
        replaced * 4 >= self.held() * 3 && others >= 3
            || replaced == self.held() && replaced >= 3 && others >= 2
    }
}

impl Arrival<'_, '_> {
    /// Whether it differs from what its source held in one of these fields. This is cheap, and rules most edits out.
    fn differs_from(&self, replica: &Replica, is_wanted: impl Fn(FieldId) -> bool) -> bool {
        let differs = |(field, given): (FieldId, &FieldUpdate)| {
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
            with_values = Arrival::new(domain, arrival.source, entity, arrival.number);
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
            before = record.fields();
        }
        let (mut after, mut news) = (before.clone(), Vec::new());
        for reading in self.read_news(arrival, key, record, replica, Blanks::Clear)? {
            // To hold what it held before a write that it may have refused is no sign of anything.
            if replica
                .unconfirmed
                .get(reading.field.id)
                .is_some_and(|earlier| earlier.contains(&reading.theirs))
            {
                continue;
            }
            // Nor is it to come round to the record's own value.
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

    /// The other records that the entity has come to match. As in matching, the first rule that finds
    /// anything decides: a person who keeps their email is still that person, though they now share a phone.
    pub(super) fn now_matching(
        &mut self,
        arrival: &Arrival<'a, '_>,
        key: &EntityKey,
        record: &Record,
        change: &Change,
    ) -> Result<Vec<RecordId>, Fault> {
        let domain = arrival.domain;
        let is_survivor =
            record.place_of(key.source, &key.key).is_some_and(|at| record.replicas[at].is_unread_survivor());
        let is_strong = is_survivor || arrival.entity.via.is_some() && change.replaces_more_than_keys(domain);
        for (place, rule) in domain.rules.iter().enumerate() {
            if self.is_itself_by(&rule.condition, record, change) {
                return Ok(Vec::new());
            }
            let (ids, mut others) = (
                self.rule_candidates((domain, place), key.source, &change.after, Search::AsItIs)?,
                Vec::new(),
            );
            self.each_record(&ids, |engine, other| {
                let matches = |values| engine.holds_between(&rule.condition, values, &*other);
                if other.id != record.id && matches(&change.after) && !matches(&change.before) {
                    others.extend(engine.is_rival_for_id(key, &other, is_strong)?.then_some(other.id));
                }
                Ok(until_enough(others.len()))
            })?;
            if !others.is_empty() {
                return Ok(others);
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
            others.extend(self.is_rival_for_id(key, &other, is_strong)?.then_some(id));
        }
        Ok(others)
    }

    /// A record that the source has another entity of counts, even if an earlier row of a reloaded table has cost it
    /// that link. One that only other sources have needs a further sign, since a corrected email alone may match it:
    /// other changed values, or that the entity is another row than the link was made for.
    fn is_rival_for_id(&mut self, key: &EntityKey, other: &Record, is_strong: bool) -> Result<bool, Fault> {
        if !other.is_live() || other.is_apart_from(key.source, &key.key) {
            return Ok(false);
        }
        Ok(is_strong
            || other.links_of(key.source).next().is_some()
            || self.entries_naming(other, key)?.iter().any(|entry| entry.problem.cause == Cause::IdReused))
    }
}
