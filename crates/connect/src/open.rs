//! Opens the connector for an endpoint, and keeps secrets out of its error messages.

use std::{collections::HashMap, ops::ControlFlow, path::PathBuf, sync::Arc, time::Duration};

use crosstie_model::{
    Limits, Text,
    flow::{ConnectionKind, Endpoint, EndpointKind, Path},
    shortened,
};
use serde_json::Value as Json;

use crate::{
    Connector, CycleRow, Environment, Fault, Needs, ReadSummary, Rehearsal, Row, SqlTable, Write, Written,
    folder::FileConnector,
    http::{Client, HttpConnector},
    secrets::Secrets,
    sql::SqlConnector,
};

const MAX_MESSAGE_LENGTH: usize = 1000;

/// Stores what a connection must remember across runs and nodes. An error says why the hub's database could
/// not be reached.
pub trait ConnectionStore: Send + Sync {
    /// Counts a call against today's budget, and says whether there was room for it.
    fn spend_call(&self, connection: &str, budget: u64) -> Result<bool, String>;

    /// Reserves this much of the connection's time for calls, after what any run has reserved, and returns
    /// how long to wait until it begins. This is how `rate` holds across nodes.
    fn book_calls(&self, connection: &str, span: Duration) -> Result<Duration, String>;

    /// Passes the stored, encrypted refresh token to `renew`, and stores what that returns. Only one renewal
    /// runs at a time, since a refresh token may be good for only one use.
    fn renew_sealed(
        &self,
        connection: &str,
        renew: &mut dyn FnMut(Option<Vec<u8>>) -> Option<Vec<u8>>,
    ) -> Result<(), String>;
}

#[derive(Clone)]
pub struct ConnectionContext {
    /// What the model's paths are relative to.
    pub folder: PathBuf,
    pub environment: Environment,
    pub store: Arc<dyn ConnectionStore>,
    pub limits: Limits,
}

/// The connections of one run. Flows that use the same HTTP connection share its client, and so its access
/// token.
pub struct Connections {
    context: ConnectionContext,
    secrets: Arc<Secrets>,
    clients: HashMap<Text, Arc<Client>>,
    /// The connections that could not be reached. Further flows fail at once, rather than each waiting for
    /// the same timeout.
    unreachable: HashMap<Text, Fault>,
}

impl Connections {
    pub fn new(context: ConnectionContext) -> Self {
        let secrets = Arc::new(Secrets::new(context.environment.clone()));
        Self { context, secrets, clients: HashMap::new(), unreachable: HashMap::new() }
    }

    pub fn open(&mut self, endpoint: &Endpoint, needs: Needs) -> Result<Box<dyn Connector>, Fault> {
        let (name, secrets) = (endpoint.connection.name.clone(), self.secrets.clone());
        if let Some(fault) = self.unreachable.get(&name) {
            return Err(fault.clone());
        }
        match self.connector(endpoint, needs).map_err(|fault| redacted(&name, &secrets, fault)) {
            Ok(inner) => Ok(Box::new(Redacting { name, secrets, inner })),
            Err(fault) => {
                self.unreachable.extend(matches!(fault, Fault::Stopped(_)).then(|| (name, fault.clone())));
                Err(fault)
            }
        }
    }

    fn connector(&mut self, endpoint: &Endpoint, needs: Needs) -> Result<Box<dyn Connector>, Fault> {
        let (ConnectionContext { folder, store, limits, .. }, name) =
            (&self.context, &endpoint.connection.name);
        Ok(match (&endpoint.connection.kind, &endpoint.kind) {
            (ConnectionKind::Http(http), EndpointKind::Http(calls)) => {
                if !self.clients.contains_key(name) {
                    let client = Client::new(name, http.clone(), self.secrets.clone(), store.clone())?;
                    self.clients.insert(name.clone(), Arc::new(client));
                }
                Box::new(HttpConnector::new(self.clients[name].clone(), endpoint, calls, &needs))
            }
            (ConnectionKind::Sql { url, timeout }, EndpointKind::Sql(sql)) => {
                let url = self.secrets.expand_credentials(url)?;
                if !url.starts_with("sqlite:") {
                    crosstie_pgurl::check_password_is_in_place(&url)
                        .map_err(|cause| Fault::Misconfigured(format!("the url cannot be read: {cause}")))?;
                }
                Box::new(SqlConnector::open(&url, folder, *timeout, (endpoint, sql), needs)?)
            }
            (ConnectionKind::Files { folder: within }, EndpointKind::Files(files)) => {
                let folder = folder.join(self.secrets.expand(within)?);
                Box::new(FileConnector::new(folder, (endpoint, files), needs, *limits)?)
            }
            (ConnectionKind::Http(_) | ConnectionKind::Sql { .. } | ConnectionKind::Files { .. }, _) => {
                return Err(Fault::Misconfigured("the endpoint is not of its connection's kind".into()));
            }
        })
    }
}

fn redacted(connection: &str, secrets: &Secrets, fault: Fault) -> Fault {
    fault
        .reworded(|cause| format!("{connection}: {}", shortened(&secrets.redact(&cause), MAX_MESSAGE_LENGTH)))
}

/// Wraps every connector, and redacts its faults. So no message can carry a secret, even one that a server
/// has repeated.
struct Redacting {
    name: Text,
    secrets: Arc<Secrets>,
    inner: Box<dyn Connector>,
}

impl Redacting {
    fn one<T>(&self, result: Result<T, Fault>) -> Result<T, Fault> {
        result.map_err(|fault| redacted(&self.name, &self.secrets, fault))
    }

    fn each<T>(&self, results: Vec<Result<T, Fault>>) -> Vec<Result<T, Fault>> {
        results.into_iter().map(|result| self.one(result)).collect()
    }
}

impl Connector for Redacting {
    fn check(&self) -> Result<(), Fault> {
        self.one(self.inner.check())
    }

    fn max_writes_at_once(&self) -> usize {
        self.inner.max_writes_at_once()
    }

    fn lacks_table(&self) -> bool {
        self.inner.lacks_table()
    }

    fn proves_deletes(&self) -> bool {
        self.inner.proves_deletes()
    }

    fn reusable_ids(&self, below: Option<i64>) -> Result<Vec<i64>, Fault> {
        self.one(self.inner.reusable_ids(below))
    }

    fn reads_one_snapshot(&self) -> bool {
        self.inner.reads_one_snapshot()
    }

    fn id_parts(&self) -> &[Path] {
        self.inner.id_parts()
    }

    fn id_after(&self, update: &Write) -> Option<Text> {
        self.inner.id_after(update)
    }

    fn read(
        &self,
        since: Option<&Json>,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        self.one(self.inner.read(since, take))
    }

    fn resume(
        &self,
        next_page: &Json,
        take: &mut dyn FnMut(Json) -> ControlFlow<()>,
    ) -> Result<ReadSummary, Fault> {
        self.one(self.inner.resume(next_page, take))
    }

    fn abandoned_calls(&self) -> u64 {
        self.inner.abandoned_calls()
    }

    fn expect_refusals(&self, count: usize) {
        self.inner.expect_refusals(count);
    }

    fn find(&self, creates: &[&Write]) -> Vec<Result<Option<Vec<Json>>, Fault>> {
        self.each(self.inner.find(creates))
    }

    fn get(&self, writes: &[&Write]) -> Vec<Result<Option<Row>, Fault>> {
        self.each(self.inner.get(writes))
    }

    fn rows_exist(&self, writes: &[&Write]) -> Result<Option<Vec<bool>>, Fault> {
        self.one(self.inner.rows_exist(writes))
    }

    fn rehearse(
        &self,
        writes: &[&Write],
        earlier: &mut Rehearsal,
        is_made_up: &dyn Fn(&str) -> bool,
    ) -> Vec<Result<(), Fault>> {
        self.each(self.inner.rehearse(writes, earlier, is_made_up))
    }

    fn write(&self, writes: &[&Write]) -> Vec<Result<Written, Fault>> {
        self.each(self.inner.write(writes))
    }

    fn table(&self) -> Option<SqlTable<'_>> {
        self.inner.table()
    }

    fn write_cycle(&self, rows: &[CycleRow]) -> Result<Vec<Written>, Fault> {
        self.one(self.inner.write_cycle(rows))
    }
}
