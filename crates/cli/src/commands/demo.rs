//! Keeps two pretend systems in step, by the same calls that a real integration makes.

use std::{convert::Infallible, fs, path::Path};

use anyhow::Result;
use crosstie_connect::files::{CsvColumn, CsvWriter, EntityReader, Formulas, Input, ReadOptions};
use crosstie_hub::{
    Acknowledgement, Deploy, Hub, LoadMode, Options, Repo, RequestResult,
    view::{JsonFields, RequestView},
};
use serde_json::{Value as Json, json};

use super::{explain, load::summary};
use crate::{arguments::Global, output::counted};

const MODEL: &str = include_str!("../../demo/crosstie.yaml");

/// In the order in which they arrive: each system's contacts before its accounts.
const TABLES: [(&str, &str, &str); 4] = [
    ("crm", "contacts", include_str!("../../demo/crm-contacts.csv")),
    ("erp", "contacts", include_str!("../../demo/erp-contacts.csv")),
    ("crm", "accounts", include_str!("../../demo/crm-accounts.csv")),
    ("erp", "accounts", include_str!("../../demo/erp-accounts.csv")),
];

/// One system's copy of one domain.
struct Table {
    system: &'static str,
    domain: &'static str,
    rows: Vec<JsonFields>,
}

pub fn run(global: &Global) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("crosstie-demo-").tempdir()?.keep();
    fs::write(folder.join("crosstie.yaml"), MODEL)?;
    let repo = Hub::open(&folder.join("crosstie.db").to_string_lossy(), Options::default())?.repo("main");
    repo.deploy(MODEL, Deploy::default())?;
    let mut tables = TABLES.iter().map(|table| Table::read(&repo, table)).collect::<Result<Vec<_>>>()?;

    let mut told =
        vec!["1. A CRM and an ERP send their contacts first, and their accounts after.".to_string()];
    for table in &tables {
        told.extend(table.send(&repo)?);
        let pending = repo.status()?.domains["contacts"].pending_references;
        told.push(format!("     {} for an account.", counted(pending, "contact waits", "contacts wait")));
    }
    told.extend([
        "".into(),
        "2. Each fetches what it lacks. A contact is held until its account is there.".into(),
    ]);
    loop {
        let before = told.len();
        for table in &mut tables {
            told.extend(table.receive(&repo)?);
        }
        if told.len() == before {
            break;
        }
    }
    told.extend([
        "".into(),
        "3. Both send everything again. The hub knows its own echoes, so traffic ends.".into(),
    ]);
    for table in &mut tables {
        told.extend(table.send(&repo)?);
        told.extend(table.receive(&repo)?);
        table.save(&folder)?;
    }
    told.extend(["".into(), "4. `crosstie explain contacts crm C2` tells one contact's story.".into()]);
    told.extend(
        explain::lines(&repo.explain("contacts", "crm", "C2")?).iter().map(|line| format!("   {line}")),
    );
    told.extend([
        "".into(),
        format!("The model, the hub and both systems' tables are in {}.", folder.display()),
    ]);
    told.push("There, try `crosstie status`, `crosstie export contacts` or `crosstie serve`.".into());
    global.print(&json!({"folder": folder, "status": repo.status()?}), |_| told)
}

impl Table {
    fn read(
        repo: &Repo,
        &(system, domain, csv): &(&'static str, &'static str, &'static str),
    ) -> Result<Self> {
        let reader = EntityReader::open(
            Input::stream(csv.as_bytes()),
            repo.model()?.domain(domain)?,
            &ReadOptions::default(),
        )?;
        let rows = reader.map(|entity| Ok(serde_json::from_value(entity?.to_json())?));
        Ok(Self { system, domain, rows: rows.collect::<Result<_>>()? })
    }

    fn send(&self, repo: &Repo) -> Result<Vec<String>> {
        let entities = self.rows.iter().map(|row| Ok::<_, Infallible>(row.clone().into()));
        let report = repo.load((self.domain, self.system), entities, LoadMode::Commit, &mut |_| ())?.report;
        let lines = summary(&report, LoadMode::Commit).into_iter();
        Ok(lines.map(|line| format!("   {} {}: {line}", self.system, self.domain)).collect())
    }

    /// Fetches one delivery, writes it and acknowledges it.
    fn receive(&mut self, repo: &Repo) -> Result<Vec<String>> {
        let fetched = repo.fetch(self.domain, self.system, 200)?;
        let Some(delivery) = fetched.delivery else { return Ok(Vec::new()) };
        let (results, lines) = fetched.requests.into_iter().map(|request| self.write(request)).unzip();
        repo.acknowledge(self.domain, self.system, Acknowledgement { delivery, results })?;
        repo.settle()?;
        Ok(lines)
    }

    fn write(&mut self, request: RequestView) -> (RequestResult, String) {
        let id = Json::from(
            request.entity_id.unwrap_or_else(|| format!("{}-{}", self.system, self.rows.len() + 1)),
        );
        let line = format!(
            "   {} {}: {} {id} {}",
            self.system,
            self.domain,
            request.op,
            Json::from(request.fields.clone())
        );
        let place = self.rows.iter().position(|row| row["id"] == id).unwrap_or_else(|| {
            self.rows.push(JsonFields::from_iter([("id".into(), id.clone())]));
            self.rows.len() - 1
        });
        self.rows[place].extend(request.fields);
        (RequestResult { key: request.key, entity_id: Some(id), ..RequestResult::default() }, line)
    }

    fn save(&self, folder: &Path) -> Result<()> {
        let names: Vec<_> = self.rows.iter().take(1).flat_map(JsonFields::keys).collect();
        let file = fs::File::create(folder.join(format!("{}-{}.csv", self.system, self.domain)))?;
        let mut writer =
            CsvWriter::new(file, names.iter().copied().map(CsvColumn::text).collect(), Formulas::Escape)?;
        for row in &self.rows {
            writer.write_row(names.iter().map(|&name| row.get(name).unwrap_or(&Json::Null)))?;
        }
        Ok(writer.finish().map(drop)?)
    }
}
