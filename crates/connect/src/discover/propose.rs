//! Decides what becomes of each group of tables and of each of their columns.

use foldhash::HashSet;

use super::{
    evidence::{Gatherer, Things},
    fields::{self, FieldDraft, Pairing, Side},
    flows::flow,
    groups::Group,
    linking::{Rows, Term},
    names::{UniqueNames, domain_name, field_name, is_classification, is_secret},
    proposal::{Condition, Domain, Field, FieldKind, LeftOut, Need, Proposal, Rule, Scalar},
    references::{Layout, Target},
    rules::{self, Evidence, FoundRule, Role, Unmatchable},
    sample::Values,
    schema::{Origin, Schema, Triggered},
    types::unify,
};

/// If this many matched rows all differ in a column, its two sides are taken to mean different things.
const PAIRS_BEYOND_CHANCE: usize = 10;
/// Fewer are enough if no value is on both sides.
const PAIRS_WITH_NO_SHARED_VALUE: usize = 3;

pub(super) fn propose(schemas: &[Schema], groups: &[Group], mut left_out: Vec<LeftOut>) -> Proposal {
    let layout = Layout::new(schemas, groups);
    let pairings: Vec<_> = groups.iter().map(|group| fields::pair(&layout, group)).collect();
    let mut unique = UniqueNames::default();
    let names: Vec<_> = groups
        .iter()
        .map(|group| unique.claim(domain_name(group.members[0].table(schemas).own_name())))
        .collect();
    let (order, mut dropped) = (parents_first(&layout, &pairings), HashSet::default());
    // In a cycle, a group may be left out after one that refers to it has been proposed. That takes another pass.
    loop {
        let (mut domains, mut columns, mut things) = (Vec::new(), Vec::new(), Things::default());
        let (mut referred_to, mut is_settled) = (HashSet::<usize>::default(), true);
        for &at in &order {
            if dropped.contains(&at) {
                continue;
            }
            let gatherer = Gatherer { layout: &layout, at, things: &things };
            let mut draft = Draft {
                gatherer,
                names: &names,
                fields: Vec::new(),
                own_id: None,
                lacks_a_reference: false,
                left_out: Vec::new(),
            };
            match draft.domain(&pairings[at], &dropped) {
                Ok((domain, found)) => {
                    referred_to.extend(draft.fields.iter().filter_map(|field| field.pairing.target()));
                    columns.extend(draft.left_out);
                    domains.push(domain);
                    things.extend(found);
                }
                Err(reason) => {
                    let names = groups[at].members.iter().map(|member| member.title(schemas)).collect();
                    left_out.push(LeftOut { names, reason });
                    dropped.insert(at);
                    is_settled &= !referred_to.contains(&at);
                }
            }
        }
        if is_settled {
            return Proposal { domains, left_out: by_reason(left_out.into_iter().chain(columns)) };
        }
    }
}

fn by_reason(all: impl Iterator<Item = LeftOut>) -> Vec<LeftOut> {
    let mut joined = Vec::<LeftOut>::new();
    for one in all {
        match joined.iter_mut().find(|known| known.reason == one.reason) {
            Some(known) => known.names.extend(one.names),
            None => joined.push(one),
        }
    }
    joined
}

/// A cycle is broken at a reference that may be empty, if it has one.
fn parents_first(layout: &Layout, pairings: &[Vec<Pairing>]) -> Vec<usize> {
    let parents = |(at, (group, pairings)): (usize, (&Group, &Vec<Pairing>))| -> Vec<_> {
        let is_needed = |pairing: &Pairing| pairing.sides(layout, group).any(|side| side.column().not_null);
        let parents = pairings.iter().filter_map(|pairing| Some((pairing.target()?, is_needed(pairing))));
        let declared = layout.declared_parents(group).into_iter().map(|parent| (parent, false));
        parents.chain(declared).filter(|(parent, _)| *parent != at).collect()
    };
    let parents: Vec<_> = layout.groups.iter().zip(pairings).enumerate().map(parents).collect();
    let (mut order, mut is_done) = (Vec::new(), vec![false; parents.len()]);
    loop {
        let waits = |at: usize| {
            parents[at].iter().filter(|(parent, _)| !is_done[*parent]).map(|(_, is_needed)| *is_needed).max()
        };
        let open = || (0..parents.len()).filter(|&at| !is_done[at]);
        let next = open().find(|&at| waits(at).is_none()).or_else(|| {
            // Every open group waits for another, so following the waits ends within a cycle.
            let wait = |at: usize| {
                parents[at]
                    .iter()
                    .filter(|(parent, _)| !is_done[*parent])
                    .max_by_key(|(_, is_needed)| *is_needed)
            };
            let path = std::iter::successors(open().next(), |&at| wait(at).map(|(parent, _)| *parent));
            path.skip(parents.len()).take(parents.len()).min_by_key(|&at| waits(at))
        });
        let Some(next) = next else { return order };
        is_done[next] = true;
        order.push(next);
    }
}

/// One group on its way to becoming a domain.
struct Draft<'d> {
    gatherer: Gatherer<'d>,
    /// The name of each group's domain.
    names: &'d [String],
    fields: Vec<FieldDraft>,
    /// The ID, if each database generates its own.
    own_id: Option<FieldDraft>,
    lacks_a_reference: bool,
    left_out: Vec<LeftOut>,
}

/// The outcome of a search for match rules.
struct Matched {
    rules: Result<Vec<FoundRule>, Unmatchable>,
    things: Things,
    keeps_placeholders: bool,
    /// The fields in which the matched rows differ too often to be the same field, each with the reason.
    unlike: Vec<(usize, &'static str)>,
}

impl<'d> Draft<'d> {
    fn group(&self) -> &'d Group {
        &self.gatherer.layout.groups[self.gatherer.at]
    }

    fn sides<'s>(&self, pairing: &'s Pairing) -> impl Iterator<Item = Side<'s>> + Clone + use<'s, 'd>
    where
        'd: 's,
    {
        pairing.sides(self.gatherer.layout, self.group())
    }

    fn leave_out(&mut self, pairing: &Pairing, reason: String) {
        let names = self.sides(pairing).map(|side| side.title(self.gatherer.layout)).collect();
        self.left_out.push(LeftOut { names, reason });
    }

    /// The error says why the group is left out.
    fn domain(&mut self, pairings: &[Pairing], dropped: &HashSet<usize>) -> Result<(Domain, Things), String> {
        let (layout, group) = (self.gatherer.layout, self.group());
        if group.members.iter().any(|&member| layout.id(member).is_empty()) {
            return Err(
                "it has no primary key and no unique columns, so its rows cannot be told apart".into()
            );
        }
        pairings.iter().try_for_each(|pairing| self.add(pairing, dropped))?;
        if self.fields.is_empty() {
            return Err("the tables have no column in common that can be kept in step".into());
        }
        let matched = self.matched();
        let rules = matched.rules.map_err(explained)?;
        let mut unique = UniqueNames::default();
        let fields: Vec<_> = self.fields.iter().map(|field| self.field(field, &mut unique)).collect();
        let by_values = self.fields.iter().filter(|field| field.pairing.is_by_values).map(|field| {
            let titles = Vec::from_iter(self.sides(&field.pairing).map(|side| side.title(layout)));
            format!(
                "{} were paired, because matched rows hold the same values in them.",
                titles.join(" and ")
            )
        });
        let mut warnings = Vec::from_iter(by_values);
        let flows = (0..group.members.len())
            .map(|at| flow(layout, (group, at), (&self.fields, &fields), &mut warnings));
        let rule = |rule: FoundRule| {
            let conditions = rule.terms.iter().map(|term| Condition {
                field: fields[term.field].name.clone(),
                is_case_sensitive: term.is_case_sensitive,
                or_empty: term.or_empty,
            });
            let [any_of, confirm] = [&rule.any_of, &rule.confirm]
                .map(|own| own.iter().map(|&at| fields[at].name.clone()).collect());
            Rule { conditions: conditions.collect(), any_of, confirm, reason: rule.reason }
        };
        let domain = Domain {
            name: self.names[self.gatherer.at].clone(),
            notes: group.notes.clone(),
            flows: flows.collect(),
            rules: rules.into_iter().map(rule).collect(),
            has_no_placeholders: matched.keeps_placeholders,
            warnings,
            fields,
        };
        Ok((domain, matched.things))
    }

    /// Makes a field of the pairing, or leaves it out. It fails if the tables cannot do without it.
    fn add(&mut self, pairing: &Pairing, dropped: &HashSet<usize>) -> Result<(), String> {
        let (layout, sides) = (self.gatherer.layout, Vec::from_iter(self.sides(pairing)));
        // A table keeps a plain ID of its own if that is left out.
        let is_in_id = sides
            .iter()
            .any(|side| side.is_in_id(layout) && (!side.is_id(layout) || side.slot.target != Target::None));
        let unusable = sides.iter().find_map(|side| match &side.slot.target {
            Target::Unusable(reason) => Some(reason.clone()),
            _ => None,
        });
        let lost = pairing.target().filter(|target| dropped.contains(target));
        let is_needed = lost.is_some() && sides.iter().any(|side| side.column().is_required());
        let lost = lost.map(|target| {
            format!(
                "it refers to {}, which is left out",
                layout.groups[target].members[0].title(layout.schemas)
            )
        });
        if let Some(reason) = unusable.or(lost) {
            if is_in_id || is_needed {
                return Err(reason);
            }
            self.lacks_a_reference |= sides.len() > 1;
            self.leave_out(pairing, reason);
            return Ok(());
        }
        let kind = match pairing.target() {
            Some(target) => {
                Ok(FieldKind::Reference { to: self.names[target].clone(), need: need(layout, &sides) })
            }
            None => unify(&Vec::from_iter(sides.iter().map(|side| side.sampled()))),
        };
        let is_alone = sides.len() < self.group().members.len().min(2);
        let is_plain_id = pairing.target().is_none() && sides.iter().all(|side| side.is_in_id(layout));
        let is_own_id = is_plain_id
            && (sides.iter().all(|side| side.column().is_generated())
                || sides.iter().any(|side| computed(side).is_some())
                || sides.iter().all(|side| side.is_id(layout)) && (is_alone || kind.is_err()));
        let draft = |kind| FieldDraft { pairing: pairing.clone(), kind, is_own_id };
        match (kind, sides.iter().map(computed).collect::<Option<Vec<_>>>()) {
            (kind, _) if is_own_id => self.own_id = kind.ok().filter(|_| !is_alone).map(draft),
            _ if is_alone => self.leave_out(pairing, "no other database's table has such a column".into()),
            (_, Some(ways)) => self.leave_out(pairing, format!("the database {}", ways[0])),
            _ if !is_in_id && sides.iter().any(|side| side.trigger() == Some(Triggered::FromElsewhere)) => {
                let reason =
                    "a trigger on another table sets it, so copying that table's rows would overwrite edits";
                self.leave_out(pairing, reason.into());
            }
            _ if let Some(reason) = overwriting(layout, &sides) => self.leave_out(pairing, reason),
            (Err(reason), _) => self.leave_out(pairing, reason),
            (Ok(kind), _) => self.fields.push(draft(kind)),
        }
        Ok(())
    }

    /// Searches for rules, and again with other fields if what it finds calls for that.
    fn matched(&mut self) -> Matched {
        let matched = self.search_both_ways();
        let matched = self.without_unlike(matched);
        // One database may have begun as a copy of the other, so that the same things have the same IDs.
        if let (Err(_), Some(own_id)) = (&matched.rules, self.own_id.take())
            && !self.fields.is_empty()
        {
            self.fields.push(own_id);
            let by_id = self.search_both_ways();
            let id = self.fields.len() - 1;
            if by_id.rules.is_ok() && by_id.unlike.iter().all(|(field, _)| *field != id) {
                return self.without_unlike(by_id);
            }
        }
        matched
    }

    /// Leaves out the fields that the matched rows speak against, and searches again.
    fn without_unlike(&mut self, mut matched: Matched) -> Matched {
        // To drop the column that raises a doubt would not settle it.
        let is_in_doubt = |matched: &Matched| {
            matches!(
                matched.rules,
                Err(Unmatchable::Contradicted | Unmatchable::Ambiguous | Unmatchable::OtherCase)
            )
        };
        while !matched.unlike.is_empty() && !is_in_doubt(&matched) {
            for &(field, reason) in matched.unlike.iter().rev() {
                let field = self.fields.remove(field);
                if !self.sides(&field.pairing).all(|side| side.is_id(self.gatherer.layout)) {
                    self.leave_out(&field.pairing, reason.into());
                }
            }
            matched = self.search_both_ways();
        }
        matched
    }

    /// A category may really be called `Unknown`, and rules pass over such a text unless they are told not to.
    fn search_both_ways(&self) -> Matched {
        let usual = self.search(false);
        let values =
            self.fields.iter().flat_map(|field| self.sides(&field.pairing)).map(|side| side.sampled().1);
        let may_help = usual.rules.is_err()
            && values.flat_map(|values| &values.digests).any(|value| value.is_placeholder());
        may_help.then(|| self.search(true)).filter(|other| other.rules.is_ok()).unwrap_or(usual)
    }

    fn search(&self, keeps_placeholders: bool) -> Matched {
        let (gatherer, sizes) = (&self.gatherer, self.gatherer.sizes());
        let (roles, attributes): (Vec<_>, Vec<_>) =
            self.fields.iter().map(|field| gatherer.attribute(field)).unzip();
        let having = |test: &dyn Fn(&FieldDraft, Role) -> bool| {
            Vec::from_iter((0..roles.len()).filter(|&at| test(&self.fields[at], roles[at])))
        };
        let evidence = Evidence {
            roles: &roles,
            lacks_a_reference: self.lacks_a_reference,
            names: &having(&|field, role| gatherer.is_name(field, role)),
            steady: &having(&|field, role| gatherer.is_steady(field, role)),
            constraints: &gatherer.constraints(&self.fields),
            must_link: sizes.iter().filter(|size| **size > 0).count() > 1,
            is_whole: gatherer.is_whole(),
        };
        let mut rows = Rows::new(&attributes, &sizes, keeps_placeholders);
        let rules = rules::find(&mut rows, &evidence);
        let unlike = (0..self.fields.len())
            .filter_map(|field| Some((field, self.unlikeness(field, &rows, &evidence)?)))
            .collect();
        Matched { rules, things: gatherer.things(&rows.links), keeps_placeholders, unlike }
    }

    /// Why the columns of a field are not the same field after all.
    fn unlikeness(&self, at: usize, rows: &Rows, evidence: &Evidence) -> Option<&'static str> {
        let (agreeing, compared) = rows.agreement(at, &rows.links.pairs);
        if self.fields[at].pairing.is_by_values && agreeing * 2 <= compared {
            return Some("they share values, but no matched rows show that they mean the same");
        }
        if evidence.must_link && self.holds_own_codes(at, rows, compared) {
            return Some(
                "each database has codes of its own in it. Add the field by hand, and map them with `values`",
            );
        }
        self.is_unlike(at, rows, evidence)
            .then_some("the same rows hold other values in each database, and a sync would overwrite one's")
    }

    /// Whether the columns share no value and look like two systems' codes, as `new` and `old` do against 1 and 2.
    /// `compared` is the number of matched rows that have a value on both sides.
    fn holds_own_codes(&self, at: usize, rows: &Rows, compared: usize) -> bool {
        let field = &self.fields[at];
        let sides = Vec::from_iter(self.sides(&field.pairing));
        let values = || sides.iter().map(|side| side.sampled().1);
        let is_numbers_and_words =
            values().any(|own| own.all(|own| own.numbers)) && values().any(|own| own.numbers == 0);
        let is_evident = match sides.iter().any(|side| is_classification(&side.column().name)) {
            true => compared > 0 || is_numbers_and_words,
            false => compared >= PAIRS_WITH_NO_SHARED_VALUE && values().all(Values::are_codes),
        };
        is_evident
            && matches!(field.kind, FieldKind::Plain(Scalar::Text) | FieldKind::Enum(_))
            && values().all(|own| own.filled > 0)
            && !sides.iter().any(|side| side.is_in_id(self.gatherer.layout))
            && !rows.overlaps(at)
    }

    fn is_unlike(&self, at: usize, rows: &Rows, evidence: &Evidence) -> bool {
        let (layout, field) = (self.gatherer.layout, &self.fields[at]);
        let any = |test: &dyn Fn(Side) -> bool| self.sides(&field.pairing).any(test);
        let (agreeing, compared) = rows.agreement(at, &rows.links.pairs);
        if field.pairing.target().is_some() || !evidence.must_link {
            false
        } else if !any(&|side| !side.is_id(layout)) {
            // To carry an ID, each must stand for one thing. It must not matter that the samples show none.
            let collides = rows
                .pairs(&[Term { is_case_sensitive: true, ..Term::on(at) }])
                .into_iter()
                .flatten()
                .any(|pair| !rows.links.are_linked(pair));
            let is_serial = evidence.roles[at] > Role::Text;
            let is_idle = agreeing == 0 && (field.is_own_id || !evidence.is_whole);
            collides || is_idle || if is_serial { agreeing < compared } else { agreeing * 2 < compared }
        } else if any(&|side| {
            side.table.keys().any(|key| *key == side.slot.columns) || side.sampled().1.uuids > 0
        }) {
            agreeing * 2 < compared
        } else if field.kind == FieldKind::Plain(Scalar::Integer) && !any(&|side| side.is_in_id(layout)) {
            // Such numbers may be each database's own IDs of other rows.
            compared > 1 && agreeing * 2 < compared
        } else {
            let is_comparable = evidence.roles[at] <= Role::Stamp;
            let fewest = match evidence.roles[at] {
                Role::Stamp => 1,
                _ if rows.overlaps(at) => PAIRS_BEYOND_CHANCE,
                _ => PAIRS_WITH_NO_SHARED_VALUE,
            };
            // New rows would get a made-up value in a required column, so that takes more. A name is never left out.
            let is_needed = any(&|side| side.column().is_required())
                && (compared < PAIRS_BEYOND_CHANCE
                    || evidence.names.contains(&at)
                    || evidence.roles[at] == Role::Stamp);
            // Each system has its own way to hash a password.
            let is_own_secret = compared > 0 && any(&|side| is_secret(&side.column().name));
            agreeing == 0 && (is_own_secret || is_comparable && compared >= fewest && !is_needed)
        }
    }

    fn field(&self, draft: &FieldDraft, unique: &mut UniqueNames) -> Field {
        let (layout, sides) = (self.gatherer.layout, Vec::from_iter(self.sides(&draft.pairing)));
        let name = match (&draft.kind, field_name(&sides[0].column().name)) {
            (FieldKind::Reference { to, .. }, _) if sides[0].slot.columns.len() > 1 => to.clone(),
            (_, name) if name == "original_id" => format!("{}_id", self.names[self.gatherer.at]),
            (_, name) => name,
        };
        let connection = |side: &Side| &layout.schemas[side.member.database].connection;
        let is_guessed =
            sides.iter().all(|side| matches!(side.slot.target, Target::Group { is_guessed: true, .. }));
        let must_be_given = sides.iter().find(|side| {
            side.is_id(layout) && !side.column().is_generated() && side.slot.target == Target::None
        });
        let notes = [
            draft.pairing.is_by_values.then(|| "guessed: the columns hold the same values".into()),
            is_guessed.then(|| "guessed from its name: no foreign key declares it".into()),
            draft.is_own_id.then(|| "never written: it matches the rows that began as copies".into()),
            must_be_given.map(|side| format!("the key, which {} does not generate", connection(side))),
        ];
        let computing =
            sides.iter().filter_map(|side| Some(format!("{} {}", connection(side), computed(side)?)));
        Field {
            is_masked: draft.pairing.target().is_none()
                && sides.iter().any(|side| is_secret(&side.column().name)),
            name: unique.claim(field_name(&name)),
            kind: draft.kind.clone(),
            notes: notes.into_iter().flatten().chain(computing).collect(),
        }
    }
}

/// How the database sets the column, if it does.
fn computed(side: &Side) -> Option<&'static str> {
    if let Origin::Computed(how) = side.column().origin { Some(how) } else { None }
}

/// Why one side's computed values must not replace those that another side has. Filling a copy would otherwise
/// give each of the original's rows the time of the copying as its time of change.
fn overwriting(layout: &Layout, sides: &[Side]) -> Option<String> {
    let (side, how) = sides.iter().find_map(|side| Some((side, computed(side)?)))?;
    let has_own = |other: &Side| computed(other).is_none() && other.sampled().1.filled > 0;
    let is_unrelated = side.column().kind.is_temporal() || side.table.sample.rows == 0;
    let connection = &layout.schemas[side.member.database].connection;
    (is_unrelated && sides.iter().any(has_own))
        .then(|| format!("{connection} {how}, which would overwrite the other side's values"))
}

fn need(layout: &Layout, sides: &[Side]) -> Need {
    let is_needed = |side: &&Side| {
        side.columns().all(|column| column.not_null) && !layout.has_zero_for_none(**side, sides)
    };
    match sides.iter().filter(is_needed).count() {
        0 => Need::None,
        count if count == sides.len() => Need::All,
        _ => Need::Some,
    }
}

fn explained(fault: Unmatchable) -> String {
    let cause = match fault {
        Unmatchable::NoRule => {
            "no columns are unique on each side and show which rows are the same, so a sync could double them"
        }
        Unmatchable::WouldDouble => {
            "some rows that look the same cannot be matched by unique values, so a sync would double them"
        }
        Unmatchable::Contradicted => {
            "rows that share a unique text differ in their other columns, so a sync could merge different things"
        }
        Unmatchable::Ambiguous => {
            "some rows share one value that is not declared unique and differ in others, so a sync could merge different things"
        }
        Unmatchable::OtherCase => {
            "some rows share only a code that differs in letter case, so a sync could merge different things"
        }
        Unmatchable::Ownerless => {
            "a reference is left out and only numbers and dates remain to match by, so a sync could merge different things"
        }
        Unmatchable::TooLarge => {
            "no unique constraint shows which rows are the same, and there are too many rows to try other rules on. \
             Pass --read-all to try them"
        }
    };
    format!("both sides have rows, but {cause}")
}
