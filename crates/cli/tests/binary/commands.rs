use crate::support::*;

#[test]
fn the_demo_leaves_both_systems_in_step() {
    let project = Project::empty();
    let demo = project.json("demo");
    for counts in demo["status"]["domains"].as_object().unwrap().values() {
        assert_eq!(counts["pending_references"], 0);
        for system in ["crm", "erp"] {
            assert!(
                counts["sources"][system]["requests"].as_object().unwrap().values().all(|count| count == 0)
            );
        }
    }
    for (system, query) in
        [("crm", "SELECT group_concat(phone) FROM contact"), ("erp", "SELECT group_concat(tel) FROM person")]
    {
        let database =
            rusqlite::Connection::open(format!("{}/{system}.db", demo["folder"].as_str().unwrap())).unwrap();
        assert_eq!(
            database.query_row(query, [], |row| row.get::<_, String>(0)).unwrap(),
            "555-0199,555-0102"
        );
    }
    assert!(!project.path("crosstie.db").exists());
    assert_says(&project.run("demo --no-serve"), &["One more sync writes nothing"]);
}

#[test]
fn sample_files_become_a_model_that_loads_them() {
    let project = Project::empty();
    project.write("teams.csv", "id,name\nT1,Red\nT2,=cmd()\n");
    project.write("desks.csv", "Desk ID;Floor;team_id\nD1;3;T1\nD2;4;T2\n");
    let loads = project.json("init desks.csv teams.csv")["loads"].clone();
    assert_says(&project.fail("init", 1), &["already exists", "--force"]);
    assert_says(&project.run("plan"), &["add domain desks", "crosstie apply"]);
    assert!(!project.path("crosstie.db").exists());
    project.run("apply");
    for load in loads.as_array().unwrap() {
        let line = load.as_str().unwrap().replacen("crosstie", env!("CARGO_BIN_EXE_crosstie"), 1);
        assert!(project.program("/bin/sh", ["-c", &line]).output().unwrap().status.success());
    }
    let team = project.json("export teams")[0]["id"].clone();
    assert_says(&project.run("export desks"), &[&format!(",3,{}\n", team.as_str().unwrap())]);
    assert_says(&project.run("export teams"), &[",'=cmd()"]);
    assert_says(&project.run("export teams --raw"), &[",=cmd()"]);
    assert_eq!(project.run("export teams --format jsonl").lines().count(), 2);
}

#[test]
fn a_load_says_what_it_quarantined_and_where_it_stopped() {
    Project::on_each_database(|project| {
        project.write("people.csv", "id,name,age\nC1,Ana,41\nC2,Ben,old\nC3,Cy,7,extra\nC4,Di,9\n");
        assert_says(
            &project.fail("load people crm people.csv", 1),
            &["people.csv: line 4", "2 entities", "again is safe"],
        );
        project.write("people.csv", "id,name,age\nC1,Ana,41\nC2,Ben,old\nC3,Cy,7\n");
        assert_says(
            &project.run("load people crm people.csv --dry-run"),
            &["Would load 3 entities: 1 created"],
        );
        let summary = project.run("load people crm people.csv");
        assert_says(
            &summary,
            &["1 created, 1 unchanged, 1 quarantined", "invalid_value in `age`, such as `C2`", "\"old\""],
        );
        assert_says(
            &project.run("status"),
            &["people: 2 records, 1 quarantined", "erp: 0 links; requests: 2 ready"],
        );
        assert_says(&project.run("verify"), &["2 records", "0 faults"]);
    });
}

#[test]
fn explain_tells_an_entitys_story() {
    let project = Project::on("crosstie.db");
    project.write("crm.csv", "id,name,boss\nC1,Ana,C9\n");
    project.write("erp.csv", "id,name,age\nE1,Ana,41\nE\u{1b}[2J,Ben,old\n");
    project.run("load people crm crm.csv");
    assert!(!project.run("load people erp erp.csv").contains('\u{1b}'));
    assert_says(
        &project.run("explain people erp E1"),
        &[
            "It matched the record on name",
            "age = 41: from erp",
            "pending until `C9`",
            "crm: Its update is ready",
        ],
    );
    assert_says(
        &project.run("explain people erp E\u{1b}[2J"),
        &["has no record", "What waits in quarantine"],
    );
    assert_says(&project.fail("explain people erp E7", 1), &["no entity `E7`"]);
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    let project = Project::empty();
    assert_says(&project.fail("status", 1), &["no database crosstie.db", "crosstie apply"]);
    project.write("crosstie.yaml", &MODEL.replace("integer", "intger"));
    assert_says(&project.fail("apply", 1), &["crosstie.yaml:4:", "Did you mean \"integer\"?"]);
    assert!(!project.path("crosstie.db").exists());
    project.fail("load people", 2);

    let project = Project::on("crosstie.db");
    assert_says(&project.fail("load peple crm x.csv", 1), &["Did you mean `people`?"]);
    project.write("people.csv", "id,age\nC1,41\n");
    project.run("load people crm people.csv");
    project.write("crosstie.yaml", &MODEL.replace("age: integer, ", ""));
    assert_says(&project.fail("apply", 1), &["`age`", "--allow-data-loss"]);
    assert_eq!(project.json("apply --allow-data-loss")["version"], 2);
    assert_says(&project.run("completions bash"), &["allow-data-loss"]);
}

#[test]
fn a_backup_moves_a_hub_to_another_database() {
    Project::on_each_database(|project| {
        project.write("people.csv", "id,name\nC1,Ana\n");
        project.run("load people crm people.csv");
        project.run("backup copy.db");
        project.run("restore copy.db --db moved.db");
        assert_eq!(project.run("export people --db moved.db"), project.run("export people"));
    });
}

#[test]
fn a_column_that_is_nearly_a_field_is_pointed_out() {
    let project = Project::on("crosstie.db");
    project.write("people.csv", "id,name,name_2,boss_id\n1,Ana,Eva,\n");
    let warning = project.command("load people crm people.csv").output().unwrap().stderr;
    assert_says(&String::from_utf8(warning).unwrap(), &["`boss_id`, `name_2`", "perhaps `boss=boss_id`"]);
}
