//! A large domain of generated contacts.

use std::convert::Infallible;

use anyhow::Result;
use crosstie_hub::{LoadMode, Repo};
use crosstie_testkit::Server;
use fastrand::Rng;
use serde_json::{Value as Json, json};

/// How many contacts refer to each of the first accounts. The rest refer to the next.
pub const REFERENCES: [usize; 4] = [100, 1000, 10_000, 100_000];

/// `measure` is given the kind of database, a new one, and how many records to make.
pub fn on_each_database(measure: fn(&str, &str, usize) -> Result<()>) -> Result<()> {
    let records = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(1_000_000);
    let is_left_out = |other: &str| std::env::args().any(|word| word == other);
    if !is_left_out("postgres") {
        let folder = tempfile::tempdir()?;
        measure("SQLite", &folder.path().join("hub.db").to_string_lossy(), records)?;
    }
    if let Some(server) = (!is_left_out("sqlite")).then(Server::launch).flatten() {
        server.make_durable();
        measure("PostgreSQL", &server.create_database(), records)?;
    }
    Ok(())
}

/// One of `pool` pronounceable names.
pub fn name(contact: usize, pool: usize) -> String {
    let drawn = Rng::with_seed((contact ^ pool << 32) as u64).usize(..pool);
    let mut rng = Rng::with_seed((drawn ^ pool << 32) as u64);
    (0..4)
        .flat_map(|_| [rng.choice(*b"bdfgklmnprstvz"), rng.choice(*b"aeiou")])
        .flatten()
        .map(char::from)
        .collect()
}

/// Every address starts and ends alike, which is the index's hardest case.
pub fn contact(number: usize) -> Json {
    let ends = (1..=REFERENCES.len()).map(|accounts| REFERENCES[..accounts].iter().sum::<usize>());
    json!({
        "id": format!("C{number}"), "email": format!("user{number}@example.com"), "postcode": number.to_string(),
        "first": name(number, 500), "last": name(number, 50_000), "city": name(number, 200), "age": number % 80,
        "account": format!("A{}", ends.filter(|&end| end <= number).count()),
    })
}

pub fn load(repo: &Repo, into: (&str, &str), entities: impl Iterator<Item = Json> + Send) -> Result<()> {
    let entities =
        entities.filter_map(|entity| Some(Ok::<_, Infallible>(entity.as_object()?.clone().into())));
    repo.intake(into.0, into.1).load(entities, LoadMode::Commit, &mut |_| ())?;
    Ok(())
}
