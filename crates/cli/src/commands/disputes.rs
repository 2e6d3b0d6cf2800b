//! `disputes`: fields whose values a source will not keep.

use anyhow::Result;
use clap::Subcommand;
use crosstie_hub::{RequestAction, view::DisputeView};
use serde_json::json;

use crate::options::{GlobalOptions, ListOptions};

#[derive(Subcommand)]
pub enum Disputes {
    /// List a domain's disputed fields, record by record
    List {
        /// The domain's name in the model
        domain: String,
        #[command(flatten)]
        listing: ListOptions,
    },
    /// Close a record's disputes with a source, and send the record to that source again
    Resend {
        /// The domain's name in the model
        domain: String,
        /// The source's name in the model
        source: String,
        /// The record's ID
        record: String,
    },
}

impl Disputes {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let repo = global.open_repo()?;
        match self {
            Self::List { domain, listing } => {
                let page = listing.collect_pages(|paging| repo.records(&domain).disputes(paging))?;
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
