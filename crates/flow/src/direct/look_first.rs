//! What a direct flow asks of its destination before it writes there.

use crosstie_connect::Change;
use crosstie_engine::flow::{
    Crossing, Doubt, KeyTrust, Means, Message, MessageState, Sighting, Step, is_strangers_row,
};
use crosstie_hub::Entries;

use super::{Direct, consume::Outgoing};
use crate::{
    courier::{doubt_of, first_stop, keep_in_doubt},
    job::{Halting, Job},
};

impl Direct<'_> {
    /// Returns the writes that may go. What became of the others is put in `entries`.
    pub(super) fn look_first(
        &self,
        job: &mut Job,
        outgoing: Vec<Outgoing>,
        entries: &mut Entries,
    ) -> Halting<Vec<Outgoing>> {
        let outgoing = self.check_keys(job, outgoing, entries)?;
        let outgoing = self.look_before_updating(job, outgoing, entries)?;
        self.look_before_creating(job, outgoing, entries)
    }

    /// Fails the updates and deletes whose ID the destination seems to have given to something else.
    fn check_keys(
        &self,
        job: &mut Job,
        mut outgoing: Vec<Outgoing>,
        entries: &mut Entries,
    ) -> Halting<Vec<Outgoing>> {
        let to = &self.flow.to;
        let can_tell = to.capabilities().can_reread
            && job.state.key_trust != Some(KeyTrust::Lost)
            && !job.round.options.force;
        let Some(key_field) = to.key_field.as_ref().filter(|_| can_tell) else { return Ok(outgoing) };
        let checked: Vec<_> =
            outgoing.extract_if(.., |one| one.has_key && one.write.id().is_some()).collect();
        if checked.is_empty() {
            return Ok(outgoing);
        }
        let rows = self.courier.connector.get(&checked.iter().map(|one| &one.write).collect::<Vec<_>>());
        first_stop(&rows).map_or(Ok(()), Err)?;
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
                        && is_strangers_row(key_field, &row.fields, &one.write.payload) =>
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
            entries.keep(one.message);
        }
        Ok(outgoing)
    }

    /// Keeps back the updates that would undo an edit which a flow in the other direction should carry.
    fn look_before_updating(
        &self,
        job: &mut Job,
        mut outgoing: Vec<Outgoing>,
        entries: &mut Entries,
    ) -> Halting<Vec<Outgoing>> {
        let to = &self.flow.to.connection.name;
        for opposite in &self.opposites {
            let is_checked =
                |one: &Outgoing| matches!(one.write.change, Change::Update(_)) && !job.round.options.force;
            let updates: Vec<_> = outgoing.extract_if(.., |one| is_checked(one)).collect();
            if updates.is_empty() {
                break;
            }
            let writes: Vec<_> = updates.iter().map(|one| &one.write).collect();
            let sent = opposite.sent(writes.iter().filter_map(|write| Some(write.id()?.as_str())))?;
            let (rows, other) = (opposite.rows(&writes)?, opposite.book.name());
            first_stop(&rows).map_or(Ok(()), Err)?;
            for ((mut one, row), theirs) in updates.into_iter().zip(rows).zip(sent) {
                // The other flow carries no edit to a row that it does not see.
                let crossing = row.as_ref().map(|row| {
                    row.as_ref().map_or(Crossing::Clear, |row| {
                        opposite.shared.crossing(&one.as_update(), &row.fields, theirs)
                    })
                });
                let (state, reason) = match crossing {
                    Ok(Crossing::Clear) => {
                        one.write.as_read =
                            row.ok().flatten().filter(|_| opposite.reads_the_table).or(one.write.as_read);
                        outgoing.push(one);
                        continue;
                    }
                    Ok(Crossing::Outdated) => {
                        job.run.counts.skipped += 1;
                        entries.remove(&one.message.key);
                        continue;
                    }
                    Ok(Crossing::Waiting) => (
                        MessageState::Deferred,
                        format!("it waits for `{other}` to carry an edit made in {to}"),
                    ),
                    Ok(Crossing::BothEdited) => (
                        MessageState::Failed,
                        format!(
                            "it would undo an edit in {to} that `{other}` has not carried. Make the two agree, \
                             or run only the flow that is to win, with --force"
                        ),
                    ),
                    Err(fault) => (MessageState::Failed, format!("its row cannot be read first: {fault}")),
                };
                one.message.enter(state, Some(&reason));
                entries.keep(one.message);
            }
        }
        Ok(outgoing)
    }

    /// Adopts what is there already, and enters the intent to create the rest.
    fn look_before_creating(
        &self,
        job: &mut Job,
        outgoing: Vec<Outgoing>,
        entries: &mut Entries,
    ) -> Halting<Vec<Outgoing>> {
        let creates: Vec<_> =
            outgoing.iter().map(|one| &one.write).filter(|write| write.id().is_none()).collect();
        let mut sought = self.courier.look_for(job, &creates)?.into_iter();
        let (means, mut going) = (Means::of(self.courier.endpoint, job.state.key_trust), Vec::new());
        for mut one in outgoing {
            let Some(sought) = one.write.id().is_none().then(|| sought.next()).flatten() else {
                going.push(one);
                continue;
            };
            if sought.sighting == Sighting::Unsought && self.may_precede_restore(job, &one.message)? {
                let cause = "the hub was restored from a backup, and may have sent it since that was made";
                // A repeat would not carry the idempotency key of that call.
                let doubt = Doubt { was_taken: means.idempotent, ..*doubt_of(job, &one.write, cause) };
                // Once a person has settled it, it is an item like any other.
                (one.message.doubt, one.message.received_at) = (Some(Box::new(doubt)), job.now());
                keep_in_doubt(&mut one.message, "the flow has no look-up for it");
                entries.keep(one.message);
                continue;
            }
            match means.step(None, sought.sighting, job.now()) {
                // It stays in the queue, and is judged again now that its subject exists.
                Step::Adopt(id) => entries.settle(&job.book, one.message, Some(id.into())),
                Step::Wait(reason) => {
                    one.message.enter(MessageState::Failed, Some(&reason));
                    entries.keep(one.message);
                }
                Step::Create | Step::Repeat => {
                    let doubt = doubt_of(job, &one.write, "the run ended during the call");
                    one.message.doubt = Some(Box::new(Doubt { digest: Some(one.digest), ..*doubt }));
                    one.message.enter(MessageState::Sending, None);
                    entries.keep(one.message.clone());
                    going.push(one);
                }
            }
        }
        Ok(going)
    }

    /// Whether the hub may have created this item, and forgotten that when it was restored.
    fn may_precede_restore(&self, job: &Job, message: &Message) -> Halting<bool> {
        let to = &self.flow.to;
        let can_repeat = to.capabilities().can_repeat_forgotten_create;
        let was_read_in_recovery = Some(message.received_at) < job.state.recovered_at;
        Ok(!can_repeat && (job.is_recovering || was_read_in_recovery && job.book.restored_at()?.is_some()))
    }
}
