//! From a record to its destinations. A request is the record less the view.
//!
//! Whether a request is due, and whether it is held, is settled whenever something that it depends on
//! changes. What it says is worked out only when it is fetched.

mod acknowledge;
mod children;
mod content;
mod creates;
mod early_echo;
mod fetch;
mod first_echo;

mod holds;
mod late_echo;
mod orphans;
mod preview;
mod row_cycles;
mod status;
mod steward;
mod written;

pub use acknowledge::{Receipt, Written};
pub(crate) use children::{copy_refers_to, targets_in_copy};
pub use fetch::FetchFilter;
pub(crate) use first_echo::is_reformatted;
pub(crate) use first_echo::{EchoKind, classify_echo, original_of_tidied};
pub use preview::ChangePreview;
pub use row_cycles::{CycleMember, cycles_of_deletes};
pub(crate) use status::RefreshQueue;
pub use steward::{Refused, RequestAction};
pub(crate) use written::{Divergence, LearnedFrom};
