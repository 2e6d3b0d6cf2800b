//! Generated people with damaged copies, and a measure of how well they were matched.

use std::{collections::HashMap, hash::Hash};

use fastrand::Rng;

pub const PERSON: [&str; 5] = ["first", "last", "born", "street", "city"];

#[derive(Clone, Debug)]
pub struct Person {
    /// Rows with the same one are the same person.
    pub entity: usize,
    pub is_copy: bool,
    pub values: [String; 5],
}

/// One of `pool` pronounceable words, the first of which are much commoner than the last.
fn word(rng: &mut Rng, pool: usize) -> String {
    let mut letters = Rng::with_seed((pool << 32 | (rng.f64().powi(2) * pool as f64) as usize) as u64);
    (0..letters.usize(2..5))
        .flat_map(|_| [letters.choice(*b"bdfgklmnprstvz"), letters.choice(*b"aeiou")])
        .flatten()
        .map(char::from)
        .collect()
}

fn values(rng: &mut Rng, people: usize) -> [String; 5] {
    let born = format!("{}-{:02}-{:02}", rng.u32(1930..2005), rng.u32(1..13), rng.u32(1..29));
    let street = format!("{} {}", rng.u32(1..200), word(rng, people / 2 + 7));
    [word(rng, 500), word(rng, people + 1), born, street, word(rng, people / 20 + 3)]
}

/// Each value may be lost, mistyped, or replaced by another person's.
fn damaged(rng: &mut Rng, original: &[String; 5], people: usize) -> [String; 5] {
    let mut copy = values(rng, people);
    for (value, original) in copy.iter_mut().zip(original) {
        match rng.u32(..100) {
            0..8 => value.clear(),
            8..12 => {}
            12..27 => {
                let place = rng.usize(..original.len());
                *value = format!("{}x{}", &original[..place], &original[place + 1..]);
            }
            _ => value.clone_from(original),
        }
    }
    copy
}

/// In a seeded order. `copies` says how many more rows each person has.
pub fn people(count: usize, seed: u64, copies: impl Fn(usize) -> usize) -> Vec<Person> {
    let (mut rng, mut rows) = (Rng::with_seed(seed), Vec::new());
    for entity in 0..count {
        let values = values(&mut rng, count);
        rows.extend((0..copies(entity)).map(|_| Person {
            entity,
            is_copy: true,
            values: damaged(&mut rng, &values, count),
        }));
        rows.push(Person { entity, is_copy: false, values });
    }
    rng.shuffle(&mut rows);
    rows
}

/// Each row is its true entity and the cluster that it was given.
pub fn pairwise_f1<A: Hash + Eq, B: Hash + Eq>(rows: &[(A, B)]) -> f64 {
    fn pairs<K: Hash + Eq>(labels: impl Iterator<Item = K>) -> f64 {
        let mut sizes = HashMap::new();
        labels.for_each(|label| *sizes.entry(label).or_insert(0.0) += 1.0);
        sizes.into_values().map(|size: f64| size * (size - 1.0) / 2.0).sum()
    }
    2.0 * pairs(rows.iter()) / (pairs(rows.iter().map(|row| &row.0)) + pairs(rows.iter().map(|row| &row.1)))
}
