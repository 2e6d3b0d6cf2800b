//! Changing a record: say what, see what it comes to, and confirm.

use std::collections::HashSet;

use crosstie_hub::{
    Need, RecordAction, RecordQuery,
    view::{LinkView, Preview, RecordView},
};
use crosstie_model::{Domain, RecordId};
use maud::{Markup, html};

use super::{
    preview::{side_by_side, what_is_sent},
    record::screen_under,
};
use crate::{
    controls::{digest_of_edits, record_edits},
    names::title_of,
    reply::{Reply, Result, Trouble},
    values::value_in,
    visit::Visit,
    widgets::{card, empty, hidden, table, tick_box},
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
    fn at(visit: &Visit) -> Result<Self> {
        visit.repo.check(Need::Steward)?;
        Ok(match visit.at("action") {
            "edit" => Self::Edit,
            "end-date" => Self::EndDate,
            "restore" => Self::Restore,
            "unlink" => Self::Unlink,
            "merge" => Self::Merge,
            "split" => Self::Split,
            "purge" => Self::Purge,
            _ => return Err(Trouble::no_such_page()),
        })
    }

    /// Its name, what it does, and what is said afterwards.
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

    /// None until the steward has said enough.
    fn action(self, visit: &Visit, domain: &Domain, record: &RecordView) -> Result<Option<RecordAction>> {
        let links = visit.query().all("link").filter_map(|link| link.split_once('/'));
        let mut links: Vec<_> =
            links.map(|(source, id)| LinkView { source: source.into(), entity_id: id.into() }).collect();
        let (from, version) = (
            visit.query().get("from").filter(|from| from.parse::<RecordId>().is_ok()),
            visit.form.parsed("from_version")?,
        );
        Ok(match self {
            Self::Edit => record_edits(&visit.form, domain, &record.fields).map(RecordAction::Edit),
            Self::EndDate => Some(RecordAction::EndDate),
            Self::Restore => Some(RecordAction::Restore),
            Self::Unlink => Some(RecordAction::Unlink(links.pop().ok_or_else(Trouble::no_such_page)?)),
            Self::Merge => from.map(|from| RecordAction::Merge { from: from.into(), version }),
            Self::Split => (!links.is_empty()).then_some(RecordAction::Split(links)),
            Self::Purge => Some(RecordAction::Purge),
        })
    }
}

/// No source's name has a slash.
pub(super) fn link_name(source: &str, entity_id: &str) -> String {
    format!("{source}/{entity_id}")
}

pub(crate) fn show(visit: &Visit) -> Result {
    let (change, domain) = (Change::at(visit)?, visit.domain_of(visit.at("id"))?);
    let record = visit.repo.records(&domain.name).get(visit.at("id"), None)?;
    let action = change.action(visit, domain, &record)?.filter(|action| *action != RecordAction::Purge);
    let preview = action.as_ref().and_then(|action| {
        visit.tolerate(visit.repo.stewardship(&domain.name).preview(visit.at("id"), action))
    });
    let other = match action.filter(|_| preview.is_some()) {
        Some(RecordAction::Merge { from, .. }) => Some(visit.repo.records(&domain.name).get(&from, None)?),
        _ => None,
    };
    let opening = match change {
        Change::EndDate | Change::Purge => warn_of_referrers(visit, domain, &record)?,
        Change::Merge => ask_which_record(visit, domain, &record, other.as_ref()),
        Change::Split => ask_which_links(visit, domain, &record),
        _ => html! {},
    };
    let (name, effect, _) = change.wording();
    screen_under(visit, domain, &record, name).lead(html! { (effect) }).showing(visit.naming(|| html! {
        (opening)
        form.stack method="post" {
            (visit.proof()) (hidden("version", record.version)) (hidden("previewed", digest_of_edits(&visit.form)))
            @if let Some(other) = &other { (hidden("from_version", other.version)) }
            @if change == Change::Edit {
                div.card.fields { @for field in domain.fields.iter().filter(|field| !visit.hides(field)) {
                    (visit.record_control(field, &field.name, value_in(&record.fields, field)))
                } }
                div.row { button.primary[preview.is_none()] name="do" value="preview" { "Preview" } }
            }
            @if let Some(preview) = &preview { (outcome(visit, domain, change, (&record, other.as_ref()), preview)) }
            @if change == Change::Purge {
                (side_by_side(visit, domain, &[("To be erased", &record)]))
                (tick_box("I understand that this cannot be undone", "sure", false))
            }
            div.row {
                @if preview.is_some() { button.primary name="do" value="confirm" { @if change == Change::Edit { "Save" } @else { (name) } } }
                @if change == Change::Purge { button.danger name="do" value="confirm" { "Purge for good" } }
                a.button.quiet href=(visit.url(&["record", &record.id])) { "Cancel" }
            }
        }
    }))
}

fn outcome(
    visit: &Visit,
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
            Change::Edit => (card("What changes", visit.differences(domain, &record.fields, &preview.record.fields).unwrap_or(html! { p.hint { "Nothing. These are the values that it has." } }))),
            Change::EndDate | Change::Restore => (side_by_side(visit, domain, &[("Value", record)])),
            _ => (side_by_side(visit, domain, &columns)),
        }
        @if change == Change::Merge && has_doubles(&preview.record) {
            p.banner.busy { "A source that has both keeps both, and each is kept up to date. To have only one there, merge them there too." }
        }
        (what_is_sent(visit, preview))
    }
}

fn has_doubles(record: &RecordView) -> bool {
    let sources: HashSet<_> = record.links.iter().map(|link| &link.source).collect();
    sources.len() < record.links.len()
}

fn warn_of_referrers(visit: &Visit, domain: &Domain, record: &RecordView) -> Result<Markup> {
    let referrers = visit.repo.records(&domain.name).referrers(&record.id, &visit.paging(10))?;
    Ok(html! {
        @if referrers.items.iter().any(|referrer| !referrer.end_dated) {
            p.banner.warn { a href=(visit.url(&["record", &record.id, "referrers"])) { "Other records refer to it" } ". Give them another target first, or merge this record into one." }
        }
    })
}

fn ask_which_record(
    visit: &Visit,
    domain: &Domain,
    record: &RecordView,
    chosen: Option<&RecordView>,
) -> Markup {
    let words = visit.query().get("from");
    let query = RecordQuery { q: words.map(String::from), ..Default::default() };
    let found = words
        .filter(|_| chosen.is_none())
        .and_then(|_| visit.tolerate(visit.repo.records(&domain.name).list(&query, &visit.paging(10))));
    let others =
        found.map(|found| found.items.into_iter().filter(|other| other.id != record.id).collect::<Vec<_>>());
    html! {
        form.filters role="search" {
            label.grow { span { "The record to take in" } input type="search" name="from" value=[words] placeholder="Words, or an ID" autofocus[words.is_none()]; }
            button { "Find" }
            @if let Some(other) = chosen { a.button href=(visit.url(&["record", &other.id, "merge"]).with("from", &record.id)) { "Keep the other instead" } }
        }
        @match others.as_deref() {
            None => {},
            Some([]) => (empty("No other record matches", "Try other words, or its ID here or in a source.")),
            Some(others) => (table(&["Record", "ID", "Links", ""], html! { @for other in others {
                tr data-row {
                    th scope="row" { bdi { (title_of(domain, other)) } } td { code { (other.id) } }
                    td { @for (place, link) in other.links.iter().enumerate() { @if place > 0 { ", " } (link.source) " " bdi { (link.entity_id) } } }
                    td.actions { a.button href=(visit.here_with("from", Some(&other.id))) { "Compare" } }
                }
            } })),
        }
    }
}

fn ask_which_links(visit: &Visit, domain: &Domain, record: &RecordView) -> Markup {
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
                        input type="checkbox" name="link" value=(name) checked[visit.query().all("link").any(|chosen| chosen == name)] data-submit;
                        span { (link.source) " " bdi { (link.entity_id) } }
                    }
                }
            }
            button { "Preview" }
        }
    }
}

pub(crate) fn act(visit: &Visit) -> Result {
    let (change, domain) = (Change::at(visit)?, visit.domain_of(visit.at("id"))?);
    let action = change
        .action(visit, domain, &visit.repo.records(&domain.name).get(visit.at("id"), None)?)?
        .ok_or_else(|| Trouble::invalid("nothing has been changed or chosen yet"))?;
    if visit.pressed() != "confirm" {
        return show(visit);
    }
    if change == Change::Edit && visit.form.get("previewed") != Some(&digest_of_edits(&visit.form)) {
        return Err(Trouble::invalid(
            "you changed more after the preview, so nothing was saved. Here is the new preview",
        ));
    }
    if change == Change::Purge && !visit.form.has("sure") {
        return Err(Trouble::invalid("nothing was purged. Tick the box first"));
    }
    let version = visit.form.parsed("version")?.ok_or_else(Trouble::no_such_action)?;
    let record = visit.repo.stewardship(&domain.name).act(visit.at("id"), &action, Some(version))?;
    let next = if change == Change::Purge { ["records", &domain.name] } else { ["record", &record.id] };
    Reply::done(visit.url(&next), change.wording().2)
}
