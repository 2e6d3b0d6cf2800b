//! What all requests share, and the way from async code to the hub, whose calls block.

use std::sync::Arc;

use crosstie_flow::RunRequests;
use crosstie_hub::{Error, FixedToken, Hub};
use tokio::sync::Semaphore;

use crate::error::Result;

#[derive(Clone)]
pub struct Console {
    pub(crate) hub: Hub,
    pub(crate) runs: RunRequests,
    pub(crate) token: Option<FixedToken>,
    /// Limits how many uploads are received at once, because each file is held in memory.
    pub(crate) uploads: Arc<Semaphore>,
}

impl Console {
    pub fn new(hub: Hub, runs: RunRequests, token: Option<FixedToken>) -> Self {
        Self { hub, runs, token, uploads: Arc::new(Semaphore::new(2)) }
    }
}

/// Runs a call on a thread that may block. A panic in it becomes an error.
pub(crate) async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let bug = |_| Error::bug();
    tokio::task::spawn_blocking(call).await.map_err(bug)?
}
