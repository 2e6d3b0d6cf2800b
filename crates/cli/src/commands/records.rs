//! `records`.

use anyhow::Result;
use clap::{Args, Subcommand};
use crosstie_hub::{
    RecordAction, RecordQuery, RelationshipQuery, Repo,
    view::{Direction, LinkView, RecordView},
};

use super::explain;
use crate::{
    arguments::{Edits, Global, Listing, code},
    output::{pairs, seconds},
};

#[derive(Subcommand)]
pub enum Records {
    /// List or search a domain's records, oldest first
    #[command(visible_alias = "search")]
    List {
        domain: String,
        /// Each must start a word of the record; or a record's or an entity's whole ID
        words: Vec<String>,
        /// A CEL expression, such as 'city == "Lima" && age > 30'
        #[arg(long)]
        filter: Option<String>,
        #[arg(long)]
        tag: Option<String>,
        /// List the end-dated ones instead
        #[arg(long)]
        end_dated: bool,
        #[command(flatten)]
        listing: Listing,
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
            Self::List { domain, words, filter, tag, end_dated, listing } => {
                let query = RecordQuery { end_dated, q: Some(words.join(" ")), filter, tag };
                global
                    .print_page(&listing.gather(|paging| repo.records(&domain, &query, paging))?, |record| {
                        [format!("{}  {}", heading(record), pairs(&record.fields))]
                    })
            }
            Self::Show { record, as_of } => {
                global.print(&repo.record(&record.domain, &record.id, as_of.as_deref())?, lines)
            }
            Self::Origins(Named { domain, id }) => {
                global.print(&repo.origins(&domain, &id)?, explain::origins)
            }
            Self::History(Paged { record, listing }) => global.print_page(
                &listing.gather(|paging| repo.history(&record.domain, &record.id, paging))?,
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
                &listing.gather(|paging| repo.referrers(&record.domain, &record.id, paging))?,
                |one| {
                    let ended = if one.end_dated { " (end-dated)" } else { "" };
                    [format!("{} {}{ended}, by {}", one.domain, one.record, one.fields.join(" and "))]
                },
            ),
            Self::Relationships { paged: Paged { record, listing }, direction, kind } => {
                let query = RelationshipQuery { direction, kind };
                let page = listing
                    .gather(|paging| repo.relationships(&record.domain, &record.id, &query, paging))?;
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
        let record = repo.act_on_record(&self.record.domain, &self.record.id, action, self.if_version)?;
        repo.settle()?;
        global.print(&record, |record| [vec![done.into()], lines(record)].concat())
    }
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
