//! What every connector must do. Each kind is given an empty collection with `name`, `city` and `key`.

use std::ops::ControlFlow;

use crosstie_connect::{Change, Connector, Fault, Write, Written};
use crosstie_model::{Text, flow::id_in};
use crosstie_testkit::RestSystem;
use serde_json::{Value as Json, json};

use crate::support::{Place, read, write};

/// Text that means something in a URL, in SQL, in CSV or in a spreadsheet.
const AWKWARD: [&str; 6] = [
    "007",
    "O'Brien\"; DROP TABLE thing; --",
    "a/b?c=d&e#f %41 +",
    "=1+1",
    "line\nbreak, 東京 🙂",
    "\\ ` ? $1",
];

fn write_one(connector: &dyn Connector, write: Write) -> Result<Written, Fault> {
    connector.write(&[&write]).pop().unwrap()
}

fn conforms(connector: &dyn Connector, can_look_up: bool) {
    assert_eq!(read(connector), Ok(Vec::new()));
    assert!(connector.write(&[]).is_empty() && connector.max_writes_at_once() > 0);

    let creates =
        AWKWARD.map(|text| write(Change::Create, text, json!({"name": text, "city": "Lima", "key": text})));
    let creates = creates.each_ref();
    let absent = can_look_up.then(Vec::new);
    assert_eq!(
        connector.find(&creates),
        vec![Ok(absent); AWKWARD.len()],
        "nothing is found before it is made"
    );
    let ids: Vec<Text> =
        connector.write(&creates).into_iter().map(|written| written.unwrap().id.unwrap()).collect();
    let row = |id: &Text| read(connector).unwrap().into_iter().find(|row| id_in(&row["id"]) == Some(id));
    for ((id, text), found) in ids.iter().zip(AWKWARD).zip(connector.find(&creates)) {
        assert_eq!(row(id).unwrap()["name"], text, "values stay data");
        assert_eq!(
            found,
            Ok(can_look_up.then(|| vec![row(id).unwrap()])),
            "a key finds its own row and no other"
        );
    }

    let update =
        |place: usize, payload: Json| write(Change::Update(ids[place].clone()), AWKWARD[place], payload);
    write_one(connector, update(1, json!({"name": null}))).unwrap();
    let changed = row(&ids[1]).unwrap();
    assert_eq!(
        (&changed["name"], &changed["city"]),
        (&Json::Null, &json!("Lima")),
        "an update sets only its fields"
    );

    let renumbering = update(0, json!({"id": "999"}));
    let foretold = connector.id_after(&renumbering);
    let now = write_one(connector, renumbering).unwrap().id.unwrap();
    assert!(row(&now).is_some(), "an update answers with the ID that its row then has");
    if now != ids[0] {
        assert_eq!(
            (foretold, row(&ids[0])),
            (Some(now.clone()), None),
            "a row moves only to the ID that was foretold"
        );
        write_one(connector, write(Change::Update(now), AWKWARD[0], json!({"id": ids[0].as_str()}))).unwrap();
    }

    let as_read = connector.get(&[&update(2, Json::Null)]).pop().unwrap().unwrap();
    assert_eq!(as_read.as_ref().map(|read| &read.fields), row(&ids[2]).as_ref());
    write_one(connector, Write { as_read: as_read.clone(), ..update(2, json!({"city": "Oslo"})) }).unwrap();
    let outdated = Write { as_read, ..update(2, json!({"city": "Rome"})) };
    assert_eq!(
        write_one(connector, outdated),
        Err(Fault::Changed),
        "a row that has changed is not overwritten"
    );

    let delete = write(Change::Delete(ids[3].clone()), AWKWARD[3], Json::Null);
    for _ in 0..2 {
        write_one(connector, delete.clone()).expect("a delete can be repeated");
    }
    assert_eq!(connector.get(&[&delete]), [Ok(None)]);
    let results =
        connector.write(&[&update(3, json!({"city": "Kyiv"})), &update(4, json!({"city": "Kyiv"}))]);
    assert!(matches!(results[..], [Err(Fault::Gone(_)), Ok(_)]), "one's fault is its own: {results:?}");
    assert_eq!(read(connector).unwrap().len(), AWKWARD.len() - 1, "an update creates nothing");

    let mut given = 0;
    let stop_at_first = &mut |_| {
        given += 1;
        ControlFlow::Break(())
    };
    assert_eq!((connector.read(None, stop_at_first).map(drop), given), (Ok(()), 1));
    assert_eq!(read(connector).unwrap().len(), AWKWARD.len() - 1, "a read that was cut short spoils nothing");
}

#[test]
fn http() {
    let system = RestSystem::start();
    let with = r#"get: /things, items: $.items, page: {next_url: $.next}, create: POST /things, update: "PATCH /things/{id}",
        delete: "DELETE /things/{id}", reread: "GET /things/{id}", key_field: key, find: {get: "/things?key={key}", items: $.items}"#;
    conforms(&*Place::default().http(system.url(), "concurrency: 4", with), true);
}

#[test]
fn sql() {
    crate::sql::on_each_database(|database| {
        database.execute(
            "CREATE TABLE thing (id SERIAL_KEY, name VARCHAR(99), city VARCHAR(99), \"key\" VARCHAR(99))",
        );
        conforms(&*database.open("table: thing, key_field: key"), true);
    });
}

#[test]
fn files() {
    for file in ["things.csv", "things.tsv", "things.jsonl"] {
        let folder = tempfile::tempdir().unwrap();
        conforms(
            &*Place::default().open(folder.path(), "{files: {folder: out}}", &format!("file: {file}")),
            false,
        );
    }
}
