//! What the hub keeps for flows. The runner works through a [`FlowBook`], and stewards through [`crate::Repo`].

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

pub use book::FlowBook;
pub use channel::{Fetched, Line};
pub use children::KeptRow;
pub(crate) use connection::note_folder;
pub use cross_references::Between;
pub use direct::Counterparts;
pub use entries::Entries;
pub(crate) use erase::HeldFlows;
pub use mirror::Belief;
pub use rows::{AbsentLinks, ReadMark};
pub use steward::{MessageAction, Waiting};
