//! Times catching up with a publisher, and following it. docs/reference/speed.md has the method.
//!
//! Usage: `cargo bench --bench subscriptions -- [RECORDS] [sqlite | postgres]`

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use crosstie_testkit::Server;
use fastrand::Rng;
use serde_json::{Value as Json, json};

const FIELDS: [&str; 8] = ["name", "tax_id", "street", "postcode", "city", "phone", "email", "sector"];
const TOKEN: &str = "a-benchmark-token";
const CHANGES: usize = 41;

fn main() -> Result<()> {
    let records = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(100_000);
    let is_left_out = |other: &str| std::env::args().any(|word| word == other);
    if !is_left_out("postgres") {
        measure("SQLite", records, &|name| format!("{name}.db"))?;
    }
    if let Some(server) = (!is_left_out("sqlite")).then(Server::launch).flatten() {
        server.make_durable();
        measure("PostgreSQL", records, &|_| server.create_database())?;
    }
    Ok(())
}

/// The publisher and its subscribers have the same domains, so that their rates compare.
fn model(publisher: Option<Json>) -> String {
    let sources = json!({"crm": {"channel": "changed"}, "feed": {}});
    let fields: serde_json::Map<_, _> = FIELDS.iter().map(|&field| (field.into(), "text".into())).collect();
    let imports = |publisher| {
        let (entities, relationships) =
            (json!({"company": {"into": "company"}}), json!({"owns": {"into": "owns"}}));
        json!({"registry": {"publisher": publisher, "entities": entities, "relationships": relationships}})
    };
    let owns = json!({"relationship": {"start": "company", "end": "company"}, "fields": {"share": "integer"}, "sources": sources});
    let domains =
        json!({"company": {"fields": fields, "match": [["tax_id"]], "sources": sources}, "owns": owns});
    json!({"domains": domains, "subscriptions": publisher.map(imports)}).to_string()
}

fn write_files(folder: &Path, records: usize) -> Result<()> {
    let mut rng = Rng::with_seed(1);
    let mut write = |name: &str, header: &str, row: &dyn Fn(&mut Rng) -> String| {
        let rows: String = (0..records).map(|number| format!("{number},{}\n", row(&mut rng))).collect();
        fs::write(folder.join(name), format!("id,{header}\n{rows}"))
    };
    write("company.csv", &FIELDS.join(","), &|rng| {
        FIELDS.map(|_| format!("{:016x}", rng.u64(..))).join(",")
    })?;
    Ok(write("owns.csv", "start,end,share", &|rng| {
        format!("{},{},{}", rng.usize(..records), rng.usize(..records), rng.u8(..100))
    })?)
}

#[derive(Clone, Copy)]
struct Program<'p> {
    folder: &'p Path,
    database: &'p str,
}

impl Program<'_> {
    fn command(self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_crosstie"));
        command.args(line.split(' ')).args(["--db", self.database]).current_dir(self.folder);
        command.env("CROSSTIE_TOKEN", TOKEN).env("REGISTRY_TOKEN", TOKEN);
        command
    }

    fn seconds(self, line: &str, expected: &str) -> Result<f64> {
        let start = Instant::now();
        let output = self.command(line).output()?;
        ensure!(
            output.status.success() && String::from_utf8_lossy(&output.stdout).contains(expected),
            "{output:?}"
        );
        Ok(start.elapsed().as_secs_f64())
    }

    fn deploy(self, repo: &str, publisher: Option<Json>) -> Result<()> {
        fs::write(self.folder.join("crosstie.yaml"), model(publisher))?;
        self.seconds(&format!("apply --repo {repo}"), "Deployed").map(drop)
    }

    fn serve(self) -> Result<Node> {
        let mut process =
            self.command("serve --listen 127.0.0.1:0 --log-level error").stderr(Stdio::piped()).spawn()?;
        let greeting = BufReader::new(process.stderr.as_mut().context("no greeting")?)
            .lines()
            .next()
            .context("no greeting")??;
        let url = greeting.split(' ').nth(2).context("no address")?.trim_end_matches('.').into();
        Ok(Node { process, url })
    }
}

struct Node {
    process: Child,
    url: String,
}

impl Node {
    fn call(&self, path: &str, body: Option<Json>) -> Result<Json> {
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let (url, token) = (format!("{}/v1/repos/{path}", self.url), format!("Bearer {TOKEN}"));
        let mut response = match body {
            Some(body) => agent
                .post(url)
                .header("authorization", token)
                .content_type("application/json")
                .send(body.to_string())?,
            None => agent.get(url).header("authorization", token).call()?,
        };
        Ok(response.body_mut().read_to_string()?.parse()?)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

fn measure(kind: &str, records: usize, new_database: &dyn Fn(&str) -> String) -> Result<()> {
    let (folder, databases) = (tempfile::tempdir()?, ["near", "far"].map(new_database));
    let [near, far] = [0, 1].map(|place| Program { folder: folder.path(), database: &databases[place] });
    write_files(folder.path(), records)?;
    near.deploy("publisher", None)?;
    let created = |count: usize| format!("{} created", indicatif::HumanCount(count as u64));
    let load = |domain| {
        near.seconds(&format!("load {domain} feed {domain}.csv --repo publisher"), &created(records))
    };
    let loading = load("company")? + load("owns")?;
    println!(
        "{kind}, {records} records and as many relationships\n  load: {:.0} a second",
        2.0 * records as f64 / loading
    );
    let catch_up = |place: &str, program: Program, publisher| -> Result<()> {
        program.deploy("main", Some(publisher))?;
        let seconds = program.seconds("sync", &created(2 * records))?;
        let (rate, share) = (2.0 * records as f64 / seconds, loading / seconds);
        println!("  catching up {place}: {seconds:.1} s, {rate:.0} a second, {share:.2} of load");
        Ok(())
    };
    catch_up("within one hub", near, json!({"repo": "publisher"}))?;
    let publisher = near.serve()?;
    catch_up(
        "over HTTP",
        far,
        json!({"url": publisher.url, "repo": "publisher", "token": "${REGISTRY_TOKEN}"}),
    )?;
    time_changes("within one hub", &publisher, &publisher)?;
    time_changes("over HTTP", &publisher, &far.serve()?)
}

/// From sending a change to the publisher until the subscriber's own feed has it.
fn time_changes(place: &str, publisher: &Node, subscriber: &Node) -> Result<()> {
    subscriber.call("main/status?wait=true", None)?;
    let (mut times, mut rng) = (Vec::new(), Rng::with_seed(2));
    for number in 0..CHANGES {
        // So that the change meets the follower at any point of its round.
        thread::sleep(Duration::from_millis(rng.u64(..400)));
        let cursor = subscriber.call("main/events?cursor=latest", None)?["next"].take();
        let start = Instant::now();
        publisher.call(
            "publisher/domains/company/sources/feed/batches",
            Some(json!([{"id": number, "name": place}])),
        )?;
        let heard = subscriber
            .call(&format!("main/events?wait=30&cursor={}", cursor.as_str().context("no cursor")?), None)?;
        times.push(start.elapsed().as_secs_f64() * 1000.0);
        ensure!(heard["items"][0]["type"] == "entity_modified", "{heard}");
    }
    times.sort_by(f64::total_cmp);
    println!(
        "  a change arrives {place}: median {:.0} ms, slowest {:.0} ms",
        times[CHANGES / 2],
        times[CHANGES - 1]
    );
    Ok(())
}
