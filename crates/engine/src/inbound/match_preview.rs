//! Which records an entity would be taken for. Nothing is changed.

use std::sync::Arc;

use crosstie_model::{Domain, RecordId, Source, Text};

use super::{Entity, IncomingEntity, find::MatchResult};
use crate::{Engine, EngineError, Likeness, LinkOrigin, Problem, Record, matching::likenesses};

const MOST_HITS: usize = 10;

#[derive(Debug, Default)]
pub struct MatchPreview {
    /// The entity has a link. Its one hit is then its own record.
    pub is_linked: bool,
    /// The description of the rule that found the hits.
    pub rule: Option<Text>,
    pub hits: Vec<MatchHit>,
    /// Why it would not simply be linked or created. This names all the candidates, however many.
    pub problem: Option<Problem>,
}

#[derive(Debug)]
pub struct MatchHit {
    pub record: Arc<Record>,
    /// The source has another entity on it, and may not have two.
    pub is_taken: bool,
    pub likenesses: Vec<Likeness>,
}

impl<'a> Engine<'a> {
    /// The records that an entity's link, key or valid values point to. These may disagree.
    pub fn possible_records(
        &mut self,
        domain: &'a Domain,
        source: &'a Source,
        entity: &Entity,
    ) -> Result<Vec<RecordId>, EngineError> {
        let incoming = IncomingEntity::hypothetical(domain, source, entity);
        let Some(key) = incoming.key() else { return Ok(Vec::new()) };
        let records = |found| match found {
            Ok(MatchResult::Linked(record, _) | MatchResult::Matched(record, _)) => vec![record.id],
            Ok(MatchResult::Nothing) => Vec::new(),
            Err(Problem { candidates, .. }) => candidates,
        };
        let found = [self.find(&incoming, &key)?, self.find_by_values(&incoming, &key)?];
        let named = entity.record.as_ref().and_then(|id| id.parse().ok());
        Ok(found.into_iter().flat_map(records).chain(named).collect())
    }

    pub fn preview_match(
        &mut self,
        domain: &'a Domain,
        source: &'a Source,
        entity: &Entity,
    ) -> Result<MatchPreview, EngineError> {
        let incoming = IncomingEntity::hypothetical(domain, source, entity);
        let (Some(key), None) = (incoming.key(), entity.problems.first()) else {
            return Ok(MatchPreview { problem: entity.problems.first().cloned(), ..MatchPreview::default() });
        };
        let mut preview = MatchPreview::default();
        let (records, rule) = match self.find(&incoming, &key)? {
            Ok(MatchResult::Nothing) => (Vec::new(), None),
            Ok(MatchResult::Linked(record, _)) => {
                preview.is_linked = true;
                (vec![record], None)
            }
            Ok(MatchResult::Matched(record, LinkOrigin::Matched(words))) => {
                (vec![record], domain.rules.iter().find(|rule| rule.description == words.as_str()))
            }
            Ok(MatchResult::Matched(record, _)) => (vec![record], None),
            Err(problem) => {
                let Problem { candidates, rule, .. } = preview.problem.insert(problem);
                let records = candidates.iter().take(MOST_HITS).map(|&id| self.set.record(id));
                (records.collect::<Result<_, _>>()?, rule.and_then(|index| domain.rules.get(index)))
            }
        };
        let values = self.values_to_match(domain, source.id, entity)?;
        let hit = |record: Arc<Record>| MatchHit {
            is_taken: !preview.is_linked && !record.is_open_to(source),
            likenesses: rule.map(|rule| likenesses(&rule.condition, &values, &*record)).unwrap_or_default(),
            record,
        };
        let hits = records.into_iter().map(hit).collect();
        Ok(MatchPreview { hits, rule: rule.map(|rule| rule.description.as_str().into()), ..preview })
    }
}
