//! Pages of a domain's rows. Each is one walk along an index, from just above the last row of the page before.

use crosstie_engine::{
    Cause, Conflict, Delivery, Entry, Probe, Queue, Record, ReplicaNumber, RequestRow, Version,
};
use crosstie_model::{ConflictId, DeliveryId, DomainId, EntryId, RecordId, SourceId};

use super::keys;
use crate::{
    Limit, Result, Transaction,
    cell::{Row, row},
    schema::CONFLICT,
    transaction::body,
};

#[derive(Clone, Copy, Debug, Default)]
pub struct EntryFilter {
    pub is_open: Option<bool>,
    pub source: Option<SourceId>,
    pub cause: Option<Cause>,
}

impl EntryFilter {
    pub const OPEN: Self = Self { is_open: Some(true), source: None, cause: None };

    /// The rows of `entry` that pass, from above one ID to another, and the parameters that this takes.
    fn rows(self, after: EntryId, last: EntryId) -> (String, Row) {
        let (mut sql, mut parameters) =
            (String::from("entry WHERE id > ?1 AND id <= ?2"), row![after.0, last.0]);
        for (column, wanted) in [
            ("is_open", self.is_open.map(i64::from)),
            ("source", self.source.map(|source| source.0.into())),
            ("cause", self.cause.map(|cause| cause as i64)),
        ] {
            if let Some(wanted) = wanted {
                parameters.push(wanted.into());
                sql += &format!(" AND {column} = ?{}", parameters.len());
            }
        }
        (sql, parameters)
    }
}

impl Transaction<'_> {
    pub fn deliveries_after(&mut self, after: DeliveryId, limit: usize) -> Result<Vec<Delivery>> {
        let sql = "SELECT body FROM delivery WHERE id > ?1 AND id < ?2 ORDER BY id LIMIT ?3";
        self.select_bodies(sql, &row![after.0, DeliveryId::ceiling(after.domain()).0, limit])
    }

    pub fn records_after(&mut self, after: RecordId, limit: impl Into<Limit>) -> Result<Vec<Record>> {
        let sql = "SELECT body FROM record WHERE id > ?1 AND id < ?2 ORDER BY id LIMIT";
        self.list_bodies(sql, row![after.0, RecordId::ceiling(after.domain()).0], limit.into())
    }

    /// Newest first.
    pub fn records_before(
        &mut self,
        before: RecordId,
        floor: RecordId,
        limit: impl Into<Limit>,
    ) -> Result<Vec<Record>> {
        let sql = "SELECT body FROM record WHERE id < ?1 AND id > ?2 ORDER BY id DESC LIMIT";
        self.list_bodies(sql, row![before.0, floor.0], limit.into())
    }

    /// The keys and items of a whole space, from above this row.
    pub fn lookups_after(&mut self, after: Probe, limit: usize) -> Result<Vec<(i64, i64)>> {
        let sql = "SELECT term, item FROM lookup WHERE space = ?1 AND (term, item) > (?2, ?3)
                   ORDER BY term, item LIMIT ?4";
        let mut parameters = keys::lookup(&(after.key, after.after));
        parameters.push(limit.into());
        self.select(sql, &parameters, |cells| Ok((cells.int()?, cells.int()?)))
    }

    /// A source's links that are live, or those that are not, in the order of their stored keys, each with its record.
    pub fn links_after(
        &mut self,
        (domain, source): (DomainId, SourceId),
        is_live: bool,
        after: &[u8],
        limit: usize,
    ) -> Result<Vec<(Vec<u8>, RecordId)>> {
        let sql = "SELECT entity, record FROM link WHERE scope = ?1 AND entity > ?2 AND is_live = ?3
                   ORDER BY entity LIMIT ?4";
        self.select(
            sql,
            &row![keys::scope(domain, source), after.to_vec(), i64::from(is_live), limit],
            |cells| Ok((cells.blob()?, RecordId(cells.int()?))),
        )
    }

    /// The versions that later ones have replaced.
    pub fn versions_after(
        &mut self,
        record: RecordId,
        after: u32,
        limit: impl Into<Limit>,
    ) -> Result<Vec<Version>> {
        let sql = "SELECT body FROM version WHERE record = ?1 AND number > ?2 ORDER BY number LIMIT";
        self.list_bodies(sql, row![record.0, after], limit.into())
    }

    pub fn entries_after(
        &mut self,
        after: EntryId,
        filter: EntryFilter,
        limit: impl Into<Limit>,
    ) -> Result<Vec<Entry>> {
        self.entries_in(filter.rows(after, EntryId::ceiling(after.domain())), "ASC", limit.into())
    }

    /// Newest first.
    pub fn entries_before(
        &mut self,
        before: EntryId,
        filter: EntryFilter,
        limit: impl Into<Limit>,
    ) -> Result<Vec<Entry>> {
        self.entries_in(
            filter.rows(EntryId::floor(before.domain()), EntryId(before.0 - 1)),
            "DESC",
            limit.into(),
        )
    }

    fn entries_in(
        &mut self,
        (rows, parameters): (String, Row),
        order: &str,
        limit: Limit,
    ) -> Result<Vec<Entry>> {
        self.list_bodies(&format!("SELECT body FROM {rows} ORDER BY id {order} LIMIT"), parameters, limit)
    }

    pub fn entry_count(&mut self, after: EntryId, last: EntryId, filter: EntryFilter) -> Result<u64> {
        let (rows, parameters) = filter.rows(after, last);
        self.count(&rows, &parameters)
    }

    pub fn conflicts_after(&mut self, after: ConflictId, limit: impl Into<Limit>) -> Result<Vec<Conflict>> {
        let sql = "SELECT body FROM conflict WHERE id > ?1 AND id < ?2 ORDER BY id LIMIT";
        self.list_bodies(sql, row![after.0, ConflictId::ceiling(after.domain()).0], limit.into())
    }

    pub fn conflict(&mut self, id: ConflictId) -> Result<Option<Conflict>> {
        self.get_one(CONFLICT, row![id.0], body)
    }

    /// The front of one of a channel's queues.
    pub fn requests(
        &mut self,
        domain: DomainId,
        source: SourceId,
        queue: Queue,
        limit: usize,
    ) -> Result<Vec<RequestRow>> {
        let record = RecordId::floor(domain);
        self.requests_after(
            RequestRow { source, queue, rank: i64::MIN, record, replica: ReplicaNumber(0) },
            limit,
        )
    }

    /// Those behind this one in its queue.
    pub fn requests_after(&mut self, after: RequestRow, limit: usize) -> Result<Vec<RequestRow>> {
        let sql = "SELECT place, record, replica FROM request
                   WHERE line = ?1 AND (place, record, replica) > (?2, ?3, ?4)
                   ORDER BY place, record, replica LIMIT ?5";
        let mut parameters = keys::request(&after);
        parameters.push(limit.into());
        self.select(sql, &parameters, |cells| {
            let (rank, record, replica) = (cells.int()?, RecordId(cells.int()?), ReplicaNumber(cells.int()?));
            Ok(RequestRow { rank, record, replica, ..after })
        })
    }
}
