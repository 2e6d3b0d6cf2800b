//! Stored data refers to domains, fields and sources by number. This keeps those numbers stable from one
//! version of a model to the next.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{DomainId, FieldId, SourceId};

/// The numbers of one version of a model. It is stored beside the model's text, since the same text and
/// numbering give the same model again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Numbering {
    domains: BTreeMap<String, DomainNumbers>,
    /// The name of every source that the repository has ever had. A name's index is its number.
    sources: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct DomainNumbers {
    id: DomainId,
    fields: BTreeMap<String, FieldId>,
    next_field: u16,
    has_had_masks: bool,
}

impl Numbering {
    pub fn source_name(&self, id: SourceId) -> Option<&str> {
        self.sources.get(usize::from(id.0)).map(String::as_str)
    }

    pub fn source_named(&self, name: &str) -> Option<SourceId> {
        let index = self.sources.iter().position(|known| known == name)?;
        u16::try_from(index).ok().map(SourceId)
    }
}

/// Builds the next version's numbering. Domains and fields that it is not asked about are forgotten.
pub(crate) struct Renumbering<'a> {
    previous: &'a Numbering,
    next: Numbering,
}

impl<'a> Renumbering<'a> {
    pub fn after(previous: &'a Numbering) -> Self {
        Self { previous, next: Numbering { domains: BTreeMap::new(), sources: previous.sources.clone() } }
    }

    pub fn add_domain(&mut self, name: &str, fresh: &mut dyn FnMut() -> DomainId) -> DomainId {
        let known = self.previous.domains.get(name);
        let (id, next_field) = known.map_or_else(|| (fresh(), 0), |known| (known.id, known.next_field));
        let has_had_masks = known.is_some_and(|known| known.has_had_masks);
        self.next
            .domains
            .insert(name.into(), DomainNumbers { id, fields: BTreeMap::new(), next_field, has_had_masks });
        id
    }

    pub fn domain(&self, name: &str) -> Option<DomainId> {
        self.next.domains.get(name).map(|numbers| numbers.id)
    }

    /// Notes whether the domain has a masked field now, and says whether it ever has had.
    pub fn note_masks(&mut self, domain: &str, has_masks: bool) -> bool {
        self.next.domains.get_mut(domain).is_some_and(|numbers| {
            numbers.has_had_masks |= has_masks;
            numbers.has_had_masks
        })
    }

    pub fn domain_names(&self) -> impl Iterator<Item = &str> {
        self.next.domains.keys().map(String::as_str)
    }

    /// Returns the field's number, old or new, or `None` once the domain has used up its numbers.
    pub fn field(&mut self, domain: &str, name: &str) -> Option<FieldId> {
        let numbers = self.next.domains.get_mut(domain)?;
        let id = match self.previous.domains.get(domain).and_then(|known| known.fields.get(name)) {
            Some(&id) => id,
            None => {
                let id = FieldId(numbers.next_field);
                numbers.next_field = id.0.checked_add(1)?;
                id
            }
        };
        numbers.fields.insert(name.into(), id);
        Some(id)
    }

    /// Returns the source's number, old or new, or `None` once the repository has used up its numbers.
    pub fn source(&mut self, name: &str) -> Option<SourceId> {
        self.next.source_named(name).or_else(|| {
            let number = u16::try_from(self.next.sources.len()).ok().filter(|&number| number < u16::MAX)?;
            self.next.sources.push(name.into());
            Some(SourceId(number))
        })
    }

    pub fn finish(self) -> Numbering {
        self.next
    }
}
