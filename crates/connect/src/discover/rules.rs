//! Chooses a domain's match rules.
//!
//! Candidates are tried from the most trusted to the least: unique constraints, values such as emails, other
//! single fields, and then combinations. A candidate is taken only if no two rows of one table share it, and
//! the rows that it pairs agree in their other fields. So two tables that both count from 1 are not matched by
//! their numbers.

use std::cmp::Reverse;

use super::{
    caution,
    linking::{Comparison, Pair, Rows, Term},
};

/// A rule that only the present rows show to be unique is made this long, if the rows allow it. Today's
/// surnames may all differ, and tomorrow's new employee must not be taken for an old one.
const GUESSED_TERMS: usize = 4;
pub(super) const MAX_TERMS: usize = 8;
/// How many fields a combination may start with, and how many may come second.
const FIRST_FIELDS: usize = 4;
const SECOND_FIELDS: usize = 5;
/// A row that was edited in one field is recognised by no fewer than this many others.
const FIELDS_BESIDE_AN_EDIT: usize = 3;
/// How many levels of a hierarchy are followed.
const MAX_DEPTH: usize = 100;

/// What a field can do in a rule, from the most use to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// It means the same thing in every system, as an email or an ISBN does.
    Universal,
    /// Text with a name such as `code`.
    Code,
    Text,
    Reference,
    /// A reference to the same domain.
    Parent,
    /// A whole number with a name such as `order_no`.
    Number,
    Time,
    Other,
    /// The time at which a row was written, which differs between two copies of a thing.
    Stamp,
    /// A reference whose targets have not all been read. Only a constraint can vouch for it.
    UnreadReference,
    /// It can be in no rule.
    None,
}

/// Fields that a database holds unique.
pub(super) struct Constraint {
    pub fields: Vec<usize>,
    /// A connection whose table has it.
    pub connection: String,
    pub is_id: bool,
    /// Every table that has rows has this constraint, and no null in it.
    pub covers_all_rows: bool,
}

pub(super) struct Evidence<'e> {
    /// For each field.
    pub roles: &'e [Role],
    pub constraints: &'e [Constraint],
    /// The fields that hold a name or a title.
    pub names: &'e [usize],
    /// The fields that a copy of a row is sure to have too, so that a rule may be narrowed by them.
    pub steady: &'e [usize],
    /// A reference has been left out, so rows that look the same may belong to different things.
    pub lacks_a_reference: bool,
    /// More than one table has rows.
    pub must_link: bool,
    /// Every row has been read.
    pub is_whole: bool,
}

pub(super) struct FoundRule {
    pub terms: Vec<Term>,
    /// How many of the terms, from the first, found its pairs. The others only narrow it.
    pub core: usize,
    /// If there are any, at least one of these fields must agree as well.
    pub any_of: Vec<usize>,
    /// A later match needs a steward if its rows differ in one of these fields.
    pub confirm: Vec<usize>,
    pub ground: Ground,
    /// The pairs that no earlier rule had linked.
    pub links: Vec<Pair>,
    pub reason: String,
}

/// What says that no two things share a rule's values.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ground {
    Key,
    Unique,
    Guess,
}

/// Why tables that all have rows cannot be matched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unmatchable {
    NoRule,
    WouldDouble,
    TooLarge,
    /// A unique text pairs rows that the other fields do not.
    Contradicted,
    /// Some rows may be one thing that was edited, or two things.
    Ambiguous,
    /// Two rows share only a code, and spell that in another case.
    OtherCase,
    /// Only numbers and dates are left to go by, without the reference that says whose they are.
    Ownerless,
}

#[derive(Clone, Copy)]
enum Basis<'c> {
    Constraint(&'c Constraint),
    Field,
    Combination,
    /// All fields but one of an earlier rule, for the rows in which that one has been edited.
    AllButOne,
}

/// Leaves the links that the rules make in `rows`.
pub(super) fn find(rows: &mut Rows, evidence: &Evidence) -> Result<Vec<FoundRule>, Unmatchable> {
    let mut search = Search { rows, evidence, rules: Vec::new() };
    let (natural, numbered): (Vec<_>, Vec<_>) =
        evidence.constraints.iter().partition(|constraint| search.is_natural(constraint));
    natural.into_iter().for_each(|constraint| search.try_constraint(constraint));
    search.try_fields(&[Role::Universal, Role::Code]);
    numbered.into_iter().for_each(|constraint| search.try_constraint(constraint));
    search.try_fields(&[Role::Text, Role::Number]);
    search.try_combinations();
    search.try_for_edited_rows();
    if evidence.is_whole || !search.rules.is_empty() {
        caution::check(search.rows, evidence, &search.rules)?;
    }
    search.rules.iter_mut().for_each(|rule| caution::narrow(search.rows, evidence, rule));
    match (evidence.must_link, search.rules.is_empty() || search.rows.would_double()) {
        (false, _) | (_, false) => Ok(search.rules),
        _ if !evidence.is_whole => Err(Unmatchable::TooLarge),
        _ if search.rules.is_empty() => Err(Unmatchable::NoRule),
        _ => Err(Unmatchable::WouldDouble),
    }
}

struct Search<'s, 'r> {
    rows: &'s mut Rows<'r>,
    evidence: &'s Evidence<'s>,
    rules: Vec<FoundRule>,
}

impl Search<'_, '_> {
    fn role(&self, field: usize) -> Role {
        self.evidence.roles[field]
    }

    fn are_references(&self, mut fields: impl Iterator<Item = usize>) -> bool {
        fields.all(|field| matches!(self.role(field), Role::Reference | Role::UnreadReference))
    }

    /// Whether the constraint says which thing a row is. One on a position in a list does not, and nor does a
    /// serial number, which another database gives to another thing.
    fn is_natural(&self, constraint: &Constraint) -> bool {
        let fields = || constraint.fields.iter().copied();
        fields().any(|field| self.role(field) <= Role::Text)
            || constraint.fields.len() > 1 && (constraint.is_id || self.are_references(fields()))
            || constraint.is_id && self.are_references(fields())
    }

    /// The fields with these roles, those that vary most first.
    fn fields(&self, has_role: impl Fn(Role) -> bool) -> Vec<usize> {
        let mut fields: Vec<_> =
            (0..self.evidence.roles.len()).filter(|&field| has_role(self.role(field))).collect();
        fields.sort_by_key(|&field| Reverse(self.rows.distinct(field)));
        fields
    }

    fn try_constraint(&mut self, constraint: &Constraint) {
        let Evidence { must_link, is_whole, .. } = *self.evidence;
        let is_proven = is_whole || !must_link || constraint.covers_all_rows;
        if !is_proven || constraint.fields.iter().any(|&field| self.role(field) == Role::None) {
            return;
        }
        let terms: Vec<_> = constraint.fields.iter().map(|&field| Term::on(field)).collect();
        // A constraint may let `a` stand beside `A`, and a rule would take them for one.
        let exact = |term: &Term| Term { is_case_sensitive: self.role(term.field) <= Role::Text, ..*term };
        let exact = Vec::from_iter(terms.iter().map(exact));
        let needs_case = !is_whole && !must_link || self.rows.repeats(&terms) > 0;
        // The rule may fail only for taking `Pa` in one table for `pA` in the other.
        let may_need_case = self.rows.pairs(&exact) != self.rows.pairs(&terms);
        if needs_case || !self.try_rule(terms, Basis::Constraint(constraint)) && may_need_case {
            self.try_rule(exact, Basis::Constraint(constraint));
        }
    }

    fn may_guess(&self) -> bool {
        self.evidence.is_whole && self.rows.may_link_more()
    }

    fn try_fields(&mut self, roles: &[Role]) {
        for &role in roles {
            for field in self.fields(|other| other == role) {
                if self.may_guess() {
                    self.try_rule(vec![Term::on(field)], Basis::Field);
                }
            }
        }
    }

    fn try_combinations(&mut self) {
        let is_needed =
            |search: &Self| search.may_guess() && (search.rules.is_empty() || search.rows.would_double());
        if !is_needed(self) {
            return;
        }
        let mut usable = self.fields(|role| role <= Role::Other);
        usable.retain(|&field| self.role(field) == Role::Parent || self.rows.overlaps(field));
        usable.sort_by_cached_key(|&field| {
            (self.role(field) > Role::Parent, self.role(field) != Role::Parent && self.rows.has_empty(field))
        });
        let firsts = usable.iter().filter(|&&field| !matches!(self.role(field), Role::Parent | Role::Other));
        for first in firsts.copied().take(FIRST_FIELDS).collect::<Vec<_>>() {
            let mut others: Vec<_> = usable.iter().copied().filter(|&field| field != first).collect();
            // Each turn leaves out other fields, so that one of them finds a row that was edited in those.
            for _ in 0..others.len().clamp(1, SECOND_FIELDS) {
                if self.try_rule(self.combination(first, &others), Basis::Combination) && !is_needed(self) {
                    return;
                }
                let turn = others.len().min(1);
                others.rotate_left(turn);
            }
        }
    }

    /// A rule on a name and a phone number misses a customer whose number one side has changed.
    fn try_for_edited_rows(&mut self) {
        let mut compared: Vec<_> =
            self.rules.iter().flat_map(|rule| &rule.terms).map(|term| term.field).collect();
        compared.sort_unstable();
        compared.dedup();
        for edited in compared {
            if !self.may_guess() || self.role(edited) == Role::Parent {
                continue;
            }
            let others = self.fields(|role| role <= Role::Other).into_iter();
            let others = others.filter(|&field| field != edited && self.rows.overlaps(field)).take(MAX_TERMS);
            let terms: Vec<_> = others
                .map(|field| Term { or_empty: self.rows.has_empty(field), ..Term::on(field) })
                .collect();
            if terms.len() >= FIELDS_BESIDE_AN_EDIT && terms.iter().any(|term| !term.or_empty) {
                self.try_rule(terms, Basis::AllButOne);
            }
        }
    }

    /// Adds fields in their order, for as long as that tells more rows apart.
    fn combination(&self, first: usize, others: &[usize]) -> Vec<Term> {
        let mut terms = vec![Term::on(first)];
        // A field that is unique by itself has been tried alone already.
        let mut repeats = self.rows.repeats(&terms).max(1);
        for &field in others {
            if repeats == 0 || terms.len() == MAX_TERMS {
                break;
            }
            terms.push(Term { or_empty: self.rows.has_empty(field), ..Term::on(field) });
            match self.rows.repeats(&terms) {
                fewer if fewer < repeats => repeats = fewer,
                _ => _ = terms.pop(),
            }
        }
        terms
    }

    /// Takes the rule if it is sound and of use, and says whether it did.
    fn try_rule(&mut self, mut terms: Vec<Term>, basis: Basis) -> bool {
        let has = |role: Role| terms.iter().any(|term| self.evidence.roles[term.field] == role);
        let (is_universal, is_nested) = (has(Role::Universal), has(Role::Parent));
        let has_reference = has(Role::Reference) || has(Role::UnreadReference);
        let before = self.rows.links.clone();
        let Some(pairs) = self.apply(&terms, basis) else {
            self.rows.links = before;
            return false;
        };
        let has_linked = self.rows.links.pairs.len() > before.pairs.len();
        // Samples that share no key may be of different things, or of the same things under different keys.
        let may_stand_idle =
            self.evidence.is_whole || !self.evidence.must_link || is_universal || has_reference;
        let (is_wanted, length, reason) = match basis {
            Basis::Constraint(constraint) => {
                let is_natural = self.is_natural(constraint);
                let is_wanted = (is_natural || constraint.is_id) && (may_stand_idle || !pairs.is_empty());
                let kind = if constraint.is_id { "the key" } else { "unique" };
                (
                    is_wanted,
                    if is_natural { 0 } else { terms.len() + 1 },
                    format!("{kind} in {}", constraint.connection),
                )
            }
            Basis::Field | Basis::Combination | Basis::AllButOne => {
                let is_trusted = terms.len() == 1 && self.role(terms[0].field) <= Role::Code;
                let reason = format!("guessed: no two rows share it, and it pairs {}", pairs.len());
                let is_only_way = is_trusted
                    && is_universal
                    && self.rules.is_empty()
                    && !self.rows.has_empty(terms[0].field);
                (is_only_way, if is_trusted || is_nested { 0 } else { GUESSED_TERMS }, reason)
            }
        };
        let is_implied = |rule: &FoundRule| rule.terms.iter().all(|term| terms.contains(term));
        if !has_linked && (!is_wanted || self.rules.iter().any(is_implied)) {
            return false;
        }
        let (core, links) = (terms.len(), self.rows.links.pairs[before.pairs.len()..].to_vec());
        let ground = match basis {
            Basis::Constraint(Constraint { is_id: true, .. }) => Ground::Key,
            Basis::Constraint(_) => Ground::Unique,
            Basis::Field | Basis::Combination | Basis::AllButOne => Ground::Guess,
        };
        self.lengthen(&mut terms, &pairs, length);
        // A rule that has gained a parent pairs rows only below those that it has paired, which may not be all.
        if let Some(at) = terms.iter().position(|term| !is_nested && self.role(term.field) == Role::Parent) {
            let linked = std::mem::replace(&mut self.rows.links, before);
            if self.apply(&terms, basis).is_none_or(|found| found.len() < pairs.len()) {
                terms.remove(at);
            }
            self.rows.links = linked;
        }
        self.rules.push(FoundRule {
            terms,
            core,
            any_of: Vec::new(),
            confirm: Vec::new(),
            ground,
            links,
            reason,
        });
        true
    }

    /// Links the rows that the rule pairs, and returns them. Returns `None` if the rule is unsound.
    fn apply(&mut self, terms: &[Term], basis: Basis) -> Option<Vec<Pair>> {
        let is_nested = terms.iter().any(|term| self.role(term.field) == Role::Parent);
        let mut depth = 0;
        loop {
            let linked = self.rows.links.pairs.len();
            let pairs = self.rows.pairs(terms).filter(|pairs| self.link(terms, basis, pairs))?;
            // A link between two categories lets the rule pair their subcategories.
            depth += 1;
            if !is_nested || depth == MAX_DEPTH || self.rows.links.pairs.len() == linked {
                return Some(pairs);
            }
        }
    }

    /// Adds fields in which all of the pairs agree, so that the rule matches the same rows and fewer future ones.
    fn lengthen(&self, terms: &mut Vec<Term>, pairs: &[Pair], length: usize) {
        let mut fields = self.fields(|role| role <= Role::Other);
        let is_agreed = |field| pairs.iter().all(|&pair| self.rows.are_equal(field, pair));
        fields.retain(|&field| {
            terms.len() < length && terms.iter().all(|term| term.field != field) && is_agreed(field)
        });
        // Beside an invoice's customer, its total tells more than its address, which follows from the customer.
        fields.sort_by_cached_key(|&field| {
            let repeats = self.rows.repeats(&[terms[0], Term::on(field)]);
            (self.rows.has_empty(field), repeats, self.role(field) > Role::Reference)
        });
        let term = |field| Term { or_empty: self.rows.has_empty(field), ..Term::on(field) };
        terms.extend(fields.into_iter().take(length.saturating_sub(terms.len())).map(term));
    }

    /// Links the pairs, or returns false if they cannot all be right.
    fn link(&mut self, terms: &[Term], basis: Basis, pairs: &[Pair]) -> bool {
        let fields = || terms.iter().map(|term| term.field);
        let is_certain = match basis {
            Basis::Constraint(_) => {
                self.are_references(fields()) || fields().any(|field| self.role(field) == Role::Universal)
            }
            Basis::Field => self.role(terms[0].field) == Role::Universal,
            Basis::Combination | Basis::AllButOne => false,
        };
        let may_be_edited = matches!(basis, Basis::AllButOne) && self.rows.has_few_leftovers();
        // No database hands out names as it does numbers, so a unique name needs no other field to vouch for it.
        let is_unique_name = matches!(basis, Basis::Constraint(_))
            && fields().any(|field| self.evidence.names.contains(&field));
        if !is_certain && !is_unique_name && !self.is_borne_out(terms, pairs) {
            return false;
        }
        let is_first =
            self.rules.iter().all(|rule| rule.terms.iter().all(|term| !self.rows.overlaps(term.field)));
        for &pair in pairs {
            if !self.rows.links.are_linked(pair) {
                let is_believed = is_certain
                    || self.is_plausible(terms, basis, pair, is_first)
                    || may_be_edited && self.is_one_edit(pair);
                if !is_believed || !self.rows.links.can_link(pair) {
                    return false;
                }
                self.rows.links.link(pair);
            }
        }
        true
    }

    /// Whether some other telling field agrees in most of the pairs, if there is any to compare.
    fn is_borne_out(&self, terms: &[Term], pairs: &[Pair]) -> bool {
        let others = (0..self.evidence.roles.len()).filter(|&field| self.is_witness(terms, field));
        let verdicts = others.filter_map(|field| {
            let (agreeing, compared) = self.rows.agreement(field, pairs);
            (compared > 0).then_some(agreeing * 2 >= compared)
        });
        verdicts.reduce(|one, other| one || other).unwrap_or(true)
    }

    fn is_witness(&self, terms: &[Term], field: usize) -> bool {
        self.rows.is_telling(field) && terms.iter().all(|term| term.field != field)
    }

    /// Whether the rows differ only in a text that identifies nothing. Another date or product makes another order.
    fn is_one_edit(&self, pair: Pair) -> bool {
        let Comparison { agreeing, differing } = self.rows.compare(pair);
        let is_key =
            |field| self.evidence.constraints.iter().any(|constraint| constraint.fields.contains(&field));
        agreeing.len() >= FIELDS_BESIDE_AN_EDIT
            && agreeing.iter().any(|&field| self.rows.is_telling(field))
            && matches!(differing[..], [field] if self.role(field) == Role::Text && !is_key(field))
    }

    fn is_plausible(&self, terms: &[Term], basis: Basis, pair: Pair, is_first: bool) -> bool {
        let Comparison { agreeing, differing } = self.rows.compare(pair);
        let witnesses =
            |fields: &[usize]| fields.iter().filter(|&&field| self.is_witness(terms, field)).count();
        let (agreed, differed) = (witnesses(&agreeing), witnesses(&differing));
        // Two rows with the number 7 are one thing only if something else says so too.
        let is_numeric = terms.iter().all(|term| self.role(term.field) > Role::Parent);
        let is_contradicted = differed > agreed * 2 && differed >= if is_numeric { 1 } else { 2 };
        // Two John Smiths with different emails are two people.
        let mut decisive = self.rules.iter().flat_map(|rule| &rule.terms).map(|term| term.field);
        let is_overruled = decisive.any(|field| differing.contains(&field))
            || !is_first && matches!(basis, Basis::Combination | Basis::AllButOne);
        self.rows.are_twins(pair) || !is_contradicted && !is_overruled
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::discover::{
        linking::{Attribute, Cells},
        sample::Digest,
    };

    const ROLES: [Role; 4] = [Role::Universal, Role::Text, Role::Reference, Role::Other];

    /// Each thing has few possible values in each field, of which 0 is empty, and is in one table or in both.
    #[test]
    fn rules_link_every_thing_that_both_tables_have_and_none_within_a_table() {
        let thing = ([0..30_usize, 0..12_usize, 0..6_usize, 0..3_usize], 0..5_u8);
        crosstie_testkit::for_all(2000, prop::collection::vec(thing, 2..14), |things| {
            let in_table =
                |absent: u8| (0..things.len()).filter(|&at| things[at].1 != absent).collect::<Vec<_>>();
            let tables = [in_table(0), in_table(1).into_iter().rev().collect()];
            let order = tables.concat();
            let digest = |value: usize| if value == 0 { Digest::EMPTY } else { Digest::of_thing(value) };
            let column =
                |field: usize| Cells::Values(order.iter().map(|&at| digest(things[at].0[field])).collect());
            let attributes = [0, 1, 2, 3].map(|field| Attribute { cells: column(field), is_evidence: true });
            let mut rows = Rows::new(&attributes, &[tables[0].len(), tables[1].len()], false);
            let must_link = tables.iter().all(|table| !table.is_empty());
            let Ok(rules) = find(
                &mut rows,
                &Evidence {
                    roles: &ROLES,
                    constraints: &[],
                    names: &[1],
                    steady: &[0, 1, 2, 3],
                    lacks_a_reference: false,
                    must_link,
                    is_whole: true,
                },
            ) else {
                return;
            };
            assert!(rules.iter().all(|rule| rows.repeats(&rule.terms) == 0));
            // The links are worked out again from the rules as they will be written.
            let pairs = Vec::from_iter(rules.iter().flat_map(|rule| rows.pairs(&rule.terms).unwrap()));
            for (row, thing) in tables[0].iter().enumerate().filter(|(_, thing)| tables[1].contains(thing)) {
                let is_its_copy = |pair: &Pair| pair.0 == row && things[order[pair.1]].0 == things[*thing].0;
                assert!(pairs.iter().any(is_its_copy), "thing {thing} would be doubled");
            }
        });
    }
}
