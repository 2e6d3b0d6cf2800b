//! What a parent's delete waits for, since its system may delete the children too.
//!
//! The hub can create a live record's row again. It cannot do that for a row whose values it could not take in, or one
//! that is kept though its record has ended, so the delete fails while such a row is there.

use std::collections::HashMap;

use crosstie_connect::{Connector, Write};
use crosstie_engine::{
    Op, Request,
    flow::{Mapper, MessageState},
};
use crosstie_hub::{FlowBook, KeptRow};
use crosstie_model::{Field, Moment, RecordId, Text, shortened};

use super::{
    Mastered,
    findings::Topic,
    looks::{Found, Look},
};
use crate::{
    job::{Halting, Job, Purpose},
    runner::Open,
};

/// A flow of rows that depend on those which are to be deleted.
pub(super) struct Children {
    book: FlowBook,
    /// None if nothing is likely to be asked of it.
    connector: Option<Box<dyn Connector>>,
    /// By the records that they depend on, the rows that wait in quarantine or cannot be read.
    untaken: HashMap<RecordId, Vec<Stake>>,
}

/// A row that the delete of one of its ancestors puts at stake.
#[derive(Clone)]
struct Stake {
    id: Text,
    kind: StakeKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum StakeKind {
    Untaken,
    /// It cannot be read, and cannot be asked for either.
    Unidentified,
    Kept,
}

impl Children {
    fn of(book: FlowBook, open: &mut Open) -> Halting<Self> {
        let (mut connector, mut untaken) = (None, HashMap::<_, Vec<_>>::new());
        if let Some(flow) = book.flow().as_hub() {
            let (domain, source) = book.channel()?;
            let quarantined = book.quarantined_rows()?.into_iter();
            let mut rows: Vec<_> =
                quarantined.map(|(id, row)| (Stake { id, kind: StakeKind::Untaken }, row)).collect();
            for failed in Topic::Unreadable.messages_in(&book, MessageState::Failed)? {
                let id = Topic::Unreadable.id_in(&failed.key);
                let kind = if flow.with.id.id(&failed.item).is_some() {
                    StakeKind::Untaken
                } else {
                    StakeKind::Unidentified
                };
                rows.push((
                    Stake { id: id.into(), kind },
                    Mapper { flow, domain, source }.mappable_part(id, &failed.item),
                ));
            }
            let ancestors = book.ancestors_of(&rows.iter().map(|(_, row)| row).collect::<Vec<_>>())?;
            for ((stake, _), ancestors) in rows.iter().zip(ancestors) {
                ancestors
                    .into_iter()
                    .for_each(|record| untaken.entry(record).or_default().push(stake.clone()));
            }
            let may_ask =
                !untaken.is_empty() || source.channel.as_ref().is_none_or(|channel| !channel.deletes);
            let opened = may_ask.then(|| Mastered::open(&book, flow, open).ok());
            connector = opened.flatten().map(|flow| flow.courier.connector);
        }
        Ok(Self { book, connector, untaken })
    }

    /// Leaves out the rows that are seen to be gone, or to depend on that record no more.
    fn still_at_stake(&self, stakes: Vec<(RecordId, Stake)>) -> Halting<Vec<(RecordId, Stake)>> {
        let (Some(flow), Some(connector)) = (self.book.flow().as_hub(), &self.connector) else {
            return Ok(stakes);
        };
        let Some(look) = Look::of(&flow.with, false) else { return Ok(stakes) };
        let (domain, source) = self.book.channel()?;
        let asked: Vec<_> = stakes.iter().map(|(_, stake)| Write::for_reading(&stake.id)).collect();
        let rows = look.at(&flow.with, &**connector, &asked.iter().collect::<Vec<_>>());
        let is_reference = |name: &&Text| domain.field_named(name).is_some_and(Field::has_references);
        let mut left = Vec::new();
        for ((record, stake), row) in stakes.into_iter().zip(rows) {
            let is_safe = match row {
                Ok(Found::Nothing) => stake.kind != StakeKind::Unidentified,
                Ok(Found::Row(row)) => {
                    let row = Mapper { flow, domain, source }.mappable_part(&stake.id, &row);
                    let mut references =
                        flow.fields.iter().map(|mapping| &mapping.field).filter(is_reference);
                    flow.reads
                        && references.all(|name| row.get(name).is_some())
                        && !self.book.ancestors_of(&[&row])?.concat().contains(&record)
                }
                Ok(Found::Unsought) | Err(_) => false,
            };
            left.extend((!is_safe).then_some((record, stake)));
        }
        Ok(left)
    }

    /// The IDs of those of the rows that are this flow's.
    fn ids_among(&self, rows: &[KeptRow]) -> Halting<Vec<Text>> {
        let domain = self.book.channel()?.0;
        let own: Vec<_> = rows.iter().filter(|row| row.record.domain() == domain.id).collect();
        let keys: Vec<Text> = own.iter().map(|row| row.record.to_string().into()).collect();
        let memos = if keys.is_empty() { Vec::new() } else { self.book.memos(&keys)? };
        let known = own.into_iter().zip(memos).map(|(row, memo)| row.id.clone().or(memo.map(|memo| memo.id)));
        Ok(known.zip(keys).map(|(id, key)| id.unwrap_or(key)).collect())
    }
}

impl Mastered<'_> {
    /// None unless a delivery of these kinds would send a delete.
    pub fn flows_of_children(&self, job: &Job, ops: &[Op]) -> Halting<Vec<FlowBook>> {
        let children = job.book.flows_of_children()?;
        if children.is_empty() || !self.may_deliver(job)? {
            return Ok(Vec::new());
        }
        let mut inherited = job.book.in_flight()?.into_iter().flat_map(|delivery| delivery.requests);
        let is_to_delete = inherited.any(|request| request.op == Op::Delete)
            || ops.contains(&Op::Delete)
                && job.book.has_deletes_to_send(job.round.purpose == Purpose::Asked, &self.passed)?;
        Ok(if is_to_delete { children } else { Vec::new() })
    }

    /// Call it once these flows have been read. After `until`, they must be read again before more is deleted.
    pub fn meet_children(&mut self, flows: Vec<FlowBook>, until: Moment, open: &mut Open) -> Halting {
        self.deletes_until = Some(until);
        self.children = flows.into_iter().map(|book| Children::of(book, open)).collect::<Halting<_>>()?;
        Ok(())
    }

    pub fn are_children_stale(&self, job: &Job) -> bool {
        self.deletes_until.is_some_and(|until| until < job.now())
    }

    /// By record, why those of the requests that are deletes must wait.
    pub(super) fn rows_at_stake(
        &self,
        job: &mut Job,
        requests: &[Request],
    ) -> Halting<HashMap<RecordId, String>> {
        let deletes = requests.iter().filter(|request| request.op == Op::Delete);
        let (records, mut reasons): (Vec<_>, _) =
            (deletes.map(|request| request.record).collect(), HashMap::new());
        if records.is_empty() || self.children.is_empty() || job.round.options.force && job.is_named {
            return Ok(reasons);
        }
        let kept = job.book.kept_descendants(&records)?;
        for children in &self.children {
            let mut stakes = Vec::new();
            for (&record, kept) in records.iter().zip(&kept) {
                let kept =
                    children.ids_among(kept)?.into_iter().map(|id| Stake { id, kind: StakeKind::Kept });
                let untaken = children.untaken.get(&record).into_iter().flatten().cloned();
                stakes.extend(kept.chain(untaken).map(|stake| (record, stake)));
            }
            for (record, Stake { id, kind }) in children.still_at_stake(stakes)? {
                let state = match kind {
                    StakeKind::Kept => "is sent no deletes. Delete it there",
                    _ => "waits in quarantine or cannot be read. Correct, move or delete it",
                };
                let (id, theirs, own) = (shortened(&id, 100), children.book.name(), job.book.name());
                let reason = format!(
                    "the row `{id}` of `{theirs}` depends on it, and could be lost with it. That row {state}, or run \
                     `crosstie sync {own} --force` to delete this one regardless"
                );
                reasons.insert(record, reason);
            }
        }
        for (&record, reason) in &reasons {
            // A purged record keeps no reason for its failures.
            job.book.is_purged(record)?.then(|| job.warn(format!("{record}: {reason}")));
        }
        Ok(reasons)
    }
}
