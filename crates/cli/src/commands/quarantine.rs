//! `quarantine`.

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
    arguments::{Edits, Global, Listing, code},
    output::{counted, tallied},
};

const REPORT_EVERY: Duration = Duration::from_millis(500);

#[derive(Subcommand)]
pub enum Quarantine {
    /// List entries, oldest first
    List {
        domain: String,
        #[command(flatten)]
        filter: Filter,
        /// open, resolved or all
        #[arg(long, value_parser = code::<EntryState>, default_value = "open")]
        state: EntryState,
        #[command(flatten)]
        listing: Listing,
    },
    /// Show one entry
    Show { entry: String },
    /// Try the entity again, as it is or with edited fields
    Resubmit {
        #[command(flatten)]
        chosen: Chosen,
        #[command(flatten)]
        edits: Edits,
    },
    /// Link it to a record
    Link {
        #[command(flatten)]
        chosen: Chosen,
        /// The record's ID
        #[arg(long)]
        record: String,
    },
    /// Make a record for it, whatever it matches
    Create(Chosen),
    /// Restore its end-dated record, and try it again
    Restore(Chosen),
    /// Let a change that needs approval go on
    Approve(Chosen),
    /// Refuse it, and post the record's values back to its source
    Reject(Chosen),
    /// Close the entry, and do nothing else
    Delete(Chosen),
}

#[derive(Args)]
pub struct Filter {
    /// Such as invalid_value
    #[arg(long, value_parser = code::<Cause>)]
    cause: Option<Cause>,
    #[arg(long)]
    source: Option<String>,
    /// The field that the trouble is in
    #[arg(long)]
    field: Option<String>,
}

#[derive(Args)]
pub struct Chosen {
    /// The entry's ID
    #[arg(required_unless_present = "all", conflicts_with_all = ["all", "cause", "source", "field"])]
    entry: Option<String>,
    /// Every open entry of this domain that --cause, --source and --field allow
    #[arg(long, value_name = "DOMAIN")]
    all: Option<String>,
    #[command(flatten)]
    filter: Filter,
}

impl Filter {
    fn query(self, state: EntryState) -> EntryQuery {
        EntryQuery { state, cause: self.cause, source: self.source, field: self.field }
    }
}

impl Quarantine {
    pub fn run(self, global: &Global) -> Result<()> {
        let repo = global.open_repo()?;
        let (chosen, action) = match self {
            Self::List { domain, filter, state, listing } => {
                let query = filter.query(state);
                return global.print_page(
                    &listing.gather(|paging| repo.quarantine().list(&domain, &query, paging))?,
                    lines,
                );
            }
            Self::Show { entry } => return global.print(&repo.quarantine().entry(&entry)?, lines),
            Self::Resubmit { chosen, edits } => (chosen, EntryAction::Resubmit(edits.into())),
            Self::Link { chosen, record } => (chosen, EntryAction::Link(record)),
            Self::Create(chosen) => (chosen, EntryAction::Create),
            Self::Restore(chosen) => (chosen, EntryAction::Restore),
            Self::Approve(chosen) => (chosen, EntryAction::Approve),
            Self::Reject(chosen) => (chosen, EntryAction::Reject),
            Self::Delete(chosen) => (chosen, EntryAction::Delete),
        };
        let Some(entry) = chosen.entry else {
            let report = act_on_all(
                &repo,
                &chosen.all.unwrap_or_default(),
                &chosen.filter.query(EntryState::Open),
                &action,
            )?;
            repo.work().settle()?;
            return global.print(&report, summary);
        };
        let done = repo.quarantine().act(&entry, &action)?;
        repo.work().settle()?;
        let again = done.result.entry.as_ref().map(|entry| repo.quarantine().entry(entry)).transpose()?;
        global.print(&done, |done| {
            let result = (done.result.outcome != Outcome::Ignored).then(|| journal::result(&done.result));
            [format!("Entry {entry} was {}.", how_resolved(&action, done))]
                .into_iter()
                .chain(result)
                .chain(again.iter().flat_map(lines))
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
