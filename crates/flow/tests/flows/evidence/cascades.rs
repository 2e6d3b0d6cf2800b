//! A system that deletes a row's children with it.

use crosstie_flow::Options;
use crosstie_hub::{RecordAction, view::LinkView};

use super::*;
use crate::support::{assert_says, told};

const CASCADES: &str = "
    CREATE TRIGGER purchases AFTER DELETE ON person BEGIN DELETE FROM purchase WHERE buyer = old.id; END;
    CREATE TRIGGER lines AFTER DELETE ON purchase BEGIN DELETE FROM line WHERE purchase = old.id; END";

/// Ada and Bo, with a purchase each that has one line. The ERP's deletes cascade, and the CRM's do not.
fn purchases(is_required: bool, erp_script: &str) -> Scene {
    let scene = purchases_with(is_required, "", "missing: delete");
    scene.erp(erp_script);
    scene
}

fn purchases_with(is_required: bool, erp_source: &str, erp_flow: &str) -> Scene {
    purchases_under(is_required, (erp_source, erp_flow), |model| model)
}

fn purchases_under(
    is_required: bool,
    (erp_source, erp_flow): (&str, &str),
    revise: fn(String) -> String,
) -> Scene {
    let scene = Scene::new();
    let id = if erp_source.contains("contributes: false") { "TEXT" } else { "INTEGER" };
    for (file, id) in [("crm.db", "INTEGER"), ("erp.db", id)] {
        scene.sql_in(file, &PERSON.replace("id INTEGER", &format!("id {id}")));
        scene.sql_in(file, &format!("CREATE TABLE purchase (id {id} PRIMARY KEY, buyer, size)"));
        scene.sql_in(file, &format!("CREATE TABLE line (id {id} PRIMARY KEY, purchase)"));
    }
    scene.erp(CASCADES);
    let flows =
        [("people", "person"), ("purchases", "purchase"), ("lines", "line")].map(|(domain, table)| {
            format!(
            "  crm-{domain}: {{domain: {domain}, with: {{connection: crm, table: {table}, missing: delete}}}}
  erp-{domain}: {{domain: {domain}, with: {{connection: erp, table: {table}, {erp_flow}}}}}\n"
        )
        });
    scene.deploy(&revise(format!(
        r#"connections:
  crm: {{sql: {{url: "sqlite:crm.db"}}}}
  erp: {{sql: {{url: "sqlite:erp.db"}}}}
domains:
  people:
    fields: {{name: text}}
    sources: {{crm: {{channel: changed}}, erp: {{channel: changed, {erp_source}}}}}
  purchases:
    fields: {{size: integer, buyer: {{type: reference, to: people, required: {is_required}}}}}
    sources: {{crm: {{channel: changed}}, erp: {{channel: changed, {erp_source}}}}}
  lines:
    fields: {{purchase: {{type: reference, to: purchases, required: {is_required}}}}}
    sources: {{crm: {{channel: changed}}, erp: {{channel: changed, {erp_source}}}}}
flows:
{}"#,
        flows.concat()
    )));
    scene.add("crm", &["Ada", "Bo"]);
    scene.crm("INSERT INTO purchase (buyer, size) VALUES (1, 10), (2, 20); INSERT INTO line (purchase) VALUES (1), (2)");
    scene.sync();
    scene.sync();
    scene
}

impl Scene {
    /// How many people, purchases and lines there are.
    fn counts(&self, system: &str) -> String {
        let counts = ["person", "purchase", "line"].map(|table| format!("(SELECT count(*) FROM {table})"));
        self.rows_in(&format!("{system}.db"), &format!("SELECT {}", counts.join(" || ' ' || "))).concat()
    }

    fn sync_only(&self, flow: &str) -> String {
        told(&self.sync_with(&[flow], Options::default()))
    }

    fn settle_entries(&self, domain: &str, action: &EntryAction) -> usize {
        let entries =
            self.repo.quarantine().list(domain, &EntryQuery::default(), &Paging::all()).unwrap().items;
        entries.iter().for_each(|entry| drop(self.repo.quarantine().act(&entry.id, action).unwrap()));
        entries.len()
    }
}

#[test]
fn a_parent_is_not_deleted_before_its_child_has_moved_in_that_system() {
    let scene = purchases(
        true,
        "CREATE TRIGGER closed BEFORE UPDATE ON purchase BEGIN SELECT raise(ABORT, 'no'); END",
    );
    scene.crm("UPDATE purchase SET buyer = 2; DELETE FROM person WHERE id = 1");
    assert_eq!(scene.sync(), "erp-people: 1 failed; erp-purchases: 1 failed");
    assert_eq!(scene.counts("erp"), "2 2 2");

    scene.erp("DROP TRIGGER closed");
    assert_eq!(scene.sync(), "erp-people: 1 deleted; erp-purchases: 1 updated");
    assert_eq!(scene.counts("erp"), "1 2 2");
}

#[test]
fn nor_is_a_grandparent_while_the_parents_delete_waits() {
    let scene =
        purchases(true, "CREATE TRIGGER closed BEFORE UPDATE ON line BEGIN SELECT raise(ABORT, 'no'); END");
    scene.crm(
        "UPDATE line SET purchase = 2; DELETE FROM purchase WHERE id = 1; DELETE FROM person WHERE id = 1",
    );
    scene.sync();
    assert_eq!(scene.counts("erp"), "2 2 2");

    scene.erp("DROP TRIGGER closed");
    scene.sync();
    assert_eq!((scene.counts("erp"), scene.sync()), ("1 1 2".into(), String::new()));
}

#[test]
fn children_that_went_with_a_parent_which_the_hub_deleted_are_deleted_elsewhere_only_if_approved() {
    for (action, left) in [(EntryAction::Approve, "1 1 1"), (EntryAction::Reject, "1 2 2")] {
        let scene = purchases(false, "");
        scene.crm("DELETE FROM person WHERE id = 1");
        (0..3).for_each(|_| drop(scene.sync()));
        assert_eq!([scene.counts("crm"), scene.counts("erp")], ["1 2 2", "1 1 1"]);

        assert_eq!(["purchases", "lines"].map(|domain| scene.settle_entries(domain, &action)), [1, 1]);
        scene.sync();
        assert_eq!([scene.counts("crm"), scene.counts("erp")], [left; 2]);
    }
}

#[test]
fn a_restore_of_the_parent_does_not_make_their_absence_a_delete() {
    let scene = purchases(false, "");
    let ada = scene.repo.records("people").linked("crm", "1").unwrap().id;
    scene.crm("DELETE FROM person WHERE id = 1");
    scene.sync();
    scene.repo.stewardship("people").act(&ada, &RecordAction::Restore, None).unwrap();
    scene.sync();
    scene.sync();
    assert_eq!(scene.counts("crm"), "2 2 2");
}

#[test]
fn a_child_that_outlived_its_parent_is_deleted_as_any_other_row() {
    let scene = purchases(false, "DROP TRIGGER purchases");
    scene.crm("DELETE FROM person WHERE id = 1");
    scene.sync();
    scene.sync();
    scene.erp("DELETE FROM purchase WHERE id = 1");
    scene.sync();
    assert_eq!(scene.counts("crm"), "1 1 1");
}

#[test]
fn an_entry_that_is_only_closed_comes_back_and_a_rejected_one_leaves_its_own_children_in_doubt() {
    let scene = purchases(false, "");
    scene.crm("DELETE FROM person WHERE id = 1");
    scene.sync();
    for action in [EntryAction::Delete, EntryAction::Reject] {
        scene.sync_with(&["erp-purchases"], Default::default());
        assert_eq!(scene.settle_entries("purchases", &action), 1);
    }
    scene.sync_with(&["erp-purchases"], Default::default());
    scene.sync();
    scene.sync();
    assert_eq!([scene.counts("crm"), scene.counts("erp")], ["1 2 2", "1 2 1"]);
    assert_eq!(scene.settle_entries("lines", &EntryAction::Reject), 1);
}

#[test]
fn a_move_that_waits_in_quarantine_holds_the_parents_delete_and_if_that_is_forced_deletes_nothing_elsewhere()
{
    let scene = purchases(false, "UPDATE purchase SET buyer = 1, size = 'large' WHERE id = 2");
    scene.sync();
    scene.crm("DELETE FROM person WHERE id = 1");
    assert_eq!((scene.sync(), scene.counts("erp")), ("erp-people: 1 failed".into(), "2 2 2".into()));

    scene.sync_with(&["erp-people"], Options { force: true, ..Options::default() });
    (0..2).for_each(|_| drop(scene.sync()));
    assert_eq!([scene.counts("crm"), scene.counts("erp")], ["1 2 2", "1 0 0"]);
}

#[test]
fn the_id_of_a_row_that_went_with_its_parent_is_not_believed_of_another() {
    for runs in [1, 2] {
        let scene = purchases(false, "");
        scene.crm("DELETE FROM person WHERE id = 2");
        (0..runs).for_each(|_| drop(scene.sync()));
        scene.erp("INSERT INTO purchase (buyer, size) VALUES (1, 30)");
        scene.sync();
        assert_eq!(scene.rows_in("crm.db", "SELECT 'buyer ' || buyer FROM purchase"), ["buyer 1", "buyer 2"]);
    }
}

#[test]
fn a_reference_to_a_deleted_parent_does_not_pass_to_the_row_that_the_hub_next_creates_under_its_id() {
    let scene = purchases(false, "DROP TRIGGER purchases");
    scene.crm("DELETE FROM person WHERE id = 2");
    scene.sync_with(&["crm-people"], Default::default());
    scene.erp("UPDATE purchase SET buyer = 2 WHERE id = 1");
    scene.sync();
    scene.crm("INSERT INTO person (id, name) VALUES (7, 'Cy')");
    scene.sync();
    assert_eq!(scene.people("erp"), "1 Ada, 2 Cy");
    assert_eq!(scene.rows_in("crm.db", "SELECT 'bought by Cy' FROM purchase WHERE buyer = 7"), [""; 0]);
}

/// The CRM has deleted Ada with all that she bought, and only her own delete is still to reach the ERP.
fn ada_due_a_delete(is_required: bool) -> Scene {
    let scene = purchases(is_required, "");
    scene.crm(
        "DELETE FROM line WHERE id = 1; DELETE FROM purchase WHERE id = 1; DELETE FROM person WHERE id = 1",
    );
    scene.sync_with(
        &["crm-people", "crm-purchases", "crm-lines", "erp-purchases", "erp-lines"],
        Options::default(),
    );
    assert_eq!(scene.counts("erp"), "2 1 1");
    scene
}

#[test]
fn a_parents_flow_that_runs_alone_has_the_children_read_before_it_deletes() {
    for (is_required, told, left) in [(true, "1 failed", "2 1 1"), (false, "1 deleted", "1 0 0")] {
        let scene = ada_due_a_delete(is_required);
        scene.erp("UPDATE purchase SET buyer = 1");
        assert_eq!(scene.sync_only("erp-people"), format!("erp-people: {told}"));
        (0..2).for_each(|_| drop(scene.sync()));
        assert_eq!([scene.counts("crm"), scene.counts("erp")], ["1 1 1", left]);
    }
}

#[test]
fn that_read_moves_no_schedule_and_is_given_none_of_the_runs_options() {
    let scene = ada_due_a_delete(true);
    let started_at = || scene.repo.flows().store("erp-lines").unwrap().state().unwrap().started_at;
    let before = started_at();
    scene.erp("DELETE FROM line");
    let report = scene.sync_with(&["erp-people"], Options { allow_mass_delete: true, force: false });
    assert_says(&told(&report), &["its deletes wait until `erp-lines` has been read", "--allow-mass-delete"]);
    assert_eq!((scene.counts("erp"), started_at()), ("2 1 0".into(), before));
}

#[test]
fn a_parent_is_not_deleted_while_its_children_cannot_be_read() {
    let scene = ada_due_a_delete(true);
    scene.erp("ALTER TABLE purchase RENAME TO away");
    assert_says(&scene.sync_only("erp-people"), &["its deletes wait until `erp-purchases` has been read"]);
    scene.erp("ALTER TABLE away RENAME TO purchase");
    assert_eq!(scene.sync_only("erp-people"), "erp-people: 1 deleted");
}

#[test]
fn nor_while_a_row_that_the_hub_could_not_take_in_depends_on_it() {
    let scene = ada_due_a_delete(false);
    scene.erp("INSERT INTO purchase VALUES (7, 1, 'large')");
    assert_eq!(scene.sync(), "erp-people: 1 failed");
    assert_says(&scene.reason("erp-people"), &["the row `7` of `erp-purchases` depends on it"]);
    scene.erp("UPDATE purchase SET buyer = 2 WHERE id = 7");
    assert_eq!(scene.sync(), "erp-people: 1 deleted");
}

#[test]
fn a_system_that_only_receives_gets_the_children_again() {
    let scene = purchases_with(false, "contributes: false", "");
    scene.crm("DELETE FROM person WHERE id = 1");
    scene.sync();
    assert_eq!((scene.counts("erp"), scene.sync()), ("1 2 2".into(), String::new()));
}

#[test]
fn a_flow_that_follows_no_deletes_reports_the_children_that_went_with_a_parent() {
    let scene = purchases_with(false, "", "");
    scene.erp("DELETE FROM line WHERE id = 2");
    scene.crm("DELETE FROM person WHERE id = 1");
    scene.sync();
    (0..2).for_each(|_| assert_eq!(scene.sync(), "erp-purchases: 1 failed; erp-lines: 1 failed"));
    assert_says(&scene.reason("erp-purchases"), &["may have deleted it with that one", "Unlink"]);

    for domain in ["purchases", "lines"] {
        let record = scene.repo.records(domain).linked("erp", "1").unwrap().id;
        let unlink = RecordAction::Unlink(LinkView { source: "erp".into(), entity_id: "1".into() });
        scene.repo.stewardship(domain).act(&record, &unlink, None).unwrap();
    }
    assert_eq!(scene.sync(), "erp-purchases: 1 created; erp-lines: 1 created");
    assert_eq!((scene.counts("crm"), scene.sync()), ("1 2 2".into(), String::new()));
}

#[test]
fn a_restored_child_whose_parents_id_has_changed_hands_is_listed() {
    let scene = purchases(false, "");
    let purchase = scene.repo.records("purchases").linked("crm", "2").unwrap().id;
    scene.crm("CREATE TRIGGER kept BEFORE DELETE ON purchase BEGIN SELECT raise(ABORT, 'no'); END");
    scene.repo.stewardship("purchases").act(&purchase, &RecordAction::EndDate, None).unwrap();
    scene.crm("DELETE FROM person WHERE id = 2");
    scene.sync();
    scene.add("crm", &["Cy"]);
    scene.sync();
    scene.repo.stewardship("purchases").act(&purchase, &RecordAction::Restore, None).unwrap();
    let conflicts = scene.repo.records("purchases").conflicts(&Paging::all()).unwrap().items;
    let cy = scene.repo.records("people").linked("crm", "2").unwrap().id;
    assert_eq!(conflicts.iter().map(|one| &one.replaced.value["record"]).collect::<Vec<_>>(), [&cy]);
}

#[test]
fn a_quarantined_row_that_has_since_been_deleted_holds_nothing() {
    let scene = purchases_with(false, "", "");
    scene.erp("INSERT INTO purchase VALUES (7, 1, 'large')");
    scene.crm("DELETE FROM person WHERE id = 1");
    assert_eq!(scene.sync(), "erp-people: 1 failed");
    scene.erp("DELETE FROM purchase WHERE id = 7");
    assert_eq!(scene.sync_only("erp-people"), "erp-people: 1 deleted");
}

#[test]
fn a_row_that_is_sent_no_deletes_holds_its_ancestors() {
    for (erp_source, erp_flow) in [("", "missing: delete"), ("contributes: false", "")] {
        let keep_lines = |model: String| {
            model.replace("}}\nflows:", "deletes: false}}\nflows:").replace("falsedeletes", "false, deletes")
        };
        let scene = purchases_under(true, (erp_source, erp_flow), keep_lines);
        scene.crm("DELETE FROM line WHERE id = 1; DELETE FROM purchase WHERE id = 1; DELETE FROM person WHERE id = 1");
        assert_eq!(scene.sync(), "erp-people: 1 failed; erp-purchases: 1 failed");
        assert_says(&scene.reason("erp-people"), &["of `erp-lines` depends on it", "is sent no deletes"]);

        scene.erp("DELETE FROM line WHERE rowid = 1");
        assert_eq!(scene.sync(), "erp-people: 1 deleted; erp-purchases: 1 deleted");
    }
}

#[test]
fn a_move_that_a_ranking_refused_holds_the_parent_until_it_has_been_undone() {
    let rank =
        |model: String| model.replace("  purchases:\n", "  purchases:\n    rankings: {buyer: [crm, erp]}\n");
    let scene = purchases_under(true, ("", "missing: delete"), rank);
    scene.crm("DELETE FROM line WHERE id = 1; DELETE FROM purchase WHERE id = 1");
    scene.sync();
    scene.erp("UPDATE purchase SET buyer = 1");
    scene.crm("DELETE FROM person WHERE id = 1");
    scene.sync_with(&["crm-people", "erp-people"], Options::default());
    assert_eq!(scene.counts("erp"), "2 1 1");
    assert_eq!(scene.sync(), "erp-people: 1 deleted; erp-purchases: 1 updated");
}

#[test]
fn a_purge_of_the_parent_leaves_its_children_as_safe_as_they_were() {
    for (is_required, left) in [(true, "2 2 2"), (false, "1 2 2")] {
        let scene = purchases_with(is_required, "contributes: false", "");
        let ada = scene.repo.records("people").linked("crm", "1").unwrap().id;
        scene.crm("DELETE FROM person WHERE id = 1");
        scene.sync_only("crm-people");
        scene.repo.stewardship("people").act(&ada, &RecordAction::Purge, None).unwrap();
        scene.sync();
        assert_eq!(scene.counts("erp"), left);

        scene.crm("UPDATE purchase SET buyer = 2");
        scene.sync();
        assert_eq!((scene.counts("erp"), scene.sync()), ("1 2 2".into(), String::new()));
    }
}

#[test]
fn a_reference_in_an_invalid_list_holds_its_parent_too() {
    let listed = |model: String| model.replace("to: people,", "to: people, list: true,");
    let scene = purchases_under(false, ("", "missing: delete"), listed);
    scene.erp(r#"INSERT INTO purchase VALUES (7, '["1", {"no": "ID"}]', 1)"#);
    scene.crm("DELETE FROM person WHERE id = 1");
    assert_eq!(scene.sync(), "erp-people: 1 failed");
}

#[test]
fn a_kept_row_that_has_been_moved_holds_its_old_parent_no_more() {
    let keep_lines = |model: String| model.replace("}}\nflows:", "deletes: false}}\nflows:");
    let scene = purchases_under(true, ("", "missing: delete"), keep_lines);
    scene.crm("DELETE FROM line WHERE id = 1; DELETE FROM purchase WHERE id = 1");
    assert_eq!(scene.sync(), "erp-purchases: 1 failed");
    scene.erp("UPDATE line SET purchase = 2");
    assert_eq!(scene.sync(), "erp-purchases: 1 deleted");
}

#[test]
fn a_mirrors_row_that_kept_an_earlier_parent_comes_back_after_that_ones_delete() {
    let scene = purchases_with(false, "contributes: false", "");
    scene.add("crm", &["Cy"]);
    scene.sync();
    scene.crm("UPDATE purchase SET buyer = 3 WHERE id = 1; DELETE FROM person WHERE id = 3");
    scene.sync_with(&["crm-purchases"], Options::default());
    scene.sync();
    scene.crm("DELETE FROM person WHERE id = 1");
    scene.sync();
    assert_eq!(scene.counts("erp"), "1 2 2");
}
