//! Finds and reads records. The API, the command line, the console and DataHub's routes all use this one query engine.
//!
//! A [`RecordQuery`] is checked into a `CompiledQuery`, which chooses an index. A `Scan` reads candidates by that
//! index, the compiled query tests each in full, and `list` makes pages of those that pass.

mod check;
mod compiled;
mod conflicts;
mod criteria;
mod due;
mod explain;
mod holdings;
mod list;
mod order;
mod read;
mod referrers;
mod scan;

use crosstie_engine::Need;

use crate::{Repo, Result, storage::Opened};
pub(crate) use check::bad_value;
pub(crate) use compiled::CompiledQuery;
pub use conflicts::ConflictMark;
pub use criteria::{Criterion, Join, Operator, Order, RecordParameters, RecordQuery, SortKey, TimeRange};
pub(crate) use due::due_requests_of;
pub(crate) use explain::destination_statuses;
pub use holdings::Holding;
pub use list::CountedPage;
pub(crate) use list::SortCache;
pub use referrers::RelationshipQuery;

/// One domain's records, as the caller may see them.
#[derive(Clone, Copy)]
pub struct Records<'r> {
    pub(crate) repo: &'r Repo,
    pub(crate) domain: &'r str,
}

impl<'r> Records<'r> {
    fn read(&self) -> Result<Opened<'r>> {
        self.repo.read(Need::Read { domain: self.domain })
    }
}
