//! What is special about a mirror, which is a system that only receives.
//!
//! Its list is read only to find rows that another hub left there. It has no links either, so if it gives its rows
//! IDs of its own, the flow keeps those in its memos.

use std::ops::ControlFlow;

use crosstie_connect::{Change, Fault, Write, Written};
use crosstie_engine::{
    Receipt,
    flow::{BeforeCall, FindingKind, IdOwner, Memo, MessageState, MirrorStep, RowAtId},
};
use crosstie_hub::FlowChanges;
use crosstie_model::{Moment, RecordId, Text};
use serde_json::{Value as Json, json};

use super::{HubFlowRun, findings, prepare::WriteOrReceipt};
use crate::{
    destination::first_fatal_fault,
    job::{Job, MESSAGES_PER_PAGE, RunResult},
};

impl HubFlowRun<'_> {
    /// What a mirror does in place of a read. It sends every record again if the hub cannot know what the system
    /// holds: after a restore of the hub, and when the flow has been pointed at another table.
    pub(super) fn check_mirror(&mut self, job: &mut Job) -> RunResult {
        self.find_foreign_rows(job)?;
        let has_new_address = self.has_new_address(job);
        // Where the flow cannot check the old IDs, only a person can confirm that they still hold, by forcing this
        // flow by name. That does not count in the run that first notices the move, before anyone has been warned.
        let endpoint = self.destination.endpoint;
        let can_check = endpoint.capabilities().finds_by_key
            || endpoint.key_field.is_some() && endpoint.capabilities().can_reread;
        let is_confirmed = job.sync.options.force && job.is_named && !can_check;
        job.state.has_new_address = has_new_address || job.state.has_new_address && !is_confirmed;
        if has_new_address && endpoint.key_field.is_none() {
            job.warn("it writes to another place than it did, which is sent only the records that change from now on. \
                      Give it a key_field, and send the records again".into());
        } else if has_new_address || job.is_recovering {
            job.store.resend_mirrored()?;
        }
        self.note_address(job);
        job.note_recovery();
        Ok(())
    }

    /// Looks for rows whose keys this hub did not give out. It does so when the flow is new or changed, after a
    /// restore, and for as long as any are left.
    fn find_foreign_rows(&mut self, job: &mut Job) -> RunResult {
        let (endpoint, mut findings) =
            (self.destination.endpoint, findings::all_as_resolved(job, FindingKind::Foreign)?);
        let is_due = job.state.reconciled_at.is_none() || job.is_recovering || !findings.is_empty();
        let Some(key_field) =
            endpoint.key_field.as_ref().filter(|_| is_due && endpoint.capabilities().is_readable)
        else {
            return Ok(());
        };
        let (mut keyed, mut foreign, mut sifted) = (Vec::new(), Vec::new(), Ok(()));
        let mut sift = |keyed: Vec<(RecordId, Json)>| {
            let are_foreign =
                job.store.are_foreign(&keyed.iter().map(|(key, _)| *key).collect::<Vec<_>>())?;
            foreign.extend(
                keyed.into_iter().zip(are_foreign).filter_map(|(row, is_foreign)| is_foreign.then_some(row)),
            );
            Ok::<_, crosstie_hub::Error>(())
        };
        self.destination.connector.read(None, &mut |row| {
            let key = key_field.id(&row).and_then(|key| key.parse().ok());
            keyed.extend(key.filter(|_| !endpoint.is_deleted(&row).unwrap_or(false)).map(|key| (key, row)));
            if keyed.len() == MESSAGES_PER_PAGE {
                sifted = sift(std::mem::take(&mut keyed));
            }
            if sifted.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        sifted.and_then(|()| sift(keyed))?;

        let ids: Vec<Text> =
            foreign.iter().map(|(_, row)| endpoint.id.id(row).unwrap_or_default().into()).collect();
        let keys: Vec<_> = ids.iter().map(|id| FindingKind::Foreign.key(id)).collect();
        let stored = job.store.messages(&keys)?;
        for ((((key, row), id), message_key), stored) in foreign.into_iter().zip(ids).zip(keys).zip(stored) {
            let reason = format!(
                "its key is {key}, which this hub did not give it, so the hub will never update or delete it. \
                 Delete the row there, or drop this item to keep it"
            );
            findings.insert(message_key, Some((json!({"id": id.as_str()}), reason)));
            if stored.is_none_or(|stored| stored.state != MessageState::Dropped) {
                self.foreign.add(self.mapper.flow, id, row);
            }
        }
        job.state.reconciled_at = Some(job.now());
        findings::keep(job, &findings)
    }

    /// Keeps creates from duplicating the rows that another hub left in the mirror.
    pub(super) fn check_foreign_rows(&mut self, slots: &mut [WriteOrReceipt]) {
        for slot in slots {
            let Some(create) = slot.as_mut().ok().filter(|write| write.id().is_none()) else { continue };
            match self.foreign.before_call(self.mapper.flow, &create.payload) {
                BeforeCall::Call => {}
                BeforeCall::Adopt(id) => create.change = Change::Update(id),
                BeforeCall::Fail(reason) => *slot = Err(Receipt::Failed(reason.into())),
            }
        }
    }

    /// Remembers the ID that the mirror gave a record's new row and, if the flow has a `lag`, when it did.
    pub(super) fn note_mirrored_row(
        &self,
        job: &mut Job,
        changes: &mut FlowChanges,
        record: &Text,
        id: &Text,
    ) {
        let made_at = (!self.destination.endpoint.lag.is_zero()).then(|| job.now());
        if id != record || made_at.is_some() {
            changes.remove(&FindingKind::Foreign.key(id));
            changes.note_mirrored_row(record, id, made_at);
        }
        if id != record && !self.mapper.domain.referrers.is_empty() {
            job.warn("it gives rows IDs of its own, but references to them are sent as record IDs, which are in key_field".into());
        }
    }

    /// Puts the mirror's own IDs in updates and deletes, whose requests name rows by their records' IDs. The
    /// records whose rows prove to be gone are added to `lost`.
    pub(super) fn resolve_mirrored_ids(
        &self,
        job: &mut Job,
        slots: &mut [WriteOrReceipt],
        lost: &mut Vec<RecordId>,
    ) -> RunResult {
        let mut changing: Vec<_> = slots
            .iter_mut()
            .filter(|slot| slot.as_ref().is_ok_and(|write| write.id() == Some(&write.key)))
            .collect();
        let keys: Vec<_> = changing.iter().filter_map(|slot| Some(slot.as_ref().ok()?.key.clone())).collect();
        for ((slot, memo), message) in
            changing.iter_mut().zip(job.store.memos(&keys)?).zip(job.store.messages(&keys)?)
        {
            match (&mut **slot, memo) {
                (slot, _) if message.is_some_and(|message| message.state == MessageState::InDoubt) => {
                    *slot = Err(Receipt::Failed("its create is in doubt".into()));
                }
                (
                    Ok(Write { change: Change::Update(id) | Change::Delete(id), .. }),
                    Some(Memo { id: own, .. }),
                ) => *id = own,
                _ => {}
            }
        }
        changing.retain(|slot| slot.as_ref().is_ok_and(|write| write.id() != Some(&write.key)));
        self.check_mirrored_keys(job, changing, lost)
    }

    /// Checks that each ID still names its record's row. A mirror that was restored, reloaded or replaced may have
    /// another row under an ID that it once gave.
    fn check_mirrored_keys(
        &self,
        job: &mut Job,
        changing: Vec<&mut WriteOrReceipt>,
        lost: &mut Vec<RecordId>,
    ) -> RunResult {
        let endpoint = self.destination.endpoint;
        let key_field = endpoint.key_field.as_ref().filter(|_| endpoint.capabilities().can_reread);
        let writes: Vec<_> = changing.iter().filter_map(|slot| slot.as_ref().ok()).collect();
        if writes.is_empty() {
            return Ok(());
        }
        let ids: Vec<_> = writes.iter().map(|write| write.id().cloned().unwrap_or_default()).collect();
        let mut last_given = job.store.last_given(&ids)?.into_iter();
        let rows = key_field.map(|_| self.destination.connector.get(&writes)).unwrap_or_default();
        first_fatal_fault(&rows).map_or(Ok(()), Err)?;
        if let Some(key_field) = key_field {
            job.state.note_keys_in(key_field, rows.iter().flatten().flatten().map(|row| &row.fields));
        }
        let mut rows = rows.into_iter();
        for slot in changing {
            let Ok(write) = &mut *slot else { continue };
            let is_given_away = last_given.next().flatten().is_some_and(|record| record != write.key);
            let at_id = match rows.next().zip(key_field) {
                None => RowAtId::unread(&job.state, is_given_away),
                Some((Ok(None), _)) => {
                    self.destination.create_rules(job).row_not_found(made_at(job, &write.key)?, job.now())
                }
                Some((Ok(Some(row)), key_field)) => {
                    RowAtId::judge(&job.state, key_field, &write.key, &row.fields, &write.payload)
                }
                Some((Err(fault), _)) => {
                    *slot = Err(Receipt::Failed(format!("its row cannot be read again: {fault}").into()));
                    continue;
                }
            };
            if at_id == RowAtId::Own {
                continue;
            }
            let is_delete = matches!(write.change, Change::Delete(_));
            match (at_id.next_step(self.ids_by_key(write)?.as_deref(), is_delete), &mut write.change) {
                (MirrorStep::WriteTo(own), Change::Update(id) | Change::Delete(id)) => *id = own,
                (MirrorStep::WriteTo(_), _) => {}
                (MirrorStep::Done, _) => *slot = Err(Receipt::Written(Default::default())),
                (MirrorStep::CreateAgain, _) => {
                    lost.extend(write.key.parse::<RecordId>().ok());
                    *slot = Err(Receipt::Unsent);
                }
                (MirrorStep::Fail(reason), _) => *slot = Err(Receipt::Failed(reason.into())),
            }
        }
        Ok(())
    }

    /// Reports each create that was answered with the ID of another record's row. An HTTP system may turn a create
    /// into an update of the row that has the same email, say.
    pub(super) fn report_shared_rows(
        &self,
        job: &mut Job,
        writes: &[&Write],
        results: &[Result<Written, Fault>],
    ) -> RunResult {
        if self.mapper.flow.reads || !self.destination.endpoint.capabilities().create_may_return_existing {
            return Ok(());
        }
        let creates = writes.iter().zip(results).filter(|(write, _)| write.id().is_none());
        let (records, ids): (Vec<_>, Vec<_>) = creates
            .filter_map(|(write, result)| Some((&write.key, result.as_ref().ok()?.id.clone()?)))
            .unzip();
        let mut findings = findings::Findings::new();
        for ((record, id), owner) in records.into_iter().zip(&ids).zip(job.store.owners(&ids)?) {
            if let Some(IdOwner::Unchecked(other)) =
                owner.filter(|owner| *owner != IdOwner::Unchecked(record.clone()))
            {
                let reason = format!(
                    "the create of {record} was answered with this ID, which {other} had, so that row has been \
                     overwritten or lost. Make the two differ in what the system takes for the same row, and drop \
                     this item. The next change of {other} then creates it again, if the flow has a `find` by key"
                );
                let item = json!({"id": id.as_str(), "record": record.as_str(), "other": other.as_str()});
                findings.insert(FindingKind::Shared.key(id), Some((item, reason)));
            }
        }
        findings::keep(job, &findings)
    }

    /// The IDs of the rows that have this write's key. None if the flow cannot look for them.
    fn ids_by_key(&self, write: &Write) -> RunResult<Option<Vec<Text>>> {
        let found = self.destination.connector.find(&[&write.by_key()]).pop().transpose()?.flatten();
        let id_of = |row: &Json| self.destination.endpoint.id.id(row).map(Text::from);
        Ok(found.and_then(|rows| rows.iter().map(id_of).collect()))
    }
}

/// When the mirror was sent this record's create. That is stored only if the flow has a `lag`.
pub(super) fn made_at(job: &Job, record: &Text) -> RunResult<Option<Moment>> {
    Ok(job.store.memos(std::slice::from_ref(record))?.pop().flatten().and_then(|memo| memo.made_at))
}
