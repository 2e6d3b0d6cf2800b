//! How a linked entity differs from what its ID stood for, and which records it has come to match.

use std::borrow::Cow;

use crosstie_model::{Condition, Domain, FieldId, FieldUpdate, Fields, Model, RecordId};

use super::holds_between;
use super::is_match_key;
use crate::{
    Cause, Engine, EngineError, EntityKey, Record, Replica,
    inbound::{Entity, IncomingEntity, Intent, find::MatchResult, news::BlankPolicy},
    matching::{Search, until_enough},
};

/// How a linked entity differs from what its source held under that ID until now.
pub(super) struct EntityChange {
    /// What the source held, and what it holds now, in the record's terms.
    before: Fields,
    after: Fields,
    /// The fields in which the entity has news.
    news: Vec<FieldId>,
}

impl EntityChange {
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

    /// It keeps all its values besides its match keys, and the other record has another value in one of them.
    pub(super) fn is_unlike_in_the_rest(&self, domain: &Domain, other: &Record) -> bool {
        let mut rest =
            self.before.iter().filter(|(field, value)| !value.is_empty() && !is_match_key(domain, *field));
        self.keeps_the_rest(domain)
            && rest.any(|(field, value)| !other.value(field).is_empty() && other.value(field) != value)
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

impl IncomingEntity<'_, '_> {
    /// Whether it differs from what its source held in one of these fields. This is cheap, and rules most edits out.
    fn differs_from(&self, replica: &Replica, is_wanted: impl Fn(FieldId) -> bool) -> bool {
        let differs = |(field, given): (FieldId, &FieldUpdate)| {
            let held = replica.view().value(field);
            is_wanted(field) && given.over(held) != *held
        };
        self.entity.fields.iter().any(differs)
    }

    /// Whether it changes a field that a match rule compares. It will then be compared with other records, which
    /// are worth prefetching.
    pub(in crate::inbound) fn changes_match_key(&self, key: &EntityKey, record: &Record) -> bool {
        let replica = record.replica_index(key.source, &key.key).map(|index| &record.replicas[index]);
        replica.is_some_and(|replica| self.differs_from(replica, |field| is_match_key(self.domain, field)))
    }
}

impl<'a> Engine<'a> {
    /// How the entity has changed. It is None if nothing has changed that could show it to be another thing.
    pub(super) fn change_in(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        key: &EntityKey,
        record: &Record,
        index: usize,
        is_doubted: bool,
    ) -> Result<Option<EntityChange>, EngineError> {
        let (domain, replica) = (incoming.domain, &record.replicas[index]);
        let with_values;
        let incoming = if incoming.entity.intent == Intent::Delete {
            // A row for which `deleted` holds still has its values, and they may be a stranger's.
            let mut raw = incoming.entity.raw.clone();
            raw.0.retain(|(name, _)| !matches!(name.as_str(), "_op" | "_merged_into"));
            let entity = Cow::Owned(Entity::read(domain, incoming.source, raw));
            with_values = IncomingEntity::new(domain, incoming.source, entity, incoming.number);
            &with_values
        } else {
            incoming
        };
        let could_tell = |field| is_doubted || domain.learned.is_some() || is_match_key(domain, field);
        if !incoming.differs_from(replica, could_tell) {
            return Ok(None);
        }
        let mut before = self.held_values(domain, replica)?;
        // A link that was made from a mistyped ID has no view. A row that is given that ID later is compared with
        // the record instead.
        if before.is_empty() && replica.row_evidence().is_some_and(|row| row.is_missing) {
            before = record.fields();
        }
        let (mut after, mut news) = (before.clone(), Vec::new());
        for reading in self.read_news(incoming, key, record, replica, BlankPolicy::Clear)? {
            // A row that still has its value from before an unconfirmed write may only have refused that write.
            if replica
                .unconfirmed
                .get(reading.field.id)
                .is_some_and(|earlier| earlier.contains(&reading.theirs))
            {
                continue;
            }
            // A change to the value that the record has already is no sign of another thing either.
            if let Some(value) = reading.news().filter(|&value| value != record.value(reading.field.id)) {
                after.set(reading.field.id, value.clone());
                news.push(reading.field.id);
            }
        }
        Ok((!news.is_empty()).then_some(EntityChange { before, after, news }))
    }

    /// The other records that the entity has come to match. As in matching, the first rule that finds
    /// anything decides: a person who keeps their email is still that person, though they now share a phone.
    pub(super) fn now_matching(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        key: &EntityKey,
        record: &Record,
        change: &EntityChange,
    ) -> Result<Vec<RecordId>, EngineError> {
        let domain = incoming.domain;
        let is_survivor = record
            .replica_index(key.source, &key.key)
            .is_some_and(|at| record.replicas[at].is_unread_survivor());
        let is_strong =
            is_survivor || incoming.entity.via.is_some() && change.replaces_more_than_keys(domain);
        for (index, rule) in domain.rules.iter().enumerate() {
            if is_itself_by(self.model, &rule.condition, record, change) {
                return Ok(Vec::new());
            }
            let (ids, mut others) = (
                self.rule_candidates((domain, index), key.source, &change.after, Search::AsItIs)?,
                Vec::new(),
            );
            self.each_record(&ids, |engine, other| {
                let matches = |values| holds_between(engine.model, &rule.condition, values, &*other);
                if other.id != record.id && matches(&change.after) && !matches(&change.before) {
                    others.extend(engine.is_rival_for_id(key, &other, is_strong)?.then_some(other.id));
                }
                Ok(until_enough(others.len()))
            })?;
            if !others.is_empty() {
                return Ok(others);
            }
        }
        // Scoring is slow, so it is done only for an entity in which most values have changed.
        if domain.learned.is_none() || !change.is_mostly_replaced() {
            return Ok(Vec::new());
        }
        let scored = match self.find_by_scores(incoming, key, &change.after)? {
            Ok(MatchResult::Matched(other, _)) => vec![other.id],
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

    /// Whether matching this other record suggests that the entity's ID has changed hands.
    ///
    /// It does if the source has another entity on that record, or had one until an earlier row of a reloaded table
    /// cost it the link. If only other sources have the record, a corrected email alone may match it. `is_strong`
    /// must then give a further sign: other values have changed too, or the entity is not the row that the link was
    /// made for.
    fn is_rival_for_id(
        &mut self,
        key: &EntityKey,
        other: &Record,
        is_strong: bool,
    ) -> Result<bool, EngineError> {
        if !other.is_live() || other.is_separated_from(key.source, &key.key) {
            return Ok(false);
        }
        Ok(is_strong
            || other.links_of(key.source).next().is_some()
            || self.entries_naming(other, key)?.iter().any(|entry| entry.problem.cause == Cause::IdReused))
    }
}

fn is_itself_by(model: &Model, condition: &Condition, record: &Record, change: &EntityChange) -> bool {
    holds_between(model, condition, &change.after, &change.before)
        || holds_between(model, condition, &change.after, record)
}

pub(super) fn matches_itself(model: &Model, domain: &Domain, record: &Record, change: &EntityChange) -> bool {
    domain.rules.iter().any(|rule| is_itself_by(model, &rule.condition, record, change))
}
