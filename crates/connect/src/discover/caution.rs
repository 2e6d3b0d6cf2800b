//! Keeps the rules that `rules` has found from merging different things, now or later.
//!
//! A merge overwrites one thing with another. A missed match only leads to a second row, or to a create that
//! the database refuses. So a rule is made as narrow as today's rows allow, and doubt leaves the table out.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::{
    linking::{Comparison, Pair, Rows, Term},
    rules::{Constraint, Evidence, FoundRule, Ground, MAX_TERMS, Role, Unmatchable},
};

pub(super) fn check(rows: &Rows, evidence: &Evidence, rules: &[FoundRule]) -> Result<(), Unmatchable> {
    if evidence.constraints.iter().any(|constraint| is_contradicted(rows, evidence, constraint, rules)) {
        return Err(Unmatchable::Contradicted);
    }
    let guesses = rules.iter().filter(|rule| rule.ground == Ground::Guess);
    let has_no_text =
        |rule: &FoundRule| rule.terms.iter().all(|term| evidence.roles[term.field] > Role::Text);
    if evidence.lacks_a_reference && guesses.clone().any(has_no_text) {
        return Err(Unmatchable::Ownerless);
    }
    if guesses.clone().any(|rule| may_join_strangers(rows, evidence, rule)) {
        return Err(Unmatchable::Ambiguous);
    }
    if rules.iter().any(|rule| joins_by_case_alone(rows, evidence, rule)) {
        return Err(Unmatchable::OtherCase);
    }
    Ok(())
}

/// Whether a unique text pairs the rows in one way, and rules that deserve less trust do in another.
fn is_contradicted(rows: &Rows, evidence: &Evidence, constraint: &Constraint, rules: &[FoundRule]) -> bool {
    let is_text = |field: usize| evidence.roles[field] <= Role::Text;
    if !constraint.fields.iter().any(|&field| is_text(field)) {
        return false;
    }
    let terms = Vec::from_iter(constraint.fields.iter().map(|&field| Term::on(field)));
    let pairs = rows.pairs(&terms).unwrap_or_default();
    let unlinked = Vec::from_iter(pairs.iter().filter(|&&pair| !rows.links.are_linked(pair)));
    // Each database may make up its own primary keys, so any other text outweighs those.
    let outweighs = |rule: &FoundRule| {
        let is_declared = constraint.is_id || rule.ground != Ground::Guess;
        let role = evidence.roles[rule.terms[0].field];
        role == Role::Universal
            || is_declared && rule.terms[..rule.core].iter().any(|term| is_text(term.field))
    };
    let (strong, weak): (Vec<_>, Vec<_>) =
        rules.iter().filter(|rule| !rule.links.is_empty()).partition(|rule| outweighs(rule));
    let disputed: HashSet<_> = unlinked.iter().flat_map(|pair| [pair.0, pair.1]).collect();
    let mut weak_links = weak.iter().flat_map(|rule| &rule.links);
    strong.is_empty() && unlinked.len() * 2 > pairs.len()
        || weak_links.any(|(one, other)| disputed.contains(one) || disputed.contains(other))
}

/// Whether a guessed rule links two rows that may as well be namesakes, or people who share an email address.
fn may_join_strangers(rows: &Rows, evidence: &Evidence, rule: &FoundRule) -> bool {
    let is_identifying = evidence.roles[rule.terms[0].field] <= Role::Code;
    // A field that the databases spell differently throughout says nothing about one pair.
    let is_reliable = |field: &usize| {
        let (agreeing, compared) = rows.agreement(*field, &rule.links);
        agreeing * 2 >= compared
    };
    let reliable = Vec::from_iter((0..evidence.roles.len()).filter(is_reliable));
    rule.links.iter().any(|&pair| {
        let Comparison { agreeing, mut differing } = rows.compare(pair);
        if !is_identifying {
            return agreeing.len() < 2 && !differing.is_empty();
        }
        differing.retain(|field| reliable.contains(field));
        differing.len() >= agreeing.len().max(2)
            && differing.iter().any(|field| evidence.names.contains(field))
    })
}

/// Whether a rule pairs `Pa`, the pascal, with `pA`, the picoampere. If most pairs differ in case, that is only how one
/// database spells its codes.
fn joins_by_case_alone(rows: &Rows, evidence: &Evidence, rule: &FoundRule) -> bool {
    let is_code = |field: &usize| {
        matches!(evidence.roles[*field], Role::Code | Role::Text) && !evidence.names.contains(field)
    };
    let fields = Vec::from_iter(rule.terms.iter().map(|term| term.field));
    let respelt = Vec::from_iter(
        rule.links
            .iter()
            .filter(|&&pair| fields.iter().any(|field| is_code(field) && rows.differ_in_case(*field, pair))),
    );
    respelt.len() * 2 <= rule.links.len().max(2)
        && respelt.into_iter().any(|&pair| rows.compare(pair).agreeing.len() < 2 || !rows.are_twins(pair))
}

/// Adds conditions that hold for all the rows that the rule must match today. The fields that cannot be among those,
/// since some of today's rows differ in them, must confirm later matches.
pub(super) fn narrow(rows: &Rows, evidence: &Evidence, rule: &mut FoundRule) {
    let role = |term: &Term| evidence.roles[term.field];
    let core = &rule.terms[..rule.core];
    let is_universal = core.iter().any(|term| role(term) == Role::Universal);
    let is_reference = |term: &Term| matches!(role(term), Role::Reference | Role::UnreadReference);
    let is_named = core.iter().any(|term| evidence.names.contains(&term.field));
    let is_joining = core.iter().all(is_reference);
    let mut is_handed_out = false;
    match rule.ground {
        // A family may share an email address that no constraint holds unique.
        Ground::Guess if is_universal && rule.core == 1 => {
            let names = evidence.names.iter().filter(|field| evidence.steady.contains(field));
            add_agreed(rows, &mut rule.terms, &Vec::from_iter(names.copied()), &rule.links);
        }
        Ground::Guess if rule.terms.iter().filter(|term| !term.or_empty).count() < 2 => {
            add_agreed(rows, &mut rule.terms, evidence.steady, &rule.links);
        }
        Ground::Guess => {}
        Ground::Unique if is_named => {}
        _ if is_universal || is_joining => {}
        // Users of two databases may each give the next number or code to a thing of their own.
        Ground::Key | Ground::Unique => {
            let pairs = rows.pairs(&rule.terms).unwrap_or_default();
            let mut exact = rule.terms.clone();
            exact[..rule.core].iter_mut().for_each(|term| term.is_case_sensitive = role(term) <= Role::Text);
            if rows.pairs(&exact).is_some_and(|found| found.len() == pairs.len()) {
                rule.terms = exact;
            }
            add_agreed(rows, &mut rule.terms, evidence.steady, &pairs);
            if rule.terms.len() == rule.core {
                rule.any_of = witnesses(rows, evidence, &rule.terms, &pairs);
            }
            is_handed_out = true;
        }
    }
    let tells_apart = |field: &usize| {
        is_handed_out
            || !is_joining && (evidence.roles[*field] <= Role::Code || evidence.names.contains(field))
    };
    let is_compared = |field: &usize| rule.terms.iter().any(|term| term.field == *field);
    let others = evidence.steady.iter().copied().filter(|field| tells_apart(field) && !is_compared(field));
    rule.confirm = others.take(MAX_TERMS).collect();
}

/// The other fields that tell rows apart, provided that each pair agrees in at least one of them.
fn witnesses(rows: &Rows, evidence: &Evidence, terms: &[Term], pairs: &[Pair]) -> Vec<usize> {
    let is_witness = |field: &usize| rows.is_telling(*field) && terms.iter().all(|term| term.field != *field);
    let fields = Vec::from_iter(evidence.steady.iter().copied().filter(is_witness));
    let is_vouched_for = |pair: &Pair| fields.iter().any(|&field| rows.agree(field, *pair) == Some(true));
    if pairs.iter().all(is_vouched_for) { fields } else { Vec::new() }
}

fn add_agreed(rows: &Rows, terms: &mut Vec<Term>, fields: &[usize], pairs: &[Pair]) {
    let is_agreed = |field: &usize| {
        terms.iter().all(|term| term.field != *field)
            && pairs.iter().all(|&pair| rows.are_equal(*field, pair))
    };
    let mut agreed = Vec::from_iter(fields.iter().copied().filter(is_agreed));
    agreed.sort_by_key(|&field| Reverse(rows.distinct(field)));
    agreed.truncate(MAX_TERMS.saturating_sub(terms.len()));
    terms.extend(agreed.into_iter().map(|field| Term { or_empty: true, ..Term::on(field) }));
}
