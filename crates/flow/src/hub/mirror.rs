//! A system that only receives. It is never read, except to find the rows that another hub left there.

use std::ops::ControlFlow;

use crosstie_connect::{Change, Fault, Write, Written};
use crosstie_engine::{
    Receipt,
    flow::{Features, Lookalikes, Memo, MessageState, MirrorStep, Owner, RowAtId, holds_payload},
};
use crosstie_hub::Entries;
use crosstie_model::{RecordId, Text};
use serde_json::{Value as Json, json};

use super::{
    Mastered,
    deliver::Passage,
    findings::{self, Topic},
};
use crate::{
    courier::first_stop,
    job::{Halting, Job, STRIDE},
};

/// The rows whose keys this hub did not give out. A create may be the original of one.
#[derive(Default)]
pub(super) struct ForeignRows {
    lookalikes: Lookalikes,
    /// In the order of `lookalikes`. None once a create has adopted it.
    rows: Vec<Option<(Text, Json)>>,
}

impl Mastered<'_> {
    /// Sends every record again if the hub cannot know what the system holds: after a restore of the hub, and when
    /// the flow writes to another table.
    pub(super) fn look_after_mirror(&mut self, job: &mut Job) -> Halting {
        self.find_foreign_rows(job)?;
        let has_moved = self.is_readdressed(job);
        // Where nothing can check the old IDs, only a person can say that they hold, and only after being asked.
        let endpoint = self.courier.endpoint;
        let can_check = endpoint.capabilities().finds_by_key
            || endpoint.key_field.is_some() && endpoint.capabilities().can_reread;
        let is_confirmed = job.round.options.force && job.is_named && !can_check;
        job.state.has_moved = has_moved || job.state.has_moved && !is_confirmed;
        if has_moved && endpoint.key_field.is_none() {
            job.warn("it writes to another place than it did, which is sent only the records that change from now on. \
                      Give it a key_field, and send the records again".into());
        } else if has_moved || job.is_recovering {
            job.book.resend_mirrored()?;
        }
        self.note_address(job);
        job.note_recovery();
        Ok(())
    }

    /// Looks when the flow is new or changed, after a restore, and for as long as any are left.
    fn find_foreign_rows(&mut self, job: &mut Job) -> Halting {
        let (endpoint, mut findings) = (self.courier.endpoint, Topic::Foreign.afresh(job)?);
        let is_due = job.state.reconciled_at.is_none() || job.is_recovering || !findings.is_empty();
        let Some(key_field) =
            endpoint.key_field.as_ref().filter(|_| is_due && endpoint.capabilities().is_readable)
        else {
            return Ok(());
        };
        let (mut keyed, mut foreign, mut sifted) = (Vec::new(), Vec::new(), Ok(()));
        let mut sift = |keyed: Vec<(RecordId, Json)>| {
            let are_foreign = job.book.are_foreign(&keyed.iter().map(|(key, _)| *key).collect::<Vec<_>>())?;
            foreign.extend(
                keyed.into_iter().zip(are_foreign).filter_map(|(row, is_foreign)| is_foreign.then_some(row)),
            );
            Ok::<_, crosstie_hub::Error>(())
        };
        self.courier.connector.read(None, &mut |row| {
            let key = key_field.id(&row).and_then(|key| key.parse().ok());
            keyed.extend(key.filter(|_| !endpoint.is_deleted(&row).unwrap_or(false)).map(|key| (key, row)));
            if keyed.len() == STRIDE {
                sifted = sift(std::mem::take(&mut keyed));
            }
            if sifted.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        sifted.and_then(|()| sift(keyed))?;

        let ids: Vec<Text> =
            foreign.iter().map(|(_, row)| endpoint.id.id(row).unwrap_or_default().into()).collect();
        let keys: Vec<_> = ids.iter().map(|id| Topic::Foreign.key(id)).collect();
        let stored = job.book.messages(&keys)?;
        for ((((key, row), id), message_key), stored) in foreign.into_iter().zip(ids).zip(keys).zip(stored) {
            let reason = format!(
                "its key is {key}, which this hub did not give it, so the hub will never update or delete it. \
                 Delete the row there, or drop this item to keep it"
            );
            findings.insert(message_key, Some((json!({"id": id.as_str()}), reason)));
            if stored.is_none_or(|stored| stored.state != MessageState::Dropped) {
                self.foreign.lookalikes.add(self.features(&row));
                self.foreign.rows.push(Some((id, row)));
            }
        }
        job.state.reconciled_at = Some(job.now());
        findings::keep(job, &findings)
    }

    fn features(&self, row: &Json) -> Features {
        let written = self.mapper.flow.fields.iter().flat_map(|mapping| &mapping.outbound);
        Features::of(written.filter_map(|(theirs, _)| Some((theirs.as_str(), theirs.get(row)?.clone()))))
    }

    /// A create takes over a foreign row that holds just its values, and waits while one only looks like it.
    pub(super) fn meet_foreign_rows(&mut self, passages: &mut [Passage]) {
        let Some(key_field) =
            self.courier.endpoint.key_field.as_ref().filter(|_| !self.foreign.rows.is_empty())
        else {
            return;
        };
        for passage in passages {
            let Some(create) = passage.as_mut().ok().filter(|write| write.id().is_none()) else { continue };
            let nearest = self.foreign.lookalikes.nearest(&self.features(&create.payload));
            let Some((_, place)) = nearest.filter(|(overlap, _)| overlap.is_strong) else {
                continue;
            };
            let Some((id, row)) = &self.foreign.rows[place] else { continue };
            let mut values = create.payload.clone();
            key_field.remove(&mut values);
            // A row whose ID is its key cannot be given another.
            if key_field.as_str() != self.courier.endpoint.id.as_str() && holds_payload(row, &values) {
                create.change = Change::Update(id.clone());
                self.foreign.rows[place] = None;
            } else {
                let reason = format!(
                    "the row `{id}`, which another hub made, may be its copy. Delete that row, or drop the item `{}`",
                    Topic::Foreign.key(id)
                );
                *passage = Err(Receipt::Failed(reason.into()));
            }
        }
    }

    pub(super) fn note_mirrored_row(&self, job: &mut Job, entries: &mut Entries, record: &Text, id: &Text) {
        let made_at = (!self.courier.endpoint.lag.is_zero()).then(|| job.now());
        if id != record || made_at.is_some() {
            entries.remove(&Topic::Foreign.key(id));
            entries.note_mirrored_row(record, id, made_at);
        }
        if id != record && !self.mapper.domain.referrers.is_empty() {
            job.warn("it gives rows IDs of its own, but references to them are sent as record IDs, which are in key_field".into());
        }
    }

    /// Within the flow's `lag` of its create, not finding a row shows nothing.
    fn may_be_unseen(&self, job: &Job, record: &Text) -> Halting<bool> {
        let made_at =
            job.book.memos(std::slice::from_ref(record))?.pop().flatten().and_then(|memo| memo.made_at);
        Ok(made_at > Some(self.settled_before(job.now())))
    }

    /// A mirror that has lost a row is due it again, and the create looks for it first.
    pub(super) fn reason_not_to_create_again(
        &self,
        job: &Job,
        record: &Text,
    ) -> Halting<Option<&'static str>> {
        Ok(if self.may_be_unseen(job, record)? {
            Some("The row is new, and may stay unseen for the flow's lag, so the next run tries again")
        } else {
            (!self.courier.endpoint.capabilities().has_look_up)
                .then_some("To have the row created again, give the flow a `find` by key")
        })
    }

    /// The hub knows a receiving system's rows by their records' IDs, and the system may have given them others.
    /// `lost` is given the records whose rows prove to be gone.
    pub(super) fn name_mirrored_rows(
        &self,
        job: &mut Job,
        passages: &mut [Passage],
        lost: &mut Vec<RecordId>,
    ) -> Halting {
        let mut changes: Vec<_> = passages
            .iter_mut()
            .filter(|passage| passage.as_ref().is_ok_and(|write| write.id() == Some(&write.key)))
            .collect();
        let keys: Vec<_> =
            changes.iter().filter_map(|passage| Some(passage.as_ref().ok()?.key.clone())).collect();
        for ((passage, memo), message) in
            changes.iter_mut().zip(job.book.memos(&keys)?).zip(job.book.messages(&keys)?)
        {
            match (&mut **passage, memo) {
                (passage, _) if message.is_some_and(|message| message.state == MessageState::InDoubt) => {
                    *passage = Err(Receipt::Failed("its create is in doubt".into()));
                }
                (
                    Ok(Write { change: Change::Update(id) | Change::Delete(id), .. }),
                    Some(Memo { id: own, .. }),
                ) => *id = own,
                _ => {}
            }
        }
        changes.retain(|passage| passage.as_ref().is_ok_and(|write| write.id() != Some(&write.key)));
        self.check_mirrored_keys(job, changes, lost)
    }

    /// A mirror that was restored, reloaded or replaced may have another row under an ID that it once gave.
    fn check_mirrored_keys(
        &self,
        job: &mut Job,
        changes: Vec<&mut Passage>,
        lost: &mut Vec<RecordId>,
    ) -> Halting {
        let endpoint = self.courier.endpoint;
        let key_field = endpoint.key_field.as_ref().filter(|_| endpoint.capabilities().can_reread);
        let writes: Vec<_> = changes.iter().filter_map(|passage| passage.as_ref().ok()).collect();
        if writes.is_empty() {
            return Ok(());
        }
        let ids: Vec<_> = writes.iter().map(|write| write.id().cloned().unwrap_or_default()).collect();
        let mut last_given = job.book.last_given(&ids)?.into_iter();
        let rows = key_field.map(|_| self.courier.connector.get(&writes)).unwrap_or_default();
        first_stop(&rows).map_or(Ok(()), Err)?;
        if let Some(key_field) = key_field {
            job.state.note_keys_in(key_field, rows.iter().flatten().flatten().map(|row| &row.fields));
        }
        let mut rows = rows.into_iter();
        for passage in changes {
            let Ok(write) = &mut *passage else { continue };
            let is_given_away = last_given.next().flatten().is_some_and(|record| record != write.key);
            let at_id = match rows.next().zip(key_field) {
                None if job.state.has_moved => RowAtId::Unknown,
                None if is_given_away => RowAtId::Strangers,
                None => RowAtId::Own,
                Some((Ok(None), _)) if self.may_be_unseen(job, &write.key)? => RowAtId::Own,
                Some((Ok(None), _)) => RowAtId::Gone,
                Some((Ok(Some(row)), key_field)) => {
                    RowAtId::judge(&job.state, key_field, &write.key, &row.fields, &write.payload)
                }
                Some((Err(fault), _)) => {
                    *passage = Err(Receipt::Failed(format!("its row cannot be read again: {fault}").into()));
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
                (MirrorStep::Done, _) => *passage = Err(Receipt::Written(Default::default())),
                (MirrorStep::CreateAgain, _) => {
                    lost.extend(write.key.parse::<RecordId>().ok());
                    *passage = Err(Receipt::Unsent);
                }
                (MirrorStep::Fail(reason), _) => *passage = Err(Receipt::Failed(reason.into())),
            }
        }
        Ok(())
    }

    /// An HTTP system may turn a create into an update of the row that has the same email, say.
    pub(super) fn report_shared_rows(
        &self,
        job: &mut Job,
        writes: &[&Write],
        results: &[Result<Written, Fault>],
    ) -> Halting {
        if self.mapper.flow.reads || !self.courier.endpoint.capabilities().create_may_return_existing {
            return Ok(());
        }
        let creates = writes.iter().zip(results).filter(|(write, _)| write.id().is_none());
        let (records, ids): (Vec<_>, Vec<_>) = creates
            .filter_map(|(write, result)| Some((&write.key, result.as_ref().ok()?.id.clone()?)))
            .unzip();
        let mut findings = findings::Findings::new();
        for ((record, id), owner) in records.into_iter().zip(&ids).zip(job.book.owners(&ids)?) {
            if let Some(Owner::Unchecked(other)) =
                owner.filter(|owner| *owner != Owner::Unchecked(record.clone()))
            {
                let reason = format!(
                    "the create of {record} was answered with this ID, which {other} had, so that row has been \
                     overwritten or lost. Make the two differ in what the system takes for the same row, and drop \
                     this item. The next change of {other} then creates it again, if the flow has a `find` by key"
                );
                let item = json!({"id": id.as_str(), "record": record.as_str(), "other": other.as_str()});
                findings.insert(Topic::Shared.key(id), Some((item, reason)));
            }
        }
        findings::keep(job, &findings)
    }

    /// The IDs of the rows that have this write's key. None if the flow cannot look for them.
    fn ids_by_key(&self, write: &Write) -> Halting<Option<Vec<Text>>> {
        let found = self.courier.connector.find(&[&write.by_key()]).pop().transpose()?.flatten();
        let id_of = |row: &Json| self.courier.endpoint.id.id(row).map(Text::from);
        Ok(found.and_then(|rows| rows.iter().map(id_of).collect()))
    }
}
