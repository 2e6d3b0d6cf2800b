//! `staging`: trial loads that wait to be committed.

use anyhow::Result;
use clap::{Args, Subcommand};
use crosstie_hub::{Page, view::AreaView};
use serde_json::json;

use crate::{
    options::GlobalOptions,
    output::{counted, tallied},
};

#[derive(Subcommand)]
pub enum Staging {
    /// List a source's staging areas, each with the outcomes of its last trial
    List {
        /// The domain's name in the model
        domain: String,
        /// The source's name in the model
        source: String,
    },
    /// Work out an area's outcomes again, against the present model and records
    Run(AreaArgs),
    /// Load an area's entities for real, wait until they are processed, and remove the area
    Commit(AreaArgs),
    /// Remove an area without loading its entities
    Delete(AreaArgs),
}

#[derive(Args)]
pub struct AreaArgs {
    /// The domain's name in the model
    domain: String,
    /// The source's name in the model
    source: String,
    /// The staging area's name, as given to `load --staging`
    area: String,
}

impl Staging {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let repo = global.open_repo()?;
        match self {
            Self::List { domain, source } => {
                global.print_page(&Page { items: repo.staging(&domain, &source).areas()?, next: None }, lines)
            }
            Self::Run(AreaArgs { domain, source, area }) => {
                global.print(&repo.staging(&domain, &source).area(&area).run()?, lines)
            }
            Self::Commit(AreaArgs { domain, source, area }) => {
                let batches = repo.staging(&domain, &source).area(&area).commit()?;
                repo.work().settle()?;
                global.print(&json!({"batches": batches}), |_| {
                    vec![format!("Committed. {}", where_to_look(&batches))]
                })
            }
            Self::Delete(AreaArgs { domain, source, area }) => {
                repo.staging(&domain, &source).area(&area).delete()?;
                global.print(&json!({}), |_| vec!["Deleted.".into()])
            }
        }
    }
}

fn where_to_look(batches: &[String]) -> String {
    format!("`crosstie batches ID` shows the results of batch {}.", batches.join(", "))
}

pub fn lines(area: &AreaView) -> Vec<String> {
    let entities = counted(area.entities, "entity", "entities");
    vec![
        format!("{}: {entities}. Would be: {}.", area.name, tallied(&area.outcomes)),
        format!("  {}", where_to_look(&area.batches)),
    ]
}
