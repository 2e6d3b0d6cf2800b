//! Checks a subscription against its publisher's present model, to find which imports can run and which fields they
//! fill.

use std::fmt;

use crosstie_model::{
    ChangeKind, Domain, DomainId, EventType, Field, Import, Model, ModelProblem, Raw, RawEntity, RecordId,
    Subscription, nearest,
};
use serde_json::Value as Json;
use xxhash_rust::xxh3::xxh3_64;

use super::{Enquiry, Extract, Interest, Outline, Published, Refusal, Selection};
use crate::EntityKey;

/// A subscription's imports, sorted into those that can run and the problems of those that cannot.
pub struct ImportPlan<'t> {
    pub(super) subscription: &'t Subscription,
    pub(super) active_imports: Vec<ActiveImport<'t>>,
    /// Each problem stops one import, and the imports of relationships that have an end in it. The others still
    /// run.
    pub problems: Vec<ImportProblem>,
    /// The fields that are not copied, although both models have them.
    pub warnings: Vec<ModelProblem>,
}

/// An import that can run.
pub(super) struct ActiveImport<'t> {
    pub import: &'t Import,
    pub domain: &'t Domain,
    pub subscription: &'t Subscription,
    /// The number of the publisher's domain, which is part of its records' IDs.
    pub tag: DomainId,
    /// Each field that it fills, with the publisher's name for it.
    fields: Vec<(&'t Field, &'t str)>,
}

#[derive(Clone, Debug)]
pub enum ImportProblem {
    /// The two models disagree.
    Model(ModelProblem),
    /// The token does not reach that domain.
    Access(ModelProblem),
}

impl ImportProblem {
    pub fn problem(&self) -> &ModelProblem {
        let (Self::Model(problem) | Self::Access(problem)) = self;
        problem
    }
}

impl fmt::Display for ImportProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.problem().headline(), self.problem().remedy)
    }
}

impl Enquiry {
    pub fn of(subscription: &Subscription, selection: Selection, limit: usize) -> Self {
        let interest = |import: &Import| Interest {
            fields: import.fields.iter().map(|mapping| mapping.from.to_string()).collect(),
            filter: import.filter.as_ref().map(|(text, _)| text.clone()),
        };
        let domains = subscription.imports.iter().map(|import| (import.from.to_string(), interest(import)));
        Self { domains: domains.collect(), selection, limit }
    }
}

impl<'t> ImportPlan<'t> {
    pub fn new(model: &'t Model, subscription: &'t Subscription, extract: &Extract) -> Self {
        let mut plan =
            Self { subscription, active_imports: Vec::new(), problems: Vec::new(), warnings: Vec::new() };
        for import in &subscription.imports {
            let Some(domain) = model.domain(import.into) else { continue };
            let Some(outline) = extract.domains.get(import.from.as_str()) else {
                plan.problems.push(refused(import, extract.refusals.get(import.from.as_str())));
                continue;
            };
            let mut problems = missing_fields(import, outline);
            problems.extend(plan.mismatched_ends(import, domain, outline));
            let has_its_ends = outline
                .ends
                .iter()
                .flatten()
                .all(|end| plan.active_imports.iter().any(|active| active.import.from.as_str() == end));
            if problems.is_empty() && has_its_ends {
                let fields = plan.fields(import, domain, outline);
                plan.active_imports.push(ActiveImport {
                    import,
                    domain,
                    subscription,
                    tag: outline.tag,
                    fields,
                });
            }
            plan.problems.extend(problems.into_iter().map(ImportProblem::Model));
        }
        plan
    }

    fn mismatched_ends(&self, import: &Import, domain: &Domain, outline: &Outline) -> Option<ModelProblem> {
        let problem = |message: String, remedy: String| Some(import.location.problem(message, remedy));
        match (domain.ends(), &outline.ends) {
            (None, None) => None,
            (None, Some(_)) => problem(
                "at the publisher this is a relationship domain".into(),
                "Move it under relationships.".into(),
            ),
            (Some(_), None) => problem(
                "at the publisher this is no relationship domain".into(),
                "Move it under entities.".into(),
            ),
            (Some(ours), Some(theirs)) => ours.iter().zip(theirs).find_map(|((field, ours), theirs)| {
                let goes_into = self.subscription.import_from(theirs).map(|import| import.into);
                let message = format!(
                    "at the publisher its {} is in {theirs:?}, which is not imported into \"{}\"",
                    field.name, ours.to
                );
                problem(message, format!("Import it there, or change the {} of {}.", field.name, domain.name))
                    .filter(|_| goes_into != ours.target)
            }),
        }
    }

    fn fields(
        &mut self,
        import: &'t Import,
        domain: &'t Domain,
        outline: &Outline,
    ) -> Vec<(&'t Field, &'t str)> {
        let mut fields = Vec::new();
        for mapping in &import.fields {
            match outline.fields.get(mapping.from.as_str()) {
                Some(true) if !mapping.takes_masked => self.warnings.push(import.location.problem(
                    format!(
                        "\"{}\" is masked at the publisher and not here, so it is not copied",
                        mapping.from
                    ),
                    "Mask it here too, or name it in map.",
                )),
                Some(_) => {
                    fields.extend(domain.field(mapping.field).map(|field| (field, mapping.from.as_str())))
                }
                None => {}
            }
        }
        fields
    }

    pub(super) fn active_import(&self, tag: DomainId) -> Option<&ActiveImport<'t>> {
        self.active_imports.iter().find(|active| active.tag == tag)
    }

    /// The import that a record falls under, if that can run.
    pub fn import_of(&self, record: RecordId) -> Option<&'t Import> {
        self.active_import(record.domain()).map(|active| active.import)
    }
}

fn refused(import: &Import, refusal: Option<&Refusal>) -> ImportProblem {
    let said = |cause: &str| {
        format!("the publisher says: {}", crosstie_model::shortened(cause, 500).trim_end_matches('.'))
    };
    match (refusal, &import.filter) {
        (Some(Refusal::Access(cause)), _) => ImportProblem::Access(
            import.location.problem(said(cause), "Until then this import does not run."),
        ),
        (Some(Refusal::Filter(cause)), Some((_, place))) => {
            ImportProblem::Model(place.problem(said(cause), "Write the filter in the publisher's terms."))
        }
        (Some(Refusal::Domain(cause) | Refusal::Filter(cause)), _) => {
            ImportProblem::Model(import.location.problem(said(cause), "Use the publisher's name for it."))
        }
        (None, _) => ImportProblem::Access(
            import.location.problem("the publisher said nothing of this domain", "Check its URL."),
        ),
    }
}

fn missing_fields(import: &Import, outline: &Outline) -> Vec<ModelProblem> {
    let missing = import.fields.iter().filter(|mapping| !outline.fields.contains_key(mapping.from.as_str()));
    let problems = missing.filter_map(|mapping| {
        let remedy = match nearest(&mapping.from, outline.fields.keys().map(String::as_str)) {
            Some(near) => format!("Did you mean {near:?}?"),
            None => "Name one that it has. A masked one needs a token that is unmasked.".into(),
        };
        let message = format!("the publisher's \"{}\" has no field {:?}", import.from, mapping.from);
        Some(mapping.named_at.as_ref()?.problem(message, remedy))
    });
    problems.collect()
}

impl ActiveImport<'_> {
    pub fn key(&self, record: RecordId) -> EntityKey {
        EntityKey { domain: self.domain.id, source: self.subscription.source, key: record.to_string().into() }
    }

    pub fn event(&self, change: ChangeKind) -> EventType {
        EventType::of(self.import.is_of_relationships(), change)
    }

    pub fn ignores(&self, change: ChangeKind) -> bool {
        self.subscription.ignored.contains(&self.event(change))
    }

    /// The entity for a publisher's record. It has every field, with null for an empty one, so that what the
    /// publisher has cleared is cleared here.
    pub fn entity(&self, record: &Published) -> RawEntity {
        let id = |id: RecordId| Raw::Text(id.to_string().into());
        let ends = self.domain.ends().into_iter().flatten().zip(record.ends.into_iter().flatten());
        let ends = ends.map(|((field, _), end)| (field.name.clone(), id(end)));
        let fields = self.fields.iter().map(|(field, from)| {
            (field.name.clone(), record.fields.get(*from).map_or(Raw::Null, |value| converted(field, value)))
        });
        RawEntity([("id".into(), id(record.id))].into_iter().chain(ends).chain(fields).collect())
    }

    /// A digest of all that decides how a record is imported. When it changes, the import must catch up again.
    pub fn digest(&self) -> u64 {
        let fields: Vec<_> = self.fields.iter().map(|(field, _)| field.id).collect();
        let members: Vec<_> = self.import.fields.iter().map(|mapping| &mapping.members).collect();
        let learned = self.domain.learned.iter().map(|rule| &rule.edition);
        let rules: Vec<_> = self.domain.rules.iter().map(|rule| &rule.description).chain(learned).collect();
        xxh3_64(
            serde_json::json!([self.subscription.definition, self.domain.id, fields, members, rules])
                .to_string()
                .as_bytes(),
        )
    }
}

/// Converts a publisher's value for one of our fields. In a group, members with the same name are copied and the
/// rest are dropped.
fn converted(field: &Field, value: &Json) -> Raw {
    match value {
        Json::Array(items) => Raw::List(items.iter().map(|item| converted(field, item)).collect()),
        Json::Object(given) if !field.members().is_empty() => {
            let member = |member: &Field| {
                (
                    member.name.clone(),
                    given.get(member.name.as_str()).map_or(Raw::Null, |value| converted(member, value)),
                )
            };
            Raw::Object(field.members().iter().map(member).collect())
        }
        Json::String(text) => Raw::Text(text.as_str().into()),
        other => other.clone().into(),
    }
}
