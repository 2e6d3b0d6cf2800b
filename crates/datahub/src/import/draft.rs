//! A domain while it is being converted.
//!
//! Each piece is tried on the model's own parser before it is kept. So the result can always be deployed, and
//! the parser's errors become the notes.

use crosstie_model::{DomainId, Model, Numbering};
use serde_json::{Map, Value as Json, json};

use super::{Note, Universe, yaml};
use crate::xml::Element;

pub(super) struct DomainDraft<'u> {
    pub universe: &'u Universe,
    pub universes: &'u [Universe],
    /// The keys of the domain that every piece is tried together with, which are its fields.
    pub base: Map<String, Json>,
    notes: Vec<Note>,
}

impl<'u> DomainDraft<'u> {
    pub fn new(universe: &'u Universe, universes: &'u [Universe]) -> Self {
        Self { universe, universes, base: Map::new(), notes: Vec::new() }
    }

    pub fn note(&mut self, at: &Element, message: impl Into<String>) {
        self.notes.push(Note {
            file: self.universe.file.display().to_string(),
            line: at.line,
            message: message.into(),
        });
    }

    pub fn into_notes(mut self) -> Vec<Note> {
        self.notes.sort();
        self.notes.dedup();
        self.notes
    }

    /// Reads the domain with these keys laid over its base.
    pub fn parse(&self, piece: &Json) -> Result<Model, String> {
        let mut domain = self.base.clone();
        domain.extend(piece.as_object().cloned().unwrap_or_default());
        let mut domains: Map<_, _> =
            self.universes.iter().map(|other| (other.domain.clone(), json!({"fields": {}}))).collect();
        domains.insert(self.universe.domain.clone(), domain.into());
        let mut count = 0;
        let mut fresh = || {
            count += 1;
            DomainId(count)
        };
        Model::parse(&yaml::document([], &json!({"domains": domains})), &Numbering::default(), &mut fresh)
            .map_err(|errors| {
                errors
                    .problems()
                    .iter()
                    .map(|problem| problem.message.as_str())
                    .take(3)
                    .collect::<Vec<_>>()
                    .join("; ")
            })
    }

    /// Returns the piece if it was translated, and the domain is valid with it where `placed` puts it.
    /// Otherwise it notes `loss` with the cause.
    pub fn keep<T>(
        &mut self,
        at: &Element,
        loss: &str,
        piece: Result<T, String>,
        placed: impl Fn(&T) -> Json,
    ) -> Option<T> {
        let tried = piece.and_then(|piece| self.parse(&placed(&piece)).map(|_| piece));
        tried.map_err(|cause| self.note(at, format!("{loss}: {cause}"))).ok()
    }
}
