use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use crosstie_flow::{Options, PlannedWrite, Report, Runner};
use crosstie_hub::{Caller, Deploy, Hub, Paging, Repo, Runtime, view::MessageView};
use crosstie_model::Moment;
use crosstie_store::Store;
use crosstie_testkit::RestSystem;
use rusqlite::{Connection, types::Value};
use tempfile::TempDir;

/// A hub in a folder, with a REST `shop` and `erp` beside it. `${SHOP}` and `${ERP}` are their URLs.
pub struct Scene {
    pub repo: Repo,
    pub store: Arc<Store>,
    pub shop: RestSystem,
    pub erp: RestSystem,
    pub environment: HashMap<String, String>,
    folder: TempDir,
    clock: Arc<Clock>,
}

/// It is so far ahead of the real one.
#[derive(Default)]
struct Clock(Mutex<Duration>);

impl Runtime for Clock {
    fn now(&self) -> Moment {
        Moment(0).after(SystemTime::UNIX_EPOCH.elapsed().unwrap() + *self.0.lock().unwrap())
    }
}

/// What most models start with. `ledger` is the SQLite file that `Scene::sql` works on.
const CONNECTIONS: &str = r#"
connections:
  shop: {http: {base_url: "${SHOP}", attempts: 2}}
  erp: {http: {base_url: "${ERP}", attempts: 2, timeout: 20s}}
  ledger: {sql: {url: "sqlite:ledger.db"}}
  disk: {files: {}}
"#;

impl Scene {
    /// Plays a scene with the hub on each kind of database.
    pub fn on_each_database(play: impl Fn(Self)) {
        play(Self::new());
        if let Some(server) = crosstie_testkit::postgres() {
            play(Self::on(Some(server.create_database())));
        }
    }

    pub fn new() -> Self {
        Self::on(None)
    }

    fn on(database: Option<String>) -> Self {
        let (folder, shop, erp) = (tempfile::tempdir().unwrap(), RestSystem::start(), RestSystem::start());
        let database = database.unwrap_or_else(|| folder.path().join("crosstie.db").to_string_lossy().into());
        let environment =
            [("SHOP", shop.url()), ("ERP", erp.url())].map(|(name, url)| (name.into(), url.into())).into();
        let clock = Arc::new(Clock::default());
        let options = crosstie_hub::Options { runtime: clock.clone(), ..Default::default() };
        let store = Arc::new(Store::open(&database).unwrap());
        Self {
            repo: Hub::over(store.clone(), options).repo("main", Caller::system()),
            store,
            clock,
            shop,
            erp,
            environment,
            folder,
        }
    }

    /// Moves the hub's clock on.
    pub fn wait_minutes(&self, minutes: u64) {
        *self.clock.0.lock().unwrap() += Duration::from_mins(minutes);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn set(&mut self, variable: &str, value: &str) {
        self.environment.insert(variable.into(), value.into());
    }

    /// Deploys a model, with the usual connections unless it has its own, and returns its warnings.
    #[track_caller]
    pub fn deploy(&self, model: &str) -> Vec<String> {
        let model =
            if model.contains("connections:") { model.into() } else { format!("{CONNECTIONS}{model}") };
        let folder = self.folder.path().canonicalize().unwrap();
        self.repo
            .deployer()
            .in_folder(Some(&folder))
            .deploy(&model, Deploy::default())
            .unwrap_or_else(|error| panic!("{error}"))
            .warnings
    }

    pub fn runner(&self) -> Runner {
        let environment = self.environment.clone();
        Runner::with_environment(Arc::new(move |name| environment.get(name).cloned()))
    }

    pub fn dry_run(&self) -> (Report, Vec<PlannedWrite>) {
        let (report, plan) = self.runner().dry_run(&self.repo, &[], Options::default(), &|_| ()).unwrap();
        (report, serde_json::from_value(serde_json::json!(plan.writes)).unwrap())
    }

    pub fn sync_with(&self, flows: &[&str], options: Options) -> Report {
        let flows: Vec<_> = flows.iter().map(|flow| flow.to_string()).collect();
        let report = self.runner().sync(&self.repo, &flows, options, &|_| ()).unwrap();
        assert_eq!(self.repo.maintenance().verify().unwrap().faults, [""; 0]);
        report
    }

    /// Such as `orders: 2 created, 1 deferred`, for each flow that did more than read. What stopped a flow follows it.
    pub fn sync(&self) -> String {
        told(&self.sync_with(&[], Options::default()))
    }

    pub fn waiting(&self, flow: &str) -> Vec<MessageView> {
        Paging::through(|paging| {
            self.repo.flows().messages(flow, None, &Paging { limit: Some(2), ..paging.clone() })
        })
        .unwrap()
    }

    /// Why the one item that waits in a flow does.
    #[track_caller]
    pub fn reason(&self, flow: &str) -> String {
        let [only] = &self.waiting(flow)[..] else { panic!("not one item waits: {:?}", self.waiting(flow)) };
        only.reason.clone().unwrap_or_default()
    }

    /// How many conflicts and how many disputes a domain has.
    pub fn disagreements(&self, domain: &str) -> (usize, usize) {
        let (records, all) = (self.repo.records(domain), Paging::all());
        (records.conflicts(&all).unwrap().items.len(), records.disputes(&all).unwrap().items.len())
    }

    pub fn sql(&self, script: &str) {
        self.sql_in("ledger.db", script);
    }

    pub fn sql_in(&self, file: &str, script: &str) {
        Connection::open(self.path(file)).unwrap().execute_batch(script).unwrap();
    }

    pub fn rows(&self, query: &str) -> Vec<String> {
        self.rows_in("ledger.db", query)
    }

    /// Each row with its cells between bars.
    pub fn rows_in(&self, file: &str, query: &str) -> Vec<String> {
        rows_in_file(&self.path(file), query)
    }
}

pub fn rows_in_file(path: &Path, query: &str) -> Vec<String> {
    let connection = Connection::open(path).unwrap();
    let mut statement = connection.prepare(query).unwrap();
    let width = statement.column_count();
    let cell = |value| match value {
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => number.to_string(),
        Value::Text(text) => text,
        _ => String::new(),
    };
    let rows = statement
        .query_map([], |row| Ok((0..width).map(|at| cell(row.get_unwrap(at))).collect::<Vec<_>>().join("|")));
    rows.unwrap().map(Result::unwrap).collect()
}

pub fn told(report: &Report) -> String {
    let told = report.flows.iter().filter_map(|(name, run)| {
        let counts = serde_json::json!(run.counts);
        let kinds = ["created", "updated", "deleted", "discarded", "deferred", "failed"]
            .into_iter()
            .filter(|kind| counts[kind] != 0);
        let parts = kinds.map(|kind| format!("{} {kind}", counts[kind]));
        let parts: Vec<_> = parts.chain(run.error.iter().map(|error| format!("stopped: {error}"))).collect();
        (!parts.is_empty()).then(|| format!("{name}: {}", parts.join(", ")))
    });
    told.collect::<Vec<_>>().join("; ")
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
