//! What the hub keeps for flows. The runner works through a [`FlowStore`], and stewards through [`Flows`].

mod changes;
mod channel;
mod children;
mod connection;
mod cross_references;
mod cycles;
mod direct;
mod erase;
mod key_changes;
mod key_edits;
mod mirror;
mod origins;
mod rows;
mod steward;
mod store;
mod views;

use crosstie_engine::Need;
use crosstie_store::Lease;

use crate::{Repo, Result};
pub use changes::FlowChanges;
pub use children::KeptRow;
pub use connection::Connections;
pub(crate) use connection::note_folder;
pub use cross_references::{Between, CrossReferences};
pub use direct::Counterparts;
pub(crate) use erase::HeldFlows;
pub use key_edits::KeyEditRead;
pub use mirror::ExpectedRow;
pub use rows::{AbsentLinks, ReadMark};
pub use steward::{ItemState, MessageAction};
pub use store::FlowStore;

/// A repository's flows.
#[derive(Clone, Copy)]
pub struct Flows<'r> {
    pub(crate) repo: &'r Repo,
}

impl Flows<'_> {
    /// One store for each flow, in the order of the model. A store masks nothing and checks no rights, so only an admin
    /// gets one.
    pub fn stores(&self) -> Result<Vec<FlowStore>> {
        self.repo.check(Need::Admin)?;
        Ok(FlowStore::all(self.repo, &self.repo.model()?))
    }

    pub fn store(&self, name: &str) -> Result<FlowStore> {
        self.repo.check(Need::Admin)?;
        FlowStore::named(self.repo, name)
    }

    /// A lease that holds no name yet. A run takes the one that [`FlowStore::lease_name`] gives.
    pub fn lease(&self) -> Result<Box<dyn Lease>> {
        Ok(self.repo.hub.store().lease()?)
    }
}
