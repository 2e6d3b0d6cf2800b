//! Runs a history, and shrinks one that fails.
//!
//! A history is a setup and a list of seeds, one for each step. Any part of that list is a valid history too, so
//! steps can be left out for as long as the failure remains.

use std::{fmt, panic};

use fastrand::Rng;

use crate::{
    CheckResult, Tally, flows,
    setup::Setup,
    stewards::{self, Stewards},
    things::Things,
    world::World,
};

pub struct Failure {
    pub seed: u64,
    violation: String,
    trace: Vec<String>,
}

impl Failure {
    pub fn headline(&self) -> String {
        format!("Seed {} breaks the promise after {} events: {}", self.seed, self.trace.len(), self.violation)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n\n{}", self.trace.join("\n"), self.headline())
    }
}

/// A simulated world, which moves one random step at a time.
pub(crate) trait History {
    fn step(&mut self, rng: &mut Rng) -> CheckResult;
    /// Stops the faults, lets everything settle, and checks the promise.
    fn finish(&mut self) -> CheckResult;
    /// The counts of what happened, and the trace that tells it line by line.
    fn into_results(self) -> (Tally, Vec<String>);
}

/// The kinds of history that a seed can draw.
#[derive(Clone, Copy)]
pub enum Simulation {
    /// Systems that send entities and fetch deliveries themselves.
    Main,
    /// The same, where a steward is at work too, and sources merge their own rows.
    Stewards,
    /// Systems that flows keep in step, with this misbehaviour or with whatever the seed draws.
    Flows(Option<flows::Misbehaviour>),
}

/// How much of a failing history is shown.
#[derive(Clone, Copy, PartialEq)]
pub enum TraceLength {
    AsDrawn,
    /// The shortest part of it that was found to fail too. Finding that takes many times as long as one run.
    Shortest,
}

impl Simulation {
    pub fn run(self, seed: u64, database: Option<&str>, trace: TraceLength) -> Result<Tally, Failure> {
        let mut rng = Rng::with_seed(seed);
        let step_seeds = |rng: &mut Rng, length| (0..length).map(|_| rng.u64(..)).collect();
        match self {
            Self::Main => {
                let setup = Setup::draw(&mut rng);
                let length = if rng.u8(..20) == 0 { rng.usize(100..400) } else { rng.usize(20..100) };
                play_and_shrink(seed, step_seeds(&mut rng, length), trace, |step_seeds| {
                    play(World::<Things>::new(&setup, database), step_seeds)
                })
            }
            Self::Stewards => {
                let (setup, length) = (stewards::draw_setup(&mut rng), rng.usize(20..150));
                play_and_shrink(seed, step_seeds(&mut rng, length), trace, |step_seeds| {
                    play(World::<Stewards>::new(&setup, database), step_seeds)
                })
            }
            Self::Flows(only) => {
                let (plan, length) = (flows::Plan::draw(&mut rng, only), rng.usize(10..40));
                play_and_shrink(seed, step_seeds(&mut rng, length), trace, |step_seeds| {
                    play(flows::FlowWorld::new(&plan, database), step_seeds)
                })
            }
        }
    }
}

/// Plays a history. If it fails, this tries leaving out ever smaller windows of steps, and keeps each shorter
/// history that still fails.
fn play_and_shrink(
    seed: u64,
    mut step_seeds: Vec<u64>,
    wanted: TraceLength,
    play: impl Fn(&[u64]) -> (CheckResult<Tally>, Vec<String>),
) -> Result<Tally, Failure> {
    let (mut violation, mut trace) = match play(&step_seeds) {
        (Ok(tally), _) => return Ok(tally),
        (Err(violation), trace) => (violation, trace),
    };
    let mut window = if wanted == TraceLength::Shortest { step_seeds.len() / 2 } else { 0 };
    while window > 0 {
        let before = step_seeds.len();
        for start in (0..step_seeds.len()).step_by(window).rev() {
            let shorter =
                [&step_seeds[..start], step_seeds.get(start + window..).unwrap_or_default()].concat();
            if let (Err(still), shorter_trace) = play(&shorter) {
                (step_seeds, violation, trace) = (shorter, still, shorter_trace);
            }
        }
        window = if step_seeds.len() < before { window.min(step_seeds.len()) } else { window / 2 };
    }
    Err(Failure { seed, violation, trace })
}

fn play(world: CheckResult<impl History>, step_seeds: &[u64]) -> (CheckResult<Tally>, Vec<String>) {
    let mut world = match world {
        Ok(world) => world,
        Err(violation) => return (Err(violation), Vec::new()),
    };
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| {
        step_seeds.iter().try_for_each(|&step_seed| world.step(&mut Rng::with_seed(step_seed)))?;
        world.finish()
    }));
    let outcome = outcome.unwrap_or_else(|_| Err("something panicked".into()));
    let (tally, trace) = world.into_results();
    (outcome.map(|()| tally), trace)
}
