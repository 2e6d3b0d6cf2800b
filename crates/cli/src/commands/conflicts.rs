//! `conflicts`: values that were replaced, although a user may have meant them.

use anyhow::Result;
use clap::{Args, Subcommand};
use crosstie_hub::{ConflictAction, view::ConflictView};

use super::records;
use crate::options::{GlobalOptions, ListOptions};

#[derive(Subcommand)]
pub enum Conflicts {
    /// List a domain's conflicts, oldest first
    List {
        /// The domain's name in the model
        domain: String,
        #[command(flatten)]
        listing: ListOptions,
    },
    /// Give the record the value that was replaced, and close the conflict
    PutBack(ConflictArgs),
    /// Close the conflict, and leave the record as it is
    Dismiss(ConflictArgs),
}

#[derive(Args)]
pub struct ConflictArgs {
    /// The domain's name in the model
    domain: String,
    /// The conflict's ID, as `conflicts list` shows it
    id: String,
}

impl Conflicts {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let repo = global.open_repo()?;
        let settle = |ConflictArgs { domain, id }, action| {
            global.print(&repo.stewardship(&domain).settle_conflict(&id, action)?, records::lines)
        };
        match self {
            Self::List { domain, listing } => {
                let page = listing.collect_pages(|paging| repo.records(&domain).conflicts(paging))?;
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
            Self::PutBack(conflict) => settle(conflict, ConflictAction::PutBack),
            Self::Dismiss(conflict) => settle(conflict, ConflictAction::Dismiss),
        }
    }
}
