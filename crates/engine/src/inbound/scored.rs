//! Finds an entity's record with the learned matcher. A clear match is linked, a doubtful one is quarantined, and
//! anything else makes a new record.

use std::sync::Arc;

use crosstie_match::{MAX_BLOCK_SIZE, Profile, shortlist};
use crosstie_model::{Bridges, Domain, Fields, LearnedRule, RecordId, Source, SourceId};

use super::{
    IncomingEntity,
    find::{MatchResult, choose, listed},
};
use crate::{
    Cause, Engine, EngineError, EntityKey, Entry, IndexKey, LinkOrigin, Probe, Problem, Record, Replica,
    ReplicaState, Scoring, Space, Stamp,
    index::sorted_set,
    matching::learned::{self, Member},
};

/// Two records that score within this of each other are for a steward to choose between.
const TIE: f32 = 1.0;
const MOST_NAMED: usize = 5;

#[derive(Clone)]
struct Candidate {
    record: Arc<Record>,
    members: Arc<[Member]>,
}

/// Records as a learned matcher sees them. Profiles are slow to make, and similar entities ask for the same ones.
#[derive(Default)]
pub(crate) struct CandidateCache(foldhash::HashMap<RecordId, Candidate>);

impl CandidateCache {
    /// Saving a record replaces its `Arc`, so an outdated profile is never returned.
    fn get(&mut self, rule: &LearnedRule, record: Arc<Record>) -> Candidate {
        if let Some(known) = self.0.get(&record.id).filter(|known| Arc::ptr_eq(&known.record, &record)) {
            return known.clone();
        }
        let candidate = Candidate { members: learned::members(rule, &record).into(), record };
        self.0.insert(candidate.record.id, candidate.clone());
        candidate
    }
}

impl Candidate {
    fn profiles(&self) -> Vec<&Profile> {
        self.members.iter().map(|member| &member.profile).collect()
    }

    /// Whether the entity would suit the rest of the record better than the one that its source has there.
    fn prefers(&self, rule: &LearnedRule, source: SourceId, entity: &Profile) -> bool {
        let of = |is_own: bool| {
            let members = self
                .members
                .iter()
                .filter(|member| member.source.is_some_and(|its| (its == source) == is_own));
            members.map(|member| &member.profile).collect::<Vec<_>>()
        };
        let (present, rest) = (of(true), of(false));
        !present.is_empty()
            && !rest.is_empty()
            && rule.matcher.score(&[entity], &rest) > rule.matcher.score(&present, &rest)
    }
}

impl Record {
    /// Whether a merge would move something that a destination has been sent, or that a steward has decided.
    fn is_immovable(&self) -> bool {
        let was_sent = |replica: &Replica| match replica.state() {
            ReplicaState::Linked(link) | ReplicaState::Deleted(link) => {
                matches!(link.origin, LinkOrigin::Acknowledged | LinkOrigin::Chosen)
                    || replica.view().iter().any(|(field, held)| held != link.given.value(field))
            }
            _ => !replica.is_absent(),
        };
        self.slots.iter().any(|(_, slot)| slot.source == SourceId::STEWARD)
            || self.replicas.iter().any(|replica| replica.outbox.in_flight.is_some() || was_sent(replica))
    }

    fn was_separated_from(&self, other: &Self) -> bool {
        let parts = |a: &Self, b: &Self| b.link_keys().any(|(source, key)| a.is_separated_from(source, &key));
        parts(self, other) || parts(other, self)
    }

    /// Whether a source that may have only one entity in a record has one in each.
    fn clashes_with(&self, other: &Self, domain: &Domain) -> bool {
        domain.sources.iter().any(|source| !self.is_open_to(source) && !other.is_open_to(source))
    }
}

impl<'a> Engine<'a> {
    pub(super) fn find_by_scores(
        &mut self,
        incoming: &IncomingEntity<'a, '_>,
        key: &EntityKey,
        values: &Fields,
    ) -> Result<Result<MatchResult, Problem>, EngineError> {
        let (domain, source) = (incoming.domain, incoming.source);
        let Some(rule) = &domain.learned else { return Ok(Ok(MatchResult::Nothing)) };
        if let Some(record) = self.sent_as(domain, source, key, values)? {
            return Ok(choose(
                incoming,
                vec![record],
                LinkOrigin::Matched("the values that it was sent".into()),
            ));
        }
        let entity = learned::profile(rule, values);
        let mut records = self.shortlist(domain, rule, &entity)?;
        records.retain(|record| !record.is_separated_from(key.source, &key.key));
        let ranked = self.rank(domain, source, &entity, records);
        Ok(if ranked.is_empty() {
            Ok(MatchResult::Nothing)
        } else {
            choose_by_score(incoming, rule, &entity, &ranked)
        })
    }

    /// The record whose unlinked create carried exactly these values. The echo of a create is that record, however
    /// low it would score and however many others are like it.
    fn sent_as(
        &mut self,
        domain: &Domain,
        source: &Source,
        key: &EntityKey,
        values: &Fields,
    ) -> Result<Option<Arc<Record>>, EngineError> {
        let Some(hash) = domain.learned.as_ref().and_then(|rule| learned::echo_key(rule, source, values))
        else {
            return Ok(None);
        };
        let mut after = Some(0);
        while let Some(probe) = after.map(|after| Probe { key: Space::Match.key(domain.id, hash), after }) {
            let Some(page) = self.set.pages(&[probe], MAX_BLOCK_SIZE)?.pop() else { break };
            for id in page.items {
                let record = self.set.record(RecordId(id))?;
                if learned::echo_keys(domain, &record).any(|its| its == hash)
                    && !record.is_separated_from(key.source, &key.key)
                {
                    return Ok(Some(record));
                }
            }
            after = page.more_after;
        }
        Ok(None)
    }

    /// The records that score high enough to be reviewed, with their scores, the best first.
    fn rank(
        &mut self,
        domain: &Domain,
        source: &Source,
        entity: &Profile,
        records: Vec<Arc<Record>>,
    ) -> Vec<(f32, Candidate)> {
        let Some(rule) = &domain.learned else { return Vec::new() };
        let mut ranked = Vec::new();
        for record in records.into_iter().filter(|record| record.is_live()) {
            let candidate = self.candidates.get(rule, record);
            let score = rule.matcher.score(&[entity], &candidate.profiles());
            let is_taken = rule.matcher.across_sources && !candidate.record.is_open_to(source);
            if score >= domain.thresholds.review_from
                && !candidate.members.is_empty()
                && (!is_taken || candidate.prefers(rule, source.id, entity))
            {
                ranked.push((score, candidate));
            }
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked
    }

    pub(super) fn shortlist(
        &mut self,
        domain: &Domain,
        rule: &LearnedRule,
        entity: &Profile,
    ) -> Result<Vec<Arc<Record>>, EngineError> {
        let blocks = self.set.lookup_ids_up_to(&learned_keys(domain, rule, entity), MAX_BLOCK_SIZE)?;
        let ids: Vec<_> =
            shortlist(blocks.iter().map(Vec::as_slice), |_| true).into_iter().map(RecordId).collect();
        self.set.prefetch_records(ids.iter().copied())?;
        ids.into_iter().map(|id| self.set.record(id)).collect()
    }

    pub(super) fn merge_bridged(
        &mut self,
        domain: &Domain,
        survivor: RecordId,
        losers: &[RecordId],
        stamp: Stamp,
    ) -> Result<(), EngineError> {
        for &loser in losers {
            let (survivor, loser) = (self.set.record(survivor)?, self.set.record(loser)?);
            self.merge_records(domain, &survivor, &loser, stamp)?;
        }
        Ok(())
    }

    /// Records a steward's decision that the entity is none of its candidates. No later entity may then merge their
    /// records automatically, and the next fit learns from the decision.
    pub(super) fn separate_from_candidates(
        &mut self,
        domain: &Domain,
        entry: &Entry,
        key: &EntityKey,
    ) -> Result<(), EngineError> {
        for &id in entry.problem.candidates.iter().filter(|_| domain.learned.is_some()) {
            if let Some(record) = self
                .set
                .survivor(id)?
                .filter(|record| record.is_live() && !record.is_separated_from(key.source, &key.key))
            {
                let mut record = Record::clone(&record);
                record.separated.push((key.source, key.key.clone()));
                self.save_bookkeeping(domain, record)?;
            }
        }
        Ok(())
    }
}

/// Decides among the candidates, of which there is at least one. If the entity shows that several are the same
/// thing, they are bridged, which means merged.
fn choose_by_score(
    incoming: &IncomingEntity,
    rule: &LearnedRule,
    entity: &Profile,
    ranked: &[(f32, Candidate)],
) -> Result<MatchResult, Problem> {
    let (domain, (best_score, best)) = (incoming.domain, &ranked[0]);
    let scoring =
        |candidate: &Candidate| Scoring::of(rule, &rule.matcher.explain(&[entity], &candidate.profiles()));
    let ids = |candidates: &[&Candidate]| {
        candidates.iter().take(MOST_NAMED).map(|one| one.record.id).collect::<Vec<_>>()
    };
    let waits = |cause, candidates: &[&Candidate], remedy: &str| {
        let message = format!(
            "By the learned matcher this may be {}. The best has {}. {remedy}",
            listed(&ids(candidates)),
            scoring(best)
        );
        Err(Problem::new(cause, message).naming(ids(candidates)))
    };
    if *best_score < domain.thresholds.link_from {
        let all: Vec<_> = ranked.iter().map(|(_, candidate)| candidate).collect();
        return waits(Cause::PossibleMatch, &all, "Link it if they are the same, or create a record for it.");
    }
    let (mut same, mut tied) = (vec![best], vec![best]);
    for (score, other) in ranked[1..].iter().filter(|(score, other)| {
        *score >= domain.thresholds.link_from && other.record.is_open_to(incoming.source)
    }) {
        let may_join = same.iter().all(|one| {
            !one.record.was_separated_from(&other.record) && !one.record.clashes_with(&other.record, domain)
        });
        let ours: Vec<_> = [entity].into_iter().chain(same.iter().flat_map(|one| one.profiles())).collect();
        if may_join && rule.matcher.score(&ours, &other.profiles()) >= domain.thresholds.link_from {
            same.push(other);
        } else if best_score - score < TIE {
            tied.push(other);
        }
    }
    if best.record.is_open_to(incoming.source) {
        if tied.len() > 1 {
            return waits(Cause::MultipleMatches, &tied, "Link it to the right one.");
        }
        // The record that cannot be moved becomes the survivor.
        same.sort_by_key(|one| !one.record.is_immovable());
        if same.get(1).is_some_and(|second| {
            domain.thresholds.bridges == Bridges::Propose || second.record.is_immovable()
        }) {
            return waits(
                Cause::MultipleMatches,
                &same,
                "They seem to be one thing: merge them, and it follows. Or link it to the right one.",
            );
        }
    }
    let bridged = same[1..].iter().map(|one| one.record.id).collect();
    choose(
        incoming,
        vec![same[0].record.clone()],
        LinkOrigin::Scored(Scoring { bridged, ..scoring(best) }.into()),
    )
}

pub(super) fn learned_keys(domain: &Domain, rule: &LearnedRule, entity: &Profile) -> Vec<IndexKey> {
    sorted_set(learned::keys(rule, entity)).into_iter().map(|key| Space::Match.key(domain.id, key)).collect()
}

pub(crate) fn may_be_by_score(domain: &Domain, entity: &Fields, record: &Record) -> bool {
    score_against(domain, entity, record)
        .is_some_and(|scoring| scoring.total >= domain.thresholds.review_from.into())
}

/// Explains the learned matcher's score for an entity against a record. It is None if the domain has no such
/// matcher.
pub fn score_against(domain: &Domain, entity: &Fields, record: &Record) -> Option<Scoring> {
    let rule = domain.learned.as_ref()?;
    let members = learned::members(rule, record);
    let theirs: Vec<_> = members.iter().map(|member| &member.profile).collect();
    Some(Scoring::of(rule, &rule.matcher.explain(&[&learned::profile(rule, entity)], &theirs)))
}
