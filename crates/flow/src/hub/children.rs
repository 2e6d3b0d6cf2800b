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
use crosstie_hub::FlowBook;
use crosstie_model::{RecordId, Text, shortened};

use super::{Mastered, findings::Topic};
use crate::{
    job::{Halting, Job, Purpose},
    runner::Open,
};

/// One row that is there is enough.
const ASKED_AT_ONCE: usize = 20;

/// A flow of rows that depend on those which are to be deleted.
pub(super) struct Children {
    book: FlowBook,
    /// None if it cannot be asked for a row.
    connector: Option<Box<dyn Connector>>,
    /// By the records that they depend on, the IDs of the rows that wait in quarantine or cannot be read.
    untaken: HashMap<RecordId, Vec<Text>>,
}

impl Children {
    fn of(book: FlowBook, open: &mut Open) -> Halting<Self> {
        let (mut connector, mut untaken) = (None, HashMap::<_, Vec<_>>::new());
        if let Some(flow) = book.flow().as_hub() {
            let ((domain, source), mut rows) = (book.channel()?, book.quarantined_rows()?);
            for failed in Topic::Unreadable.messages_in(&book, MessageState::Failed)? {
                let id = Topic::Unreadable.id_in(&failed.key);
                rows.push((id.into(), Mapper { flow, domain, source }.mappable_part(id, &failed.item)));
            }
            for ((id, _), ancestors) in rows.iter().zip(book.ancestors_of(&rows)?) {
                ancestors.into_iter().for_each(|record| untaken.entry(record).or_default().push(id.clone()));
            }
            let may_ask =
                !untaken.is_empty() || source.channel.as_ref().is_none_or(|channel| !channel.deletes);
            let opened = (may_ask && flow.with.can_reread()).then(|| Mastered::open(&book, flow, open).ok());
            connector = opened.flatten().map(|flow| flow.courier.connector);
        }
        Ok(Self { book, connector, untaken })
    }

    /// One of these rows that is not known to be gone.
    fn first_present<'i>(&self, ids: &'i [Text]) -> Option<&'i Text> {
        let Some(connector) = &self.connector else { return ids.first() };
        ids.chunks(ASKED_AT_ONCE).find_map(|ids| {
            let asked: Vec<_> = ids.iter().map(Write::asking_for).collect();
            let rows = connector.get(&asked.iter().collect::<Vec<_>>());
            ids.iter().zip(rows).find_map(|(id, row)| (!matches!(row, Ok(None))).then_some(id))
        })
    }

    /// The IDs of those of the rows that are this flow's.
    fn ids_among(&self, rows: &[(RecordId, Option<Text>)]) -> Halting<Vec<Text>> {
        let domain = self.book.channel()?.0;
        let own: Vec<_> = rows.iter().filter(|(record, _)| record.domain() == domain.id).collect();
        let keys: Vec<Text> = own.iter().map(|(record, _)| record.to_string().into()).collect();
        let memos = if keys.is_empty() { Vec::new() } else { self.book.memos(&keys)? };
        let known = own.into_iter().zip(memos).map(|((_, id), memo)| id.clone().or(memo.map(|memo| memo.id)));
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
                && job.book.has_deletes_to_send(job.round.purpose == Purpose::Asked, &self.tried)?;
        Ok(if is_to_delete { children } else { Vec::new() })
    }

    /// Call it once these flows have been read.
    pub fn meet_children(&mut self, flows: Vec<FlowBook>, open: &mut Open) -> Halting {
        self.children = flows.into_iter().map(|book| Children::of(book, open)).collect::<Halting<_>>()?;
        Ok(())
    }

    /// By record, why those of the requests that are deletes must wait.
    pub(super) fn rows_at_stake(
        &self,
        job: &Job,
        requests: &[Request],
    ) -> Halting<HashMap<RecordId, String>> {
        let deletes = requests.iter().filter(|request| request.op == Op::Delete);
        let (records, mut reasons): (Vec<_>, _) =
            (deletes.map(|request| request.record).collect(), HashMap::new());
        if records.is_empty() || self.children.is_empty() || job.round.options.force && job.is_named {
            return Ok(reasons);
        }
        for (&record, kept) in records.iter().zip(job.book.kept_descendants(&records)?) {
            for children in &self.children {
                let untaken = children.untaken.get(&record).map_or(&[][..], Vec::as_slice);
                let kept = children.ids_among(&kept)?;
                let (id, state) = match (children.first_present(untaken), children.first_present(&kept)) {
                    (Some(id), _) => {
                        (id, "waits in quarantine or cannot be read. Correct, move or delete it")
                    }
                    (_, Some(id)) => (id, "is sent no deletes. Delete it there"),
                    _ => continue,
                };
                let (id, theirs, own) = (shortened(id, 100), children.book.name(), job.book.name());
                let reason = format!(
                    "the row `{id}` of `{theirs}` depends on it, and could be lost with it. That row {state}, or run \
                     `crosstie sync {own} --force` to delete this one regardless"
                );
                reasons.insert(record, reason);
            }
        }
        Ok(reasons)
    }
}
