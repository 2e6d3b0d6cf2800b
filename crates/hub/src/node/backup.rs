//! Copies of the whole database: backups, and scratch copies to try things on.

use std::{path::Path, sync::Arc};

use crosstie_engine::Facts;
use crosstie_store::{StoreError, Transaction};

use super::Hub;
use crate::Result;

impl Hub {
    /// Returns the number of rows copied.
    pub fn back_up(&self, file: &Path) -> Result<u64> {
        Ok(self.0.store.back_up(file, &|copy| self.start_new_id_ranges(copy))?)
    }

    /// Returns the number of rows copied.
    pub fn restore(&self, file: &Path) -> Result<u64> {
        let rows = self.0.store.restore(file, &|copy| self.start_new_id_ranges(copy))?;
        self.upgrade().map(|()| rows)
    }

    /// Keeps a copy from giving out the same IDs as its original goes on to give. A backup needs this too, since it can
    /// be opened as it is.
    fn start_new_id_ranges(&self, copy: &mut Transaction<'_>) -> Result<(), StoreError> {
        for domain in copy.domain_tags()? {
            let mut ledger = copy.ledger(domain).map_err(|fault| StoreError::Damaged(fault.to_string()))?;
            ledger.note_restore(self.now(), self.random());
            copy.put_ledger(domain, &ledger)?;
        }
        Ok(())
    }

    /// A copy to try things on. It leaves nothing behind, however the process ends.
    pub fn scratch_copy(&self) -> Result<Self> {
        Ok(Self::over(Arc::new(self.0.store.scratch_copy()?), self.options().clone()))
    }
}
