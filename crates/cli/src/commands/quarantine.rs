//! `quarantine`: lists entries, and resolves one or many.

use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use crosstie_hub::{
    Cause, EntryAction, EntryQuery, EntryState, Outcome, Repo,
    view::{BulkReport, EntryResult, EntryView},
};
use indicatif::{ProgressBar, ProgressStyle};

use super::journal;
use crate::{
    options::{Edits, GlobalOptions, ListOptions, parse_code},
    output::{counted, tallied},
};

const REPORT_EVERY: Duration = Duration::from_millis(500);

#[derive(Subcommand)]
pub enum Quarantine {
    /// List a domain's quarantine entries, oldest first
    List {
        /// The domain's name in the model
        domain: String,
        #[command(flatten)]
        filter: EntryFilter,
        /// Which entries to list: open, resolved or all
        #[arg(long, value_parser = parse_code::<EntryState>, default_value = "open")]
        state: EntryState,
        #[command(flatten)]
        listing: ListOptions,
    },
    /// Show one entry, with the entity as it was sent
    Show {
        /// The entry's ID, as `quarantine list` shows it
        entry: String,
    },
    /// Process the entity again, as it is or with fields corrected by --set
    Resubmit {
        #[command(flatten)]
        selection: EntrySelection,
        #[command(flatten)]
        edits: Edits,
    },
    /// Link the entity to an existing record
    Link {
        #[command(flatten)]
        selection: EntrySelection,
        /// The ID of the record to link it to
        #[arg(long)]
        record: String,
    },
    /// Create a new record for the entity, even if it matches existing ones
    Create(EntrySelection),
    /// Restore the entity's end-dated record, and process the entity again
    Restore(EntrySelection),
    /// Approve a change that is waiting for approval
    Approve(EntrySelection),
    /// Reject the change, and send the record's values back to the source that made it
    Reject(EntrySelection),
    /// Close the entry and discard the entity. Its source is told nothing
    Delete(EntrySelection),
}

#[derive(Args)]
pub struct EntryFilter {
    /// Only the entries with this cause, such as invalid_value
    #[arg(long, value_parser = parse_code::<Cause>)]
    cause: Option<Cause>,
    /// Only the entries from this source
    #[arg(long)]
    source: Option<String>,
    /// Only the entries whose problem is in this field
    #[arg(long)]
    field: Option<String>,
}

#[derive(Args)]
pub struct EntrySelection {
    /// The entry's ID, as `quarantine list` shows it
    #[arg(required_unless_present = "all", conflicts_with_all = ["all", "cause", "source", "field"])]
    entry: Option<String>,
    /// Act on every open entry of this domain, in place of naming one. Narrow it with --cause, --source and
    /// --field
    #[arg(long, value_name = "DOMAIN")]
    all: Option<String>,
    #[command(flatten)]
    filter: EntryFilter,
}

impl EntryFilter {
    fn query(self, state: EntryState) -> EntryQuery {
        EntryQuery { state, cause: self.cause, source: self.source, field: self.field }
    }
}

impl Quarantine {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let repo = global.open_repo()?;
        let (selection, action) = match self {
            Self::List { domain, filter, state, listing } => {
                let query = filter.query(state);
                return global.print_page(
                    &listing.collect_pages(|paging| repo.quarantine().list(&domain, &query, paging))?,
                    lines,
                );
            }
            Self::Show { entry } => return global.print(&repo.quarantine().entry(&entry)?, lines),
            Self::Resubmit { selection, edits } => (selection, EntryAction::Resubmit(edits.into())),
            Self::Link { selection, record } => (selection, EntryAction::Link(record)),
            Self::Create(selection) => (selection, EntryAction::Create),
            Self::Restore(selection) => (selection, EntryAction::Restore),
            Self::Approve(selection) => (selection, EntryAction::Approve),
            Self::Reject(selection) => (selection, EntryAction::Reject),
            Self::Delete(selection) => (selection, EntryAction::Delete),
        };
        let Some(entry) = selection.entry else {
            let report = act_on_all(
                &repo,
                &selection.all.unwrap_or_default(),
                &selection.filter.query(EntryState::Open),
                &action,
            )?;
            repo.work().settle()?;
            return global.print(&report, summary);
        };
        let done = repo.quarantine().act(&entry, &action)?;
        repo.work().settle()?;
        let new_entry = done.result.entry.as_ref().map(|entry| repo.quarantine().entry(entry)).transpose()?;
        global.print(&done, |done| {
            let result = (done.result.outcome != Outcome::Ignored).then(|| journal::result(&done.result));
            [format!("Entry {entry} was {}.", how_resolved(&action, done))]
                .into_iter()
                .chain(result)
                .chain(new_entry.iter().flat_map(lines))
                .collect()
        })
    }
}

/// The hub stores a link, a create and a restore all as `resubmitted`, since each sends the entity through again.
/// The user is told of the action that they chose, unless the entity has only ended up in quarantine again.
fn how_resolved(action: &EntryAction, done: &EntryResult) -> &'static str {
    match action {
        _ if done.result.outcome == Outcome::Quarantined => done.resolution.code(),
        EntryAction::Link(_) => "resolved by linking its entity",
        EntryAction::Create => "resolved by creating a record",
        EntryAction::Restore => "resolved by restoring its record",
        _ => done.resolution.code(),
    }
}

fn act_on_all(repo: &Repo, domain: &str, query: &EntryQuery, action: &EntryAction) -> Result<BulkReport> {
    let bar = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len}, {eta} left")?);
    let mut total = BulkReport::default();
    loop {
        total.absorb(repo.quarantine().act_on_all(
            domain,
            query,
            action,
            total.next.as_deref(),
            REPORT_EVERY,
        )?);
        bar.set_length(total.done + total.skipped + total.remaining);
        bar.set_position(total.done + total.skipped);
        if total.next.is_none() {
            bar.finish_and_clear();
            return Ok(total);
        }
    }
}

fn summary(report: &BulkReport) -> Vec<String> {
    let outcomes =
        if report.outcomes.is_empty() { String::new() } else { format!(": {}", tallied(&report.outcomes)) };
    let skipped = report.skipped_because.iter().map(|cause| {
        format!("{} open, the first because {cause}.", counted(report.skipped, "stays", "stay"))
    });
    [format!("Resolved {}{outcomes}.", counted(report.done, "entry", "entries"))]
        .into_iter()
        .chain(skipped)
        .collect()
}

fn lines(entry: &EntryView) -> Vec<String> {
    let resolution = entry.resolution.map(|how| format!(", {how}")).unwrap_or_default();
    let id = entry.entity_id.as_deref().unwrap_or("(no ID)");
    vec![
        format!("{}  {}/{id}  {}{resolution}: {}", entry.id, entry.source, entry.cause, entry.message),
        format!("    {}", entry.entity),
    ]
}
