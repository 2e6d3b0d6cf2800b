//! Sends creates, updates and deletes.

use crosstie_model::{
    Text,
    flow::{Call, Path, Webhook, key_part},
};
use percent_encoding::percent_decode_str;
use serde_json::{Value as Json, json};

use super::{
    HttpConnector,
    client::{Request, RetryPolicy},
    template::filled,
    transport::Response,
    webhook::{self, Signer},
};
use crate::{Change, Connector, Fault, Row, Write, Written};

pub(super) type WriteResult = Result<Written, Fault>;

/// A write with its body worked out.
pub(super) struct PreparedWrite<'w> {
    pub write: &'w Write,
    pub body: Option<Json>,
    etag: Option<String>,
}

impl HttpConnector {
    pub(super) fn write_all(&self, writes: &[&Write]) -> Vec<WriteResult> {
        let sizes: Vec<_> = writes.iter().map(|write| self.batch_size(write)).collect();
        let batched_call =
            |at: usize| self.call_for(writes[at]).filter(|_| sizes[at] > 1).map(std::ptr::from_ref);
        let mut order: Vec<_> = (0..writes.len()).collect();
        order.sort_by_key(|&at| batched_call(at));
        // Writes that use the same call are grouped, up to the size of its batch.
        let groups: Vec<Vec<_>> = (order.chunk_by(|&a, &b| batched_call(a) == batched_call(b)))
            .flat_map(|run| run.chunks(sizes[run[0]]))
            .map(|group| group.iter().map(|&at| writes[at]).collect())
            .collect();
        let results = self.each(&groups, |group| self.write_group(group));
        let spread = results
            .into_iter()
            .zip(&groups)
            .flat_map(|(result, group)| result.unwrap_or_else(|fault| vec![Err(fault); group.len()]));
        let mut placed: Vec<_> = order.into_iter().zip(spread).collect();
        placed.sort_by_key(|(at, _)| *at);
        placed.into_iter().map(|(_, outcome)| outcome).collect()
    }

    pub(super) fn call_for(&self, write: &Write) -> Option<&Call> {
        match write.change {
            Change::Create | Change::Repeat => self.calls.create.as_ref(),
            Change::Update(_) => self.calls.update.as_ref(),
            Change::Delete(_) => self.calls.delete.as_ref(),
        }
    }

    pub(super) fn write_group(&self, group: &[&Write]) -> Result<Vec<WriteResult>, Fault> {
        let absent =
            || Fault::Refused("the flow has no call for this kind of write. Add it to the model".into());
        let call = self.call_for(group[0]).ok_or_else(absent)?;
        let Some(batch) = &call.batch else {
            return Ok(vec![Ok(self.write_one(call, self.prepare(call, group[0])?)?)]);
        };
        let prepared: Vec<_> = group.iter().map(|write| self.prepare(call, write)).collect();
        let ready: Vec<_> = prepared.iter().flatten().collect();
        let mut outcomes =
            if ready.is_empty() { Vec::new() } else { self.write_batch(call, batch, &ready)? }.into_iter();
        Ok(prepared
            .iter()
            .filter_map(|one| one.as_ref().map_or_else(|fault| Some(Err(fault.clone())), |_| outcomes.next()))
            .collect())
    }

    fn prepare<'w>(&self, call: &Call, write: &'w Write) -> Result<PreparedWrite<'w>, Fault> {
        let (mut payload, mut row) = (write.payload.clone(), write.as_read.clone());
        if let Some(text) = &self.client.settings.clear_with {
            replace_nulls(&mut payload, text);
        }
        if let Change::Update(id) = &write.change {
            let is_emptied = |part: &&Path| part.get(&write.payload).is_some_and(Json::is_null);
            if let Some(part) = self.endpoint.id_parts.iter().find(is_emptied) {
                return Err(Fault::without_key_part(part.as_str()));
            }
            if self.calls.upserts || call.batch.is_some() && call.body.is_none() {
                if self.id_after(write).is_some() {
                    return Err(Fault::Refused(format!(
                        "it would change the key of `{id}`, and the call names its record by the key in its body. \
                         Give the flow an update that names the record in its path"
                    )));
                }
                let has_parts = !self.endpoint.id_parts.is_empty();
                for (field, part) in self.endpoint.parts_of(id) {
                    if !has_parts || field.get(&payload).is_none() {
                        field.set(&mut payload, part.into());
                    }
                }
            }
            if self.calls.merges {
                let existing = match row.take() {
                    Some(row) => row,
                    None => self
                        .reread(write)
                        .map_err(unread)?
                        .ok_or_else(|| Fault::Gone(format!("it has no record `{id}` to update")))?,
                };
                if self.endpoint.id.id(&existing.fields) == Some(id.trim()) {
                    // The record's own spelling of its key is kept, as a number where the ID is text.
                    let is_kept = |(field, part): &(&Path, String)| {
                        self.id_after(write).is_none()
                            || field.get(&write.payload).and_then(key_part) == Some(part)
                    };
                    self.endpoint
                        .parts_of(id)
                        .filter(is_kept)
                        .for_each(|(field, _)| field.remove(&mut payload));
                }
                payload = laid_over(existing.fields, payload);
                self.endpoint.remove_added_id(&mut payload);
                row = Some(Row { fields: Json::Null, ..existing });
            }
        }
        if let Some(field) =
            self.calls.etag.as_ref().filter(|_| row.as_ref().is_some_and(|row| row.etag.is_none()))
        {
            return Err(Fault::Refused(format!(
                "its record has no ETag at {field}, so the write could overwrite an edit. Check etag"
            )));
        }
        let body = match (&call.body, &write.change, &self.calls.envelope) {
            _ if self.sent_webhook().is_some() => Some(webhook::event(write, payload)),
            (Some(template), ..) => {
                Some(filled(template, self.values(Some(write), &[("payload", Some(&payload))]))?)
            }
            (None, Change::Delete(id), _) => call.batch.as_ref().map(|_| id.as_str().into()),
            (None, _, Some(envelope)) => Some(json!({envelope: payload})),
            (None, _, None) => Some(payload),
        };
        Ok(PreparedWrite { write, body, etag: row.and_then(|row| row.etag) })
    }

    pub(super) fn sent_webhook(&self) -> Option<&Webhook> {
        self.calls.webhook.as_ref().filter(|_| self.only_writes)
    }

    pub(super) fn request_for(
        &self,
        call: &Call,
        ready: &[&PreparedWrite],
        body: Option<Json>,
    ) -> Result<Request, Fault> {
        let key = match ready {
            [only] => only.write.idempotency_key.to_string(),
            _ => webhook::digest(ready.iter().map(|one| one.write.idempotency_key.as_str())),
        };
        let has = |change: Change| ready.iter().any(|one| one.write.change == change);
        let signer =
            self.sent_webhook().map(|webhook| webhook::key(webhook, &self.client.secrets)).transpose()?;
        Ok(Request {
            body,
            retry: match (has(Change::Repeat), has(Change::Create)) {
                (true, _) => RetryPolicy::Again,
                (_, true) if self.endpoint.idempotent => RetryPolicy::Idempotent,
                (_, true) => RetryPolicy::Never,
                _ => RetryPolicy::Safe,
            },
            signer: signer.map(|secret| Signer { secret, id: key.clone() }),
            headers: vec![("Idempotency-Key".into(), key)],
            ..self.client.request(call, self.values(Some(ready[0].write), &[]))?
        })
    }

    fn write_one(&self, call: &Call, ready: PreparedWrite) -> WriteResult {
        let request = self.request_for(call, &[&ready], ready.body.clone())?;
        let response = match &ready.etag {
            Some(etag) => self.send_if_unchanged(&request, ready.write, etag)?,
            None => self.client.send(&request)?,
        };
        // A webhook's receiver has no records, so its 404 is a refusal like any other.
        if response.is_not_found() && ready.write.id().is_some() && self.sent_webhook().is_none() {
            return self.after_not_found(call, ready.write, &request, &response);
        }
        let answer = self.answer_in(call, &request, &response)?;
        let named =
            self.calls.id_header.as_ref().and_then(|header| id_in_header(&response.urls_in(header).next()?));
        match self.written(call, ready.write, &answer, named) {
            // GraphQL has no 404, and refuses a second delete as it would anything else.
            Err(Fault::Refused(_))
                if matches!(ready.write.change, Change::Delete(_)) && self.is_known_gone(ready.write) =>
            {
                Ok(Written::default())
            }
            result => result,
        }
    }

    fn send_if_unchanged(&self, request: &Request, write: &Write, etag: &str) -> Result<Response, Fault> {
        let mut conditional = request.clone();
        conditional.headers.push(("If-Match".into(), etag.into()));
        let response = self.client.send(&conditional)?;
        // OData servers honour a weak ETag in `If-Match`. By RFC 9110 a weak one never matches, so other
        // servers refuse the write although the record is unchanged. For those, the best that can be done is
        // to read the record again, compare the ETags here, and write without the condition.
        if etag.starts_with("W/") && self.calls.etag.is_none() && [400, 412].contains(&response.status) {
            let now = self.reread(write).map_err(unread)?.and_then(|row| row.etag);
            return if now.as_deref() == Some(etag) {
                self.client.send(request)
            } else {
                Err(Fault::Changed)
            };
        }
        if response.status == 412 { Err(Fault::Changed) } else { Ok(response) }
    }

    pub(super) fn after_not_found(
        &self,
        call: &Call,
        write: &Write,
        request: &Request,
        response: &Response,
    ) -> WriteResult {
        match self.not_found(call, write, request, response) {
            Fault::Gone(_) if matches!(write.change, Change::Delete(_)) => Ok(Written::default()),
            fault => Err(fault),
        }
    }
}

/// Converts the fault of a read that precedes a write. Even if that read went unanswered, nothing has been
/// written, so the write is not in doubt.
pub(super) fn unread(fault: Fault) -> Fault {
    if let Fault::Unanswered(_, cause) = fault { Fault::Refused(cause) } else { fault }
}

fn replace_nulls(value: &mut Json, text: &str) {
    match value {
        Json::Null => *value = text.into(),
        Json::Object(members) => members.values_mut().for_each(|member| replace_nulls(member, text)),
        _ => {}
    }
}

pub(super) fn laid_over(under: Json, over: Json) -> Json {
    match (under, over) {
        (Json::Object(mut members), Json::Object(changes)) => {
            for (name, change) in changes {
                let member = members.entry(name).or_insert(Json::Null);
                *member = laid_over(member.take(), change);
            }
            members.into()
        }
        (_, over) => over,
    }
}

/// Takes the ID from a header such as `…/customer/42`, `…/accounts(42)` or `42`.
fn id_in_header(header: &str) -> Option<Text> {
    let last = header.split(['?', '#']).next()?.trim_end_matches('/').rsplit('/').next()?;
    let id = last
        .strip_suffix(')')
        .and_then(|open| open.split_once('('))
        .map_or(last, |(_, id)| id.trim_matches('\''));
    Some(Text::from(percent_decode_str(id).decode_utf8().ok()?.trim())).filter(|id| !id.is_empty())
}
