//! The systems, the hub and the network between them, for the `things` and `stewards` histories.

use std::{collections::BTreeMap, fmt, rc::Rc};

use crosstie_hub::{
    Acknowledgement, Cause, EntryQuery, Op, Paging, Queue, RequestAction, Submission,
    view::{RequestView, ResultView},
};
use fastrand::Rng;
use serde_json::Value as Json;

use crate::{
    CheckResult, Tally,
    mirror::{MIRROR, Mirror},
    node::Node,
    setup::{Field, Kind, Setup},
    system::{System, Tick, YEAR, timestamp},
    truth::{Thing, Truth, item_of},
    writes::{Attempt, Delivery, Values},
};

/// Healing takes a round for each link in a chain of references, so this is ample.
const HEALING_ROUNDS: usize = 100;

/// A step draws a number, its roll, to choose what happens. This many of the numbers move the network or the hub.
pub const TRAFFIC_ROLLS: u8 = 75;

/// One system's side of one domain.
pub type Channel = (usize, Kind);

#[derive(Clone)]
enum Packet {
    Export(Export),
    Delivery(Rc<Delivery>),
    Acknowledgement(Acknowledgement),
}

#[derive(Clone)]
struct Export {
    entities: Vec<Json>,
    /// Each row's index, and the time of the change that was exported.
    states: Vec<(usize, Tick)>,
    key: Option<String>,
}

/// What differs between the `things` and `stewards` histories: what a row stands for, and so what a system must
/// never be sent.
pub trait Rules: Default {
    fn write(
        world: &mut World<Self>,
        channel: Channel,
        request: &RequestView,
        values: Values,
        asked_at: Tick,
    ) -> CheckResult<Attempt>;

    /// Checks a delivery as soon as the hub has made it. It is not called if a crash hid that moment.
    fn fetched(_: &World<Self>, _: Channel, _: &Delivery) -> CheckResult {
        Ok(())
    }

    /// Called with the hub's result for each row that it has processed.
    fn heard(_: &mut World<Self>, _: Thing, _: &ResultView) {}

    /// Whether the row's delete had yet to take effect at that time, although the hub had heard of it.
    fn was_delete_waiting(_: &World<Self>, _system: usize, _place: usize, _when: Tick) -> CheckResult<bool> {
        Ok(false)
    }
}

pub struct World<'s, R> {
    pub rules: R,
    pub setup: &'s Setup,
    pub node: Node,
    pub systems: Vec<System>,
    pub truth: Truth,
    pub tally: Tally,
    pub trace: Vec<String>,
    /// The model, as it was last deployed.
    pub model: Json,
    pub mirror: Mirror,
    network: Vec<(Channel, Packet)>,
    /// Copies of exports that are delayed for so long that even a calm round does not deliver them.
    delayed_exports: Vec<(Channel, Packet)>,
    /// Batches that the hub has accepted and is not known to have finished.
    accepted: Vec<(String, usize, Export)>,
    seen: BTreeMap<String, FetchedDelivery>,
}

/// A delivery that a system has fetched.
struct FetchedDelivery {
    channel: Channel,
    delivery: Rc<Delivery>,
    /// When it was first known to have been acknowledged.
    acknowledged_at: Option<Tick>,
}

impl<'s, R: Rules> World<'s, R> {
    pub fn new(setup: &'s Setup, database: Option<&str>) -> CheckResult<Self> {
        let mut trace = vec![setup.model.to_string(), format!("{:?}", setup.chunking)];
        trace.extend(setup.systems.iter().map(|profile| format!("{profile:?}")));
        let (node, systems) = (
            Node::start(setup.seed, &setup.model, setup.chunking, database)?,
            setup.systems.iter().copied().map(System::new).collect(),
        );
        let (rules, truth, tally, network, delayed_exports, accepted, seen) = Default::default();
        let (model, mirror) = (setup.model.clone(), Mirror::default());
        Ok(Self {
            model,
            mirror,
            rules,
            setup,
            node,
            systems,
            truth,
            tally,
            trace,
            network,
            delayed_exports,
            accepted,
            seen,
        })
    }

    pub fn tick(&self) -> Tick {
        let mut env = self.node.env();
        env.seconds += 1;
        env.seconds
    }

    pub fn log(&mut self, system: usize, what: fmt::Arguments<'_>) {
        self.trace.push(format!("{:>5} {what}", self.setup.systems[system].name));
    }

    /// Seeds the crashes of one step, and draws the channel on which the step happens.
    pub fn begin_step(&mut self, rng: &mut Rng) -> Channel {
        let mut env = self.node.env();
        (env.rng, env.crash_chance) = (rng.fork(), self.setup.crash_chance);
        (rng.usize(..self.systems.len()), Kind::ALL[rng.usize(..2)])
    }

    /// One move of the network or the hub, by a roll below [`TRAFFIC_ROLLS`].
    pub fn move_traffic(&mut self, roll: u8, channel: Channel, rng: &mut Rng) -> CheckResult {
        match roll {
            0..15 => self.export(channel, rng)?,
            15..27 => self.fetch(channel, rng.usize(1..5))?,
            27..52 => self.deliver_one_packet(rng)?,
            52..55 => self.network.extend(
                rng.choice(0..self.delayed_exports.len()).map(|index| self.delayed_exports.remove(index)),
            ),
            55..65 => self.work()?,
            65..67 => self.node.env().seconds += 60,
            67..71 => drop(self.feed_mirror(channel.1, rng.usize(1..5), rng.bool())?),
            71 => self.change_model(channel, rng)?,
            // A calm round spreads rows to every system, so that users have shared things to make conflicting edits
            // to.
            _ => drop(self.calm_round()?),
        }
        Ok(())
    }

    /// Stops the faults, and plays rounds until one returns that nothing happened.
    pub fn heal(&mut self, round: impl Fn(&mut Self) -> CheckResult<bool>) -> CheckResult {
        self.trace.push("The faults stop.".into());
        self.node.env().crash_chance = 0;
        self.network.append(&mut self.delayed_exports);
        for _ in 0..HEALING_ROUNDS {
            self.node.env().seconds += 7200;
            if !round(self)? {
                let crashes = self.node.env().crashes;
                self.tally.count("crashes", crashes);
                return Ok(());
            }
        }
        Err("traffic never ends".into())
    }

    pub fn channels(&self) -> impl Iterator<Item = Channel> + use<R> {
        (0..self.systems.len()).flat_map(|system| Kind::ALL.map(|kind| (system, kind)))
    }

    /// Has every system export, fetch and acknowledge once, with no message lost. Returns whether anything was
    /// sent.
    pub fn calm_round(&mut self) -> CheckResult<bool> {
        let mut busy = self.flush()?;
        for channel in self.channels() {
            busy |= self.send(channel, self.snapshot(channel, false), true)?;
        }
        self.settle()?;
        for channel in self.channels() {
            self.fetch(channel, 100)?;
            busy |= self.flush()?;
        }
        for kind in Kind::ALL {
            busy |= self.feed_mirror(kind, 100, true)?;
        }
        Ok(busy)
    }

    /// Sends every row of every system again, and says whether the hub then had anything to send.
    pub fn export_everything(&mut self) -> CheckResult<bool> {
        for channel in self.channels() {
            self.send(channel, self.snapshot(channel, true), true)?;
        }
        self.calm_round()
    }

    /// Sends one row at once, stamped a century ahead.
    pub fn send_with_wrong_time(&mut self, system: usize, index: usize) -> CheckResult {
        let mut entity = self.systems[system].entity(index);
        let row = &mut self.systems[system].rows[index];
        row.misdated_at = Some(row.changed_at);
        entity["_at"] = timestamp(row.changed_at + 100 * YEAR).into();
        let export = Export { entities: vec![entity], states: vec![(index, row.changed_at)], key: None };
        self.tally.count("times in the future", 1);
        let (kind, id) = (row.thing.kind, Some(self.systems[system].id(index)));
        let waits = |world: &Self| -> CheckResult<bool> {
            let open = world.node.call_until_done(|repo| {
                repo.quarantine().list(kind.name(), &EntryQuery::default(), &Paging::all())
            })?;
            Ok(open.items.iter().any(|entry| entry.entity_id == id))
        };
        let waited = waits(self)?;
        self.send((system, kind), export, true)?;
        self.settle()?;
        // A quarantine entry keeps one time for each field, so the wrong time hides the true one until the row is
        // sent again.
        if waited || waits(self)? {
            self.systems[system].rows[index].changed_at = self.tick();
        }
        Ok(())
    }

    fn destinations(&self) -> impl Iterator<Item = (&'static str, Kind)> + use<'s, R> {
        let names = self
            .setup
            .systems
            .iter()
            .map(|profile| profile.name)
            .chain(self.setup.has_mirror.then_some(MIRROR));
        names.flat_map(|name| Kind::ALL.map(|kind| (name, kind)))
    }

    /// Releases the creates that wait because what they refer to is deleted, and says whether there were any.
    pub fn release_orphans(&mut self) -> CheckResult<bool> {
        let mut acted = false;
        for (source, kind) in self.destinations() {
            let held = self.node.call_until_done(|repo| {
                repo.channel(kind.name(), source).requests(Some(Queue::Held), &Paging::all())
            })?;
            for request in
                held.items.iter().filter(|request| request.op != Op::Update && request.op != Op::Delete)
            {
                let record =
                    self.node.call_until_done(|repo| repo.records(kind.name()).get(&request.record, None))?;
                let field = request.field.as_ref().and_then(|field| record.fields.get(field));
                if field.is_some_and(|shown| self.names_deleted(item_of(shown))) {
                    // An earlier release may have let it go already.
                    let released = self
                        .node
                        .repo
                        .channel(kind.name(), source)
                        .act_on_request(&record.id, RequestAction::Release);
                    self.trace.push(format!("steward: release {} to {source}: {released:?}", record.id));
                    self.tally.count("steward: release a child of a deleted thing", 1);
                    acted = true;
                }
            }
        }
        Ok(acted)
    }

    /// Whether a record's reference is to an end-dated record, or is pending on a deleted row.
    pub fn names_deleted(&self, shown: &Json) -> bool {
        let is_ended = |id| {
            Kind::ALL.iter().any(|kind| {
                self.node.repo.records(kind.name()).get(id, None).is_ok_and(|record| record.end_dated)
            })
        };
        let is_deleted = |id| {
            self.systems.iter().any(|one| one.index_of(id).is_some_and(|index| one.rows[index].is_deleted))
        };
        shown["record"].as_str().is_some_and(is_ended)
            || shown["pending"]["id"].as_str().is_some_and(is_deleted)
    }

    /// Retries the requests that have failed, and says whether there were any.
    pub fn retry_failed(&mut self) -> CheckResult<bool> {
        let (status, mut acted) = (self.node.call_until_done(|repo| repo.monitor().status())?, false);
        for (system, kind) in self.channels() {
            let (domain, source) = (kind.name(), self.setup.systems[system].name);
            if status.domains[domain].sources[source].requests[&Queue::Failed] == 0 {
                continue;
            }
            let failed = self.node.call_until_done(|repo| {
                repo.channel(domain, source).requests(Some(Queue::Failed), &Paging::all())
            })?;
            for request in failed.items {
                self.node.call_until_done(|repo| {
                    repo.channel(domain, source).act_on_request(&request.record, RequestAction::Retry)
                })?;
            }
            acted = true;
        }
        Ok(acted)
    }

    pub fn check_no_request_waits(&self) -> CheckResult {
        for (name, kind) in self.destinations() {
            let waiting = self
                .node
                .call_until_done(|repo| repo.channel(kind.name(), name).requests(None, &Paging::all()))?;
            if let Some(request) = waiting.items.first() {
                return Err(format!(
                    "a request to {name} waits for no true reason: {}",
                    serde_json::json!(request)
                ));
            }
        }
        Ok(())
    }

    fn snapshot(&self, (system, kind): Channel, is_full: bool) -> Export {
        let system = &self.systems[system];
        let rows = system
            .rows
            .iter()
            .enumerate()
            .filter(|(_, row)| row.thing.kind == kind && (is_full || row.has_unheard_change()));
        let states: Vec<_> = rows.map(|(index, row)| (index, row.changed_at)).collect();
        Export {
            entities: states.iter().map(|&(index, _)| system.entity(index)).collect(),
            states,
            key: None,
        }
    }

    fn export(&mut self, channel @ (system, _): Channel, rng: &mut Rng) -> CheckResult {
        let mut export = self.snapshot(channel, rng.u8(..5) == 0);
        for _ in 0..export.entities.len() {
            let (one, other) = (rng.usize(..export.entities.len()), rng.usize(..export.entities.len()));
            export.entities.swap(one, other);
            export.states.swap(one, other);
        }
        let kept = if rng.bool() { usize::MAX } else { rng.usize(1..3) };
        export.entities.truncate(kept);
        export.states.truncate(kept);
        export.key = rng.bool().then(|| self.tick().to_string());
        if !self.systems[system].profile.keeps_time {
            self.send(channel, export, rng.bool())?;
        } else if !export.entities.is_empty() {
            self.delayed_exports.extend(
                rng.bool().then(|| (channel, Packet::Export(Export { key: None, ..export.clone() }))),
            );
            self.network.push((channel, Packet::Export(export)));
        }
        Ok(())
    }

    /// Submits an export to the hub, and returns whether it had any entities.
    fn send(&mut self, (system, kind): Channel, export: Export, is_awaited: bool) -> CheckResult<bool> {
        if export.entities.is_empty() {
            return Ok(false);
        }
        let entities =
            export.entities.iter().filter_map(Json::as_object).map(|entity| entity.clone().into()).collect();
        let submission = Submission { entities, idempotency_key: export.key.clone(), is_awaited };
        let profile = self.systems[system].profile;
        let batch = self
            .node
            .call_until_done(|repo| repo.intake(kind.name(), profile.name).submit(submission.clone()))?
            .summary;
        self.log(system, format_args!("sends batch {} {}", batch.id, Json::from(export.entities.clone())));
        self.accepted.push((batch.id, system, export));
        if profile.keeps_time {
            self.note_finished()?
        } else {
            self.settle()?
        }
        Ok(true)
    }

    fn work(&mut self) -> CheckResult {
        self.node.call(|_| self.node.hub.work())?;
        self.note_finished()
    }

    fn settle(&mut self) -> CheckResult {
        while self.node.call_until_done(|_| self.node.hub.work())? {}
        self.note_finished()
    }

    fn note_finished(&mut self) -> CheckResult {
        for (id, system, export) in std::mem::take(&mut self.accepted) {
            let batch = self.node.call_until_done(|repo| repo.journal().batch(&id))?;
            if batch.summary.finished_at.is_none() {
                self.accepted.push((id, system, export));
                continue;
            }
            let outcomes: Vec<_> = batch
                .results
                .iter()
                .map(|result| result.cause.map_or(result.outcome.code(), Cause::code))
                .collect();
            if outcomes.len() != export.entities.len() {
                return Err(format!(
                    "batch {id} has {} results for {} entities",
                    outcomes.len(),
                    export.entities.len()
                ));
            }
            outcomes.iter().for_each(|outcome| self.tally.count(&format!("entities: {outcome}"), 1));
            self.trace.push(format!("  hub batch {id}: {}", outcomes.join(", ")));
            let now = self.tick();
            for (&(index, state), result) in export.states.iter().zip(&batch.results) {
                let row = &mut self.systems[system].rows[index];
                row.heard.push((state, now));
                let thing = row.thing;
                R::heard(self, thing, result);
            }
        }
        Ok(())
    }

    fn fetch(&mut self, channel @ (system, kind): Channel, limit: usize) -> CheckResult {
        let (now, name) = (self.tick(), self.systems[system].profile.name);
        let asked_at = *self.systems[system].asking_since.entry(kind).or_insert(now);
        let Some(fetched) = self.node.call(|repo| repo.channel(kind.name(), name).fetch(limit))? else {
            return Ok(());
        };
        self.systems[system].asking_since.remove(&kind);
        self.note_acknowledged(channel, |id| Some(id) != fetched.delivery.as_deref());
        if let Some(id) = fetched.delivery {
            self.log(system, format_args!("fetches {id}"));
            let delivery = Delivery { id: id.clone(), requests: fetched.requests, asked_at };
            if asked_at == now && !self.seen.contains_key(&id) {
                R::fetched(self, channel, &delivery)?;
            }
            let requests = serde_json::json!(delivery.requests);
            let seen = FetchedDelivery { channel, delivery: Rc::new(delivery), acknowledged_at: None };
            let first = self.seen.entry(id).or_insert(seen).delivery.clone();
            if serde_json::json!(first.requests) != requests {
                return Err(format!("delivery {} changed while it was in flight", first.id));
            }
            self.network.push((channel, Packet::Delivery(first)));
        }
        Ok(())
    }

    fn note_acknowledged(&mut self, channel: Channel, is_acknowledged: impl Fn(&str) -> bool) {
        let now = self.node.env().seconds;
        for (_, seen) in
            self.seen.iter_mut().filter(|(id, seen)| seen.channel == channel && is_acknowledged(id))
        {
            seen.acknowledged_at.get_or_insert(now);
        }
    }

    /// Whether a write of this cell was unacknowledged at some time between an edit of it and the hub's hearing of that.
    pub fn was_crossed(&self, (system, index): (usize, usize), field: Field, edited_at: Tick) -> bool {
        let (id, row) = (Some(self.systems[system].id(index)), &self.systems[system].rows[index]);
        self.seen.values().any(|FetchedDelivery { delivery, acknowledged_at, .. }| {
            let writes_it =
                |request: &RequestView| request.entity_id == id && request.fields.contains_key(field.name());
            delivery.requests.iter().any(writes_it)
                && !row.was_heard(edited_at, delivery.asked_at)
                && acknowledged_at.is_none_or(|over| over >= edited_at)
        })
    }

    /// Delivers any one packet, in no particular order. It may be lost, or may arrive and stay in the network to
    /// arrive again.
    fn deliver_one_packet(&mut self, rng: &mut Rng) -> CheckResult {
        let Some(index) = rng.choice(0..self.network.len()) else { return Ok(()) };
        let (channel, message) = match rng.u8(..10) {
            0 => self.network[index].clone(),
            1 => {
                self.network.remove(index);
                return Ok(());
            }
            _ => self.network.remove(index),
        };
        self.arrive(channel, message, Some(rng))
    }

    fn flush(&mut self) -> CheckResult<bool> {
        let busy = !self.network.is_empty();
        while !self.network.is_empty() {
            let (channel, message) = self.network.remove(0);
            self.arrive(channel, message, None)?;
        }
        Ok(busy)
    }

    fn arrive(
        &mut self,
        channel @ (system, kind): Channel,
        message: Packet,
        mut faults: Option<&mut Rng>,
    ) -> CheckResult {
        let mut one_in = |odds| faults.as_mut().is_some_and(|rng| rng.u8(..odds) == 0);
        match message {
            Packet::Export(export) => drop(self.send(channel, export, !one_in(2))?),
            Packet::Delivery(delivery) => {
                let answer = self.answer(channel, &delivery, || one_in(10))?;
                self.network.push((channel, Packet::Acknowledgement(answer)));
            }
            Packet::Acknowledgement(answer) => {
                let (name, id) = (self.systems[system].profile.name, answer.delivery.clone());
                let survived =
                    self.node.call(|repo| repo.channel(kind.name(), name).acknowledge(answer))?.is_some();
                self.note_acknowledged(channel, |known| survived && known == id);
                self.log(
                    system,
                    format_args!("acknowledges {id}{}", if survived { "" } else { ", and the hub crashes" }),
                );
            }
        }
        Ok(())
    }
}
