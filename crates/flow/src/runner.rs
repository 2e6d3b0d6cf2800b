use std::{
    fmt,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError, atomic::AtomicBool},
    time::Duration,
};

use crosstie_connect::{
    ConnectionContext, ConnectionStore, Connections, Connector, Environment, Fault, Needs, WebhookError,
    take_webhook,
};
use crosstie_hub::{
    Counts, Error, FlowBook, Repo, Result, RunState,
    view::{RunView, SubscriptionRun},
};
use crosstie_model::flow::Endpoint;

use crate::{
    PlannedWrite,
    job::Purpose,
    rehearsal::Rehearsal,
    sync::{Admission, Round},
};

/// Runs flows with this process's environment and the systems that the model names, unless it is given others.
#[derive(Clone)]
pub struct Runner {
    environment: Environment,
    systems: Option<Arc<dyn Systems>>,
    /// Once it is set, each run ends after the writes in hand.
    pub(crate) stopping: Arc<AtomicBool>,
}

/// Stands in for the connections, as in a simulation.
pub trait Systems: Send + Sync {
    fn open(&self, endpoint: &Endpoint) -> Box<dyn Connector>;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Reads everything, and writes it whatever the digests say.
    pub force: bool,
    pub allow_mass_delete: bool,
}

/// The ones that are set, as the audit log names them.
impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let set = [self.force.then_some("force"), self.allow_mass_delete.then_some("allow_mass_delete")];
        f.write_str(&set.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

pub enum Event<'e> {
    /// Another run has the flow.
    Waiting(&'e str),
    Progress(&'e str, Counts),
    Imported(&'e str, &'e SubscriptionRun),
}

/// Each run, in the order of the model.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub flows: Vec<(String, RunView)>,
    pub subscriptions: Vec<(String, SubscriptionRun)>,
}

impl Report {
    pub fn has_failed(&self) -> bool {
        self.flows.iter().any(|(_, run)| run.state == RunState::Failed)
            || self.subscriptions.iter().any(|(_, run)| run.error.is_some())
    }
}

pub(crate) type Open<'o> = dyn FnMut(&FlowBook, &Endpoint, Needs) -> Result<Box<dyn Connector>, Fault> + 'o;

impl Default for Runner {
    fn default() -> Self {
        Self::with_environment(Arc::new(|name| std::env::var(name).ok()))
    }
}

impl Runner {
    pub fn with_environment(environment: Environment) -> Self {
        Self { environment, systems: None, stopping: Arc::default() }
    }

    pub fn with_systems(systems: Arc<dyn Systems>) -> Self {
        Self { systems: Some(systems), ..Self::default() }
    }

    /// Runs these flows and subscriptions, or with no names all, until nothing more can move. It waits for any that is running.
    pub fn sync(
        &self,
        repo: &Repo,
        flows: &[String],
        options: Options,
        listen: &(dyn Fn(Event) + Sync),
    ) -> Result<Report> {
        self.run(repo, flows, (Purpose::Asked, options), Admission::Wait, listen)
    }

    pub(crate) fn run(
        &self,
        repo: &Repo,
        flows: &[String],
        (purpose, options): (Purpose, Options),
        admission: Admission,
        listen: &(dyn Fn(Event) + Sync),
    ) -> Result<Report> {
        let mut open = self.opener(repo, repo.folder()?);
        Round { repo, purpose, options, stopping: &self.stopping, listen }.run(flows, admission, &mut open)
    }

    /// Does all that `sync` would on a copy of the hub, with the real systems' reads and none of their writes.
    pub fn rehearse(
        &self,
        repo: &Repo,
        flows: &[String],
        options: Options,
    ) -> Result<(Report, Vec<PlannedWrite>)> {
        let (mut open, planned) = (self.opener(repo, repo.folder()?), Arc::new(Mutex::new(Vec::new())));
        let copy = repo.hub().scratch_copy()?;
        let mut pretend = |book: &FlowBook, endpoint: &Endpoint, needs| {
            Ok(Box::new(Rehearsal::new(open(book, endpoint, needs)?, book.name(), endpoint, planned.clone()))
                as _)
        };
        let run = Round {
            repo: &copy.repo(repo.name()),
            purpose: Purpose::Asked,
            options,
            stopping: &self.stopping,
            listen: &|_| (),
        };
        let report = run.run(flows, Admission::Wait, &mut pretend)?;
        let planned = std::mem::take(&mut *planned.lock().unwrap_or_else(PoisonError::into_inner));
        Ok((report, planned))
    }

    fn opener(&self, repo: &Repo, folder: PathBuf) -> Box<Open<'_>> {
        let (environment, store) = (self.environment.clone(), Arc::new(InHub(repo.clone())));
        let mut connections =
            Connections::new(ConnectionContext { folder, environment, store, limits: repo.hub().limits() });
        Box::new(move |_, endpoint, needs| match &self.systems {
            Some(systems) => Ok(systems.open(endpoint)),
            None => connections.open(endpoint, needs),
        })
    }

    /// Keeps a signed webhook's items for the flow's next run, and says how many there were.
    pub fn take_webhook(
        &self,
        repo: &Repo,
        flow: &str,
        header: &dyn Fn(&str) -> Option<String>,
        body: &[u8],
    ) -> Result<Result<usize, WebhookError>> {
        // The caller has no token, and learns no names.
        let absent = || {
            Error::NotFound(
                "no flow takes webhooks here. Check the repository and the flow in the URL".into(),
            )
        };
        let book = repo.flow_book(flow).map_err(|error| {
            if error.kind() == crosstie_hub::ErrorKind::NotFound { absent() } else { error }
        })?;
        let receiver =
            book.flow().origin().and_then(|origin| Some((origin, origin.webhook()?))).ok_or_else(absent)?;
        match take_webhook(receiver, self.environment.clone(), header, body) {
            Ok(items) => {
                let count = items.len();
                book.post(items).map(|()| Ok(count))
            }
            Err(rejection) => Ok(Err(rejection)),
        }
    }
}

struct InHub(Repo);

impl ConnectionStore for InHub {
    fn spend_call(&self, connection: &str, budget: u64) -> Result<bool, String> {
        self.0.spend_call(connection, budget).map_err(|error| error.to_string())
    }

    fn book_calls(&self, connection: &str, span: Duration) -> Result<Duration, String> {
        self.0.book_calls(connection, span).map_err(|error| error.to_string())
    }

    fn renew_sealed(
        &self,
        connection: &str,
        renew: &mut dyn FnMut(Option<Vec<u8>>) -> Option<Vec<u8>>,
    ) -> Result<(), String> {
        self.0.renew_sealed(connection, renew).map_err(|error| error.to_string())
    }
}
