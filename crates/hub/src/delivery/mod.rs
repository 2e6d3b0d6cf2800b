//! Requests on their way out: a destination fetches a delivery of them, and acknowledges it.

mod exchange;
mod polling;
mod requests;
mod resend;

use crate::Repo;
pub(crate) use exchange::{
    AnsweredDelivery, RequestSelection, acknowledge_delivery, fetch_delivery, free_reused_ids,
};
pub use exchange::{Fetched, QueueWalk};
pub use polling::{Acknowledgement, RequestResult};
pub(crate) use requests::RequestCursor;

/// One destination's channel in one domain.
#[derive(Clone, Copy)]
pub struct Channel<'r> {
    pub(crate) repo: &'r Repo,
    pub(crate) domain: &'r str,
    pub(crate) source: &'r str,
}
