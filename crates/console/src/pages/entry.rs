//! One quarantine entry, beside the records that it may match.

use crosstie_hub::{
    Cause, EntryAction, EntryQuery, Outcome, Paging, Scoring,
    view::{Candidate, EntryReview, EntryView, MASK},
};
use crosstie_model::{Domain, RawEntity};
use maud::{Markup, html};

use crate::{
    context::PageContext,
    error::{PageError, Result},
    format::humanized,
    navigation::Section,
    reply::{PageResult, Reply, Screen},
    ui::{
        causes::describe_cause,
        controls::{entity_control, entity_edits, entity_fixes, what_was_typed},
        record_names::{name_in, title_of},
        values::{plain, value_in},
        widgets::{Tone, badge, card, keyed_button, table_with_headings},
    },
    url::Url,
};

/// An action on an entry, with its button's label and shortcut.
pub(super) struct Decision {
    pub code: &'static str,
    pub label: &'static str,
    pub key: &'static str,
    pub effect: &'static str,
    pub done: &'static str,
    /// None for a link, which needs a record.
    pub action: fn() -> Option<EntryAction>,
    /// Whether the action is offered for entries with this cause. The page of one entry also asks the hub
    /// whether it applies.
    pub suits: fn(Cause) -> bool,
}

fn is_about_a_match(cause: Cause) -> bool {
    matches!(
        cause,
        Cause::PossibleDuplicate
            | Cause::PossibleMatch
            | Cause::MultipleMatches
            | Cause::RecordEndDated
            | Cause::IdReused
            | Cause::UnknownOrigin
    )
}

#[rustfmt::skip]
pub(super) const DECISIONS: [Decision; 7] = [
    Decision {
        code: "resubmit", label: "Resubmit", key: "r", done: "Resubmitted",
        effect: "The entity is tried again, with any values that you changed.",
        action: || Some(EntryAction::Resubmit(RawEntity::default())), suits: |_| true,
    },
    Decision {
        code: "link", label: "Link", key: "l", done: "Linked",
        effect: "The entity becomes that record's.",
        action: || None, suits: |cause| matches!(cause, Cause::PossibleDuplicate | Cause::PossibleMatch | Cause::UnknownOrigin),
    },
    Decision {
        code: "create", label: "Create a record", key: "c", done: "Given a new record",
        effect: "The entity gets a record of its own, whatever it matches.",
        action: || Some(EntryAction::Create), suits: |cause| is_about_a_match(cause) || cause == Cause::MatchReferenceUnknown,
    },
    Decision {
        code: "restore", label: "Restore its record", key: "s", done: "Restored",
        effect: "The end-dated record becomes live, and takes the entity.",
        action: || Some(EntryAction::Restore), suits: |cause| cause == Cause::RecordEndDated,
    },
    Decision {
        code: "approve", label: "Approve", key: "a", done: "Approved",
        effect: "The change is applied.",
        action: || Some(EntryAction::Approve), suits: |cause| cause == Cause::ApprovalRequired,
    },
    Decision {
        code: "reject", label: "Reject", key: "e", done: "Rejected",
        effect: "The entry is closed, and a linked source is sent the record's values back.",
        action: || Some(EntryAction::Reject), suits: |_| true,
    },
    Decision {
        code: "delete", label: "Dismiss", key: "d", done: "Dismissed",
        effect: "The entry is closed, and its source is told nothing. If that sends it again, it is back.",
        action: || Some(EntryAction::Delete), suits: |_| true,
    },
];

impl Decision {
    pub fn named(code: &str) -> Result<&'static Self> {
        DECISIONS.iter().find(|decision| decision.code == code).ok_or_else(PageError::no_such_action)
    }

    fn fits(&self, review: &EntryReview) -> bool {
        (self.suits)(review.entry.cause)
            && (self.action)().is_some_and(|action| review.actions.contains(&action))
    }
}

fn list_url(context: &PageContext, domain: &str, cause: Cause) -> Url {
    context.url(&["quarantine", domain]).with("cause", cause)
}

/// The next open entry with the same cause. After the last one, that is the first.
fn next_after(context: &PageContext, domain: &str, entry: &EntryView) -> Result<Option<Url>> {
    let query = EntryQuery { cause: Some(entry.cause), ..Default::default() };
    for cursor in [Some(entry.id.clone()), None] {
        let found = context.repo.quarantine().list(domain, &query, &Paging { limit: Some(1), cursor })?.items;
        if let Some(next) = found.iter().find(|next| next.id != entry.id) {
            return Ok(Some(context.url(&["entry", &next.id])));
        }
    }
    Ok(None)
}

pub(crate) fn show(context: &PageContext) -> PageResult {
    let review = context.repo.quarantine().review(context.path_param("id"))?;
    let (domain, entry) = (context.domain(&review.domain)?, &review.entry);
    let (heading, advice) = describe_cause(entry.cause);
    let name =
        entry.entity.as_object().and_then(|fields| name_in(domain, fields)).or(entry.entity_id.clone());
    let next = next_after(context, &review.domain, entry)?;
    let closed_id = entry.entity_id.as_ref().filter(|_| entry.resolution.is_some());
    let successor = closed_id
        .and_then(|id| context.repo.records(&review.domain).explain(&entry.source, id).ok()?.quarantine);
    let fitting: Vec<_> = DECISIONS.iter().filter(|decision| decision.fits(&review)).collect();
    Screen::new(Section::Quarantine, name.unwrap_or_else(|| entry.id.clone()))
        .breadcrumb("Quarantine", context.url(&["quarantine"]))
        .breadcrumb(format!("{heading} in {}", domain.name), list_url(context, &review.domain, entry.cause))
        .lead(html! { code { (entry.id) } " · from " (entry.source) " · " (context.ago(&entry.opened_at)) })
        .tools(html! { @if let Some(next) = &next { a.button href=(next) aria-keyshortcuts="n" { "Next entry" kbd aria-hidden="true" { "n" } } } })
        .with_body(context.with_record_names(|| html! {
            div.banner.(if entry.resolution.is_some() { Tone::Plain } else { Tone::Warn }.class()) {
                p { b { (heading) ". " } (context.linked_sentence(&entry.message)) }
                @match (entry.resolution, &entry.resolved_at) {
                    (Some(how), Some(at)) => p { "This entry was " (humanized(how)) " " (context.ago(at)) "."
                        @if let Some(newer) = &successor { " " a href=(context.url(&["entry", &newer.id])) { "The entity has a newer entry" } "." } },
                    _ => p.hint { (advice) },
                }
            }
            @if let Some(typed) = what_was_typed(&context.form).filter(|_| fitting.is_empty()) { (card("What you typed", typed)) }
            form.stack method="post" {
                // Enter in a text box presses the form's first button, so Resubmit must come first.
                @if !fitting.is_empty() {
                    (context.csrf_field())
                    div.bar { @for decision in &fitting { (keyed_button(decision.code, decision.label, decision.key, is_usual(decision, &review))) }
                        @if let ([first, second, ..], Cause::MultipleMatches) = (&review.candidates[..], entry.cause) {
                            a.button href=(context.url(&["record", &first.record.id, "merge"]).with("from", &second.record.id)) { "Merge the first two…" }
                        }
                    }
                }
                (comparison(context, domain, &review))
            }
            @if !fitting.is_empty() {
                details.hint {
                    summary { "What each action does" }
                    ul { @for decision in &fitting { li { b { (decision.label) ". " } (decision.effect) } } }
                    p { "A key moves to its button, and Enter presses it." }
                }
            }
        }))
}

fn is_usual(decision: &Decision, review: &EntryReview) -> bool {
    match review.entry.cause {
        Cause::ApprovalRequired => decision.code == "approve",
        cause => decision.code == "resubmit" && !is_about_a_match(cause),
    }
}

fn comparison(context: &PageContext, domain: &Domain, review: &EntryReview) -> Markup {
    let entry = &review.entry;
    let sent: Vec<&str> =
        entry.entity.as_object().into_iter().flat_map(|fields| fields.keys()).map(String::as_str).collect();
    let fields = domain.fields.iter().map(|field| field.name.as_str());
    let mut names: Vec<_> = ["id"].into_iter().chain(fields).collect();
    names.extend(sent.into_iter().filter(|name| *name != "id" && domain.field_named(name).is_none()));
    let may_fix = review.actions.iter().any(|action| matches!(action, EntryAction::Resubmit(_)));
    let headings = html! {
        th.field scope="col" { "Field" } th.golden scope="col" { "As " (entry.source) " sent it" }
        @for (candidate, number) in review.candidates.iter().zip(1..) { (candidate_heading(context, domain, candidate, number)) }
    };
    table_with_headings(
        headings,
        html! { @for name in names {
            @let (field, value) = (domain.field_named(name), &entry.entity[name]);
            @let is_fixed = *value == MASK || field.is_some_and(|field| context.hides(field)) || (name == "id" && entry.entity_id.is_some());
            @let is_at_fault = entry.field.as_deref().is_some_and(|path| path.split(['.', '[']).next() == Some(name));
            tr {
                th scope="row" { (name) @if is_at_fault { " " (badge(Tone::Bad, "at fault")) } }
                td.golden.fault[is_at_fault] { @if may_fix && !is_fixed { (entity_control(&context.form, name, value)) } @else { (plain(value)) } }
                @for candidate in &review.candidates {
                    @let differs = candidate.differs.iter().any(|other| other == name);
                    td.differs[differs] {
                        @if let Some(field) = field { (context.record_value(field, value_in(&candidate.record.fields, field))) }
                        @if name == "id" { @for link in &candidate.record.links { (badge(Tone::Plain, html! { (link.source) " " bdi { (link.entity_id) } })) " " } }
                        @if differs { span.unseen { " (differs)" } }
                        @if let Some(scoring) = &candidate.scoring { (score_of(scoring, name)) }
                    }
                }
            }
        } },
    )
}

/// What a field, or each of its members, adds to a candidate's score. The row for `id` shows the total.
fn score_of(scoring: &Scoring, field: &str) -> Markup {
    html! {
        @if field == "id" { small.why { b { "Score " (scoring.total) " bits" } ", from " (scoring.start) " and what each field adds" } }
        @for part in scoring.fields.iter().filter(|part| part.name.split('.').next() == Some(field)) {
            small.why { b { (part.bits) } " " @if let Some((_, member)) = part.name.split_once('.') { (member) " " } (part.agreement) }
        }
    }
}

fn candidate_heading(context: &PageContext, domain: &Domain, candidate: &Candidate, number: usize) -> Markup {
    let record = &candidate.record;
    html! {
        th scope="col" { div.spread {
            span {
                @if candidate.is_own { "Its record: " } @else { "Candidate: " }
                a href=(context.url(&["record", &record.id])) { bdi { (title_of(domain, record)) } }
                @if record.end_dated { " " (badge(Tone::Bad, "end-dated")) }
            }
            @if candidate.can_link { (keyed_button(&format!("link/{}", record.id), "Link to this", &(number % 10).to_string(), true)) }
        } }
    }
}

pub(crate) fn act(context: &PageContext) -> PageResult {
    let EntryReview { domain, entry, .. } = context.repo.quarantine().review(context.path_param("id"))?;
    let (code, record) = context.pressed_button().split_once('/').unwrap_or((context.pressed_button(), ""));
    let decision = Decision::named(code)?;
    let action = match ((decision.action)(), entity_edits(&context.form)) {
        (Some(EntryAction::Resubmit(_)), _) => {
            EntryAction::Resubmit(entity_fixes(&context.form, context.domain(&domain)?))
        }
        (_, Some(_)) => {
            return Err(PageError::invalid(
                "only Resubmit takes the values that you changed, so nothing was done. Resubmit, or load the page again",
            ));
        }
        (action, None) => action.unwrap_or(EntryAction::Link(record.into())),
    };
    let result = context.repo.quarantine().act(&entry.id, &action)?.result;
    if let Some(again) = result.entry.filter(|_| result.outcome == Outcome::Quarantined) {
        return Reply::done(
            context.url(&["entry", &again]),
            format!("{}, and quarantined again", decision.done),
        );
    }
    let subject = format!("{} {}", entry.source, entry.entity_id.as_deref().unwrap_or("entity"));
    let notice = format!(
        "{}: {subject}{}",
        decision.done,
        result.record.map(|id| format!(", whose record is {id}")).unwrap_or_default()
    );
    Reply::done(next_after(context, &domain, &entry)?.unwrap_or(context.url(&["quarantine"])), notice)
}
