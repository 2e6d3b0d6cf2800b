//! A steward's day on the command line.

use crate::support::*;

#[test]
fn a_file_is_staged_committed_and_put_right() {
    Project::on_each_database(|project| {
        project.write("crm.csv", "id,name,age\nC1,Ana,41\nC2,Anna,old\nC3,Ben,young\nC4,Ana,42\n");
        assert_says(
            &project.run("load people crm crm.csv --staging monday"),
            &["monday: 4 entities", "1 created, 3 quarantined"],
        );
        assert_says(&project.run("batches 1"), &["staged in monday", "C2 quarantined as invalid_value: age"]);
        assert_eq!(project.run("records list people"), "There are none.\n");
        project.run("staging commit people crm monday");

        let fixed = project.run("quarantine resubmit --all people --field age --set age=");
        assert_eq!(fixed, "Resolved 2 entries: 2 created.\n");
        let entry = project.json("quarantine list people")["items"][0]["id"].as_str().unwrap().to_string();
        assert_says(&project.fail(&format!("quarantine approve {entry}"), 1), &["possible_duplicate"]);
        assert_says(&project.run(&format!("quarantine create {entry}")), &["C4 created"]);

        let [ana, anna] = ["C1", "C2"].map(|id| {
            project.json(&format!("records search people {id}"))["items"][0]["id"]
                .as_str()
                .unwrap()
                .to_string()
        });
        assert_says(&project.run(&format!("records merge people {ana} {anna}")), &["[crm/C1, crm/C2]"]);
        let conflict = project.json("conflicts list people")["items"][0]["id"].as_str().unwrap().to_string();
        assert_says(&project.run(&format!("conflicts put-back people {conflict}")), &[r#"name = "Anna""#]);
        assert_says(
            &project.fail(&format!("records edit people {ana} --set age=43 --if-version 1"), 1),
            &["`name` changed"],
        );
        assert_says(
            &project.run(&format!("records origins people {ana}")),
            &["from _steward", r#"gave name="Ana""#],
        );
        assert_says(&project.run(&format!("records split people {ana} crm/C2")), &["new record", "[crm/C2]"]);

        project.run(&format!("records end-date people {ana}"));
        project.fail(&format!("records purge people {ana}"), 2);
        project.run(&format!("records purge people {ana} --yes"));
        assert_says(&project.fail(&format!("records history people {ana}"), 1), &["purged"]);
        assert_says(&project.run("transactions --outcome created --source crm"), &["C3 created"]);
        assert_says(
            &project.run(&format!("audit --subject {ana}")),
            &["local:unknown  purge", "split", "put_back_conflict", "merge"],
        );
        assert_eq!(project.run("clear people --yes"), "Purged 3 records.\n");
        project.run("verify");
    });
}

#[test]
fn a_token_is_made_listed_and_revoked_beside_a_running_server() {
    let project = Project::on("crosstie.db");
    let node = project.serve();
    let header = format!(
        "Bearer {}",
        project.run("token create shop --role reader --domain people --expires 90d").trim()
    );
    let status = || node.client.try_call("GET D/records", &[("authorization", &header)], "").unwrap().0;
    assert_eq!(status(), 200);
    assert_says(&project.run("token list"), &["shop: reader of people in main; active (until "]);
    project.run("token revoke shop");
    assert_eq!(status(), 401);
    assert_says(&project.fail("token create x --role boss", 2), &["steward"]);
}

#[test]
fn a_dispute_is_listed_and_its_record_sent_again() {
    let project = Project::on("crosstie.db");
    let node = project.serve();
    node.client.ok("POST S/crm/batches?wait=true", r#"[{"id": "C1", "name": "Alexandria"}]"#);
    let fetched = node.client.ok("POST S/erp/channel/fetch", "");
    let [key, record] = ["key", "record"].map(|name| fetched["requests"][0][name].as_str().unwrap());
    let results = serde_json::json!([{"key": key, "entity_id": "E1", "stored": {"name": "ALEXA"}}]);
    node.client.ok(
        "POST S/erp/channel/ack",
        serde_json::json!({"delivery": fetched["delivery"], "results": results}),
    );
    assert_says(
        &project.run("disputes list people"),
        &[record, "name in erp: altered", "Alexandria", "ALEXA"],
    );
    project.run(&format!("disputes resend people erp {record}"));
    assert_eq!(node.client.ok("POST S/erp/channel/fetch", "")["requests"][0]["fields"]["name"], "Alexandria");
}

#[test]
fn records_are_selected_sorted_and_acted_on_by_criteria_from_the_command_line_and_the_api() {
    let project = Project::on("crosstie.db");
    project.write("crm.csv", "id,name,age\nC1,Ana Lopez,41\nC2,ben,9\nC3,Cy,\nC4,Di,100\n");
    project.run("load people crm crm.csv");
    let names = |page: &serde_json::Value| {
        Vec::from_iter(
            page["items"].as_array().unwrap().iter().map(|one| one["fields"]["name"].as_str().unwrap()),
        )
        .join(",")
    };
    let run = |line: &str| {
        let words = shlex::split(line).unwrap();
        let output = project
            .program(env!("CARGO_BIN_EXE_crosstie"), words.iter().map(String::as_str))
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let listed = |options| {
        names(&serde_json::from_str(&run(&format!("records list people --json {options}"))).unwrap())
    };
    assert_eq!(listed("--sort -age"), "Di,Ana Lopez,ben,Cy");
    assert_eq!(listed("--where 'name equals ana lopez' --where 'age is_empty' --any"), "Ana Lopez,Cy");
    assert_eq!(listed("--where 'age between [9, 41]' --not-linked erp --sort -name"), "ben,Ana Lopez");
    assert_eq!(listed("--where 'name contains en'"), "ben");
    assert_eq!(listed("--where 'name contains  en'"), "");
    assert_eq!(listed("--where 'name starts_with an '"), "");
    assert_eq!(listed("--where ' name  equals  cy ' --where 'age  equals  9 ' --any"), "ben,Cy");
    assert_eq!(run("records count people --created-by crm --where 'age at_least 41'"), "2 records\n");
    assert_says(&run(r#"records count people --where 'name not_equals "Cy"'"#), &["without quotes"]);
    assert_says(&run("records list people --sort age --cursor x"), &["Pass the --cursor"]);
    assert_says(&project.fail("records end-date-all people --yes", 1), &["every record", "--where"]);
    project.fail("records end-date-all people ben", 2);
    assert_eq!(project.run("records end-date-all people ben --yes"), "End-dated 1 record.\n");
    assert_says(&project.run("records resend people erp"), &["erp will be sent 3 records"]);

    let node = project.serve();
    assert_eq!(names(&node.client.ok("GET D/records?sort=-name", "")), "Di,Cy,Ana Lopez");
    let old = r#"{"criteria": [{"value": {"field": "age", "operator": "greater_than", "values": [40]}}], "sort": ["-age"]}"#;
    let first = node.client.ok("POST D/records/query?limit=1", old);
    assert_eq!((names(&first), &first["total"]), ("Di".into(), &2.into()));
    assert_eq!(node.client.ok("POST S/erp/channel/resend", old)["records"], 2);
    let refusal = |body| node.client.try_call("POST D/records/end-date", &[], body).unwrap();
    assert_eq!(refusal(r#"{"q": "a", "critera": []}"#).0, 422);
    let problem = refusal(r#"{"criteria": [{"value": {"field": "aeg", "operator": "is_empty"}}]}"#).1;
    assert_eq!(
        [&problem["code"], &problem["reason"], &problem["fields"]["name"]],
        ["invalid", "unknown_name", "aeg"]
    );
    assert_eq!(node.client.ok("POST D/records/end-date", old)["records"], 2);
    assert_eq!(names(&node.client.ok("GET D/records", "")), "Cy");
}

#[test]
fn resolving_an_entry_reports_the_action_that_was_chosen() {
    let project = Project::on("crosstie.db");
    project.write("crm.csv", "id,name\nC1,Ana\nC2,Ana\nC3,Ana\n");
    project.run("load people crm crm.csv");
    let first_id = |list: &str| project.json(list)["items"][0]["id"].as_str().unwrap().to_string();
    let (record, entry) = (first_id("records list people"), first_id("quarantine list people"));
    assert_says(
        &project.run(&format!("quarantine link {entry} --record {record}")),
        &[&format!("Entry {entry} was resolved by linking its entity."), "C2 linked"],
    );
    let entry = first_id("quarantine list people");
    assert_says(&project.run(&format!("quarantine create {entry}")), &["resolved by creating a record."]);
}

#[test]
fn an_error_names_flags_and_commands_and_no_parameter_of_the_api() {
    let project = Project::on("crosstie.db");
    for (line, remedy) in [
        ("token create shop --expires soon", "--expires is `soon`"),
        ("token create shop --role source", "--source goes with the role source"),
        ("token revoke nobody", "`crosstie token list`"),
        ("xref set people crm crm C1 C2", "FROM and TO are the same"),
        ("events --limit 0", "--limit is 0. Ask for 1 or more"),
        ("events --limit 5000", "--limit is 5000. Ask for 1 to 1000"),
    ] {
        assert_says(&project.fail(line, 1), &[remedy]);
    }
}
