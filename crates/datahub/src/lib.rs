//! Compatibility with Boomi DataHub: its Repository API, and the import of its models and exported records.
//!
//! This crate only translates XML to and from calls to the hub, and decides nothing about any record. In
//! DataHub's terms a domain is a universe, and a record's ID is a grid (golden record ID).

mod api;
mod dates;
mod entity;
mod files;
mod import;
mod layout;
mod migration;
mod vocabulary;
mod xml;

pub use api::{Call, Reply, answer, routes};
pub use files::FileError;
pub use import::{Imported, Note, import_models};
pub use migration::{FORMER_HUB, MigrationError, MigrationStep, migrate_records};
