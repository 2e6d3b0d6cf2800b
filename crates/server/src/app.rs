//! The server's shared state, and the bridge from async handlers to the hub, whose calls block.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::FromRequestParts,
    http::{Method, request::Parts},
};
use crosstie_flow::{RunRequests, Runner};
use crosstie_hub::{Caller, FixedToken, Hub, Repo, Waiter};
use tokio::{
    sync::{Semaphore, watch},
    time::{Instant, sleep},
};

use crate::{budget::Budget, metrics::Latencies, problem::Problem};

/// A long poll also checks this often without a commit, because a failed request becomes due again just by
/// waiting.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) type JsonResult<T> = Result<Json<T>, Problem>;

#[derive(Clone)]
pub(crate) struct App {
    pub hub: Hub,
    pub runner: Runner,
    pub runs: RunRequests,
    pub token: Option<FixedToken>,
    pub stopping: watch::Receiver<bool>,
    pub budget: Arc<Budget>,
    /// Limits the filters, sorts and counts that run at once. Each takes a core and a database connection.
    pub scans: Arc<Semaphore>,
    /// Limits the reads that run at once, because a response takes memory before its size is known.
    pub reads: Arc<Semaphore>,
    /// The same limit for fetches. It is separate because a fetch may wait for a writer, and must not hold up
    /// reads.
    pub fetches: Arc<Semaphore>,
    pub latencies: Latencies,
}

/// An authenticated caller, through which a handler calls the hub. The hub decides what the caller may do.
#[derive(Clone)]
pub(crate) struct Client {
    pub app: App,
    pub caller: Arc<Caller>,
    /// If set, each call first waits for a permit from this semaphore.
    pub limiter: Option<Arc<Semaphore>>,
}

impl FromRequestParts<App> for Client {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let limiter = (parts.method == Method::GET).then(|| app.reads.clone());
        Ok(Self {
            app: app.clone(),
            caller: parts.extensions.get().cloned().ok_or_else(Problem::bug)?,
            limiter,
        })
    }
}

pub(crate) async fn blocking<T: Send + 'static, E: Into<Problem>>(
    call: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, Problem> {
    let finished = tokio::task::spawn_blocking(move || call().map_err(Into::into)).await;
    finished.unwrap_or_else(|_| Err(Problem::bug()))
}

/// Runs a blocking call under a permit. The permit moves to the call's thread, so it is held until the call
/// ends even if the client disconnects.
pub(crate) async fn blocking_limited<T: Send + 'static, E: Into<Problem>>(
    limiter: Option<Arc<Semaphore>>,
    call: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, Problem> {
    let permit = match limiter {
        Some(limiter) => limiter.acquire_owned().await.ok(),
        None => None,
    };
    blocking(move || call().map(|answer| (answer, permit))).await.map(|(answer, _)| answer)
}

impl Client {
    pub fn repo(&self, name: &str) -> Repo {
        self.app.hub.repo(name, self.caller.clone())
    }

    /// For a call that may read a whole domain.
    pub fn scanning(self) -> Self {
        Self { limiter: Some(self.app.scans.clone()), ..self }
    }

    /// For a call that is not about one repository's data, such as listing tokens.
    pub async fn call_hub<T: Send + 'static>(
        self,
        call: impl FnOnce(&Hub, &Caller) -> crosstie_hub::Result<T> + Send + 'static,
    ) -> JsonResult<T> {
        blocking(move || call(&self.app.hub, &self.caller)).await.map(Json)
    }

    pub async fn call<T: Send + 'static>(
        &self,
        repo: &str,
        call: impl FnOnce(&Repo) -> crosstie_hub::Result<T> + Send + 'static,
    ) -> JsonResult<T> {
        let waiter = Waiter::default();
        let repo = self.repo(repo).awaited_by(&waiter);
        blocking_limited(self.limiter.clone(), move || call(&repo)).await.map(Json)
    }

    /// A long poll. It calls `ask` again after each commit, until the answer is ready, the time is up or the
    /// server stops. It holds no thread or database connection in between.
    pub async fn poll<T: Send + 'static>(
        &self,
        repo: &str,
        max_wait: Duration,
        ask: impl Fn(&Repo) -> crosstie_hub::Result<T> + Send + Sync + 'static,
        is_ready: impl Fn(&T) -> bool,
    ) -> Result<T, Problem> {
        let (ask, start) = (Arc::new(ask), Instant::now());
        loop {
            let (changed, ask) = (self.app.hub.changed(), ask.clone());
            let Json(answer) = self.call(repo, move |repo| ask(repo)).await?;
            let left = max_wait.saturating_sub(start.elapsed());
            if is_ready(&answer) || left.is_zero() {
                return Ok(answer);
            }
            tokio::select! {
                () = changed => {}
                () = sleep(left.min(POLL_INTERVAL)) => {}
                () = self.app.stopped() => return Ok(answer),
            }
        }
    }
}

impl App {
    pub async fn authenticate(&self, secret: String) -> Result<Arc<Caller>, Problem> {
        let hub = self.hub.clone();
        Ok(Arc::new(match self.token.and_then(|token| token.caller(&secret)) {
            Some(caller) => caller,
            None => blocking(move || hub.authenticate(&secret)).await?,
        }))
    }

    pub fn stopped(&self) -> impl Future<Output = ()> + use<> {
        let mut stopping = self.stopping.clone();
        async move {
            stopping.wait_for(|&stopping| stopping).await.ok();
        }
    }
}
