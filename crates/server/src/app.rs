//! The bridge from async handlers to the blocking service layer.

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

/// Time alone makes a failed request due again, and no commit announces that.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

pub(crate) type Answer<T> = Result<Json<T>, Problem>;

#[derive(Clone)]
pub(crate) struct App {
    pub hub: Hub,
    pub runner: Runner,
    pub runs: RunRequests,
    pub token: Option<FixedToken>,
    pub stopping: watch::Receiver<bool>,
    pub budget: Arc<Budget>,
    /// Each takes a core and a connection to the database, so few filters, sorts and counts run at once.
    pub scans: Arc<Semaphore>,
    /// An answer takes memory before its size is known, so only so many are made at once. A fetch may wait for a
    /// writer, and must not keep a read waiting with it.
    pub reads: Arc<Semaphore>,
    pub fetches: Arc<Semaphore>,
    pub latencies: Latencies,
}

/// One request's way to the service layer, which decides what its caller may do.
#[derive(Clone)]
pub(crate) struct Client {
    pub app: App,
    pub caller: Arc<Caller>,
    /// Each of its calls waits for one of these, if its answer may be large.
    pub turns: Option<Arc<Semaphore>>,
}

impl FromRequestParts<App> for Client {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Problem> {
        let turns = (parts.method == Method::GET).then(|| app.reads.clone());
        Ok(Self {
            app: app.clone(),
            caller: parts.extensions.get().cloned().ok_or_else(Problem::bug)?,
            turns,
        })
    }
}

pub(crate) async fn blocking<T: Send + 'static, E: Into<Problem>>(
    call: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, Problem> {
    let finished = tokio::task::spawn_blocking(move || call().map_err(Into::into)).await;
    finished.unwrap_or_else(|_| Err(Problem::bug()))
}

/// The turn lasts as long as the call, even if its client leaves.
pub(crate) async fn blocking_in_turn<T: Send + 'static, E: Into<Problem>>(
    turns: Option<Arc<Semaphore>>,
    call: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, Problem> {
    let turn = match turns {
        Some(turns) => turns.acquire_owned().await.ok(),
        None => None,
    };
    blocking(move || call().map(|answer| (answer, turn))).await.map(|(answer, _)| answer)
}

impl Client {
    pub fn repo(&self, name: &str) -> Repo {
        self.app.hub.repo(name, self.caller.clone())
    }

    /// For a call that may read a whole domain.
    pub fn scanning(self) -> Self {
        Self { turns: Some(self.app.scans.clone()), ..self }
    }

    /// For what is not about one repository's data.
    pub async fn call_hub<T: Send + 'static>(
        self,
        call: impl FnOnce(&Hub, &Caller) -> crosstie_hub::Result<T> + Send + 'static,
    ) -> Answer<T> {
        blocking(move || call(&self.app.hub, &self.caller)).await.map(Json)
    }

    pub async fn call<T: Send + 'static>(
        &self,
        repo: &str,
        call: impl FnOnce(&Repo) -> crosstie_hub::Result<T> + Send + 'static,
    ) -> Answer<T> {
        let waiter = Waiter::default();
        let repo = self.repo(repo).awaited_by(&waiter);
        blocking_in_turn(self.turns.clone(), move || call(&repo)).await.map(Json)
    }

    /// Asks again after each commit, until the answer will do, the time is up or the server stops.
    /// No thread or connection is held in between.
    pub async fn poll<T: Send + 'static>(
        &self,
        repo: &str,
        patience: Duration,
        ask: impl Fn(&Repo) -> crosstie_hub::Result<T> + Send + Sync + 'static,
        will_do: impl Fn(&T) -> bool,
    ) -> Result<T, Problem> {
        let (ask, start) = (Arc::new(ask), Instant::now());
        loop {
            let (changed, ask) = (self.app.hub.changed(), ask.clone());
            let Json(answer) = self.call(repo, move |repo| ask(repo)).await?;
            let left = patience.saturating_sub(start.elapsed());
            if will_do(&answer) || left.is_zero() {
                return Ok(answer);
            }
            tokio::select! {
                () = changed => {}
                () = sleep(left.min(LOOK_AGAIN)) => {}
                () = self.app.stopped() => return Ok(answer),
            }
        }
    }
}

impl App {
    pub async fn caller_with(&self, secret: String) -> Result<Arc<Caller>, Problem> {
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
