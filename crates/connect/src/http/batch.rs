//! Sends several writes in one call, and finds each one's result.

use crosstie_model::{
    Text,
    flow::{Batch, Call, Path, id_in},
};
use serde_json::Value as Json;

use super::{
    HttpConnector,
    answer::{in_doubt, refusal_in},
    locked,
    write::{PreparedWrite, WriteResult},
};
use crate::{Connector, Fault, Write, Written};

impl HttpConnector {
    /// How many writes like this one may share a call.
    pub(super) fn batch_size(&self, write: &Write) -> usize {
        let Some(batch) = self.call_for(write).and_then(|call| call.batch.as_ref()) else { return 1 };
        // A server may make the first two creates of a batch and then refuse it for the third. Unless a
        // look-up can tell, sending them again would double those two.
        let can_be_sent_again = batch.is_atomic || self.can_find_at_once(write);
        // An idempotency key covers one call, and the same items may never be in one batch again.
        if write.id().is_some() || can_be_sent_again && !self.endpoint.idempotent { batch.size } else { 1 }
    }

    pub(super) fn write_batch(
        &self,
        call: &Call,
        batch: &Batch,
        ready: &[&PreparedWrite],
    ) -> Result<Vec<WriteResult>, Fault> {
        let items: Json = ready.iter().map(|one| one.body.clone()).collect();
        let body = batch
            .body
            .as_ref()
            .map(|body| body.fill(&mut |hole| (hole.as_str() == "items").then(|| items.clone())));
        let request = self.request_for(call, ready, Some(body.unwrap_or(items)))?;
        let response = self.client.send(&request)?;
        if let [only] = ready
            && only.write.id().is_some()
            && response.is_not_found()
        {
            return Ok(vec![self.after_not_found(call, only.write, &request, &response)]);
        }
        let answer = match self.answer_in(call, &request, &response) {
            Err(Fault::Refused(_)) if ready.len() > 1 => return Ok(self.write_one_by_one(call, batch, ready)),
            answer => answer?,
        };
        let unclear = |cause: &str| {
            in_doubt(format!("{}: {cause}: {}", request.label, self.client.describe(&response)))
        };
        let results = results_in(batch, &answer);
        let matched: Vec<_> = match (&results, &batch.match_by) {
            (None, _) if answer.is_null() => {
                ready.iter().map(|one| one.write.id().map(|_| &Json::Null)).collect()
            }
            (Some(results), Some(field)) => self.matched_by(field, ready, results),
            (Some(results), None) if results.len() == ready.len() => {
                if self.are_out_of_order(call, ready, results) {
                    return Err(unclear(
                        "its results are not in the order of the items. Give the batch match_by. It answered",
                    ));
                }
                results.iter().map(|&result| Some(result).filter(|result| !result.is_null())).collect()
            }
            _ => vec![None; ready.len()],
        };
        let outcome = |(one, result): (&&PreparedWrite, Option<&Json>)| {
            let result = result.ok_or_else(|| unclear("its answer has no result for this item"))?;
            self.written(call, one.write, result, None)
        };
        let outcomes: Vec<_> = ready.iter().zip(matched).map(outcome).collect();
        if answer.is_object() && outcomes.iter().all(Result::is_ok) && refusal_in(&answer, true).is_some() {
            return Err(unclear("its answer tells of a failure, and not of which item"));
        }
        Ok(outcomes)
    }

    /// Sends the items of a refused batch one at a time, so that the bad one fails alone.
    fn write_one_by_one(&self, call: &Call, batch: &Batch, ready: &[&PreparedWrite]) -> Vec<WriteResult> {
        // Forget the cached list of keys, which cannot show what the batch has created.
        *locked(&self.listed) = None;
        let alone = |one: &&PreparedWrite| {
            let made = if one.write.id().is_none() && !batch.is_atomic {
                self.made_by_refused_batch(one.write)
            } else {
                None
            };
            match made {
                Some(outcome) => vec![outcome],
                None => self.write_batch(call, batch, &[one]).unwrap_or_else(|fault| vec![Err(fault)]),
            }
        };
        ready.iter().flat_map(alone).collect()
    }

    /// Looks for a record that the server made before it refused the batch. Returns `None` if there is none,
    /// so that the create can be sent again.
    fn made_by_refused_batch(&self, create: &Write) -> Option<WriteResult> {
        let cause = match self.look_up(create).map(Option::unwrap_or_default) {
            Ok(found) if found.is_empty() => return None,
            Ok(mut found) if found.len() == 1 => {
                let answer = found.remove(0);
                return Some(Ok(Written { id: self.endpoint.id.exact_id(&answer).map(Text::from), answer }));
            }
            Ok(_) => "the look-up found several records".into(),
            Err(fault) => format!("the look-up failed ({fault})"),
        };
        Some(Err(in_doubt(format!("its batch was refused, perhaps after this item was made, and {cause}"))))
    }

    /// Pairs each item with its result by `match_by`. An item gets none unless exactly one item and one
    /// result have its value.
    fn matched_by<'r>(
        &self,
        field: &Path,
        ready: &[&PreparedWrite],
        results: &[&'r Json],
    ) -> Vec<Option<&'r Json>> {
        let value =
            |record: &Json| field.only(&self.unwrapped(record.clone())).and_then(id_in).map(Text::from);
        // A delete with no `body` sends the bare ID.
        let sent: Vec<_> = ready
            .iter()
            .map(|one| one.body.as_ref().and_then(|body| id_in(body).map(Text::from).or_else(|| value(body))))
            .collect();
        let answered: Vec<_> = results.iter().map(|result| value(result)).collect();
        let only_place = |values: &[Option<Text>], wanted: &Text| {
            let mut indexes = (0..values.len()).filter(|&at| values[at].as_ref() == Some(wanted));
            indexes.next().filter(|_| indexes.next().is_none())
        };
        let result_for = |wanted: &Text| {
            only_place(&sent, wanted).and(only_place(&answered, wanted)).map(|at| results[at])
        };
        sent.iter().map(|wanted| wanted.as_ref().and_then(result_for)).collect()
    }

    /// Whether some result is plainly about another item than the one at its position. Taken in order, such
    /// results would link two items to each other's records.
    fn are_out_of_order(&self, call: &Call, ready: &[&PreparedWrite], results: &[&Json]) -> bool {
        ready.iter().zip(results).any(|(one, &result)| {
            let record = call.answer.as_ref().and_then(|path| path.only(result)).unwrap_or(result);
            let record = self.unwrapped(record.clone());
            self.is_about(&record, one.write) == Some(false)
                && ready.iter().any(|other| self.is_about(&record, other.write) == Some(true))
        })
    }

    /// Whether the record is the one that was written, judged by its ID, or else its key, or else the values
    /// that it repeats. Returns `None` if it has none of these.
    fn is_about(&self, record: &Json, write: &Write) -> Option<bool> {
        if let (Some(sent), Some(answered)) = (write.id(), self.endpoint.id.id(record)) {
            return Some(
                sent.trim() == answered || self.id_after(write).is_some_and(|new| new.trim() == answered),
            );
        }
        if let Some(key) = self.endpoint.key_field.as_ref().and_then(|key_field| key_field.id(record)) {
            return Some(write.key.trim() == key);
        }
        let mut repeated =
            (write.payload.as_object()?.iter()).filter_map(|(name, sent)| Some(record.get(name)? == sent));
        Some(repeated.next()? && repeated.all(|is_same| is_same))
    }
}

fn results_in<'a>(batch: &Batch, answer: &'a Json) -> Option<Vec<&'a Json>> {
    match &batch.results {
        Some(path) if path.is_many() => path.all(answer),
        Some(path) => Some(path.get(answer)?.as_array()?.iter().collect()),
        None => Some(answer.as_array()?.iter().collect()),
    }
}
