//! Small general parts of a page: badges, cards, tables, tabs, form controls and paged lists.

use std::collections::BTreeMap;

use crosstie_hub::{Outcome, Page};
use crosstie_model::Moment;
use maud::{Markup, Render, html};

use crate::{
    context::PageContext,
    error::PageError,
    format::{duration, humanized, number, sentence, sentence_case, utc_time, with_code},
    params::Params,
    url::Url,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tone {
    Plain,
    Good,
    Busy,
    Warn,
    Bad,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Busy => "busy",
            Self::Warn => "warn",
            Self::Bad => "bad",
        }
    }

    pub fn of(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Quarantined | Outcome::Rejected => Self::Warn,
            Outcome::Unchanged | Outcome::Ignored | Outcome::Stale => Self::Plain,
            _ => Self::Good,
        }
    }
}

pub(crate) fn badge(tone: Tone, text: impl Render) -> Markup {
    html! { span.badge.(tone.class()) { (text) } }
}

pub(crate) fn outcomes<N: Copy + Into<u64>>(counts: &BTreeMap<Outcome, N>) -> Markup {
    html! { @for (&outcome, &count) in counts { (badge(Tone::of(outcome), format!("{} {}", number(count), humanized(outcome)))) " " } }
}

pub(crate) fn alert(error: Option<&PageError>) -> Markup {
    html! {
        @if let Some(error) = error {
            p.banner.bad role="alert" { (with_code(&sentence(&sentence_case(&error.message)), |text| html! { (text) })) }
        }
    }
}

/// Shown in place of an empty list. `next` says what the user can do.
pub(crate) fn empty(headline: &str, next: impl Render) -> Markup {
    html! { div.empty { strong { (headline) } p { (next) } } }
}

pub(crate) fn card(title: &str, body: Markup) -> Markup {
    html! { section.card { h2 { (title) } (body) } }
}

/// An empty heading marks the column of buttons.
pub(crate) fn table(headings: &[&str], rows: Markup) -> Markup {
    table_with_headings(
        html! { @for heading in headings { th.field[*heading == "Field" && headings.len() == 2] scope="col" { @if heading.is_empty() { span.unseen { "Actions" } } (heading) } } },
        rows,
    )
}

pub(crate) fn table_with_headings(headings: Markup, rows: Markup) -> Markup {
    html! { div.scroll { table { thead { tr { (headings) } } tbody { (rows) } } } }
}

pub(crate) struct Tab {
    pub name: String,
    pub count: Option<u64>,
    pub url: Url,
    pub is_open: bool,
}

fn choices(class: &str, label: &str, tabs: impl IntoIterator<Item = Tab>) -> Markup {
    html! {
        nav.(class) aria-label=(label) {
            @for tab in tabs {
                a href=(tab.url) aria-current=[tab.is_open.then_some("true")] {
                    (tab.name) @if let Some(count) = tab.count { " " span.count { (number(count)) } }
                }
            }
        }
    }
}

pub(crate) fn tabs(label: &str, tabs: impl IntoIterator<Item = Tab>) -> Markup {
    choices("tabs", label, tabs)
}

/// A second, smaller row of choices within a tab.
pub(crate) fn chips(label: &str, tabs: impl IntoIterator<Item = Tab>) -> Markup {
    choices("chips", label, tabs)
}

pub(crate) fn text_box(label: &str, name: &str, value: Option<&str>) -> Markup {
    text_box_with_hint(label, name, value, "")
}

pub(crate) fn text_box_with_hint(label: &str, name: &str, value: Option<&str>, example: &str) -> Markup {
    html! { label { span { (label) } input type="text" name=(name) value=[value] placeholder=(example) autocomplete="off" spellcheck="false"; } }
}

pub(crate) fn checkbox(label: impl Render, name: &str, is_ticked: bool) -> Markup {
    html! { label.tick { input type="checkbox" name=(name) value="true" checked[is_ticked]; span { (label) } } }
}

/// Each choice is a value and what it is called.
pub(crate) fn options<V: ToString, L: Render>(
    choices: impl IntoIterator<Item = (V, L)>,
    chosen: Option<&str>,
) -> Markup {
    html! {
        @for (value, label) in choices {
            @let value = value.to_string();
            option value=(value) selected[chosen == Some(&value)] { (label) }
        }
    }
}

/// With `any`, the first choice is a blank value with that label.
pub(crate) fn select_box(
    label: &str,
    name: &str,
    any: Option<&str>,
    values: impl IntoIterator<Item = impl ToString>,
    chosen: Option<&str>,
) -> Markup {
    html! {
        label { span { (label) } select name=(name) {
            @if let Some(any) = any { option value="" { (any) } }
            (options(values.into_iter().map(|value| (value.to_string(), value.to_string())), chosen))
        } }
    }
}

pub(crate) fn hidden(name: &str, value: impl ToString) -> Markup {
    html! { input type="hidden" name=(name) value=(value.to_string()); }
}

/// Carries a form's values through one more page.
pub(crate) fn hidden_fields(input: &Params) -> Markup {
    html! { @for (name, value) in &input.0 { (hidden(name, value)) } }
}

/// A button with a shortcut. The key only moves the focus to it and Enter presses it, so a stray key does no
/// harm.
pub(crate) fn keyed_button(action: &str, label: &str, key: &str, is_primary: bool) -> Markup {
    html! { button.primary[is_primary] name="do" value=(action) aria-keyshortcuts=(key) { (label) kbd aria-hidden="true" { (key) } } }
}

impl PageContext {
    pub fn ago(&self, at: &str) -> Markup {
        let seconds = at.parse().map_or(0.0, |then: Moment| self.repo.hub().now().seconds_since(then));
        html! { time datetime=(at) title=(utc_time(at)) { @if seconds < 60.0 { "just now" } @else { (duration(seconds)) " ago" } } }
    }

    /// Renders a page of a list and its pager, or `nothing` if the list is empty. A search can return an
    /// empty page that has a next one, and the script then follows the link by itself.
    pub fn listing<T>(&self, page: &Page<T>, list: impl Fn() -> Markup, nothing: Markup) -> Markup {
        self.listing_at(self.page_url.clone(), page, list, nothing)
    }

    /// As `listing`, for a page that chose which list to show, so that its own URL does not name the list.
    pub fn listing_at<T>(
        &self,
        url: Url,
        page: &Page<T>,
        list: impl Fn() -> Markup,
        nothing: Markup,
    ) -> Markup {
        let next = page.next.as_ref().map(|cursor| url.clone().with("cursor", cursor));
        let is_later = self.query().has("cursor");
        html! {
            @match (&next, page.items.is_empty()) {
                (_, false) => (self.with_record_names(list)),
                (Some(next), true) => (empty("Still looking", html! { "Nothing so far. " a href=(next) data-continue { "Look further" } })),
                (None, true) if is_later => (empty("Nothing more", "This is the end of the list.")),
                (None, true) => (nothing),
            }
            @if is_later || next.is_some() {
                nav.pager aria-label="Pages" {
                    @if is_later { a.button href=(url.without("cursor")) { "First page" } }
                    @if let Some(next) = next { a.button href=(next) rel="next" { "Next page" } }
                }
            }
        }
    }
}
