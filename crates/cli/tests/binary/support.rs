use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, Output, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value as Json;
use tempfile::TempDir;
use ureq::http::Response;

pub const TOKEN: &str = "a-test-token";
pub const MODEL: &str = "
domains:
  people:
    fields: {name: text, age: integer, boss: {type: reference, to: people}}
    match: [[name]]
    sources: {crm: {channel: changed}, erp: {channel: changed}}
";

/// A folder with a model in it, and a database.
pub struct Project {
    folder: TempDir,
    database: String,
}

impl Project {
    pub fn empty() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), database: "crosstie.db".into() }
    }

    pub fn on(database: &str) -> Self {
        let project = Self { database: database.into(), ..Self::empty() };
        project.write("crosstie.yaml", MODEL);
        project.run("apply");
        project
    }

    pub fn on_each_database(test: impl Fn(Self)) {
        test(Self::on("crosstie.db"));
        if let Some(server) = crosstie_testkit::postgres() {
            test(Self::on(&server.create_database()));
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn command(&self, line: &str) -> Command {
        self.program(env!("CARGO_BIN_EXE_crosstie"), line.split(' '))
    }

    pub fn program<'a>(&self, program: &str, arguments: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.folder).env_clear();
        command
            .env("CROSSTIE_DB", &self.database)
            .env("CROSSTIE_TOKEN", TOKEN)
            .env("TMPDIR", self.folder.path());
        command
    }

    /// Returns standard output.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        assert!(
            status.success(),
            "{line}: {}{}",
            String::from_utf8_lossy(&stdout),
            String::from_utf8_lossy(&stderr)
        );
        String::from_utf8(stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Json {
        self.run(&format!("{line} --json")).parse().unwrap()
    }

    /// Returns standard error.
    #[track_caller]
    pub fn fail(&self, line: &str, code: i32) -> String {
        let output = self.command(line).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}");
        String::from_utf8(output.stderr).unwrap()
    }

    pub fn serve(&self) -> Node {
        self.start(self.command("serve --listen 127.0.0.1:0"))
    }

    pub fn start(&self, mut command: Command) -> Node {
        let log = tempfile::NamedTempFile::new_in(&self.folder).unwrap().keep().unwrap().1;
        let process = command.stdout(Stdio::null()).stderr(File::create(&log).unwrap()).spawn().unwrap();
        let mut node = Node { process, log, client: Client(String::new()) };
        let url =
            eventually(|| Some(node.log().split_once("Listening on ")?.1.split_once(". ")?.0.to_string()));
        node.client = Client(url);
        eventually(|| node.client.try_call("GET /health", &[], "").filter(|(status, _)| *status == 200));
        node
    }
}

/// Killed when it is dropped.
pub struct Node {
    pub process: Child,
    log: PathBuf,
    pub client: Client,
}

impl Node {
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().unwrap();
    }
}

#[derive(Clone)]
pub struct Client(pub String);

impl Client {
    /// The route is a method and a path, in which `R`, `D` and `S/` stand for the repository, the domain and
    /// its sources. None if there was no answer.
    pub fn try_call(&self, route: &str, headers: &[(&str, &str)], body: &str) -> Option<(u16, Json)> {
        let mut response = self.respond(route, headers, body)?;
        let text = response.body_mut().with_config().read_to_string().ok()?;
        Some((response.status().as_u16(), text.parse().unwrap_or(Json::String(text))))
    }

    pub fn respond(&self, route: &str, headers: &[(&str, &str)], body: &str) -> Option<Response<ureq::Body>> {
        let (method, path) = route.split_once(' ').unwrap();
        let path = match path.split_at(1) {
            ("R", rest) => format!("/v1/repos/main{rest}"),
            ("D", rest) => format!("/v1/repos/main/domains/people{rest}"),
            ("S", rest) => format!("/v1/repos/main/domains/people/sources{rest}"),
            _ => path.into(),
        };
        let mut request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.0));
        if headers.iter().all(|(name, _)| *name != "authorization") {
            request = request.header("authorization", format!("Bearer {TOKEN}"));
        }
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(PATIENCE)).build().new_agent();
        let request = match request.headers_ref().unwrap().contains_key("content-type") {
            true => request,
            false => request.header("content-type", "application/json"),
        };
        agent.run(request.body(body).unwrap()).ok()
    }

    #[track_caller]
    pub fn ok(&self, route: &str, body: impl ToString) -> Json {
        let (status, answer) = self.try_call(route, &[], &body.to_string()).unwrap();
        assert!(status < 300, "{route}: {answer}");
        answer
    }
}

const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        match attempt() {
            Some(found) => return found,
            None => thread::sleep(Duration::from_millis(20)),
        }
    }
    panic!("it never happened")
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
