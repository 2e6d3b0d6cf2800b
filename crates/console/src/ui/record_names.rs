//! Shows records by name, as links, so that a page need not show bare IDs.

use crosstie_hub::view::{JsonFields, MASK, RecordView};
use crosstie_model::{Domain, EntryId, FieldType, RecordId};
use maud::{Markup, html};

use crate::{
    context::PageContext,
    format::{sentence, truncated, with_code},
};

/// Guesses a name: the field `name` or `title`, or else up to two fields such as `first_name`, or else the
/// first text.
pub(crate) fn name_in(domain: &Domain, fields: &JsonFields) -> Option<String> {
    let texts =
        domain.fields.iter().filter(|field| matches!(field.kind, FieldType::Text { .. }) && !field.masked);
    let texts: Vec<_> = texts
        .filter_map(|field| Some((field.name.to_lowercase(), fields.get(field.name.as_str())?.as_str()?)))
        .filter(|(_, text)| *text != MASK)
        .collect();
    let named = |fits: &dyn Fn(&str) -> bool, most| {
        let parts: Vec<_> =
            texts.iter().filter(|(name, _)| fits(name)).map(|(_, text)| *text).take(most).collect();
        (!parts.is_empty()).then(|| parts.join(" "))
    };
    named(&|name| ["name", "title"].contains(&name), 1)
        .or_else(|| named(&|name| name.contains("name"), 2))
        .or_else(|| named(&|_| true, 1))
        .map(|name| truncated(&name, 60))
}

pub(crate) fn title_of(domain: &Domain, record: &RecordView) -> String {
    name_in(domain, &record.fields).unwrap_or_else(|| record.id.clone())
}

impl PageContext {
    /// Calls `render` twice. The first pass only collects the records that it names, so that they can be read
    /// in one query and not one each.
    pub fn with_record_names(&self, render: impl Fn() -> Markup) -> Markup {
        self.names.borrow_mut().wanted = Some(Vec::new());
        let draft = render();
        let mut wanted = self.names.borrow_mut().wanted.take().unwrap_or_default();
        if wanted.is_empty() {
            return draft;
        }
        wanted.sort_unstable();
        wanted.dedup();
        self.load_names(&wanted);
        render()
    }

    /// A failed read is ignored, since the page can show IDs in place of names.
    fn load_names(&self, ids: &[RecordId]) {
        let known = &mut self.names.borrow_mut().known;
        known.extend(ids.iter().map(|&id| (id, None)));
        for (id, record) in self.repo.records_by_id(ids).unwrap_or_default() {
            known.insert(id, self.deployed.model.domain(id.domain()).map(|domain| title_of(domain, &record)));
        }
    }

    pub fn name_of(&self, id: &str) -> Option<String> {
        let id: RecordId = id.parse().ok()?;
        if !self.names.borrow().known.contains_key(&id) {
            if let Some(wanted) = &mut self.names.borrow_mut().wanted {
                wanted.push(id);
                return None;
            }
            self.load_names(&[id]);
        }
        self.names.borrow().known.get(&id)?.clone()
    }

    pub fn record_link(&self, id: &str) -> Markup {
        html! {
            @match self.name_of(id) {
                Some(name) => a href=(self.url(&["record", id])) title=(id) { bdi { (name) } },
                None => code { (id) },
            }
        }
    }

    /// Renders one of the hub's messages as a sentence, with the IDs of records and entries as links.
    pub fn linked_sentence(&self, message: &str) -> Markup {
        self.linked_text(&sentence(message))
    }

    pub fn linked_text(&self, text: &str) -> Markup {
        let is_ours = |domain| self.deployed.model.domain(domain).is_some();
        let word = |word: &str| {
            html! {
                @if word.parse().is_ok_and(|id: RecordId| is_ours(id.domain())) {
                    (self.record_link(word))
                } @else if word.parse().is_ok_and(|id: EntryId| is_ours(id.domain())) {
                    a href=(self.url(&["entry", word])) { (word) }
                } @else { (word) }
            }
        };
        let is_outside = |letter: char| !letter.is_ascii_alphanumeric() && letter != '-';
        with_code(text, |text| {
            html! {
                @for piece in text.split_inclusive(is_outside) {
                    @let (own, after) = piece.split_at(piece.trim_end_matches(is_outside).len());
                    (word(own)) (after)
                }
            }
        })
    }
}
