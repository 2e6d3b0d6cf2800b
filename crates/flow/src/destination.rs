//! Sends writes to a destination, for both kinds of flow. It also makes the look-ups and repeats that
//! [`CreateRules`] asks for, so that no create makes a duplicate.

use std::borrow::Cow;

use crosstie_connect::{Change, Connector, Fault, UnansweredCause, Write, Written};
use crosstie_engine::flow::{
    CallOutcome, ClaimedIds, CreateCall, CreateInDoubt, CreateRules, KeyCheck, KeyRetention, Message,
    MessageState, SearchResult, Settlement,
};
use crosstie_hub::FlowChanges;
use crosstie_model::{
    flow::{Endpoint, Path},
    shortened,
};
use serde_json::Value as Json;

use crate::job::{Job, RunResult};

/// After a crash, every create of the set is in doubt. Where a person would have to settle each one, sets are kept
/// small.
const MAX_SET_SETTLED_BY_HAND: usize = 200;
/// Where doubts settle themselves, a set has this many times the writes that the connector makes at once, up to
/// `MAX_SET`.
const SET_WIDTHS: usize = 8;
const MAX_SET: usize = 1000;

pub(crate) struct Destination<'e> {
    pub endpoint: &'e Endpoint,
    pub connector: Box<dyn Connector>,
    /// It is written by a hub flow that does not read.
    pub is_mirror: bool,
    /// Values for the fields that a create lacks. They are added just before the call, so that no look-up searches
    /// by a default, and no adopted row is overwritten with one.
    pub defaults: Vec<(Path, Json)>,
}

/// What the look-up before a create found.
pub(crate) struct LookUp {
    pub result: SearchResult,
    /// Null unless it found a row.
    pub row: Json,
}

/// Called for each create in doubt that proves to have made a row, with that row or the answer to its repeat.
pub(crate) type OnCreated<'f> = &'f mut dyn FnMut(&mut Job, &mut FlowChanges, &Write, &Json);

impl<'e> Destination<'e> {
    /// The rules hold a copy of what the flow has learnt, so ask for them again after a call.
    pub fn create_rules(&self, job: &Job) -> CreateRules<'e> {
        CreateRules::new(self.endpoint, self.is_mirror, &job.state)
    }

    /// How many writes are sent as one set, and share one commit. `is_read_again` says whether the flow reads the
    /// destination, which can also settle doubts.
    pub fn set_size(&self, is_read_again: bool) -> usize {
        let width = self.connector.max_writes_at_once();
        match self.endpoint.capabilities().has_look_up || self.endpoint.idempotent {
            true => (width * SET_WIDTHS).min(MAX_SET).max(width),
            false if is_read_again => width,
            false => width.min(MAX_SET_SETTLED_BY_HAND),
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

    /// Looks for the rows that these creates would duplicate.
    pub fn look_up(&self, job: &Job, creates: &[&Write]) -> RunResult<Vec<LookUp>> {
        let without_row = |result| LookUp { result, row: Json::Null };
        // A table can find the row of a create in doubt by the key that it was given.
        let can_search = self.endpoint.capabilities().has_look_up || !self.connector.id_parts().is_empty();
        if !can_search || creates.is_empty() {
            return Ok(creates.iter().map(|_| without_row(SearchResult::NotSearched)).collect());
        }
        let interpret = |rows: Result<Option<Vec<Json>>, Fault>| match rows {
            Err(fault) if fault.stops_the_flow() => Err(fault),
            Err(fault) => Ok(without_row(SearchResult::Inconclusive(format!(
                "the look-up failed, so nothing was created ({fault})"
            )))),
            Ok(rows) => Ok(LookUp {
                result: SearchResult::of(self.endpoint, rows.as_deref()),
                row: rows.and_then(|mut rows| rows.pop()).unwrap_or_default(),
            }),
        };
        let mut look_ups =
            self.connector.find(creates).into_iter().map(interpret).collect::<Result<Vec<_>, _>>()?;
        let found = look_ups.iter().enumerate().filter_map(|(at, look_up)| match &look_up.result {
            SearchResult::Found(id) => Some((at, id.clone())),
            _ => None,
        });
        let (indexes, ids): (Vec<_>, Vec<_>) = found.unzip();
        let (rules, mut claimed) = (self.create_rules(job), ClaimedIds::default());
        for ((at, id), owner) in indexes.into_iter().zip(&ids).zip(job.store.owners(&ids)?) {
            let LookUp { result, row } = &mut look_ups[at];
            let owner = match (owner, rules.key_in(row)) {
                (None, Some(key)) => job.store.owner_by_key(key)?,
                (owner, _) => owner,
            };
            *result = rules.claim_found_row(&mut claimed, &creates[at].key, (id, row), owner);
        }
        Ok(look_ups)
    }

    /// A write as its system gets it: a delete may be a deactivation, and a create has its defaults.
    pub fn as_sent<'w>(&self, write: &'w Write) -> Cow<'w, Write> {
        match (&write.change, &self.endpoint.deactivate) {
            (Change::Delete(id), Some(fields)) => Cow::Owned(Write {
                change: Change::Update(id.clone()),
                payload: fields.clone(),
                ..write.clone()
            }),
            (Change::Create | Change::Repeat, _) if !self.defaults.is_empty() => {
                let mut create = write.clone();
                for (field, value) in
                    self.defaults.iter().filter(|(field, _)| field.value(&write.payload).is_none())
                {
                    field.set(&mut create.payload, value.clone());
                }
                Cow::Owned(create)
            }
            _ => Cow::Borrowed(write),
        }
    }

    /// Makes the writes, and returns a result for each. A create's result has an ID only if the create may keep it.
    pub fn send(&self, job: &mut Job, writes: &[&Write]) -> RunResult<Vec<Result<Written, Fault>>> {
        let sent: Vec<_> = writes.iter().map(|write| self.as_sent(write)).collect();
        let sent: Vec<&Write> = sent.iter().map(AsRef::as_ref).collect();
        let mut refused = self.refuse_key_changes(job, &sent)?;
        let allowed = (0..sent.len()).filter(|at| !refused.contains_key(at)).map(|at| sent[at]);
        let mut answers = self.write_guarded(job, &Vec::from_iter(allowed))?.into_iter();
        let mut results: Vec<_> = (0..sent.len())
            .filter_map(|at| refused.remove(&at).map(Err).or_else(|| answers.next()))
            .collect();
        self.confirm_key_changes(&sent, &mut results);
        self.note_unsure_keys(job, &sent, &results);
        self.check_results(job, writes, &mut results).map(|()| results)
    }

    /// Decides which ID each create may keep, and learns from the answers.
    pub fn check_results(
        &self,
        job: &mut Job,
        writes: &[&Write],
        results: &mut [Result<Written, Fault>],
    ) -> RunResult {
        let max_bytes = job.limits().id_bytes;
        for (write, result) in writes.iter().zip(&mut *results) {
            match (&write.change, &mut *result) {
                (Change::Delete(_), Err(Fault::Gone(_))) => *result = Ok(Written::default()),
                (Change::Create | Change::Repeat, Ok(written)) => {
                    written.id =
                        self.create_rules(job).id_of_new_row(written.id.take(), &write.payload, max_bytes);
                    self.check_key(job, write, written);
                }
                (Change::Create | Change::Repeat, Err(Fault::Unanswered(silence, _))) => {
                    job.creates.note_unanswered(&write.key, *silence == UnansweredCause::TimedOut);
                }
                _ => {}
            }
        }
        self.refuse_taken_ids(job, writes, results)
    }

    /// Takes away each new ID that something else has already, which leaves its create in doubt. A destination that
    /// merges what it is sent, or reuses IDs, would otherwise leave two items overwriting one row.
    fn refuse_taken_ids(
        &self,
        job: &Job,
        writes: &[&Write],
        results: &mut [Result<Written, Fault>],
    ) -> RunResult {
        let creates = writes.iter().zip(results).filter(|(write, _)| write.id().is_none());
        let made: Vec<_> =
            creates.filter_map(|(write, result)| Some((write, result.as_mut().ok()?))).collect();
        let ids: Vec<_> = made.iter().map(|(_, written)| written.id.clone().unwrap_or_default()).collect();
        let (rules, mut claimed) = (self.create_rules(job), ClaimedIds::default());
        for (((write, written), owner), id) in made.into_iter().zip(job.store.owners(&ids)?).zip(ids) {
            if !rules.may_keep_id(&mut claimed, &write.key, &id, owner) {
                written.id = None;
            }
        }
        Ok(())
    }

    /// Learns from a new row whether the destination keeps the key, and warns if it does not.
    fn check_key(&self, job: &mut Job, create: &Write, written: &Written) {
        let Some(key_field) = &self.endpoint.key_field else { return };
        let retention = match self.create_rules(job).check_key(&create.key, &written.answer) {
            KeyCheck::Skip => return,
            KeyCheck::Lost => KeyRetention::Lost,
            KeyCheck::LookUp => {
                let Some(Ok(Some(found))) = self.connector.find(&[&create.by_key()]).pop() else { return };
                if found.is_empty() { KeyRetention::Lost } else { KeyRetention::Kept }
            }
        };
        job.state.note_key_retention(retention);
        if retention == KeyRetention::Lost {
            let to = &self.endpoint.connection.name;
            job.warn(format!(
                "the key in `{key_field}` does not read back from {to}, so a create in doubt may need a person. \
                 Check find, give it a lag, or choose a key_field that {to} leaves alone"
            ));
        }
    }

    /// Suspends the flow because an update was answered with another row's ID, and returns the reason. Each further
    /// update might add a duplicate.
    pub fn suspend_for_wrong_id(&self, job: &mut Job, wanted: &str, answered: &str) -> String {
        let (to, wanted, answered) =
            (&self.endpoint.connection.name, shortened(wanted, 100), shortened(answered, 100));
        let reason = format!(
            "{to} answered the update of `{wanted}` with another ID, `{answered}`, so it may be creating where it should update. \
             Remove `{answered}` there if it is a duplicate. The flow waits until it is changed, or run with --force"
        );
        job.state.suspension.insert(reason).clone()
    }

    /// Tries to settle each create in doubt. `seen` gives what this run's read has shown of one, if anything.
    pub fn settle_doubts(
        &self,
        job: &mut Job,
        seen: &dyn Fn(&Message) -> Option<SearchResult>,
        on_created: OnCreated,
    ) -> RunResult {
        job.has_new_doubts = false;
        job.for_each_page(MessageState::InDoubt, self.set_size(true), |job, messages| {
            job.check_can_continue()?;
            let (messages, repeats): (Vec<_>, Vec<_>) = messages
                .into_iter()
                .filter_map(|message| repeat_of(&message).map(|write| (message, write)))
                .unzip();
            // A look-up by a child's values would miss the new parent, which has no children yet.
            let mut sought = repeats.clone();
            sought
                .iter_mut()
                .for_each(|create| job.store.flow().remove_fields_written_apart(&mut create.item));
            let look_ups = self.look_up(job, &sought.iter().collect::<Vec<_>>())?;
            let (rules, mut changes, mut repeated) =
                (self.create_rules(job), FlowChanges::default(), Vec::new());
            for ((mut message, write), LookUp { result, row }) in
                messages.into_iter().zip(&repeats).zip(look_ups)
            {
                match rules.settle(&message, result, seen(&message), &job.creates, job.now()) {
                    Settlement::Adopt(id) => {
                        job.run.counts.created += 1;
                        on_created(job, &mut changes, write, &row);
                        changes.settle(&job.store, message, Some(id));
                    }
                    Settlement::NotCreated => changes.settle(&job.store, message, None),
                    Settlement::Repeat => repeated.push((message, write)),
                    Settlement::Wait(why) => {
                        let before = message.reason.clone();
                        message.keep_in_doubt(&why);
                        (message.reason != before).then(|| changes.keep(message));
                    }
                }
            }
            let results = self.send(job, &repeated.iter().map(|(_, write)| *write).collect::<Vec<_>>())?;
            let stop = first_fatal_fault(&results);
            for ((mut message, write), result) in repeated.into_iter().zip(results) {
                match outcome_of(&result).of_repeat() {
                    Ok((id, answer)) => {
                        job.run.counts.created += 1;
                        on_created(job, &mut changes, write, answer);
                        changes.settle(&job.store, message, Some(id.clone()));
                    }
                    Err(why) => {
                        message.keep_in_doubt(&why);
                        changes.keep(message);
                    }
                }
            }
            job.commit(changes)?;
            stop.map_or(Ok(()), |fault| Err(fault.into()))
        })
    }
}

/// The first fault that no further call would get past, such as a spent quota.
pub(crate) fn first_fatal_fault<T>(results: &[Result<T, Fault>]) -> Option<Fault> {
    results.iter().find_map(|result| result.as_ref().err().filter(|fault| fault.stops_the_flow()).cloned())
}

/// A connector's result in the engine's terms, since the engine knows no connectors.
pub(crate) fn outcome_of(result: &Result<Written, Fault>) -> CallOutcome<'_> {
    match result {
        Ok(Written { id, answer }) => CallOutcome::Accepted { id: id.as_ref(), answer },
        Err(Fault::Unanswered(_, cause)) => CallOutcome::Unanswered(cause),
        Err(fault) => CallOutcome::Refused(fault.to_string()),
    }
}

pub(crate) fn call_of(create: &Write) -> CreateCall<'_> {
    CreateCall { idempotency_key: &create.idempotency_key, payload: &create.payload, item: &create.item }
}

fn repeat_of(message: &Message) -> Option<Write> {
    let CreateInDoubt { idempotency_key, payload, item, .. } = CreateInDoubt::clone(message.doubt.as_ref()?);
    Some(Write {
        change: Change::Repeat,
        key: message.key.clone(),
        idempotency_key,
        payload,
        item,
        as_read: None,
    })
}
