use crosstie_model::flow::{join_key, split_key};
use crosstie_testkit::for_all;
use proptest::prelude::*;

#[test]
fn the_parts_of_a_key_are_joined_by_bars_and_one_part_is_left_alone() {
    assert_eq!(join_key(&["a|b", r"c\"]), r"a\|b|c\\");
    assert_eq!(join_key(&[r"a|b\"]), r"a|b\");
}

#[test]
fn an_id_splits_into_the_parts_that_it_was_joined_from() {
    for_all(2000, prop::collection::vec(r"[a|\\ é]{0,4}", 1..5), |parts| {
        assert_eq!(split_key(&join_key(&parts), parts.len()), Some(parts));
    });
}

#[test]
fn no_key_has_a_second_id() {
    for_all(2000, (r"[a|\\]{0,6}", 1..4_usize), |(id, count)| {
        if let Some(parts) = split_key(&id, count) {
            assert_eq!((parts.len(), join_key(&parts)), (count, id));
        }
    });
}
