//! A history is a setup and a list of dice. Any part of the list is a history too, which is what lets it shrink.

use std::{fmt, panic};

use fastrand::Rng;

use crate::{
    Checked, Tally, flows,
    setup::Setup,
    stewards::{self, Stewards},
    things::Things,
    world::World,
};

pub struct Failure {
    pub seed: u64,
    broken: String,
    story: Vec<String>,
}

impl Failure {
    pub fn headline(&self) -> String {
        format!("Seed {} breaks the promise after {} events: {}", self.seed, self.story.len(), self.broken)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n\n{}", self.story.join("\n"), self.headline())
    }
}

/// A world that dice move.
pub(crate) trait Play {
    fn step(&mut self, rng: &mut Rng) -> Checked;
    /// Stops the faults, lets everything settle, and checks the promise.
    fn finish(&mut self) -> Checked;
    /// What happened, counted and told.
    fn into_results(self) -> (Tally, Vec<String>);
}

/// What a seed draws a history of.
#[derive(Clone, Copy)]
pub enum Simulation {
    /// Systems that send entities and fetch deliveries themselves.
    Main,
    /// The same, where a steward is at work too, and sources merge their own rows.
    Stewards,
    /// Systems that flows keep in step, with this misbehaviour or with whatever the seed draws.
    Flows(Option<flows::Misbehaviour>),
}

/// What is told of a history that fails.
#[derive(Clone, Copy, PartialEq)]
pub enum Story {
    AsDrawn,
    /// The shortest part of it found that fails too, which takes many times as long.
    Shortest,
}

impl Simulation {
    pub fn run(self, seed: u64, database: Option<&str>, story: Story) -> Result<Tally, Failure> {
        let mut rng = Rng::with_seed(seed);
        let dice = |rng: &mut Rng, length| (0..length).map(|_| rng.u64(..)).collect();
        match self {
            Self::Main => {
                let setup = Setup::draw(&mut rng);
                let length = if rng.u8(..20) == 0 { rng.usize(100..400) } else { rng.usize(20..100) };
                judge(seed, dice(&mut rng, length), story, |dice| {
                    play(World::<Things>::new(&setup, database), dice)
                })
            }
            Self::Stewards => {
                let (setup, length) = (stewards::draw_setup(&mut rng), rng.usize(20..150));
                judge(seed, dice(&mut rng, length), story, |dice| {
                    play(World::<Stewards>::new(&setup, database), dice)
                })
            }
            Self::Flows(only) => {
                let (plan, length) = (flows::Plan::draw(&mut rng, only), rng.usize(10..40));
                judge(seed, dice(&mut rng, length), story, |dice| {
                    play(flows::World::new(&plan, database), dice)
                })
            }
        }
    }
}

fn judge(
    seed: u64,
    mut dice: Vec<u64>,
    wanted: Story,
    play: impl Fn(&[u64]) -> (Checked<Tally>, Vec<String>),
) -> Result<Tally, Failure> {
    let (mut broken, mut story) = match play(&dice) {
        (Ok(tally), _) => return Ok(tally),
        (Err(broken), story) => (broken, story),
    };
    let mut stretch = if wanted == Story::Shortest { dice.len() / 2 } else { 0 };
    while stretch > 0 {
        let before = dice.len();
        for start in (0..dice.len()).step_by(stretch).rev() {
            let shorter = [&dice[..start], dice.get(start + stretch..).unwrap_or_default()].concat();
            if let (Err(still), told) = play(&shorter) {
                (dice, broken, story) = (shorter, still, told);
            }
        }
        stretch = if dice.len() < before { stretch.min(dice.len()) } else { stretch / 2 };
    }
    Err(Failure { seed, broken, story })
}

fn play(world: Checked<impl Play>, dice: &[u64]) -> (Checked<Tally>, Vec<String>) {
    let mut world = match world {
        Ok(world) => world,
        Err(broken) => return (Err(broken), Vec::new()),
    };
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| {
        dice.iter().try_for_each(|&die| world.step(&mut Rng::with_seed(die)))?;
        world.finish()
    }));
    let outcome = outcome.unwrap_or_else(|_| Err("something panicked".into()));
    let (tally, story) = world.into_results();
    (outcome.map(|()| tally), story)
}
