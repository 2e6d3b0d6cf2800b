//! The index keys by which an entity finds the records that it may match.
//!
//! Whenever a rule could hold between an entity and a record, the two share a key. They may also share one when it
//! does not hold, because every candidate is then compared in full.

use crosstie_match::{fold, soundex};
use crosstie_model::{Condition, Domain, FieldPath, Model, Reference, Similarity, SourceId, Value};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Purpose, Values, compare::holds_value, learned, text_of};
use crate::{
    Record,
    index::sorted_set,
    references::{Target, is_pending},
};

/// The hash of a condition that narrows nothing down.
const ANYTHING: u64 = 0;

#[derive(Clone, Copy, PartialEq)]
enum KeySide {
    Entity,
    Record,
}

/// The families of keys that one rule has.
#[derive(Clone, Copy)]
enum KeyFamily {
    /// Keys made from all of the rule's conditions.
    Exact,
    /// Keys made from all conditions but those on references, for the records that this source could still link to.
    /// They find the candidates when a reference is pending on either side.
    Linkable { by: SourceId, pending: bool },
    /// Keys made without references too, for the source's entities in quarantine.
    Quarantined(SourceId),
}

fn mix(a: u64, b: u64) -> u64 {
    xxh3_64_with_seed(&b.to_le_bytes(), a)
}

struct KeyBuilder<'k> {
    model: &'k Model,
    values: &'k dyn Values,
    side: KeySide,
    purpose: Purpose,
}

impl KeyBuilder<'_> {
    fn emit(&self, rule: usize, condition: &Condition, family: KeyFamily, each: &mut dyn FnMut(i64)) {
        let (tag, with_references) = match family {
            KeyFamily::Exact => (0, true),
            KeyFamily::Linkable { by, pending } => ((1 + u64::from(pending)) << 16 | u64::from(by.0), false),
            KeyFamily::Quarantined(source) => (3 << 16 | u64::from(source.0), false),
        };
        for hash in self.hashes(condition, with_references) {
            each(mix((rule as u64) << 32 | tag, hash) as i64);
        }
    }

    fn at(&self, path: &FieldPath) -> Vec<&Value> {
        self.purpose.values(self.values, path)
    }

    fn path<'p>(&self, field: &'p FieldPath, against: &'p FieldPath) -> &'p FieldPath {
        if self.side == KeySide::Entity { field } else { against }
    }

    /// One hash for each way in which the condition might hold; none if it cannot.
    fn hashes(&self, condition: &Condition, with_references: bool) -> Vec<u64> {
        let mut hashes: Vec<u64> = match condition {
            Condition::Same { field, against, .. } => {
                let path = self.path(field, against);
                self.at(path).into_iter().map(|value| self.hash(path, value, with_references)).collect()
            }
            Condition::Similar { field, against, method, .. } => {
                let hash = |value| match method {
                    Similarity::Soundex => xxh3_64(soundex(&text_of(value)).as_bytes()),
                    _ => ANYTHING,
                };
                self.at(self.path(field, against)).into_iter().map(hash).collect()
            }
            // Whether a text counts as empty depends on the placeholders, and stored keys must not.
            Condition::Equals { value: Value::Empty, .. } if self.purpose == Purpose::Filing => {
                vec![ANYTHING]
            }
            Condition::Equals { field, value } => {
                holds_value(self.values, field, value).then_some(ANYTHING).into_iter().collect()
            }
            Condition::Not(_) => vec![ANYTHING],
            Condition::Any(conditions) => (conditions.iter().zip(1..))
                .flat_map(|(each, index)| {
                    self.hashes(each, with_references).into_iter().map(move |hash| mix(index, hash))
                })
                .collect(),
            Condition::All(conditions) => self.product(conditions, with_references),
        };
        hashes.sort_unstable();
        hashes.dedup();
        hashes
    }

    /// The hashes of conditions that must all hold. Of those that can have several hashes, only the first counts.
    /// Otherwise two lists of 100 values would give 10,000 keys.
    fn product(&self, conditions: &[Condition], with_references: bool) -> Vec<u64> {
        let mut product = vec![ANYTHING];
        let mut branched = false;
        for condition in conditions {
            let hashes = self.hashes(condition, with_references);
            let branches = branches(condition);
            if hashes.is_empty() || !(branches && branched) {
                product = product.iter().flat_map(|&a| hashes.iter().map(move |&b| mix(a, b))).collect();
            }
            branched |= branches;
        }
        product
    }

    fn hash(&self, path: &FieldPath, value: &Value, with_references: bool) -> u64 {
        match (value, &path.reference) {
            (Value::Reference(_), _) if !with_references => ANYTHING,
            (Value::Reference(Reference::Record(id)), _) => id.0 as u64,
            (Value::Reference(pending), Some(kind)) => match Target::of_pending(self.model, kind, pending) {
                Target::Nothing => xxh3_64(text_of(value).as_bytes()),
                target => target.hashed() as u64,
            },
            _ => xxh3_64(fold(&text_of(value)).as_bytes()),
        }
    }

    fn has_pending(&self, paths: &[(&FieldPath, &FieldPath)]) -> bool {
        let mut values = paths.iter().flat_map(|(field, against)| self.at(self.path(field, against)));
        values.any(|value| matches!(value, Value::Reference(reference) if is_pending(reference)))
    }
}

/// Whether the condition can have several hashes, on either side.
fn branches(condition: &Condition) -> bool {
    match condition {
        Condition::Same { field, against, .. }
        | Condition::Similar { field, against, method: Similarity::Soundex, .. } => {
            field.many || against.many
        }
        Condition::Any(_) => true,
        Condition::All(conditions) => conditions.iter().any(branches),
        Condition::Similar { .. } | Condition::Equals { .. } | Condition::Not(_) => false,
    }
}

/// The references that a condition compares: the entity's, and the record's.
pub(crate) fn reference_paths(condition: &Condition) -> Vec<(&FieldPath, &FieldPath)> {
    match condition {
        Condition::Same { field, against, .. } if field.reference.is_some() => vec![(field, against)],
        Condition::All(conditions) | Condition::Any(conditions) => {
            conditions.iter().flat_map(reference_paths).collect()
        }
        Condition::Not(condition) => reference_paths(condition),
        _ => Vec::new(),
    }
}

/// The keys under which a record is filed. They come from its own values, from those of each create whose echo is
/// still to come, from each row that it has lost, and from each delete of it that a steward has dropped.
pub(crate) fn record_keys(model: &Model, domain: &Domain, record: &Record, each: &mut dyn FnMut(i64)) {
    domain.learned.iter().for_each(|rule| learned::record_keys(rule, record, each));
    learned::echo_keys(domain, record).for_each(&mut *each);
    domain.sources.iter().filter_map(|source| record.lost_row_key(domain, source.id)).for_each(&mut *each);
    record.dropped_delete_keys().for_each(&mut *each);
    for (index, rule) in domain.rules.iter().enumerate() {
        for sent in record.replicas.iter().filter_map(|replica| replica.unclaimed_create()) {
            KeyBuilder { model, values: sent, side: KeySide::Record, purpose: Purpose::Filing }.emit(
                index,
                &rule.condition,
                KeyFamily::Exact,
                each,
            );
        }
        if !record.is_matchable() {
            continue;
        }
        let builder = KeyBuilder { model, values: record, side: KeySide::Record, purpose: Purpose::Filing };
        builder.emit(index, &rule.condition, KeyFamily::Exact, each);
        let references = reference_paths(&rule.condition);
        if !references.is_empty() {
            let pending = builder.has_pending(&references);
            for source in
                domain.sources.iter().filter(|source| source.contributes && record.is_open_to(source))
            {
                builder.emit(index, &rule.condition, KeyFamily::Linkable { by: source.id, pending }, each);
            }
        }
    }
}

/// The keys under which an entity would find this record by one rule, if the references of both have resolved.
pub(super) fn exact_keys(
    model: &Model,
    (index, condition): (usize, &Condition),
    record: &Record,
) -> Vec<i64> {
    let (builder, mut keys) =
        (KeyBuilder { model, values: record, side: KeySide::Record, purpose: Purpose::Matching }, Vec::new());
    builder.emit(index, condition, KeyFamily::Exact, &mut |key| keys.push(key));
    keys
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Search {
    /// For the records that the entity matches, or may once a reference resolves.
    AsItIs,
    /// For those that it could have matched, whatever its references resolved to.
    WhateverItRefersTo,
}

/// The keys under which an entity looks for the candidates of one rule.
pub(crate) fn entity_keys(
    model: &Model,
    (index, condition): (usize, &Condition),
    source: SourceId,
    values: &dyn Values,
    search: Search,
) -> Vec<i64> {
    let builder = KeyBuilder { model, values, side: KeySide::Entity, purpose: Purpose::Matching };
    let mut keys = Vec::new();
    let mut emit = |family| builder.emit(index, condition, family, &mut |key| keys.push(key));
    emit(KeyFamily::Exact);
    let references = reference_paths(condition);
    if !references.is_empty() {
        emit(KeyFamily::Linkable { by: source, pending: true });
        if search == Search::WhateverItRefersTo || builder.has_pending(&references) {
            emit(KeyFamily::Linkable { by: source, pending: false });
        }
    }
    keys
}

pub(crate) fn dropped_deletes_key(source: SourceId) -> i64 {
    xxh3_64_with_seed(b"dropped deletes", source.0.into()) as i64
}

/// The keys under which a quarantined entity with no link is filed.
pub(crate) fn entry_keys(model: &Model, domain: &Domain, source: SourceId, values: &dyn Values) -> Vec<i64> {
    let learned = domain.learned.iter().flat_map(|rule| learned::keys(rule, &learned::profile(rule, values)));
    quarantine_keys(
        &KeyBuilder { model, values, side: KeySide::Entity, purpose: Purpose::Matching },
        domain,
        source,
        learned.collect(),
    )
}

/// The keys under which a record looks for a source's quarantined entities that would match it.
pub(crate) fn entry_probes(model: &Model, domain: &Domain, source: SourceId, record: &Record) -> Vec<i64> {
    let mut learned = Vec::new();
    domain.learned.iter().for_each(|rule| learned::record_keys(rule, record, &mut |key| learned.push(key)));
    quarantine_keys(
        &KeyBuilder { model, values: record, side: KeySide::Record, purpose: Purpose::Matching },
        domain,
        source,
        sorted_set(learned),
    )
}

fn quarantine_keys(builder: &KeyBuilder, domain: &Domain, source: SourceId, learned: Vec<i64>) -> Vec<i64> {
    let mut keys: Vec<_> = learned.into_iter().map(|key| mix(source.0.into(), key as u64) as i64).collect();
    for (index, rule) in domain.rules.iter().enumerate() {
        builder.emit(index, &rule.condition, KeyFamily::Quarantined(source), &mut |key| keys.push(key));
    }
    keys
}
