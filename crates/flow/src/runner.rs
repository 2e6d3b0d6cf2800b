//! The crate's entry point: runs flows, makes dry runs, and takes webhooks.

use std::{
    fmt,
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use crosstie_connect::{
    ConnectionContext, ConnectionStore, Connections, Connector, Environment, Fault, Needs, WebhookError,
    take_webhook,
};
use crosstie_hub::{
    Caller, Counts, Error, FlowStore, Repo, Result, RunState,
    view::{RunView, SubscriptionRun},
};
use crosstie_model::flow::Endpoint;

use crate::{
    SyncPlan, dry_run,
    job::RunKind,
    sync::{LeasePolicy, SyncRun},
};

/// Runs flows with this process's environment and the systems that the model names, unless it is given others.
#[derive(Clone)]
pub struct Runner {
    environment: Environment,
    systems: Option<Arc<dyn Systems>>,
    /// Once it is set, each run ends after the set of writes that it is making.
    pub(crate) stopping: Arc<AtomicBool>,
}

/// Stands in for the connections, as in a simulation.
pub trait Systems: Send + Sync {
    fn open(&self, endpoint: &Endpoint) -> Box<dyn Connector>;
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Read everything, and write each item even if it looks unchanged.
    pub force: bool,
    /// Pass on deletes even if so many rows are missing that it looks like an accident.
    pub allow_mass_delete: bool,
}

/// Lists the options that are set, as the audit log names them.
impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let set = [self.force.then_some("force"), self.allow_mass_delete.then_some("allow_mass_delete")];
        f.write_str(&set.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

/// What a run tells its caller as it goes. Each event names its flow or subscription.
pub enum Event<'e> {
    /// Another run holds the flow's lease, and this one waits for it.
    Waiting(&'e str),
    Progress(&'e str, Counts),
    Imported(&'e str, &'e SubscriptionRun),
}

/// What each flow and each subscription did, in the order of the model.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub flows: Vec<(String, RunView)>,
    pub subscriptions: Vec<(String, SubscriptionRun)>,
    /// For each domain that has any, how many conflicts were listed during the run. A scheduled run has none.
    pub conflicts: Vec<(String, u64)>,
}

impl Report {
    pub fn has_failed(&self) -> bool {
        self.flows.iter().any(|(_, run)| run.state == RunState::Failed)
            || self.subscriptions.iter().any(|(_, run)| run.error.is_some())
    }
}

pub(crate) type OpenConnector<'o> =
    dyn FnMut(&FlowStore, &Endpoint, Needs) -> Result<Box<dyn Connector>, Fault> + 'o;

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
        self.run(repo, flows, (RunKind::Requested, options), LeasePolicy::Wait, listen)
    }

    pub(crate) fn run(
        &self,
        repo: &Repo,
        flows: &[String],
        (kind, options): (RunKind, Options),
        lease_policy: LeasePolicy,
        listen: &(dyn Fn(Event) + Sync),
    ) -> Result<Report> {
        let mut open = self.opener(repo, repo.connections().folder()?);
        SyncRun { repo, kind, options, stopping: &self.stopping, listen }.run(flows, lease_policy, &mut open)
    }

    /// Does all that `sync` would on a copy of the hub, with the real systems' reads and none of their writes.
    pub fn dry_run(
        &self,
        repo: &Repo,
        flows: &[String],
        options: Options,
        listen: &(dyn Fn(Event) + Sync),
    ) -> Result<(Report, SyncPlan)> {
        let mut open = self.opener(repo, repo.connections().folder()?);
        let copy = repo.hub().scratch_copy()?.repo(repo.name(), Caller::system());
        let run =
            SyncRun { repo: &copy, kind: RunKind::Requested, options, stopping: &self.stopping, listen };
        dry_run::plan(&run, flows, &mut open)
    }

    fn opener(&self, repo: &Repo, folder: PathBuf) -> Box<OpenConnector<'_>> {
        let (environment, connection_store) =
            (self.environment.clone(), Arc::new(HubConnectionStore(repo.clone())));
        let mut connections = Connections::new(ConnectionContext {
            folder,
            environment,
            store: connection_store,
            limits: repo.hub().limits(),
        });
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
        // The caller has no token, so the error must not reveal which repositories and flows exist.
        let absent = || Error::from(crosstie_hub::Missing::NoWebhook);
        let store = repo.flows().store(flow).map_err(|error| {
            if error.kind() == crosstie_hub::ErrorKind::NotFound { absent() } else { error }
        })?;
        let receiver =
            store.flow().origin().and_then(|origin| Some((origin, origin.webhook()?))).ok_or_else(absent)?;
        match take_webhook(receiver, self.environment.clone(), header, body) {
            Ok(items) => {
                let count = items.len();
                store.post(items).map(|()| Ok(count))
            }
            Err(rejection) => Ok(Err(rejection)),
        }
    }
}

/// Keeps what connectors must remember, such as the calls they have spent, in the hub's database.
struct HubConnectionStore(Repo);

impl ConnectionStore for HubConnectionStore {
    fn spend_call(&self, connection: &str, budget: u64) -> Result<bool, String> {
        self.0.connections().spend_call(connection, budget).map_err(|error| error.to_string())
    }

    fn book_calls(&self, connection: &str, span: Duration) -> Result<Duration, String> {
        self.0.connections().book_calls(connection, span).map_err(|error| error.to_string())
    }

    fn renew_sealed(
        &self,
        connection: &str,
        renew: &mut dyn FnMut(Option<Vec<u8>>) -> Option<Vec<u8>>,
    ) -> Result<(), String> {
        self.0.connections().renew_sealed(connection, renew).map_err(|error| error.to_string())
    }
}
