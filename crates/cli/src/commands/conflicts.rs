//! `conflicts`.

use anyhow::Result;
use clap::{Args, Subcommand};
use crosstie_hub::{ConflictAction, view::ConflictView};

use super::records;
use crate::arguments::{Global, Listing};

#[derive(Subcommand)]
pub enum Conflicts {
    /// List them, oldest first
    List {
        domain: String,
        #[command(flatten)]
        listing: Listing,
    },
    /// Give the record the value that was replaced
    PutBack(Chosen),
    /// Take one off the list, and leave the record as it is
    Dismiss(Chosen),
}

#[derive(Args)]
pub struct Chosen {
    domain: String,
    /// The conflict's ID
    id: String,
}

impl Conflicts {
    pub fn run(self, global: &Global) -> Result<()> {
        let repo = global.open_repo()?;
        let settle = |Chosen { domain, id }, action| {
            global.print(&repo.stewardship(&domain).settle_conflict(&id, action)?, records::lines)
        };
        match self {
            Self::List { domain, listing } => {
                let page = listing.gather(|paging| repo.records(&domain).conflicts(paging))?;
                global.print_page(
                    &page,
                    |ConflictView { id, record, field, kept, replaced, message, .. }| {
                        let field = field.as_deref().unwrap_or("a removed field");
                        let line = format!(
                            "{id}  {field} of {record}: kept {} of {}, replaced {} of {}",
                            kept.value, kept.source, replaced.value, replaced.source
                        );
                        std::iter::once(line).chain(message.as_ref().map(|message| format!("  {message}")))
                    },
                )
            }
            Self::PutBack(chosen) => settle(chosen, ConflictAction::PutBack),
            Self::Dismiss(chosen) => settle(chosen, ConflictAction::Dismiss),
        }
    }
}
