//! `examples/tryton`: an ERP's parties, with their child rows, and one flat table.

use std::{thread, time::Duration};

use crosstie_testkit::{Application, Call};
use serde_json::{Value as Json, json};

use super::{Kill, Trial};
use crate::support::{Client, assert_says};

struct Tryton {
    server: Application,
    trial: Trial,
}

impl Tryton {
    fn start() -> Option<Self> {
        let server = Application::tryton()?;
        let mut trial = Trial::new(&server, |call| call.method != "GET");
        trial.environment = vec![
            ("TRYTON_URL", format!("{}/erp", trial.relay.url)),
            ("TRYTON_KEY", Application::SECRET.into()),
        ];
        let said = trial.deploy(
            include_str!("../../../../../examples/tryton/crosstie.yaml"),
            include_str!("../../../../../examples/tryton/schema.sql"),
        );
        assert!(!said.contains("warning"), "{said}");
        Some(Self { server, trial })
    }

    /// Makes a call as one of Tryton's users would, behind the flow's back.
    #[track_caller]
    fn call(&self, method: &str, path: &str, body: Json) -> Json {
        let key = format!("Bearer {}", Application::SECRET);
        let headers = [("authorization", &*key), ("x-tryton-context", "eyJhY3RpdmVfdGVzdCI6ZmFsc2V9")];
        let route = format!("{method} /erp/rest/model/party.{path}");
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let (status, answer) = Client(self.server.url.clone()).try_call(&route, &headers, &body).unwrap();
        assert!(status < 300, "{route}: {answer}");
        answer
    }

    /// Each party as `name|emails|phones|cities|archived`, with all its child rows.
    fn parties(&self) -> Vec<String> {
        let fields = "f=name&f=active&f=contact_mechanisms.type&f=contact_mechanisms.value&f=addresses.city";
        let line = |party: &Json| {
            let joined = |rows: &str, kind: Option<&str>, field: &str| {
                let rows = party[rows].as_array().unwrap().iter().filter(|row| row["type"].as_str() == kind);
                Vec::from_iter(rows.map(|row| row[field].as_str().unwrap_or_default())).join(",")
            };
            let [emails, phones] =
                ["email", "phone"].map(|kind| joined("contact_mechanisms", Some(kind), "value"));
            let archived = u8::from(party["active"] == false || party["active"] == 0);
            format!(
                "{}|{emails}|{phones}|{}|{archived}",
                party["name"].as_str().unwrap(),
                joined("addresses", None, "city")
            )
        };
        let mut lines = Vec::from_iter(
            self.call("GET", &format!("party?{fields}"), Json::Null).as_array().unwrap().iter().map(line),
        );
        lines.sort();
        lines
    }

    fn table(&self) -> Vec<String> {
        self.trial.rows("SELECT name, email, phone, city, archived FROM party ORDER BY name")
    }

    /// Syncs, checks that both sides hold these parties, and returns the writes that Tryton was sent.
    #[track_caller]
    fn sync_to(&self, expected: &[&str]) -> Vec<String> {
        let writes = self.trial.sync();
        assert_eq!(self.parties(), expected, "in Tryton");
        assert_eq!(self.table(), expected, "in the table");
        self.trial.assert_nothing_is_quarantined("parties");
        let line = |call: &Call| call.line().replace("/erp/rest/model/party.", "");
        writes.iter().map(line).collect()
    }
}

#[test]
fn parties_are_created_edited_cleared_archived_and_deleted_on_both_sides() {
    let Some(tryton) = Tryton::start() else { return };
    let (trial, sql) = (&tryton.trial, |script: &str| tryton.trial.sql(script));
    let mechanisms = json!([["create", [{"type": "email", "value": "ada@example.com"}, {"type": "website", "value": "ada.example"}]]]);
    let address = json!([["create", [{"street": "1 Mill Lane", "postal_code": "4000", "city": "Liège", "party_name": "Ada & Co"}]]]);
    tryton.call(
        "POST",
        "party",
        json!({"name": "Ada", "contact_mechanisms": mechanisms, "addresses": address}),
    );
    sql(
        "INSERT INTO party (name, email, phone, street, city) VALUES ('Bo', 'bo@example.com', '+32 4 222 22 22', '2 Quay', 'Gent')",
    );
    assert_says(&trial.run("sync --dry-run").1, &["Bo", "bo@example.com", "Liège"]);
    tryton.sync_to(&["Ada|ada@example.com||Liège|0", "Bo|bo@example.com|+32 4 222 22 22|Gent|0"]);
    assert_eq!(
        trial.rows("SELECT street, postal_code FROM party ORDER BY name"),
        ["1 Mill Lane|4000", "2 Quay|"]
    );

    // Only the child that differs is written, and it keeps what the flow does not map.
    sql("UPDATE party SET city = 'Namur' WHERE name = 'Ada'");
    let writes =
        tryton.sync_to(&["Ada|ada@example.com||Namur|0", "Bo|bo@example.com|+32 4 222 22 22|Gent|0"]);
    assert_eq!(writes, [r#"PUT address/1 {"city":"Namur"}"#]);
    assert_eq!(tryton.call("GET", "address/1?f=party_name", Json::Null)["party_name"], "Ada & Co");

    // An edit to a child alone leaves its party's time of change as it was. The read still brings it, and no more.
    thread::sleep(Duration::from_secs(5));
    tryton.call("PUT", "contact_mechanism/1", json!({"value": "ada@example.org"}));
    tryton.sync_to(&["Ada|ada@example.org||Namur|0", "Bo|bo@example.com|+32 4 222 22 22|Gent|0"]);
    assert_eq!(trial.rows_read("tryton-parties"), 1);

    // An email is cleared and typed again, on each side.
    sql("UPDATE party SET email = NULL, street = NULL, city = NULL WHERE name = 'Bo'");
    tryton.call("PUT", "party/1", json!({"contact_mechanisms": [["delete", [1]]]}));
    let writes = tryton.sync_to(&["Ada|||Namur|0", "Bo||+32 4 222 22 22||0"]);
    assert_eq!(writes, ["DELETE contact_mechanism/3", "DELETE address/2"]);
    sql("UPDATE party SET email = 'bo@example.com' WHERE name = 'Bo'");
    tryton.call(
        "POST",
        "contact_mechanism",
        json!({"party": 1, "type": "email", "value": "ada@example.org"}),
    );
    tryton.sync_to(&["Ada|ada@example.org||Namur|0", "Bo|bo@example.com|+32 4 222 22 22||0"]);

    // Edits to different fields of one party cross.
    sql("UPDATE party SET phone = '+32 4 333 33 33' WHERE name = 'Ada'");
    tryton.call("PUT", "party/1", json!({"name": "Ada L"}));
    let both = ["Ada L|ada@example.org|+32 4 333 33 33|Namur|0", "Bo|bo@example.com|+32 4 222 22 22||0"];
    tryton.sync_to(&both);

    sql("UPDATE party SET archived = 1 WHERE name = 'Bo'");
    tryton.call("PUT", "party/1", json!({"active": false}));
    tryton
        .sync_to(&["Ada L|ada@example.org|+32 4 333 33 33|Namur|1", "Bo|bo@example.com|+32 4 222 22 22||1"]);
    sql("UPDATE party SET archived = 0 WHERE name = 'Bo'");
    tryton.call("PUT", "party/1", json!({"active": true}));
    let writes = tryton.sync_to(&both);
    // Tryton allows no change to an archived party, not even in the call that makes it active.
    assert_eq!(writes[1], r#"PUT party/2 {"active":true}"#);

    // What is deleted on one side is archived on the other. In Tryton it takes a complete read to see a delete.
    sql("INSERT INTO party (name) VALUES ('Cy')");
    trial.sync();
    sql("DELETE FROM party WHERE name = 'Bo'");
    tryton.call("DELETE", "party/1", Json::Null);
    assert!(trial.run("sync --force").0);
    trial.sync();
    assert_eq!(tryton.parties(), ["Bo|bo@example.com|+32 4 222 22 22||1", "Cy||||0"]);
    assert_eq!(tryton.table(), ["Ada L|ada@example.org|+32 4 333 33 33|Namur|1", "Cy||||0"]);
    trial.assert_nothing_is_quarantined("parties");
}

#[test]
fn a_kill_at_any_write_doubles_nothing_and_empties_nothing() {
    let Some(tryton) = Tryton::start() else { return };
    let (trial, mut expected) = (&tryton.trial, Vec::new());
    let mut check = |new: String| {
        expected.retain(|old: &String| old[..2] != new[..2]);
        expected.push(new);
        tryton.sync_to(&Vec::from_iter(expected.iter().map(String::as_str)));
    };
    // A new party takes four calls, and so does the edit.
    let kills =
        [Kill::BeforeWrite, Kill::AfterWrite].into_iter().flat_map(|kill| (0..4).map(move |at| (at, kill)));
    for (number, (at, kill)) in kills.enumerate() {
        let (name, email) = (format!("P{number}"), format!("p{number}@example.com"));
        trial.sql(&format!(
            "INSERT INTO party (name, email, phone, street, postal_code, city)
             VALUES ('{name}', '{email}', '+32 4 222 22 22', '{number} Quay', '900{number}', 'Gent')"
        ));
        trial.sync_until_killed(at, kill);
        check(format!("{name}|{email}|+32 4 222 22 22|Gent|0"));
        trial.sql(&format!(
            "UPDATE party SET name = '{name}x', email = 'x{email}', phone = NULL, city = 'Mons' WHERE name = '{name}'"
        ));
        trial.sync_until_killed(at, kill);
        check(format!("{name}x|x{email}||Mons|0"));
    }
    assert_eq!(trial.project.json("conflicts list parties")["items"], json!([]));
}

#[test]
fn a_refused_phone_number_fails_its_party_alone() {
    let Some(tryton) = Tryton::start() else { return };
    let trial = &tryton.trial;
    trial.sql(
        "INSERT INTO party (name, email, phone, city)
         VALUES ('Ada', 'ada@example.com', '+1 2', 'Gent'), ('Bo', 'bo@example.com', NULL, NULL)",
    );
    for _ in 0..2 {
        let (has_succeeded, said) = trial.run("sync");
        assert!(!has_succeeded);
        assert_says(&said, &["for `phone`", "is not valid"]);
        assert_eq!(tryton.parties(), ["Ada|ada@example.com||Gent|0", "Bo|bo@example.com|||0"]);
        assert_eq!(tryton.table(), ["Ada|ada@example.com|+1 2|Gent|0", "Bo|bo@example.com|||0"]);
    }

    // Tryton spells the number in its own way, which starts no exchange of writes.
    trial.sql("UPDATE party SET phone = '+3242222222' WHERE name = 'Ada'");
    assert_eq!(trial.sync().len(), 1);
    assert_eq!(tryton.parties()[0], "Ada|ada@example.com|+32 4 222 22 22|Gent|0");

    // Of two emails the table has the first. Once that is cleared, it has the other.
    tryton.call(
        "POST",
        "contact_mechanism",
        json!({"party": 2, "type": "email", "value": "second@example.com"}),
    );
    trial.sync();
    assert_eq!(tryton.table()[1], "Bo|bo@example.com|||0");
    trial.sql("UPDATE party SET email = NULL WHERE name = 'Bo'");
    trial.sync();
    assert_eq!([&tryton.parties()[1], &tryton.table()[1]], ["Bo|second@example.com|||0"; 2]);
}
