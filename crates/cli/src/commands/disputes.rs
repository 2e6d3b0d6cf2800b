//! `disputes`.

use anyhow::Result;
use clap::Subcommand;
use crosstie_hub::{RequestAction, view::DisputeView};
use serde_json::json;

use crate::arguments::{Global, Listing};

#[derive(Subcommand)]
pub enum Disputes {
    /// List them, by record
    List {
        domain: String,
        #[command(flatten)]
        listing: Listing,
    },
    /// End a record's disputes with a source, and send it the record again
    Resend { domain: String, source: String, record: String },
}

impl Disputes {
    pub fn run(self, global: &Global) -> Result<()> {
        let repo = global.open_repo()?;
        match self {
            Self::List { domain, listing } => {
                let page = listing.gather(|paging| repo.records(&domain).disputes(paging))?;
                global.print_page(&page, |DisputeView { record, source, field, kind, sent, kept, .. }| {
                    [format!("{record}  {field} in {source}: {kind}, sent {sent}, kept {kept}")]
                })
            }
            Self::Resend { domain, source, record } => {
                repo.channel(&domain, &source).act_on_request(&record, RequestAction::Resend)?;
                global.print(&json!({}), |_| vec![format!("{source} will be sent {record} again.")])
            }
        }
    }
}
