//! Plays the files in `tests/scenarios`. `REWRITE=1 cargo test on_sqlite` writes what the hub answers into
//! them, for review as a diff.

use crosstie_hub::{Chunking, Options};

use crate::stage::Stage;

fn play(location: &str, chunking: Chunking) {
    let mut stage = Stage::new(location, chunking);
    datadriven::walk("tests/scenarios", |file| file.run(|step| stage.play(step)));
}

#[test]
fn on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    play(folder.path().join("hub.db").to_str().unwrap(), Options::default().chunking);
}

#[test]
fn on_postgres() {
    let Some(server) = crosstie_testkit::postgres() else { return };
    play(&server.create_database(), Options::default().chunking);
}

#[test]
fn with_a_commit_after_every_entity() {
    let folder = tempfile::tempdir().unwrap();
    let chunking = Chunking { part_entities: 1, chunk_parts: 1, ..Options::default().chunking };
    play(folder.path().join("hub.db").to_str().unwrap(), chunking);
}
