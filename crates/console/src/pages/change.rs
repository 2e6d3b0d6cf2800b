//! The page for each action on a record. The steward says what to do, sees a preview, and confirms.

use std::collections::HashSet;

use crosstie_hub::{
    Need, RecordAction, RecordQuery,
    view::{LinkView, Preview, RecordView},
};
use crosstie_model::{Domain, RecordId};
use maud::{Markup, html};

use super::{
    preview::{side_by_side, what_is_sent},
    record_screen::{link_name, screen_under},
};
use crate::{
    context::PageContext,
    error::{PageError, Result},
    reply::{PageResult, Reply},
    ui::{
        controls::{digest_of_edits, record_edits},
        record_names::title_of,
        values::value_in,
        widgets::{card, checkbox, empty, hidden, table},
    },
};

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Edit,
    EndDate,
    Restore,
    Unlink,
    Merge,
    Split,
    Purge,
}

impl Change {
    fn from_url(context: &PageContext) -> Result<Self> {
        context.repo.check(Need::Steward)?;
        Ok(match context.path_param("action") {
            "edit" => Self::Edit,
            "end-date" => Self::EndDate,
            "restore" => Self::Restore,
            "unlink" => Self::Unlink,
            "merge" => Self::Merge,
            "split" => Self::Split,
            "purge" => Self::Purge,
            _ => return Err(PageError::no_such_page()),
        })
    }

    /// Its label, a sentence on what it does, and the notice afterwards.
    fn wording(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Edit => ("Edit", "Only the fields that you change are set.", "Saved"),
            Self::EndDate => {
                ("End-date", "The record is kept, and can then be restored or purged.", "End-dated")
            }
            Self::Restore => ("Restore", "The record becomes live again.", "Restored"),
            Self::Unlink => (
                "Unlink",
                "The source's entity no longer stands for this record. The record keeps its values.",
                "Unlinked",
            ),
            Self::Merge => (
                "Merge",
                "This record takes in another, with its links and all that refers to it. A split undoes it.",
                "Merged",
            ),
            Self::Split => (
                "Split",
                "The links that you choose move to a new record, with the values that they brought.",
                "Split. This is the new record",
            ),
            Self::Purge => (
                "Purge",
                "Its values are erased from the hub: its history, batches, quarantine and deliveries. This cannot be undone.",
                "Purged",
            ),
        }
    }

    /// None while the form lacks something that the action needs, such as the record to merge.
    fn action(
        self,
        context: &PageContext,
        domain: &Domain,
        record: &RecordView,
    ) -> Result<Option<RecordAction>> {
        let links = context.query().all("link").filter_map(|link| link.split_once('/'));
        let mut links: Vec<_> =
            links.map(|(source, id)| LinkView { source: source.into(), entity_id: id.into() }).collect();
        let (from, version) = (
            context.query().get("from").filter(|from| from.parse::<RecordId>().is_ok()),
            context.form.parsed("from_version")?,
        );
        Ok(match self {
            Self::Edit => record_edits(&context.form, domain, &record.fields).map(RecordAction::Edit),
            Self::EndDate => Some(RecordAction::EndDate),
            Self::Restore => Some(RecordAction::Restore),
            Self::Unlink => Some(RecordAction::Unlink(links.pop().ok_or_else(PageError::no_such_page)?)),
            Self::Merge => from.map(|from| RecordAction::Merge { from: from.into(), version }),
            Self::Split => (!links.is_empty()).then_some(RecordAction::Split(links)),
            Self::Purge => Some(RecordAction::Purge),
        })
    }
}

pub(crate) fn show(context: &PageContext) -> PageResult {
    let (change, domain) = (Change::from_url(context)?, context.domain_of(context.path_param("id"))?);
    let records = context.repo.records(&domain.name);
    let record = records.get(context.path_param("id"), None)?;
    let action = change.action(context, domain, &record)?.filter(|action| *action != RecordAction::Purge);
    let preview = action.as_ref().and_then(|action| {
        context.ok_or_show_error(
            context.repo.stewardship(&domain.name).preview(context.path_param("id"), action),
        )
    });
    let other = match action.filter(|_| preview.is_some()) {
        Some(RecordAction::Merge { from, .. }) => Some(records.get(&from, None)?),
        _ => None,
    };
    let opening = match change {
        Change::EndDate | Change::Purge => warn_of_referrers(context, domain, &record)?,
        Change::Merge => ask_which_record(context, domain, &record, other.as_ref()),
        Change::Split => ask_which_links(context, domain, &record),
        _ => html! {},
    };
    let (name, effect, _) = change.wording();
    screen_under(context, domain, &record, name).lead(html! { (effect) }).with_body(context.with_record_names(|| html! {
        (opening)
        form.stack method="post" {
            (context.csrf_field()) (hidden("version", record.version)) (hidden("previewed", digest_of_edits(&context.form)))
            @if let Some(other) = &other { (hidden("from_version", other.version)) }
            @if change == Change::Edit {
                div.card.fields { @for field in domain.fields.iter().filter(|field| !context.hides(field)) {
                    (context.record_control(field, &field.name, value_in(&record.fields, field)))
                } }
                div.row { button.primary[preview.is_none()] name="do" value="preview" { "Preview" } }
            }
            @if let Some(preview) = &preview { (outcome(context, domain, change, (&record, other.as_ref()), preview)) }
            @if change == Change::Purge {
                (side_by_side(context, domain, &[("To be erased", &record)]))
                (checkbox("I understand that this cannot be undone", "sure", false))
            }
            div.row {
                @if preview.is_some() { button.primary name="do" value="confirm" { @if change == Change::Edit { "Save" } @else { (name) } } }
                @if change == Change::Purge { button.danger name="do" value="confirm" { "Purge for good" } }
                a.button.quiet href=(context.url(&["record", &record.id])) { "Cancel" }
            }
        }
    }))
}

fn outcome(
    context: &PageContext,
    domain: &Domain,
    change: Change,
    (record, other): (&RecordView, Option<&RecordView>),
    preview: &Preview,
) -> Markup {
    let mut columns = vec![("Now", record)];
    columns.extend(other.map(|other| ("The record to take in", other)));
    columns.push(("Afterwards", &preview.record));
    columns.extend(preview.split_off.as_ref().map(|new| ("The new record", new)));
    html! {
        @match change {
            Change::Edit => (card("What changes", context.differences(domain, &record.fields, &preview.record.fields).unwrap_or(html! { p.hint { "Nothing. These are the values that it has." } }))),
            Change::EndDate | Change::Restore => (side_by_side(context, domain, &[("Value", record)])),
            _ => (side_by_side(context, domain, &columns)),
        }
        @if change == Change::Merge && has_two_links_to_a_source(&preview.record) {
            p.banner.busy { "A source that has both keeps both, and each is kept up to date. To have only one there, merge them there too." }
        }
        (what_is_sent(context, preview))
    }
}

fn has_two_links_to_a_source(record: &RecordView) -> bool {
    let sources: HashSet<_> = record.links.iter().map(|link| &link.source).collect();
    sources.len() < record.links.len()
}

fn warn_of_referrers(context: &PageContext, domain: &Domain, record: &RecordView) -> Result<Markup> {
    let referrers = context.repo.records(&domain.name).referrers(&record.id, &context.paging(10))?;
    Ok(html! {
        @if referrers.items.iter().any(|referrer| !referrer.end_dated) {
            p.banner.warn { a href=(context.url(&["record", &record.id, "referrers"])) { "Other records refer to it" } ". Give them another target first, or merge this record into one." }
        }
    })
}

fn ask_which_record(
    context: &PageContext,
    domain: &Domain,
    record: &RecordView,
    chosen: Option<&RecordView>,
) -> Markup {
    let words = context.query().get("from");
    let query = RecordQuery { q: words.map(String::from), ..Default::default() };
    let found = words.filter(|_| chosen.is_none()).and_then(|_| {
        context.ok_or_show_error(context.repo.records(&domain.name).list(&query, &context.paging(10)))
    });
    let others =
        found.map(|found| found.items.into_iter().filter(|other| other.id != record.id).collect::<Vec<_>>());
    html! {
        form.filters role="search" {
            label.grow { span { "The record to take in" } input type="search" name="from" value=[words] placeholder="Words, or an ID" autofocus[words.is_none()]; }
            button { "Find" }
            @if let Some(other) = chosen { a.button href=(context.url(&["record", &other.id, "merge"]).with("from", &record.id)) { "Keep the other instead" } }
        }
        @match others.as_deref() {
            None => {},
            Some([]) => (empty("No other record matches", "Try other words, or its ID here or in a source.")),
            Some(others) => (table(&["Record", "ID", "Links", ""], html! { @for other in others {
                tr data-row {
                    th scope="row" { bdi { (title_of(domain, other)) } } td { code { (other.id) } }
                    td { @for (index, link) in other.links.iter().enumerate() { @if index > 0 { ", " } (link.source) " " bdi { (link.entity_id) } } }
                    td.actions { a.button href=(context.page_url_with("from", Some(&other.id))) { "Compare" } }
                }
            } })),
        }
    }
}

fn ask_which_links(context: &PageContext, domain: &Domain, record: &RecordView) -> Markup {
    let links = record
        .links
        .iter()
        .filter(|link| domain.source_named(&link.source).is_some_and(|source| source.contributes));
    html! {
        form.filters {
            fieldset.row {
                legend { "The links to move" }
                @for link in links {
                    @let name = link_name(&link.source, &link.entity_id);
                    label.tick {
                        input type="checkbox" name="link" value=(name) checked[context.query().all("link").any(|chosen| chosen == name)] data-submit;
                        span { (link.source) " " bdi { (link.entity_id) } }
                    }
                }
            }
            button { "Preview" }
        }
    }
}

pub(crate) fn act(context: &PageContext) -> PageResult {
    let (change, domain) = (Change::from_url(context)?, context.domain_of(context.path_param("id"))?);
    let action = change
        .action(context, domain, &context.repo.records(&domain.name).get(context.path_param("id"), None)?)?
        .ok_or_else(|| PageError::invalid("nothing has been changed or chosen yet"))?;
    if context.pressed_button() != "confirm" {
        return show(context);
    }
    if change == Change::Edit && context.form.get("previewed") != Some(&digest_of_edits(&context.form)) {
        return Err(PageError::invalid(
            "you changed more after the preview, so nothing was saved. Here is the new preview",
        ));
    }
    if change == Change::Purge && !context.form.has("sure") {
        return Err(PageError::invalid("nothing was purged. Tick the box first"));
    }
    let version = context.form.parsed("version")?.ok_or_else(PageError::no_such_action)?;
    let record =
        context.repo.stewardship(&domain.name).act(context.path_param("id"), &action, Some(version))?;
    let next = if change == Change::Purge { ["records", &domain.name] } else { ["record", &record.id] };
    Reply::done(context.url(&next), change.wording().2)
}
