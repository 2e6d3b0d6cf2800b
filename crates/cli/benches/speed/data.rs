//! Contacts of random text, each of which refers to an account.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    ops::Range,
    path::Path,
};

use anyhow::Result;

use crate::program::{FIELDS, noise};

const ACCOUNTS: usize = 10_000;

/// Its ID in the CRM, and its fields.
pub fn contact(number: usize) -> Vec<(&'static str, String)> {
    let fields = ["id"].into_iter().chain(FIELDS.split(',')).map(|field| (field, noise((field, number))));
    fields.chain([("account", noise(number * 7919 % ACCOUNTS))]).collect()
}

pub fn write_csv(file: &Path, header: &str, rows: impl Iterator<Item = String>) -> Result<()> {
    let mut file = BufWriter::new(File::create(file)?);
    [header.into()].into_iter().chain(rows).try_for_each(|row| writeln!(file, "{row}"))?;
    Ok(file.flush()?)
}

pub fn write_crm(file: &Path, numbers: Range<usize>) -> Result<()> {
    let row = |number| contact(number).into_iter().map(|(_, value)| value).collect::<Vec<_>>().join(",");
    write_csv(file, &format!("id,{FIELDS},account"), numbers.map(row))
}

/// The ERP has the same people under other IDs, and knows no accounts.
pub fn write_contacts(folder: &Path, rows: usize) -> Result<()> {
    let sources = "{crm: {channel: changed}, erp: {channel: changed}, shop: {channel: changed}}";
    let fields: String = FIELDS.split(',').map(|field| format!("{field}: text, ")).collect();
    let model = format!(
        "domains:
          accounts: {{fields: {{name: text}}, sources: {sources}}}
          contacts:
            fields: {{{fields}account: {{type: reference, to: accounts}}}}
            match: [[email], [last, postcode]]
            sources: {sources}"
    );
    fs::write(folder.join("crosstie.yaml"), model)?;
    write_csv(
        &folder.join("accounts.csv"),
        "id,name",
        (0..ACCOUNTS).map(|number| format!("{},Account {number}", noise(number))),
    )?;
    write_crm(&folder.join("crm.csv"), 0..rows)?;
    let values = |number| FIELDS.split(',').map(|field| noise((field, number))).collect::<Vec<_>>().join(",");
    write_csv(
        &folder.join("erp.csv"),
        &format!("id,{FIELDS}"),
        (0..rows).map(|number| format!("{},{}", noise(("erp", number)), values(number))),
    )
}
