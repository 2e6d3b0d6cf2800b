//! The commands of a scenario. docs/contributing/testing.md lists them.

mod subscriptions;

use std::{collections::HashMap, sync::Arc, time::Duration};

use crosstie_hub::{view::*, *};
use crosstie_model::RawEntity;
use crosstie_testkit::{PERSON, people};
use datadriven::TestCase;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use self::subscriptions::PUBLISHER;
use crate::{
    shown::*,
    support::{Clock, entity},
};

pub struct Stage {
    hub: Hub,
    clock: Arc<Clock>,
    repo: Repo,
    /// The other repository of a story about subscriptions.
    other: Option<Repo>,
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
            Some((name, value)) if value.starts_with(['[', '{']) => {
                let json =
                    value.parse().unwrap_or_else(|_| panic!("{word} is not JSON. Quote it as in a shell"));
                (name.into(), json)
            }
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
        let clock = Arc::new(Clock::default());
        let hub =
            Hub::open(location, Options { chunking, runtime: clock.clone(), ..Options::default() }).unwrap();
        let (fetched, transactions, last_batch) = Default::default();
        Self {
            repo: hub.repo("none", Caller::system()),
            other: None,
            hub,
            clock,
            fetched,
            transactions,
            last_batch,
        }
    }

    /// After every step the hub is left to settle, and must pass `verify`.
    pub fn play(&mut self, case: &TestCase) -> String {
        if case.args.contains_key("at-publisher") {
            return self.at_publisher(case);
        }
        let text = match case.directive.as_str() {
            "given" => self.start(case),
            _ => self.act(case),
        };
        self.settle(&case.directive);
        self.with_names(text)
    }

    /// The repository that was started before is the publisher, if this one's model has one.
    fn start(&mut self, case: &TestCase) -> String {
        let new =
            self.hub.repo(&format!("repo-{}", self.hub.repositories().unwrap().len()), Caller::system());
        self.other = Some(std::mem::replace(&mut self.repo, new)).filter(|_| case.input.contains(PUBLISHER));
        self.clock.set("2030-01-01T00:00:00Z");
        self.transactions.clear();
        let plan = self.repo.deployer().deploy(&self.model_in(case), Deploy::default()).unwrap();
        if case.args.contains_key("learned") {
            self.learn(case);
        }
        plan.warnings.iter().map(|warning| format!("warning: {warning}\n")).collect()
    }

    /// Fits a matcher to generated people, and deploys it for the domain `people`.
    fn learn(&self, case: &TestCase) {
        let (across_sources, mut files) = (case.args.contains_key("across-sources"), vec![Vec::new(); 2]);
        for (person, id) in people(1000, 1, |entity| entity % 2).into_iter().zip(0..) {
            let values = PERSON.into_iter().zip(person.values).chain([("id", format!("{id}"))]);
            files[usize::from(person.is_copy)].push(entity(values.collect()));
        }
        let lesson = self
            .repo
            .matching("people")
            .learn(LearningOptions { files, across_sources, ..LearningOptions::default() }, &|_| ())
            .unwrap();
        self.repo
            .deployer()
            .deploy(&lesson.rule.written_into(&self.model_in(case), "people"), Deploy::default())
            .unwrap();
    }

    fn act(&mut self, case: &TestCase) -> String {
        let deployed = self.repo.model().unwrap();
        let mut step = Step { case, domain: deployed.model.domains.last().unwrap().name.to_string() };
        step.domain = step.optional("domain").map_or(step.domain.clone(), String::from);
        let lines = self.run(&step).unwrap_or_else(|error| vec![format!("{}: {error}", error.code())]);
        let text: String = lines.iter().map(|line| format!("{}\n", line.trim_end())).collect();
        // The step may have removed a domain.
        named(text, &deployed)
    }

    fn settle(&self, step: &str) {
        let repos = || [&self.repo].into_iter().chain(&self.other);
        repos().for_each(|repo| repo.work().settle().unwrap());
        for repo in repos() {
            for name in repo.model().map(|deployed| deployed.subscription_names()).unwrap() {
                repo.subscription(&name).run(&mut SubscriptionRun::default(), &|_| ()).unwrap();
            }
            assert_eq!(repo.maintenance().verify().unwrap().faults, [""; 0], "after `{step}`");
        }
    }

    fn models(&self) -> impl Iterator<Item = Arc<Deployed>> {
        [&self.repo].into_iter().chain(&self.other).map(|repo| repo.model().unwrap())
    }

    fn with_names(&self, text: String) -> String {
        self.models().fold(text, |text, deployed| named(text, &deployed))
    }

    /// Scenarios write a domain's name where an ID has its random tag.
    fn id(&self, shown: &str) -> String {
        let tagged = shown.split_once('-').and_then(|(name, rest)| {
            self.models().find_map(|deployed| Some(format!("{}-{rest}", deployed.domain(name).ok()?.id)))
        });
        tagged.unwrap_or(shown.into())
    }

    fn run(&mut self, step: &Step<'_>) -> Result<Vec<String>> {
        let (repo, domain, all) = (self.repo.clone(), &step.domain, &Paging::all());
        let lines = match step.case.directive.as_str() {
            "deploy" => {
                let how =
                    Deploy { dry_run: step.has("dry-run"), allow_data_loss: step.has("allow-data-loss") };
                let plan = repo.deployer().deploy(&self.model_in(step.case), how)?;
                [vec![format!("version {}", plan.version)], plan.changes, plan.losses, plan.warnings].concat()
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
                self.clock.wait(Duration::from_secs(step.word("seconds").parse().unwrap()));
                return Ok(Vec::new());
            }
            "set" => {
                return repo
                    .intake(domain, step.word("source"))
                    .set_state(step.code("state").unwrap())
                    .map(|()| Vec::new());
            }
            "steward" => {
                let (record, action) = (self.id(step.word("record")), step.code("action").unwrap());
                return repo
                    .channel(domain, step.word("to"))
                    .act_on_request(&record, action)
                    .map(|()| Vec::new());
            }
            "resubmit" | "discard" | "resolve" => return self.resolve(step),
            "edit" | "end-date" | "restore" | "purge" | "unlink" | "merge" | "split" => {
                return self.act_on_record(step);
            }
            "conflict" => {
                vec![record(
                    &repo
                        .stewardship(domain)
                        .settle_conflict(&self.id(step.word("id")), step.code("action").unwrap())?,
                )]
            }
            "clear" => vec![format!("{} records", repo.stewardship(domain).clear()?)],
            "staging" => {
                let (source, area) = (step.word("of"), step.word("area"));
                match step.word("action") {
                    "run" => vec![plain(&json!(repo.staging(domain, source).area(area).run()?.outcomes))],
                    "commit" => return repo.staging(domain, source).area(area).commit().map(|_| Vec::new()),
                    _ => return repo.staging(domain, source).area(area).delete().map(|()| Vec::new()),
                }
            }
            "records" => {
                let [q, tag] =
                    ["q", "tag"].map(|name| step.optional(name).map(|text| self.id(&text.replace('_', " "))));
                let filter =
                    Some(step.case.input.split('"').map(|part| self.id(part)).collect::<Vec<_>>().join("\""));
                repo.records(domain)
                    .list(
                        &RecordQuery {
                            end_dated: step.has("end-dated"),
                            q,
                            filter,
                            tag,
                            ..RecordQuery::default()
                        },
                        all,
                    )?
                    .items
                    .iter()
                    .map(record)
                    .collect()
            }
            "referrers" => (repo.records(domain).referrers(&self.id(step.word("record")), all)?.items.iter())
                .map(|one| format!("{} by {}", one.record, one.fields.join(", ")))
                .collect(),
            "history" => (repo.records(domain).history(&self.id(step.word("record")), all)?.items.iter())
                .map(|old| {
                    let (by, ended) = (
                        old.source.as_deref().unwrap_or("the hub"),
                        if old.end_dated { " end-dated" } else { "" },
                    );
                    format!("v{} by {by}{ended}: {}", old.version, pairs(&old.fields))
                })
                .collect(),
            "transaction" => (repo.journal().transaction(&self.transactions[step.word("of")])?.events.iter())
                .map(|event| words([json!(event.outcome), json!(event.cause), json!(event.resolution)]))
                .collect(),
            "quarantine" => {
                let query = EntryQuery {
                    state: step.code("state").unwrap_or_default(),
                    cause: step.code("cause"),
                    ..EntryQuery::default()
                };
                repo.quarantine().list(domain, &query, all)?.items.iter().map(entry).collect()
            }
            "requests" => (repo.channel(domain, step.word("to")).requests(None, all)?.items.iter())
                .map(|request| format!("{} {}: {}", request.record, request.state, request.message))
                .collect(),
            "conflicts" => (repo.records(domain).conflicts(all)?.items.iter())
                .map(|ConflictView { record, field, kept, replaced, cause, .. }| {
                    let side = |side: &SideView| format!("{} of {}", plain(&side.value), side.source);
                    format!(
                        "{record} {}: kept {}, replaced {}{}",
                        plain(&json!(field)),
                        side(kept),
                        side(replaced),
                        cause.map(|cause| format!(" ({cause})")).unwrap_or_default()
                    )
                })
                .collect(),
            "disputes" => (repo.records(domain).disputes(all)?.items.iter())
                .map(|DisputeView { record, source, field, kind, sent, kept, .. }| {
                    format!(
                        "{record} {field} at {source}, {kind}: sent {}, kept {}",
                        plain(sent),
                        plain(kept)
                    )
                })
                .collect(),
            _ => self.run_for_subscriptions(step)?,
        };
        Ok(or_nothing(lines))
    }

    fn entities(&self, step: &Step<'_>) -> Vec<RawEntity> {
        let mut objects = step.objects();
        for value in objects.iter_mut().flat_map(JsonFields::values_mut) {
            *value = value.as_str().map_or(value.clone(), |text| self.id(text).into());
        }
        objects.into_iter().map(Into::into).collect()
    }

    fn resolve(&self, step: &Step<'_>) -> Result<Vec<String>> {
        let action = match step.optional("action").unwrap_or(&step.case.directive) {
            "resubmit" => EntryAction::Resubmit(self.entities(step).pop().unwrap_or_default()),
            "link" => EntryAction::Link(self.id(step.word("record"))),
            "create" => EntryAction::Create,
            "restore" => EntryAction::Restore,
            "approve" => EntryAction::Approve,
            "reject" => EntryAction::Reject,
            "discard" => EntryAction::Delete,
            other => panic!("there is no action `{other}`"),
        };
        let Some(entry) = step.optional("entry") else {
            let query =
                EntryQuery { cause: step.code("cause"), field: step.code("field"), ..EntryQuery::default() };
            let report =
                self.repo.quarantine().act_on_all(&step.domain, &query, &action, None, Duration::MAX)?;
            return Ok(vec![format!(
                "{} done {}, {} skipped",
                report.done,
                plain(&json!(report.outcomes)),
                report.skipped
            )]);
        };
        let done = self.repo.quarantine().act(&self.id(entry), &action)?;
        let was_tried = !matches!(done.resolution, Resolution::Deleted | Resolution::Rejected);
        Ok(was_tried.then(|| result(&done.result)).into_iter().collect())
    }

    /// A link is its source, a dot and its entity's ID.
    fn act_on_record(&self, step: &Step<'_>) -> Result<Vec<String>> {
        let links = step.case.args.get("links").into_iter().flatten().filter_map(|link| link.split_once('.'));
        let mut links = links.map(|(source, id)| LinkView { source: source.into(), entity_id: self.id(id) });
        let action = match step.case.directive.as_str() {
            "edit" => RecordAction::Edit(self.entities(step).pop().unwrap()),
            "end-date" => RecordAction::EndDate,
            "restore" => RecordAction::Restore,
            "purge" => RecordAction::Purge,
            "unlink" => RecordAction::Unlink(links.next().unwrap()),
            "merge" => RecordAction::Merge { from: self.id(step.word("from")), version: None },
            _ => RecordAction::Split(links.collect()),
        };
        let version = step.optional("version").map(|version| version.parse().unwrap());
        Ok(vec![record(&self.repo.stewardship(&step.domain).act(
            &self.id(step.word("record")),
            &action,
            version,
        )?)])
    }

    fn send(&mut self, step: &Step<'_>) -> Result<Vec<String>> {
        let (entities, idempotency_key) = (self.entities(step), step.optional("key").map(String::from));
        let submission = Submission { entities, idempotency_key, is_awaited: true };
        let batch = match step.optional("staging") {
            Some(area) => self.repo.staging(&step.domain, step.word("from")).area(area).add(submission),
            None => self.repo.intake(&step.domain, step.word("from")).submit(submission),
        };
        self.last_batch = batch?.summary.id;
        self.repo.work().settle()?;
        self.batch()
    }

    fn batch(&mut self) -> Result<Vec<String>> {
        let batch = self.repo.journal().batch(&self.last_batch)?;
        for ResultView { entity_id, transaction, .. } in batch.results.iter().cloned() {
            self.transactions.entry(entity_id.unwrap_or_default()).or_insert(transaction.unwrap_or_default());
        }
        if batch.results.is_empty() && batch.summary.state == BatchState::Done {
            return Ok(vec![plain(&json!(batch.summary.outcomes))]);
        }
        Ok(if batch.summary.state == BatchState::Queued {
            vec!["queued".into()]
        } else {
            batch.results.iter().map(result).collect()
        })
    }

    fn fetch(&mut self, step: &Step<'_>) -> Result<Vec<String>> {
        let limit = step.optional("limit").map_or(200, |limit| limit.parse().unwrap());
        let delivery = self.repo.channel(&step.domain, step.word("to")).fetch(limit)?;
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
        self.repo
            .channel(&step.domain, step.word("to"))
            .acknowledge(Acknowledgement { delivery, results })
            .map(drop)
    }
}

fn named(text: String, deployed: &Deployed) -> String {
    let domains = deployed.model.domains.iter();
    domains.fold(text, |text, domain| text.replace(&format!("{}-", domain.id), &format!("{}-", domain.name)))
}
