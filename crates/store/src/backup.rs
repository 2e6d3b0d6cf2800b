//! A backup is a SQLite database, whichever kind it was taken from. It can be opened as it is, and
//! it needs no format or migrations of its own.

use std::path::Path;

use crosstie_draft::{Draft, Readers, folder_of};

use crate::{
    Lock, LockWait, Result, Store, StoreError, Transaction,
    backend::{Access, Backend, Session, Sqlite},
    cell::Row,
    schema::{self, SCHEMA_VERSION, TABLES, Table, list, names},
};

/// Changes a copy, in the transaction that writes it.
type Adjust<'a> = &'a dyn Fn(&mut Transaction<'_>) -> Result<()>;

impl Store {
    /// Writes one snapshot to a new file, while others go on writing. Returns the number of rows.
    pub fn back_up(&self, file: &Path, adjust: Adjust) -> Result<u64> {
        let refused = |cause: &dyn std::fmt::Display| {
            StoreError::Backup(format!(
                "cannot write the backup {}: {cause}. Choose another name",
                file.display()
            ))
        };
        if file.exists() {
            return Err(refused(&"it already exists"));
        }
        // SQLite needs a name to open a file, but not to go on writing it. Without one, an interrupted backup
        // leaves no copy of the data behind.
        let named = tempfile::NamedTempFile::with_prefix_in(".backup", folder_of(file));
        let (mut written, name) = named.map_err(|error| refused(&error))?.into_parts();
        let backup = Self::migrated(Box::new(Sqlite::NewBackup(name.to_path_buf())))?;
        std::fs::remove_file(&name).ok();
        let rows = self.copy_into(backup.write()?, adjust)?;
        drop(backup);
        let draft = Draft::new(file, Readers::OwnerOnly).map_err(|error| refused(&error))?;
        let copied = std::io::copy(&mut written, &mut draft.file());
        copied.and_then(|_| draft.create()).map_err(|error| refused(&error))?;
        Ok(rows)
    }

    /// One snapshot, in a database that no other process can open and that ends with this one.
    pub fn scratch_copy(&self) -> Result<Self> {
        let scratch = Self::migrated(Box::new(Sqlite::Scratch(Default::default())))?;
        self.copy_into(scratch.write()?, &|_| Ok(()))?;
        Ok(scratch)
    }

    fn copy_into(&self, mut target: Transaction<'_>, adjust: Adjust) -> Result<u64> {
        let rows = copy(self.read()?.session()?, &mut target)?;
        adjust(&mut target)?;
        target.commit().map(|()| rows)
    }

    /// Loads a backup into this database, which must hold no repository. Returns the number of rows.
    pub fn restore(&self, file: &Path, adjust: Adjust) -> Result<u64> {
        let refused = |cause: &str| StoreError::Backup(format!("cannot restore {}: {cause}", file.display()));
        if !file.is_file() {
            return Err(refused("there is no such file"));
        }
        let mut backup = match open_backup(file) {
            Ok(Some(backup)) => backup,
            Ok(None) | Err(StoreError::Damaged(_)) => {
                return Err(refused("it is not a whole backup. Use a file that `crosstie backup` wrote"));
            }
            Err(other) => return Err(other),
        };
        let mut target = self.write()?;
        target.lock(Lock::Schema, LockWait::Forever)?;
        if !target.repository_names()?.is_empty() {
            return Err(refused("the database already holds data. Name a new, empty one with --db"));
        }
        // A server that has run on the empty database has made a token, whose name the backup may have too.
        target.execute("DELETE FROM token", &[])?;
        target.execute("DELETE FROM audit", &[])?;
        let rows = copy(&mut *backup, &mut target)?;
        target.session()?.note_restored_ids()?;
        adjust(&mut target)?;
        target.commit()?;
        Ok(rows)
    }
}

/// None if it is not whole.
fn open_backup(file: &Path) -> Result<Option<Box<dyn Session>>> {
    let mut backup = Sqlite::Backup(file.into()).connect()?;
    backup.begin(Access::Read)?;
    let is_whole =
        schema::stored_version(&mut *backup)? == SCHEMA_VERSION && backup.integrity_faults()?.is_empty();
    Ok(is_whole.then_some(backup))
}

fn copy(source: &mut dyn Session, target: &mut Transaction<'_>) -> Result<u64> {
    let mut copied = 0;
    for table in TABLES {
        let mut last_key = Row::new();
        loop {
            let rows = source.query(&page_of(table, &last_key), &last_key)?;
            let Some(last) = rows.last() else { break };
            last_key = last[..table.key.len()].to_vec();
            copied += rows.len() as u64;
            target.put(table, rows)?;
        }
    }
    Ok(copied)
}

fn page_of(table: &Table, last_key: &Row) -> String {
    let key = names(table.key);
    let marks = list(table.key, |number, _| format!("?{number}"), ", ");
    let after = if last_key.is_empty() { String::new() } else { format!("WHERE ({key}) > ({marks})") };
    // One row of these holds hundreds of entities.
    let is_bulky =
        [schema::INPUT, schema::RESULT, schema::DELIVERY].iter().any(|bulky| bulky.name == table.name);
    format!("SELECT * FROM {} {after} ORDER BY {key} LIMIT {}", table.name, if is_bulky { 16 } else { 2000 })
}
