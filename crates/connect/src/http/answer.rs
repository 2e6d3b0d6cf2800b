//! Reads the answer to a write. A write has succeeded only if its answer can be read as success.

use crosstie_model::{
    Text,
    flow::{Call, Method, Path},
};
use serde_json::Value as Json;

use super::{HttpConnector, client::Request, locked, paging::count_in, transport::Response};
use crate::{Fault, UnansweredCause, Write, Written};

const WORDS_OF_SUCCESS: &[&str] = &[
    "ok",
    "success",
    "successful",
    "successfully",
    "done",
    "accepted",
    "created",
    "updated",
    "saved",
    "deleted",
    "removed",
];
const WORDS_OF_FAILURE: &[&str] =
    &["not", "no", "cannot", "error", "errors", "fail", "failed", "failure", "warning"];
/// A text of more words than this is not taken for a plain acknowledgement.
const MAX_WORDS: usize = 6;

impl HttpConnector {
    /// Returns the answer's body, unless it shows that the whole call has failed. An answer with no JSON
    /// gives null.
    pub(super) fn answer_in(
        &self,
        call: &Call,
        request: &Request,
        response: &Response,
    ) -> Result<Json, Fault> {
        let said = || format!("{}: it answered {}", request.label, self.client.describe(response));
        let answer = response.json();
        let expects_record =
            call.answer.is_some() || call.batch.as_ref().is_some_and(|batch| batch.results.is_some());
        let is_readable = match &answer {
            _ if self.sent_webhook().is_some() => true,
            Ok(Json::Null) => response.status == 204 || !expects_record,
            Ok(_) => true,
            // What is not JSON may hide a refusal. It could be a proxy's or a sign-in page, or JSON that is
            // cut off or follows a warning.
            Err(_) => !expects_record && call.error.is_none() && is_acknowledgement(&response.body),
        };
        if response.status == 403 || !response.is_web_page() && (is_readable || !response.is_success()) {
            locked(&self.circuit_breaker).note_answer(response);
        }
        if !response.is_success() {
            return Err(Fault::Refused(said() + response.remedy()));
        }
        if !is_readable {
            let kind = if response.is_web_page() { "a web page" } else { "not the JSON that was expected" };
            return Err(in_doubt(format!(
                "{}, which is {kind}, so the write may not have been made",
                said()
            )));
        }
        let answer = answer.unwrap_or_default();
        match error_at(&self.client.settings.error, &answer) {
            // An error at the connection's `error` may come after the work was done, so the write is in
            // doubt.
            Some(error) => Err(in_doubt(format!("{}: it answered {error}", request.label))),
            None => Ok(answer),
        }
    }

    /// Decides what became of one write, from its answer or from its result in a batch. `named` is the ID
    /// from a header, if there is one.
    pub(super) fn written(
        &self,
        call: &Call,
        write: &Write,
        answer: &Json,
        named: Option<Text>,
    ) -> Result<Written, Fault> {
        let said = |what: &str| format!("{} {}: it answered {what}", call.method.as_str(), call.url);
        if let Some(error) = error_at(&call.error, answer) {
            return Err(Fault::Refused(said(&error)));
        }
        if self.sent_webhook().is_some() {
            return Ok(Written { id: Some(write.id().unwrap_or(&write.key).clone()), answer: Json::Null });
        }
        let record = match call.answer.as_ref().filter(|_| !answer.is_null()) {
            Some(path) => path
                .only(answer)
                .ok_or_else(|| in_doubt(said(&format!("with no record at {path}: {answer}"))))?,
            None => answer,
        };
        let record = self.unwrapped(record.clone());
        let id = self.endpoint.id.exact_id(&record).map(Text::from);
        // A record may have a field of its own that is called `error`, or a `status` of `failed`. Those are
        // no refusal if the answer is the record, or if we sent them.
        let sent = || write.payload.as_object().into_iter().flatten();
        let is_record = id.is_some() && sent().any(|(name, _)| record.get(name).is_some());
        let is_own_field = |refusal: &String| sent().any(|(name, value)| *refusal == member(name, value));
        let beside = call.answer.as_ref().and_then(|_| refusal_in(answer, false));
        let within =
            || refusal_in(&record, id.is_some()).filter(|refusal| !is_record && !is_own_field(refusal));
        if let Some(refusal) = beside.or_else(within) {
            return Err(in_doubt(said(&format!(
                "{refusal}, which reads as a refusal. If that is where it tells of refusals, name the place in the call's error"
            ))));
        }
        let chosen = (call.method == Method::Put && write.id().is_none() && call.asks_for("key"))
            .then(|| write.key.clone());
        Ok(Written { id: id.or(named).or(chosen), answer: record })
    }
}

pub(super) fn in_doubt(cause: String) -> Fault {
    Fault::Unanswered(UnansweredCause::ServerError, cause)
}

pub(super) fn is_blank(value: &Json) -> bool {
    match value {
        Json::Null | Json::Bool(false) => true,
        Json::String(text) => text.is_empty(),
        Json::Array(items) => items.is_empty(),
        Json::Object(members) => members.is_empty(),
        Json::Bool(true) | Json::Number(_) => false,
    }
}

/// What an answer has at the path where the model expects errors, unless that is empty.
pub(super) fn error_at(path: &Option<Path>, answer: &Json) -> Option<String> {
    let path = path.as_ref()?;
    // Where `errors[*].message` expects a list, a server may put one error, or just its text.
    let found = path.all(answer).or_else(|| path.in_place_of_list(answer).map(|value| vec![value]))?;
    let errors: Vec<_> = found.into_iter().filter(|value| !is_blank(value)).map(Json::to_string).collect();
    (!errors.is_empty()).then(|| errors.join(", "))
}

/// Finds a member that reports a failure in one of the usual ways, such as `"success": false`, even if the
/// model names no `error`. With `has_id` the answer may be a record, so its `status` is not counted.
pub(super) fn refusal_in(answer: &Json, has_id: bool) -> Option<String> {
    let tells_of_failure =
        |(name, value): &(&String, &Json)| match name.to_lowercase().replace('_', "").as_str() {
            "error" | "errors" | "usererrors" | "errorcode" | "errormessage" | "fault" => {
                !is_blank(value) && count_in(value) != Some(0)
            }
            "success" | "ok" => **value == false,
            "status" | "statuscode" | "result" if !has_id => {
                let is_failure = |word: &str| WORDS_OF_FAILURE.contains(&word.to_lowercase().as_str());
                value.as_str().is_some_and(is_failure)
                    || count_in(value).is_some_and(|status| (400..600).contains(&status))
            }
            _ => false,
        };
    match answer {
        Json::Object(members) => {
            members.iter().find(tells_of_failure).map(|(name, value)| member(name, value))
        }
        Json::Array(results) => results.iter().find_map(|result| refusal_in(result, true)),
        Json::Bool(false) => Some(answer.to_string()),
        _ => None,
    }
}

fn member(name: &str, value: &Json) -> String {
    format!("\"{name}\": {value}")
}

/// Whether the body is a few words of success, such as `OK` or `Customer updated.`
fn is_acknowledgement(body: &[u8]) -> bool {
    let text = String::from_utf8_lossy(body).to_lowercase();
    let words: Vec<_> = text
        .split_whitespace()
        .map(|word| word.trim_matches(['.', ',', '!', ':']))
        .take(MAX_WORDS + 1)
        .collect();
    words.len() <= MAX_WORDS
        && !text.contains(['{', '[', '<'])
        && words.iter().any(|word| WORDS_OF_SUCCESS.contains(word))
        && !words.iter().any(|word| WORDS_OF_FAILURE.contains(word))
}
