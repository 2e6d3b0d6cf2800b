//! The systems, the hub, and the network between them.

use std::{collections::BTreeMap, fmt, rc::Rc};

use crosstie_hub::{
    Acknowledgement, Cause, EntryQuery, Op, Paging, Queue, RequestAction, Submission,
    view::{RequestView, ResultView},
};
use fastrand::Rng;
use serde_json::Value as Json;

use crate::{
    Checked, Tally,
    mirror::{MIRROR, Mirror},
    node::Node,
    setup::{Field, Kind, Setup},
    system::{System, Tick, YEAR, timestamp},
    truth::{Thing, Truth, item_of},
    writes::{Attempt, Delivery, Values},
};

/// Healing takes a round for each link in a chain of references, so this is ample.
const HEALING_ROUNDS: usize = 100;

pub const TRAFFIC_ROLLS: u8 = 75;

/// One system's side of one domain.
pub type Channel = (usize, Kind);

#[derive(Clone)]
enum Message {
    Export(Export),
    Delivery(Rc<Delivery>),
    Acknowledgement(Acknowledgement),
}

#[derive(Clone)]
struct Export {
    entities: Vec<Json>,
    /// Each row's place, and the time of the change that was exported.
    states: Vec<(usize, Tick)>,
    key: Option<String>,
}

/// Where kinds of history differ: what a row stands for, and so what a system should never be sent.
pub trait Rules: Default {
    fn write(
        world: &mut World<Self>,
        channel: Channel,
        request: &RequestView,
        values: Values,
        asked_at: Tick,
    ) -> Checked<Attempt>;

    /// Sees a delivery as soon as the hub has made it, unless a crash hid that moment.
    fn fetched(_: &World<Self>, _: Channel, _: &Delivery) -> Checked {
        Ok(())
    }

    /// Sees what the hub made of a row.
    fn heard(_: &mut World<Self>, _: Thing, _: &ResultView) {}

    /// Whether the row's delete had yet to take effect at that time, although the hub had heard of it.
    fn was_delete_waiting(_: &World<Self>, _system: usize, _place: usize, _when: Tick) -> Checked<bool> {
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
    pub story: Vec<String>,
    /// As it was last deployed.
    pub model: Json,
    pub mirror: Mirror,
    network: Vec<(Channel, Message)>,
    /// Copies of exports that are delayed for so long that even a calm spell passes them by.
    stragglers: Vec<(Channel, Message)>,
    /// Batches that the hub has accepted and is not known to have finished.
    accepted: Vec<(String, usize, Export)>,
    seen: BTreeMap<String, Seen>,
}

/// A delivery that a system has fetched.
struct Seen {
    channel: Channel,
    delivery: Rc<Delivery>,
    /// When it was first known to have been acknowledged.
    over_at: Option<Tick>,
}

impl<'s, R: Rules> World<'s, R> {
    pub fn new(setup: &'s Setup, database: Option<&str>) -> Checked<Self> {
        let mut story = vec![setup.model.to_string(), format!("{:?}", setup.chunking)];
        story.extend(setup.systems.iter().map(|habits| format!("{habits:?}")));
        let (node, systems) = (
            Node::start(setup.seed, &setup.model, setup.chunking, database)?,
            setup.systems.iter().copied().map(System::new).collect(),
        );
        let (rules, truth, tally, network, stragglers, accepted, seen) = Default::default();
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
            story,
            network,
            stragglers,
            accepted,
            seen,
        })
    }

    pub fn tick(&self) -> Tick {
        let mut fate = self.node.fate();
        fate.seconds += 1;
        fate.seconds
    }

    pub fn tell(&mut self, system: usize, what: fmt::Arguments<'_>) {
        self.story.push(format!("{:>5} {what}", self.setup.systems[system].name));
    }

    /// Loads the dice of crashes for one step, and draws the channel on which it happens.
    pub fn begin_step(&mut self, rng: &mut Rng) -> Channel {
        let mut fate = self.node.fate();
        (fate.dice, fate.crash_chance) = (rng.fork(), self.setup.crash_chance);
        (rng.usize(..self.systems.len()), Kind::ALL[rng.usize(..2)])
    }

    /// One move of the network or the hub, by a roll below [`TRAFFIC_ROLLS`].
    pub fn move_traffic(&mut self, roll: u8, channel: Channel, rng: &mut Rng) -> Checked {
        match roll {
            0..15 => self.export(channel, rng)?,
            15..27 => self.fetch(channel, rng.usize(1..5))?,
            27..52 => self.carry_one(rng)?,
            52..55 => self
                .network
                .extend(rng.choice(0..self.stragglers.len()).map(|place| self.stragglers.remove(place))),
            55..65 => self.work()?,
            65..67 => self.node.fate().seconds += 60,
            67..71 => drop(self.feed_mirror(channel.1, rng.usize(1..5), rng.bool())?),
            71 => self.change_model(channel, rng)?,
            // A calm spell, so that there are shared rows to quarrel over.
            _ => drop(self.calm_round()?),
        }
        Ok(())
    }

    /// Stops the faults, and plays rounds until one says that nobody had anything to say.
    pub fn heal(&mut self, round: impl Fn(&mut Self) -> Checked<bool>) -> Checked {
        self.story.push("The faults stop.".into());
        self.node.fate().crash_chance = 0;
        self.network.append(&mut self.stragglers);
        for _ in 0..HEALING_ROUNDS {
            self.node.fate().seconds += 7200;
            if !round(self)? {
                let crashes = self.node.fate().crashes;
                self.tally.count("crashes", crashes);
                return Ok(());
            }
        }
        Err("traffic never ends".into())
    }

    pub fn channels(&self) -> impl Iterator<Item = Channel> + use<R> {
        (0..self.systems.len()).flat_map(|system| Kind::ALL.map(|kind| (system, kind)))
    }

    /// Says whether anything was said.
    pub fn calm_round(&mut self) -> Checked<bool> {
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
    pub fn export_everything(&mut self) -> Checked<bool> {
        for channel in self.channels() {
            self.send(channel, self.snapshot(channel, true), true)?;
        }
        self.calm_round()
    }

    /// Sends one row at once, stamped a century ahead.
    pub fn send_with_wrong_time(&mut self, system: usize, place: usize) -> Checked {
        let mut entity = self.systems[system].entity(place);
        let row = &mut self.systems[system].rows[place];
        row.misdated_at = Some(row.changed_at);
        entity["_at"] = timestamp(row.changed_at + 100 * YEAR).into();
        let export = Export { entities: vec![entity], states: vec![(place, row.changed_at)], key: None };
        self.tally.count("times in the future", 1);
        let (kind, id) = (row.thing.kind, Some(self.systems[system].id(place)));
        let waits = |world: &Self| -> Checked<bool> {
            let open = world
                .node
                .insist(|repo| repo.quarantine().list(kind.name(), &EntryQuery::default(), &Paging::all()))?;
            Ok(open.items.iter().any(|entry| entry.entity_id == id))
        };
        let waited = waits(self)?;
        self.send((system, kind), export, true)?;
        self.settle()?;
        // An entry keeps one time for each field, so the wrong one hides the true one until the row is sent again.
        if waited || waits(self)? {
            self.systems[system].rows[place].changed_at = self.tick();
        }
        Ok(())
    }

    fn destinations(&self) -> impl Iterator<Item = (&'static str, Kind)> + use<'s, R> {
        let names = self
            .setup
            .systems
            .iter()
            .map(|habits| habits.name)
            .chain(self.setup.has_mirror.then_some(MIRROR));
        names.flat_map(|name| Kind::ALL.map(|kind| (name, kind)))
    }

    /// Releases the creates that wait because what they refer to is deleted, and says whether there were any.
    pub fn release_orphans(&mut self) -> Checked<bool> {
        let mut acted = false;
        for (source, kind) in self.destinations() {
            let held = self.node.insist(|repo| {
                repo.channel(kind.name(), source).requests(Some(Queue::Held), &Paging::all())
            })?;
            for request in
                held.items.iter().filter(|request| request.op != Op::Update && request.op != Op::Delete)
            {
                let record = self.node.insist(|repo| repo.records(kind.name()).get(&request.record, None))?;
                let field = request.field.as_ref().and_then(|field| record.fields.get(field));
                if field.is_some_and(|shown| self.names_deleted(item_of(shown))) {
                    // An earlier release may have let it go already.
                    let released = self
                        .node
                        .repo
                        .channel(kind.name(), source)
                        .act_on_request(&record.id, RequestAction::Release);
                    self.story.push(format!("steward: release {} to {source}: {released:?}", record.id));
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
            self.systems.iter().any(|one| one.place_of(id).is_some_and(|place| one.rows[place].is_deleted))
        };
        shown["record"].as_str().is_some_and(is_ended)
            || shown["pending"]["id"].as_str().is_some_and(is_deleted)
    }

    /// Retries the requests that have failed, and says whether there were any.
    pub fn retry_failed(&mut self) -> Checked<bool> {
        let (status, mut acted) = (self.node.insist(|repo| repo.monitor().status())?, false);
        for (system, kind) in self.channels() {
            let (domain, source) = (kind.name(), self.setup.systems[system].name);
            if status.domains[domain].sources[source].requests[&Queue::Failed] == 0 {
                continue;
            }
            let failed = self
                .node
                .insist(|repo| repo.channel(domain, source).requests(Some(Queue::Failed), &Paging::all()))?;
            for request in failed.items {
                self.node.insist(|repo| {
                    repo.channel(domain, source).act_on_request(&request.record, RequestAction::Retry)
                })?;
            }
            acted = true;
        }
        Ok(acted)
    }

    pub fn check_no_request_waits(&self) -> Checked {
        for (name, kind) in self.destinations() {
            let waiting =
                self.node.insist(|repo| repo.channel(kind.name(), name).requests(None, &Paging::all()))?;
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
        let states: Vec<_> = rows.map(|(place, row)| (place, row.changed_at)).collect();
        Export {
            entities: states.iter().map(|&(place, _)| system.entity(place)).collect(),
            states,
            key: None,
        }
    }

    fn export(&mut self, channel @ (system, _): Channel, rng: &mut Rng) -> Checked {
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
        if !self.systems[system].habits.keeps_time {
            self.send(channel, export, rng.bool())?;
        } else if !export.entities.is_empty() {
            self.stragglers.extend(
                rng.bool().then(|| (channel, Message::Export(Export { key: None, ..export.clone() }))),
            );
            self.network.push((channel, Message::Export(export)));
        }
        Ok(())
    }

    /// Says whether there was anything to send.
    fn send(&mut self, (system, kind): Channel, export: Export, is_awaited: bool) -> Checked<bool> {
        if export.entities.is_empty() {
            return Ok(false);
        }
        let entities =
            export.entities.iter().filter_map(Json::as_object).map(|entity| entity.clone().into()).collect();
        let submission = Submission { entities, idempotency_key: export.key.clone(), is_awaited };
        let habits = self.systems[system].habits;
        let batch = self
            .node
            .insist(|repo| repo.intake(kind.name(), habits.name).submit(submission.clone()))?
            .summary;
        self.tell(system, format_args!("sends batch {} {}", batch.id, Json::from(export.entities.clone())));
        self.accepted.push((batch.id, system, export));
        if habits.keeps_time {
            self.note_finished()?
        } else {
            self.settle()?
        }
        Ok(true)
    }

    fn work(&mut self) -> Checked {
        self.node.call(|_| self.node.hub.work())?;
        self.note_finished()
    }

    fn settle(&mut self) -> Checked {
        while self.node.insist(|_| self.node.hub.work())? {}
        self.note_finished()
    }

    fn note_finished(&mut self) -> Checked {
        for (id, system, export) in std::mem::take(&mut self.accepted) {
            let batch = self.node.insist(|repo| repo.journal().batch(&id))?;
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
            self.story.push(format!("  hub batch {id}: {}", outcomes.join(", ")));
            let now = self.tick();
            for (&(place, state), result) in export.states.iter().zip(&batch.results) {
                let row = &mut self.systems[system].rows[place];
                row.heard.push((state, now));
                let thing = row.thing;
                R::heard(self, thing, result);
            }
        }
        Ok(())
    }

    fn fetch(&mut self, channel @ (system, kind): Channel, limit: usize) -> Checked {
        let (now, name) = (self.tick(), self.systems[system].habits.name);
        let asked_at = *self.systems[system].asking_since.entry(kind).or_insert(now);
        let Some(fetched) = self.node.call(|repo| repo.channel(kind.name(), name).fetch(limit))? else {
            return Ok(());
        };
        self.systems[system].asking_since.remove(&kind);
        self.note_over(channel, |id| Some(id) != fetched.delivery.as_deref());
        if let Some(id) = fetched.delivery {
            self.tell(system, format_args!("fetches {id}"));
            let delivery = Delivery { id: id.clone(), requests: fetched.requests, asked_at };
            if asked_at == now && !self.seen.contains_key(&id) {
                R::fetched(self, channel, &delivery)?;
            }
            let requests = serde_json::json!(delivery.requests);
            let seen = Seen { channel, delivery: Rc::new(delivery), over_at: None };
            let first = self.seen.entry(id).or_insert(seen).delivery.clone();
            if serde_json::json!(first.requests) != requests {
                return Err(format!("delivery {} changed while it was in flight", first.id));
            }
            self.network.push((channel, Message::Delivery(first)));
        }
        Ok(())
    }

    fn note_over(&mut self, channel: Channel, is_over: impl Fn(&str) -> bool) {
        let now = self.node.fate().seconds;
        for (_, seen) in self.seen.iter_mut().filter(|(id, seen)| seen.channel == channel && is_over(id)) {
            seen.over_at.get_or_insert(now);
        }
    }

    /// Whether a write of this cell was unacknowledged at some time between an edit of it and the hub's hearing of that.
    pub fn was_crossed(&self, (system, place): (usize, usize), field: Field, edited_at: Tick) -> bool {
        let (id, row) = (Some(self.systems[system].id(place)), &self.systems[system].rows[place]);
        self.seen.values().any(|Seen { delivery, over_at, .. }| {
            let writes_it =
                |request: &RequestView| request.entity_id == id && request.fields.contains_key(field.name());
            delivery.requests.iter().any(writes_it)
                && !row.was_heard(edited_at, delivery.asked_at)
                && over_at.is_none_or(|over| over >= edited_at)
        })
    }

    /// Any message may be next. It may be lost, or arrive and stay to arrive again.
    fn carry_one(&mut self, rng: &mut Rng) -> Checked {
        let Some(place) = rng.choice(0..self.network.len()) else { return Ok(()) };
        let (channel, message) = match rng.u8(..10) {
            0 => self.network[place].clone(),
            1 => {
                self.network.remove(place);
                return Ok(());
            }
            _ => self.network.remove(place),
        };
        self.arrive(channel, message, Some(rng))
    }

    fn flush(&mut self) -> Checked<bool> {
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
        message: Message,
        mut faults: Option<&mut Rng>,
    ) -> Checked {
        let mut one_in = |odds| faults.as_mut().is_some_and(|rng| rng.u8(..odds) == 0);
        match message {
            Message::Export(export) => drop(self.send(channel, export, !one_in(2))?),
            Message::Delivery(delivery) => {
                let answer = self.answer(channel, &delivery, || one_in(10))?;
                self.network.push((channel, Message::Acknowledgement(answer)));
            }
            Message::Acknowledgement(answer) => {
                let (name, id) = (self.systems[system].habits.name, answer.delivery.clone());
                let survived =
                    self.node.call(|repo| repo.channel(kind.name(), name).acknowledge(answer))?.is_some();
                self.note_over(channel, |known| survived && known == id);
                self.tell(
                    system,
                    format_args!("acknowledges {id}{}", if survived { "" } else { ", and the hub crashes" }),
                );
            }
        }
        Ok(())
    }
}
