//! Histories in which flows do the talking. The real runner drives pretend systems whose calls fail, lose their
//! answers and are cut short by crashes, while users edit between any two calls.

mod check;
mod connector;
mod plan;
mod systems;

use std::sync::{Arc, Mutex, MutexGuard};

use crosstie_flow::{Options, Runner};
use crosstie_hub::{MessageAction, Paging, Waiting};
use fastrand::Rng;
pub use plan::Plan;
use plan::{KINDS, Recourse};
use systems::Systems;

use crate::{Checked, Tally, history::Play, node::Node};

const HEALING_ROUNDS: usize = 30;

pub struct World<'p> {
    plan: &'p Plan,
    node: Node,
    runner: Runner,
    systems: Shared,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<Systems>>);

impl Shared {
    fn get(&self) -> MutexGuard<'_, Systems> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

impl<'p> World<'p> {
    pub fn new(plan: &'p Plan, database: Option<&str>) -> Checked<Self> {
        let node = Node::start(plan.seed, &plan.model(), plan.chunking, database)?;
        let systems = Shared(Arc::new(Mutex::new(Systems::new(plan.clone(), node.shared_fate()))));
        Ok(Self { plan, node, runner: Runner::with_systems(Arc::new(systems.clone())), systems })
    }

    /// Says whether the run wrote anything or left anything undone.
    fn sync(&mut self, flows: &[String]) -> Checked<bool> {
        let writes = self.systems.get().writes;
        self.systems.get().story.push(format!("sync {}", flows.join(" ")));
        // So few things make any delete a mass delete.
        let options = Options { allow_mass_delete: true, ..Options::default() };
        let report = self.node.in_one_process(|repo| self.runner.sync(repo, flows, options, &|_| ()))?;
        let mut systems = self.systems.get();
        let Some(report) = report else {
            systems.story.push("  the process is killed".into());
            return Ok(true);
        };
        for (flow, run) in &report.flows {
            let told = run.error.iter().chain(&run.failures).chain(&run.warnings);
            systems.story.extend(told.map(|line| format!("  {flow}: {line}")));
        }
        systems.note_links(|kind, system, id| self.node.repo.linked_record(kind, system, id).is_ok());
        Ok(systems.writes > writes || report.has_failed())
    }

    /// Looks in the destination for each create that nothing else can settle, or whose repeat was refused.
    fn call_person(&mut self) -> Checked {
        for flow in self.plan.flows() {
            let doubts =
                self.node.insist(|repo| repo.flow_messages(&flow, Some(Waiting::InDoubt), &Paging::all()))?;
            let (system, kind) = self.plan.destination_of(&flow);
            for doubt in doubts.items {
                let is_refused =
                    doubt.reason.as_ref().is_some_and(|reason| reason.contains("no such parent"));
                if self.plan.habits[system].recourse != Recourse::Nothing && !is_refused {
                    return Err(format!(
                        "{flow} needs a person, though it has the means: {:?}",
                        doubt.reason
                    ));
                }
                let mut systems = self.systems.get();
                let found = systems.id_by_tag(system, kind, &doubt.sent.unwrap_or_default()["tag"]);
                systems.story.push(format!("a person settles {} of {flow} as {found:?}", doubt.key));
                systems.tally.count("creates settled by a person", 1);
                self.node.insist(|repo| {
                    repo.act_on_messages(
                        &flow,
                        std::slice::from_ref(&doubt.key),
                        &MessageAction::Settle(found.clone()),
                    )
                })?;
            }
        }
        Ok(())
    }
}

impl Play for World<'_> {
    fn step(&mut self, rng: &mut Rng) -> Checked {
        self.systems.get().dice = rng.fork();
        match rng.u8(..10) {
            0..5 => self.systems.get().let_a_user_act(),
            5 => self.node.fate().seconds += 90,
            _ => {
                let flows: Vec<_> = self.plan.flows().into_iter().filter(|_| rng.bool()).collect();
                let is_calm = rng.u8(..4) == 0;
                self.systems.get().is_calm = is_calm;
                {
                    let mut fate = self.node.fate();
                    (fate.dice, fate.crash_chance) =
                        (rng.fork(), if is_calm { 0 } else { self.plan.crash_chance });
                }
                self.sync(if rng.bool() { &flows } else { &[] })?;
            }
        }
        self.systems.get().check_for_duplicates()
    }

    fn finish(&mut self) -> Checked {
        self.systems.get().story.push("The faults stop.".into());
        (self.systems.get().is_calm, self.node.fate().crash_chance) = (true, 0);
        let mut quiet_rounds = 0;
        for round in 1..=HEALING_ROUNDS {
            self.node.fate().seconds += 7200;
            quiet_rounds = if self.sync(&[])? { 0 } else { quiet_rounds + 1 };
            if round % 3 == 0 {
                self.call_person()?;
            }
            if quiet_rounds == 2 {
                let crashes = self.node.fate().crashes;
                self.systems.get().tally.count("crashes", crashes);
                return check::all(&self.node, &mut self.systems.get(), &KINDS);
            }
        }
        Err("traffic never ends".into())
    }

    fn into_results(self) -> (Tally, Vec<String>) {
        let mut systems = self.systems.get();
        (std::mem::take(&mut systems.tally), std::mem::take(&mut systems.story))
    }
}
