//! The calls to a destination, and what is learnt from them. Both kinds of flow go through here.

use crosstie_connect::{Change, Connector, Fault, UnansweredCause, Write, Written};
use crosstie_engine::flow::{Claims, Doubt, KeyTrust, Means, Message, MessageState, Owner, Sighting, Step};
use crosstie_hub::Entries;
use crosstie_model::{
    Text,
    flow::{Endpoint, Path},
    shortened,
};
use serde_json::Value as Json;

use crate::job::{Halting, Job};

/// Every create of a set is in doubt after a crash. Where a person would have to settle them, there are few.
const MOST_FOR_A_PERSON: usize = 200;
/// Where nobody has to, a set keeps the connector busy for this many rounds, up to a size.
const ROUNDS: usize = 8;
const MOST_IN_ROUNDS: usize = 1000;

pub(crate) struct Courier<'e> {
    pub endpoint: &'e Endpoint,
    pub connector: Box<dyn Connector>,
    /// For the fields that a create lacks. They are added last, so that no row is found by one, and none that a
    /// look-up has found is overwritten with one.
    pub defaults: Vec<(Path, Json)>,
}

pub(crate) struct Sought {
    pub sighting: Sighting,
    /// The record, if there was one.
    pub found: Json,
}

/// Records what else a settled create's answer holds.
pub(crate) type OnCreated<'f> = &'f mut dyn FnMut(&mut Job, &mut Entries, &Write, &Json);

impl Courier<'_> {
    /// How many writes share one commit.
    pub fn set_size(&self, is_read_again: bool) -> usize {
        let width = self.connector.max_writes_at_once();
        match self.endpoint.capabilities().has_look_up || self.endpoint.idempotent {
            true => (width * ROUNDS).min(MOST_IN_ROUNDS).max(width),
            false if is_read_again => width,
            false => width.min(MOST_FOR_A_PERSON),
        }
    }

    /// Puts the key where the destination keeps it: in a create, and in an update that would otherwise erase it.
    pub fn add_key(&self, write: &mut Write) {
        let replaces =
            matches!(write.change, Change::Update(_)) && self.endpoint.capabilities().update_may_erase_fields;
        if let Some(key_field) = self.endpoint.key_field.as_ref().filter(|_| write.id().is_none() || replaces)
        {
            key_field.set(&mut write.payload, write.key.as_str().into());
        }
    }

    pub fn look_for(&self, job: &Job, creates: &[&Write]) -> Halting<Vec<Sought>> {
        let plain = |sighting| Sought { sighting, found: Json::Null };
        if !self.endpoint.capabilities().has_look_up || creates.is_empty() {
            return Ok(creates.iter().map(|_| plain(Sighting::Unsought)).collect());
        }
        let see = |found: Result<Option<Vec<Json>>, Fault>| match found {
            Err(fault) if fault.stops_the_flow() => Err(fault),
            Err(fault) => {
                Ok(plain(Sighting::Unclear(format!("the look-up failed, so nothing was created ({fault})"))))
            }
            Ok(found) => Ok(Sought {
                sighting: Sighting::of(self.endpoint, found.as_deref()),
                found: found.and_then(|mut found| found.pop()).unwrap_or_default(),
            }),
        };
        let mut sought = self.connector.find(creates).into_iter().map(see).collect::<Result<Vec<_>, _>>()?;
        let id_of = |one: &Sought| {
            if let Sighting::One(id) = &one.sighting { Some(Text::from(id.as_str())) } else { None }
        };
        let (places, ids): (Vec<_>, Vec<_>) =
            sought.iter().enumerate().filter_map(|(at, one)| Some((at, id_of(one)?))).unzip();
        let mut claims = Claims::default();
        for ((at, id), owner) in places.into_iter().zip(&ids).zip(job.book.owners(&ids)?) {
            // A key column that ignores case finds the row of item `A1` for item `a1`.
            let held = self.endpoint.key_field.as_ref().and_then(|field| field.id(&sought[at].found));
            let owner = match (owner, held) {
                (Some(Owner::Unchecked(_)), Some(held)) if held == creates[at].key.as_str() => None,
                (None, Some(held)) => job.book.owner_by_key(held)?,
                (owner, _) => owner,
            };
            let is_only_by_key = self.endpoint.capabilities().finds_only_by_key_column;
            let is_anothers =
                matches!(&owner, Some(Owner::Key(other)) if *other != creates[at].key && held == Some(other));
            sought[at].sighting = match is_only_by_key && is_anothers {
                true => Sighting::Nothing,
                false => claims.found(id, &creates[at].key, owner.as_ref()),
            };
        }
        Ok(sought)
    }

    pub fn send(&self, job: &mut Job, writes: &[&Write]) -> Halting<Vec<Result<Written, Fault>>> {
        let replacement = |write: &&Write| match (&write.change, &self.endpoint.deactivate) {
            (Change::Delete(id), Some(fields)) => Some(Write {
                change: Change::Update(id.clone()),
                payload: fields.clone(),
                ..Write::clone(write)
            }),
            (Change::Create | Change::Repeat, _) if !self.defaults.is_empty() => {
                let mut create = Write::clone(write);
                for (field, value) in
                    self.defaults.iter().filter(|(field, _)| field.value(&write.payload).is_none())
                {
                    field.set(&mut create.payload, value.clone());
                }
                Some(create)
            }
            _ => None,
        };
        let instead: Vec<_> = writes.iter().map(replacement).collect();
        let sent: Vec<_> =
            writes.iter().zip(&instead).map(|(write, instead)| instead.as_ref().unwrap_or(write)).collect();
        let mut results = self.connector.write(&sent);
        let longest = job.limits().id_bytes;
        for (write, result) in writes.iter().zip(&mut results) {
            match (&write.change, &mut *result) {
                (Change::Delete(_), Err(Fault::Gone(_))) => *result = Ok(Written::default()),
                (Change::Create | Change::Repeat, Ok(written)) => {
                    let chosen = || self.endpoint.id.exact_id(&write.payload).map(Text::from);
                    written.id = written.id.take().or_else(chosen).filter(|id| id.len() <= longest);
                    self.check_key(job, write, written);
                }
                (Change::Create | Change::Repeat, Err(Fault::Unanswered(silence, _))) => {
                    let is_second = !job.unanswered.insert(write.key.clone());
                    job.resting.extend(
                        (is_second || *silence == UnansweredCause::TimedOut).then(|| write.key.clone()),
                    );
                }
                _ => {}
            }
        }
        self.refuse_taken_ids(job, writes, &mut results)?;
        Ok(results)
    }

    /// A destination that merges what it is sent, or reuses IDs, would leave two items overwriting one record.
    fn refuse_taken_ids(
        &self,
        job: &Job,
        writes: &[&Write],
        results: &mut [Result<Written, Fault>],
    ) -> Halting {
        let creates = writes.iter().zip(results).filter(|(write, _)| write.id().is_none());
        let made: Vec<_> =
            creates.filter_map(|(write, result)| Some((write, result.as_mut().ok()?))).collect();
        let ids: Vec<_> = made.iter().map(|(_, written)| written.id.clone().unwrap_or_default()).collect();
        let mut claims = Claims::default();
        for (((write, written), owner), id) in made.into_iter().zip(job.book.owners(&ids)?).zip(ids) {
            if !claims.made(self.endpoint, &id, &write.key, owner.as_ref()) {
                written.id = None;
            }
        }
        Ok(())
    }

    /// If the destination does not keep the key, a look-up that finds nothing proves nothing.
    fn check_key(&self, job: &mut Job, create: &Write, written: &Written) {
        let Some(key_field) = &self.endpoint.key_field else { return };
        let is_kept = match key_field.get(&written.answer) {
            Some(_) if key_field.id(&written.answer) != Some(&create.key) => false,
            // Once, the look-up is put to the test: a wrong path finds nothing too.
            _ if job.state.key_trust.is_none()
                && self.endpoint.capabilities().has_call_for_key
                && self.endpoint.lag.is_zero() =>
            {
                let Some(Ok(Some(found))) = self.connector.find(&[&create.by_key()]).pop() else { return };
                !found.is_empty()
            }
            _ => return,
        };
        if is_kept {
            job.state.key_trust.get_or_insert(KeyTrust::Kept);
        } else {
            job.state.key_trust = Some(KeyTrust::Lost);
            let to = &self.endpoint.connection.name;
            job.warn(format!(
                "the key in `{key_field}` does not read back from {to}, so a create in doubt may need a person. \
                 Check find, give it a lag, or choose a key_field that {to} leaves alone"
            ));
        }
    }

    /// Why an update that was answered with another ID stops the flow.
    pub fn stray_update(&self, job: &mut Job, wanted: &str, answered: &str) -> String {
        let (to, wanted, answered) =
            (&self.endpoint.connection.name, shortened(wanted, 100), shortened(answered, 100));
        let reason = format!(
            "{to} answered the update of `{wanted}` with another ID, `{answered}`, so it may be creating where it should update. \
             Remove `{answered}` there if it is a duplicate. The flow waits until it is changed, or run with --force"
        );
        job.state.suspension.insert(reason).clone()
    }

    /// Looks into each create in doubt. `seen` is what a read has shown of those that no look-up could.
    pub fn settle_doubts(
        &self,
        job: &mut Job,
        seen: &dyn Fn(&Message) -> Option<Sighting>,
        on_created: OnCreated,
    ) -> Halting {
        job.has_new_doubts = false;
        job.walk(MessageState::InDoubt, self.set_size(true), |job, messages| {
            job.check_may_go_on()?;
            let (messages, repeats): (Vec<_>, Vec<_>) = messages
                .into_iter()
                .filter_map(|message| repeat_of(&message).map(|write| (message, write)))
                .unzip();
            let sought = self.look_for(job, &repeats.iter().collect::<Vec<_>>())?;
            let (mut entries, mut repeated) = (Entries::default(), Vec::new());
            for ((mut message, write), Sought { sighting, found }) in
                messages.into_iter().zip(&repeats).zip(sought)
            {
                let mut means = Means::of(self.endpoint, job.state.key_trust);
                means.idempotent &= !job.unrepeatable.contains(&message.key);
                match means.settle(message.doubt.as_deref(), sighting, seen(&message), job.now()) {
                    Step::Adopt(id) => {
                        job.run.counts.created += 1;
                        on_created(job, &mut entries, write, &found);
                        entries.settle(&job.book, message, Some(id.into()));
                    }
                    Step::Repeat => repeated.push((message, write)),
                    Step::Create if !job.resting.contains(&message.key) => {
                        entries.settle(&job.book, message, None)
                    }
                    step => {
                        let before = message.reason.clone();
                        let why = match &step {
                            _ if job.unrepeatable.contains(&message.key) => {
                                "it is not repeated, since its parent's ID now names something else"
                            }
                            Step::Wait(reason) => reason,
                            _ => "the next run looks for it again",
                        };
                        keep_in_doubt(&mut message, why);
                        (message.reason != before).then(|| entries.keep(message));
                    }
                }
            }
            let results = self.send(job, &repeated.iter().map(|(_, write)| *write).collect::<Vec<_>>())?;
            let stop = first_stop(&results);
            for ((mut message, write), result) in repeated.into_iter().zip(results) {
                match result {
                    Ok(Written { id: Some(id), answer }) => {
                        job.run.counts.created += 1;
                        on_created(job, &mut entries, write, &answer);
                        entries.settle(&job.book, message, Some(id));
                    }
                    other => {
                        keep_in_doubt(
                            &mut message,
                            &other.map_or_else(
                                |fault| format!("its repeat failed too ({fault})"),
                                |_| "its repeat gave no ID".into(),
                            ),
                        );
                        entries.keep(message);
                    }
                }
            }
            job.commit(entries)?;
            stop.map_or(Ok(()), |fault| Err(fault.into()))
        })
    }

    /// What to say of a create that has no ID to show, unless it was plainly not made.
    pub fn cause_of_doubt(&self, result: &Result<Written, Fault>) -> Option<String> {
        match result {
            Ok(Written { id: None, answer }) => Some(match self.endpoint.id.id(answer) {
                Some(id) => {
                    format!(
                        "it was answered with `{}`, which another item already has, or which is too long",
                        shortened(id, 100)
                    )
                }
                None => {
                    format!("the answer had no ID in `{}`, or one that another item has", self.endpoint.id)
                }
            }),
            Err(Fault::Unanswered(_, cause)) => Some(cause.clone()),
            _ => None,
        }
    }
}

pub(crate) fn first_stop<T>(results: &[Result<T, Fault>]) -> Option<Fault> {
    results.iter().find_map(|result| result.as_ref().err().filter(|fault| fault.stops_the_flow()).cloned())
}

pub(crate) fn doubt_of(job: &Job, create: &Write, cause: &str) -> Box<Doubt> {
    Box::new(Doubt {
        since: job.now(),
        idempotency_key: create.idempotency_key.clone(),
        payload: create.payload.clone(),
        item: create.item.clone(),
        was_taken: false,
        digest: None,
        last_record: None,
        cause: cause.into(),
        contested_id: None,
    })
}

pub(crate) fn keep_in_doubt(message: &mut Message, why: &str) {
    let cause = message.doubt.as_ref().map(|doubt| doubt.cause.clone()).unwrap_or_default();
    message.enter(MessageState::InDoubt, Some(&format!("its create is in doubt ({cause}), and {why}")));
}

fn repeat_of(message: &Message) -> Option<Write> {
    let Doubt { idempotency_key, payload, item, .. } = Doubt::clone(message.doubt.as_ref()?);
    Some(Write {
        change: Change::Repeat,
        key: message.key.clone(),
        idempotency_key,
        payload,
        item,
        as_read: None,
    })
}
