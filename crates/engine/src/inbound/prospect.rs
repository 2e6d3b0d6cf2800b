//! Which records an entity would be taken for. Nothing is changed.

use std::sync::Arc;

use crosstie_model::{Domain, RecordId, Source, Text};

use super::{Arrival, Entity, find::Found};
use crate::{Engine, Fault, Likeness, LinkOrigin, Problem, Record, matching::likenesses};

const MOST_HITS: usize = 10;

#[derive(Debug, Default)]
pub struct Prospect {
    /// Its one hit is then its own record.
    pub is_linked: bool,
    /// In plain words.
    pub rule: Option<Text>,
    pub hits: Vec<Hit>,
    /// Why it would not simply be linked or created. This names all the candidates, however many.
    pub problem: Option<Problem>,
}

#[derive(Debug)]
pub struct Hit {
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
    ) -> Result<Vec<RecordId>, Fault> {
        let arrival = Arrival::hypothetical(domain, source, entity);
        let Some(key) = arrival.key() else { return Ok(Vec::new()) };
        let records = |found| match found {
            Ok(Found::Linked(record, _) | Found::Matched(record, _)) => vec![record.id],
            Ok(Found::Nothing) => Vec::new(),
            Err(Problem { candidates, .. }) => candidates,
        };
        let found = [self.find(&arrival, &key)?, self.find_by_values(&arrival, &key)?];
        let named = entity.record.as_ref().and_then(|id| id.parse().ok());
        Ok(found.into_iter().flat_map(records).chain(named).collect())
    }

    pub fn prospect(
        &mut self,
        domain: &'a Domain,
        source: &'a Source,
        entity: &Entity,
    ) -> Result<Prospect, Fault> {
        let arrival = Arrival::hypothetical(domain, source, entity);
        let (Some(key), None) = (arrival.key(), entity.problems.first()) else {
            return Ok(Prospect { problem: entity.problems.first().cloned(), ..Prospect::default() });
        };
        let mut prospect = Prospect::default();
        let (records, rule) = match self.find(&arrival, &key)? {
            Ok(Found::Nothing) => (Vec::new(), None),
            Ok(Found::Linked(record, _)) => {
                prospect.is_linked = true;
                (vec![record], None)
            }
            Ok(Found::Matched(record, LinkOrigin::Matched(words))) => {
                (vec![record], domain.rules.iter().find(|rule| rule.description == words.as_str()))
            }
            Ok(Found::Matched(record, _)) => (vec![record], None),
            Err(problem) => {
                let Problem { candidates, rule, .. } = prospect.problem.insert(problem);
                let records = candidates.iter().take(MOST_HITS).map(|&id| self.set.record(id));
                (records.collect::<Result<_, _>>()?, rule.and_then(|place| domain.rules.get(place)))
            }
        };
        let values = self.values_to_match(domain, source.id, entity)?;
        let hit = |record: Arc<Record>| Hit {
            is_taken: !prospect.is_linked && !record.is_open_to(source),
            likenesses: rule.map(|rule| likenesses(&rule.condition, &values, &*record)).unwrap_or_default(),
            record,
        };
        let hits = records.into_iter().map(hit).collect();
        Ok(Prospect { hits, rule: rule.map(|rule| rule.description.as_str().into()), ..prospect })
    }
}
