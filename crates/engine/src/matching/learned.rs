//! How records and entities look to a learned matcher.

use crosstie_match::{MAX_MEMBERS, Profile, fold};
use crosstie_model::{Domain, LearnedRule, MatcherInput, Source, SourceId};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Purpose, Values, text_of};
use crate::{LinkOrigin, Record, Replica};

/// Several values of a list are read as one text.
pub(super) fn texts(inputs: &[MatcherInput], values: &dyn Values, purpose: Purpose) -> Vec<String> {
    inputs
        .iter()
        .map(|input| {
            purpose.values(values, &input.path).into_iter().map(text_of).collect::<Vec<_>>().join(" ")
        })
        .collect()
}

pub(crate) fn profile(rule: &LearnedRule, values: &dyn Values) -> Profile {
    rule.matcher.profile(&texts(&rule.inputs, values, Purpose::Matching))
}

/// One of the rows that a record stands for.
pub(crate) struct Member {
    /// None for the record's own values.
    pub source: Option<SourceId>,
    pub profile: Profile,
}

/// The rows that a record is scored by: the values that each of its entities gave. The record's own values would
/// hide every spelling that lost. They are added only if some of them came from none of those entities, as after a
/// steward's edit, or an edit in a copy that the hub made.
pub(crate) fn members(rule: &LearnedRule, record: &Record) -> Vec<Member> {
    members_for(rule, record, Purpose::Matching)
}

fn members_for(rule: &LearnedRule, record: &Record, purpose: Purpose) -> Vec<Member> {
    let profile = |values: &dyn Values| rule.matcher.profile(&texts(&rule.inputs, values, purpose));
    let brought = || {
        record.links().filter(|(_, link)| link.origin != LinkOrigin::Acknowledged && !link.given.is_empty())
    };
    let is_brought = |input: &MatcherInput| {
        let value = record.value(input.path.field);
        value.is_empty() || brought().any(|(_, link)| link.given.value(input.path.field) == value)
    };
    let own =
        (!rule.inputs.iter().all(is_brought)).then(|| Member { source: None, profile: profile(record) });
    let others =
        brought().map(|(source, link)| Member { source: Some(source), profile: profile(&link.given) });
    own.into_iter().chain(others).take(MAX_MEMBERS).collect()
}

pub(super) fn record_keys(rule: &LearnedRule, record: &Record, each: &mut dyn FnMut(i64)) {
    for member in if record.is_matchable() { members_for(rule, record, Purpose::Filing) } else { Vec::new() }
    {
        rule.matcher.each_key(&member.profile, &mut |key| each(key as i64));
    }
}

/// The key that a create shares with its echo. It is made from exactly the values that this source is sent,
/// placeholders included. It is None if those are all empty.
pub(crate) fn echo_key(rule: &LearnedRule, source: &Source, values: &dyn Values) -> Option<i64> {
    let channel = source.channel.as_ref()?;
    let sent: Vec<_> =
        rule.inputs.iter().filter(|input| !channel.exclude.contains(&input.path.field)).cloned().collect();
    let texts = texts(&sent, values, Purpose::Filing);
    texts
        .iter()
        .any(|text| !text.is_empty())
        .then(|| xxh3_64_with_seed(fold(&texts.join("\0")).as_bytes(), source.id.0.into()) as i64)
}

/// The [`echo_key`] of each of the record's creates whose echo is still to come.
pub(crate) fn echo_keys(domain: &Domain, record: &Record) -> impl Iterator<Item = i64> {
    let key = |replica: &Replica| {
        echo_key(domain.learned.as_ref()?, domain.source(replica.source)?, replica.unclaimed_create()?)
    };
    record.replicas.iter().filter_map(key)
}

pub(crate) fn keys(rule: &LearnedRule, profile: &Profile) -> Vec<i64> {
    let mut keys = Vec::new();
    rule.matcher.each_key(profile, &mut |key| keys.push(key as i64));
    keys
}
