//! Handles the updates that change a row's key, and so its ID, for both kinds of flow. `engine::flow::key_changes`
//! says what the rows under the two IDs prove.

use std::{collections::HashMap, ops::ControlFlow};

use crosstie_connect::{Change, Fault, Write, Written};
use crosstie_engine::flow::{IdOwner, KeyChange, OldId, keep_unopposed, made_key_changes};
use crosstie_model::{Text, shortened};
use serde_json::Value as Json;

use crate::{
    destination::Destination,
    job::{Job, RunResult},
};

/// Given the index of a possible change, and the rows under its old and its new ID.
type JudgeOldRow<'j> = &'j dyn Fn(usize, &Json, &Json) -> OldId;

impl Destination<'_> {
    /// The old and the new ID of each update that changes a key, with its index among the writes.
    pub fn key_changes<'w>(&self, writes: impl IntoIterator<Item = &'w Write>) -> Vec<(usize, Text, Text)> {
        let change =
            |(at, write): (usize, &Write)| Some((at, write.id()?.clone(), self.connector.id_after(write)?));
        writes.into_iter().enumerate().filter_map(change).collect()
    }

    /// The ID that a row has after this update, if the update has changed its key.
    pub fn new_id<'w>(&self, update: &Write, written: &'w Written) -> Option<&'w Text> {
        let answered =
            written.id.as_ref().filter(|id| update.id().is_some_and(|old| old.trim() != id.trim()))?;
        let expected = self.connector.id_after(update)?;
        let is_believed = self.endpoint.capabilities().answer_is_read_back;
        (is_believed || expected.trim().eq_ignore_ascii_case(answered.trim())).then_some(answered)
    }

    /// Which of these rows have moved from the first ID to the second already. Returns each one's old ID, and its new
    /// one as the system spells it. Where an old ID is given twice, its first new ID that has a row counts.
    pub fn find_moved_rows(
        &self,
        job: &Job,
        possible: &[(Text, Text)],
        judge: JudgeOldRow,
    ) -> RunResult<Vec<(Text, Text)>> {
        self.find_moved_rows_beside(job, possible, Vec::new(), judge)
    }

    /// [`Self::find_moved_rows`], where the rows in `deleted` are known to have moved and then been deleted.
    pub fn find_moved_rows_beside(
        &self,
        job: &Job,
        possible: &[(Text, Text)],
        deleted: Vec<(Text, Text)>,
        judge: JudgeOldRow,
    ) -> RunResult<Vec<(Text, Text)>> {
        if possible.is_empty() || !self.can_find_rows() {
            return Ok(Vec::new());
        }
        let at_new = self.rows_at(&Vec::from_iter(possible.iter().map(|(_, new)| new.clone())))?;
        let (mut found, mut unknown) = (Vec::new(), Vec::new());
        for (at, row) in at_new.into_iter().enumerate() {
            match row {
                Ok(row) => found.extend(row.map(|row| (at, row))),
                Err(fault) => unknown.push((possible[at].0.clone(), fault)),
            }
        }
        // A system may refuse to be asked for a key that it would not take either. That must not stop the flow, as
        // long as the row is still under its old ID.
        let stayed = self.rows_at(&Vec::from_iter(unknown.iter().map(|(old, _)| old.clone())))?;
        for ((_, fault), at_old) in unknown.into_iter().zip(stayed) {
            if !matches!((&fault, at_old), (Fault::Refused(_), Ok(Some(_)))) {
                return Err(fault.into());
            }
        }
        found.dedup_by_key(|(at, _)| &possible[*at].0);
        let id_of = |(at, row): &(usize, Json)| {
            self.endpoint.id.exact_id(row).map_or_else(|| possible[*at].1.clone(), Text::from)
        };
        let (old_ids, new_ids): (Vec<_>, Vec<_>) =
            found.iter().map(|one| (possible[one.0].0.clone(), id_of(one))).unzip();
        let at_old = self.rows_at(&old_ids)?.into_iter().collect::<Result<Vec<_>, _>>()?;
        let evidence = at_old.into_iter().zip(self.are_owned(job, &new_ids)?);
        let changes = (found.iter().zip(old_ids.into_iter().zip(new_ids)).zip(evidence)).map(
            |(((at, at_new), (old, new)), (at_old, is_new_owned))| KeyChange {
                old,
                new,
                at_old: at_old.map_or(OldId::Free, |at_old| judge(*at, &at_old, at_new)),
                is_new_owned,
            },
        );
        let are_owned = self.are_owned(job, &Vec::from_iter(deleted.iter().map(|(_, new)| new.clone())))?;
        let deleted = deleted.into_iter().zip(are_owned).map(|((old, new), is_new_owned)| KeyChange {
            old,
            new,
            at_old: OldId::AnotherRow,
            is_new_owned,
        });
        Ok(made_key_changes(changes.chain(deleted).collect())
            .into_iter()
            .map(|change| (change.old, change.new))
            .collect())
    }

    /// For a flow that has no links. Points each update at its row's new ID, if an earlier try has changed the key
    /// already. Returns the old and the new ID of each such row.
    pub fn redirect_moved(&self, job: &mut Job, writes: &mut [&mut Write]) -> RunResult<Vec<(Text, Text)>> {
        let possible = self.key_changes(writes.iter().map(|write| &**write));
        let unsure = writes.iter().filter_map(|write| write.id()).flat_map(|id| job.state.unsure_keys.of(id));
        let mut possible = Vec::from_iter(possible.into_iter().map(|(_, old, new)| (old, new)).chain(unsure));
        possible.sort_by(|one, other| one.0.cmp(&other.0));
        let asked_at = job.now();
        let moved = self.find_moved_rows(job, &possible, &|_, _, _| OldId::SameRow)?;
        writes
            .iter()
            .filter_map(|write| write.id())
            .for_each(|id| job.state.unsure_keys.forget_shown_of(id, asked_at));
        moved.iter().for_each(|(old, _)| job.state.unsure_keys.forget(old));
        redirect(writes.iter_mut().map(|write| &mut **write), &moved);
        Ok(moved)
    }

    /// Why each update that changes a key must not be sent, by its index among the writes.
    pub(crate) fn refuse_key_changes(
        &self,
        job: &Job,
        writes: &[&Write],
    ) -> RunResult<HashMap<usize, Fault>> {
        let changes = self.key_changes(writes.iter().copied());
        if changes.is_empty() {
            return Ok(HashMap::new());
        }
        let are_owned = self.are_owned(job, &Vec::from_iter(changes.iter().map(|(.., new)| new.clone())))?;
        let mut allowed: Vec<_> = changes.iter().zip(are_owned).filter(|_| self.can_find_rows()).collect();
        keep_unopposed(&mut allowed, |((_, old, new), is_owned)| (old, new, *is_owned));
        let refusal = |(at, _, new): &(usize, Text, Text)| {
            let fault = match self.can_find_rows() {
                true => Fault::Duplicate(format!(
                    "it would give its row the ID `{}`, which another item has. Change or delete one of the two",
                    shortened(new, 100)
                )),
                false => Fault::Refused(
                    "it would change its row's key, and nothing could show whether that was done. Give the flow reread".into(),
                ),
            };
            (*at, fault)
        };
        let mut refused: HashMap<_, _> = changes.iter().map(refusal).collect();
        allowed.iter().for_each(|((at, ..), _)| drop(refused.remove(at)));
        Ok(refused)
    }

    /// Finds out the ID of each row whose key an update has changed, where the answer did not give it. A system may
    /// ignore a new key, and the link must not follow to a row that does not exist.
    pub(crate) fn confirm_key_changes(&self, writes: &[&Write], results: &mut [Result<Written, Fault>]) {
        let mut changes = self.key_changes(writes.iter().copied());
        changes.retain(|(at, ..)| results[*at].as_ref().is_ok_and(|written| written.id.is_none()));
        let rows = self.rows_at(&Vec::from_iter(changes.iter().map(|(.., new)| new.clone())));
        for (index, (at, _, new)) in changes.into_iter().enumerate() {
            match (&mut results[at], rows.as_ref().and_then(|rows| rows[index].as_ref())) {
                (Ok(written), Ok(Some(_))) => written.id = Some(new),
                (result, seen) => {
                    let cause = seen.map_or_else(ToString::to_string, |_| "there is none".into());
                    *result = Err(Fault::Refused(format!(
                        "it was answered as a success, but no row was seen under its new ID `{}` ({cause}). \
                         Check that the system lets a key be changed",
                        shortened(&new, 100)
                    )));
                }
            }
        }
    }

    /// Remembers the changes of keys that have failed, and yet may have been made.
    pub(crate) fn note_unsure_keys(
        &self,
        job: &mut Job,
        writes: &[&Write],
        results: &[Result<Written, Fault>],
    ) {
        let may_be_made = |result: &Result<_, _>| match result {
            Err(Fault::Unanswered(..)) => true,
            Err(Fault::Refused(_)) => self.endpoint.capabilities().failed_write_may_be_made,
            _ => false,
        };
        let failed = writes.iter().zip(results).filter(|(_, result)| may_be_made(result));
        let (changes, now) = (self.key_changes(failed.map(|(write, _)| *write)), job.now());
        job.state.unsure_keys.note(
            changes.into_iter().map(|(_, old, new)| (old, new)),
            now,
            self.endpoint.lag,
        );
    }

    fn can_find_rows(&self) -> bool {
        self.endpoint.capabilities().can_reread || self.endpoint.capabilities().is_readable
    }

    /// An ID whose row has gone missing has no owner any more.
    fn are_owned(&self, job: &Job, ids: &[Text]) -> RunResult<Vec<bool>> {
        let is_owned = |owner| !matches!(owner, None | Some(IdOwner::Missing(_)));
        Ok(job.store.owners(ids)?.into_iter().map(is_owned).collect())
    }

    /// The row under each of these IDs. Without `reread`, they are looked for in the whole list.
    pub fn rows_at(&self, ids: &[Text]) -> Result<Vec<Result<Option<Json>, Fault>>, Fault> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        if self.endpoint.capabilities().can_reread {
            let asked: Vec<_> = ids.iter().map(Write::for_reading).collect();
            let rows = self.connector.get(&asked.iter().collect::<Vec<_>>());
            return Ok(rows.into_iter().map(|row| Ok(row?.map(|row| row.fields))).collect());
        }
        let mut rows: HashMap<_, _> = ids.iter().map(|id| (id.trim(), None)).collect();
        let summary = self.connector.read(None, &mut |row| {
            if let Some(wanted) = self.endpoint.id.id(&row).and_then(|id| rows.get_mut(id)) {
                *wanted = Some(row);
            }
            ControlFlow::Continue(())
        })?;
        summary.cut_short.map_or_else(
            || Ok(ids.iter().map(|id| Ok(rows[id.trim()].clone())).collect()),
            |cause| Err(Fault::Refused(cause)),
        )
    }
}

/// Points the writes to rows that have moved at their new IDs.
pub(crate) fn redirect<'w>(writes: impl Iterator<Item = &'w mut Write>, moved: &[(Text, Text)]) {
    let new_ids: HashMap<_, _> = moved.iter().map(|(old, new)| (old, new)).collect();
    for write in writes {
        if let Change::Update(id) | Change::Delete(id) = &mut write.change
            && let Some(&new) = new_ids.get(&*id)
        {
            id.clone_from(new);
        }
    }
}
