//! A server over the loaded contacts, and its clients.

use std::{
    fs::{self, File},
    process::{Child, Stdio},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::{Value as Json, json};
use ureq::Agent;

use crate::{
    Bench,
    data::{contact, write_crm},
    program::{command, peak_of},
};

const TOKEN: &str = "for-this-benchmark";
const CONTACTS: &str = "/v1/repos/main/domains/contacts";
const SPELL: Duration = Duration::from_secs(5);
const BATCH: usize = 200;
const BATCHES: usize = 100;
const BULK: usize = 100_000;

struct Node {
    process: Child,
    url: String,
    /// The number of the next contact that is new.
    fresh: AtomicUsize,
}

impl Drop for Node {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

pub fn measure(bench: &Bench, first_load: f64) -> Result<()> {
    let node = Node::start(bench)?;
    let (one, many) = (node.singles_for_a_spell(1)?, node.singles_for_a_spell(32)?);
    println!("one entity at a time: {}", percentiles(&one));
    let rate = |times: &[Duration]| times.len() as f64 / SPELL.as_secs_f64();
    println!(
        "single entities a second: {:.0} from one client, {:.0} from 32, {:.1} times",
        rate(&one),
        rate(&many),
        rate(&many) / rate(&one)
    );
    let drained = node.drain(bench.rows.min(BULK))?;
    println!(
        "draining a channel: {drained:.0} requests a second, {:.2} of the first load",
        drained / first_load
    );
    let (json, xml) = node.batches()?;
    println!(
        "batches of {BATCH}, entities a second: {json:.0} in JSON, {xml:.0} in XML, {:.2} of that",
        xml / json
    );
    println!("one entity beside another source's load: {}", percentiles(&node.singles_beside_a_load(bench)?));
    println!("the server's peak: {} MiB", peak_of(node.process.id()).unwrap_or(0));
    Ok(())
}

fn percentiles(times: &[Duration]) -> String {
    let mut times = times.to_vec();
    times.sort();
    let at = |share: usize| times[(times.len() - 1) * share / 100];
    format!("median {:.1?}, p99 {:.1?}, slowest {:.1?}, of {}", at(50), at(99), at(100), times.len())
}

fn agent() -> Agent {
    Agent::config_builder().proxy(None).build().new_agent()
}

impl Node {
    fn start(bench: &Bench) -> Result<Self> {
        let (log, mut serve) = (
            bench.folder.join("server.log"),
            command(bench.folder, &bench.line("serve --listen 127.0.0.1:0")),
        );
        let process =
            serve.env("CROSSTIE_TOKEN", TOKEN).stdout(Stdio::null()).stderr(File::create(&log)?).spawn()?;
        let mut node = Self { process, url: String::new(), fresh: bench.rows.into() };
        while node.url.is_empty() {
            let said = fs::read_to_string(&log)?;
            ensure!(node.process.try_wait()?.is_none(), "the server has stopped: {said}");
            node.url.extend(
                said.split_once("Listening on ").and_then(|(_, rest)| Some(rest.split_once(". ")?.0)),
            );
            sleep(Duration::from_millis(20));
        }
        Ok(node)
    }

    fn post(&self, agent: &Agent, path: &str, body: &str) -> Result<String> {
        let request =
            agent.post(format!("{}{path}", self.url)).header("authorization", format!("Bearer {TOKEN}"));
        Ok(request.content_type("application/json").send(body)?.body_mut().read_to_string()?)
    }

    fn new_contacts(&self, count: usize) -> impl Iterator<Item = Vec<(&'static str, String)>> {
        let first = self.fresh.fetch_add(count, Relaxed);
        (first..first + count).map(contact)
    }

    fn in_json(&self, count: usize) -> String {
        self.new_contacts(count).map(Json::from_iter).collect::<Json>().to_string()
    }

    fn in_xml(&self, count: usize) -> String {
        let fields = |fields: Vec<(_, _)>| {
            fields.iter().map(|(name, value)| format!("<{name}>{value}</{name}>")).collect::<String>()
        };
        let entities: String =
            self.new_contacts(count).map(|one| format!("<contacts>{}</contacts>", fields(one))).collect();
        format!(r#"<batch src="crm">{entities}</batch>"#)
    }

    /// How long each took to be created.
    fn singles(&self, source: &str, mut goes_on: impl FnMut() -> bool) -> Result<Vec<Duration>> {
        let (agent, path, mut times) =
            (agent(), format!("{CONTACTS}/sources/{source}/batches?wait=true"), Vec::new());
        while times.is_empty() || goes_on() {
            let (body, start) = (self.in_json(1), Instant::now());
            let answer = self.post(&agent, &path, &body)?;
            times.push(start.elapsed());
            ensure!(answer.contains(r#""outcome":"created""#), "{answer}");
        }
        Ok(times)
    }

    fn singles_for_a_spell(&self, clients: usize) -> Result<Vec<Duration>> {
        let start = Instant::now();
        thread::scope(|scope| {
            let clients: Vec<_> = (0..clients)
                .map(|_| scope.spawn(|| self.singles("crm", || start.elapsed() < SPELL)))
                .collect();
            let times = clients.into_iter().map(|client| client.join().expect("a client does not panic"));
            Ok(times.collect::<Result<Vec<_>>>()?.concat())
        })
    }

    fn singles_beside_a_load(&self, bench: &Bench) -> Result<Vec<Duration>> {
        let first = self.fresh.fetch_add(BULK, Relaxed);
        write_crm(&bench.folder.join("bulk.csv"), first..first + BULK)?;
        thread::scope(|scope| {
            let load = scope.spawn(|| bench.load("contacts crm bulk.csv", "created"));
            let times = self.singles("shop", || !load.is_finished());
            load.join().expect("a load does not panic").and(times)
        })
    }

    /// Takes this many creates in deliveries of the default size, and names each. Returns the rate.
    fn drain(&self, count: usize) -> Result<f64> {
        let (agent, start, mut taken) = (agent(), Instant::now(), 0);
        while taken < count {
            let fetched: Json =
                self.post(&agent, &format!("{CONTACTS}/sources/shop/channel/fetch"), "")?.parse()?;
            let named = |request: &Json| json!({"key": request["key"], "entity_id": request["record"]});
            let results: Vec<_> = fetched["requests"].as_array().into_iter().flatten().map(named).collect();
            ensure!(!results.is_empty(), "the channel is empty after {taken}");
            taken += results.len();
            let acknowledgement = json!({"delivery": fetched["delivery"], "results": results});
            self.post(&agent, &format!("{CONTACTS}/sources/shop/channel/ack"), &acknowledgement.to_string())?;
        }
        Ok(taken as f64 / start.elapsed().as_secs_f64())
    }

    /// The two formats take turns, so that both meet the same database. Each batch is waited for.
    fn batches(&self) -> Result<(f64, f64)> {
        let (agent, mut times) = (agent(), [Duration::ZERO; 2]);
        let json = format!("{CONTACTS}/sources/crm/batches?wait=true");
        let xml = "/mdm/universes/contacts/records?repositoryId=main&async=false&returnEntities=true";
        for _ in 0..BATCHES {
            let turns = [
                (json.as_str(), self.in_json(BATCH), r#""outcome":"created""#),
                (xml, self.in_xml(BATCH), ">CREATED<"),
            ];
            for ((path, body, created), time) in turns.iter().zip(&mut times) {
                let start = Instant::now();
                ensure!(
                    self.post(&agent, path, body)?.matches(created).count() == BATCH,
                    "{path} did not create all"
                );
                *time += start.elapsed();
            }
        }
        Ok(times.map(|time| (BATCH * BATCHES) as f64 / time.as_secs_f64()).into())
    }
}
