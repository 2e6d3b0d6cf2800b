//! `status`: the counts of each domain and source, with an example of each thing that waits.

use anyhow::Result;
use crosstie_hub::{
    EntryQuery, ItemState, Paging, Queue, Repo, SourceState,
    view::{DomainStatus, FlowView, SourceStatus},
};

use crate::{
    options::GlobalOptions,
    output::{counted, tallied},
};

pub fn run(global: &GlobalOptions) -> Result<()> {
    let repo = global.open_repo()?;
    let mut status = repo.monitor().status()?;
    let mut lines = Vec::new();
    for (domain, counts) in &status.domains {
        lines.push(format!("{domain}: {}", domain_line(counts)));
        for (source, counts) in &counts.sources {
            lines.push(format!("  {source}: {}", source_line(counts)));
            lines.extend(
                reasons(&repo, domain, source, counts)?.into_iter().map(|reason| format!("    {reason}")),
            );
        }
    }
    for flow in status.flows.values() {
        lines.extend(flow_lines(&repo, flow)?);
    }
    for (name, view) in &mut status.subscriptions {
        *view = repo.subscription(name).status()?;
        lines.extend(super::subscriptions::lines(view));
    }
    if !status.idle {
        lines.push("Some work has yet to be processed. `crosstie sync` does it, and so does a running `crosstie serve`.".into());
    }
    global.print(&status, |_| lines)
}

/// Returns no lines for a flow that needs nobody's attention.
fn flow_lines(repo: &Repo, flow: &FlowView) -> Result<Vec<String>> {
    let (first, mut lines) = (Paging { limit: Some(1), cursor: None }, Vec::new());
    let error = flow.last_run.as_ref().and_then(|run| run.error.as_ref());
    lines.extend(error.map(|error| format!("  its last run did not finish: {error}")));
    for (state, count, word) in
        [(ItemState::InDoubt, flow.in_doubt, "in doubt"), (ItemState::Failed, flow.failed, "failed")]
    {
        for item in repo.flows().messages(&flow.name, Some(state), &first)?.items {
            lines.push(format!(
                "  {count} {word}, such as `{}`: {}",
                item.key,
                item.reason.unwrap_or_default()
            ));
        }
    }
    if !lines.is_empty() {
        lines.insert(0, format!("flow {}:", flow.name));
    }
    Ok(lines)
}

fn domain_line(counts: &DomainStatus) -> String {
    let others = tallied([
        ("end-dated", &counts.end_dated),
        ("pending on a reference", &counts.pending_references),
        ("quarantined", &counts.quarantined),
        ("in conflict", &counts.conflicts),
        ("disputed", &counts.disputed),
    ]);
    let records = counted(counts.records, "record", "records");
    if others.is_empty() { records } else { format!("{records}, {others}") }
}

fn source_line(counts: &SourceStatus) -> String {
    let mut parts = vec![counted(counts.links, "link", "links")];
    parts.extend((counts.state != SourceState::Active).then(|| counts.state.to_string()));
    parts.extend(
        (counts.queued_batches > 0).then(|| counted(counts.queued_batches, "batch queued", "batches queued")),
    );
    parts.extend(
        Some(tallied(&counts.requests)).filter(|due| !due.is_empty()).map(|due| format!("requests: {due}")),
    );
    parts.join("; ")
}

/// One line for each reason that things wait, with its count and its oldest example.
fn reasons(repo: &Repo, domain: &str, source: &str, counts: &SourceStatus) -> Result<Vec<String>> {
    let (first, mut reasons) = (Paging { limit: Some(1), cursor: None }, Vec::new());
    for (&cause, count) in &counts.quarantined {
        let query = EntryQuery { cause: Some(cause), source: Some(source.into()), ..EntryQuery::default() };
        for entry in repo.quarantine().list(domain, &query, &first)?.items {
            let example = entry.entity_id.unwrap_or(entry.id);
            reasons.push(format!("{count} quarantined as {cause}, such as `{example}`: {}", entry.message));
        }
    }
    for (&state, count) in
        counts.requests.iter().filter(|(state, _)| matches!(state, Queue::Held | Queue::Failed))
    {
        for request in repo.channel(domain, source).requests(Some(state), &first)?.items {
            reasons.push(format!("{count} {state}, such as record {}: {}", request.record, request.message));
        }
    }
    Ok(reasons)
}
