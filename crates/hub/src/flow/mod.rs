//! What the hub keeps for flows. The runner works through a [`FlowBook`], and stewards through [`Flows`].

mod book;
mod channel;
mod children;
mod connection;
mod cross_references;
mod direct;
mod entries;
mod erase;
mod mirror;
mod origins;
mod rows;
mod steward;

use crosstie_engine::Need;
use crosstie_store::Lease;

use crate::{Repo, Result};
pub use book::FlowBook;
pub use children::KeptRow;
pub use connection::Connections;
pub(crate) use connection::note_folder;
pub use cross_references::{Between, CrossReferences};
pub use direct::Counterparts;
pub use entries::Entries;
pub(crate) use erase::HeldFlows;
pub use mirror::Belief;
pub use rows::{AbsentLinks, ReadMark};
pub use steward::{MessageAction, Waiting};

/// A repository's flows.
#[derive(Clone, Copy)]
pub struct Flows<'r> {
    pub(crate) repo: &'r Repo,
}

impl Flows<'_> {
    /// For the runner, in the order of the model. A book hides nothing and checks nothing, so it is for an admin.
    pub fn books(&self) -> Result<Vec<FlowBook>> {
        self.repo.check(Need::Admin)?;
        Ok(FlowBook::all(self.repo, &self.repo.model()?))
    }

    pub fn book(&self, name: &str) -> Result<FlowBook> {
        self.repo.check(Need::Admin)?;
        FlowBook::named(self.repo, name)
    }

    /// It holds nothing yet. See [`FlowBook::lease_name`].
    pub fn lease(&self) -> Result<Box<dyn Lease>> {
        Ok(self.repo.hub.store().lease()?)
    }
}
