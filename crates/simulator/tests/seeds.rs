use crosstie_simulator::{Tally, simulate};

fn run(seeds: impl IntoIterator<Item = u64>, database: Option<&str>) -> Tally {
    let mut tally = Tally::default();
    seeds
        .into_iter()
        .for_each(|seed| tally.add(&simulate(seed, database).unwrap_or_else(|failure| panic!("{failure}"))));
    tally
}

#[test]
fn a_fixed_set_of_histories_keeps_the_promise_and_reaches_the_hard_cases() {
    let tally = run(0..200, None);
    for case in [
        "crashes",
        "entities: stale",
        "entities: reference_unknown",
        "edits: listed as a conflict",
        "requests: delete",
    ] {
        assert!(tally.0.get(case).is_some_and(|&times| times > 10), "{case} is rare in:\n{tally}");
    }
}

#[test]
fn a_seed_tells_the_same_history_every_time() {
    assert_eq!(run(200..210, None), run(200..210, None));
}

#[test]
fn histories_keep_the_promise_on_postgres() {
    let Some(server) = crosstie_testkit::postgres() else { return };
    run(210..225, Some(&server.create_database()));
}
