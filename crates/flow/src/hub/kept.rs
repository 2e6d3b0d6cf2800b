//! An HTTP system may answer a delete as a success and keep the row. Where no read would bring that row back, the
//! flow looks for it: at once if it can ask for the one row, and else when the run ends, or after the flow's `lag`.

use std::{collections::HashMap, ops::ControlFlow};

use crosstie_connect::{Change, Fault, Write, Written};
use crosstie_engine::flow::{MessageState, is_kept_row};
use crosstie_hub::Entries;
use crosstie_model::Text;
use serde_json::{Value as Json, json};

use super::{Mastered, findings::Topic};
use crate::job::{Halting, Job};

const KEPT: &str = "its delete was answered as a success, but the row is still there. Delete it there, or if the \
                    system keeps its deleted rows, add deleted";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Check {
    Never,
    AtOnce,
    Later,
}

impl Mastered<'_> {
    fn check_of_deletes(&self) -> Check {
        let endpoint = self.courier.endpoint;
        if self.courier.connector.proves_deletes() || self.mapper.flow.reads && endpoint.is_readable() {
            Check::Never
        } else if endpoint.lag.is_zero() && (endpoint.can_reread() || endpoint.has_call_for_key()) {
            Check::AtOnce
        } else if endpoint.can_reread() || endpoint.finds_by_key() || endpoint.is_readable() {
            Check::Later
        } else {
            Check::Never
        }
    }

    /// A delete that cannot be confirmed fails too. To send it again does no harm.
    pub(super) fn refuse_kept_rows(&self, writes: &[&Write], results: &mut [Result<Written, Fault>]) {
        let (deletes, results): (Vec<&Write>, Vec<_>) = (writes.iter().copied().zip(results))
            .filter(|(write, result)| matches!(write.change, Change::Delete(_)) && result.is_ok())
            .unzip();
        if deletes.is_empty() || self.check_of_deletes() != Check::AtOnce {
            return;
        }
        for (is_kept, result) in self.are_kept(&deletes).into_iter().zip(results) {
            match is_kept {
                Ok(false) => {}
                Ok(true) => *result = Err(Fault::Refused(KEPT.into())),
                Err(fault) => *result = Err(Fault::Refused(unconfirmed(&fault))),
            }
        }
    }

    pub(super) fn check_later(&self, job: &mut Job, entries: &mut Entries, delete: &Write) {
        if let Some(id) = delete.id().filter(|_| self.check_of_deletes() == Check::Later) {
            let mut message = job.new_message(Topic::Kept.key(id), json!({"record": delete.key.as_str()}));
            message.enter(MessageState::Queued, Some("it has been deleted, which a later run confirms"));
            entries.keep(message);
        }
    }

    pub(super) fn report_kept_rows(&self, job: &mut Job) -> Halting {
        if !self.may_deliver(job)? {
            return Ok(());
        }
        let mut items = Topic::Kept.messages_in(&job.book, MessageState::Queued)?;
        items.retain(|item| item.received_at <= self.settled_before(job.now()));
        items.extend(Topic::Kept.open(job)?);
        if items.is_empty() {
            return Ok(());
        }
        let ids: Vec<Text> = items.iter().map(|item| Topic::Kept.id_in(&item.key).into()).collect();
        let asking = |(id, item): (&Text, &Json)| Write {
            key: item["record"].as_str().unwrap_or_default().into(),
            ..Write::asking_for(id)
        };
        let deletes: Vec<_> = ids.iter().zip(items.iter().map(|one| &one.item)).map(asking).collect();
        let are_kept = self.are_kept(&deletes.iter().collect::<Vec<_>>());
        let mut entries = Entries::default();
        for (((mut item, id), is_kept), is_in_use) in
            items.into_iter().zip(&ids).zip(are_kept).zip(job.book.are_in_use(&ids)?)
        {
            let reason = match is_kept {
                Ok(true) if !is_in_use => KEPT.into(),
                Err(fault) if !is_in_use => unconfirmed(&fault),
                _ => {
                    entries.remove(&Topic::Kept.key(id));
                    continue;
                }
            };
            item.enter(MessageState::Failed, Some(&reason));
            entries.keep(item);
        }
        job.commit(entries)
    }

    fn are_kept(&self, deletes: &[&Write]) -> Vec<Result<bool, Fault>> {
        let (endpoint, connector) = (self.courier.endpoint, &self.courier.connector);
        let id_of = |delete: &Write| delete.id().map_or("", |id| id.trim()).to_string();
        let is_its = |row: &Json, delete: &Write| {
            endpoint.id.id(row) == Some(&id_of(delete)) && is_kept_row(endpoint, row)
        };
        if endpoint.can_reread() {
            let rows = connector.get(deletes).into_iter().zip(deletes);
            return rows
                .map(|(row, delete)| Ok(row?.is_some_and(|row| is_its(&row.fields, delete))))
                .collect();
        }
        if endpoint.finds_by_key() {
            let by_key: Vec<_> = deletes.iter().map(|delete| delete.by_key()).collect();
            let found = connector.find(&by_key.iter().collect::<Vec<_>>()).into_iter().zip(deletes);
            return found
                .map(|(rows, delete)| Ok(rows?.iter().flatten().any(|row| is_its(row, delete))))
                .collect();
        }
        let mut are_kept: HashMap<_, _> = deletes.iter().map(|delete| (id_of(delete), false)).collect();
        let read = connector.read(None, &mut |row| {
            if let Some(is_kept) = endpoint.id.id(&row).and_then(|id| are_kept.get_mut(id)) {
                *is_kept = is_kept_row(endpoint, &row);
            }
            ControlFlow::Continue(())
        });
        let is_kept = |delete: &&Write| read.as_ref().map(|_| are_kept[&id_of(delete)]).map_err(Fault::clone);
        deletes.iter().map(is_kept).collect()
    }
}

fn unconfirmed(fault: &Fault) -> String {
    format!("its delete was answered as a success, but its row could not be looked for afterwards ({fault})")
}
