//! Histories in which flows keep the systems in step. The real runner drives simulated systems whose calls fail,
//! lose their answers and are cut short by crashes. Users edit between any two calls, and a system or the operator
//! misbehaves.
//!
//! `plan` draws the systems, and `model` joins them. `users`, `incidents` and `operator` change the world, and
//! `truth` records what that meant. Flows reach the systems through `connector`, `reads` and `writes`. At the end
//! the `steward` resolves the hub's `reports`, and `check` judges what is left.

mod check;
mod child_rows;
mod connector;
mod incidents;
mod misbehaviour;
mod model;
mod operator;
mod plan;
mod reads;
mod reports;
mod steward;
mod systems;
mod truth;
mod users;
mod writes;

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard},
};

use crosstie_flow::{Options, Runner};
use crosstie_hub::{Paging, RunState, view::RecordView};
use fastrand::Rng;
pub use misbehaviour::Misbehaviour;
use model::Revision;
use operator::HubBackup;
pub use plan::Plan;
use plan::{Role, Table, TableKind, TruncationSign};
use reports::ListedLosses;
use systems::{FaultMode, LinkState, ListFault, SimulatedSystems, Traffic};
use truth::{TaggedThing, ThingState};

use crate::{CheckResult, Tally, history::History, node::Node, system::timestamp};

const HEALING_ROUNDS: usize = 40;
/// The start of 2030, which leaves room for clocks that are behind.
const FIRST_SECOND: i64 = 1_893_456_000;

pub struct FlowWorld<'p> {
    plan: &'p Plan,
    node: Node,
    runner: Runner,
    systems: SharedSystems,
    revision: Revision,
    backup: Option<HubBackup>,
    /// The tables whose flows failed in the last run.
    failed_flows: BTreeSet<Table>,
    listed: ListedLosses,
    /// All that the steward has tried.
    remedies: Vec<String>,
}

#[derive(Clone)]
struct SharedSystems(Arc<Mutex<SimulatedSystems>>);

impl SharedSystems {
    fn get(&self) -> MutexGuard<'_, SimulatedSystems> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

impl<'p> FlowWorld<'p> {
    pub fn new(plan: &'p Plan, database: Option<&str>) -> CheckResult<Self> {
        let (revision, backup, failed_flows, listed, remedies) = Default::default();
        let node = Node::start(plan.seed, &plan.model(revision), plan.chunking, database)?;
        node.env().seconds = FIRST_SECOND;
        let systems =
            SharedSystems(Arc::new(Mutex::new(SimulatedSystems::new(plan.clone(), node.shared_env()))));
        let runner = Runner::with_systems(Arc::new(systems.clone()));
        Ok(Self { plan, node, runner, systems, revision, backup, failed_flows, listed, remedies })
    }

    /// Most misbehaviour needs rows that the hub has linked, so a history that has any starts with a few.
    fn create_first_rows(&mut self) -> CheckResult {
        let mut systems = self.systems.get();
        if self.plan.misbehaviours.is_empty() || systems.truth.things().len() > 0 {
            return Ok(());
        }
        for _ in 0..3 {
            let table = systems.table_with_users();
            systems.create(table, false);
        }
        drop(systems);
        self.sync(&[]).map(drop)
    }

    /// Runs the flows of these tables, or all flows if none is named. Returns whether anything was written.
    fn sync(&mut self, tables: &[Table]) -> CheckResult<bool> {
        self.failed_flows.clear();
        let mut has_written = false;
        let mass_deletes = self.run(tables, Options::default(), &mut has_written)?;
        if !mass_deletes.is_empty() {
            self.run(
                &mass_deletes,
                Options { allow_mass_delete: true, ..Options::default() },
                &mut has_written,
            )?;
        }
        Ok(has_written)
    }

    /// Makes one run. Returns the tables whose flows stopped to ask about a mass delete although their lists were
    /// whole, which an operator would then allow.
    fn run(&mut self, tables: &[Table], options: Options, has_written: &mut bool) -> CheckResult<Vec<Table>> {
        let flows: Vec<_> = tables.iter().map(|&table| self.revision.flow(table)).collect();
        let mut systems = self.systems.get();
        let now = timestamp(systems.tick());
        let rows_at_start = systems.rows.iter().map(|row| (row.serial, row.fields.clone())).collect();
        systems.traffic = Traffic { rows_at_start, ..Traffic::default() };
        systems.trace.push(format!("sync {flows:?} {options} at {now}"));
        drop(systems);
        let report = self.node.in_one_process(|repo| self.runner.sync(repo, &flows, options, &|_| ()))?;
        let (mut systems, mut mass_deletes) = (self.systems.get(), Vec::new());
        *has_written |= !systems.traffic.writes.is_empty();
        if report.is_none() {
            systems.trace.push("  the process is killed".into());
        }
        for table in self.plan.destinations() {
            let flow = self.revision.flow(table);
            let mut runs = report.iter().flat_map(|report| &report.flows);
            let Some((_, run)) = runs.find(|(name, _)| *name == flow) else { continue };
            if run.state == RunState::Failed {
                self.failed_flows.insert(table);
            }
            if run.error.as_ref().is_some_and(|error| error.contains("--allow-mass-delete"))
                && !systems.list_faults.contains_key(&table)
            {
                mass_deletes.push(table);
            }
            systems.trace.push(format!("  {flow} ends {:?} {:?}", run.state, run.outcomes));
            let told = run.error.iter().chain(&run.failures).chain(&run.warnings);
            systems.trace.extend(told.map(|line| format!("  {flow} says: {line}")));
        }
        systems.broken.clone().map_or(Ok(()), Err)?;
        drop(systems);
        self.note_links();
        self.note_freed_ids()?;
        Ok(mass_deletes)
    }

    /// The record that this ID is linked to, if it is this thing's.
    fn linked_record(&self, table: Table, id: &str, thing: TaggedThing) -> Option<RecordView> {
        let record = self.node.repo.records(table.kind.name()).linked(table.source(), id).ok()?;
        (*record.fields.get("tag")? == thing.to_string()).then_some(record)
    }

    fn note_links(&self) {
        let SimulatedSystems { rows, truth, .. } = &mut *self.systems.get();
        for row in rows {
            let is_current =
                |record: RecordView| !record.end_dated || truth[row.thing].state != ThingState::Live;
            if matches!(row.link, LinkState::Missing | LinkState::Misleading)
                && row.table.kind != TableKind::Orders
                && self.plan.profiles[row.table.system].role == Role::Contributes
                && self.linked_record(row.table, row.id(), row.thing).is_some_and(is_current)
            {
                (row.link, row.is_left_over) = (LinkState::Made, false);
            }
        }
    }

    fn note_freed_ids(&self) -> CheckResult {
        for freed in self.systems.get().freed_ids.iter_mut().filter(|freed| !freed.is_known_gone) {
            let (domain, source) = (freed.table.kind.name(), freed.table.source());
            let record = self.node.repo.records(domain).linked(source, &freed.id);
            let requests = self
                .node
                .call_until_done(|repo| repo.channel(domain, source).requests(None, &Paging::all()))?
                .items;
            freed.has_run_since = true;
            freed.is_known_gone = record.is_ok_and(|record| {
                record.end_dated && requests.iter().all(|request| request.record != record.id)
            });
        }
        Ok(())
    }

    /// Has a system keep a deleted row or, if one has, has a user enter its thing again. That waits until the hub
    /// has ended the record, since before then the new row would look like the old one under a new ID.
    fn delete_or_enter_again(&mut self, system: usize) -> CheckResult {
        let kind = TableKind::Contacts;
        let (keeper, other) = (Table { system, kind }, Table { system: usize::from(system == 0), kind });
        let records = self.live_records(kind)?;
        let live: Vec<_> =
            records.iter().filter_map(|record| self.thing_of_record(kind, &record.id)).collect();
        let mut systems = self.systems.get();
        let is_only_kept = |thing| systems.rows.iter().all(|row| row.thing != thing || row.table == keeper);
        let kept = systems.rows_in(keeper).map(|row| row.thing).find(|&thing| {
            systems.truth[thing].state == ThingState::Deleted && !live.contains(&thing) && is_only_kept(thing)
        });
        match kept {
            Some(thing) => systems.enter_again(other, thing),
            None => systems.keep_a_deleted_row(keeper),
        }
        Ok(())
    }

    /// Stops the faults, except for those that the hub must notice and report first: a capped list that shows a
    /// sign of it, and a locked row.
    fn stop_the_faults(&mut self) {
        self.node.env().crash_chance = 0;
        let mut systems = self.systems.get();
        systems.trace.push("The faults stop.".into());
        systems.fault_mode = FaultMode::Healing;
        systems.list_faults.retain(|table, fault| {
            matches!(fault, ListFault::EndsAfter(_))
                && self.plan.profiles[table.system].truncation_sign != TruncationSign::Nothing
        });
        let crashes = self.node.env().crashes;
        systems.tally.count("crashes", crashes);
        for (misbehaviour, _) in &self.plan.misbehaviours {
            systems.tally.count(&format!("histories with {misbehaviour}"), 1);
        }
    }
}

impl History for FlowWorld<'_> {
    fn step(&mut self, rng: &mut Rng) -> CheckResult {
        self.create_first_rows()?;
        self.systems.get().rng = rng.fork();
        match (rng.u8(..12), rng.choice(&self.plan.misbehaviours)) {
            (0..2, Some(&(misbehaviour, system))) => self.misbehave(misbehaviour, system)?,
            (0..7, _) => self.systems.get().let_a_user_act(),
            (7, _) => self.node.env().seconds += [90, 90, 4000][rng.usize(..3)],
            _ => {
                let tables: Vec<_> = self.plan.destinations().into_iter().filter(|_| rng.bool()).collect();
                let is_calm = rng.u8(..4) == 0;
                self.systems.get().fault_mode = if is_calm { FaultMode::Calm } else { FaultMode::Faulty };
                {
                    let mut env = self.node.env();
                    (env.rng, env.crash_chance) =
                        (rng.fork(), if is_calm { 0 } else { self.plan.crash_chance });
                }
                self.sync(if rng.bool() { &tables } else { &[] })?;
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> CheckResult {
        self.stop_the_faults();
        let mut quiet_rounds = 0;
        for round in 1..=HEALING_ROUNDS {
            self.node.env().seconds += 7200;
            let has_written = self.sync(&[])?;
            // The hub gets its chance to settle things by itself first.
            let is_stewards_turn = round % 3 == 0 || round > 3 && !has_written;
            let has_acted = is_stewards_turn && self.call_steward()?;
            quiet_rounds = if has_written || has_acted { 0 } else { quiet_rounds + 1 };
            if quiet_rounds >= 2 && is_stewards_turn {
                return self.check();
            }
        }
        Err("traffic never ends".into())
    }

    fn into_results(self) -> (Tally, Vec<String>) {
        let mut systems = self.systems.get();
        (std::mem::take(&mut systems.tally), std::mem::take(&mut systems.trace))
    }
}
