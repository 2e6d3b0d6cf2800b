//! `staging`.

use anyhow::Result;
use clap::{Args, Subcommand};
use crosstie_hub::{Page, view::AreaView};
use serde_json::json;

use crate::{
    arguments::Global,
    output::{counted, tallied},
};

#[derive(Subcommand)]
pub enum Staging {
    /// List a source's areas, each with the outcomes that it last had
    List { domain: String, source: String },
    /// Try all of an area's batches again, in order
    Run(Area),
    /// Send its batches for real, wait for them, and remove it
    Commit(Area),
    /// Remove it, and send nothing
    Delete(Area),
}

#[derive(Args)]
pub struct Area {
    domain: String,
    source: String,
    area: String,
}

impl Staging {
    pub fn run(self, global: &Global) -> Result<()> {
        let repo = global.open_repo()?;
        match self {
            Self::List { domain, source } => {
                global.print_page(&Page { items: repo.staging(&domain, &source).areas()?, next: None }, lines)
            }
            Self::Run(Area { domain, source, area }) => {
                global.print(&repo.staging(&domain, &source).area(&area).run()?, lines)
            }
            Self::Commit(Area { domain, source, area }) => {
                let batches = repo.staging(&domain, &source).area(&area).commit()?;
                repo.work().settle()?;
                global.print(&json!({"batches": batches}), |_| {
                    vec![format!("Committed. {}", where_to_look(&batches))]
                })
            }
            Self::Delete(Area { domain, source, area }) => {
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
