//! `dedupe` and `learn`.

use std::fs;

use crosstie_testkit::{PERSON, Person, pairwise_f1, people};
use serde_json::json;

use crate::support::{Project, assert_says};

const MODEL: &str = "# Ours.
domains:
  people:
    fields: {first: text, last: text, born: {type: text, masked: true}, street: text, city: text}
    learned: {bridges: merge}
    sources: {crm: {multiple_links: true}}
";

/// A row's ID is its place among `people`.
fn csv(people: &[Person], is_wanted: impl Fn(&Person) -> bool, header: &str, order: [usize; 5]) -> String {
    let rows = people.iter().enumerate().filter(|(_, person)| is_wanted(person));
    let lines = rows
        .map(|(id, person)| format!("{id},{}\n", order.map(|place| person.values[place].as_str()).join(",")));
    format!("{header}\n{}", lines.collect::<String>())
}

pub fn whole(people: &[Person]) -> String {
    csv(people, |_| true, &format!("id,{}", PERSON.join(",")), [0, 1, 2, 3, 4])
}

#[track_caller]
fn assert_clusters(project: &Project, people: &[Person]) {
    let written = fs::read_to_string(project.path("out.csv")).unwrap();
    let cells = written.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>());
    let rows: Vec<_> = cells
        .map(|cells| (people[cells[1].parse::<usize>().unwrap()].entity, cells[cells.len() - 1]))
        .collect();
    assert_eq!(rows.len(), people.len());
    assert!(pairwise_f1(&rows) > 0.95, "{}", pairwise_f1(&rows));
}

#[test]
fn a_file_is_clustered_and_reported_on() {
    let (project, mut people) = (Project::empty(), people(800, 1, |entity| entity % 3));
    people.iter_mut().for_each(|person| person.values[4] += "<b>");
    project.write("people.csv", &whole(&people));
    let report = project.run("dedupe people.csv --out out.csv");
    assert_says(
        &report,
        &["Of 1,599 rows", "What each column gave", "street", "Pairs by score", "Just linked"],
    );
    assert_clusters(&project, &people);
    let page = fs::read_to_string(project.path("crosstie-report.html")).unwrap();
    assert!(page.contains("&lt;b&gt;</bdi>") && !page.contains("<b></bdi>"));

    let first = fs::read(project.path("out.csv")).unwrap();
    project.write(
        "saved.csv",
        &format!(
            "Our people\r\n\r\n{}",
            whole(&people).to_uppercase().replace(',', ";").replace('\n', "\r\n")
        ),
    );
    project.run("dedupe saved.csv --out out.csv");
    assert!(fs::read(project.path("out.csv")).unwrap() == first);
    assert!(!project.path("crosstie.db").exists());
}

#[test]
fn two_files_are_matched_though_their_columns_differ_in_name_and_order() {
    let (project, people) = (Project::empty(), people(800, 2, |entity| entity % 2));
    project.write(
        "a.csv",
        &csv(&people, |person| !person.is_copy, "no,first,last,born,street,city", [0, 1, 2, 3, 4]),
    );
    project.write(
        "b.csv",
        &csv(&people, |person| person.is_copy, "key,City,surname,address,dob,given", [4, 1, 3, 2, 0]),
    );
    let report = project.run("dedupe a.csv b.csv --id No --second-id key --out out.csv");
    assert_says(&report, &["first / given", "last / surname", "born / dob", "street / address"]);
    assert_clusters(&project, &people);
}

#[test]
fn a_file_without_duplicates_gets_a_warning_and_a_bad_one_an_error() {
    let project = Project::empty();
    project.write("people.csv", &whole(&people(800, 3, |_| 0)));
    let report = project.json("dedupe people.csv");
    assert_eq!(report["clusters"], 0);
    assert_says(report["warning"].as_str().unwrap(), &["no duplicates"]);
    assert_says(&project.fail("dedupe people.csv --ignore shoe", 1), &["no column `shoe`", "street"]);
    assert_says(&project.fail("dedupe people.csv --out people.csv", 1), &["would be lost"]);
    for (text, complaint) in [
        ("id,name\n1,Ana\n2,Ben\n\n1,Cy\n", "line 5: the ID `1` is also that of line 2"),
        ("id,name\n1,Ana\n,Ben\n", "line 3: this row has no `id`"),
        ("key,name\n1,Ana\n", "--id"),
        ("id,name\n", "nothing to compare"),
    ] {
        project.write("bad.csv", text);
        assert_says(&project.fail("dedupe bad.csv", 1), &[complaint]);
    }
}

#[test]
fn a_learned_matcher_takes_effect_only_once_it_is_applied() {
    Project::on_each_database(|project| {
        let people = people(400, 4, |entity| entity % 3);
        project.write("crosstie.yaml", MODEL);
        project.write("people.csv", &whole(&people));
        project.run("apply");
        let report = project.run("learn people people.csv");
        assert_says(&report, &["would link", "Nothing has changed", "***** | *****"]);
        assert_eq!(fs::read_to_string(project.path("crosstie.yaml")).unwrap(), MODEL);

        project.run("learn people people.csv --write --ignore city");
        let laid_out = fs::read_to_string(project.path("crosstie.yaml"))
            .unwrap()
            .replace("matchers:\n", "matchers: # Ours.\n\n");
        project.write("crosstie.yaml", &(laid_out + "...\n"));
        project.run("learn people people.csv --write");
        let written = fs::read_to_string(project.path("crosstie.yaml")).unwrap();
        assert!(written.starts_with(MODEL) && written.matches("fit:").count() == 1);
        assert_says(&project.run("load people crm people.csv --dry-run"), &["799 created"]);
        assert_says(&project.run("apply"), &["match people by the learned matcher"]);
        project.run("load people crm people.csv");
        project.run("verify");
        let records = project.json("records list people --limit 1000");
        let links =
            records["items"].as_array().unwrap().iter().flat_map(|record| {
                record["links"].as_array().unwrap().iter().map(move |link| (link, record))
            });
        let mut rows: Vec<_> =
            people.iter().zip(0..).map(|(person, id)| (person.entity, json!(id))).collect();
        links.for_each(|(link, record)| {
            rows[link["entity_id"].as_str().unwrap().parse::<usize>().unwrap()].1 = record["id"].clone()
        });
        assert!(pairwise_f1(&rows) > 0.93, "{}", pairwise_f1(&rows));
        let later = (1..rows.len())
            .rev()
            .find(|&row| rows[..row].iter().any(|earlier| earlier.1 == rows[row].1))
            .unwrap();
        assert_says(
            &project.run(&format!("explain people crm {later}")),
            &["It matched the record with a score of +", "`last`"],
        );

        let (first, other) = (
            rows[0].1.as_str().unwrap(),
            rows.iter().find(|row| row.1.is_string() && row.1 != rows[0].1).unwrap().1.as_str().unwrap(),
        );
        project.run(&format!("records merge people {first} {other}"));
        assert!(!project.run("learn people --out out.csv").contains("from 0 decisions"));
        project.write("few.csv", &whole(&self::people(30, 5, |_| 0)));
        assert_says(&project.fail("learn people few.csv --write", 1), &["left as it is"]);
        project.write("crosstie.yaml", &written.replace(", city: text", ""));
        assert_says(&project.fail("plan", 1), &["the matcher compares \"city\"", "crosstie learn people"]);
        project.write("crosstie.yaml", &written.replace("fit: \"", "fit: \"AAAA"));
        assert_says(&project.fail("plan", 1), &["damaged"]);
    });
}
