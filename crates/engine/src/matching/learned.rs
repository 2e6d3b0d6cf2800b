//! How records and entities look to a learned matcher.

use crosstie_match::{MOST_MEMBERS, Profile};
use crosstie_model::{Input, LearnedRule, SourceId};

use super::{Values, text_of};
use crate::{LinkOrigin, Record};

/// Several values of a list are read as one text.
pub(super) fn texts(inputs: &[Input], values: &dyn Values) -> Vec<String> {
    inputs
        .iter()
        .map(|input| values.at(&input.path).into_iter().map(text_of).collect::<Vec<_>>().join(" "))
        .collect()
}

pub(crate) fn profile(rule: &LearnedRule, values: &dyn Values) -> Profile {
    rule.matcher.profile(&texts(&rule.inputs, values))
}

/// One of the rows that a record stands for.
pub(crate) struct Member {
    /// None for the record's own values.
    pub source: Option<SourceId>,
    pub profile: Profile,
}

/// What each entity brought: a record's own values would hide every spelling that lost. They count too where no one
/// entity has them, as after a steward's edit, or an edit in a copy that the hub made.
pub(crate) fn members(rule: &LearnedRule, record: &Record) -> Vec<Member> {
    let brought = || {
        record.links().filter(|(_, link)| link.origin != LinkOrigin::Acknowledged && !link.given.is_empty())
    };
    let is_brought = |input: &Input| {
        let value = record.value(input.path.field);
        value.is_empty() || brought().any(|(_, link)| link.given.value(input.path.field) == value)
    };
    let own = (!rule.inputs.iter().all(is_brought))
        .then(|| Member { source: None, profile: profile(rule, record) });
    let others =
        brought().map(|(source, link)| Member { source: Some(source), profile: profile(rule, &link.given) });
    own.into_iter().chain(others).take(MOST_MEMBERS).collect()
}

/// Those of its members, and of the creates whose echoes are due.
pub(super) fn record_keys(rule: &LearnedRule, record: &Record, each: &mut dyn FnMut(i64)) {
    let sent = record.replicas.iter().filter_map(|replica| Some(profile(rule, replica.unclaimed_create()?)));
    let members = if record.is_live() { members(rule, record) } else { Vec::new() };
    for profile in members.into_iter().map(|member| member.profile).chain(sent) {
        rule.matcher.each_key(&profile, &mut |key| each(key as i64));
    }
}

pub(crate) fn keys(rule: &LearnedRule, profile: &Profile) -> Vec<i64> {
    let mut keys = Vec::new();
    rule.matcher.each_key(profile, &mut |key| keys.push(key as i64));
    keys
}
