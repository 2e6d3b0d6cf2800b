//! `records`: finds and reads records, and has a steward's actions on them.

use anyhow::Result;
use clap::{Args, Subcommand};
use crosstie_hub::{
    Order, Paging, RecordAction, RecordQuery, RelationshipQuery, Repo,
    view::{Direction, LinkView, RecordView, ResendReport},
};
use serde_json::json;

use super::explain;
use crate::{
    options::{Edits, GlobalOptions, ListOptions, Selection, parse_code},
    output::{counted, field_pairs, to_the_second},
};

#[derive(Subcommand)]
pub enum Records {
    /// List or search a domain's records
    #[command(visible_alias = "search")]
    List {
        /// The domain's name in the model
        domain: String,
        /// What to sort by: field names, _created or _changed, separated by commas. Put - before one to sort
        /// descending [default: oldest first]
        #[arg(long, value_name = "KEYS", value_delimiter = ',', allow_hyphen_values = true)]
        sort: Vec<String>,
        #[command(flatten)]
        listing: ListOptions,
        #[command(flatten)]
        selection: Selection,
    },
    /// Count the records that `list` would show
    Count {
        /// The domain's name in the model
        domain: String,
        #[command(flatten)]
        selection: Selection,
    },
    /// Show a record's fields and links
    Show {
        #[command(flatten)]
        record: RecordArgs,
        /// Show the fields as they were at this time, such as 2024-05-01T10:00:00Z
        #[arg(long, value_name = "TIME")]
        as_of: Option<String>,
    },
    /// Show where each of a record's values came from, what each source holds, and what is still to be sent
    Origins(RecordArgs),
    /// List a record's versions, oldest first
    History(RecordListArgs),
    /// List the records that refer to a record
    Referrers(RecordListArgs),
    /// List the live relationships that start or end at a record
    Relationships {
        #[command(flatten)]
        paged: RecordListArgs,
        /// Only those in this direction: outgoing or incoming [default: both]
        #[arg(long, value_parser = parse_code::<Direction>)]
        direction: Option<Direction>,
        /// Only those of this relationship domain
        #[arg(long = "type", value_name = "DOMAIN")]
        kind: Option<String>,
    },
    /// Change a record's fields. To set a reference, give the ID of the record that it refers to
    #[command(mut_arg("values", |values| values.required(true)))]
    Edit {
        #[command(flatten)]
        target: RecordToChange,
        #[command(flatten)]
        edits: Edits,
    },
    /// End-date a record: mark it as deleted, and send deletes to its destinations. `records restore` undoes it
    EndDate(RecordToChange),
    /// End-date every record that `list` would show, and send deletes to their destinations
    EndDateAll {
        /// The domain's name in the model
        domain: String,
        /// Confirm that you mean it. `records count` shows how many records are selected
        #[arg(long, required = true)]
        yes: bool,
        #[command(flatten)]
        selection: Selection,
    },
    /// Send every record that `list` would show to one source again
    Resend {
        /// The domain's name in the model
        domain: String,
        /// The source to send them to
        source: String,
        #[command(flatten)]
        selection: Selection,
    },
    /// Make an end-dated record live again
    Restore(RecordToChange),
    /// Erase an end-dated record's values from the hub for good, including its history
    Purge {
        #[command(flatten)]
        target: RecordToChange,
        /// Confirm that you mean it. This cannot be undone
        #[arg(long, required = true)]
        yes: bool,
    },
    /// Remove the link between a record and one source's entity
    Unlink {
        #[command(flatten)]
        target: RecordToChange,
        /// The entity to unlink, such as crm/C7
        #[arg(value_name = "SOURCE/ENTITY", value_parser = parse_link)]
        link: LinkView,
    },
    /// Merge another record into this one
    Merge {
        #[command(flatten)]
        target: RecordToChange,
        /// The ID of the record to merge into it
        from: String,
    },
    /// Split a record, by moving some of its entities to a new record
    Split {
        #[command(flatten)]
        target: RecordToChange,
        /// The entities to move, such as crm/C7
        #[arg(value_name = "SOURCE/ENTITY", value_parser = parse_link, required = true)]
        links: Vec<LinkView>,
    },
}

#[derive(Args)]
pub struct RecordArgs {
    /// The domain's name in the model
    domain: String,
    /// The record's ID
    id: String,
}

#[derive(Args)]
pub struct RecordListArgs {
    #[command(flatten)]
    record: RecordArgs,
    #[command(flatten)]
    listing: ListOptions,
}

#[derive(Args)]
pub struct RecordToChange {
    #[command(flatten)]
    record: RecordArgs,
    /// Do nothing unless the record is still at this version
    #[arg(long, value_name = "VERSION")]
    if_version: Option<u32>,
}

fn parse_link(text: &str) -> Result<LinkView, &'static str> {
    let (source, entity_id) = text.split_once('/').ok_or("write it as SOURCE/ENTITY, such as crm/C7")?;
    Ok(LinkView { source: source.into(), entity_id: entity_id.into() })
}

impl Records {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let repo = global.open_repo()?;
        let act = |target: RecordToChange, action, done| target.act(global, &repo, &action, done);
        match self {
            Self::Count { domain, selection } => {
                let first = Paging { limit: Some(1), cursor: None };
                let records = repo.records(&domain).list_counted(&selection.into(), &first)?.total;
                global.print(&json!({"records": records}), |_| vec![counted(records, "record", "records")])
            }
            Self::EndDateAll { domain, selection, .. } => {
                let records = repo.stewardship(&domain).end_date_all(&selection.into())?;
                repo.work().settle()?;
                global.print(&json!({"records": records}), |_| {
                    vec![format!("End-dated {}.", counted(records, "record", "records"))]
                })
            }
            Self::Resend { domain, source, selection } => global
                .print(&repo.channel(&domain, &source).resend_all(&selection.into())?, |report| {
                    resent(report, &source)
                }),
            Self::List { domain, sort, selection, listing } => {
                let query =
                    RecordQuery { sort: sort.into_iter().map(Order::from).collect(), ..selection.into() };
                global.print_page(
                    &listing.collect_pages(|paging| repo.records(&domain).list(&query, paging))?,
                    |record| [format!("{}  {}", heading(record), field_pairs(&record.fields))],
                )
            }
            Self::Show { record, as_of } => {
                global.print(&repo.records(&record.domain).get(&record.id, as_of.as_deref())?, lines)
            }
            Self::Origins(RecordArgs { domain, id }) => {
                global.print(&repo.records(&domain).origins(&id)?, explain::origins)
            }
            Self::History(RecordListArgs { record, listing }) => global.print_page(
                &listing.collect_pages(|paging| repo.records(&record.domain).history(&record.id, paging))?,
                |old| {
                    let (by, ended) = (
                        old.source.as_deref().unwrap_or("the hub"),
                        if old.end_dated { ", end-dated" } else { "" },
                    );
                    [format!(
                        "v{}  {}  by {by}{ended}  {}",
                        old.version,
                        to_the_second(&old.at),
                        field_pairs(&old.fields)
                    )]
                },
            ),
            Self::Referrers(RecordListArgs { record, listing }) => global.print_page(
                &listing
                    .collect_pages(|paging| repo.records(&record.domain).referrers(&record.id, paging))?,
                |found| {
                    let ended = if found.end_dated { " (end-dated)" } else { "" };
                    [format!("{} {}{ended}, by {}", found.domain, found.record, found.fields.join(" and "))]
                },
            ),
            Self::Relationships { paged: RecordListArgs { record, listing }, direction, kind } => {
                let query = RelationshipQuery { direction, kind };
                let page = listing.collect_pages(|paging| {
                    repo.records(&record.domain).relationships(&record.id, &query, paging)
                })?;
                global.print_page(&page, |found| {
                    let direction =
                        if found.direction == Direction::Outgoing { "outgoing" } else { "incoming" };
                    [format!(
                        "{direction} {} {}  {}",
                        found.domain,
                        heading(&found.record),
                        field_pairs(&found.record.fields)
                    )]
                })
            }
            Self::Edit { target, edits } => act(target, RecordAction::Edit(edits.into()), "Edited."),
            Self::EndDate(target) => act(target, RecordAction::EndDate, "End-dated."),
            Self::Restore(target) => act(target, RecordAction::Restore, "Restored."),
            Self::Purge { target, .. } => act(
                target,
                RecordAction::Purge,
                "Purged. Any link that is left goes once its delete is taken.",
            ),
            Self::Unlink { target, link } => act(target, RecordAction::Unlink(link), "Unlinked."),
            Self::Merge { target, from } => {
                act(target, RecordAction::Merge { from, version: None }, "Merged.")
            }
            Self::Split { target, links } => {
                act(target, RecordAction::Split(links), "Split. This is the new record.")
            }
        }
    }
}

impl RecordToChange {
    fn act(self, global: &GlobalOptions, repo: &Repo, action: &RecordAction, done: &str) -> Result<()> {
        let record = repo.stewardship(&self.record.domain).act(&self.record.id, action, self.if_version)?;
        repo.work().settle()?;
        global.print(&record, |record| [vec![done.into()], lines(record)].concat())
    }
}

fn resent(report: &ResendReport, source: &str) -> Vec<String> {
    let sent = counted(report.records - report.refused, "record", "records");
    let refused = (report.refused > 0).then(|| {
        let (count, ids) = (counted(report.refused, "was", "were"), report.refused_records.join(", "));
        format!("{count} left out, for a request in flight or an ID that names no such record: {ids}")
    });
    [format!("{source} will be sent {sent} again, as far as its channel takes them.")]
        .into_iter()
        .chain(refused)
        .collect()
}

fn heading(record: &RecordView) -> String {
    let links: Vec<_> =
        record.links.iter().map(|link| format!("{}/{}", link.source, link.entity_id)).collect();
    let tags: String = record.tags.iter().map(|tag| format!(" #{tag}")).collect();
    let ended = if record.end_dated { " end-dated" } else { "" };
    format!("{} v{}{ended} [{}]{tags}", record.id, record.version, links.join(", "))
}

pub fn lines(record: &RecordView) -> Vec<String> {
    let fields = record.fields.iter().map(|(name, value)| format!("  {name} = {value}"));
    let errors = record.tag_errors.iter().map(|(tag, error)| format!("  The tag {tag} is unknown: {error}"));
    [heading(record)].into_iter().chain(fields).chain(errors).collect()
}
