//! Which record an entity is: by its link, by the record that it names, or by the match rules.

use std::sync::Arc;

use crosstie_model::{Domain, Fields, MatchRule, Model, RecordId, SourceId, Value};

use super::{Entity, IncomingEntity, Intent, shown_text};
use crate::{
    Cause, Engine, EngineError, EntityKey, IndexKey, Life, LinkOrigin, Placement, Problem, Record, Replica,
    Space,
    inbound::scored::learned_keys,
    index::sorted_set,
    matching::{
        Comparison, Search, Truth, Values, entity_keys,
        learned::{echo_key, profile},
        reference_paths, until_enough,
    },
    references::{Target, is_pending, only_live, references_in},
};

/// A message lists no more candidates than this.
const NAMED_IN_MESSAGE: usize = 5;
/// The most entities of one source that rules may link to one record. A record is one row, so each change to one
/// link rewrites them all.
const MOST_LINKS: usize = 1000;

pub(super) enum MatchResult {
    /// With the index of the entity's replica.
    Linked(Arc<Record>, usize),
    Matched(Arc<Record>, LinkOrigin),
    Nothing,
}

impl<'a> Engine<'a> {
    pub(super) fn find(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        key: &EntityKey,
    ) -> Result<Result<MatchResult, Problem>, EngineError> {
        if let Some((record, index)) = self.linked(key)? {
            return Ok(Ok(MatchResult::Linked(record, index)));
        }
        match incoming.decision.placement {
            Placement::NewRecord => return Ok(Ok(MatchResult::Nothing)),
            Placement::On(id) if let Some(record) = self.unpurged_survivor(id)? => {
                return Ok(Ok(MatchResult::Matched(record, LinkOrigin::Chosen)));
            }
            Placement::On(_) | Placement::ByRules => {}
        }
        if let Some(found) = self.find_marked_row(incoming, key)? {
            return Ok(found);
        }
        if let Some(named) = &incoming.entity.record {
            let id = named.parse().ok().filter(|id: &RecordId| id.domain() == incoming.domain.id);
            let given_out = 1..=self.set.ledger(key.domain).serials.records;
            match id.map(|id| self.set.survivor(id)).transpose()?.flatten() {
                Some(record) if record.is_separated_from(key.source, &key.key) => {}
                Some(record) if record.life != Life::Purged => {
                    return Ok(choose(incoming, vec![record], LinkOrigin::Named));
                }
                // After a domain has been cleared, sources still hold the old record IDs. Such an ID is ignored,
                // and the rules decide.
                None if id.is_some_and(|id| given_out.contains(&id.serial())) => {}
                _ => {
                    let (named, domain) = (shown_text(named), &incoming.domain.name);
                    let message = format!(
                        "`_record` is {named}, which is no record of {domain}. Correct it, or leave it out."
                    );
                    return Ok(Err(Problem::in_field(Cause::InvalidValue, "_record", message)));
                }
            }
        }
        match self.find_by_values(incoming, key)? {
            Ok(MatchResult::Nothing) if let Some(problem) = self.doubt_of_key(incoming)? => Ok(Err(problem)),
            Ok(MatchResult::Nothing) => self.find_by_former_link(incoming, key),
            found => Ok(found),
        }
    }

    /// The record that an ID stands for after any merges, unless it has been purged.
    pub(crate) fn unpurged_survivor(&mut self, id: RecordId) -> Result<Option<Arc<Record>>, EngineError> {
        Ok(self.set.survivor(id)?.filter(|record| record.life != Life::Purged))
    }

    pub(super) fn find_by_values(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        key: &EntityKey,
    ) -> Result<Result<MatchResult, Problem>, EngineError> {
        let (domain, source) = (incoming.domain, key.source);
        if incoming.entity.intent == Intent::Create
            || !domain.has_match_rules() && !self.may_have_lost_rows(domain, source)
        {
            return Ok(Ok(MatchResult::Nothing));
        }
        let values = self.values_to_match(domain, source, &incoming.entity)?;
        let found = match self.find_by_rules(incoming, key, &values)? {
            Ok(MatchResult::Nothing) => self.find_by_lost_row(incoming, key, &values)?,
            found => found,
        };
        if !matches!(found, Ok(MatchResult::Nothing)) {
            return Ok(found);
        }
        Ok(self.check_leftover(incoming, key, &values)?.map_or(found, Err))
    }

    fn find_by_rules(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        key: &EntityKey,
        values: &Fields,
    ) -> Result<Result<MatchResult, Problem>, EngineError> {
        let mut undecided: Option<(&MatchRule, Vec<RecordId>)> = None;
        for (index, rule) in incoming.domain.rules.iter().enumerate() {
            let ids = self.rule_candidates((incoming.domain, index), key.source, values, Search::AsItIs)?;
            let (mut sure, mut unsure) = (Vec::new(), Vec::new());
            let untested = self.each_record(&ids, |engine, record| {
                let arrives_together = |target: &Target| matches!(target, Target::Link(link) if link == key || engine.entry_cycles.has_member(link));
                let comparison = Comparison { model: engine.model, entity: values, arrives_together: &arrives_together };
                match test_record(&comparison, rule, key.source, &record) {
                    _ if record.is_separated_from(key.source, &key.key) => {}
                    Truth::Yes => sure.push(record),
                    Truth::No => {}
                    truth => unsure.extend(record.is_open_to(incoming.source).then_some((record, truth))),
                }
                Ok(until_enough(sure.len()))
            })?;
            if let ([], [(only, Truth::Assumed)]) = (&sure[..], &unsure[..]) {
                sure.push(only.clone());
            }
            if let [only] = &sure[..]
                && let Some(problem) = self.check_claim(key, values, only)?
            {
                return Ok(Err(problem));
            }
            if !sure.is_empty() {
                let chosen = choose(incoming, sure, LinkOrigin::Matched(rule.description.as_str().into()));
                let chosen = chosen.and_then(|found| self.confirmed(incoming, rule, values, found));
                return Ok(chosen.map_err(|problem| Problem { rule: Some(index), ..problem }.among(untested)));
            }
            if !unsure.is_empty() {
                undecided
                    .get_or_insert((rule, Vec::new()))
                    .1
                    .extend(unsure.iter().map(|(record, _)| record.id));
            }
        }
        match undecided {
            Some((rule, candidates)) => {
                Ok(Err(unresolved_match(self.model, incoming, key, values, rule, sorted_set(candidates))))
            }
            None => self.find_by_scores(incoming, key, values),
        }
    }

    /// Users of two systems may each give the code `C3` to a customer of their own, and a link would overwrite one with
    /// the other. A flow's first read is exempt, since its rows are those that the rule was chosen for.
    fn confirmed(
        &mut self,
        incoming: &IncomingEntity,
        rule: &MatchRule,
        values: &Fields,
        found: MatchResult,
    ) -> Result<MatchResult, Problem> {
        let (domain, source) = (incoming.domain, incoming.source);
        let MatchResult::Matched(record, _) = &found else { return Ok(found) };
        let comparison = Comparison { model: self.model, entity: values, arrives_together: &|_| false };
        let Some(path) = rule.confirm.iter().find(|path| comparison.differs(path, &**record)) else {
            return Ok(found);
        };
        let is_first_read = self.model.lists(domain, source)
            && self.set.ledger(domain.id).source(source.id).last_read_at.is_none();
        let is_echo = unclaimed_creates(record, source.id)
            .any(|sent| !rule.confirm.iter().any(|path| comparison.differs(path, sent)));
        if is_first_read || is_echo {
            return Ok(found);
        }
        let field = domain.field(path.field).map_or("", |field| field.name.as_str());
        let message = format!(
            "By the rule \"{}\" this may be record {}, but that has another `{field}`. Link it if they are the \
             same. Otherwise change what they share in one of the systems, or create a record for it if no system holds that unique.",
            rule.description, record.id
        );
        Err(Problem::in_field(Cause::PossibleMatch, field, message).naming(vec![record.id]))
    }

    /// An entity's valid fields in the record's terms. A reference to an entity that is being
    /// incorporated together with it stays pending, so that all of them are matched alike.
    pub(crate) fn values_to_match(
        &mut self,
        domain: &Domain,
        source: SourceId,
        entity: &Entity,
    ) -> Result<Fields, EngineError> {
        let cycles = std::mem::take(&mut self.entry_cycles);
        let found = |target: &Target, located| match target {
            Target::Link(key) if cycles.has_member(key) => None,
            _ => only_live(target, located),
        };
        let carried = domain.fields.iter().filter_map(|field| Some((field, entity.fields.get(field.id)?)));
        let values = carried
            .map(|(field, given)| {
                Ok((field.id, self.resolve_given(field, source, given, &Value::Empty, &found)?))
            })
            .collect();
        self.entry_cycles = cycles;
        values
    }

    /// Adds the index keys that [`Self::find`] will look under, for a prefetch: those of the written rules, and
    /// those of the learned one.
    pub(super) fn candidate_keys(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        written: &mut Vec<IndexKey>,
        learned: &mut Vec<IndexKey>,
    ) -> Result<(), EngineError> {
        let (domain, source) = (incoming.domain, incoming.source.id);
        if incoming.entity.intent == Intent::Upsert && self.set.has_indexed(domain.id, Space::Match) {
            let values = self.values_to_match(domain, source, &incoming.entity)?;
            written.extend(self.match_keys(domain, source, &values, Search::AsItIs));
            let lost = self.key_of_lost_rows(domain, source, &values);
            written.extend(lost.map(|hash| Space::Match.key(domain.id, hash)));
            if let Some(rule) = &domain.learned {
                learned.extend(learned_keys(domain, rule, &profile(rule, &values)));
                learned.extend(
                    echo_key(rule, incoming.source, &values).map(|hash| Space::Match.key(domain.id, hash)),
                );
            }
        }
        Ok(())
    }

    pub(crate) fn match_keys(
        &self,
        domain: &Domain,
        source: SourceId,
        values: &Fields,
        search: Search,
    ) -> Vec<IndexKey> {
        let rules = domain.rules.iter().map(|rule| &rule.condition).enumerate();
        let hashes = rules.flat_map(|rule| entity_keys(self.model, rule, source, values, search));
        hashes.map(|hash| Space::Match.key(domain.id, hash)).collect()
    }
}

/// Tests a rule against the record's values, and against those of any create to this source that has no link yet.
/// The record may have changed since the create, and its echo must still match.
fn test_record(comparison: &Comparison, rule: &MatchRule, source: SourceId, record: &Record) -> Truth {
    if unclaimed_creates(record, source).any(|sent| comparison.test(&rule.condition, sent) == Truth::Yes) {
        Truth::Yes
    } else if record.is_live() {
        comparison.test(&rule.condition, record)
    } else {
        Truth::No
    }
}

fn unclaimed_creates(record: &Record, source: SourceId) -> impl Iterator<Item = &Fields> {
    record
        .replicas
        .iter()
        .filter(move |replica| replica.source == source)
        .filter_map(Replica::unclaimed_create)
}

/// Picks the one record among those that were found, or says why a steward must choose.
pub(super) fn choose(
    incoming: &IncomingEntity,
    mut records: Vec<Arc<Record>>,
    origin: LinkOrigin,
) -> Result<MatchResult, Problem> {
    let source = incoming.source;
    let how = match &origin {
        LinkOrigin::Matched(rule) => format!("By the rule \"{rule}\""),
        LinkOrigin::Scored(scoring) => format!("By the learned matcher, with {scoring},"),
        _ => "By its `_record`".into(),
    };
    let ids = || records.iter().map(|record| record.id).collect::<Vec<_>>();
    let taken = records.iter().filter(|record| !record.is_open_to(source));
    if let Some((record, link)) =
        taken.filter_map(|record| Some((record, record.links_of(source.id).next()?))).next()
    {
        let message = format!(
            "{how} this is record {}, which is already {} in {}. Merge or remove one of the two there, \
             or link this one too, or create a record for it.",
            record.id,
            shown_text(&link.identity.id),
            source.name,
        );
        return Err(Problem::new(Cause::PossibleDuplicate, message).naming(ids()));
    }
    if let Some(full) = records.iter().find(|record| record.links_of(source.id).count() >= MOST_LINKS) {
        let message = format!(
            "{how} this is record {}, which has reached the limit of {MOST_LINKS} entities of {}. If they only share \
             a filler value, add it to the domain's placeholders. Otherwise link this one too, or create a record for it.",
            full.id, source.name,
        );
        return Err(Problem::new(Cause::PossibleDuplicate, message).naming(ids()));
    }
    if records.len() > 1 {
        let message = format!("{how} this may be {}. Link it to the right one.", listed(&ids()));
        return Err(Problem::new(Cause::MultipleMatches, message).naming(ids()));
    }
    Ok(records.pop().map_or(MatchResult::Nothing, |record| MatchResult::Matched(record, origin)))
}

pub(super) fn listed(records: &[RecordId]) -> String {
    let named: Vec<_> = records.iter().take(NAMED_IN_MESSAGE).map(RecordId::to_string).collect();
    match records.len() - named.len() {
        0 => format!("record {}", named.join(" or ")),
        more => format!("record {} or one of {more} more", named.join(", ")),
    }
}

fn unresolved_match(
    model: &Model,
    incoming: &IncomingEntity,
    key: &EntityKey,
    values: &Fields,
    rule: &MatchRule,
    candidates: Vec<RecordId>,
) -> Problem {
    let domain = incoming.domain;
    let compared: Vec<_> = reference_paths(&rule.condition).into_iter().map(|(path, _)| path.field).collect();
    let mut unresolved = None;
    let mut awaits = Vec::new();
    for field in &domain.fields {
        for (kind, reference) in references_in(field, values.of(field.id)) {
            if is_pending(reference) && (kind.enforce_incoming || compared.contains(&field.id)) {
                awaits.extend(Target::of_pending(model, kind, reference).into_link());
                unresolved = unresolved.or(compared.contains(&field.id).then_some(field));
            }
        }
    }
    awaits.retain(|awaited| awaited != key);
    let whose = if unresolved.is_some() { "this entity's" } else { "that record's" };
    let field =
        unresolved.or_else(|| domain.field(*compared.first()?)).map_or("", |field| field.name.as_str());
    let message = format!(
        "By the rule \"{}\" this may be {}, but {whose} `{field}` has not resolved yet. \
         The entity goes on by itself once it does.",
        rule.description,
        listed(&candidates),
    );
    Problem { awaits, ..Problem::in_field(Cause::MatchReferenceUnknown, field, message).naming(candidates) }
}
