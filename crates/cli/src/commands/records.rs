//! `records`.

use anyhow::Result;
use clap::{Args, Subcommand};
use crosstie_hub::{
    Order, Paging, RecordAction, RecordQuery, RelationshipQuery, Repo,
    view::{Direction, LinkView, RecordView, ResendReport},
};
use serde_json::json;

use super::explain;
use crate::{
    arguments::{Edits, Global, Listing, Selection, code},
    output::{counted, pairs, seconds},
};

#[derive(Subcommand)]
pub enum Records {
    /// List or search a domain's records
    #[command(visible_alias = "search")]
    List {
        domain: String,
        /// Fields, _created or _changed, separated by commas. A - before one sorts descending [default: oldest first]
        #[arg(long, value_name = "KEYS", value_delimiter = ',', allow_hyphen_values = true)]
        sort: Vec<String>,
        #[command(flatten)]
        listing: Listing,
        #[command(flatten)]
        selection: Selection,
    },
    /// Count the records that `list` would show
    Count {
        domain: String,
        #[command(flatten)]
        selection: Selection,
    },
    /// Show a record
    Show {
        #[command(flatten)]
        record: Named,
        /// Show its fields as they were at this RFC 3339 time
        #[arg(long, value_name = "TIME")]
        as_of: Option<String>,
    },
    /// Tell where each value came from, what each source holds, and what each is due
    Origins(Named),
    /// List its versions, oldest first
    History(Paged),
    /// List the records that refer to it
    Referrers(Paged),
    /// List the live relationships that start or end at it
    Relationships {
        #[command(flatten)]
        paged: Paged,
        /// outgoing or incoming [default: both]
        #[arg(long, value_parser = code::<Direction>)]
        direction: Option<Direction>,
        /// Only those of this relationship domain
        #[arg(long = "type", value_name = "DOMAIN")]
        kind: Option<String>,
    },
    /// Set fields. A reference is a record's ID
    #[command(mut_arg("values", |values| values.required(true)))]
    Edit {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        edits: Edits,
    },
    /// End it, and send deletes
    EndDate(Target),
    /// End every record that `list` would show, and send deletes
    EndDateAll {
        domain: String,
        /// Confirm it. `records count` says how many there are
        #[arg(long, required = true)]
        yes: bool,
        #[command(flatten)]
        selection: Selection,
    },
    /// Send every record that `list` would show to one source again
    Resend {
        domain: String,
        source: String,
        #[command(flatten)]
        selection: Selection,
    },
    /// Bring an end-dated record back
    Restore(Target),
    /// Erase an end-dated record's values everywhere
    Purge {
        #[command(flatten)]
        target: Target,
        /// Confirm it. It cannot be undone
        #[arg(long, required = true)]
        yes: bool,
    },
    /// Part an entity from it, for good
    Unlink {
        #[command(flatten)]
        target: Target,
        #[arg(value_name = "SOURCE/ENTITY", value_parser = link)]
        link: LinkView,
    },
    /// Take another record into this one
    Merge {
        #[command(flatten)]
        target: Target,
        /// The record that goes
        from: String,
    },
    /// Move some of its links to a new record
    Split {
        #[command(flatten)]
        target: Target,
        #[arg(value_name = "SOURCE/ENTITY", value_parser = link, required = true)]
        links: Vec<LinkView>,
    },
}

#[derive(Args)]
pub struct Named {
    domain: String,
    /// The record's ID
    id: String,
}

#[derive(Args)]
pub struct Paged {
    #[command(flatten)]
    record: Named,
    #[command(flatten)]
    listing: Listing,
}

#[derive(Args)]
pub struct Target {
    #[command(flatten)]
    record: Named,
    /// Do nothing unless the record is still at this version
    #[arg(long, value_name = "VERSION")]
    if_version: Option<u32>,
}

fn link(text: &str) -> Result<LinkView, &'static str> {
    let (source, entity_id) = text.split_once('/').ok_or("write it as SOURCE/ENTITY, such as crm/C7")?;
    Ok(LinkView { source: source.into(), entity_id: entity_id.into() })
}

impl Records {
    pub fn run(self, global: &Global) -> Result<()> {
        let repo = global.open_repo()?;
        let act = |target: Target, action, done| target.act(global, &repo, &action, done);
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
                    &listing.gather(|paging| repo.records(&domain).list(&query, paging))?,
                    |record| [format!("{}  {}", heading(record), pairs(&record.fields))],
                )
            }
            Self::Show { record, as_of } => {
                global.print(&repo.records(&record.domain).get(&record.id, as_of.as_deref())?, lines)
            }
            Self::Origins(Named { domain, id }) => {
                global.print(&repo.records(&domain).origins(&id)?, explain::origins)
            }
            Self::History(Paged { record, listing }) => global.print_page(
                &listing.gather(|paging| repo.records(&record.domain).history(&record.id, paging))?,
                |old| {
                    let (by, ended) = (
                        old.source.as_deref().unwrap_or("the hub"),
                        if old.end_dated { ", end-dated" } else { "" },
                    );
                    [format!(
                        "v{}  {}  by {by}{ended}  {}",
                        old.version,
                        seconds(&old.at),
                        pairs(&old.fields)
                    )]
                },
            ),
            Self::Referrers(Paged { record, listing }) => global.print_page(
                &listing.gather(|paging| repo.records(&record.domain).referrers(&record.id, paging))?,
                |one| {
                    let ended = if one.end_dated { " (end-dated)" } else { "" };
                    [format!("{} {}{ended}, by {}", one.domain, one.record, one.fields.join(" and "))]
                },
            ),
            Self::Relationships { paged: Paged { record, listing }, direction, kind } => {
                let query = RelationshipQuery { direction, kind };
                let page = listing.gather(|paging| {
                    repo.records(&record.domain).relationships(&record.id, &query, paging)
                })?;
                global.print_page(&page, |one| {
                    let direction =
                        if one.direction == Direction::Outgoing { "outgoing" } else { "incoming" };
                    [format!(
                        "{direction} {} {}  {}",
                        one.domain,
                        heading(&one.record),
                        pairs(&one.record.fields)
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

impl Target {
    fn act(self, global: &Global, repo: &Repo, action: &RecordAction, done: &str) -> Result<()> {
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
