//! Fixed histories of flows, a few for each misbehaviour.

use std::{env, fs, path::Path};

use crosstie_simulator::{Misbehaviour, Simulation, Tally, TraceLength};

const SEEDS: u64 = 8;

/// Plays the seeds, demands that they reach these cases, and compares what the checker let pass with a snapshot.
/// A change that makes it let more pass then shows in review.
fn check(only: Option<Misbehaviour>, seeds: u64, cases: &[&str]) {
    let mut tally = Tally::default();
    for seed in 0..seeds {
        tally.add(
            &Simulation::Flows(only)
                .run(seed, None, TraceLength::AsDrawn)
                .unwrap_or_else(|failure| panic!("{failure}")),
        );
    }
    for case in cases {
        assert!(tally.0.contains_key(*case), "{case} is missing from:\n{tally}");
    }
    tally
        .0
        .retain(|what, _| ["excused: ", "left: ", "steward: "].iter().any(|start| what.starts_with(start)));
    let name = only.map_or("any".into(), |only| only.to_string());
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/tallies/{name}.txt"));
    let current = format!("{seeds:>10} histories\n{tally}");
    if env::var_os("REWRITE").is_some() {
        fs::write(&path, &current).unwrap();
    }
    let kept = fs::read_to_string(&path).unwrap_or_default();
    assert_eq!(current, kept, "the tally of {name} has changed. If that is right, run with REWRITE=1");
}

#[test]
fn truthful_systems_agree_through_crashes_and_lost_answers() {
    check(Some(Misbehaviour::None), 30, &["crashes", "answers lost", "deletes"]);
}

#[test]
fn the_promise_holds_whatever_misbehaviour_a_seed_draws() {
    check(None, 30, &["crashes", "answers lost", "deletes", "writes of child rows"]);
}

/// Each of these seeds needs several faults to meet, which the first few seeds never draw.
#[test]
fn rare_coincidences_keep_the_promise() {
    for (seed, case) in [
        (8_204_544, "a key is changed by a write that fails, and then edited again"),
        (8_204_516, "a key is changed, cannot be read back, and is then edited again"),
        (8_201_601, "the lag of child rows runs out between a read and its write"),
        (8_206_212, "one item's write is rolled back while a user edits another"),
        (8_207_609, "one item's write is refused quietly while a user edits another"),
        (8_214_136, "an unanswered write's item is tidied while a user edits another"),
        (8_206_723, "a mirror ignores a write to child rows that lag"),
        (8_207_555, "an unanswered write replaces an edit that waits in quarantine"),
        (8_208_465, "a row is renumbered while new rows wait for a create in doubt"),
        (8_306_873, "a row that waits for a create in doubt matches a record that is due a create"),
        (8_213_351, "a mirror's reference is written without an answer, and its target is deleted"),
    ] {
        if let Err(failure) = Simulation::Flows(None).run(seed, None, TraceLength::AsDrawn) {
            panic!("{case}: {failure}");
        }
    }
}

/// A test for each misbehaviour, with the case that shows that it happened.
macro_rules! survives {
    ($($name:ident: $misbehaviour:ident, $case:literal;)*) => {$(
        #[test]
        fn $name() {
            check(Some(Misbehaviour::$misbehaviour), SEEDS, &[$case]);
        }
    )*};
}

survives! {
    reused_ids: ReuseIds, "IDs reused";
    renumbered_rows: Renumber, "rows renumbered";
    a_reloaded_table: Reload, "rows renumbered";
    merged_rows: Merge, "merges";
    merged_rows_that_name_the_survivor: MergeInto, "merges";
    archived_rows: Archive, "rows archived or brought back";
    a_capped_list: CapList, "faulty lists";
    pages_that_skip_rows: SkipRows, "faulty lists";
    pages_that_repeat_rows: RepeatRows, "faulty lists";
    tidied_values: Tidy, "values tidied";
    refusals_answered_as_successes: RefuseQuietly, "writes refused quietly";
    things_entered_again_after_a_refused_delete: EnterAgain, "things entered again";
    writes_rolled_back: RollBack, "writes rolled back";
    a_clock_that_is_behind: ClockBehind, "clocks set wrong";
    a_clock_that_is_ahead: ClockAhead, "clocks set wrong";
    a_clock_that_goes_back: ClockGoesBack, "clocks set wrong";
    reactivated_rows: SoftDelete, "reactivations";
    children_deleted_with_their_parents: Cascade, "children deleted with a parent";
    edits_that_cross_deletes: CrossDeletes, "deletes";
    a_restored_system: RestoreSystem, "systems restored";
    a_restored_hub: RestoreHub, "hubs lost";
    a_new_hub: NewHub, "hubs lost";
    a_new_hub_without_match_rules: NewHubWithoutRules, "hubs lost";
    renamed_flows: RenameFlows, "models applied";
    a_new_field: AddField, "models applied";
    edits_to_a_part_of_a_key: EditKeys, "keys changed";
}
