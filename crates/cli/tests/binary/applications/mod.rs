//! The examples for real applications, run against those applications' own servers.

mod tryton;
mod vendure;

use std::{
    process::{Child, Stdio},
    sync::{Arc, Mutex},
};

use crosstie_testkit::{Application, Call, Reply, WebServer};
use rusqlite::{Connection, types::Value};
use serde_json::Value as Json;

use crate::support::{Client, Project, eventually};

/// An example's project. Its calls reach the application through a relay, which can kill the program at one of them.
struct Trial {
    project: Project,
    environment: Vec<(&'static str, String)>,
    relay: WebServer,
    is_write: fn(&Call) -> bool,
    running: Arc<Mutex<Running>>,
}

#[derive(Default)]
struct Running {
    process: Option<Child>,
    /// How many more writes are let through before the kill.
    kill: Option<(usize, Kill)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kill {
    /// The application never gets the call.
    BeforeWrite,
    /// The application carries the call out, and the program never gets the answer.
    AfterWrite,
}

impl Trial {
    fn new(application: &Application, is_write: fn(&Call) -> bool) -> Self {
        let (client, running) = (Client(application.url.clone()), Arc::<Mutex<Running>>::default());
        let shared = running.clone();
        let relay = WebServer::start(move |call| {
            let mut running = shared.lock().unwrap();
            let kill = running.kill.take_if(|(left, _)| is_write(call) && *left == 0).map(|(_, kill)| kill);
            running.kill.iter_mut().filter(|_| is_write(call)).for_each(|(left, _)| *left -= 1);
            let reply = if kill == Some(Kill::BeforeWrite) { Reply::Lost } else { pass_on(&client, call) };
            kill.map_or(reply, |_| {
                running.process.as_mut().unwrap().kill().unwrap();
                Reply::Lost
            })
        });
        Self { project: Project::empty(), environment: Vec::new(), relay, is_write, running }
    }

    /// Deploys the example, with an overlap so short that a test can see a read leave rows out. Returns what `apply`
    /// has warned of.
    fn deploy(&self, model: &str, schema: &str) -> String {
        self.project.write("crosstie.yaml", &model.replace("overlap: 60s", "overlap: 1s"));
        self.sql(schema);
        let output = self.project.command("apply").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    /// Runs a command, and returns whether it succeeded and all that it said.
    fn run(&self, line: &str) -> (bool, String) {
        let output = self.project.command(line).envs(self.environment.clone()).output().unwrap();
        (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    /// Returns the writes that the application was sent, having checked that another sync sends none.
    #[track_caller]
    fn sync(&self) -> Vec<Call> {
        let sync = || {
            self.relay.take_calls();
            let (has_succeeded, said) = self.run("sync");
            assert!(has_succeeded, "{said}");
            Vec::from_iter(self.relay.take_calls().into_iter().filter(self.is_write))
        };
        let writes = sync();
        assert_eq!(sync().iter().map(Call::line).collect::<Vec<_>>(), [""; 0]);
        writes
    }

    /// How many rows a run of this flow reads.
    fn rows_read(&self, flow: &str) -> u64 {
        let report: Json = self.run(&format!("sync {flow} --json")).1.parse().unwrap();
        report["flows"][flow]["read"].as_u64().unwrap_or_else(|| panic!("{report}"))
    }

    /// Starts a sync, and kills it at the write that follows this many others.
    #[track_caller]
    fn sync_until_killed(&self, writes: usize, kill: Kill) {
        let mut running = self.running.lock().unwrap();
        let mut command = self.project.command("sync");
        command.envs(self.environment.clone()).stdout(Stdio::null()).stderr(Stdio::null());
        *running = Running { process: Some(command.spawn().unwrap()), kill: Some((writes, kill)) };
        drop(running);
        let status =
            eventually(|| self.running.lock().unwrap().process.as_mut().unwrap().try_wait().unwrap());
        assert_eq!(status.code(), None, "the sync ended before write {writes}");
    }

    fn sql(&self, script: &str) {
        Connection::open(self.project.path("local.db")).unwrap().execute_batch(script).unwrap();
    }

    /// Each row with its cells between bars.
    fn rows(&self, query: &str) -> Vec<String> {
        let connection = Connection::open(self.project.path("local.db")).unwrap();
        let mut statement = connection.prepare(query).unwrap();
        let width = statement.column_count();
        let cell = |value| match value {
            Value::Integer(number) => number.to_string(),
            Value::Text(text) => text,
            _ => String::new(),
        };
        let line =
            |row: &rusqlite::Row| Ok(Vec::from_iter((0..width).map(|at| cell(row.get_unwrap(at)))).join("|"));
        statement.query_map([], line).unwrap().map(Result::unwrap).collect()
    }

    #[track_caller]
    fn assert_nothing_is_quarantined(&self, domain: &str) {
        assert_eq!(self.project.json(&format!("quarantine list {domain}"))["items"], serde_json::json!([]));
    }
}

fn pass_on(client: &Client, call: &Call) -> Reply {
    let is_own = |name: &str| ["host", "content-length", "accept-encoding"].contains(&name);
    let headers: Vec<_> = call.headers.iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
    let headers = headers.iter().filter(|(name, _)| !is_own(name)).map(|(name, value)| (&**name, &***value));
    // Otherwise the client would add the hub's own token.
    let headers = headers.chain(call.header("authorization").is_none().then_some(("authorization", "")));
    let route = format!("{} {}", call.method, call.target);
    let mut response = client.respond(&route, &Vec::from_iter(headers), &call.body).unwrap();
    let reply = Reply::new(response.status().as_u16(), response.body_mut().read_to_string().unwrap());
    let kind = response.headers().get("content-type").map(|kind| kind.to_str().unwrap());
    reply.with_header("Content-Type", kind.unwrap_or("text/plain"))
}
