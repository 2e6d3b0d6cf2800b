//! What is learned from generated people, whose truth is known.

use crosstie_match::*;
use crosstie_testkit::{Person, pairwise_f1, people};
use fastrand::Rng;

fn sample_of(people: &[Person], texts: impl Fn(&Person) -> Vec<String>) -> Sample {
    let rows = people.iter().map(|person| Row { source: person.is_copy.into(), texts: texts(person) });
    Sample { rows: rows.collect(), ..Sample::default() }
}

fn columns(person: &Person) -> Vec<String> {
    person.values.to_vec()
}

fn fit(sample: &Sample) -> Fit {
    learn(sample, &|_| ()).unwrap().fit
}

#[track_caller]
fn assert_f1(people: &[Person], fit: &Fit, least: f64) {
    let f1 = pairwise_f1(&people.iter().map(|person| person.entity).zip(&fit.groups).collect::<Vec<_>>());
    assert!(f1 >= least, "F1 is {f1}");
}

#[test]
fn clusters_are_found_whether_duplicates_are_many_or_few() {
    for (seed, copies) in
        [|entity| entity % 4, |entity| usize::from(entity % 20 == 0)].into_iter().enumerate()
    {
        let people = people(2000, seed as u64, copies);
        let fit = fit(&sample_of(&people, columns));
        assert_eq!((fit.reliability, fit.matcher.method()), (Reliability::Clear, Method::Fields));
        assert_f1(&people, &fit, 0.95);
    }
}

#[test]
fn across_sources_a_cluster_has_one_row_of_each() {
    let people = people(1000, 2, |entity| entity % 3);
    let fit = fit(&Sample { across_sources: true, ..sample_of(&people, columns) });
    let mut seats: Vec<_> =
        people.iter().zip(&fit.groups).map(|(person, group)| (group, person.is_copy)).collect();
    seats.sort();
    assert!(seats.windows(2).all(|two| two[0] != two[1]));
    assert!(seats.windows(2).filter(|two| two[0].0 == two[1].0).count() > 640, "666 people have a copy");
}

#[test]
fn evidence_in_one_text_is_read_as_text() {
    let people = people(1000, 3, |entity| entity % 2);
    let fit =
        fit(&Sample { across_sources: true, ..sample_of(&people, |person| vec![person.values.join(" ")]) });
    assert_eq!(fit.matcher.method(), Method::Text);
    assert_f1(&people, &fit, 0.93);
}

#[test]
fn neighbours_are_not_taken_for_duplicates() {
    // A city's region, postcode and dialling code all say the same thing again.
    let with_geography = |person: &Person| {
        let derived = |salt: u64| {
            Rng::with_seed(person.values[4].bytes().fold(salt, |sum, byte| sum * 31 + u64::from(byte)))
                .u32(..9999)
                .to_string()
        };
        [columns(person), (1..=3).map(derived).collect()].concat()
    };
    let strangers = fit(&sample_of(&people(3000, 4, |_| 0), with_geography));
    assert_eq!(strangers.reliability, Reliability::NoDuplicates);
    assert!(strangers.groups.iter().zip(0..).all(|(&first, row)| first == row));
}

#[test]
fn columns_that_always_differ_or_repeat_another_do_no_harm() {
    let people = people(1500, 5, |entity| entity % 2);
    let mut sample = sample_of(&people, columns);
    let mut rng = Rng::with_seed(5);
    for row in &mut sample.rows {
        let full_name = format!("{} {}", row.texts[0], row.texts[1]);
        row.texts.extend([
            full_name,
            "active".into(),
            String::new(),
            rng.u64(..).to_string(),
            rng.u32(..).to_string(),
        ]);
    }
    let learned = learn(&sample, &|_| ()).unwrap();
    assert_eq!(
        learned.unused,
        [(6, UnusedReason::Constant), (7, UnusedReason::NearlyEmpty), (5, UnusedReason::Repeated)]
    );
    assert_f1(&people, &learned.fit, 0.95);
}

#[test]
fn a_score_is_the_sum_of_its_parts_and_the_same_on_any_number_of_threads() {
    let people = people(600, 6, |entity| entity % 3);
    for sample in [
        sample_of(&people, columns),
        sample_of(&people, |person| vec![person.values[..2].join(" "), person.values[2..].join(" ")]),
    ] {
        let [one, many] = [1, 5].map(|threads| {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| fit(&sample))
        });
        assert_eq!((&one.matcher, &one.pairs, &one.groups), (&many.matcher, &many.pairs, &many.groups));
        for pair in one.pairs.iter().step_by(20) {
            let [a, b] =
                [pair.rows.0, pair.rows.1].map(|row| one.matcher.profile(&sample.rows[row as usize].texts));
            let score = one.matcher.explain(&[&a], &[&b]);
            let parts = score.start + score.parts.iter().map(|part| part.bits).sum::<f32>();
            assert!(
                (parts - pair.score).abs() < 0.01 && (score.total - pair.score).abs() < 0.01,
                "{score:?} for {pair:?}"
            );
        }
    }
}

#[test]
fn decisions_stand_and_move_the_line() {
    let mut sample = sample_of(&people(2000, 7, |entity| entity % 4), columns);
    let before = fit(&sample);
    let refused: Vec<_> = before.pairs.iter().filter(|pair| (0.0..5.0).contains(&pair.score)).collect();
    let (decided, others) = (refused.iter().step_by(2), refused.iter().skip(1).step_by(2));
    sample.decisions = decided.map(|pair| Decision { rows: pair.rows, is_same: false }).collect();
    sample.decisions.push(Decision { rows: (0, 1), is_same: true });
    let after = fit(&sample);
    assert!(
        sample
            .decisions
            .iter()
            .all(|decision| after.links(&ScoredPair { rows: decision.rows, score: 0.0 }) == decision.is_same)
    );
    let still_above = others
        .clone()
        .filter(|old| after.pairs.iter().any(|new| new.rows == old.rows && new.score > 0.0))
        .count();
    assert!(others.clone().count() >= 10 && still_above * 2 < others.count(), "{still_above}");
}

#[test]
fn a_value_that_every_other_row_has_makes_no_more_pairs() {
    let mut people = people(3000, 8, |entity| entity % 2);
    people
        .iter_mut()
        .filter(|person| person.entity % 4 < 2)
        .for_each(|person| person.values[1] = "smith".into());
    let fit = fit(&sample_of(&people, columns));
    assert!(fit.pairs.len() < 10 * people.len());
    assert_f1(&people, &fit, 0.9);
}

#[test]
fn any_few_odd_rows_give_finite_scores_or_nothing() {
    const VALUES: [&str; 10] =
        ["", "a", "ab", "a b", "b a a", "東京", "Zoë", "-", "0", "one two three four five six"];
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let (rows, width, across_sources) = (rng.usize(..12), rng.usize(..5), rng.bool());
        let row = |_| Row {
            source: rng.u8(..2),
            texts: (0..width).map(|_| VALUES[rng.usize(..10)].into()).collect(),
        };
        let sample = Sample { rows: (0..rows).map(row).collect(), across_sources, ..Sample::default() };
        if let Some(Learned { fit, evidence, .. }) = learn(&sample, &|_| ()) {
            assert!(fit.matcher.is_valid(width) && fit.groups.len() == rows, "seed {seed}");
            assert!(
                fit.pairs.iter().all(|pair| pair.score.is_finite())
                    && evidence.iter().all(|one| one.mean_bits.is_finite()),
                "seed {seed}"
            );
        }
    }
}

fn typed(lines: &[&str]) -> Sample {
    let rows = lines.iter().map(|line| Row { source: 0, texts: line.split(',').map(String::from).collect() });
    Sample { rows: rows.collect(), ..Sample::default() }
}

#[test]
fn in_a_handful_of_rows_copies_are_linked_and_a_shared_word_is_not_enough() {
    assert_eq!(
        fit(&typed(&["Ann Lee,York", "Ann Lee,York", "Bob Ray,Hull", "ann lee,York"])).groups,
        [0, 0, 2, 0]
    );
    assert_eq!(
        fit(&typed(&["Acme Ltd,York", "Zenith Ltd,Hull", "Orbit Inc,Bath", "Kappa Inc,Ely"])).groups,
        [0, 1, 2, 3]
    );
}

#[test]
fn namesakes_with_email_addresses_are_not_linked() {
    let contact = |person: &Person| {
        let [first, last, born, ..] = &person.values;
        vec![
            format!("{first} {last}"),
            format!("{first}.{last}{}@mail.example", person.entity),
            born.clone(),
            person.values[4].clone(),
        ]
    };
    let strangers = fit(&sample_of(&people(3000, 9, |_| 0), contact));
    assert_eq!(
        (strangers.reliability, strangers.matcher.method()),
        (Reliability::NoDuplicates, Method::Fields)
    );
    assert!(strangers.groups.iter().zip(0..).filter(|&(&first, row)| first != row).count() <= 3);
}

#[test]
fn nothing_of_a_secret_is_kept() {
    let people = people(300, 10, |entity| entity % 2);
    for width in [2, 5] {
        let stored = |secret: &str| {
            let texts = |person: &Person| {
                [vec![format!("{secret}{}", person.entity % 7)], person.values[1..width].to_vec()].concat()
            };
            let matcher = fit(&Sample { secret_inputs: vec![0], ..sample_of(&people, texts) }).matcher;
            format!("{matcher:?}")
                .split("listed: [")
                .skip(1)
                .map(|rest| rest.split(']').next().unwrap().to_string())
                .collect::<Vec<_>>()
        };
        assert_eq!(stored("red"), stored("tan"));
    }
}
