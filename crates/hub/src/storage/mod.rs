//! What all the other folders use to reach a repository's rows.

mod lookup;
mod transaction;
mod walk;

pub use lookup::identity_of;
pub(crate) use lookup::{
    entity_key, exact_record, linked, linked_records, new_identity, records_under, surviving_record,
    survivors, versions,
};
pub(crate) use transaction::{Opened, RepoTransaction};
pub(crate) use walk::{ROWS_AT_ONCE, ids_of, revisit_domain, walk, walk_entries, walk_requests};
