//! The checks that a direct flow makes in its destination before it writes there.

use crosstie_connect::Change;
use crosstie_engine::flow::{BeforeCall, KeyRetention, MessageState, TwoWayCheck, is_unrelated_row};
use crosstie_hub::FlowChanges;

use super::{DirectFlowRun, consume::Outgoing};
use crate::{
    destination::{call_of, first_fatal_fault},
    job::{Job, RunResult},
};

impl DirectFlowRun<'_> {
    /// Returns the writes that may go. What became of the others is put in `changes`.
    pub(super) fn preflight(
        &self,
        job: &mut Job,
        outgoing: Vec<Outgoing>,
        changes: &mut FlowChanges,
    ) -> RunResult<Vec<Outgoing>> {
        let outgoing = self.check_keys(job, outgoing, changes)?;
        let outgoing = self.check_updates(job, outgoing, changes)?;
        self.check_creates(job, outgoing, changes)
    }

    /// Fails the updates and deletes whose ID the destination seems to have given to something else.
    fn check_keys(
        &self,
        job: &mut Job,
        mut outgoing: Vec<Outgoing>,
        changes: &mut FlowChanges,
    ) -> RunResult<Vec<Outgoing>> {
        let to = &self.flow.to;
        let can_tell = to.capabilities().can_reread
            && job.state.key_retention != Some(KeyRetention::Lost)
            && !job.sync.options.force;
        let Some(key_field) = to.key_field.as_ref().filter(|_| can_tell) else { return Ok(outgoing) };
        let checked: Vec<_> =
            outgoing.extract_if(.., |one| one.has_key && one.write.id().is_some()).collect();
        if checked.is_empty() {
            return Ok(outgoing);
        }
        let rows = self.destination.connector.get(&checked.iter().map(|one| &one.write).collect::<Vec<_>>());
        first_fatal_fault(&rows).map_or(Ok(()), Err)?;
        job.state.note_keys_in(key_field, rows.iter().flatten().flatten().map(|row| &row.fields));
        for (mut one, row) in checked.into_iter().zip(rows) {
            let reason = match row {
                Err(fault) => format!("its row cannot be read first: {fault}"),
                Ok(Some(row))
                    if to.id.id(&row.fields).is_none() && key_field.value(&row.fields).is_none() =>
                {
                    format!(
                        "its row was read first, and has neither `{}` nor `{key_field}`. Check the answer of reread",
                        to.id
                    )
                }
                Ok(Some(row))
                    if job.state.has_lost_key(key_field, &one.write.key, &row.fields)
                        && is_unrelated_row(key_field, &row.fields, &one.write.payload) =>
                {
                    format!(
                        "its row has lost its key in `{key_field}` and holds other values, so the ID may name something else. \
                     Put the key back, or correct the cross-reference"
                    )
                }
                Ok(_) => {
                    outgoing.push(one);
                    continue;
                }
            };
            one.message.enter(MessageState::Failed, Some(&reason));
            changes.keep(one.message);
        }
        Ok(outgoing)
    }

    /// Holds back the updates that would undo an edit which a reverse flow has yet to carry.
    fn check_updates(
        &self,
        job: &mut Job,
        mut outgoing: Vec<Outgoing>,
        changes: &mut FlowChanges,
    ) -> RunResult<Vec<Outgoing>> {
        let to = &self.flow.to.connection.name;
        for reverse in &self.reverse_flows {
            let is_checked =
                |one: &Outgoing| matches!(one.write.change, Change::Update(_)) && !job.sync.options.force;
            let updates: Vec<_> = outgoing.extract_if(.., |one| is_checked(one)).collect();
            if updates.is_empty() {
                break;
            }
            let writes: Vec<_> = updates.iter().map(|one| &one.write).collect();
            let sent = reverse.sent(writes.iter().filter_map(|write| Some(write.id()?.as_str())))?;
            let (rows, other) = (reverse.rows(&writes)?, reverse.store.name());
            first_fatal_fault(&rows).map_or(Ok(()), Err)?;
            for ((mut one, row), theirs) in updates.into_iter().zip(rows).zip(sent) {
                // If the reverse flow does not see the row, it has no edit to carry.
                let check = row.as_ref().map(|row| {
                    row.as_ref().map_or(TwoWayCheck::Clear, |row| {
                        reverse.shared.check_update(&one.as_update(), &row.fields, theirs)
                    })
                });
                let (state, reason) = match check {
                    Ok(TwoWayCheck::Clear) => {
                        one.write.as_read =
                            row.ok().flatten().filter(|_| reverse.reads_the_table).or(one.write.as_read);
                        outgoing.push(one);
                        continue;
                    }
                    Ok(TwoWayCheck::Outdated) => {
                        job.run.counts.skipped += 1;
                        changes.remove(&one.message.key);
                        continue;
                    }
                    Ok(TwoWayCheck::Waiting) => (
                        MessageState::Deferred,
                        format!("it waits for `{other}` to carry an edit made in {to}"),
                    ),
                    Ok(TwoWayCheck::BothEdited) => (
                        MessageState::Failed,
                        format!(
                            "it would undo an edit in {to} that `{other}` has not carried. Make the two agree, \
                             or run only the flow that is to win, with --force"
                        ),
                    ),
                    Err(fault) => (MessageState::Failed, format!("its row cannot be read first: {fault}")),
                };
                one.message.enter(state, Some(&reason));
                changes.keep(one.message);
            }
        }
        Ok(outgoing)
    }

    /// Looks for each create's row first, and adopts it if it is there. The other creates are marked as being sent,
    /// which the caller commits before it sends them.
    fn check_creates(
        &self,
        job: &mut Job,
        outgoing: Vec<Outgoing>,
        changes: &mut FlowChanges,
    ) -> RunResult<Vec<Outgoing>> {
        let creates: Vec<_> =
            outgoing.iter().map(|one| &one.write).filter(|write| write.id().is_none()).collect();
        let mut look_ups = self.destination.look_up(job, &creates)?.into_iter();
        let (rules, mut going) = (self.destination.create_rules(job), Vec::new());
        for mut one in outgoing {
            let Some(look_up) = one.write.id().is_none().then(|| look_ups.next()).flatten() else {
                going.push(one);
                continue;
            };
            let (call, now) = (call_of(&one.write), job.now());
            if rules.doubt_if_forgotten(&mut one.message, call, &look_up.result, job.recovery(), now) {
                changes.keep(one.message);
                continue;
            }
            match rules.before_call(look_up.result) {
                // The item stays in the queue, and is decided again now that it has a cross-reference.
                BeforeCall::Adopt(id) => changes.settle(&job.store, one.message, Some(id)),
                BeforeCall::Fail(reason) => {
                    one.message.enter(MessageState::Failed, Some(&reason));
                    changes.keep(one.message);
                }
                BeforeCall::Call => {
                    one.message.begin_create(call, one.digest, now);
                    changes.keep(one.message.clone());
                    going.push(one);
                }
            }
        }
        Ok(going)
    }
}
