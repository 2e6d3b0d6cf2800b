//! A subscription, held against its publisher's model as that is now.

use std::fmt;

use crosstie_model::{
    ChangeKind, Domain, DomainId, EventType, Field, Import, Model, ModelProblem, Raw, RawEntity, RecordId,
    Subscription, nearest,
};
use serde_json::Value as Json;
use xxhash_rust::xxh3::xxh3_64;

use super::{Enquiry, Extract, Interest, Outline, Published, Refusal, Selection};
use crate::EntityKey;

pub struct Terms<'t> {
    pub(super) subscription: &'t Subscription,
    pub(super) fits: Vec<Fit<'t>>,
    /// Each keeps one import from running, and no other but the relationships that end in it.
    pub misfits: Vec<Misfit>,
    /// Fields that are not taken although their names agree.
    pub warnings: Vec<ModelProblem>,
}

/// An import that can run.
pub(super) struct Fit<'t> {
    pub import: &'t Import,
    pub domain: &'t Domain,
    pub subscription: &'t Subscription,
    pub tag: DomainId,
    /// Each field that it fills, with the publisher's name for it.
    fields: Vec<(&'t Field, &'t str)>,
}

#[derive(Clone, Debug)]
pub enum Misfit {
    /// The two models disagree.
    Model(ModelProblem),
    /// The token does not reach that domain.
    Access(ModelProblem),
}

impl Misfit {
    pub fn problem(&self) -> &ModelProblem {
        let (Self::Model(problem) | Self::Access(problem)) = self;
        problem
    }
}

impl fmt::Display for Misfit {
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

impl<'t> Terms<'t> {
    pub fn new(model: &'t Model, subscription: &'t Subscription, extract: &Extract) -> Self {
        let mut terms = Self { subscription, fits: Vec::new(), misfits: Vec::new(), warnings: Vec::new() };
        for import in &subscription.imports {
            let Some(domain) = model.domain(import.into) else { continue };
            let Some(outline) = extract.domains.get(import.from.as_str()) else {
                terms.misfits.push(refused(import, extract.refusals.get(import.from.as_str())));
                continue;
            };
            let mut problems = missing_fields(import, outline);
            problems.extend(terms.unfit_ends(import, domain, outline));
            let has_its_ends = outline
                .ends
                .iter()
                .flatten()
                .all(|end| terms.fits.iter().any(|fit| fit.import.from.as_str() == end));
            if problems.is_empty() && has_its_ends {
                let fields = terms.fields(import, domain, outline);
                terms.fits.push(Fit { import, domain, subscription, tag: outline.tag, fields });
            }
            terms.misfits.extend(problems.into_iter().map(Misfit::Model));
        }
        terms
    }

    fn unfit_ends(&self, import: &Import, domain: &Domain, outline: &Outline) -> Option<ModelProblem> {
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

    pub(super) fn fit(&self, tag: DomainId) -> Option<&Fit<'t>> {
        self.fits.iter().find(|fit| fit.tag == tag)
    }

    /// The import that a record falls under, if that can run.
    pub fn import_of(&self, record: RecordId) -> Option<&'t Import> {
        self.fit(record.domain()).map(|fit| fit.import)
    }
}

fn refused(import: &Import, refusal: Option<&Refusal>) -> Misfit {
    let said = |cause: &str| {
        format!("the publisher says: {}", crosstie_model::shortened(cause, 500).trim_end_matches('.'))
    };
    match (refusal, &import.filter) {
        (Some(Refusal::Access(cause)), _) => {
            Misfit::Access(import.location.problem(said(cause), "Until then this import does not run."))
        }
        (Some(Refusal::Filter(cause)), Some((_, place))) => {
            Misfit::Model(place.problem(said(cause), "Write the filter in the publisher's terms."))
        }
        (Some(Refusal::Domain(cause) | Refusal::Filter(cause)), _) => {
            Misfit::Model(import.location.problem(said(cause), "Use the publisher's name for it."))
        }
        (None, _) => Misfit::Access(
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

impl Fit<'_> {
    pub fn key(&self, record: RecordId) -> EntityKey {
        EntityKey { domain: self.domain.id, source: self.subscription.source, key: record.to_string().into() }
    }

    pub fn event(&self, change: ChangeKind) -> EventType {
        EventType::of(self.import.is_of_relationships(), change)
    }

    pub fn ignores(&self, change: ChangeKind) -> bool {
        self.subscription.ignored.contains(&self.event(change))
    }

    /// Every field is there, an empty one as null, so that what the publisher has cleared is cleared.
    pub fn entity(&self, record: &Published) -> RawEntity {
        let id = |id: RecordId| Raw::Text(id.to_string().into());
        let ends = self.domain.ends().into_iter().flatten().zip(record.ends.into_iter().flatten());
        let ends = ends.map(|((field, _), end)| (field.name.clone(), id(end)));
        let fields = self.fields.iter().map(|(field, from)| {
            (field.name.clone(), record.fields.get(*from).map_or(Raw::Null, |value| fitted(field, value)))
        });
        RawEntity([("id".into(), id(record.id))].into_iter().chain(ends).chain(fields).collect())
    }

    /// Differs once a record that has not changed might be imported otherwise.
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

/// Within a group too, members of the same name are copied and the rest dropped.
fn fitted(field: &Field, value: &Json) -> Raw {
    match value {
        Json::Array(items) => Raw::List(items.iter().map(|item| fitted(field, item)).collect()),
        Json::Object(given) if !field.members().is_empty() => {
            let member = |member: &Field| {
                (
                    member.name.clone(),
                    given.get(member.name.as_str()).map_or(Raw::Null, |value| fitted(member, value)),
                )
            };
            Raw::Object(field.members().iter().map(member).collect())
        }
        Json::String(text) => Raw::Text(text.as_str().into()),
        other => other.clone().into(),
    }
}
