//! Flows that read files with repeated IDs, rounded IDs, decimal commas and notes.

use crosstie_hub::Paging;
use serde_json::json;

use crate::support::{Scene, assert_says};

const ITEM: &str =
    "CREATE TABLE item (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, price TEXT, key TEXT)";

/// `source` is the file's source, and `with` is added to its flow.
fn through_the_hub(scene: &Scene, source: &str, with: &str) {
    scene.deploy(&format!(
        "domains:
  items:
    fields: {{name: text, price: decimal}}
    sources: {{disk: {source}, ledger: {{channel: changed}}}}
flows:
  drop: {{domain: items, with: {{connection: disk, file: items.csv, {with}}}}}
  ledger: {{domain: items, with: {{connection: ledger, table: item, key_field: key}}}}"
    ));
}

fn directly(scene: &Scene, from: &str) {
    scene.deploy(&format!(
        "flows:
  copy:
    from: {{connection: disk, file: items.csv, {from}}}
    to: {{connection: ledger, table: item, key_field: key}}
    map: {{name: name, price: price}}
    cross_references: [{{type: item}}]"
    ));
}

fn with_file(text: &str) -> Scene {
    let scene = Scene::new();
    scene.sql(ITEM);
    scene.write("items.csv", text);
    scene
}

fn items(scene: &Scene) -> Vec<String> {
    scene.rows("SELECT name, price FROM item ORDER BY name")
}

fn quarantined(scene: &Scene) -> Vec<String> {
    let page = scene.repo.quarantine().list("items", &Default::default(), &Paging::all()).unwrap();
    page.items.iter().map(|entry| json!(entry)["message"].to_string()).collect()
}

#[test]
fn the_first_row_of_an_id_stands_and_a_rounded_id_is_none() {
    let scene = with_file("id,name,price\n1,Cap,5\n1,Mug,6\n4.00638E+12,Pen,7\n4.00638E+12,Ink,8\n");
    through_the_hub(&scene, "{}", "");
    for _ in 0..2 {
        scene.sync();
        assert_eq!(items(&scene), ["Cap|5"]);
        let waiting = quarantined(&scene);
        assert_eq!(waiting.len(), 3, "{waiting:?}");
        assert_says(
            &waiting.concat(),
            &["items.csv: line 3 has the ID `1` of line 2", "line 4", "line 5", "rounded"],
        );
    }
}

#[test]
fn of_a_log_the_latest_row_stands() {
    let scene = with_file("id,name,price\n1,Cap,5\n1,Cap,6\n");
    through_the_hub(&scene, "{}", "repeats: last");
    scene.sync();
    assert_eq!((items(&scene), quarantined(&scene)), (vec!["Cap|6".into()], vec![]));

    through_the_hub(&scene, "{}", "");
    scene.write(
        "items.csv",
        "id,name,price,_at\n1,Cap,8,2024-01-02T00:00:00Z\n1,Cap,7,2024-01-01T00:00:00Z\n",
    );
    scene.sync();
    assert_eq!((items(&scene), quarantined(&scene)), (vec!["Cap|8".into()], vec![]));

    scene.write("items.csv", "id,name,price,_op\n1,Cap,8,\n1,,,delete\n");
    scene.sync();
    assert_eq!(items(&scene), [""; 0]);
}

#[test]
fn a_number_waits_for_its_separator_and_is_written_back_with_it() {
    let scene = with_file("id;name;price\n1;1.200;35.000\n2;Mug;6\n");
    through_the_hub(&scene, "{channel: changed}", "delimiter: ';'");
    scene.sync();
    assert_eq!(items(&scene), ["Mug|6"]);
    assert_says(&quarantined(&scene)[0], &["35.000", "decimal_separator"]);

    through_the_hub(&scene, "{channel: changed}", "delimiter: ';', decimal_separator: ','");
    scene.sync();
    assert_eq!((items(&scene), quarantined(&scene)), (vec!["1.200|35000".into(), "Mug|6".into()], vec![]));
    scene.sql("UPDATE item SET price = '1.234' WHERE name = 'Mug'");
    scene.sync();
    assert_eq!(scene.read("items.csv"), "id;name;price\n1;1.200;35.000\n2;Mug;1,234\n");
    assert_eq!((scene.sync().as_str(), &items(&scene)[1][..]), ("", "Mug|1.234"));
}

#[test]
fn a_direct_flow_fails_the_rows_that_it_would_have_to_guess_at() {
    let scene = with_file("id;name;price\n1;Cap;35.000\n2;Mug;6\n2;Pen;7\n");
    directly(&scene, "");
    assert_eq!(scene.sync(), "copy: 1 created, 2 failed");
    let reasons: String = scene.waiting("copy").into_iter().filter_map(|item| item.reason).collect();
    assert_says(&reasons, &["line 2: `35.000` in `price`", "line 4 has the ID `2` of line 3"]);

    directly(&scene, "decimal_separator: ',', repeats: last");
    scene.sync();
    assert_eq!((items(&scene), scene.waiting("copy").len()), (vec!["Cap|35000".into(), "Pen|7".into()], 0));
}

#[test]
fn a_file_is_not_written_where_that_could_change_the_wrong_row() {
    for (text, words) in [
        ("id,name,price\n1,Cap,5\n1,Mug,6\n", "of line 2"),
        ("id,name,price\n1,Cap,5\n,,\nOur Company,,\n", "notes, from line 4"),
    ] {
        let scene = with_file(text);
        through_the_hub(&scene, "{channel: changed}", "");
        scene.sync();
        scene.sql("UPDATE item SET price = '9'");
        let report = scene.sync_with(&[], Default::default());
        assert_says(&format!("{report:?}"), &[words]);
        assert_eq!((scene.read("items.csv").as_str(), items(&scene)), (text, vec!["Cap|9".into()]));
    }
}
