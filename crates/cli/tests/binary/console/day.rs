//! A steward works through the demo's wholesaler. What they do is checked in the ERP's and the CRM's own tables.

use std::path::PathBuf;

use rusqlite::Connection;

use super::browser::{Browser, ENTER};
use crate::support::{Node, Project, eventually};

struct Desk {
    browser: Browser,
    node: Node,
    project: Project,
    /// Where the wholesaler's systems are.
    folder: PathBuf,
}

impl Desk {
    /// Follows the demo's link, and signs in.
    fn sit_down() -> Option<Self> {
        let (browser, project) = (Browser::launch()?, Project::empty());
        let node = project.start(project.command("demo --listen 127.0.0.1:0"));
        let said = |part| node.log().split_whitespace().find(|word| word.contains(part)).unwrap().to_string();
        let folder = PathBuf::from(said("fair.csv")).parent().unwrap().into();
        browser.open(&said("#token="));
        browser.click("Sign in");
        Some(Self { browser, node, project, folder })
    }

    fn open(&self, page: &str) {
        self.browser.open(&format!("{}/console/wholesale/{page}", self.node.client.0));
    }

    fn system(&self, name: &str) -> Connection {
        Connection::open(self.folder.join(format!("{name}.db"))).unwrap()
    }

    fn run(&self, flow: &str) {
        self.open(&format!("flows/{flow}"));
        self.browser.click("Run now");
    }

    #[track_caller]
    fn comes_to_hold(&self, system: &str, query: &str, value: &str) {
        let read = || self.system(system).query_row(query, [], |row| row.get::<_, String>(0)).ok();
        eventually(|| read().filter(|held| held == value));
    }

    fn open_account(&self, name: &str) {
        self.open("records/accounts");
        self.browser.fill("q", name);
        self.browser.click("Search");
        self.browser.leaving(|| self.browser.press(&['j', ENTER]));
    }
}

#[test]
fn a_duplicate_is_linked_by_keyboard_and_what_waited_for_it_goes_on() {
    let Some(desk) = Desk::sit_down() else { return };
    let browser = &desk.browser;
    browser.sees(&["Quarantined 5", "Held 2", "Pending 1"]);
    browser.click("Quarantine");
    browser.sees(&["Possible duplicate 1"]);
    desk.open("quarantine/accounts?cause=possible_duplicate");
    browser.leaving(|| browser.press(&['j', ENTER]));
    browser.sees(&["Birch Catering GmbH", "Candidate: Birch Catering", "Bremen (differs)"]);

    browser.leaving(|| browser.press(&['1', ENTER]));
    browser.sees(&["Linked: crm 6"]);
    browser.click("Overview");
    browser.sees(&["Quarantined 4", "Held 1", "Pending 0"]);

    desk.run("erp-contacts");
    desk.comes_to_hold(
        "erp",
        "SELECT vat_no FROM person JOIN customer USING (customer_no) WHERE mail = 'events@birch.example'",
        "DE2203",
    );
    desk.comes_to_hold("erp", "SELECT format('%d', count(*)) FROM customer WHERE vat_no = 'DE2203'", "1");
}

#[test]
fn a_held_request_is_followed_to_its_root_cause_and_that_is_put_right() {
    let Some(desk) = Desk::sit_down() else { return };
    let browser = &desk.browser;
    browser.click("Held");
    browser.sees(&[
        "Linden head office",
        "Root cause: Record Linden Canteens: Its create failed",
        "customer.vat_no",
    ]);
    assert_eq!(
        browser.confirm_beside("Birch events team", "Drop"),
        "Send nothing until the record changes again?"
    );
    browser.sees(&["Dropped: 1 request to erp", "Held 1"]);

    browser.click("Linden Canteens");
    browser.click("Edit");
    browser.fill("field.vat_no", "AT4242");
    browser.fill("field.credit_limit", "a lot");
    browser.click("Preview");
    browser.sees(&["\"a lot\" is not a number"]);
    assert_eq!(
        [browser.value_of("field.vat_no"), browser.value_of("field.credit_limit")],
        ["AT4242", "a lot"]
    );
    browser.fill("field.credit_limit", "5000");
    browser.click("Preview");
    browser.sees(&["What will be sent where", "crm 7 update ready", "erp create ready"]);
    browser.click("Save");
    browser.sees(&["AT4242 Set by a steward"]);

    desk.run("erp-accounts");
    desk.comes_to_hold("erp", "SELECT title FROM customer WHERE vat_no = 'AT4242'", "Linden Canteens");
    desk.run("erp-contacts");
    desk.comes_to_hold(
        "erp",
        "SELECT vat_no FROM person JOIN customer USING (customer_no) WHERE mail = 'office@linden.example'",
        "AT4242",
    );
}

#[test]
fn two_records_are_merged_and_split_again() {
    let Some(desk) = Desk::sit_down() else { return };
    let browser = &desk.browser;
    desk.open_account("Rowan ApS");
    browser.click("Merge");
    browser.fill("from", "rowan");
    browser.click("Find");
    browser.click_beside("crm 10", "Compare");
    browser.sees(&["DK3211 (differs)", "What will be sent where", "crm 10 update ready"]);
    browser.click("Merge");
    browser.sees(&["Merged.", "crm 10", "erp 503", "Rowan reservations", "Rowan accounts"]);

    browser.click("Split");
    browser.tick("crm 10");
    browser.tick("erp 509");
    browser.sees(&["The new record", "DK3211 (differs)"]);
    browser.click("Split");
    browser.sees(&["This is the new record", "DK3211", "Rowan reservations"]);
    assert!(!browser.text().contains("Rowan accounts"));
    desk.open("audit");
    browser.sees(&["admin split", "admin merge"]);
}

#[test]
fn a_file_is_mapped_staged_and_committed() {
    let Some(desk) = Desk::sit_down() else { return };
    let browser = &desk.browser;
    browser.click("Load a file");
    browser.choose("target", "contacts/fair");
    browser.fill("file", desk.folder.join("fair.csv").to_str().unwrap());
    browser.comes_to_see("Say which column feeds each field");
    assert_eq!(browser.value_of("column.email"), "E-mail");
    for (field, column) in [("id", "Badge"), ("name", "Desk"), ("phone", "Telephone")] {
        browser.choose(&format!("column.{field}"), column);
    }
    browser.click("See what it would do");
    browser.sees(&["2 created", "1 linked", "1 quarantined", "The email address has no @"]);
    desk.open("records/contacts?q=poplar");
    browser.sees(&["Nothing matches"]);

    browser.click("Load a file");
    browser.leaving(|| browser.press(&['j', ENTER]));
    browser.click("Commit");
    browser.comes_to_see("Poplar Coffee buying");
    desk.run("crm-contacts");
    desk.comes_to_hold("crm", "SELECT phone FROM contact WHERE email = 'buying@poplar.example'", "555-0151");
}

#[test]
fn entries_are_resolved_in_bulk_and_the_overview_follows_by_itself() {
    let Some(desk) = Desk::sit_down() else { return };
    let browser = &desk.browser;
    desk.open("quarantine/accounts?cause=approval_required");
    browser.leaving(|| browser.press(&['j', 'x', 'a', ENTER]));
    browser.sees(&["Approved: 1 entry"]);
    desk.open("quarantine/accounts");
    browser.choose("scope", "all");
    browser.click("Dismiss");
    browser.click("Yes, all of them");
    browser.sees(&["Dismissed: 3 entries"]);

    browser.click("Overview");
    browser.sees(&["Conflicts 1"]);
    let hub = format!("--db {}/../crosstie.db --repo wholesale", desk.folder.display());
    let conflicts = desk.project.json(&format!("conflicts list contacts {hub}"));
    desk.project
        .run(&format!("conflicts dismiss contacts {} {hub}", conflicts["items"][0]["id"].as_str().unwrap()));
    browser.comes_to_see("Conflicts 0");
}

#[test]
fn markup_in_a_value_is_inert() {
    const MARKUP: &str = r#"'"></title></textarea><img class=planted src=x onerror="window.ran=1"><script class=planted>window.ran=1</script>"#;
    let Some(desk) = Desk::sit_down() else { return };
    let (browser, crm) = (&desk.browser, desk.system("crm"));
    crm.execute("INSERT INTO account (name, city) VALUES (?1 || ' Zebra', ?1)", [MARKUP]).unwrap();
    crm.execute("INSERT INTO account (name, credit_limit) VALUES (?1, ?1)", [MARKUP]).unwrap();
    desk.run("crm-accounts");
    desk.open("quarantine");
    browser.comes_to_see("Invalid value 2");
    let is_inert = || {
        let shown = "document.title + document.body.innerText + [...document.querySelectorAll('input')].map(box => box.value)";
        assert!(
            browser.evaluate(shown).as_str().unwrap().contains("<img class=planted"),
            "{}",
            browser.text()
        );
        assert_eq!(browser.evaluate("!window.ran && !document.querySelector('.planted')"), true);
    };
    desk.open("records/accounts");
    browser.fill("q", MARKUP);
    browser.click("Search");
    is_inert();
    desk.open_account("Zebra");
    is_inert();
    browser.click("Edit");
    assert_eq!(browser.value_of("field.city"), MARKUP);
    browser.fill("field.vat_no", MARKUP);
    browser.click("Preview");
    is_inert();
    desk.open("quarantine/accounts?cause=invalid_value");
    is_inert();
    browser.leaving(|| browser.press(&['j', 'j', ENTER]));
    is_inert();

    // Were some to get through, the security policy would still not run it.
    browser.evaluate(
        "document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))",
    );
    assert_eq!(browser.evaluate("window.ran === undefined"), true);
}
