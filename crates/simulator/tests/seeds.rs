use std::{env, fs, path::Path};

use crosstie_simulator::{Simulation, Tally, TraceLength};

fn run(simulation: Simulation, seeds: impl IntoIterator<Item = u64>, database: Option<&str>) -> Tally {
    let mut tally = Tally::default();
    seeds.into_iter().for_each(|seed| {
        tally.add(
            &simulation
                .run(seed, database, TraceLength::Shortest)
                .unwrap_or_else(|failure| panic!("{failure}")),
        )
    });
    tally
}

/// Compares how the checker accounted for edits with a snapshot, so that a change which makes it excuse more shows
/// in review.
fn check_accounts(name: &str, mut tally: Tally) {
    tally.0.retain(|what, _| what.starts_with("edits: ") || what.starts_with("conflicts: "));
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/tallies/{name}.txt"));
    if env::var_os("REWRITE").is_some() {
        fs::write(&path, tally.to_string()).unwrap();
    }
    let kept = fs::read_to_string(&path).unwrap_or_default();
    assert_eq!(
        tally.to_string(),
        kept,
        "the tally of {name} has changed. If that is right, run with REWRITE=1"
    );
}

#[test]
fn a_fixed_set_of_histories_keeps_the_promise_and_reaches_the_hard_cases() {
    let tally = run(Simulation::Main, 0..200, None);
    for case in [
        "crashes",
        "entities: stale",
        "entities: reference_unknown",
        "edits: listed as a conflict",
        "requests: delete",
        "requests: to a source that only receives",
        "conflicts: deleted",
        "model changes",
        "rankings that were seen to win",
    ] {
        assert!(tally.0.get(case).is_some_and(|&times| times > 10), "{case} is rare in:\n{tally}");
    }
    assert!(tally.0.contains_key("preferences that were seen to win"), "no `prefer` decided in:\n{tally}");
    check_accounts("things", tally);
}

#[test]
fn a_seed_tells_the_same_history_every_time() {
    for simulation in [Simulation::Main, Simulation::Flows(None), Simulation::Stewards] {
        assert_eq!(run(simulation, 200..205, None), run(simulation, 200..205, None));
    }
}

#[test]
fn histories_keep_the_promise_on_postgres() {
    let Some(server) = crosstie_testkit::postgres() else { return };
    run(Simulation::Main, 210..225, Some(&server.create_database()));
    run(Simulation::Flows(None), 210..214, Some(&server.create_database()));
    run(Simulation::Stewards, 210..216, Some(&server.create_database()));
}

#[test]
fn the_promise_holds_whatever_a_steward_does() {
    let tally = run(Simulation::Stewards, 0..100, None);
    let actions =
        ["edit", "end-date", "restore", "merge", "split", "put back", "dismiss", "refused as outdated"];
    let rulings = ["approve", "create", "delete", "link", "reject", "restore", "resubmit"];
    let cases = (actions.iter().map(|action| format!("steward: {action}")))
        .chain(rulings.map(|ruling| format!("steward: {ruling} entry")))
        .chain(
            ["crashes", "entities: merged", "requests: restore", "edits: listed as a conflict"]
                .map(String::from),
        );
    for case in cases {
        assert!(tally.0.get(&case).is_some_and(|&times| times > 0), "{case} is missing from:\n{tally}");
    }
    check_accounts("stewards", tally);
}

/// With a cascade of one item, the entity's entry was left for later, and the next update overwrote its edit.
#[test]
fn an_acknowledgement_takes_up_the_entity_that_waited_for_its_link() {
    run(Simulation::Stewards, [495], None);
}

/// Crashes and lost answers around a delete, which no scenario can place so exactly.
#[test]
fn flows_lose_neither_a_restore_nor_an_edit_to_a_delete_that_is_in_doubt() {
    run(Simulation::Flows(None), [1_001_916, 1_002_872, 1_005_493, 1_200_665, 1_200_834], None);
}

/// A row of a lost hub has been edited until it shares only one value with its record, and one with another.
#[test]
fn a_create_waits_for_a_copy_with_which_it_alone_shares_a_value() {
    run(Simulation::Flows(None), [4_216_440], None);
}

/// A row is edited in quarantine, or reactivated, while a create's answer is lost and new rows are held back.
#[test]
fn a_row_that_the_hub_knows_is_not_held_back_for_a_create_in_doubt() {
    run(Simulation::Flows(None), [4_413_802, 4_418_223], None);
}

/// The parent is deleted between a write to a mirror and the look at its row.
#[test]
fn a_reference_that_a_mirror_has_emptied_by_itself_is_no_ignored_write() {
    run(Simulation::Flows(None), [4_504_737], None);
}

/// A scenario cannot cut the cascade short, as this history does just when a twin has taken over a link.
#[test]
fn a_twins_edits_are_taken_in_the_commit_that_hands_it_the_link() {
    run(Simulation::Stewards, [4_815_610], None);
}

/// A user edits the row of a create in doubt, a read holds it back, and a repeat of the create then gives its ID.
#[test]
fn a_row_that_was_held_back_is_not_written_before_it_has_been_read() {
    run(Simulation::Flows(None), [4_810_910], None);
}
