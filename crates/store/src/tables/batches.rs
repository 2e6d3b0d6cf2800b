//! Batches: their queue, their entities until they are processed, and what became of each.

use std::{collections::BTreeMap, ops::Range};

use crosstie_engine::{Outcome, TransactionEvent, Verdict};
use crosstie_model::{BatchId, DomainId, Moment, RawEntity, SourceId, Text, TransactionId};
use minicbor::{Decode, Encode};

use super::keys;
use crate::{
    Result, Transaction,
    cell::{Cells, Row, row},
    codec::pack,
    schema::{BATCH, IDEMPOTENCY, INPUT, QUEUE, RESULT},
    transaction::body,
};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Batch {
    #[n(0)]
    pub id: BatchId,
    #[n(1)]
    pub domain: DomainId,
    #[n(2)]
    pub source: SourceId,
    #[n(3)]
    pub size: u32,
    /// How many of its entities have been processed.
    #[n(4)]
    pub done: u32,
    #[n(5)]
    pub outcomes: BTreeMap<Outcome, u32>,
    #[n(6)]
    pub received_at: Moment,
    #[n(7)]
    pub finished_at: Option<Moment>,
    /// About what its entities take in memory.
    #[n(8)]
    pub bytes: u64,
    #[n(9)]
    pub kind: BatchKind,
    /// The name of the caller.
    #[n(10)]
    pub sent_by: Text,
    /// The numbers of the entities that have been taken out of it while it was staged, ascending.
    #[n(11)]
    pub gaps: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
#[cbor(flat)]
pub enum BatchKind {
    #[n(0)]
    Sent,
    /// It is in this staging area, which keeps its entities beside the verdicts that they would have had.
    #[n(1)]
    Staged(#[n(0)] Text),
    /// Its staging area has been committed or deleted.
    #[n(2)]
    Withdrawn,
    /// It left the queue before any of it was processed.
    #[n(3)]
    Cancelled,
}

/// Values of the column `ended` for batches that have not ended. They lie in the far future, so that pruning never
/// reaches them.
pub(super) const STAGED: i64 = i64::MAX - 1;
const QUEUED: i64 = i64::MAX;

/// A run of a batch's entities, or of their verdicts.
#[derive(Clone, Debug, PartialEq)]
pub struct Part<T> {
    /// The transaction of its first item.
    pub first: TransactionId,
    pub items: Vec<T>,
}

impl Batch {
    pub fn is_done(&self) -> bool {
        self.done == self.size || self.kind == BatchKind::Cancelled
    }

    /// The transaction of the next entity to be processed.
    pub fn next(&self) -> TransactionId {
        TransactionId { batch: self.id, position: self.done }
    }

    fn row(&self) -> Row {
        let ended = match self.kind {
            BatchKind::Staged(_) => STAGED,
            _ => self.finished_at.map_or(QUEUED, |at| at.0),
        };
        row![self.id.0, self.domain.0, ended, pack(self)]
    }

    /// Its row in the queue, unless it is done. A batch that has been started keeps the front, even if another node
    /// then commits a batch with a lower number.
    fn queue_row(&self) -> Option<Row> {
        let place = if self.done > 0 { 0 } else { self.id.0 };
        (!self.is_done()).then(|| row![keys::scope(self.domain, self.source), place, self.id.0])
    }
}

impl<T: Encode<()>> Part<T> {
    fn row(&self) -> Row {
        row![self.first.batch.0, self.first.position, pack(&self.items)]
    }
}

fn part_in<T: for<'b> Decode<'b, ()>>(batch: BatchId, cells: &mut Cells) -> Result<Part<T>> {
    Ok(Part { first: TransactionId { batch, position: cells.int()? }, items: body(cells)? })
}

fn batch_in(cells: &mut Cells) -> Result<Batch> {
    let _filters: [i64; 2] = [cells.int()?, cells.int()?];
    body(cells)
}

impl Transaction<'_> {
    pub fn next_batch_id(&mut self) -> Result<BatchId> {
        self.session()?.next_id(BATCH).map(BatchId)
    }

    pub fn batch(&mut self, id: BatchId) -> Result<Option<Batch>> {
        self.get_one(BATCH, row![id.0], batch_in)
    }

    /// Writes batches as they are now, and moves them in the queue from where they were.
    pub fn put_batches(&mut self, before: &[Batch], now: &[Batch]) -> Result<()> {
        self.remove(QUEUE, before.iter().filter_map(Batch::queue_row))?;
        self.add(QUEUE, now.iter().filter_map(Batch::queue_row))?;
        self.put(BATCH, now.iter().map(Batch::row))
    }

    /// Of every repository, newest first.
    pub fn batches_before(&mut self, id: BatchId, limit: usize) -> Result<Vec<Batch>> {
        self.select_bodies(
            "SELECT body FROM batch WHERE id < ?1 ORDER BY id DESC LIMIT ?2",
            &row![id.0, limit],
        )
    }

    /// Of every repository, oldest first.
    pub fn batches_from(&mut self, id: BatchId, limit: usize) -> Result<Vec<Batch>> {
        self.select_bodies("SELECT body FROM batch WHERE id >= ?1 ORDER BY id LIMIT ?2", &row![id.0, limit])
    }

    /// Those in any of the domain's staging areas, oldest first.
    pub fn staged(&mut self, domain: DomainId) -> Result<Vec<Batch>> {
        self.select_bodies(
            "SELECT body FROM batch WHERE domain = ?1 AND ended = ?2 ORDER BY id",
            &row![domain.0, STAGED],
        )
    }

    /// Removes a staged batch's entities and verdicts, and keeps only its counts.
    pub fn withdraw(&mut self, batch: &Batch) -> Result<()> {
        self.empty_out(batch, Batch { kind: BatchKind::Withdrawn, ..batch.clone() })
    }

    /// Removes a queued batch's entities, and takes it out of the queue.
    pub fn cancel(&mut self, batch: &Batch, now: Moment) -> Result<()> {
        self.empty_out(batch, Batch { kind: BatchKind::Cancelled, finished_at: Some(now), ..batch.clone() })
    }

    fn empty_out(&mut self, batch: &Batch, emptied: Batch) -> Result<()> {
        for table in [INPUT, RESULT, IDEMPOTENCY] {
            self.execute(&format!("DELETE FROM {} WHERE batch = ?1", table.name), &row![batch.id.0])?;
        }
        self.put_batches(std::slice::from_ref(batch), &[emptied])
    }

    /// Removes both the entities of a part and their verdicts.
    pub fn remove_part(&mut self, first: TransactionId) -> Result<()> {
        [INPUT, RESULT]
            .into_iter()
            .try_for_each(|table| self.remove(table, [row![first.batch.0, first.position]]))
    }

    /// A source's unfinished batches, in the order in which they are to be processed.
    pub fn queued(&mut self, domain: DomainId, source: SourceId, limit: usize) -> Result<Vec<Batch>> {
        let sql = "SELECT (SELECT body FROM batch WHERE id = queue.batch) FROM queue
                   WHERE scope = ?1 ORDER BY place, batch LIMIT ?2";
        self.select_bodies(sql, &row![keys::scope(domain, source), limit])
    }

    pub fn queue_length(&mut self, domain: DomainId, source: SourceId) -> Result<u64> {
        self.count("queue WHERE scope = ?1", &row![keys::scope(domain, source)])
    }

    /// The first unfinished batch of each source that has one, in every repository.
    pub fn queue_heads(&mut self) -> Result<Vec<Batch>> {
        let sql = "SELECT scope FROM queue WHERE scope > ?1 ORDER BY scope LIMIT 1";
        let (mut heads, mut after) = (Vec::new(), -1_i64);
        while let Some(scope) = self.select(sql, &row![after], |cells| cells.int())?.pop() {
            let (domain, source) = keys::split_scope(scope);
            heads.extend(self.queued(domain, source, 1)?);
            after = scope;
        }
        Ok(heads)
    }

    pub fn put_input(&mut self, parts: &[Part<RawEntity>]) -> Result<()> {
        self.put(INPUT, parts.iter().map(Part::row))
    }

    /// Up to `limit` of a batch's stored parts, from this transaction on.
    pub fn input_from(&mut self, first: TransactionId, limit: usize) -> Result<Vec<Part<RawEntity>>> {
        let sql =
            "SELECT start, body FROM batch_input WHERE batch = ?1 AND start >= ?2 ORDER BY start LIMIT ?3";
        self.select(sql, &row![first.batch.0, first.position, limit], |cells| part_in(first.batch, cells))
    }

    /// The next part of each of several batches, or up to `limit` parts of a single one.
    pub fn input(&mut self, batches: &[Batch], limit: usize) -> Result<Vec<Part<RawEntity>>> {
        let firsts: Vec<_> = batches.iter().map(Batch::next).collect();
        if let [first] = firsts[..] {
            return self.input_from(first, limit);
        }
        let found = self.get(INPUT, firsts.iter().map(|first| row![first.batch.0, first.position]), body)?;
        Ok(firsts
            .into_iter()
            .zip(found)
            .map_while(|(first, items)| Some(Part { first, items: items? }))
            .collect())
    }

    pub fn remove_input(&mut self, batch: BatchId) -> Result<()> {
        self.execute("DELETE FROM batch_input WHERE batch = ?1", &row![batch.0])
    }

    /// Keeps the verdicts of these parts in place of their entities.
    pub fn add_verdicts(&mut self, parts: &[Part<Verdict>]) -> Result<()> {
        self.remove(INPUT, parts.iter().map(|part| row![part.first.batch.0, part.first.position]))?;
        self.put_verdicts(parts)
    }

    pub fn put_verdicts<'p>(&mut self, parts: impl IntoIterator<Item = &'p Part<Verdict>>) -> Result<()> {
        self.put(RESULT, parts.into_iter().map(Part::row))
    }

    /// The first verdict of each entity that has been processed, in batch order.
    pub fn verdicts(&mut self, batch: BatchId) -> Result<Vec<Verdict>> {
        let sql = "SELECT body FROM batch_result WHERE batch = ?1 ORDER BY start";
        Ok(self.select_bodies::<Vec<Verdict>>(sql, &row![batch.0])?.into_iter().flatten().collect())
    }

    /// The part of a batch's first verdicts that has this transaction or, failing that, the last one before it.
    pub fn verdicts_around(&mut self, id: TransactionId) -> Result<Option<Part<Verdict>>> {
        let sql = "SELECT start, body FROM batch_result WHERE batch = ?1 AND start <= ?2 ORDER BY start DESC LIMIT 1";
        Ok(self.select(sql, &row![id.batch.0, id.position], |cells| part_in(id.batch, cells))?.pop())
    }

    /// What has happened to these transactions since their first verdicts, each one's oldest first.
    pub fn events(&mut self, batch: BatchId, positions: Range<u32>) -> Result<Vec<TransactionEvent>> {
        let sql = "SELECT body FROM event WHERE batch = ?1 AND entity >= ?2 AND entity < ?3 ORDER BY entity, serial";
        self.select_bodies(sql, &row![batch.0, positions.start, positions.end])
    }

    /// The batch that was sent under an idempotency key, and the digest of its entities.
    pub fn batch_by_idempotency_key(
        &mut self,
        domain: DomainId,
        source: SourceId,
        key: &str,
    ) -> Result<Option<(Vec<u8>, BatchId)>> {
        self.get_one(IDEMPOTENCY, row![keys::scope(domain, source), keys::name(key)], |cells| {
            Ok((cells.blob()?, BatchId(cells.int()?)))
        })
    }

    pub fn put_idempotency_key(&mut self, batch: &Batch, key: &str, digest: &[u8]) -> Result<()> {
        let scope = keys::scope(batch.domain, batch.source);
        self.add(IDEMPOTENCY, [row![scope, keys::name(key), digest.to_vec(), batch.id.0]])
    }
}
