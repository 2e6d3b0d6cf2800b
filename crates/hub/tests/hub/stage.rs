//! The commands of a scenario. docs/testing.md lists them.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
};

use crosstie_hub::{view::*, *};
use crosstie_model::Moment;
use datadriven::TestCase;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

/// Stands still until a scenario waits.
struct Clock(AtomicI64);

impl Surroundings for Clock {
    fn now(&self) -> Moment {
        Moment(self.0.load(Ordering::SeqCst))
    }
}

pub struct Stage {
    hub: Hub,
    clock: Arc<Clock>,
    repo: Repo,
    /// The last delivery of each domain and source.
    fetched: HashMap<(String, String), DeliveryView>,
    /// Each entity's first transaction.
    transactions: HashMap<String, String>,
    last_batch: String,
}

struct Step<'a> {
    case: &'a TestCase,
    /// Without `domain=`, the model's last.
    domain: String,
}

impl Step<'_> {
    fn optional(&self, name: &str) -> Option<&str> {
        self.case.args.get(name)?.first().map(String::as_str)
    }

    fn word(&self, name: &str) -> &str {
        self.optional(name).unwrap_or_else(|| panic!("`{}` needs {name}=", self.case.directive))
    }

    fn code<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.optional(name).map(|code| serde_json::from_value(code.into()).unwrap())
    }

    fn has(&self, flag: &str) -> bool {
        self.case.args.contains_key(flag)
    }

    /// Each line is an ID and then `name=value` pairs. No value is null, and one in brackets is JSON.
    fn objects(&self) -> Vec<JsonFields> {
        let member = |word: String| match word.split_once('=') {
            None => ("id".into(), word.into()),
            Some((name, "")) => (name.into(), Json::Null),
            Some((name, value)) if value.starts_with(['[', '{']) => (name.into(), value.parse().unwrap()),
            Some((name, value)) => (name.to_string(), Json::from(value)),
        };
        self.case
            .input
            .lines()
            .map(|line| shlex::split(line).unwrap().into_iter().map(member).collect())
            .collect()
    }
}

impl Stage {
    pub fn new(location: &str, chunking: Chunking) -> Self {
        let clock = Arc::new(Clock(AtomicI64::new(0)));
        let hub =
            Hub::open(location, Options { chunking, surroundings: clock.clone(), ..Options::default() })
                .unwrap();
        let (fetched, transactions, last_batch) = Default::default();
        Self { repo: hub.repo("none"), hub, clock, fetched, transactions, last_batch }
    }

    /// After every step the hub is left to settle, and must pass `verify`.
    pub fn play(&mut self, case: &TestCase) -> String {
        if case.directive == "given" {
            self.repo = self.hub.repo(&format!("repo-{}", self.hub.repositories().unwrap().len()));
            self.clock.0.store("2030-01-01T00:00:00Z".parse::<Moment>().unwrap().0, Ordering::SeqCst);
            self.transactions.clear();
            let plan = self.repo.deploy(&case.input, Deploy::default()).unwrap();
            return plan.warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
        }
        let deployed = self.repo.model().unwrap();
        let mut step = Step { case, domain: deployed.model.domains.last().unwrap().name.to_string() };
        step.domain = step.optional("domain").map_or(step.domain.clone(), String::from);
        let lines = self.run(&step).unwrap_or_else(|error| vec![format!("{}: {error}", error.code())]);
        self.repo.settle().unwrap();
        assert_eq!(self.repo.verify().unwrap().faults, [""; 0], "after `{}`", case.directive);
        let text: String = lines.iter().map(|line| format!("{}\n", line.trim_end())).collect();
        let tags = deployed.model.domains.iter();
        tags.fold(text, |text, domain| text.replace(&format!("{}-", domain.id), &format!("{}-", domain.name)))
    }

    /// Scenarios write a domain's name where an ID has its random tag.
    fn id(&self, shown: &str) -> String {
        let deployed = self.repo.model().unwrap();
        let tagged = shown
            .split_once('-')
            .and_then(|(name, rest)| Some(format!("{}-{rest}", deployed.domain(name).ok()?.id)));
        tagged.unwrap_or(shown.into())
    }

    fn run(&mut self, step: &Step<'_>) -> Result<Vec<String>> {
        let (repo, domain, all) = (self.repo.clone(), &step.domain, &Paging::all());
        let lines = match step.case.directive.as_str() {
            "deploy" => {
                let how =
                    Deploy { dry_run: step.has("dry-run"), allow_data_loss: step.has("allow-data-loss") };
                let plan = repo.deploy(&step.case.input, how)?;
                [vec![format!("version {}", plan.version)], plan.changes, plan.losses].concat()
            }
            "send" => return self.send(step),
            "batch" => return self.batch(),
            "fetch" => return self.fetch(step),
            "ack" => return self.acknowledge(step).map(|()| Vec::new()),
            "deliver" => {
                let lines = self.fetch(step)?;
                return self.acknowledge(step).map(|()| lines);
            }
            "wait" => {
                self.clock
                    .0
                    .fetch_add(step.word("seconds").parse::<i64>().unwrap() * 1_000_000, Ordering::SeqCst);
                return Ok(Vec::new());
            }
            "set" => {
                return repo
                    .set_source_state(domain, step.word("source"), step.code("state").unwrap())
                    .map(|()| Vec::new());
            }
            "steward" => {
                let (record, action) = (self.id(step.word("record")), step.code("action").unwrap());
                return repo.act_on_request(domain, step.word("to"), &record, action).map(|()| Vec::new());
            }
            "resubmit" => {
                let edits = step.objects().pop().unwrap_or_default().into();
                vec![result(&repo.resubmit(&self.id(step.word("entry")), &edits)?)]
            }
            "discard" => return repo.discard(&self.id(step.word("entry"))).map(|()| Vec::new()),
            "records" => {
                let query =
                    RecordQuery { end_dated: step.has("end-dated"), q: step.optional("q").map(String::from) };
                repo.records(domain, &query, all)?.items.iter().map(record).collect()
            }
            "history" => (repo.history(domain, &self.id(step.word("record")), all)?.items.iter())
                .map(|old| {
                    let (by, ended) = (
                        old.source.as_deref().unwrap_or("the hub"),
                        if old.end_dated { " end-dated" } else { "" },
                    );
                    format!("v{} by {by}{ended}: {}", old.version, pairs(&old.fields))
                })
                .collect(),
            "transaction" => (repo.transaction(&self.transactions[step.word("of")])?.events.iter())
                .map(|event| words([json!(event.outcome), json!(event.cause), json!(event.resolution)]))
                .collect(),
            "quarantine" => {
                let query = EntryQuery {
                    state: step.code("state").unwrap_or_default(),
                    cause: step.code("cause"),
                    source: None,
                };
                repo.quarantine(domain, &query, all)?.items.iter().map(entry).collect()
            }
            "requests" => (repo.requests(domain, step.word("to"), None, all)?.items.iter())
                .map(|request| format!("{} {}: {}", request.record, request.state, request.message))
                .collect(),
            "conflicts" => (repo.conflicts(domain, all)?.items.iter())
                .map(|ConflictView { record, field, kept, replaced, .. }| {
                    let side = |side: &SideView| format!("{} of {}", plain(&side.value), side.source);
                    format!(
                        "{record} {}: kept {}, replaced {}",
                        plain(&json!(field)),
                        side(kept),
                        side(replaced)
                    )
                })
                .collect(),
            "disputes" => (repo.disputes(domain, all)?.items.iter())
                .map(|DisputeView { record, source, field, kind, sent, kept, .. }| {
                    format!(
                        "{record} {field} at {source}, {kind}: sent {}, kept {}",
                        plain(sent),
                        plain(kept)
                    )
                })
                .collect(),
            other => panic!("there is no command `{other}`"),
        };
        Ok(or_nothing(lines))
    }

    fn send(&mut self, step: &Step<'_>) -> Result<Vec<String>> {
        let mut objects = step.objects();
        for value in objects.iter_mut().flat_map(JsonFields::values_mut) {
            *value = value.as_str().map_or(value.clone(), |text| self.id(text).into());
        }
        let (entities, idempotency_key) =
            (objects.into_iter().map(Into::into).collect(), step.optional("key").map(String::from));
        let submission = Submission { entities, idempotency_key, is_awaited: true };
        self.last_batch = self.repo.submit(&step.domain, step.word("from"), submission)?.id;
        self.repo.settle()?;
        self.batch()
    }

    fn batch(&mut self) -> Result<Vec<String>> {
        let batch = self.repo.batch(&self.last_batch)?;
        for ResultView { entity_id, transaction, .. } in batch.results.iter().cloned() {
            self.transactions.entry(entity_id.unwrap_or_default()).or_insert(transaction.unwrap());
        }
        if batch.results.is_empty() && batch.state == BatchState::Done {
            return Ok(vec![plain(&json!(batch.outcomes))]);
        }
        Ok(if batch.state == BatchState::Queued {
            vec!["queued".into()]
        } else {
            batch.results.iter().map(result).collect()
        })
    }

    fn fetch(&mut self, step: &Step<'_>) -> Result<Vec<String>> {
        let limit = step.optional("limit").map_or(200, |limit| limit.parse().unwrap());
        let delivery = self.repo.fetch(&step.domain, step.word("to"), limit)?;
        let earlier = self.fetched.insert((step.domain.clone(), step.word("to").into()), delivery.clone());
        let line = |request: &RequestView| {
            let is_repeat =
                earlier.iter().flat_map(|earlier| &earlier.requests).any(|old| old.key == request.key);
            let note = if is_repeat { json!("(same key as before)") } else { Json::Null };
            words([
                json!(request.op),
                json!(request.record),
                json!(request.entity_id),
                json!(pairs(&request.fields)),
                note,
            ])
        };
        Ok(or_nothing(delivery.requests.iter().map(line).collect()))
    }

    /// Each line names a record, and then what the destination says of its request.
    fn acknowledge(&self, step: &Step<'_>) -> Result<()> {
        let fetched = &self.fetched[&(step.domain.clone(), step.word("to").into())];
        let result = |mut said: JsonFields| {
            let record = self.id(said.remove("id").unwrap().as_str().unwrap());
            let request = fetched.requests.iter().find(|request| request.record == record);
            said.insert("key".into(), request.map_or("unknown", |request| &request.key).into());
            serde_json::from_str(&Json::from(said).to_string()).unwrap()
        };
        let Some(delivery) = fetched.delivery.clone() else { return Ok(()) };
        let results = step.objects().into_iter().map(result).collect();
        self.repo.acknowledge(&step.domain, step.word("to"), Acknowledgement { delivery, results })
    }
}

fn or_nothing(lines: Vec<String>) -> Vec<String> {
    if lines.is_empty() { vec!["nothing".into()] } else { lines }
}

fn plain(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        Json::Array(items) => format!("[{}]", items.iter().map(plain).collect::<Vec<_>>().join(", ")),
        Json::Object(members) => match (members.get("record"), members.get("pending")) {
            (Some(record), _) => plain(record),
            (_, Some(pending)) => format!("pending({}/{})", plain(&pending["source"]), plain(&pending["id"])),
            _ => format!("{{{}}}", pairs(members)),
        },
        other => other.to_string(),
    }
}

fn pairs(fields: &JsonFields) -> String {
    fields.iter().map(|(name, value)| format!("{name}={}", plain(value))).collect::<Vec<_>>().join(" ")
}

fn words(values: impl IntoIterator<Item = Json>) -> String {
    values
        .into_iter()
        .map(|value| plain(&value))
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

fn labelled(label: &str, items: &[String]) -> Json {
    json!((!items.is_empty()).then(|| format!("({label} {})", items.join(", "))))
}

fn result(result: &ResultView) -> String {
    let refused = labelled("refused", &result.rejected_fields);
    words([
        json!(result.entity_id),
        json!(result.outcome),
        json!(result.cause),
        json!(result.record),
        refused,
    ])
}

fn record(record: &RecordView) -> String {
    let links: Vec<_> =
        record.links.iter().map(|link| format!("{}/{}", link.source, link.entity_id)).collect();
    let agreement =
        record.agreement.iter().map(|(field, sources)| labelled(&format!("{field} from"), sources));
    words([json!(record.id), json!(links), json!(pairs(&record.fields))].into_iter().chain(agreement))
}

fn entry(entry: &EntryView) -> String {
    let (sent, candidates) = (plain(&entry.entity), labelled("may be", &entry.candidates));
    let heading = words([
        json!(entry.id),
        json!(entry.source),
        json!(sent),
        json!(entry.cause),
        candidates,
        json!(entry.resolution),
    ]);
    if entry.resolution.is_some() { heading } else { format!("{heading}\n  {}", entry.message) }
}
