//! Boomi DataHub's XML, in Crosstie's terms: its Repository API, its models and its exported records.
//! This is a client of the service layer, and decides nothing about any record.

mod api;
mod dates;
mod entity;
mod files;
mod import;
mod layout;
mod move_in;
mod words;
mod xml;

pub use api::{Call, Reply, answer, routes};
pub use files::FileError;
pub use import::{Imported, Note, import_models};
pub use move_in::{FORMER_HUB, MoveError, Step, move_in};
