//! Removes the oldest rows of the logs. Each call takes up to `limit`, and says how many it removed.

use crosstie_engine::Entry;
use crosstie_model::{DeliveryId, DomainId, EntryId, Moment};

use super::{AuditEntry, EntryFilter};
use crate::{
    Result, Transaction,
    cell::{Row, row},
    schema::{AUDIT, BATCH, DELIVERY, ENTRY, EVENT, IDEMPOTENCY, RESULT, Table},
    transaction::body,
};

impl Transaction<'_> {
    fn remove_counted(&mut self, table: &Table, keys: impl Iterator<Item = Row>) -> Result<usize> {
        let keys: Vec<_> = keys.collect();
        let count = keys.len();
        self.remove(table, keys).map(|()| count)
    }

    /// The newest batch of all stays, so that its number is not used again.
    pub fn prune_batches(&mut self, domain: DomainId, before: Moment, limit: usize) -> Result<usize> {
        let old =
            "SELECT id FROM batch WHERE domain = ?1 AND ended < ?2 AND id < ?3 ORDER BY ended, id LIMIT ?4";
        let newest =
            self.select("SELECT coalesce(max(id), 0) FROM batch", &[], |cells| cells.int::<i64>())?;
        let parameters = row![domain.0, before.0, newest.first().copied().unwrap_or(0), limit];
        let ids = self.select(old, &parameters, |cells| cells.int::<i64>())?;
        for table in [RESULT, EVENT, IDEMPOTENCY].iter().filter(|_| !ids.is_empty()) {
            self.execute(&format!("DELETE FROM {} WHERE batch IN ({old})", table.name), &parameters)?;
        }
        self.remove_counted(BATCH, ids.into_iter().map(|id| row![id]))
    }

    /// An entry can outlive its batch, and what then happens to it has no transaction to be shown with.
    pub fn prune_orphaned_events(&mut self) -> Result<()> {
        self.execute("DELETE FROM event WHERE NOT EXISTS (SELECT 1 FROM batch WHERE id = event.batch)", &[])
    }

    /// Also returns the last delivery that it looked at, if there may be more old ones after that.
    pub fn prune_deliveries(
        &mut self,
        after: DeliveryId,
        before: Moment,
        limit: usize,
    ) -> Result<(usize, Option<DeliveryId>)> {
        let found = self.deliveries_after(after, limit)?;
        let old = found.iter().filter(|delivery| delivery.acknowledged_at.is_some_and(|at| at < before));
        let last = found.last().filter(|last| last.fetched_at < before).map(|last| last.id);
        Ok((self.remove_counted(DELIVERY, old.map(|delivery| row![delivery.id.0]))?, last))
    }

    /// Also returns the last entry that it looked at, if there may be more old ones after that.
    pub fn prune_entries(
        &mut self,
        after: EntryId,
        before: Moment,
        limit: usize,
    ) -> Result<(usize, Option<EntryId>)> {
        let found =
            self.entries_after(after, EntryFilter { is_open: Some(false), ..EntryFilter::default() }, limit)?;
        let is_old = |entry: &&Entry| entry.resolved.is_some_and(|resolved| resolved.at < before);
        let last = found.last().filter(|last| last.opened_at < before).map(|last| last.id);
        Ok((self.remove_counted(ENTRY, found.iter().filter(is_old).map(|entry| row![entry.id.0]))?, last))
    }

    /// The newest of all stays, so that its number is not used again.
    pub fn prune_audit_entries(&mut self, repo: &str, before: Moment, limit: usize) -> Result<usize> {
        let sql = "SELECT id, body FROM audit WHERE repo = ?1 AND id < (SELECT max(id) FROM audit) ORDER BY id LIMIT ?2";
        let found: Vec<(i64, AuditEntry)> =
            self.select(sql, &row![repo, limit], |cells| Ok((cells.int()?, body(cells)?)))?;
        self.remove_counted(
            AUDIT,
            found.iter().filter(|(_, entry)| entry.at < before).map(|&(id, _)| row![id]),
        )
    }
}
