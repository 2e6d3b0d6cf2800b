//! The demo's story. It keeps two SQLite databases in step, with an ordinary model and an ordinary `sync`.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use crosstie_examples::crm_erp;
use crosstie_flow::Runner;
use crosstie_hub::{Deploy, Repo};
use rusqlite::Connection;

use crate::commands::{explain, sync::summary};

const MODEL: &str = crm_erp::MODEL.text;

/// Each system's name, what it starts with, and a query that shows its contacts with their accounts.
const SYSTEMS: [(&str, &str, &str); 2] = [
    (
        "crm",
        crm_erp::CRM.text,
        "SELECT format('%-3s %-18s %-9s %s', c.id, email, phone, name) FROM contact c JOIN account a ON a.id = account_id ORDER BY email",
    ),
    (
        "erp",
        crm_erp::ERP.text,
        "SELECT format('%-3s %-18s %-9s %s', person_no, mail, tel, title) FROM person JOIN customer USING (customer_no) ORDER BY mail",
    ),
];

const EDITS: [(&str, &str); 3] = [
    ("crm", "UPDATE contact SET phone = '555-0199' WHERE id = 1"),
    ("erp", "UPDATE customer SET title = 'Acme Holdings' WHERE customer_no = 501"),
    ("erp", "DELETE FROM person WHERE mail = 'desk@cedar.example'"),
];

struct Story<'d> {
    folder: &'d Path,
    repo: &'d Repo,
    transcript: Vec<String>,
}

/// Returns the lines that say what happened.
pub fn play(folder: &Path, repo: &Repo) -> Result<Vec<String>> {
    fs::write(folder.join("crosstie.yaml"), MODEL)?;
    repo.deployer().in_folder(Some(folder)).deploy(MODEL, Deploy::default())?;
    let mut story = Story { folder, repo, transcript: Vec::new() };
    for (system, script, _) in SYSTEMS {
        story.open(system)?.execute_batch(script)?;
    }
    story.step("1. A CRM and an ERP are two SQLite databases, with their own IDs, names and gaps.");
    story.show_contacts()?;
    story.step("2. `crosstie sync` links what both have, and gives each what it lacks, accounts first.");
    story.sync()?;
    story.show_contacts()?;
    story.step("3. People edit both, and the next sync carries each edit across.");
    for (system, edit) in EDITS {
        story.open(system)?.execute(edit, [])?;
        story.transcript.push(format!("   {system}> {edit}"));
    }
    story.sync()?;
    story.show_contacts()?;
    story.step("4. One more sync writes nothing: the hub knows its own echoes.");
    story.sync()?;
    story.step("5. `crosstie explain contacts crm 1` tells one contact's story.");
    story.add_lines(explain::lines(&story.repo.records("contacts").explain("crm", "1")?));
    story.step(&format!("The model, the hub and both databases are in {}.", folder.display()));
    story
        .transcript
        .push("There, edit crm.db or erp.db, and try `crosstie sync --dry-run` and `crosstie sync`.".into());
    Ok(story.transcript)
}

impl Story<'_> {
    fn open(&self, system: &str) -> Result<Connection> {
        Ok(Connection::open(self.folder.join(format!("{system}.db")))?)
    }

    fn step(&mut self, heading: &str) {
        self.transcript.extend((!self.transcript.is_empty()).then(String::new));
        self.transcript.push(heading.into());
    }

    fn add_lines(&mut self, lines: Vec<String>) {
        self.transcript.extend(lines.iter().map(|line| format!("   {line}")));
    }

    fn sync(&mut self) -> Result<()> {
        let report = Runner::default().sync(self.repo, &[], Default::default(), &|_| ())?;
        ensure!(!report.has_failed(), "the demo's sync failed: {report:?}");
        self.add_lines(summary(&report));
        Ok(())
    }

    fn show_contacts(&mut self) -> Result<()> {
        for (system, _, query) in SYSTEMS {
            let rows = self
                .open(system)?
                .prepare(query)?
                .query_map([], |row| row.get(0))?
                .collect::<Result<Vec<String>, _>>()?;
            self.add_lines(rows.iter().map(|row| format!("{system} | {row}")).collect());
        }
        Ok(())
    }
}
