//! A history is a setup and a list of dice. Any part of the list is a history too, which is what lets it shrink.

use std::{fmt, panic};

use fastrand::Rng;

use crate::{Checked, Tally, setup::Setup, world::World};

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

pub fn simulate(seed: u64, database: Option<&str>) -> Result<Tally, Failure> {
    let mut rng = Rng::with_seed(seed);
    let setup = Setup::draw(&mut rng);
    let length = if rng.u8(..20) == 0 { rng.usize(100..400) } else { rng.usize(20..100) };
    let mut dice: Vec<u64> = (0..length).map(|_| rng.u64(..)).collect();
    let play = |dice: &[u64]| play(&setup, dice, database);
    let (mut broken, mut story) = match play(&dice) {
        (Ok(tally), _) => return Ok(tally),
        (Err(broken), story) => (broken, story),
    };
    let mut stretch = dice.len() / 2;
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

fn play(setup: &Setup, dice: &[u64], database: Option<&str>) -> (Checked<Tally>, Vec<String>) {
    let mut world = match World::new(setup, database) {
        Ok(world) => world,
        Err(broken) => return (Err(broken), Vec::new()),
    };
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| {
        dice.iter().try_for_each(|&die| world.step(&mut Rng::with_seed(die)))?;
        world.heal()?;
        world.check()
    }));
    let outcome = outcome.unwrap_or_else(|_| Err("something panicked".into()));
    (outcome.map(|()| world.tally), world.story)
}
