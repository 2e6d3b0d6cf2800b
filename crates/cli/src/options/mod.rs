//! The options that several commands share. A command's own options are declared beside its code.

mod global;
mod selection;
mod shared;

pub use global::{GlobalOptions, hub_options, local_user};
pub use selection::Selection;
pub use shared::{Edits, EntityLimits, FileOptions, ListOptions, parse_code};
