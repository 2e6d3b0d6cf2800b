//! DataHub's Repository API. A call comes in as plain text and bytes, so this needs no HTTP library.

mod batches;
mod channels;
mod descriptor;
mod filter;
mod lifecycle;
mod matching;
mod outbound;
mod paging;
mod propagation;
mod quarantine;
mod records;
mod reply;
mod request;
mod routes;
mod staging;
mod transactions;
mod universes;
mod wording;

use crosstie_hub::{ErrorKind, Repo};
pub use reply::Reply;
use reply::{ApiError, ApiResult};
use request::Request;
pub use routes::routes;

pub struct Call<'c> {
    pub method: &'c str,
    /// What clients reach the API by, such as `https://hub.example/mdm`.
    pub base: &'c str,
    /// The rest of the path after `base`, still percent-encoded.
    pub path: &'c str,
    pub query: &'c str,
    pub body: &'c [u8],
}

/// Answers one call. `repo` is the repository that the credentials name, and acts with their token's rights.
pub fn answer(repo: &Repo, call: &Call) -> Reply {
    match repo.model() {
        Ok(deployed) => routes::dispatch(repo, &deployed, call),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Forbidden) => {
            Ok(Reply::unauthorized())
        }
        Err(error) => Err(error.into()),
    }
    .unwrap_or_else(Reply::from)
}
